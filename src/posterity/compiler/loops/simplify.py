"""The rewrites that every fast kernel gets, in their order."""

from posterity.compiler.loops.effects import EffectsOf
from posterity.compiler.loops.flattening import Flattener
from posterity.compiler.loops.fusion import fuse
from posterity.compiler.loops.lifting import lift
from posterity.compiler.loops.liveness import prune, without_last_writes
from posterity.compiler.loops.recurrences import Scanner, find_recurrences
from posterity.compiler.loops.rewriter import Rewriter
from posterity.compiler.loops.scoping import narrow_arrays
from posterity.compiler.loops.slabs import Shrinker, find_slabs
from posterity.compiler.loops.summands import Summands
from posterity.ir.kernel.code import POSITION, Block, Value, constant

# Written out, the arrays of a short loop (the states of a chain, the parts of a mixture) become plain values.
MOST_UNROLLED_ITERATIONS = 6
# A row of data times a vector, written out, holds its columns in registers until the reverse sweep.
MOST_UNROLLED_IN_A_SUM = 4
MOST_UNROLLED_OPERATIONS = 400


def _reads_data(op: Value) -> bool:
    return op.code == "load" and op.args[0].code == "input" and op.args[0].detail is not POSITION


class Unroller(Rewriter):
    def _unrolled_size(self, op: Value) -> tuple[int, bool]:
        """The size of an operation once its short loops are written out, and whether it is one of them."""
        size = sum(self._unrolled_size(inner)[0] if inner.blocks else 1 for block in op.blocks for inner in block.ops)
        count = self.new.get(op.args[0], op.args[0]).constant if op.code == "for" else None
        plain = all(inner.code in ("load", "add", "multiply", "add_to") for inner in op.blocks[0].ops)
        most = MOST_UNROLLED_IN_A_SUM if plain and any(map(_reads_data, op.blocks[0].ops)) else MOST_UNROLLED_ITERATIONS
        if count is not None and count <= most and size * count <= MOST_UNROLLED_OPERATIONS:
            return size * max(count, 0), True
        return size + 1, False

    def copy_control(self, op: Value, args: tuple[Value, ...]) -> None:
        if op.code == "for" and args[0].high <= MOST_UNROLLED_ITERATIONS and self._unrolled_size(op)[1]:
            for iteration in range(args[0].constant):
                self.new[op.blocks[0].counter] = constant(iteration)
                self.copy_block(op.blocks[0])
        else:
            super().copy_control(op, args)


class _Opener(Summands):
    def copy(self, op: Value) -> None:
        if op.code == "call" and op.detail.opens:
            self.new[op] = op.detail.body(*map(self.value, op.args))
        else:
            super().copy(op)


def tidy(root: Block) -> Block:
    return prune(Flattener().run(prune(without_last_writes(root))))


def gather_summands(root: Block) -> Block:
    return prune(Summands().run(prune(root)))


def restructure(root: Block) -> Block:
    root = prune(Unroller().run(root))
    narrow_arrays(root)
    lift(prune(root))
    if recurrences := find_recurrences(root):
        root = prune(Scanner(recurrences).run(root))
        narrow_arrays(root)
    fuse(root, EffectsOf())
    while slabs := find_slabs(root):
        root = prune(Shrinker(slabs).run(root))
        fuse(root, EffectsOf())
    return prune(_Opener().run(root))


def simplify(root: Block) -> Block:
    return restructure(gather_summands(root))
