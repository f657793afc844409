"""When a kernel's buffers stop changing, and the tables that carry a value from one run of its loops to another."""

import math
from collections.abc import Callable, Iterable

from posterity.ir.kernel.arrays import Stored, product
from posterity.ir.kernel.code import LOOPS, PURE, Block, Value, constant, written_by

# A table over several loops is not tied to the size of the data, so it has a limit.
LARGEST_NESTED_TABLE = 1 << 22


class Timeline:
    def __init__(self, root: Block):
        self.forward_ops: list[Value] = []  # In the order of the text, without hand-written reverse sweeps.
        self._start: dict[Value, int] = {}
        self._last_write: dict[Value, int] = {}
        self._survey(root)

    def _survey(self, block: Block) -> None:
        for op in block.ops:
            self._start[op] = len(self.forward_ops)
            self.forward_ops.append(op)
            for buffer in written_by(op):
                self._last_write[buffer] = self._start[op]
            for inner in op.blocks[:1]:
                self._survey(inner)

    def settled(self, buffer: Value, op: Value) -> bool:
        """Whether the buffer keeps, for the rest of its life, what it holds when the operation starts."""
        loops = [
            block.owner for block in op.block.outwards() if block.kind in LOOPS and block.depth > buffer.block.depth
        ]
        return self._last_write.get(buffer, -1) < self._start[loops[-1] if loops else op]


def perfect_nest(loop: Value) -> list[Block]:
    """Its body, and those of the loops of fixed length inside, for as long as each is all that the last one does.

    What an outer body loads does not change while the inner loops run, so it could be loaded in each of their turns.
    """
    body = loop.blocks[0]
    acting = [op for op in body.ops if op.code not in PURE and op.code != "load"]
    alone = len(acting) == 1 and acting[0].code == "for" and (acting[0].args[0].constant or 0) > 0
    if not alone:
        return [body]
    written = {buffer for op in acting[0].blocks[0].walk() for buffer in written_by(op)}
    stale = any(op.code == "load" and op.args[0] in written for op in body.ops)
    return [body] if stale else [body, *perfect_nest(acting[0])]


def turns(loops: Iterable[Block]) -> int:
    """Of nested loops of fixed lengths."""
    return math.prod(block.count.constant for block in loops)


def most_turns(loops: list[Block]) -> list[Value] | None:
    """Constant bounds on the counts of nested loops, if a table of that shape is of a reasonable size."""
    if any(loop.kind != "for" or loop.count.high == math.inf for loop in loops):
        return None
    bounds = [max(int(loop.count.high), 0) for loop in loops]
    exact = len(loops) == 1 and loops[0].count.constant is not None
    return list(map(constant, bounds)) if exact or math.prod(bounds) <= LARGEST_NESTED_TABLE else None


def loop_table(counts: list[Value], allocate: Callable[[Value], Value]) -> Stored:
    """An element for each iteration of nested loops. The longest runs fastest, as it is the one to vectorise."""
    order = sorted(range(len(counts)), key=lambda axis: (-counts[axis].high, -axis))
    strides = [product([counts[faster] for faster in order[: order.index(axis)]]) for axis in range(len(counts))]
    buffer = allocate(product(counts))
    return Stored(buffer, counts, buffer.type, 0, strides)
