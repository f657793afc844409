"""Quick figures for every column of draws at once, from the moments of batches."""

import math

from numba import int64

from posterity.runtime.routines import DOUBLES, Pointer, exported, routine, shifted


@routine
def add_powers(x: Pointer, origin: Pointer, width: int, sums: Pointer, squares: Pointer) -> None:
    for i in range(width):
        gap = x[i] - origin[i]
        sums[i] += gap
        squares[i] += gap * gap


@exported(DOUBLES, int64, int64, int64, int64, int64, int64, DOUBLES, DOUBLES)
def compare_batches(
    values: Pointer,
    chains: int,
    batches: int,
    length: int,
    width: int,
    chain_stride: int,
    draw_stride: int,
    spare: Pointer,
    figures: Pointer,
) -> int:
    """Each chain has `batches` of `length` draws, and `spare` has two rows of zeros for each.

    The rows of `figures` get the variance of the batches' means over the variance within them, and the relative
    standard error of the sd.
    """
    count = chains * batches
    sums, squares = spare, shifted(spare, count * width)
    for batch in range(count):
        first = shifted(values, batch // batches * chain_stride + batch % batches * length * draw_stride)
        for draw in range(length):
            x = shifted(first, draw * draw_stride)
            add_powers(x, values, width, shifted(sums, batch * width), shifted(squares, batch * width))
    for i in range(width):
        mean = between = total = total_squares = 0.0
        for batch in range(count):
            mean += sums[batch * width + i] / (count * length)
        for batch in range(count):
            own = sums[batch * width + i] / length
            spread = squares[batch * width + i] / length - mean * (2 * own - mean)
            between, total, total_squares = between + (own - mean) ** 2, total + spread, total_squares + spread**2
        figures[i] = between / (count - 1) / max(0.0, (total - between) / count)
        figures[width + i] = 0.5 * math.sqrt(max(0.0, count * total_squares / total**2 - 1) / (count - 1))
    return 0
