"""Keeps the mass that a beta distribution with a small second shape has nearer to 1 than a float can tell.

With `t = 1 - x`, the mass within `t` of 1 goes as `t^b`: a sixth of it lies within 1e-16 if `b` is 0.05. It becomes
`t (t + CUSHION)^(b - 1)`, which is the same beyond the cushion and has a bounded density inside it. No mass moves by
more than a small multiple of the cushion, so whatever is smooth in `x` keeps its posterior.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from posterity.analysis.graph.expressions import Unresolved, call, plainly_indexed
from posterity.compiler.passes.pairing import Pair, Pairing, Placed, exchanged, name_of, one_at_a_time
from posterity.ir import nodes as ir
from posterity.ir.traversal import unknown_names
from posterity.languages.definition import Translation
from posterity.maths.distributions import DISTRIBUTIONS

CUSHION = 1e-13  # A thousand floats.
SAFE_SHAPE = 0.5  # Only 1e-8 of the mass then rounds to 1.
ONE = ir.Literal(1.0)


def beta_shapes(law: ir.Law) -> tuple[ir.Expression, ...] | None:
    if law.family == "beta_proportion":
        mean, precision = law.arguments
        return call("multiply", mean, precision), call("multiply", call("subtract", ONE, mean), precision)
    return law.arguments if law.family == "beta" else None


def cushion(translation: Translation) -> Translation:
    pairing, program = Pairing(translation), translation.program
    betas = {
        factor: shapes
        for factor in pairing.factors
        if (shapes := beta_shapes(factor.statement.law)) and name_of(factor.statement.value) in unknown_names(program)
    }
    changes = {
        factor: _cushioned(factor.statement, shapes[1])
        for factor, shapes in betas.items()
        if _may_be_small(shapes[1], factor, pairing) and not _shares_a_value(factor, betas, pairing)
    }
    if not changes:
        return translation
    return replace(translation, program=replace(program, model=exchanged(program.model, changes)))


def _may_be_small(shape: ir.Expression, factor: Placed, pairing: Pairing) -> bool:
    try:
        return bool((pairing.fixed.value(shape, pairing.rounds(factor.loops)) < SAFE_SHAPE).any())
    except Unresolved:
        return True


def _shares_a_value(factor: Placed, betas: Iterable[Placed], pairing: Pairing) -> bool:
    """Several densities of one value multiply to another power of `t`, whose mass may even be infinite."""
    elements = []
    for each in betas:
        value, law = each.statement.value, each.statement.law
        if name_of(value) != name_of(factor.statement.value):
            continue
        if any(argument.type.rank > value.type.rank for argument in law.arguments):
            return True
        with suppress(Unresolved):
            bare = replace(each, statement=replace(each.statement, law=replace(law, arguments=())))
            loops, place, _, _ = one_at_a_time(Pair(bare, bare, value, None, DISTRIBUTIONS[law.family]), pairing)
            elements.append(pairing.elements(plainly_indexed(place), pairing.rounds(loops)))
    return bool(elements) and np.bincount(np.concatenate(elements)).max() > 1


def _cushioned(factor: ir.Factor, shape: ir.Expression) -> ir.Body:
    gap, width = call("subtract", ONE, factor.value), ir.Literal(CUSHION)
    gain = call("divide", call("add", gap, call("divide", width, shape)), call("add", gap, width))
    inside = call("multiply", factor.value, ir.Literal(1 - CUSHION))
    return replace(factor, value=replace(inside, span=factor.value.span)), ir.Term(call("log", gain), span=factor.span)
