"""Draws as columns of text, one for each scalar: what CmdStan CSV and CODA share."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from posterity.errors import DataError

Element = tuple[str, tuple[int, ...]]  # A variable and its indices, counted from 1.

# An index far beyond the columns that are there means a damaged file, and must not fill the memory.
MOST_HOLES = 10_000


def elements(arrays: Mapping[str, NDArray]) -> Iterator[tuple[Element, NDArray]]:
    """Each scalar with its (chain, draw) array, first index fastest."""
    for name, array in arrays.items():
        for backwards in np.ndindex(array.shape[:1:-1]):
            index = backwards[::-1]
            yield (name, tuple(along + 1 for along in index)), array[:, :, *index]


def assemble(names: Sequence[Element], values: NDArray, origin: str) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
    """From (chain, draw, column) to an array for each variable, and for each a mask of the elements that were there."""
    places: dict[str, dict[tuple[int, ...], int]] = {}
    for column, (name, index) in enumerate(names):
        places.setdefault(name, {})[index] = column
    arrays, masks = {}, {}
    for name, columns in places.items():
        shape = tuple(map(max, zip(*columns, strict=False)))
        regular = all(len(index) == len(shape) and 0 not in index for index in columns)
        if not regular or math.prod(shape) > 10 * len(columns) + MOST_HOLES:
            raise DataError(f"{origin}: the indices of {name} do not make an array")
        arrays[name], masks[name] = np.full((*values.shape[:2], *shape), np.nan), np.zeros(shape, bool)
        for index, column in columns.items():
            place = tuple(along - 1 for along in index)
            np.moveaxis(arrays[name], (0, 1), (-2, -1))[place] = values[:, :, column]
            masks[name][place] = True
    return arrays, masks


def write_numbers(stream: BinaryIO, columns: Sequence[NDArray], separator: str) -> None:
    """One line for each row, with as many digits as read back exactly."""
    import pyarrow as arrow
    import pyarrow.csv

    def wrapped(column: NDArray) -> arrow.Array:  # `arrow.array` would import pandas.
        column = np.ascontiguousarray(column, float if column.dtype.kind == "f" else np.int64)
        return arrow.Array.from_buffers(
            arrow.from_numpy_dtype(column.dtype), len(column), [None, arrow.py_buffer(column)]
        )

    table = arrow.Table.from_arrays(list(map(wrapped, columns)), [""] * len(columns))
    pyarrow.csv.write_csv(table, stream, pyarrow.csv.WriteOptions(include_header=False, delimiter=separator))
