"""Metropolis-Hastings with the user's own proposal."""

import math
from collections.abc import Callable
from inspect import signature

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.target import Target
from posterity.errors import UsageError
from posterity.inference.classic.metropolis import FIXED_BURN_IN, BurningIn
from posterity.inference.sampler import EachChain, State, Stopped, restore_stream, stream_state
from posterity.inference.settings import Settings
from posterity.inference.states import Layout
from posterity.runtime.workspace import ENTRY, Status


def with_generator(proposal: Callable) -> Callable:
    """A proposal takes the state and a NumPy generator, or the state alone."""
    if not callable(proposal):
        raise UsageError("a proposal is a function of the state and a random generator, which returns a new state")
    others = list(signature(proposal).parameters.values())[1:]
    if others and (others[0].default is others[0].empty or others[0].name in ("generator", "rng")):
        return proposal
    return lambda state, generator: proposal(state)  # A second argument with a default, such as a width, keeps it.


class Hastings(BurningIn):
    """`log_density(new, old)` is the log density of proposing `new` from `old`. Without it, that is symmetric.

    The target's coordinates must be the states themselves, with no transform.
    """

    def __init__(
        self, target: Target, settings: Settings, layout: Layout, proposal: Callable, log_density: Callable | None
    ):
        super().__init__(target, settings)
        self.layout, self.proposal, self.proposal_log_density = layout, with_generator(proposal), log_density
        self.positions = np.zeros((settings.chains, self.size))
        self.log_densities = np.zeros(settings.chains)
        self.counts = np.zeros(settings.chains, np.int64)

    @property
    def evaluations(self) -> int:
        return int(self.counts.sum())

    def warm_up(self, each_chain: EachChain) -> None:
        def place(chain: int) -> None:
            self.positions[chain], self.log_densities[chain] = self.start(chain)

        each_chain(place)
        self.burn(FIXED_BURN_IN if self.settings.warmup is None else self.settings.warmup, each_chain)

    def _log_hastings(self, position: NDArray, candidate: NDArray) -> float:
        if self.proposal_log_density is None:
            return 0.0
        old, new = self.layout.unpack(position), self.layout.unpack(candidate)
        forward, back = (float(np.sum(self.proposal_log_density(*pair))) for pair in ((new, old), (old, new)))
        if not math.isfinite(forward) or math.isnan(back):
            cause = f"from {old!r} to {new!r} its log density is {forward}, and back it is {back}"
            fix = "the function takes (new, old) and returns the log density of proposing new from old"
            raise UsageError("the proposal's density does not match the proposal", cause=cause, fix=fix)
        return back - forward

    def advance(self, chain: int, thin: int, positions: NDArray, statistics: NDArray) -> None:
        entry, generator, position = self.entries[chain], self.generators[chain], self.positions[chain]
        candidate, result, current = position.copy(), np.zeros(1), float(self.log_densities[chain])
        evaluate, addresses = (
            ENTRY(entry.address),
            (entry.workspace.address, candidate.ctypes.data, None, result.ctypes.data),
        )
        count = int(self.counts[chain])
        for draw in range(len(positions)):
            moves = 0
            for _ in range(thin):
                if entry.workspace.stopped:
                    raise Stopped
                self.layout.pack(self.proposal(self.layout.unpack(position), generator), candidate, "the proposal")
                status = evaluate(*addresses)
                self.check(status, candidate)
                log_ratio = -math.inf
                if status == Status.OK and math.isfinite(result[0]):
                    log_ratio = result[0] - current + self._log_hastings(position, candidate)
                moved = -generator.standard_exponential() < log_ratio
                if chain == 0 and count < len(self.proposals):
                    self.proposals[count] = *position, *candidate, moved
                if moved:
                    position[:], current, moves = candidate, float(result[0]), moves + 1
                count += 1
            positions[draw], statistics[draw] = position, (current, moves / thin)
        self.log_densities[chain], self.counts[chain] = current, count

    def state(self) -> State:
        own = {"positions": self.positions, "log_densities": self.log_densities, "counts": self.counts}
        streams = np.array([stream_state(generator) for generator in self.generators])
        return super().state() | {name: array.copy() for name, array in own.items()} | {"streams": streams}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.positions[:], self.log_densities[:] = state["positions"], state["log_densities"]
        self.counts[:] = state["counts"]
        for generator, words in zip(self.generators, state["streams"], strict=True):
            restore_stream(generator, np.asarray(words, np.uint64))
