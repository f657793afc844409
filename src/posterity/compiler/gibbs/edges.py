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
from posterity.ir import nodes as ir
from posterity.ir.traversal import root

NEAR_ZERO, NEAR_ONE = 1e-290, 1 - 2.0**-40


def with_edges_averaged(statement: Any, latent: Container[str]) -> ir.Body:
    if not isinstance(statement, ir.Factor) or not (variable := root(statement.value)) or variable.name not in latent:
        return (statement,)
    law = statement.law
    shapes = law.arguments[:1] if law.family in ("gamma", "dirichlet") else beta_shapes(law) or ()
    value, terms = statement.value, []
    for shape, (low, high, inner) in zip(
        shapes, ((0.0, NEAR_ZERO, NEAR_ZERO), (NEAR_ONE, 1.0, NEAR_ONE)), strict=False
    ):
        if isinstance(shape, ir.Literal) and shape.value >= 1:
            continue
        rank = statement.value.type.rank
        above, below = (
            ir.Call(test, (statement.value, ir.Literal(end)), ir.Type("int", rank))
            for test, end in (("greater_equal", low), ("less_equal", high))
        )
        near = call("logical_and", above, below)
        value = call("select", near, ir.Literal(inner), value)
        terms.append(ir.Term(call("negate", call("log", call("select", near, shape, ONE))), span=statement.span))
    return replace(statement, value=value), *terms
