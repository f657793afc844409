"""Maps from the sampler's free coordinates to constrained values, with Stan's coordinates and Jacobians."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from posterity.ir.kernel.arrays import Array, Stored, empty, shape_of
from posterity.ir.kernel.code import REAL, Scalar, Value, staged
from posterity.ir.kernel.faults import require, require_same_shape
from posterity.ir.kernel.staging import (
    Cell,
    each,
    frozen,
    loop,
    loop_between,
    loop_down,
    maximum,
    minimum,
    select,
    sqrt,
    to_real,
    total,
)
from posterity.maths import domains
from posterity.maths.bounds import (
    Add,
    check_bounds,
    constrain_affine,
    constrain_bounds,
    unconstrain_affine,
    unconstrain_bounds,
)
from posterity.maths.domains import Subject
from posterity.maths.elementary import exp, log, log1p
from posterity.maths.special.logistic import LOG_2, log1p_of_fraction, negative_size
from posterity.maths.special.trigonometry import tanh


@dataclass(frozen=True)
class Transform:
    """A constraint on the last `rank` dimensions. `size` counts its coordinates from those dimensions.

    Of rank 0, it maps scalars: `constrain(free, add, *arguments)` and `unconstrain(value, *arguments)` return one.
    Otherwise they fill an array: `constrain(free, result, add)` and `unconstrain(value, free)`.
    """

    rank: int
    size: Callable[..., Any]
    constrain: Callable[..., Any]
    unconstrain: Callable[..., Any]
    check: Callable[..., Any]
    least_size: int = 0


def _constrain_ordered(free: Array, result: Stored, add: Add, first_free: int = 1) -> None:
    """The first `first_free` coordinates, one or none, are taken as they are."""
    running, start = Cell(0.0), minimum(first_free, result.shape[0])
    for k in loop(start):
        running.set(free[k])
        result[k] = running.value
    for k in loop_between(start, result.shape[0]):
        add(free[k])
        running.set(running.value + exp(free[k]))
        result[k] = running.value


def _unconstrain_ordered(x: Array, free: Stored, first: Callable[[Value], Value] = to_real) -> None:
    for k in loop(x.shape[0]):
        free[k] = select(k == 0, first(x[k]), log(x[k] - x[maximum(k - 1, 0)]))


def _helmert_weight(n: Scalar) -> Value:
    return 1 / sqrt(to_real(n) * (n + 1))


def _spread(free: Array, result: Stored) -> None:
    """Helmert's orthonormal basis of the vectors that sum to zero: column n is n ones and then -n, scaled."""
    later = Cell(0.0)
    for k in loop_down(free.shape[0]):
        share = free[k] * _helmert_weight(k + 1)
        result[k + 1] = later.value - (k + 1) * share
        later.set(later.value + share)
    result[0] = later.value


def _gather(x: Array, free: Stored) -> None:
    """The transpose of `_spread`, and so its inverse."""
    earlier = Cell(0.0)
    for k in loop(free.shape[0]):
        earlier.set(earlier.value + x[k])
        free[k] = (earlier.value - (k + 1) * x[k + 1]) * _helmert_weight(k + 1)


def _constrain_simplex(free: Array, result: Stored, add: Add) -> None:
    size = result.shape[0]
    logits, largest = empty((size,)), Cell(0.0)
    _spread(free, logits)
    for k in loop(size):
        largest.set(maximum(largest.value, frozen(logits[k])))
    shift = largest.value
    weights = logits.map(lambda logit: exp(logit - shift)).stored()
    whole = total(size, weights.at)
    result.assign(weights.map(lambda weight: weight * (1 / whole)))
    # The logits sum to zero, which leaves this of the sum of the elements' logarithms.
    add(0.5 * log(size) - size * (shift + log(whole)))


def _unconstrain_simplex(x: Array, free: Stored) -> None:
    _gather(x.map(log, REAL).stored(), free)


def _by_columns(free: Any, rows: Value, columns: Value) -> Any:
    (stride,) = free.strides
    return Stored(free.buffer, (rows, columns), REAL, free.offset, (stride, stride * rows))


