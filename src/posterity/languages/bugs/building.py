"""Short ways to build typed IR expressions."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from posterity.errors import Span
from posterity.ir import nodes as ir
from posterity.maths.functions.results import Sized, describe

Operand = ir.Expression | int | float


def expression(operand: Operand, span: Span | None = None) -> ir.Expression:
    return ir.Literal(operand, span=span) if isinstance(operand, int | float) else operand


def call(function: str, *operands: Operand) -> ir.Expression:
    """A call that stands at the place of its first operand."""
    span = next((operand.span for operand in operands if isinstance(operand, ir.Node) and operand.span), None)
    arguments = tuple(expression(operand, span) for operand in operands)
    result = describe(function, *(Sized(item.type.element, (None,) * item.type.rank) for item in arguments))
    assert isinstance(result, Sized)
    return ir.Call(function, arguments, result.type, span=span)


def index(base: ir.Expression, *indices: ir.Expression | ir.Slice | int) -> ir.Expression:
    parts = tuple(ir.Literal(part, span=base.span) if isinstance(part, int) else part for part in indices)
    dropped = sum(not isinstance(part, ir.Slice) and part.type.rank == 0 for part in parts)
    rank = base.type.rank - dropped
    return ir.Index(base, parts, ir.Type(base.type.element, rank), span=base.span) if parts else base


def as_int(value: ir.Expression) -> ir.Expression:
    if isinstance(value, ir.Literal) and value.value % 1 == 0 and abs(value.value) < 2**53:
        return ir.Literal(int(value.value), span=value.span)
    return _in_ints(value) or call("to_int", value)


def as_real(value: ir.Expression) -> ir.Expression:
    return call("to_real", value) if value.type.element == "int" else value


def product(function: str, left: ir.Expression, right: ir.Expression) -> ir.Expression:
    """Numbers in BUGS are doubles, so a product of whole ones must not overflow as ints do."""
    return call(function, as_real(left) if right.type.element == "int" else left, right)


def _in_ints(value: Any) -> ir.Expression | None:
    """Arithmetic that is real only because `product` made it so goes back to ints, which an index is faster in."""
    match value:
        case _ if value.type.element == "int":
            return value
        case ir.Call("to_real", (operand,)):
            return _in_ints(operand)
        case ir.Call("add" | "subtract" | "multiply" | "negate", operands):
            whole: Any = tuple(map(_in_ints, operands))
            return replace(value, arguments=whole, type=ir.Type("int", value.type.rank)) if all(whole) else None
    return None


def with_rank(value: ir.Expression, rank: int) -> ir.Expression:
    """BUGS drops extents of 1, so a scalar stands for a vector or a matrix of one element."""
    while value.type.rank < rank:
        value = call("stack", value)
    return value


def length(value: ir.Expression, axis: int = 0) -> ir.Expression:
    return ir.Call("length", (value, ir.Literal(axis)), ir.INT, span=value.span)


def counter(near: ir.Expression, stem: str) -> ir.Name:
    """A counter that no other expression of the source shares."""
    return ir.Name(f"{stem}:{near.span.start if near.span else 0}", ir.INT, span=near.span)


def tabulate(position: ir.Name, count: ir.Expression, body: ir.Expression) -> ir.Expression:
    return ir.Tabulate(position.name, count, body, ir.Type(body.type.element, body.type.rank + 1), span=body.span)
