"""Draws as plain arrays, with the names of their columns."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.target import Output
from posterity.errors import UsageError


def element_labels(output: Output) -> list[str]:
    """`theta[1]`, `Sigma[1,2]` and so on, last index fastest."""
    if not output.shape:
        return [output.name]
    indices = product(*([str(index + 1) for index in range(size)] for size in output.shape))
    return [f"{output.name}[{','.join(index)}]" for index in indices]


def column_ranges(outputs: Sequence[Output]) -> dict[str, range]:
    """The columns that each variable fills in a row of outputs."""
    ranges, start = {}, 0
    for output in outputs:
        ranges[output.name] = range(start, start + math.prod(output.shape))
        start = ranges[output.name].stop
    return ranges


def reported_columns(outputs: Sequence[Output], names: Iterable[str] | None = None) -> NDArray[np.intp]:
    """The columns to show for these variables or elements (`theta`, `theta[2]`), or for all, in the model's order."""
    ranges = column_ranges(outputs)
    by_name = {output.name: output for output in outputs}
    chosen = np.zeros(sum(map(len, ranges.values())), bool)
    for name in by_name if names is None else names:
        variable, bracket, _ = (label := name.replace(" ", "")).partition("[")
        if variable not in by_name:
            raise UsageError(f"the model has no variable called {variable}", cause=f"it has {', '.join(by_name)}")
        output, columns = by_name[variable], ranges[variable]
        if not bracket:
            chosen[columns.start : columns.stop] |= True if output.reported is None else output.reported.ravel()
        elif label in (labels := element_labels(output)):
            chosen[columns[labels.index(label)]] = True
        else:
            raise UsageError(f"there is no element {label}", cause=f"{variable} has shape {list(output.shape)}")
    return np.flatnonzero(chosen)


@dataclass(frozen=True, eq=False)
class Draws:
    """`values` has shape (chain, draw, column); each of `statistics` has shape (chain, draw)."""

    outputs: tuple[Output, ...]
    values: NDArray[np.float64]
    statistics: dict[str, NDArray] = field(default_factory=dict)  # Under ArviZ's names.
    positions: NDArray[np.float64] | None = None  # (chain, draw, coordinate), as the target reads them.

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray], statistics: dict[str, NDArray] | None = None) -> "Draws":
        """From one array of shape (chain, draw, ...) for each variable."""
        outputs = tuple(Output(name, array.shape[2:], array.dtype.kind in "iub") for name, array in arrays.items())
        columns = [array.reshape(*array.shape[:2], math.prod(array.shape[2:])) for array in arrays.values()]
        return cls(outputs, np.concatenate(columns, axis=2, dtype=float), statistics or {})

    @property
    def chains(self) -> int:
        return self.values.shape[0]

    @property
    def length(self) -> int:
        """The number of draws in each chain."""
        return self.values.shape[1]

    @cached_property
    def labels(self) -> list[str]:
        """The name of every column."""
        return [label for output in self.outputs for label in element_labels(output)]

    @cached_property
    def _places(self) -> dict[str, tuple[Output, range]]:
        ranges = column_ranges(self.outputs)
        return {output.name: (output, ranges[output.name]) for output in self.outputs}

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def __getitem__(self, name: str) -> NDArray:
        """A variable with shape (chain, draw, ...), or one element such as `theta[2]`."""
        if name not in self._places:
            return self.values[:, :, reported_columns(self.outputs, [name])[0]]
        output, columns = self._places[name]
        values = self.values[:, :, columns.start : columns.stop].reshape(self.chains, self.length, *output.shape)
        return values.astype(np.int64) if output.integer and np.isfinite(values).all() else values
