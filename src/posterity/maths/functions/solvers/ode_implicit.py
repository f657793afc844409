"""Stiff differential equations, by the three-stage Radau IIA method, of order 5.

The method, its error estimate and its tolerances are in Hairer and Wanner, Solving Ordinary Differential Equations II,
section IV.8. Here each stage has its own Jacobian. Then a Newton step from the frozen solution is the implicit function
theorem, and the gradient needs only two: the second squares the error of the finite differences.
"""

import math
from typing import Any

from posterity.ir.kernel.arrays import Array, Stored, empty, table, zeros
from posterity.ir.kernel.code import BUILDER, Scalar, Value
from posterity.ir.kernel.staging import (
    Cell,
    each,
    frozen,
    loop,
    maximum,
    minimum,
    repeat_while,
    select,
    sqrt,
    total,
    when,
)
from posterity.maths.elementary import power
from posterity.maths.functions.dense import LU, add_multiple
from posterity.maths.functions.shapes import as_column, flatten, reshape
from posterity.maths.functions.solvers.ode_problem import Problem, largest, nudge
from posterity.maths.functions.triangular import solve_by_frozen

STAGES = 3
ROOT_6 = math.sqrt(6)
NODES = [(4 - ROOT_6) / 10, (4 + ROOT_6) / 10, 1.0]
COUPLINGS = [
    *((88 - 7 * ROOT_6) / 360, (296 - 169 * ROOT_6) / 1800, (-2 + 3 * ROOT_6) / 225),
    *((296 + 169 * ROOT_6) / 1800, (88 + 7 * ROOT_6) / 360, (-2 - 3 * ROOT_6) / 225),
    *((16 - ROOT_6) / 36, (16 + ROOT_6) / 36, 1 / 9),
]
REAL_EIGENVALUE = (6 + 81 ** (1 / 3) - 9 ** (1 / 3)) / 30
ERROR_WEIGHTS = [(-13 - 7 * ROOT_6) / 3, (-13 + 7 * ROOT_6) / 3, -1 / 3]
MOST_ITERATIONS = 8
MOST_GROWTH = 8.0


def _residual(changes: Stored, slopes: Stored, step: Value) -> Stored:
    """Of the stage equations, as one vector. `changes` are the stages less the state."""
    couplings = table(COUPLINGS)

    def element(stage: Value, i: Value) -> Value:
        return step * total(STAGES, lambda j: couplings[STAGES * stage + j] * slopes[j, i]) - changes[stage, i]

    return flatten(Array(changes.shape, element)).stored()


class _Trial:
    """The search for a step, on frozen numbers."""

    def __init__(self, problem: Problem):
        size = problem.size
        self.problem, self.state = problem, problem.initial.map(frozen).copy()
        self.changes, self.slopes = empty((STAGES, size)), empty((STAGES, size))
        self.jacobians, self.newton = zeros((STAGES, size, size)), LU(STAGES * size)
        # With no slope for the start, the first step is one in which next to nothing changes.
        self.last_changes, self.last_slope, self.last_step = zeros((STAGES, size)), zeros((size,)), Cell(0.0)

    def _predict(self, step: Value) -> None:
        """Extend the polynomial of the last step."""
        near, nodes = step < 2 * MOST_GROWTH * self.last_step.value, table(NODES)
        for stage in loop(STAGES):
            x = 1 + nodes[stage] * step / self.last_step.value
            weights = [math.prod((x - b) * (1 / (a - b)) for b in (0.0, *NODES) if b != a) for a in NODES]
            for i in loop(self.problem.size):
                reached = sum(weight * self.last_changes[j, i] for j, weight in enumerate(weights))
                self.changes[stage, i] = select(near, reached - self.last_changes[STAGES - 1, i], 0.0)

    def _evaluate(self, elapsed: Value, step: Value, with_jacobians: Value) -> None:
        problem, size, nodes = self.problem, self.problem.size, table(NODES)
        for stage in loop(STAGES):
            centre = Array((size,), lambda i: self.state[i] + self.changes[stage, i]).copy()  # noqa: B023
            scale = largest(size, centre.at) + problem.absolute
            for turn in loop(select(with_jacobians, size + 1, 1)):
                column = maximum(turn - 1, 0)
                point, difference = centre.copy(), nudge(centre[column], scale)
                point[column] = centre[column] + select(turn == 0, 0.0, difference)
                rates = problem.rates(elapsed + nodes[stage] * step, point, differentiated=False).copy()
                with when(turn == 0):
                    self.slopes[stage] = rates
                with when(turn != 0):
                    for i in loop(size):
                        self.jacobians[stage, i, column] = (rates[i] - self.slopes[stage, i]) * (1 / difference)

    def _factor(self, step: Value) -> None:
        size, couplings = self.problem.size, table(COUPLINGS)
        for other, j, stage, i in each((STAGES, size, STAGES, size)):
            row, column = stage * size + i, other * size + j
            coupled = step * couplings[STAGES * stage + other] * self.jacobians[other, i, j]
            self.newton.factors[row, column] = (row == column) - coupled
        self.newton.factor_in_place()

    def _size(self, term: Any) -> Value:
        """In units of the tolerance."""
        state, change, problem = self.state, self.changes[STAGES - 1], self.problem
        return largest(problem.size, lambda i: term(i) / problem.tolerance(state[i], state[i] + change[i]))

    def solve_stages(self, elapsed: Value, step: Value) -> Value:
        """Whether Newton's method converged."""
        relative = self.problem.relative
        self._predict(step)
        enough = maximum(0.03, 1e-14 / relative)
        count, last, going = Cell(0), Cell(math.inf), Cell(True)
        with repeat_while(lambda: going.value):
            stale = last.value * sqrt(relative) > 1
            self._evaluate(elapsed, step, stale)
            with when(stale):
                self._factor(step)
            correction = _residual(self.changes, self.slopes, step)
            self.newton.solve(as_column(correction).stored())
            by_stage = reshape(correction, *self.changes.shape)
            add_multiple(self.changes, 1.0, by_stage)
            size = self._size(lambda i: largest(STAGES, lambda stage: by_stage[stage, i]))
            count.set(count.value + 1)
            going.set((size > enough) & (size < last.value) & (count.value < MOST_ITERATIONS))
            last.set(size)
        return last.value <= enough

    def error(self, step: Value) -> Value:
        """Against a formula of order 3, damped in the stiff directions, in units of the tolerance."""
        size, reach = self.problem.size, REAL_EIGENVALUE * step
        damping, estimate = LU(size), empty((size, 1))
        damping.factor(Array((size, size), lambda i, j: (i == j) - reach * self.jacobians[0, i, j]))
        for i in loop(size):
            combined = sum(weight * self.changes[j, i] for j, weight in enumerate(ERROR_WEIGHTS))
            estimate[i, 0] = reach * self.last_slope[i] + REAL_EIGENVALUE * combined
        damping.solve(estimate)
        # The solution is of higher order than the estimate, which may therefore exceed the tolerance.
        return self._size(lambda i: estimate[i, 0]) * (10 * power(self.problem.relative, 1 / 3))

    def resting_rate(self) -> Value:
        problem, rate = self.problem, Cell(0.0)
        for i in loop(problem.size):
            with when(problem.at_rest(self.state, i)):
                rate.set(maximum(abs(self.jacobians[STAGES - 1, i, i]), rate.value))
        return rate.value

    def advance(self, step: Value) -> None:
        add_multiple(self.state, 1.0, self.changes[STAGES - 1])
        self.last_changes.assign(self.changes)
        self.last_slope.assign(self.slopes[STAGES - 1])
        self.last_step.set(step)


