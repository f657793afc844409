"""The regularised incomplete gamma and beta functions, in logarithms, with their derivatives by the shapes.

Each is summed for the tail on the argument's side of the centre, and the other tail is its complement.
"""

import math

from posterity.ir.kernel.calls import Routine, routine
from posterity.ir.kernel.code import Scalar, Value
from posterity.ir.kernel.staging import choose, select, to_real
from posterity.maths.elementary import exp, log, log1p
from posterity.maths.special.duals import Direction, Dual, through
from posterity.maths.special.gamma import (
    LARGE,
    LOG_SQRT_2PI,
    digamma_rise,
    lbeta,
    log_gamma,
    positive_digamma,
    stirling_error,
)
from posterity.maths.special.logistic import inv_logit, log1m_exp, log1m_inv_logit, log_inv_logit, logit

# Below this shape the near tail is all but 1, so its logarithm is summed directly, or its complement would be noise.
TINY_SHAPE = 1e-5

# Below this log probability, the log density over it has lost more digits than the tail's asymptote would.
REMOTE = -1e8

Tails = tuple[Value, Value]


def _log_ratio(excess: Value, direct: Value) -> Value:
    """log(1 + excess), or the same reached another way where the excess is not small."""
    return select(abs(excess) < 0.5, log1p(excess), direct)


def _log_gamma_step(x: Dual | float, step: Dual) -> Dual:
    """log gamma(x + 1 + step) - log gamma(x + 1) for a tiny step, by the midpoint rule."""
    return step * through(positive_digamma, step * 0.5 + x + 1)


def both_tails(log_tail: Value, is_lower: Scalar) -> Tails:
    """Both tails from one, which should be the smaller."""
    other = select(log_tail == -math.inf, 0.0, log1m_exp(log_tail))
    return select(is_lower, log_tail, other), select(is_lower, other, log_tail)


@routine(partials=lambda a, x, y: (log(x) - positive_digamma(a), a / x - 1))
def _gamma_front(a: Value, x: Value) -> Value:
    """log(x^a e^-x / gamma(a))."""

    def by_stirling() -> Value:
        excess = (x - a) / a
        return a * _log_ratio(excess, log(x) - log(a)) - (x - a) + 0.5 * log(a) - LOG_SQRT_2PI - stirling_error(a)

    return choose(a < LARGE, lambda: a * log(x) - x - log_gamma(a), by_stirling)


def _near_gamma_tail(direction: Direction, shape: Value, point: Value) -> Value:
    a, x = direction.seeded(shape, point)

    def lower_for_tiny_shape() -> Dual:
        rest = direction.series(lambda n: -x * (a + (n - 1)) / ((a + n) * n))
        return a * through(log, x) - _log_gamma_step(0.0, a) + through(log1p, rest)

    def lower() -> Dual:
        rest = direction.series(lambda n: x / (a + n))
        return through(_gamma_front, a, x) - through(log, a) + through(log1p, rest)

    def upper() -> Dual:
        fraction = direction.continued_fraction(x - a + 1, lambda n: ((a - n) * n, x - a + (2 * n + 1)))
        return through(_gamma_front, a, x) - through(log, fraction)

    return choose(
        point < shape + 1,
        lambda: direction.choose(shape < TINY_SHAPE, lower_for_tiny_shape, lower),
        lambda: direction.wanted(upper()),
    )


_gamma_tail_by_shape = Routine("gamma_tail_by_shape", lambda a, x: _near_gamma_tail(Direction(0), a, x))


def _gamma_tail_partials(a: Value, x: Value, tail: Value) -> tuple[Value, Value]:
    steepness = select(tail < REMOTE, abs(a - x), exp(_gamma_front(a, x) - tail)) / x
    return _gamma_tail_by_shape(a, x), select(x < a + 1, steepness, -steepness)


_gamma_tail = Routine("gamma_tail", lambda a, x: _near_gamma_tail(Direction(None), a, x), None, _gamma_tail_partials)


def log_gamma_tails(a: Scalar, x: Scalar) -> Tails:
    """The logarithms of P(a, x) and Q(a, x)."""
    a, x = to_real(a), to_real(x)
    near = select((x == 0) | (x == math.inf), -math.inf, _gamma_tail(a, x))
    return both_tails(select(a > 0, near, math.nan), x < a + 1)


def log_gamma_p(a: Scalar, x: Scalar) -> Value:
    return log_gamma_tails(a, x)[0]


