"""Checks an expression and translates it."""

from __future__ import annotations

import math
from collections.abc import Sequence

from posterity.errors import ModelError, Span
from posterity.ir import nodes as ir
from posterity.ir.traversal import keeps_axis
from posterity.languages.stan import habits, syntax
from posterity.languages.stan.calls import call_value, check_form, is_function
from posterity.languages.stan.higher_order import HIGHER_ORDER
from posterity.languages.stan.operators import operate
from posterity.languages.stan.scope import DATA_BLOCKS, Scope
from posterity.languages.stan.tree_builder import joined
from posterity.languages.stan.types import COMPLEX, FUNCTION, INT, REAL, ROW_VECTOR, StanType, common_type
from posterity.languages.stan.values import (
    Site,
    Value,
    after,
    conversion,
    describe,
    expect,
    field,
    is_cheap,
    named,
    parts_of,
    preludes_of,
    promoted,
)
from posterity.wording import counted, did_you_mean

MAX_RANK = 16
# A longer sum is added in runs of this many terms, so that its length is no matter for the limit on nesting.
SUM_RUN = 12


def translate(scope: Scope, node: syntax.Expression) -> Value:
    if isinstance(node, syntax.Identifier):
        return _identifier(scope, node)
    if isinstance(node, syntax.Number):
        return _number(scope, node)
    scope.descend(node.span)
    match node:
        case syntax.Operation("+" | "-", (_, _)):
            value = _sum(scope, node)
        case syntax.Operation():
            value = operate(scope, node.operator, [translate(scope, operand) for operand in node.operands], node.span)
        case syntax.Call():
            value = call_value(scope, node, arguments_of(scope, node))
        case syntax.Indexed():
            value = indexed(scope, translate(scope, node.base), node.indices, node.span)
        case syntax.Field():
            value = _field(translate(scope, node.base), node)
        case syntax.Collection():
            value = _collection(Site(scope, node.span), node.bracket, [translate(scope, item) for item in node.items])
    scope.ascend()
    check_rank(value.type, node.span)
    return value


def arguments_of(scope: Scope, call: syntax.Call) -> list[Value]:
    """Only the first argument of a higher-order function may name a function."""
    check_form(scope, call)
    match call.arguments:
        case (syntax.Identifier(name, span), *rest) if (
            call.function.name in HIGHER_ORDER and name not in scope.variables
        ):
            return [Value(FUNCTION, (), span), *(translate(scope, item) for item in rest)]
    return [translate(scope, item) for item in call.arguments]


def check_rank(type: StanType, span: Span) -> None:
    if type.rank > MAX_RANK:
        raise ModelError("this has too many dimensions", span, f"it has {type.rank}, and the limit is {MAX_RANK}")


def _number(scope: Scope, node: syntax.Number) -> Value:
    if isinstance(node.value, complex):
        site = Site(scope, node.span, COMPLEX)
        return site.value(site.call("to_complex", 0.0, node.value.imag), True)
    return Value(INT if isinstance(node.value, int) else REAL, (ir.Literal(node.value, span=node.span),), node.span)


def _identifier(scope: Scope, node: syntax.Identifier) -> Value:
    name, span = node
    variable = scope.variables.get(name)
    if variable is None:
        raise undeclared(scope, node)
    if scope.in_top_level_size and variable.block not in DATA_BLOCKS:
        cause = f"it is declared in the {variable.block} block, and this size is fixed before sampling starts"
        raise ModelError(f"'{name}' cannot give a size here", span, cause, "compute the size in transformed data")
    return named(name, variable.type, span, variable.data or scope.block == "generated quantities")


def undeclared(scope: Scope, node: syntax.Identifier) -> ModelError:
    name, span = node
    cause, fix = "nothing above declares it", did_you_mean(name, scope.variables)
    if name in scope.expired:
        cause = f"the one that line {scope.expired[name].line} declares lasts only to the end of its braces or loop"
        fix = "declare it further out; what the model block shares with generated quantities is a transformed parameter"
        fix = fix if scope.block == "generated quantities" else "declare it further out"
    elif name == "lp__":
        fix = "write target += ... to add to the log density, and target() to read it"
    elif name.lower() in habits.CONSTANTS:
        fix = f"write {habits.CONSTANTS[name.lower()]}"
    elif is_function(scope, name):
        cause, fix = "only a function has that name", fix or f"declare it, or call it as {name}(...)"
    elif scope.function:
        cause = "a function sees only its arguments and its own variables"
    return ModelError(f"'{name}' is not declared", span, cause, fix or "declare it before this line")


def _sum(scope: Scope, node: syntax.Operation) -> Value:
    chain, first = [], node
    while isinstance(first, syntax.Operation) and first.operator in "+-" and len(first.operands) == 2:
        chain.append(first)
        first = first.operands[0]  # type: ignore[assignment]
    levels = len(chain) - 1 if len(chain) < SUM_RUN else math.ceil(SUM_RUN * math.log(len(chain) + 1, SUM_RUN))
    scope.descend(node.span, levels)
    terms = [("+", translate(scope, first), first.span)]
    terms += [(link.operator, translate(scope, link.operands[1]), link.span) for link in reversed(chain)]
    scope.ascend(levels)
    while len(terms) > SUM_RUN:
        terms = [_run(scope, terms[start : start + SUM_RUN]) for start in range(0, len(terms), SUM_RUN)]
    total = terms[0][1]
    for operator, term, span in terms[1:]:
        total = operate(scope, operator, (total, term), span)
    return total


