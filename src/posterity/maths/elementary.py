"""The exponential, the logarithm and powers. Their vector forms have no branch and no table."""

import math
from collections.abc import Sequence

import numpy as np

from posterity.ir.kernel.calls import Routine, routine
from posterity.ir.kernel.code import Scalar, Value, constant
from posterity.ir.kernel.staging import (
    Cell,
    bits,
    floor,
    fma,
    from_bits,
    is_finite,
    maximum,
    minimum,
    select,
    shift_left,
    shift_right,
    sqrt,
    to_real,
    when,
)

# log 2 in two parts. The first ends in zero bits, so its product with an exponent is exact.
LOG_2_HIGH = 0.6931471803691238
LOG_2_LOW = 1.9082149292705877e-10

# Adding this rounds to a whole number, which is left in the low bits.
ROUNDER = 1.5 * 2.0**52
MANTISSA_BITS = 52
SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
SMALLEST_NORMAL = 2.0**-1022

# Taylor series, long enough for the reduced ranges: (e^r - 1 - r) / r^2, and (2 atanh(s) - 2s) / s^3 in s^2.
EXP_SERIES = [1 / math.factorial(power) for power in range(2, 14)]
ATANH_SERIES = [2 / power for power in range(3, 23, 2)]


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The constant term comes first. Even and odd powers run side by side, which halves the latency."""

    def horner(at: Value, terms: Sequence[float]) -> Value:
        result = to_real(terms[-1])
        for term in reversed(terms[:-1]):
            result = result * at + term
        return result

    if len(coefficients) < 6:
        return horner(x, coefficients)
    return horner(x * x, coefficients[1::2]) * x + horner(x * x, coefficients[0::2])


def _reduced_exp(x: Value) -> tuple[Value, Value, Value]:
    """(p, a, b) with e^x = (1 + p) a b. The powers of two a and b are both normal, even where their product is not."""
    x = minimum(710.0, maximum(-746.0, x))
    shifted = x * (1 / math.log(2)) + ROUNDER
    whole = shifted - ROUNDER
    r = (x - whole * LOG_2_HIGH) - whole * LOG_2_LOW
    exponent = bits(shifted) - bits(ROUNDER)
    half = shift_right(exponent, 1)
    first, second = (from_bits(shift_left(part + 1023, MANTISSA_BITS)) for part in (half, exponent - half))
    return r + r * r * polynomial(r, EXP_SERIES), first, second


@routine(symbol="exp", partials=lambda x, y: (y,), fold=np.exp)
def exp(x: Value) -> Value:
    excess, first, second = _reduced_exp(x)
    return fma(excess, first, first) * second


@routine(symbol="expm1", partials=lambda x, y: (exp(x),), fold=np.expm1)
def expm1(x: Value) -> Value:
    excess, first, second = _reduced_exp(x)
    scale = first * second
    return select(x < 700, fma(excess, scale, scale - 1), fma(excess, first, first) * second)


def _split_binade(x: Value) -> tuple[Value, Value]:
    """(k, m) with x = 2^k m and m between the roots of one half and two, for a positive normal x."""
    exponent = shift_right(bits(x) - SQRT_HALF_BITS, MANTISSA_BITS)
    return exponent, from_bits(bits(x) - shift_left(exponent, MANTISSA_BITS))


def log_of_parts(exponent: Value, excess: Value) -> Value:
    """log(2^exponent (1 + excess)), through log(1 + f) = 2 atanh(f / (2 + f))."""
    s = excess / (2 + excess)
    series = s * s * polynomial(s * s, ATANH_SERIES)
    return exponent * LOG_2_HIGH + (excess - (s * (excess - series) - exponent * LOG_2_LOW))


def _log_edges(x: Value, regular: Value) -> Value:
    return select((x > 0) & (x < math.inf), regular, select(x == 0, -math.inf, select(x < 0, math.nan, x)))


def _simpler_log(x: Value) -> Value | None:
    if x.code == "call" and x.detail is exp:
        return x.args[0]
    if x.code == "sqrt":
        return 0.5 * log(x.args[0])
    if x.code == "divide" and x.args[0] is constant(1.0):
        return -log(x.args[1])
    return None


@routine(symbol="log", partials=lambda x, y: (1 / x,), fold=np.log, simplify=_simpler_log, log_of_plus=0)
def log(x: Value) -> Value:
    tiny = x < SMALLEST_NORMAL
    exponent, mantissa = _split_binade(select(tiny, x * 2.0**54, x))
    return _log_edges(x, log_of_parts(to_real(exponent) - select(tiny, 54.0, 0.0), mantissa - 1))


@routine(symbol="log1p", partials=lambda x, y: (1 / (1 + x),), fold=np.log1p, log_of_plus=1)
def log1p(x: Value) -> Value:
    exponent, _ = _split_binade(1 + x)
    exponent = minimum(exponent, 1022)
    # (1 + x) / 2^k - 1, arranged so that the digits of x that 1 + x rounds away are kept.
    scale = from_bits(shift_left(1023 - exponent, MANTISSA_BITS))
    excess = select(exponent < 1022, fma(x, scale, scale - 1), _split_binade(x)[1] - 1)
    return _log_edges(1 + x, log_of_parts(to_real(_split_binade(1 + x)[0]), excess))


def _simpler_power(base: Value, exponent: Value) -> Value | None:
    number = exponent.constant
    if number == 0:
        return constant(1.0)
    if number is not None and abs(number) in (0.5, *range(1, 9)):
        magnitude = sqrt(base) if abs(number) == 0.5 else base ** int(abs(number))
        return magnitude if number > 0 else 1 / magnitude
    return None


def _power_partials(base: Value, exponent: Value, result: Value) -> tuple[Scalar, Scalar]:
    """As in Stan, an infinite slope at zero counts as none: a base such as `dose / scale` stays zero."""
    at_zero = select(exponent == 1, 1.0, 0.0)
    return select(base == 0, at_zero, exponent * result * (1 / base)), select(result == 0, 0.0, result * log(base))


@routine()
def _power_from_log(base: Value, exponent: Value, log_base: Value) -> Value:
    """Its relative error is that of a double, times the log of the result. Powers of whole numbers stay exact."""
    result = Cell(exp(exponent * log_base))
    whole = (floor(base) == base) & (floor(exponent) == exponent)
    with when(whole | ~(is_finite(log_base) & is_finite(exponent))):
        result.set(power(base, exponent))
    return result.value


def _inexact_power(base: Value, exponent: Value) -> Value:
    return _power_from_log(base, exponent, log(base))


power = Routine("power", None, "pow", _power_partials, np.power, _simpler_power, _inexact_power)
