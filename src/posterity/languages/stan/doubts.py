"""Warnings about `~` statements that are legal, and that give another posterior than their writer meant."""

from __future__ import annotations

from collections.abc import Iterator

from posterity.errors import Span
from posterity.ir import nodes as ir
from posterity.ir.traversal import assigned_names, root, unknown_names, walk

NONLINEAR = frozenset(["log", "log10", "exp", "sqrt", "square", "inv", "inv_sqrt", "inv_square", "logit", "inv_logit"])


def doubts(program: ir.Program) -> Iterator[tuple[Span, str]]:
    for factor, doubt in (*_repeated(program.model), *_without_jacobian(program)):
        if factor.span:
            yield factor.span, doubt


def _repeated(model: ir.Body) -> Iterator[tuple[ir.Factor, str]]:
    """As in `for (n in 1:N) y ~ normal(mu[n], s)`, or a prior that has strayed into the likelihood's loop."""
    for loop in model:
        if not isinstance(loop, ir.For) or loop.low == loop.high:
            continue
        varying = {*assigned_names(loop.body), loop.counter}
        varying |= {node.variable.name for node in loop.body if isinstance(node, ir.Declare)}
        varying |= {name.name for node in loop.body if isinstance(node, ir.Unpack) for name in node.names}
        for node in loop.body:
            if isinstance(node, ir.Factor) and isinstance(node.value, ir.Name) and node.value.name not in varying:
                name = node.value.name
                fix = (
                    "Index it, or move this out of the loop." if node.value.type.rank else "Move this out of the loop."
                )
                yield (
                    node,
                    f"{'all of ' * bool(node.value.type.rank)}{name} is counted on every turn of the loop. {fix}",
                )


def _without_jacobian(program: ir.Program) -> Iterator[tuple[ir.Factor, str]]:
    """A program with any term of its own is taken to have seen to the Jacobian."""
    nodes = list(walk(program.definitions + program.model))
    if any(isinstance(node, ir.Term | ir.Apply) for node in nodes):
        return
    unknowns = unknown_names(program)
    fix = "Add the log Jacobian with target +=, or make it the parameter."
    for node in nodes:
        match node:
            case ir.Factor(ir.Call(function, (argument,), span=Span(text=text))) if function in NONLINEAR:
                if (name := getattr(root(argument), "name", None)) in unknowns:
                    yield node, f"{text} does not get this distribution, since it is not linear in {name}. {fix}"
