"""The statements of a program: what each node becomes, and in which section."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce

import numpy as np
from numpy.typing import NDArray

from posterity.errors import Span
from posterity.ir import nodes as ir
from posterity.ir.traversal import mentioned_names
from posterity.languages.bugs.arrays import NOBODY, Array, Nodes, Rounds
from posterity.languages.bugs.building import as_int, call, index, with_rank
from posterity.languages.bugs.evaluation import groups_by
from posterity.languages.bugs.families import family_name, family_of
from posterity.languages.bugs.lowering import Lowering, Scope
from posterity.languages.bugs.neighbours import INTRINSIC, neighbours_of, precision_of
from posterity.languages.bugs.nests import Nests
from posterity.languages.bugs.schedule import Task, schedule
from posterity.languages.bugs.syntax import Expression, Number

DEVIANCE = "deviance"
MOST_SET_ALONE = 4


def _rounds(nodes: Nodes, chosen: NDArray) -> list[Rounds]:
    return [Rounds(nodes, np.flatnonzero(chosen))] if chosen.any() else []


class Statements:
    def __init__(self, lowering: Lowering, needed: NDArray):
        self.lowering, self.needed = lowering, needed
        self.graph, self.traits, self.nests = lowering.graph, lowering.traits, Nests(lowering)
        self.all_nodes = self.graph.layout.nodes
        self.stochastic = [nodes for nodes in self.all_nodes if nodes.relation.stochastic]
        self.neighbours = {
            nodes: neighbours_of(nodes, self.graph.layout.evaluator)
            for nodes in self.stochastic
            if family_name(nodes.relation) in INTRINSIC
        }
        # Of the vector nodes in a task, which positions are free; the others are observed or held at 0.
        self.free_positions: dict[Task, NDArray] = {}
        self.pinned: set[Nodes] = set()
        self.counts: dict[str, Array] = {}  # Discrete unknowns that share an array with reals get one of their own.
        self.unknowns = [task for nodes in self.stochastic for task in self._unknown_tasks(nodes)]

    def definitions(self) -> ir.Body:
        tasks = list(self.unknowns)
        for nodes in (nodes for nodes in self.all_nodes if not nodes.relation.stochastic):
            wanted = self.needed[nodes.batch.vertices] & ~nodes.every(nodes.array.fixed)
            tasks += [
                Task(rounds, None if nodes in self.lowering.inlined else "assign") for rounds in _rounds(nodes, wanted)
            ]
        return self._in_order(tasks)

    def generated(self, inlined: set[Nodes]) -> ir.Body:
        tasks = []
        for nodes in self.all_nodes:
            wanted = (
                (~self.needed[nodes.batch.vertices] | (nodes in inlined))
                & ~nodes.some(nodes.array.given)
                & ~nodes.every(nodes.array.known)
            )
            tasks += [
                Task(rounds, "draw" if nodes.relation.stochastic else "assign") for rounds in _rounds(nodes, wanted)
            ]
        return self._in_order(tasks)

    def model(self) -> ir.Body:
        body: list[ir.Statement] = []
        for nodes in (nodes for nodes in self.stochastic if family_name(nodes.relation) != "dflat"):
            observed = nodes.every(nodes.array.given)
            wanted = self.needed[nodes.batch.vertices] & ~self.graph.settled[nodes.batch.vertices]
            for is_observed, chosen in ((False, wanted & ~observed), (True, wanted & observed)):
                # Passes pair a real unknown with its factors by their loops, so those get the unknown's kind of loop.
                even = family_name(nodes.relation) == "dinterval" or not (
                    is_observed or family_of(nodes.relation).discrete
                )
                for rounds in _rounds(nodes, chosen):
                    body += self.nests.around(rounds, partial(self._factor, nodes, is_observed), even)
        return tuple(body)

    def deviance(self) -> ir.Body:
        """-2 times the log density of the observations, given their parents."""
        total = ir.Name(DEVIANCE, ir.REAL)

        def add(nodes: Nodes, wholly: bool, scope: Scope) -> ir.Body:
            (factor,) = self._factor(nodes, wholly, scope)
            term = (
                ir.Density(factor.value, factor.law, span=factor.span)
                if isinstance(factor, ir.Factor)
                else factor.value
            )
            return (ir.Assign(total, call("subtract", total, call("multiply", 2.0, term)), span=factor.span),)

        body: list[ir.Statement] = []
        for nodes in (n for n in self.stochastic if family_name(n.relation) not in ("dflat", "dinterval")):
            observed = nodes.every(nodes.array.given)
            for wholly, chosen in ((True, observed), (False, nodes.some(nodes.array.given) & ~observed)):
                for rounds in _rounds(nodes, chosen):
                    body += self.nests.around(rounds, partial(add, nodes, wholly))
        if not body or DEVIANCE in self.graph.arrays:
            return ()
        return (
            ir.Declare(ir.Variable(DEVIANCE, ir.REAL, span=body[0].span), ir.Literal(0.0), span=body[0].span),
            *body,
        )

    def declarations(self, mentioned: ir.Body) -> tuple[ir.Body, ir.Body]:
        """Those of the variables that these statements mention, and those of the rest."""
        names, lowering = mentioned_names(mentioned), self.lowering
        early: list[ir.Statement] = []
        late: list[ir.Statement] = []
        for nodes in reversed(lowering.declared.values()):
            array, span = nodes.array, nodes.relation.target.span
            name, shown = lowering.variable_name(array, span), (array.owner != NOBODY) & ~array.given
            reported = not lowering.at_setup and (bool(shown.all()) or shown.reshape(array.shape))
            variable = ir.Variable(
                name.name, name.type, tuple(map(ir.Literal, array.shape)), reported=reported, span=span
            )
            (early if name.name in names else late).extend(self._declaration(variable, array, span))
            if (hidden := f"{array.name}:count") in self.counts:
                whole = replace(variable, name=hidden, type=ir.Type("int", len(array.shape)), reported=False)
                early.append(ir.Declare(whole, span=span))
        return tuple(early), tuple(late)

    def _declaration(self, variable: ir.Variable, array: Array, span: Span) -> ir.Body:
        """With its fixed elements. The first steps of a recursion are set alone, which spares a copy of the whole."""
        fixed = np.flatnonzero(array.fixed)
        if not len(fixed):
            return (ir.Declare(variable, span=span),)
        values = self.lowering.fixed_name(array, span)
        if len(fixed) > MOST_SET_ALONE or any(nodes.array is array for nodes in self.stochastic) or not array.shape:
            return (ir.Declare(variable, values, span=span),)
        name, positions = replace(values, name=variable.name, type=variable.type), np.unravel_index(fixed, array.shape)
        parts = ((index(name, *at), index(values, *at)) for at in (np.transpose(positions) + 1).tolist())
        return ir.Declare(variable, span=span), *(ir.Assign(place, value, span=span) for place, value in parts)  # type: ignore[arg-type]

    def _in_order(self, tasks: list[Task]) -> ir.Body:
        tasks.sort(key=lambda task: task.rounds.nodes.relation.span.start)
        return self.nests.steps(schedule(self.graph, tasks), self._statement, {})

    def _unknown_tasks(self, nodes: Nodes) -> Iterator[Task]:
        """An `Unknown` has one size, so vector nodes are grouped by their sizes and by which positions are free."""
        array, family = nodes.array, family_of(nodes.relation)
        wanted = self.needed[nodes.batch.vertices] & ~nodes.every(array.given) & ~self.graph.solved(nodes)
        free = family.discrete or all(self.traits.fixed(bound) for side in self._bounds(nodes) for bound in side)
        if not family.rank:
            yield from (Task(rounds, "unknown", free) for rounds in _rounds(nodes, wanted))
            return
        alike: dict[bytes, list[NDArray]] = {}
        for rows, elements, _ in nodes.groups:
            pinned = self._pinned(nodes, rows, elements)
            if pinned.any():
                self.pinned.add(nodes)
                held = elements[pinned & ~array.given[elements] & wanted[rows, None]]
                array.values[held], array.known[held] = 0, True
            patterns = (~pinned & ~array.given[elements])[wanted[rows]]
            if len(patterns):
                for members in groups_by(np.unique(patterns, axis=0, return_inverse=True)[1].ravel()):
                    alike.setdefault(patterns[members[0]].tobytes(), []).append(rows[wanted[rows]][members])
        for pattern, parts in alike.items():
            task = Task(Rounds(nodes, np.sort(np.concatenate(parts))), "unknown", free)
            self.free_positions[task] = np.frombuffer(pattern, bool)
            yield task

    def _pinned(self, nodes: Nodes, rows: NDArray, elements: NDArray) -> NDArray:
        """The elements that are always 0: shares with no weight, and areas with no neighbour."""
        pinned = np.zeros(elements.shape, bool)
        if nodes in self.neighbours:
            pinned[:] = ~self.neighbours[nodes].connected
        elif family_name(nodes.relation) == "ddirch":
            evaluator, batch = self.graph.layout.evaluator, nodes.batch.take(rows)
            batch.rows = np.arange(len(rows))
            for part, weights in evaluator.each(batch, partial(evaluator.value, nodes.relation.law.arguments[0])):
                numbers, known = weights.spread(len(part))
                pinned[part.rows] = (numbers == 0) & known[:, None]
        return pinned

    def _bounds(self, nodes: Nodes) -> list[list[Expression]]:
        """The lower bounds and the upper ones."""
        relation = nodes.relation
        return [
            list(filter(None, side))
            for side in zip(family_of(relation).bounds(relation.law), relation.bounds, strict=True)
        ]

    def _constraint(self, task: Task, scope: Scope) -> ir.Constraint | None:
        nodes = task.rounds.nodes
        family, span = family_of(nodes.relation), nodes.relation.law.span
        if family.constraint:
            return ir.Constraint(family.constraint, span=span)
        ends: list[ir.Expression | None] = []
        for side, tightest, inward in zip(self._bounds(nodes), (max, min), ("ceil", "floor"), strict=True):
            usable = [bound for bound in side if not task.free or self.traits.fixed(bound)]
            if len(usable) == 2 and all(isinstance(bound, Number) for bound in usable):
                usable = [tightest(usable, key=lambda bound: bound.value)]  # type: ignore[union-attr]
            values = [self.lowering.expression(bound, scope) for bound in usable]
            if family.discrete:
                values = [value if value.type.element == "int" else as_int(call(inward, value)) for value in values]
            ends.append(reduce(partial(call, f"f{tightest.__name__}"), values) if values else None)
        return ir.Constraint("bounds", tuple(ends), span=span) if any(ends) else None

    def _law(self, nodes: Nodes, scope: Scope) -> ir.Law:
        relation = nodes.relation
        entry, arguments = family_of(relation).law([self.lowering.expression(x, scope) for x in relation.law.arguments])
        lower, upper = (self.lowering.expression(bound, scope) if bound else None for bound in relation.bounds)
        entry = "dirichlet_pinned" if nodes in self.pinned else entry
        return ir.Law(entry, arguments, lower, upper, relation.law.name, span=relation.law.span)

    def _place(self, nodes: Nodes, scope: Scope, name: ir.Name | None = None) -> ir.Name | ir.Index:
        target = nodes.relation.target
        return self.lowering.part(name or self.lowering.variable_name(nodes.array, target.span), target, scope)

    def _own_name(self, nodes: Nodes) -> ir.Name | None:
        array, span = nodes.array, nodes.relation.target.span
        if not family_of(nodes.relation).discrete or self.traits.integer(array) or self.graph.solved(nodes).any():
            return None
        self.counts[f"{array.name}:count"] = array
        return ir.Name(f"{array.name}:count", ir.Type("int", len(array.shape)), span=span)

    def _factor(self, nodes: Nodes, observed: bool, scope: Scope) -> tuple[ir.Factor | ir.Term]:
        relation = nodes.relation
        name = self.lowering.fixed_name(nodes.array, relation.target.span) if observed else self._own_name(nodes)
        value = with_rank(self._place(nodes, scope, name), family_of(relation).rank)
        if family_name(relation) == "dloglik":
            return (ir.Term(self.lowering.expression(relation.law.arguments[0], scope), span=relation.span),)
        if nodes in self.neighbours:
            precision = self.lowering.expression(precision_of(nodes), scope)
            return (
                ir.Term(self.neighbours[nodes].log_density(value, precision, self.lowering.inputs), span=relation.span),
            )
        return (ir.Factor(value, self._law(nodes, scope), span=relation.span),)

    def _statement(self, task: Task, scope: Scope) -> ir.Body:
        nodes = task.rounds.nodes
        relation, place = nodes.relation, self._place(nodes, scope)
        if task.action == "unknown":
            return self._unknown(task, place, scope)
        if task.action == "assign":
            value = self.lowering.expression(relation.value, scope)
        else:
            family = family_of(relation)
            kind = ir.Type("int" if family.discrete else "real", family.rank)
            value = ir.Draw(self._law(nodes, scope), kind, span=relation.law.span)
            value = index(value, *[1] * (family.rank - place.type.rank))
        return (ir.Assign(place, as_int(value) if place.type.element == "int" else value, span=relation.span),)

    def _unknown(self, task: Task, place: ir.Name | ir.Index, scope: Scope) -> ir.Body:
        nodes = task.rounds.nodes
        span, constraint = nodes.relation.span, self._constraint(task, scope)
        if own := self._own_name(nodes):
            count = self._place(nodes, scope, own)
            return ir.Unknown(count, constraint, span=span), ir.Assign(place, count, span=span)
        if constraint and constraint.kind != "bounds" and not place.type.rank:  # A matrix or a vector of one element.
            if constraint.kind != "cov_matrix":
                return (ir.Assign(place, ir.Literal(float(constraint.kind == "simplex"), span=span), span=span),)
            constraint = ir.Constraint("bounds", (ir.Literal(0, span=span), None), span=span)
        if place.type.rank:
            place = self._free_part(place, self.free_positions[task], span)
        return (ir.Unknown(place, constraint, span=span),)

    def _free_part(self, place: ir.Name | ir.Index, free: NDArray, span: Span) -> ir.Name | ir.Index:
        """The marked positions of a vector, or all of a square matrix, with sizes that need no data."""
        base, indices = (place.base, list(place.indices)) if isinstance(place, ir.Index) else (place, [])
        indices += [ir.Slice()] * (base.type.rank - len(indices))
        positions = np.flatnonzero(free) + 1 if place.type.rank == 1 else np.arange(math.isqrt(len(free))) + 1
        for axis, part in enumerate(indices):
            if (part == ir.Slice() and free.all()) or not (isinstance(part, ir.Slice) or part.type.rank):
                continue
            first = (part.low or ir.Literal(1)) if isinstance(part, ir.Slice) else None
            if isinstance(first, ir.Literal) and np.ptp(positions) == len(positions) - 1:
                ends = (ir.Literal(int(first.value + end - 1), span=span) for end in positions[[0, -1]])
                indices[axis] = ir.Slice(*ends, span=span)
            elif first:
                indices[axis] = call("add", self.lowering.inputs.table(positions - 1, span), first)
            else:
                indices[axis] = index(part, self.lowering.inputs.table(positions, span))  # type: ignore[arg-type]
        while indices and indices[-1] == ir.Slice():
            indices.pop()
        return ir.Index(base, tuple(indices), place.type, span=place.span) if indices else place
