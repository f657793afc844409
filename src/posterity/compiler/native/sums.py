"""Writes the `add_to`s of a vector loop whose lanes may meet at one element."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from posterity.compiler.native.instructions import ADDS, ELEMENTS, lane_numbers, literal, type_text
from posterity.compiler.native.lanes import CONTIGUOUS, is_searched
from posterity.compiler.native.log_sums import LogSum, log_term
from posterity.ir.kernel.code import BOOL, INT, REAL, Value

if TYPE_CHECKING:
    from posterity.compiler.native.vector import VectorWriter


@dataclass(frozen=True)
class _Partial:
    """A register of partial sums for each of some elements."""

    index: Value
    elements: range
    address: str


class Sums:
    """What all lanes add to one element is summed by lane, and the lanes are added after the loop."""

    def __init__(self, writer: VectorWriter):
        self.writer = writer
        self.scalar, self.function, self.let = writer.scalar, writer.function, writer.let
        self.lanes = writer.lanes
        self.width = min(writer.width, writer.scalar.module.width)  # Of a register; the loop may run several.
        self._partials: dict[tuple[Value, int], _Partial] = {}
        self._log_sums: dict[Value, LogSum] = {}

    def start(self) -> None:
        uses = Counter(arg for op in self.lanes.body.walk() for arg in op.args)
        touched = {op.args[0] for op in self.lanes.body.walk() if op.code in ("load", "store")}
        for op in self.lanes.body.walk():
            if op.code != "add_to" or self.lanes.stride(op.args[0]) != 0:
                continue
            buffer, index, _ = op.args
            if (stride := self.lanes.stride(index)) != 0:
                deferred = stride not in CONTIGUOUS and is_searched(buffer) and buffer not in touched
                elements = range(buffer.args[0].constant) if deferred else None
            elif term := log_term(op, self.writer, uses):
                self._log_sums[op], elements = LogSum(term, self.writer), None
            else:
                elements = self.lanes.sums(buffer, index)
            if elements and (buffer, id(index)) not in self._partials:
                partial = _Partial(index, elements, self.scalar.memory.fixed(buffer.type, len(elements), self.width))
                self._partials[buffer, id(index)] = partial
                for _, address in self._each(buffer.type, partial):
                    self.function.do(f"store {type_text(buffer.type, self.width)} zeroinitializer, ptr {address}")

    def _each(self, type: str, partial: _Partial) -> Iterator[tuple[str, str]]:
        if len(partial.elements) == 1:
            yield str(partial.elements.start), partial.address
            return
        with self.function.counted(str(partial.elements.stop), start=str(partial.elements.start)) as element:
            yield element, self._address(type, partial, element)

    def _address(self, type: str, partial: _Partial, element: str) -> str:
        position = self.let(f"sub i64 {element}, {partial.elements.start}")
        return self.let(f"getelementptr {type_text(type, self.width)}, ptr {partial.address}, i64 {position}")

    def _registers(self, vector: str, type: str) -> list[str]:
        return self.function.pieces(vector, type, self.writer.width, self.width)

    def add(self, op: Value) -> None:
        buffer, index, value = op.args
        type, writer = buffer.type, self.writer
        if op in self._log_sums:
            self._log_sums[op].add()
        elif (partial := self._partials.get((buffer, id(index)))) and self.lanes.stride(index) != 0:
            for element in partial.elements:
                self._accumulate(self._address(type, partial, str(element)), value, writer.lanes_at(index, element))
        elif partial:
            several = len(partial.elements) > 1
            address = self._address(type, partial, self.scalar.name(index)) if several else partial.address
            self._accumulate(address, value, writer.active)
        elif self.lanes.stride(index) == 0:
            total = self.function.across(writer.where_active(writer.vector(value), type), type, writer.width)
            self.scalar.add_at(self.scalar.address(buffer, index), type, total)
        else:
            # Idle lanes add zero to the first element.
            both = (self._registers(writer.where_active(writer.vector(x), x.type), x.type) for x in (index, value))
            for positions, terms in zip(*both, strict=True):
                self._scatter(buffer, positions, terms, patterned=self.lanes.stride(index) is None)

    def _accumulate(self, address: str, value: Value, active: str) -> None:
        text, truths = type_text(value.type, self.width), type_text(BOOL, self.width)
        total, terms = self.let(f"load {text}, ptr {address}"), self._registers(self.writer.vector(value), value.type)
        for term, mask in zip(terms, self._registers(active, BOOL), strict=True):
            added = self.let(f"{ADDS[value.type]} {text} {total}, {term}")
            total = self.let(f"select {truths} {mask}, {text} {added}, {text} {total}")
        self.function.do(f"store {text} {total}, ptr {address}")

    def _scatter(self, buffer: Value, positions: str, terms: str, patterned: bool) -> None:
        """Two lanes may share an element, so they go one by one, unless the rows are sorted in a way that helps."""
        function, type, width, ints = self.function, buffer.type, self.width, type_text(INT, self.width)
        done, first = function.name("b"), self.let(f"extractelement {ints} {positions}, i64 0")
        for step in (0, 1) if patterned and width > 2 else ():
            pattern = self.let(f"add {ints} {function.splat(first, INT, width)}, {lane_numbers(width, step)}")
            otherwise = function.name("b")
            differs = function.any_lane(self.let(f"icmp ne {ints} {positions}, {pattern}"), width)
            function.leave_unless(self.let(f"xor i1 {differs}, true"), otherwise)
            added = terms if step else function.across(terms, type, width)
            self.scalar.add_at(self.scalar.address(buffer, first), type, added, width if step else 1)
            function.do(f"br label %{done}\n{otherwise}:")
        for lane in range(width):
            position = self.let(f"extractelement {ints} {positions}, i64 {lane}")
            term = self.let(f"extractelement {type_text(type, width)} {terms}, i64 {lane}")
            self.scalar.add_at(self.scalar.address(buffer, position), type, term)
        function.do(f"br label %{done}\n{done}:")

    def finish(self) -> None:
        for (buffer, _), partial in self._partials.items():
            type, index = buffer.type, partial.index
            for element, address in self._each(type, partial):
                sums, exists = self.let(f"load {type_text(type, self.width)}, ptr {address}"), "true"
                total = self.function.across(sums, type, self.width)
                if index.low < 0 or buffer.code == "late_array" or index.high >= buffer.args[0].low:
                    exists = self._nonzero(total, type)  # An element that nothing was added to may not exist.
                with self.function.branch(exists):
                    target = self.scalar.address(buffer, element if self.lanes.body.holds(index) else index)
                    self.scalar.add_at(target, type, total)

    def _nonzero(self, value: str, type: str) -> str:
        return self.let(f"{'fcmp une' if type == REAL else 'icmp ne'} {ELEMENTS[type]} {value}, {literal(0, type)}")
