"""Roots of systems of equations, by Powell's dogleg between Newton's step and steepest descent.

The search runs on frozen numbers. Two more Newton steps, with the Jacobian frozen, then give the derivative of the
implicit function: the second squares the error of the finite differences.
"""

import math
from collections.abc import Callable
from functools import partial

from posterity.ir.kernel.arrays import Array, Stored, empty, zeros
from posterity.ir.kernel.code import BUILDER, Scalar, Value
from posterity.ir.kernel.faults import require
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
    when,
)
from posterity.maths.functions.dense import LU, add_multiple, dot
from posterity.maths.functions.operands import inexact, require_finite, require_positive
from posterity.maths.functions.products import matmul
from posterity.maths.functions.shapes import as_column
from posterity.maths.functions.solvers.ode_problem import NUDGE
from posterity.maths.functions.triangular import solve_by_frozen

# The search ends at a step this small beside the root, or at the model's own limit if that is smaller.
SETTLED = 1e-10
# The relative error that will do in a finite difference, and the least one.
AGREEMENT = 1e-5
NARROWEST = 1e-30
MOST_STEPS = 100_000


def _length(x: Array) -> Value:
    return sqrt(dot(x, x))


def _dogleg(jacobian: Stored, lu: LU, values: Stored, radius: Value) -> Stored:
    """The step within the radius that most reduces the linearised equations, along Powell's path."""
    newton = values.map(lambda value: -value).copy()
    lu.solve(as_column(newton).stored())
    downhill = matmul(values, jacobian).map(lambda slope: -slope).copy()
    steepness = _length(downhill)
    reach = select(steepness > 0, (steepness / _length(matmul(jacobian, downhill).copy())) ** 2, 0.0)
    corner = downhill.map(lambda slope: slope * minimum(radius / steepness, reach)).copy()
    leg = Array(values.shape, lambda i: newton[i] - corner[i]).copy()
    a, b, room = dot(leg, leg), dot(leg, corner), maximum(radius**2 - dot(corner, corner), 0.0)
    share = select(room > 0, minimum(room / (b + sqrt(b * b + a * room)), 1.0), 0.0)
    return Array(values.shape, lambda i: corner[i] + select(is_finite(a), share * leg[i], 0.0)).copy()


def solve_equations(
    name: str,
    equations: Callable[[Array], Array],
    guess: Array,
    step_tolerance: Scalar = SETTLED,
    tolerance: Scalar = 1e-6,
    most_steps: Scalar = 200,
) -> Array:
    size, root = guess.shape[0], inexact(guess).map(frozen).copy()
    require_finite(root, f"the guess of {name}")
    require(frozen(step_tolerance) >= 0, f"the step tolerance of {name} must not be negative")
    require(frozen(tolerance) >= 0, f"the function tolerance of {name} must not be negative")
    require_positive(most_steps, f"the limit on the steps of {name}")

    def evaluate(point: Stored) -> Array:
        result = equations(point)
        cause = ("it returns ", result.shape[0], " for ", size, " unknowns")
        message = f"the function of {name} must return one value for each unknown"
        require(result.shape[0] == size, message, *cause, fatal=True)
        return Array((size,), result.at)

    def differentiate_at_root() -> None:
        for j in loop(size):
            # A coordinate near zero says nothing of its scale, so narrow the difference until two agree.
            width, narrowing = Cell(NUDGE * maximum(abs(root[j]), 1.0)), Cell(True)
            jacobian[:, j] = math.nan
            with repeat_while(lambda: narrowing.value):  # noqa: B023
                point = root.copy()
                point[j] = root[j] + width.value
                slopes = evaluate(point).map(frozen).copy()
                change = empty((size,))
                for i in loop(size):
                    slopes[i] = (slopes[i] - values[i]) / (point[j] - root[j])
                    change[i] = slopes[i] - jacobian[i, j]
                agreed = _length(change) <= AGREEMENT * _length(slopes)
                with when(~agreed):
                    jacobian[:, j] = slopes
                narrowing.set(~agreed & (width.value > maximum(AGREEMENT * abs(root[j]), NARROWEST)))
                width.set(0.01 * width.value)
        lu.factor(jacobian)

    values, jacobian, lu, step = zeros((size,)), zeros((size, size)), LU(size), zeros((size,))
    miss, radius = Cell(math.inf), Cell(100 * maximum(_length(root), 1.0))
    steps, going = Cell(0), Cell(size > 0)
    with repeat_while(lambda: going.value):
        point = Array((size,), lambda i: root[i] + step[i]).copy()
        found = evaluate(point).map(frozen).copy()
        first, moved, better = steps.value == 0, _length(step), _length(found) < miss.value
        require(better | ~first, f"the function of {name} must be finite at the guess", "it is ", found)
        with when(better):
            root.assign(point)
            values.assign(found)
            miss.set(_length(found))
            differentiate_at_root()
        radius.set(select(better, maximum(radius.value, 2 * moved), 0.25 * moved))
        step.assign(_dogleg(jacobian, lu, values, radius.value))
        steps.set(steps.value + 1)
        settled = (_length(step) <= minimum(frozen(step_tolerance), SETTLED) * _length(root)) | ~better
        stuck = ~(_length(step) > 1e-16 * _length(root))
        going.set(~(settled & (miss.value <= tolerance)) & ~stuck & (steps.value <= minimum(most_steps, MOST_STEPS)))
    cause = ("after ", steps.value, " steps the equations miss zero by ", miss.value, " at ", root)
    require((size == 0) | (miss.value <= tolerance), f"{name} found no root", *cause, fix="give it a nearer guess")

    result = empty((size,))
    result.assign(root)
    if BUILDER.get().differentiates:
        for _ in loop(2):
            add_multiple(result, -1.0, solve_by_frozen(lu, evaluate(result)))
    return Array((size,), lambda i: root[i] + select(is_finite(result[i]), result[i] - frozen(result[i]), 0.0))


ENTRIES = {name: partial(solve_equations, name) for name in ("solve_newton", "solve_powell")}
