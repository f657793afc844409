"""Products of vectors and matrices, and quadratic forms."""

from typing import Any

from posterity.ir.kernel.arrays import Array, Stored, empty
from posterity.ir.kernel.calls import adjoint, differentiated_by, has_adjoint
from posterity.ir.kernel.code import REAL, Value
from posterity.ir.kernel.complex_numbers import COMPLEX, Complex
from posterity.ir.kernel.faults import require_same_shape
from posterity.ir.kernel.staging import when
from posterity.maths.functions.dense import add_product, is_large_product, unchanging
from posterity.maths.functions.operands import (
    as_array,
    common_type,
    inexact,
    inexact_type,
    require_conformable,
    require_square,
    require_symmetric,
    select_number,
    sum_over,
)

SHORTEST_BULKY_SIDE = 6


def _dot(a: Array, b: Array) -> Any:
    return sum_over(a.shape, lambda *indices: a.at(*indices) * b.at(*indices), common_type(a, b))


def dot_product(a: Any, b: Any, name: str = "dot_product") -> Any:
    a, b = as_array(a), as_array(b)
    require_same_shape(a.shape, b.shape, f"the sizes in {name} do not match")
    return _dot(a, b)


def dot_self(x: Any) -> Any:
    x = inexact(x)

    def square(*indices: Value) -> Any:
        element = x.at(*indices)
        return element * element

    return sum_over(x.shape, square, x.type)


def _stored_product(left: Array, right: Array) -> Stored:
    a, b = unchanging(left), unchanging(right)
    result = empty((a.shape[0], b.shape[1]))

    def reverse() -> None:
        with when(has_adjoint(a)):
            add_product(adjoint(a), adjoint(result), b.T)
        with when(has_adjoint(b)):
            add_product(adjoint(b), a.T, adjoint(result))

    with differentiated_by(reverse):
        result.assign(0.0)
        add_product(result, a, b)
    return result


def real_and_imaginary(x: Array) -> tuple[Array, Array]:
    if x.type != COMPLEX:
        return x, Array(x.shape, lambda *_: 0.0)
    x = x.stored()
    return x.map(lambda z: z.real, REAL), x.map(lambda z: z.imaginary, REAL)


def _complex_product(left: Array, right: Array) -> Array:
    (a, b), (c, d) = real_and_imaginary(left), real_and_imaginary(right)
    ac, bd, ad, bc = (_stored_product(x, y) for x, y in ((a, c), (b, d), (a, d), (b, c)))
    return Array(ac.shape, lambda i, j: Complex(ac[i, j] - bd[i, j], ad[i, j] + bc[i, j]), COMPLEX)


def _is_bulky(*sizes: Value) -> bool:
    """Whether a product is best stored, with a hand-written adjoint. A slender one is best fused into its reader."""
    shortest, middle, _ = sorted(size.constant or 0 for size in sizes)
    return shortest >= SHORTEST_BULKY_SIDE or (middle >= SHORTEST_BULKY_SIDE and is_large_product(*sizes))


def matmul(left: Array, right: Array, name: str = "a matrix product") -> Any:
    """A vector is a row on the left and a column on the right."""
    require_conformable(left, right, name)
    left, right, type = inexact(left), inexact(right), inexact_type(left, right)
    if left.rank == right.rank == 1:
        return _dot(left, right)
    if right.rank == 1:
        right = right.stored()
        return Array(left.shape[:1], lambda i: _dot(left[i], right), type)
    if left.rank == 1:
        left = left.stored()
        return Array(right.shape[1:], lambda j: _dot(left, right[:, j]), type)
    if _is_bulky(*left.shape, right.shape[1]) and left.shape[1] is right.shape[0]:
        return _complex_product(left, right) if type == COMPLEX else _stored_product(left, right)
    left, right = left.stored(), right.stored()
    return Array((left.shape[0], right.shape[1]), lambda i, j: _dot(left[i], right[:, j]), type)


def outer(column: Array, row: Array) -> Array:
    column, row = column.stored(), row.stored()
    return Array((*column.shape, *row.shape), lambda i, j: column[i] * row[j], inexact_type(column, row))


