"""Dense linear algebra in place: the steps of hand-written forward and reverse sweeps.

Each is plain loops at small or unknown sizes, where a call would cost more than it saves and SciPy need not be loaded,
and BLAS or LAPACK otherwise. Fortran sees an array with contiguous rows as its transpose.
"""

import math

from posterity.ir.kernel.arrays import Array, Stored, empty, zeros
from posterity.ir.kernel.calls import Written, fortran
from posterity.ir.kernel.code import INT, Scalar, Value
from posterity.ir.kernel.staging import Cell, loop, loop_between, loop_down, select, shift_right, sqrt, total, when

# Multiplications in a product, from which BLAS is faster by enough to pay for loading it.
LARGE_WORK = 32**3
# The orders from which LAPACK is so: for a general matrix, and for a symmetric one.
LARGE_ORDER = 48
LARGE_SYMMETRIC_ORDER = 128
LARGEST_TINY_ORDER = 4


def is_large_product(*sizes: Value) -> bool:
    known = [size.constant for size in sizes]
    return None not in known and min(known) > 1 and math.prod(known) >= LARGE_WORK


def is_large_order(size: Value, symmetric: bool = False) -> bool:
    return (size.constant or 0) >= (LARGE_SYMMETRIC_ORDER if symmetric else LARGE_ORDER)


def is_tiny(order: Value) -> bool:
    """Whether the compiler had best see the loops and differentiate them, so as to fuse them with what is around."""
    return order.high <= LARGEST_TINY_ORDER


def _by_rows(matrix: Stored) -> bool:
    """Whether the rows are contiguous and apart, as Fortran needs of its columns."""
    return matrix.strides[1].constant == 1 and matrix.strides[0].low >= matrix.shape[1].high


def for_fortran(matrix: Array) -> Stored:
    return matrix if isinstance(matrix, Stored) and (_by_rows(matrix) or _by_rows(matrix.T)) else matrix.copy()


def _transposed_operand(matrix: Stored) -> tuple[str, Stored, Value]:
    """The flag, array and leading dimension that give Fortran the transpose of a matrix."""
    matrix = for_fortran(matrix)
    return ("N", matrix, matrix.strides[0]) if _by_rows(matrix) else ("T", matrix, matrix.strides[1])


def add_blas_product(result: Stored, left: Stored, right: Stored, scale: float) -> None:
    """`result += scale * left @ right`, where the result has contiguous rows."""
    (rows, inner), columns = left.shape, right.shape[1]
    (flag_a, *a), (flag_b, *b) = _transposed_operand(right), _transposed_operand(left)
    fortran("dgemm", flag_a, flag_b, columns, rows, inner, scale, *a, *b, 1.0, Written(result), result.strides[0])


def add_product(result: Stored, left: Stored, right: Stored, scale: float = 1.0) -> None:
    """`result += scale * left @ right`, where the result has contiguous rows or columns."""
    (rows, inner), columns = left.shape, right.shape[1]
    if _by_rows(result.T) and not _by_rows(result):
        add_product(result.T, right.T, left.T, scale)
    elif is_large_product(rows, inner, columns):
        add_blas_product(result, left, right, scale)
    else:
        # Vector lanes run along the rows of the result, and so along those of the right.
        right = right if right.strides[1].constant == 1 or columns.constant == 1 else right.copy()
        for i in loop(rows):
            for j in loop(columns):
                result.add((i, j), scale * dot(left[i], right[:, j]))


def dot(a: Array, b: Array) -> Value:
    return total(a.shape[0], lambda k: a[k] * b[k])


def add_multiple(result: Stored, scale: Scalar, source: Array) -> None:
    result.add(slice(None), source.map(lambda x: scale * x))


