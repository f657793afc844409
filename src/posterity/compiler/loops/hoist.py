"""Splits a kernel in two: what depends on the data alone runs once and leaves tables for the rest."""

import math
from collections import defaultdict
from dataclasses import dataclass

from posterity.compiler.loops.dependence import varying
from posterity.compiler.loops.effects import read_by
from posterity.compiler.loops.liveness import prune
from posterity.compiler.loops.rewriter import Rewriter
from posterity.compiler.loops.timeline import Timeline, loop_table
from posterity.ir.kernel.algebra import ONE, ZERO, converted
from posterity.ir.kernel.arrays import Stored
from posterity.ir.kernel.code import (
    BOOL,
    BUFFERS,
    INT,
    LOOPS,
    PURE,
    REAL,
    Block,
    Input,
    Value,
    is_density,
    is_read_only,
    written_by,
)

# A value is looked up if computing it would cost more than this many simple operations.
CHEAPEST_TABULATED = 4
COSTLY = frozenset({"call", "divide", "sqrt", "quotient", "remainder", "to_real"})
# A table over several nested loops is not tied to the size of the data, so it has a limit.
LARGEST_NESTED_TABLE = 1 << 22
PREPARED = "prepared "
CONSTANT_TERMS = PREPARED + "constant"


@dataclass(frozen=True)
class Hoisted:
    prepare: Block
    main: Block


class _Plan:
    """Which values and arrays the first kernel leaves for the second."""

    def __init__(self, root: Block):
        self.varying = varying(root)
        timeline = Timeline(root)
        self.values: dict[Value, list[Block]] = {}  # With the loops that each one's table runs over.
        self.arrays = {
            op
            for op in root.ops
            if op.code == "array" and op not in self.varying and op.args[0].code == "constant" and op.args[0] is not ONE
        }
        costs: dict[Value, float] = defaultdict(float)
        loops_of: dict[Value, set[Block]] = defaultdict(set)
        for op in timeline.forward_ops:
            self.arrays -= {buffer for buffer in read_by(op) if not timeline.settled(buffer, op)}
        for op in timeline.forward_ops:
            if op.code == "for":
                loops_of[op.blocks[0].counter] = {op.blocks[0]}
            if op in self.varying or not (op.code in PURE or op.code == "load"):
                continue
            scalars = [arg for arg in op.args if arg.code not in BUFFERS]
            loops_of[op] = set().union(*(loops_of[arg] for arg in scalars))
            own = CHEAPEST_TABULATED if op.code in COSTLY else 0.25 if op.type == INT else 1
            if op.code == "load" and not (is_read_only(op.args[0]) or op.args[0] in self.arrays):
                loops_of[op], own = {block for block in op.block.outwards() if block.kind in LOOPS}, math.inf
            costs[op] = own + sum(costs[arg] for arg in scalars)
            loops = sorted(loops_of[op], key=lambda loop: loop.depth)
            if costs[op] > CHEAPEST_TABULATED and _fits_table(loops):
                self.values[op] = loops
        self.names = {op: f"{PREPARED}{n}" for n, op in enumerate(timeline.forward_ops)}


def _fits_table(loops: list[Block]) -> bool:
    size = 1
    for loop in loops:
        if loop.kind != "for" or loop.count.constant is None:
            return False
        size *= loop.count.constant
    return len(loops) < 2 or size <= LARGEST_NESTED_TABLE


class _Half(Rewriter):
    writable: bool

    def __init__(self, plan: _Plan):
        super().__init__()
        self.plan = plan

    def buffer(self, name: str, size: Value, type: str) -> Value:
        return self.builder.shared_buffer("input", size, type, Input(name, self.writable))

    def slot(self, op: Value) -> Stored:
        loops, type = self.plan.values[op], INT if op.type == BOOL else op.type
        table = loop_table([loop.count for loop in loops], lambda size: self.buffer(self.plan.names[op], size, type))
        return table.part(*(self.new[loop.counter] for loop in loops))


class _Main(_Half):
    writable = False

    def copy(self, op: Value) -> None:
        plan = self.plan
        if op in plan.values:
            self.new[op] = converted(self.slot(op).at(), op.type)
        elif op in plan.arrays:
            self.new[op] = self.buffer(plan.names[op], op.args[0], op.type)
        elif op.code == "input" and is_density(op):
            super().copy(op)
            self.builder.write(
                "add_to", self.new[op], ZERO, self.builder.load(self.buffer(CONSTANT_TERMS, ONE, REAL), ZERO)
            )
        elif op in plan.varying or not self._done_once(op):
            super().copy(op)

    def _done_once(self, op: Value) -> bool:
        return op.code == "check" or any(is_density(buffer) or buffer in self.plan.arrays for buffer in written_by(op))


class _Prepare(_Half):
    writable = True

    def __init__(self, plan: _Plan, wanted: set[str]):
        super().__init__(plan)
        self.wanted = wanted

    def will_write(self, loop: Value) -> None:
        return None

    def copy(self, op: Value) -> None:
        plan = self.plan
        if op.code == "input" and is_density(op):
            self.new[op] = self.buffer(CONSTANT_TERMS, ONE, REAL)
        elif op in plan.arrays and plan.names[op] in self.wanted:
            self.new[op] = self.buffer(plan.names[op], op.args[0], op.type)
        elif op.code == "custom" and op not in plan.varying:
            self.copy_block(op.blocks[0])
        elif op not in plan.varying:
            super().copy(op)
            if op in plan.values and plan.names[op] in self.wanted:
                self.slot(op).assign(self.new[op])


def hoist(root: Block) -> Hoisted:
    """The first kernel's writable inputs must start at zero."""
    plan = _Plan(root)
    main = prune(_Main(plan).run(root))
    wanted = {op.detail.name for op in main.ops if op.code == "input"}
    return Hoisted(prune(_Prepare(plan, wanted).run(root)), main)
