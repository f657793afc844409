"""Cuts the longest loop of a log density into parts that can run on separate cores.

Each part is a run of the whole kernel over a share of that loop's rows, and only the first adds the other terms. So
the log densities of the parts add up to the whole, and so do their gradients.
"""

from posterity.compiler.loops.effects import EffectsOf
from posterity.compiler.loops.rewriter import Rewriter
from posterity.ir.kernel.algebra import ONE, ZERO
from posterity.ir.kernel.code import INT, Block, Input, Value, is_density
from posterity.ir.kernel.staging import loop, maximum, minimum, when

PART = "part"
ROWS_IN_A_BATCH = 64


def longest_sum(root: Block, costs: dict[Value, float]) -> Value | None:
    """The costliest loop that only adds to the log density."""
    effects = EffectsOf()
    if any(op.code == "say" for op in root.walk()):
        return None
    loops = [op for op in root.ops if op.code == "for" and op.args[0].constant and not effects[op].serial]
    return max((op for op in loops if all(map(is_density, effects[op].writes))), key=costs.__getitem__, default=None)


class _Partitioner(Rewriter):
    def __init__(self, shared: Value, parts: int):
        super().__init__()
        self.shared = shared
        self.parts = parts

    def part(self) -> Value:
        return self.builder.load(
            self.builder.shared_buffer("input", ONE, INT, Input(PART, False, 0, self.parts - 1)), ZERO
        )

    def copy(self, op: Value) -> None:
        if op is self.shared:
            rows = op.args[0].constant
            share = -(-rows // (self.parts * ROWS_IN_A_BATCH)) * ROWS_IN_A_BATCH
            start = self.part() * share
            for step in loop(maximum(minimum(rows - start, share), 0)):
                self.new[op.blocks[0].counter] = step + start
                self.copy_block(op.blocks[0])
        elif op.code == "add_to" and is_density(op.args[0]) and not self.shared.blocks[0].holds(op):
            with when(self.part() == 0):
                super().copy(op)
        else:
            super().copy(op)


def partitioned(root: Block, shared: Value, parts: int) -> Block:
    return _Partitioner(shared, parts).run(root)
