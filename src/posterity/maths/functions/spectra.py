"""Eigenvalues, singular values and Schur forms.

The real symmetric case has a hand-written adjoint. In the others LAPACK factorises the frozen matrix, and the
first-order effect of the matrix less its frozen self is added: zero, but the reverse sweep finds the derivative in it.

A vector's sign or phase is arbitrary. Here its first element that is not negligible is real and positive.
"""

from collections.abc import Callable
from typing import Any

from posterity.ir.kernel.arrays import Array, Stored, empty, zeros
from posterity.ir.kernel.calls import Written, adjoint, differentiated_by, fortran, has_adjoint
from posterity.ir.kernel.code import BUILDER, INT, REAL, Value
from posterity.ir.kernel.complex_numbers import COMPLEX, Complex
from posterity.ir.kernel.faults import require
from posterity.ir.kernel.staging import Cell, is_finite, loop, loop_down, maximum, minimum, select, sqrt, when
from posterity.maths.functions.constructors import identity
from posterity.maths.functions.dense import add_product
from posterity.maths.functions.factorisations import inverse
from posterity.maths.functions.operands import (
    frozen_number,
    inexact,
    inexact_type,
    magnitude,
    require_finite,
    require_square,
    require_symmetric,
    select_number,
    sum_over,
)
from posterity.maths.functions.products import diag_post_multiply, diag_pre_multiply, matmul
from posterity.maths.functions.tridiagonal import diagonalise

NEGLIGIBLE = 1e-8
# Room for each row and column, enough for LAPACK's blocked algorithms.
WORK_PER_LINE = 40


def _conjugate(number: Any) -> Any:
    return number.conjugate() if isinstance(number, Complex) else number


def _real(number: Any) -> Value:
    return number.real if isinstance(number, Complex) else number


def _star(matrix: Array) -> Array:
    return matrix.T.map(_conjugate)


def _chain(*matrices: Array) -> Stored:
    result = matrices[0].stored()
    for matrix in matrices[1:]:
        result = matmul(result, matrix).stored()
    return result


def _combined(function: Callable[..., Any], *arrays: Array) -> Array:
    return Array(arrays[0].shape, lambda *indices: function(*(a.at(*indices) for a in arrays)), inexact_type(*arrays))


def _over(numerator: Any, gap: Any) -> Any:
    """Equal values have no distinct vectors to turn towards each other."""
    return select_number(gap == 0, 0.0, numerator / select_number(gap == 0, 1.0, gap))


def _change(matrix: Array) -> Array:
    return matrix.map(lambda number: number - frozen_number(number))


def _differentiates() -> bool:
    return BUILDER.get().differentiates


def _frozen_columns(matrix: Array, name: str, type: str | None = None) -> Stored:
    """A copy in Fortran's order, for LAPACK to overwrite. LAPACK may never return from NaN."""
    require_finite(matrix, f"the matrix of {name}")
    return matrix.T.map(frozen_number).copy(type).T


def _work(lines: Any, type: str) -> tuple[Written, Value]:
    size = WORK_PER_LINE * (lines + 1)
    return Written(empty((size,), type)), size


def _lapack(name: str, routine: str, order: Value, *arguments: Any) -> None:
    failure = zeros((1,), INT)
    with when(order > 0):
        fortran(routine, *arguments, Written(failure))
    require(failure[0] == 0, f"{name} did not converge")


def _normalisers(vectors: Stored, rescale: bool = False) -> Stored:
    """For each column, the factor that fixes its phase and, if wanted, gives it unit length."""
    rows, columns = vectors.shape
    factors = empty((columns,), vectors.type)
    for j in loop(columns):
        anchor = Cell(0)
        for i in loop_down(rows):
            anchor.set(select(magnitude(vectors[i, j]) > NEGLIGIBLE, i, anchor.value))
        lead = vectors[anchor.value, j]
        if vectors.type == REAL:
            factors[j] = select(lead < 0, -1.0, 1.0)
            continue
        square = _real(lead * lead.conjugate())
        if rescale:
            square *= sum_over((rows,), lambda i: _real(vectors[i, j] * vectors[i, j].conjugate()))  # noqa: B023
        factors[j] = lead.conjugate() / sqrt(square)
    return factors


def _normalised(vectors: Array, rescale: bool = False) -> Array:
    vectors = vectors.stored()
    return diag_post_multiply(vectors, _normalisers(vectors, rescale))


def _real_symmetric(matrix: Array, name: str, with_vectors: bool) -> tuple[Array, Array]:
    a, order = matrix.copy(), matrix.shape[0]
    require_finite(a, f"the matrix of {name}")
    rows, values, converged = empty((order, order)), empty((order,)), empty((1,), INT)

    def reverse() -> None:
        with when(has_adjoint(a)):
            turned = diag_pre_multiply(adjoint(values), rows).copy()
            if with_vectors:
                inner = zeros((order, order))
                add_product(inner, rows, adjoint(rows).T)
                # Only the symmetric part counts. The rest is vast for close values, and would drown it in rounding.
                rates = Array(inner.shape, lambda i, j: _over(inner[i, j] - inner[j, i], 2 * (values[j] - values[i])))
                add_product(turned, rates.copy(), rows)
            add_product(adjoint(a), rows.T, turned)

    with differentiated_by(reverse):
        converged[0] = diagonalise(a, rows, values)
    require(converged[0], f"{name} did not converge")
    return _normalised(rows.T), values


