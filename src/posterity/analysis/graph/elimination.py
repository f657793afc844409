"""Variable elimination over tables of log weights, laid out as index tables for `maths.functions.sum_product`.

Each variable is summed out in one *step*. The step adds up the tables that hold the variable and leaves a *message*,
a table over its *separator*: the other variables in those tables. On a chain that is the forward algorithm.
"""

from __future__ import annotations

import heapq
import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from posterity.ir.lists import Lists, components, distinct, sorted_set, spread, starts_of

LONGEST_BATCH = 128


@dataclass(frozen=True)
class Tables:
    """A row for each table. Its entry for some states of `scope` is at `base` plus each state times its stride."""

    scope: NDArray
    strides: NDArray
    base: NDArray

    def take(self, rows: NDArray) -> Tables:
        return Tables(self.scope[rows], self.strides[rows], self.base[rows])


@dataclass(frozen=True)
class Order:
    """For each variable. Steps of one level need only the messages of lower levels."""

    component: NDArray
    rank: NDArray  # In its component, by the number of the variable.
    level: NDArray
    separators: Lists
    cells: NDArray  # The entries that its step adds up. Infinite in a component that was given up.


def elimination_order(sizes: NDArray, scopes: list[NDArray], most_cells: float) -> Order:
    """Components of one shape are worked out once, so many small ones cost no Python time."""
    count = len(sizes)
    pairs = [np.zeros(0, np.int64)]
    for scope in scopes:
        pairs += [(np.minimum(a, b) * count + np.maximum(a, b))[a != b] for a, b in combinations(scope.T, 2)]
    left, right = np.divmod(sorted_set(np.concatenate(pairs)), count)
    labels, component = np.unique(components(count, left, right), return_inverse=True)
    members = Lists.grouped(component, np.arange(count), len(labels))
    rank = np.empty(count, np.int64)
    rank[members.items] = spread(members.sizes)[1]
    edges = Lists.grouped(component[left], rank[left] * count + rank[right], len(labels))
    first, shapes = distinct([Lists(members.starts, sizes[members.items]).classes(), edges.classes()], len(labels))

    steps = []
    for sample in first:
        neighbours = np.stack(np.divmod(edges[sample], count), 1).tolist()
        steps += _greedy_steps(sizes[members[sample]].tolist(), neighbours, most_cells)
    level, separators, cells = zip(*steps, strict=True)
    twin = starts_of(members.sizes[first])[shapes[component]] + rank
    local = np.array([each for separator in separators for each in separator], np.int64)
    owners, ranks = Lists(starts_of(np.array(list(map(len, separators)))), local).joined(twin)
    separated = Lists.grouped(owners, members.items[members.starts[component[owners]] + ranks], count)
    return Order(component, rank, np.array(level)[twin], separated, np.array(cells, float)[twin])


def _greedy_steps(sizes: list[int], edges: list[list[int]], most_cells: float) -> list[tuple[int, list[int], float]]:
    """The level, separator and cells of each variable's step, when the cheapest step always goes first."""
    neighbours: list[set[int]] = [set() for _ in sizes]
    for a, b in edges:
        neighbours[a].add(b)
        neighbours[b].add(a)

    def cells(variable: int) -> float:
        if len(neighbours[variable]) > math.log2(most_cells):
            return math.inf
        return sizes[variable] * math.prod(sizes[other] for other in neighbours[variable])

    costs = [cells(variable) for variable in range(len(sizes))]
    queue = sorted(zip(costs, range(len(sizes)), strict=True))
    levels, steps = [0] * len(sizes), {}
    while queue:
        cost, variable = heapq.heappop(queue)
        if variable in steps or cost != costs[variable]:
            continue
        if cost > most_cells:
            return [(0, [], math.inf)] * len(sizes)
        steps[variable] = (levels[variable], sorted(neighbours[variable]), cost)
        for other in neighbours[variable]:
            neighbours[other] |= neighbours[variable]
            neighbours[other] -= {variable, other}
            levels[other] = max(levels[other], levels[variable] + 1)
            costs[other] = cells(other)
            heapq.heappush(queue, (costs[other], other))
    return [steps[variable] for variable in range(len(sizes))]


@dataclass(frozen=True)
class Circuit:
    """The arguments of `sum_product` and of `sum_product_states`, which say what each one means."""

    sums: tuple[NDArray | int, ...]
    totals: tuple[NDArray, ...]
    draws: tuple[NDArray, ...]


