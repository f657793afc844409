"""Distributions of shares and of counts that are split among categories."""

import math

from posterity.ir.kernel.arrays import Array, Stored, empty
from posterity.ir.kernel.code import INT, Value
from posterity.ir.kernel.staging import Cell, loop, loop_down, maximum, minimum, select, to_int, total
from posterity.maths import domains
from posterity.maths.distributions import variates
from posterity.maths.distributions.categorical import LOGITS, PROBABILITIES, WEIGHTS
from posterity.maths.distributions.family import Distribution, Parameter, Relation, Support, by_name
from posterity.maths.domains import COUNT, Elementwise, Subject
from posterity.maths.elementary import SMALLEST_NORMAL, exp, log
from posterity.maths.special.gamma import log_gamma, log_rising_factorial
from posterity.maths.special.logistic import log_sum_exp, multiply_log, times_or_zero
from posterity.maths.special.sums import log_total

TOTAL = Parameter("total", COUNT, optional=True)


class Concentrations(Array):
    """With their sum, and the logarithm of the Dirichlet's normalising constant."""

    def __init__(self, subject: Subject, given: Array, may_be_zero: bool = False):
        a = (domains.not_negative if may_be_zero else domains.positive)(subject, given)
        super().__init__(a.shape, a.at)
        self.whole = total(a.shape[0], a.at)
        subject.demand(self.whole > 0, "have a positive sum", *subject.name(), " has ", self.whole)
        log_gammas = a.map(lambda x: select(x == 0, 0.0, log_gamma(x)) if may_be_zero else log_gamma(x))
        self.log_constant = log_gamma(self.whole) - total(a.shape[0], log_gammas.at)


def _log_dirichlet_draw(a: Array) -> Array:
    """In logarithms, since small concentrations give gamma variates that all underflow."""
    logs = a.map(lambda shape: select(shape == 0, -math.inf, variates.log_gamma(shape))).copy()
    log_whole = log_total(a.shape[0], logs.at)
    return logs.map(lambda each: each - log_whole)


def _dirichlet_draw(a: Array) -> Stored:
    logs = _log_dirichlet_draw(a)
    return Array(a.shape, lambda k: select(a[k] == 0, 0.0, exp(logs[k]) + SMALLEST_NORMAL)).copy()


def _pinned_log_density(y: Array, a: Concentrations) -> Value:
    def term(k: Value) -> Value:
        return select(a[k] == 0, select(y[k] == 0, 0.0, -math.inf), multiply_log(a[k] - 1, y[k]))

    return a.log_constant + total(a.shape[0], term)


SIMPLEX = Support(0.0, 1.0, axes="k", domain=domains.simplex, constraint="simplex")
CONCENTRATIONS = Parameter("concentrations", Concentrations, "k")

DIRICHLET = Distribution(
    "dirichlet",
    SIMPLEX,
    (CONCENTRATIONS,),
    lambda y, a: a.log_constant + total(a.shape[0], lambda k: multiply_log(a[k] - 1, y[k])),
    draw=_dirichlet_draw,
)

# A concentration of zero pins its share to zero.
DIRICHLET_PINNED = Distribution(
    "dirichlet_pinned",
    SIMPLEX,
    (Parameter("concentrations", lambda subject, a: Concentrations(subject, a, may_be_zero=True), "k"),),
    _pinned_log_density,
    draw=_dirichlet_draw,
)


def _count_of(y: Array) -> Value:
    return total(y.shape[0], y.at, zero=0 if y.type == INT else 0.0)


def _adds_up(subject: Subject, y: Array, _: Array, wanted: Value | None = None) -> None:
    if wanted is not None:
        count = _count_of(y)
        subject.demand(count == wanted, "add up to its total", *subject.name(), " adds up to ", count, ", not ", wanted)


def _log_orderings(y: Array) -> Value:
    return log_gamma(_count_of(y) + 1) - total(y.shape[0], lambda k: log_gamma(y[k] + 1))


