"""Adds operations to a kernel, folding constants, merging repeats and lifting loop invariants as it goes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from posterity.errors import ModelError, Span
from posterity.ir.kernel import algebra
from posterity.ir.kernel.code import (
    BUILDER,
    INT,
    LOOPS,
    Block,
    Input,
    Scalar,
    Value,
    constant,
    is_inside,
    is_read_only,
    written_by,
)

# Functions are inlined, so a short text can ask for an astronomical kernel.
MOST_OPERATIONS = 1_000_000
TOO_MANY_OPERATIONS = f"the model needs more than {MOST_OPERATIONS:,} operations once its functions are inlined"

Contents = dict[Value, dict[Value, Value]]  # For each buffer, the values known to be at some indices.


@dataclass
class _Frame:
    """A block that is being built."""

    block: Block
    contents: Contents
    will_write: Collection[Value] | None = ()  # For a loop: all that it writes, or None if that is not known yet.
    written: set[Value] = field(default_factory=set)
    seen: list[tuple] = field(default_factory=list)
    guarded: bool = False  # Whether it has checked an index or a size.


class Builder:
    """Within `with Builder():`, operators on values and the functions of `staging` add to `root`."""

    def __init__(self, explains: bool = False, differentiates: bool = False):
        self.root = Block("kernel")
        self.explains = explains
        self.differentiates = differentiates
        self.span: Span | None = None
        self.counters: list[tuple[str, Value]] = []  # The user's open loops, for messages.
        self.on_rejection: Callable[[Value], None] | None = None  # If set, takes each non-fatal check's condition.
        self.size = 0
        self._frames = [_Frame(self.root, {})]
        self._seen: dict[tuple, Value] = {}

    def __enter__(self) -> Builder:
        self._token = BUILDER.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        BUILDER.reset(self._token)

    @property
    def block(self) -> Block:
        return self._frames[-1].block

    def apply(self, code: str, *scalars: Scalar, detail: Any = None) -> Value:
        """A pure operation."""
        args, type = algebra.typed(code, tuple([x if isinstance(x, Value) else constant(x) for x in scalars]))
        depth, known = 0, True
        for arg in args:
            if arg.code != "constant":
                known = False
                depth = max(depth, arg.block.depth)
        if code == "call":
            if known and detail.fold:
                return constant(algebra.computed(detail.fold, [arg.detail for arg in args], type))
            simpler = detail.simplify(*args) if detail.simplify else None
        elif known:
            return constant(algebra.computed(algebra.MEANINGS[code], [arg.detail for arg in args], type))
        else:
            simpler = algebra.simpler(code, args)
        if simpler is not None:
            return simpler
        key = (code, id(detail), *map(id, args))
        if (value := self._seen.get(key)) is None:
            value = Value(code, args, type, detail)
            if type == INT:
                algebra.bound(value)
            self._remember(key, value, self._outside_loops(depth))
            if type == INT and value.low == value.high:
                return constant(int(value.low))
        return value

    def _outside_loops(self, depth: int) -> _Frame:
        """The frame just outside the outermost loop that lies deeper than `depth`."""
        for index in range(depth + 1, len(self._frames)):
            if self._frames[index].block.kind in LOOPS:
                return self._frames[index - 1]
        return self._frames[-1]

    def _surely_reached_from(self) -> int:
        """The least depth from which the current block is certain to run."""
        depth = len(self._frames) - 1
        while (block := self._frames[depth].block).kind == "for" and block.count.low > 0:
            depth -= 1
        return depth

    @contextmanager
    def before(self, depth: int) -> Iterator[None]:
        """Add to the open block at this depth, ahead of the ones inside it that are still being built."""
        inner = self._frames[depth + 1 :]
        hidden = {key: self._seen.pop(key) for frame in inner for key in frame.seen}
        del self._frames[depth + 1 :]
        yield
        self._frames += inner
        for key, op in hidden.items():
            if key in self._seen:
                inner[op.block.depth - depth - 1].seen.remove(key)
            else:
                self._seen[key] = op

    def _place(self, op: Value, frame: _Frame) -> Value:
        op.block = frame.block
        frame.block.ops.append(op)
        self.size += 1
        if self.size > MOST_OPERATIONS:
            raise ModelError(TOO_MANY_OPERATIONS)
        return op

    def _remember(self, key: tuple, op: Value, frame: _Frame) -> Value:
        self._seen[key] = op
        frame.seen.append(key)
        return self._place(op, frame)

    def emit(self, code: str, args: tuple[Value, ...] = (), type: str = "", detail: Any = None) -> Value:
        """An operation that stays where it is."""
        op, frame = Value(code, args, type, detail), self._frames[-1]
        for buffer in written_by(op):
            frame.written.add(buffer)
            frame.contents.pop(buffer, None)
        return self._place(op, frame)

    def shared_buffer(self, code: str, size: Value, type: str, detail: Input | tuple) -> Value:
        """An input or a table: there is one for each `detail`, and it is visible everywhere."""
        key = (code, type, detail)
        if (buffer := self._seen.get(key)) is None:
            buffer = self._remember(key, Value(code, (size,), type, detail), self._frames[0])
        return buffer

    def shadow(self, buffer: Value) -> Value:
        key = ("shadow", id(buffer))
        if (op := self._seen.get(key)) is None:
            sweep = next(frame for frame in reversed(self._frames) if frame.block.kind == "custom")
            op = self._remember(key, Value("shadow", (buffer,), buffer.type), sweep)
        return op

    def check(self, condition: Value, fatal: bool) -> None:
        key = ("check", id(condition))
        if self.on_rejection and not fatal:
            self.on_rejection(condition)
        elif condition.code == "and" and condition.args[0].block is not condition.args[1].block:
            for part in condition.args:  # Apart, one of them can leave the loop.
                self.check(part, fatal)
        elif condition is not algebra.TRUE and key not in self._seen:
            depth = max(condition.block.depth, self._surely_reached_from())
            frame = self._frames[depth]
            frame.guarded |= fatal
            self._remember(key, Value("check", (condition,), "", fatal), frame)

    def load(self, buffer: Value, index: Value) -> Value:
        frame = self._frames[-1]
        if (value := frame.contents.get(buffer, {}).get(index)) is not None:
            return value
        inside = is_inside(buffer, index)
        if buffer.code == "table" and inside and index.code == "constant":
            return constant(buffer.detail[index.detail])
        depth = max(buffer.block.depth, index.block.depth)
        if not inside:
            # It may not rise past a check, nor out of a block that might not run.
            guards = (frame.block.depth for frame in self._frames if frame.guarded or self.explains)
            depth = max(depth, self._surely_reached_from(), *guards)
        if not is_read_only(buffer):
            depth = max(depth, self._last_writer(buffer))
        value = self._place(Value("load", (buffer, index), buffer.type), self._outside_loops(depth))
        if buffer.code == "input":
            value.low, value.high = buffer.detail.low, buffer.detail.high
        for frame in self._frames[value.block.depth :]:
            frame.contents[buffer] = {**frame.contents.get(buffer, {}), index: value}
        return value

    def _last_writer(self, buffer: Value) -> int:
        """The depth of the innermost open block that may change the buffer."""
        for frame in reversed(self._frames):
            if frame.will_write is None or buffer in frame.will_write or buffer in frame.written:
                return frame.block.depth
        return 0

    def write(self, code: str, buffer: Value, index: Value, value: Value) -> None:
        """A `store` or an `add_to`."""
        value, frame = algebra.converted(value, buffer.type), self._frames[-1]
        if code == "add_to" and value.constant == 0:
            return
        known = frame.contents.get(buffer, {})
        if code == "add_to" and buffer in frame.written and index in known:
            code, value = "store", known[index] + value
        rest, offset = algebra.split_offset(index)
        apart = {
            other: held
            for other, held in known.items()
            if (parts := algebra.split_offset(other))[0] is rest and parts[1] != offset
        }
        self.emit(code, (buffer, index, value))
        if code == "store":
            apart[index] = value
        frame.contents[buffer] = apart

    def open(self, kind: str, count: Value | None = None, will_write: Collection[Value] | None = None) -> Block:
        """Start a block inside the current one. A loop's `will_write` lets more be known and lifted."""
        block, contents = Block(kind, self.block), self._frames[-1].contents
        if kind in LOOPS:
            contents = {
                buffer: known
                for buffer, known in contents.items()
                if (is_read_only(buffer) if will_write is None else buffer not in will_write)
            }
        if count is not None:
            block.count, block.counter = count, Value("counter", (), INT)
            block.counter.block = block
            block.counter.low, block.counter.high = 0, count.high - 1
        # Nothing may be lifted out of a hand-written sweep, or read past one.
        fenced = kind in LOOPS or kind == "custom"
        self._frames.append(_Frame(block, dict(contents), will_write if fenced else ()))
        return block

    def reopen(self, block: Block) -> None:
        """Go on with a branch that was closed but not attached."""
        self._frames.append(_Frame(block, {}, None))

    def close(self) -> Block:
        """End the current block. It joins the kernel only through `attach`."""
        frame = self._frames.pop()
        for key in frame.seen:
            del self._seen[key]
        outer = self._frames[-1]
        outer.written |= frame.written
        for buffer in frame.written:
            outer.contents.pop(buffer, None)
        return frame.block

    def attach(self, code: str, args: tuple[Value, ...], *blocks: Block) -> None:
        if blocks[0].ops:
            op = self.emit(code, args)
            op.blocks = blocks
            for block in blocks:
                block.owner = op

    def splice(self, block: Block) -> None:
        """Run a closed block of pure operations here, unconditionally."""
        for op in block.ops:
            self._place(op, self._frames[-1])
