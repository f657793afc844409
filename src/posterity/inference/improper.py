"""Finds the unknowns in which a posterior has infinite mass, by following it far beyond the draws."""

import math

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.target import Target
from posterity.errors import PosterityWarning
from posterity.inference.chains import Chains
from posterity.inference.convergence import rough_rhat
from posterity.inference.sampler import Sampler, random_stream
from posterity.inference.shape import coordinate_labels
from posterity.inference.starts import find_start
from posterity.wording import FEW, listed

# With no end to its mass, a coordinate drifts further out than this.
SUSPECT_RANGE = 10.0
MOST_SUSPECTS = 4
UNMIXED_RHAT = 1.02
ROUNDED_RANGE = 1e10  # So far out, rounding can end a ridge, and the chains may seem to mix along it.
# Never suspects. Their coordinates trade mass among tiny elements, which leaves a sparse but proper Dirichlet level.
SIMPLEXES = ("simplex", "row_stochastic_matrix", "column_stochastic_matrix")

# A log scale overflows a little beyond 700, or 350 if it is squared, and a chain can go no further.
OVERFLOW_START, OVERFLOW_END = 100.0, 750.0
OVERFLOW_SIZES = (40.0, 90.0, 170.0, 340.0, 700.0)

# Where the marginal density is estimated: in a coordinate's scales, or in its own units if it is a log scale.
DISTANCES = (1e1, 1e2, 1e4, 1e6, 1e8, 1e11)
LOG_DISTANCES = (2.0, 4.0, 8.0, 12.0, 24.0)
BEYOND = 40.0
ESTIMATE_NOISE = 1.0
GREAT_GAIN = 9.0  # Room that grows as the scale does gains 12 between the last two distances.
FALLEN_AWAY = 20.0
ITERATIONS = 200


class Propriety:
    """Tests a sampler's target in the coordinates where its draws give cause."""

    def __init__(self, sampler: Sampler):
        self.sampler = sampler
        self._marginal_verdicts: dict[tuple[Target, int, float], bool] = {}

    def doubt(self, positions: NDArray) -> PosterityWarning | None:
        target = self.sampler.target
        spaced = positions[:, :: 1 + positions.shape[1] // 250]
        points = spaced.reshape(-1, positions.shape[2])
        free = points[:, : target.dimension]
        ranges = np.where(target.bounded, np.abs(free).max(axis=0), np.ptp(free, axis=0))
        for each in target.coordinates:
            if not each.held and each.constraint in SIMPLEXES:
                ranges[each.offset : each.offset + each.size] = 0
        least = max(SUSPECT_RANGE, ranges.max() / ROUNDED_RANGE)  # Beside a huge term, the others round away.
        if not (suspects := [int(k) for k in np.argsort(-ranges)[:MOST_SUSPECTS] if ranges[k] > least]):
            return None
        unmixed = [k for k in suspects if ranges[k] > ROUNDED_RANGE or rough_rhat(spaced[:, :, [k]]) > UNMIXED_RHAT]
        if not unmixed and ranges.max() < OVERFLOW_START:
            return None
        farthest = {k: points[np.argmax(np.abs(free[:, k]))] for k in suspects}
        probe = Chains(self.sampler, count=1)
        probe.records["exploring"] = 1
        try:
            found = [k for k in suspects if _endless_alone(probe, farthest[k], k)]
            if not found and not target.held:
                found = [k for k in unmixed if self._marginal_verdict(probe, k, np.sign(farthest[k][k]))]
        finally:
            probe.release()
        if not found:
            return None
        names = listed(coordinate_labels(target, sorted(found)), FEW)
        return PosterityWarning(
            "improper",
            f"The posterior is improper: it has infinite mass far out in {names}, so these figures mean nothing. "
            f"Give {names} a proper prior.",
        )

    def _marginal_verdict(self, probe: Chains, k: int, sign: float) -> bool:
        key = (self.sampler.target, k, sign)
        if key not in self._marginal_verdicts:
            self._marginal_verdicts[key] = _endless_marginal(probe, k, sign)
        return self._marginal_verdicts[key]


def _endless_alone(probe: Chains, point: NDArray, k: int) -> bool:
    """Whether the density falls no faster than 1 / distance as this coordinate alone goes further out."""

    def density_at(multiple: float) -> float:
        moved = point.copy()
        moved[k] *= multiple
        return probe.place(0, moved)

    if probe.sampler.target.bounded[k] and OVERFLOW_START < abs(point[k]) < OVERFLOW_END:
        heights = [density_at(size / abs(point[k])) for size in OVERFLOW_SIZES]
        heights = [height for height in heights if height > -np.inf]
        return len(heights) > 1 and bool(np.diff(heights).min() > -1e-3)
    near = density_at(10)
    return near > density_at(1) - 10 and density_at(1000) > near - math.log(100) - 1e-3


def _endless_marginal(probe: Chains, k: int, sign: float) -> bool:
    """The same for its marginal density: that of the best other values, times the room that they have."""
    target, records = probe.sampler.target, probe.records
    scales = probe.use_own_scales(np.ones(probe.dimension))
    probe.positions[0] = find_start(
        target, probe.entries[0], probe.sampler.settings, 0, random_stream(probe.sampler.settings.seed, 2)
    )
    records["pinned"] = 0
    probe.climb(0, ITERATIONS, 0.01, seek_mass=True)
    home, bounded = probe.positions[0].copy(), target.bounded[k]
    unit = np.zeros(probe.dimension)
    unit[k] = sign if bounded else sign * scales[0, k]
    heading, heights, masses = unit, [], []
    records["pinned"] = k + 1
    for distance in LOG_DISTANCES if bounded else DISTANCES:
        # Straight on from home through the last point, or sideways from that point.
        sideways = probe.positions[0].copy()
        sideways[k] = home[k] + distance * unit[k]
        start = max((home + distance * heading, sideways), key=lambda position: probe.place(0, position))
        if probe.place(0, start) == -np.inf:
            return False
        probe.climb(0, ITERATIONS, 1e-3, seek_mass=False)
        heading = (probe.positions[0] - home) / distance
        stretch = 0 if bounded else math.log(distance)
        heights.append(records["log_density"][0] + stretch)
        masses.append(records["energy"][0] + stretch)
        if not masses[-1] > max(masses) - FALLEN_AWAY:
            return False
    if bounded and heights[-1] > heights[-2] and _falls_further_out(probe, k, BEYOND * sign):
        return False
    rooms = np.subtract(masses, heights)
    # A log scale's density may fall gently. Heights are exact, so only a great gain in room can outweigh their fall.
    if bounded and heights[-1] < heights[-2] - 0.005 and rooms[-1] - rooms[-2] < GREAT_GAIN:
        return False
    return bool(masses[-1] > max(masses[-3:-1]) - ESTIMATE_NOISE)


def _falls_further_out(probe: Chains, k: int, move: float) -> bool:
    """Whether a density that was still rising has had its peak by then. An overflow shows nothing."""
    mass, further = probe.records["energy"][0], probe.positions[0].copy()
    further[k] += move
    if probe.place(0, further) == -np.inf:
        return False
    height = probe.log_densities[0]
    probe.climb(0, ITERATIONS, 1e-3, seek_mass=False)
    # If the others had far to go, the climb may have stopped short.
    return bool(probe.log_densities[0] < height + FALLEN_AWAY and probe.records["energy"][0] < mass - FALLEN_AWAY / 2)
