"""Moves that keep the prior within a level of the likelihood.

A whole number is moved as a real and rounded when it is evaluated, so every move serves it too.
"""

import math

from numba import int64

from posterity.evidence.native.layout import (
    CLIMB,
    DIAGONAL,
    FIRST_STANDARD,
    FORCE,
    FROM_STANDARD,
    GAP,
    JOINT,
    JOINT_GRADIENT,
    LOG_LIKELIHOOD,
    LOG_PRIOR,
    MOMENTUM,
    NORMAL,
    POSITION,
    PRIOR,
    PRIOR_GRADIENT,
    PROPOSAL,
    REDRAW,
    REFLECT,
    ROUNDED,
    SCALES,
    SIMULATE,
    SINGLE,
    SPARE_RESULTS,
    STANDARD,
    STEPS,
    STRETCH,
    SUCCESSES,
    TALLY_COUNT,
    THRESHOLD,
    TIE,
    TO_STANDARD,
    TRAVEL,
    TRIES,
)
from posterity.inference.native.variates import normal, uniform
from posterity.runtime.entry_calls import call_entry
from posterity.runtime.routines import Pointer, Record, as_doubles, inlined, routine, shifted
from posterity.runtime.workspace import Status

OK, REJECTED = int(Status.OK), int(Status.REJECTED)

# A whole difference between two points of the archive leads from one mode to the same place in another.
WHOLE_DIFFERENCES = 0.1
# This share of the steps has a length anywhere from a hundredth to ten times the tuned one.
WILD_STEPS = 0.1


@inlined
def row(lane: Record, which: int) -> Pointer:
    return shifted(as_doubles(lane.rows), which * (lane.size + SPARE_RESULTS))


@inlined
def below(lane: Record, count: int) -> int:
    return int64(uniform(lane) * count)


@inlined
def archived(lane: Record, scales: Pointer) -> Pointer:
    """Any point of the archive, which follows the scales."""
    return shifted(scales, lane.size * (1 + lane.archive_first + below(lane, lane.archive_count)))


@routine
def density(lane: Record, entry: int, gradient: Pointer) -> float:
    """At the proposal. Minus infinity where it is zero or undefined, and after a fault."""
    if lane.status != OK:
        return -math.inf
    position = row(lane, PROPOSAL)
    if lane.size > lane.dimension:
        rounded = row(lane, ROUNDED)
        for i in range(lane.size):
            rounded[i] = position[i] if i < lane.dimension else float(math.floor(position[i] + 0.5))
        position = rounded
    status = call_entry(lane.entries[entry], lane.workspaces[entry], position, gradient, lane)
    if status > REJECTED:
        lane.status = status
    return lane.result if status == OK and lane.result < math.inf else -math.inf


@inlined
def share_within(level: Pointer, log_likelihood: float) -> float:
    """In logs. Of a plateau at the threshold, only a part belongs to the level."""
    return (
        0.0 if log_likelihood > level[THRESHOLD] else -level[TIE] if log_likelihood == level[THRESHOLD] else -math.inf
    )


@inlined
def decide(lane: Record, level: Pointer, particle: Pointer, log_hastings: float, exact: bool) -> bool:
    """The prior is tested first, so that most rejections cost no likelihood. An `exact` draw need not pass it."""
    if lane.walls:
        proposal, walls = row(lane, PROPOSAL), as_doubles(lane.walls)
        for i in range(lane.dimension):
            if not walls[i] < proposal[i] < walls[lane.dimension + i]:
                return False
    lane.log_prior = density(lane, PRIOR, row(lane, FORCE))
    if lane.log_prior == -math.inf:
        return False
    log_ratio = 0.0 if exact else lane.log_prior - particle[LOG_PRIOR] + log_hastings
    if not (log_ratio >= 0 or math.log(uniform(lane)) < log_ratio):
        return False
    lane.log_likelihood = density(lane, JOINT, row(lane, FORCE)) - lane.log_prior
    log_ratio = share_within(level, lane.log_likelihood) - share_within(level, particle[LOG_LIKELIHOOD])
    return log_ratio >= 0 or (log_ratio > -math.inf and math.log(uniform(lane)) < log_ratio)


@inlined
def step_length(lane: Record, tuned: float) -> float:
    draw = uniform(lane)
    if draw < WILD_STEPS:
        return tuned * math.exp(math.log(0.01) + math.log(1000.0) * draw / WILD_STEPS)
    return tuned * (0.3 + 1.3 * draw)


@inlined
def displace(lane: Record, kind: int, tuned: float, scales: Pointer, point: Pointer) -> None:
    """Add a symmetric step to a point."""
    size, length = lane.size, step_length(lane, tuned)
    if kind == SINGLE:
        i = below(lane, size)
        if i < lane.dimension:
            point[i] += length * scales[i] * normal(lane)
        else:
            step = length * scales[i] * normal(lane)
            point[i] += math.copysign(1 + math.floor(min(abs(step), 1e15)), step)
    elif kind == DIAGONAL:
        for i in range(size):
            point[i] += length * scales[i] * normal(lane)
    else:
        first = archived(lane, scales)
        second = archived(lane, scales)
        length = 1.0 if uniform(lane) < WHOLE_DIFFERENCES else length
        for i in range(size):
            point[i] += length * (first[i] - second[i])


@inlined
def stretch(lane: Record, level: Pointer) -> float:
    """Along the line through a point of the archive (Goodman and Weare, 2010). Returns the log Jacobian."""
    proposal, anchor = row(lane, PROPOSAL), archived(lane, shifted(level, SCALES))
    log_factor = step_length(lane, level[STEPS + STRETCH]) * normal(lane)
    factor = math.exp(log_factor)
    for i in range(lane.size):
        proposal[i] = anchor[i] + factor * (proposal[i] - anchor[i])
    return lane.size * log_factor


