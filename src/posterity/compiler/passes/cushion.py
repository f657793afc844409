"""Keeps the mass that a beta distribution with a small second shape has nearer to 1 than a float can tell.

With `t = 1 - x`, the mass within `t` of 1 goes as `t^b`: a sixth of it lies within 1e-16 if `b` is 0.05. It becomes
`t (t + CUSHION)^(b - 1)`, which is the same beyond the cushion and has a bounded density inside it. No mass moves by
more than a small multiple of the cushion, so whatever is smooth in `x` keeps its posterior.
"""

from dataclasses import replace

from posterity.analysis.graph.expressions import Unresolved, call
from posterity.compiler.passes.pairing import Pairing, Placed, exchanged, name_of
from posterity.ir import nodes as ir
from posterity.ir.traversal import unknown_names
from posterity.languages.definition import Translation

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
    changes = {
        factor: _cushioned(factor.statement, shapes[1])
        for factor in pairing.factors
        if (shapes := beta_shapes(factor.statement.law))
        and name_of(factor.statement.value) in unknown_names(program)
        and _may_be_small(shapes[1], factor, pairing)
    }
    if not changes:
        return translation
    return replace(translation, program=replace(program, model=exchanged(program.model, changes)))


def _may_be_small(shape: ir.Expression, factor: Placed, pairing: Pairing) -> bool:
    try:
        return bool((pairing.fixed.value(shape, pairing.rounds(factor.loops)) < SAFE_SHAPE).any())
    except Unresolved:
        return True


def _cushioned(factor: ir.Factor, shape: ir.Expression) -> ir.Body:
    gap, width = call("subtract", ONE, factor.value), ir.Literal(CUSHION)
    gain = call("divide", call("add", gap, call("divide", width, shape)), call("add", gap, width))
    inside = call("multiply", factor.value, ir.Literal(1 - CUSHION))
    return replace(factor, value=replace(inside, span=factor.value.span)), ir.Term(call("log", gain), span=factor.span)
