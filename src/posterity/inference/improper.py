"""Finds the unknowns in which a posterior has infinite mass, by following it far beyond the draws."""

import math

import numpy as np
from numpy.typing import NDArray

from posterity.errors import PosterityWarning
from posterity.inference.chains import Chains
from posterity.inference.convergence import rough_rhat
from posterity.inference.doubts import listed
from posterity.inference.sampler import Sampler
from posterity.inference.shape import coordinate_labels
from posterity.inference.starts import find_start

# With no end to its mass, a coordinate drifts further out than this.
SUSPECT_SIZE = 10.0
MOST_SUSPECTS = 4
UNMIXED_RHAT = 1.1

# A log scale overflows a little beyond 700, or 350 if it is squared, and a chain can go no further.
OVERFLOW_START, OVERFLOW_END = 100.0, 750.0

# Where the marginal density is estimated: in a coordinate's scales, or in its own units if it is a log scale.
DISTANCES = (1e1, 1e2, 1e4, 1e6, 1e8, 1e11)
LOG_DISTANCES = (2.0, 4.0, 8.0, 12.0, 24.0)
ESTIMATE_NOISE = 1.0
FALLEN_AWAY = 20.0
ITERATIONS = 200


def improper_doubt(sampler: Sampler, positions: NDArray) -> PosterityWarning | None:
    target = sampler.target
    spaced = positions[:, :: 1 + positions.shape[1] // 200]
    points = spaced.reshape(-1, positions.shape[2])
    sizes = np.abs(points[:, : target.dimension]).max(axis=0)
    if not sizes.max() > SUSPECT_SIZE:
        return None
    if sizes.max() < OVERFLOW_START and not rough_rhat(spaced) > UNMIXED_RHAT:
        return None
    ranges = np.ptp(points[:, : target.dimension], axis=0) + np.where(target.bounded, sizes, 0)
    if not (suspects := [int(k) for k in np.argsort(-ranges)[:MOST_SUSPECTS] if ranges[k] > SUSPECT_SIZE]):
        return None
    probe = Chains(sampler, count=1)
    probe.records["exploring"] = 1
    try:
        farthest = {k: points[np.argmax(np.abs(points[:, k]))] for k in suspects}
        found = [k for k in suspects if _endless_alone(probe, farthest[k], k)]
        if not found and not target.held:
            unmixed = [k for k in suspects if rough_rhat(spaced[:, :, k : k + 1]) > UNMIXED_RHAT]
            found = [k for k in unmixed if _endless_marginal(probe, k, np.sign(farthest[k][k]))]
    finally:
        probe.release()
    if not found:
        return None
    names = listed(coordinate_labels(target, sorted(found)))
    return PosterityWarning(
        "improper",
        f"The posterior is improper: it has infinite mass far out in {names}, so these figures mean nothing. "
        f"Give {names} a proper prior.",
    )


def _endless_alone(probe: Chains, point: NDArray, k: int) -> bool:
    """Whether the density falls no faster than 1 / distance as this coordinate alone goes further out."""

    def density_at(multiple: float) -> float:
        moved = point.copy()
        moved[k] *= multiple
        return probe.place(0, moved)

    if probe.sampler.target.bounded[k] and OVERFLOW_START < abs(point[k]) < OVERFLOW_END:
        return -np.inf < density_at(0.3) <= density_at(0.7) + 1e-3
    near = density_at(10)
    return near > density_at(1) - 10 and density_at(1000) > near - math.log(100) - 1e-3


def _endless_marginal(probe: Chains, k: int, sign: float) -> bool:
    """The same for its marginal density: that of the best other values, times the room that they have."""
    target, records = probe.sampler.target, probe.records
    scales = probe.use_own_scales(np.ones(probe.dimension))
    probe.positions[0] = find_start(target, probe.entries[0], probe.sampler.settings, 0, probe.generators[0])
    records["pinned"] = 0
    probe.climb(0, ITERATIONS, 0.01, seek_mass=True)
    home, bounded = probe.positions[0].copy(), target.bounded[k]
    unit = np.zeros(probe.dimension)
    unit[k] = sign if bounded else sign * scales[0, k]
    heading, masses = unit, []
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
        masses.append(records["energy"][0] + (0 if bounded else math.log(distance)))
        if not masses[-1] > max(masses) - FALLEN_AWAY:
            return False
    return bool(masses[-1] > max(masses[-3:-1]) - ESTIMATE_NOISE)
