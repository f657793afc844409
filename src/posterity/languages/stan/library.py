"""Calls of Stan's built-in functions. Most keep their name in the maths library; the rest are spelt out here."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from posterity.errors import ModelError, Span
from posterity.ir import nodes as ir
from posterity.languages.stan.overloads import Match, explain, resolve
from posterity.languages.stan.scope import Scope
from posterity.languages.stan.signatures import FUNCTION_ROWS, TAKES_COMPLEX
from posterity.languages.stan.types import INT, MATRIX, REAL, StanType, listing
from posterity.languages.stan.values import Site, Value, conversion, names_of, parts_of, promoted

RENAMED = {
    "fabs": "abs",
    "minus": "negate",
    "modulus": "modulo",
    "elt_multiply": "multiply",
    "logical_eq": "equal",
    "logical_neq": "not_equal",
    "logical_lt": "less",
    "logical_lte": "less_equal",
    "logical_gt": "greater",
    "logical_gte": "greater_equal",
    "logical_negation": "logical_not",
    "if_else": "select",
    "cov_exp_quad": "gp_exp_quad_cov",
    "rep_array": "fill",
}


def match_builtin(name: str, arguments: Sequence[Value]) -> Match | None:
    return resolve(FUNCTION_ROWS[name], tuple(argument.type for argument in arguments), name in TAKES_COMPLEX)


def mismatch(subject: str, row: str, arguments: Sequence[Value], span: Span) -> ModelError:
    """The error for arguments that fit no overload of a row."""
    given = tuple(argument.type for argument in arguments)
    cause, position, wanted = explain(row, given)
    fix = None
    if position is not None:
        span = arguments[position].span
        wanted.sort(key=lambda type: abs(type.rank - given[position].rank))
        fix = next(filter(None, (conversion(given[position], type) for type in wanted)), None)
    if subject in ("min", "max") and len(given) == 2:
        fix = f"write f{subject}() for two reals"
    return ModelError(f"{subject} cannot take {listing(given)}", span, cause, fix)


def call_builtin(scope: Scope, name: str, match: Match, arguments: Sequence[Value], span: Span) -> Value:
    # Given ints alone, some of the library's functions answer with an int where Stan's answer with a real.
    explicit = all(argument.type.element == "int" for argument in arguments)
    operands = [promoted(argument, type, explicit) for argument, type in zip(arguments, match.parameters, strict=True)]
    site = Site(scope, span, match.result)
    if name in SPELT_OUT:
        node = SPELT_OUT[name](site, *operands)
    elif name.endswith("_jacobian"):
        node = _adjusting(site, name, operands, match.mapped)
    elif name.endswith(("_constrain", "_unconstrain")):
        node = _transform(site, name, operands, match.mapped)
    else:
        node = site.call(RENAMED.get(name, name), *operands)
    if name == "to_int" and not arguments[0].data:
        cause = f"'{arguments[0].span.text}' may depend on parameters, and an int has no gradient"
        raise ModelError("to_int takes only data", arguments[0].span, cause, "in a function, mark the argument 'data'")
    return site.value(node, all(argument.data for argument in arguments))


def _adjusting(site: Site, name: str, operands: list[Value], mapped: int) -> ir.Apply:
    """As a function of the program's own, since analyses look for terms there and not within expressions."""
    inner, key = Site(site.scope, site.span, site.result), site.scope.fresh(name)
    parameters = [inner.variable("argument", operand.type) for operand in operands]
    result = ir.Return((_transform(inner, name, parameters, mapped),), span=site.span)
    names = tuple(name for parameter in parameters for name in names_of(parameter))
    site.scope.translated.append(ir.Function(key, names, (site.result.plain,), (*inner.kept, result), span=site.span))
    return ir.Apply(key, parts_of(operands), site.result.plain, span=site.span)


def _transform(site: Site, name: str, operands: list[Value], mapped: int) -> ir.Expression:
    """A constraining or freeing transform, applied to each member of an array."""
    whole, *rest = [site.keep(operand) for operand in operands] if mapped else operands
    member = site.result.array(-mapped)

    def values(function: str, part: ir.Expression, depth: int) -> ir.Expression:
        if depth:
            return site.tabulate(site.length(part), lambda index: values(function, site.index(part, index), depth - 1))
        return site.call(function, part, *rest, type=member)

    if not name.endswith("_jacobian"):
        return values(name, whole.node, mapped)
    value, log_jacobian = names_of(site.variable("transformed", StanType("tuple", fields=(member, REAL))))

    def adjustments(part: ir.Expression, depth: int) -> ir.Body:
        if depth:
            (index,) = names_of(site.variable("index"))
            body = adjustments(site.index(part, index), depth - 1)
            return (ir.For(index.name, site.node(1), site.length(part), body, span=site.span),)
        unpack = ir.Unpack((value, log_jacobian), values(name, part, 0), span=site.span)
        return unpack, ir.Term(log_jacobian, jacobian=True, span=site.span)

    site.kept.extend(adjustments(whole.node, mapped))
    return values(name.replace("_jacobian", "_constrain"), whole.node, mapped) if mapped else value


