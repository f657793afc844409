"""Learns the numbers of a recentred hierarchy (see `compiler.passes.recentre`), one coordinate at a time.

Each coordinate has four numbers in `table`, and four in `places`: its column among the positions, and those of its
location, scale and weight among the `parents`.
"""

import math

import numpy as np
from numba import int64

from posterity.inference.native.layout import BLOCK_DOUBLES, CENTRING_ROWS
from posterity.inference.native.matrices import Matrix, row_of
from posterity.runtime.routines import (
    DOUBLES,
    INTEGERS,
    Pointer,
    as_blocks,
    block_of,
    block_root,
    block_sum,
    exported,
    inlined,
    routine,
    shifted,
)

# Rows for one coordinate, draw by draw. The value's distances from the location and the centre are in scales.
LOCATION, SCALE, WEIGHT, UNIT, RESIDUAL, DISTANCE, GROWTH, SLOPE, PRODUCTS, PLACES = range(CENTRING_ROWS)

# Candidates for precision * scale^2 at the typical scale: from non-centred to centred.
INFORMATION = np.array([0, *np.geomspace(0.02, 2e3, 26), 1e4, 1e5, 1e7])
FIRST_TRIED, NEIGHBOURS = (0, 4, 10, 16, 22, 28), (3, 1)
# In a normal model a coordinate and its derivative both have sd 1. These weigh departures from that, in logs. They
# settle what the draws cannot, and were chosen by effective draws per gradient on hierarchical BUGS examples.
PREFERENCE, STIFFNESS = 0.3, 0.5


@inlined
def blocks_of(work: Matrix, row: int) -> Pointer:
    return as_blocks(row_of(work, row))


@routine
def judge(work: Matrix, precision: float, typical_growth: float, fit_centre: bool) -> tuple[float, float]:
    """The loss, and the best shift of the centre by least squares.

    The loss is minus the mean log density of the values if the coordinate were normal by itself, plus the penalties.
    """
    residual, distance = blocks_of(work, RESIDUAL), blocks_of(work, DISTANCE)
    unit, growth, slope = blocks_of(work, UNIT), blocks_of(work, GROWTH), blocks_of(work, SLOPE)
    total = squares = pull_total = pull_squares = cross = slopes = block_of(0.0)
    product, typical = block_of(1.0), math.sqrt(1 + precision * typical_growth)  # Which keeps the product in range.
    for k in range(work.blocks):
        information = precision * growth[k]
        root = 1.0 / block_root(1.0 + information)
        coordinate, pull = root * (residual[k] + information * distance[k]), root * information * unit[k]
        total, squares, cross = total + coordinate, squares + coordinate * coordinate, cross + coordinate * pull
        pull_total, pull_squares = pull_total + pull, pull_squares + pull * pull
        slopes, product = slopes + root * root * slope[k], product * (root * typical)
    shift = block_sum(cross) / block_sum(pull_squares) if fit_centre and precision else 0.0
    mean = (block_sum(total) - shift * block_sum(pull_total)) / work.columns
    log_sd = 0.5 * math.log((block_sum(squares) - shift * block_sum(cross)) / work.columns - mean * mean)
    loss = log_sd + PREFERENCE * abs(log_sd) + 0.5 * STIFFNESS * abs(math.log(block_sum(slopes) / work.columns))
    lanes = row_of(work, PRODUCTS)
    as_blocks(lanes)[0], loss = product, loss - math.log(typical)
    for lane in range(0, BLOCK_DOUBLES, 2):
        loss += math.log(lanes[lane] * lanes[lane + 1]) / work.columns
    return loss if abs(loss) < math.inf else math.inf, shift


@routine
def typical_growth(work: Matrix) -> float:
    total = 0.0
    for k in range(BLOCK_DOUBLES):
        total += math.log(row_of(work, GROWTH)[k * work.blocks + k % work.blocks])
    return math.exp(total / BLOCK_DOUBLES)


@routine
def choose(work: Matrix, typical: float) -> tuple[float, float, float]:
    """The least loss, with its precision and shift. It tries a few candidates, then neighbours of the best."""
    best, least, best_shift = 0, math.inf, 0.0
    for candidate in FIRST_TRIED:
        loss, shift = judge(work, INFORMATION[candidate] / typical, typical, True)
        if loss < least:
            best, least, best_shift = candidate, loss, shift
    for gap in NEIGHBOURS:
        for candidate in (best - gap, best + gap):
            if 0 < candidate < len(INFORMATION):
                loss, shift = judge(work, INFORMATION[candidate] / typical, typical, True)
                if loss < least:
                    best, least, best_shift = candidate, loss, shift
    return least, INFORMATION[best] / typical, best_shift


@routine
def undo_centring(work: Matrix, precision: float, centre: float, pull: float, follows: bool) -> float:
    """Fill the rows from the coordinate, which stands in `RESIDUAL`. Returns the mean of the values."""
    location, scale, weight = blocks_of(work, LOCATION), blocks_of(work, SCALE), blocks_of(work, WEIGHT)
    residual, total = blocks_of(work, RESIDUAL), block_of(0.0)
    for k in range(work.blocks):
        blocks_of(work, UNIT)[k] = unit = 1.0 / scale[k]
        blocks_of(work, GROWTH)[k] = growth = scale[k] * scale[k] * (weight[k] if follows else block_of(1.0))
        information, away = precision * growth, (centre - pull * location[k]) * unit
        root = 1.0 / block_root(1.0 + information)
        residual[k] = root * (residual[k] + information * root * away)
        blocks_of(work, DISTANCE)[k] = residual[k] - away
        total += location[k] + scale[k] * residual[k]
    return block_sum(total) / work.columns