def _constrain_rows(free: Array, result: Stored, add: Add) -> None:
    for i in loop(result.shape[0]):
        _constrain_simplex(free[i], result[i], add)


def _unconstrain_rows(x: Array, free: Stored) -> None:
    for i in loop(x.shape[0]):
        _unconstrain_simplex(x[i], free[i])


def _constrain_unit_vector(free: Array, result: Stored, add: Add) -> None:
    square = total(free.shape[0], lambda k: free[k] ** 2)
    require(square > 0, "the coordinates of a unit vector must not all be zero")
    add(-0.5 * square)
    result.assign(free.map(lambda y: y * (1 / sqrt(square))))


def _constrain_zero_sum_matrix(free: Stored, result: Stored, add: Add) -> None:
    """Helmert's basis on both sides. Stan moves the first row and column of that to the end."""
    rows, columns = result.shape
    coordinates, half, whole = _by_columns(free, rows - 1, columns - 1), empty((rows, columns - 1)), empty(result.shape)
    for j in loop(columns - 1):
        _spread(coordinates[:, j], half[:, j])
    for i in loop(rows):
        _spread(half[i], whole[i])
    result.assign(Array(result.shape, lambda i, j: whole[(i + 1) % rows, (j + 1) % columns]))


def _unconstrain_zero_sum_matrix(x: Array, free: Stored) -> None:
    rows, columns = x.shape
    whole = Array(x.shape, lambda i, j: x[(i + rows - 1) % rows, (j + columns - 1) % columns])
    half = empty((rows, columns - 1))
    for i in loop(rows):
        _gather(whole[i], half[i])
    for j in loop(columns - 1):
        _gather(half[:, j], _by_columns(free, rows - 1, columns - 1)[:, j])


def _check_zero_sum_matrix(subject: Subject, x: Array) -> None:
    domains.line_sums(subject, x, "row", 0)
    domains.line_sums(subject, x.T, "column", 0)


def _below_diagonal(order: Value, i: Value, j: Value, by_rows: bool) -> Value:
    return i * (i - 1) // 2 + j if by_rows else j * order - j * (j + 1) // 2 + (i - j - 1)


def _constrain_correlation_factor(free: Array, result: Stored, add: Add, by_rows: bool = True) -> None:
    """Each coordinate is the atanh of a partial correlation. By columns, the Jacobian is that of the whole matrix."""
    order = result.shape[0]
    for i in loop(order):
        length_left = Cell(1.0)
        for j in loop(i):
            y = free[_below_diagonal(order, i, j, by_rows)]
            # sqrt(1 - tanh^2), taken from y itself, since the difference has no digits once tanh is near 1.
            log_shrinkage = LOG_2 + negative_size(y) - log1p_of_fraction(exp(2 * negative_size(y)))
            add(log_shrinkage * (i + 1 - j if by_rows else order - j))
            result[i, j] = tanh(y) * length_left.value
            length_left.set(length_left.value * exp(log_shrinkage))
        result[i, i] = length_left.value
        result[i, i + 1 :] = 0.0


def _unconstrain_correlation_factor(factor: Array, free: Stored, by_rows: bool = True) -> None:
    order = factor.shape[0]
    for i in loop(order):
        square_left = Cell(to_real(factor[i, i]) ** 2)
        for j in loop_down(i):
            square_left.set(square_left.value + factor[i, j] ** 2)
            partial = factor[i, j] / sqrt(square_left.value)
            free[_below_diagonal(order, i, j, by_rows)] = 0.5 * (log1p(partial) - log1p(-partial))


def _factor_places(shape: Sequence[Value]) -> Iterator[tuple[Value, Value]]:
    """Each row, and where its coordinates start."""
    rows, columns = shape
    for i in loop(rows):
        in_triangle = minimum(i, columns)
        yield i, in_triangle * (in_triangle + 1) // 2 + (i - in_triangle) * columns


