"""The search for mass that a grid has passed over: narrow peaks between its nodes, and peaks beyond its ends."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations, product

import numpy as np
from numpy.typing import NDArray

from posterity.errors import Error
from posterity.inference.classic.grid_axes import Axis, Counts, Stretched
from posterity.inference.joint import Joint

SCAN_NANOSECONDS = 5e6
FEWEST_SCANNED, MOST_SCANNED = 301, 8001
PLANE_REACH = 1e4  # In sds of the peak that was found.
MOST_ORIGINS = 5  # Peaks from which to look for more.
FARTHEST_COUNT = 1 << 20
MOST_CLIMBS, MOST_CLIMBING_STEPS = 48, 400
MOST_PEAKS = 12
MOST_CATEGORIES = 16
LEAST_LOG_SHARE = -25.0  # Of the mass. A light peak that lies far out still adds to the sd.
NOTABLE_LOG_SHARE = -7.0  # Of a peak that there is no room for.


@dataclass(frozen=True)
class Spots:
    """Each row is a point, with reals on their axes' lines, and a length along each axis."""

    places: NDArray
    steps: NDArray

    def __getitem__(self, rows: list[int]) -> "Spots":
        return Spots(self.places[rows], self.steps[rows])


def _joined(parts: Sequence[Spots]) -> Spots:
    return Spots(np.concatenate([one.places for one in parts]), np.concatenate([one.steps for one in parts]))


class Landscape:
    """The log density, with each real unknown mapped to the whole line."""

    def __init__(self, joint: Joint, axes: Sequence[Axis]):
        self.joint, self.axes = joint, axes
        self.reals = {at: axis for at, axis in enumerate(axes) if isinstance(axis, Stretched)}
        self.scanned = int(np.clip(SCAN_NANOSECONDS / max(joint.cost, 1), FEWEST_SCANNED, MOST_SCANNED))

    def heights(self, places: NDArray) -> NDArray:
        positions, log_slopes = places.copy(), np.zeros(len(places))
        for at, axis in self.reals.items():
            z = places[:, at]
            positions[:, at] = axis.unknown(z)
            log_slopes += np.where((axis.limits[0] <= z) & (z <= axis.limits[1]), axis.log_slopes(z), -np.inf)
        return np.nan_to_num(self.joint.values(positions) + log_slopes, nan=-np.inf, neginf=-np.inf)

    def along(self, place: NDArray, at: int, values: NDArray) -> tuple[NDArray, NDArray]:
        places = np.tile(place, (len(values), 1))
        places[:, at] = values
        return places, self.heights(places)

    def climbed(self, starts: Spots) -> tuple[Spots, NDArray]:
        """Compass search from all starts at once. Each step ends near one sd, which gives the log masses."""
        places, steps, heights = starts.places.copy(), starts.steps.copy(), self.heights(starts.places)
        moving = np.arange(len(places))
        for _ in range(MOST_CLIMBING_STEPS):
            changed = np.zeros(len(moving), bool)
            for at in self.reals:
                shift = np.eye(len(self.axes))[at] * steps[moving]
                up, down = self.heights(np.concatenate([places[moving] + shift, places[moving] - shift])).reshape(2, -1)
                rise = np.maximum(up, down) - heights[moving]
                better, steep = rise > 1e-2, rise < -0.5
                places[moving] += (better * np.where(up > down, 1, -1))[:, None] * shift
                heights[moving] = np.where(better, np.maximum(up, down), heights[moving])
                steps[moving, at] *= np.select([better, steep], [1.5, 0.5], 1.0)
                changed |= better | steep
            if not (moving := moving[changed]).size:
                break
        return Spots(places, steps), heights + np.log(2.5 * steps[:, list(self.reals)]).sum(axis=1)


def _line(axis: Axis) -> NDArray:
    return axis.line if isinstance(axis, Stretched) else axis.nodes


def _cells(axes: Sequence[Axis], indices: Sequence[NDArray]) -> Spots:
    gaps = [np.gradient(axis.line) if isinstance(axis, Stretched) else np.zeros(len(axis.nodes)) for axis in axes]
    places = [_line(axis)[index] for axis, index in zip(axes, indices, strict=True)]
    steps = [gap[index] for gap, index in zip(gaps, indices, strict=True)]
    return Spots(np.column_stack(places), np.column_stack(steps))


def summits_of(heights: NDArray, along: Sequence[int]) -> tuple[NDArray, ...]:
    """The indices of the highest of the elements that stand above their neighbours."""
    summit = np.isfinite(heights)
    for at in along:
        rises = np.diff(heights, axis=at, prepend=-np.inf, append=-np.inf)
        summit &= (np.delete(rises, -1, at) > 0) & (np.delete(rises, 0, at) <= 0)
    found = np.flatnonzero(summit)
    return np.unravel_index(found[np.argsort(-heights.ravel()[found])[:MOST_CLIMBS]], heights.shape)


def first_summits(axes: Sequence[Axis], log_weights: NDArray) -> Spots:
    """Of the first pass, which spans every axis. A peak shows there however little weight its nodes caught."""
    return _cells(axes, summits_of(log_weights, [at for at, axis in enumerate(axes) if isinstance(axis, Stretched)]))


