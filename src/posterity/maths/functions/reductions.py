"""Sums, products, extremes, moments, norms, and their kin on the log scale."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from posterity.ir.kernel.arrays import Array, Stored, empty
from posterity.ir.kernel.code import INT, REAL, Value
from posterity.ir.kernel.faults import require, require_same_shape
from posterity.ir.kernel.staging import (
    Cell,
    choose,
    each,
    frozen,
    is_finite,
    is_nan,
    loop,
    maximum,
    minimum,
    select,
    sqrt,
)
from posterity.maths.elementary import exp, log
from posterity.maths.functions.operands import (
    as_array,
    common_type,
    elementwise,
    inexact,
    require_elements,
    sum_over,
)
from posterity.maths.functions.products import dot_self
from posterity.maths.functions.shapes import flatten
from posterity.maths.special import logistic
from posterity.maths.special.sums import log_total

# Below the logarithm of the largest real.
LARGEST_EXPONENT = 700.0


def sum_of(x: Any) -> Any:
    x = as_array(x)
    return sum_over(x.shape, x.at, x.type)


def _running(start: int, type: str) -> Stored:
    """A cell for any type of element."""
    cell = empty((), type)
    cell.assign(start)
    return cell


def prod(x: Any) -> Any:
    x = as_array(x)
    result = _running(1, x.type)
    for indices in each(x.shape):
        result.assign(result.at() * x.at(*indices))
    return result.at()


def cumulative_sum(x: Array) -> Stored:
    result, running = empty(x.shape, x.type), _running(0, x.type)
    for i in loop(x.shape[0]):
        running.assign(running.at() + x[i])
        result[i] = running.at()
    return result


def _extreme(name: str, x: Any, other: Any = None) -> Any:
    """NaN wins. The search has no derivative, and only the element that it finds is read again."""
    beats = (lambda a, b: a > b) if name == "max" else (lambda a, b: a < b)
    if other is not None:
        return elementwise(name, lambda a, b: select(beats(a, b) | is_nan(a), a, b), common_type)(x, other)
    x = flatten(x).stored()
    worst: float = -math.inf if name == "max" else math.inf
    if x.type == INT:
        require_elements(x, 1, f"{name} of integers")
        worst = int(math.copysign(2**63 - 1024, worst))
    best, place = Cell(worst), Cell(0)
    for i in loop(x.shape[0]):
        candidate = frozen(x[i]) if x.type == REAL else x[i]
        better = beats(candidate, best.value) | is_nan(candidate)
        place.set(select(better, i, place.value))
        best.set(select(better, candidate, best.value))
    return best.value if x.type == INT else choose(x.shape[0] > 0, lambda: x[place.value], lambda: worst)


def mean(x: Any, name: str = "mean") -> Value:
    x = inexact(x)
    require_elements(x, 1, name)
    return sum_of(x) / x.size


def variance(x: Any, name: str = "variance") -> Value:
    x = inexact(x).stored()
    # The deviations sum to zero, so the mean's own derivative drops out.
    centre = frozen(mean(x, name))
    return dot_self(x.map(lambda element: element - centre)) / maximum(x.size - 1, 1)


def length_from_square(square: Value) -> Value:
    """The square root, with a zero derivative at zero."""
    return select(square == 0, 0.0, sqrt(select(square == 0, 1.0, square)))


def squared_distance(a: Any, b: Any, name: str = "squared_distance") -> Value:
    a, b = inexact(a), inexact(b)
    require_same_shape(a.shape, b.shape, f"the sizes in {name} do not match")
    return dot_self(Array(a.shape, lambda *indices: a.at(*indices) - b.at(*indices)))


def _exponent_shift(x: Array) -> Value:
    """What to take from each element so that no exponential overflows, and not all underflow."""
    largest = Cell(-math.inf)
    for indices in each(x.shape):
        largest.set(maximum(frozen(x.at(*indices)), largest.value))
    return select(is_finite(largest.value), largest.value, 0.0)


def log_sum_exp_of(x: Array) -> Value:
    """If every term is minus infinity, so is the result, and the gradient is zero."""
    terms = flatten(inexact(x)).stored()
    return log_total(terms.shape[0], terms.at)


def log_sum_exp(x: Any, other: Any = None) -> Any:
    return log_sum_exp_of(x) if other is None else elementwise("log_sum_exp", logistic.log_sum_exp)(x, other)


def _along_last_axis(function: Callable[[Stored], Array], x: Array) -> Array:
    if x.rank == 1:
        return function(inexact(x).stored())
    result = empty(x.shape)
    for indices in each(x.shape[:-1]):
        result[indices] = function(inexact(x[indices]).stored())
    return result


def softmax(x: Stored) -> Array:
    shift = _exponent_shift(x)
    weights = x.map(lambda term: exp(term - shift)).copy()
    scale = 1 / sum_of(weights)
    return weights.map(lambda weight: weight * scale)


def log_softmax(x: Stored) -> Array:
    shift = _exponent_shift(x)
    log_total = log(sum_of(x.map(lambda term: exp(term - shift))))
    return x.map(lambda term: (term - shift) - log_total)


def _require_weight(weight: Value) -> None:
    require((weight >= 0) & (weight <= 1), "a weight in log_mix must be between 0 and 1", "it is ", weight)


def _mix_two(weight: Value, first: Value, second: Value) -> Value:
    """Factor out the larger term that has any weight: one exponential and one logarithm."""
    _require_weight(weight)
    first_leads = ((first > second) & (weight > 0)) | (weight == 1)
    leader, follower = select(first_leads, first, second), select(first_leads, second, first)
    gap = minimum(LARGEST_EXPONENT, select(follower == -math.inf, -math.inf, follower - leader))
    lead, rest = select(first_leads, weight, 1 - weight), select(first_leads, 1 - weight, weight)
    return leader + log(lead + rest * exp(gap))


def log_mix(weights: Any, terms: Any, second: Any = None) -> Any:
    if second is not None:
        return elementwise("log_mix", _mix_two)(weights, terms, second)
    require_same_shape(weights.shape, terms.shape[-1:], "the sizes in log_mix do not match", ("the weights", "a row"))
    weights = inexact(weights).stored()
    for k in loop(weights.shape[0]):
        _require_weight(weights[k])
    logs = weights.map(log).copy()

    def mixture(*indices: Value) -> Value:
        return log_sum_exp_of(Array(logs.shape, lambda k: logs[k] + terms.at(*indices, k)))

    return sum_over(terms.shape[:-1], mixture)


ENTRIES = {
    "sum": sum_of,
    "prod": prod,
    "cumulative_sum": cumulative_sum,
    "min": partial(_extreme, "min"),
    "max": partial(_extreme, "max"),
    "mean": mean,
    "variance": variance,
    "sd": lambda x: length_from_square(variance(x, "sd")),
    "norm1": lambda x: sum_of(inexact(x).map(abs)),
    "norm2": lambda x: length_from_square(dot_self(x)),
    "squared_distance": squared_distance,
    "distance": lambda a, b: length_from_square(squared_distance(a, b, "distance")),
    "log_sum_exp": log_sum_exp,
    "log_mix": log_mix,
    "softmax": partial(_along_last_axis, softmax),
    "log_softmax": partial(_along_last_axis, log_softmax),
}
