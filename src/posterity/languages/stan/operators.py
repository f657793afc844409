"""Stan's operators, most of which are other spellings of built-in functions."""

from __future__ import annotations

from collections.abc import Sequence

from posterity.errors import ModelError, Span
from posterity.ir import nodes as ir
from posterity.ir.traversal import walk
from posterity.languages.stan.library import call_builtin, match_builtin
from posterity.languages.stan.scope import Scope
from posterity.languages.stan.types import INT, common_type
from posterity.languages.stan.values import Site, Value, describe, expect, promoted

INFIX = {
    "+": "add", "-": "subtract", "*": "multiply", "/": "divide", "%": "modulus", "%/%": "divide", "\\": "mdivide_left",
    ".*": "elt_multiply", "./": "elt_divide", "^": "pow", ".^": "pow", "<": "logical_lt", "<=": "logical_lte",
    ">": "logical_gt", ">=": "logical_gte", "==": "logical_eq", "!=": "logical_neq",
}  # fmt: skip
UNARY = {"-": "minus", "+": "plus", "!": "logical_negation", "'": "transpose"}
_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "logical_not")


def operate(scope: Scope, operator: str, operands: Sequence[Value], span: Span) -> Value:
    if operator == "?":
        return _ternary(scope, *operands, span=span)
    if operator in ("&&", "||"):
        return _logical(Site(scope, span), operator, *operands)
    first, last = operands[0], operands[-1]
    if len(operands) == 1 and operator == "-" and first.type.is_scalar and isinstance(first.node, ir.Literal):
        return first._replace(parts=(ir.Literal(-first.node.value, span=span),), span=span)
    name = (UNARY if len(operands) == 1 else INFIX)[operator]
    if operator == "/" and first.type.rank and last.type.form == "matrix":
        name = "mdivide_right"
    match = match_builtin(name, operands)
    if match is None or (operator == "%/%" and match.result != INT):
        types = " and ".join(str(operand.type) for operand in operands)
        cause = "; ".join(map(describe, operands))
        raise ModelError(f"{operator} cannot take {types}", span, cause, _fix(operator, operands))
    if operator == "^" and first.type.form == "matrix":
        fix = "Write matrix_power() for a product of matrices, or .^ if this is meant."
        scope.warn(span, f"^ raises each element of the matrix to the power. {fix}")
    return call_builtin(scope, name, match, operands, span)


def _fix(operator: str, operands: Sequence[Value]) -> str | None:
    first, last = operands[0].type, operands[-1].type
    if operator in ("%", "%/%"):
        return "it takes ints; for reals use fmod() or floor()"
    if operator in INFIX and INFIX[operator].startswith("logical"):
        return "compare single numbers, in a loop"
    if first.dims or last.dims:
        return "arrays have no arithmetic: declare a vector or a matrix, or convert with to_vector()"
    if operator == "*" and first.form == last.form:
        return "write .* to multiply element by element, or dot_product() for the sum of those"
    if operator == "/" and first.form == last.form:
        return "write ./ to divide element by element"
    if len(operands) == 2 and first.rank and last.rank and 1 in (first.rank, last.rank):
        repeated = "matrix" in (first.form, last.form) and operator != "*"
        return "repeat the vector with rep_matrix()" if repeated else "transpose one of them with '"
    return None


def condition(site: Site, value: Value) -> ir.Expression:
    """Old programs test reals too."""
    if value.type == INT:
        return value.node
    if not value.type.is_scalar or value.type.element == "complex":
        raise ModelError("a condition must be a single int", value.span, describe(value))
    return site.call("not_equal", value, 0, type=INT)


def _logical(site: Site, operator: str, left: Value, right: Value) -> Value:
    test, truth = condition(site, left), condition(site, right)
    if not (isinstance(truth, ir.Call) and truth.function in _COMPARISONS):
        truth = site.call("not_equal", truth, 0)
    if_true, if_false = (truth, site.node(0)) if operator == "&&" else (site.node(1), truth)
    return site.value(ir.Conditional(test, if_true, if_false, ir.INT, span=site.span), True)


def _ternary(scope: Scope, *operands: Value, span: Span) -> Value:
    test = expect(operands[0], INT, "the condition before ?")
    type = common_type(operands[1].type, operands[2].type)
    if type is None:
        cause = "; ".join(map(describe, operands[1:]))
        raise ModelError("the two sides of ':' must be values of one type", span, cause)
    if_true, if_false = (promoted(side, type, explicit=True) for side in operands[1:])
    site, data = Site(scope, span, type), if_true.data and if_false.data
    if type.element != "tuple":
        return site.value(ir.Conditional(test.node, if_true.node, if_false.node, type.plain, span=span), data)
    # Only a function can choose between several results at once, so make one of the two sides.
    sides = ((*side.prelude, ir.Return(side.parts, span=span)) for side in (if_true, if_false))
    body = (ir.If(test.node, *sides, span=span),)
    free = tuple({n.name: n for n in walk(body) if isinstance(n, ir.Name) and "#" not in n.name}.values())
    key = scope.fresh("choice")
    scope.translated.append(ir.Function(key, free, tuple(leaf.plain for _, leaf in type.leaves()), body, span=span))
    return site.value(ir.Apply(key, free, if_true.node.type, span=span), data)
