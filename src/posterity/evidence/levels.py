"""Builds the nested sampler's levels, one above another, and tunes the moves in each.

A population explores the top level, the best 1/e of what it passes through sets the next, and the population starts
again from those. The masses that this gives are only a first guess, which the diffusion then replaces.
"""

import math

import numpy as np
from numpy.typing import NDArray

from posterity.errors import Error
from posterity.evidence.estimates import log_sum, robust_scales
from posterity.evidence.lanes import Lanes
from posterity.evidence.native import layout
from posterity.evidence.native.layout import (
    CHANCES,
    GAP,
    LEVEL,
    LOG_LIKELIHOOD,
    MOVE_COUNT,
    POSITION,
    SCALES,
    STAY,
    STEPS,
    THRESHOLD,
    TIE,
)

WALKERS, DIGGING_WALKERS, SAVES = 128, 48, 4
MOST_LEVELS = 3000
MOST_EMPTY_LEVELS = 40
ARCHIVE_NUMBERS = 16_000
KEPT_PARTICLES = 8
FEW_DIMENSIONS = 5  # Up to here all walkers are kept, which shows a quadrature every mode that they passed through.

# Levels go on until all that lies above them, at the best likelihood seen, is this many nats below the evidence so
# far. A phase change hides behind a dip that deepens with the dimension: 20 nats for Skilling's spike in 20.
LEAST_DEPTH, DEPTH_A_DIMENSION, MOST_DEPTH = 30.0, 2.0, 100.0
# Below this depth only something new can matter, so levels are twice as far apart.
BARREN_DEPTH = 8.0

# By move: the acceptance rate to aim at, and the first step length with the power of the dimension that divides it.
RATES = np.array([0.4, 0.25, 0.25, 0.3, 0.5, 0.5, 0.4, 0.25, 0.25])
FIRST_STEPS = np.array([2.0, 2.0, 1.5, 1.0, 0.7, 1.0, 2.0, 2.0, 1.5])
FIRST_POWERS = np.array([0, 0.5, 0.5, 0.5, 0.5, 0, 0, 0.5, 0.5])
LONGEST_STEPS = np.array([20.0, 20.0, 10.0, 2.0, 2.0, 1.0, 20.0, 20.0, 10.0])
LEAST_TIME_SHARE = 0.025
LEAST_REDRAWN_MASS = -8.0  # In logs. Above such a level, a fresh draw of the prior would hardly ever land.


class OverBudget(Exception):
    """The levels would cost more than they may."""


class NothingFound(Exception):
    """The likelihood was zero wherever the prior led."""

    def __init__(self, reason: Error):
        self.reason = reason


