"""Sums and integrals of numbers that are held as logarithms."""

import math
from collections.abc import Callable, Sequence
from functools import cache, reduce

import numpy as np

from posterity.ir.kernel.arrays import Array, table
from posterity.ir.kernel.calls import Routine
from posterity.ir.kernel.code import Scalar, Value, constant, staged
from posterity.ir.kernel.staging import Cell, frozen, is_finite, loop, maximum, select, total
from posterity.maths.elementary import exp, log
from posterity.maths.special.folding import folding_routine
from posterity.maths.special.logistic import log_sum_exp

# An integrand may be cut off once its logarithm has fallen by this much.
NEGLIGIBLE_FALL = 40.0

# These integrate an exponential or a Gaussian over such a fall, exactly to rounding.
LEGENDRE_NODES = 40


def largest(terms: Sequence[Value]) -> Value:
    """With no derivative."""
    return reduce(lambda most, term: maximum(term, most), map(frozen, terms))


def shift_for(largest: Value) -> Value:
    """What to take from logarithms so that their exponentials stay in range."""
    return select(is_finite(largest), largest, 0.0)


def share_of(term: Value, shift: Value) -> Value:
    return select(term == -math.inf, 0.0, exp(term - shift))


def _short_log_total(*terms: Value) -> Value:
    shift = shift_for(largest(terms))
    return shift + log(sum(share_of(term, shift) for term in terms))


def _short(body: Callable[..., Value]) -> Routine:
    return folding_routine(partials=lambda *values: [share_of(x, values[-1]) for x in values[:-1]], opens=True)(body)


# By their numbers of terms. They stay whole for long enough that a hidden Markov chain can be known by them.
SHORT_LOG_TOTALS = {
    2: _short(log_sum_exp),
    3: _short(lambda a, b, c: _short_log_total(a, b, c)),
    4: _short(lambda a, b, c, d: _short_log_total(a, b, c, d)),
}


def log_total(count: Scalar, log_term: Callable[[Value], Value], costly: bool = False) -> Value:
    """The logarithm of the sum of `exp(log_term(i))`. Costly terms are stored, so as to be computed once."""
    if costly:
        log_term = Array((maximum(count, 0),), log_term).stored().at
    if (known := staged(count).constant) in SHORT_LOG_TOTALS:
        return SHORT_LOG_TOTALS[known](*(log_term(constant(index)) for index in range(known)))
    most = Cell(-math.inf)
    for index in loop(count):
        most.set(maximum(frozen(log_term(index)), most.value))
    shift = shift_for(most.value)
    return shift + log(total(count, lambda index: share_of(log_term(index), shift)))


@cache
def legendre_rule(size: int) -> tuple[list[float], list[float]]:
    nodes, weights = np.polynomial.legendre.leggauss(size)
    return ((nodes + 1) / 2).tolist(), (weights / 2).tolist()


def average(integrand: Callable[[Value], Value], size: int = LEGENDRE_NODES) -> Value:
    """The integral from 0 to 1, by Gauss and Legendre's rule."""
    nodes, weights = map(table, legendre_rule(size))
    return total(size, lambda index: weights[index] * integrand(nodes[index]))


def log_average(log_integrand: Callable[[Value], Value]) -> Value:
    nodes, weights = legendre_rule(LEGENDRE_NODES)
    points, log_weights = table(nodes), table(np.log(weights).tolist())
    return log_total(LEGENDRE_NODES, lambda index: log_weights[index] + log_integrand(points[index]), costly=True)
