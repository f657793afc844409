"""The logistic function, and sums and differences of numbers that are held as logarithms."""

import math

import numpy as np

from posterity.ir.kernel.calls import routine
from posterity.ir.kernel.code import Scalar, Value
from posterity.ir.kernel.staging import choose, frozen, select, to_real
from posterity.maths.elementary import exp, expm1, log, log1p, polynomial
from posterity.maths.special.folding import folding_routine

LOG_2 = math.log(2)

# log(1 + x) / x in powers of x - 1/2, interpolated at Chebyshev's points of [0, 1].
LOG1P_SERIES = [
    0.8109302162163288, -0.2885270990993239, 0.13260975375420375, -0.06768864331096429, 0.036611854523044426,
    -0.020548811919120714, 0.011833792115498273, -0.006945394974985513, 0.004136178969492579, -0.0024918411947988627,
    0.0015153851053375097, -0.0009288574279277324, 0.0005730446084677868, -0.00035482048783102383,
    0.00022119170895766566, -0.0001421000228999903, 8.933303406819272e-05, -4.4828443252232565e-05,
    2.8278083585626545e-05, -3.8362374451601246e-05, 2.4437973948580947e-05,
]  # fmt: skip


@routine(partials=lambda x, y: (1 / (1 + x),), fold=np.log1p, log_of_plus=1)
def log1p_of_fraction(x: Value) -> Value:
    """log(1 + x) for x from 0 to 1. It needs no division, the slowest step of a vector loop."""
    return x * polynomial(x - 0.5, LOG1P_SERIES)


def negative_size(x: Scalar) -> Value:
    """-|x|. At zero it has the slope of the side `x <= 0`, so that formulas which split there stay smooth."""
    x = to_real(x)
    return select(x > 0, -x, x)


def log1p_exp(x: Scalar) -> Value:
    return select(to_real(x) > 0, x, 0.0) + log1p_of_fraction(exp(negative_size(x)))


def log_inv_logit(x: Scalar) -> Value:
    x = to_real(x)
    return select(x > 0, 0.0, x) - log1p_of_fraction(exp(negative_size(x)))


def log1m_inv_logit(x: Scalar) -> Value:
    return -log1p_exp(x)


def inv_logit(x: Scalar) -> Value:
    decay = exp(negative_size(x))
    larger = 1 / (1 + decay)
    return select(to_real(x) > 0, larger, decay * larger)


def logit(p: Scalar) -> Value:
    p = to_real(p)
    return choose(abs(p - 0.5) < 0.25, lambda: log1p((2 * p - 1) / (1 - p)), lambda: log(p / (1 - p)))


def log1m(x: Scalar) -> Value:
    return log1p(-to_real(x))


@folding_routine(partials=lambda x, y: (-1 / expm1(-x),))
def log1m_exp(x: Value) -> Value:
    return choose(x > -LOG_2, lambda: log(-expm1(x)), lambda: log1p(-exp(x)))


def log_or_complement(p: Value, complement: Value) -> Value:
    """log(1 - p) if `complement`, else log(p), for the price of one logarithm."""
    rest = 1 - p
    rounded_away = frozen((1 - rest) - p)
    return log(select(complement, rest, p)) + select(complement, rounded_away, 0.0)


def log_sum_exp(a: Scalar, b: Scalar) -> Value:
    a, b = to_real(a), to_real(b)
    high, low = select(a > b, a, b), select(a > b, b, a)
    infinite = (high == -math.inf) | (low == math.inf)
    return select(infinite, frozen(low), high) + log1p_of_fraction(select(infinite, 0.0, exp(low - high)))


def log_diff_exp(a: Scalar, b: Scalar) -> Value:
    a, b = to_real(a), to_real(b)
    return select((a == b) & (a < math.inf), -math.inf, a + log1m_exp(b - a))


def times_or_zero(count: Scalar, logarithm: Value) -> Value:
    """A product in which zero times minus infinity is zero."""
    count = to_real(count)
    if count.constant is not None:
        return count * logarithm if count.constant else count
    return count * select((count == 0) & (logarithm == -math.inf), 0.0, logarithm)


def multiply_log(a: Scalar, b: Scalar) -> Value:
    """a log(b), which is zero where both are."""
    return times_or_zero(a, log(b))


def multiply_log1p(a: Scalar, b: Scalar) -> Value:
    return times_or_zero(a, log1p(b))
