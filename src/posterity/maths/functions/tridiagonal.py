"""Eigenvalues and eigenvectors of a real symmetric matrix, in place and with no derivative.

At small orders: reflections to tridiagonal form, then the implicit QR algorithm with Wilkinson's shift (Golub and
Van Loan, Matrix Computations, section 8.3). The vectors are rows, so that each rotation runs in vector lanes.
"""

from posterity.ir.kernel.arrays import Array, Stored, empty, zeros
from posterity.ir.kernel.calls import Written, fortran
from posterity.ir.kernel.code import INT, Value
from posterity.ir.kernel.staging import (
    Cell,
    copysign,
    each,
    loop,
    loop_between,
    maximum,
    repeat_while,
    select,
    sqrt,
    when,
)
from posterity.maths.functions.constructors import identity
from posterity.maths.functions.dense import add_multiple, dot, is_large_order, swap_rows

ROUNDING = 2.0**-53
# Beside a largest element of 1. Smaller couplings would underflow when squared a few times.
NEGLIGIBLE = 1e-30
MOST_SWEEPS_PER_VALUE = 30


def _reduce(a: Stored, rows: Stored, couplings: Stored) -> None:
    """Leave the tridiagonal matrix on the diagonal of `a` and in `couplings`, and its basis in `rows`."""
    order = a.shape[0]
    for k in loop(order - 1):
        v = Array((order,), lambda j: select(j > k, a[k, j], 0.0)).copy()  # noqa: B023
        head, length = v[k + 1], sqrt(dot(v, v))
        couplings[k] = -copysign(length, head)
        v[k + 1] = head + copysign(length, head)
        weight = select(length > NEGLIGIBLE, 1 / (length * (length + abs(head))), 0.0)
        image, carried = zeros((order,)), zeros((order,))
        for i in loop_between(k + 1, order):
            add_multiple(image, weight * v[i], a[i])
            add_multiple(carried, weight * v[i], rows[i])
        add_multiple(image, -0.5 * weight * dot(image, v), v)
        for i in loop_between(k + 1, order):
            along, across = v[i], image[i]
            for j in loop(order):
                a[i, j] = a[i, j] - along * image[j] - across * v[j]
                rows[i, j] = rows[i, j] - along * carried[j]


def _sweep(values: Stored, couplings: Stored, rows: Stored, first: Value, last: Value) -> None:
    """One step of the QR algorithm, chasing a bulge from `first` to `last`."""
    half, coupling = 0.5 * (values[last - 1] - values[last]), couplings[last - 1]
    shift = values[last] - coupling**2 / (half + copysign(sqrt(half**2 + coupling**2), half))
    lead, bulge = Cell(values[first] - shift), Cell(couplings[first])
    diagonal, beside = Cell(values[first]), Cell(couplings[first])
    for k in loop_between(first, last):
        length = sqrt(lead.value**2 + bulge.value**2)
        c, s = select(length > 0, lead.value / length, 1.0), select(length > 0, bulge.value / length, 0.0)
        with when(k > first):
            couplings[k - 1] = length
        gap = values[k + 1] - diagonal.value
        moved = s * (s * gap + 2 * c * beside.value)
        values[k] = diagonal.value + moved
        diagonal.set(values[k + 1] - moved)
        lead.set(c * (s * gap + 2 * c * beside.value) - beside.value)
        bulge.set(s * couplings[k + 1])
        beside.set(c * couplings[k + 1])
        # Read both rows first: the compiler cannot tell that they are apart.
        upper, lower = rows[k].copy(), rows[k + 1].copy()
        rows[k] = Array(upper.shape, lambda j: c * upper[j] + s * lower[j])  # noqa: B023
        rows[k + 1] = Array(upper.shape, lambda j: c * lower[j] - s * upper[j])  # noqa: B023
    values[last], couplings[last - 1] = diagonal.value, lead.value


def _by_loops(matrix: Array, rows: Stored, values: Stored) -> Value:
    order, largest = matrix.shape[0], Cell(1e-300)
    for i, j in each(matrix.shape):
        largest.set(maximum(abs(matrix[i, j]), largest.value))
    scale = largest.value
    a, couplings = matrix.map(lambda x: x * (1 / scale)).copy(), zeros((order,))
    rows.assign(identity(order))
    _reduce(a, rows, couplings)
    values.assign(Array((order,), lambda i: a[i, i]))

    def joined(k: Value) -> Value:
        """To the value before."""
        before = maximum(k - 1, 0)
        return (k > 0) & (abs(couplings[before]) > ROUNDING * (abs(values[before]) + abs(values[k])) + NEGLIGIBLE)

    sweeps = Cell(MOST_SWEEPS_PER_VALUE * order)
    for done in loop(order - 1):
        last = order - 1 - done
        with repeat_while(lambda: joined(last) & (sweeps.value > 0)):  # noqa: B023
            first = Cell(last - 1)
            with repeat_while(lambda: joined(first.value)):  # noqa: B023
                first.set(first.value - 1)
            _sweep(values, couplings, rows, first.value, last)
            sweeps.set(sweeps.value - 1)
    for i in loop(order):
        least = Cell(i)
        for j in loop_between(i + 1, order):
            least.set(select(values[j] < values[least.value], j, least.value))
        smallest = values[least.value]
        values[least.value] = values[i]
        values[i] = smallest * scale
        swap_rows(rows, i, least.value)
    return (sweeps.value > 0) | (order == 0)


def diagonalise(matrix: Array, rows: Stored, values: Stored) -> Value:
    """Fill in the eigenvectors and the rising eigenvalues of a finite matrix, and say whether that converged."""
    order = matrix.shape[0]
    if not is_large_order(order, symmetric=True):
        return _by_loops(matrix, rows, values)
    rows.assign(matrix)
    reals, ints, failure = 1 + 6 * order + 2 * order * order, 3 + 5 * order, zeros((1,), INT)
    room = (Written(empty((reals,))), reals, Written(empty((ints,), INT)), ints)
    fortran("dsyevd", "V", "L", order, Written(rows), order, Written(values), *room, Written(failure))
    return failure[0] == 0
