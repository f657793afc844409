"""Particles that explore one level, or diffuse through all of them."""

import math

from numba import from_dtype, int64

from posterity.evidence.native.layout import (
    CHANCES,
    COUNT_FIELDS,
    ENDS,
    JOURNEYS,
    LANE,
    LEVEL,
    LOG_LIKELIHOOD,
    MOVE_COUNT,
    PEAK,
    POSITION,
    PRIOR,
    RUNG,
    SIDE,
    STARTS,
    STAY,
    SUM,
    THRESHOLD,
    TIE,
)
from posterity.evidence.native.moves import make_move
from posterity.inference.native.variates import uniform
from posterity.runtime.entry_calls import call_entry, stop_requested
from posterity.runtime.routines import DOUBLES, INTEGERS, Pointer, Record, as_doubles, exported, inlined, shifted
from posterity.runtime.workspace import Status

OK, STOPPED = int(Status.OK), int(Status.STOPPED)
LANE_RECORD = from_dtype(LANE)


@inlined
def level_at(lane: Record, number: int) -> Pointer:
    return shifted(as_doubles(lane.levels), number * lane.level_width)


@inlined
def step(lane: Record, level: Pointer, particle: Pointer, tuning: bool) -> None:
    draw, move = uniform(lane), 0
    while move < MOVE_COUNT - 1 and draw > level[CHANCES + move]:
        move += 1
    make_move(lane, level, particle, move, tuning)
    if stop_requested(lane.workspaces[PRIOR]):
        lane.status = STOPPED


@inlined
def highest_cleared(lane: Record, number: int, log_likelihood: float) -> int:
    """From a level that the particle is in. A tie is broken by an exponential variate, which has no memory."""
    while number + 1 < lane.level_count:
        here, above = level_at(lane, number), level_at(lane, number + 1)
        if log_likelihood < above[THRESHOLD]:
            break
        if log_likelihood == above[THRESHOLD]:
            passed = here[TIE] if log_likelihood == here[THRESHOLD] else 0.0
            if passed - math.log(uniform(lane)) < above[TIE]:
                break
        number += 1
    return number


@inlined
def save(lane: Record, particle: Pointer, saved: Pointer, place: int) -> None:
    width = POSITION + lane.size
    for i in range(width):
        saved[place * width + i] = particle[i]


@exported(LANE_RECORD, int64, DOUBLES, int64, int64, int64, DOUBLES)
def explore(lane: Record, number: int, particles: Pointer, count: int, saves: int, thin: int, saved: Pointer) -> int:
    """Move each of some particles within one level, saving it every `thin` steps."""
    level = level_at(lane, number)
    for each in range(count):
        particle = shifted(particles, each * (POSITION + lane.size))
        for done in range(saves):
            for _ in range(thin):
                step(lane, level, particle, thin > 0)
                if lane.status != OK:
                    return lane.status
            save(lane, particle, saved, each * saves + done)
    return OK


@inlined
def add_likelihood(counts: Pointer, log_likelihood: float) -> None:
    counts[ENDS] += 1
    if log_likelihood > counts[PEAK]:
        counts[SUM] = counts[SUM] * math.exp(counts[PEAK] - log_likelihood) + 1
        counts[PEAK] = log_likelihood
    elif log_likelihood > -math.inf:
        counts[SUM] += math.exp(log_likelihood - counts[PEAK])


@exported(LANE_RECORD, DOUBLES, int64, int64, DOUBLES, DOUBLES)
def diffuse(lane: Record, particle: Pointer, saves: int, thin: int, saved: Pointer, counts: Pointer) -> int:
    """Move a particle, then draw its level from all that it clears, again and again."""
    number = int64(particle[LEVEL])
    for done in range(saves):
        for _ in range(thin):
            step(lane, level_at(lane, number), particle, thin < 0)
            if lane.status != OK:
                return lane.status
            counts[number * COUNT_FIELDS + STARTS] += 1
            number = highest_cleared(lane, number, particle[LOG_LIKELIHOOD])
            particle[RUNG] = number
            side = -1.0 if number <= lane.prior_level else 1.0 if number >= lane.posterior_level else particle[SIDE]
            particle[JOURNEYS] += side * particle[SIDE] < 0
            particle[SIDE] = side
            add_likelihood(shifted(counts, number * COUNT_FIELDS), particle[LOG_LIKELIHOOD])
            while uniform(lane) > level_at(lane, number)[STAY]:
                number -= 1
        particle[LEVEL] = number
        save(lane, particle, saved, done)
    return OK


@exported(int64, int64, DOUBLES, int64, DOUBLES, int64, int64, INTEGERS)
def call_rows(
    entry: int, workspace: int, rows: Pointer, step: int, results: Pointer, width: int, count: int, statuses: Pointer
) -> int:
    """Call an entry on each row, whatever became of the row before."""
    for each in range(count):
        statuses[each] = call_entry(entry, workspace, shifted(rows, each * step), 0, shifted(results, each * width))
    return OK
