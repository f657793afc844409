"""Covariance matrices of Gaussian processes, over points that are reals or vectors."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from posterity.ir.kernel.arrays import Array, Stored
from posterity.ir.kernel.code import Value
from posterity.ir.kernel.faults import require
from posterity.ir.kernel.staging import each, is_finite, is_nan, loop, total
from posterity.maths.elementary import exp
from posterity.maths.functions.operands import inexact, require_positive
from posterity.maths.functions.products import matmul
from posterity.maths.functions.reductions import length_from_square
from posterity.maths.functions.shapes import as_column
from posterity.maths.special.trigonometry import sin


def _points(name: str, arguments: tuple) -> tuple[Stored, Stored, tuple]:
    """The two sets of points, one to a row, and the arguments after them. One set may stand for both."""
    count = 2 if isinstance(arguments[1], Array) else 1
    sets = [inexact(x if x.rank == 2 else as_column(x)).stored() for x in arguments[:count]]
    for points in sets:
        for i, d in each(points.shape):
            require(~is_nan(points[i, d]), f"a point of {name} is NaN", "it is point ", i + 1)
    first, second = sets[0], sets[-1]
    agree = (first.shape[1] == second.shape[1]) | (first.shape[0] == 0) | (second.shape[0] == 0)
    cause = ("some have ", first.shape[1], " coordinates and others have ", second.shape[1])
    require(agree, f"the sizes in {name} do not match", *cause, fatal=True)
    return first, second, arguments[count:]


def _squared_distance(first: Stored, second: Stored, i: Value, j: Value, weights: Array | None = None) -> Value:
    def term(d: Value) -> Value:
        square = (first[i, d] - second[j, d]) ** 2
        return square if weights is None else square * weights[d]

    return total(first.shape[1], term)


def _stationary(name: str, correlation: Callable[[Value, Any], Value], *arguments: Any) -> Array:
    """`correlation` takes a squared distance and a factor for the distance, apart: the first is usually data."""
    first, second, (magnitude, scale) = _points(name, arguments)
    require_positive(magnitude, f"the magnitude of {name}")
    weights, factor = None, 1.0
    if isinstance(scale, Array):
        cause = ("the points have ", first.shape[1], " coordinates and there are ", scale.shape[0], " length scales")
        agree = (scale.shape[0] == first.shape[1]) | (first.shape[0] == 0)
        require(agree, f"the sizes in {name} do not match", *cause, fatal=True)
        scale = scale.stored()
        for d in loop(scale.shape[0]):
            require_positive(scale[d], f"a length scale of {name}")
        weights = inexact(scale).map(lambda length: 1 / length**2).copy()
    else:
        require_positive(scale, f"the length scale of {name}")
        factor = 1 / scale

    def element(i: Value, j: Value) -> Value:
        return magnitude**2 * correlation(_squared_distance(first, second, i, j, weights), factor)

    return Array((first.shape[0], second.shape[0]), element)


def _matern32(square: Value, factor: Any) -> Value:
    r = length_from_square(square) * (math.sqrt(3) * factor)
    return (1 + r) * exp(-r)


def _matern52(square: Value, factor: Any) -> Value:
    r = length_from_square(square) * (math.sqrt(5) * factor)
    return (1 + r * (1 + r * (1 / 3))) * exp(-r)


def gp_periodic_cov(*arguments: Any) -> Array:
    first, second, (magnitude, scale, period) = _points("gp_periodic_cov", arguments)
    for number, what in ((magnitude, "magnitude"), (scale, "length scale"), (period, "period")):
        require_positive(number, f"the {what} of gp_periodic_cov")

    def element(i: Value, j: Value) -> Value:
        angle = length_from_square(_squared_distance(first, second, i, j)) * (math.pi / period)
        return magnitude**2 * exp(sin(angle) ** 2 * (-2 / scale**2))

    return Array((first.shape[0], second.shape[0]), element)


def gp_dot_prod_cov(*arguments: Any) -> Array:
    first, second, (offset,) = _points("gp_dot_prod_cov", arguments)
    message = "the offset of gp_dot_prod_cov must be finite and not negative"
    require((offset >= 0) & is_finite(offset), message, "it is ", offset)
    return matmul(first, second.T, "gp_dot_prod_cov").map(lambda product: product + offset**2)


CORRELATIONS: dict[str, Callable[[Value, Any], Value]] = {
    "gp_exp_quad_cov": lambda square, factor: exp(square * (-0.5 * factor**2)),
    "gp_exponential_cov": lambda square, factor: exp(length_from_square(square) * -factor),
    "gp_matern32_cov": _matern32,
    "gp_matern52_cov": _matern52,
}

ENTRIES = {
    **{name: partial(_stationary, name, correlation) for name, correlation in CORRELATIONS.items()},
    "gp_periodic_cov": gp_periodic_cov,
    "gp_dot_prod_cov": gp_dot_prod_cov,
}
