"""What entries share: element types, the lifting of scalar functions to arrays, and checks on arguments."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from posterity.ir.kernel.arrays import Array, element_of
from posterity.ir.kernel.code import INT, REAL, Scalar, Value, staged
from posterity.ir.kernel.complex_numbers import COMPLEX, Complex, to_complex
from posterity.ir.kernel.faults import element_text, require, require_same_shape, shape_text
from posterity.ir.kernel.staging import Cell, each, frozen, is_finite, loop, maximum, select, to_int, to_real
from posterity.maths.domains import TOLERANCE

# Of a dimension or a whole array that is made to a given size: the largest of Stan's ints.
LARGEST_SIZE = 2**31 - 1


def common_type(*operands: Any) -> str:
    """The narrowest element type that holds them all."""
    types = {operand.type for operand in operands}
    return COMPLEX if COMPLEX in types else REAL if REAL in types else INT


def inexact_type(*operands: Any) -> str:
    return COMPLEX if common_type(*operands) == COMPLEX else REAL


def as_array(operand: Any) -> Array:
    """A scalar becomes an array of rank 0."""
    return operand if isinstance(operand, Array) else Array((), lambda: operand, common_type(operand))


def inexact(operand: Any) -> Array:
    """As an array of reals, unless it is complex."""
    array = as_array(operand)
    return Array(array.shape, array.at, REAL) if array.type == INT else array


def elementwise(name: str, function: Callable[..., Any], type: str | Callable[..., str] = REAL) -> Callable[..., Any]:
    """Lift a function of scalars to arrays of one shape, among which scalars are shared."""

    def entry(*operands: Any) -> Any:
        arrays = [operand for operand in operands if isinstance(operand, Array)]
        if not arrays:
            return function(*operands)
        for other in arrays[1:]:
            require_same_shape(arrays[0].shape, other.shape, f"the sizes in {name} do not match")

        def element(*indices: Scalar) -> Any:
            return function(*(element_of(operand, indices) for operand in operands))

        shape = max((array.shape for array in arrays), key=lambda sizes: sum(n.constant is not None for n in sizes))
        return Array(shape, element, type if isinstance(type, str) else type(*operands))

    return entry


def of_reals(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    return elementwise(name, lambda *numbers: function(*map(to_real, numbers)))


def select_number(condition: Scalar, if_true: Any, if_false: Any) -> Any:
    """`select`, for complex numbers too."""
    if isinstance(if_true, Complex) or isinstance(if_false, Complex):
        a, b = to_complex(if_true), to_complex(if_false)
        return Complex(select(condition, a.real, b.real), select(condition, a.imaginary, b.imaginary))
    return select(condition, if_true, if_false)


def frozen_number(number: Any) -> Any:
    if isinstance(number, Complex):
        return Complex(frozen(number.real), frozen(number.imaginary))
    return frozen(number) if number.type == REAL else number


def sum_over(shape: tuple, term: Callable[..., Any], type: str = REAL) -> Any:
    """The sum of `term(*indices)` over a shape."""
    cells = [Cell(0 if type == INT else 0.0) for _ in range(2 if type == COMPLEX else 1)]
    for indices in each(shape):
        number = term(*indices)
        parts = (number.real, number.imaginary) if isinstance(number, Complex) else (number,)
        for cell, part in zip(cells, parts, strict=False):
            cell.add(part)
    return Complex(cells[0].value, cells[1].value) if type == COMPLEX else cells[0].value


def checked_size(size: Scalar, name: str) -> Value:
    """A size that the user gave. What comes back is in range, even in code that the check has cut off."""
    size = to_int(size)
    require(size >= 0, f"a size in {name} must not be negative", "it is ", size, fatal=True)
    require(size <= LARGEST_SIZE, f"a size in {name} is too large", "it is ", size, fatal=True)
    return size if 0 <= size.low <= size.high <= LARGEST_SIZE else select(size <= LARGEST_SIZE, maximum(size, 0), 0)


def checked_shape(sizes: Sequence[Scalar], name: str) -> tuple[Value, ...]:
    """Its count of elements cannot wrap round."""
    shape = tuple(checked_size(size, name) for size in sizes)
    count = math.prod(map(to_real, shape))
    require(count <= LARGEST_SIZE, f"the result of {name} is too large", "it has ", count, " elements", fatal=True)
    return shape if len(shape) < 2 else (select(count <= LARGEST_SIZE, shape[0], 0), *shape[1:])


def require_range(start: Scalar, count: Scalar, size: Scalar, name: str) -> None:
    """That `count` indices from `start`, counting from 1, lie in a dimension."""
    start, count = staged(start), staged(count)
    inside = (start >= 1) & (count >= 0) & (count <= size - (start - 1))
    cause = ("it asks for ", count, " from index ", start, ", and the size is ", size)
    require(inside, f"{name} reaches out of range", *cause, fatal=True)


def require_index(index: Scalar, size: Scalar, name: str) -> None:
    inside = (staged(index) >= 1) & (staged(index) <= size)
    require(inside, f"the index in {name} is out of range", "it is ", index, ", and the size is ", size, fatal=True)


def require_elements(array: Array, least: int, name: str) -> None:
    count = "one element" if least == 1 else f"{least} elements"
    require(array.size >= least, f"{name} needs at least {count}", "it has ", array.size, fatal=True)


def require_square(matrix: Array, name: str) -> None:
    rows, columns = matrix.shape
    require(rows == columns, f"{name} needs a square matrix", "it is ", *shape_text(matrix.shape), fatal=True)


def require_conformable(left: Array, right: Array, name: str) -> None:
    cause = ("the left has size ", *shape_text(left.shape), " and the right has size ", *shape_text(right.shape))
    require(left.shape[-1] == right.shape[0], f"the sizes in {name} do not match", *cause, fatal=True)


def require_symmetric(matrix: Array, name: str) -> None:
    """Of a complex matrix: that it is Hermitian."""
    require_square(matrix, name)
    for i in loop(matrix.shape[0]):
        for j in loop(i):
            below, above = matrix[i, j], matrix[j, i]
            gap = below - (above.conjugate() if matrix.type == COMPLEX else above)
            cause = (*element_text("its matrix", (i, j)), " is ", below, ", and the one opposite is ", above)
            close = magnitude(gap) <= TOLERANCE * maximum(1.0, magnitude(below))
            require(close, f"{name} needs a symmetric matrix", *cause)


def require_finite(array: Array, what: str) -> None:
    for indices in each(array.shape):
        number = array.at(*indices)
        require(is_finite(magnitude(number)), f"{what} must be finite", "it holds ", number)


def require_positive(number: Scalar, what: str) -> None:
    require((staged(number) > 0) & is_finite(number), f"{what} must be positive and finite", "it is ", number)


def magnitude(number: Any) -> Any:
    """A cheap measure of size, for comparisons."""
    return abs(number.real) + abs(number.imaginary) if isinstance(number, Complex) else abs(number)
