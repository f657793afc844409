"""Sizes, parts, joins and rearrangements of arrays. None does any arithmetic."""

from typing import Any

from posterity.ir.kernel.arrays import Array, Stored, empty, product, shape_of, table
from posterity.ir.kernel.code import INT, Scalar, Value, staged
from posterity.ir.kernel.faults import require, require_same_shape, shape_text
from posterity.ir.kernel.staging import maximum, minimum, truth, when
from posterity.maths.functions.operands import (
    as_array,
    checked_shape,
    common_type,
    inexact,
    require_index,
    require_range,
    require_square,
)

# More constants than this make a table, not a store each.
LONGEST_UNROLLED = 8


def length(x: Array, axis: Value) -> Value:
    return x.shape[staged(axis).constant]


def dims(x: Any) -> Array:
    return stack(*shape_of(x)) if shape_of(x) else empty((0,), INT)


def stack(*items: Any) -> Stored:
    shape = shape_of(items[0]) if items else ()
    for item in items[1:]:
        message = "the members of an array must have one size"
        require_same_shape(shape, shape_of(item), message, ("the first", "another"))
    numbers: list[Any] = [item.constant if isinstance(item, Value) else None for item in items]
    if len(items) > LONGEST_UNROLLED and None not in numbers:
        return table(list(map(int if common_type(*items) == INT else float, numbers)))
    result = empty((len(items), *shape), common_type(*items))
    for position, item in enumerate(items):
        result[position] = item
    return result


def concatenate(*items: Any, name: str = "a concatenation") -> Stored:
    """Along the first axis. An item of lower rank than the others is one member."""
    rank = max(1, *(len(shape_of(item)) for item in items))
    parts = [item if len(shape_of(item)) == rank else as_row(as_array(item)) for item in items]
    for part in parts[1:]:
        cause = ("one has size ", *shape_text(parts[0].shape), " and another has size ", *shape_text(part.shape))
        for ours, theirs in zip(parts[0].shape[1:], part.shape[1:], strict=True):
            require(ours == theirs, f"the sizes in {name} do not match", *cause, fatal=True)
    result = empty((sum(part.shape[0] for part in parts), *parts[0].shape[1:]), common_type(*items))
    start = staged(0)
    for part in parts:
        result[start : start + part.shape[0]] = part
        start = start + part.shape[0]
    return result


def append_array(a: Array, b: Array) -> Array:
    """An empty array has no members whose size could clash."""
    if a.rank > 1 and (a.shape[0].constant == 0 or b.shape[0].constant == 0):
        kept = b if a.shape[0].constant == 0 else a
        return Array(kept.shape, kept.at, common_type(a, b))
    return concatenate(a, b, name="append_array")


def append_row(top: Any, bottom: Any) -> Array:
    return concatenate(inexact(top), inexact(bottom), name="append_row")


def append_col(left: Any, right: Any) -> Array:
    left, right = inexact(left), inexact(right)
    if max(left.rank, right.rank) < 2:
        return concatenate(left, right)
    left, right = (part if part.rank == 2 else as_column(part) for part in (left, right))
    cause = ("the left has ", left.shape[0], " rows and the right has ", right.shape[0])
    require(left.shape[0] == right.shape[0], "the sizes in append_col do not match", *cause, fatal=True)
    result = empty((left.shape[0], left.shape[1] + right.shape[1]), common_type(left, right))
    result[:, : left.shape[1]] = left
    result[:, left.shape[1] :] = right
    return result


def as_row(x: Array) -> Array:
    if isinstance(x, Stored):
        return Stored(x.buffer, (1, *x.shape), x.type, x.offset, (x.size, *x.strides))
    return Array((1, *x.shape), lambda _, *indices: x.at(*indices), x.type)


def as_column(x: Array) -> Array:
    return as_row(x).T


def _viewed(x: Array, shape: tuple) -> Stored:
    """The same elements in the same order, last index fastest."""
    dense = isinstance(x, Stored) and all(
        stride is wanted for stride, wanted in zip(x.strides, Stored(x.buffer, x.shape, x.type).strides, strict=True)
    )
    source = x.stored() if dense else x.copy()
    return Stored(source.buffer, shape, x.type, source.offset)


