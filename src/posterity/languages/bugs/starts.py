"""Starting values that the data allow, found by passing each observation's demands back to its ancestors.

A sighting needs a positive chance, so the site is occupied; a count needs a size at least as large; a censored time
lies past its limit. A discrete node takes the least value that meets the demands on it, and then makes its own.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from numpy.typing import NDArray

from posterity.languages.bugs.arrays import Array, Batch, Nodes
from posterity.languages.bugs.families import call_of, family_name, family_of
from posterity.languages.bugs.graph import Graph
from posterity.languages.bugs.syntax import Call, Expression, Variable
from posterity.languages.bugs.traits import Traits

# "At least this" stands for "positive", and a demand this near to the edge of a support is no demand.
TINY, NEGLIGIBLE = 1e-12, 1e-8
# Demands travel one generation in a pass. The sampler's own search takes over from there.
MOST_PASSES = 2000
INFINITY = np.array([np.inf])


def find_starts(graph: Graph, traits: Traits, needed: NDArray) -> dict[str, NDArray]:
    """An array for each variable with a node that needs a start, with NaN where any value will do."""
    return _Search(graph, traits).run(needed)


class _Search:
    def __init__(self, graph: Graph, traits: Traits):
        self.graph, self.traits, self.evaluator = graph, traits, graph.layout.evaluator
        self.demands: dict[str, NDArray] = {}  # The least and the greatest value of each element.
        self.starts: dict[str, NDArray] = {}
        self.stirred: list[NDArray] = []

    def run(self, needed: NDArray) -> dict[str, NDArray]:
        all_nodes = sorted(self.graph.layout.nodes, key=lambda nodes: nodes.batch.vertices[0])
        firsts = np.array([nodes.batch.vertices[0] for nodes in all_nodes])
        for nodes in (nodes for nodes in all_nodes if nodes.relation.stochastic):
            active = nodes.every(nodes.array.known) | self.graph.solved(nodes) | family_of(nodes.relation).discrete
            self._visit(nodes, np.flatnonzero(active & needed[nodes.batch.vertices]))
        for _ in range(MOST_PASSES):
            if not self.stirred:
                break
            vertices, self.stirred = np.unique(np.concatenate(self.stirred)), []
            members = np.searchsorted(firsts, vertices, "right") - 1
            for member in np.unique(members):
                self._visit(all_nodes[member], vertices[members == member] - firsts[member])
        return {name: start.reshape(self.graph.arrays[name].shape) for name, start in self.starts.items()}

    def _visit(self, nodes: Nodes, rows: NDArray) -> None:
        work = self._stochastic if nodes.relation.stochastic else self._deterministic
        list(self.evaluator.each(nodes.batch.take(rows), partial(work, nodes)))

    def _elements(self, variable: Variable, batch: Batch) -> NDArray:
        elements = self.evaluator.select(variable, batch).elements
        return np.broadcast_to(elements, (len(batch), elements.shape[1]))

    def _demands_on(self, array: Array) -> NDArray:
        if array.name not in self.demands:
            self.demands[array.name] = np.repeat([[-np.inf], [np.inf]], array.values.size, axis=1)
        return self.demands[array.name]

    def _deterministic(self, nodes: Nodes, batch: Batch) -> None:
        elements = self._elements(nodes.relation.target, batch)
        if elements.shape[1] == 1:
            low, high = self._demands_on(nodes.array)[:, elements[:, 0]]
            self._demand(nodes.relation.value, batch, low, high)

    def _stochastic(self, nodes: Nodes, batch: Batch) -> None:
        relation, array = nodes.relation, nodes.array
        elements = self._elements(relation.target, batch)
        values, latent = array.values[elements], ~(array.known[elements] | array.given[elements]).any(axis=1)
        if latent.any():
            low, high, _ = self.graph.ranges.support(nodes, batch)
            solved = latent & (array.owner[elements[:, 0]] != batch.vertices)
            if solved.any():
                self._record(relation.target, batch, np.where(solved, low, -np.inf), np.where(solved, high, np.inf))
            choose = self._choose_counts if family_of(relation).discrete else self._choose_reals
            chosen = choose(nodes, batch, elements, low[:, None], high[:, None])
            latent &= ~solved
            if not np.isnan(chosen[latent]).all():
                if array.name not in self.starts:
                    self.starts[array.name] = np.full(array.values.size, np.nan)
                values[latent] = self.starts[array.name][elements[latent]] = chosen[latent]
        self._demand_of_parents(nodes, batch, values)

    def _choose_reals(self, nodes: Nodes, batch: Batch, elements: NDArray, least: NDArray, most: NDArray) -> NDArray:
        low, high = self._demands_on(nodes.array)[:, elements]
        confined = ((low > least + NEGLIGIBLE) | (high < most - NEGLIGIBLE)) & (not family_of(nodes.relation).rank)
        # A start must not fall outside bounds that move with other unknowns.
        bounds = filter(None, (*family_of(nodes.relation).bounds(nodes.relation.law), *nodes.relation.bounds))
        confined &= all(map(self.traits.fixed, bounds))
        low, high = np.maximum(low, least), np.minimum(high, most)
        step = np.minimum((high - low) / 2, 0.5 + 0.1 * np.abs(np.where(np.isfinite(low), low, high)))
        return np.where(confined & (low < high), np.where(np.isfinite(low), low + step, high - step), np.nan)

    def _choose_counts(self, nodes: Nodes, batch: Batch, elements: NDArray, least: NDArray, most: NDArray) -> NDArray:
        law, name = nodes.relation.law, family_name(nodes.relation)
        low, high = self._demands_on(nodes.array)[:, elements]
        low, high = np.maximum(np.ceil(low), least), np.minimum(np.floor(high), most)
        first, known = self.evaluator.value(law.arguments[0], batch).spread(len(batch))
        first = np.where(known[:, None], first, np.nan)
        preferred: NDArray = np.where(np.isfinite(most), low, np.ones(1))
        match name:
            case "dcat":  # Take the classes in turn, so that none starts empty.
                classes = np.arange(1, first.shape[1] + 1)
                allowed = (first != 0) & (classes >= low) & (classes <= high)
                turn = batch.rows % np.maximum(allowed.sum(axis=1), 1)
                preferred = (allowed.cumsum(axis=1) > turn[:, None]).argmax(axis=1)[:, None] + 1
            case "dpois":
                preferred = np.asarray(np.where(known[:, None], np.round(first), preferred))
            case "dbern" | "dbin":
                preferred = np.asarray(np.where((first == 1) & np.isfinite(high), high, low))
            case "dmulti" | "dsample":
                size = np.maximum(self.graph.ranges.of(law.arguments[1], batch).low, 0)
                return _share_out(size, first != 0, low, single=name == "dsample")
        return np.maximum(np.minimum(np.maximum(preferred, low), high), least)

    def _demand_of_parents(self, nodes: Nodes, batch: Batch, values: NDArray) -> None:
        """A NaN among the values, like an infinite demand, asks nothing."""
        relation, name = nodes.relation, family_name(nodes.relation)
        arguments, value = relation.law.arguments, values.max(axis=1)
        for lower, upper in (family_of(relation).bounds(relation.law), relation.bounds):
            self._demand(lower, batch, -INFINITY, values.min(axis=1))
            self._demand(upper, batch, value, INFINITY)
        if name in ("dbern", "dbin", "dpois"):
            size = self.graph.ranges.of(arguments[1], batch).low if name == "dbin" else 1 if name == "dbern" else 0
            low, high = np.where(value > 0, TINY, -np.inf), np.where(value < size, 1 - TINY, np.inf)
            self._demand(arguments[0], batch, low, high)
        elif name == "dmulti":
            self._demand(arguments[1], batch, values.sum(axis=1), values.sum(axis=1))
        elif name == "dinterval":
            cuts, known = self.evaluator.value(arguments[1], batch).spread(len(batch))
            ends = np.pad(np.where(known[:, None], cuts, np.nan), ((0, 0), (1, 1)), constant_values=np.nan)
            rows, codes = np.arange(len(batch)), np.nan_to_num(value).astype(int)
            below, above = (np.where(np.isnan(value), np.nan, ends[rows, codes + shift]) for shift in (0, 1))
            self._demand(arguments[0], batch, np.nextafter(below, np.inf), above)

    def _demand(self, expression: Expression | None, batch: Batch, low: NDArray, high: NDArray) -> None:
        """Ask that a single number lie between `low` and `high`."""
        if expression is None or not (np.any(low > -np.inf) or np.any(high < np.inf)) or self.traits.fixed(expression):
            return
        low, high = np.fmax(low, -np.inf), np.fmin(high, np.inf)
        match expression:
            case Variable():
                self._record(expression, batch, low, high)
            case Call("+" | "dsum" | "sum", (first, *rest)) if rest:
                self._demand_sum(first, call_of(expression.name, *rest) if rest[1:] else rest[0], batch, low, high)
            case Call("dsum" | "sum", (only,)):
                count = np.prod(self.evaluator.value(only, batch).shape)
                self._demand(only, batch, low / count, high / count)
            case Call("-", (first, second)):
                self._demand_sum(first, call_of("neg", second), batch, low, high)
            case Call("neg", (operand,)):
                self._demand(operand, batch, -high, -low)
            case Call("*", (first, second)):
                for factor, other in ((first, second), (second, first)):
                    numbers, known = self.evaluator.value(other, batch).spread(len(batch))
                    scale = np.where(known & (numbers[:, 0] > 0), numbers[:, 0], np.nan)
                    self._demand(factor, batch, np.where(~known & (low > 0), TINY, low / scale), high / scale)
            case Call("/", (top, _)):
                self._demand(top, batch, np.where(low > 0, TINY, -np.inf), INFINITY)
            case Call("round" | "trunc", (operand,)):
                self._demand(operand, batch, np.ceil(low), np.floor(high) + 0.49)

    def _demand_sum(self, first: Expression, second: Expression, batch: Batch, low: NDArray, high: NDArray) -> None:
        """The first term gives what it can of the least, and the room that is left is shared."""
        one, other = self.graph.ranges.of(first, batch), self.graph.ranges.of(second, batch)
        base, other_base = (
            np.where(np.isfinite(term.low), term.low, np.minimum(term.high, 0)) for term in (one, other)
        )
        first_low = np.where(one.low == one.high, one.low, np.minimum(one.high, low - other_base))
        second_low = np.where(np.isfinite(low), low - first_low, -np.inf)
        base, other_base = np.maximum(base, first_low), np.maximum(other_base, second_low)
        room = high - base - other_base
        share = np.maximum(np.minimum(room / 2, one.high - base), np.fmin(room - (other.high - other_base), np.inf))
        first_high = np.where(np.isfinite(high), np.minimum(base + share, one.high), np.inf)
        self._demand(first, batch, first_low, first_high)
        self._demand(second, batch, second_low, np.where(np.isfinite(high), high - first_high, np.inf))

    def _record(self, variable: Variable, batch: Batch, low: NDArray, high: NDArray) -> None:
        selection = self.evaluator.select(variable, batch)
        if not selection.definite:
            return
        array = selection.array
        demands = self._demands_on(array)
        elements, low, high = np.broadcast_arrays(selection.elements, low[:, None], high[:, None])
        tighter = (
            ((low > demands[0, elements]) | (high < demands[1, elements]))
            & ~array.known[elements]
            & ~array.given[elements]
        )
        if tighter.any():
            np.maximum.at(demands[0], elements[tighter], low[tighter])
            np.minimum.at(demands[1], elements[tighter], high[tighter])
            self.stirred.append(array.owner[elements[tighter]])


def _share_out(totals: NDArray, allowed: NDArray, low: NDArray, single: bool) -> NDArray:
    """Counts that add to their totals: each has its least, and the rest go to the first cells that can take them."""
    spare = np.maximum(totals - low.sum(axis=1), 0)[:, None]
    room = np.where(allowed, 1 - low if single else spare, 0)
    return low + np.clip(spare - (room.cumsum(axis=1) - room), 0, room)
