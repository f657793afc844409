"""`--sampler grid`, and what its options mean."""

import math
import time
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.api.classic.solved import SolvedFit, solved_fit
from posterity.api.problem import Problem
from posterity.api.settings import Settings
from posterity.api.study import Method, Study, coordinates_for
from posterity.errors import PosterityWarning, UsageError
from posterity.inference.classic.grid import BINS, MOST_NODES, MOST_REALS, Grid, solve_on_grid
from posterity.inference.classic.grid_axes import Axis, Counts, Points, Stretched
from posterity.inference.coordinates import Coordinates
from posterity.inference.joint import Joint

MASSES = ("cdf", "points")
Range = tuple[float, float]


def solve(problem: Problem, settings: Settings) -> SolvedFit:
    started = time.perf_counter()
    return solved_fit(Study.of(problem, grid_method(problem, settings), settings.seed), settings, started)


def grid_method(problem: Problem, settings: Settings) -> Method:
    coordinates = coordinates_for(problem, settings.seed)
    chosen, weights = _chosen(settings.grid, coordinates), _weights(settings.weights)
    masses, bins = settings.masses or ("cdf" if weights is None else "points"), settings.bins
    if masses not in MASSES or (weights is not None and masses == "cdf"):
        raise UsageError(f"masses is cdf or points, and points with weights, but is {masses!r}")
    axes = [_axis(coordinates, place, chosen.get(place)) for place in range(len(coordinates))]
    reals = [place for place, axis in enumerate(axes) if isinstance(axis, Stretched)]
    if len(reals) > MOST_REALS or len(axes) > 32 or (coordinates.rows > 1).any():
        tied = (coordinates.rows > 1).any()
        cause = "some unknowns constrain each other" if tied else f"it has {len(axes):,}, {len(reals):,} of them real"
        raise UsageError(f"a grid takes up to {MOST_REALS} free real unknowns", cause=cause, fix="leave --sampler out")
    if bins is None:
        bins = len(weights) if weights is not None and reals else BINS[len(reals)]
    elif isinstance(bins, bool) or not isinstance(bins, Integral) or bins < 1:
        raise UsageError(f"bins must be a whole number from 1, but is {bins!r}")
    elif int(bins) ** len(reals) > MOST_NODES:
        raise UsageError(f"{bins:,} bins along each unknown make more than {MOST_NODES:,} cells")
    ranges = {place: span for place, span in chosen.items() if isinstance(span, tuple) and place in reals}

    def integrated(joint: Joint) -> Grid:
        grid = solve_on_grid(joint, coordinates, axes)
        grid.bins, grid.ranges = bins, ranges
        return grid

    if masses == "cdf":
        return Method("grid", integrated, coordinates)
    bounded = {place: (coordinates.lower[place], coordinates.upper[place]) for place in reals}
    ranges = {place: span for place, span in bounded.items() if math.isfinite(span[1] - span[0])} | ranges
    if open_ended := [place for place in reals if place not in ranges]:
        if weights is not None:
            label = coordinates.labels[open_ended[0]]
            raise UsageError(
                f"weights need the values of {label}", fix=f"add --grid {label}=LOW:HIGH or a list of values"
            )
        found = Study.of(problem, Method("grid", integrated, coordinates), settings.seed).posterior
        ranges |= {place: found.marginals[place].span() for place in open_ended}  # type: ignore[union-attr]
    points = [_midpoints(*ranges[place], bins) if place in reals else axis for place, axis in enumerate(axes)]
    log_prior = 0.0 if weights is None else _log_weights(weights, points)

    def at_points(joint: Joint) -> Grid:
        grid = solve_on_grid(joint, coordinates, points, log_prior)
        grid.doubts += [doubt for place in reals if weights is None and (doubt := _coarse(grid, place))]
        return grid

    return Method("grid", at_points, coordinates, own_prior=weights is not None)


