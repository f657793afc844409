"""Solutions of linear systems, triangular and general, with their adjoints."""

from collections.abc import Callable

from posterity.ir.kernel.arrays import Array, Stored, empty, zeros
from posterity.ir.kernel.calls import adjoint, differentiated_by, has_adjoint
from posterity.ir.kernel.staging import loop, when
from posterity.maths.functions.dense import LU, add_product, dot, is_large_product, is_tiny, substitute, unchanging
from posterity.maths.functions.operands import inexact
from posterity.maths.functions.shapes import as_column

InPlace = Callable[[Stored], None]


def _solution(b: Array, forward: InPlace, backward: Callable[[Stored, Stored], None]) -> Stored:
    """`forward` solves in place. `backward(adjoint, solution)` turns the solution's adjoint into that of `b`."""
    given = inexact(b if b.rank == 2 else as_column(b)).copy()
    x = empty(given.shape)

    def reverse() -> None:
        backward(adjoint(x), x)
        with when(has_adjoint(given)):
            adjoint(given).add(slice(None), adjoint(x))

    with differentiated_by(reverse):
        x.assign(given)
        forward(x)
    return x if b.rank == 2 else x[:, 0]


def _subtract_lower_product(result: Stored, left: Stored, right: Stored) -> None:
    """Take the lower triangle of `left @ right.T` from a matrix."""
    order, columns = left.shape
    whole = None
    if is_large_product(order, order, columns):
        whole = zeros((order, order))
        add_product(whole, left, right.T)
    for i in loop(order):
        for j in loop(i + 1):
            result.add((i, j), -(dot(left[i], right[j]) if whole is None else whole[i, j]))


def solve_lower(lower: Array, b: Array, transposed: bool = False) -> Stored:
    """`inverse(lower) @ b`, for a vector or matrix `b` of the right size. The upper triangle is not read."""
    tiny = is_tiny(lower.shape[0])
    factor = inexact(lower).stored() if tiny else unchanging(inexact(lower))
    triangle = factor.T if transposed else factor
    if tiny:
        x = inexact(b).copy()
        substitute(triangle, x if b.rank == 2 else as_column(x).stored(), lower=not transposed)
        return x

    def backward(gradient: Stored, x: Stored) -> None:
        substitute(triangle.T, gradient, lower=transposed)
        with when(has_adjoint(factor)):
            _subtract_lower_product(adjoint(factor), *((x, gradient) if transposed else (gradient, x)))

    return _solution(b, lambda x: substitute(triangle, x, lower=not transposed), backward)


def solve_lower_transposed(lower: Array, b: Array) -> Stored:
    return solve_lower(lower, b, transposed=True)


def solve(matrix: Array, b: Array) -> Stored:
    """`inverse(matrix) @ b`, for a real square matrix."""
    a, lu = unchanging(inexact(matrix)), LU(matrix.shape[0])

    def forward(x: Stored) -> None:
        lu.factor(a)
        lu.solve(x)

    def backward(gradient: Stored, x: Stored) -> None:
        lu.solve_transposed(gradient)
        with when(has_adjoint(a)):
            add_product(adjoint(a), gradient, x.T, -1.0)

    return _solution(b, forward, backward)


def solve_by_frozen(lu: LU, b: Array) -> Stored:
    """The derivative is by `b` alone. The factors must not change afterwards."""
    return _solution(b, lu.solve, lambda gradient, _: lu.solve_transposed(gradient))
