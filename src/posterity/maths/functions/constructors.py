"""Arrays made from sizes and a few values."""

from collections.abc import Callable
from functools import partial
from typing import Any

from posterity.ir.kernel.arrays import Array
from posterity.ir.kernel.code import INT, REAL, Scalar, Value, staged
from posterity.ir.kernel.faults import require
from posterity.ir.kernel.staging import is_finite, maximum, minimum, select, to_real
from posterity.maths.functions.operands import (
    as_array,
    checked_shape,
    checked_size,
    inexact,
    inexact_type,
    require_index,
    select_number,
)


def fill(value: Any, *sizes: Scalar, name: str = "rep_array") -> Array:
    member = value.stored() if isinstance(value, Array) else as_array(value)
    shape = checked_shape((*sizes, *member.shape), name)
    return Array(shape, lambda *indices: member.at(*indices[len(sizes) :]), member.type)


def rep_matrix(value: Any, *sizes: Scalar) -> Array:
    copies = inexact(fill(value, *sizes, name="rep_matrix"))
    return copies.T if len(sizes) == 1 else copies


def identity(size: Scalar) -> Array:
    return Array((size, size), lambda i, j: select(i == j, 1.0, 0.0))


def diag_matrix(x: Array) -> Array:
    x = inexact(x).stored()
    return Array(x.shape * 2, lambda i, j: select_number(i == j, x[i], 0.0), x.type)


def add_diag(matrix: Array, extra: Any) -> Array:
    if isinstance(extra, Array):
        length = minimum(*matrix.shape)
        cause = ("the diagonal has ", length, " elements and the vector has ", extra.shape[0])
        require(extra.shape[0] == length, "the sizes in add_diag do not match", *cause, fatal=True)
        extra = extra.stored()

    def element(i: Value, j: Value) -> Any:
        added = extra[minimum(i, j)] if isinstance(extra, Array) else extra
        return matrix[i, j] + select_number(i == j, added, 0.0)

    return Array(matrix.shape, element, inexact_type(matrix, extra))


def _checked_interval(name: str, count: Value, low: Value, high: Value) -> Value:
    ordered = is_finite(low) & is_finite(high) & (low <= high)
    require(ordered, f"the ends of {name} must be finite and in order", "they are ", low, " and ", high)
    return checked_size(count, name)


def _linspaced(name: str, count: Value, low: Value, high: Value) -> Array:
    count = _checked_interval(name, count, low, high)
    step = to_real(high - low) / maximum(count - 1, 1)
    return Array((count,), lambda i: select(i == count - 1, high, low + i * step))


def linspaced_int_array(count: Value, low: Value, high: Value) -> Array:
    """Evenly spaced, or each repeated equally often if there are too few integers. The end may not be reached."""
    count = _checked_interval("linspaced_int_array", count, low, high)
    choices = high - low + 1
    step = (high - low) // maximum(count - 1, 1)
    repeats = (count + choices - 1) // choices
    first = select(count == 1, high, low)
    return Array((count,), lambda i: first + select(count > choices, i // repeats, i * step), INT)


def _one_hot(name: str, type: str, count: Value, index: Value) -> Array:
    require_index(index, count, name)
    return Array((checked_size(count, name),), lambda i: i == index - 1, type)


def uniform_simplex(count: Value) -> Array:
    require(count > 0, "the size of uniform_simplex must be positive", "it is ", count, fatal=True)
    return fill(1 / count, count)


def _repeated(name: str, value: Any, count: Value) -> Array:
    return inexact(fill(value, count, name=name))


ENTRIES: dict[str, Callable[..., Any]] = {
    "fill": fill,
    "rep_array": fill,
    "rep_vector": partial(_repeated, "rep_vector"),
    "rep_row_vector": partial(_repeated, "rep_row_vector"),
    "rep_matrix": rep_matrix,
    "identity_matrix": lambda size: identity(checked_shape((size, size), "identity_matrix")[0]),
    "diag_matrix": diag_matrix,
    "add_diag": add_diag,
    "uniform_simplex": uniform_simplex,
}
for kind, element_type in {"array": REAL, "vector": REAL, "row_vector": REAL, "int_array": INT}.items():
    for word, number in (("zeros", 0), ("ones", 1)):
        filler = staged(number if element_type == INT else float(number))
        ENTRIES[f"{word}_{kind}"] = partial(fill, filler, name=f"{word}_{kind}")
    ENTRIES[f"one_hot_{kind}"] = partial(_one_hot, f"one_hot_{kind}", element_type)
    ENTRIES[f"linspaced_{kind}"] = partial(_linspaced, f"linspaced_{kind}")
ENTRIES["linspaced_int_array"] = linspaced_int_array
