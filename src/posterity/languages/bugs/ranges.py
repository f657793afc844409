"""The least and greatest value that an expression can take, whatever the unknowns are."""

from __future__ import annotations

import math
from collections import defaultdict
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from posterity.languages.bugs.arrays import Array, Batch, Nodes
from posterity.languages.bugs.evaluation import Evaluator
from posterity.languages.bugs.families import family_of
from posterity.languages.bugs.layout import Layout
from posterity.languages.bugs.syntax import Call, Expression, Variable

TESTS = ("<", "<=", ">", ">=", "==", "!=", "&&", "||", "!", "step", "equals")
# Past this many variables, each defined by the next, nothing is claimed.
DEEPEST = 20


class Range(NamedTuple):
    """Ends for each round, or for all. They are `tight` if a discrete node can certainly reach both."""

    low: NDArray
    high: NDArray
    tight: bool = False


UNBOUNDED = Range(np.array([-np.inf]), np.array([np.inf]))


class Ranges:
    def __init__(self, layout: Layout):
        self.evaluator = Evaluator(layout.arrays)
        self._relations: dict[str, list[Nodes]] = defaultdict(list)
        for nodes in layout.nodes:
            self._relations[nodes.array.name].append(nodes)
        self._elements: dict[str, Range] = {}
        self._open: set[str] = set()

    def of(self, expression: Expression | None, batch: Batch) -> Range:
        """For an array, the range covers all of its elements."""
        if expression is None:
            return UNBOUNDED
        result = self.evaluator.value(expression, batch)
        numbers = result.numbers.reshape(len(result.numbers), -1)
        exact = Range(numbers.min(axis=1), numbers.max(axis=1), True)
        if result.known.all():
            return exact
        low, high, tight = self._unknown(expression, batch)
        low, high = np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)
        return Range(np.where(result.known, exact.low, low), np.where(result.known, exact.high, high), tight)

    def support(self, nodes: Nodes, batch: Batch) -> Range:
        relation = nodes.relation
        family = family_of(relation)
        lowers, uppers = zip(family.bounds(relation.law), relation.bounds, strict=True)
        low = reduce(np.maximum, (self.of(bound, batch).low for bound in lowers))
        high = reduce(np.minimum, (self.of(bound, batch).high for bound in uppers))
        if not family.discrete:
            return Range(low, high)
        bounds = filter(None, (*lowers, *uppers))
        return Range(np.ceil(low), np.floor(high), all(self.evaluator.value(b, batch).known.all() for b in bounds))

    def _unknown(self, expression: Expression, batch: Batch) -> Range:
        if isinstance(expression, Variable):
            selection = self.evaluator.select(expression, batch)
            low, high, tight = self._of_elements(selection.array)
            if low is UNBOUNDED.low:
                return UNBOUNDED
            if not selection.definite:
                return Range(np.array([np.nanmin(low)]), np.array([np.nanmax(high)]))
            return Range(low[selection.elements].min(axis=1), high[selection.elements].max(axis=1), tight)
        assert isinstance(expression, Call)
        if expression.name in TESTS:
            return Range(np.zeros(1), np.ones(1))
        if expression.name in ("sum", "dsum"):
            sizes = (math.prod(self.evaluator.value(term, batch).shape) for term in expression.arguments)
            terms = [(size, self.of(term, batch)) for size, term in zip(sizes, expression.arguments, strict=True)]
            lows, highs = zip(*((size * term.low, size * term.high) for size, term in terms), strict=True)
            return Range(reduce(np.add, lows), reduce(np.add, highs))
        if expression.name not in ("+", "-", "neg", "*", "min", "max", "ifelse"):
            return UNBOUNDED
        parts = [self.of(argument, batch) for argument in expression.arguments]
        lows, highs, _ = zip(*parts, strict=True)
        shifted = all(part.tight for part in parts) and any(np.array_equal(part.low, part.high) for part in parts)
        match expression.name:
            case "+":
                return Range(lows[0] + lows[1], highs[0] + highs[1], shifted)
            case "-":
                return Range(lows[0] - highs[1], highs[0] - lows[1], shifted)
            case "neg":
                return Range(-highs[0], -lows[0])
            case "*":
                corners = [
                    np.nan_to_num(a * b, posinf=np.inf, neginf=-np.inf) for a in parts[0][:2] for b in parts[1][:2]
                ]
                return Range(reduce(np.minimum, corners), reduce(np.maximum, corners))
            case "ifelse":
                lows, highs = lows[1:], highs[1:]
        return Range(reduce(np.minimum, lows), reduce(np.maximum, highs))

    def _of_elements(self, array: Array) -> Range:
        if array.name in self._open or len(self._open) > DEEPEST or not array.values.size:
            return UNBOUNDED
        if array.name not in self._elements:
            self._open.add(array.name)
            low, high = (np.where(array.known, array.values, end) for end in (-np.inf, np.inf))
            tight = True
            for nodes in self._relations[array.name]:
                work = (
                    partial(self.support, nodes)
                    if nodes.relation.stochastic
                    else partial(self.of, nodes.relation.value)
                )
                for rows, elements, _ in nodes.groups:
                    batch = nodes.batch.take(rows)
                    batch.rows = np.arange(len(rows))
                    for part, found in self.evaluator.each(
                        batch.take(np.flatnonzero(~array.known[elements].all(axis=1))), work
                    ):
                        low[elements[part.rows]], high[elements[part.rows]] = found.low[:, None], found.high[:, None]
                        tight &= found.tight
            self._open.remove(array.name)
            self._elements[array.name] = Range(low, high, tight)
        return self._elements[array.name]
