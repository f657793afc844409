"""The logarithm of the gamma function, its derivatives, and ratios of gamma functions that keep their digits."""

import math

from posterity.ir.kernel.calls import routine
from posterity.ir.kernel.code import Scalar, Value
from posterity.ir.kernel.staging import (
    Cell,
    choose,
    floor,
    loop,
    maximum,
    minimum,
    round_half_away,
    select,
    to_real,
    total,
)
from posterity.maths.elementary import log, log1p, polynomial
from posterity.maths.special.folding import folding_routine
from posterity.maths.special.trigonometry import sin, tan

LOG_PI = math.log(math.pi)
LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)

# From here on the asymptotic series below are exact to rounding. Smaller arguments are shifted up by as much.
LARGE = 10.0
BERNOULLI_NUMBERS = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6}
STIRLING_SERIES = [number / (n * (n - 1)) for n, number in BERNOULLI_NUMBERS.items()]
DIGAMMA_SERIES = [number / n for n, number in BERNOULLI_NUMBERS.items()]

# log gamma(2 + t) / t, interpolated at Chebyshev's points of [-1/2, 1/2].
NEAR_TWO_SERIES = [
    0.42278433509846713, 0.3224670334241132, -0.06735230105319563, 0.02058080842778338, -0.007385551028935545,
    0.002890510330865901, -0.0011927539009983087, 0.0005096695196526673, -0.00022315497746292723,
    9.945761692157133e-05, -4.4923727564247656e-05, 2.050601970174762e-05, -9.45628851510172e-06,
    4.3828545383846665e-06, -1.9743106888421067e-06, 9.242852225162277e-07, -5.811277768921246e-07,
    2.7475390051909663e-07,
]  # fmt: skip

# The ten factors x (x + 1) ... (x + 9) pair off as x (x + 9) plus each of these.
PAIR_OFFSETS = [k * (9.0 - k) for k in range(5)]


def stirling_error(x: Value) -> Value:
    """log gamma(x) less Stirling's formula, for x of at least `LARGE`."""
    inverse = 1 / x
    return inverse * polynomial(inverse * inverse, STIRLING_SERIES)


def _digamma_shortfall(x: Value) -> Value:
    """log(x) - digamma(x), for x of at least `LARGE`."""
    inverse = 1 / x
    return inverse * (0.5 + inverse * polynomial(inverse * inverse, DIGAMMA_SERIES))


def _ten_factors(x: Value) -> Value:
    result = ends = x * (x + 9)
    for offset in PAIR_OFFSETS[1:]:
        result = result * (ends + offset)
    return result


def _ten_reciprocals(x: Value) -> Value:
    """1/x + ... + 1/(x + 9), as one fraction."""
    ends = x * (x + 9)
    numerator, denominator = to_real(1), ends
    for offset in PAIR_OFFSETS[1:]:
        numerator, denominator = numerator * (ends + offset) + denominator, denominator * (ends + offset)
    return (2 * x + 9) * numerator / denominator


def _half_turns(x: Value) -> Value:
    """pi x, less whole half turns, which is exact even for a large x."""
    return math.pi * (x - round_half_away(x))


def _hurwitz_zeta(order: int, x: Value) -> Value:
    """The sum of (x + k)^-order over k from 0, by Euler and Maclaurin's formula."""
    inverse = 1 / (x + 2 * LARGE)
    series = [number * math.comb(n + order - 2, n) / (order - 1) for n, number in BERNOULLI_NUMBERS.items()]
    rest = 1 / (order - 1) + inverse * (0.5 + inverse * polynomial(inverse * inverse, series))
    return total(2 * int(LARGE), lambda k: 1 / (x + k) ** order) + inverse ** (order - 1) * rest


@routine()
def _tetragamma(x: Value) -> Value:
    positive, angle = -2 * _hurwitz_zeta(3, select(x <= 0, 1 - x, x)), _half_turns(x)
    return choose(x <= 0, lambda: positive - 2 * math.pi**3 / (tan(angle) * sin(angle) ** 2), lambda: positive)


@routine(partials=lambda x, y: (_tetragamma(x),))
def trigamma(x: Value) -> Value:
    positive = _hurwitz_zeta(2, select(x <= 0, 1 - x, x))
    return choose(x <= 0, lambda: (math.pi / sin(_half_turns(x))) ** 2 - positive, lambda: positive)


@routine(partials=lambda x, y: (trigamma(x),))
def positive_digamma(x: Value) -> Value:
    shifted = select(x < LARGE, x + LARGE, x)
    return log(shifted) - _digamma_shortfall(shifted) - select(x < LARGE, _ten_reciprocals(x), 0.0)