def _constrain_factor(free: Array, result: Stored, add: Add, power: Callable[[Value], Scalar] = lambda i: 1) -> None:
    columns = result.shape[1]
    for i, start in _factor_places(result.shape):
        for j in loop(minimum(i, columns)):
            result[i, j] = free[start + j]
    for i in loop(columns):
        diagonal = free[i * (i + 3) // 2]
        add(diagonal * power(i))
        result[i, i] = exp(diagonal)
        result[i, i + 1 :] = 0.0


def _unconstrain_factor(factor: Array, free: Stored) -> None:
    for i, start in _factor_places(factor.shape):
        for j in loop(minimum(i + 1, factor.shape[1])):
            free[start + j] = select(i == j, log(factor[i, j]), factor[i, j])


def _square(factor: Stored, result: Stored) -> None:
    from posterity.maths.functions.products import tcrossprod

    result.assign(tcrossprod(factor))


def _root(matrix: Array) -> Stored:
    from posterity.maths.functions.factorisations import cholesky_factor

    return cholesky_factor(matrix)


def _constrain_correlation(free: Array, result: Stored, add: Add) -> None:
    factor = empty(result.shape)
    _constrain_correlation_factor(free, factor, add, by_rows=False)
    _square(factor, result)


def _constrain_covariance(free: Array, result: Stored, add: Add) -> None:
    factor, order = empty(result.shape), result.shape[0]
    add(order * LOG_2)
    _constrain_factor(free, factor, add, power=lambda i: order + 1 - i)
    _square(factor, result)


def _unchecked(*_: Any) -> None:
    """Every value satisfies the constraint."""


CONSTRAINTS: dict[str, Transform] = {
    "bounds": Transform(0, lambda: 1, constrain_bounds, unconstrain_bounds, check_bounds),
    "affine": Transform(0, lambda: 1, constrain_affine, unconstrain_affine, _unchecked),
    "ordered": Transform(1, lambda n: n, _constrain_ordered, _unconstrain_ordered, domains.ordered),
    "positive_ordered": Transform(
        1,
        lambda n: n,
        lambda free, result, add: _constrain_ordered(free, result, add, first_free=0),
        lambda x, free: _unconstrain_ordered(x, free, first=log),
        domains.positive_ordered,
    ),
    "simplex": Transform(1, lambda n: n - 1, _constrain_simplex, _unconstrain_simplex, domains.simplex, 1),
    "unit_vector": Transform(
        1, lambda n: n, _constrain_unit_vector, lambda x, free: free.assign(x), domains.unit_vector, 1
    ),
    "sum_to_zero_vector": Transform(
        1, lambda n: n - 1, lambda free, result, add: _spread(free, result), _gather, domains.sum_to_zero, 1
    ),
    "sum_to_zero_matrix": Transform(
        2,
        lambda m, n: (m - 1) * (n - 1),
        _constrain_zero_sum_matrix,
        _unconstrain_zero_sum_matrix,
        _check_zero_sum_matrix,
        1,
    ),
    "row_stochastic_matrix": Transform(
        2,
        lambda m, n: m * (n - 1),
        lambda free, result, add: _constrain_rows(_by_columns(free, result.shape[0], result.shape[1] - 1), result, add),
        lambda x, free: _unconstrain_rows(x, _by_columns(free, x.shape[0], x.shape[1] - 1)),
        domains.row_stochastic,
        1,
    ),
    "column_stochastic_matrix": Transform(
        2,
        lambda m, n: (m - 1) * n,
        lambda free, x, add: _constrain_rows(_by_columns(free, x.shape[0] - 1, x.shape[1]).T, x.T, add),
        lambda x, free: _unconstrain_rows(x.T, _by_columns(free, x.shape[0] - 1, x.shape[1]).T),
        domains.column_stochastic,
        1,
    ),
    "cholesky_factor_corr": Transform(
        2,
        lambda m, n: n * (n - 1) // 2,
        _constrain_correlation_factor,
        _unconstrain_correlation_factor,
        domains.correlation_factor,
    ),
    "corr_matrix": Transform(
        2,
        lambda m, n: n * (n - 1) // 2,
        _constrain_correlation,
        lambda x, free: _unconstrain_correlation_factor(_root(x), free, by_rows=False),
        domains.correlation,
    ),
    "cholesky_factor_cov": Transform(
        2, lambda m, n: n * (n + 1) // 2 + (m - n) * n, _constrain_factor, _unconstrain_factor, domains.cholesky_factor
    ),
    "cov_matrix": Transform(
        2,
        lambda m, n: n * (n + 1) // 2,
        _constrain_covariance,
        lambda x, free: _unconstrain_factor(_root(x), free),
        domains.positive_definite,
    ),
}
SQUARE = ("cholesky_factor_corr", "corr_matrix", "cov_matrix")


def free_size(kind: str, shape: tuple[int, ...]) -> int:
    """How many coordinates a value of this shape has. A shape that does not suit the constraint has none."""
    transform = CONSTRAINTS[kind]
    split = len(shape) - transform.rank
    return math.prod(shape[:split]) * max(0, transform.size(*shape[split:])) if math.prod(shape) else 0


def _members(kind: str, arguments: Sequence[Any], value: Array) -> Iterator[tuple[tuple[Value, ...], Value, list]]:
    """Loop over the leading dimensions: their indices, how many members came before, and the member's arguments."""
    transform = CONSTRAINTS[kind]
    split = value.rank - transform.rank
    for argument in arguments:
        if shape := shape_of(argument):
            message = "a bound, offset or multiplier must have the size of its variable"
            require_same_shape(shape, value.shape[-len(shape) :], message, ("it", "the variable"))
    for indices in each(value.shape[:split]):
        _require_shape(kind, value.shape[split:])
        position = staged(0)
        for index, size in zip(indices, value.shape, strict=False):
            position = position * size + index
        yield indices, position, [a.at(*indices[split - a.rank :]) if isinstance(a, Array) else a for a in arguments]


def _require_shape(kind: str, shape: Sequence[Value]) -> None:
    subject = Subject(f"a {kind}", "")
    for size in shape:
        subject.demand_size(size >= CONSTRAINTS[kind].least_size, "not be empty", shape)
    if kind in SQUARE:
        subject.demand_size(shape[0] == shape[1], "be square", shape)
    elif kind == "cholesky_factor_cov":
        subject.demand_size(shape[0] >= shape[1], "have at least as many rows as columns", shape)


def _coordinates(transform: Transform, free: Stored, position: Value, member: Array) -> Stored:
    size = staged(transform.size(*member.shape))
    return Stored(free.buffer, (size,), REAL, free.offset + position * size * free.strides[0], free.strides)


def constrain(kind: str, arguments: Sequence[Any], free: Stored, result: Stored, add_jacobian: Add) -> None:
    """Fill `result` from its coordinates, and hand each term of the log Jacobian to `add_jacobian`."""
    transform = CONSTRAINTS[kind]
    for indices, position, given in _members(kind, arguments, result):
        member = result.part(*indices)
        if transform.rank:
            transform.constrain(_coordinates(transform, free, position, member), member, add_jacobian)
        else:
            member.assign(transform.constrain(free[position], add_jacobian, *given))


def unconstrain(kind: str, arguments: Sequence[Any], value: Array, free: Stored) -> None:
    """Fill `free` from a value that satisfies the constraint."""
    transform = CONSTRAINTS[kind]
    for indices, position, given in _members(kind, arguments, value):
        member = value.part(*indices)
        if transform.rank:
            transform.unconstrain(member, _coordinates(transform, free, position, member))
        else:
            free[position] = transform.unconstrain(member.at(), *given)


def check(kind: str, arguments: Sequence[Any], value: Array, name: str) -> None:
    """Reject the point unless the value satisfies the constraint."""
    transform = CONSTRAINTS[kind]
    for indices, _, given in _members(kind, arguments, value):
        member = value.part(*indices)
        transform.check(Subject(name, name, indices=indices), member if transform.rank else member.at(), *given)
