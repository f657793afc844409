"""The operations on whole arrays that a program has: reductions, shapes, products and linear algebra."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from posterity.ir.nodes import Expression, Index, Literal, Slice, Type
from posterity.languages.python.broadcasting import broadcast, tabulated
from posterity.languages.python.operations import as_int, as_real
from posterity.languages.python.trace import Shape, current, sizes
from posterity.languages.python.values import (
    Origin,
    Recipe,
    Traced,
    call,
    common_element,
    record,
    result_of,
    shapes_in_words,
    stacked,
    traced,
    whole_numbers,
)


def _known(numbers: Callable | None, *values: Traced) -> Any:
    return numbers(*(value.known for value in values)) if numbers and all(value.fixed for value in values) else None


def _apply(function: str, element: str, shape: Shape, numbers: Callable | None, *values: Traced) -> Traced:
    node = call(function, element, len(shape), *(value.node for value in values))
    return result_of(node, shape, values, _known(numbers, *values))


def reduce(function: str, numbers: Any, value: Any, axis: Any = None, *, keepdims: bool = False) -> Traced:
    """One of the program's reductions along any axes."""
    value = as_real(traced(value)) if function == "prod" else traced(value)  # Integers would soon overflow.
    axes = tuple(range(value.ndim)) if axis is None else normalize_axis_tuple(axis, value.ndim)
    shape = tuple(size for at, size in enumerate(value.shape) if at not in axes)
    element = value.element if function in ("sum", "min", "max") else "real"

    def along(indices: list[Expression]) -> Expression:
        kept = iter(indices)
        key = tuple(Slice() if at in axes else next(kept) for at in range(value.ndim))
        return call(
            function, element, 0, Index(value.node, key, Type(value.element, len(axes))) if shape else value.node
        )

    result = result_of(tabulated(shape, along), shape, [value], _known(numbers and partial(numbers, axis=axis), value))
    result.boolean = value.boolean and function in ("min", "max")
    if result.fixed and not shape:
        result.origin |= Origin(undefined=bool(np.isnan(result.known)))
    return reshape(result, [1 if at in axes else size for at, size in enumerate(value.shape)]) if keepdims else result


def along_axis(function: str, numbers: Any, value: Any, axis: int | None = -1) -> Traced:
    """A function from a vector to a vector as long, applied along one axis."""
    value = reshape(value, -1) if axis is None else traced(value)
    axis = normalize_axis_index(axis or 0, value.ndim)
    moved = moveaxis(value, axis, -1)
    element = value.element if function in ("cumulative_sum", "sort_asc") else "real"

    def row(indices: list[Expression]) -> Expression:
        vector = Index(moved.node, tuple(indices), Type(value.element, 1)) if indices else moved.node
        return call(function, element, 1, vector)

    known = _known(numbers and partial(numbers, axis=-1), moved)
    result = result_of(tabulated(moved.shape[:-1], row), moved.shape, [moved], known)
    result.boolean = value.boolean and function == "sort_asc"
    return moveaxis(result, -1, axis)


def reshape(value: Any, shape: Any) -> Traced:
    value = traced(value)
    wanted = [int(size) for size in shape] if isinstance(shape, list | tuple) else int(shape)
    shape = np.broadcast_to(0, value.shape).reshape(wanted).shape
    if shape == value.shape:
        return value
    if not value.shape:
        return broadcast(value, shape)
    if not shape:
        return value[(0,) * value.ndim]
    node = call("reshape", value.element, len(shape), value.node, *sizes(shape))
    result = result_of(node, shape, [value], _known(lambda numbers: numbers.reshape(shape), value))
    result.boolean, result.codes_of = value.boolean, value.codes_of
    result.share_with(value)
    return result


def transpose(value: Any, axes: Any = None) -> Traced:
    value = traced(value)
    order = tuple(reversed(range(value.ndim))) if axes is None else normalize_axis_tuple(axes, value.ndim)
    if order == tuple(range(value.ndim)):
        return value
    shape = tuple(value.shape[axis] for axis in order)

    def element(indices: list[Expression]) -> Expression:
        return Index(value.node, tuple(indices[order.index(axis)] for axis in range(value.ndim)), Type(value.element))

    node = call("transpose", value.element, 2, value.node) if value.ndim == 2 else tabulated(shape, element)
    result = result_of(node, shape, [value], _known(lambda numbers: numbers.transpose(order), value))
    result.boolean, result.codes_of = value.boolean, value.codes_of
    result.share_with(value)
    return result