def _as_matrix(site: Site, value: Value) -> ir.Expression:
    if value.type.rank != 1:
        return value.node
    function = "as_row" if value.type.form == "row_vector" else "as_column"
    return site.call(function, value, type=MATRIX.of(value.type.element))


def _on_matrices(name: str) -> Callable[..., ir.Expression]:
    return lambda site, *operands: site.call(name, *(_as_matrix(site, operand) for operand in operands))


def _append(name: str) -> Callable[..., ir.Expression]:
    return lambda site, *pair: _on_matrices(name)(site, *pair) if site.result.rank == 2 else site.call(name, *pair)


def _multiply(site: Site, left: Value, right: Value) -> ir.Expression:
    if not (left.type.rank and right.type.rank):
        return site.call("multiply", left, right)
    return site.call("outer" if left.type.form == "vector" else "matmul", left, right)


def _divide(site: Site, left: Value, right: Value) -> ir.Expression:
    return site.call("int_divide" if site.result == INT else "divide", left, right)


def _one(site: Site, value: Value) -> ir.Expression:
    """A size that the type fixes. The value is still computed, since it may add to the log density."""
    site.keep(value)
    return site.node(1)


def _extent(axis_form: str, matrix_axis: int) -> Callable[..., ir.Expression]:
    def extent(site: Site, value: Value) -> ir.Expression:
        if value.type.form == "matrix":
            return site.length(value, matrix_axis)
        return site.length(value) if value.type.form == axis_form else _one(site, value)

    return extent


def _size(site: Site, value: Value) -> ir.Expression:
    site.kept.extend(value.prelude)
    if value.type.dims or value.type.rank == 1:
        return site.length(value)
    return site.call("num_elements", value) if value.type.rank else _one(site, value)


def _dims(site: Site, value: Value) -> ir.Expression:
    """A vector has two dimensions in Stan, one of them 1."""
    if value.type.form in ("scalar", "matrix"):
        return site.call("dims", value)
    value = site.keep(value)
    sizes: list[ir.Expression] = [site.length(value, axis) for axis in range(value.type.rank)]
    sizes.insert(value.type.dims + (value.type.form == "vector"), site.node(1))
    return site.call("stack", *sizes)


def _rep_matrix(site: Site, value: Value, *sizes: Value) -> ir.Expression:
    return site.call("rep_matrix" if value.type.form == "vector" else "fill", value, *sizes)


def _to_matrix(site: Site, value: Value, *sizes: Value) -> ir.Expression:
    return site.call("to_matrix", value, *sizes) if sizes else _as_matrix(site, value)


def _to_vector(site: Site, value: Value) -> ir.Expression:
    """A sequence is left as it is, so that `to_vector(y) ~ ...` is still a statement about y."""
    if value.type.rank == 1 and value.node.type == site.result.plain:
        return value.node
    return site.call("to_vector", value)


def _to_array_1d(site: Site, value: Value) -> ir.Expression:
    if value.type.rank == 1:
        return value.node
    return site.call("flatten_by_column" if value.type.form == "matrix" else "flatten", value)


def _hidden_states(site: Site, *operands: Value) -> ir.Expression:
    law = ir.Law("hmm_latent", parts_of(operands), span=site.span)
    return ir.Draw(law, site.result.plain, span=site.span)


SPELT_OUT: dict[str, Callable[..., ir.Expression]] = {
    "plus": lambda site, value: value.node,
    "to_array_2d": lambda site, value: value.node,
    "transpose": lambda site, value: site.call("transpose", value) if value.type.rank == 2 else value.node,
    "multiply": _multiply,
    "divide": _divide,
    "elt_divide": _divide,
    "rows": _extent("vector", 0),
    "cols": _extent("row_vector", 1),
    "size": _size,
    "dims": _dims,
    "rep_vector": lambda site, *operands: site.call("fill", *operands),
    "rep_row_vector": lambda site, *operands: site.call("fill", *operands),
    "rep_matrix": _rep_matrix,
    "to_matrix": _to_matrix,
    "to_vector": _to_vector,
    "to_row_vector": _to_vector,
    "to_array_1d": _to_array_1d,
    "append_row": _append("append_row"),
    "append_col": _append("append_col"),
    "hmm_latent_rng": _hidden_states,
    **{
        name: _on_matrices(name)
        for name in ("columns_dot_product", "columns_dot_self", "rows_dot_product", "rows_dot_self")
    },
}
