"""Replaces rows of data by fewer, weighted rows that give the same sum.

Rows with equal keys form a group. Within one, the sum is a polynomial of degree two in the other p columns, so any
weighted points with the same mean and scatter will do, and p + 1 are enough. They come from the QR factor of the
centred rows: sums of squares would lose every digit of data far from zero.
"""

import numpy as np
from numpy.typing import NDArray

# Compression must at least halve the rows. Beyond the other two limits, trying costs too much memory or time.
LEAST_GAIN = 2
MOST_UNKEYED_CELLS = 1 << 26
MOST_KEYED_CELLS = 1 << 23
MOST_FACTOR_OPERATIONS = 4e9


def worth_trying(rows: int, keys: int, width: int) -> bool:
    linear = width - keys
    fits = rows * width <= (MOST_KEYED_CELLS if keys else MOST_UNKEYED_CELLS)
    return fits and LEAST_GAIN * (linear + 1) <= rows and rows * linear**2 <= MOST_FACTOR_OPERATIONS


def _scatter_roots(centred: NDArray, starts: NDArray, sizes: NDArray) -> NDArray:
    """Each group's triangular factor, indexed by row, column and group. Modified Gram-Schmidt serves all at once."""
    width = len(centred)
    roots = np.zeros((width, width, len(starts)))
    for pivot in range(width):
        products = np.add.reduceat(centred[pivot:] * centred[pivot], starts, axis=1)
        squares = np.where(products[0] > 0, products[0], np.inf)
        roots[pivot, pivot:] = products / np.sqrt(squares)
        centred[pivot + 1 :] -= np.repeat(products[1:] / squares, sizes, axis=1) * centred[pivot]
    return roots


def _matching_points(columns: NDArray, sizes: NDArray) -> NDArray:
    """For consecutive groups of rows, p + 1 equally weighted points each, with the same mean and scatter."""
    width, starts = len(columns), np.cumsum(sizes) - sizes
    origins = columns[:, starts]
    centred = columns - np.repeat(origins, sizes, axis=1)
    shifts = np.add.reduceat(centred, starts, axis=1) / sizes
    centred -= np.repeat(shifts, sizes, axis=1)
    # Helmert's contrasts are orthonormal, and orthogonal to the mean.
    order = np.arange(1, width + 1)
    contrasts = (np.tri(width, width + 1) - np.eye(width, width + 1, 1) * order[:, None]) / np.sqrt(
        order * (order + 1)
    )[:, None]
    spread = (
        np.einsum("rcg,rp->cgp", _scatter_roots(centred, starts, sizes), contrasts)
        * np.sqrt((width + 1) / sizes)[:, None]
    )
    return (origins[:, :, None] + (shifts[:, :, None] + spread)).reshape(width, -1)


def mixing(keys: int, width: int) -> NDArray:
    """Factors for the columns of a row, such that rows with different keys hardly ever have the same sum."""
    return np.append(np.random.default_rng(0).uniform(0.5, 1, keys), np.zeros(width - keys))


def mostly_repeats(sums: NDArray) -> bool:
    """Sorts them in place."""
    sums.sort()
    return bool((1 + np.count_nonzero(sums[1:] != sums[:-1])) * LEAST_GAIN <= len(sums))


def compressed(columns: NDArray, keys: int) -> NDArray | None:
    """`columns` has a line for each column, keys first. The result has one more, of weights. None if no gain."""
    count, points = columns.shape[1], len(columns) - keys + 1
    sizes = np.array([count])
    if keys:
        columns = columns[:, np.lexsort(columns[:keys])]
        changes = np.flatnonzero((columns[:keys, 1:] != columns[:keys, :-1]).any(axis=0))
        sizes = np.diff(changes + 1, prepend=0, append=count)
    if np.minimum(sizes, points).sum() * LEAST_GAIN > count or not (np.abs(columns[keys:]) < 1e150).all():
        return None
    large = sizes > points
    replaced = np.repeat(large, sizes)
    firsts = (np.cumsum(sizes) - sizes)[large]
    stand_ins = [np.repeat(columns[:keys, firsts], points, axis=1), np.repeat(sizes[large] / points, points)]
    if points > 1:
        stand_ins.insert(1, _matching_points(columns[keys:] if large.all() else columns[keys:, replaced], sizes[large]))
    kept = columns[:, ~replaced]
    table = np.hstack([np.vstack([kept, np.ones(kept.shape[1])]), np.vstack(stand_ins)])
    # Neighbours that add to the same adjoint wait for each other, so the groups take turns.
    turns = np.concatenate([np.arange(kept.shape[1]) % points, np.tile(np.arange(points), large.sum())])
    return table[:, np.argsort(turns, kind="stable")]
