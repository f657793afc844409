"""The first stage: the rounds of each loop, the shape of each variable, and the values that data alone fix.

These depend on one another in any order, so each is tried until none makes progress.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from posterity.errors import DataError, Error, ModelError
from posterity.ir.lists import spread
from posterity.languages.bugs import faults
from posterity.languages.bugs.arrays import NOBODY, Array, Batch, Nodes, check_count, dropped, shape_words
from posterity.languages.bugs.evaluation import Evaluator, Unresolved
from posterity.languages.bugs.families import OBSERVABLE, Shape, family_name, family_of, node_shape
from posterity.languages.bugs.ordering import components
from posterity.languages.bugs.syntax import Call, Expression, Loop, Relation, Variable, range_ends, variables

# A recursion on data alone is folded a step at a time, so each try looks only at the next few rounds.
# Past a limit, compiled code finishes it, unless the model's structure depends on its values.
FULL_TRIES, WINDOW, MOST_TRIES = 4, 32, 100


@dataclass
class _Folding:
    nodes: Nodes
    rows: NDArray  # Those still to do.
    names: list[str]
    revisions: tuple[int, ...] | None = None
    tries: int = 0


class Layout:
    """The nodes of one block. `arrays` starts as the data, and gains every variable that the block defines."""

    def __init__(
        self,
        relations: Sequence[Relation],
        arrays: dict[str, Array],
        declarations: Iterable[Variable],
        structural: set[str],
    ):
        self.arrays, self.structural = arrays, structural
        self.evaluator = Evaluator(arrays)
        self.nodes: list[Nodes] = []
        self.vertex_count = 0
        self._loops: dict[Loop | None, Batch] = {None: Batch(np.zeros(1, np.int32), np.zeros(1, np.int32), {})}
        self._foldings: list[_Folding] = []
        self._declared = {variable.name: variable for variable in declarations}
        self._by_name: dict[str, list[Relation]] = defaultdict(list)
        for relation in relations:
            self._by_name[relation.target.name].append(relation)
        self._place_all()
        order = {relation: position for position, relation in enumerate(relations)}
        self.nodes.sort(key=lambda nodes: order[nodes.relation])
        self._claim_stochastic()

    def add(self, relation: Relation, batch: Batch, whole: bool = True) -> Nodes:
        """New nodes, with vertices of their own, for these rounds. They own no element until they claim it."""
        rows = np.arange(len(batch), dtype=np.int32)
        own = Batch(rows, rows + self.vertex_count, batch.counters)
        nodes = Nodes(relation, own, self.arrays[relation.target.name], whole)
        for part, selection in self.evaluator.each(own, partial(self.evaluator.select, relation.target)):
            if not selection.definite:
                index = next(index for index in relation.target.indices if index and not self.is_known(index, part))
                raise Unresolved(index, part)
            elements = np.broadcast_to(selection.elements, (len(part), selection.elements.shape[1]))
            nodes.groups.append((part.rows, elements, dropped(selection.extents)))
        self.vertex_count += len(batch)
        check_count(self.vertex_count, "the number of nodes", relation.span)
        self.nodes.append(nodes)
        return nodes

    def remove(self, nodes: Nodes) -> None:
        self.nodes.remove(nodes)
        for _, elements, _ in nodes.groups:
            nodes.array.owner[elements] = NOBODY

    def nodes_at(self, vertex: int) -> tuple[Nodes, int]:
        """The nodes that a vertex is among, and its row there."""
        return next((n, row) for n in self.nodes if 0 <= (row := vertex - int(n.batch.vertices[0])) < len(n))

    def explain(self, unresolved: Unresolved) -> Error:
        """Why an expression has no value: the variable that is absent, missing or unknown."""
        expression, batch = unresolved.expression, unresolved.batch
        for variable in reversed(list(variables(expression))):
            if variable.name not in self.arrays and variable.name not in self._by_name:
                return faults.unknown_variable(variable, [*self.arrays, *self._by_name])
        if batch is None:
            cause = "it depends on a size that depends on it"
            fix = "write the ranges on the left in full, or declare the variable with var"
            return ModelError(f"cannot work out the shape of {expression.span.text}", expression.span, cause, fix)
        for variable in reversed(list(variables(expression))):
            selection = self.evaluator.select(variable, batch.take(np.zeros(1, int)))
            array, elements = selection.array, selection.elements.ravel()
            if len(elements := elements[~array.known[elements]]):
                element = elements[0]
                if array.given[element]:
                    return faults.not_fixed(expression, f"the data block draws {array.label(element)} at random")
                if any(element in group[1] for nodes in self.nodes if nodes.array is array for group in nodes.groups):
                    return faults.not_fixed(expression, f"{array.label(element)} is unknown, or depends on an unknown")
                return faults.hole(variable, array, element, batch.when(0))
        return faults.not_fixed(expression, "it uses a distribution's function, which is only computed when sampling")

    def is_known(self, expression: Expression, batch: Batch) -> bool:
        values = self.evaluator.each(batch, partial(self.evaluator.value, expression))
        return all(result.known.all() for _, result in values)

    def _place_all(self) -> None:
        parents = {
            name: [variable.name for r in relations for variable in variables(*r.frame, *r.inputs)]
            for name, relations in self._by_name.items()
        }
        names = [name for group in components([*self._declared, *parents], parents) for name in group]
        pending = {name: list(self._by_name.get(name, ())) for name in names}
        while True:
            obstacles, before = {}, (len(self.nodes), len(self.arrays), len(pending))
            for name in list(pending):
                try:
                    self._place(name, pending[name])
                    del pending[name]
                except Unresolved as unresolved:
                    obstacles[name] = unresolved
            if self._fold_all() or before != (len(self.nodes), len(self.arrays), len(pending)):
                continue
            if not pending:
                return
            if not self._assume_scalar(obstacles):
                raise self.explain(min(obstacles.values(), key=self._remoteness))

    def _remoteness(self, unresolved: Unresolved) -> int:
        """An absent name is the likeliest root cause; a shape that is merely waiting is the least."""
        names = {variable.name for variable in variables(unresolved.expression)}
        if names - self.arrays.keys() - self._by_name.keys():
            return 0
        return 2 if unresolved.batch is None else 1

    def _assume_scalar(self, obstacles: dict[str, Unresolved]) -> bool:
        """Bare names that wait for each other's shapes form a cycle, which the graph will print."""
        if min(map(self._remoteness, obstacles.values())) < 2:
            return False
        for name in obstacles:
            if name not in self.arrays and not any(r.target.indices for r in self._by_name.get(name, ())):
                self.arrays[name] = Array(name, ())
                return True
        return False

    def _place(self, name: str, relations: list[Relation]) -> None:
        """Shape a variable, then take from `relations` each that can be given its nodes."""
        if name in self._declared and (name in self.arrays or relations):
            self._declare(self._declared[name])
            del self._declared[name]
        if name not in self.arrays and relations:
            shape = self._implied_shape(relations)
            check_count(math.prod(shape), f"the variable {name}", relations[0].target.span)
            self.arrays[name] = Array(name, shape)
        obstacle = None
        for relation in list(relations):
            try:
                if len(batch := self.rounds(relation.loops)):
                    nodes = self.add(relation, batch)
                    if not relation.stochastic:
                        self._claim_deterministic(nodes)
                relations.remove(relation)
            except Unresolved as unresolved:
                obstacle = unresolved
        if obstacle:
            raise obstacle

    def _declare(self, variable: Variable) -> None:
        if None in variable.indices:
            raise ModelError(f"the declaration of {variable.name} lacks a size", variable.span)
        shape = tuple(self._largest(size, self._loops[None]) for size in filter(None, variable.indices))
        check_count(math.prod(shape), f"the variable {variable.name}", variable.span)
        array = self.arrays.setdefault(variable.name, Array(variable.name, shape))
        if dropped(array.shape) != dropped(shape):
            cause = f"it is declared as {shape_words(shape)}, and is {shape_words(array.shape)} in the data"
            raise DataError(f"{variable.name} does not have its declared shape", variable.span, cause)
        array.shape = shape or array.shape

    def _largest(self, index: Expression, batch: Batch) -> int:
        def largest(part: Batch) -> int:
            if isinstance(index, Call) and range_ends(index):
                return int(self.evaluator.range_ends(index, part)[1].max())
            result = self.evaluator.fixed(index, part)
            return int(self.evaluator.whole_numbers(index, result, part, "an index").max(initial=0))

        return max(0, *(size for _, size in self.evaluator.each(batch, largest)))

    def _implied_shape(self, relations: list[Relation]) -> Shape:
        """The largest index on any left side. An extent that none of them gives comes from the right side."""
        live = [(relation, batch) for relation in relations if len(batch := self.rounds(relation.loops))]
        rank = max(len(relation.target.indices) for relation in relations)
        sizes: list[int | None] = [None] * rank
        for relation, batch in live:
            for axis, index in enumerate(relation.target.indices):
                if index:
                    sizes[axis] = max(sizes[axis] or 0, self._largest(index, batch))
        if not live:
            return (0,) * (rank or 1)
        if rank and None not in sizes:
            return tuple(size or 0 for size in sizes)
        relation, batch = live[0]
        right = self._right_shape(relation, batch.take(np.zeros(1, int)))
        if not rank:
            return right
        indices = relation.target.indices or (None,) * rank
        spanned = [axis for axis, index in enumerate(indices) if index is None or range_ends(index)]
        if len(spanned) != len(right):
            cause = f"{relation.target.name} is not in the data, and the right side is {shape_words(right)}"
            fix = "write the ranges on the left in full, or define the elements in a loop"
            raise ModelError(f"cannot tell how long {relation.target.span.text} is", relation.target.span, cause, fix)
        extents = dict(zip(spanned, right, strict=True))
        return tuple(extents.get(axis, 0) if size is None else size for axis, size in enumerate(sizes))

    def _right_shape(self, relation: Relation, batch: Batch) -> Shape:
        with np.errstate(all="ignore"):
            if not relation.stochastic or family_name(relation) in OBSERVABLE:
                return self.evaluator.value(relation.value, batch).shape
            if not family_of(relation).rank:
                return ()
            shapes = [self.evaluator.value(argument, batch).shape for argument in relation.law.arguments]
        if (shape := node_shape(family_name(relation), shapes)) is None:
            raise faults.misshapen_arguments(relation.law, shapes, batch, distribution=True)
        return shape

    def rounds(self, loops: tuple[Loop, ...]) -> Batch:
        loop = loops[-1] if loops else None
        if loop and loop not in self._loops:
            outer = self.rounds(loops[:-1])
            parts = [members for _, members in self.evaluator.each(outer, partial(self._members, loop))]
            rows, values = (np.concatenate([np.zeros(0, np.int64), *(part[k] for part in parts)]) for k in (0, 1))
            if len(parts) > 1:
                order = np.argsort(rows, kind="stable")
                rows, values = rows[order], values[order]
            counters = {outer_loop: column[rows] for outer_loop, column in outer.counters.items()}
            own = np.arange(len(rows), dtype=np.int32)
            self._loops[loop] = Batch(own, own, {**counters, loop: values})
        return self._loops[loop]

    def _members(self, loop: Loop, outer: Batch) -> tuple[NDArray, NDArray]:
        """The outer row and the counter's value, for each round of an inner loop."""
        if isinstance(loop.values, Call) and range_ends(loop.values):
            first, last = (np.broadcast_to(end, len(outer)) for end in self.evaluator.range_ends(loop.values, outer))
            counts = np.maximum(last - first + 1, 0)
            check_count(counts.sum(dtype=float), "the number of rounds of this loop", loop.values.span)
            owners, steps = spread(counts)
            return outer.rows[owners], first[owners] + steps
        result = self.evaluator.fixed(loop.values, outer)
        values = self.evaluator.whole_numbers(loop.values, result, outer, "a loop's counter")
        check_count(len(outer) * values.shape[1], "the number of rounds of this loop", loop.values.span)
        return np.repeat(outer.rows, values.shape[1]), np.broadcast_to(values, (len(outer), values.shape[1])).ravel()

    def claim(self, nodes: Nodes) -> None:
        """Make these nodes the owners of their elements, which must have none."""
        owner = nodes.array.owner
        for rows, elements, _ in nodes.groups:
            vertices = np.broadcast_to(nodes.batch.vertices[rows, None], elements.shape)
            clashes = owner[elements] != NOBODY
            if not clashes.any():
                owner[elements[::-1]] = vertices[::-1]
                clashes = owner[elements] != vertices
            if clashes.any():
                line, column = np.argwhere(clashes)[0]
                element = elements[line, column]
                raise faults.defined_twice(nodes, rows[line], element, self.nodes_at(owner[element])[0])

    def _claim_deterministic(self, nodes: Nodes) -> None:
        self.claim(nodes)
        for _, elements, _ in nodes.groups:
            if (given := nodes.array.given[elements]).any():
                raise faults.data_for_deterministic(nodes, elements[given][0])
        names = sorted({variable.name for variable in variables(nodes.relation.value)})
        self._foldings.append(_Folding(nodes, nodes.batch.rows.copy(), names))

    def _claim_stochastic(self) -> None:
        """WinBUGS lets `z <- f(data)` stand beside `z ~ ...`, which makes `z` an observation."""
        stochastic = [nodes for nodes in self.nodes if nodes.relation.stochastic]
        for nodes in stochastic:
            array = nodes.array
            if all(array.known[elements].all() for _, elements, _ in nodes.groups):
                for _, elements, _ in nodes.groups:
                    array.given[elements], array.owner[elements] = True, NOBODY
        for nodes in stochastic:
            self.claim(nodes)

    def _fold_all(self) -> bool:
        progress = False
        while any([self._fold(folding) for folding in self._foldings]):  # noqa: C419 - every one must be tried.
            # Passes alternate in direction, so that relations written last to first take two of them.
            self._foldings = [folding for folding in reversed(self._foldings) if len(folding.rows)]
            progress = True
        return progress

    def _fold(self, folding: _Folding) -> bool:
        revisions = tuple(self.arrays[name].revision if name in self.arrays else -1 for name in folding.names)
        array = folding.nodes.array
        if revisions == folding.revisions or array.made_at_setup:
            return False
        if folding.tries >= MOST_TRIES and array.name not in self.structural:
            return False
        folding.revisions = revisions
        folding.tries += 1
        for count in (WINDOW, WINDOW) if folding.tries > FULL_TRIES else ():
            if self._fold_first(folding, count):
                return True
            folding.rows = folding.rows[::-1]
        return self._fold_first(folding, len(folding.rows))

    def _fold_first(self, folding: _Folding, count: int) -> bool:
        nodes, rows = folding.nodes, folding.rows[:count]
        relation, array = nodes.relation, nodes.array
        batch = nodes.batch.take(rows)
        batch.rows = np.arange(len(rows))
        done = np.zeros(len(rows), bool)

        def store(part: Batch) -> None:
            result = self.evaluator.value(relation.value, part)
            if not result.known.any():
                return
            target = self.evaluator.select(relation.target, part)
            if dropped(target.extents) != result.shape:
                raise faults.sides_differ(relation, dropped(target.extents), result.shape)
            numbers, known = result.spread(len(part))
            if (invalid := known & np.isnan(numbers).any(axis=1)).any():
                raise faults.not_a_number(nodes, rows[part.rows[invalid][0]])
            elements = np.broadcast_to(target.elements, numbers.shape)[known]
            array.values[elements], array.known[elements], done[part.rows[known]] = numbers[known], True, True

        with suppress(Unresolved):  # It is tried again when more is known.
            list(self.evaluator.each(batch, store))
        if finished := int(done.sum()):
            folding.rows[finished : len(rows)] = rows[~done]
            folding.rows = folding.rows[finished:]
            array.revision += 1
        return bool(finished)
