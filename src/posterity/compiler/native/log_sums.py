"""Keeps a sum of logs that a vector loop adds to the log density as a product, and takes one log of that."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING

from posterity.compiler.native.instructions import literal, type_text
from posterity.ir.kernel.code import BOOL, REAL, Value, is_density
from posterity.maths.elementary import log

if TYPE_CHECKING:
    from posterity.compiler.native.vector import VectorWriter

FEWEST_TURNS = 3
# A product that would pass these is moved into the sum of logs, and starts again.
SMALLEST_PRODUCT, LARGEST_PRODUCT = 1e-300, 1e300
# A product carries an absolute error of about 1e-16 a term, which this much scaling leaves harmless.
LARGEST_SCALE_OF_LOG1P = 1e3


@dataclass(frozen=True)
class LogTerm:
    """An `add_to` of a logarithm times a constant, and perhaps times a `scale` that is the same in every turn."""

    op: Value
    logarithm: Value
    constant: float
    scale: Value | None


def log_term(op: Value, writer: VectorWriter, uses: Counter[Value]) -> LogTerm | None:
    value, constant, scale, body = op.args[2], 1.0, None, writer.lanes.body
    if not is_density(op.args[0]) or writer.turns < FEWEST_TURNS:
        return None
    while uses[value] == 1 and value.code in ("negate", "multiply"):
        inside = [arg for arg in value.args if body.holds(arg)]
        outside = [arg for arg in value.args if not body.holds(arg)]
        if len(inside) != 1 or (scale is not None and any(arg.constant is None for arg in outside)):
            return None
        value, factor = inside[0], outside[0].constant if outside else -1.0
        constant, scale = (constant, outside[0]) if factor is None else (constant * factor, scale)
    if uses[value] > 1 or value.code != "call" or value.detail.log_of_plus is None or writer.lanes.stride(value) == 0:
        return None
    exact = value.detail.log_of_plus == 0 or (scale is None and abs(constant) <= LARGEST_SCALE_OF_LOG1P)
    return LogTerm(op, value, constant, scale) if exact else None


class LogSum:
    """It runs on through the turns of any scalar loops around the vector one, as far as its scale stays the same."""

    def __init__(self, term: LogTerm, writer: VectorWriter):
        self.term, self.writer, self.function, self.let = term, writer, writer.function, writer.let
        self.reals, self.one = type_text(REAL, writer.width), literal(1.0, REAL, writer.width)
        self.product, self.logs = self.function.slot(self.reals), self.function.slot(self.reals)
        self.function.entry += self._restart()
        depth = term.scale.block.depth if term.scale is not None else 0
        outermost = [block for block in writer.lanes.body.outwards() if block.depth > depth][-1]
        writer.scalar.afterwards[outermost.owner].append(self._finish)

    def _restart(self) -> list[str]:
        starts = ((self.one, self.product), ("zeroinitializer", self.logs))
        return [f"store {self.reals} {value}, ptr {slot}" for value, slot in starts]

    def _log(self, vector: str) -> str:
        width = self.writer.width
        return self.writer.scalar.module.call_routine(self.function, log, [vector], width, literal(1, BOOL, width))

    def add(self) -> None:
        let, writer, width, reals = self.let, self.writer, self.writer.width, self.reals
        factors = writer.vector(self.term.logarithm.args[0])
        if self.term.logarithm.detail.log_of_plus:
            factors = let(f"fadd contract {reals} {factors}, {self.one}")
        old = let(f"load {reals}, ptr {self.product}")
        new = writer.where_active(let(f"fmul {reals} {old}, {factors}"), REAL, old)
        self.function.do(f"store {reals} {new}, ptr {self.product}")
        small = let(f"fcmp olt {reals} {new}, {literal(SMALLEST_PRODUCT, REAL, width)}")
        large = let(f"fcmp ogt {reals} {new}, {literal(LARGEST_PRODUCT, REAL, width)}")
        with self.function.branch(
            self.function.any_lane(let(f"or {writer.truths} {small}, {large}"), width), rare=True
        ):
            logs = let(f"fadd {reals} {self._log(old)}, {self._log(writer.where_active(factors, REAL, self.one))}")
            writer.scalar.add_at(self.logs, REAL, logs, width)
            self.function.do(f"store {reals} {self.one}, ptr {self.product}")

    def _finish(self) -> None:
        let, scalar, term = self.let, self.writer.scalar, self.term
        product, logs = (let(f"load {self.reals}, ptr {slot}") for slot in (self.product, self.logs))
        total = self.function.across(let(f"fadd {self.reals} {logs}, {self._log(product)}"), REAL, self.writer.width)
        self.function.lines += self._restart()
        # The scale may be infinite where no term was added.
        with self.function.branch(let(f"fcmp une double {total}, 0.0")):
            total = let(f"fmul double {total}, {literal(term.constant, REAL)}")
            if term.scale is not None:
                total = let(f"fmul double {total}, {scalar.name(term.scale)}")
            scalar.add_at(scalar.address(*term.op.args[:2]), REAL, total)