def _perturbed(vectors: Stored, values: Array, left: Array, matrix: Array) -> tuple[Array, Array]:
    """Eigenvectors and eigenvalues with their derivatives. `left` is the inverse of the vectors."""
    effect = _chain(left, _change(matrix), vectors)
    turn = Array(effect.shape, lambda i, j: _over(effect[i, j], values[j] - values[i]), COMPLEX)
    moved = _combined(lambda a, b: a + b, vectors, matmul(vectors, turn))
    return moved, Array(values.shape, lambda i: effect[i, i] + values[i], COMPLEX)


def eigendecompose_sym(
    matrix: Array, name: str = "eigendecompose_sym", with_vectors: bool = True
) -> tuple[Array, Array]:
    """The vectors, in columns, and the values, rising."""
    matrix, order = inexact(matrix).stored(), matrix.shape[0]
    require_symmetric(matrix, name)
    if matrix.type == REAL:
        return _real_symmetric(matrix, name, with_vectors)
    frozen_vectors, real_values = _frozen_columns(matrix, name), empty((order,))
    room = (*_work(order, COMPLEX), _work(order, REAL)[0])
    _lapack(name, "zheev", order, "V", "L", order, Written(frozen_vectors), order, Written(real_values), *room)
    vectors: Array = frozen_vectors
    values = real_values.map(Complex, COMPLEX)
    if _differentiates():
        vectors, values = _perturbed(frozen_vectors, real_values, _star(frozen_vectors), matrix)
    return _normalised(vectors), values


def _eigen_of_real(a: Stored, name: str) -> tuple[Stored, Stored]:
    """LAPACK keeps the real and imaginary parts of a conjugate pair of vectors in two columns."""
    order = a.shape[0]
    real, imaginary, packed = empty((order,)), empty((order,)), empty((order, order)).T
    results = (Written(real), Written(imaginary), Written(empty((1,))), 1, Written(packed), order)
    _lapack(name, "dgeev", order, "N", "V", order, Written(a), order, *results, *_work(order, REAL))

    def element(i: Value, j: Value) -> Complex:
        first = select(imaginary[j] < 0, maximum(j - 1, 0), j)
        second = packed[i, minimum(first + 1, order - 1)]
        return Complex(packed[i, first], select(imaginary[j] == 0, 0.0, select(imaginary[j] > 0, second, -second)))

    values = Array((order,), lambda j: Complex(real[j], imaginary[j]), COMPLEX)
    return Array(a.shape, element, COMPLEX).copy(), values.copy()


def eigendecompose(matrix: Array, name: str = "eigendecompose") -> tuple[Array, Array]:
    """The vectors, in columns, and the values, in no particular order."""
    require_square(matrix, name)
    matrix, order = inexact(matrix).stored(), matrix.shape[0]
    a = _frozen_columns(matrix, name)
    if a.type == REAL:
        vectors, values = _eigen_of_real(a, name)
    else:
        vectors, values = empty((order, order), COMPLEX).T, empty((order,), COMPLEX)
        results = (Written(values), Written(empty((2,))), 1, Written(vectors), order)
        room = (*_work(order, COMPLEX), _work(order, REAL)[0])
        _lapack(name, "zgeev", order, "N", "V", order, Written(a), order, *results, *room)
    if not _differentiates():
        return _normalised(vectors, rescale=True), values
    left = inverse(vectors).map(lambda z: select_number(is_finite(magnitude(z)), z, 0.0))
    moved, moved_values = _perturbed(vectors, values, left, matrix)
    return _normalised(moved, rescale=True), moved_values


def complex_schur_decompose(matrix: Array, name: str = "complex_schur_decompose") -> tuple[Array, Array]:
    """A unitary U and an upper triangular T, with the matrix U T U*."""
    require_square(matrix, name)
    matrix, order = inexact(matrix).stored(), matrix.shape[0]
    t, u, unused = _frozen_columns(matrix, name, COMPLEX), empty((order, order), COMPLEX).T, zeros((2,), INT)
    results = (Written(unused), Written(empty((order,), COMPLEX)), Written(u), order)
    room = (*_work(order, COMPLEX), _work(order, REAL)[0], unused)
    _lapack(name, "zgees", order, "V", "N", unused, order, Written(t), order, *results, *room)
    basis: Array = u
    if _differentiates():
        # The turn of the basis that keeps T triangular, by substitution from the bottom left corner.
        effect, turn = _chain(_star(u), _change(matrix), u), zeros((order, order), COMPLEX)
        for i in loop_down(order):
            for j in loop(i):
                rest = matmul(turn[i, :j], t[:j, j]) - matmul(t[i, i + 1 :], turn[i + 1 :, j])
                turn[i, j] = _over(rest - effect[i, j], t[i, i] - t[j, j])
        basis = _combined(lambda a, b: a + b, u, matmul(u, _combined(lambda a, b: a - b, turn, _star(turn))))
    basis = _normalised(basis).stored()
    form = _chain(_star(basis), matrix, basis)
    return basis, Array(form.shape, lambda i, j: select_number(i <= j, form[i, j], 0.0), COMPLEX)


