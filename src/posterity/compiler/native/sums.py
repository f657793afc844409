"""Writes the `add_to`s of a vector loop whose lanes may meet at one element."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from posterity.compiler.native.instructions import ADDS, ELEMENTS, lane_numbers, literal, type_text
from posterity.ir.kernel.code import BOOL, INT, REAL, Value, is_density
from posterity.maths.elementary import MANTISSA_BITS, SQRT_HALF_BITS, log

if TYPE_CHECKING:
    from posterity.compiler.native.vector import VectorWriter

FEWEST_TURNS_FOR_PRODUCTS = 3
# A factor beyond these might take a running product out of range.
SMALLEST_FACTOR, LARGEST_FACTOR = 1e-290, 1e290
# A product carries an absolute error of about 1e-16 a term, which this much scaling leaves harmless.
LARGEST_SCALE_OF_LOG1P = 1e3


@dataclass(frozen=True)
class _Partial:
    """A vector of partial sums for each of some elements."""

    index: Value
    elements: range
    address: str


@dataclass(frozen=True)
class _Product:
    """A sum of logs, kept as a product: mantissas, exponents, and the logs of factors that were out of range."""

    logarithm: Value
    sign: float
    scale: Value | None
    mantissas: str
    exponents: str
    others: str


class Sums:
    """What all lanes add to one element is summed by lane, and the lanes are added after the loop."""

    def __init__(self, writer: VectorWriter):
        self.writer = writer
        self.scalar, self.function, self.let = writer.scalar, writer.function, writer.let
        self.lanes, self.width = writer.lanes, writer.width
        self.reals = type_text(REAL, writer.width)
        self._partials: dict[tuple[Value, int], _Partial] = {}
        self._products: dict[Value, _Product] = {}

    def start(self) -> None:
        uses = Counter(arg for op in self.lanes.body.walk() for arg in op.args)
        for op in self.lanes.body.walk():
            if op.code != "add_to" or self.lanes.stride(op.args[0]) != 0 or self.lanes.stride(op.args[1]) != 0:
                continue
            buffer, index, _ = op.args
            if is_density(buffer) and self.writer.turns >= FEWEST_TURNS_FOR_PRODUCTS:
                self._start_product(op, uses)
            if (buffer, id(index)) not in self._partials and (elements := self.lanes.sums(buffer, index)):
                partial = _Partial(index, elements, self.scalar.memory.fixed(buffer.type, len(elements), self.width))
                self._partials[buffer, id(index)] = partial
                for _, address in self._each(buffer.type, partial):
                    self.function.do(f"store {type_text(buffer.type, self.width)} zeroinitializer, ptr {address}")

    def _start_product(self, op: Value, uses: Counter[Value]) -> None:
        value, sign, scale = op.args[2], 1.0, None
        while uses[value] == 1 and value.code in ("negate", "multiply"):
            inside = [arg for arg in value.args if self.lanes.body.holds(arg)]
            outside = [arg for arg in value.args if not self.lanes.body.holds(arg)]
            if len(inside) != 1 or (scale is not None and any(arg.constant is None for arg in outside)):
                return
            factor = outside[0].constant if outside else -1.0
            value, sign, scale = (inside[0], sign, outside[0]) if factor is None else (inside[0], sign * factor, scale)
        if uses[value] > 1 or value.code != "call" or value.detail.log_of_plus is None or self.lanes.stride(value) == 0:
            return
        if value.detail.log_of_plus == 0 or (scale is None and abs(sign) <= LARGEST_SCALE_OF_LOG1P):
            slots = [self._slot(REAL, 1.0), self._slot(INT, 0), self._slot(REAL, 0.0)]
            self._products[op] = _Product(value, sign, scale, *slots)

    def _slot(self, type: str, number: float) -> str:
        slot = self.function.slot(type_text(type, self.width))
        self.function.do(f"store {type_text(type, self.width)} {literal(number, type, self.width)}, ptr {slot}")
        return slot

    def _each(self, type: str, partial: _Partial) -> Iterator[tuple[str, str]]:
        if len(partial.elements) == 1:
            yield str(partial.elements.start), partial.address
            return
        with self.function.counted(str(partial.elements.stop), start=str(partial.elements.start)) as element:
            yield element, self._address(type, partial, element)

    def _address(self, type: str, partial: _Partial, element: str) -> str:
        position = self.let(f"sub i64 {element}, {partial.elements.start}")
        return self.let(f"getelementptr {type_text(type, self.width)}, ptr {partial.address}, i64 {position}")

    def add(self, op: Value) -> None:
        buffer, index, value = op.args
        type, writer = buffer.type, self.writer
        if op in self._products:
            self._multiply(self._products[op])
        elif partial := self._partials.get((buffer, id(index))):
            several = len(partial.elements) > 1
            address = self._address(type, partial, self.scalar.name(index)) if several else partial.address
            text = type_text(type, self.width)
            old = self.let(f"load {text}, ptr {address}")
            new = writer.where_active(self.let(f"{ADDS[type]} {text} {old}, {writer.vector(value)}"), type, old)
            self.function.do(f"store {text} {new}, ptr {address}")
        elif self.lanes.stride(index) == 0:
            total = self._across(writer.where_active(writer.vector(value), type), type, self.width)
            self.scalar.add_at(self.scalar.address(buffer, index), type, total)
        else:
            # Idle lanes add zero to the first element.
            positions, terms = (writer.where_active(writer.vector(each), each.type) for each in (index, value))
            width = min(self.width, self.scalar.module.width)
            for first in range(0, self.width, width):
                some_positions = self._piece(positions, INT, self.width, first, width)
                some_terms = self._piece(terms, type, self.width, first, width)
                self._scatter(buffer, some_positions, some_terms, width, patterned=self.lanes.stride(index) is None)

    def _scatter(self, buffer: Value, positions: str, terms: str, width: int, patterned: bool) -> None:
        """Two lanes may share an element, so they go one by one, unless the rows are sorted in a way that helps."""
        function, type, ints = self.function, buffer.type, type_text(INT, width)
        done, first = function.name("b"), self.let(f"extractelement {ints} {positions}, i64 0")
        for step in (0, 1) if patterned and width > 2 else ():
            pattern = self.let(f"add {ints} {function.splat(first, INT, width)}, {lane_numbers(width, step)}")
            otherwise = function.name("b")
            differs = function.any_lane(self.let(f"icmp ne {ints} {positions}, {pattern}"), width)
            function.leave_unless(self.let(f"xor i1 {differs}, true"), otherwise)
            added = terms if step else self._across(terms, type, width)
            self.scalar.add_at(self.scalar.address(buffer, first), type, added, width if step else 1)
            function.do(f"br label %{done}\n{otherwise}:")
        for lane in range(width):
            position = self.let(f"extractelement {ints} {positions}, i64 {lane}")
            term = self.let(f"extractelement {type_text(type, width)} {terms}, i64 {lane}")
            self.scalar.add_at(self.scalar.address(buffer, position), type, term)
        function.do(f"br label %{done}\n{done}:")

    def _multiply(self, product: _Product) -> None:
        let, writer, width, reals, ints = self.let, self.writer, self.width, self.reals, self.writer.ints
        truths, one, shift = type_text(BOOL, width), literal(1.0, REAL, width), literal(MANTISSA_BITS, INT, width)
        factors = writer.vector(product.logarithm.args[0])
        factors = let(f"fadd {reals} {factors}, {one}") if product.logarithm.detail.log_of_plus else factors
        factors = writer.where_active(factors, REAL, one)
        small = let(f"fcmp ult {reals} {factors}, {literal(SMALLEST_FACTOR, REAL, width)}")
        odd = let(f"or {truths} {small}, {let(f'fcmp ogt {reals} {factors}, {literal(LARGEST_FACTOR, REAL, width)}')}")
        with self.function.branch(self.function.any_lane(odd, width)):
            odd_ones = let(f"select {truths} {odd}, {reals} {factors}, {reals} {one}")
            logs = self.scalar.module.call_routine(self.function, log, [odd_ones], width, odd)
            self.scalar.add_at(product.others, REAL, logs, width)
        factors = let(f"select {truths} {odd}, {reals} {one}, {reals} {factors}")
        running = let(f"fmul {reals} {let(f'load {reals}, ptr {product.mantissas}')}, {factors}")
        bits = let(f"bitcast {reals} {running} to {ints}")
        exponents = let(f"ashr {ints} {let(f'sub {ints} {bits}, {literal(SQRT_HALF_BITS, INT, width)}')}, {shift}")
        mantissas = let(f"sub {ints} {bits}, {let(f'shl {ints} {exponents}, {shift}')}")
        self.function.do(f"store {reals} {let(f'bitcast {ints} {mantissas} to {reals}')}, ptr {product.mantissas}")
        self.scalar.add_at(product.exponents, INT, exponents, width)

    def finish(self) -> None:
        for (buffer, _), partial in self._partials.items():
            type, index = buffer.type, partial.index
            for element, address in self._each(type, partial):
                total, exists = self._total(address, type), "true"
                if index.low < 0 or buffer.code == "late_array" or index.high >= buffer.args[0].low:
                    exists = self._nonzero(total, type)  # An element that nothing was added to may not exist.
                with self.function.branch(exists):
                    target = self.scalar.address(buffer, element if self.lanes.body.holds(index) else index)
                    self.scalar.add_at(target, type, total)
        for op, product in self._products.items():
            self._finish_product(op, product)

    def _finish_product(self, op: Value, product: _Product) -> None:
        let = self.let
        total = self.scalar.module.call_routine(self.function, log, [self._total(product.mantissas, REAL, "fmul")])
        exponent = let(f"sitofp i64 {self._total(product.exponents, INT)} to double")
        total = let(f"fadd double {total}, {let(f'fmul double {exponent}, {literal(math.log(2), REAL)}')}")
        total = let(f"fadd double {total}, {self._total(product.others, REAL)}")
        with self.function.branch(self._nonzero(total, REAL)):
            for factor in [literal(product.sign, REAL)] + (
                [] if product.scale is None else [self.scalar.name(product.scale)]
            ):
                total = let(f"fmul double {total}, {factor}")
            self.scalar.add_at(self.scalar.address(*op.args[:2]), REAL, total)

    def _nonzero(self, value: str, type: str) -> str:
        return self.let(f"{'fcmp une' if type == REAL else 'icmp ne'} {ELEMENTS[type]} {value}, {literal(0, type)}")

    def _total(self, address: str, type: str, instruction: str | None = None) -> str:
        return self._across(
            self.let(f"load {type_text(type, self.width)}, ptr {address}"), type, self.width, instruction
        )

    def _piece(self, vector: str, type: str, width: int, first: int, count: int) -> str:
        whole, numbers = f"<{width} x {ELEMENTS[type]}>", ", ".join(f"i32 {first + lane}" for lane in range(count))
        return self.let(f"shufflevector {whole} {vector}, {whole} poison, <{count} x i32> <{numbers}>")

    def _across(self, vector: str, type: str, width: int, instruction: str | None = None) -> str:
        while width > 1:
            low, high = (self._piece(vector, type, width, first, width // 2) for first in (0, width // 2))
            width //= 2
            vector = self.let(f"{instruction or ADDS[type]} <{width} x {ELEMENTS[type]}> {low}, {high}")
        return self.let(f"extractelement <1 x {ELEMENTS[type]}> {vector}, i64 0")
