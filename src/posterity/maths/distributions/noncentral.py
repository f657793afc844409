"""The noncentral chi-square and t distributions, as mixtures that are summed about their largest term."""

import math
from collections.abc import Callable

from posterity.ir.kernel.calls import random
from posterity.ir.kernel.code import Value
from posterity.ir.kernel.staging import floor, frozen, maximum, minimum, select, sqrt
from posterity.maths.distributions import variates
from posterity.maths.distributions.counts import POISSON
from posterity.maths.distributions.family import HALF_LINE, LINE, Distribution, Tails, by_name, parameters
from posterity.maths.distributions.positive import GAMMA
from posterity.maths.distributions.unbounded import standard_log_density
from posterity.maths.domains import FINITE, not_negative, positive
from posterity.maths.elementary import exp, expm1, log
from posterity.maths.special.gamma import log_gamma
from posterity.maths.special.incomplete import both_tails, log_gamma_tails
from posterity.maths.special.logistic import LOG_2
from posterity.maths.special.normal import log_normal_cdf
from posterity.maths.special.sums import log_total

POISSON_TERMS = 80

# The t's scale is integrated by the trapezoid rule in x, where its logarithm is a multiple of sinh(x) from the peak.
SCALE_START, SCALE_STEP, SCALE_NODES = -8.0, 1 / 16, 200


def _poisson_mixture(y: Value, df: Value, noncentrality: Value, log_term: Callable[[Value], Value]) -> Value:
    """Over the shape of a gamma. A wide peak is smooth, so every few terms stand for their neighbours."""
    peak = frozen(0.25 * (sqrt(df * df + 4 * noncentrality * minimum(1e100, y)) - df))
    stride = maximum(1.0, floor(sqrt(peak) / 2))
    first = maximum(0.0, floor(peak) - stride * (POISSON_TERMS // 2))

    def term(step: Value) -> Value:
        count = first + stride * step
        return POISSON.log_density(count, 0.5 * noncentrality) + log_term(0.5 * df + count)

    return log(stride) + log_total(POISSON_TERMS, term, costly=True)


def _chi_square_tails(y: Value, df: Value, noncentrality: Value) -> Tails:
    lower = y < df + noncentrality
    tail = _poisson_mixture(y, df, noncentrality, lambda shape: select(lower, *log_gamma_tails(shape, 0.5 * y)))
    return both_tails(tail, lower)


NONCENTRAL_CHI_SQUARE = Distribution(
    "noncentral_chi_square",
    HALF_LINE,
    parameters(df=positive, noncentrality=not_negative),
    lambda y, df, shift: _poisson_mixture(y, df, shift, lambda shape: GAMMA.log_density(y, shape, 0.5)),
    _chi_square_tails,
    lambda df, noncentrality: random("noncentral_chisquare", df, noncentrality),
)


def _scale_mixture(t: Value, shift: Value, df: Value, log_term: Callable[[Value, Value], Value]) -> Value:
    """The mean of a function of t s - shift and log s, over s = sqrt(chi-square / df)."""
    unit = maximum(1.0, abs(t))
    pull, curvature = t / unit * shift, df / unit / unit + (t / unit) ** 2
    root = sqrt(pull * pull + 4 * curvature * (df + 1))
    peak = select(pull > 0, (pull + root) / (2 * curvature), 2 * (df + 1) / (root - pull))
    centre, width = frozen(log(peak / unit)), frozen(1 / sqrt(df + 1 + curvature * peak * peak))

    def node(step: Value) -> Value:
        x = SCALE_START + SCALE_STEP * step
        log_scale = centre + width * (exp(x) - exp(-x)) / 2
        log_weight = log(SCALE_STEP * width * (exp(x) + exp(-x)) / 2) + df * (log_scale - 0.5 * expm1(2 * log_scale))
        return log_weight + log_term(t * exp(log_scale) - shift, log_scale)

    half = 0.5 * df
    return LOG_2 + half * (log(half) - 1) - log_gamma(half) + log_total(SCALE_NODES, node, costly=True)


def _t_log_density(y: Value, mean: Value, sd: Value, df: Value) -> Value:
    mixture = _scale_mixture(y / sd, mean / sd, df, lambda z, log_scale: standard_log_density(z) + log_scale)
    return select(abs(y) == math.inf, -math.inf, mixture - log(sd))


def _t_tails(y: Value, mean: Value, sd: Value, df: Value) -> Tails:
    lower = y < mean
    return both_tails(_scale_mixture(y / sd, mean / sd, df, lambda z, _: log_normal_cdf(select(lower, z, -z))), lower)


# A normal variable over the root of an independent chi-square per degree of freedom.
NONCENTRAL_T = Distribution(
    "noncentral_t",
    LINE,
    parameters(mean=FINITE, sd=positive, df=positive),
    _t_log_density,
    _t_tails,
    lambda mean, sd, df: (mean + sd * variates.normal()) * sqrt(df) / sqrt(variates.chi_square(df)),
)

ENTRIES = by_name(NONCENTRAL_CHI_SQUARE, NONCENTRAL_T)
