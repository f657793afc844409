"""Where a native function keeps its buffers: the stack, the scratch space, the arena and the tape."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from posterity.compiler.native.instructions import Function, type_text
from posterity.ir.kernel.code import Block, Value
from posterity.runtime.workspace import ALIGNMENT, Slot

# Small arrays go on the stack, where LLVM can keep them in registers. Some threads have only 512 kB of it.
LARGEST_STACK_ARRAY = 1024
MOST_STACK_BYTES = 64 << 10
MOST_RECURSION_BYTES = 4 << 20 if sys.platform == "linux" else 384 << 10
WORD = 8


def _takes_arena(block: Block) -> bool:
    """Whether the block can give back all that it takes from the arena, and takes something."""
    if not any(op.code == "late_array" or (op.code == "array" and op.args[0].constant is None) for op in block.ops):
        return False
    return all(block.holds(op.args[0]) for op in block.walk() if op.code == "reserve")


class Memory:
    """The arena grows up from its start, and the tape grows down from its end."""

    def __init__(self, function: Function, has_context: bool, nested: bool = False):
        self.function = function
        self.has_context = has_context
        self.scratch_bytes = 0
        self._scratch_in_use = 0
        self._stack_bytes = MOST_STACK_BYTES if nested else 0
        self._words: dict[Slot, str] = {}
        self._ends: tuple[str, str] | None = None

    @property
    def uses_arena(self) -> bool:
        return self._ends is not None

    def context(self, slot: Slot) -> str:
        """A pointer from the context, read once on entry."""
        if slot not in self._words:
            let, entry = self.function.let, self.function.entry
            self._words[slot] = let(
                f"load ptr, ptr {let(f'getelementptr ptr, ptr %context, i64 {slot}', entry)}", entry
            )
        return self._words[slot]

    def fixed(self, type: str, count: int, width: int = 1) -> str:
        """Room for a number of scalars or vectors that is known now. It lasts to the end of the current `scope`."""
        count = max(count, 1)
        size = count * width * WORD
        if count == 1 or not self.has_context or (size <= LARGEST_STACK_ARRAY and self._stack_bytes < MOST_STACK_BYTES):
            self._stack_bytes += size
            return self.function.slot(type_text(type, width), count)
        offset = self._scratch_in_use
        self._scratch_in_use += size + -size % ALIGNMENT
        self.scratch_bytes = max(self.scratch_bytes, self._scratch_in_use)
        return self.function.let(
            f"getelementptr i8, ptr {self.context(Slot.SCRATCH)}, i64 {offset}", self.function.entry
        )

    @contextmanager
    def scope(self, block: Block) -> Iterator[None]:
        in_use = self._scratch_in_use
        mark = self.function.let(f"load ptr, ptr {self._end(0)}") if block.parent and _takes_arena(block) else None
        yield
        if mark:
            self.function.do(f"store ptr {mark}, ptr {self._end(0)}")
        self._scratch_in_use = in_use

    def _end(self, which: int) -> str:
        if self._ends is None:
            self._ends = self.function.slot("ptr"), self.function.slot("ptr")
            for end, slot in zip(self._ends, (Slot.ARENA_START, Slot.ARENA_END), strict=True):
                start = self.context(slot)
                self.function.entry.append(f"store ptr {start}, ptr {end}")
        return self._ends[which]

    def _make_room(self, count: str) -> tuple[str, str]:
        let = self.function.let
        low, high = (let(f"load ptr, ptr {self._end(which)}") for which in (0, 1))
        room = let(f"sub i64 {let(f'ptrtoint ptr {high} to i64')}, {let(f'ptrtoint ptr {low} to i64')}")
        self.function.leave_unless(let(f"icmp ule i64 {count}, {let(f'lshr i64 {room}, 3')}"), "fault")
        return low, high

    def allocate(self, count: str) -> str:
        low, _ = self._make_room(count)
        self.function.do(
            f"store ptr {self.function.let(f'getelementptr i64, ptr {low}, i64 {count}')}, ptr {self._end(0)}"
        )
        return low

    def nested_context(self, scratch_bytes: str) -> str:
        """A context whose scratch space starts at the top of the arena, with the rest of the arena above it."""
        function, let = self.function, self.function.let
        context, top = function.slot("ptr", len(Slot)), let(f"load i64, ptr {self._end(0)}")
        gap = let(f"and i64 {let(f'sub i64 0, {top}')}, {ALIGNMENT - 1}")
        self.allocate(let(f"lshr i64 {gap}, 3"))
        low, high = self._make_room(let(f"lshr i64 {scratch_bytes}, 3"))
        outer = self.context(Slot.STACK_START)
        stack = let(f"select i1 {let(f'icmp eq ptr {outer}, null')}, ptr {context}, ptr {outer}")
        used = let(f"sub i64 {let(f'ptrtoint ptr {stack} to i64')}, {let(f'ptrtoint ptr {context} to i64')}")
        function.leave_unless(let(f"icmp slt i64 {used}, {MOST_RECURSION_BYTES}"), "fault")
        words = {slot: self.context(slot) for slot in (Slot.GENERATOR, Slot.STOP_FLAG)}
        words |= {Slot.SCRATCH: low, Slot.ARENA_END: high, Slot.STACK_START: stack}
        words[Slot.ARENA_START] = let(f"getelementptr i8, ptr {low}, i64 {scratch_bytes}")
        for slot, word in words.items():
            function.do(f"store ptr {word}, ptr {let(f'getelementptr ptr, ptr {context}, i64 {slot}')}")
        return context

    def move_tape(self, op: Value, count: str) -> str:
        """Push or pop some words, and say where they are."""
        let = self.function.let
        if op.code.startswith("push"):
            _, high = self._make_room(count)
            place = top = let(f"getelementptr i64, ptr {high}, i64 {let(f'sub i64 0, {count}')}")
        else:
            place = let(f"load ptr, ptr {self._end(1)}")
            top = let(f"getelementptr i64, ptr {place}, i64 {count}")
        self.function.do(f"store ptr {top}, ptr {self._end(1)}")
        return place