@routine
def centre_at(work: Matrix, centre: float, follows: bool) -> None:
    location, scale, weight = blocks_of(work, LOCATION), blocks_of(work, SCALE), blocks_of(work, WEIGHT)
    for k in range(work.blocks):
        blocks_of(work, DISTANCE)[k] = blocks_of(work, RESIDUAL)[k] + (location[k] - centre) * blocks_of(work, UNIT)[k]
        blocks_of(work, GROWTH)[k] = scale[k] * scale[k] * (weight[k] if follows else block_of(1.0))


@inlined
def draw_at(work: Matrix, k: int, draws: int) -> int:
    """Evenly from the first to the last."""
    return int(k * ((draws - 1) / (work.columns - 1)) + 1e-6)


@routine
def gather(work: Matrix, row: int, values: Pointer, width: int, draws: int) -> None:
    """From a column of `draws` values, evenly spaced or, if there are too few, with some of them twice."""
    gathered = row_of(work, row)
    for k in range(work.columns):
        gathered[k] = values[draw_at(work, k, draws) * width]


@routine
def gather_coordinate(
    work: Matrix, places: Pointer, draws: int, positions: Pointer, size: int, parents: Pointer, width: int
) -> None:
    gather(work, RESIDUAL, shifted(positions, places[0]), size, draws)
    for parent in (LOCATION, SCALE, WEIGHT):
        place = places[1 + parent]
        if row_of(work, PLACES)[parent] != place + 1:  # Neighbours mostly share their parents.
            row_of(work, PLACES)[parent] = place + 1
            gather(work, parent, shifted(parents, place), width, draws)


@exported(int64, INTEGERS, DOUBLES, int64, DOUBLES, int64, DOUBLES, int64, DOUBLES, int64, DOUBLES, int64, DOUBLES)
def learn_centring(
    count: int,
    places: Pointer,
    table: Pointer,
    draws: int,
    positions: Pointer,
    size: int,
    parents: Pointer,
    width: int,
    zeros: Pointer,
    used: int,
    gradients: Pointer,
    dimension: int,
    gains: Pointer,
) -> int:
    """Improve the table from `used` of the draws, which fill whole blocks, and say what each coordinate gains."""
    work = Matrix(zeros, CENTRING_ROWS, used, used // BLOCK_DOUBLES)
    for i in range(count):
        own, weights, follows = shifted(table, 4 * i), row_of(work, WEIGHT), False
        gather_coordinate(work, shifted(places, 4 * i), draws, positions, size, parents, width)
        gather(work, SLOPE, shifted(gradients, places[4 * i]), dimension, draws)
        mean = undo_centring(work, own[0], own[1], own[2], own[3] > 0)
        for k in range(work.blocks):  # The square of the derivative by the value, in scales.
            blocks_of(work, SLOPE)[k] *= blocks_of(work, SLOPE)[k] * (1.0 + own[0] * blocks_of(work, GROWTH)[k])
        before = judge(work, own[0], typical_growth(work), False)[0]
        for k in range(used):  # Where the draws cannot tell, following the noise is what a normal model would do.
            follows |= weights[k] != weights[0]
        centre_at(work, mean, follows)
        loss, precision, shift = choose(work, typical_growth(work))
        gains[i] = before - loss if loss < before else 0.0
        if gains[i]:
            own[0], own[1], own[2], own[3] = precision, mean + shift, 1.0, follows
    return 0


@exported(int64, INTEGERS, DOUBLES, int64, DOUBLES, int64, DOUBLES, int64, DOUBLES, int64, DOUBLES, DOUBLES)
def change_centring(
    count: int,
    places: Pointer,
    table: Pointer,
    draws: int,
    positions: Pointer,
    size: int,
    parents: Pointer,
    width: int,
    zeros: Pointer,
    padded_draws: int,
    old_table: Pointer,
    gains: Pointer,
) -> int:
    """Restate the coordinates that have gained."""
    work = Matrix(zeros, CENTRING_ROWS, padded_draws, padded_draws // BLOCK_DOUBLES)
    for i in range(count):
        if gains[i]:
            old, new, moved = shifted(old_table, 4 * i), shifted(table, 4 * i), row_of(work, RESIDUAL)
            gather_coordinate(work, shifted(places, 4 * i), draws, positions, size, parents, width)
            undo_centring(work, old[0], old[1], old[2], old[3] > 0)
            centre_at(work, new[1], new[3] > 0)
            distance = blocks_of(work, DISTANCE)
            for k in range(work.blocks):
                information, residual = new[0] * blocks_of(work, GROWTH)[k], as_blocks(moved)[k]
                as_blocks(moved)[k] = (residual + information * distance[k]) / block_root(1.0 + information)
            for k in range(padded_draws):
                if abs(moved[k]) < math.inf:
                    positions[draw_at(work, k, draws) * size + places[4 * i]] = moved[k]
    return 0
