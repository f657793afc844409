"""Continuous distributions on an interval."""

from posterity.ir.kernel.staging import select
from posterity.maths.distributions import variates
from posterity.maths.distributions.family import (
    UNIT_INTERVAL,
    Distribution,
    Given,
    Relation,
    Support,
    by_name,
    parameters,
    restated,
)
from posterity.maths.distributions.tails import from_smaller
from posterity.maths.domains import CHECKED_FINITE, PROPER_FRACTION, positive
from posterity.maths.elementary import exp, log
from posterity.maths.special.gamma import lbeta
from posterity.maths.special.incomplete import log_beta_tails
from posterity.maths.special.logistic import logit, multiply_log, multiply_log1p

UNIFORM = Distribution(
    "uniform",
    Support(Given(0), Given(1)),
    parameters(low=CHECKED_FINITE, high=CHECKED_FINITE),
    lambda y, low, high: -log(high - low),
    lambda y, low, high: from_smaller(log((y - low) / (high - low)), log((high - y) / (high - low))),
    lambda low, high: low + (high - low) * variates.uniform(),
    lambda log_p, log_q, low, high: select(
        log_p < log_q, low + (high - low) * exp(log_p), high - (high - low) * exp(log_q)
    ),
    relations=(Relation(1, "be above its lower bound", lambda low, high: low < high),),
)

BETA = Distribution(
    "beta",
    UNIT_INTERVAL,
    parameters(alpha=positive, beta=positive),
    lambda y, a, b: multiply_log(a - 1, y) + multiply_log1p(b - 1, -y) - lbeta(a, b),
    lambda y, a, b: log_beta_tails(a, b, logit(y)),
    variates.beta,
)

BETA_PROPORTION = restated(
    BETA,
    "beta_proportion",
    parameters(mean=PROPER_FRACTION, precision=positive),
    lambda mean, precision: (mean * precision, (1 - mean) * precision),
)

ENTRIES = by_name(UNIFORM, BETA, BETA_PROPORTION)
