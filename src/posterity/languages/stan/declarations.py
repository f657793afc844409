"""Declared types: their sizes and constraints, and the IR variables that hold a value of each."""

from __future__ import annotations

from posterity.errors import ModelError
from posterity.ir import nodes as ir
from posterity.ir.traversal import mentioned_names
from posterity.languages.stan import syntax
from posterity.languages.stan.expressions import check_rank, translate
from posterity.languages.stan.scope import Scope
from posterity.languages.stan.types import (
    DECLARED_TYPES,
    FORM_RANKS,
    INT,
    PLAIN_TYPES,
    SQUARE_CONSTRAINTS,
    VOID,
    StanType,
    promotion_cost,
)
from posterity.languages.stan.values import Site, Value, describe, expect, named, names_of

_PAIRS = {"bounds": ("lower", "upper"), "affine": ("offset", "multiplier")}


def unsized_type(scope: Scope, written: syntax.Type, may_be_void: bool = False) -> StanType:
    """The type of a function's argument or result. Old programs write `real[,]` for `array[,] real`."""
    span, blanks = written.span, written.array + written.sizes
    if written.limits or (written.name in DECLARED_TYPES and written.name not in PLAIN_TYPES):
        fix = f"write {DECLARED_TYPES.get(written.name, VOID)}"
        raise ModelError("a function's types have no constraints", span, "Stan would not check them", fix)
    if any(blanks) or (written.array and written.sizes):
        fix = "write vector, matrix or array[] real, with no sizes"
        raise ModelError("a function's types have no sizes", span, "they take the sizes of the values passed", fix)
    if written.name == "void":
        if blanks or not may_be_void:
            raise ModelError("void is not a type of value", span, "it only marks a function that returns nothing")
        return VOID
    scope.descend(span)
    fields = tuple(unsized_type(scope, field) for field in written.fields)
    scope.ascend()
    type = PLAIN_TYPES.get(written.name, StanType("tuple", fields=fields)).array(len(blanks))
    check_rank(type, span)
    return type


def declare(scope: Scope, node: syntax.Declaration, top_level: bool) -> tuple[list[ir.Variable], Value | None]:
    """Bring a variable into scope. Gives one IR variable for each leaf of its type, and its initial value."""
    name, site = node.name.name, Site(scope, node.span)
    type, variables = _sized(site, node.type, name, (), top_level)
    if top_level and scope.block in ("parameters", "transformed parameters"):
        _check_continuous(node, variables)
    scope.declare(node.name, type)
    if node.value is None:
        return variables, None
    return variables, expect(translate(scope, node.value), type, f"the value of '{name}'")


def declaration(scope: Scope, node: syntax.Declaration, top_level: bool) -> ir.Body:
    variables, value = declare(scope, node, top_level)
    span = node.span
    bare = tuple(ir.Declare(variable, span=span) for variable in variables)
    if value is None:
        return bare
    if not value.prelude and mentioned_names(value.parts).isdisjoint(variable.name for variable in variables):
        return tuple(ir.Declare(v, part, span=span) for v, part in zip(variables, value.parts, strict=True))
    places = names_of(named(node.name.name, value.type, node.name.span))
    assignments = (ir.Assign(place, part, span=span) for place, part in zip(places, value.parts, strict=True))
    return *bare, ir.Block((*value.prelude, *assignments), span=span)


def _check_continuous(node: syntax.Declaration, variables: list[ir.Variable]) -> None:
    if any(variable.type.element == "int" for variable in variables):
        fix = "sum it out, or write the model in BUGS; an int that is only needed here can be declared inside braces"
        raise ModelError(
            f"'{node.name.name}' cannot be an int", node.type.span, "Stan's parameters are continuous", fix
        )


