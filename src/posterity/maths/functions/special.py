"""Special functions, element by element. The commoner ones are those that the distributions use."""

import math
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from posterity.ir.kernel.calls import Routine, routine
from posterity.ir.kernel.code import INT, Value
from posterity.ir.kernel.faults import require
from posterity.ir.kernel.staging import (
    Cell,
    choose,
    loop,
    maximum,
    minimum,
    round_half_away,
    select,
    sqrt,
    to_int,
    to_real,
)
from posterity.maths.elementary import exp, log, log1p
from posterity.maths.functions.operands import common_type, elementwise, of_reals
from posterity.maths.special import gamma, normal

LARGEST_EXACT_INT = 2.0**53
# A product of more consecutive factors than this overflows, unless one of them is zero.
MOST_FACTORS = 400
# 1 / e, less the nearest real to it.
INVERSE_E_REST = -1.2428753672788363e-17

tgamma = Routine("tgamma", symbol="tgamma", partials=lambda x, y: (y * gamma.digamma(x),))


def _bessel(name: str, below: float, above: float) -> Routine:
    """SciPy's. The derivative is a weighted sum of the orders below and above."""

    def partials(order: Value, x: Value, _: Value) -> tuple:
        return None, below * bessel(order - 1, x) + above * bessel(order + 1, x)

    bessel: Routine = Routine(name, symbol=f"scipy.special:{name}", partials=partials)
    return bessel


def _lambert(x: Value, guess: Value, sign: float) -> Value:
    """Refine a guess by Halley's method, except so near the branch point that the series about it is better."""
    p = sign * sqrt(maximum(2 * math.e * ((x + 1 / math.e) + INVERSE_E_REST), 0.0))
    series = -1 + p * (1 + p * (-1 / 3 + p * (11 / 72 + p * (-43 / 540 + p * 769 / 17280))))
    root = Cell(select(x < -0.25, series, guess))
    for _ in loop(5):
        w = root.value
        half = exp(-0.5 * w)
        excess = w - x * half * half
        root.set(w - excess / (w + 1 - (w + 2) * excess / (2 * w + 2)))
    return select(x < -1 / math.e, math.nan, select(abs(p) < 0.01, series, root.value))


@routine(partials=lambda x, w: (exp(-w) / (1 + w),))
def lambert_w0(x: Value) -> Value:
    logged = log1p(x)
    return select(x == math.inf, x, _lambert(x, logged * (1 - log1p(logged) / (2 + logged)), 1.0))


@routine(partials=lambda x, w: (w / (x * (1 + w)),))
def lambert_wm1(x: Value) -> Value:
    return select(x == 0, -math.inf, _lambert(x, log(-x) - log(-log(-x)), -1.0))


def _as_exact_int(number: Value, name: str) -> Value:
    require(abs(number) <= LARGEST_EXACT_INT, f"the result of {name} is too large for an integer", "it is ", number)
    return to_int(round_half_away(number))


def _factorial(name: str, step: int, x: Value, count: Value) -> Value:
    """The product of `count` factors from `x`, `step` apart."""
    count = to_int(count)
    require(count >= 0, f"the count in {name} must not be negative", "it is ", count)
    product = Cell(1.0)
    for k in loop(minimum(count, MOST_FACTORS)):
        product.set(product.value * (x + step * k))
    passes_zero = (x == round_half_away(x)) & (x * step <= 0) & (abs(x) < count)
    result = select(passes_zero & (product.value != 0), 0.0, product.value)
    return _as_exact_int(result, name) if common_type(x) == INT else result


def _choose(n: Value, k: Value) -> Value:
    require((n >= 0) & (k >= 0), "the arguments of choose must not be negative", "they are ", n, " and ", k)
    _as_exact_int(select(k > n, 0.0, exp(gamma.lchoose(to_real(n), to_real(k)))), "choose")
    ways, fewer = Cell(to_int(k <= n)), minimum(k, n - k)
    for i in loop(minimum(fewer, MOST_FACTORS)):
        ways.set(ways.value * (n - fewer + i + 1) // (i + 1))
    return ways.value


def _log_falling_factorial(x: Value, n: Value) -> Value:
    """Of the absolute value, once the factors pass zero."""
    last = x - n + 1
    return choose(
        last > 0, lambda: gamma.log_rising_factorial(last, n), lambda: gamma.lgamma(x + 1) - gamma.lgamma(last)
    )


def _deferred(path: str, then: Callable[[Value], Value] = to_real) -> Callable[..., Value]:
    """A function of `maths.special` whose module is loaded only if a model calls it."""
    module, name = path.split(".")
    return lambda *numbers: then(getattr(import_module(f"posterity.maths.special.{module}"), name)(*numbers))


OF_REALS: dict[str, Callable[..., Any]] = {
    "lgamma": gamma.lgamma,
    "tgamma": tgamma,
    "digamma": gamma.digamma,
    "trigamma": gamma.trigamma,
    "lmgamma": lambda k, x: gamma.lmgamma(to_int(k), x),
    "lbeta": gamma.lbeta,
    "beta": lambda a, b: exp(gamma.lbeta(a, b)),
    "lchoose": gamma.lchoose,
    "log_rising_factorial": gamma.log_rising_factorial,
    "log_falling_factorial": _log_falling_factorial,
    "erf": normal.erf,
    "erfc": normal.erfc,
    "inv_erfc": lambda p: normal.normal_quantile(0.5 * p) * -math.sqrt(0.5),
    "Phi": normal.normal_cdf,
    "log_Phi": normal.log_normal_cdf,
    "inv_Phi": normal.normal_quantile,
    "std_normal_qf": normal.normal_quantile,
    "std_normal_log_qf": normal.normal_log_quantile,
    "owens_t": _deferred("owen.owens_t"),
    "gamma_p": _deferred("incomplete.log_gamma_p", exp),
    "gamma_q": _deferred("incomplete.log_gamma_q", exp),
    "inc_beta": _deferred("incomplete.log_inc_beta", exp),
    "log_modified_bessel_first_kind": _deferred("bessel.log_bessel_i"),
    "bessel_first_kind": _bessel("jv", 0.5, -0.5),
    "bessel_second_kind": _bessel("yv", 0.5, -0.5),
    "modified_bessel_first_kind": _bessel("iv", 0.5, 0.5),
    "modified_bessel_second_kind": _bessel("kv", -0.5, -0.5),
    "lambert_w0": lambert_w0,
    "lambert_wm1": lambert_wm1,
}

ENTRIES = {
    **{name: of_reals(name, function) for name, function in OF_REALS.items()},
    "choose": elementwise("choose", _choose, INT),
    **{
        name: elementwise(name, partial(_factorial, name, step), lambda x, count: common_type(x))
        for name, step in (("rising_factorial", 1), ("falling_factorial", -1))
    },
}
