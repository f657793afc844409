"""The error function, and the standard normal's distribution function and its inverse, far into the tails."""

import math

from posterity.ir.kernel.calls import routine
from posterity.ir.kernel.code import Scalar, Value
from posterity.ir.kernel.staging import Cell, choose, copysign, fma, frozen, loop, minimum, select, sqrt, to_real
from posterity.maths.elementary import exp, log, polynomial
from posterity.maths.special.folding import folding_routine
from posterity.maths.special.gamma import LOG_SQRT_2PI
from posterity.maths.special.logistic import LOG_2, log1m_exp, negative_size

SQRT_HALF = math.sqrt(0.5)
SQRT_2PI = math.sqrt(2 * math.pi)
ERF_SLOPE = 2 / math.sqrt(math.pi)

# The normal density underflows before this many standard deviations.
FARTHEST = 40.0

# (x + 4) erfcx(x) in powers of (x - 4) / (x + 4), interpolated at Chebyshev's points.
ERFCX_SERIES = [
    1.095995661000491, -0.976548729080882, 0.7732087022652305, -0.5408538313132359, 0.33085158787832425,
    -0.1740109372398951, 0.0763815149035804, -0.02637005334114636, 0.006112055709425008, -0.0002809588561761663,
    -0.00045505297648525974, 0.0001768127558246703, -3.634189815734297e-06, -1.8860623869611058e-05,
    4.692357838082307e-06, 1.423490191441101e-06, -8.436204025935691e-07, -7.434152285505024e-08,
    1.2250562055092748e-07, -3.182121907694927e-10, -1.5265540766876378e-08, 7.222424596989434e-10,
    1.2056126062974666e-09, -7.944018485510838e-11,
]  # fmt: skip
ERF_SERIES = [ERF_SLOPE * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(13)]


@folding_routine(partials=lambda x, y: (2 * x * y - ERF_SLOPE,))
def _positive_erfcx(x: Value) -> Value:
    inverse = 1 / (x + 4)
    return inverse * polynomial(1 - 8 * inverse, ERFCX_SERIES)


def _gaussian(x: Value, rate: float) -> Value:
    """exp(-rate x^2), with the part of the square that rounding drops, which the exponential would magnify."""
    x = minimum(FARTHEST, abs(x))
    square = x * x
    return exp(-rate * square) * (1 - rate * fma(x, x, -square))


def _erfcx_slope(x: Value, y: Value) -> Value:
    far = 1 / (x * x)
    series = -0.5 * ERF_SLOPE * far * polynomial(far, [1, -3 / 2, 15 / 4, -105 / 8, 945 / 16])
    return select(x > FARTHEST, series, 2 * x * y - ERF_SLOPE)


@routine(partials=lambda x, y: (_erfcx_slope(x, y),))
def erfcx(x: Value) -> Value:
    """exp(x^2) erfc(x)."""
    positive = _positive_erfcx(abs(x))
    return choose(x < 0, lambda: 2 * _gaussian(x, -1.0) - positive, lambda: positive)


@routine(symbol="erfc", partials=lambda x, y: (-ERF_SLOPE * exp(-x * x),), fold=math.erfc)
def erfc(x: Value) -> Value:
    tail = _positive_erfcx(abs(x)) * _gaussian(x, 1.0)
    return select(x < 0, 2 - tail, tail)


@routine(symbol="erf", partials=lambda x, y: (ERF_SLOPE * exp(-x * x),), fold=math.erf)
def erf(x: Value) -> Value:
    return select(abs(x) < 0.5, x * polynomial(x * x, ERF_SERIES), copysign(1 - erfc(abs(x)), x))


@routine(partials=lambda z, p: (_gaussian(z, 0.5) * (1 / SQRT_2PI),), fold=lambda z: math.erfc(-z * SQRT_HALF) / 2)
def normal_cdf(z: Value) -> Value:
    tail = 0.5 * _positive_erfcx(abs(z) * SQRT_HALF) * _gaussian(z, 0.5)
    return select(z > 0, 1 - tail, select(z == 0, 0.5, tail))


def log_normal_cdf(z: Scalar) -> Value:
    """It is written out, so that its slope shares the work, and so do the two tails at one point."""
    z = to_real(z)
    scaled = 0.5 * _positive_erfcx(negative_size(z) * -SQRT_HALF)
    tail = select(z < FARTHEST, scaled * exp(-0.5 * z * z), 0.0)
    rounded_away = frozen((1 - (1 - tail)) - tail)
    return log(select(z > 0, 1 - tail, scaled)) + select(z > 0, rounded_away, -0.5 * z * z)


def _density_over_cdf(z: Value) -> Value:
    return ERF_SLOPE * SQRT_HALF / erfcx(-z * SQRT_HALF)


@routine()
def _lower_quantile(log_p: Value) -> Value:
    """For p up to a half: Abramowitz and Stegun's formula 26.2.23, then Halley's method on the log CDF."""
    t = sqrt(-log_p) * math.sqrt(2)
    z = Cell(polynomial(t, [2.515517, 0.802853, 0.010328]) / polynomial(t, [1, 1.432788, 0.189269, 0.001308]) - t)
    for _ in loop(2):
        scaled = 0.5 * _positive_erfcx(-z.value * SQRT_HALF)
        step = (log(scaled) - 0.5 * z.value**2 - log_p) * scaled * SQRT_2PI
        z.set(z.value - step / (1 + 0.5 * step * (z.value + 1 / (scaled * SQRT_2PI))))
    return select(t > 1e9, -t, z.value)


@routine(partials=lambda log_p, z: (1 / _density_over_cdf(z),))
def normal_log_quantile(log_p: Value) -> Value:
    z = _lower_quantile(choose(log_p > -LOG_2, lambda: log1m_exp(log_p), lambda: log_p))
    return select(log_p > -LOG_2, -z, z)


@routine(partials=lambda p, z: (exp(0.5 * z * z + LOG_SQRT_2PI),))
def normal_quantile(p: Value) -> Value:
    z = copysign(_lower_quantile(log(minimum(1 - p, p))), p - 0.5)

    def polished() -> Value:
        """Near the median, the logarithm has lost digits that one step of Newton's method brings back."""
        return select(p == 0.5, 0.0, z - (0.5 * erf(z * SQRT_HALF) - (p - 0.5)) * exp(0.5 * z * z) * SQRT_2PI)

    return choose(abs(p - 0.5) < 0.25, polished, lambda: z)
