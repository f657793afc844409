"""What the run loop asks of a sampler."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.target import Entry, Target
from posterity.errors import PosterityWarning
from posterity.inference.draws import Draws
from posterity.inference.settings import Settings
from posterity.runtime.workspace import Status

State = dict[str, NDArray]

# Calls its argument with each chain's number, perhaps in threads, and returns when all have finished.
EachChain = Callable[[Callable[[int], None]], None]


class Stopped(Exception):
    """The run was told to stop. The chains may be part of the way through a transition."""


def random_stream(seed: int, *purpose: int) -> np.random.Generator:
    """A generator that is independent of those for other purposes. The run loop's purposes start with 0."""
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=purpose)))


def stream_state(generator: np.random.Generator) -> NDArray[np.uint64]:
    state = generator.bit_generator.state
    return np.array([*state["state"]["state"], state["has_uint32"], state["uinteger"]], np.uint64)


def restore_stream(generator: np.random.Generator, words: NDArray[np.uint64]) -> None:
    generator.bit_generator.state = {
        "bit_generator": "SFC64",
        "state": {"state": words[:4]},
        "has_uint32": int(words[4]),
        "uinteger": int(words[5]),
    }


class Sampler(ABC):
    """All chains of one run. Nothing that it does may depend on a clock, or on how `draw` calls divide the draws."""

    name: str
    statistics: ClassVar[dict[str, type]]  # The columns that `draw` fills, under ArviZ's names.

    def __init__(self, target: Target, settings: Settings):
        self.target = target
        self.settings = settings
        self.entries: list[Entry] = []  # Every entry in use, so that `stop` reaches them.
        self.warmed = 0  # Warm-up transitions of each chain so far.

    @property
    @abstractmethod
    def evaluations(self) -> int:
        """Gradients, densities or sweeps so far, over all chains. The run's budget is counted in these."""

    @abstractmethod
    def warm_up(self, each_chain: EachChain) -> None:
        """Find starts and tune."""

    @abstractmethod
    def draw(self, chain: int, positions: NDArray, statistics: NDArray) -> None:
        """Fill every row of both C-ordered arrays, making `settings.thin` transitions for each."""

    @abstractmethod
    def state(self) -> State:
        """Copies of all that later draws depend on. Called only after warm-up, between `draw` calls."""

    @abstractmethod
    def restore(self, state: State) -> None:
        """Take the place of `warm_up`."""

    def mend(self, positions: NDArray, statistics: NDArray, each_chain: EachChain) -> bool:
        """Look at all draws so far. If they show trouble that tuning can cure, tune again and have them dropped."""
        return False

    def futile(self, draws: Draws) -> bool:
        """Whether more draws are known to be of no use."""
        return False

    def doubts(self, draws: Draws) -> list[PosterityWarning]:
        """Warnings that are particular to this sampler."""
        return []

    def tuning(self) -> dict[str, object]:
        """What warm-up chose, as plain values for display."""
        return {}

    def stop(self) -> None:
        """From any thread: make native code give up. It must read `Slot.STOP` of its workspace at every step."""
        for entry in self.entries:
            entry.workspace.stop()
        self.target.stop_writing()

    def check(self, status: int, position: NDArray) -> None:
        """Raise what a native status calls for. `position` is where the target was last evaluated."""
        if status == Status.FAULT:
            raise self.target.explain(position)
        if status == Status.STOPPED:
            raise Stopped
