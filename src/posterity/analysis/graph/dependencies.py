"""The graph of a program. Each element in it is written once, by a site that comes before all that read it.

Statements that do not behave so (a running sum, a variable used twice over) are gathered into one site, which is run
as a whole. That makes Markov blankets larger, never wrong.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.graph.expressions import Unresolved
from posterity.analysis.graph.footprints import footprint
from posterity.analysis.graph.rounds import Fixed, Rounds
from posterity.analysis.graph.sites import Confined, Site, local_names, sites_of, trace
from posterity.analysis.graph.tidy import tidied
from posterity.ir.nodes import (
    Assign,
    Block,
    Body,
    Call,
    Data,
    Declare,
    Expression,
    Literal,
    Name,
    Program,
    Unknown,
    Unpack,
    Variable,
)
from posterity.ir.traversal import assigned_names, mentioned_names, rewrite, root, unknown_names

Marks = dict[str, NDArray]  # For some variables, a truth value for each element.

# A recurrence is followed for this many steps. After that, all of its later rounds count as reached.
MOST_RECURRENCE_STEPS = 64


@dataclass
class Graph:
    """`definitions` and `model` are the program's, tidied. `initial` holds values that only data went into."""

    definitions: Body
    model: Body
    fixed: Fixed
    variables: dict[str, Variable] = field(default_factory=dict)
    initial: dict[str, Expression] = field(default_factory=dict)
    unknowns: list[Site] = field(default_factory=list)
    sites: list[Site] = field(default_factory=list)

    def blank(self, name: str, fill: Any = False) -> NDArray:
        return np.full(math.prod(self.fixed.shapes[name]), fill)

    def mark(self, marks: Marks, name: str, elements: NDArray) -> None:
        if len(elements):
            if name not in marks:
                marks[name] = self.blank(name)
            marks[name][elements] = True

    def constants(self, name: str) -> NDArray:
        """The value of each element that nothing writes, and NaN for the others."""
        initial = self.fixed.attempt(self.initial[name], Rounds()) if name in self.initial else None
        values = self.blank(name, np.nan)
        if initial is not None and initial.size == values.size:
            values[:] = initial.ravel()
        for site in self.unknowns + self.sites:
            for written in site.writes.values():
                if written.name == name:
                    values[written.members.items] = np.nan
        return values

    def downstream(self, marks: Marks) -> tuple[Marks, dict[Site, NDArray]]:
        """The marked elements with all that is computed from them, and the rounds of each site that read any."""
        marks, reached = {name: marked.copy() for name, marked in marks.items()}, {}
        for site in self.sites:
            rounds = np.zeros(site.rounds.count, bool)
            for attempt in range(MOST_RECURRENCE_STEPS + 1):
                before = rounds.sum()
                for read in site.reads.values():
                    if read.name in marks:
                        rounds |= read.meets(marks[read.name])
                if rounds.sum() == before:
                    break
                rounds[rounds.argmax() :] |= attempt == MOST_RECURRENCE_STEPS
                reached[site] = rounds
                for written in site.writes.values():
                    self.mark(marks, written.name, written.taken_by(rounds))
                if not recurs(site):
                    break
        return marks, reached

    def upstream(self, wanted: Mapping[Site, NDArray]) -> tuple[Marks, set[Site]]:
        """The elements that go into some rounds of some sites, and the sites that compute them."""
        marks: Marks = {}
        used = set()
        for site in reversed(self.sites):
            rounds = wanted[site].copy() if site in wanted else np.zeros(site.rounds.count, bool)
            for written in site.writes.values():
                if written.name in marks:
                    rounds |= written.meets(marks[written.name])
            if rounds.any():
                used.add(site)
                rounds |= recurs(site)
                for read in site.reads.values():
                    self.mark(marks, read.name, read.taken_by(rounds))
        return marks, used


def recurs(site: Site) -> bool:
    """Whether one of its rounds may read what another wrote."""
    names = {written.name for written in site.writes.values()}
    return site.rounds.count > 1 and any(read.name in names for read in site.reads.values())


def unknown_name(site: Site) -> str:
    return next(iter(site.writes.values())).name


def unknown_elements(site: Site) -> NDArray:
    """A row of elements for each round of an unknown's site."""
    return next(iter(site.writes.values())).elements()


def build_graph(program: Program, data: Data) -> Graph:
    """`data` should hold what `setup` computes. Raises `Unresolved` if it does not settle where the unknowns are."""
    declared = local_names(program.definitions + program.model)
    data = {name: values for name, values in data.items() if name not in declared}
    graph = Graph(tidied(program.definitions), tidied(program.model), Fixed(data))
    holders = set(unknown_names(program))
    body = graph.definitions + graph.model
    if any(isinstance(statement, Unpack) for statement in body) or not _declare(graph, body):
        graph = Graph(graph.definitions, graph.model, Fixed(data))
        own = [each for each in body if isinstance(each, Declare) and each.variable.name in holders]
        if not _declare(graph, tuple(own)):
            raise Unresolved
        rest = [each for each in body if not any(each is declaration for declaration in own)]
        graph.sites = [_gathered(graph, rest + _checks(rest), ())]
        graph.unknowns = _unknown_sites(graph)
    else:
        graph.definitions, graph.model = _values_apart(graph, graph.definitions), _values_apart(graph, graph.model)
        graph.unknowns = _unknown_sites(graph)
        graph.sites = _ordered_sites(graph, graph.definitions + graph.model, holders)
        for check in _checks(body):
            graph.sites += [trace(site, graph.fixed) for site in sites_of(check, Rounds(), graph.fixed)]
    for site in graph.unknowns:
        if site.reads and site.statement.constraint and site.statement.constraint.kind == "bounds":
            check = Confined(site.statement.place, site.statement.constraint, span=site.statement.span)
            graph.sites.append(Site(check, site.rounds, site.source, site.reads))
    return graph