def _repeat_step(trial: _Trial, state: Stored, elapsed: Value, step: Value) -> None:
    """The accepted step once more, with its derivative."""
    problem, nodes = trial.problem, table(NODES)
    problem.require_tape_room((STAGES * problem.size + 10) ** 2)
    newton, changes = trial.newton.copy(), trial.changes.copy()
    for _ in loop(2):
        slopes = empty(changes.shape)
        for stage in loop(STAGES):
            point = Array(state.shape, lambda i: state[i] + changes[stage, i]).copy()  # noqa: B023
            slopes[stage] = problem.rates(elapsed + nodes[stage] * step, point)
        correction = solve_by_frozen(newton, _residual(changes, slopes, step))
        add_multiple(changes, 1.0, reshape(correction, *changes.shape))
    for i in loop(problem.size):
        # The value stays the trial's, so that it is the same with a gradient as without.
        moved = state[i] + changes[STAGES - 1, i]
        state[i] = trial.state[i] + (moved - frozen(moved))


def ode_bdf(
    rates: Any,
    initial: Array,
    start: Value,
    times: Array,
    relative: Scalar = 1e-10,
    absolute: Scalar = 1e-10,
    most_steps: Scalar = 100_000_000,
) -> Stored:
    problem = Problem("ode_bdf", rates, initial, start, times, relative, absolute, most_steps)
    trial, differentiates = _Trial(problem), BUILDER.get().differentiates
    state = problem.initial.copy() if differentiates else trial.state
    clock, proposal = Cell(0.0), Cell(1e-8 * problem.span)

    for k in loop(problem.count):
        # Steps end on the times asked for: between its ends a step is of lower order.
        goal, arrived, steps = problem.times[k] - problem.start, Cell(False), Cell(0)
        with repeat_while(lambda: ~arrived.value):  # noqa: B023
            elapsed, remaining = frozen(clock.value), frozen(goal - clock.value)
            taken, accepted = Cell(0.0), Cell(False)
            with repeat_while(lambda: ~accepted.value):  # noqa: B023
                steps.set(steps.value + 1)
                wanted = proposal.value
                problem.require_progress(steps.value, wanted, elapsed)
                step = select(remaining <= 1.1 * wanted, remaining, minimum(wanted, 0.5 * remaining))
                converged = trial.solve_stages(elapsed, step)
                error = trial.error(step)
                taken.set(step)
                accepted.set(converged & (error <= 1))
                root = select(elapsed == 0, error, sqrt(sqrt(error)))
                factor = select(converged, minimum(maximum(0.85 / root, 0.01), MOST_GROWTH), 0.3)
                # A step that was cut short to arrive says little against a longer one.
                proposal.set(select(converged & (factor >= 1), maximum(factor * step, wanted), factor * step))
            arrived.set(taken.value == remaining)
            trial.advance(taken.value)
            step = select(arrived.value, goal - clock.value, taken.value)
            if differentiates:
                _repeat_step(trial, state, clock.value, step)
            clock.set(select(arrived.value, goal, clock.value + step))
            proposal.set(minimum(problem.resting_step(trial.resting_rate(), elapsed), proposal.value))
        problem.solution[k] = state
    return problem.solution


ENTRIES = {"ode_bdf": ode_bdf}
