"""The sampler for a target with no gradient: sweeps over its held values or, with no unknowns, forward draws."""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.target import Target
from posterity.inference.chains import Chains
from posterity.inference.convergence import rough_rhat
from posterity.inference.sampler import EachChain, Sampler, State
from posterity.inference.settings import Settings
from posterity.inference.starts import find_start

ROUND_ROWS = 50
FIRST_THIN, LAST_THIN = 2, 64
SETTLED_RHAT = 1.15


class Sweeps(Sampler):
    statistics: ClassVar[dict[str, type]] = {}

    def __init__(self, target: Target, settings: Settings):
        super().__init__(target, settings)
        self.name = "gibbs" if target.held else "forward"
        self.chains = Chains(self)

    @property
    def evaluations(self) -> int:
        return int(self.chains.records["evaluations"].sum())

    def warm_up(self, each_chain: EachChain) -> None:
        if not self.target.held:
            return
        each_chain(self._start)
        if self.settings.warmup is not None:
            self._round(each_chain, 1, self.settings.warmup)
        else:
            thin = FIRST_THIN
            self._round(each_chain, ROUND_ROWS, thin)
            while rough_rhat(self._round(each_chain, ROUND_ROWS, thin)) > SETTLED_RHAT and thin < LAST_THIN:
                thin *= 2
        self.chains.end_tuning()

    def _start(self, chain: int) -> None:
        chains = self.chains
        entry, generator, sweep = chains.entries[chain], chains.generators[chain], chains.sweeps[chain]
        chains.positions[chain] = find_start(self.target, entry, self.settings, chain, generator, False, sweep)

    def _round(self, each_chain: EachChain, rows: int, thin: int) -> NDArray:
        positions = np.empty((self.settings.chains, rows, self.target.held))
        each_chain(lambda chain: self._sweep(chain, positions[chain], thin))
        self.warmed += rows * thin
        return positions

    def _sweep(self, chain: int, positions: NDArray, thin: int) -> None:
        chains = self.chains
        chains.check(chain, chains.routines.sweep_only(chains.addresses[chain], len(positions), thin, positions))

    def draw(self, chain: int, positions: NDArray, statistics: NDArray) -> None:
        if self.target.held:
            self._sweep(chain, positions, self.settings.thin)

    def state(self) -> State:
        return self.chains.state()

    def restore(self, state: State) -> None:
        self.chains.restore(state)
