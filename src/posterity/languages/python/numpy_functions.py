"""NumPy's functions that can be applied to unknowns, each written in the few operations that a program has."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from inspect import signature
from math import prod
from typing import Any

import numpy as np

from posterity.languages.python.array_functions import (
    along_axis,
    astype,
    concatenate,
    copy,
    diagonal_matrix,
    dot,
    empty,
    full,
    moveaxis,
    of_square,
    ones,
    reduce,
    reshape,
    solve,
    stack,
    transpose,
    zeros,
)
from posterity.languages.python.broadcasting import broadcast, common_shape
from posterity.languages.python.loops import rolled
from posterity.languages.python.operations import as_real, call_ufunc, in_numpy, where
from posterity.languages.python.trace import current
from posterity.languages.python.values import Traced, traced, whole_numbers

MOVING = ("repeat", "tile", "flip", "fliplr", "flipud", "roll", "delete", "take_along_axis", "diagonal")


def _variance(value: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    value = traced(value)
    centred = value - value.mean(axis, keepdims=axis is not None)
    total = (centred**2).sum(axis, keepdims=keepdims)
    return total / (value.size // max(total.size, 1) - ddof)


def _sd(value: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    return np.sqrt(_variance(value, axis, ddof=ddof, keepdims=keepdims))


def _average(value: Any, *, weights: Any) -> Traced:
    return (traced(value) * weights).sum() / broadcast(traced(weights), traced(value).shape).sum()


def _moved(function: Callable, value: Any, *arguments: Any, **options: Any) -> Traced:
    """A function that only moves elements about is found out by applying it to their positions."""
    value = traced(value)
    positions = np.arange(value.size).reshape(value.shape)
    return reshape(value, -1)[in_numpy(function, f"np.{function.__name__}", (positions, *arguments), options)]


def _triangle(function: Callable, value: Any, k: int = 0) -> Traced:
    return where(function(np.ones(traced(value).shape[-2:], bool), int(k)), value, 0)


def _diag(value: Any, k: int = 0) -> Traced:
    value = traced(value)
    if value.ndim == 2:
        return _moved(np.diagonal, value, k)
    return _pad(diagonal_matrix(value), [(max(-k, 0), max(k, 0)), (max(k, 0), max(-k, 0))])


def _pad(value: Any, pad_width: Any, *, constant_values: Any = 0) -> Traced:
    value = copy(value)
    for axis, widths in enumerate(np.broadcast_to(np.array(pad_width, int), (value.ndim, 2))):
        before, after = (full((*value.shape[:axis], n, *value.shape[axis + 1 :]), constant_values) for n in widths)
        value = concatenate([before, value, after], axis) if widths.any() else value
    return value


def _reshape(value: Any, shape: Any, order: str = "C") -> Traced:
    if order == "F":
        return transpose(reshape(transpose(value), shape[::-1] if isinstance(shape, list | tuple) else shape))
    return reshape(value, shape)


def _reshaped_as(function: Callable, value: Any, *arguments: Any, **options: Any) -> Traced:
    return reshape(value, function(np.broadcast_to(0, traced(value).shape), *arguments, **options).shape)


def _swapaxes(value: Any, first: int, second: int) -> Traced:
    order = list(range(traced(value).ndim))
    order[first], order[second] = order[second], order[first]
    return transpose(value, order)


def _take(value: Any, indices: Any, axis: int | None = None) -> Traced:
    if axis is None:
        return reshape(value, -1)[indices]
    return traced(value)[(*[slice(None)] * (axis % traced(value).ndim), indices)]


def _diff(value: Any, n: int = 1, axis: int = -1) -> Traced:
    moved = moveaxis(value, axis, 0)
    for _ in range(n):
        moved = moved[1:] != moved[:-1] if moved.boolean else moved[1:] - moved[:-1]
    return moveaxis(moved, 0, axis)


def _cumprod(value: Any, axis: int | None = None) -> Traced:
    factors = reshape(value, -1) if axis is None else moveaxis(value, axis, 0)
    if factors.fixed:
        return moveaxis(in_numpy(np.cumprod, "np.cumprod", (as_real(factors), 0), {}), 0, axis or 0)
    products = as_real(factors)
    with rolled(1, len(products)) as at:
        products[at] = products[at - 1] * products[at]
    return moveaxis(products, 0, axis or 0)


def _add_at(totals: Traced, indices: Any, values: Any) -> Traced:
    """Unlike `totals[indices] += values`, an index that comes twice counts twice."""
    indices = [traced(index) for index in (indices if isinstance(indices, tuple) else (indices,))]
    shape = common_shape(indices)
    rows = [reshape(broadcast(index, shape), -1) for index in indices]
    rest = totals.shape[len(indices) :]
    terms = reshape(broadcast(traced(values), (*shape, *rest)), (-1, *rest))
    with rolled(0, prod(shape)) as at:
        place = tuple(row[at] for row in rows)
        totals[place] = totals[place] + terms[at]
    return totals


def _bincount(codes: Any, weights: Any, minlength: int = 0) -> Traced:
    (count,) = whole_numbers(traced(codes).max() + 1, "the number of groups")
    return _add_at(zeros(max(count, int(minlength))), codes, weights)


def _convolve(first: Any, second: Any, mode: str = "full") -> Traced:
    short, long = sorted((traced(first), traced(second)), key=len)
    lags, count = len(short), len(short) + len(long) - 1
    spans = {"full": (0, count), "same": ((lags - 1) // 2, len(long)), "valid": (lags - 1, len(long) - lags + 1)}
    start, length = spans[mode]
    windows = np.arange(start, start + length)[:, None] + np.arange(lags)[::-1]
    return dot(_pad(long, lags - 1)[windows], short)


def _polyval(coefficients: Any, x: Any) -> Any:
    total: Any = 0.0
    for coefficient in traced(coefficients):
        total = total * traced(x) + coefficient
    return total


def _interp(x: Any, xp: Any, fp: Any) -> Traced:
    """The first value, and each segment's rise as far as `x` has come along it."""
    x, xp, fp = traced(x), traced(xp), traced(fp)
    shares = _clip((x[..., None] - xp[:-1]) / _diff(xp), 0, 1)
    return fp[0] + (shares * _diff(fp)).sum(-1)


