"""Shrinks an array of which each turn of a loop uses only a slab of its own, to that slab, inside the loop.

A table such as `p[i, j, k]` is often filled and read within one turn of `i` and `j`. Once it is local, the loops write
nothing that outlives them, so they need no tape and can run in vector lanes.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from posterity.compiler.loops.dependence import varying
from posterity.compiler.loops.effects import ACCESSES, Footprint, Ranges, linear_terms, own_footprint
from posterity.compiler.loops.rewriter import Rewriter
from posterity.ir.kernel.algebra import split_offset
from posterity.ir.kernel.arrays import empty
from posterity.ir.kernel.code import INT, Block, Value, constant


@dataclass(frozen=True)
class Slab:
    body: Block
    footprint: Footprint
    fill: Value | None  # The constant that the array held before the loop.


def _limits(condition: Value) -> Iterator[tuple[Value, float, float]]:
    """Ints, each with a range that it lies in if the condition holds."""
    if condition.code == "and":
        for part in condition.args:
            yield from _limits(part)
    elif condition.code in ("less", "less_equal") and condition.args[0].type == INT:
        left, right = condition.args
        gap = condition.code == "less"
        if left.code == "constant":
            value, offset = split_offset(right)
            yield value, left.detail + gap - offset, math.inf
        elif right.code == "constant":
            value, offset = split_offset(left)
            yield value, -math.inf, right.detail - gap - offset


def _uses(block: Block, ranges: Ranges) -> Iterator[tuple[Value, Value, Ranges]]:
    """Each array of fixed size with each operation on it, and what the checks before that have shown."""
    for op in block.ops:
        if op.code == "check":
            for value, low, high in _limits(op.args[0]):
                known = ranges.get(value, (value.low, value.high))
                ranges = {**ranges, value: (max(low, known[0]), min(high, known[1]))}
        for arg in op.args:
            if arg.code == "array" and (arg.args[0].constant or 0) > 1:
                yield arg, op, ranges
        for inner in op.blocks:
            yield from _uses(inner, ranges)


def _slab(array: Value, uses: list[tuple[Value, Ranges]]) -> Slab | None:
    reads = [op for op, _ in uses if op.code == "load"]
    if not reads or any(op.code not in ACCESSES for op, _ in uses):
        return None
    around = [block for block in reads[0].block.outwards() if block.depth > array.block.depth and block.kind != "if"]
    if not around or (body := around[-1]).kind != "for":
        return None
    outside = [op for op, _ in uses if not body.holds(op)]
    if not all(op.code == "store" and op.args[2].code == "constant" for op in outside):
        return None
    fills = {op.args[2] for op in outside}
    footprint = own_footprint((body, op.args[1], ranges) for op, ranges in uses if body.holds(op))
    if len(fills) > 1 or not footprint or not 0 <= footprint.high - footprint.low < array.args[0].constant:
        return None
    return Slab(body, footprint, fills.pop() if fills else None)


def find_slabs(root: Block) -> dict[Value, Slab]:
    uses = defaultdict(list)
    for array, op, ranges in _uses(root, {}):
        uses[array].append((op, ranges))
    slabs = {array: slab for array in uses if (slab := _slab(array, uses[array]))}
    # An array of data is computed once, and is better kept whole.
    varies = varying(root) if slabs else set()
    return {array: slab for array, slab in slabs.items() if array in varies}


class Shrinker(Rewriter):
    def __init__(self, slabs: dict[Value, Slab]):
        super().__init__()
        self.slabs = slabs

    def copy_block(self, block: Block) -> None:
        for array, slab in self.slabs.items():
            if slab.body is block:
                low, high, spacing = slab.footprint
                local = empty((int(high - low) // spacing + 1,), array.type)
                self.new[array] = local.buffer
                if slab.fill is not None:
                    local.assign(slab.fill)
        super().copy_block(block)

    def copy(self, op: Value) -> None:
        if op.code not in ACCESSES or not (slab := self.slabs.get(op.args[0])):
            super().copy(op)
        elif op.code == "load":
            self.new[op] = self.builder.load(self.new[op.args[0]], self._index(op, slab))
        elif slab.body.holds(op):
            self.builder.write(op.code, self.new[op.args[0]], self._index(op, slab), self.value(op.args[2]))

    def _index(self, access: Value, slab: Slab) -> Value:
        (terms, offset), (low, _, spacing) = linear_terms(access.args[1]), slab.footprint
        index = constant((offset - int(low)) // spacing)
        for term, factor in terms.items():
            if term is not slab.body.counter and slab.body.holds(term):
                index = index + self.new[term] * (factor // spacing)
        return index
