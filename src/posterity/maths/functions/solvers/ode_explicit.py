"""Non-stiff differential equations, by Dormand and Prince's pair of orders 5 and 4 with its dense output.

The coefficients are in Hairer, Norsett and Wanner, Solving Ordinary Differential Equations I, sections II.5 and II.6.
"""

from functools import partial
from typing import Any

from posterity.ir.kernel.arrays import Array, Stored, empty, table
from posterity.ir.kernel.code import BUILDER, Scalar, Value
from posterity.ir.kernel.staging import (
    Cell,
    frozen,
    is_finite,
    loop,
    maximum,
    minimum,
    repeat_while,
    select,
    sqrt,
    to_int,
    total,
    when,
)
from posterity.maths.functions.solvers.ode_problem import Problem, largest, nudge

STAGES = 7
NODES = [1 / 5, 3 / 10, 4 / 5, 8 / 9, 1.0, 1.0]
# The last row is the solution itself, so the last stage is also the next step's first.
COUPLINGS = [
    [1 / 5],
    [3 / 40, 9 / 40],
    [44 / 45, -56 / 15, 32 / 9],
    [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
    [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
    [35 / 384, 0.0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
]
ERROR_WEIGHTS = [71 / 57600, 0.0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40]
DENSE_WEIGHTS = [
    -12715105075 / 11282082432,
    0.0,
    87487479700 / 32700410799,
    -10690763975 / 1880347072,
    701980252875 / 199316789632,
    -1453857185 / 822651844,
    69997945 / 29380423,
]
# The step times the fastest rate of decay, up to which the method is stable.
STABLE_REACH = 3.0
# Only the states steer the steps. With this margin their derivatives are as accurate as Stan's, which steer too.
CAUTION = 20
TAPED_PER_STATE = 50


class _Step:
    """The stages of one step."""

    def __init__(self, problem: Problem, state: Array, first_rates: Array, differentiated: bool):
        self.problem, self.differentiated = problem, differentiated
        self.state, self.end = state.copy(), empty(state.shape)
        self.slopes = empty((STAGES, problem.size))
        self.slopes[0] = first_rates

    def take(self, elapsed: Value, step: Value) -> None:
        nodes, couplings = table(NODES), table([number for row in COUPLINGS for number in row])
        for stage in loop(STAGES - 1):
            row = stage * (stage + 1) // 2
            for i in loop(self.problem.size):
                slope = total(stage + 1, lambda j: couplings[row + j] * self.slopes[j, i])  # noqa: B023
                self.end[i] = self.state[i] + step * slope
            self.slopes[stage + 1] = self.problem.rates(elapsed + nodes[stage] * step, self.end, self.differentiated)

    def advance(self) -> None:
        self.state.assign(self.end)
        self.slopes[0] = self.slopes[STAGES - 1]

    def combined(self, weights: list[float], i: Value) -> Any:
        return sum(weight * self.slopes[j, i] for j, weight in enumerate(weights) if weight)

    def error(self, step: Value) -> Value:
        """In units of the tolerance."""

        def share(i: Value) -> Value:
            tolerance = self.problem.tolerance(self.state[i], self.end[i])
            return select(is_finite(self.end[i]), self.combined(ERROR_WEIGHTS, i) / tolerance, self.end[i])

        return CAUTION * step * largest(self.problem.size, share)

    def interpolate(self, step: Value, fraction: Value, result: Stored) -> None:
        for i in loop(self.problem.size):
            change = self.end[i] - self.state[i]
            first = step * self.slopes[0, i] - change
            second = change - step * self.slopes[STAGES - 1, i] - first
            bend = first + fraction * (second + (1 - fraction) * step * self.combined(DENSE_WEIGHTS, i))
            result[i] = self.state[i] + fraction * (change + (1 - fraction) * bend)


def _limit_while_resting(trial: _Step, elapsed: Value, step: Cell, resting: Cell) -> None:
    """Disturb the states that have not moved yet, to see how fast they answer."""
    problem, state = trial.problem, trial.state
    resting.set(total(problem.size, lambda i: to_int(problem.at_rest(state, i)), 0) > 0)
    with when(resting.value):
        scale = largest(problem.size, state.at) + problem.absolute
        size = nudge(scale, scale)
        # Unequal pushes, lest an exchange between two states cancel them.
        push = Array(state.shape, lambda i: select(problem.at_rest(state, i), size / (1 + i % 2 * 7), 0.0))
        rates = problem.rates(elapsed, Array(state.shape, lambda i: state[i] + push[i]).copy(), differentiated=False)
        rate = largest(problem.size, lambda i: select(push[i] > 0, (rates[i] - trial.slopes[0, i]) / size, 0.0))
        # A square root or the like answers without bound, and says nothing of the step.
        with when(rate * problem.span < 0.1 * problem.most_steps):
            step.set(minimum(step.value, minimum(problem.resting_step(rate, elapsed), STABLE_REACH / (2 * rate))))


def _first_step(problem: Problem, trial: _Step) -> Value:
    """A twentieth of the time in which the fastest state would change by its own size."""
    floor = problem.absolute / problem.relative
    speed = largest(problem.size, lambda i: trial.slopes[0, i] / (abs(trial.state[i]) + floor))
    return minimum(0.05 / speed, 0.01 * problem.span)


def solve_explicit(
    name: str,
    rates: Any,
    initial: Array,
    start: Value,
    times: Array,
    relative: Scalar = 1e-6,
    absolute: Scalar = 1e-6,
    most_steps: Scalar = 1_000_000,
    *,
    stops_at_times: bool = False,
) -> Stored:
    """Stan's `ode_ckrk` ends a step at each output time, and so sees a dose that the others may step over."""
    problem = Problem(name, rates, initial, start, times, relative, absolute, most_steps)
    first_rates = problem.rates(0.0, problem.initial).copy()
    trial = kept = _Step(problem, problem.initial.map(frozen), first_rates.map(frozen), differentiated=False)
    if BUILDER.get().differentiates:
        kept = _Step(problem, problem.initial, first_rates, differentiated=True)
    clock, proposal, resting = Cell(0.0), Cell(_first_step(problem, trial)), Cell(True)
    reported, steps = Cell(0), Cell(0)

    def next_time() -> Value:
        return problem.times[minimum(reported.value, problem.count - 1)] - problem.start

    with repeat_while(lambda: reported.value < problem.count):
        goal = frozen(next_time()) if stops_at_times else problem.span
        elapsed, taken, accepted = clock.value, Cell(0.0), Cell(False)
        with when(resting.value):
            _limit_while_resting(trial, elapsed, proposal, resting)
        with repeat_while(lambda: ~accepted.value):
            steps.set(steps.value + 1)
            problem.require_progress(steps.value, proposal.value, elapsed)
            taken.set(minimum(proposal.value, goal - elapsed))
            trial.take(elapsed, taken.value)
            error = trial.error(taken.value)
            accepted.set(error <= 1)
            # Between the fourth root and the eighth, for the fifth at less cost.
            root = sqrt(sqrt(error))
            factor = minimum(maximum(0.85 / (0.8 * root + 0.2), 0.2), 5.0)
            # A step that was cut short to arrive says little against a longer one.
            proposal.set(maximum(select(factor >= 1, proposal.value, 0.0), taken.value * factor))
        step = taken.value
        clock.set(select(step == goal - elapsed, goal, elapsed + step))
        if kept is not trial:
            problem.require_tape_room(TAPED_PER_STATE * (problem.size + 1))
            kept.take(elapsed, step)

        with repeat_while(lambda: (reported.value < problem.count) & (next_time() <= clock.value)):
            kept.interpolate(step, (next_time() - elapsed) / step, problem.solution[reported.value])
            reported.set(reported.value + 1)
            steps.set(0)
        trial.advance()
        if kept is not trial:
            kept.advance()
    return problem.solution


def ode_adams(rates: Any, initial: Array, start: Value, times: Array, *controls: Scalar) -> Stored:
    """Stan's defaults for it are those of the stiff solver."""
    return solve_explicit("ode_adams", rates, initial, start, times, *(controls or (1e-10, 1e-10, 100_000_000)))


ENTRIES = {
    "ode_rk45": partial(solve_explicit, "ode_rk45"),
    "ode_ckrk": partial(solve_explicit, "ode_ckrk", stops_at_times=True),
    "ode_adams": ode_adams,
}