def _scans(landscape: Landscape, top: Spots) -> list[Spots]:
    """The summits on fine lines through the top: with nodes crowded round it, and round the origin."""
    found = []
    for (at, axis), near in product(landscape.reals.items(), (True, False)):
        centre, scale = (top.places[0, at], top.steps[0, at]) if near else (0.0, 1.0)
        line = Stretched(axis.lower, axis.upper, landscape.scanned, centre, scale).line
        places, heights = landscape.along(top.places[0], at, line)
        (summits,) = summits_of(heights, [0])
        steps = np.tile(top.steps, (len(summits), 1))
        steps[:, at] = np.gradient(line)[summits]
        found.append(Spots(places[summits], steps))
    return found


def _planes(landscape: Landscape, top: Spots) -> list[Spots]:
    """The summits on planes through the top, for peaks that lie along no axis. These reach less far than lines."""
    found, count = [], math.isqrt(4 * landscape.scanned)
    offsets = np.sinh(np.linspace(-1, 1, count) * np.arcsinh(PLANE_REACH))
    for pair in combinations(landscape.reals, 2):
        lines = [top.places[0, at] + top.steps[0, at] * offsets for at in pair]
        places = np.tile(top.places, (count, count, 1))
        places[..., pair] = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)
        summits = summits_of(landscape.heights(places.reshape(count**2, -1)).reshape(count, count), [0, 1])
        steps = np.tile(top.steps, (len(summits[0]), 1))
        steps[:, pair] = np.column_stack([np.gradient(line)[at] for line, at in zip(lines, summits, strict=True)])
        found.append(Spots(places[summits], steps))
    return found


def _longer(landscape: Landscape, top: Spots, at: int, axis: Counts) -> Counts:
    reach = np.unique(np.geomspace(1, FARTHEST_COUNT, landscape.scanned // 4).round())
    values = np.concatenate([axis.nodes[0] - reach, axis.nodes[-1] + reach])
    values = values[(axis.lower <= values) & (values <= axis.upper)]
    starts = [top.places[0]]
    for other, listed in enumerate(landscape.axes):  # In another category, the count may lie elsewhere.
        if not listed.is_open and len(listed.nodes) <= MOST_CATEGORIES:
            starts += list(landscape.along(top.places[0], other, listed.nodes)[0])
    try:
        heights = np.max([landscape.along(start, at, values)[1] for start in starts], axis=0)
    except Error:  # As when the count is an index, into a table that is long enough for all of its mass.
        return axis
    heavy = values[heights > landscape.heights(top.places)[0] + LEAST_LOG_SHARE]
    ends = np.concatenate([axis.nodes[[0, -1]], heavy])
    return replace(axis, nodes=np.arange(ends.min(), ends.max() + 1)) if heavy.size else axis


def with_missed_peaks(
    joint: Joint, axes: Sequence[Axis], weights: NDArray, log_mass: float, first: Spots
) -> tuple[list[Axis], bool]:
    """Axes that hold all the peaks that were found, and whether there were too many. Unchanged ones are the same."""
    landscape = Landscape(joint, axes)
    top = _cells(axes, np.unravel_index([weights.argmax()], weights.shape))
    wider = [
        _longer(landscape, top, at, axis) if isinstance(axis, Counts) and axis.is_open else axis
        for at, axis in enumerate(axes)
    ]
    if not landscape.reals:
        return wider, False
    sds = np.array([[axis.scale / 2 if isinstance(axis, Stretched) else 0 for axis in axes]])
    origin = replace(top, steps=sds)
    starts = _joined([top, first, *_scans(landscape, origin), *_planes(landscape, origin)])
    if (abs(starts.places - top.places) <= 2 * (starts.steps + top.steps)).all():
        return wider, False
    peaks, log_masses = landscape.climbed(starts)
    distinct = _distinct(landscape, peaks, log_masses, log_mass)
    if len(distinct) > 1 and len(landscape.reals) > 1:
        around = [look(landscape, peaks[[at]]) for at in distinct[:MOST_ORIGINS] for look in (_scans, _planes)]
        peaks, log_masses = landscape.climbed(_joined([peaks[[0, *distinct]], *chain(*around)]))
        distinct = _distinct(landscape, peaks, log_masses, log_mass)
    if len(distinct) > 1 or (distinct and log_masses[distinct[0]] > log_masses[0] - LEAST_LOG_SHARE):
        for at, axis in landscape.reals.items():
            chosen = distinct[:MOST_PEAKS]
            wider[at] = axis.anchored(peaks.places[chosen, at], peaks.steps[chosen, at])
    return wider, len(distinct) > MOST_PEAKS and log_masses[distinct[MOST_PEAKS]] > log_masses.max() + NOTABLE_LOG_SHARE


def _distinct(landscape: Landscape, peaks: Spots, log_masses: NDArray, log_total: float) -> list[int]:
    """Those that matter, heaviest first. Climbs that stopped on one hill or ridge have no valley between them."""
    heavy = np.flatnonzero(log_masses > max(log_total, log_masses.max()) + LEAST_LOG_SHARE)
    shares = np.array([0.02, 0.13, 0.31, 0.5, 0.69, 0.87])[:, None]
    kept: list[int] = []
    is_real = np.isin(np.arange(len(landscape.axes)), list(landscape.reals))
    for peak in heavy[np.argsort(-log_masses[heavy])].tolist():
        place = peaks.places[peak]
        paths = [np.where(is_real, shares * place + (1 - shares) * peaks.places[other], place) for other in kept]
        heights = landscape.heights(np.concatenate([*paths, place[None]]))
        if (heights[:-1].reshape(-1, len(shares)).min(axis=1) < heights[-1] - 3).all():
            kept.append(peak)
    return kept
