"""Sends each summand of the log density straight to it, so that loops need no tape and constants stand apart."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from posterity.compiler.loops.rewriter import Rewriter
from posterity.ir.kernel.algebra import ONE
from posterity.ir.kernel.code import Block, Value, is_density, written_by
from posterity.ir.kernel.staging import add_to_density, select

MOST_SUMMANDS = 64


def summands(value: Value, factor: float = 1.0) -> Iterator[tuple[Value, float]]:
    """Values and constant factors whose products add up to `factor * value`."""
    pending, splits = [(value, factor)], 0
    while pending:
        value, factor = pending.pop()
        splits += 1
        if splits > MOST_SUMMANDS:
            yield value, factor
        elif value.code in ("add", "subtract"):
            pending += [(value.args[1], factor if value.code == "add" else -factor), (value.args[0], factor)]
        elif value.code == "negate":
            pending.append((value.args[0], -factor))
        elif value.code == "multiply" and value.args[1].constant and _is_sum(value.args[0]):
            pending.append((value.args[0], factor * value.args[1].constant))
        else:
            yield value, factor


def _is_sum(value: Value) -> bool:
    return value.code in ("add", "subtract", "negate", "load", "multiply")


def _running_totals(root: Block) -> dict[Value, float]:
    """The cells that only gather a sum which then joins the log density, each with its factor there."""
    ops = list(root.walk())
    order = {op: position for position, op in enumerate(ops)}
    uses = Counter(arg for op in ops for arg in op.args)
    writes = defaultdict(list)
    for op in ops:
        for buffer in written_by(op):
            writes[buffer].append(op)

    def sole_path(value: Value, leaf: Value) -> bool:
        if value.code == "constant" or uses[value] > 1:
            return False
        return value is leaf or (order.get(value, -1) > order[leaf] and any(sole_path(a, leaf) for a in value.args))

    factors: dict[Value, float] = {}
    for op in reversed(ops):
        if op.code in ("store", "add_to") and (is_density(op.args[0]) or op.args[0] in factors):
            for leaf, factor in summands(op.args[2], factors.get(op.args[0], 1.0)):
                if leaf.code != "load" or (cell := leaf.args[0]).code != "array" or cell.args[0] is not ONE:
                    continue
                first, *rest = writes[cell] or [leaf]
                if (
                    uses[cell] == len(rest) + 2
                    and first.code == "store"
                    and first.block is cell.block is leaf.block is op.block
                    and all(write.code == "add_to" for write in rest)
                    and order[writes[cell][-1]] < order[leaf]
                    and sole_path(op.args[2], leaf)
                ):
                    factors[cell] = factor
    return factors


class Summands(Rewriter):
    def run(self, root: Block) -> Block:
        self.factors = _running_totals(root)
        return super().run(root)

    def copy(self, op: Value) -> None:
        if op.code == "load" and op.args[0] in self.factors:
            self.new[op] = self.builder.apply("to_real", 0)
        elif op.code in ("store", "add_to") and (is_density(op.args[0]) or op.args[0] in self.factors):
            self._add(self.value(op.args[2]), self.factors.get(op.args[0], 1.0))
        else:
            super().copy(op)

    def _add(self, total: Value, factor: float) -> None:
        by_depth = defaultdict(list)
        for term, scale in summands(total, factor):
            by_depth[term.block.depth].append((term, scale))
        for depth, terms in by_depth.items():
            # A term that is the same in every iteration is added once, times their number.
            block = self.builder.block
            counts: list[Value] = []
            while block.kind == "for" and block.parent and depth < block.depth:
                counts.append(block.count)
                block, depth = block.parent, max(depth, block.count.block.depth)
            with self.builder.before(block.depth):
                for term, scale in terms:
                    term = term * scale
                    for count in counts:
                        term = select(count > 0, term * count, 0.0)
                    add_to_density(term)