def substitute(triangle: Stored, x: Stored, lower: bool, unit: bool = False) -> None:
    """`x = inverse(triangle) @ x`, for a matrix `x` with contiguous rows. The other triangle is not read."""
    order, columns = x.shape
    if is_large_product(order, order, columns):
        flag, triangle, leading = _transposed_operand(triangle)
        half, diagonal = "U" if lower == (flag == "N") else "L", "U" if unit else "N"
        fortran("dtrsm", "R", half, flag, diagonal, columns, order, 1.0, triangle, leading, Written(x), x.strides[0])
        return
    for i in loop(order) if lower else loop_down(order):
        solved = slice(0, i) if lower else slice(i + 1, order)
        inverse = 1.0 if unit else 1 / triangle[i, i]
        for j in loop(columns):
            x[i, j] = (x[i, j] - dot(triangle[i, solved], x[solved, j])) * inverse


def factor_cholesky(factor: Stored) -> None:
    """Replace a lower triangle by its Cholesky factor. If there is none, some diagonal element is not positive."""
    order = factor.shape[0]
    if is_large_order(order, symmetric=True):
        failure = zeros((1,), INT)
        fortran("dpotrf", "U", order, Written(factor), order, Written(failure))
        with when(failure[0] != 0):
            factor[0, 0] = math.nan
        return
    for j in loop(order):
        root = sqrt(factor[j, j] - dot(factor[j, :j], factor[j, :j]))
        factor[j, j] = root
        for i in loop_between(j + 1, order):
            factor[i, j] = (factor[i, j] - dot(factor[i, :j], factor[j, :j])) * (1 / root)


def factor_lu(factors: Stored, swaps: Stored) -> None:
    """Gaussian elimination of a matrix with contiguous columns. At step `j`, row `j` swaps with row `swaps[j]`."""
    order = factors.shape[0]
    if is_large_order(order):
        packed = zeros((order,), INT)  # LAPACK's ints have 32 bits, so two go in each of ours.
        fortran("dgetrf", order, order, Written(factors), order, Written(packed), Written(zeros((1,), INT)))
        for j in loop(order):
            swaps[j] = shift_right(packed[j // 2], 32 * (j % 2)) % 2**32 - 1
        return
    for j in loop(order):
        best = Cell(j)
        for i in loop_between(j + 1, order):
            best.set(select(abs(factors[i, j]) > abs(factors[best.value, j]), i, best.value))
        swaps[j] = best.value
        swap_rows(factors, j, best.value)
        pivot = factors[j, j]
        for i in loop_between(j + 1, order):
            factors[i, j] = select(pivot == 0, factors[i, j], factors[i, j] / pivot)
        for k in loop_between(j + 1, order):
            add_multiple(factors[j + 1 :, k], -factors[j, k], factors[j + 1 :, j])


def swap_rows(matrix: Stored, first: Value, second: Value) -> None:
    for j in loop(matrix.shape[1]):
        a, b = matrix[first, j], matrix[second, j]
        matrix[first, j], matrix[second, j] = b, a


class LU:
    """Room for the factors of a square matrix, and solutions by them."""

    def __init__(self, order: Value):
        self.factors = empty((order, order)).T
        self.swaps = empty((order,), INT)

    def factor(self, matrix: Array) -> None:
        self.factors.assign(matrix)
        self.factor_in_place()

    def factor_in_place(self) -> None:
        factor_lu(self.factors, self.swaps)

    def copy(self) -> "LU":
        twin = LU(self.swaps.shape[0])
        twin.factors.assign(self.factors)
        twin.swaps.assign(self.swaps)
        return twin

    def solve(self, x: Stored) -> None:
        for j in loop(x.shape[0]):
            swap_rows(x, j, self.swaps[j])
        substitute(self.factors, x, lower=True, unit=True)
        substitute(self.factors, x, lower=False)

    def solve_transposed(self, x: Stored) -> None:
        substitute(self.factors.T, x, lower=True)
        substitute(self.factors.T, x, lower=False, unit=True)
        for j in loop_down(x.shape[0]):
            swap_rows(x, j, self.swaps[j])


def unchanging(array: Array) -> Stored:
    """As an input of a hand-written adjoint, and laid out for Fortran."""
    return for_fortran(array) if isinstance(array, Stored) and array.read_only else array.copy()
