"""Index tables in a kernel. Where a table is a plain pattern, loops and arithmetic take its place."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from posterity.ir.kernel.arrays import Stored
from posterity.ir.kernel.code import BUILDER, INT, REAL, Input, Value, staged
from posterity.ir.kernel.staging import each, loop, loop_between
from posterity.ir.lists import Lists, Nest, as_nest


class Tables:
    """`arrays` must be given to the kernel's entry, beside the data."""

    def __init__(self) -> None:
        self.arrays: dict[str, NDArray] = {}

    def array(self, values: NDArray) -> Stored:
        name, element = f"table {len(self.arrays)}", REAL if values.dtype.kind == "f" else INT
        self.arrays[name] = np.ascontiguousarray(values, float if element == REAL else np.int64)
        buffer = BUILDER.get().shared_buffer("input", staged(values.size), element, Input(name))
        return Stored(buffer, values.shape, element)

    def look_up(self, values: NDArray, index: Value) -> Value:
        if (values == values[0]).all():
            return staged(values[0].item())
        if values.dtype.kind == "f":
            return self.array(values)[index]
        line = as_nest(values[:, None], deepest=1)
        value = index * line.steps[0][0] + line.first[0] if line else self.array(values)[index]
        if value is not index and value.constant is None:
            # With its range known, it needs no check where it is used as an index.
            value.low, value.high = max(value.low, int(values.min())), min(value.high, int(values.max()))
        return value

    def rows(self, table: NDArray) -> Iterator[list[Value]]:
        """A loop over the rows of a table."""
        if nest := as_nest(table):
            yield from _nest_rows(nest)
        else:
            for row in loop(len(table)):
                yield [self.look_up(column, row) for column in table.T]

    def rows_of(self, table: NDArray, starts: NDArray, owner: Value) -> Iterator[list[Value]]:
        """A loop over the rows from `starts[owner]` up to the next start."""
        lists = Lists(starts, np.arange(len(table)))
        firsts = table[np.minimum(starts[:-1], len(table) - 1)]
        offsets = table - firsts[lists.owners]
        if not np.ptp(lists.sizes):
            patterns = offsets.reshape(len(lists), lists.sizes[0], -1)
            if (patterns == patterns[0]).all() and (nest := as_nest(patterns[0])):
                origins = [self.look_up(column, owner) for column in firsts.T]
                for row in _nest_rows(nest):
                    yield [origin + offset for origin, offset in zip(origins, row, strict=True)]
                return
        for position in loop_between(self.look_up(starts[:-1], owner), self.look_up(starts[1:], owner)):
            yield [
                self.look_up(column, position) if moved.any() else self.look_up(first, owner)
                for column, first, moved in zip(table.T, firsts.T, offsets.T, strict=True)
            ]


def _nest_rows(nest: Nest) -> Iterator[list[Value]]:
    for counters in each(nest.counts):
        row = [staged(first) for first in nest.first]
        for counter, steps in zip(counters, nest.steps, strict=True):
            row = [value + counter * step for value, step in zip(row, steps, strict=True)]
        yield row
