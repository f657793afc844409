"""Metropolis transitions: a random walk, and leaps from a fitted distribution with their Hastings term."""

import math

from numba import from_dtype, int64

from posterity.inference.native.variates import normal, uniform
from posterity.inference.native.walker import LEAP_HALF_FREEDOM, NOISE, POSITION, PROPOSAL, WALKER, WIDTHS
from posterity.runtime.entry_calls import call_entry, stop_requested
from posterity.runtime.routines import DOUBLES, Pointer, Record, as_doubles, exported, inlined, routine, shifted
from posterity.runtime.workspace import Status

OK, REJECTED, STOPPED = int(Status.OK), int(Status.REJECTED), int(Status.STOPPED)
ONE_DIMENSIONAL_RATE = 0.44  # The best acceptance rate there (Gelman, Roberts and Gilks, 1996).
WIDEST = 1e100


@inlined
def row(walker: Record, which: int) -> Pointer:
    return shifted(as_doubles(walker.rows), which * walker.size)


@routine
def note(walker: Record, moved: bool) -> None:
    log, both = as_doubles(walker.log), row(walker, POSITION)  # The proposal's row follows the position's.
    for i in range(2 * walker.size):
        log[i] = both[i]
    log[2 * walker.size] = moved
    walker.log += 8 * (2 * walker.size + 1)
    walker.log_room -= 1


@inlined
def accept(walker: Record, log_hastings: float) -> bool:
    """Evaluate the proposal and decide on it. NaN, like zero density, is a rejection."""
    status = call_entry(walker.entry, walker.workspace, row(walker, PROPOSAL), 0, walker)
    walker.evaluations += 1
    if status > REJECTED:
        walker.status = status
    log_ratio = walker.result - walker.log_density + log_hastings
    moved = status == OK and walker.result < math.inf and (log_ratio >= 0 or math.log(uniform(walker)) < log_ratio)
    if moved:
        walker.log_density = walker.result
        walker.moves += 1
    if walker.log_room:
        note(walker, moved)
    return moved


@inlined
def settle(walker: Record, moved: bool) -> None:
    """Make the position and the proposal equal again. After a fault the proposal stays, for the message."""
    position, proposal = row(walker, POSITION), row(walker, PROPOSAL)
    if walker.status == OK:
        for i in range(walker.dimension):
            position[i] = proposal[i] = proposal[i] if moved else position[i]


@inlined
def tuned(walker: Record, scale: float, moved: bool, rate: float) -> float:
    return min(scale * math.exp(walker.gain * (moved - rate)), WIDEST) if walker.gain else scale


@inlined
def shaped(factor: Pointer, noise: Pointer, i: int, dimension: int) -> float:
    total = 0.0
    for j in range(i + 1):
        total += factor[i * dimension + j] * noise[j]
    return total


@inlined
def walk(walker: Record) -> None:
    proposal, noise, widths = row(walker, PROPOSAL), row(walker, NOISE), row(walker, WIDTHS)
    for i in range(walker.dimension):
        noise[i] = normal(walker)
        step = shaped(as_doubles(walker.factor), noise, i, walker.dimension) if walker.factor else widths[i] * noise[i]
        proposal[i] += walker.scale * step
    moved = accept(walker, 0.0)
    settle(walker, moved)
    walker.scale = tuned(walker, walker.scale, moved, walker.target_rate)


@routine
def leap_density(walker: Record, point: Pointer) -> float:
    """The log density of a leap to this point, up to a constant."""
    noise, dimension, total = row(walker, NOISE), walker.dimension, -math.inf
    for part in range(walker.leap_count):
        factor = shifted(as_doubles(walker.leap_factor), part * dimension * dimension)
        centre, distance = shifted(as_doubles(walker.leap_centre), part * (dimension + 2)), 0.0
        for i in range(dimension):
            noise[i] = 0.0
            noise[i] = (point[i] - centre[i] - shaped(factor, noise, i, dimension)) / factor[i * dimension + i]
            distance += noise[i] * noise[i]
        term = centre[dimension + 1] - (LEAP_HALF_FREEDOM + dimension / 2) * math.log(2 * LEAP_HALF_FREEDOM + distance)
        total = max(total, term) + math.log(1 + math.exp(-abs(total - term))) if part else term
    return total


@routine
def leap(walker: Record) -> None:
    """Propose from a mixture of Student t distributions that does not depend on the position."""
    proposal, noise, dimension = row(walker, PROPOSAL), row(walker, NOISE), walker.dimension
    factor, centre, left = as_doubles(walker.leap_factor), as_doubles(walker.leap_centre), uniform(walker)
    for _ in range(walker.leap_count - 1):
        left -= centre[dimension]
        if left < 0:
            break
        factor, centre = shifted(factor, dimension * dimension), shifted(centre, dimension + 2)
    product = 1.0
    for _ in range(LEAP_HALF_FREEDOM):
        product *= uniform(walker)
    spread = math.sqrt(-LEAP_HALF_FREEDOM / math.log(product))
    for i in range(dimension):
        noise[i] = spread * normal(walker)
        proposal[i] = centre[i] + shaped(factor, noise, i, dimension)
    moved = accept(walker, leap_density(walker, row(walker, POSITION)) - leap_density(walker, proposal))
    settle(walker, moved)
    walker.leaps += 1
    walker.leaps_taken += moved


@routine
def step_each(walker: Record, first: int) -> None:
    """One step for each coordinate from `first` on. A whole number moves by at least 1."""
    position, proposal, widths = row(walker, POSITION), row(walker, PROPOSAL), row(walker, WIDTHS)
    for i in range(first, walker.size):
        step = widths[i] * normal(walker)
        proposal[i] += step if i < walker.dimension else math.copysign(1 + math.floor(min(abs(step), 1e15)), step)
        moved = accept(walker, 0.0)
        if walker.status != OK:
            return
        position[i] = proposal[i] = proposal[i] if moved else position[i]
        widths[i] = max(tuned(walker, widths[i], moved, ONE_DIMENSIONAL_RATE), 0.0 if i < walker.dimension else 0.5)


@exported(from_dtype(WALKER), int64, int64, DOUBLES, DOUBLES)
def advance(walker: Record, draws: int, thin: int, positions: Pointer, statistics: Pointer) -> int:
    """Write each draw, with its log density and the share of its proposals that were accepted."""
    position = row(walker, POSITION)
    for draw in range(draws):
        evaluations, moves = walker.evaluations, walker.moves
        for _ in range(thin):
            first = 0 if walker.one_by_one else walker.dimension
            if first and walker.leap_share and uniform(walker) < walker.leap_share:
                leap(walker)
            elif first:
                walk(walker)
            if first < walker.size and walker.status == OK:
                step_each(walker, first)
            if walker.status != OK:
                return walker.status
            if stop_requested(walker.workspace):
                return STOPPED
        for i in range(walker.size):
            positions[draw * walker.size + i] = position[i]
        statistics[2 * draw] = walker.log_density
        statistics[2 * draw + 1] = (walker.moves - moves) / (walker.evaluations - evaluations)
    return OK
