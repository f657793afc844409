"""Where to climb from, to find modes that are far from a known one. Chain 0 does the looking."""

import numpy as np
from numpy.typing import NDArray

from posterity.inference.chains import Chains

FARTHEST = 1e4  # In a coordinate's scales, or its own units if those are larger.
BOUNDED_REACH = 5.0  # On a log or log-odds scale.
MOST_AXES = 8
MOST_FINDS = 4
SCREENING_POINTS = 22
WIDE_RADII = (10.0, 100.0)


def beyond_valleys(chains: Chains, centre: NDArray, scale: NDArray) -> list[NDArray]:
    """Points on rays from the centre at which the density is rising again."""
    dimension, bounded = chains.dimension, chains.sampler.target.bounded
    limits = np.where(bounded, BOUNDED_REACH, FARTHEST * np.maximum(scale, 1))
    axes = np.arange(dimension) if dimension <= MOST_AXES else _suspect_axes(chains, centre, scale, limits)
    rays = np.zeros((len(axes) + 2 * (dimension > 1), dimension))
    rays[np.arange(len(axes)), axes] = scale[axes]
    if dimension > 1:
        rays[-2] = scale * chains.generators[0].standard_normal(dimension) / np.sqrt(dimension)
        rays[-1] = np.where(bounded & ~bounded.all(), 0, scale.min())  # All locations move together.
    rays = np.vstack([rays, -rays])
    return list(chains.scan(0, centre, rays, 1 / (np.abs(rays) / limits).max(axis=1)))[:MOST_FINDS]


def _suspect_axes(chains: Chains, centre: NDArray, scale: NDArray, limits: NDArray) -> NDArray:
    """Move all locations at once, then all scales, and see whose pull turns outwards. A normal's never turns."""
    bounded, signs = chains.sampler.target.bounded, chains.generators[0].choice([-1.0, 1.0], chains.dimension)
    distances = np.geomspace(np.minimum(3 * scale, limits), limits, SCREENING_POINTS)
    first_turn = np.full(chains.dimension, SCREENING_POINTS)
    for moving in (group for group in (~bounded, bounded) if group.any()):
        for heading in (signs * moving, -signs * moving):
            pulls = chains.gradients_at(0, centre + heading * distances) * heading
            turned = (pulls > 0) & np.logical_or.accumulate(pulls < 0)
            first_turn = np.minimum(first_turn, np.where(turned.any(axis=0), turned.argmax(axis=0), SCREENING_POINTS))
    earliest = np.argsort(first_turn, kind="stable")[:MOST_AXES]
    return earliest[first_turn[earliest] < SCREENING_POINTS]


def scattered(chains: Chains, centre: NDArray, scale: NDArray) -> list[NDArray]:
    """The centre's mirror image, and a few points anywhere."""
    bounded = chains.sampler.target.bounded
    points = [np.where(bounded, centre, -centre)]
    for radius in WIDE_RADII:
        reach = np.where(bounded, 2, radius * np.maximum(scale, 1))
        points.append(centre + reach * chains.generators[0].uniform(-1, 1, chains.dimension))
    return [point for point in points if chains.place(0, point) > -np.inf]