def _clip(value: Any, min: Any = None, max: Any = None, *, a_min: Any = None, a_max: Any = None) -> Any:
    value = traced(value)
    for end, tighter in ((min, np.maximum), (a_min, np.maximum), (max, np.minimum), (a_max, np.minimum)):
        value = value if end is None else tighter(value, end)
    return value


def _select(conditions: Any, choices: Any, default: Any = 0) -> Traced:
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        default = where(condition, choice, default)
    return default


def _einsum(subscripts: str, *operands: Any, optimize: Any = None) -> Traced:
    """Each operand is laid along the axes of all the letters, and their product is summed."""
    left, arrow, kept = subscripts.replace(" ", "").partition("->")
    words, counts = left.split(","), Counter(left.replace(",", ""))
    if "." in subscripts or any(len(set(word)) < len(word) for word in words):
        raise current().error("np.einsum of unknowns takes no ... and no letter twice in one array")
    kept = kept if arrow else "".join(sorted(letter for letter in counts if counts[letter] == 1))
    letters = [*kept, *(letter for letter in counts if letter not in kept)]
    laid_out = [
        transpose(operand, [word.index(letter) for letter in letters if letter in word])[
            tuple(slice(None) if letter in word else None for letter in letters)
        ]
        for word, operand in zip(words, operands, strict=True)
    ]
    product = prod(laid_out[1:], start=laid_out[0])
    return product.sum(tuple(range(len(kept), len(letters)))) if len(letters) > len(kept) else product


def _matmul(left: Any, right: Any) -> Traced:
    left, right = traced(left), traced(right)
    if max(left.ndim, right.ndim) <= 2:
        return dot(left, right)
    if left.shape[-1] != right.shape[-min(2, right.ndim)]:
        raise current().error(f"arrays of shapes {left.shape} and {right.shape} have no matrix product")
    if right.ndim == 1:
        return (left * right).sum(-1)
    return (left[..., None] * (right if left.ndim == 1 else right[..., None, :, :])).sum(-2)


def _like(make: Callable) -> Callable:
    # Whole numbers in a file are no sign that the array is meant for whole numbers.
    return lambda value, dtype=None: make(traced(value).shape, dtype or (bool if traced(value).boolean else float))


def _outer(ufunc: Callable, left: Any, right: Any) -> Traced:
    return ufunc(traced(left)[(..., *[None] * traced(right).ndim)], right)


