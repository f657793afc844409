"""What a program needs when rows are added to its data: the old rows' summaries, and laws for the new unknowns."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from posterity.analysis.pointwise.programs import literal_variable
from posterity.analysis.pointwise.sites import Site, array_name
from posterity.analysis.split import Part, Split
from posterity.errors import ModelError
from posterity.ir.nodes import (
    INT,
    Assign,
    Call,
    Data,
    Declare,
    Factor,
    For,
    Index,
    Literal,
    Name,
    Node,
    Program,
    Slice,
    Tabulate,
    Unknown,
)
from posterity.ir.traversal import children, mentioned_names, rewrite, root, walk
from posterity.maths.distributions import DISTRIBUTIONS

OLD = ":old "
REDUCTIONS = ("mean", "sd", "variance", "sum", "prod", "min", "max", "norm1", "norm2", "dot_self", "log_sum_exp")
ELEMENTS = {"i": "int", "f": "real", "c": "complex"}


def with_old_summaries(program: Program, old_program: Program, values: Data, old_values: Data) -> tuple[Program, Data]:
    """Whatever was computed from all the rows, such as the mean that centres them, keeps its value from the old ones.

    The values are those of the data and of the setup. The result is the program, and the further data that it reads.
    """
    grown = {name for name in values if name in old_values and values[name].shape != old_values[name].shape}
    declared = {node.variable.name for node in program.setup if isinstance(node, Declare)}
    kept = {name for name in declared - grown if name in old_values and old_values[name].dtype.kind != "i"}

    def renamed(node: Any) -> Any:
        return replace(node, name=OLD + node.name) if isinstance(node, Name) and node.name in old_values else node

    new, old = (list(_summaries(each, set(old_values), grown)) for each in (program, old_program))
    olds = {id(node): rewrite(other, renamed) for node, other in zip(new, old, strict=False)}

    def rule(node: Any) -> Any:
        if isinstance(node, Assign) and array_name(node.place) in kept:
            return ()
        if isinstance(node, Declare) and node.variable.name in kept:
            return replace(node, value=Name(OLD + node.variable.name, node.variable.type))
        return node

    program = rewrite(program, lambda node: olds.get(id(node), node)) if len(new) == len(old) else program
    program = replace(program, setup=rewrite(program.setup, rule))
    read = sorted(name for name in mentioned_names(program) if name.startswith(OLD))
    data = {name: old_values[name.removeprefix(OLD)] for name in read}
    variables = (literal_variable(name, ELEMENTS[array.dtype.kind], array.shape) for name, array in data.items())
    return replace(program, data=(*program.data, *variables)), data


def _summaries(program: Program, fixed: set[str], grown: set[str]) -> Iterator[Node]:
    """The largest real expressions of the data in which the rows appear only under a reduction."""
    counters = {node.counter for node in walk(program) if isinstance(node, For | Tabulate)}

    def takes_all_rows(node: Node) -> bool:
        firsts = (each.indices[0] for each in walk(node) if isinstance(each, Index) and _is_one_of(each.base, grown))
        return all(isinstance(first, Slice) and not mentioned_names(first) & counters for first in firsts)

    def is_rowless(node: Node) -> bool:
        if isinstance(node, Call) and _reduces(node):
            return takes_all_rows(node)
        return not _is_one_of(node, grown) and all(map(is_rowless, children(node)))

    def search(node: Node) -> Iterator[Node]:
        if not (names := mentioned_names(node)) & grown:
            return
        plain = all(isinstance(each, Call | Index | Name | Literal | Slice | Tabulate) for each in walk(node))
        if isinstance(node, Call | Tabulate) and plain and names <= fixed | counters and is_rowless(node):
            # An int may be a size, as the largest index of a group is.
            if node.type != INT:
                yield node
            return
        for child in children(node):
            yield from search(child)

    for statement in (*program.setup, *program.definitions, *program.model):
        yield from search(statement)


def _reduces(call: Call) -> bool:
    return call.function == "quantile" or (call.function in REDUCTIONS and len(call.arguments) == 1)


def _is_one_of(node: Node, names: Collection[str]) -> bool:
    return isinstance(node, Name) and node.name in names


def parents_first(split: Split, names: Collection[str]) -> list[str]:
    """These unknowns, each after those that its prior reads."""
    parents: Mapping[str, set[str]] = {name: set() for name in names}
    for part in split.of("prior"):
        for name in part.sighting.value.unknowns & parents.keys():
            parents[name].update(part.sighting.arguments.unknowns & parents.keys() - {name})
    ordered: list[str] = []
    while ready := [name for name in parents if name not in ordered and parents[name] <= set(ordered)]:
        ordered += ready
    if cycle := [name for name in parents if name not in ordered]:
        raise cannot_draw(cycle[0], f"the priors of {' and '.join(cycle)} read each other")
    return ordered


def cannot_draw(name: str, cause: str, node: Node | None = None) -> ModelError:
    return ModelError(f"this needs new elements of {name}, which cannot be drawn", node.span if node else None, cause)


def prior_sites(split: Split, name: str) -> list[Site]:
    """The factors that give an unknown array its distribution, element by element."""
    in_model = {id(node) for node in walk(split.program.model)}
    definitions = split.program.definitions
    unknowns = [node for node in walk(definitions) if isinstance(node, Unknown) and array_name(node.place) == name]
    sites = []
    for part in split.of("prior"):
        factor = part.statement
        if name not in part.sighting.value.unknowns:
            continue
        if not isinstance(factor, Factor) or array_name(factor.value) != name or id(factor) not in in_model:
            raise cannot_draw(name, "this part of its prior is not a distribution of single elements", factor)
        if factor.value.type.rank and factor.value.type.element == "int" and name in part.sighting.arguments.unknowns:
            raise cannot_draw(name, "its prior reads itself", factor)
        sites.append(Site(part, name, factor.value, True, bounds=_cutting_bounds(part, name, unknowns, definitions)))
    if not sites:
        raise cannot_draw(name, "it has no prior", unknowns[0])
    return sites


def _cutting_bounds(part: Part, name: str, unknowns: list[Unknown], definitions: tuple) -> tuple[Any, ...]:
    """Under loops, a constraint is one that the language took from the law."""
    assert isinstance(part.statement, Factor)
    law, constraint = part.statement.law, unknowns[0].constraint
    declared = unknowns[0] in definitions and root(unknowns[0].place) == unknowns[0].place
    if not constraint or constraint.kind == "affine" or not isinstance(law.family, str):
        return None, None
    support = DISTRIBUTIONS[law.family].support
    if constraint.kind == support.constraint or (constraint.kind == "bounds" and not declared):
        return None, None
    if constraint.kind == "bounds" and not support.axes:
        ends = zip(constraint.arguments, support.bounds(law.arguments), (law.lower, law.upper), strict=True)
        bounds = tuple(None if bound in (edge, cut) else bound for bound, edge, cut in ends)
        if not any(bound and bound.type.rank for bound in bounds):
            return bounds
    raise cannot_draw(name, "its constraint ties its elements together, or differs between them", unknowns[0])