def _sized(
    site: Site, written: syntax.Type, name: str, outer: tuple[ir.Expression, ...], top_level: bool
) -> tuple[StanType, list[ir.Variable]]:
    scope = site.scope
    shape = outer + _sizes(site, written, written.array, top_level)
    if written.name == "tuple":
        scope.descend(written.span)
        fields = [_sized(site, field, f"{name}.{n}", shape, top_level) for n, field in enumerate(written.fields, 1)]
        scope.ascend()
        type = StanType("tuple", dims=len(written.array), fields=tuple(type for type, _ in fields))
        return type, [variable for _, variables in fields for variable in variables]
    if written.name == "void":
        raise ModelError("void is not a type of value", written.span, "it only marks a function that returns nothing")
    type = DECLARED_TYPES[written.name].array(len(written.array))
    _check_size_count(written, type)
    sizes = _sizes(site, written, written.sizes, top_level)
    shape += sizes * 2 if len(sizes) < FORM_RANKS[type.form] else sizes
    leaf = type.array(len(outer))
    check_rank(leaf, written.span)
    constraint = _constraint(scope, written, type, top_level)
    return type, [ir.Variable(name, leaf.plain, shape, constraint, span=site.span)]


def _check_size_count(written: syntax.Type, type: StanType) -> None:
    counts = [1] if written.name in SQUARE_CONSTRAINTS else [FORM_RANKS[type.form]]
    counts += [1] if written.name == "cholesky_factor_cov" else []
    if len(written.sizes) not in counts:
        example = f"{written.name}[{', '.join('MN'[-counts[0] :])}] x" if counts[0] else f"array[N] {written.name} x"
        takes = ("no size", "one size", "two sizes")[counts[0]]
        cause = f"it is given {len(written.sizes)}"
        raise ModelError(f"{written.name} takes {takes}", written.span, cause, f"declare it as in {example}")


def _sizes(site: Site, written: syntax.Type, sizes: syntax.Indices, top_level: bool) -> tuple[ir.Expression, ...]:
    nodes = []
    site.scope.in_top_level_size = top_level and site.scope.block != "transformed data"
    for size in sizes:
        if size is None or isinstance(size, syntax.Range):
            raise ModelError("a size is missing", written.span, "each dimension of a variable needs one int")
        nodes.append(expect(translate(site.scope, size), INT, "a size").node)
    site.scope.in_top_level_size = False
    return tuple(nodes)


def _constraint(scope: Scope, written: syntax.Type, type: StanType, top_level: bool) -> ir.Constraint | None:
    span, structured = written.span, written.name not in PLAIN_TYPES
    if not (structured or written.limits):
        return None
    if not top_level:
        cause = "only variables at the top of a block other than model are checked or transformed"
        fix = f"declare it as a plain {type.array(-type.dims)}, or move it to transformed parameters"
        raise ModelError("a local variable cannot be constrained", span, cause, fix)
    if written.limits and (structured or type.element == "complex"):
        raise ModelError(f"{written.name} takes no bounds", span, "only ints, reals, vectors and matrices do")
    if structured:
        return ir.Constraint(written.name, span=span)
    limits = dict(written.limits)
    kind = next((kind for kind, words in _PAIRS.items() if set(limits) <= set(words)), None)
    if kind is None or len(limits) < len(written.limits) or (kind == "affine" and type.element == "int"):
        cause = "a variable takes lower and upper or, if it is real, offset and multiplier: each at most once"
        raise ModelError("these constraints do not go together", span, cause)
    arguments = tuple(_limit(scope, word, limits[word], type) if word in limits else None for word in _PAIRS[kind])
    # An offset and a multiplier act on parameters alone.
    return ir.Constraint(kind, arguments, span=span) if kind == "bounds" or scope.block == "parameters" else None


def _limit(scope: Scope, word: str, node: syntax.Expression, type: StanType) -> ir.Expression:
    value = translate(scope, node)
    allowed = dict.fromkeys((INT.of(type.element), type.array(-type.dims), type))
    if all(promotion_cost(value.type, wanted) is None for wanted in allowed):
        raise ModelError(f"{word} must be {' or '.join(map(str, allowed))}", value.span, describe(value))
    return value.node
