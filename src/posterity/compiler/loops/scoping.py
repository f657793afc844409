"""Finds arrays that are wholly written before they are read, and forgets what they held before.

That removes the NaNs that a variable starts with. And an array that is declared once but filled afresh in each turn of
a loop moves into that loop, whose turns are then independent.
"""

import itertools
from collections import defaultdict

from posterity.compiler.loops.effects import linear_terms, read_by
from posterity.ir.kernel.code import Block, Value, written_by

MOST_LISTED_ELEMENTS = 4096


def _stored_ranges(store: Value, block: Block) -> list[range]:
    """The elements that a store is sure to reach each time that a block around it runs."""
    loops = [each for each in store.block.outwards() if each.depth > block.depth]
    terms, offset = linear_terms(store.args[1])
    if store.code != "store" or any(each.kind != "for" or each.count.constant is None for each in loops):
        return []
    steps = sorted((terms.pop(each.counter), each.count.constant) for each in loops if each.counter in terms)
    if terms:
        return []
    length, listed, apart = 1, 1, []
    for step, count in steps:
        if step == length:
            length *= count
        else:
            listed *= count
            apart.append(range(0, step * count, step) if step else range(1))
    if listed > MOST_LISTED_ELEMENTS:
        return []
    return [range(start, start + length) for parts in itertools.product(*apart) for start in [offset + sum(parts)]]


def _cover(stores: list[Value], block: Block, size: int) -> bool:
    reached = 0
    for elements in sorted((each for store in stores for each in _stored_ranges(store, block)), key=lambda r: r.start):
        if elements.start <= reached:
            reached = max(reached, elements.stop)
    return reached >= size


def _within(op: Value, block: Block) -> Value:
    """The operation of the block that is, or holds, this one."""
    while op.block is not block:
        op = op.block.owner
    return op


def _narrow(array: Value, uses: list[Value]) -> list[Value]:
    """Move the array inwards if it can be, and return the writes that nothing can see."""
    reads = [op for op in uses if any(buffer is array for buffer in read_by(op))]
    if not reads or any(op.code not in ("load", "store", "add_to") for op in uses):
        return []
    around = [block for block in reads[0].block.outwards() if block.depth > array.block.depth]
    for block in (*around, array.block):
        if block.kind == "custom" or not all(map(block.holds, reads)):
            continue
        inside, first_read = [op for op in uses if block.holds(op)], _within(reads[0], block)
        before = list(itertools.takewhile(lambda op: _within(op, block) is not first_read, inside))  # noqa: B023
        if _cover(before, block, array.args[0].constant):
            dead = [op for op in uses if not block.holds(op)]
            if block is not array.block:
                array.block = block
                block.ops.insert(0, array)
            later = [op for op in before if _within(op, block) is not _within(before[0], block)]
            return dead + (before[: len(before) - len(later)] if _cover(later, block, array.args[0].constant) else [])
    return []


def narrow_arrays(root: Block) -> None:
    """In place."""
    uses = defaultdict(list)
    for op in root.walk():
        for buffer in {*read_by(op), *written_by(op)}:
            uses[buffer].append(op)
    arrays = [buffer for buffer in uses if buffer.code == "array" and buffer.args[0].constant]
    dead = {write for array in arrays for write in _narrow(array, uses[array])}
    for block in [root, *(block for op in root.walk() for block in op.blocks)]:
        block.ops = [op for op in block.ops if op.block is block and op not in dead]
