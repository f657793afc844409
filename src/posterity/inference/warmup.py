"""Warm-up: rounds of transitions, after each of which all chains share a new metric and step size."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from posterity.inference.chains import Chains
from posterity.inference.convergence import rough_rhat
from posterity.inference.metric import affordable_directions, fit_metric, step_nanoseconds
from posterity.inference.native.layout import STATISTICS
from posterity.inference.sampler import EachChain
from posterity.inference.settings import DEFAULT_DRAWS

COLUMN = {name: column for column, name in enumerate(STATISTICS)}

FIRST_ROUND = 32  # Transitions over all chains.
GROWTH = 1.6
FIRST_DEPTH = 4
LONGEST_WARMUP = 1000
STEP_ROUND = 120  # Transitions over all chains.
MOST_RECORDED = 4_000_000  # Values in a round. Beyond that it is thinned.
FITTING_SHARE = 0.04  # Of the time that the kept draws are expected to take.
SETTLED_RHAT = 1.2
LARGEST_STEP = 1.5
TOLERANCE = 4.0


@dataclass(frozen=True)
class Round:
    """Arrays of shape (chain, draw, ...)."""

    positions: NDArray
    gradients: NDArray
    statistics: NDArray
    steps: float  # The mean number of gradients in a transition.


class Warmup:
    def __init__(self, chains: Chains, each_chain: EachChain, target_accept: float):
        self.chains, self.each_chain = chains, each_chain
        self.sampler, self.settings = chains.sampler, chains.sampler.settings
        self.step_cost = step_nanoseconds(chains.dimension, self.sampler.target.gradient_cost)
        records = chains.records
        records["target_accept"], records["largest_step"], records["tolerance"] = target_accept, LARGEST_STEP, TOLERANCE
        records["tree_period"], records["stiffness"] = 1, 0

    def run(self, length: int | None) -> None:
        """For `length` transitions, or until more would gain little."""
        chains, records = self.chains, self.chains.records
        records["step_size"] = 0.5
        step_round = max(20, STEP_ROUND // chains.count) if length is None else length - int(0.8 * length)
        left = (LONGEST_WARMUP if length is None else length) - step_round
        size, depth = max(8, FIRST_ROUND // chains.count), FIRST_DEPTH
        rounds: list[Round] = []
        while left >= 4:
            size = size if left > size * (1 + GROWTH) else left
            records["max_depth"] = min(depth, self.settings.max_depth)
            rounds.append(self.round(size, search=True))
            left -= size
            roughness = self.refit(rounds[-2:] if len(rounds) > 2 else rounds[-1:])
            if length is None and self.settled(rounds, roughness):
                left = 0
            size, depth = int(size * GROWTH), depth + 1
            rounds = rounds[-3:]
        records["max_depth"] = self.settings.max_depth
        self.tune_step(step_round + left)

    def round(self, transitions: int, search: bool, learning_rate: float = 1.0) -> Round:
        chains, records = self.chains, self.chains.records
        thin = 1 + transitions * chains.count * chains.size // MOST_RECORDED if transitions > 16 else 1
        thin = min(thin, max(1, transitions // 8))
        rows, spare = divmod(transitions, thin)
        widths = (chains.size, len(STATISTICS), chains.dimension)
        positions, statistics, gradients = (np.empty((chains.count, rows, width)) for width in widths)
        records["learning_rate"], records["error_products"], records["error_squares"] = learning_rate, 0, 0

        def work(chain: int) -> None:
            if search:
                chains.find_step(chain)
            if spare:
                chains.advance(chain, spare, positions[chain, :1], statistics[chain], None)
            chains.advance(chain, thin, positions[chain], statistics[chain], gradients[chain])

        self.each_chain(work)
        records["learning_rate"] = 0
        self.sampler.warmed += transitions
        steps = statistics[:, :, COLUMN["n_steps"]].sum() / max(1, chains.count * rows * thin)
        return Round(positions, gradients, statistics, float(steps))

    def refit(self, rounds: list[Round]) -> float:
        chains, choice = self.chains, self.settings.metric
        positions = np.concatenate([each.positions[:, :, : chains.dimension] for each in rounds], axis=1)
        gradients = np.concatenate([each.gradients for each in rounds], axis=1)
        expected = DEFAULT_DRAWS * chains.count * rounds[-1].steps * self.step_cost
        searched = {"diagonal": 0, "dense": chains.dimension}.get(choice)
        if searched is None:
            searched = affordable_directions(
                chains.dimension, chains.count * positions.shape[1], FITTING_SHARE * expected
            )
        fit = fit_metric(positions, gradients, chains.metric.scale, searched, self.step_cost, choice == "dense")
        chains.use_metric(fit.metric)
        return fit.roughness

    def settled(self, rounds: list[Round], roughness: float) -> bool:
        if len(rounds) < 3:
            return False
        last = rounds[-1]
        count = last.positions.shape[0] * last.positions.shape[1]
        if count < min(60 + 300 * roughness + 2 * self.chains.dimension, 400) or last.steps < 0.7 * rounds[-2].steps:
            return False
        return rough_rhat(last.positions[:, :, : self.chains.dimension]) < SETTLED_RHAT

    def tune_step(self, transitions: int) -> None:
        """Settle the step size and the integrator's stiffness under the final metric."""
        records = self.chains.records
        first = transitions // 3
        self.round(first, search=True)
        self.learn_stiffness()
        last = self.round(transitions - first, search=False, learning_rate=0.5)
        if transitions - first:
            late = np.log(last.statistics[:, last.statistics.shape[1] // 3 :, COLUMN["step_size"]]).mean(axis=1)
            typical = np.sort(late)[len(late) // 2]
            alike = np.abs(late - typical) < math.log(3)
            records["step_size"] = np.exp(np.where(alike, late[alike].mean(), late))

    def learn_stiffness(self) -> None:
        records = self.chains.records
        stiffness = records["error_products"].sum() / records["error_squares"].sum()
        records["stiffness"] = min(stiffness, 2.0) if stiffness > 0 else 0.0
