"""Numbers that carry a derivative, and the series and continued fractions that are summed with them.

A loop that runs until it converges must wait for the derivative too: a continued fraction may end after a few terms at
a whole-numbered shape, while its derivative by that shape goes on.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from posterity.ir.kernel.calls import Routine
from posterity.ir.kernel.code import Scalar, Value, staged
from posterity.ir.kernel.staging import Cell, choose, repeat_while, select, to_real

TOLERANCE = 4e-16

# A sum that has not converged by then is NaN. This is enough for shapes up to about 1e12.
MOST_TERMS = 10_000_000


def _scaled(slope: Value, factor: Scalar) -> Value:
    return slope if slope.constant == 0 else slope * factor


class Dual:
    """A value and its derivative in one direction. A slope of constant zero costs nothing."""

    def __init__(self, value: Scalar, slope: Scalar = 0.0):
        self.value, self.slope = to_real(value), to_real(slope)

    def __add__(self, other: Number) -> Dual:
        other = dual(other)
        return Dual(self.value + other.value, self.slope + other.slope)

    def __neg__(self) -> Dual:
        return Dual(-self.value, -self.slope)

    def __sub__(self, other: Number) -> Dual:
        return self + -dual(other)

    def __rsub__(self, other: Number) -> Dual:
        return -self + other

    def __mul__(self, other: Number) -> Dual:
        other = dual(other)
        return Dual(self.value * other.value, _scaled(self.slope, other.value) + _scaled(other.slope, self.value))

    def __truediv__(self, other: Number) -> Dual:
        other = dual(other)
        quotient = self.value / other.value
        return Dual(quotient, _scaled(self.slope - _scaled(other.slope, quotient), 1 / other.value))

    def __rtruediv__(self, other: Number) -> Dual:
        return dual(other) / self

    __radd__ = __add__
    __rmul__ = __mul__


Number = Dual | Value | float | int


def dual(number: Number) -> Dual:
    return number if isinstance(number, Dual) else Dual(number)


def through(function: Routine, *numbers: Number) -> Dual:
    """A routine's result, with its slope by the chain rule."""
    assert function.partials
    arguments = [dual(number) for number in numbers]
    values = [argument.value for argument in arguments]
    result, slope = function(*values), staged(0.0)
    for argument, partial in zip(arguments, function.partials(*values, result), strict=True):
        assert partial is not None
        slope = slope + _scaled(argument.slope, partial)
    return Dual(result, slope)


def either(condition: Value, if_true: Number, if_false: Number) -> Dual:
    a, b = dual(if_true), dual(if_false)
    return Dual(select(condition, a.value, b.value), select(condition, a.slope, b.slope))


class Direction:
    """What one routine wants of a formula in duals: its value, or its slope by one argument."""

    def __init__(self, position: int | None):
        self.position = position

    def seeded(self, *arguments: Value) -> list[Dual]:
        return [Dual(argument, float(index == self.position)) for index, argument in enumerate(arguments)]

    def wanted(self, number: Dual) -> Value:
        return number.value if self.position is None else number.slope

    def choose(self, condition: Value, if_true: Callable[[], Dual], if_false: Callable[[], Dual]) -> Value:
        return choose(condition, lambda: self.wanted(if_true()), lambda: self.wanted(if_false()))

    def series(self, ratio: Callable[[Value], Dual]) -> Dual:
        """ratio(1) + ratio(1) ratio(2) + ..., whose terms must shrink once they are negligible."""
        term, result = self._cell(1.0), self._cell(0.0)

        def step(n: Value) -> Value:
            latest = term.get() * ratio(n)
            so_far = result.get() + latest
            term.set(latest)
            result.set(so_far)
            matters = abs(latest.value) > TOLERANCE / 4 * abs(so_far.value)
            return matters | (abs(latest.slope) > TOLERANCE / 4 * abs(so_far.slope))

        return either(_converges(step), result.get(), math.nan)

    def continued_fraction(self, first: Dual, terms: Callable[[Value], tuple[Dual, Dual]]) -> Dual:
        """first + a1 / (b1 + a2 / (b2 + ...)) by Lentz's method, where `terms(n)` is (an, bn)."""
        result, upper, lower = self._cell(first), self._cell(first), self._cell(0.0)

        def step(n: Value) -> Value:
            a, b = terms(n)
            above, below = b + a / upper.get(), 1 / (b + a * lower.get())
            change = above * below
            so_far = result.get() * change
            for cell, number in ((upper, above), (lower, below), (result, so_far)):
                cell.set(number)
            slope_scale = abs(so_far.slope / so_far.value) + abs(above.slope / above.value)
            return (abs(change.value - 1) > TOLERANCE) | (abs(change.slope) > 8 * TOLERANCE * slope_scale)

        return either(_converges(step), result.get(), math.nan)

    def _cell(self, initial: Number) -> _DualCell:
        return _DualCell(dual(initial), self.position is not None)


class _DualCell:
    def __init__(self, initial: Dual, has_slope: bool):
        self.cells = [Cell(initial.value), Cell(initial.slope)] if has_slope else [Cell(initial.value)]

    def get(self) -> Dual:
        return Dual(*(cell.value for cell in self.cells))

    def set(self, number: Dual) -> None:
        for cell, part in zip(self.cells, (number.value, number.slope), strict=False):
            cell.set(part)


def _converges(step: Callable[[Value], Value]) -> Value:
    """Run `step(1)`, `step(2)`, ... while it returns true, as it must not on NaN."""
    count, going = Cell(1.0), Cell(True)
    with repeat_while(lambda: going.value & (count.value < MOST_TERMS)):
        going.set(step(count.value))
        count.set(count.value + 1)
    return ~going.value
