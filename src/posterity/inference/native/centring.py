"""Learns the numbers of a recentred hierarchy (see `compiler.passes.recentre`), one coordinate at a time.

Each coordinate has four numbers in `table`, and four in `places`: its column among the positions, and those of its
location, scale and weight among the `parents`. All of these are stored row by row, with one column for each.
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

# What is gathered for one coordinate, draw by draw. The first three are in units of the scale.
RESIDUAL, DISTANCE, UNIT, GROWTH, SLOPE, PRODUCTS = range(CENTRING_ROWS)

# Candidates for precision * scale^2 at the typical scale: from non-centred to centred.
INFORMATION = np.array([0, *np.geomspace(0.02, 2e3, 26), 1e4, 1e5, 1e7])
FIRST_TRIED, NEIGHBOURS = (0, 4, 10, 16, 22, 28), (3, 1)
# In a normal model a coordinate and its derivative both have sd 1. These weigh departures from that, in logs. They
# settle what the draws cannot, and were chosen by effective draws per gradient on hierarchical BUGS examples.
PREFERENCE, STIFFNESS = 0.3, 0.5


@routine
def judge(work: Matrix, precision: float, typical_growth: float, fit_centre: bool) -> tuple[float, float]:
    """The loss, and the best shift of the centre by least squares.

    The loss is minus the mean log density of the values if the coordinate were normal by itself, plus the penalties.
    """
    residual, distance = as_blocks(row_of(work, RESIDUAL)), as_blocks(row_of(work, DISTANCE))
    unit, growth, slope = as_blocks(row_of(work, UNIT)), as_blocks(row_of(work, GROWTH)), as_blocks(row_of(work, SLOPE))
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


@inlined
def information_of(table: Pointer, count: int, scale: float, weight: float) -> float:
    return table[0] * scale * scale * (weight if table[3 * count] > 0 else 1.0)


@inlined
def pulled(table: Pointer, count: int, location: float, scale: float) -> float:
    """How far the centre is from the location, in scales."""
    return (table[count] - table[2 * count] * location) / scale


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


@exported(int64, INTEGERS, DOUBLES, int64, INTEGERS, DOUBLES, int64, DOUBLES, int64, DOUBLES, int64, DOUBLES, DOUBLES)
def learn_centring(
    count: int,
    places: Pointer,
    table: Pointer,
    draws: int,
    chosen: Pointer,
    positions: Pointer,
    size: int,
    gradients: Pointer,
    dimension: int,
    parents: Pointer,
    width: int,
    spare: Pointer,
    gains: Pointer,
) -> int:
    """Improve the table from the `chosen` draws, which fill whole blocks, and say what each coordinate gains."""
    work = Matrix(spare, CENTRING_ROWS, draws, draws // BLOCK_DOUBLES)
    residual, distance, unit = row_of(work, RESIDUAL), row_of(work, DISTANCE), row_of(work, UNIT)
    growth, slope = row_of(work, GROWTH), row_of(work, SLOPE)
    for i in range(count):
        own, column = shifted(table, i), places[i]
        location, scale = shifted(parents, places[count + i]), shifted(parents, places[2 * count + i])
        weight, mean, follows = shifted(parents, places[3 * count + i]), 0.0, False
        for k in range(draws):
            row = chosen[k] * width
            information, unit[k] = information_of(own, count, scale[row], weight[row]), 1 / scale[row]
            kept, away = 1 / (1 + information), (own[count] - own[2 * count] * location[row]) * unit[k]
            residual[k] = math.sqrt(kept) * positions[chosen[k] * size + column] + information * kept * away
            distance[k], growth[k] = residual[k] - away, scale[row] ** 2 * (weight[row] if own[3 * count] > 0 else 1.0)
            slope[k] = gradients[chosen[k] * dimension + column] ** 2 * (1 + information)
            mean += (location[row] + scale[row] * residual[k]) / draws
            follows |= weight[row] != weight[0]
        before = judge(work, own[0], typical_growth(work), False)[0]
        # Where the draws cannot tell, following the noise is what a normal model would do further out.
        for k in range(draws):
            row = chosen[k] * width
            distance[k] = residual[k] + (location[row] - mean) * unit[k]
            growth[k] = scale[row] ** 2 * (weight[row] if follows else 1.0)
        loss, precision, shift = choose(work, typical_growth(work))
        gains[i] = before - loss if loss < before else 0.0
        if gains[i]:
            own[0], own[count], own[2 * count], own[3 * count] = precision, mean + shift, 1.0, follows
    return 0


@exported(int64, INTEGERS, DOUBLES, DOUBLES, int64, DOUBLES, int64, DOUBLES, int64)
def change_centring(
    count: int,
    places: Pointer,
    old: Pointer,
    new: Pointer,
    draws: int,
    positions: Pointer,
    size: int,
    parents: Pointer,
    width: int,
) -> int:
    """Restate positions in the coordinates of the new table."""
    for draw in range(draws):
        position, row = shifted(positions, draw * size), shifted(parents, draw * width)
        for i in range(count):
            location, scale, weight = row[places[count + i]], row[places[2 * count + i]], row[places[3 * count + i]]
            was, now = shifted(old, i), shifted(new, i)
            before, after = information_of(was, count, scale, weight), information_of(now, count, scale, weight)
            kept, root = 1 / (1 + before), math.sqrt(1 + after)
            residual = math.sqrt(kept) * position[places[i]] + before * kept * pulled(was, count, location, scale)
            moved = root * residual - after / root * pulled(now, count, location, scale)
            if abs(moved) < math.inf:
                position[places[i]] = moved
    return 0
