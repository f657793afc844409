"""Differential equations, roots and integrals, against closed forms and SciPy."""

import math

import numpy as np
import pytest
from scipy import integrate, linalg, optimize, special

from posterity.errors import ModelError
from posterity.ir.kernel.arrays import table
from posterity.ir.kernel.staging import select, sqrt
from posterity.maths.elementary import exp, log, power
from posterity.maths.functions import FUNCTIONS
from posterity.maths.functions.products import matmul
from posterity.maths.functions.scalars import atan
from posterity.maths.functions.shapes import stack
from tests.kernels import gradient, run
from tests.maths.functions.slopes import check_gradient

BOTH = pytest.mark.parametrize("solver", ["ode_rk45", "ode_bdf"])


def staged_ode(solver, rates, *controls):
    def solution(initial, start, times, theta):
        return FUNCTIONS[solver](lambda t, y: stack(*rates(t, y, theta)), initial, start, times, *controls)

    return solution


def scipy_ode(rates, method="DOP853", tolerance=1e-13):
    def solution(initial, start, times, theta):
        options = {"dense_output": True, "args": (theta,), "rtol": tolerance, "atol": tolerance / 1000}
        return integrate.solve_ivp(rates, (start, times[-1]), initial, method, **options).sol(times).T

    return solution


def seasonal_predation(t, y, theta):
    return (theta[0] / (1 + 0.1 * t) - theta[1] * y[1]) * y[0], (theta[3] * y[0] - theta[2]) * y[1]


PREDATION = (np.array([3.0, 0.7]), 0.5, np.array([0.6, 2.0, 2.0, 5.5, 9.0]), np.array([1.1, 0.5, 0.8, 0.3]))


@pytest.mark.parametrize("solver", ["ode_rk45", "ode_ckrk", "ode_adams", "ode_bdf"])
def test_solution_follows_the_tolerance(solver):
    truth = scipy_ode(seasonal_predation)(*PREDATION)
    for tolerance in (1e-4, 1e-10):
        ours = run(staged_ode(solver, seasonal_predation, tolerance, tolerance, 1000), *PREDATION)
        np.testing.assert_allclose(ours, truth, rtol=40 * tolerance)


@pytest.mark.parametrize(("solver", "tolerance"), [("ode_rk45", 1e-6), ("ode_adams", 1e-10), ("ode_bdf", 1e-10)])
def test_default_tolerances_are_stans(solver, tolerance):
    ours = run(staged_ode(solver, seasonal_predation), *PREDATION)
    np.testing.assert_allclose(ours, scipy_ode(seasonal_predation)(*PREDATION), rtol=40 * tolerance)


@BOTH
def test_gradient_by_state_start_times_and_parameters(solver):
    ours = staged_ode(solver, seasonal_predation, 1e-10, 1e-10, 10_000)
    check_gradient(ours, scipy_ode(seasonal_predation), PREDATION, tolerance=1e-7, step=1e-3)


@pytest.mark.parametrize("absolute", [1e-6, 1e-3])
def test_a_small_state_that_grows_keeps_the_relative_tolerance(absolute):
    def epidemic(t, y, k):
        return -k[0] * y[0] * y[1], (k[0] * y[0] - k[1]) * y[1]

    arguments = (np.array([1.0, 1e-4]), 0.0, np.linspace(2, 20, 10), np.array([1.7, 0.5]))
    ours = staged_ode("ode_rk45", epidemic, 1e-6, absolute, 500)
    np.testing.assert_allclose(run(ours, *arguments), scipy_ode(epidemic)(*arguments), rtol=1e-5)
    check_gradient(ours, scipy_ode(epidemic), arguments, tolerance=1e-5, step=1e-3)


def test_ckrk_sees_a_dose_at_an_output_time():
    ours = staged_ode("ode_ckrk", lambda t, y, k: (select(abs(t - k[0]) < 0.05, 10.0, 0.0),))
    assert run(ours, np.zeros(1), 0.0, np.arange(1.0, 49), np.array([31.0]))[-1] == pytest.approx([1], rel=1e-4)


