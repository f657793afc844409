"""Runs a nest of loops that goes through its arrays in order as one loop, so that short rows fill the vector lanes."""

from posterity.compiler.loops.effects import linear_terms
from posterity.compiler.loops.rewriter import Rewriter
from posterity.compiler.loops.timeline import perfect_nest, turns
from posterity.ir.kernel.algebra import ZERO
from posterity.ir.kernel.code import INT, Block, Value, constant


def _in_order(nest: list[Block]) -> bool:
    """Whether the counters matter only through the number of turns so far."""
    moving = {body.counter for body in nest}
    for op in nest[0].walk():
        if op.type == INT and (op.code == "add" or (op.code == "multiply" and op.args[1].code == "constant")):
            moving.update([] if moving.isdisjoint(op.args) else [op])
            continue
        for arg in moving.intersection(op.args):
            terms, _ = linear_terms(arg)
            step = terms.get(nest[-1].counter, 0)
            for body in reversed(nest):
                if terms.pop(body.counter, 0) != step:
                    return False
                step *= body.count.constant
            if not moving.isdisjoint(terms):
                return False
    return True


class Flattener(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.absorbed: set[Block] = set()

    def copy_control(self, op: Value, args: tuple[Value, ...]) -> None:
        if op.blocks[0] in self.absorbed:
            self.copy_block(op.blocks[0])
            return
        nest = perfect_nest(op) if op.code == "for" and op.args[0].constant else []
        while len(nest) > 1 and not _in_order(nest):
            nest.pop()
        if len(nest) < 2:
            super().copy_control(op, args)
            return
        self.absorbed.update(nest[1:])
        count = constant(turns(nest))
        self.new |= {body.counter: ZERO for body in nest}
        self.new[nest[-1].counter] = self.builder.open("for", count, self.will_write(op)).counter
        self.copy_block(nest[0])
        self.builder.attach("for", (count,), self.builder.close())