def _twins(order: Order, tables: list[Tables], sizes: NDArray) -> NDArray:
    """For each variable, its counterpart in the first component that has the very same tables."""
    count = int(order.component.max()) + 1
    owners, kinds, used = [order.component], [distinct([order.rank, sizes], len(sizes))[1]], len(sizes)
    for each in tables:
        owners.append(order.component[each.scope[:, 0]])
        kinds.append(used + distinct([each.base, *order.rank[each.scope].T], len(each.base))[1])
        used += len(each.base)
    keys = np.sort(np.concatenate(owners) * used + np.concatenate(kinds))
    first = Lists.grouped(*np.divmod(keys, used), count).classes()
    members = Lists.grouped(order.component, np.arange(len(sizes)), count)
    return members.items[members.starts[first[order.component]] + order.rank]


def circuit(sizes: NDArray, tables: list[Tables], order: Order, entries: int) -> Circuit:
    """The tables take up the first `entries` values. Equal components are summed once, and counted many times."""
    count, twin, separators = len(sizes), _twins(order, tables, sizes), order.separators
    owners, positions = spread(separators.sizes)
    strides, outputs = np.ones(len(owners), np.int64), np.ones(count, np.int64)
    for position in range(int(separators.sizes.max())):
        at = np.flatnonzero(positions == position)
        strides[at] = outputs[owners[at]]
        outputs[owners[at]] *= sizes[separators.items[at]]

    steps = np.flatnonzero(twin == np.arange(count))
    steps = steps[np.argsort(order.level[steps], kind="stable")]
    first_sum, first_cell = np.zeros(count, np.int64), np.zeros(count, np.int64)
    sum_starts = starts_of(outputs[steps])
    cell_starts = starts_of(np.repeat(sizes[steps], outputs[steps]))
    first_sum[steps], first_cell[steps] = sum_starts[:-1], cell_starts[sum_starts[:-1]]

    inputs = [each.take(np.flatnonzero(twin[each.scope[:, 0]] == each.scope[:, 0])) for each in tables]
    for width in np.unique(separators.sizes[steps]):
        senders = steps[separators.sizes[steps] == width]
        at = separators.starts[senders, None] + np.arange(width)
        inputs += [Tables(separators.items[at], strides[at], entries + first_sum[senders])] if width else []

    # Within a step's cells, its own variable runs fastest, and then those of its separator.
    known = np.concatenate([np.arange(count) * (count + 1), owners * count + separators.items])
    by_key = np.argsort(known)
    known, cell_strides = known[by_key], np.concatenate([np.ones(count, np.int64), strides * sizes[owners]])[by_key]
    cells, sources = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    for each in inputs:
        step = np.take_along_axis(each.scope, order.level[each.scope].argmin(1)[:, None], 1)[:, 0]
        rows, cell = spread(outputs[step] * sizes[step])
        source = each.base[rows]
        for variable, stride in zip(each.scope.T, each.strides.T, strict=True):
            cell_stride = cell_strides[np.searchsorted(known, step * count + variable)]
            source += cell // cell_stride[rows] % sizes[variable][rows] * stride[rows]
        cells.append(first_cell[step][rows] + cell)
        sources.append(source)
    terms = Lists.grouped(np.concatenate(cells), np.concatenate(sources), int(cell_starts[-1]))

    levels = sum_starts[np.searchsorted(order.level[steps], np.arange(order.level.max() + 2))]
    roots = steps[separators.sizes[steps] == 0]
    return Circuit(
        sums=(*_ranges(_batches(levels)), *_ranges(cell_starts), *_ranges(terms.starts), terms.items),
        totals=(first_sum[roots], np.bincount(twin)[roots].astype(float)),
        draws=(np.argsort(-order.level, kind="stable"), first_sum[twin], separators.starts, separators.items, strides),
    )


def _batches(levels: NDArray) -> NDArray:
    """Where each batch of sums starts. A wide level is cut up, so that what a batch touches stays in the cache."""
    widths = np.diff(levels)
    longest = min(LONGEST_BATCH, 2 * math.ceil(widths.mean()))
    owners, positions = spread(-(-widths // longest))
    return np.append(levels[owners] + positions * longest, levels[-1])


def _ranges(starts: NDArray) -> tuple[NDArray, int]:
    """With a limit on their lengths. The compiler expects a loop to run for half of its limit."""
    lengths = np.diff(starts)
    return starts, int(max(lengths.max(), 2 * lengths.mean()) if np.ptp(lengths) else lengths[0])