@routine
def convert(lane: Record, entry: int, source: Pointer, result: Pointer) -> float:
    """Change the coordinates of the reals, and return the log Jacobian of the non-centred ones, or NaN."""
    for i in range(lane.size):
        result[i] = source[i]
    status = call_entry(lane.entries[entry], lane.workspaces[entry], source, 0, result)
    return result[lane.size] if status == OK else math.nan


@inlined
def displace_standard(lane: Record, level: Pointer, move: int) -> float:
    """A step of a hierarchy's location or scale then carries its members along."""
    proposal, standard = row(lane, PROPOSAL), row(lane, STANDARD)
    before = convert(lane, TO_STANDARD, proposal, standard)
    scales = shifted(level, SCALES + lane.size * (1 + lane.archive_size))
    displace(lane, move - FIRST_STANDARD, level[STEPS + move], scales, standard)
    return convert(lane, FROM_STANDARD, standard, proposal) - before


@inlined
def kick(lane: Record, scales: Pointer, length: float) -> None:
    momentum, force = row(lane, MOMENTUM), row(lane, FORCE)
    for i in range(lane.dimension):
        momentum[i] += 0.5 * length * scales[i] * force[i]


@inlined
def bounce(lane: Record, scales: Pointer) -> None:
    momentum, force, slope = row(lane, MOMENTUM), row(lane, FORCE), row(lane, NORMAL)
    along = square = 0.0
    for i in range(lane.dimension):
        slope[i] = (slope[i] - force[i]) * scales[i]
        along += slope[i] * momentum[i]
        square += slope[i] * slope[i]
    if 0 < square < math.inf:
        along *= 2 / square
        for i in range(lane.dimension):
            momentum[i] -= along * slope[i]


@routine
def reflect(lane: Record, level: Pointer) -> float:
    """Leapfrog on the prior, turning off the likelihood's contour when outside. Returns the fall in kinetic energy."""
    proposal, momentum, scales = row(lane, PROPOSAL), row(lane, MOMENTUM), shifted(level, SCALES)
    length, steps = level[STEPS + REFLECT] * (0.5 + uniform(lane)), lane.leapfrogs // 2 + below(lane, lane.leapfrogs)
    energy = 0.0
    for i in range(lane.dimension):
        momentum[i] = normal(lane)
        energy += momentum[i] * momentum[i]
    density(lane, PRIOR_GRADIENT, row(lane, FORCE))
    for step in range(steps):
        kick(lane, scales, length)
        for i in range(lane.dimension):
            proposal[i] += length * scales[i] * momentum[i]
        log_prior = density(lane, PRIOR_GRADIENT, row(lane, FORCE))
        if log_prior == -math.inf:
            return math.nan
        kick(lane, scales, length)
        if step < steps - 1:
            log_joint = density(lane, JOINT_GRADIENT, row(lane, NORMAL))
            if -math.inf < log_joint - log_prior < level[THRESHOLD]:
                bounce(lane, scales)
    for i in range(lane.dimension):
        energy -= momentum[i] * momentum[i]
    return 0.5 * energy


@inlined
def redraw(lane: Record) -> float:
    proposal = row(lane, PROPOSAL)
    if call_entry(lane.entries[SIMULATE], lane.workspaces[SIMULATE], row(lane, STANDARD), 0, proposal) != OK:
        return math.nan
    for i in range(lane.dimension, lane.size):
        proposal[i] += uniform(lane) - 0.5
    return 0.0


@inlined
def saturated(distance: float) -> float:
    return 1 - 1 / (1 + distance * distance)


@inlined
def tally_success(lane: Record, level: Pointer, particle: Pointer, move: int) -> None:
    proposal, travel = row(lane, PROPOSAL), 0.0
    for i in range(lane.size):
        travel += saturated((proposal[i] - particle[POSITION + i]) / level[SCALES + i])
    climb = saturated((lane.log_likelihood - particle[LOG_LIKELIHOOD]) / level[GAP])
    lane.tallies[move * TALLY_COUNT + SUCCESSES] += 1
    lane.tallies[move * TALLY_COUNT + TRAVEL] += travel
    lane.tallies[move * TALLY_COUNT + CLIMB] += climb if climb == climb else 0.0


@routine
def make_move(lane: Record, level: Pointer, particle: Pointer, move: int, tuning: bool) -> bool:
    proposal, log_hastings = row(lane, PROPOSAL), 0.0
    for i in range(lane.size):
        proposal[i] = particle[POSITION + i]
    if move < STRETCH:
        displace(lane, move, level[STEPS + move], shifted(level, SCALES), proposal)
    elif move == STRETCH:
        log_hastings = stretch(lane, level)
    elif move == REFLECT:
        log_hastings = reflect(lane, level)
    elif move == REDRAW:
        log_hastings = redraw(lane)
    else:
        log_hastings = displace_standard(lane, level, move)
    if tuning:
        lane.tallies[move * TALLY_COUNT + TRIES] += 1
    if not (abs(log_hastings) < math.inf and decide(lane, level, particle, log_hastings, move == REDRAW)):
        return False
    if tuning:
        tally_success(lane, level, particle, move)
    particle[LOG_PRIOR], particle[LOG_LIKELIHOOD] = lane.log_prior, lane.log_likelihood
    for i in range(lane.size):
        particle[POSITION + i] = proposal[i]
    return True
