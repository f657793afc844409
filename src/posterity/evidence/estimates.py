"""An estimate of a logarithm with its standard error, and the sums that such estimates are made of."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from posterity.errors import PosterityWarning


@dataclass(frozen=True)
class Estimate:
    """`doubts` are reasons to think that it may be further off than `error` says."""

    method: str
    value: float
    error: float = 0.0
    doubts: tuple[PosterityWarning, ...] = ()

    def __add__(self, other: "Estimate") -> "Estimate":
        """For an independent estimate of something else."""
        return Estimate(
            self.method, self.value + other.value, math.hypot(self.error, other.error), self.doubts + other.doubts
        )

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + Estimate(other.method, -other.value, other.error, other.doubts)


def unreliable(message: str) -> PosterityWarning:
    return PosterityWarning("unreliable_evidence", message)


@np.errstate(all="ignore")
def log_sum(terms: NDArray, axis: int = -1) -> NDArray:
    top = terms.max(axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0)
    return (top + np.log(np.exp(terms - top).sum(axis, keepdims=True))).squeeze(axis)


def robust_scales(points: NDArray) -> NDArray:
    """Of each column: its standard deviation if it is normal, but finite whatever its tails."""
    ordered, cut = np.sort(points, axis=0), int(0.16 * len(points))
    scales = (ordered[-1 - cut] - ordered[cut]) / 2
    return np.where(scales > 0, scales, (ordered[-1] - ordered[0]) / 4)
