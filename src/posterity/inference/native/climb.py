"""L-BFGS that learns each coordinate's scale as it goes, so that it copes with data in any units."""

import math

from numba import float64, int64, uint64

from posterity.inference.native.dynamics import CHAIN_RECORD, OK, evaluate, row
from posterity.inference.native.layout import BOUNDED, CLIMB_ROWS, GRADIENT
from posterity.inference.native.variates import get_state, set_state, uniform
from posterity.inference.native.vectors import add_multiple, copy, dot
from posterity.runtime.routines import (
    Pointer,
    Record,
    as_blocks,
    as_doubles,
    block_of,
    exported,
    routine,
    shifted,
)

BASE, BASE_GRADIENT, DIRECTION, MOVES, CHANGES, BEST, BEST_SCALE, HISTORY = range(CLIMB_ROWS, CLIMB_ROWS + 8)
CLIMB_HISTORY = 10
PAIR_NUMBERS = HISTORY + 2 * CLIMB_HISTORY  # And the rows after it.

PROBES = 2
MOST_RESCALINGS = 6
MOST_TRIALS = 50
SUFFICIENT_RISE, SUFFICIENT_FLATTENING = 1e-4, 0.9  # Wolfe's conditions.
LOST_MASS = 3.0
FAR_OUT = 7.0


@routine
def longest_move(chain: Record, i: int) -> float:
    """A long step on a log scale can land where rounding has made the density flat."""
    bounded, base = as_doubles(row(chain, BOUNDED)), as_doubles(row(chain, BASE))
    return 2 + 0.25 * abs(base[i]) if bounded[i] else 1e30


@routine
def step_from_base(chain: Record, length: float) -> None:
    position, base, direction = as_blocks(chain.position), row(chain, BASE), row(chain, DIRECTION)
    for i in range(chain.blocks):
        position[i] = base[i] + length * direction[i]
    evaluate(chain)
    gradient = row(chain, GRADIENT)
    if not dot(gradient, gradient, chain.blocks) < math.inf:
        chain.log_density = -math.inf


@routine
def rescale(chain: Record) -> float:
    """Move the scales towards those that give every row of the Hessian unit norm. Returns the largest log change."""
    scale, direction = as_doubles(chain.metric), as_doubles(row(chain, DIRECTION))
    gradient, base_gradient = as_doubles(row(chain, GRADIENT)), as_doubles(row(chain, BASE_GRADIENT))
    moves, changes = as_doubles(row(chain, MOVES)), as_doubles(row(chain, CHANGES))
    row(chain, DIRECTION)[chain.blocks - 1] = block_of(0.0)  # An overflow may have spread to the padding.
    most_growth = 30.0
    for probe in range(PROBES):
        for i in range(chain.dimension):
            move = uniform(chain) - 0.5
            move += math.copysign(0.25, move)
            direction[i] = move * scale[i]
            moves[i] = move * move + (moves[i] if probe else 0.0)
        length = 1.0
        while True:
            step_from_base(chain, length)
            if chain.log_density > -math.inf:
                break
            length, most_growth = -0.2 * length, 1.0
            if abs(length) < 1e-12 or chain.status != OK:
                return 0.0
        for i in range(chain.dimension):
            change = scale[i] * (gradient[i] - base_gradient[i]) / length
            changes[i] = change * change + (changes[i] if probe else 0.0)
    largest = 1.0
    for i in range(chain.dimension):
        if i + 1 == chain.pinned:
            continue
        # Where the density is straight, a scale stops growing once it spans one unit of log density.
        curvature = max(math.sqrt(changes[i] / moves[i]), min(1.0, abs(scale[i] * base_gradient[i])))
        factor = min(max(1 / math.sqrt(curvature), 0.01), most_growth)
        scale[i] = min(max(scale[i] * factor, 1e-30), longest_move(chain, i))
        largest = max(largest, factor, 1 / factor)
    return math.log(largest)


@routine
def log_mass(chain: Record, log_density: float) -> float:
    """Learn the scales at the base, and estimate the log of the mass around it, less a constant."""
    saved = get_state(chain)
    for k in range(4):  # The same probes every time, so that estimates differ little by chance.
        chain.stream[k] = uint64(0x9E3779B97F4A7C15) * uint64(k + 1)
    scale = as_doubles(chain.metric)
    if chain.pinned:
        scale[chain.pinned - 1] = 0.0
    for _ in range(MOST_RESCALINGS):
        if rescale(chain) < 1:
            break
    set_state(chain, saved)
    for i in range(chain.dimension):
        log_density += math.log(scale[i]) if scale[i] else 0.0
    return log_density


@routine
def choose_direction(chain: Record, pairs: int, numbers: Pointer) -> None:
    """Nocedal's two loops. `numbers` holds each pair's curvature, then room for its weight."""
    direction, scale, spare = row(chain, DIRECTION), as_blocks(chain.metric), row(chain, MOVES)
    copy(row(chain, BASE_GRADIENT), direction, chain.blocks)
    oldest, size = max(0, pairs - CLIMB_HISTORY), 1.0
    for pair in range(pairs - 1, oldest - 1, -1):
        slot = pair % CLIMB_HISTORY
        move, change = row(chain, HISTORY + 2 * slot), row(chain, HISTORY + 2 * slot + 1)
        numbers[CLIMB_HISTORY + slot] = weight = dot(move, direction, chain.blocks) / numbers[slot]
        add_multiple(direction, -weight, change, chain.blocks)
        if pair == pairs - 1:
            for i in range(chain.blocks):
                spare[i] = scale[i] * change[i]
            size = numbers[slot] / dot(spare, spare, chain.blocks)
    for i in range(chain.blocks):
        direction[i] *= size * scale[i] * scale[i]
    for pair in range(oldest, pairs):
        slot = pair % CLIMB_HISTORY
        move, change = row(chain, HISTORY + 2 * slot), row(chain, HISTORY + 2 * slot + 1)
        weight = numbers[CLIMB_HISTORY + slot] - dot(change, direction, chain.blocks) / numbers[slot]
        add_multiple(direction, weight, move, chain.blocks)


