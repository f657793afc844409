"""Skewed, circular and mixed distributions on the whole line."""

import math

from posterity.ir.kernel.arrays import Array
from posterity.ir.kernel.calls import random
from posterity.ir.kernel.code import Value
from posterity.ir.kernel.faults import require
from posterity.ir.kernel.staging import floor, frozen, is_finite, maximum, minimum, select, sqrt
from posterity.maths.distributions import variates
from posterity.maths.distributions.categorical import WEIGHTS, chosen_category
from posterity.maths.distributions.family import LINE, Distribution, Parameter, Support, Tails, by_name, parameters
from posterity.maths.distributions.tails import from_smaller, log_mass_between, quantile, tails_at
from posterity.maths.distributions.unbounded import NORMAL, location_scale, standard_log_density
from posterity.maths.domains import FINITE, PROPER_FRACTION, not_negative, positive
from posterity.maths.elementary import log, log1p
from posterity.maths.special.bessel import log_scaled_bessel_i
from posterity.maths.special.incomplete import both_tails
from posterity.maths.special.logistic import LOG_2, log1m_exp, log_diff_exp, log_sum_exp, negative_size
from posterity.maths.special.normal import SQRT_HALF, erfcx, log_normal_cdf
from posterity.maths.special.sums import NEGLIGIBLE_FALL, log_average, log_total
from posterity.maths.special.trigonometry import asin, sin


def _skew_log_density(z: Value, shape: Value) -> Value:
    return LOG_2 + standard_log_density(z) + log_normal_cdf(select(is_finite(z), shape * z, 0.0))


def _skew_tails(z: Value, shape: Value) -> Tails:
    """The tail away from zero. Where the skew thins it, it is integrated, since Owen's formula would cancel."""
    edge, thinning = negative_size(z), select(z > 0, -shape, shape)
    strength = -negative_size(thinning)
    slope, curvature = -edge * (1 + strength**2), 1 + 2 / math.pi * strength**2
    reach = frozen(2 * NEGLIGIBLE_FALL / (slope + sqrt(slope**2 + 2 * NEGLIGIBLE_FALL * curvature)))
    thin = log(reach) + log_average(lambda t: _skew_log_density(edge - reach * t, strength))
    # The tails for opposite shapes add up to twice the normal's.
    both = LOG_2 + log_normal_cdf(edge)
    thick = both + log1m_exp(minimum(-LOG_2 / 2, thin - both))
    return both_tails(select(both == -math.inf, both, select(thinning > 0, thin, thick)), z <= 0)


SKEW_NORMAL = location_scale(
    "skew_normal",
    parameters(location=FINITE, scale=positive, shape=FINITE),
    _skew_log_density,
    _skew_tails,
    lambda shape: (shape * abs(variates.normal()) + variates.normal()) / sqrt(1 + shape * shape),
)


def _log_delayed(y: Value, mean: Value, sd: Value, rate: Value) -> Value:
    """The log probability that the normal part is below y, and the sum above it."""
    z, k = (y - mean) / sd, rate * sd
    by_erfcx = log(0.5 * erfcx(maximum(0.0, (k - z) * SQRT_HALF))) - 0.5 * z * z
    return select(z < k, by_erfcx, k * (0.5 * k - z) + log_normal_cdf(z - k))


def _exp_mod_tails(y: Value, mean: Value, sd: Value, rate: Value) -> Tails:
    z, delayed = (y - mean) / sd, _log_delayed(y, mean, sd, rate)
    log_cdf = select(delayed < log_normal_cdf(z), log_diff_exp(log_normal_cdf(z), delayed), -math.inf)
    return from_smaller(log_cdf, log_sum_exp(log_normal_cdf(-z), delayed))


EXP_MOD_NORMAL = Distribution(
    "exp_mod_normal",
    LINE,
    parameters(location=FINITE, scale=positive, rate=positive),
    lambda y, mean, sd, rate: log(rate) + _log_delayed(y, mean, sd, rate),
    _exp_mod_tails,
    lambda mean, sd, rate: mean + sd * variates.normal() + variates.exponential() / rate,
)


def _check_loss(z: Value, skewness: Value) -> Value:
    return 2 * z * select(z > 0, skewness, skewness - 1)


