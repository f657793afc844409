"""Assignments: what may stand on the left, and how a tuple is stored field by field."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations, starmap

from posterity.errors import ModelError
from posterity.ir import nodes as ir
from posterity.ir.traversal import keeps_axis, mentioned_names, root
from posterity.languages.stan import syntax
from posterity.languages.stan.expressions import translate, undeclared
from posterity.languages.stan.operators import operate
from posterity.languages.stan.scope import Scope
from posterity.languages.stan.values import Site, Value, expect


def assignment(scope: Scope, node: syntax.Assignment) -> ir.Body:
    for name in _assigned(node.place):
        _check_writable(scope, name)
    place, value = translate(scope, node.place), translate(scope, node.value)
    if node.operator:
        value = operate(scope, node.operator, (place, value), node.span)
    value = expect(value, place.type, f"the value for '{place.span.text}'")
    site = Site(scope, node.span)
    site.kept.extend(place.prelude + value.prelude)
    places = [_place(site, part, place) for part in place.parts]
    parts = value.parts
    if len(places) > 1:
        _check_distinct(places, place)
        if not mentioned_names(parts).isdisjoint(whole.name for part in places if (whole := root(part))):
            parts = tuple(_copy(site, part) for part in parts)
    stores = [ir.Assign(target, part, span=node.span) for target, part in zip(places, parts, strict=True)]
    return *site.kept, *stores


def _assigned(node: syntax.Expression) -> Iterator[syntax.Identifier]:
    pending = [node]
    while pending:
        whole = part = pending.pop()
        while isinstance(part, syntax.Indexed | syntax.Field):
            part = part.base
        if isinstance(part, syntax.Identifier):
            yield part
        elif isinstance(whole, syntax.Collection) and whole.bracket == "(":
            pending.extend(whole.items)
        else:
            cause = "only a variable, a part of one, or a tuple of those can"
            is_link = isinstance(part, syntax.Call) and part.function.name in ("log", "logit", "probit", "cloglog")
            fix = "index with [ ]" if isinstance(part, syntax.Call) else None
            fix = "put the link's inverse on the right, as in p = inv_logit(x)" if is_link else fix
            raise ModelError("this cannot be assigned to", whole.span, cause, fix)


def _check_writable(scope: Scope, name: syntax.Identifier) -> None:
    variable = scope.variables.get(name.name)
    if variable is None:
        raise undeclared(scope, name)
    if variable.fixed_as:
        cause, fix = f"it is {variable.fixed_as}", "copy it to a new variable"
    elif variable.block != scope.block:
        cause = f"it belongs to the {variable.block} block"
        fix = f"{'give it a distribution with ~, or ' * (scope.block == 'model')}copy it to a new variable"
    else:
        return
    raise ModelError(f"'{name.name}' cannot be assigned to", name.span, cause, fix)


def _place(site: Site, part: ir.Expression, whole: Value) -> ir.Name | ir.Index:
    if isinstance(part, ir.Scoped):  # An index into an array of tuples, computed once.
        site.kept.extend(part.body)
        return _place(site, part.result, whole)
    assert isinstance(part, ir.Name | ir.Index)
    if isinstance(part, ir.Name) or isinstance(part.base, ir.Name):
        return part
    base = _place(site, part.base, whole)
    if isinstance(base, ir.Name):
        return site.index(base, *part.indices)
    if any(map(keeps_axis, base.indices)):
        cause = "it indexes the result of a range or an array of indices"
        raise ModelError("this cannot be assigned to", whole.span, cause, "put all the indices in one pair of brackets")
    return site.index(base.base, *base.indices, *part.indices)


def are_apart(first: ir.Name | ir.Index, second: ir.Name | ir.Index) -> bool:
    """Whether two parts of one variable certainly share no element."""
    if not (isinstance(first, ir.Index) and isinstance(second, ir.Index) and first.base == second.base):
        return False
    pairs = zip(first.indices, second.indices, strict=False)
    return any(isinstance(a, ir.Literal) and isinstance(b, ir.Literal) and a != b for a, b in pairs)


def _check_distinct(places: list[ir.Name | ir.Index], whole: Value) -> None:
    written: dict[str, list[ir.Name | ir.Index]] = {}
    for place in places:
        written.setdefault(getattr(root(place), "name", ""), []).append(place)
    for name, group in written.items():
        if not all(starmap(are_apart, combinations(group, 2))):
            cause, fix = "where the parts overlap, the order would decide its value", "assign them one at a time"
            raise ModelError(f"'{name}' is assigned twice at once", whole.span, cause, fix)
    read = mentioned_names(tuple(index for place in places for index in getattr(place, "indices", ())))
    if both := sorted(read & set(written)):
        raise ModelError(f"'{both[0]}' is both assigned and an index", whole.span, "the order would decide the result")


def _copy(site: Site, part: ir.Expression) -> ir.Name:
    """The value as it is now, for `(a, b) = (b, a)`."""
    source = part if isinstance(part, ir.Name) else site.bind(part)
    copy = ir.Name(site.scope.fresh("copy"), part.type, span=part.span)
    shape = tuple(site.length(source, axis) for axis in range(part.type.rank))
    site.kept.append(ir.Declare(ir.Variable(copy.name, copy.type, shape, span=site.span), source, span=site.span))
    return copy