def test_robertsons_stiff_reactions():
    def rates(t, y, k):
        first, second, third = k[0] * y[0], k[1] * y[1] * y[2], k[2] * y[1] * y[1]
        return second - first, first - second - third, third

    arguments = (np.array([1.0, 0, 0]), 0.0, np.array([0.4, 40, 4e3, 4e5]), np.array([0.04, 1e4, 3e7]))
    ours, truth = staged_ode("ode_bdf", rates, 1e-9, 1e-13, 1000), scipy_ode(rates, "LSODA", 1e-12)
    np.testing.assert_allclose(run(ours, *arguments), truth(*arguments), rtol=1e-7)
    check_gradient(ours, truth, arguments, fixed=(0, 1, 2), step=1e-2)


@BOTH
def test_a_system_large_enough_for_lapack(solver):
    random = np.random.default_rng(1)
    arguments = (random.normal(size=(18, 18)) / 3 - np.eye(18), random.normal(size=18))

    def ours(matrix, initial):
        return FUNCTIONS[solver](lambda t, y: matmul(matrix, y), initial, 0.0, table([2.0]), 1e-9, 1e-9)

    check_gradient(
        ours, lambda matrix, initial: linalg.expm(2 * matrix) @ initial, arguments, tolerance=1e-7, step=1e-4
    )


@BOTH
def test_a_state_at_rest_still_has_the_right_gradient(solver):
    """It shows no error, so unchecked steps would grow far beyond the time scale of its derivatives."""
    ours = staged_ode(solver, lambda t, y, k: (k[0] - k[1] * y[0],), 1e-8, 1e-8, 100_000)
    times = np.array([0.1, 0.5, *range(10, 100, 10)])

    def truth(initial, start, times, k):
        return k[0] / k[1] + (initial - k[0] / k[1]) * np.exp(-k[1] * (times - start))

    check_gradient(ours, truth, (np.array([2.0]), 0.0, times, np.array([8.0, 4.0])))


@BOTH
def test_trial_steps_that_leave_the_domain_do_not_spoil_the_gradient(solver):
    ours = staged_ode(solver, lambda t, y, k: (-k[0] * y[0] * sqrt(y[0]) * select(t > 1, 1e4, 1.0),), 1e-9, 1e-14)

    def truth(initial, start, times, k):
        return (initial**-0.5 + k[0] / 2 * (1 - start + 1e4 * (times - 1))) ** -2

    arguments = (np.array([2.0]), 0.0, np.array([1.01]), np.array([0.3]))
    check_gradient(ours, truth, arguments, fixed=(1,), tolerance=1e-5)


@BOTH
@pytest.mark.parametrize(
    ("rates", "times", "message"),
    [
        (lambda t, y, k: (y[0] * y[0],), [2.0], "cannot meet its tolerances|too many steps"),
        (lambda t, y, k: (log(-y[0]),), [2.0], "cannot meet its tolerances"),
        (lambda t, y, k: (y[0], y[0]), [2.0], "one derivative for each state"),
        (lambda t, y, k: (y[0],), [2.0, 1.0], "must be in order"),
        (lambda t, y, k: (y[0],), [0.0], "must come after the initial time"),
        (lambda t, y, k: (y[0],), [math.inf], "must be finite"),
        (lambda t, y, k: (y[0],), [], "at least one element"),
    ],
)
def test_an_unsolvable_problem_says_why(solver, rates, times, message):
    with pytest.raises(ModelError, match=message):
        run(staged_ode(solver, rates), np.ones(1), 0.0, np.array(times), 0.0)


def test_the_limit_on_steps_suggests_the_stiff_solver():
    ours = staged_ode("ode_rk45", lambda t, y, k: (-1e6 * (y[0] - t),), 1e-6, 1e-6, 500)
    with pytest.raises(ModelError, match="(?s)too many steps.*ode_bdf"):
        run(ours, np.ones(1), 0.0, np.ones(1), 0.0)


def circle_and_curve(y, theta):
    return y[0] * y[0] + y[1] * y[1] - theta[0], y[0] * y[1] * y[1] - theta[1]


@pytest.mark.parametrize("solver", ["solve_newton", "solve_powell"])
def test_root_and_its_gradient(solver):
    def ours(guess, theta):
        return FUNCTIONS[solver](lambda y: stack(*circle_and_curve(y, theta)), guess)

    def truth(guess, theta):
        return optimize.fsolve(circle_and_curve, guess, (theta,), xtol=1e-13)

    arguments = (np.array([3.0, 0.5]), np.array([5.0, 1.2]))
    np.testing.assert_allclose(run(ours, *arguments), truth(*arguments), rtol=1e-9)
    check_gradient(ours, truth, arguments, tolerance=1e-8, step=1e-3)


