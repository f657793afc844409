"""The second stage: which nodes each node reads, and so which of them the posterior needs.

A vertex is a node, or a hub that stands for elements that many nodes read together. Hubs keep the number of edges
linear where every round reads `mean(x[])`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from posterity.languages.bugs import faults
from posterity.languages.bugs.arrays import MAX_EDGES, NOBODY, Batch, Nodes, check_count, dropped, is_whole
from posterity.languages.bugs.checks import NodeCheck
from posterity.languages.bugs.evaluation import Evaluator, Ragged, Selection, Value, uniform
from posterity.languages.bugs.families import Shape, family_name
from posterity.languages.bugs.layout import Layout
from posterity.languages.bugs.ordering import ancestors
from posterity.languages.bugs.ranges import Ranges
from posterity.languages.bugs.syntax import Call, Expression, Variable

# A size for each dimension, or `None` where it varies from round to round.
Extents = tuple[int | None, ...]
UNDRAWABLE = ("dflat", "drw1", "car.normal")


@dataclass
class Reading:
    """What one mention of a variable reads, over all rounds."""

    sources: set[Nodes] = field(default_factory=set)  # Those that own an element that is not fixed.
    owners: set[Nodes | None] = field(default_factory=set)  # Of every element; `None` stands for plain data.
    definite: bool = True
    # These describe the fixed elements.
    whole: bool = True
    finite: bool = True
    nonzero: bool = True


def _merged(seen: Extents | None, shape: Shape) -> Extents:
    if seen is None:
        return shape
    if len(seen) != len(shape):
        return (None,) * max(len(seen), len(shape))
    return tuple(old if old == new else None for old, new in zip(seen, shape, strict=True))


class Graph(Evaluator):
    def __init__(self, layout: Layout, remainders: list[Nodes]):
        super().__init__(layout.arrays)
        self.layout, self.remainders, self.ranges = layout, remainders, Ranges(layout)
        self.readings: dict[Variable, Reading] = {}
        self.extents: dict[Expression, Extents] = {}  # Of a call's result, or of each index of a variable.
        self.unknown_indices: list[Expression] = []
        self.settled = np.zeros(layout.vertex_count, bool)  # Observed `dinterval` nodes that data alone satisfy.
        self.vertex_count = layout.vertex_count
        self.hubs: list[range] = []
        self._edges: list[tuple[NDArray, NDArray]] = []
        self._edge_count = 0
        self._member = np.full(layout.vertex_count + 1, len(layout.nodes), np.int32)  # The last serves NOBODY.
        for position, nodes in enumerate(layout.nodes):
            self._member[nodes.batch.vertices] = position
        self._members: list[Nodes | None] = [*layout.nodes, None]
        self._trace_loops()
        for nodes in layout.nodes:
            list(self.each(nodes.batch, partial(self._trace, nodes)))
        self.sources, self.readers = (
            np.concatenate([np.zeros(0, np.int32), *(edges[end] for edges in self._edges)]) for end in (0, 1)
        )
        self._edges.clear()

    def needed(self) -> NDArray:
        """The vertices that bear on an observation, or that cannot be drawn forward."""
        marked = np.zeros(self.vertex_count, bool)
        for nodes in self.layout.nodes:
            if nodes.relation.stochastic:
                undrawable = family_name(nodes.relation) in UNDRAWABLE
                marked[nodes.batch.vertices] = nodes.some(nodes.array.given) | self.solved(nodes) | undrawable
        for nodes in self.remainders:
            marked[nodes.batch.vertices] = True
        return ancestors(marked, self.sources, self.readers)

    def solved(self, nodes: Nodes) -> NDArray:
        """Which of these stochastic nodes are fixed by an observed sum and its other terms."""
        found = np.zeros(len(nodes), bool)
        if any(remainder.array is nodes.array for remainder in self.remainders):
            for rows, elements, _ in nodes.groups:
                found[rows] = nodes.array.owner[elements[:, 0]] != nodes.batch.vertices[rows]
        return found

    def _trace_loops(self) -> None:
        """A loop's ends need their shapes noted, but being fixed they need no edges."""
        nests = {
            nodes.relation.loops[: depth + 1]
            for nodes in self.layout.nodes
            for depth in range(len(nodes.relation.loops))
        }
        for *outer, loop in nests:
            for end in loop.values.arguments if isinstance(loop.values, Call) and loop.values.name == ":" else ():
                list(self.each(self.layout.rounds(tuple(outer)), partial(self.value, end)))
        self._edges.clear()

    def _trace(self, nodes: Nodes, batch: Batch) -> None:
        relation, before = nodes.relation, len(self._edges)
        try:
            target = self.select(relation.target, batch)
            inputs = [self.value(expression, batch) for expression in relation.inputs]
            if relation.stochastic:
                arguments = inputs[: len(relation.law.arguments)]
                NodeCheck(self.layout.evaluator, nodes, batch, target, arguments).run()
                if family_name(relation) == "dinterval":
                    self.settled[batch.vertices] = arguments[0].known & arguments[1].known
            elif inputs[0].shape != dropped(target.extents):
                raise faults.sides_differ(relation, dropped(target.extents), inputs[0].shape)
            elif inputs[0].known.all() and nodes.array.known[target.elements].all():
                # A function of data is data, so `n <- sum(y[]); y[] ~ dmulti(p[], n)` is no cycle, as in WinBUGS.
                del self._edges[before:]
        except Ragged:
            del self._edges[before:]
            raise

    def select(self, variable: Variable, batch: Batch) -> Selection:
        selection = super().select(variable, batch)
        self.extents[variable] = _merged(self.extents.get(variable), selection.extents)
        return selection

    def on_call(self, node: Call, result: Value) -> None:
        self.extents[node] = _merged(self.extents.get(node), result.shape)

    def candidates(self, variable: Variable, axis: int, batch: Batch) -> NDArray:
        index, array = variable.indices[axis], self.arrays[variable.name]
        assert index
        self.unknown_indices.append(index)
        low, high, tight = self.ranges.of(index, batch)
        size = (array.shape or (1,))[axis]
        stray = ((low < 1) | (high > size)) & np.isfinite(high - low) & tight | (low > size) | (high < 1)
        if stray.any():
            ends = (np.broadcast_to(end, stray.shape)[stray][0] for end in (low, high))
            raise faults.unknown_index_out_of_range(variable, array, axis, *ends)
        first, last = np.ceil(np.maximum(low, 1)).astype(np.int64), np.minimum(high, size).astype(np.int64)
        count = max(1, int(uniform(last - first + 1)))
        return (first[:1] if np.all(first == first[0]) else first)[:, None] + np.arange(count)

    def shared_vertices(self, batch: Batch, groups: NDArray, count: int) -> NDArray:
        self.hubs.append(range(self.vertex_count, self.vertex_count + count))
        hubs = np.arange(count, dtype=np.int32) + self.vertex_count
        self.vertex_count += count
        self._edges.append((hubs[groups], batch.vertices))
        return hubs

    def on_read(self, variable: Variable, selection: Selection, batch: Batch) -> None:
        array, elements = selection.array, selection.elements
        owners, known = array.owner[elements], array.known[elements]
        fixed, owned = known | array.given[elements], owners != NOBODY
        if not (fixed | owned).all():
            row, column = np.argwhere(~(fixed | owned))[0]
            when = batch.when(row) if len(elements) == len(batch) else ""
            raise faults.hole(variable, array, elements[row, column], when, selection.definite)
        reading = self.readings.setdefault(variable, Reading())
        reading.definite &= selection.definite
        if fixed.any():
            numbers, made = array.values[elements[known]], bool((fixed & ~known).any())
            reading.whole &= bool(is_whole(numbers).all()) and not (made and array.made_at_setup == "real")
            reading.finite &= bool(np.isfinite(numbers).all())
            reading.nonzero &= bool(numbers.all()) and not made
        if not owned.any():
            reading.owners.add(None)
            return
        members = self._member[owners]
        reading.owners.update(self._distinct(members))
        reading.sources.update(nodes for nodes in self._distinct(members[~fixed]) if nodes is not None)
        readers = batch.vertices
        if len(elements) < len(batch) and math.prod(elements.shape) > 1:
            readers = self.shared_vertices(batch, np.zeros(len(batch), np.int32), 1)
        owners, readers, owned = np.broadcast_arrays(owners, readers[:, None], owned)
        self._edges.append((owners[owned], readers[owned]))
        self._edge_count += len(self._edges[-1][0])
        check_count(self._edge_count, "the number of links between nodes", variable.span, MAX_EDGES)

    def _distinct(self, members: NDArray) -> list[Nodes | None]:
        return [self._members[position] for position in np.flatnonzero(np.bincount(members.ravel()))]
