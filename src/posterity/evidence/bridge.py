"""Warp-III bridge sampling (Meng and Schilling, 2002): the integral of a density, from draws of it.

Each chain is cut in three. A normal that is fitted to one part serves the next, so no draw is used both to fit and to
estimate in one estimate, and the three estimates are uncorrelated.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.target import Target
from posterity.evidence.estimates import Estimate, unreliable
from posterity.inference.convergence import effective_size
from posterity.inference.joint import Joint

PARTS = 3
LEAST_LENGTH = 60
MOST_ROUNDS, TOLERANCE = 1000, 1e-10
# With fewer draws than this in the overlap of the two densities, the error is itself unknown.
LEAST_OVERLAP = 25
MOST_DISAGREEMENT = 13.8  # Passed once in a thousand times by chi-squared with two degrees of freedom.


@dataclass(frozen=True)
class _Normal:
    """Independent coordinates, but for a few `directions` along which the spread differs by `stretches`."""

    centre: NDArray
    scales: NDArray
    directions: NDArray
    stretches: NDArray

    @classmethod
    def fitted(cls, chains: NDArray) -> "_Normal":
        """Eigenvalues of the correlations that noise alone would give (Marchenko and Pastur) are made equal."""
        points = chains.reshape(-1, chains.shape[2])
        centre, scales = points.mean(axis=0), points.std(axis=0)
        scales = np.where(scales > 0, scales, 1.0)
        standard, (count, size) = (points - centre) / scales, points.shape
        if size <= count:
            values, vectors = np.linalg.eigh(standard.T @ standard / count)
        else:
            _, singular, rows = np.linalg.svd(standard, full_matrices=False)
            values, vectors = singular**2 / count, rows.T
        squares = np.square(standard[:, :: 1 + size // 50]).T.reshape(-1, *chains.shape[:2])
        noise = math.sqrt(size / min(count, np.nan_to_num(np.median(effective_size(squares)), nan=count)))
        level, apart = 1.0, np.ones(len(values), bool)
        for _ in range(5 if size > 20 else 0):
            apart = (values > level * (1 + noise) ** 2) | (values < level * max(1 - noise, 0) ** 2)
            apart &= values > 1e-14 * (size < count) + 1e-8 * (size >= count)
            level = max((size - values[apart].sum()) / (size - apart.sum()), 1e-12) if apart.sum() < size else 1.0
        return cls(
            centre, scales * math.sqrt(level), vectors[:, apart], np.sqrt(np.maximum(values[apart], 1e-14) / level)
        )

    @property
    def log_volume(self) -> float:
        return float(np.log(self.scales).sum() + np.log(self.stretches).sum())

    def _stretched(self, x: NDArray, factors: NDArray) -> NDArray:
        return x + (x @ self.directions * (factors - 1)) @ self.directions.T

    def offsets(self, standard: NDArray) -> NDArray:
        return self._stretched(standard, self.stretches) * self.scales

    def standardised(self, offsets: NDArray) -> NDArray:
        return self._stretched(offsets / self.scales, 1 / self.stretches)


@np.errstate(all="ignore")
def optimal_bridge(on_normal: NDArray, on_draws: NDArray) -> tuple[float, float, float]:
    """The log integral of a density, its variance, and how many draws lie where it overlaps a normalised one.

    The arguments are the log ratios of the two, at draws of the normalised one and, by chain, at its own.
    """
    size = min(on_draws.size, np.nan_to_num(effective_size(on_draws), nan=on_draws.size))
    log_odds, value = math.log(size / on_normal.size), float(np.median(on_draws))
    for _ in range(MOST_ROUNDS):
        a = np.exp(-np.logaddexp(log_odds, value - on_normal))
        b = np.exp(-np.logaddexp(log_odds + on_draws - value, 0))
        if not (a.mean() > 0 and b.mean() > 0):
            return value, math.inf, 0.0
        change = math.log(a.mean() / b.mean())
        value += change
        if abs(change) < TOLERANCE:
            break
    b_size = min(b.size, np.nan_to_num(effective_size(b), nan=b.size))
    variance = a.var() / (a.size * a.mean() ** 2) + b.var() / (b_size * b.mean() ** 2)
    return value, math.log1p(variance), b.mean() * b_size


@np.errstate(all="ignore")
def bridge(target: Target, positions: NDArray, whole: NDArray, generator: np.random.Generator) -> Estimate:
    """`positions` has shape (chain, draw, coordinate). Each of the `whole` numbers is spread over a unit interval."""
    joint = Joint([target])
    points = positions + whole * generator.uniform(-0.5, 0.5, positions.shape) if whole.any() else positions

    def log_density(at: NDArray) -> NDArray:
        return joint.values(np.where(whole, np.floor(at + 0.5), at) if whole.any() else at)

    def log_ratios(normal: _Normal, offsets: NDArray, standard: NDArray) -> NDArray:
        both = np.logaddexp(log_density(normal.centre + offsets), log_density(normal.centre - offsets))
        log_normal = -0.5 * (np.square(standard).sum(axis=1) + standard.shape[1] * math.log(2 * math.pi))
        return both - math.log(2) + normal.log_volume - log_normal

    parts, results = np.array_split(points, PARTS, axis=1), []
    for fitted, used in zip(parts, parts[1:] + parts[:1], strict=True):
        normal = _Normal.fitted(fitted)
        offsets = used.reshape(-1, used.shape[2]) - normal.centre
        fresh = generator.standard_normal(offsets.shape)
        on_draws = log_ratios(normal, offsets, normal.standardised(offsets)).reshape(used.shape[:2])
        results.append(optimal_bridge(log_ratios(normal, normal.offsets(fresh), fresh), on_draws))
    values, variances, overlaps = np.array(results).T
    error, doubts = math.sqrt(variances.sum()) / PARTS, []
    disagreement = np.square(values - values.mean()).sum() / max(variances.mean(), 1e-18)
    if disagreement > MOST_DISAGREEMENT:
        error = float(values.std(ddof=1)) / math.sqrt(PARTS)
    if not overlaps.sum() >= LEAST_OVERLAP:
        doubts.append(
            unreliable(
                "The draws are too far from any normal distribution for bridge sampling, so its error may be far too "
                "small. Use more --draws, or --method nested."
            )
        )
    return Estimate("bridge", float(values.mean()), error, tuple(doubts))
