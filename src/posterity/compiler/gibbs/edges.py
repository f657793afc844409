"""Treats a latent value that is nearer to an end of its range than a float can tell as known only to be that near.

Small shapes put much of a beta, gamma or Dirichlet distribution there. The density at the rounded value would make
those shapes come out too large. The mean density over the last stretch is exact: it is the density at the stretch's
inner end, over the shape.
"""

from collections.abc import Container
from dataclasses import replace
from typing import Any

from posterity.analysis.graph.expressions import call
from posterity.compiler.passes.cushion import ONE, beta_shapes
from posterity.compiler.passes.pairing import name_of
from posterity.ir import nodes as ir

NEAR_ZERO, NEAR_ONE = 1e-290, 1 - 2.0**-40
# For the first shape and the second: the least and greatest value of its stretch, and the inner end.
STRETCHES = ((0.0, NEAR_ZERO, NEAR_ZERO), (NEAR_ONE, 1.0, NEAR_ONE))


def with_edges_averaged(statement: Any, latent: Container[str]) -> ir.Body:
    if not isinstance(statement, ir.Factor) or name_of(statement.value) not in latent:
        return (statement,)
    law, value, terms = statement.law, statement.value, []
    shapes = law.arguments[:1] if law.family in ("gamma", "dirichlet") else beta_shapes(law) or ()
    for shape, (least, greatest, inner) in zip(shapes, STRETCHES, strict=False):
        if not (isinstance(shape, ir.Literal) and shape.value >= 1):
            near = _is_between(statement.value, least, greatest)
            value = call("select", near, ir.Literal(inner), value)
            terms.append(ir.Term(call("negate", call("log", call("select", near, shape, ONE))), span=statement.span))
    return replace(statement, value=value), *terms


def _is_between(value: ir.Expression, least: float, greatest: float) -> ir.Expression:
    truth = ir.Type("int", value.type.rank)
    above = ir.Call("greater_equal", (value, ir.Literal(least)), truth)
    return call("logical_and", above, ir.Call("less_equal", (value, ir.Literal(greatest)), truth))
