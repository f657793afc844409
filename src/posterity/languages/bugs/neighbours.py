"""The intrinsic normal priors, `drw1` and `car.normal`, as pairs of neighbours whose differences are normal."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from posterity.errors import DataError, ModelError
from posterity.ir import nodes as ir
from posterity.ir.lists import components
from posterity.languages.bugs import faults
from posterity.languages.bugs.arrays import Nodes
from posterity.languages.bugs.building import call, index
from posterity.languages.bugs.evaluation import Evaluator
from posterity.languages.bugs.families import family_name
from posterity.languages.bugs.lowering import Inputs
from posterity.languages.bugs.syntax import Expression

INTRINSIC = ("drw1", "car.normal")


@dataclass(frozen=True)
class Neighbours:
    """Each pair once, counted from 0. `rank` is the number of free differences."""

    first: NDArray
    second: NDArray
    weights: NDArray
    rank: int
    connected: NDArray  # The areas with a neighbour; the others are held at 0.

    def log_density(self, value: ir.Expression, precision: ir.Expression, inputs: Inputs) -> ir.Expression:
        assert value.span
        first, second, weights = (inputs.table(x, value.span) for x in (self.first + 1, self.second + 1, self.weights))
        differences = call("subtract", index(value, first), index(value, second))
        spread = call("dot_product", weights, call("multiply", differences, differences))
        constant = call("multiply", self.rank / 2, call("log", call("divide", precision, 2 * math.pi)))
        return call("subtract", constant, call("multiply", call("multiply", 0.5, precision), spread))


def precision_of(nodes: Nodes) -> Expression:
    return nodes.relation.law.arguments[0 if family_name(nodes.relation) == "drw1" else -1]


def neighbours_of(nodes: Nodes, evaluator: Evaluator) -> Neighbours:
    law = nodes.relation.law

    def vector(argument: Expression) -> NDArray:
        values = [result for _, result in evaluator.each(nodes.batch, lambda part: evaluator.value(argument, part))]
        if len(values) > 1 or not values[0].known.all() or np.any(values[0].numbers != values[0].numbers[0]):
            raise faults.not_fixed(argument, f"{law.name} needs one fixed set of neighbours for all of its rounds")
        return values[0].numbers[0].ravel()

    if family_name(nodes.relation) == "drw1":
        positions = vector(law.arguments[1])
        if len(positions) < 2 or np.any(np.abs(np.diff(positions) - 1) > 1e-6):
            raise ModelError("the positions of drw1 must rise in steps of 1", law.arguments[1].span)
        steps = np.arange(len(positions) - 1)
        return Neighbours(steps, steps + 1, np.ones(len(steps)), len(steps), np.ones(len(positions), bool))

    adjacent, weights, counts = map(vector, law.arguments[:3])
    if counts.sum() != len(adjacent) or adjacent.min() < 1 or adjacent.max() > len(counts):
        listing = f"it lists {len(adjacent)} areas from {adjacent.min():g} to {adjacent.max():g}"
        cause = f"{listing}, and the {len(counts)} areas have {counts.sum():g} neighbours"
        raise DataError("the list of neighbours does not fit their numbers", law.arguments[0].span, cause)
    first, second = np.repeat(np.arange(len(counts)), counts.astype(int)), adjacent.astype(np.int64) - 1
    listed = set(zip(first.tolist(), second.tolist(), weights.tolist(), strict=True))
    if lopsided := sorted((a, b) for a, b, weight in listed if (b, a, weight) not in listed):
        one, other = (area + 1 for area in lopsided[0])
        cause = f"area {one} lists area {other}, which does not list it back with the same weight"
        raise DataError("the neighbours of car.normal must be mutual", law.arguments[0].span, cause)
    islands, once = len(np.unique(components(len(counts), first, second))), first < second
    return Neighbours(first[once], second[once], weights[once], len(counts) - islands, counts > 0)