FUNCTIONS: dict[str, Callable] = {
    **{name: partial(reduce, name, getattr(np, name)) for name in ("sum", "prod", "mean", "min", "max")},
    "amin": partial(reduce, "min", np.min),
    "amax": partial(reduce, "max", np.max),
    "any": lambda value, axis=None: (traced(value) != 0).sum(axis) > 0,
    "all": lambda value, axis=None: (traced(value) == 0).sum(axis) == 0,
    "count_nonzero": lambda value, axis=None: (traced(value) != 0).sum(axis),
    "nansum": lambda value, axis=None: where(np.isnan(traced(value)), 0, value).sum(axis),
    "var": _variance,
    "std": _sd,
    "average": _average,
    "norm": lambda value, *, axis=None, keepdims=False: np.sqrt((traced(value) ** 2).sum(axis, keepdims=keepdims)),
    "cumsum": lambda value, axis=None: along_axis("cumulative_sum", np.cumsum, value, axis),
    "cumprod": _cumprod,
    "sort": partial(along_axis, "sort_asc", np.sort),
    "diff": _diff,
    "where": where,
    "select": _select,
    "clip": _clip,
    "shape": lambda value: traced(value).shape,
    "ndim": lambda value: traced(value).ndim,
    "size": lambda value: traced(value).size,
    "reshape": _reshape,
    "ravel": lambda value, order="C": _reshape(value, -1, order),
    **{name: partial(_reshaped_as, getattr(np, name)) for name in ("squeeze", "expand_dims")},
    "atleast_1d": lambda value: _reshaped_as(np.atleast_1d, value),
    "atleast_2d": lambda value: _reshaped_as(np.atleast_2d, value),
    "broadcast_to": lambda value, shape: broadcast(traced(value), whole_numbers(shape, "a shape")),
    "transpose": transpose,
    "moveaxis": moveaxis,
    "swapaxes": _swapaxes,
    "concatenate": concatenate,
    "append": lambda first, second: concatenate([reshape(first, -1), reshape(second, -1)]),
    "stack": stack,
    "hstack": lambda items: concatenate(items, axis=int(traced(items[0]).ndim > 1)),
    "vstack": lambda items: concatenate([item[None] if item.ndim == 1 else item for item in map(traced, items)]),
    "column_stack": lambda items: concatenate([reshape(item, (len(item), -1)) for item in items], axis=1),
    **{name: partial(_moved, getattr(np, name)) for name in MOVING},
    **{name: partial(_triangle, getattr(np, name)) for name in ("tril", "triu")},
    "pad": _pad,
    "take": _take,
    "bincount": _bincount,
    "convolve": _convolve,
    "polyval": _polyval,
    "interp": _interp,
    "dot": dot,
    "matmul": _matmul,
    "einsum": _einsum,
    "outer": lambda left, right: reshape(left, (-1, 1)) * reshape(right, -1),
    "diag": _diag,
    "trace": lambda matrix: _moved(np.diagonal, matrix).sum(-1),
    "cholesky": of_square("cholesky_decompose", np.linalg.cholesky, 2),
    "inv": of_square("inverse", np.linalg.inv, 2),
    "det": of_square("determinant", np.linalg.det, 0),
    "solve": solve,
    "copy": copy,
    "astype": astype,
    "zeros_like": _like(zeros),
    "ones_like": _like(ones),
    "empty_like": _like(empty),
    "full_like": lambda value, fill_value: full(traced(value).shape, fill_value, float),
}
# NumPy does better on data alone: these would lose what is known of the values, or take more work.
FOR_UNKNOWNS = {"bincount", "convolve", "interp", "einsum", "average", "pad"}
REDUCTIONS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min", "logaddexp": "log_sum_exp"}


def call_function(function: Callable, arguments: tuple, options: dict) -> Any:
    name = function.__name__
    for_numpy = name in FOR_UNKNOWNS and _are_fixed([*arguments, *options.values()])
    if name in FUNCTIONS and not for_numpy and _accepts(FUNCTIONS[name], arguments, options):
        return FUNCTIONS[name](*arguments, **options)
    return in_numpy(function, f"np.{name}{' with these arguments' * (name in FUNCTIONS)}", arguments, options)


def call_method(value: Traced, name: str, arguments: tuple, options: dict) -> Any:
    if name == "transpose" and len(arguments) > 1:
        arguments = (arguments,)
    return call_function(getattr(np, name), (traced(value), *arguments), options)


def call_ufunc_method(ufunc: np.ufunc, method: str, operands: tuple, options: dict) -> Any:
    name = ufunc.__name__
    if method == "__call__":
        return call_ufunc(ufunc, operands, options)
    if not _are_fixed(operands):
        if method == "outer" and not options:
            return _outer(ufunc, *operands)
        if method == "reduce" and name in REDUCTIONS and set(options) <= {"axis", "keepdims"}:
            return reduce(
                REDUCTIONS[name], None, operands[0], options.get("axis", 0), keepdims=options.get("keepdims", False)
            )
        if (name, method) == ("add", "at") and isinstance(operands[0], Traced):
            return _add_at(*operands)
    return in_numpy(getattr(ufunc, method), f"np.{name}.{method}", operands, options)


def _are_fixed(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_are_fixed, value))
    return not isinstance(value, Traced) or traced(value).fixed


def _accepts(function: Callable, arguments: tuple, options: dict) -> bool:
    try:
        signature(function).bind(*arguments, **options)
    except TypeError:
        return False
    return True