def _multinomial_log_density(y: Array, log_shares: Array, _: Value | None = None) -> Value:
    return _log_orderings(y) + total(y.shape[0], lambda k: times_or_zero(y[k], log_shares[k]))


def _multinomial_draw(log_shares: Array, count: Value) -> Stored:
    """Each category takes a binomial part of what is left. The share left is summed, never subtracted."""
    shares = log_shares.map(exp).stored()
    shares_left, running = empty(shares.shape), Cell(0.0)
    for k in loop_down(shares.shape[0]):
        running.set(running.value + shares[k])
        shares_left[k] = running.value
    result, left = empty(shares.shape, INT), Cell(to_int(count))
    for k in loop(shares.shape[0]):
        result[k] = variates.binomial(left.value, select(shares[k] > 0, shares[k] / shares_left[k], 0.0))
        left.set(left.value - result[k])
    return result


SPLIT_COUNTS = Support(lower=0, discrete=True, axes="k", domain=COUNT, fits=_adds_up)


def _multinomial(name: str, chances: Parameter) -> Distribution:
    return Distribution(name, SPLIT_COUNTS, (chances, TOTAL), _multinomial_log_density, draw=_multinomial_draw)


def _dirichlet_multinomial_log_density(y: Array, a: Concentrations, _: Value | None = None) -> Value:
    ways = total(y.shape[0], lambda k: log_rising_factorial(a[k], y[k]))
    return _log_orderings(y) + ways - log_rising_factorial(a.whole, _count_of(y))


DIRICHLET_MULTINOMIAL = Distribution(
    "dirichlet_multinomial",
    SPLIT_COUNTS,
    (CONCENTRATIONS, TOTAL),
    _dirichlet_multinomial_log_density,
    draw=lambda a, count: _multinomial_draw(_log_dirichlet_draw(a), count),
)


def _log_subset_weights(weights: Array, count: Value) -> tuple[Stored, Value]:
    """Row i, column j sums, over the subsets of j of the first i items, the product of their weights."""
    size = weights.shape[0]
    wanted = maximum(0, minimum(to_int(count), size))
    sums = empty((size + 1, wanted + 1))
    sums[0] = Array((wanted + 1,), lambda j: select(j == 0, 0.0, -math.inf))
    for i in loop(size):
        sums[i + 1, 0] = 0.0
        for j in loop(wanted):
            sums[i + 1, j + 1] = log_sum_exp(sums[i, j + 1], sums[i, j] + log(weights[i]))
    return sums, sums[size, wanted]


def _sample_log_density(marks: Array, weights: Array, count: Value) -> Value:
    return total(weights.shape[0], lambda k: marks[k] * log(weights[k])) - _log_subset_weights(weights, count)[1]


def _sample_draw(weights: Array, count: Value) -> Stored:
    (sums, _), marks, left = _log_subset_weights(weights, count), empty(weights.shape, INT), Cell(to_int(count))
    for i in loop_down(weights.shape[0]):
        marks[i] = variates.uniform() > exp(sums[i, left.value] - sums[i + 1, left.value])
        left.set(left.value - marks[i])
    return marks


# Ones mark a subset of a given size, whose probability goes as the product of its weights, as JAGS's density does.
SAMPLE = Distribution(
    "sample",
    Support(0, 1, True, axes="k", domain=Elementwise("be 0 or 1", lambda x: (x == 0) | (x == 1), True), fits=_adds_up),
    (Parameter("weights", domains.positive, "k"), Parameter("total", COUNT)),
    _sample_log_density,
    draw=_sample_draw,
    relations=(
        Relation(1, "not be more than its number of weights", lambda weights, count: count <= weights.shape[0]),
    ),
)

ENTRIES = by_name(
    DIRICHLET,
    DIRICHLET_PINNED,
    _multinomial("multinomial", PROBABILITIES),
    _multinomial("multinomial_logit", LOGITS),
    _multinomial("multinomial_weights", WEIGHTS),
    DIRICHLET_MULTINOMIAL,
    SAMPLE,
)