def _frozen_svd(matrix: Array, name: str) -> tuple[Stored, Stored, Stored]:
    rows, columns = matrix.shape
    a, count = _frozen_columns(matrix, name), minimum(rows, columns)
    u, values, v_star = empty((count, rows), a.type).T, empty((count,)), empty((columns, count), a.type).T
    results = (Written(values), Written(u), rows, Written(v_star), count)
    room = (*_work(rows + columns, a.type), *(_work(count, REAL)[:1] if a.type == COMPLEX else ()))
    routine = "zgesvd" if a.type == COMPLEX else "dgesvd"
    _lapack(name, routine, count, "S", "S", rows, columns, Written(a), rows, *results, *room)
    return u, values, _star(v_star).copy()


def svd(matrix: Array, name: str = "svd") -> tuple[Array, Array, Array]:
    """The thin U, the values, falling, and the thin V, with the matrix U diag(values) V*."""
    matrix = inexact(matrix).stored()
    u, s, v = _frozen_svd(matrix, name)
    values: Array = s
    if _differentiates():
        change = _change(matrix).copy()
        effect = _chain(_star(u), change, v)

        def moved(basis: Stored, pushed: Array, inner: Array, spin: float) -> Stored:
            """Turned within its own span, and tilted out of it."""

            def turn(i: Value, j: Value) -> Any:
                mixed = _over(inner[i, j] * s[j] + _conjugate(inner[j, i]) * s[i], s[j] ** 2 - s[i] ** 2)
                own = select_number(i == j, (inner[i, j] - _real(inner[i, j])) * spin, 0.0)
                return mixed + _over(own - inner[i, j], s[j])

            within = matmul(basis, Array(effect.shape, turn, basis.type))
            return Array(
                basis.shape, lambda i, j: basis[i, j] + within[i, j] + _over(pushed[i, j], s[j]), u.type
            ).copy()

        u, v = moved(u, matmul(change, v), effect, 1.0), moved(v, matmul(_star(change), u), _star(effect), 0.0)
        values = Array(s.shape, lambda i: s[i] + _real(effect[i, i]))
    factors = _normalisers(v)
    return diag_post_multiply(u, factors), values, diag_post_multiply(v, factors)


def generalized_inverse(matrix: Array) -> Array:
    """Moore and Penrose's. The derivative, at constant rank, is Golub and Pereyra's (1973)."""
    matrix = inexact(matrix).stored()
    u, s, v = _frozen_svd(matrix, "generalized_inverse")
    kept = s.map(lambda value: select(value > 2.0**-52 * maximum(*matrix.shape) * s[0], 1 / value, 0.0))
    pseudo = _chain(diag_post_multiply(v, kept), u.T)
    if not _differentiates():
        return pseudo
    a, change = matrix.map(frozen_number).copy(), _change(matrix).copy()
    across = _chain(pseudo, pseudo.T, change.T)
    along = _chain(change.T, pseudo.T)
    outside = _combined(lambda one, x: one - x, identity(a.shape[1]), matmul(pseudo, a))
    parts = (_chain(pseudo, change, pseudo), across, _chain(across, a, pseudo), _chain(outside, along, pseudo))
    return _combined(lambda p, first, second, third, fourth: p - first + second - third + fourth, pseudo, *parts)


def _part(whole: Callable[..., tuple], position: int, name: str, *options: bool) -> Callable[[Array], Array]:
    return lambda matrix: whole(matrix, name, *options)[position]


PARTS: dict[Callable[..., tuple], tuple[str, ...]] = {
    eigendecompose: ("eigenvectors", "eigenvalues"),
    complex_schur_decompose: ("complex_schur_decompose_u", "complex_schur_decompose_t"),
    svd: ("svd_U", "singular_values", "svd_V"),
}

ENTRIES = {
    "eigendecompose_sym": eigendecompose_sym,
    "eigenvectors_sym": _part(eigendecompose_sym, 0, "eigenvectors_sym"),
    "eigenvalues_sym": _part(eigendecompose_sym, 1, "eigenvalues_sym", False),
    "generalized_inverse": generalized_inverse,
    **{whole.__name__: whole for whole in PARTS},
    **{name: _part(whole, position, name) for whole, names in PARTS.items() for position, name in enumerate(names)},
}
