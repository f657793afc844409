"""Whether a nested run and a set of posterior draws cover the same ground."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from posterity.evidence.native.layout import LOG_LIKELIHOOD, POSITION
from posterity.evidence.nested import NestedRun

# A point counts as outside a range if it is further out by this share of the range.
MARGIN = 0.3
# A nested run's range is that of the points that hold all but this share of its weight.
LIGHT_SHARE = 1e-4


@dataclass(frozen=True)
class Overlap:
    """`missed` is the nested run's weight outside the draws' range, and `unseen` the draws' share outside its range."""

    missed: float = 0.0
    missed_error: float = 0.0
    unseen: float = 0.0


def _outside(points: NDArray, others: NDArray) -> NDArray[np.bool_]:
    low, high = others.min(axis=0), others.max(axis=0)
    margin = MARGIN * (high - low) + 1e-9 * (1 + abs(high))
    return ((points < low - margin) | (points > high + margin)).any(axis=1)


@np.errstate(all="ignore")
def overlap_of(run: NestedRun, particles: NDArray, reals: int) -> Overlap:
    """`particles` are the draws. The ranges are those of each real coordinate and of the log likelihood."""
    if not len(particles):
        return Overlap()
    drawn = particles[:, [LOG_LIKELIHOOD, *range(POSITION, POSITION + reals)]]
    weighty = run.weights > LIGHT_SHARE / len(run.weights)
    found = np.column_stack([run.log_likelihoods[weighty], run.positions[weighty, :reals]])
    shares = np.bincount(run.particles[weighty], run.weights[weighty] * _outside(found, drawn), run.particles.max() + 1)
    missed = float(shares.sum())
    error = math.hypot(shares.std() * math.sqrt(len(shares)), missed * run.estimate.error)
    return Overlap(missed, error, float(_outside(drawn, found).mean()))