def _axis(coordinates: Coordinates, place: int, given: Range | NDArray | None) -> Axis:
    label = coordinates.labels[place]
    lower = np.nan_to_num(coordinates.lower[place], nan=-np.inf, neginf=-np.inf)
    upper = np.nan_to_num(coordinates.upper[place], nan=np.inf, posinf=np.inf)
    if given is not None and not (lower <= np.min(given) and np.max(given) <= upper):
        raise UsageError(f"the grid of {label} goes past its bounds, {lower:g} and {upper:g}")
    if coordinates.integer[place] and given is not None and (np.asarray(given) % 1).any():
        raise UsageError(f"{label} takes whole numbers, and so must its grid")
    if isinstance(given, np.ndarray):
        return Points(given)
    if not coordinates.integer[place]:
        return Stretched(lower, upper, 0)
    lower, upper = given or (lower, upper)
    if MOST_NODES < upper - lower < math.inf:
        raise UsageError(f"{label} has too many values for a grid", fix=f"narrow it with --grid {label}=LOW:HIGH")
    return Counts.between(lower, upper)


def _midpoints(low: float, high: float, bins: int) -> Points:
    return Points(low + (high - low) * (np.arange(bins) + 0.5) / bins, (high - low) / bins)


def _coarse(grid: Grid, place: int) -> PosterityWarning | None:
    label, marginal = grid.coordinates.labels[place], grid.marginals[place]
    nodes, width = marginal.axis.nodes, getattr(marginal.axis, "width", 0)
    bounds = np.array([grid.coordinates.lower[place], grid.coordinates.upper[place]])
    cut = ~(abs(nodes[[0, -1]] - bounds) < width) & (marginal.weights[[0, -1]] * len(nodes) > 0.05)
    if cut.any():
        return PosterityWarning(
            "grid", f"The grid ends where {label} still has mass. Widen it with --grid {label}=LOW:HIGH."
        )
    if marginal.weights.max() > 0.8:
        return PosterityWarning(
            "grid", f"One bin holds most of {label}, so its figures are rough. Use --masses cdf, or more --bins."
        )
    return None


def _numbers(given: Any, what: str, separator: str = ",") -> NDArray:
    try:
        numbers = np.array(given.split(separator) if isinstance(given, str) else given, float, ndmin=1)
    except (TypeError, ValueError):
        numbers = np.array([np.nan])
    if not numbers.size or not np.isfinite(numbers).all():
        raise UsageError(f"{what} must be finite numbers, as in 0.2{separator}0.8, but are {given!r:.80}")
    return numbers


def _weights(given: Any) -> NDArray | None:
    weights = None if given is None else _numbers(given, "the weights")
    if weights is not None and (weights.min() < 0 or not weights.any()):
        raise UsageError("the weights must not be negative, nor all zero")
    return weights


def _log_weights(weights: NDArray, axes: list[Axis]) -> NDArray:
    shape = [len(axis.nodes) for axis in axes]
    if weights.size != math.prod(shape) or (weights.ndim > 1 and list(weights.shape) != shape):
        raise UsageError(f"there are {weights.size:,} weights for a grid of {' by '.join(map(str, shape))} values")
    with np.errstate(divide="ignore"):
        return np.log(weights).reshape(shape)


def _chosen(grid: Any, coordinates: Coordinates) -> dict[int, Range | NDArray]:
    """A pair is a range, as is the text `0:1`. A list, an array or `0.2,0.5` gives values."""
    texts = [grid] if isinstance(grid, str) else grid
    if isinstance(texts, list | tuple) and all(isinstance(text, str) for text in texts):
        pairs = [(name.strip() or None, spec) for name, _, spec in (text.rpartition("=") for text in texts)]
    else:
        pairs = list(grid.items()) if isinstance(grid, Mapping) else [] if grid is None else [(None, grid)]
    chosen: dict[int, Range | NDArray] = {}
    for name, spec in pairs:
        if name is None and len(coordinates) != 1:
            raise UsageError("a grid must name its unknown, as in --grid theta=0:1")
        place = coordinates.place_of(name)
        is_range = ":" in spec if isinstance(spec, str) else isinstance(spec, tuple) and len(spec) == 2
        numbers = _numbers(spec, f"the values of {coordinates.labels[place]}", ":" if is_range else ",")
        if numbers.ndim > 1 or (is_range and (len(numbers) != 2 or numbers[0] >= numbers[1])):
            raise UsageError(
                f"a grid is a range LOW:HIGH or a list of values, not {spec!r:.80}", fix="--bins divides a range"
            )
        if len(np.unique(numbers)) < len(numbers):
            raise UsageError(
                f"a value of {coordinates.labels[place]} is in the grid twice", fix="use --weights instead"
            )
        chosen[place] = (numbers[0], numbers[1]) if is_range else numbers
    return chosen
