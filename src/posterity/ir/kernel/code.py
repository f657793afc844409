"""The operations of a kernel.

A kernel is a tree of blocks. Each operation is also its own result, which is never reassigned and is visible to the
rest of its block and to the blocks inside. All mutable state is in buffers, and no two buffers overlap.

| Operation    | Arguments            | Meaning                                                              |
|--------------|----------------------|----------------------------------------------------------------------|
| constant     |                      | `detail`                                                             |
| `PURE` ones  | scalars              | total functions: they never fault, so they may be moved or repeated  |
| parameter    |                      | argument number `detail` of a routine                                |
| input        | size                 | a buffer that the caller owns; `detail` is its `Input`               |
| table        | size                 | a read-only buffer of the numbers in `detail`                        |
| array        | size                 | a new buffer that lives to the end of its block                      |
| late_array   | size cell            | the same, but with no memory until a `reserve` in a block inside     |
| reserve      | buffer, size         |                                                                      |
| load         | buffer, index        |                                                                      |
| store, add_to| buffer, index, value | the `add_to`s of a buffer may run in any order                       |
| for          | count                | runs its block with `block.counter` from 0                           |
| if           | condition            |                                                                      |
| repeat       |                      | runs its block until the `again` that ends it has a false argument   |
| check        | condition            | if false, ends the kernel with a fault (`detail`) or a rejection     |
| native       | see `Native`         | calls outside code                                                   |
| say          | a scalar, or none    | hands it, or else `detail`, to Python as a piece of a message        |
| custom       |                      | runs its first block; the second is its hand-written reverse sweep   |
| shadow       | buffer               | in such a second block: the buffer of the adjoints                   |
| active       | buffer               | in such a second block: whether anything reads those adjoints        |
| push, pop    | value / none         | the tape; `push_array` and `pop_array` take a buffer and its size    |
"""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from posterity.ir.kernel.builder import Builder

REAL, INT, BOOL = "real", "int", "bool"

PURE = frozenset({
    "add", "subtract", "multiply", "divide", "negate", "quotient", "remainder", "fma", "sqrt", "abs", "copysign",
    "floor", "ceil", "trunc", "round", "less", "less_equal", "equal", "not_equal", "and", "or", "not", "select",
    "to_real", "to_int", "bits", "from_bits", "shift_left", "shift_right", "frozen", "call",
})  # fmt: skip
BUFFERS = frozenset({"input", "table", "array", "late_array", "shadow"})
LOOPS = frozenset({"for", "repeat"})

BUILDER: ContextVar[Builder] = ContextVar("builder")


def apply(code: str, *arguments: Scalar) -> Value:
    return BUILDER.get().apply(code, *arguments)


class Value:
    """An operation and its result. Python's operators build more of them: `/` is always real, `//` and `%` round
    towards zero, and `&`, `|` and `~` are logical. `low` and `high` bound an int."""

    __slots__ = ("args", "block", "blocks", "code", "detail", "high", "low", "type")
    __array_ufunc__ = None

    def __init__(self, code: str, args: tuple[Value, ...], type: str, detail: Any = None):
        self.code = code
        self.args = args
        self.type = type
        self.detail = detail
        self.block: Block = OUTERMOST
        self.blocks: tuple[Block, ...] = ()
        self.low: float = -math.inf
        self.high: float = math.inf

    @property
    def constant(self) -> Any:
        """The number, if it is known while compiling, and otherwise None."""
        return self.detail if self.code == "constant" else None

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value is not known yet: use `when` or `select`, or test `.constant`")

    def __repr__(self) -> str:
        return f"<{self.code} {self.type} {'' if self.detail is None else self.detail}>"

    __hash__ = object.__hash__

    def __add__(self, other: Scalar) -> Value:
        return _binary("add", self, other)

    def __radd__(self, other: Scalar) -> Value:
        return _binary("add", other, self)

    def __sub__(self, other: Scalar) -> Value:
        return _binary("subtract", self, other)

    def __rsub__(self, other: Scalar) -> Value:
        return _binary("subtract", other, self)

    def __mul__(self, other: Scalar) -> Value:
        return _binary("multiply", self, other)

    def __rmul__(self, other: Scalar) -> Value:
        return _binary("multiply", other, self)

    def __truediv__(self, other: Scalar) -> Value:
        return _binary("divide", self, other)

    def __rtruediv__(self, other: Scalar) -> Value:
        return _binary("divide", other, self)

    def __floordiv__(self, other: Scalar) -> Value:
        return apply("quotient", self, other)

    def __rfloordiv__(self, other: Scalar) -> Value:
        return apply("quotient", other, self)

    def __mod__(self, other: Scalar) -> Value:
        return apply("remainder", self, other)

    def __pow__(self, exponent: int) -> Value:
        """For a small positive whole exponent; `maths.elementary.power` takes any."""
        if exponent < 1:
            raise ValueError("the exponent must be positive")
        return self if exponent == 1 else self * self ** (exponent - 1)

    def __neg__(self) -> Value:
        return apply("negate", self)

    def __abs__(self) -> Value:
        return apply("abs", self)

    def __lt__(self, other: Scalar) -> Value:
        return apply("less", self, other)

    def __le__(self, other: Scalar) -> Value:
        return apply("less_equal", self, other)

    def __gt__(self, other: Scalar) -> Value:
        return apply("less", other, self)

    def __ge__(self, other: Scalar) -> Value:
        return apply("less_equal", other, self)

    def __eq__(self, other: Scalar) -> Value:  # type: ignore[override]
        return _binary("equal", self, other)

    def __ne__(self, other: Scalar) -> Value:  # type: ignore[override]
        return _binary("not_equal", self, other)

    def __and__(self, other: Scalar) -> Value:
        return apply("and", self, other)

    def __or__(self, other: Scalar) -> Value:
        return apply("or", self, other)

    def __invert__(self) -> Value:
        return apply("not", self)

    __rand__ = __and__
    __ror__ = __or__


