"""Which operations of a kernel can be affected by which, through arguments, buffers or control."""

from collections import defaultdict

from posterity.compiler.loops.rewriter import Rewriter
from posterity.ir.kernel.code import POSITION, TUNED, Block, Value, is_density, written_by
from posterity.ir.reach import reachable


def influences(block: Block) -> dict[Value, list[Value]]:
    """For each value, the operations inside the block, and the buffers, that it directly affects."""
    edges: dict[Value, list[Value]] = defaultdict(list)
    for op in block.walk():
        for cause in op.args if op.block is block else (*op.args, op.block.owner):
            # One summand of the log density is not affected by the others.
            if not is_density(cause):
                edges[cause].append(op)
        edges[op] += written_by(op)
        if op.code == "again" and op.block is not block:
            edges[op].append(op.block.owner)
        elif op.code == "for":
            edges[op].append(op.blocks[0].counter)
        elif op.code == "custom":
            for inner in op.blocks[0].walk():
                edges[inner].append(op)
    return edges


def acts(op: Value) -> bool:
    """Whether an operation does something that running it fewer times would lose."""
    return op.code == "say" or (op.code == "native" and op.detail.acts)


def varying(root: Block) -> set[Value]:
    """What depends on the position or on chance, or runs only if something that does is true."""

    def is_source(op: Value) -> bool:
        if op.code != "input":
            return acts(op)
        return op.detail is POSITION or op.detail.writable or op.detail.name.startswith(TUNED)

    return reachable(filter(is_source, root.walk()), influences(root))


class DataOnly(Rewriter):
    """Copies just the part of a kernel that does not vary, and none of its log density."""

    def __init__(self, root: Block):
        super().__init__()
        self.varies = varying(root)

    def will_write(self, loop: Value) -> None:
        return None

    def copy(self, op: Value) -> None:
        if op in self.varies or (op.code == "add_to" and is_density(op.args[0])):
            return
        if op.code == "custom":
            self.copy_block(op.blocks[0])
        else:
            super().copy(op)
            self.copied(op)

    def copied(self, op: Value) -> None:
        """Where a subclass saves what it wants."""
