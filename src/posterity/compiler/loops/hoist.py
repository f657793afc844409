"""Splits a kernel in two: what depends on the data alone runs once and leaves tables for the rest."""

import math
from collections import defaultdict
from dataclasses import dataclass

from posterity.compiler.loops.dependence import DataOnly, varying
from posterity.compiler.loops.effects import read_by
from posterity.compiler.loops.liveness import prune
from posterity.compiler.loops.rewriter import Rewriter
from posterity.compiler.loops.timeline import Timeline, loop_table, most_turns
from posterity.ir.kernel.algebra import ONE, ZERO, converted
from posterity.ir.kernel.arrays import Stored
from posterity.ir.kernel.code import (
    BOOL,
    BUFFERS,
    BUILDER,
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
from posterity.ir.kernel.staging import add_to_density

# A value is looked up if computing it would cost more than this many simple operations.
CHEAPEST_TABULATED = 4
COSTLY = frozenset({"call", "divide", "sqrt", "quotient", "remainder", "to_real"})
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
            if costs[op] > CHEAPEST_TABULATED and most_turns(loops) is not None:
                self.values[op] = loops
        self.names = {op: f"{PREPARED}{n}" for n, op in enumerate(timeline.forward_ops)}

    def slot(self, op: Value, new: dict[Value, Value], writable: bool) -> Stored:
        """Where a value is kept, for the current turns of its loops."""
        loops, type = self.values[op], INT if op.type == BOOL else op.type
        input = Input(self.names[op], writable, min(op.low, 0), max(op.high, 0))  # Zero where it is never reached.
        table = loop_table(
            most_turns(loops) or [], lambda size: BUILDER.get().shared_buffer("input", size, type, input)
        )
        return table.part(*(new[loop.counter] for loop in loops))


def _table(name: str, size: Value, type: str, writable: bool) -> Value:
    return BUILDER.get().shared_buffer("input", size, type, Input(name, writable))


class _Main(Rewriter):
    def __init__(self, plan: _Plan):
        super().__init__()
        self.plan = plan

    def copy(self, op: Value) -> None:
        plan = self.plan
        if op in plan.values:
            self.new[op] = converted(plan.slot(op, self.new, writable=False).at(), op.type)
        elif op in plan.arrays:
            self.new[op] = _table(plan.names[op], op.args[0], op.type, writable=False)
        elif is_density(op):
            super().copy(op)
            add_to_density(self.builder.load(_table(CONSTANT_TERMS, ONE, REAL, writable=False), ZERO))
        elif op in plan.varying or not self._done_once(op):
            super().copy(op)

    def _done_once(self, op: Value) -> bool:
        return op.code == "check" or any(is_density(buffer) or buffer in self.plan.arrays for buffer in written_by(op))


class _Prepare(DataOnly):
    def __init__(self, root: Block, plan: _Plan, wanted: set[str]):
        super().__init__(root)
        self.plan = plan
        self.wanted = {op for op, name in plan.names.items() if name in wanted}

    def copy(self, op: Value) -> None:
        if op.code == "add_to" and is_density(op.args[0]) and op not in self.varies:
            self.builder.write("add_to", _table(CONSTANT_TERMS, ONE, REAL, writable=True), ZERO, self.value(op.args[2]))
        elif op in self.plan.arrays and op in self.wanted:
            self.new[op] = _table(self.plan.names[op], op.args[0], op.type, writable=True)
        else:
            super().copy(op)

    def copied(self, op: Value) -> None:
        if op in self.wanted:
            self.plan.slot(op, self.new, writable=True).assign(self.new[op])


def hoist(root: Block) -> Hoisted:
    """The first kernel's writable inputs must start at zero."""
    plan = _Plan(root)
    main = prune(_Main(plan).run(root))
    wanted = {op.detail.name for op in main.ops if op.code == "input"}
    return Hoisted(prune(_Prepare(root, plan, wanted).run(root)), main)
