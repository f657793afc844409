"""The Bernoulli, binomial, Poisson and negative binomial distributions, with their links."""

import math
from collections.abc import Callable
from dataclasses import replace

from posterity.ir.kernel.code import Value
from posterity.ir.kernel.staging import minimum, select, to_real
from posterity.maths.distributions import variates
from posterity.maths.distributions.family import (
    COUNTS,
    Distribution,
    Given,
    Parameter,
    Support,
    Tails,
    by_name,
    parameters,
    restated,
)
from posterity.maths.distributions.tails import by_log_hazard
from posterity.maths.distributions.unbounded import standard_tails
from posterity.maths.domains import COUNT, FINITE, LOGARITHM, NUMBER, PROBABILITY, Elementwise, not_negative, positive
from posterity.maths.elementary import exp, log, log1p
from posterity.maths.special.gamma import lchoose, log_gamma, log_rising_by_count
from posterity.maths.special.incomplete import log_beta_tails, log_gamma_tails
from posterity.maths.special.logistic import (
    log1m,
    log1m_inv_logit,
    log1p_of_fraction,
    log_inv_logit,
    log_or_complement,
    multiply_log,
    multiply_log1p,
    negative_size,
    times_or_zero,
)
from posterity.maths.special.normal import log_normal_cdf

BINARY = Support(0, 1, discrete=True)
UP_TO_TRIALS = Support(0, Given(0), discrete=True)
TRIALS = Parameter("trials", COUNT)

# From a link's argument to the logarithms of the chances of success and of failure.
Link = Callable[[Value], Tails]


def _identity(p: Value) -> Tails:
    return log(p), log1m(p)


def _logit(log_odds: Value) -> Tails:
    return log_inv_logit(log_odds), log1m_inv_logit(log_odds)


def _bernoulli(
    name: str, chance: Parameter, link: Link, log_density: Callable[..., Value] | None = None
) -> Distribution:
    return Distribution(
        name,
        BINARY,
        (chance,),
        log_density or (lambda y, x: select(y == 1, *link(x))),
        lambda y, x: link(x)[::-1],
        lambda x: variates.uniform() < (x if link is _identity else exp(link(x)[0])),
    )


def _binomial(name: str, chance: Parameter, link: Link) -> Distribution:
    def log_density(y: Value, trials: Value, x: Value) -> Value:
        log_p, log_q = link(x)
        return lchoose(trials, y) + times_or_zero(y, log_p) + times_or_zero(trials - y, log_q)

    def log_tails(y: Value, trials: Value, x: Value) -> Tails:
        log_p, log_q = link(x)
        return log_beta_tails(trials - y, y + 1, log_q - log_p)

    def draw(trials: Value, x: Value) -> Value:
        if link is _identity:
            return variates.binomial(trials, x)
        log_p, log_q = link(x)
        rarer = variates.binomial(trials, exp(minimum(log_p, log_q)))
        return select(log_p < log_q, rarer, trials - rarer)

    return Distribution(name, UP_TO_TRIALS, (TRIALS, chance), log_density, log_tails, draw)


def _binomial_logit_log_density(y: Value, trials: Value, log_odds: Value) -> Value:
    log_rarer_odds = negative_size(log_odds)
    rarer = select(log_odds > 0, to_real(trials - y), y)
    return lchoose(trials, y) + times_or_zero(rarer, log_rarer_odds) - trials * log1p_of_fraction(exp(log_rarer_odds))


def _signed(y: Value, x: Value) -> Value:
    return select(y == 1, 1.0, -1.0) * x


CHANCE = Parameter("p", PROBABILITY)
LOG_ODDS = Parameter("log_odds", NUMBER)
PROBIT = Parameter("probit", NUMBER)
LOG_HAZARD = Parameter("log_hazard", NUMBER)