def moveaxis(value: Any, source: int, destination: int) -> Traced:
    value = traced(value)
    order = list(range(value.ndim))
    order.insert(normalize_axis_index(destination, value.ndim), order.pop(source))
    return transpose(value, order)


def concatenate(items: Any, axis: int = 0) -> Traced:
    items = [traced(item) for item in items]
    parts = [moveaxis(item if item.shape else reshape(item, 1), axis, 0) for item in items]
    if len({part.shape[1:] for part in parts}) != 1:
        raise current().error(f"arrays of shapes {shapes_in_words(items)} cannot be joined along axis {axis}")
    shape = (sum(map(len, parts)), *parts[0].shape[1:])
    joined = _apply("concatenate", common_element(parts), shape, lambda *numbers: np.concatenate(numbers), *parts)
    joined.boolean = all(part.boolean for part in parts)
    return moveaxis(joined, 0, axis)


def stack(items: Any, axis: int = 0) -> Traced:
    return moveaxis(stacked([traced(item) for item in items]), 0, axis)


def dot(left: Any, right: Any) -> Traced:
    left, right = traced(left), traced(right)
    if not left.shape or not right.shape:
        return left * right
    if left.shape[-1] != right.shape[0] or max(left.ndim, right.ndim) > 2:
        cause = "it takes vectors and matrices whose inner sizes agree"
        raise current().error(f"arrays of shapes {left.shape} and {right.shape} have no matrix product", cause)
    shape = (*left.shape[:-1], *right.shape[1:])
    result = _apply("matmul", "real", shape, lambda a, b: np.dot(1.0 * a, b), left, right)
    if (left.ndim, right.ndim) == (2, 1):
        result.recipe = Recipe([left, right], lambda at: dot(left[at], right))
    return result


def _square(value: Any) -> Traced:
    value = traced(value)
    if value.ndim != 2 or value.shape[0] != value.shape[1]:
        raise current().error(f"this needs a square matrix, not an array of shape {value.shape}")
    return value


def of_square(function: str, numbers: Callable, rank: int) -> Callable:
    return lambda matrix: _apply(function, "real", traced(matrix).shape[:rank], numbers, _square(matrix))


def solve(matrix: Any, right: Any) -> Traced:
    return _apply("mdivide_left", "real", traced(right).shape, np.linalg.solve, _square(matrix), traced(right))


def diagonal_matrix(value: Traced) -> Traced:
    return _apply("diag_matrix", "real", (len(value), len(value)), lambda numbers: np.diag(1.0 * numbers), value)


def copy(value: Any) -> Traced:
    value = traced(value)
    result = result_of(value.node, value.shape, [value], value.known)
    result.boolean = value.boolean
    return result


def astype(value: Any, dtype: Any) -> Traced:
    kind = np.dtype(dtype).kind
    return traced(value) != 0 if kind == "b" else (as_int if kind in "iu" else as_real)(traced(value))


def array(value: Any, dtype: Any = None) -> Traced:
    """An array of the model's own, which may hold unknowns and be indexed by them."""
    return copy(value) if dtype is None else astype(value, dtype)


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Traced:
    value = traced(fill_value) if dtype is None else astype(fill_value, dtype)
    return copy(broadcast(value, whole_numbers(shape, "a shape")))


def zeros(shape: Any, dtype: Any = float) -> Traced:
    return full(shape, np.zeros((), dtype))


def ones(shape: Any, dtype: Any = float) -> Traced:
    return full(shape, np.ones((), dtype))


def empty(shape: Any, dtype: Any = float) -> Traced:
    """An array to fill piece by piece, with values or with draws."""
    shape, trace = whole_numbers(shape, "a shape"), current()
    whole = np.dtype(dtype).kind in "iub" or trace.site() in trace.lessons.integers
    kind = Type("int" if whole else "real", len(shape))
    result = record(
        call("fill", "int", len(shape), Literal(0), *sizes(shape)) if whole else None, kind, shape, Origin()
    )
    result.blank, result.written = True, np.zeros(shape, np.int64)
    result.boolean = np.dtype(dtype).kind == "b"
    return result
