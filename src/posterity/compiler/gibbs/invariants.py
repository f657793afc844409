"""Computes once for all units of an update what takes a whole array and is the same for each, such as `mean(x)`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from posterity.compiler.gibbs.plan import Update
from posterity.compiler.lowering.statements import Lowering
from posterity.ir import nodes
from posterity.ir.kernel.arrays import Array, Operand
from posterity.ir.traversal import children, mentioned_names

# What is inside these may not run at all, or reads names of its own.
GUARDED = (nodes.Block, nodes.Conditional, nodes.Tabulate, nodes.Scoped, nodes.Closure)


def _takes_an_array(node: Any) -> bool:
    return isinstance(node, nodes.Call) and any(getattr(each, "type", nodes.REAL).rank for each in node.arguments)


def _invariants(node: Any, varying: set[str]) -> Iterator[nodes.Call]:
    if _takes_an_array(node) and not mentioned_names(node) & varying:
        yield node
    elif not isinstance(node, GUARDED):
        for child in children(node):
            yield from _invariants(child, varying)


class SweepLowering(Lowering):
    def __init__(self, *arguments: Any):
        super().__init__(*arguments)
        self._lifted: dict[int, Operand] = {}

    def evaluate(self, node: nodes.Expression) -> Any:
        return self._lifted[id(node)] if id(node) in self._lifted else super().evaluate(node)

    @contextmanager
    def lifting(self, update: Update) -> Iterator[None]:
        for reach in update.blanket if update.units.count > 1 else ():
            for node in _invariants(reach.site.statement, update.changed | set(reach.site.rounds.counters)):
                value = self.evaluate(node)
                self._lifted[id(node)] = value.stored() if isinstance(value, Array) else value
        yield
        self._lifted.clear()