@pytest.mark.parametrize(
    ("equation", "guess", "target", "root", "slope"),
    [
        (atan, 30.0, 0.5, math.tan(0.5), 1 / math.cos(0.5) ** 2),  # Newton's method alone diverges.
        (log, 50.0, -3.0, math.exp(-3), math.exp(-3)),  # Its first step leaves the domain.
        (exp, 0.0, 1.0, 0.0, 1.0),  # The guess is the root.
        (exp, 1.0, 1.0, 0.0, 1.0),
        (exp, 1e-12, 1.0 + 1e-12, 1e-12, 1.0),
        (lambda y: y * y, 1.0, 1e-12, 1e-6, 5e5),  # The equation is met long before the root is found.
    ],
)
def test_awkward_roots(equation, guess, target, root, slope):
    def ours(guess, target):
        return FUNCTIONS["solve_newton"](lambda y: stack(equation(y[0]) - target), stack(guess))[0]

    value, slopes = gradient(ours, guess, target)
    assert value == pytest.approx(root, rel=1e-8, abs=1e-15)
    assert slopes == pytest.approx([0, slope], rel=1e-8)


@pytest.mark.parametrize(
    ("equations", "message"),
    [
        (lambda y: stack(y[0] * y[0] + 1), "found no root"),
        (lambda y: stack(log(-y[0])), "finite at the guess"),
        (lambda y: stack(y[0], y[0]), "one value for each unknown"),
    ],
)
def test_equations_without_a_root_say_why(equations, message):
    with pytest.raises(ModelError, match=message):
        run(lambda guess: FUNCTIONS["solve_powell"](equations, guess), np.array([0.7]))


def bell(x, xc, s):
    return exp(-0.5 * (x / s) ** 2)


def bell_area(low, high, s):
    return s * math.sqrt(2 * math.pi) * (special.ndtr(high / s) - special.ndtr(low / s))


def both_poles(x, xc, a):
    return power(x * select(x > 0.5, xc, 1 - x), a - 1)


@pytest.mark.parametrize(
    ("integrand", "truth", "low", "high", "parameter"),
    [
        (bell, bell_area, 0.3, 2.0, 1.3),
        (bell, bell_area, -1.0, 2.0, 1.3),
        (bell, bell_area, -math.inf, math.inf, 0.01),
        (bell, bell_area, -math.inf, 0.8, 30.0),
        (bell, bell_area, 0.5, math.inf, 1.3),
        (bell, bell_area, 0.5, 0.5, 1.3),
        (both_poles, lambda low, high, a: special.beta(a, a), 0, 1, 0.2),
        (lambda x, xc, a: a / sqrt(1 - x), lambda low, high, a: 2 * a, 0, 1, 0.2),
        (lambda x, xc, a: power(x, a) * exp(-x), lambda low, high, a: special.gamma(a + 1), 0, math.inf, 7.5),
        (lambda x, xc, a: a * x, lambda low, high, a: a / 2, 0, 1, 0.0),
    ],
)
def test_integral_and_its_gradient(integrand, truth, low, high, parameter):
    def ours(low, high, parameter):
        return FUNCTIONS["integrate_1d"](lambda x, xc: integrand(x, xc, parameter), low, high)

    arguments = (low, high, parameter)
    assert run(ours, *arguments) == pytest.approx(truth(*arguments), rel=3e-8)
    check_gradient(ours, truth, arguments, fixed=tuple(n for n in (0, 1) if math.isinf(arguments[n])))


@pytest.mark.parametrize(
    ("integrand", "low", "high", "message"),
    [
        (lambda x, xc: 1 / x, 0.0, 1.0, "did not converge"),
        (lambda x, xc: 1 / x, 1.0, math.inf, "did not converge"),
        (lambda x, xc: sqrt(0.5 - x), 0.0, 1.0, "not finite"),
        (lambda x, xc: sqrt(0.9999 - x), 0.0, 1.0, "not finite|did not converge"),
        (lambda x, xc: x, 1.0, 0.0, "must be in order"),
        (lambda x, xc: x, math.nan, 0.0, "must be in order"),
    ],
)
def test_an_integral_that_does_not_exist_says_why(integrand, low, high, message):
    with pytest.raises(ModelError, match=message):
        run(lambda low, high: FUNCTIONS["integrate_1d"](integrand, low, high), low, high)
