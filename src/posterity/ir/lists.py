"""Lists of lists of ints as two flat arrays, and other bulk operations on index tables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


def starts_of(sizes: NDArray) -> NDArray:
    """Where each list begins, and then where the last one ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def spread(sizes: NDArray) -> tuple[NDArray, NDArray]:
    """For each item of lists of these sizes: its list, and its position in that list."""
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return owners, np.arange(len(owners)) - starts_of(sizes)[owners]


@dataclass(frozen=True)
class Lists:
    starts: NDArray
    items: NDArray

    @staticmethod
    def grouped(owners: NDArray, items: NDArray, count: int) -> Lists:
        """The items of each of `count` owners, in their given order."""
        return Lists(starts_of(np.bincount(owners, minlength=count)), items[np.argsort(owners, kind="stable")])

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, row: int | np.integer) -> NDArray:
        return self.items[self.starts[row] : self.starts[row + 1]]

    @property
    def sizes(self) -> NDArray:
        return np.diff(self.starts)

    @property
    def owners(self) -> NDArray:
        return np.repeat(np.arange(len(self)), self.sizes)

    def sizes_of(self, rows: NDArray) -> NDArray:
        return self.starts[rows + 1] - self.starts[rows]

    def joined(self, rows: NDArray) -> tuple[NDArray, NDArray]:
        """Each item of the chosen lists, after the position in `rows` that chose it."""
        choosers, positions = spread(self.sizes_of(rows))
        return choosers, self.items[self.starts[rows][choosers] + positions]

    def classes(self) -> NDArray:
        """For each list, the first one that is equal to it."""
        first, sizes = np.arange(len(self)), self.sizes
        by_size = Lists.grouped(sizes, first, int(sizes.max(initial=0)) + 1)
        for size in np.flatnonzero(by_size.sizes > 1):
            rows = by_size[size]
            table = self.items[self.starts[rows, None] + np.arange(size)]
            whole_rows = table.view(f"V{table.itemsize * size}")[:, 0] if size else np.zeros(len(rows))
            _, kept, kinds = np.unique(whole_rows, return_index=True, return_inverse=True)
            first[rows] = rows[kept[kinds]]
        return first


def distinct(columns: Sequence[NDArray], count: int) -> tuple[NDArray, NDArray]:
    """The first row of each kind, in order of appearance, and the kind of each row. A column of one is constant."""
    codes, span = np.zeros(count, np.int64), 1
    for column in columns:
        if len(column) < 2:
            continue
        if column.dtype.kind != "i" or np.ptp(column) > 4 * count:
            column = np.unique(column, return_inverse=True)[1]
        width = int(np.ptp(column)) + 1
        if span * width >= 2**62:
            codes, span = np.unique(codes, return_inverse=True)[1], count
        codes, span = codes * width + (column - column.min()), span * width
    _, first, kinds = np.unique(codes, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return first[order], np.argsort(order)[kinds]


def sorted_set(numbers: NDArray) -> NDArray:
    """As `np.unique`, which hashes, and is many times slower on tables that are nearly in order."""
    numbers = np.sort(numbers, kind="stable")
    return numbers[np.append(True, numbers[1:] != numbers[:-1])] if len(numbers) else numbers


def components(count: int, left: NDArray, right: NDArray) -> NDArray:
    """For each node of an undirected graph, the least node that it is connected to."""
    label = np.arange(count)
    while (apart := label[left] != label[right]).any():
        left, right = left[apart], right[apart]
        np.minimum.at(label, np.maximum(label[left], label[right]), np.minimum(label[left], label[right]))
        while not np.array_equal(jumped := label[label], label):
            label = jumped
    return label


@dataclass(frozen=True)
class Nest:
    """Rectangular loops. Column `c` is `first[c]` plus each loop's counter, from 0, times its `steps[c]`."""

    counts: tuple[int, ...]
    first: tuple[int, ...]
    steps: tuple[tuple[int, ...], ...]


def as_nest(table: NDArray, deepest: int = 4) -> Nest | None:
    """The loops that run through the rows of a table in order, if there are any. It has at least one row."""
    counts: list[int] = []
    steps: list[tuple[int, ...]] = []
    while len(table) > 1:
        differences = np.diff(table, axis=0)
        breaks = (differences != differences[0]).any(axis=1)
        count = int(breaks.argmax()) + 1 if breaks.any() else len(table)
        if len(table) % count or len(counts) == deepest or np.append(breaks, False).reshape(-1, count)[:, :-1].any():
            return None
        counts.insert(0, count)
        steps.insert(0, tuple(differences[0].tolist()))
        table = table[::count]
    return Nest(tuple(counts), tuple(table[0].tolist()), tuple(steps))