@routine(partials=lambda x, y: (trigamma(x),))
def digamma(x: Value) -> Value:
    positive = positive_digamma(select(x <= 0, 1 - x, x))

    def reflected() -> Value:
        return select(x == floor(x), math.nan, positive - math.pi / tan(_half_turns(x)))

    return choose(x <= 0, reflected, lambda: positive)


@folding_routine(partials=lambda x, y: (positive_digamma(x),))
def log_gamma(x: Value) -> Value:
    """For x that is not negative. It has no branch, one logarithm and one division."""
    whole = floor(x + 0.5)
    offset = x - whole
    # Gamma(x) is gamma(2 + offset) times these factors, or over them if x is below 3/2.
    factors = select(whole < 1, x * (x + 1), select(whole < 2, x, 1.0))
    for step in range(1, int(LARGE) - 1):
        factors = select(whole >= step + 2, factors * (x - step), factors)
    logarithm = log(select(x < LARGE, factors, x))
    near = offset * polynomial(offset, NEAR_TWO_SERIES) + select(whole < 2, -logarithm, logarithm)
    far = (x - 0.5) * (logarithm - 1) + (LOG_SQRT_2PI - 0.5) + stirling_error(x)
    return select(x < LARGE, near, far)


@folding_routine(partials=lambda x, y: (digamma(x),))
def lgamma(x: Value) -> Value:
    """log |gamma(x)| on the whole line."""
    positive = log_gamma(select(x < 0, 1 - x, x))
    return choose(x < 0, lambda: LOG_PI - log(abs(sin(_half_turns(x)))) - positive, lambda: positive)


def _rising_from_large(x: Value, n: Value) -> Value:
    return (x + n - 0.5) * log1p(n * (1 / x)) + n * (log(x) - 1) + (stirling_error(x + n) - stirling_error(x))


def log_rising_by_count(x: Scalar, count: Scalar) -> Value:
    """log gamma(x + count) - log gamma(x), written out so that a loop over counts does the work on x alone once.

    Neither it nor its slope is a difference of large numbers, so it serves dispersions that run to infinity.
    """
    x, count = to_real(x), to_real(count)
    small = x < LARGE
    unshift = select(small, log(_ten_factors(x)) - log(_ten_factors(x + count)), 0.0)
    return _rising_from_large(select(small, x + LARGE, x), count) + unshift


@routine()
def digamma_rise(x: Value, n: Value) -> Value:
    """digamma(x + n) - digamma(x), for n that is not negative."""
    shifted = select(x < LARGE, x + LARGE, x)
    unshift = select(x < LARGE, _ten_reciprocals(x) - _ten_reciprocals(minimum(1e25, x + n)), 0.0)
    rise = log1p(n / shifted) + (_digamma_shortfall(shifted) - _digamma_shortfall(shifted + n)) + unshift
    return choose((n > 0) & (n < 1e-5 * minimum(1.0, x)), lambda: n * _hurwitz_zeta(2, x + 0.5 * n), lambda: rise)


def _rising_partials(x: Value, n: Value, _: Value) -> tuple[Value, Value]:
    rise = digamma_rise(minimum(x, x + n), abs(n))
    return select(n < 0, -rise, rise), positive_digamma(x + n)


@folding_routine(partials=_rising_partials)
def log_rising_factorial(x: Value, n: Value) -> Value:
    """log gamma(x + n) - log gamma(x), where x and x + n are positive."""
    least = minimum(x, x + n)
    result = choose(least < LARGE, lambda: log_gamma(x + n) - log_gamma(x), lambda: _rising_from_large(x, n))
    return select(least >= 0, result, math.nan)


@folding_routine(partials=lambda a, b, y: (-digamma_rise(a, b), -digamma_rise(b, a)))
def lbeta(a: Value, b: Value) -> Value:
    small, large = select(a < b, a, b), select(a < b, b, a)
    result = log_gamma(small) - log_rising_factorial(large, small)
    return select(small == 0, math.inf, select(small < 0, math.nan, select(large == math.inf, -math.inf, result)))


def _lchoose_partials(n: Value, k: Value, _: Value) -> tuple[Value, Value]:
    return _rising_partials(n - k + 1, k, _)[0], positive_digamma(n - k + 1) - positive_digamma(k + 1)


@folding_routine(partials=_lchoose_partials)
def lchoose(n: Value, k: Value) -> Value:
    fewer = minimum(k, n - k)
    result = log_rising_factorial(n - fewer + 1, fewer) - log_gamma(maximum(0.0, fewer + 1))
    return select(fewer == 0, 0.0, select(fewer == -1, -math.inf, select(fewer < -1, math.nan, result)))


def lmgamma(dimension: Scalar, x: Scalar) -> Value:
    """The logarithm of the multivariate gamma function."""
    result = Cell(to_real(dimension) * (dimension - 1) * (LOG_PI / 4))
    for index in loop(dimension):
        result.add(lgamma(x - 0.5 * index))
    return result.value