def reshape(x: Any, *sizes: Scalar, name: str = "reshape") -> Stored:
    x, shape = as_array(x), checked_shape(sizes, name)
    cause = ("there are ", x.size, " elements for a size of ", *shape_text(shape))
    require(x.size == product(shape), f"the sizes in {name} do not match", *cause, fatal=True)
    return _viewed(x, shape)


def flatten(x: Any) -> Array:
    x = as_array(x)
    return x if x.rank == 1 else _viewed(x, (x.size,))


def flatten_by_column(x: Any) -> Array:
    return flatten(as_array(x).T)


def to_vector(x: Any) -> Array:
    return flatten_by_column(inexact(x))


def to_matrix(x: Array, rows: Any = None, columns: Any = None, by_column: Scalar = 1) -> Array:
    if rows is None:
        return inexact(x)
    elements, by_column = to_vector(x).stored(), truth(by_column)
    filled_by_row = reshape(elements, rows, columns, name="to_matrix")
    filled_by_column = _viewed(elements, filled_by_row.shape[::-1]).T
    if by_column.constant is not None:
        return filled_by_column if by_column.constant else filled_by_row
    result = filled_by_row.copy()
    with when(by_column):
        result.assign(filled_by_column)
    return result


def _within(count: Value, size: Value) -> Value:
    return minimum(maximum(count, 0), size)


def _span(start: Scalar, count: Scalar, size: Value, name: str) -> slice:
    """It is no longer than the dimension, even in code that the check has cut off."""
    require_range(start, count, size, name)
    count = staged(count)
    return slice(start - 1, start - 1 + (count if 0 <= count.low <= count.high <= size.low else _within(count, size)))


def _index(index: Scalar, size: Value, name: str) -> Scalar:
    require_index(index, size, name)
    return index - 1


def head(x: Array, count: Value) -> Array:
    return x[_span(1, count, x.shape[0], "head")]


def tail(x: Array, count: Value) -> Array:
    return x[_span(x.shape[0] - count + 1, count, x.shape[0], "tail")]


def segment(x: Array, start: Value, count: Value) -> Array:
    return x[_span(start, count, x.shape[0], "segment")]


def block(x: Array, i: Value, j: Value, rows: Value, columns: Value) -> Array:
    return x[_span(i, rows, x.shape[0], "block"), _span(j, columns, x.shape[1], "block")]


def sub_col(x: Array, i: Value, j: Value, rows: Value) -> Array:
    return x[_span(i, rows, x.shape[0], "sub_col"), _index(j, x.shape[1], "sub_col")]


def sub_row(x: Array, i: Value, j: Value, columns: Value) -> Array:
    return x[_index(i, x.shape[0], "sub_row"), _span(j, columns, x.shape[1], "sub_row")]


def diagonal(x: Array) -> Array:
    return Array((minimum(*x.shape),), lambda i: x[i, i], x.type)


def reverse(x: Array) -> Array:
    return Array(x.shape, lambda i, *rest: x.at(x.shape[0] - 1 - i, *rest), x.type)


def symmetrize_from_lower_tri(x: Array) -> Array:
    require_square(x, "symmetrize_from_lower_tri")
    x = x.stored()
    return Array(x.shape, lambda i, j: x[maximum(i, j), minimum(i, j)], x.type)


ENTRIES = {
    "length": length,
    "dims": dims,
    "num_elements": lambda x: product(shape_of(x)),
    "transpose": lambda x: x.T if isinstance(x, Array) else x,
    "stack": stack,
    "concatenate": concatenate,
    "append_array": append_array,
    "append_row": append_row,
    "append_col": append_col,
    "as_row": as_row,
    "as_column": as_column,
    "reshape": reshape,
    "flatten": flatten,
    "flatten_by_column": flatten_by_column,
    "to_vector": to_vector,
    "to_row_vector": to_vector,
    "to_matrix": to_matrix,
    "to_array_2d": inexact,
    "head": head,
    "tail": tail,
    "segment": segment,
    "block": block,
    "row": lambda x, i: x[_index(i, x.shape[0], "row")],
    "col": lambda x, j: x[:, _index(j, x.shape[1], "col")],
    "sub_col": sub_col,
    "sub_row": sub_row,
    "diagonal": diagonal,
    "reverse": reverse,
    "symmetrize_from_lower_tri": symmetrize_from_lower_tri,
}