@routine
def hold_back(chain: Record) -> None:
    """Far out on a log scale, a coordinate goes no further against its own gradient, whatever the others gain."""
    direction, bounded = as_doubles(row(chain, DIRECTION)), as_doubles(row(chain, BOUNDED))
    base, gradient = as_doubles(row(chain, BASE)), as_doubles(row(chain, BASE_GRADIENT))
    for i in range(chain.dimension):
        if bounded[i] and abs(base[i]) > FAR_OUT and direction[i] * base[i] > 0 > direction[i] * gradient[i]:
            direction[i] = 0.0


@routine
def search_line(chain: Record, base_density: float, slope: float, length: float) -> bool:
    """Leave the chain at a higher point along the direction, if there is one."""
    short, long, longest, direction = 0.0, math.inf, math.inf, as_doubles(row(chain, DIRECTION))
    for i in range(chain.dimension):
        longest = min(longest, longest_move(chain, i) / abs(direction[i]))
    for trial in range(MOST_TRIALS):
        length = min(length, longest)
        step_from_base(chain, length)
        if chain.status != OK:
            return False
        rise = chain.log_density - base_density
        if rise >= SUFFICIENT_RISE * length * slope:
            if length == longest or (trial > 5 and long < math.inf):
                return True
            if dot(row(chain, GRADIENT), row(chain, DIRECTION), chain.blocks) <= SUFFICIENT_FLATTENING * slope:
                return True
            short = length
        else:
            long = length
        if long == math.inf:
            length *= 4
        elif short:
            length = 0.5 * (short + long)
        else:
            length *= max(0.1, 0.5 * slope * length / (slope * length - rise))
    step_from_base(chain, short)
    return chain.log_density > base_density


@exported(CHAIN_RECORD, int64, float64, int64)
def climb(chain: Record, most_iterations: int, tolerance: float, seek_mass: int) -> int:
    """Climb until less than `tolerance` seems left to gain. Returns 1 at a mode and 0 elsewhere.

    With `seek_mass` it ends where most mass lay along the way, since the density of a hierarchical model can
    rise for ever into a funnel. It leaves the scales in the metric, and the log mass in `energy`.
    """
    position, gradient, scale = as_blocks(chain.position), row(chain, GRADIENT), as_blocks(chain.metric)
    base, base_gradient, numbers = row(chain, BASE), row(chain, BASE_GRADIENT), as_doubles(row(chain, PAIR_NUMBERS))
    pairs, next_check, calm, losses, stuck = 0, 0, 0, 0, 0
    mass = best_mass = -math.inf
    evaluate(chain)
    log_density = chain.log_density
    copy(position, base, chain.blocks)
    copy(gradient, base_gradient, chain.blocks)
    for iteration in range(most_iterations + 1):
        last = calm > 1 or stuck > 1 or iteration == most_iterations
        if iteration >= next_check or calm == 1 or stuck or iteration == most_iterations:
            next_check = iteration + 5 + min(iteration // 4, 20)
            mass = log_mass(chain, log_density)
            if mass > best_mass:
                best_mass = mass
                copy(base, row(chain, BEST), chain.blocks)
                copy(scale, row(chain, BEST_SCALE), chain.blocks)
            losses = losses + 1 if seek_mass and mass < best_mass - LOST_MASS else 0
        if last or losses > 2 or chain.status != OK:
            break
        choose_direction(chain, pairs, numbers)
        hold_back(chain)
        slope = dot(base_gradient, row(chain, DIRECTION), chain.blocks)
        if not (slope > 0 and search_line(chain, log_density, slope, 1.0 if pairs else min(1.0, slope**-0.5))):
            calm = calm + 1 if abs(slope) < tolerance else 0
            pairs, stuck = 0, stuck + 1
            continue
        calm = calm + 1 if max(slope, chain.log_density - log_density) < tolerance else 0
        move = row(chain, HISTORY + 2 * (pairs % CLIMB_HISTORY))
        change = shifted(move, chain.blocks)
        for i in range(chain.blocks):
            move[i], change[i] = position[i] - base[i], base_gradient[i] - gradient[i]
            base[i], base_gradient[i] = position[i], gradient[i]
        numbers[pairs % CLIMB_HISTORY] = curvature = dot(move, change, chain.blocks)
        pairs = pairs + 1 if curvature > 0 else 0
        log_density, stuck = chain.log_density, 0
    if chain.status != OK:
        return 0
    if losses:
        copy(row(chain, BEST), base, chain.blocks)
        copy(row(chain, BEST_SCALE), scale, chain.blocks)
    copy(base, position, chain.blocks)
    evaluate(chain)
    chain.energy = best_mass if losses else mass
    return int(calm > 1 and not losses)
