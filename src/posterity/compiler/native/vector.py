"""Writes a loop, or a routine, with one iteration in each vector lane. Branches and the loop's ragged end are masks.

A block runs only if some lane is active, so whatever is the same in all lanes needs no mask. An int that steps evenly
from lane to lane is kept as its value in the first. An array declared in the loop holds a vector for each element.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from posterity.compiler.loops.effects import linear_terms
from posterity.compiler.native.instructions import ADDS, ELEMENTS, lane_numbers, literal, suffix, type_text
from posterity.compiler.native.lanes import CONTIGUOUS, Lanes, expected_count, is_searched
from posterity.compiler.native.sums import Sums
from posterity.compiler.native.tiles import COLUMN_PREFETCH_WORDS, Tile, fill_tile, is_prefetched, prefetch, read_tile
from posterity.ir.kernel.code import BOOL, INT, PURE, REAL, Block, Value, constant
from posterity.runtime.workspace import Slot

if TYPE_CHECKING:
    from posterity.compiler.native.scalar import ScalarWriter

# A routine is inlined into a loop that turns at least this often. Elsewhere a call compiles much faster.
FEWEST_TURNS_TO_INLINE = 5


class VectorWriter:
    def __init__(self, scalar: ScalarWriter, lanes: Lanes, mask: str | None = None):
        self.scalar = scalar
        self.function = scalar.function
        self.let = scalar.function.let
        self.names = scalar.names
        self.lanes = lanes
        self.width = lanes.width
        self.mask = mask  # None if every lane is active.
        self.truths = type_text(BOOL, lanes.width)
        self.ints = type_text(INT, lanes.width)
        self.turns = 1.0  # How often the block that is being written may run, in one run of the kernel.
        self._preheader: list[str] = []
        self._invariants: dict[Value, str] = {}
        self._sums = Sums(self)
        self._tiles: dict[Value, Tile] = {}

    def write_loop(self, count: Value) -> None:
        function, end, width = self.function, self.scalar.name(count), self.width
        around = (block.count for block in self.lanes.body.outwards() if block.kind == "for")
        self.turns = math.prod(map(expected_count, around)) / width
        before, function.lines = function.lines, []
        with self.scalar.memory.scope(self.lanes.body):
            self._sums.start()
            if count.constant is not None and count.constant % width == 0:
                self._write_turns("0", end, masked=False)
            elif self.scalar.module.masks_are_free or count.high < width:
                self._write_turns("0", end, masked=True)
            else:
                whole = self.let(
                    f"and i64 {function.call('i64', 'llvm.smax.i64', ('i64', end), ('i64', '0'))}, {-width}"
                )
                self._write_turns("0", whole, masked=False)
                self._write_turns(whole, end, masked=True)
            self._sums.finish()
        before += self._preheader + function.lines
        function.lines = before

    def _write_turns(self, start: str, end: str, masked: bool) -> None:
        with self.function.counted(end, self.width, start) as counter:
            self.names[self.lanes.body.counter] = counter
            if masked:
                left = self.function.splat(self.let(f"sub i64 {end}, {counter}"), INT, self.width)
                self.mask = self.let(f"icmp slt {self.ints} {lane_numbers(self.width)}, {left}")
            self._fill_tiles(self.let(f"sub i64 {end}, {counter}"))
            self.write_block(self.lanes.body)

    def _fill_tiles(self, rows_left: str) -> None:
        readers = defaultdict(list)
        for load, columns in self.lanes.tiled.items():
            terms, offset = linear_terms(load.args[1])
            del terms[load.block.counter]
            rows = frozenset((self.names[term], factor) for term, factor in terms.items())
            readers[load.args[0], columns, offset, rows].append(load)
        for (buffer, columns, offset, rows), loads in readers.items():
            first = str(offset)
            for term, factor in sorted(rows):
                first = self.let(f"add i64 {first}, {self.let(f'mul i64 {term}, {factor}')}")
            self._tiles |= dict.fromkeys(loads, fill_tile(self, buffer, first, columns, rows_left, len(loads)))

    def vector(self, value: Value) -> str:
        stride = self.lanes.stride(value)
        if value.code == "constant":
            return literal(value.detail, value.type, self.width)
        if stride is None:
            return self.names[value]
        if not self.lanes.body.holds(value):
            if value not in self._invariants:
                self._invariants[value] = self.function.splat(
                    self.names[value], value.type, self.width, self._preheader
                )
            return self._invariants[value]
        first = self.function.splat(self.names[value], value.type, self.width)
        return self.let(f"add {self.ints} {first}, {lane_numbers(self.width, stride)}") if stride else first

    @property
    def active(self) -> str:
        return self.mask or literal(1, BOOL, self.width)

    def _within(self, condition: str) -> str:
        # A select, as lanes that are not active may hold poison.
        if self.mask is None:
            return condition
        return self.let(f"select {self.truths} {self.mask}, {self.truths} {condition}, {self.truths} zeroinitializer")

    def where_active(self, vector: str, type: str, otherwise: str = "zeroinitializer") -> str:
        if self.mask is None:
            return vector
        text = type_text(type, self.width)
        return self.let(f"select {self.truths} {self.mask}, {text} {vector}, {text} {otherwise}")

    @contextmanager
    def _masked(self, mask: str) -> Iterator[None]:
        outer, self.mask = self.mask, mask
        yield
        self.mask = outer

    def write_block(self, block: Block) -> None:
        for op in block.ops:
            stride = self.lanes.stride(op)
            if op.code in PURE and stride is None:
                args = [self.vector(arg) for arg in op.args]
                self.names[op] = self._call(op, args) if op.code == "call" else self.function.pure(op, args, self.width)
            elif op.code in PURE or op.code in ("table", "parameter") or (op.code == "load" and stride == 0):
                self.scalar.write(op)
            elif op.code != "again":
                self.names[op] = getattr(self, "_" + op.code)(op)

    def _call(self, op: Value, args: list[str]) -> str:
        inline = self.turns >= FEWEST_TURNS_TO_INLINE or self.lanes.body.kind != "for"
        return self.scalar.module.call_routine(self.function, op.detail, args, self.width, self.active, inline)

    def _native(self, op: Value) -> str:
        """A random draw, for each active lane in turn."""
        function, scalar = self.function, self.scalar

        def at(slot: str, type: str, lane: str) -> str:
            return self.let(f"getelementptr {ELEMENTS[type]}, ptr {slot}, i64 {lane}")

        inputs = [(self.let(f"zext {self.truths} {self.active} to {self.ints}"), INT)]
        inputs += [(self.vector(arg), arg.type) for arg in op.args]
        slots = [(function.slot(type_text(type, self.width)), type) for _, type in inputs]
        for (vector, type), (slot, _) in zip(inputs, slots, strict=True):
            function.do(f"store {type_text(type, self.width)} {vector}, ptr {slot}")
        results, text = function.slot(type_text(op.type, self.width)), type_text(op.type, self.width)
        function.do(f"store {text} zeroinitializer, ptr {results}")
        with function.counted(str(self.width)) as lane:
            (_, active), *passed = (
                (ELEMENTS[type], self.let(f"load {ELEMENTS[type]}, ptr {at(slot, type, lane)}")) for slot, type in slots
            )
            with function.branch(self.let(f"icmp ne i64 {active}, 0")):
                generator = ("ptr", scalar.memory.context(Slot.GENERATOR))
                drawn = scalar.module.call_outside(function, ELEMENTS[op.type], op.detail.symbol, generator, *passed)
                function.do(f"store {ELEMENTS[op.type]} {drawn}, ptr {at(results, op.type, lane)}")
        return self.let(f"load {text}, ptr {results}")

    def _result(self, op: Value) -> None:
        self.function.do(f"ret {type_text(REAL, self.width)} {self.vector(op.args[0])}")

    def _array(self, op: Value) -> str:
        text = type_text(op.type, self.width)
        array = self.scalar.memory.fixed(op.type, op.args[0].constant, self.width)
        if op.args[0].constant == 1:
            self.function.do(f"store {text} zeroinitializer, ptr {array}")
        return array

    def _check(self, op: Value) -> None:
        if self.lanes.stride(op.args[0]) == 0:
            self.scalar.write(op)
            return
        failing = self._within(self.let(f"xor {self.truths} {self.vector(op.args[0])}, {literal(1, BOOL, self.width)}"))
        passes = self.let(f"xor i1 {self.function.any_lane(failing, self.width)}, true")
        self.function.leave_unless(passes, "fault" if op.detail else "rejected")

    def _if(self, op: Value) -> None:
        if self.lanes.stride(op.args[0]) == 0:
            with self.function.branch(self.scalar.name(op.args[0])):
                self.write_block(op.blocks[0])
        else:
            self._write_where(self.vector(op.args[0]), op.blocks[0])

    def _write_where(self, condition: str, block: Block) -> None:
        mask = self._within(condition)
        with self.function.branch(self.function.any_lane(mask, self.width)), self._masked(mask):
            self.write_block(block)

    def _for(self, op: Value) -> None:
        count, body, turns = op.args[0], op.blocks[0], self.turns
        ragged = self.lanes.stride(count) != 0
        if ragged:
            counts = self.where_active(self.vector(count), INT)
            longest = self.function.call(
                "i64", f"llvm.vector.reduce.smax.{suffix(INT, self.width)}", (self.ints, counts)
            )
        self.turns *= expected_count(count)
        with self.function.counted(longest if ragged else self.scalar.name(count)) as self.names[body.counter]:
            if ragged:
                self._write_where(self.let(f"icmp slt {self.ints} {self.vector(body.counter)}, {counts}"), body)
            else:
                self.write_block(body)
        self.turns = turns

    def _repeat(self, op: Value) -> None:
        slot, body = self.function.slot(self.truths), op.blocks[0]
        self.function.do(f"store {self.truths} {self.active}, ptr {slot}")
        head = self.scalar.start_repeat()
        with self._masked(self.let(f"load {self.truths}, ptr {slot}")):
            self.write_block(body)
            again = self._within(self.vector(body.ops[-1].args[0]))
        self.function.do(f"store {self.truths} {again}, ptr {slot}")
        self.scalar.end_repeat(head, self.function.any_lane(again, self.width))

    # Memory

    def _is_private(self, buffer: Value) -> bool:
        return self.lanes.stride(buffer) is None

    def _private_address(self, buffer: Value, index: Value) -> str:
        element = type_text(buffer.type, self.width)
        return self.let(f"getelementptr {element}, ptr {self.names[buffer]}, i64 {self.scalar.name(index)}")

    def _positions(self, buffer: Value, index: Value) -> str:
        if not self._is_private(buffer):
            return self.vector(index)
        rows = self.let(f"mul {self.ints} {self.vector(index)}, {literal(self.width, INT, self.width)}")
        return self.let(f"add {self.ints} {rows}, {lane_numbers(self.width)}")

    def _access(self, buffer: Value, index: Value, value: str | None = None) -> str:
        """Load from the active lanes' elements or, given a value, store to them."""
        text, stride, width = type_text(buffer.type, self.width), self.lanes.stride(index), self.width
        if self._is_private(buffer) and stride == 0:
            address = self._private_address(buffer, index)
            if value is None:
                return self.let(f"load {text}, ptr {address}")
            value = self.where_active(value, buffer.type, self.let(f"load {text}, ptr {address}"))
            self.function.do(f"store {text} {value}, ptr {address}")
            return ""
        if is_searched(buffer) and (self._is_private(buffer) or (stride not in CONTIGUOUS and value is None)):
            return self._search(buffer, index, value)
        if stride == 1 and not self._is_private(buffer):
            return self._transfer(buffer.type, self.scalar.address(buffer, index), self.active, value)
        if stride == -1 and not self._is_private(buffer):
            address = self.scalar.address(buffer, self.let(f"sub i64 {self.scalar.name(index)}, {width - 1}"))
            mask, value = self._reversed(self.active, BOOL), value and self._reversed(value, buffer.type)
            loaded = self._transfer(buffer.type, address, mask, value)
            return loaded and self._reversed(loaded, buffer.type)
        offsets = f"{self.ints} {self._positions(buffer, index)}"
        addresses = self.let(f"getelementptr {ELEMENTS[buffer.type]}, ptr {self.scalar.name(buffer)}, {offsets}")
        return self._transfer(buffer.type, addresses, self.active, value, scattered=True)

    def _reversed(self, vector: str, type: str) -> str:
        return self.function.shuffled(vector, "poison", type, self.width, range(self.width)[::-1])

    def _transfer(self, type: str, address: str, active: str, value: str | None, scattered: bool = False) -> str:
        text, width = type_text(type, self.width), self.width
        kinds, pointers = (("gather", "scatter"), f"v{width}p0") if scattered else (("load", "store"), "p0")
        name = f"llvm.masked.{kinds[value is not None]}.{suffix(type, width)}.{pointers}"
        pointer, mask = (f"<{width} x ptr>" if scattered else "ptr", f"align 8 {address}"), (self.truths, active)
        if value is None:
            # Unless it is frozen, LLVM 22 merges the load into a later select on the same mask, past any store.
            return self.let(f"freeze {text} {self.function.call(text, name, pointer, mask, (text, 'zeroinitializer'))}")
        return self.function.call("void", name, (text, value), pointer, mask)

    def lanes_at(self, index: Value, element: int) -> str:
        """The active lanes in which the index is this one."""
        return self._within(self.let(f"icmp eq {self.ints} {self.vector(index)}, {literal(element, INT, self.width)}"))

    def _search(self, buffer: Value, index: Value, value: str | None) -> str:
        text, found = type_text(buffer.type, self.width), "zeroinitializer"
        for element in range(buffer.args[0].constant):
            if self._is_private(buffer):
                address = self._private_address(buffer, constant(element))
                held = self.let(f"load {text}, ptr {address}")
            else:
                held = self.let(f"load {ELEMENTS[buffer.type]}, ptr {self.scalar.address(buffer, str(element))}")
                held = self.function.splat(held, buffer.type, self.width)
            chosen, other = (held, found) if value is None else (value, held)
            found = self.let(f"select {self.truths} {self.lanes_at(index, element)}, {text} {chosen}, {text} {other}")
            if value is not None:
                self.function.do(f"store {text} {found}, ptr {address}")
        return found

    def _load(self, op: Value) -> str:
        if op in self._tiles:
            return read_tile(self, op, self._tiles[op])
        if self.lanes.stride(op.args[1]) == 1 and is_prefetched(op.args[0]):
            prefetch(self, self.scalar.address(*op.args), self.width, COLUMN_PREFETCH_WORDS)
        return self._access(op.args[0], op.args[1])

    def _store(self, op: Value) -> None:
        self._access(op.args[0], op.args[1], self.vector(op.args[2]))

    def _add_to(self, op: Value) -> None:
        buffer, index, value = op.args
        if self._is_private(buffer) or self.lanes.stride(index) in CONTIGUOUS:
            operands = f"{self._access(buffer, index)}, {self.vector(value)}"
            self._access(
                buffer, index, self.let(f"{ADDS[buffer.type]} {type_text(buffer.type, self.width)} {operands}")
            )
        else:
            self._sums.add(op)
