"""The type and shape of a call's result, found without compiling: the entry runs on a kernel that is thrown away."""

from dataclasses import dataclass
from typing import Any

from posterity.errors import ModelError
from posterity.ir.kernel.algebra import FALSE
from posterity.ir.kernel.arrays import Array, shape_of
from posterity.ir.kernel.builder import Builder
from posterity.ir.kernel.code import INT, REAL, Value, staged
from posterity.ir.kernel.complex_numbers import COMPLEX, Complex
from posterity.ir.kernel.faults import Heading
from posterity.ir.nodes import Type
from posterity.maths.functions import FUNCTIONS
from posterity.maths.functions.operands import common_type


@dataclass(frozen=True)
class Sized:
    """An element type and a shape, in which None is a size that is not known."""

    element: Any
    shape: tuple[int | None, ...] = ()

    @property
    def type(self) -> Type:
        return Type(self.element, len(self.shape))


def _placeholder(builder: Builder, argument: Sized | float) -> Any:
    if not isinstance(argument, Sized):
        return staged(argument)

    def unknown(type: str) -> Any:
        return Complex(unknown(REAL), unknown(REAL)) if type == COMPLEX else builder.emit("parameter", (), type)

    if not argument.shape:
        return unknown(argument.element)
    shape = [unknown(INT) if size is None else int(size) for size in argument.shape]
    return Array(shape, lambda *_: unknown(argument.element), argument.element)


def _raise_certain_fault(builder: Builder) -> None:
    """A check that is known to fail leaves its message at the top of the kernel."""
    message, cause = "", ""
    for op in builder.root.ops:
        if op.code == "say" and isinstance(op.detail, Heading):
            message, cause = op.detail.message, ""
        elif op.code == "say":
            cause += (
                op.detail if not op.args else "unknown" if op.args[0].constant is None else str(op.args[0].constant)
            )
        elif op.code == "check" and op.args[0] is FALSE and op.detail:
            raise ModelError(message, cause=cause or None)


def _sized(operand: Value | Complex | Array) -> Sized:
    return Sized(common_type(operand), tuple(size.constant for size in shape_of(operand)))


def describe(name: str, *arguments: Sized | float) -> Any:
    """A `Sized`, or a tuple of them. A number stands for itself. Sizes that are sure to clash raise `ModelError`."""
    with Builder(explains=True) as builder:
        result = FUNCTIONS[name](*(_placeholder(builder, argument) for argument in arguments))
        _raise_certain_fault(builder)
        return tuple(map(_sized, result)) if isinstance(result, tuple) else _sized(result)
