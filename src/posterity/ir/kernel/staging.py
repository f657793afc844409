"""Control flow, cells and scalar functions for Python that builds a kernel.

The body of `for i in loop(n)` or `with when(c)` runs once, now, and records what the kernel will do. So a Python name
that is bound inside must not be read after it: carry values out in a `Cell` or an array. Do not `break` or `return`.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from posterity.ir.kernel.algebra import ONE, ZERO, converted
from posterity.ir.kernel.code import BOOL, BUILDER, DENSITY, INT, PURE, REAL, Scalar, Value, apply, staged

# The most operations that are worth computing in vain, to do without a branch.
MOST_SPECULATED = 8


def loop(count: Scalar) -> Iterator[Value]:
    """Count from 0 to `count - 1`."""
    count = staged(count)
    if count is ONE:
        yield ZERO
    elif count.high > 0:
        builder = BUILDER.get()
        yield builder.open("for", count).counter
        builder.attach("for", (count,), builder.close())


def loop_between(start: Scalar, stop: Scalar) -> Iterator[Value]:
    """Count from `start` to `stop - 1`."""
    for step in loop(staged(stop) - start):
        yield step + start


def loop_down(count: Scalar) -> Iterator[Value]:
    """Count from `count - 1` to 0."""
    for step in loop(count):
        yield staged(count) - 1 - step


def each(shape: Sequence[Scalar]) -> Iterator[tuple[Value, ...]]:
    """Nested loops over every index of a shape, last index fastest."""
    if not shape:
        yield ()
        return
    for first in loop(shape[0]):
        for rest in each(shape[1:]):
            yield (first, *rest)


@contextmanager
def when(condition: Scalar) -> Iterator[None]:
    """For the other branch, follow it with `when(~condition)`."""
    condition = truth(condition)
    if condition.constant:
        yield
        return
    builder = BUILDER.get()
    builder.open("if")
    yield
    block = builder.close()
    if condition.constant is None:
        builder.attach("if", (condition,), block)


@contextmanager
def repeat_while(condition: Callable[[], Scalar]) -> Iterator[None]:
    builder = BUILDER.get()
    builder.open("repeat")
    again = truth(condition())
    with when(again):
        yield
    builder.emit("again", (again,))
    builder.attach("repeat", (), builder.close())


def new_buffer(size: Scalar, type: str) -> Value:
    return BUILDER.get().emit("array", (staged(size),), type)


def density_buffer() -> Value:
    """The one-element buffer that a kernel hands back as its log density. It is only ever added to."""
    return BUILDER.get().shared_buffer("input", ONE, REAL, DENSITY)


def add_to_density(term: Scalar) -> None:
    BUILDER.get().write("add_to", density_buffer(), ZERO, staged(term))


class Cell:
    """A mutable scalar. It keeps the type of its first value, so start a real one at `0.0`."""

    def __init__(self, initial: Scalar):
        self.buffer = new_buffer(ONE, staged(initial).type)
        self.set(initial)

    @property
    def value(self) -> Value:
        return BUILDER.get().load(self.buffer, ZERO)

    def set(self, value: Scalar) -> None:
        self._write("store", staged(value))

    def add(self, term: Scalar) -> None:
        """Unlike `set(value + term)`, this may be reordered, so a loop around it can run in vector lanes."""
        self._write("add_to", staged(term))

    def _write(self, code: str, value: Value) -> None:
        if value.type == REAL and self.buffer.type != REAL:
            raise TypeError("a real does not fit in an int cell")
        BUILDER.get().write(code, self.buffer, ZERO, value)


def total(count: Scalar, term: Callable[[Value], Scalar], zero: Scalar = 0.0) -> Value:
    """The sum of `term(i)` for `i` below `count`."""
    result = Cell(zero)
    for index in loop(count):
        result.add(term(index))
    return result.value


def choose(condition: Scalar, if_true: Callable[[], Scalar], if_false: Callable[[], Scalar]) -> Value:
    """Like `select`, but the side that is not chosen has no effect and next to no cost."""
    condition = truth(condition)
    if condition.constant is not None:
        return staged(if_true() if condition.constant else if_false())
    builder = BUILDER.get()
    result = new_buffer(ONE, REAL)
    blocks, values = [], []
    for side in (if_true, if_false):
        builder.open("if")
        values.append(staged(side()))
        blocks.append(builder.close())
    ops = blocks[0].ops + blocks[1].ops
    if len(ops) <= MOST_SPECULATED and all(op.code in PURE and op.code != "call" for op in ops):
        for block in blocks:
            builder.splice(block)
        return select(condition, *values)
    result.type = next(type for type in (REAL, INT, BOOL) if any(value.type == type for value in values))
    builder.write("store", result, ZERO, ZERO)
    for block, value, taken in zip(blocks, values, (condition, ~condition), strict=True):
        builder.reopen(block)
        builder.write("store", result, ZERO, value)
        builder.attach("if", (taken,), builder.close())
    return builder.load(result, ZERO)


def select(condition: Scalar, if_true: Scalar, if_false: Scalar) -> Value:
    """The side that is not chosen may be NaN or infinite: it does not spoil the gradient."""
    return apply("select", condition, if_true, if_false)


def minimum(a: Scalar, b: Scalar) -> Value:
    """`b` if either is NaN."""
    return select(staged(a) < b, a, b)


def maximum(a: Scalar, b: Scalar) -> Value:
    """`b` if either is NaN."""
    return select(staged(b) < a, a, b)


def truth(value: Scalar) -> Value:
    return converted(staged(value), BOOL)


def to_real(value: Scalar) -> Value:
    return converted(staged(value), REAL)


def to_int(value: Scalar) -> Value:
    """Towards zero; NaN gives 0, and what is too large gives the largest int."""
    return converted(staged(value), INT)


def is_nan(value: Scalar) -> Value:
    return staged(value) != value


def is_finite(value: Scalar) -> Value:
    value = staged(value)
    return abs(value) < math.inf if value.type == REAL else staged(True)


def frozen(value: Scalar) -> Value:
    """The same number, with no derivative."""
    return apply("frozen", value)


def _operation(code: str) -> Callable[..., Value]:
    def operation(*arguments: Any) -> Value:
        return apply(code, *arguments)

    return operation


sqrt = _operation("sqrt")
fma = _operation("fma")
copysign = _operation("copysign")
floor = _operation("floor")
ceil = _operation("ceil")
trunc = _operation("trunc")
round_half_away = _operation("round")
bits = _operation("bits")
from_bits = _operation("from_bits")
shift_left = _operation("shift_left")
shift_right = _operation("shift_right")
