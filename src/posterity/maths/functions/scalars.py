"""Constants and elementary functions, element by element."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from posterity.ir.kernel.calls import Routine
from posterity.ir.kernel.code import INT, REAL, Value, staged
from posterity.ir.kernel.complex_numbers import COMPLEX, Complex
from posterity.ir.kernel.faults import require
from posterity.ir.kernel.staging import ceil, floor, is_nan, round_half_away, select, sqrt, to_real, trunc
from posterity.maths.elementary import exp, expm1, log, log1p
from posterity.maths.functions.operands import common_type, elementwise, inexact_type, of_reals
from posterity.maths.special import logistic
from posterity.maths.special.trigonometry import asin, atan, cos, sin, tan, tanh


def _library(name: str, fold: Callable[..., float], partials: Callable[..., tuple]) -> Routine:
    return Routine(name, symbol=name, partials=partials, fold=fold)


acos = _library("acos", np.arccos, lambda x, y: (-1 / sqrt((1 - x) * (1 + x)),))
atan2 = _library("atan2", np.arctan2, lambda y, x, _: (x / (x * x + y * y), -y / (x * x + y * y)))
sinh: Routine = _library("sinh", np.sinh, lambda x, y: (cosh(x),))
cosh: Routine = _library("cosh", np.cosh, lambda x, y: (sinh(x),))
hypot = _library("hypot", np.hypot, lambda x, y, r: (select(r == 0, 0.0, x / r), select(r == 0, 0.0, y / r)))
asinh = _library("asinh", np.arcsinh, lambda x, y: (1 / hypot(x, 1.0),))
acosh = _library("acosh", np.arccosh, lambda x, y: (1 / (sqrt(x - 1) * sqrt(x + 1)),))
atanh = _library("atanh", np.arctanh, lambda x, y: (1 / ((1 - x) * (1 + x)),))
cbrt = _library("cbrt", np.cbrt, lambda x, y: (select(x == 0, 0.0, 1 / (3 * y * y)),))
exp2 = _library("exp2", np.exp2, lambda x, y: (y * math.log(2),))
# These two are exact at whole powers, which a quotient of logarithms is not, and models take their floors.
log2 = _library("log2", np.log2, lambda x, y: (1 / (x * math.log(2)),))
log10 = _library("log10", np.log10, lambda x, y: (1 / (x * math.log(10)),))
fmod = _library("fmod", np.fmod, lambda x, y, r: (1.0, -round_half_away((x - r) / y)))


def _abs(x: Any) -> Value:
    return hypot(x.real, x.imaginary) if isinstance(x, Complex) else abs(x)


def _ldexp(x: Value, exponent: Value) -> Value:
    half = trunc(exponent / 2)
    return x * exp2(half) * exp2(exponent - half)


def _binary_log_loss(outcome: Value, chance: Value) -> Value:
    require((outcome == 0) | (outcome == 1), "the outcome in binary_log_loss must be 0 or 1", "it is ", outcome)
    return -select(outcome == 1, log(chance), log1p(-chance))


def _log_inv_logit_diff(x: Value, y: Value) -> Value:
    return logistic.log_inv_logit(x) + logistic.log1m_inv_logit(y) + logistic.log1m_exp(y - x)


def _real_or_complex(name: str, function: Callable[[Value], Value]) -> Callable[..., Any]:
    def either(x: Any) -> Any:
        if x.type != COMPLEX:
            return function(to_real(x))
        from posterity.maths.functions.complex_scalars import EXTENSIONS

        return EXTENSIONS[name](x)

    return elementwise(name, either, inexact_type)


def _or_constant(entry: Callable[..., Any], number: float) -> Callable[..., Any]:
    return lambda *operands: entry(*operands) if operands else staged(number)


CONSTANTS = {
    "pi": math.pi,
    "e": math.e,
    "sqrt2": math.sqrt(2),
    "not_a_number": math.nan,
    "positive_infinity": math.inf,
    "negative_infinity": -math.inf,
    "machine_precision": sys.float_info.epsilon,
}

ALSO_COMPLEX: dict[str, Callable[..., Value]] = {
    "exp": exp,
    "log": log,
    "sqrt": sqrt,
    **{function.name: function for function in (sin, cos, tan, asin, acos, atan)},
    **{function.name: function for function in (sinh, cosh, tanh, asinh, acosh, atanh)},
}

REAL_ONLY: dict[str, Callable[..., Value]] = {
    **{function.name: function for function in (expm1, log1p, exp2, cbrt, hypot, atan2, fmod)},
    "floor": floor,
    "ceil": ceil,
    "trunc": trunc,
    "round": round_half_away,
    "square": lambda x: x * x,
    "inv": lambda x: 1 / x,
    "inv_sqrt": lambda x: 1 / sqrt(x),
    "inv_square": lambda x: 1 / (x * x),
    "fma": lambda x, y, z: x * y + z,
    "fdim": lambda x, y: select(x <= y, 0.0, x - y),
    "ldexp": _ldexp,
    "step": lambda x: select(x < 0, 0.0, 1.0),
    "logit": logistic.logit,
    "inv_logit": logistic.inv_logit,
    "log_inv_logit": logistic.log_inv_logit,
    "log1m_inv_logit": logistic.log1m_inv_logit,
    "log_inv_logit_diff": _log_inv_logit_diff,
    "log1m": logistic.log1m,
    "log1p_exp": logistic.log1p_exp,
    "log1m_exp": logistic.log1m_exp,
    "log_diff_exp": logistic.log_diff_exp,
    "lmultiply": lambda a, b: a * log(select((a == 0) & (b == 0), 1.0, b)),
    "cloglog": lambda p: log(-log1p(-p)),
    "inv_cloglog": lambda x: -expm1(-exp(x)),
    "Phi_approx": lambda x: logistic.inv_logit(x * (1.5976 + 0.07056 * x * x)),
    "binary_log_loss": _binary_log_loss,
}

ENTRIES = {
    **{name: lambda number=number: staged(number) for name, number in CONSTANTS.items()},
    **{name: _real_or_complex(name, function) for name, function in ALSO_COMPLEX.items()},
    **{name: of_reals(name, function) for name, function in REAL_ONLY.items()},
    "log2": _or_constant(of_reals("log2", log2), math.log(2)),
    "log10": _or_constant(_real_or_complex("log10", log10), math.log(10)),
    "abs": elementwise("abs", _abs, lambda x: INT if x.type == INT else REAL),
    "fmin": elementwise("fmin", lambda a, b: select((a < b) | is_nan(b), a, b), common_type),
    "fmax": elementwise("fmax", lambda a, b: select((a > b) | is_nan(b), a, b), common_type),
    "int_step": elementwise("int_step", lambda x: x > 0, INT),
    "is_nan": elementwise("is_nan", is_nan, INT),
    "is_inf": elementwise("is_inf", lambda x: abs(to_real(x)) == math.inf, INT),
}
