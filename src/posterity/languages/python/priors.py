"""A replacement for a prior, given as text: `slope = ~Normal(0, 1)`. The text is read, never run as Python."""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

from posterity.errors import UsageError
from posterity.languages.python import distributions
from posterity.languages.python.values import traced

OPERATORS: dict[type, Callable] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


def read_prior(statement: str) -> tuple[str, Callable[[Mapping[str, Any]], distributions.Distribution]]:
    """The unknown's name, and its distribution as a function of the names in scope."""
    name, _, text = statement.partition("~")
    name = name.strip().removesuffix("=").strip()
    wrong = UsageError(f"cannot read the prior {statement!r}", fix="write it as in 'slope = ~Normal(0, 1)'")
    try:
        law = ast.parse(text.strip().rstrip(";"), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise wrong from None
    if not (name.isidentifier() and isinstance(law, ast.Call) and isinstance(law.func, ast.Name)):
        raise wrong
    known = {family.casefold(): family for family in distributions.names()}
    if (family := known.get(law.func.id.casefold().replace("_", ""))) is None:
        raise UsageError(f"there is no distribution called {law.func.id}")

    def value(node: ast.expr, scope: Mapping[str, Any]) -> Any:
        match node:
            case ast.Constant(value=int() | float() as number):
                return number
            case ast.Name(id=variable) if variable in scope:
                return scope[variable]
            case ast.List(elts=items):
                return [value(item, scope) for item in items]
            case ast.UnaryOp(op=ast.USub()):
                return -value(node.operand, scope)
            case ast.BinOp() if type(node.op) in OPERATORS:
                return OPERATORS[type(node.op)](traced(value(node.left, scope)), value(node.right, scope))
        raise UsageError(
            wrong.message, cause=f"{ast.unparse(node)} is no number, earlier variable or arithmetic on them"
        )

    def build(scope: Mapping[str, Any]) -> distributions.Distribution:
        named = {keyword.arg or "": value(keyword.value, scope) for keyword in law.keywords}
        return distributions.distribution(family)(*(value(argument, scope) for argument in law.args), **named)

    return name, build