def log_gamma_q(a: Scalar, x: Scalar) -> Value:
    return log_gamma_tails(a, x)[1]


def _beta_front_partials(a: Value, b: Value, log_odds: Value, _: Value) -> tuple[Value, Value, Value]:
    by_odds = a * inv_logit(-log_odds) - b * inv_logit(log_odds)
    return log_inv_logit(log_odds) + digamma_rise(a, b), log1m_inv_logit(log_odds) + digamma_rise(b, a), by_odds


@routine(partials=_beta_front_partials)
def _beta_front(a: Value, b: Value, log_odds: Value) -> Value:
    """log(x^a (1 - x)^b / B(a, b))."""
    log_x, log_rest = log_inv_logit(log_odds), log1m_inv_logit(log_odds)

    def by_stirling() -> Value:
        gap = a * inv_logit(-log_odds) - b * inv_logit(log_odds)
        powers = a * _log_ratio(-gap / a, log_x + log1p(b / a)) + b * _log_ratio(gap / b, log_rest + log1p(a / b))
        errors = stirling_error(a + b) - stirling_error(a) - stirling_error(b)
        return powers + 0.5 * log(a / (a + b) * b) - LOG_SQRT_2PI + errors

    return choose((a < LARGE) | (b < LARGE), lambda: a * log_x + b * log_rest - lbeta(a, b), by_stirling)


def _lower_beta_tail(direction: Direction, first: Value, second: Value, log_odds: Value) -> Value:
    """The fraction is DiDonato and Morris's (1992), whose terms do not cancel when one shape is huge."""
    a, b = direction.seeded(first, second)
    x, rest = inv_logit(log_odds), inv_logit(-log_odds)
    gap = a * rest - b * x + 1

    def for_tiny_shape() -> Dual:
        series = direction.series(lambda n: (n - b) * x * (a + (n - 1)) / ((a + n) * n))
        scale = _log_gamma_step(b, a) - through(log1p, a / b) - _log_gamma_step(0.0, a)
        return a * log_inv_logit(log_odds) + scale + through(log1p, series)

    def terms(n: Value) -> tuple[Dual, Dual]:
        common = (b - n) * (n * x) / (a + (2 * n - 1))
        numerator = common * (a + (n - 1)) / (a + (2 * n - 1)) * (a + b + (n - 1)) * x
        return numerator, common + n + (a + n) / (a + (2 * n + 1)) * (gap + n * (1 + rest))

    def usual() -> Dual:
        fraction = direction.continued_fraction(a / (a + 1) * gap, terms)
        return through(_beta_front, a, b, log_odds) - through(log, fraction)

    return direction.choose(first < TINY_SHAPE, for_tiny_shape, usual)


def _beta_tail_routine(name: str, position: int | None) -> Routine:
    return Routine(name, lambda a, b, log_odds: _lower_beta_tail(Direction(position), a, b, log_odds))


_beta_tail = _beta_tail_routine("beta_tail", None)
_beta_tail_by_first = _beta_tail_routine("beta_tail_by_first", 0)
_beta_tail_by_second = _beta_tail_routine("beta_tail_by_second", 1)


def _beta_tail_partials(a: Value, b: Value, log_odds: Value, tail: Value) -> tuple[Value, Value, Value]:
    asymptote = a * inv_logit(-log_odds) - b * inv_logit(log_odds)
    by_odds = select(tail < REMOTE, asymptote, exp(_beta_front(a, b, log_odds) - tail))
    return _beta_tail_by_first(a, b, log_odds), _beta_tail_by_second(a, b, log_odds), by_odds


_beta_tail.partials = _beta_tail_partials


def log_beta_tails(a: Scalar, b: Scalar, log_odds: Scalar) -> Tails:
    """The logarithms of I(x; a, b) and its complement. The point is given as its log odds, which keep both ends."""
    a, b, log_odds = to_real(a), to_real(b), to_real(log_odds)
    lower = log_odds < log((a + 1) / (b + 1))
    near = _beta_tail(select(lower, a, b), select(lower, b, a), select(lower, log_odds, -log_odds))
    near = select(abs(log_odds) == math.inf, -math.inf, near)
    return both_tails(select((a > 0) & (b > 0), near, math.nan), lower)


def log_inc_beta(a: Scalar, b: Scalar, x: Scalar) -> Value:
    return log_beta_tails(a, b, logit(x))[0]
