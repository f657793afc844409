"""Restates a program so that each stretch of a vector with a factor of its own is an `Unknown` of its own.

Stan declares a walk `x` whole, and then writes `x[2:T] ~ normal(x[1:(T - 1)], s)` or the loop that says the same.
The members of a walk may be the rows of an array.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.graph.expressions import Unresolved, element
from posterity.compiler.passes.pairing import Pairing, Placed, exchanged, nested
from posterity.ir import nodes as ir
from posterity.ir.traversal import keeps_axis, mentioned_names
from posterity.maths.distributions import DISTRIBUTIONS

STEP = ir.Name(":step", ir.INT)


def in_stretches(pairing: Pairing) -> ir.Program:
    """The model section is fit only for pairing, as it no longer checks that sizes agree."""
    unknowns: dict[Placed, ir.Body] = {}
    factors: dict[Placed, ir.Body] = {}
    for unknown in pairing.unknowns:
        vector, span = unknown.statement.place, unknown.statement.span
        if not isinstance(vector, ir.Name) or vector.type.element != "real" or not vector.type.rank:
            continue
        if (constraint := unknown.statement.constraint) and not _has_two_fixed_ends(constraint, pairing):
            continue
        if unknown.statement.held or vector.name not in pairing.variables:
            continue
        taken: set[int] = set()
        stretches: list[tuple[bool, ir.Body]] = []
        on_parts = [factor for factor in pairing.factors if _is_on_a_part(factor.statement, vector)]
        if all(pairing.is_fixed(factor.statement.law) for factor in on_parts):  # It may be standardised, as a whole.
            continue
        for factor in on_parts:
            try:
                loops, single = _one_member_a_round(factor, pairing)
                elements = _members(single.value, pairing, loops)
                even = pairing.with_literal_ends(loops)
            except Unresolved:
                continue
            if np.all(np.diff(elements) == 1) and taken.isdisjoint(elements.tolist()):
                taken.update(elements.tolist())
                factors[factor] = nested(loops[len(factor.loops) :], (single,))
                own = (replace(unknown.statement, place=single.value),)
                walks = vector.name in mentioned_names(single.law)
                stretches.append((walks, nested(even, own)))
        if stretches:
            rest = np.setdiff1d(np.arange(pairing.shape(vector)[0]), list(taken)) + 1
            runs = [run for run in np.split(rest, np.flatnonzero(np.diff(rest) > 1) + 1) if len(run)]
            slices = (ir.Slice(ir.Literal(int(run[0])), ir.Literal(int(run[-1]))) for run in runs)
            body = [replace(unknown.statement, place=ir.Index(vector, (x,), vector.type, span=span)) for x in slices]
            # A walk comes last, as it reads the rest.
            unknowns[unknown] = (*body, *(part for _, parts in sorted(stretches, key=lambda x: x[0]) for part in parts))
    program = pairing.program
    return replace(
        program, definitions=exchanged(program.definitions, unknowns), model=exchanged(program.model, factors)
    )


def _has_two_fixed_ends(constraint: ir.Constraint, pairing: Pairing) -> bool:
    ends = constraint.arguments
    return constraint.kind == "bounds" and all(end and not end.type.rank for end in ends) and pairing.is_fixed(ends)


def _is_on_a_part(factor: ir.Factor, vector: ir.Name) -> bool:
    if not isinstance(factor.law.family, str) or not DISTRIBUTIONS[factor.law.family].location_scale:
        return False
    value = factor.value
    return isinstance(value, ir.Index) and value.base == vector and len(value.indices) == 1


def _members(place: Any, pairing: Pairing, loops: tuple[ir.For, ...]) -> NDArray:
    """In each round, its position along the first axis. Raises `Unresolved`."""
    rounds = pairing.rounds(loops)
    members = rounds.each(pairing.fixed.value(place.indices[0], rounds)) - place.origin
    if not members.size or members.min() < 0 or members.max() >= pairing.shape(place.base)[0]:
        raise Unresolved
    return members


def _one_member_a_round(factor: Placed, pairing: Pairing) -> tuple[tuple[ir.For, ...], ir.Factor]:
    statement = factor.statement
    if not pairing.is_portable(statement, factor.loops) or (statement.value.origin != 1 and statement.value.type.rank):
        raise Unresolved
    if not keeps_axis(statement.value.indices[0]):
        return factor.loops, statement
    if factor.loops or statement.value.type.rank > 1:
        raise Unresolved
    loop = ir.For(STEP.name, ir.Literal(1), ir.Literal(pairing.shape(statement.value)[0]), (), span=statement.span)
    law = replace(statement.law, arguments=tuple(element(argument, (STEP,)) for argument in statement.law.arguments))
    return (loop,), replace(statement, value=element(statement.value, (STEP,)), law=law)