def _declare(graph: Graph, body: Body) -> bool:
    """Learn the variables' shapes. One that is never more than a function of the data joins the data."""
    varying = assigned_names(body) | local_names(tuple(each for each in body if not isinstance(each, Declare)))
    for statement in body:
        if isinstance(statement, Declare):
            variable, value = statement.variable, statement.value
            sizes = [graph.fixed.attempt(size, Rounds()) for size in variable.shape]
            if any(size is None for size in sizes):
                return False
            known = graph.fixed.attempt(value, Rounds()) if value else None
            if known is not None and variable.name not in varying:
                graph.fixed.data = {**graph.fixed.data, variable.name: known[0]}
                continue
            if known is not None or (value and not mentioned_names(value) & set(graph.variables)):
                graph.initial[variable.name] = value  # type: ignore[assignment]
            graph.variables[variable.name] = variable
            graph.fixed.shapes[variable.name] = tuple(max(0, int(size[0])) for size in sizes if size is not None)
    return True


def _unknown_sites(graph: Graph) -> list[Site]:
    found = (sites_of(statement, Rounds(), graph.fixed, unknowns=True) for statement in graph.definitions)
    return [trace(site, graph.fixed) for sites in found for site in sites]


def _checks(body: Any) -> list[Any]:
    variables = (statement.variable for statement in body if isinstance(statement, Declare))
    return [
        Confined(Name(variable.name, variable.type), variable.constraint, span=variable.span)
        for variable in variables
        if variable.constraint and variable.constraint.kind != "affine"
    ]


def _values_apart(graph: Graph, body: Body) -> Body:
    """A declaration whose value may change becomes a declaration and an assignment."""
    result: list[Any] = []
    for statement in body:
        match statement:
            case Declare(Variable(name, type), value) if (
                value and name in graph.variables and name not in graph.initial
            ):
                result += [replace(statement, value=None), Assign(Name(name, type), value, span=statement.span)]
            case _:
                result.append(statement)
    return tuple(result)


def _ordered_sites(graph: Graph, body: Body, holders: set[str]) -> list[Site]:
    statements = [statement for statement in body if not isinstance(statement, Declare)]
    apart = [[trace(site, graph.fixed) for site in sites_of(each, Rounds(), graph.fixed)] for each in statements]
    tangled: set[str] = set()
    while True:
        sites, position, gathered = [], 0, set()
        for first, last in _spans(statements, tangled):
            sites += [site for each in apart[position:first] for site in each]
            names = _outer_assigned(statements[first : last + 1]) & tangled - holders
            sites.append(_gathered(graph, statements[first : last + 1], sorted(names)))
            gathered.add(sites[-1])
            position = last + 1
        sites += [site for each in apart[position:] for site in each]
        found = _tangled(graph, sites, gathered)
        if found <= tangled:
            return sites
        tangled |= found


def _outer_assigned(statements: list) -> set[str]:
    return {name for each in statements for name in assigned_names(each) - local_names(each)}


def _spans(statements: list, tangled: set[str]) -> list[tuple[int, int]]:
    """Runs of statements that hold every assignment to the tangled variables, and every read before the last."""
    spans: list[tuple[int, int]] = []
    if not tangled:
        return spans
    last = {name: position for position, each in enumerate(statements) for name in _outer_assigned([each]) & tangled}
    for position, each in enumerate(statements):
        end = max((last[name] for name in mentioned_names(each) if name in last), default=-1)
        if spans and position <= spans[-1][1]:
            spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
        elif end >= position:
            spans.append((position, end))
    return spans


def _gathered(graph: Graph, statements: list, reset: Any) -> Site:
    """One site that starts some variables afresh, runs the statements, and may write any element that they assign."""
    resets = []
    for name in reset:
        variable = graph.variables[name]
        blank: Expression = Literal(0 if variable.type.element == "int" else math.nan)
        if variable.shape:
            blank = Call("fill", (blank, *map(Literal, graph.fixed.shapes[name])), variable.type)
        resets.append(Assign(Name(name, variable.type), graph.initial.get(name, blank)))
    body = rewrite((*resets, *statements), lambda node: () if isinstance(node, Unknown) else node)
    site = trace(Site(Block(body), Rounds()), graph.fixed)
    wholes = {whole for place in site.writes if (whole := root(place))}
    site.writes = {each: replace(footprint(each, site.rounds, graph.fixed), exact=False) for each in wholes}
    return site


def _tangled(graph: Graph, sites: list[Site], gathered: set[Site]) -> set[str]:
    """The variables with an element that is written twice, only at times, or after it is read."""
    tangled, written_at, time = set(), {}, 0
    for site in sites:
        direct = site.statement.body if isinstance(site.statement, Block) else (site.statement,)
        certain = {statement.place for statement in direct if isinstance(statement, Assign)}
        for place, written in site.writes.items():
            if written.name not in written_at:
                written_at[written.name] = graph.blank(written.name, -1)
            times = written_at[written.name]
            rounds, elements = written.edges()
            before = np.count_nonzero(times >= 0)
            times[elements] = time + rounds
            once = np.count_nonzero(times >= 0) == before + len(elements)
            if not once or not (site in gathered or (written.exact and place in certain)):
                tangled.add(written.name)
        time += site.rounds.count
    time = 0
    for site in sites:
        for read in site.reads.values():
            if read.name in written_at:
                latest = np.full(len(read.members), -1)
                np.maximum.at(latest, read.members.owners, written_at[read.name][read.members.items])
                if (latest[read.groups] >= time + np.arange(site.rounds.count) + (site in gathered)).any():
                    tangled.add(read.name)
        time += site.rounds.count
    return tangled
