"""Updates that need only the blanket's density: enumeration, and slice sampling (Neal 2003) of reals and counts."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from posterity.compiler.gibbs.blanket import Score, Unit, listening
from posterity.ir.kernel.arrays import Stored, empty
from posterity.ir.kernel.code import Block, Value
from posterity.ir.kernel.staging import (
    Cell,
    floor,
    is_nan,
    loop,
    maximum,
    minimum,
    repeat_while,
    select,
    sqrt,
    to_int,
    to_real,
    when,
)
from posterity.maths import constraints
from posterity.maths.distributions import variates
from posterity.maths.elementary import exp

# The bracket is this many mean jumps wide. It then nearly always holds the slice, and most sweeps need not step out.
WIDTH_IN_JUMPS = 8.0
STEPPING_SHARE = 0.125
STEPPING_RATE = 0.1
MOST_STEPS_OUT = 100
MOST_TRIES = 400
JUMP_RANGE = (1e-290, 1e100)
# A value that has rounded to its bound goes on from here, which is about one float away from a bound of 1.
EDGE_COORDINATE = 37.0
LARGEST_COUNT = 2.0**52

LEVEL, LEFT, RIGHT, SHRINK, GIVE_UP, DONE = range(6)

Trial = Callable[[Value, Block], Score]  # Sets the unit from a number, and scores it.


@dataclass(frozen=True)
class Tuning:
    """The mean jump of one coordinate, and how much the next jump counts in it: nothing, once tuning has ended."""

    jump: Stored
    rate: Value


def enumerate_values(unit: Unit) -> None:
    """Of one unknown, or of a few together."""
    support = unit.update.support
    lows = support.low.reshape(-1, unit.width).astype(int)
    sizes = support.high.reshape(lows.shape).astype(int) - lows + 1
    count, most = unit.tables.look_up(sizes.prod(axis=1), unit.index), int(sizes.prod(axis=1).max())

    def assign(state: Value) -> None:
        for column in range(unit.width):
            low, size = (unit.tables.look_up(table[:, column], unit.index) for table in (lows, sizes))
            unit.element(column).assign(low + (state if column == unit.width - 1 else state % size))
            state = state // size

    weights, failures = empty((most,)), empty((most,))
    fewest, largest = Cell(math.inf), Cell(-math.inf)
    for state in loop(count):
        assign(state)
        score = unit.score(unit.lowering.builder.block if most > 1 else None)
        weights[state], failures[state] = score.log_density, score.failures
        best = select(score.failures == fewest.value, maximum(score.log_density, largest.value), largest.value)
        largest.set(select(score.failures < fewest.value, score.log_density, best))
        fewest.set(minimum(score.failures, fewest.value))
    mass, fewest_failures, shift = Cell(0.0), fewest.value, largest.value
    for state in loop(count):
        weights[state] = select(failures[state] == fewest_failures, exp(weights[state] - shift), 0.0)
        mass.add(weights[state])
    scale = 1 / mass.value
    assign(variates.index(count, lambda state: weights[state] * scale))
    unit.refresh()


def _slice(
    unit: Unit, start: Value, tuning: Tuning, trial: Trial, low: Value | None = None, high: Value | None = None
) -> None:
    """Leaves the unit at the point that it last tried. A machine of phases needs the blanket's code only once."""
    width = WIDTH_IN_JUMPS * tuning.jump.at()
    left = Cell(start - width * variates.uniform())
    right = Cell(left.value + width)
    steps_left, steps_right, phase = Cell(0), Cell(0), Cell(LEVEL)
    # From a far start the slice is vast, and long steps would land somewhere worse to come back from.
    with when((variates.uniform() < STEPPING_SHARE) & (tuning.rate < STEPPING_RATE)):
        steps_left.set(to_int(MOST_STEPS_OUT * variates.uniform()))
        steps_right.set(MOST_STEPS_OUT - 1 - steps_left.value)
    point, level, allowed, tries = Cell(start), Cell(-variates.exponential()), Cell(0.0), Cell(0)

    with repeat_while(lambda: phase.value != DONE):
        now, at = phase.value, point.value
        score = trial(at, unit.lowering.builder.block)
        level.set(select(now == LEVEL, level.value + score.log_density, level.value))
        allowed.set(select(now == LEVEL, score.failures, allowed.value))
        above = (score.failures == allowed.value) & (score.log_density >= level.value)
        inside = above | (score.failures < allowed.value)
        for side, steps, end, outwards in ((LEFT, steps_left, left, -width), (RIGHT, steps_right, right, width)):
            end.set(select((now == side) & inside, at + outwards, end.value))
            steps.set(select(now == side, select(inside, steps.value - 1, 0), steps.value))
        left.set(select((now == SHRINK) & (at < start), at, left.value))
        right.set(select((now == SHRINK) & (at >= start), at, right.value))
        if low is not None and high is not None:
            steps_left.set(select(left.value <= low, 0, steps_left.value))
            steps_right.set(select(right.value >= high, 0, steps_right.value))
            left.set(maximum(left.value, low))
            right.set(minimum(right.value, high))
        tries.set(tries.value + 1)
        upcoming = select(steps_left.value > 0, LEFT, select(steps_right.value > 0, RIGHT, SHRINK))
        upcoming = select(tries.value < MOST_TRIES, upcoming, GIVE_UP)
        phase.set(select(((now == SHRINK) & inside) | (now == GIVE_UP), DONE, upcoming))
        with when(phase.value != DONE):
            inner = left.value + (right.value - left.value) * variates.uniform()
            outer = select(upcoming == LEFT, left.value, right.value)
            point.set(select(upcoming == SHRINK, inner, select(upcoming == GIVE_UP, start, outer)))

    jump = tuning.jump.at() + tuning.rate * (abs(point.value - start) - tuning.jump.at())
    tuning.jump.assign(minimum(maximum(jump, JUMP_RANGE[0]), JUMP_RANGE[1]))


