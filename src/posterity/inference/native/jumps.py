"""A Metropolis move between modes, which gives each its right weight.

A mode is rows of `dimension` doubles: its centre; a row that starts with log det L; then L and its inverse, where
L times its transpose is the covariance of a normal fitted there.
"""

import math

from posterity.inference.native.dynamics import evaluate, row
from posterity.inference.native.layout import CHOSEN_POSITION, GRADIENT, SPARE
from posterity.inference.native.trajectories import copy_point, move_to_chosen
from posterity.inference.native.variates import uniform
from posterity.runtime.routines import Pointer, Record, as_blocks, as_doubles, routine, shifted


@routine
def mode_at(chain: Record, index: int) -> Pointer:
    return shifted(as_doubles(chain.modes), index * (2 + 2 * chain.dimension) * chain.dimension)


@routine
def whiten(chain: Record, mode: Pointer, whitened: Pointer) -> float:
    """Write the position in a mode's own coordinates, and return its squared distance."""
    position, dimension, distance = as_doubles(chain.position), chain.dimension, 0.0
    for i in range(dimension):
        inverse, value = shifted(mode, (2 + dimension + i) * dimension), 0.0
        for j in range(dimension):
            value += inverse[j] * (position[j] - mode[j])
        whitened[i] = value
        distance += value * value
    return distance


@routine
def nearest_mode(chain: Record, spare: Pointer) -> int:
    nearest, least = 0, math.inf
    for index in range(chain.mode_count):
        distance = whiten(chain, mode_at(chain, index), spare)
        if distance < least:
            nearest, least = index, distance
    return nearest


@routine
def jump(chain: Record) -> None:
    """Propose the matching place near another mode. It must be nearest that mode, so that the move can be undone."""
    position, whitened, dimension = as_doubles(chain.position), as_doubles(row(chain, SPARE)), chain.dimension
    origin = nearest_mode(chain, whitened)
    destination = (origin + 1 + int(uniform(chain) * (chain.mode_count - 1))) % chain.mode_count
    here, there, log_density = mode_at(chain, origin), mode_at(chain, destination), chain.log_density
    copy_point(chain, as_blocks(position), row(chain, GRADIENT), row(chain, CHOSEN_POSITION))
    whiten(chain, here, whitened)
    for i in range(dimension):
        factor, offset = shifted(there, (2 + i) * dimension), 0.0
        for j in range(dimension):
            offset += factor[j] * whitened[j]
        position[i] = there[i] + offset
    if nearest_mode(chain, whitened) == destination:
        evaluate(chain)
        if math.log(uniform(chain)) < chain.log_density - log_density + there[dimension] - here[dimension]:
            return
    move_to_chosen(chain, log_density)