BERNOULLI_FORMS = (
    _bernoulli("bernoulli", CHANCE, _identity, lambda y, p: log_or_complement(p, y == 0)),
    _bernoulli("bernoulli_logit", LOG_ODDS, _logit, lambda y, x: log_inv_logit(_signed(y, x))),
    _bernoulli("bernoulli_probit", PROBIT, standard_tails, lambda y, x: log_normal_cdf(_signed(y, x))),
    _bernoulli("bernoulli_cloglog", LOG_HAZARD, by_log_hazard),
)

BINOMIAL_FORMS = (
    _binomial("binomial", CHANCE, _identity),
    replace(_binomial("binomial_logit", LOG_ODDS, _logit), log_density=_binomial_logit_log_density),
    _binomial("binomial_probit", PROBIT, standard_tails),
    _binomial("binomial_cloglog", LOG_HAZARD, by_log_hazard),
)

POISSON = Distribution(
    "poisson",
    COUNTS,
    parameters(rate=not_negative),
    lambda y, rate: multiply_log(y, rate) - rate - log_gamma(y + 1),
    lambda y, rate: log_gamma_tails(y + 1, rate)[::-1],
    variates.poisson,
)

POISSON_LOG = restated(
    POISSON,
    "poisson_log",
    parameters(log_rate=LOGARITHM),
    lambda log_rate: (exp(log_rate),),
)


def _log_arrangements(y: Value, shape: Value) -> Value:
    return log_rising_by_count(shape, y) - log_gamma(y + 1)


# In terms of the log odds of what is counted, which are log(mean / shape).
_BY_LOG_ODDS = Distribution(
    "neg_binomial_logit",
    COUNTS,
    (),
    lambda y, shape, log_odds: (
        _log_arrangements(y, shape) + y * log_inv_logit(log_odds) + shape * log1m_inv_logit(log_odds)
    ),
    lambda y, shape, log_odds: log_beta_tails(shape, y + 1, -log_odds),
    lambda shape, log_odds: variates.poisson(variates.gamma(shape) * exp(log_odds)),
)

NEG_BINOMIAL = restated(
    _BY_LOG_ODDS, "neg_binomial", parameters(shape=positive, rate=positive), lambda shape, rate: (shape, -log(rate))
)

NEG_BINOMIAL_2 = restated(
    _BY_LOG_ODDS,
    "neg_binomial_2",
    parameters(mean=positive, precision=positive),
    lambda mean, precision: (precision, log(mean) - log(precision)),
)

NEG_BINOMIAL_2_LOG = restated(
    _BY_LOG_ODDS,
    "neg_binomial_2_log",
    parameters(log_mean=FINITE, precision=positive),
    lambda log_mean, precision: (precision, log_mean - log(precision)),
)


def _by_chance_log_density(y: Value, successes: Value, p: Value) -> Value:
    arrangements = select(y == 0, 0.0, select(successes == 0, -math.inf, _log_arrangements(y, successes)))
    return arrangements + successes * log(p) + multiply_log1p(y, -p)


def _by_chance_tails(y: Value, successes: Value, p: Value) -> Tails:
    log_cdf, log_ccdf = log_beta_tails(successes, y + 1, log(p) - log1p(-p))
    return select(successes == 0, 0.0, log_cdf), select(successes == 0, -math.inf, log_ccdf)


NEG_BINOMIAL_PROB = Distribution(
    "neg_binomial_prob",
    COUNTS,
    parameters(successes=not_negative, p=Elementwise("be above 0 and at most 1", lambda p: (p > 0) & (p <= 1))),
    _by_chance_log_density,
    _by_chance_tails,
    lambda successes, p: variates.poisson(variates.gamma(successes) * (1 - p) / p),
)

ENTRIES = by_name(
    *BERNOULLI_FORMS, *BINOMIAL_FORMS, POISSON, POISSON_LOG, NEG_BINOMIAL, NEG_BINOMIAL_2, NEG_BINOMIAL_2_LOG,
    NEG_BINOMIAL_PROB,
)  # fmt: skip
