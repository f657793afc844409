"""Gibbs sweeps as a rival of NUTS: warm-up measures how they mix, and gives up if NUTS is likely to be cheaper."""

import math
import time

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.target import Target
from posterity.inference.convergence import effective_size
from posterity.inference.sampler import EachChain, State
from posterity.inference.settings import Settings
from posterity.inference.sweeps import Sweeps

BURN_IN = 60
PILOT_ROWS = 100
# A pilot run is believed once its least effective size is this share of its draws.
LEAST_SHARE = 0.15
# What it costs to keep a draw, to write it out and to summarise it.
DRAW_NANOSECONDS, VALUE_NANOSECONDS = 400.0, 40.0


class TooSlow(Exception):
    """The sweeps mix too slowly to be worth going on with."""

    def __init__(self, sweeps: int, seconds: float):
        super().__init__()
        self.sweeps, self.seconds = sweeps, seconds


class RepeatedSweeps(Sweeps):
    """A sweep may cost far less than keeping a draw, so each transition is several of them.

    `most_nanoseconds` is the most that an effective draw may cost, by the target's estimate of a sweep.
    """

    def __init__(self, target: Target, settings: Settings, most_nanoseconds: float):
        super().__init__(target, settings)
        self.sweep_cost = target.sweep_cost
        self.most_sweeps = most_nanoseconds / self.sweep_cost
        self.repeats = 1

    def warm_up(self, each_chain: EachChain) -> None:
        started = time.perf_counter()
        each_chain(self._start)
        self._round(each_chain, 1, max(BURN_IN, self.settings.warmup or 0))
        thin = 1
        while (share := self._pilot(each_chain, thin)) < LEAST_SHARE and thin / LEAST_SHARE < self.most_sweeps:
            thin *= 3
        memory = thin / share  # Sweeps for each effective draw.
        if share < LEAST_SHARE or memory > self.most_sweeps:
            raise TooSlow(self.evaluations, time.perf_counter() - started)
        self.chains.end_tuning()
        # With k sweeps between them, draws are worth tanh(k / memory) each. This k nearly maximises worth over cost.
        keeping = DRAW_NANOSECONDS + VALUE_NANOSECONDS * self.target.held
        self.repeats = math.ceil(memory * np.clip(np.cbrt(1.5 * keeping / (self.sweep_cost * memory)), 0.15, 1.5))

    def _pilot(self, each_chain: EachChain, thin: int) -> float:
        """The least effective size, as a share of the draws. A value that never moves says nothing against it."""
        series = self._round(each_chain, PILOT_ROWS, thin).transpose(2, 0, 1)
        sizes = effective_size(np.ascontiguousarray(series))
        return float(np.fmin.reduce(sizes / (PILOT_ROWS * self.settings.chains), initial=1.0))

    def draw(self, chain: int, positions: NDArray, statistics: NDArray) -> None:
        self._sweep(chain, positions, self.settings.thin * self.repeats)

    def tuning(self) -> dict[str, object]:
        return {"sweeps_per_draw": self.repeats}

    def state(self) -> State:
        return super().state() | {"repeats": np.array([self.repeats])}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.repeats = int(state["repeats"][0])
