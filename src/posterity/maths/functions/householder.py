"""QR decompositions, by Householder's reflections. As in Stan, the diagonal of R is not negative."""

from collections.abc import Callable
from functools import partial

from posterity.ir.kernel.arrays import Array, Stored, empty, zeros
from posterity.ir.kernel.calls import Written, fortran
from posterity.ir.kernel.code import BUILDER, INT, Value
from posterity.ir.kernel.staging import frozen, loop, loop_between, loop_down, minimum, select
from posterity.maths.functions.dense import add_multiple, dot, is_large_order
from posterity.maths.functions.operands import inexact
from posterity.maths.functions.products import matmul
from posterity.maths.functions.reductions import length_from_square
from posterity.maths.functions.triangular import solve_lower

LAPACK_BLOCK = 64


def _reflect(column: Stored, tail: Stored, weight: Value) -> None:
    """In the plane normal to the vector (1, tail)."""
    amount = weight * (column[0] + dot(tail, column[1:]))
    column[0] = column[0] - amount
    add_multiple(column[1:], -amount, tail)


def _by_loops(a: Stored, weights: Stored, q: Stored) -> None:
    """Leaves R in `a`, with the reflections' tails below it, as LAPACK does."""
    for k in loop(weights.shape[0]):
        head, length = a[k, k], length_from_square(dot(a[k:, k], a[k:, k]))
        landing = select(head < 0, length, -length)
        weights[k] = select(length == 0, 0.0, 1 - head / landing)
        tail = a[k + 1 :, k].map(lambda x: x * select(length == 0, 0.0, 1 / (head - landing))).copy()  # noqa: B023
        a[k, k], a[k + 1 :, k] = landing, tail
        for j in loop_between(k + 1, a.shape[1]):
            _reflect(a[k:, j], tail, weights[k])
    for k in loop(q.shape[1]):
        q[k, k] = 1.0
    for k in loop_down(weights.shape[0]):
        for j in loop_between(k, q.shape[1]):
            _reflect(q[k:, j], a[k + 1 :, k], weights[k])


def _by_lapack(a: Stored, weights: Stored, q: Stored) -> None:
    (rows, columns), count = a.shape, weights.shape[0]
    size = LAPACK_BLOCK * (columns + q.shape[1])
    room = (Written(empty((size,))), size, Written(zeros((1,), INT)))
    fortran("dgeqrf", rows, columns, Written(a), rows, Written(weights), *room)
    q[:, :count] = a[:, :count]
    fortran("dorgqr", rows, q.shape[1], count, Written(q), rows, weights, *room)


def _factors(thin: bool, matrix: Array, reflect: Callable[[Stored, Stored, Stored], None]) -> tuple[Array, Array]:
    a, (rows, columns) = matrix.T.copy().T, matrix.shape
    count = minimum(rows, columns)
    inner = count if thin else rows
    weights, q = empty((count,)), zeros((inner, rows)).T
    reflect(a, weights, q)
    signs = Array((inner,), lambda _: 1.0).copy()
    for k in loop(count):
        signs[k] = select(a[k, k] < 0, -1.0, 1.0)
    r = Array((inner, columns), lambda i, j: select(i <= j, a[i, j] * signs[i], 0.0))
    return Array(q.shape, lambda i, j: q[i, j] * signs[j]), r


def _with_derivative(q: Stored, r: Stored, matrix: Array) -> tuple[Array, Array]:
    """Add to frozen thin factors the first-order effect of the matrix less its frozen self, which is zero."""
    count, change = r.shape[0], matrix.map(lambda x: x - frozen(x)).copy()
    regular = Array((count, count), lambda i, j: select((i == j) & (r[j, i] == 0), 1.0, r[j, i]))
    pushed = solve_lower(regular, change[:, :count].T).T
    inner = matmul(q.T, pushed).stored()
    upper = Array(inner.shape, lambda i, j: select(i < j, inner[i, j] + inner[j, i], select(i == j, inner[i, j], 0.0)))
    back = matmul(q, upper)
    moved = Array(q.shape, lambda i, j: q[i, j] + pushed[i, j] - back[i, j]).copy()
    form = matmul(moved.T, matrix)
    return moved, Array(r.shape, lambda i, j: select(i <= j, r[i, j] + (form[i, j] - frozen(form[i, j])), 0.0))


def qr(thin: bool, matrix: Array) -> tuple[Array, Array]:
    matrix, differentiates = inexact(matrix).stored(), BUILDER.get().differentiates
    count = minimum(*matrix.shape)
    # The matrix does not fix the last columns of a full Q: only the loops, differentiated as they run, know those.
    if not is_large_order(count) or (differentiates and not thin and count is not matrix.shape[0]):
        return _factors(thin, matrix, _by_loops)
    q, r = _factors(thin, matrix.map(frozen), _by_lapack)
    return _with_derivative(q.stored(), r.stored(), matrix) if differentiates else (q, r)


def qr_full_r(matrix: Array) -> Stored:
    """With no full Q, which would be vast for a tall matrix."""
    result, top = zeros(matrix.shape), qr(True, matrix)[1]
    result[: top.shape[0]] = top
    return result


ENTRIES = {
    "qr": partial(qr, False),
    "qr_Q": lambda matrix: qr(False, matrix)[0],
    "qr_R": qr_full_r,
    "qr_thin": partial(qr, True),
    "qr_thin_Q": lambda matrix: qr(True, matrix)[0],
    "qr_thin_R": lambda matrix: qr(True, matrix)[1],
}