Scalar = Value | float | int


def _binary(code: str, left: Any, right: Any) -> Value:
    if isinstance(left, Scalar) and isinstance(right, Scalar):
        return BUILDER.get().apply(code, left, right)
    return NotImplemented


class Block:
    """A sequence of operations. `kind` is the code of the operation that owns it."""

    __slots__ = ("count", "counter", "depth", "kind", "ops", "owner", "parent")
    counter: Value
    count: Value
    owner: Value

    def __init__(self, kind: str, parent: Block | None = None):
        self.kind = kind
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.ops: list[Value] = []

    def walk(self) -> Iterator[Value]:
        """Every operation, in the order of the text."""
        for op in self.ops:
            yield op
            for block in op.blocks:
                yield from block.walk()

    def outwards(self) -> Iterator[Block]:
        """This block and those around it, up to but not including the kernel's own."""
        block = self
        while block.parent:
            yield block
            block = block.parent

    def holds(self, value: Value) -> bool:
        """Whether `value` is defined in this block or in one inside it."""
        block: Block | None = value.block
        while block and block.depth > self.depth:
            block = block.parent
        return block is self


OUTERMOST = Block("constants")
_CONSTANTS: dict[tuple[str, Any], Value] = {}


def constant(number: float | int | bool) -> Value:
    """Equal numbers give the same object, so that identity means equality."""
    type = BOOL if isinstance(number, bool) else REAL if isinstance(number, float) else INT
    key = (type, struct.pack("d", number) if isinstance(number, float) else number)
    if (value := _CONSTANTS.get(key)) is None:
        value = Value("constant", (), type, float(number) if type == REAL else number if type == BOOL else int(number))
        if type == INT:
            value.low = value.high = value.detail
        value = _CONSTANTS.setdefault(key, value)
    return value


def staged(scalar: Scalar) -> Value:
    return scalar if isinstance(scalar, Value) else constant(scalar)


@dataclass(frozen=True)
class Input:
    """A buffer from outside: one of an entry's arguments, or the table of this name, with any bounds on its ints."""

    name: str
    writable: bool = False
    low: float = -math.inf
    high: float = math.inf


# Reals among the data whose name starts so are changed during a run, so nothing is prepared from them.
TUNED = "tuned:"

# The buffers that an entry's caller gives it, and the sum that it hands back as the log density.
POSITION = Input("position")
HELD = Input("held", writable=True)
GRADIENT = Input("gradient", writable=True)
RESULTS = Input("results", writable=True)
DENSITY = Input("density", writable=True)


# The symbol by which a called entry leaves an array to its caller.
HAND_BACK = "hand back"


@dataclass(frozen=True)
class Native:
    """An outside function. `passing` has a letter for each of its parameters.

    `v`: the next argument. `r`: the same by reference, with ints in 32 bits. `b`, `w`: the next two arguments, a buffer
    that is read or also written, and an offset into it. `g`: the random generator. A capital: that letter by reference.
    """

    symbol: str
    passing: str
    callee: Any = None  # If the function is another entry of the same module: something with its `kernel`.

    @property
    def acts(self) -> bool:
        """Whether it does more than fill buffers."""
        return bool(self.callee) or "g" in self.passing or "w" not in self.passing

    def written(self, args: tuple[Value, ...]) -> Iterator[Value]:
        position = 0
        for letter in self.passing:
            if letter == "w":
                yield args[position]
            position += 2 if letter in "bw" else letter in "vr"


def written_by(op: Value) -> Iterator[Value]:
    """The buffers that an operation itself changes."""
    if op.code in ("store", "add_to", "reserve", "pop_array"):
        yield op.args[0]
    elif op.code == "native":
        yield from op.detail.written(op.args)


def is_read_only(buffer: Value) -> bool:
    return buffer.code == "table" or (buffer.code == "input" and not buffer.detail.writable)


def is_inside(buffer: Value, index: Value) -> bool:
    """Whether an index is sure to be in range, checked or not."""
    return index.low >= 0 and buffer.code in ("input", "table", "array") and index.high < buffer.args[0].low


def is_density(buffer: Value) -> bool:
    return buffer.code == "input" and buffer.detail is DENSITY
