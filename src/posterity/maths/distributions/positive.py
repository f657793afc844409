"""Distributions on a half line."""

import math

from posterity.ir.kernel.code import Value, staged
from posterity.ir.kernel.staging import select
from posterity.maths.distributions import variates
from posterity.maths.distributions.family import (
    HALF_LINE,
    OPEN_HALF_LINE,
    Distribution,
    Given,
    Support,
    Tails,
    by_name,
    parameters,
    restated,
)
from posterity.maths.distributions.tails import by_log_hazard
from posterity.maths.distributions.unbounded import NORMAL, standard_quantile, standard_tails
from posterity.maths.domains import CHECKED_FINITE, FINITE, positive
from posterity.maths.elementary import exp, expm1, log, log1p
from posterity.maths.special.gamma import lbeta, log_gamma
from posterity.maths.special.incomplete import both_tails, log_beta_tails, log_gamma_tails
from posterity.maths.special.logistic import log1p_exp, log_inv_logit, logit, multiply_log

LOGNORMAL = Distribution(
    "lognormal",
    OPEN_HALF_LINE,
    parameters(log_mean=FINITE, log_sd=positive),
    lambda y, mean, sd: NORMAL.log_density(log(y), mean, sd) - log(y),
    lambda y, mean, sd: standard_tails((log(y) - mean) / sd),
    lambda mean, sd: exp(mean + sd * variates.normal()),
    lambda log_p, log_q, mean, sd: exp(mean + sd * standard_quantile(log_p, log_q)),
)

EXPONENTIAL = Distribution(
    "exponential",
    HALF_LINE,
    parameters(rate=positive),
    lambda y, rate: log(rate) - rate * y,
    lambda y, rate: both_tails(-rate * y, False),
    lambda rate: variates.exponential() / rate,
    lambda log_p, log_q, rate: _hazard(log_p, log_q) / rate,
)


def _hazard(log_p: Value, log_q: Value) -> Value:
    """-log(q), from whichever tail is the smaller."""
    return select(log_p < log_q, -log1p(-exp(log_p)), -log_q)


GAMMA = Distribution(
    "gamma",
    HALF_LINE,
    parameters(shape=positive, rate=positive),
    lambda y, shape, rate: multiply_log(shape - 1, y) - rate * y + (shape * log(rate) - log_gamma(shape)),
    lambda y, shape, rate: log_gamma_tails(shape, rate * y),
    lambda shape, rate: variates.gamma(shape) / rate,
)

INV_GAMMA = Distribution(
    "inv_gamma",
    OPEN_HALF_LINE,
    parameters(shape=positive, scale=positive),
    lambda y, shape, scale: -(shape + 1) * log(y) - scale * (1 / y) + (shape * log(scale) - log_gamma(shape)),
    lambda y, shape, scale: log_gamma_tails(shape, scale / y)[::-1],
    lambda shape, scale: scale / variates.gamma(shape),
)

CHI_SQUARE = restated(GAMMA, "chi_square", parameters(df=positive), lambda df: (0.5 * df, 0.5))

INV_CHI_SQUARE = restated(INV_GAMMA, "inv_chi_square", parameters(df=positive), lambda df: (0.5 * df, 0.5))

SCALED_INV_CHI_SQUARE = restated(
    INV_GAMMA,
    "scaled_inv_chi_square",
    parameters(df=positive, scale=positive),
    lambda df, scale: (0.5 * df, 0.5 * df * scale * scale),
)


def _log_power(y: Value, power: Value, scale: Value) -> Value:
    """log((y / scale)^power), with the logarithm of y apart, since y is usually data."""
    return power * (log(y) - log(scale))


def _weibull_log_density(y: Value, shape: Value, scale: Value) -> Value:
    hazard = select(y == 0, 0.0, exp(_log_power(y, shape, scale)))
    return multiply_log(shape - 1, y) - hazard + (log(shape) - shape * log(scale))


WEIBULL = Distribution(
    "weibull",
    HALF_LINE,
    parameters(shape=positive, scale=positive),
    _weibull_log_density,
    lambda y, shape, scale: by_log_hazard(_log_power(y, shape, scale)),
    lambda shape, scale: scale * exp(log(variates.exponential()) / shape),
    lambda log_p, log_q, shape, scale: scale * exp(log(_hazard(log_p, log_q)) / shape),
)

