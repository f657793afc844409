"""The everyday distributions on the whole line: each a standard form, moved and stretched."""

import math
from collections.abc import Callable

from posterity.ir.kernel.code import Value
from posterity.ir.kernel.staging import frozen, minimum, select, sqrt
from posterity.maths.distributions import variates
from posterity.maths.distributions.family import LINE, Distribution, Parameter, Tails, by_name, parameters
from posterity.maths.distributions.tails import by_log_hazard
from posterity.maths.domains import FINITE, positive
from posterity.maths.elementary import exp, log, log1p
from posterity.maths.special.gamma import LOG_PI, LOG_SQRT_2PI, log_rising_factorial
from posterity.maths.special.incomplete import both_tails, log_beta_tails
from posterity.maths.special.logistic import (
    LOG_2,
    log1m_inv_logit,
    log1p_of_fraction,
    log_inv_logit,
    logit,
    negative_size,
)
from posterity.maths.special.normal import log_normal_cdf, normal_log_quantile
from posterity.maths.special.trigonometry import atan, tan

LOCATION_AND_SCALE = parameters(location=FINITE, scale=positive)


def location_scale(
    name: str,
    given: tuple[Parameter, ...],
    log_density: Callable[..., Value],
    log_tails: Callable[..., Tails],
    draw: Callable[..., Value],
    quantile: Callable[..., Value] | None = None,
    at: int = 0,
) -> Distribution:
    """From the standard form's formulas, which take the other arguments. The location is `at`, then comes the scale."""

    def shapes(arguments: tuple[Value, ...]) -> tuple[Value, ...]:
        return arguments[:at] + arguments[at + 2 :]

    def standardised(y: Value, arguments: tuple[Value, ...]) -> Value:
        return (y - arguments[at]) * (1 / arguments[at + 1])

    def placed(z: Value, arguments: tuple[Value, ...]) -> Value:
        return arguments[at] + arguments[at + 1] * z

    return Distribution(
        name,
        LINE,
        given,
        lambda y, *arguments: log_density(standardised(y, arguments), *shapes(arguments)) - log(arguments[at + 1]),
        lambda y, *arguments: log_tails(standardised(y, arguments), *shapes(arguments)),
        lambda *arguments: placed(draw(*shapes(arguments)), arguments),
        None if quantile is None else lambda p, q, *arguments: placed(quantile(p, q, *shapes(arguments)), arguments),
        location_scale=(at, at + 1),
    )


def symmetric(lower_quantile: Callable[[Value], Value]) -> Callable[[Value, Value], Value]:
    """A quantile function from its lower half."""

    def quantile(log_p: Value, log_q: Value) -> Value:
        z = lower_quantile(minimum(log_p, log_q))
        return select(log_p < log_q, z, select(log_p == log_q, frozen(z) - z, -z))

    return quantile


def standard_log_density(z: Value) -> Value:
    return -0.5 * (z * z) - LOG_SQRT_2PI


def standard_tails(z: Value) -> Tails:
    return log_normal_cdf(z), log_normal_cdf(-z)


standard_quantile = symmetric(normal_log_quantile)

STD_NORMAL = Distribution(
    "std_normal", LINE, (), standard_log_density, standard_tails, variates.normal, standard_quantile
)

NORMAL = location_scale(
    "normal",
    parameters(mean=FINITE, sd=positive),
    standard_log_density,
    standard_tails,
    variates.normal,
    standard_quantile,
)


def _student_log_peak(df: Value) -> Value:
    return log_rising_factorial(0.5 * df, 0.5) - 0.5 * (log(df) + LOG_PI)


def _student_tails(z: Value, df: Value) -> Tails:
    distance = -negative_size(z)
    # At the centre the log odds are infinite, so the tangent stands in.
    central = log(0.5 - distance * exp(_student_log_peak(df)))
    outer = log_beta_tails(0.5 * df, 0.5, log(df) - 2 * log(distance))[0] - LOG_2
    return both_tails(select(distance < 1e-9, central, outer), z <= 0)


STUDENT_T = location_scale(
    "student_t",
    parameters(df=positive, location=FINITE, scale=positive),
    lambda z, df: _student_log_peak(df) - 0.5 * (df + 1) * log1p(z * z * (1 / df)),
    _student_tails,
    lambda df: variates.normal() * sqrt(df) / sqrt(variates.chi_square(df)),
    at=1,
)


def _cauchy_tails(z: Value) -> Tails:
    distance = -negative_size(z)
    turn = atan(select(distance < 1, distance, 1 / distance)) / math.pi
    return both_tails(log(select(distance < 1, 0.5 - turn, turn)), z <= 0)


CAUCHY = location_scale(
    "cauchy",
    LOCATION_AND_SCALE,
    lambda z: -log1p(z * z) - LOG_PI,
    _cauchy_tails,
    lambda: tan(math.pi * (variates.uniform() - 0.5)),
    symmetric(lambda log_p: -1 / tan(math.pi * exp(log_p))),
)

DOUBLE_EXPONENTIAL = location_scale(
    "double_exponential",
    LOCATION_AND_SCALE,
    lambda z: select(z == 0, 0.0, negative_size(z)) - LOG_2,
    lambda z: both_tails(negative_size(z) - LOG_2, z <= 0),
    lambda: variates.exponential() - variates.exponential(),
    symmetric(lambda log_p: log_p + LOG_2),
)

LOGISTIC = location_scale(
    "logistic",
    LOCATION_AND_SCALE,
    lambda z: negative_size(z) - 2 * log1p_of_fraction(exp(negative_size(z))),
    lambda z: (log_inv_logit(z), log1m_inv_logit(z)),
    lambda: logit(variates.uniform()),
    lambda log_p, log_q: log_p - log_q,
)

GUMBEL = location_scale(
    "gumbel",
    LOCATION_AND_SCALE,
    lambda z: select(z == -math.inf, -math.inf, -z - exp(-z)),
    lambda z: by_log_hazard(-z)[::-1],
    lambda: -log(-log(variates.uniform())),
    lambda log_p, log_q: select(log_q < -40, -log_q, -log(-log_p)),
)

ENTRIES = by_name(NORMAL, STD_NORMAL, STUDENT_T, CAUCHY, DOUBLE_EXPONENTIAL, LOGISTIC, GUMBEL)
