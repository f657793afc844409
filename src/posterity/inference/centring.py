"""Chooses, from draws made in warm-up, how far to centre each member of a hierarchy."""

from types import SimpleNamespace

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.passes.centring import Parents
from posterity.compiler.target import Target
from posterity.inference.native.layout import BLOCK_DOUBLES, CENTRING_ROWS, padded
from posterity.runtime.precompiled import load_routines
from posterity.runtime.workspace import aligned_zeros

# A change costs the sampler its tuning, so it must narrow some coordinate, or the typical one, by this much in logs.
WORTH_FOR_ONE, WORTH_FOR_ALL = 0.1, 0.01
MOST_ROWS, MOST_NUMBERS, FEWEST_ROWS = 400, 2_000_000, 32


def centring_routines() -> SimpleNamespace:
    return load_routines("posterity.inference.native.centring")


def relearn_centring(target: Target, parents: Parents, positions: NDArray, gradients: NDArray) -> Target | None:
    """A better target, or None if no change is worth making. It restates the C-ordered `positions` to suit."""
    if len(positions) < FEWEST_ROWS // 2:
        return None
    routines = centring_routines()
    values, old = parents.at(target, positions), parents.table(target)
    (draws, size), count, new, gains = positions.shape, len(old), old.copy(), np.empty(len(old))
    used = min(draws, max(FEWEST_ROWS, min(MOST_ROWS, MOST_NUMBERS // count))) // BLOCK_DOUBLES * BLOCK_DOUBLES
    shared = (count, parents.places, new, draws, positions, size, values, values.shape[1])
    routines.learn_centring(*shared, aligned_zeros(CENTRING_ROWS, used), used, gradients, target.dimension, gains)
    if gains.max() < WORTH_FOR_ONE + 10 / used and gains.sum() / count < WORTH_FOR_ALL + 3 / used:
        return None
    routines.change_centring(*shared, aligned_zeros(CENTRING_ROWS, padded(draws)), padded(draws), old, gains)
    return parents.with_table(target, new)
