"""Metrics that make the posterior look most like a standard normal, by Fisher divergence.

After Seyboldt, Carlson and Carpenter's adaptation in nutpie. Directions come from one part of the draws and their
variances from the rest, so a direction that is only noise gets a variance near 1 and is left out.
"""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.inference.native.layout import BLOCK_DOUBLES, DENSE

SMALLEST_SCALE, LARGEST_SCALE = 1e-100, 1e100
RIDGE = 1e-9
HELD_OUT_SHARE = 0.3
LEAST_GAIN = 1.05
ALWAYS_SEARCHED = 16
SPLIT_PRODUCT = 200_000  # Multiplications.

# Nanoseconds, as measured on one machine. Only their ratios to a gradient's cost matter.
STEP_NANOSECONDS = 25.0
STEP_NANOSECONDS_A_BLOCK = 6.0
PRODUCT_NANOSECONDS_A_BLOCK = 0.4
DIRECTION_NANOSECONDS = 4.0


@dataclass(frozen=True, eq=False)
class Metric:
    """A step of `v` in whitened coordinates moves the position by `scale * (S @ v)`, for a symmetric matrix S.

    If `rank` is `DENSE`, `factor` is S. Otherwise its rows are pairs (u, w), and S = I + the sum of `outer(u, w)`.
    """

    scale: NDArray
    rank: int
    factor: NDArray

    @classmethod
    def diagonal(cls, scale: NDArray) -> "Metric":
        return cls(scale, 0, np.empty((0, len(scale))))

    @classmethod
    def along(cls, scale: NDArray, directions: NDArray, variances: NDArray) -> "Metric":
        """With these variances along orthonormal rows, in whichever form is quicker to apply."""
        rank, dimension = directions.shape
        stretched = (np.sqrt(variances) - 1)[:, None] * directions
        if _dense_nanoseconds(dimension) < _low_rank_nanoseconds(dimension, rank):
            with _one_blas_thread(rank * dimension**2):
                return cls(scale, DENSE, np.eye(dimension) + directions.T @ stretched)
        return cls(scale, rank, np.stack([directions, stretched], axis=1).reshape(2 * rank, dimension))

    def variances(self) -> NDArray:
        """Of each coordinate, under the normal that this metric would suit."""
        if self.rank == DENSE:
            return self.scale**2 * np.square(self.factor).sum(axis=0)
        directions, stretched = self.factor[::2], self.factor[1::2]
        return self.scale**2 * (1 + (stretched * (2 * directions + stretched)).sum(axis=0))

    def __str__(self) -> str:
        return {0: "diagonal", DENSE: "dense"}.get(self.rank, f"rank {self.rank}")


