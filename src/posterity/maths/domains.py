"""What arguments and constrained variables must satisfy, and the words for it when they do not.

A domain is a function of a `Subject` and its operand. It makes its demands, and gives the operand as formulas want it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from posterity.errors import Span
from posterity.ir.kernel.algebra import TRUE
from posterity.ir.kernel.arrays import Array, Stored
from posterity.ir.kernel.code import BUILDER, POSITION, REAL, Scalar, Value, is_read_only
from posterity.ir.kernel.faults import element_text, require, shape_text
from posterity.ir.kernel.staging import Cell, each, floor, frozen, is_finite, maximum, select, to_real, total

# How far a sum, a length or a symmetry may be off. It is Stan's.
TOLERANCE = 1e-8


@dataclass
class Subject:
    """An operand under inspection. A demand that fails rejects the point or, unless `rejects`, makes `valid` false."""

    heading: str  # Its role, as in "the scale of cauchy".
    text: str  # What the user wrote.
    span: Span | None = None
    indices: tuple[Value, ...] = ()  # Its place in a batch.
    rejects: bool = True
    trusting: bool = False  # Skip the demands whose failure would spoil the density anyway.
    reused: bool = False  # A whole batch shares it, so work done on it now is repaid.
    valid: Value = TRUE

    def name(self, *indices: Scalar) -> list[Any]:
        full = (*self.indices, *indices)
        is_number = self.text.lstrip("-")[:1].isdigit() and " " not in self.text
        return ["it"] if (is_number or not self.text) and not full else element_text(self.text or "it", full)

    def shown(self, number: Any, *indices: Scalar) -> list[Any]:
        return [*self.name(*indices), " is ", number]

    def demand(self, condition: Value, wording: str, *cause: Any) -> None:
        if self.rejects:
            require(condition, f"{self.heading} must {wording}", *cause, span=self.span)
        else:
            self.valid = self.valid & condition

    def demand_each(self, shape: Sequence[Scalar], wording: str, test: Callable[..., tuple[Value, list[Any]]]) -> None:
        """`test(*indices)` gives the condition and the cause."""
        failures = Cell(0) if shape and not self.rejects else None
        for indices in each(shape):
            condition, cause = test(*indices)
            if failures is None:
                self.demand(condition, wording, *cause)
            else:
                failures.add(select(condition, 0, 1))
        if failures is not None:
            self.valid = self.valid & (failures.value == 0)

    def demand_size(self, condition: Value, wording: str, shape: Sequence[Scalar]) -> None:
        cause = (*self.name(), " has size ", *shape_text(shape))
        require(condition, f"{self.heading} must {wording}", *cause, span=self.span, fatal=True)


Domain = Callable[[Subject, Any], Any]


def is_whole(x: Value) -> Value:
    return (x == floor(x)) & is_finite(x) if x.type == REAL else TRUE


@dataclass(frozen=True)
class Elementwise:
    """A condition on a scalar, or on every element of an array. Only integers keep their type."""

    wording: str
    holds: Callable[[Value], Value]
    integer: bool = False
    implied: bool = False  # Where it fails, the formulas give NaN or minus infinity by themselves.

    def __call__(self, subject: Subject, operand: Any) -> Any:
        if isinstance(operand, Array):
            array = (operand if self.integer or operand.type == REAL else operand.map(to_real, REAL)).stored()
            if self._is_needed(subject, array.buffer):
                subject.demand_each(array.shape, self.wording, lambda *at: self._test(subject, array.at(*at), at))
            return array
        number = operand if self.integer else to_real(operand)
        if self._is_needed(subject, number):
            condition, cause = self._test(subject, number, ())
            subject.demand(condition, self.wording, *cause)
        return number

    def _is_needed(self, subject: Subject, source: Value) -> bool:
        """A check on data is made only once, and names the fault before sampling starts."""
        source = source.args[0] if source.code == "load" else source
        is_data = source.code == "constant" or (is_read_only(source) and source.detail is not POSITION)
        return is_data or not (self.implied and subject.trusting)

    def _test(self, subject: Subject, number: Value, indices: tuple[Value, ...]) -> tuple[Value, list[Any]]:
        condition = self.holds(number) & is_whole(number) if self.integer else self.holds(number)
        return condition, subject.shown(number, *indices)


_ABOVE_ZERO = Elementwise("be positive", lambda x: x > 0)
_NOT_BELOW_ZERO = Elementwise("not be negative", lambda x: x >= 0)
_BELOW_INFINITY = Elementwise("be finite", lambda x: x < math.inf)

NUMBER = Elementwise("be a number", lambda x: x == x, implied=True)
FINITE = Elementwise("be finite", is_finite, implied=True)
CHECKED_FINITE = Elementwise("be finite", is_finite)
LOGARITHM = Elementwise("be a number below infinity", lambda x: x < math.inf, implied=True)
PROBABILITY = Elementwise("be between 0 and 1", lambda x: (x >= 0) & (x <= 1))
PROPER_FRACTION = Elementwise("be strictly between 0 and 1", lambda x: (x > 0) & (x < 1))
WHOLE = Elementwise("be a whole number", lambda x: TRUE, integer=True)
COUNT = Elementwise("be a whole number that is not negative", lambda x: x >= 0, integer=True)


def positive(subject: Subject, operand: Any) -> Any:
    return _BELOW_INFINITY(subject, _ABOVE_ZERO(subject, operand))


def not_negative(subject: Subject, operand: Any) -> Any:
    return _BELOW_INFINITY(subject, _NOT_BELOW_ZERO(subject, operand))


def _demand_total(subject: Subject, amount: Value, wanted: float, what: str) -> None:
    close = abs(frozen(amount) - wanted) <= TOLERANCE
    subject.demand(close, f"have {what} {wanted:g}", *subject.name(), f" has {what} ", amount)


def simplex(subject: Subject, vector: Array) -> Stored:
    vector = _NOT_BELOW_ZERO(subject, vector)
    _demand_total(subject, total(vector.shape[0], vector.at), 1, "the sum")
    return vector.stored()


def unit_vector(subject: Subject, vector: Array) -> Array:
    _demand_total(subject, total(vector.shape[0], lambda k: vector[k] ** 2), 1, "the squared length")
    return vector


def sum_to_zero(subject: Subject, vector: Array) -> Array:
    _demand_total(subject, total(vector.shape[0], vector.at), 0, "the sum")
    return vector


def line_sums(subject: Subject, lines: Array, line: str, wanted: float, what: str = "the sum") -> None:
    """Each row of `lines` adds up to `wanted`. To the user it is a `line`: a row or a column."""

    def test(i: Value) -> tuple[Value, list[Any]]:
        amount = frozen(total(lines.shape[1], lambda j: lines[i, j]))
        return abs(amount - wanted) <= TOLERANCE, [f"{line} ", i + 1, " of ", *subject.name(), " has ", amount]

    subject.demand_each(lines.shape[:1], f"have {what} {wanted:g} in each {line}", test)


def row_stochastic(subject: Subject, matrix: Array) -> Stored:
    matrix = _NOT_BELOW_ZERO(subject, matrix)
    line_sums(subject, matrix, "row", 1)
    return matrix.stored()


def column_stochastic(subject: Subject, matrix: Array) -> Stored:
    matrix = _NOT_BELOW_ZERO(subject, matrix)
    line_sums(subject, matrix.T, "column", 1)
    return matrix.stored()


def ordered(subject: Subject, vector: Array) -> Stored:
    x = Elementwise(NUMBER.wording, NUMBER.holds)(subject, vector)

    def test(k: Value) -> tuple[Value, list[Any]]:
        return x[k] < x[k + 1], [*subject.shown(x[k], k), " and ", *subject.shown(x[k + 1], k + 1)]

    subject.demand_each((maximum(x.shape[0] - 1, 0),), "rise strictly", test)
    return x


def positive_ordered(subject: Subject, vector: Array) -> Stored:
    return ordered(subject, _NOT_BELOW_ZERO(subject, vector))


def _demand_diagonal(subject: Subject, matrix: Array, wording: str, holds: Callable[[Value], Value]) -> None:
    subject.demand_each(matrix.shape[1:], wording, lambda j: (holds(matrix[j, j]), subject.shown(matrix[j, j], j, j)))


def symmetric(subject: Subject, matrix: Array) -> Stored:
    """The tolerance grows with the entries, so that an inverse in small units still passes."""
    subject.demand_size(matrix.shape[0] == matrix.shape[1], "be square", matrix.shape)
    a = CHECKED_FINITE(subject, matrix)

    def test(i: Value, j: Value) -> tuple[Value, list[Any]]:
        close = abs(a[i, j] - a[j, i]) <= TOLERANCE * maximum(1.0, 0.5 * (abs(a[i, i]) + abs(a[j, j])))
        return close, [*subject.shown(a[i, j], i, j), " but ", *subject.shown(a[j, i], j, i)]

    subject.demand_each(a.shape, "be symmetric", test)
    return a


def _harmless(subject: Subject, matrix: Stored) -> Stored:
    """The identity in place of an invalid matrix, whose NaNs would get through hand-written adjoints."""
    if subject.rejects:
        return matrix
    return Array(matrix.shape, lambda i, j: select(subject.valid, matrix[i, j], to_real(i == j))).copy()


def positive_definite(subject: Subject, matrix: Array) -> Stored:
    """It returns the lower Cholesky factor."""
    from posterity.maths.functions import factorisations

    a = symmetric(subject, matrix)
    _demand_diagonal(subject, a, "be positive definite", lambda x: x > 0)
    on_trial = not subject.rejects and BUILDER.get().differentiates
    factor = factorisations.cholesky_factor(a.map(frozen) if on_trial else a)

    def test(j: Value) -> tuple[Value, list[Any]]:
        return factor[j, j] > 0, ["the first ", j + 1, " rows and columns of ", *subject.name(), " are not"]

    subject.demand_each(a.shape[:1], "be positive definite", test)
    return factorisations.cholesky_factor(_harmless(subject, a)) if on_trial else factor


def correlation(subject: Subject, matrix: Array) -> Stored:
    """It returns the lower Cholesky factor."""
    matrix = matrix.stored()
    factor = positive_definite(subject, matrix)
    _demand_diagonal(subject, matrix, "have ones on its diagonal", lambda x: abs(x - 1) <= TOLERANCE)
    return factor


def cholesky_factor(subject: Subject, matrix: Array) -> Stored:
    subject.demand_size(matrix.shape[0] >= matrix.shape[1], "have at least as many rows as columns", matrix.shape)
    a = CHECKED_FINITE(subject, matrix)
    wording = "be lower triangular, as a Cholesky factor is"
    subject.demand_each(a.shape, wording, lambda i, j: ((j <= i) | (a[i, j] == 0), subject.shown(a[i, j], i, j)))
    _demand_diagonal(subject, a, "have a positive diagonal", lambda x: x > 0)
    return _harmless(subject, a)


def correlation_factor(subject: Subject, matrix: Array) -> Stored:
    subject.demand_size(matrix.shape[0] == matrix.shape[1], "be square", matrix.shape)
    factor = cholesky_factor(subject, matrix)
    line_sums(subject, factor.map(lambda x: x * x), "row", 1, "the squared length")
    return factor
