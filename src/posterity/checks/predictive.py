"""Predictive checks: the observations beside data that the model simulates."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from posterity.checks.given import Values, spaced
from posterity.checks.likelihood import Likelihood

MOST_DRAWS, MOST_ELEMENTS = 1000, 4000
# A statistic is surprising if none of at least this many simulated data sets reaches it.
LEAST_TO_SURPRISE = 500

STATISTICS: dict[str, Callable[[NDArray], NDArray]] = {
    "mean": lambda x: x.mean(axis=-1),
    "sd": lambda x: x.std(axis=-1, ddof=1),
    "min": lambda x: x.min(axis=-1),
    "max": lambda x: x.max(axis=-1),
    "zeros": lambda x: (x == 0).mean(axis=-1),
}


@dataclass(frozen=True, eq=False)
class Statistic:
    observed: float
    draws: NDArray

    @property
    def probability(self) -> float:
        """That simulated data give a larger value, with half of any ties."""
        return float((self.draws > self.observed).mean() + (self.draws >= self.observed).mean()) / 2

    @property
    def surprising(self) -> bool:
        reached = min((self.draws >= self.observed).mean(), (self.draws <= self.observed).mean())
        return bool(reached == 0) and len(self.draws) >= LEAST_TO_SURPRISE


@dataclass(frozen=True, eq=False)
class Predictive:
    """One observed variable. `draws` has a simulated data set in each row; `low` and `high` hold its central 95%."""

    name: str
    labels: list[str]
    observed: NDArray
    discrete: bool
    draws: NDArray
    low: NDArray
    high: NDArray
    mean: NDArray
    statistics: dict[str, Statistic]
    lost: int  # Draws at which nothing could be simulated, as where a rate overflows.

    @property
    def residuals(self) -> NDArray:
        return self.observed - self.mean

    @property
    def inside(self) -> int:
        return int(((self.observed >= self.low) & (self.observed <= self.high)).sum())


@np.errstate(all="ignore")
def predictive_checks(likelihood: Likelihood, values: Values, generator: np.random.Generator) -> list[Predictive]:
    elements = likelihood.elements_of(likelihood.subset(max(1, MOST_ELEMENTS // likelihood.sizes.max())))
    rows = likelihood.replicates(spaced(values, MOST_DRAWS) or {"": np.empty(MOST_DRAWS)}, elements, generator)
    whole = rows[np.isfinite(rows).all(axis=1)]
    checks = []
    for array in likelihood.arrays:
        if not (own := array.among(elements)).any() or not len(whole):
            continue
        draws, observed = whole[:, own], likelihood.values[elements[own]]
        names = _statistics_for(observed, draws, array.discrete)
        statistics = {name: Statistic(float(STATISTICS[name](observed)), STATISTICS[name](draws)) for name in names}
        ordered, tail = np.sort(draws, axis=0), int(0.025 * len(draws))
        checks.append(
            Predictive(
                array.title,
                likelihood.labels(elements[own]),
                observed,
                array.discrete,
                draws,
                low=ordered[tail].copy(),
                high=ordered[-1 - tail].copy(),
                mean=draws.mean(axis=0),
                statistics=statistics,
                lost=len(rows) - len(whole),
            )
        )
    return checks


def _statistics_for(observed: NDArray, draws: NDArray, discrete: bool) -> list[str]:
    if len(observed) == 1 or (discrete and draws.max() - draws.min() <= 1):
        return ["mean"]
    return [name for name in STATISTICS if name != "zeros" or (discrete and min(observed.min(), draws.min()) <= 0)]
