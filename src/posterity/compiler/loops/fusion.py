"""Merges a loop that fills an array into the loop that reads it, so that the array need not exist."""

from posterity.compiler.loops.effects import EffectsOf, independent
from posterity.ir.kernel.code import PURE, RESULTS, Block, Value


def _merge(first: Value, second: Value) -> None:
    source, body = first.blocks[0], second.blocks[0]
    for op in source.walk():
        op.args = tuple(body.counter if arg is source.counter else arg for arg in op.args)
        for inner in op.blocks:
            if op.code == "for":
                inner.count = op.args[0]
    for op in source.ops:
        op.block = body
        for inner in op.blocks:
            inner.parent = body
    body.ops[:0] = source.ops


def _consumer(producer: Value, later: list[Value], effects: EffectsOf) -> Value | None:
    """The next operation that the producer cannot move past, if it is a loop worth merging with."""
    made = effects[producer]
    # Results stay where they are written, so that a later rejection does not lose them.
    if not any(buffer.code == "array" for buffer in made.writes) or any(each.detail is RESULTS for each in made.writes):
        return None
    first = next((op for op in later if made.conflicts(effects[op])), None)

    def alike(op: Value) -> bool:
        return op.code == "for" and op.args[0] is producer.args[0]

    if first is None or not alike(first):
        return None
    # An array that outlives the merged loop would make its gradient need a tape.
    fills = all(op.code in PURE or op.code == "store" for op in producer.blocks[0].ops) and made.size <= 4
    readers = [op for op in later if made.writes & effects[op].reads]
    if not fills and not all(buffer.block is producer.block or buffer.code == "input" for buffer in made.writes):
        return None
    return (
        first
        if all(alike(op) and independent([producer, op], effects) for op in [first, *readers * (not fills)])
        else None
    )


def fuse(block: Block, effects: EffectsOf) -> bool:
    """In place. Says whether anything changed."""
    changed = False
    acting = [op for op in block.ops if op.code not in PURE]
    merged = set()
    for position, op in enumerate(acting):
        if op.code == "for" and (consumer := _consumer(op, acting[position + 1 :], effects)) is not None:
            _merge(op, consumer)
            del effects[consumer]
            merged.add(op)
            changed = True
    block.ops = [op for op in block.ops if op not in merged]
    for op in block.ops:
        if op.blocks:
            changed |= fuse(op.blocks[0], effects)
    return changed
