"""Checks in a kernel, and the messages that go with them.

A kernel is built twice. The fast one only returns a status; the one that explains is built when that status is bad.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from posterity.errors import Span
from posterity.ir.kernel.algebra import FALSE, TRUE
from posterity.ir.kernel.arrays import Array
from posterity.ir.kernel.code import BUILDER, Scalar, staged
from posterity.ir.kernel.complex_numbers import Complex
from posterity.ir.kernel.staging import loop, to_int, truth, when


@dataclass(frozen=True)
class Heading:
    """Starts a message. The pieces that follow are its cause or, if `message` is empty, the message itself."""

    message: str
    span: Span | None = None
    fix: str | None = None


def say(*parts: Any) -> None:
    """Hand texts, headings, scalars and arrays to Python when the kernel runs."""
    builder = BUILDER.get()
    for part in parts:
        if isinstance(part, str | Heading):
            builder.emit("say", detail=part)
        elif isinstance(part, Complex):
            say("(", part.real, ",", part.imaginary, ")")
        elif isinstance(part, Array):
            say("[")
            for index in loop(part.shape[0]):
                with when(index > 0):
                    say(",")
                say(part[index])
            say("]")
        else:
            value = staged(part)
            builder.emit("say", (to_int(value) if value.type == "bool" else value,))


def require(
    condition: Scalar,
    message: str,
    *cause: Any,
    fatal: bool = False,
    span: Span | None = None,
    fix: str | None = None,
) -> None:
    """Unless the condition holds, the point has zero density or, if `fatal`, the run ends.

    A wrong size or index is fatal; a value outside its domain is not. `cause` is as for `say`.
    """
    builder, condition = BUILDER.get(), truth(condition)
    if not builder.explains or (builder.on_rejection and not fatal):
        builder.check(condition, fatal)
    elif condition is not TRUE:
        with when(~condition):
            say(Heading(message, span or builder.span, fix), *cause)
            for position, (name, counter) in enumerate(pair for pair in builder.counters if pair[0] and message):
                say(" and " if position else ", when " if cause else "when ", f"{name} is ", counter)
            builder.emit("check", (FALSE,), detail=fatal)


def shape_text(shape: Sequence[Scalar]) -> list[Any]:
    """Pieces of a message, as in `3 by 4`."""
    return [piece for size in shape for piece in (" by ", size)][1:] or ["a scalar"]


def element_text(name: str, indices: Sequence[Scalar]) -> list[Any]:
    """Pieces of a message, as in `sigma[3,1]`, for indices that count from 0."""
    if not indices:
        return [name]
    numbers = [piece for index in indices for piece in (",", staged(index) + 1)][1:]
    if name.replace(".", "_").isidentifier():
        return [f"{name}[", *numbers, "]"]
    return ["element ", *numbers, f" of {name}"]


def require_same_shape(
    first: Sequence[Scalar],
    second: Sequence[Scalar],
    message: str,
    names: tuple[str, str] = ("one", "the other"),
    unless: Scalar = False,
) -> None:
    same = staged(len(first) == len(second))
    for a, b in zip(first, second, strict=False):
        same = same & (staged(a) == b)
    sizes = (f"{names[0]} has size ", *shape_text(first), f" and {names[1]} has size ", *shape_text(second))
    require(same | unless, message, *sizes, fatal=True)
