"""The map from the whole line to a bounded real, where there is no compiled model to do it."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray


def onto_bounds(z: NDArray, lower: float, upper: float) -> NDArray:
    """It rises with `z`. Between two ends it is measured from the nearer, which keeps the digits there."""
    if math.isfinite(lower) and math.isfinite(upper):
        gap = (upper - lower) * np.exp(-np.logaddexp(0, abs(z)))
        return np.where(z > 0, upper - gap, lower + gap)
    if math.isfinite(lower):
        return lower + np.exp(z)
    return upper - np.exp(-z) if math.isfinite(upper) else z


def constrain(bounds: Any, free: Any, state: Any, slopes: Any, pulls: Any) -> float:
    """Map the bounded coordinates into `state`, and return the log Jacobian. Numba compiles this too.

    A row of `bounds` is a coordinate, its two ends, and whether it is transformed rather than only checked.
    `slopes` gets the derivatives of the map, and `pulls` those of the log Jacobian.
    """
    log_jacobian = 0.0
    for row in range(len(bounds)):
        at, lower, upper, transformed = int(bounds[row][0]), bounds[row][1], bounds[row][2], bounds[row][3]
        y = x = float(free[at])
        if not transformed:
            if not lower <= x <= upper:
                return -math.inf
        elif lower > -math.inf and upper < math.inf:
            small = math.exp(-abs(y))
            gap = (upper - lower) * small / (1 + small)
            x, slopes[at], pulls[at] = upper - gap if y > 0 else lower + gap, gap / (1 + small), -math.tanh(y / 2)
            log_jacobian += math.log(upper - lower) - abs(y) - 2 * math.log1p(small)
        else:
            slopes[at], pulls[at] = math.exp(min(y, 709.0)) * (1 if lower > -math.inf else -1), 1.0
            x = (lower if lower > -math.inf else upper) + float(slopes[at])
            log_jacobian += y
        if transformed and not (lower < x < upper and abs(y) < 709):
            return -math.inf
        state[at] = x
    return log_jacobian
