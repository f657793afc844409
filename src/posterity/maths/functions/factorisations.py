"""Cholesky factors, divisions, inverses, determinants, powers and exponentials of square matrices."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from posterity.ir.kernel.arrays import Array, Stored, empty, zeros
from posterity.ir.kernel.calls import Written, adjoint, differentiated_by, fortran, has_adjoint
from posterity.ir.kernel.code import Value
from posterity.ir.kernel.complex_numbers import COMPLEX, Complex
from posterity.ir.kernel.faults import require
from posterity.ir.kernel.staging import (
    Cell,
    ceil,
    frozen,
    is_finite,
    loop,
    loop_between,
    loop_down,
    maximum,
    minimum,
    repeat_while,
    select,
    to_int,
    total,
    when,
)
from posterity.maths.elementary import log, power
from posterity.maths.functions.constructors import identity
from posterity.maths.functions.dense import (
    LU,
    add_blas_product,
    add_multiple,
    dot,
    factor_cholesky,
    is_large_order,
    is_tiny,
)
from posterity.maths.functions.operands import (
    inexact,
    inexact_type,
    require_conformable,
    require_finite,
    require_square,
    require_symmetric,
)
from posterity.maths.functions.products import lower_triangle, matmul, real_and_imaginary, tcrossprod
from posterity.maths.functions.shapes import append_col, concatenate
from posterity.maths.functions.triangular import solve, solve_lower, solve_lower_transposed

# The exponential's Taylor series, to the power 15, is exact to rounding up to this norm.
TAYLOR_NORM = 0.65
TAYLOR_BLOCK = 4
MOST_SQUARINGS = 1100
CHOLESKY_BLOCK = 32


def _reverse_cholesky_by_loops(factor: Stored, gradient: Stored) -> None:
    """The lower triangle of `gradient` becomes the matrix's adjoint, and the upper one is overwritten.

    The factor's adjoint is the lower triangle of `H @ factor`, where H is symmetric and twice the adjoint of the whole
    matrix. That gives H column by column, from the last.
    """
    order = factor.shape[0]
    column = empty((order,))
    for j in loop_down(order):
        inverse, rest = 1 / factor[j, j], Cell(gradient[j, j])
        for i in loop_between(j + 1, order):
            column[i] = (gradient[i, j] - dot(factor[j + 1 :, j], gradient[j + 1 :, i])) * inverse
        for i in loop_between(j + 1, order):
            gradient[i, j] = gradient[j, i] = column[i]
            rest.add(-column[i] * factor[i, j])
        gradient[j, j] = rest.value * inverse
    for j in loop(order):
        gradient[j, j] = 0.5 * gradient[j, j]


def _reverse_cholesky_by_blas(factor: Stored, gradient: Stored) -> None:
    """The same for blocks of columns, as in Murray (2016), Differentiation of the Cholesky decomposition."""
    order = factor.shape[0]
    for number in loop_down((order + CHOLESKY_BLOCK - 1) // CHOLESKY_BLOCK):
        j = number * CHOLESKY_BLOCK
        k = minimum(j + CHOLESKY_BLOCK, order)
        diagonal, beside, below, own = factor[j:k, j:k], factor[j:k, :j], gradient[k:, j:k], gradient[j:k, j:k]
        fortran("dtrsm", "L", "U", "N", "N", k - j, order - k, 1.0, diagonal, order, Written(below), order)
        add_blas_product(gradient[k:, :j], below, beside, -1.0)
        add_blas_product(gradient[j:k, :k], below.T, factor[k:, :k], -1.0)
        _reverse_cholesky_by_loops(diagonal, own)
        doubled = empty((CHOLESKY_BLOCK, order))[: k - j, : k - j]
        doubled.assign(Array(own.shape, lambda a, b: own[maximum(a, b), minimum(a, b)] * (1 + (a == b))))  # noqa: B023
        add_blas_product(gradient[j:k, :j], doubled, beside, -1.0)


def cholesky_factor(matrix: Array) -> Stored:
    """The lower factor, from the lower triangle, unchecked. If there is none, some diagonal element is not positive."""
    if is_tiny(matrix.shape[0]):
        factor = lower_triangle(inexact(matrix)).copy()
        factor_cholesky(factor)
        return factor
    a, order = inexact(matrix).copy(), matrix.shape[0]
    factor = empty((order, order))

    def reverse() -> None:
        undo = _reverse_cholesky_by_blas if is_large_order(order, symmetric=True) else _reverse_cholesky_by_loops
        with when(has_adjoint(a)):
            undo(factor, adjoint(factor))
            # By way of a copy, as short rows that are added in place wait for each other.
            adjoint(a).add(slice(None), lower_triangle(adjoint(factor)).copy())

    with differentiated_by(reverse):
        factor.assign(lower_triangle(a))
        factor_cholesky(factor)
    return factor


def cholesky(matrix: Array, name: str = "cholesky_decompose") -> Stored:
    """The point is rejected unless the matrix is symmetric and positive definite."""
    matrix = matrix.stored()
    require_symmetric(matrix, name)
    factor = cholesky_factor(matrix)
    for j in loop(matrix.shape[0]):
        require((factor[j, j] > 0) & is_finite(factor[j, j]), f"{name} needs a positive definite matrix")
    return factor


def solve_general(a: Array, b: Array) -> Array:
    """A complex system is solved as a real one of twice the order."""
    if inexact_type(a, b) != COMPLEX:
        return solve(a, b)
    order, (real, imaginary) = a.shape[0], real_and_imaginary(a)
    doubled = concatenate(append_col(real, imaginary.map(lambda x: -x)), append_col(imaginary, real))
    x = solve(doubled, concatenate(*real_and_imaginary(b)))
    return Array(b.shape, lambda i, *rest: Complex(x.at(i, *rest), x.at(i + order, *rest)), COMPLEX)


def _solve_spd(name: str, a: Array, b: Array) -> Stored:
    factor = cholesky(a, name)
    return solve_lower_transposed(factor, solve_lower(factor, b))


def _left_division(name: str, solver: Callable[[Array, Array], Array], a: Array, b: Array) -> Array:
    require_square(a, name)
    require_conformable(a, b, name)
    return solver(a, b)


def _right_division(name: str, transposed_solver: Callable[[Array, Array], Array], b: Array, a: Array) -> Array:
    require_square(a, name)
    require_conformable(b, a, name)
    return transposed_solver(a, b.T).T


def inverse(a: Array) -> Array:
    require_square(a, "inverse")
    return solve_general(a, identity(a.shape[0]))


def chol2inv(factor: Array) -> Array:
    require_square(factor, "chol2inv")
    factor = factor.stored()
    for j in loop(factor.shape[0]):
        for i in loop(j):
            require(factor[i, j] == 0, "chol2inv needs a lower triangular matrix", "it has ", factor[i, j], " above")
    return _inverse_from_factor(factor)


def _inverse_from_factor(factor: Array) -> Array:
    return tcrossprod(solve_lower(factor, identity(factor.shape[0])).T)


def _determinant(matrix: Array, name: str, logged: bool) -> Value:
    require_square(matrix, name)
    a, order = inexact(matrix).copy(), matrix.shape[0]
    lu, result = LU(order), empty((1,))

    def reverse() -> None:
        with when(has_adjoint(a)):
            gradient = identity(order).copy()
            lu.solve_transposed(gradient)
            add_multiple(adjoint(a), adjoint(result)[0] * (1.0 if logged else result[0]), gradient)

    with differentiated_by(reverse):
        lu.factor(a)
        result[0] = total(order, lambda j: log(abs(lu.factors[j, j]))) if logged else 1.0
        for j in loop(0 if logged else order):
            result[0] = result[0] * lu.factors[j, j] * select(lu.swaps[j] == j, 1.0, -1.0)
    return result[0]


def log_determinant_spd(a: Array) -> Value:
    factor = cholesky(a, "log_determinant_spd")
    return 2 * total(a.shape[0], lambda j: log(factor[j, j]))


def matrix_power(matrix: Array, exponent: Value) -> Stored:
    require_square(matrix, "matrix_power")
    require(exponent >= 0, "the exponent of matrix_power must not be negative", "it is ", exponent, fatal=True)
    square, result, rest = inexact(matrix).copy(), identity(matrix.shape[0]).copy(), Cell(exponent)
    require_finite(square, "the matrix of matrix_power")
    with repeat_while(lambda: rest.value > 0):
        with when(rest.value % 2 == 1):
            result.assign(matmul(result, square).stored())
        rest.set(rest.value // 2)
        with when(rest.value > 0):
            square.assign(matmul(square, square).stored())
    return result


def matrix_exp(matrix: Array, name: str = "matrix_exp") -> Stored:
    """Scale, sum the Taylor series by Paterson and Stockmeyer's scheme, and square."""
    require_square(matrix, name)
    a, order, norm = inexact(matrix).stored(), matrix.shape[0], Cell(TAYLOR_NORM)
    for i in loop(order):
        norm.set(maximum(total(order, lambda j, i=i: abs(frozen(a[i, j]))), norm.value))  # type: ignore[misc]
    squarings = minimum(to_int(ceil(log(norm.value / TAYLOR_NORM) / math.log(2))), MOST_SQUARINGS)
    first = a.map(lambda x: x * power(0.5, squarings)).copy()
    second = matmul(first, first).stored()
    third, fourth = matmul(second, first).stored(), matmul(second, second).stored()
    result, coefficient = zeros(a.shape), Cell(1 / math.factorial(4 * TAYLOR_BLOCK - 1))
    for block in loop_down(TAYLOR_BLOCK):
        with when(block < TAYLOR_BLOCK - 1):
            result.assign(matmul(result, fourth).stored())
        for degree, term in zip((3, 2, 1, 0), (third, second, first, identity(order)), strict=True):
            add_multiple(result, coefficient.value, term)
            coefficient.set(coefficient.value * (4 * block + degree))
    for _ in loop(squarings):
        result.assign(matmul(result, result).stored())
    return result


