"""Spares a sweep what does not change: whole-array calls within an update, and costly functions of the data."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.graph.dependencies import Graph
from posterity.analysis.graph.rounds import ARITHMETIC, Fixed
from posterity.analysis.graph.sites import Site
from posterity.compiler.gibbs.plan import Update
from posterity.compiler.gibbs.tables import Tables
from posterity.compiler.lowering.statements import Lowering
from posterity.ir import nodes
from posterity.ir.kernel.arrays import Array, Operand
from posterity.ir.traversal import children, mentioned_names

# What is inside these may not run at all, or reads names of its own.
GUARDED = (nodes.Block, nodes.Conditional, nodes.Tabulate, nodes.Scoped, nodes.Closure)
COSTLY = {"pow": np.float_power, "log": np.log, "exp": np.exp, "sin": np.sin, "cos": np.cos}
# A table over some counters may have this many entries for each round.
SPARSEST = 4


@dataclass(frozen=True, eq=False)
class Tabulated:
    """The values of a call, with an axis for each counter that it reads. `lows` has their first values."""

    call: nodes.Call
    lows: dict[str, int]
    values: NDArray


def tabulated_calls(graph: Graph) -> dict[Site, list[Tabulated]]:
    fixed = replace(graph.fixed, functions=ARITHMETIC | COSTLY)
    return {site: list(_tabulated(site.statement, site, fixed)) for site in graph.sites}


def _tabulated(node: Any, site: Site, fixed: Fixed) -> Iterator[Tabulated]:
    if isinstance(node, nodes.Call) and node.function in COSTLY and node.type == nodes.REAL:
        names = mentioned_names(node)
        counters = site.rounds.only(names).counters
        shape = [int(np.ptp(column)) + 1 for column in counters.values()]
        wanted = counters and not names & fixed.shapes.keys() and math.prod(shape) <= SPARSEST * site.rounds.count
        if wanted and (found := fixed.attempt(node, site.rounds)) is not None:
            values = np.zeros(shape)
            values[tuple(column - column.min() for column in counters.values())] = found
            yield Tabulated(node, {name: int(column.min()) for name, column in counters.items()}, values)
            return
    if not isinstance(node, GUARDED):
        for child in children(node):
            yield from _tabulated(child, site, fixed)


def _takes_an_array(node: Any) -> bool:
    return isinstance(node, nodes.Call) and any(getattr(each, "type", nodes.REAL).rank for each in node.arguments)


def _invariants(node: Any, varying: set[str]) -> Iterator[nodes.Call]:
    if _takes_an_array(node) and not mentioned_names(node) & varying:
        yield node
    elif not isinstance(node, GUARDED):
        for child in children(node):
            yield from _invariants(child, varying)


class SweepLowering(Lowering):
    def __init__(self, program: nodes.Program, scope: Any, tables: Tables, tabulated: dict[Site, list[Tabulated]]):
        super().__init__(program, scope)
        self._lifted: dict[int, Operand] = {}
        self._tabulated = {
            site: [(each, tables.array(each.values)) for each in calls] for site, calls in tabulated.items()
        }

    def evaluate(self, node: nodes.Expression) -> Any:
        return self._lifted[id(node)] if id(node) in self._lifted else super().evaluate(node)

    @contextmanager
    def lifting(self, update: Update) -> Iterator[None]:
        """Computes once for all units what takes a whole array and is the same for each, such as `mean(x)`."""
        for reach in update.blanket if update.units.count > 1 else ():
            for node in _invariants(reach.site.statement, update.changed | set(reach.site.rounds.counters)):
                value = self.evaluate(node)
                self._lifted[id(node)] = value.stored() if isinstance(value, Array) else value
        yield
        self._lifted.clear()

    @contextmanager
    def in_round(self, site: Site, counters: dict[str, Any]) -> Iterator[None]:
        outer = self._lifted
        self._lifted = outer | {
            id(each.call): table.at(*(counters[name] - low for name, low in each.lows.items()))
            for each, table in self._tabulated[site]
        }
        with self.binding(counters):
            yield
        self._lifted = outer