SKEW_DOUBLE_EXPONENTIAL = location_scale(
    "skew_double_exponential",
    parameters(location=FINITE, scale=positive, skewness=PROPER_FRACTION),
    lambda z, skewness: LOG_2 + log(skewness) + log1p(-skewness) - _check_loss(z, skewness),
    lambda z, skewness: both_tails(select(z > 0, log1p(-skewness), log(skewness)) - _check_loss(z, skewness), z <= 0),
    lambda skewness: 0.5 * (variates.exponential() / skewness - variates.exponential() / (1 - skewness)),
)


def _von_mises_log_density(angle: Value, concentration: Value) -> Value:
    return -2 * concentration * sin(0.5 * angle) ** 2 - (log_scaled_bessel_i(0, concentration) + math.log(2 * math.pi))


def _wrapped(angle: Value) -> Value:
    return angle - 2 * math.pi * floor(frozen(angle) / (2 * math.pi) + 0.5)


def _centred_tails(angle: Value, concentration: Value) -> Tails:
    start = -negative_size(angle)
    end = frozen(2 * asin(sqrt(minimum(1.0, sin(0.5 * start) ** 2 + NEGLIGIBLE_FALL / (2 * concentration)))))
    # An arc of no length would have a logarithm with no slope.
    reach = maximum(0.0, end - start) + 1e-100
    tail = log(reach) + log_average(lambda t: _von_mises_log_density(start + reach * t, concentration))
    return both_tails(tail, angle <= 0)


def _arcs(y: Value, location: Value, concentration: Value) -> Tails:
    """From -pi to y and from y to pi, wherever the location is. One of the two passes opposite it."""
    seam, point = _wrapped(-math.pi - location), _wrapped(y - location)
    in_order = seam < point
    first = _centred_tails(select(in_order, seam, point), concentration)
    second = _centred_tails(select(in_order, point, seam), concentration)
    inner, outer = log_mass_between(first, second), log_sum_exp(first[0], second[1])
    return from_smaller(select(in_order, inner, outer), select(in_order, outer, inner))


_ONE_TURN = Distribution(
    "von_mises",
    Support(-math.pi, math.pi),
    (),
    lambda y, location, concentration: _von_mises_log_density(y - location, concentration),
    _arcs,
)


def _von_mises_tails(y: Value, *arguments: Value) -> Tails:
    message = "the distribution function of von_mises is defined only from -pi to pi"
    require((abs(y) <= math.pi) | ~is_finite(y), message, "it is asked for at ", y)
    return tails_at(_ONE_TURN, arguments, y)


# As in Stan, the density takes any angle, while the distribution function is of the turn about zero.
VON_MISES = Distribution(
    "von_mises",
    LINE,
    parameters(location=FINITE, concentration=not_negative),
    lambda y, *arguments: select(abs(y) == math.inf, -math.inf, _ONE_TURN.log_density(y, *arguments)),
    _von_mises_tails,
    lambda location, concentration: _wrapped(location + random("vonmises", 0.0, concentration)),
    lambda log_p, log_q, *arguments: quantile(_ONE_TURN, arguments, log_p, log_q),
)


def _mixture_log_density(y: Value, means: Array, sds: Array, log_shares: Array) -> Value:
    return log_total(means.shape[0], lambda k: log_shares[k] + NORMAL.log_density(y, means[k], sds[k]), costly=True)


def _mixture_tails(y: Value, means: Array, sds: Array, log_shares: Array) -> Tails:
    def tail(sign: int) -> Value:
        def term(k: Value) -> Value:
            return log_shares[k] + log_normal_cdf(sign * (y - means[k]) / sds[k])

        return log_total(means.shape[0], term, costly=True)

    return from_smaller(tail(1), tail(-1))


def _mixture_draw(means: Array, sds: Array, log_shares: Array) -> Value:
    k = chosen_category(log_shares)
    return means[k] + sds[k] * variates.normal()


NORMAL_MIXTURE = Distribution(
    "normal_mixture",
    LINE,
    (Parameter("means", FINITE, "k"), Parameter("sds", positive, "k"), WEIGHTS),
    _mixture_log_density,
    _mixture_tails,
    _mixture_draw,
)

ENTRIES = by_name(SKEW_NORMAL, EXP_MOD_NORMAL, SKEW_DOUBLE_EXPONENTIAL, VON_MISES, NORMAL_MIXTURE)
