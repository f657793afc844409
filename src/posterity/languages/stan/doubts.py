"""Warnings about what is legal, and gives another posterior than its writer meant."""

from __future__ import annotations

from collections.abc import Iterator

from posterity.errors import Span
from posterity.ir import nodes as ir
from posterity.ir.traversal import assigned_names, mentioned_names, root, unknown_names, walk
from posterity.languages.stan.values import rounded_quotient

NONLINEAR = frozenset(["log", "log10", "exp", "sqrt", "square", "inv", "inv_sqrt", "inv_square", "logit", "inv_logit"])
ORDERINGS = ("less", "less_equal", "greater", "greater_equal")

Doubt = tuple[ir.Node, str]


def doubts(program: ir.Program) -> Iterator[tuple[Span, str]]:
    found = (*_repeated(program.model), *_without_jacobian(program), *filter(None, map(_trap, walk(program))))
    return ((node.span, doubt) for node, doubt in found if node.span)


def _trap(node: ir.Node) -> Doubt | None:
    match node:
        case ir.Call("int_divide", (ir.Literal(top), ir.Literal(bottom))) if (
            rounded_quotient(node) and bottom and top % bottom
        ):
            fix = f"Write {top}.0 / {bottom} for the fraction, or {top} %/% {bottom} if this is meant."
            return node, f"{top} / {bottom} is {int(top / bottom)}, since both are ints. {fix}"
        case ir.Call("to_real", (number,)) if (quotient := rounded_quotient(number)) and mentioned_names(quotient):
            fix = "Write 1.0 * before it for the fraction, or %/% if this is meant."
            return quotient, f"this division drops its remainder, since both sides are ints. {fix}"
        case ir.Call(outer, (ir.Call(inner), _)) if outer in ORDERINGS and inner in ORDERINGS:
            return node, "a < x < b compares b with 0 or 1, the result of a < x. Write a < x && x < b."
        case ir.For(low=low, high=ir.Literal(1)) if not (isinstance(low, ir.Literal) and low.value <= 1):
            return node, "a loop never counts down, so this one is skipped. Count up, and index with N + 1 - i."
    return None


def _repeated(model: ir.Body) -> Iterator[Doubt]:
    """As in `for (n in 1:N) y ~ normal(mu[n], s)`, or a prior that has strayed into the likelihood's loop."""
    for loop in model:
        if not isinstance(loop, ir.For) or loop.low == loop.high:
            continue
        varying = {*assigned_names(loop.body), loop.counter}
        varying |= {node.variable.name for node in loop.body if isinstance(node, ir.Declare)}
        varying |= {name.name for node in loop.body if isinstance(node, ir.Unpack) for name in node.names}
        for node in loop.body:
            match node:
                case ir.Factor(ir.Name(name, type)) if name not in varying:
                    subject, fix = (f"all of {name}", "Index it, or move") if type.rank else (name, "Move")
                    yield node, f"{subject} is counted on every turn of the loop. {fix} this out of the loop."


def _without_jacobian(program: ir.Program) -> Iterator[Doubt]:
    """A program with any term of its own is taken to have seen to the Jacobian."""
    nodes = list(walk(program.definitions + program.model))
    if any(isinstance(node, ir.Term | ir.Apply) for node in nodes):
        return
    factors = [node for node in nodes if isinstance(node, ir.Factor)]
    unknowns = set(unknown_names(program))
    without_prior = unknowns - {whole.name for factor in factors if (whole := root(factor.value))}
    formulas = {node.variable.name: node.value for node in nodes if isinstance(node, ir.Declare)}
    formulas |= {
        whole.name: node.value for node in nodes if isinstance(node, ir.Assign) and (whole := root(node.place))
    }
    fix = "Add the log Jacobian with target +=, or make it the parameter."
    for factor in factors:
        whole = root(factor.value)
        name = _transformed(formulas.get(whole.name) if whole else factor.value)
        if name in (without_prior if whole else unknowns) and (span := factor.value.span):
            yield factor, f"{span.text} does not get this distribution, since it is not linear in {name}. {fix}"


def _transformed(value: ir.Node | None) -> str | None:
    """The variable of which an expression is a nonlinear function, and of nothing else."""
    match value:
        case ir.Call(function, (argument,)) if function in NONLINEAR:
            pass
        case ir.Call("pow", (argument, ir.Literal())) | ir.Call("divide", (ir.Literal(), argument)):
            pass
        case _:
            return None
    return whole.name if (whole := root(argument)) else _transformed(argument)
