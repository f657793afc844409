"""A search for narrow peaks apart from those that are known.

Far more of the prior lies on a peak's slopes than on its top. A point there shows itself by going down, when it
takes a step towards the nearest known peak.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from posterity.evidence.estimates import robust_scales
from posterity.evidence.space import Space
from posterity.inference.joint import Joint

SEARCH_SECONDS, FEWEST_POINTS, BATCH = 0.05, 1000, 8192
SPREAD = 0.3  # Of the points about each of the prior's draws, in its standard deviations.
LANDMARKS, STEP = 16, 0.05
CLIMBERS, LEAST_STEPS, STEPS_A_DIMENSION = 64, 30, 15


def climbed(
    log_density: Callable[[NDArray], NDArray],
    points: NDArray,
    scales: NDArray | float,
    count: int,
    generator: np.random.Generator,
) -> NDArray:
    """Each point is taken up its own hill, by `count` random steps that lengthen when they succeed."""
    points, heights, lengths = points.copy(), log_density(points), np.ones((len(points), 1))
    for _ in range(count):
        trials = points + lengths * scales * generator.standard_normal(points.shape)
        higher = (reached := log_density(trials)) > heights
        points[higher], heights[higher] = trials[higher], reached[higher]
        lengths[:, 0] *= np.where(higher, 1.5, 0.7)
    return points


@np.errstate(all="ignore")
def other_peaks(space: Space, known: NDArray, generator: np.random.Generator) -> NDArray:
    """Positions near the tops of hills that may be new. `known` are draws of the posterior as it is thought to be."""
    count = int(SEARCH_SECONDS / (2 * space.step_seconds))
    if space.joint.held or count < FEWEST_POINTS:
        return known[:0]
    log_density, scales = Joint([space.joint]).values, robust_scales(space.draws)
    landmarks = known[generator.integers(len(known), size=LANDMARKS)]
    standard = landmarks / scales
    starts, falls = known[:0], np.zeros(0)
    for done in range(0, count, BATCH):
        points = space.draws[generator.integers(len(space.draws), size=min(BATCH, count - done))]
        points += SPREAD * scales * generator.standard_normal(points.shape)
        nearest = (points / scales @ standard.T - np.square(standard).sum(axis=1) / 2).argmax(axis=1)
        fall = log_density(points) - log_density(points + STEP * (landmarks[nearest] - points))
        starts, falls = np.vstack([starts, points[fall > 0]]), np.append(falls, fall[fall > 0])
    steepest = starts[np.argsort(-falls)[:CLIMBERS]]
    steps = min(LEAST_STEPS + STEPS_A_DIMENSION * space.size, count // CLIMBERS)
    return climbed(log_density, steepest, STEP / 5 * scales, steps, generator) if len(steepest) else steepest