def _blocks(dimension: int) -> int:
    return -(-dimension // BLOCK_DOUBLES)


def _dense_nanoseconds(dimension: int) -> float:
    return 2 * (DIRECTION_NANOSECONDS + PRODUCT_NANOSECONDS_A_BLOCK * dimension * _blocks(dimension))


def _low_rank_nanoseconds(dimension: int, rank: NDArray | int) -> NDArray | float:
    return 2 * rank * (DIRECTION_NANOSECONDS + 3 * PRODUCT_NANOSECONDS_A_BLOCK * _blocks(dimension))


def step_nanoseconds(dimension: int, gradient_cost: float) -> float:
    """The cost of a leapfrog step with a diagonal metric."""
    return gradient_cost + STEP_NANOSECONDS + STEP_NANOSECONDS_A_BLOCK * _blocks(dimension)


def affordable_directions(dimension: int, draws: int, nanoseconds: float) -> int:
    """How many directions a fit can search in about this time."""
    count = dimension
    while count > ALWAYS_SEARCHED and 0.6 * count**3 + 150 * count**2 + 0.3 * draws * dimension * count > nanoseconds:
        count = int(0.8 * count)
    return count


@dataclass(frozen=True)
class MetricFit:
    metric: Metric
    roughness: float  # The mean over directions of sd(position) * sd(gradient) - 1, which is 0 for a normal.


def fit_metric(
    positions: NDArray,
    gradients: NDArray,
    old_scale: NDArray,
    searched: int,
    step_cost: float,
    keep_all: bool = False,
    walled: bool = False,
) -> MetricFit:
    """From draws of shape (chain, draw, coordinate), searching this many directions and keeping those that pay."""
    x, g = _centred(positions), _centred(gradients)
    x_spread, g_spread = np.sqrt(np.einsum("ij,ij->j", x, x)), np.sqrt(np.einsum("ij,ij->j", g, g))
    scale = np.sqrt(x_spread / g_spread)
    # A gradient that never changes, as under a flat or an exponential density, says nothing about the scale.
    scale = np.where(scale < np.inf, scale, x_spread / np.sqrt(len(x)))
    if walled:  # Nor does a gradient see an edge beyond which the density is zero.
        scale = np.minimum(scale, x_spread / np.sqrt(len(x)))
    scale = np.clip(np.where(scale > 0, scale, old_scale), SMALLEST_SCALE, LARGEST_SCALE)
    products = x_spread * g_spread / len(x)
    plain = MetricFit(Metric.diagonal(scale), float(products.mean()) - 1)
    dimension, trained = len(scale), int((1 - HELD_OUT_SHARE) * len(x))
    if min(searched, dimension) < 2 or (walled and not keep_all) or len(x) - trained < 4:
        return plain
    x /= scale
    g *= scale
    try:
        with _one_blas_thread(x.size * dimension):
            directions = _fisher_directions(x[:trained], g[:trained], searched)
            x_along, g_along = x[trained:] @ directions.T, g[trained:] @ directions.T
    except np.linalg.LinAlgError:
        return plain
    x_variance, g_variance = (np.einsum("ij,ij->j", along, along) / len(along) for along in (x_along, g_along))
    variances = np.sqrt(x_variance / g_variance)
    if not np.isfinite(np.log(variances).sum()):
        return plain
    order = np.argsort(-np.abs(np.log(variances)))
    whitened = np.sqrt(x_variance * g_variance)[order]
    others = dimension - len(order)
    typical = np.sort(whitened)[len(order) // 2]

    def power_sums(raw: NDArray, power: int) -> NDArray:
        """Over all directions, when the first 0, 1, 2, ... are whitened."""
        sums = np.zeros(len(order) + 1)
        sums[:-1] = np.cumsum(raw[order[::-1]] ** power)[::-1]
        sums[1:] += np.cumsum(whitened**power)
        return sums + others * typical**power

    # Energy errors add as the fourth power of the frequencies, and the widest directions set a trajectory's length.
    steps = power_sums(g_variance, 2) ** (1 / 4) * power_sums(x_variance, 4) ** (1 / 8)
    ranks = np.arange(len(steps))
    costs = steps * (step_cost + np.minimum(_low_rank_nanoseconds(dimension, ranks), _dense_nanoseconds(dimension)))
    rank = len(order) if keep_all else int(np.argmin(costs))
    roughness = (whitened.sum() + others * typical) / dimension - 1
    if not keep_all and not costs[0] > LEAST_GAIN * costs[rank]:
        return plain
    return MetricFit(Metric.along(scale, directions[order[:rank]], variances[order[:rank]]), float(roughness))


def _one_blas_thread(work: int) -> AbstractContextManager:
    """Sums split among threads would not repeat bit for bit, and idle threads spin. Small products are never split."""
    return _thread_pools().limit(limits=1, user_api="blas") if work > SPLIT_PRODUCT else nullcontext()


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _centred(draws: NDArray) -> NDArray:
    """Rows in order of time, each less its chain's mean, so that chains in different modes agree on the scales."""
    return (draws - draws.mean(axis=1, keepdims=True)).transpose(1, 0, 2).reshape(-1, draws.shape[2])


def _fisher_directions(x: NDArray, g: NDArray, searched: int) -> NDArray:
    """Rows that are eigenvectors of the M for which M cov(g) M = cov(x), within the most promising subspace."""
    basis = None
    if min(searched, len(x) - 4) < x.shape[1]:
        half = max(1, min(searched, len(x) // 2) // 2)
        basis = np.linalg.qr(np.hstack([_leading_axes(x, half), _leading_axes(g, half)]))[0]
        x, g = x @ basis, g @ basis
    x_scatter, g_scatter = x.T @ x, g.T @ g
    ridge = RIDGE * np.eye(len(x_scatter))
    root = np.linalg.cholesky(g_scatter + ridge * g_scatter.trace() / len(ridge))
    values, vectors = np.linalg.eigh(root.T @ (x_scatter + ridge * x_scatter.trace() / len(ridge)) @ root)
    half_solution = np.linalg.solve(root.T, vectors * np.abs(values) ** 0.25)
    directions = np.linalg.eigh(half_solution @ half_solution.T)[1]
    return (directions if basis is None else basis @ directions).T


def _leading_axes(rows: NDArray, count: int) -> NDArray:
    """Columns that roughly span the first principal axes, by subspace iteration from evenly spaced rows."""
    axes = rows[np.linspace(0, len(rows) - 1, count).astype(int)].T
    for _ in range(2):
        axes = rows.T @ (rows @ np.linalg.qr(axes)[0])
    return axes
