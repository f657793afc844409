"""What a sampler sees of a model: native entry points over a vector of coordinates."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType

import numpy as np
from numpy.typing import NDArray

from posterity.errors import Error, PosterityWarning
from posterity.runtime.workspace import ENTRY, Status, Workspace, array_address

Writer = Callable[[NDArray, NDArray], None]


@dataclass(frozen=True)
class Entry:
    """A native function of type `ENTRY`, with the workspace to call it in. It serves one thread at a time."""

    address: int
    workspace: Workspace

    def __call__(self, position: NDArray, gradient: NDArray | None, results: NDArray) -> Status:
        gradient_address = None if gradient is None else array_address(gradient)
        call = ENTRY(self.address)
        return Status(call(self.workspace.address, array_address(position), gradient_address, array_address(results)))


@dataclass(frozen=True)
class Output:
    """A reported variable. It fills consecutive columns of a row of outputs, last index fastest."""

    name: str
    shape: tuple[int, ...]
    integer: bool = False
    unknown: bool = True
    reported: NDArray[np.bool_] | None = field(default=None, compare=False)  # The elements to show, if not all.


@dataclass(frozen=True)
class Coordinates:
    """Where the values of one `Unknown` statement lie. The offset of a held one counts from the first held value."""

    name: str
    offset: int
    size: int
    held: bool
    constraint: str | None = None


class Target(ABC):
    """A log density. A position is `dimension` unconstrained reals, then `held` values that have no gradient."""

    dimension: int
    held: int = 0
    threads: int = 1  # How many cores each new entry may use for a very long sum. The result is the same.
    outputs: tuple[Output, ...]
    coordinates: tuple[Coordinates, ...] = ()  # If the target knows which variable each belongs to.
    data: Mapping[str, NDArray] = MappingProxyType({})
    starts: Mapping[str, NDArray] = MappingProxyType({})  # Values of unknowns that suit the data; NaN for any.

    @property
    def bounded(self) -> NDArray[np.bool_]:
        """Which continuous coordinates are on a log scale or the like, where a few units are a long way."""
        return np.zeros(self.dimension, bool)

    @property
    def warnings(self) -> list[PosterityWarning]:
        """Doubts that have come up so far in writing outputs."""
        return []

    @property
    def gradient_cost(self) -> float:
        """A guess at the nanoseconds that a gradient takes. No clock is read, so choices that rest on it repeat."""
        return 1000.0

    @property
    def density_cost(self) -> float:
        """The same for the log density alone."""
        return self.gradient_cost

    @property
    def sweep_cost(self) -> float:
        """The same for a sweep."""
        return 5000.0

    def with_data(self, changed: Mapping[str, NDArray]) -> "Target":
        """The same target on other values of some of its `data`."""
        raise KeyError(*changed)

    def start(self, generator: np.random.Generator) -> NDArray:
        """A position whose held values are worth trying."""
        return np.zeros(self.dimension + self.held)

    @abstractmethod
    def gradient_entry(self) -> Entry:
        """A new entry that writes the log density to `results[0]` and its `dimension` derivatives to `gradient`.

        With status `OK` either may still be infinite or NaN; a sampler takes that as zero density.
        """

    @abstractmethod
    def density_entry(self) -> Entry:
        """A new entry that writes the log density to `results[0]`."""

    def sweep_entry(self, generator: np.random.Generator) -> Entry | None:
        """A new entry that updates the held values of `position` in place, leaving the posterior invariant."""
        return None

    @abstractmethod
    def write(self, positions: NDArray, generator: np.random.Generator) -> NDArray:
        """One row of `outputs` for each row of `positions`. Threads may call it at once. A fault raises."""

    def writer(self, generator: np.random.Generator) -> Writer:
        """The same for one thread's repeated use. It fills its second argument, and takes only C-ordered doubles."""
        return lambda positions, rows: np.copyto(rows, self.write(positions, generator))

    def stop_writing(self) -> None:
        """From any thread: make the calls of `write` that are stuck in a loop raise `KeyboardInterrupt`."""
        return

    @abstractmethod
    def explain(self, position: NDArray) -> Error:
        """Why this position has no finite density or gradient: the statement and the values at fault."""

    @abstractmethod
    def unconstrain(self, values: dict[str, NDArray], position: NDArray) -> NDArray:
        """A copy of `position` with the unknowns that `values` gives; a NaN leaves its element alone."""

    def log_density_gradient(self, position: NDArray) -> tuple[float, NDArray]:
        """For one-off use. Zero density gives minus infinity, and a fault raises."""
        position = np.ascontiguousarray(position, float)
        gradient, results = np.zeros(self.dimension), np.zeros(1)
        status = self.gradient_entry()(position, gradient, results)
        if status == Status.FAULT:
            raise self.explain(position)
        return (float(results[0]), gradient) if status == Status.OK else (-np.inf, np.full(self.dimension, np.nan))
