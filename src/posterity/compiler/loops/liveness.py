"""Removes whatever cannot affect a kernel's results, status or messages."""

from collections import defaultdict

from posterity.compiler.loops.effects import EffectsOf, read_by
from posterity.ir.kernel.code import LOOPS, PURE, Block, Value, is_density, written_by

ALWAYS_NEEDED = frozenset({"check", "say", "result", "push_array", "pop_array"})


def _overwritten(block: Block) -> set[Value]:
    """The stores of a block that a later one replaces before anything can look."""
    dead: set[Value] = set()
    stored_later: dict[Value, set[Value]] = defaultdict(set)
    for op in reversed(block.ops):
        if op.code == "store":
            buffer, index, _ = op.args
            if index in stored_later[buffer]:
                dead.add(op)
            stored_later[buffer].add(index)
        elif op.blocks:
            stored_later.clear()
        elif op.code not in PURE:
            for arg in op.args:
                stored_later.pop(arg, None)
    return dead


def without_last_writes(root: Block) -> Block:
    """In place: drop what is written to an array after its last read."""
    effects, read_later = EffectsOf(), set()

    def sweep(block: Block) -> None:
        kept = []
        for op in reversed(block.ops):
            if op.code in LOOPS:
                read_later.update(effects[op].reads)
            for inner in op.blocks:
                sweep(inner)
            read_later.update(read_by(op))
            if op.code not in ("store", "add_to") or op.args[0].code != "array" or op.args[0] in read_later:
                kept.append(op)
        block.ops = kept[::-1]

    # A hand-written sweep reads later than its place says.
    if not any(op.code == "custom" for op in root.walk()):
        sweep(root)
    return root


def prune(root: Block) -> Block:
    """In place."""
    blocks = [root]
    implied: dict[object, list[Value]] = defaultdict(list)  # By an operation, a buffer's contents or a tape slot.
    pending: list[Value] = []

    def survey(block: Block, sweep: Value | None) -> None:
        dead = _overwritten(block)
        for op in block.ops:
            if op.code in PURE or op in dead:
                continue
            needed = op.code in ALWAYS_NEEDED or (op.code == "native" and op.detail.acts) or is_density(op)
            for buffer in written_by(op):
                implied["contents", id(buffer)].append(op)
                needed |= buffer.code in ("input", "shadow")
            if needed:
                (pending if sweep is None else implied[sweep]).append(op)
            elif op.code == "again":
                implied[block.owner].append(op)
            elif op.code == "push":
                implied["tape", op.detail].append(op)
            for position, inner in enumerate(op.blocks):
                blocks.append(inner)
                survey(inner, op if position else sweep)

    survey(root, None)
    live: set[Value] = set()
    while pending:
        op = pending.pop()
        if op in live:
            continue
        live.add(op)
        pending += op.args
        if op.block.parent:
            pending.append(op.block.owner)
        if op.code not in PURE and op.code not in ("input", "table", "array"):
            pending += implied.get(op, ())
            for buffer in read_by(op):
                pending += implied.pop(("contents", id(buffer)), ())
            if op.code == "pop":
                pending += implied["tape", op.detail]
    for block in blocks:
        block.ops = [op for op in block.ops if op in live]
    return root
