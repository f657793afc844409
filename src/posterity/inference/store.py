"""The kept draws of a run under way."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.target import Target, Writer
from posterity.inference.draws import Draws, column_ranges, reported_columns
from posterity.inference.memory import check_memory
from posterity.inference.sampler import Sampler, State, random_stream, restore_stream, stream_state

# Outputs are written in pieces of about this many values, so that those not monitored never fill memory.
PIECE_VALUES = 1 << 18


class Store:
    """Positions, statistics and outputs. Rows below `length` are complete in every chain."""

    def __init__(self, sampler: Sampler, kept: Collection[str]):
        self.sampler = sampler
        target, settings = sampler.target, sampler.settings
        ranges = column_ranges(target.outputs)
        self.all_columns = sum(map(len, ranges.values()))
        self.outputs = target.outputs
        self.columns: NDArray | None = None
        if settings.monitor is not None:
            reported_columns(target.outputs, settings.monitor)  # Refuses a name that the model lacks.
            monitored = {name.partition("[")[0].strip() for name in settings.monitor} | set(kept)
            self.outputs = tuple(output for output in target.outputs if output.unknown or output.name in monitored)
            self.columns = np.array([column for output in self.outputs for column in ranges[output.name]], np.intp)
        widths = {
            "positions": target.dimension + target.held,
            "statistics": len(sampler.statistics),
            "values": sum(len(ranges[output.name]) for output in self.outputs),
        }
        self.row_values = max(1, sum(widths.values()))
        self.arrays = {name: np.empty((settings.chains, 0, width)) for name, width in widths.items()}
        self.length = self.divergences = 0
        self.restart_streams()

    def restart_streams(self) -> None:
        settings = self.sampler.settings
        self.generators = [random_stream(settings.seed, 0, chain) for chain in range(settings.chains)]
        self._writers: dict[int, tuple[Target, Writer]] = {}

    def reserve(self, draws: int) -> None:
        chains, capacity, _ = self.arrays["values"].shape
        if draws > capacity:
            check_memory(chains, draws, self.row_values)
            for name, old in self.arrays.items():
                new = np.empty((chains, draws, old.shape[2]))
                new[:, : self.length] = old[:, : self.length]
                self.arrays[name] = new

    def write(self, chain: int, stop: int) -> None:
        """Work out one chain's outputs for the positions from `length` to `stop`."""
        target = self.sampler.target
        if self._writers.get(chain, (None,))[0] is not target:
            self._writers[chain] = target, target.writer(self.generators[chain])
        write = self._writers[chain][1]
        positions, values = self.arrays["positions"][chain], self.arrays["values"][chain]
        if self.columns is None:
            write(positions[self.length : stop], values[self.length : stop])
            return
        rows = np.empty((max(1, PIECE_VALUES // max(1, self.all_columns)), self.all_columns))
        for start in range(self.length, stop, len(rows)):
            count = min(len(rows), stop - start)
            write(positions[start : start + count], rows[:count])
            values[start : start + count] = rows[:count, self.columns]

    def complete(self, length: int) -> None:
        """Take the rows below `length` as done. With 0, drop them all."""
        if not length:
            self.divergences = 0
        elif "diverging" in (names := list(self.sampler.statistics)):
            diverging = self.arrays["statistics"][:, self.length : length, names.index("diverging")]
            self.divergences += int(np.count_nonzero(diverging))
        self.length = length

    def draws(self) -> Draws:
        kept = {name: array[:, : self.length] for name, array in self.arrays.items()}
        statistics = {
            name: kept["statistics"][:, :, column].astype(kind, copy=False)  # type: ignore[var-annotated]
            for column, (name, kind) in enumerate(self.sampler.statistics.items())
        }
        return Draws(self.outputs, kept["values"], statistics, kept["positions"])

    def state(self) -> State:
        kept = {name: array[:, : self.length] for name, array in self.arrays.items()}
        return kept | {"output_streams": np.array([stream_state(generator) for generator in self.generators])}

    def restore(self, state: State) -> None:
        length = state["values"].shape[1]
        self.reserve(length)
        for name, array in self.arrays.items():
            array[:, :length] = state[name]
        self.complete(length)
        for generator, words in zip(self.generators, state["output_streams"], strict=True):
            restore_stream(generator, np.asarray(words, np.uint64))