def _run(scope: Scope, terms: list[tuple[str, Value, Span]]) -> tuple[str, Value, Span]:
    """Some terms as one. Within a run that is subtracted, the signs change."""
    sign, total, _ = terms[0]
    for operator, term, _ in terms[1:]:
        total = operate(scope, "+" if operator == sign else "-", (total, term), joined(total.span, term.span))
    return sign, total, terms[-1][2]


def indexed(scope: Scope, base: Value, indices: syntax.Indices, span: Span) -> Value:
    type = base.type
    if len(indices) > type.rank:
        has = counted(type.rank, "dimension")
        cause = f"{describe(base)}, which has {has}, and is given {len(indices)}"
        raise ModelError("there are too many indices", span, cause, "write .1 for a field" if type.fields else None)
    site = Site(scope, span)
    site.kept.extend(base.prelude)
    nodes = [_index(site, index) for index in indices]
    if len(base.parts) > 1:
        nodes = [_shared(site, node) for node in nodes]
    kept = [keeps_axis(node) for node in nodes] + [True] * (type.rank - len(nodes))
    form = {
        (): "scalar", (False,): "scalar", (True,): type.form,
        (False, False): "scalar", (True, False): "vector", (False, True): "row_vector", (True, True): "matrix",
    }[tuple(kept[type.dims :])]  # fmt: skip
    result = type._replace(form=form, dims=sum(kept[: type.dims]))
    parts = tuple(_part(site, part, nodes) for part in base.parts)
    return after(tuple(site.kept), Value(result, parts, span, base.data or result.element == "int"))


def _part(site: Site, base: ir.Expression, indices: list[ir.Expression | ir.Slice]) -> ir.Index:
    """`x[i][j]` is `x[i, j]`."""
    if isinstance(base, ir.Index) and not any(map(keeps_axis, base.indices)):
        return site.index(base.base, *base.indices, *indices)
    return site.index(base, *indices)


def _shared(site: Site, index: ir.Expression | ir.Slice) -> ir.Expression | ir.Slice:
    """An index that every field of an array of tuples will use."""
    if isinstance(index, ir.Slice):
        return site.slice(*(end and _shared(site, end) for end in (index.low, index.high)))
    return index if is_cheap(index) else site.bind(index)


def _index(site: Site, index: syntax.Expression | syntax.Range | None) -> ir.Expression | ir.Slice:
    if index is None:
        return site.slice()
    if isinstance(index, syntax.Range):
        return site.slice(*(end and expect(translate(site.scope, end), INT, "the end of a range") for end in index))
    value = translate(site.scope, index)
    if value.type not in (INT, INT.array()):
        fix = conversion(value.type, INT.array(min(value.type.rank, 1)))
        raise ModelError("an index must be an int, an array of ints or a range", value.span, describe(value), fix)
    return value.node


def _field(base: Value, node: syntax.Field) -> Value:
    if base.type.element != "tuple" or base.type.dims:
        fix = "index the array first" if base.type.element == "tuple" else "index with [ ]"
        raise ModelError(f"only a tuple has a field .{node.number}", node.span, describe(base), fix)
    if not 1 <= node.number <= len(base.type.fields):
        cause = f"{describe(base)}, with fields 1 to {len(base.type.fields)}"
        raise ModelError(f"there is no field .{node.number}", node.span, cause)
    return field(base, node.number, node.span)


def _collection(site: Site, bracket: str, items: Sequence[Value]) -> Value:
    span, data = site.span, all(item.data for item in items)
    if bracket == "(":
        type = StanType("tuple", fields=tuple(item.type for item in items))
        return Value(type, parts_of(items), span, data, preludes_of(items))
    if not items:
        return Value(ROW_VECTOR, (site.call("fill", 0.0, 0, type=ROW_VECTOR),), span)
    member = items[0].type
    for item in items:
        wider = common_type(member, item.type)
        if wider is None:
            cause = f"{describe(item)}, and those before it are {member}"
            raise ModelError("the elements must be of one type", item.span, cause, conversion(item.type, member))
        member = wider
    if bracket == "{":
        type = member.array()
    elif member.is_scalar or (member.form == "row_vector" and not member.dims):
        member = member.of("real") if member.element == "int" else member
        type = member._replace(form="row_vector" if member.is_scalar else "matrix")
    else:
        fix = "write { } for an array, or transpose vectors with '"
        raise ModelError("[ ] takes numbers or row vectors", items[0].span, describe(items[0]), fix)
    columns = zip(*(promoted(item, member, explicit=True).parts for item in items), strict=True)
    parts = (site.call("stack", *column, type=leaf) for column, (_, leaf) in zip(columns, type.leaves(), strict=True))
    return Value(type, tuple(parts), span, data, preludes_of(items))