def scale_matrix_exp_multiply(time: Any, a: Array, b: Array, name: str = "scale_matrix_exp_multiply") -> Array:
    return matmul(matrix_exp(inexact(a).map(lambda x: time * x), name), b, name)


def mdivide_left_tri_low(a: Array, b: Array | None = None) -> Array:
    return _left_division("mdivide_left_tri_low", solve_lower, a, identity(a.shape[0]) if b is None else b)


ENTRIES = {
    "cholesky_decompose": cholesky,
    "mdivide_left": partial(_left_division, "a matrix division", solve_general),
    "mdivide_right": partial(_right_division, "a matrix division", lambda a, b: solve_general(a.T, b)),
    "mdivide_left_tri_low": mdivide_left_tri_low,
    "mdivide_right_tri_low": partial(_right_division, "mdivide_right_tri_low", solve_lower_transposed),
    "mdivide_left_spd": partial(_left_division, "mdivide_left_spd", partial(_solve_spd, "mdivide_left_spd")),
    "mdivide_right_spd": partial(_right_division, "mdivide_right_spd", partial(_solve_spd, "mdivide_right_spd")),
    "inverse": inverse,
    "inverse_spd": lambda a: _inverse_from_factor(cholesky(a, "inverse_spd")),
    "chol2inv": chol2inv,
    "determinant": lambda a: _determinant(a, "determinant", logged=False),
    "log_determinant": lambda a: _determinant(a, "log_determinant", logged=True),
    "log_determinant_spd": log_determinant_spd,
    "matrix_power": matrix_power,
    "matrix_exp": matrix_exp,
    "matrix_exp_multiply": partial(scale_matrix_exp_multiply, 1.0, name="matrix_exp_multiply"),
    "scale_matrix_exp_multiply": scale_matrix_exp_multiply,
}