RAYLEIGH = restated(WEIBULL, "rayleigh", parameters(scale=positive), lambda scale: (staged(2.0), math.sqrt(2) * scale))

FRECHET = Distribution(
    "frechet",
    OPEN_HALF_LINE,
    parameters(shape=positive, scale=positive),
    lambda y, shape, scale: _log_power(y, -shape, scale) - exp(_log_power(y, -shape, scale)) - log(y) + log(shape),
    lambda y, shape, scale: by_log_hazard(_log_power(y, -shape, scale))[::-1],
    lambda shape, scale: scale * exp(-log(variates.exponential()) / shape),
)

LOGLOGISTIC = Distribution(
    "loglogistic",
    HALF_LINE,
    parameters(scale=positive, shape=positive),
    lambda y, scale, shape: (
        multiply_log(shape - 1, y) - 2 * log1p_exp(_log_power(y, shape, scale)) + (log(shape) - shape * log(scale))
    ),
    lambda y, scale, shape: (log_inv_logit(_log_power(y, shape, scale)), -log1p_exp(_log_power(y, shape, scale))),
    lambda scale, shape: scale * exp(logit(variates.uniform()) / shape),
)

PARETO_TYPE_2 = Distribution(
    "pareto_type_2",
    Support(lower=Given(0)),
    parameters(location=CHECKED_FINITE, scale=positive, shape=positive),
    lambda y, location, scale, shape: log(shape) - log(scale) - (shape + 1) * log1p((y - location) * (1 / scale)),
    lambda y, location, scale, shape: both_tails(-shape * log1p((y - location) / scale), False),
    lambda location, scale, shape: location + scale * expm1(variates.exponential() / shape),
    lambda log_p, log_q, location, scale, shape: location + scale * expm1(_hazard(log_p, log_q) / shape),
)

PARETO = restated(
    PARETO_TYPE_2,
    "pareto",
    parameters(minimum=positive, shape=positive),
    lambda minimum, shape: (minimum, minimum, shape),
)


def _generalized_gamma_log_density(y: Value, shape: Value, rate: Value, power: Value) -> Value:
    constant = log(power) + shape * power * log(rate) - log_gamma(shape)
    return (shape * power - 1) * log(y) - exp(power * (log(y) + log(rate))) + constant


def _generalized_gamma_tails(y: Value, shape: Value, rate: Value, power: Value) -> Tails:
    log_point = power * (log(y) + log(rate))
    # The point itself underflows long before the lower tail does, if the shape is small.
    remote, usual = both_tails(shape * log_point - log_gamma(shape + 1), True), log_gamma_tails(shape, exp(log_point))
    return select(log_point < -100, remote[0], usual[0]), select(log_point < -100, remote[1], usual[1])


GENERALIZED_GAMMA = Distribution(
    "generalized_gamma",
    OPEN_HALF_LINE,
    parameters(shape=positive, rate=positive, power=positive),
    _generalized_gamma_log_density,
    _generalized_gamma_tails,
    lambda shape, rate, power: exp(variates.log_gamma(shape) / power) / rate,
)

# The odds of a beta variable, over a rate.
_BETA_PRIME = Distribution(
    "beta_prime",
    HALF_LINE,
    (),
    lambda y, a, b, rate: multiply_log(a - 1, y) - (a + b) * log1p(rate * y) + (a * log(rate) - lbeta(a, b)),
    lambda y, a, b, rate: log_beta_tails(a, b, log(y) + log(rate)),
    lambda a, b, rate: exp(variates.log_gamma(a) - variates.log_gamma(b)) / rate,
)

F = restated(_BETA_PRIME, "f", parameters(df1=positive, df2=positive), lambda n, m: (0.5 * n, 0.5 * m, n / m))

# The precision whose standard deviation is half-t.
SCALED_GAMMA = restated(
    _BETA_PRIME,
    "scaled_gamma",
    parameters(scale=positive, df=positive),
    lambda scale, df: (0.5 * df, 0.5, df * scale * scale),
    support=OPEN_HALF_LINE,
)

ENTRIES = by_name(
    LOGNORMAL, EXPONENTIAL, GAMMA, INV_GAMMA, CHI_SQUARE, INV_CHI_SQUARE, SCALED_INV_CHI_SQUARE, WEIBULL, RAYLEIGH,
    FRECHET, LOGLOGISTIC, PARETO, PARETO_TYPE_2, GENERALIZED_GAMMA, F, SCALED_GAMMA,
)  # fmt: skip
