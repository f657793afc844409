"""Gets the values of the forward sweep to the reverse one.

The kernel and each fused body are a *region*, whose values are all still at hand when its reverse sweep starts. In
any other block the reverse sweep recomputes what is cheap, and the forward sweep saves the rest: in a table with an
element for each iteration where the loops are rectangular, and otherwise on a stack. What is saved and never wanted
is pruned afterwards.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from posterity.compiler.loops.rewriter import Rewriter
from posterity.compiler.loops.timeline import Timeline, loop_table, most_turns
from posterity.ir.kernel.algebra import ZERO, converted
from posterity.ir.kernel.arrays import Stored
from posterity.ir.kernel.code import BOOL, BUFFERS, INT, LOOPS, Block, Value, is_read_only
from posterity.ir.kernel.staging import maximum, new_buffer

COSTLY = frozenset({"call", "divide", "sqrt"})


@dataclass
class _Saved:
    loops: list[Block]  # Those between the block and its region.
    tables: dict[Value, Stored] = field(default_factory=dict)
    stacked: list[Value] = field(default_factory=list)
    buffers: list[Value] = field(default_factory=list)


def _stored_type(op: Value) -> str:
    return INT if op.type in (BOOL, "") else op.type


class Tape:
    def __init__(self, forward: Rewriter, root: Block):
        self.forward = forward
        self.builder = forward.builder
        self.sizes = {op: _read_final_size(op) for op in list(root.walk()) if op.code == "late_array"}
        self.timeline = Timeline(root)
        self.regions: set[Block] = set()
        self.depths: dict[Block, int] = {}  # Where each block's reverse sweep is being built.
        self.saved: dict[Block, _Saved] = {}
        self._recovered: list[dict[Value, Value]] = []

    @contextmanager
    def region(self, block: Block) -> Iterator[None]:
        self.regions.add(block)
        self.depths[block] = self.builder.block.depth
        yield

    def _worth_saving(self, op: Value) -> bool:
        if op.code == "load":
            buffer = op.args[0]
            return not (is_read_only(buffer) or (buffer.block in self.regions and self.timeline.settled(buffer, op)))
        # A `repeat` stands for the number of its turns.
        return (
            op.code in COSTLY
            or (op.code == "repeat" and op in self.forward.new)
            or bool(op.code == "native" and op.type)
        )

    def save(self, block: Block, sweeps: list[Block]) -> None:
        """End a block's forward sweep. `sweeps` are the hand-written reverse sweeps inside it."""
        new, outside = self.forward.new, [each for each in block.outwards() if each not in self.regions]
        region = outside[-1].parent
        assert region
        saved = self.saved[block] = _Saved([each for each in outside if each.kind in LOOPS])
        read = {
            arg for sweep in sweeps for op in sweep.walk() if op.code not in ("shadow", "active") for arg in op.args
        }
        saved.buffers = [op for op in block.ops if op.code in BUFFERS and op in read]
        for buffer in saved.buffers:
            self.builder.emit("push_array", (new[buffer], self.forward.value(self.sizes.get(buffer, buffer.args[0]))))
        counts = most_turns(saved.loops[::-1])
        if counts is None and all(
            loop.kind == "for" and loop.count.block.depth <= region.depth for loop in saved.loops
        ):
            with self.builder.before(self.depths[region]):
                counts = [maximum(self.forward.value(loop.count), 0) for loop in saved.loops[::-1]]
        for op in filter(self._worth_saving, block.ops):
            value = converted(new[op], _stored_type(op))
            if counts is not None:
                with self.builder.before(self.depths[region]):
                    saved.tables[op] = loop_table(counts, partial(new_buffer, type=value.type))
                saved.tables[op][tuple(new[loop.counter] for loop in saved.loops[::-1])] = value
            else:
                self.builder.emit("push", (value,), detail=id(op))
                saved.stacked.append(op)

    def uses_stack(self, loop: Value) -> bool:
        blocks = [loop.blocks[0], *(block for op in loop.blocks[0].walk() for block in op.blocks)]
        return any(self.saved[block].stacked for block in blocks if block in self.saved)

    @contextmanager
    def restored(self, block: Block, counter: Value | None) -> Iterator[None]:
        """Start a block's reverse sweep."""
        known = {} if counter is None else {block.counter: counter}
        self._recovered.append(known)
        self.depths[block] = self.builder.block.depth
        for op in reversed(self.saved[block].stacked):
            known[op] = converted(self.builder.emit("pop", (), _stored_type(op), id(op)), op.type or INT)
        for buffer in reversed(self.saved[block].buffers):
            known[buffer] = new_buffer(self.size_of(buffer), buffer.type)
            self.builder.emit("pop_array", (known[buffer], self.size_of(buffer)))
        yield
        self._recovered.pop()

    def recover(self, old: Value) -> Value:
        """A forward value, in the reverse sweep of its block or of one inside that."""
        if old.code == "constant" or old.block in self.regions:
            return self.forward.value(old)
        for known in reversed(self._recovered):
            if old in known:
                return known[old]
        saved = self.saved[old.block]
        if old in saved.tables:
            counters = [self.recover(loop.counter) for loop in saved.loops[::-1]]
            value = converted(saved.tables[old].at(*counters), old.type or INT)
        elif old.code == "load":
            value = self.builder.load(self.forward.new[old.args[0]], self.recover(old.args[1]))
        else:
            value = self.builder.apply(old.code, *map(self.recover, old.args), detail=old.detail)
        self._recovered[-1][old] = value
        return value

    def size_of(self, buffer: Value) -> Value:
        return self.recover(self.sizes.get(buffer, buffer.args[0]))


def _read_final_size(late_array: Value) -> Value:
    """Add a read of the size at the end of the array's block, to be saved like any other."""
    block, size = late_array.block, Value("load", (late_array.args[0], ZERO), INT)
    size.block = block
    block.ops.insert(len(block.ops) - (block.kind == "repeat"), size)
    return size