def tcrossprod(x: Array) -> Array:
    x = x.stored()
    return matmul(x, x.T)


def lower_triangle(x: Array) -> Array:
    return Array(x.shape, lambda i, j: select_number(j <= i, x[i, j], 0.0), x.type)


def rows_dot_product(a: Array, b: Array, name: str = "rows_dot_product") -> Array:
    require_same_shape(a.shape, b.shape, f"the sizes in {name} do not match")
    return Array(a.shape[:1], lambda i: _dot(a[i], b[i]), inexact_type(a, b))


def columns_dot_product(a: Array, b: Array) -> Array:
    require_same_shape(a.shape, b.shape, "the sizes in columns_dot_product do not match")
    return rows_dot_product(a.T, b.T)


def rows_dot_self(x: Array) -> Array:
    return Array(x.shape[:1], lambda i: dot_self(x[i]), inexact_type(x))


def diag_pre_multiply(scales: Array, matrix: Array, name: str = "diag_pre_multiply") -> Array:
    require_conformable(scales, matrix, name)
    scales = scales.stored()
    return Array(matrix.shape, lambda i, j: scales[i] * matrix[i, j], inexact_type(scales, matrix))


def diag_post_multiply(matrix: Array, scales: Array, name: str = "diag_post_multiply") -> Array:
    require_conformable(matrix, scales, name)
    scales = scales.stored()
    return Array(matrix.shape, lambda i, j: matrix[i, j] * scales[j], inexact_type(scales, matrix))


def quad_form_diag(matrix: Array, scales: Array) -> Array:
    require_square(matrix, "quad_form_diag")
    require_conformable(matrix, scales, "quad_form_diag")
    scales = scales.stored()
    return Array(matrix.shape, lambda i, j: scales[i] * scales[j] * matrix[i, j])


def quad_form(a: Array, b: Array, name: str = "quad_form") -> Any:
    require_square(a, name)
    b = b.stored()
    return matmul(b.T, matmul(a, b, name))


def quad_form_sym(a: Array, b: Array) -> Any:
    a = a.stored()
    require_symmetric(a, "quad_form_sym")
    form = quad_form(a, b, "quad_form_sym")
    if b.rank == 1:
        return form
    form = form.stored()
    return Array(form.shape, lambda i, j: 0.5 * (form[i, j] + form[j, i]))


def trace(x: Array) -> Any:
    require_square(x, "trace")
    return sum_over(x.shape[:1], lambda i: x[i, i], inexact_type(x))


def trace_quad_form(a: Array, b: Array) -> Value:
    require_square(a, "trace_quad_form")
    b = b.stored()
    return _dot(b, matmul(a, b, "trace_quad_form"))


def trace_gen_quad_form(d: Array, a: Array, b: Array) -> Value:
    name = "trace_gen_quad_form"
    require_square(a, name)
    require_square(d, name)
    b = b.stored()
    return _dot(matmul(b, d.T, name), matmul(a, b, name))


def trace_dot(a: Array, b: Array) -> Value:
    """The trace of the product."""
    require_conformable(a, b, "trace_dot")
    require_conformable(b, a, "trace_dot")
    return _dot(a, b.T)


ENTRIES = {
    "matmul": matmul,
    "outer": outer,
    "dot_product": dot_product,
    "dot_self": dot_self,
    "crossprod": lambda x: tcrossprod(x.stored().T),
    "tcrossprod": tcrossprod,
    "multiply_lower_tri_self_transpose": lambda x: tcrossprod(lower_triangle(x)),
    "rows_dot_product": rows_dot_product,
    "columns_dot_product": columns_dot_product,
    "rows_dot_self": rows_dot_self,
    "columns_dot_self": lambda x: rows_dot_self(x.T),
    "diag_pre_multiply": diag_pre_multiply,
    "diag_post_multiply": diag_post_multiply,
    "quad_form": quad_form,
    "quad_form_diag": quad_form_diag,
    "quad_form_sym": quad_form_sym,
    "trace": trace,
    "trace_dot": trace_dot,
    "trace_quad_form": trace_quad_form,
    "trace_gen_quad_form": trace_gen_quad_form,
}
