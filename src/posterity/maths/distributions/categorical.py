"""Distributions over numbered categories, ordered or not."""

import math
from collections.abc import Callable
from dataclasses import replace

from posterity.ir.kernel.arrays import Array
from posterity.ir.kernel.code import Scalar, Value
from posterity.ir.kernel.staging import select, to_int, total
from posterity.maths import domains
from posterity.maths.distributions import variates
from posterity.maths.distributions.family import (
    Combined,
    Distribution,
    Length,
    Parameter,
    Support,
    Tails,
    by_name,
)
from posterity.maths.distributions.tails import summed
from posterity.maths.distributions.unbounded import standard_tails
from posterity.maths.domains import FINITE, Elementwise, Subject
from posterity.maths.elementary import exp, log
from posterity.maths.special.logistic import log1m_exp, log1m_inv_logit, log_diff_exp, log_inv_logit, logit
from posterity.maths.special.normal import log_normal_cdf
from posterity.maths.special.sums import log_total


def safe_index(position: Scalar, size: Value) -> Value:
    """A position that is safe to read even for a value outside the support, whose term is then thrown away."""
    position = to_int(position)
    return select((position >= 0) & (position < size), position, 0)


def _not_empty(subject: Subject, vector: Array) -> None:
    subject.demand_size(vector.shape[0] > 0, "not be empty", vector.shape)


def _kept(subject: Subject, array: Array) -> Array:
    return array.stored() if subject.reused else array


def _log_shares(subject: Subject, weights: Array, log_whole: Scalar) -> Array:
    return _kept(subject, weights.map(lambda weight: select(weight == 0, -math.inf, log(weight) - log_whole)))


# Each of these three domains gives the formulas the categories' log probabilities.


def from_simplex(subject: Subject, probabilities: Array) -> Array:
    _not_empty(subject, probabilities)
    return _log_shares(subject, domains.simplex(subject, probabilities), 0.0)


def from_weights(subject: Subject, weights: Array) -> Array:
    _not_empty(subject, weights)
    weights = Elementwise("not be negative", lambda weight: weight >= 0)(subject, weights)
    whole = total(weights.shape[0], weights.at)
    subject.demand((whole > 0) & (whole < math.inf), "have a positive, finite sum", *subject.name(), " has ", whole)
    return _log_shares(subject, weights, log(whole))


def from_logits(subject: Subject, logits: Array) -> Array:
    _not_empty(subject, logits)
    logits = domains.LOGARITHM(subject, logits)
    log_whole = log_total(logits.shape[0], logits.at)
    subject.demand(log_whole > -math.inf, "not all be minus infinity")
    return logits.map(lambda each: each - log_whole)


PROBABILITIES = Parameter("probabilities", from_simplex, "k")
WEIGHTS = Parameter("weights", from_weights, "k")
LOGITS = Parameter("logits", from_logits, "k")


def chosen_category(log_shares: Array) -> Value:
    """A random index, from 0."""
    return variates.index(log_shares.shape[0], lambda k: exp(log_shares[k]))


def _categorical(name: str, chances: Parameter) -> Distribution:
    return Distribution(
        name,
        Support(1, Length(0), discrete=True),
        (chances,),
        lambda y, log_shares: log_shares[safe_index(y - 1, log_shares.shape[0])],
        lambda y, log_shares: summed(lambda k: log_shares[k - 1], y, 1, log_shares.shape[0]),
        lambda log_shares: chosen_category(log_shares) + 1,
    )


class Cutpoints(Array):
    """With the edges of each category, from minus to plus infinity, and its term in the ordered logistic."""

    def __init__(self, subject: Subject, given: Array):
        _not_empty(subject, given)
        cuts = domains.ordered(subject, domains.CHECKED_FINITE(subject, given))
        super().__init__(cuts.shape, cuts.at)
        count = cuts.shape[0]

        def edge(k: Value) -> Value:
            return select(k == 0, -math.inf, select(k > count, math.inf, cuts[safe_index(k - 1, count)]))

        self.edges = edges = _kept(subject, Array((count + 2,), edge))
        self.log_widths = _kept(subject, Array((count + 1,), lambda k: log1m_exp(edges[k] - edges[k + 1])))


def _ordered_logistic_log_density(y: Value, location: Value, cuts: Cutpoints) -> Value:
    """The difference of two logistic functions is a product, which keeps its digits."""
    k = safe_index(y - 1, cuts.shape[0] + 1)
    return log_inv_logit(cuts.edges[k + 1] - location) + log_inv_logit(location - cuts.edges[k]) + cuts.log_widths[k]


def _ordered_probit_log_density(y: Value, location: Value, cuts: Cutpoints) -> Value:
    k = safe_index(y - 1, cuts.shape[0] + 1)
    start, end = cuts.edges[k] - location, cuts.edges[k + 1] - location
    mirrored = start + end > 0
    low, high = select(mirrored, -end, start), select(mirrored, -start, end)
    return select(low == -math.inf, log_normal_cdf(high), log_diff_exp(log_normal_cdf(high), log_normal_cdf(low)))


def cuts_below(point: Value, cuts: Array) -> Value:
    return total(cuts.shape[0], lambda k: to_int(cuts[k] < point), zero=0)


def _ordered(
    name: str, log_density: Callable[..., Value], error_tails: Callable[[Value], Tails], error: Callable[[], Value]
) -> Distribution:
    return Distribution(
        name,
        Support(1, Combined("add", Length(1), 1), discrete=True),
        (Parameter("location", FINITE), Parameter("cutpoints", Cutpoints, "k")),
        log_density,
        lambda y, location, cuts: error_tails(cuts[safe_index(y - 1, cuts.shape[0])] - location),
        lambda location, cuts: cuts_below(location + error(), cuts) + 1,
    )


def _from_zero(row: Distribution) -> Distribution:
    """The same with its categories counted from 0, as Python indexes."""
    log_tails, draw = row.log_tails, row.draw
    assert log_tails and draw and row.support.upper
    return replace(
        row,
        name=f"{row.name}_from_zero",
        support=Support(0, Combined("subtract", row.support.upper, 1), discrete=True),
        log_density=lambda y, *arguments: row.log_density(y + 1, *arguments),
        log_tails=lambda y, *arguments: log_tails(y + 1, *arguments),
        draw=lambda *arguments: draw(*arguments) - 1,
    )


FROM_ONE = (
    _categorical("categorical", PROBABILITIES),
    _categorical("categorical_logit", LOGITS),
    _ordered(
        "ordered_logistic",
        _ordered_logistic_log_density,
        lambda z: (log_inv_logit(z), log1m_inv_logit(z)),
        lambda: logit(variates.uniform()),
    ),
    _ordered("ordered_probit", _ordered_probit_log_density, standard_tails, variates.normal),
)

ENTRIES = by_name(*FROM_ONE, *map(_from_zero, FROM_ONE), _categorical("categorical_weights", WEIGHTS))
