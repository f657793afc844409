"""Sorting, ranks and quantiles."""

from functools import partial
from typing import Any

from posterity.ir.kernel.arrays import Array, Stored, empty
from posterity.ir.kernel.code import INT, REAL, Value
from posterity.ir.kernel.faults import require
from posterity.ir.kernel.staging import Cell, is_nan, loop, loop_between, minimum, repeat_while, select, to_int, total
from posterity.maths.functions.operands import frozen_number, inexact, require_elements, require_index


def sorting_order(x: Array, name: str, descending: bool = False) -> Stored:
    """The indices, from 0, of a stable sort: a merge sort, from the bottom up."""
    keys, count = x.map(frozen_number).copy(), x.shape[0]
    for i in loop(count if x.type == REAL else 0):
        require(~is_nan(keys[i]), f"{name} cannot order NaN", "it is element ", i + 1)
    order, merged, width = Array((count,), lambda i: i, INT).copy(), empty((count,), INT), Cell(1)
    with repeat_while(lambda: width.value < count):
        run = width.value
        for pair in loop((count + 2 * run - 1) // (2 * run)):
            start = pair * 2 * run
            middle, stop = minimum(start + run, count), minimum(start + 2 * run, count)
            left, right = Cell(start), Cell(middle)
            for place in loop_between(start, stop):
                first, second = order[left.value], order[minimum(right.value, count - 1)]
                overtakes = keys[second] > keys[first] if descending else keys[second] < keys[first]
                from_right = (left.value >= middle) | ((right.value < stop) & overtakes)
                merged[place] = select(from_right, second, first)
                right.set(right.value + from_right)
                left.set(left.value + ~from_right)
        order.assign(merged)
        width.set(2 * run)
    return order


def _sorted(name: str, descending: bool, x: Array) -> Array:
    x = x.stored()
    return sorting_order(x, name, descending).map(x.at, x.type)


def _sorted_indices(name: str, descending: bool, x: Array) -> Array:
    return sorting_order(x, name, descending).map(lambda index: index + 1)


def rank(x: Array, index: Value) -> Value:
    """How many elements are less than the one at `index`."""
    require_index(index, x.shape[0], "rank")
    pivot = x[index - 1]
    return total(x.shape[0], lambda i: to_int(x[i] < pivot), 0)


def quantile(x: Array, probabilities: Any) -> Any:
    """Linear between the order statistics: R's type 7."""
    require_elements(x, 1, "quantile")
    ordered, last = _sorted("quantile", False, inexact(x)), x.shape[0] - 1

    def at(p: Value) -> Value:
        require((p >= 0) & (p <= 1), "a probability in quantile must be between 0 and 1", "it is ", p)
        below = select((p >= 0) & (p <= 1), to_int(p * last), 0)
        low, high, fraction = ordered[below], ordered[minimum(below + 1, last)], p * last - below
        return select(fraction == 0, low, (1 - fraction) * low + fraction * high)

    return probabilities.map(at, REAL).copy() if isinstance(probabilities, Array) else at(probabilities)


ENTRIES = {
    "sort_asc": partial(_sorted, "sort_asc", False),
    "sort_desc": partial(_sorted, "sort_desc", True),
    "sort_indices_asc": partial(_sorted_indices, "sort_indices_asc", False),
    "sort_indices_desc": partial(_sorted_indices, "sort_indices_desc", True),
    "rank": rank,
    "quantile": quantile,
}