def slice_reals(unit: Unit, jumps: Stored, rate: Value) -> None:
    """A constrained unit moves on the sampler's unconstrained scale, one coordinate at a time."""
    constraint = unit.update.constraint
    if constraint is None:
        element = unit.element(0)

        def plain(point: Value, trial: Block) -> Score:
            element.assign(point)
            return unit.score(trial)

        _slice(unit, element.at(), Tuning(jumps.part(0), rate), plain)
        return

    place, free = unit.place(), empty(jumps.shape)
    arguments = unit.bounds()
    constraints.unconstrain(constraint.kind, arguments, place, free)
    # Of a unit vector, only the direction is kept between sweeps. Its length is independent of everything else.
    length = sqrt(variates.chi_square(free.shape[0])) if constraint.kind == "unit_vector" else 1.0
    for coordinate in loop(free.shape[0]):
        value = free[coordinate] * length
        edge = select(value > 0, EDGE_COORDINATE, -EDGE_COORDINATE)
        free[coordinate] = select(is_nan(value), 0.0, select(abs(value) == math.inf, edge, value))

    for coordinate in loop(free.shape[0]):

        def transformed(point: Value, trial: Block, coordinate: Value = coordinate) -> Score:
            free[coordinate], jacobian, broken = point, Cell(0.0), Cell(0.0)
            value = empty(place.shape)
            with listening(unit.lowering, jacobian.add, lambda holds: broken.add(select(holds, 0.0, 1.0))):
                constraints.constrain(constraint.kind, arguments, free, value, jacobian.add)
            place.assign(value)
            score = unit.score(trial)
            return Score(score.failures + broken.value, score.log_density + jacobian.value)

        _slice(unit, free[coordinate], Tuning(jumps.part(coordinate), rate), transformed)


def slice_count(unit: Unit, jumps: Stored, rate: Value) -> None:
    element, (lower, upper) = unit.element(0), unit.bounds()
    low = to_real(-LARGEST_COUNT) if lower is None else maximum(to_real(lower), -LARGEST_COUNT)
    high = to_real(LARGEST_COUNT) if upper is None else minimum(to_real(upper), LARGEST_COUNT)
    _slice_whole(unit, to_real(element.at()), low, high, Tuning(jumps.part(0), rate), element.assign)


def exchange(unit: Unit, jumps: Stored, rate: Value) -> None:
    """The first count gains what the second loses."""
    first, second, support = unit.element(0), unit.element(1), unit.update.support
    total = first.at() + second.at()
    lows, highs = (
        [unit.tables.look_up(column.clip(-LARGEST_COUNT, LARGEST_COUNT), unit.index) for column in ends.T]
        for ends in (support.low, support.high)
    )

    def assign(count: Value) -> None:
        first.assign(count)
        second.assign(total - count)

    low, high = maximum(lows[0], total - highs[1]), minimum(highs[0], total - lows[1])
    _slice_whole(unit, to_real(first.at()), low, high, Tuning(jumps.part(0), rate), assign)


def _slice_whole(
    unit: Unit, count: Value, low: Value, high: Value, tuning: Tuning, assign: Callable[[Value], None]
) -> None:
    """The count is the floor of a real, whose fraction is uniform."""

    def whole(point: Value, trial: Block) -> Score:
        assign(to_int(minimum(floor(point), high)))
        return unit.score(trial)

    with when(low <= high):
        _slice(unit, minimum(maximum(count, low), high) + variates.uniform(), tuning, whole, low, high + 1)