class Levels:
    """`log_masses` are the guesses, and `stock` has a few particles from each level."""

    def __init__(self, lanes: Lanes, generator: np.random.Generator):
        self.lanes, self.generator, size = lanes, generator, lanes.size
        self.archive_size = 2 * int(np.clip(ARCHIVE_NUMBERS // size // 2, 8, 48 if size <= 8 else 128))
        self.charts = 2 if lanes.space.standardising else 1
        self.table = np.zeros((64, SCALES + self.charts * size * (1 + self.archive_size)))
        self.depth = min(MOST_DEPTH, LEAST_DEPTH + DEPTH_A_DIMENSION * size)
        self.count, self.best, self.spent = 0, -math.inf, 0.0
        # The best likelihood in the top level, and the best particle ever. The population may have lost its peak.
        self.reached, self.highest = -math.inf, np.zeros((0, POSITION + size))
        self.log_masses: list[float] = []
        self.log_shares: list[float] = []  # Of the evidence, between each level and the next.
        self.log_means: list[float] = []  # Of the likelihood there.
        self.stock: list[NDArray] = []
        self.step_costs: list[float] = []
        self.efficiencies = np.ones((MOVE_COUNT, 2))

    @property
    def thresholds(self) -> NDArray:
        return self.table[: self.count, THRESHOLD]

    @property
    def seconds_each(self) -> float:
        return WALKERS * self._steps_each * self.lanes.space.step_seconds

    @property
    def _steps_each(self) -> float:
        return 8 + 3.0 * self.lanes.size

    def build(self, seconds: float, hints: NDArray | None = None) -> None:
        """`hints` are particles in places that should not be missed. One joins the population at each level."""
        lanes, draws = self.lanes, self.lanes.space.draws
        if self.seconds_each * (self.depth + lanes.size) / 2 > seconds:
            raise OverBudget
        survivors = lanes.particles_at(draws[self.generator.permutation(len(draws))[: SAVES * WALKERS]])
        survivors[:, POSITION + lanes.space.joint.dimension :] += self.generator.uniform(
            -0.5, 0.5, (len(survivors), lanes.space.joint.held)
        )
        self._add(-math.inf, 0.0, 0.0)
        self.table[0, STEPS:SCALES] = FIRST_STEPS / lanes.size**FIRST_POWERS
        self._choose_moves(self.table[0])
        depth = 0.0
        while True:
            level = self.table[self.count - 1]
            teams = self._teams(survivors)
            self._fit(level, teams)
            count = DIGGING_WALKERS if depth > BARREN_DEPTH and not lanes.space.irregular else WALKERS
            walkers = np.concatenate([self._chosen(team, count // 2) for team in teams])
            walkers[:, LEVEL] = np.arange(count) >= count // 2
            if hints is not None and len(above := hints[hints[:, LOG_LIKELIHOOD] > level[THRESHOLD]]):
                walkers[0] = above[self.generator.integers(len(above))]
                walkers[0, LEVEL] = 0
            samples = self._explore(level, walkers)
            likelihoods = samples[:, LOG_LIKELIHOOD]
            self.reached = likelihoods.max()
            if self.reached > self.best:
                self.best, self.highest = self.reached, samples[[likelihoods.argmax()]]
            whole = self.log_masses[-1] + float(log_sum(likelihoods)) - math.log(len(samples))
            depth = float(log_sum(np.array([*self.log_shares, whole]))) - self.log_masses[-1] - self.best
            if self.best == -math.inf and self.count > MOST_EMPTY_LEVELS:
                raise NothingFound(self._why_zero(samples))
            if depth > self.depth or self.count == MOST_LEVELS:
                self.log_shares.append(whole)
                self.log_means.append(whole - self.log_masses[-1])
                return
            if self.spent > seconds:
                raise OverBudget
            survivors = self._raise(level, samples, 2.0 if depth > BARREN_DEPTH else 1.0)

    def _why_zero(self, samples: NDArray) -> Error:
        reason = self.lanes.space.joint.explain(self.lanes.rounded(samples[0, POSITION:]))
        message = f"the likelihood is zero at every draw from the prior: {reason.message}"
        return type(reason)(
            message, reason.span, reason.cause, reason.fix or "if it is not zero everywhere, use --method bridge"
        )

    def _add(self, threshold: float, tie: float, log_mass: float) -> None:
        if self.count == len(self.table):
            self.table = np.concatenate([self.table, np.zeros((len(self.table) // 2, self.table.shape[1]))])
        level, previous = self.table[self.count], self.table[max(self.count - 1, 0)]
        gap = threshold - previous[THRESHOLD] if math.isfinite(threshold) and self.count else math.inf
        level[:] = previous
        level[THRESHOLD], level[TIE], level[GAP] = threshold, tie, gap if 0 < gap < math.inf else 1.0
        self.count += 1
        self.log_masses.append(log_mass)
        self.lanes.use_levels(self.table, self.count, self.archive_size)

    def _raise(self, level: NDArray, samples: NDArray, compression: float) -> NDArray:
        """Add the level that holds the best of the samples, and return those."""
        likelihoods = samples[:, LOG_LIKELIHOOD]
        ties = self.generator.standard_exponential(len(samples)) + level[TIE] * (likelihoods == level[THRESHOLD])
        order = np.lexsort((ties, likelihoods))
        cut = len(samples) - round(len(samples) * math.exp(-compression))
        self.log_shares.append(self.log_masses[-1] + float(log_sum(likelihoods[order[:cut]])) - math.log(len(samples)))
        self.log_means.append(float(log_sum(likelihoods[order[:cut]])) - math.log(cut))
        last = order[cut - 1]
        self._add(float(likelihoods[last]), ties[last], self.log_masses[-1] - compression)
        return samples[order[cut:]]

    def _chosen(self, rows: NDArray, count: int) -> NDArray:
        return rows[np.resize(self.generator.permutation(len(rows)), count)]

    def _teams(self, particles: NDArray) -> list[NDArray]:
        """Steps that are shaped by a particle's own kin pull it inwards, so two families shape each other's.

        Otherwise each level comes out a few per cent too small, which adds up to many nats.
        """
        teams = [particles[particles[:, LEVEL] == team] for team in (0, 1)]
        if min(map(len, teams)) < max(2, len(particles) // 8):
            return [self._chosen(particles, (len(particles) + 1) // 2) for _ in teams]
        return teams

    def _fit(self, level: NDArray, teams: list[NDArray]) -> None:
        """Take the scales and the archive from these particles."""
        positions, standardising = np.concatenate(teams)[:, POSITION:], self.lanes.space.standardising
        rows = np.split(np.arange(len(positions)), [len(teams[0])])
        chosen = np.concatenate([self._chosen(own, self.archive_size // 2) for own in rows])
        charts = level[SCALES:].reshape(self.charts, 1 + self.archive_size, -1)
        for number, chart in enumerate(charts):
            points = standardising.standardised(positions) if number and standardising else positions
            scales = robust_scales(points)
            chart[0] = np.where((scales > 0) & (scales < np.inf), scales, np.where(chart[0] > 0, chart[0], 1.0))
            chart[1:] = points[chosen]

    def _explore(self, level: NDArray, walkers: NDArray) -> NDArray:
        cost = self._step_cost(level)
        thin = math.ceil(self._steps_each / (SAVES * cost))
        samples, tallies = self.lanes.explore(self.count - 1, walkers, SAVES, thin)
        self.spent += len(samples) * thin * cost * self.lanes.space.step_seconds
        tries = tallies[:, layout.TRIES]
        trust = tries / (tries + 10)
        rates = (tallies[:, layout.SUCCESSES] + 0.02 * tries + 1e-9) / ((RATES + 0.02) * tries + 1e-9)
        level[STEPS:SCALES] = np.minimum(level[STEPS:SCALES] * rates.clip(0.15, 3) ** (0.7 * trust), LONGEST_STEPS)
        gains = tallies[:, layout.TRAVEL :] / (np.maximum(tries, 1) * self.lanes.costs)[:, None]
        gains /= np.maximum(gains.max(axis=0), 1e-300)
        self.efficiencies += (0.6 * tries / (tries + 20))[:, None] * (gains - self.efficiencies)
        self._choose_moves(level)
        self._fit(level, np.split(samples, 2))
        self.stock.append(self._chosen(walkers, KEPT_PARTICLES if self.lanes.size > FEW_DIMENSIONS else len(walkers)))
        self.step_costs.append(self._step_cost(level))
        return samples

    def _choose_moves(self, level: NDArray) -> None:
        """Half of the time goes to the moves that go furthest, and half to those that most change the likelihood."""
        possible = np.isfinite(self.lanes.costs)
        possible[layout.REDRAW] &= self.log_masses[-1] > LEAST_REDRAWN_MASS
        merits = np.square(self.efficiencies) * possible[:, None] + 1e-300
        times = (merits / merits.sum(axis=0)).mean(axis=1) + LEAST_TIME_SHARE
        chances = np.cumsum(possible * times / self.lanes.costs)
        level[CHANCES:STEPS] = chances / chances[-1]

    def _step_cost(self, level: NDArray) -> float:
        chances = np.diff(level[CHANCES:STEPS], prepend=0)
        return float(chances @ np.where(chances > 0, self.lanes.costs, 0))

    def weigh(self, log_masses: NDArray, weights: NDArray) -> None:
        """Make particles spend these shares of their steps in the levels, if the masses are right."""
        heights = np.log(weights) - log_masses
        self.table[: self.count, STAY] = np.exp(heights - np.logaddexp.accumulate(heights))
        self.table[0, STAY] = 1.0
