"""An initial value problem with its checks and tolerances, and the step control that its solvers share.

A solver finds each step on frozen numbers, and then repeats the accepted one for the reverse sweep to differentiate.
So a failed trial, which may be full of NaN, never reaches the gradient.
"""

from collections.abc import Callable
from typing import Any

from posterity.ir.kernel.arrays import Array, Stored, empty
from posterity.ir.kernel.code import Scalar, Value
from posterity.ir.kernel.faults import require
from posterity.ir.kernel.staging import Cell, choose, frozen, is_nan, loop, maximum, minimum, select, to_real
from posterity.maths.elementary import power
from posterity.maths.functions.operands import inexact, require_elements, require_finite, require_positive

# Whatever the model allows between two times.
MOST_STEPS = 10_000_000
# The reals that the steps of one solution may be expected to leave on the tape.
TAPE_ROOM = 100_000_000
# A model's limit on steps was chosen for other solvers, which may take fewer.
STEP_ALLOWANCE = 4
# A step shorter than this share of the time so far cannot move it.
SHORTEST_STEP = 2e-16
# Rounding errors would swamp a finer relative tolerance.
FINEST_TOLERANCE = 1e-15
# Stan also holds the sensitivities to the tolerances. They are often far larger than the states, as at the start of an
# epidemic, so the absolute tolerance loosens its solution much less than it would ours. Here states down to this size
# keep the relative tolerance, unless the absolute one is already this fine.
SMALL_STATE = 1e-3
FINE_ABSOLUTE_TOLERANCE = 1e-10
# A state that is within this share of its initial value has not left it.
REST = 1e-12
# The relative size of a finite difference.
NUDGE = 1.5e-8


def largest(count: Scalar, term: Callable[[Value], Scalar]) -> Value:
    """The largest absolute value, or NaN if any is."""
    result = Cell(0.0)
    for i in loop(count):
        size = abs(to_real(term(i)))
        result.set(select((size > result.value) | is_nan(size), size, result.value))
    return result.value


def nudge(coordinate: Value, scale: Value) -> Value:
    """A finite difference for a coordinate, where the largest is `scale`. It is positive, as states often are."""
    return (coordinate + NUDGE * maximum(abs(coordinate), 1e-5 * scale)) - coordinate


class Problem:
    """Time counts from the initial time, whose derivative therefore needs no special care."""

    def __init__(
        self,
        name: str,
        rates: Callable[[Value, Array], Array],
        initial: Array,
        start: Value,
        times: Array,
        relative: Scalar,
        absolute: Scalar,
        most_steps: Scalar,
    ):
        self.name, self._rates = name, rates
        self.initial, self.start, self.times = inexact(initial).copy(), to_real(start), inexact(times).copy()
        self.size, self.count = initial.shape[0], times.shape[0]
        self._check(to_real(relative), to_real(absolute), to_real(most_steps))
        self.relative = maximum(frozen(relative), FINEST_TOLERANCE)
        self.absolute = minimum(frozen(absolute), maximum(SMALL_STATE * self.relative, FINE_ABSOLUTE_TOLERANCE))
        self.most_steps = minimum(STEP_ALLOWANCE * frozen(most_steps), MOST_STEPS)
        self.taped = Cell(0)
        self.span = frozen(self.times[self.count - 1] - self.start)
        self.solution = empty((self.count, self.size))

    def _check(self, relative: Value, absolute: Value, most_steps: Value) -> None:
        name, times = self.name, self.times
        require_elements(self.initial, 1, f"the initial state of {name}")
        require_elements(times, 1, f"the array of times of {name}")
        require_finite(self.initial, f"the initial state of {name}")
        require_finite(inexact(self.start), f"the initial time of {name}")
        require_finite(times, f"the times of {name}")
        require_positive(relative, f"the relative tolerance of {name}")
        require_positive(absolute, f"the absolute tolerance of {name}")
        require_positive(most_steps, f"the limit on the steps of {name}")
        cause = ("the first is ", times[0], " and the initial time is ", self.start)
        require(times[0] > self.start, f"the times of {name} must come after the initial time", *cause)
        for k in loop(self.count - 1):
            earlier, later = times[k], times[k + 1]
            require(earlier <= later, f"the times of {name} must be in order", later, " follows ", earlier)

    def rates(self, elapsed: Scalar, state: Stored, differentiated: bool = True) -> Array:
        """Inline the model's function."""
        result = self._rates((self.start if differentiated else frozen(self.start)) + elapsed, state)
        cause = ("it returns ", result.shape[0], " for ", self.size, " states")
        message = f"the function of {self.name} must return one derivative for each state"
        require(result.shape[0] == self.size, message, *cause, fatal=True)
        return Array((self.size,), lambda i: result[i] if differentiated else frozen(result[i]))

    def tolerance(self, before: Value, after: Value) -> Value:
        return self.absolute + self.relative * maximum(abs(before), abs(after))

    def require_progress(self, steps: Value, step: Value, elapsed: Value) -> None:
        time = frozen(self.start) + elapsed
        cause: tuple[Any, ...] = ("it reached time ", time, " with a step of ", step)
        fix = "for a stiff system use ode_bdf; otherwise look for a state that grows without bound"
        require(steps <= self.most_steps, f"{self.name} took too many steps", *cause, fix=fix)
        fix = "look for a derivative that is infinite or NaN there"
        moves = step > SHORTEST_STEP * maximum(elapsed, 1e-80 * self.span)
        require(moves, f"{self.name} cannot meet its tolerances", *cause, fix=fix)

    def require_tape_room(self, reals: Value) -> None:
        """Count one more step. To run out of tape would end the run, where this only rejects the point."""
        self.taped.set(self.taped.value + reals)
        cause = ("it has taken ", self.taped.value // reals, " steps of ", self.size, " states")
        require(self.taped.value <= TAPE_ROOM, f"{self.name} took too many steps to differentiate", *cause)

    def at_rest(self, state: Array, i: Value) -> Value:
        first = frozen(self.initial[i])
        return abs(frozen(state[i]) - first) <= REST * abs(first)

    def resting_step(self, rate: Value, elapsed: Value) -> Value:
        """The longest step while some states are at rest, and would return to it at this rate.

        They show no error however long the step, but their derivatives by the parameters may be on the move.
        """
        share = power(1000 * self.relative, 0.2)
        return choose(rate > 0, lambda: share * maximum(1 / rate, 0.2 * elapsed), lambda: self.span)
