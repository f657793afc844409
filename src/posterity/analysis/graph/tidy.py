"""Rewrites statements, without changing what they compute, into the forms that the graph resolves best."""

from dataclasses import replace
from typing import Any

from posterity.analysis.graph.expressions import plainly_indexed, substituted
from posterity.ir.nodes import (
    Apply,
    Assign,
    Block,
    Body,
    Call,
    Conditional,
    CurrentTarget,
    Declare,
    Density,
    Expression,
    Factor,
    For,
    If,
    Literal,
    Name,
    Print,
    Term,
    Type,
    Variable,
)
from posterity.ir.traversal import assigned_names, mentioned_names, rewrite, walk

# Substituting a local into its readers must not let the code grow without bound.
LARGEST_SUBSTITUTED = 200


def tidied(body: tuple) -> Body:
    return rewrite(body, _tidy)


def _tidy(node: Any) -> Any:
    match node:
        case Print():
            return ()
        case Call("negate", (Literal(number),)):
            return Literal(-number, span=node.span)
        case Term(Density(value, law, "log_density"), False):
            return Factor(value, law, span=node.span)
        case If(condition, (Assign(place, first),), (Assign(other, second),)) if place == other:
            return Assign(place, Conditional(condition, first, second, place.type), span=node.span)
        case For() | Block():
            body = _without_scalar_locals(node.body)
            return node if body is node.body else replace(node, body=body)
    return plainly_indexed(node)


def _without_scalar_locals(body: Body) -> Body:
    """A scalar that is assigned once is replaced by its value, so that each statement stands alone."""
    position = 0
    while position < len(body):
        match body[position]:
            case Declare(Variable(name, Type(rank=0), _, None), value):
                if (rest := _substituted_in(body[position + 1 :], name, value)) is not None:
                    body = body[:position] + rest
                    continue
        position += 1
    return body


def _substituted_in(body: Body, name: str, value: Expression | None) -> Body | None:
    before: Body = ()
    if value is None:
        first = next((position for position, each in enumerate(body) if name in mentioned_names(each)), None)
        if first is None:
            return body
        match body[first]:
            case Assign(Name(assigned), value) if assigned == name:
                before, body = body[:first], body[first + 1 :]
            case _:
                return None
    nodes = list(walk(value))
    if len(nodes) > LARGEST_SUBSTITUTED or any(isinstance(node, Apply | CurrentTarget) for node in nodes):
        return None
    if name in mentioned_names(value) or assigned_names(body) & {name, *mentioned_names(value)}:
        return None
    return before + substituted(body, {name: value})
