"""Storage for a program's variables, and for a result that one of several branches gives."""

import struct
from collections.abc import Sequence
from typing import Any

from posterity.ir.kernel.algebra import ONE, ZERO
from posterity.ir.kernel.arrays import Array, Operand, Stored, as_element, empty, product, shape_of, words
from posterity.ir.kernel.code import BUILDER, INT, REAL, Value
from posterity.ir.kernel.complex_numbers import Complex
from posterity.ir.kernel.faults import element_text, require, say, shape_text
from posterity.ir.kernel.staging import Cell, bits, to_real, when
from posterity.ir.nodes import Type
from posterity.runtime.transcript import END_OF_REMARK, START_OF_REMARK

# As in Stan, a NaN and the least 32-bit int. The NaN's own bits tell it from one that was computed.
UNASSIGNED_BITS = 0x7FF8_0000_0000_0BAD
UNASSIGNED_REAL = struct.unpack("d", struct.pack("q", UNASSIGNED_BITS))[0]
UNASSIGNED_INT = -(1 << 31)
MOST_ELEMENTS = 1 << 34


def as_type(operand: Any, element: str) -> Operand:
    if not isinstance(operand, Array):
        return as_element(operand, element)
    return operand if operand.type == element else operand.map(lambda x: x, element)


def as_array(operand: Operand) -> Array:
    """A scalar becomes an array of rank 0."""
    return (
        operand
        if isinstance(operand, Array)
        else Array((), lambda: operand, INT if operand.type == "bool" else operand.type)
    )


def as_operand(array: Operand) -> Operand:
    return array.at() if isinstance(array, Array) and array.rank == 0 else array


def allocate(name: str, shape: Sequence[Value], element: str) -> Stored:
    valid = product([ONE, *map(to_real, shape)]) <= MOST_ELEMENTS
    for size in shape:
        valid = valid & (size >= 0) & (size <= MOST_ELEMENTS)
    message = f"the size of {name} is negative or too large"
    require(valid, message, "it is ", *shape_text(shape), fatal=True)
    return empty([ZERO if size.high < 0 else size for size in shape], element)


def mark_unassigned(variable: Stored) -> None:
    fill = {INT: UNASSIGNED_INT, REAL: UNASSIGNED_REAL}.get(variable.type)
    variable.assign(Complex(UNASSIGNED_REAL, UNASSIGNED_REAL) if fill is None else fill)


def watched(variable: Stored, name: str) -> Array:
    """The same elements, with a remark on reading one that was never assigned."""

    def element(*indices: Value) -> Any:
        value = variable.at(*indices)
        number = value.real if isinstance(value, Complex) else value
        with when(number == UNASSIGNED_INT if variable.type == INT else bits(number) == UNASSIGNED_BITS):
            say(START_OF_REMARK, *element_text(name, indices), " is read, but was never assigned", END_OF_REMARK)
        return value

    return Array(variable.shape, element, variable.type)


class Outcome:
    """A result that is set in one of several branches and read after them."""

    def __init__(self, type: Type):
        self.type = type
        self.shapes: list[tuple[Value, ...]] = []
        if type.rank == 0:
            self.scalar = empty((), type.element)
            self.scalar.assign(0)
        else:
            self.sizes = [Cell(0) for _ in range(type.rank)]
            self.words = Cell(0)
            self.buffer = BUILDER.get().emit("late_array", (self.words.buffer,), INT if type.element == INT else REAL)

    def set(self, operand: Operand) -> None:
        if self.type.rank == 0:
            self.scalar.assign(operand)
            return
        shape = shape_of(operand)
        self.shapes.append(shape)
        for cell, size in zip(self.sizes, shape, strict=True):
            cell.set(size)
        self.words.set(words(shape, self.type.element))
        BUILDER.get().emit("reserve", (self.buffer, words(shape, self.type.element)))
        Stored(self.buffer, shape, self.type.element).assign(operand)

    def get(self) -> Operand:
        if self.type.rank == 0:
            return self.scalar.at()
        known = {tuple(size.constant for size in shape) for shape in self.shapes}
        if len(known) == 1 and None not in known.pop():
            self.buffer.code, self.buffer.args = "array", (words(self.shapes[0], self.type.element),)
            return Stored(self.buffer, self.shapes[0], self.type.element)
        return Stored(self.buffer, [cell.value for cell in self.sizes], self.type.element)
