"""A posterior as weights on a grid: whole numbers, the user's values, or nodes that integrate real unknowns."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.errors import PosterityWarning, UsageError
from posterity.inference.classic.grid_axes import Axis, Points, Stretched
from posterity.inference.classic.grid_peaks import first_summits, with_missed_peaks
from posterity.inference.classic.marginals import (
    PROBABILITY,
    Figures,
    fine_nodes,
    smooth_hdi,
    weighted_hdi,
    weighted_moments,
)
from posterity.inference.coordinates import Coordinates
from posterity.inference.joint import Joint

MOST_NODES = 1 << 22
PIECE_NODES = 1 << 15
MOST_REALS = 4
# By the number of real unknowns: the nodes along each while the mass is sought, then at first, and the bins shown.
SEARCH_NODES = {1: 2001, 2: 61, 3: 31, 4: 21}
FIRST_NODES = {1: 2001, 2: 161, 3: 51, 4: 25}
BINS = {0: 0, 1: 100, 2: 40, 3: 16, 4: 8}
MOST_PASSES = 60
# How far the masses may move when every other node is left out. Their own error is far smaller.
WANTED_CHANGE, DOUBTFUL_CHANGE = 1e-4, 2e-2
MOST_JSON_CELLS = 10_000
TABLE_POINTS = 60_001  # Of a marginal's CDF.


@dataclass(frozen=True, eq=False)
class GridMarginal:
    """The distribution of one unknown of a grid."""

    axis: Axis
    weights: NDArray

    @cached_property
    def _table(self) -> tuple[NDArray, NDArray]:
        if isinstance(self.axis, Points):
            order = np.argsort(self.axis.nodes)
            return self.axis.nodes[order], np.cumsum(self.weights[order])
        places = np.linspace(0, self.axis.count - 1, max(TABLE_POINTS, self.axis.count))
        return self.axis.at(places), np.maximum.accumulate(np.clip(self.axis.below(self.weights, places), 0, 1))

    def cdf(self, x: Any) -> Any:
        values, below = self._table
        if isinstance(self.axis, Points):
            return np.append(0, below)[np.searchsorted(values, x, side="right")]
        return np.interp(x, values, below)

    def quantile(self, probability: Any) -> Any:
        values, below = self._table
        if isinstance(self.axis, Points):
            return values[np.minimum(np.searchsorted(below, probability), len(values) - 1)]
        return np.interp(probability, below, values)

    def pdf(self, x: Any) -> Any:
        """For an unknown with listed values, the probability of each."""
        if isinstance(self.axis, Points):
            return np.isclose(np.asarray(x)[..., None], self.axis.nodes, rtol=1e-12, atol=0) @ self.weights
        return np.interp(x, self.axis.nodes, self.weights * np.exp(-self.axis.log_volumes), left=0, right=0)

    @np.errstate(all="ignore")
    def moments(self) -> tuple[float, float]:
        """NaN for one that the far tails still add to, as with a Cauchy distribution."""
        held = self.weights > 0
        mean, sd = weighted_moments(self.axis.nodes[held], self.weights[held])
        if isinstance(self.axis, Points):
            return mean, sd
        distances, below = abs(self.axis.nodes - self.quantile(0.5))[held], np.cumsum(self.weights[held])
        far = (below < 1e-9) | (below - self.weights[held] > 1 - 1e-9)
        shares = [self.weights[held][far] @ distances[far] ** k / (self.weights[held] @ distances**k) for k in (1, 2)]
        return mean if shares[0] < 0.01 else math.nan, sd if shares[1] < 0.01 else math.nan

    def hdi(self, probability: float = PROBABILITY) -> tuple[float, float]:
        if isinstance(self.axis, Points):
            return weighted_hdi(self.axis.nodes, self.weights, probability)
        return smooth_hdi(self.quantile, probability)

    def span(self) -> tuple[float, float]:
        """A range to show: the bounds if the mass fills a fair part of them, and else where the mass is."""
        assert isinstance(self.axis, Stretched)
        first, low, high, last = self.quantile([1e-6, 0.025, 0.975, 1 - 1e-6])
        first, last = max(first, low - 3 * (high - low)), min(last, high + 3 * (high - low))
        reach = 2 * (last - first)
        lower, upper = self.axis.lower, self.axis.upper
        if upper - lower < 2 * reach:
            return lower, upper
        return lower if first - lower < reach / 10 else first, upper if upper - last < reach / 10 else last


class Grid:
    """`masses` has one axis for each unknown, along which `values` has its values or the midpoints of its bins.

    `log_mass` is the log of the integral of the density that it was found from.
    """

    def __init__(self, coordinates: Coordinates, axes: Sequence[Axis], log_weights: NDArray, joint: Joint):
        self.coordinates, self.axes, self.joint = coordinates, list(axes), joint
        top = log_weights.max()
        self.weights = np.exp(log_weights - top) if top > -np.inf else np.zeros(log_weights.shape)
        self.log_mass = float(top + np.log(self.weights.sum())) if top > -np.inf else -math.inf
        self.weights = self.weights / (self.weights.sum() or 1)
        self.doubts: list[PosterityWarning] = []
        self.bins: int | None = None
        self.ranges: dict[int, tuple[float, float]] = {}

    @cached_property
    def marginals(self) -> list[GridMarginal]:
        others = [tuple(other for other in range(len(self.axes)) if other != at) for at in range(len(self.axes))]
        return [GridMarginal(axis, self.weights.sum(axis=rest)) for axis, rest in zip(self.axes, others, strict=True)]

    def marginal(self, label: str | None = None) -> GridMarginal:
        return self.marginals[self.coordinates.place_of(label)]

    @cached_property
    def edges(self) -> dict[str, NDArray]:
        """Of the bins of each real unknown whose masses are differences of the CDF."""
        reals = [at for at, axis in enumerate(self.axes) if isinstance(axis, Stretched)]
        spans = {at: self.ranges.get(at) or self.marginals[at].span() for at in reals}
        bins = self.bins or BINS[len(reals)]
        return {self.coordinates.labels[at]: np.linspace(*span, bins + 1) for at, span in spans.items()}

    @property
    def values(self) -> dict[str, NDArray]:
        middles = {label: (edges[1:] + edges[:-1]) / 2 for label, edges in self.edges.items()}
        return {
            label: middles.get(label, axis.nodes)
            for label, axis in zip(self.coordinates.labels, self.axes, strict=True)
        }

    @cached_property
    def masses(self) -> NDArray:
        masses = self.weights
        for at, (label, axis) in enumerate(zip(self.coordinates.labels, self.axes, strict=True)):
            if isinstance(axis, Stretched):
                below = axis.below(np.moveaxis(masses, at, 0), axis.places_of(self.edges[label]))
                masses = np.moveaxis(np.diff(below, axis=0), 0, at)
        return np.maximum(masses, 0)

    @cached_property
    def figures(self) -> Figures:
        figures = np.reshape([[*marginal.moments(), *marginal.hdi()] for marginal in self.marginals], (-1, 4)).T
        return figures[0], figures[1], figures[2], figures[3]

    def draw(self, count: int, generator: np.random.Generator) -> NDArray:
        cells = generator.choice(self.weights.size, count, p=self.weights.ravel())
        positions = _positions(self.axes, cells)
        moved = positions.copy()
        for at, axis in enumerate(self.axes):
            if isinstance(axis, Stretched):
                moved[:, at] = axis.at(
                    np.unravel_index(cells, self.weights.shape)[at] + generator.uniform(-0.5, 0.5, count)
                )
        return np.where((self.joint.values(moved) > -np.inf)[:, None], moved, positions)

    def nodes(self, most: int) -> tuple[NDArray, NDArray] | None:
        """Weighted positions that integrate any function of the unknowns, a step too."""
        if all(isinstance(axis, Points) for axis in self.axes):
            cells = np.flatnonzero(self.weights > 1e-18)
            return (_positions(self.axes, cells), self.weights.ravel()[cells]) if len(cells) <= 8 * most else None
        if len(self.axes) > 1:
            return None
        values, weights = fine_nodes(self.marginals[0].quantile, most)
        return values[:, None], weights

    def __repr__(self) -> str:
        sizes = " by ".join(f"{len(values):,}" for values in self.values.values())
        cells = f"{sizes or 1} {'bins' if self.edges else 'values'}"
        return f"the probabilities of {cells} of {', '.join(self.values) or 'nothing'}"

    def to_json(self) -> dict[str, Any]:
        fits = math.prod(map(len, self.values.values())) <= MOST_JSON_CELLS
        return {"grid": {"values": self.values, "masses": self.masses if fits else None}}


def _positions(axes: Sequence[Axis], cells: NDArray) -> NDArray:
    if not axes:
        return np.empty((len(cells), 0))
    indices = np.unravel_index(cells, [len(axis.nodes) for axis in axes])
    return np.column_stack([axis.nodes[index] for axis, index in zip(axes, indices, strict=True)])


def node_count(axes: Sequence[Axis]) -> int:
    return math.prod(axis.count if isinstance(axis, Stretched) else len(axis.nodes) for axis in axes)


def _log_weights(joint: Joint, axes: Sequence[Axis], log_prior: Any) -> NDArray:
    count = node_count(axes)
    if count > MOST_NODES:
        cause = f"it would have {count:,} points, and the limit is {MOST_NODES:,}"
        raise UsageError("the grid is too large", cause=cause, fix="narrow it with --grid, or leave --sampler out")
    pieces = (np.arange(first, min(first + PIECE_NODES, count)) for first in range(0, count, PIECE_NODES))
    log_weights = np.concatenate([joint.values(_positions(axes, cells)) for cells in pieces])
    log_weights = log_weights.reshape([len(axis.nodes) for axis in axes]) + log_prior
    for at, axis in enumerate(axes):
        log_weights += axis.log_volumes.reshape(-1, *[1] * (len(axes) - at - 1))
    return log_weights


def _with_counts(axes: Sequence[Axis], count: Callable[[int], int]) -> list[Axis]:
    return [replace(axis, count=count(axis.count)) if isinstance(axis, Stretched) else axis for axis in axes]


@np.errstate(all="ignore")
def solve_on_grid(joint: Joint, coordinates: Coordinates, axes: Sequence[Axis], log_prior: Any = 0.0) -> Grid:
    """`log_prior` is added to the density at each node, where the axes all list their values."""
    reals = sum(isinstance(axis, Stretched) for axis in axes)

    def settled(axes: Sequence[Axis], log_weights: NDArray | None = None) -> Grid:
        for _ in range(MOST_PASSES):
            log_weights = _log_weights(joint, axes, log_prior) if log_weights is None else log_weights
            grid, log_weights = Grid(coordinates, axes, log_weights, joint), None
            better = [marginal.axis.refitted(marginal.weights) for marginal in grid.marginals]
            if not any(better) or (grid.log_mass == -math.inf and node_count(axes) > MOST_NODES / 4):
                break
            axes = [new or old for new, old in zip(better, axes, strict=True)]
        return grid

    # Many discrete values leave as little room as another real unknown does.
    crowd = min(reals + (node_count(_with_counts(axes, lambda _: 1)) > 30), MOST_REALS)
    axes = _with_counts(axes, lambda _: SEARCH_NODES[crowd])
    overview = _log_weights(joint, axes, log_prior)
    grid, rugged = settled(axes, overview), False
    if crowd > 1 and node_count(finer := _with_counts(grid.axes, lambda _: FIRST_NODES[crowd])) <= MOST_NODES:
        grid = settled(finer)
    if grid.log_mass > -math.inf and any(axis.is_open for axis in axes):
        wider, rugged = with_missed_peaks(joint, grid.axes, grid.weights, grid.log_mass, first_summits(axes, overview))
        if wider != grid.axes:
            grid = settled(wider)
    while reals and (change := _change(grid)) > WANTED_CHANGE:
        finer = _with_counts(grid.axes, lambda count: 2 * count - 1)
        if node_count(finer) > (MOST_NODES if change > DOUBTFUL_CHANGE else MOST_NODES / 16):
            break
        grid = settled(finer)
    _check(grid, math.inf if rugged else change if reals else 0)
    return grid


def _change(grid: Grid) -> float:
    """How far the masses move when every other node of the real unknowns is left out."""
    if grid.log_mass == -math.inf:
        return math.inf
    change = 0.0
    for at, marginal in enumerate(grid.marginals):
        if isinstance(marginal.axis, Stretched):
            odd = np.moveaxis(grid.weights, at, 0)[1::2].sum(axis=0)
            even = np.moveaxis(grid.weights, at, 0)[::2].sum(axis=0)
            # A jump may fall so that both halves agree, but it shows in the high differences.
            jumps = abs(np.diff(marginal.weights, 8)).sum() / 2**7
            change = max(change, abs(odd - even).sum(), jumps, 4 * marginal.weights.max() - 0.8)
    return change


def _check(grid: Grid, change: float) -> None:
    labels = grid.coordinates.labels
    if grid.log_mass == -math.inf:
        middle = np.array([axis.nodes[len(axis.nodes) // 2] for axis in grid.axes])
        reason = grid.joint.explain(middle)
        raise type(reason)(
            f"no point of the grid has any probability: {reason.message}", reason.span, reason.cause, reason.fix
        )
    for label, marginal in zip(labels, grid.marginals, strict=True):
        if marginal.axis.open_weight(marginal.weights) > 1e-3:
            ridge = ", or lies along a narrow ridge, as with a covariate that is not centred" * (len(labels) > 1)
            cause = f"the distribution is improper, or reaches further or nearer a bound than numbers can{ridge}"
            fix = f"give {label} a narrower prior, or leave --sampler out"
            raise UsageError(f"no grid holds all of the mass of {label}", cause=cause, fix=fix)
    if change > DOUBTFUL_CHANGE:
        message = (
            f"The grid is too coarse for the shape of this posterior of {', '.join(labels)}, so its figures are rough."
        )
        grid.doubts.append(PosterityWarning("not_converged", f"{message} Leave --sampler out to have it sampled."))
