"""Moves inner loops that do the same in every turn, such as a Cholesky factor of a shared matrix, out of a loop."""

from posterity.compiler.loops.dependence import acts, influences
from posterity.compiler.loops.effects import EffectsOf, read_by
from posterity.ir.kernel.code import Block, Value, is_inside, written_by
from posterity.ir.reach import reachable


def _whole(op: Value) -> list[Value]:
    return [op, *(inner for block in op.blocks for inner in block.walk())]


def _invariant_ops(loop: Value, effects: EffectsOf) -> list[Value]:
    body = loop.blocks[0]
    edges, staying = influences(body), {body.counter, *effects[loop].writes}
    read_so_far: dict[Value, Value] = {}
    for op in body.ops:
        for inner in _whole(op):
            # Each loop or branch moves whole or not at all.
            edges[inner].append(op)
            if acts(inner) or inner.code == "late_array" or any(not body.holds(each) for each in written_by(inner)):
                staying.add(inner)
            for buffer in written_by(inner):
                # If a reader that comes before this write stays, it must not find the buffer already changed.
                if buffer in read_so_far:
                    edges[read_so_far[buffer]].append(buffer)
        for buffer in (buffer for inner in _whole(op) for buffer in read_by(inner)):
            marker = read_so_far.setdefault(buffer, Value("read", (), ""))
            edges[op].append(marker)
    while True:
        staying, guarded, exposed = reachable(staying, edges), False, set()
        for op in body.walk():
            if guarded and op.code == "load" and op not in staying and not is_inside(*op.args):
                exposed.add(op)
            guarded |= op.code == "check" and op.detail and op in staying
        if not exposed:
            return [op for op in body.ops if op not in staying]
        staying |= exposed


def _move(op: Value, block: Block) -> None:
    op.block = block
    for inner in op.blocks:
        inner.parent, inner.depth = block, block.depth + 1
        for each in inner.ops:
            _move(each, inner)


def lift(block: Block) -> None:
    """In place, innermost loops first."""
    ops = []
    for op in block.ops:
        if op.blocks and op.code != "custom":
            body = op.blocks[0]
            lift(body)
            if (
                op.code == "for"
                and op.args[0].low > 1
                and any(inner.blocks or inner.code == "native" for inner in body.ops)
            ):
                lifted = _invariant_ops(op, EffectsOf())
                for each in lifted:
                    _move(each, block)
                body.ops = [inner for inner in body.ops if inner.block is body]
                ops += lifted
        ops.append(op)
    block.ops = ops
