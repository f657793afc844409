"""Diffusive nested sampling (Brewer, Partay and Csanyi, 2011).

Particles move through a mixture of the prior's levels. The share of the steps in one level that clear the next gives
the ratio of their masses. The particles never meet, so leaving each out in turn gives the error.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from posterity.evidence.estimates import Estimate, log_sum, unreliable
from posterity.evidence.lanes import STREAMS, Lanes
from posterity.evidence.levels import Levels
from posterity.evidence.native.layout import ENDS, JOURNEYS, LEVEL, LOG_LIKELIHOOD, PEAK, POSITION, RUNG, STARTS, SUM
from posterity.evidence.peaks import other_peaks
from posterity.evidence.space import Space
from posterity.inference.sampler import random_stream
from posterity.inference.threads import supervise

# Pairs of an error to reach and the seconds, by the cost model, that it is worth.
Goals = Sequence[tuple[float, float]]
Progress = Callable[[str, int, int], None]

# A journey through the levels takes the square of their number, so many levels get fewer, longer-lived particles.
PARTICLES, FEWER_PARTICLES, MANY_LEVELS = 32, 20, 100
SAVED_NUMBERS = 400_000
DIGGING_WEIGHT = 0.06
GUESS_VISITS = 300  # What the first guesses of the masses count for, in steering the particles.
BURN_IN_SHARE = 0.12
CHEAP_STEPS, CHEAP_SECONDS = 8000, 0.01
# Particles that are trapped on either side of a narrow place agree with each other, and are wrong. So the error is
# also bounded by the journeys between prior and posterior: their number times the variance was 2.2 to 4.5 in good runs.
VARIANCE_A_JOURNEY, FEW_LEVELS, LEAST_JOURNEYS = 2.0, 8, 20
DISCOVERY_NATS, MOST_REBUILDS = 3.0, 2
LARGEST_TOP_SHARE = 1e-3


@dataclass(frozen=True, eq=False)
class NestedRun:
    """The first three arrays have an element for each level, and the others for each saved point, by likelihood."""

    estimate: Estimate
    settled: bool
    information: float  # Of the posterior relative to the prior, in nats.
    depth: float  # How many nats below the evidence the most that could lie above the top level is.
    thresholds: NDArray
    log_masses: NDArray
    visits: NDArray
    log_likelihoods: NDArray
    log_x: NDArray
    weights: NDArray
    positions: NDArray
    particles: NDArray  # Which one saved it.
    turns: NDArray  # Its place among all points, by particle and then by time.

    @cached_property
    def effective_draws(self) -> float:
        """By the weights alone."""
        return float(1 / np.square(self.weights).sum())

    def resampled(self, count: int, rows: NDArray | None = None) -> NDArray:
        """The rows of `count` equally weighted posterior draws, from all rows or from these, in their order."""
        rows = np.arange(len(self.weights)) if rows is None else rows
        below = np.cumsum(self.weights[rows])
        return rows[np.searchsorted(below, below[-1] * (np.arange(count) + 0.5) / count)]

    def chains(self, count: int, length: int) -> NDArray:
        """The same as several chains, each in the order in which it was drawn, so that an ESS of them is honest."""
        return self.resampled(count * length, np.argsort(self.turns)).reshape(count, length)


@np.errstate(all="ignore")
def _integrate(counts: NDArray, peaks: NDArray, levels: Levels, guess_visits: float) -> tuple[NDArray, NDArray]:
    """The log mass of each level, and the log evidence between it and the next, for each of a batch of counts.

    Where no particle has been, the guesses that were made in building the levels stand.
    """
    starts, ends, guesses = counts[..., STARTS], counts[..., ENDS], np.exp(np.diff(levels.log_masses))
    cleared = np.cumsum(starts - ends, axis=-1)
    ratios = (cleared[..., :-1] + guess_visits * guesses) / (cleared[..., :-1] + ends[..., :-1] + guess_visits)
    zeros = np.zeros((*ratios.shape[:-1], 1))
    log_masses = np.concatenate([zeros, np.cumsum(np.log(ratios), axis=-1)], axis=-1)
    log_widths = log_masses + np.concatenate([np.log1p(-ratios), zeros], axis=-1)
    log_means = np.where(ends > 0, np.log(counts[..., SUM] / ends) + peaks, levels.log_means)
    return log_masses, log_widths + log_means


@np.errstate(all="ignore")
def _merged(rounds: list[NDArray]) -> tuple[NDArray, NDArray]:
    """Each particle's counts over all rounds, with sums of likelihoods relative to the peaks that are returned."""
    counts = np.array(rounds)
    peaks = counts[..., PEAK].max(axis=(0, 1))
    counts[..., SUM] *= np.exp(np.nan_to_num(counts[..., PEAK] - peaks, nan=-np.inf))
    counts[..., PEAK] = 0
    return counts.sum(axis=0), peaks


