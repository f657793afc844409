"""Predictive checks: the observations beside data that the model simulates."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.pointwise.laws import cannot_simulate
from posterity.checks.given import Values
from posterity.checks.likelihood import Likelihood, Observed
from posterity.inference.sampler import random_stream

STREAM = 25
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


def predictive_checks(
    likelihood: Likelihood, values: Values, posterior: Values, generator: np.random.Generator
) -> list[Predictive]:
    """Data are simulated at `values`, the draws of the prior or of the `posterior`, which fills in censored values."""
    likelihood.require_fair_sample()
    elements = likelihood.elements_of(likelihood.subset(max(1, MOST_ELEMENTS // likelihood.sizes.max())))
    rows = likelihood.replicates(likelihood.thinned(values, MOST_DRAWS), elements, generator)
    whole = rows[np.isfinite(rows).all(axis=1)]
    if not len(whole):
        raise cannot_simulate("at every draw, some simulated value overflows or has no distribution")
    # The same values for the prior's check as for the posterior's.
    observed = likelihood.completed(posterior, elements, random_stream(likelihood.seed, STREAM))
    checks = []
    for arrays in _pooled(likelihood):
        if (own := np.any([array.among(elements) for array in arrays], axis=0)).any():
            labels = likelihood.labels(elements[own])
            checks.append(_check(arrays[0], labels, observed[own], whole[:, own], len(rows) - len(whole)))
    return checks


def _pooled(likelihood: Likelihood) -> list[list[Observed]]:
    """Values that escaped censoring are no fair sample, so arrays of limits join the others of their family."""
    limits = [array for array in likelihood.arrays if all(site in likelihood.censored for site in array.sites)]
    families = {array.laws[0].family for array in limits}
    pools: dict[object, list[Observed]] = {}
    for array in sorted(likelihood.arrays, key=limits.__contains__):
        family = array.laws[0].family if array.laws else None
        pools.setdefault(family if family in families else array, []).append(array)
    return list(pools.values())


@np.errstate(all="ignore")
def _check(array: Observed, labels: list[str], observed: NDArray, draws: NDArray, lost: int) -> Predictive:
    names = _statistics_for(observed, draws, array.discrete)
    statistics = {name: Statistic(float(STATISTICS[name](observed)), STATISTICS[name](draws)) for name in names}
    ordered, tail = np.sort(draws, axis=0), int(0.025 * len(draws))
    low, high = ordered[tail].copy(), ordered[-1 - tail].copy()
    return Predictive(
        array.title, labels, observed, array.discrete, draws, low, high, draws.mean(axis=0), statistics, lost
    )


def _statistics_for(observed: NDArray, draws: NDArray, discrete: bool) -> list[str]:
    if len(observed) == 1 or (discrete and draws.max() - draws.min() <= 1):
        return ["mean"]
    has_zeros = (discrete and min(observed.min(), draws.min()) <= 0) or (observed == 0).any() & (draws == 0).any()
    return [name for name in STATISTICS if name != "zeros" or has_zeros]
