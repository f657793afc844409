"""Simulation-based calibration (Talts and others, 2018): where the truth lies among the draws of many refits."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from posterity.checks.given import shortest_interval

LEVELS = (0.5, 0.95)
RANKED_DRAWS = 99
BINS = (20, 10, 5, 4, 2)
LEAST_IN_BIN = 5
# The chance that a right sampler is accused, over all quantities.
FALSE_ALARM = 0.002
LOG_LIKELIHOOD = "log likelihood"


def posterior_figures(draws: NDArray) -> NDArray:
    """From shape (draw, quantity): the mean, and the two ends of the interval for each of `LEVELS`."""
    ordered = np.sort(np.ascontiguousarray(draws.T)).T
    return np.array([draws.mean(axis=0), *(end for level in LEVELS for end in shortest_interval(ordered, level))])


def rank_among(draws: NDArray, truth: NDArray, generator: np.random.Generator) -> NDArray:
    """Ties are broken at random."""
    return (draws < truth).sum(axis=0) + generator.integers((draws == truth).sum(axis=0) + 1)


@dataclass(frozen=True, eq=False)
class Simulation:
    """`truths` has shape (run, quantity). `all_ranks` adds the log likelihood, and needs a truth from the prior."""

    labels: list[str]
    truths: NDArray
    figures: NDArray  # Shape (run, figure, quantity), from `posterior_figures`.
    all_ranks: NDArray | None
    most_rank: int
    troubled: int  # Runs whose sampler warned. They are counted with the rest.
    failed: int  # Runs that gave no fit.
    redrawn: int  # Data sets that the model's declarations refused.

    @property
    def runs(self) -> int:
        return len(self.truths)

    @property
    def ranks(self) -> NDArray | None:
        return None if self.all_ranks is None else self.all_ranks[:, :-1]

    @property
    def coverage(self) -> dict[float, NDArray]:
        lows, highs = self.figures[:, 1::2], self.figures[:, 2::2]
        covered = (lows <= self.truths[:, None]) & (self.truths[:, None] <= highs)
        return dict(zip(LEVELS, covered.mean(axis=0), strict=True))

    def coverage_error(self, level: float) -> float:
        return math.sqrt(level * (1 - level) / self.runs)

    @property
    def bias(self) -> NDArray:
        return (self.figures[:, 0] - self.truths).mean(axis=0)

    @property
    def bias_error(self) -> NDArray:
        return (self.figures[:, 0] - self.truths).std(axis=0) / math.sqrt(max(1, self.runs - 1))

    @property
    def all_rank_probabilities(self) -> NDArray:
        """The chance of ranks at least so uneven, by a chi-square test. NaN with a fixed truth or too few runs."""
        from scipy.special import chdtrc

        bins = next((count for count in BINS if self.runs >= LEAST_IN_BIN * count), 0)
        if self.all_ranks is None or not (bins := min(bins, self.most_rank + 1)):
            return np.full(len(self.labels) + 1, np.nan)
        bin_of_rank = np.arange(self.most_rank + 1) * bins // (self.most_rank + 1)
        expected = np.bincount(bin_of_rank) * self.runs / (self.most_rank + 1)
        counts = np.array([np.bincount(bin_of_rank[column], minlength=bins) for column in self.all_ranks.T])
        return chdtrc(bins - 1, ((counts - expected) ** 2 / expected).sum(axis=1))

    @property
    def rank_probability(self) -> NDArray:
        return self.all_rank_probabilities[:-1]

    @property
    def uneven(self) -> list[str]:
        """The quantities whose ranks a right sampler would hardly give."""
        names = [*self.labels, LOG_LIKELIHOOD]
        return [
            name for name, p in zip(names, self.all_rank_probabilities, strict=True) if p < FALSE_ALARM / len(names)
        ]

    @property
    def undercovered(self) -> list[str]:
        """Those whose widest interval misses the truth more often than chance allows."""
        from scipy.special import bdtr

        # The shortest interval of finitely many draws holds a little less than its share.
        chances = bdtr(np.round(self.coverage[LEVELS[-1]] * self.runs), self.runs, LEVELS[-1] - 0.005)
        return [label for label, p in zip(self.labels, chances, strict=True) if p < FALSE_ALARM / len(self.labels)]
