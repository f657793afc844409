"""Sums and integrals of numbers that are held as logarithms."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from posterity.ir.kernel.arrays import Array, table
from posterity.ir.kernel.code import Scalar, Value
from posterity.ir.kernel.staging import Cell, frozen, is_finite, loop, maximum, select, total
from posterity.maths.elementary import exp, log

# An integrand may be cut off once its logarithm has fallen by this much.
NEGLIGIBLE_FALL = 40.0

# These integrate an exponential or a Gaussian over such a fall, exactly to rounding.
LEGENDRE_NODES = 40


def log_total(count: Scalar, log_term: Callable[[Value], Value], costly: bool = False) -> Value:
    """The logarithm of the sum of `exp(log_term(i))`. Costly terms are stored, so as to be computed once."""
    if costly:
        log_term = Array((maximum(count, 0),), log_term).stored().at
    largest = Cell(-math.inf)
    for index in loop(count):
        largest.set(maximum(frozen(log_term(index)), largest.value))
    shift = select(is_finite(largest.value), largest.value, 0.0)

    def share(index: Value) -> Value:
        term = log_term(index)
        return select(term == -math.inf, 0.0, exp(term - shift))

    return shift + log(total(count, share))


@cache
def legendre_rule(size: int) -> tuple[list[float], list[float]]:
    nodes, weights = np.polynomial.legendre.leggauss(size)
    return ((nodes + 1) / 2).tolist(), (weights / 2).tolist()


def average(integrand: Callable[[Value], Value], size: int = LEGENDRE_NODES) -> Value:
    """The integral from 0 to 1, by Gauss and Legendre's rule."""
    nodes, weights = map(table, legendre_rule(size))
    return total(size, lambda index: weights[index] * integrand(nodes[index]))


def log_average(log_integrand: Callable[[Value], Value], size: int = LEGENDRE_NODES) -> Value:
    nodes, weights = legendre_rule(size)
    points, log_weights = table(nodes), table(np.log(weights).tolist())
    return log_total(size, lambda index: log_weights[index] + log_integrand(points[index]), costly=True)