@dataclass(frozen=True, eq=False)
class _Round:
    steps: int
    saved: NDArray
    counts: NDArray
    journeys: float


class NestedSampler:
    """`run` may be called again with higher goals, and then goes on from where it was."""

    def __init__(self, space: Space, seed: int, threads: int = 1, progress: Progress | None = None):
        self.space, self.progress = space, progress
        self.lanes = Lanes(space, seed, threads)
        self.generator = random_stream(seed, STREAMS + 1)
        self.levels: Levels | None = None
        self.rounds: list[_Round] = []
        self.spent, self.rebuilds = 0.0, 0
        self._building: Levels | None = None
        self._planned = 0.0
        self.peaks: list[NDArray] = []

    def run(self, goals: Goals, hints: NDArray | None = None) -> NestedRun:
        """`hints` are positions that the levels must take in. Raises `OverBudget` if no goal pays for the levels."""
        runs: list[NestedRun] = []

        @np.errstate(all="ignore")
        def work() -> None:
            if self.levels is None or hints is not None:
                self._build(
                    max(seconds for _, seconds in goals), None if hints is None else self.lanes.particles_at(hints)
                )
            runs.append(self._diffuse(goals))

        if not supervise(work, self.progress and self._report, self.lanes.stop):
            raise KeyboardInterrupt
        return runs[0]

    @property
    def passed_through(self) -> NDArray:
        """The peaks that the search found, and then positions from every level in no order."""
        assert self.levels
        return np.vstack([*self.peaks, self.generator.permutation(np.concatenate(self.levels.stock)[:, POSITION:])])

    def _report(self) -> None:
        assert self.progress
        if self._building:
            self.progress("levels", self._building.count, 0)
        elif self._planned:
            self.progress("diffusion", round(100 * min(1, self.spent / self._planned)), 100)

    def _build(self, seconds: float, hints: NDArray | None) -> None:
        self._building = levels = Levels(self.lanes, self.generator)
        levels.build(seconds - self.spent, hints)
        self.levels, self._building, self.rounds = levels, None, []
        self.spent += levels.spent
        self._steer(np.array(levels.log_masses), np.array(levels.log_shares))
        count = PARTICLES if self.weights.sum() < MANY_LEVELS else FEWER_PARTICLES
        places = np.searchsorted(np.cumsum(self.weights), (np.arange(count) + 0.5) / count * self.weights.sum())
        self.particles = np.array([levels.stock[at][each % len(levels.stock[at])] for each, at in enumerate(places)])
        self.particles[:, LEVEL] = places

    def _steer(self, log_masses: NDArray, log_shares: NDArray) -> None:
        """An error in a level's mass matters by the share of the evidence that lies above it."""
        assert self.levels
        shares = np.exp(log_shares - log_sum(log_shares)) if log_shares.max() > -np.inf else np.ones(len(log_shares))
        self.above = np.minimum(np.cumsum(shares[::-1])[::-1], 1)
        self.weights = DIGGING_WEIGHT + (1 - DIGGING_WEIGHT) * np.sqrt(self.above)
        self.lanes.count_journeys_to(int((self.above > 0.5).sum()) - 1)
        self.levels.weigh(log_masses, self.weights)
        self.step_seconds = self.space.step_seconds * np.average(self.levels.step_costs, weights=self.weights)

    def _diffuse(self, goals: Goals) -> NestedRun:
        steps = self._least_steps() if not self.rounds else self._steps_wanted(goals)
        while steps:
            self._advance(steps)
            if (found := self._discovery()) is not None and self.rebuilds < MOST_REBUILDS:
                self.rebuilds += 1
                self._build(math.inf, found)
                steps = self._least_steps()
            else:
                steps = self._steps_wanted(goals)
        return self._result()

    def _least_steps(self) -> int:
        """Of each particle, in the round that lets it forget its start."""
        steps = self.weights.sum() * (250 + 30 * self.space.size)
        return math.ceil(max(steps, min(CHEAP_STEPS, CHEAP_SECONDS / self.step_seconds)) / len(self.particles))

    def _advance(self, steps: int) -> None:
        assert self.levels
        saves = int(min(steps, np.clip(SAVED_NUMBERS // self.particles.size, 16, 256)))
        thin = math.ceil(steps / saves)
        self.particles[:, JOURNEYS] = 0
        saved, counts = self.lanes.diffuse(self.particles, saves, thin)
        self.rounds.append(_Round(saves * thin, saved, counts, self.particles[:, JOURNEYS].sum()))
        self.spent += saves * thin * len(self.particles) * self.step_seconds
        counts, peaks = _merged([each.counts for each in self.rounds])
        self._steer(*_integrate(counts.sum(axis=0), peaks, self.levels, GUESS_VISITS * (1 + self.space.size / 4)))

    def _discovery(self) -> NDArray | None:
        """Particles in a place that the levels missed, as a likelihood far above any in the top one shows."""
        assert self.levels
        saved = np.vstack([*self.rounds[-1].saved, self.levels.highest])
        if self.space.irregular and not self.peaks:
            known = np.concatenate(self.levels.stock[self.lanes.records["posterior_level"][0] :] or self.levels.stock)
            self.peaks.append(other_peaks(self.space, known[:, POSITION:], self.generator))
            saved = np.vstack([saved, self.lanes.particles_at(self.peaks[0])])
        found = saved[saved[:, LOG_LIKELIHOOD] > self.levels.reached + DISCOVERY_NATS]
        return found if len(found) else None

    def _kept(self) -> list[_Round]:
        steps = np.cumsum([each.steps for each in self.rounds])
        return self.rounds[min(max(1, int((steps <= BURN_IN_SHARE * steps[-1]).sum())), len(self.rounds) - 1) :]

    def _figures(self) -> tuple[float, float, bool]:
        """The log evidence, its error, and whether the particles have travelled enough for it to be trusted."""
        assert self.levels
        counts, peaks = _merged([each.counts for each in self._kept()])
        whole = counts.sum(axis=0)
        others = np.maximum(whole - counts, 0)
        values = log_sum(_integrate(np.concatenate([whole[None], others]), peaks, self.levels, 0.5)[1])
        error = math.sqrt((len(counts) - 1) * values[1:].var()) if np.isfinite(values).all() else math.inf
        journeys = sum(each.journeys for each in self._kept())
        if (self.above > 0.5).sum() > FEW_LEVELS:
            error = max(error, math.sqrt(VARIANCE_A_JOURNEY / max(journeys, 0.5)))
        return float(values[0]), error, journeys >= LEAST_JOURNEYS

    def _steps_wanted(self, goals: Goals) -> int:
        done = sum(each.steps for each in self._kept())
        if len(self.rounds) == 1:
            return 2 * done
        _, error, settled = self._figures()
        each_step, wanted = len(self.particles) * self.step_seconds, 0.0
        for goal, seconds in goals:
            if (error > goal or not settled) and self.spent < seconds:
                needed = done * max(1.15 * min(error / max(goal, 1e-9), 1e3) ** 2 - 1, 0.3 if settled else 1.0)
                wanted = max(wanted, min(needed, max((seconds - self.spent) / each_step, 0.1 * done)))
        self._planned = self.spent + wanted * each_step
        return math.ceil(min(wanted, 3 * done))

    def _result(self) -> NestedRun:
        assert self.levels
        kept, (value, error, settled) = self._kept(), self._figures()
        counts, peaks = _merged([each.counts for each in kept])
        log_masses, log_shares = _integrate(counts.sum(axis=0), peaks, self.levels, 0.5)
        saved = np.concatenate([each.saved for each in kept], axis=1)
        owners, saved = np.repeat(np.arange(len(saved)), saved.shape[1]), saved.reshape(-1, saved.shape[2])
        order = np.lexsort((saved[:, LOG_LIKELIHOOD], saved[:, RUNG]))
        saved, owners = saved[order], owners[order]
        log_x, log_widths = _spaced(saved[:, RUNG].astype(int), log_masses)
        likelihoods = saved[:, LOG_LIKELIHOOD]
        weights = np.exp(log_widths + likelihoods - log_sum(log_widths + likelihoods))
        doubts = []
        if not settled:
            doubts.append(
                unreliable(
                    "The nested sampler's particles seldom travelled from the prior to the posterior, so it may be "
                    "far out. Ask for a longer run with --error, or use --method bridge."
                )
            )
        if log_shares[-1] - value > math.log(LARGEST_TOP_SHARE):
            doubts.append(
                unreliable(
                    "At the nested sampler's top level the likelihood still rose faster than the prior mass fell, "
                    "so the evidence may be far higher, or infinite. Look for a scale that can shrink to zero."
                )
            )
        return NestedRun(
            Estimate("nested", value, error, tuple(doubts)),
            settled,
            max(0.0, float(weights[weights > 0] @ likelihoods[weights > 0]) - value),
            value - log_masses[-1] - max(self.levels.best, peaks.max()),
            self.levels.thresholds.copy(),
            log_masses,
            counts[..., STARTS].sum(axis=0),
            likelihoods,
            log_x,
            weights,
            self.lanes.rounded(saved[:, POSITION:]),
            owners,
            order,
        )


def _spaced(rungs: NDArray, log_masses: NDArray) -> tuple[NDArray, NDArray]:
    """Sorted points share the mass between their two levels equally. Returns the log mass above each, and its own."""
    sizes = np.bincount(rungs, minlength=len(log_masses))
    widths = -np.expm1(np.diff(log_masses, append=-np.inf))[rungs] / sizes[rungs]
    ranks = np.arange(len(rungs)) - (np.cumsum(sizes) - sizes)[rungs]
    return log_masses[rungs] + np.log1p(-widths * (ranks + 0.5)), log_masses[rungs] + np.log(widths)
