"""Lays out a table of weighted rows for the loop that runs over it.

Rows that pick unknowns by a group's number cost a gather, and their adjoints a scatter. With a place for every group
in turn, the same number of rows for each, the number is a loop's counter and the unknowns are read in order. Two
numbers that cross, such as those of persons and items, can both become counters.
"""

import math
from collections.abc import Iterator
from itertools import pairwise, permutations

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.loops.row_tables import ROWS_IN_A_VECTOR, Axis, Layout
from posterity.compiler.loops.rows import Rows
from posterity.compiler.native.lanes import expected_count
from posterity.ir.kernel.code import INT, Block
from posterity.ir.lists import spread
from posterity.runtime.workspace import aligned_empty

# Costs for a vector of rows with its gradient, in simple operations.
LOOKUP_COST, CALL_COST, OPERATION_COST = 60, 30, 2
# Rows by group are read out of order, so the table must stay in the cache.
MOST_GROUPED_CELLS = 1 << 19
MOST_GROUPINGS = 4
LEAST_GAIN = 1.25

Placing = tuple[tuple[Axis, ...], list[NDArray]]  # Axes, and where each row lies along each.


def may_be_grouped(rows: Rows, count: int) -> bool:
    return bool(rows.lookups) and count * rows.width <= MOST_GROUPED_CELLS


def _work(block: Block) -> float:
    work = 0.0
    for op in block.ops:
        if op.blocks:
            work += _work(op.blocks[0]) * (expected_count(op.args[0]) if op.code == "for" else 1)
        work += CALL_COST if op.code == "call" else OPERATION_COST
    return work


def _cost(rows: Rows, axes: tuple[Axis, ...]) -> float:
    counted = {axis.line for axis in axes}
    work = _work(rows.nest[-1]) + CALL_COST * sum(op.code == "call" for body in rows.nest[:-1] for op in body.ops)
    lookups = sum(any(rows.lines[column] not in counted for column in columns) for columns in rows.lookups)
    return math.prod(Layout(axes).shape) * (work + LOOKUP_COST * lookups)


def _cost_as_written(rows: Rows) -> float:
    """In a nest, a counter needs no lookup, and what an outer loop looks up serves many rows."""
    body = rows.nest[-1]
    lookups = sum(any(body.holds(each) and each.code != "counter" for each in columns) for columns in rows.lookups)
    return rows.count * (_work(body) + LOOKUP_COST * lookups)


def _by_group(rows: Rows, table: NDArray) -> Iterator[Placing]:
    axes = {}
    for line in sorted({rows.lines[column] for columns in rows.lookups for column in columns})[:MOST_GROUPINGS]:
        first, span = table[line].min(), np.ptp(table[line]) + 1
        if span <= 2 * table.shape[1]:
            axes[Axis(int(span), line, int(first))] = (table[line] - first).astype(np.int64)
    for axis, groups in axes.items():
        sizes, turns = np.bincount(groups), np.empty_like(groups)
        turns[np.argsort(groups, kind="stable")] = spread(sizes)[1]
        yield (axis, Axis(int(sizes.max()))), [groups, turns]
    for outer, inner in permutations(axes, 2):
        if len(np.unique(axes[outer] * inner.count + axes[inner])) == table.shape[1]:
            yield (outer, inner), [axes[outer], axes[inner]]


def _padded(table: NDArray) -> NDArray:
    """With rows of no weight up to a round number, so that similar data can share compiled code."""
    count = table.shape[1]
    step = max(ROWS_IN_A_VECTOR, 1 << max(count.bit_length() - 4, 0))
    padding = np.repeat(table[:, -1:], -count % step, axis=1)
    padding[-1] = 0
    return np.hstack([table, padding])


def arranged(rows: Rows, table: NDArray) -> tuple[Layout, NDArray] | None:
    """The cheapest layout of a table whose last line holds weights. None if the loop is best left as it is."""
    count = table.shape[1]
    placings = _by_group(rows, table) if may_be_grouped(rows, count) else ()
    best = min(placings, key=lambda placing: _cost(rows, placing[0]), default=None)
    plain, written = _cost(rows, (Axis(count),)) if count < rows.count else math.inf, _cost_as_written(rows)
    if best and _cost(rows, best[0]) * LEAST_GAIN < min(plain, written):
        axes, places = best
    elif plain < written:
        table = _padded(table)
        axes, places = (Axis(table.shape[1]),), [np.arange(table.shape[1])]
    else:
        return None
    layout = Layout(axes, count < rows.count, gaps=table.shape[1] < math.prod(axis.count for axis in axes))
    shape = (len(table), *layout.shape)
    result = aligned_empty(8 * math.prod(shape)).view(float).reshape(shape)
    result.fill(0)
    result.T[tuple(places)] = table.T
    for column, (first, stop) in zip(rows.lines, pairwise([*rows.lines.values(), rows.width]), strict=True):
        if column.type == INT:
            result.view(np.int64)[first:stop] = result[first:stop].astype(np.int64)
    return layout, result
