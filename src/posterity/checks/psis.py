"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry, 2024)."""

import math

import numpy as np
from numpy.typing import NDArray

from posterity.evidence.estimates import log_sum

SHORTEST_TAIL = 5
LEAST_LOG_WEIGHT = math.log(np.finfo(float).tiny)
# The fitted shape is shrunk towards a half, as if by this many more points.
PRIOR_POINTS = 10


def reliable_shape(draws: int) -> float:
    """The largest Pareto k at which so many draws give a usable estimate."""
    return min(1 - 1 / math.log10(max(draws, 2)), 0.7)


@np.errstate(all="ignore")
def smoothed(log_ratios: NDArray, efficiency: float = 1.0) -> tuple[NDArray, NDArray]:
    """For shape (problem, draw): normalised log weights, and each problem's Pareto k.

    `efficiency` is the effective share of the draws. Where many draws tie for the largest ratio, the ratios are
    bounded and have no tail to fit: k is then minus infinity.
    """
    count = log_ratios.shape[1]
    length = min(math.ceil(min(count / 5, 3 * math.sqrt(count / efficiency))), count - 1)
    weights = log_ratios - log_ratios.max(axis=1, keepdims=True)
    largest = np.argpartition(weights, count - length - 1, axis=1)[:, count - length - 1 :]
    largest = np.take_along_axis(largest, np.argsort(np.take_along_axis(weights, largest, 1), axis=1), 1)
    tails = np.take_along_axis(weights, largest, 1)
    cutoffs = np.maximum(tails[:, :1], LEAST_LOG_WEIGHT)
    lengths = (tails > cutoffs).sum(axis=1)
    shapes = np.where((lengths == 0) & (length >= SHORTEST_TAIL) & (cutoffs[:, 0] == 0), -np.inf, np.inf)
    for size in np.unique(lengths[lengths >= SHORTEST_TAIL]).tolist():
        rows = np.flatnonzero(lengths == size)
        floor = np.exp(cutoffs[rows])
        shape, scale = _generalised_pareto(np.exp(tails[rows, -size:]) - floor)
        quantiles = scale * np.expm1(-shape * np.log1p(-(np.arange(size) + 0.5) / size)) / shape
        fitted = np.isfinite(quantiles).all(axis=1) & (scale[:, 0] > 0)
        rows = rows[fitted]
        weights[rows[:, None], largest[rows, -size:]] = np.minimum(np.log(quantiles + floor), 0)[fitted]
        shapes[rows] = shape[fitted, 0]
    return weights - log_sum(weights)[:, None], shapes


def _generalised_pareto(excess: NDArray) -> tuple[NDArray, NDArray]:
    """The shape and scale of each sorted row, by Zhang and Stephens' (2009) posterior mean on a grid."""
    size = excess.shape[1]
    points = 30 + math.isqrt(size)
    quartile = excess[:, int(size / 4 + 0.5) - 1, None]
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-grid[:, :, None] * excess[:, None, :]).mean(axis=2)
    profile = size * (np.log(-grid / shapes) - shapes - 1)
    best = (grid * np.exp(profile - log_sum(profile)[:, None])).sum(axis=1, keepdims=True)
    shape = np.log1p(-best * excess).mean(axis=1, keepdims=True)
    return (size * shape + PRIOR_POINTS / 2) / (size + PRIOR_POINTS), -shape / best
