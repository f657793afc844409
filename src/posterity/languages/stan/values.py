"""A checked expression with its IR, and the few ways in which translations are put together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from posterity.errors import ModelError, Span
from posterity.ir import nodes as ir
from posterity.languages.stan.scope import Scope
from posterity.languages.stan.types import INT, VECTOR, StanType, promotion_cost

Operand = Any  # A Value, an IR expression or a Python number.


class Value(NamedTuple):
    """`parts` has one expression for each leaf of the type.

    A call that returns a tuple is a statement in the IR, so a tuple's parts hold only after its `prelude` has run.
    Nothing else has a prelude. `data` says that no gradient flows through the value.
    """

    type: StanType
    parts: tuple[ir.Expression, ...]
    span: Span
    data: bool = True
    prelude: ir.Body = ()

    @property
    def node(self) -> ir.Expression:
        return self.parts[0]


def named(name: str, type: StanType, span: Span, data: bool = False) -> Value:
    return Value(
        type, tuple(ir.Name(name + suffix, leaf.plain, span=span) for suffix, leaf in type.leaves()), span, data
    )


def names_of(value: Value) -> tuple[ir.Name, ...]:
    return tuple(part for part in value.parts if isinstance(part, ir.Name))


def parts_of(values: Sequence[Value]) -> tuple[ir.Expression, ...]:
    return tuple(part for value in values for part in value.parts)


def preludes_of(values: Sequence[Value]) -> ir.Body:
    return tuple(statement for value in values for statement in value.prelude)


def after(prelude: ir.Body, value: Value) -> Value:
    """The value, once `prelude` has run."""
    if not prelude:
        return value
    if value.type.element == "tuple":
        return value._replace(prelude=prelude + value.prelude)
    return value._replace(parts=(ir.Scoped(prelude, value.node, value.node.type, span=value.span),))


def field(value: Value, number: int, span: Span) -> Value:
    """A field of a tuple, counted from 1."""
    counts = [len(member.leaves()) for member in value.type.fields]
    first = sum(counts[: number - 1])
    parts = value.parts[first : first + counts[number - 1]]
    type = value.type.fields[number - 1]
    return after(value.prelude, Value(type, parts, span, value.data or type.element == "int"))


def rounded_quotient(node: ir.Node) -> ir.Call | None:
    """A division of ints by `/` within int arithmetic. Its promotion is always spelt out, for doubts.py to find."""
    if not (isinstance(node, ir.Call) and node.type == ir.INT):
        return None
    if node.function == "int_divide":
        return node if node.span and "%/%" not in node.span.text else None
    operands = node.arguments if node.function in ("add", "subtract", "multiply", "negate") else ()
    return next(filter(None, map(rounded_quotient, operands)), None)


def promoted(value: Value, wanted: StanType, explicit: bool = False) -> Value:
    """The value as a type to which it promotes. The IR makes reals of ints itself, unless that is to be `explicit`."""
    if value.type == wanted:
        return value
    parts = []
    for part, (_, given), (_, leaf) in zip(value.parts, value.type.leaves(), wanted.leaves(), strict=True):
        if given.element == leaf.element or (leaf.element == "real" and not (explicit or rounded_quotient(part))):
            parts.append(part)
        elif leaf.element == "real" and isinstance(part, ir.Literal):
            parts.append(ir.Literal(float(part.value), span=part.span))
        else:
            parts.append(ir.Call(f"to_{leaf.element}", (part,), leaf.plain, span=part.span))
    return value._replace(type=wanted, parts=tuple(parts))


def expect(value: Value, wanted: StanType, role: str, explicit: bool = False) -> Value:
    """The value promoted to the type that its role needs."""
    if promotion_cost(value.type, wanted) is None:
        fix = conversion(value.type, wanted)
        if isinstance(value.parts[0], ir.Density) and wanted.rank:
            fix = "a density gives one sum over all the elements; for each one's own, call it in a loop"
        elif isinstance(value.parts[0], ir.Draw) and value.type.is_scalar and wanted.rank:
            fix = "with single numbers for arguments it gives one draw; draw each element in a loop"
        elif role.startswith("the value of") and wanted.is_scalar and value.type.rank and value.type.is_numeric:
            fix = f"declare it as {value.type}, or {fix}"
        raise ModelError(f"{role} must be {wanted}", value.span, describe(value), fix)
    return promoted(value, wanted, explicit)


def describe(value: Value) -> str:
    text = value.span.text
    return f"'{text}' is {value.type}" if len(text) <= 60 else f"this is {value.type}"


def conversion(given: StanType, wanted: StanType) -> str | None:
    """How a user turns one type into the other, if there is a usual way."""
    if not (given.is_numeric and wanted.is_numeric):
        return None
    if given.rank == wanted.rank and (given.element, wanted.element) == ("real", "int"):
        return (
            "Stan never rounds by itself: declare whole numbers as int, divide them with %/%, or use to_int() on data"
        )
    if given.element == "complex" != wanted.element:
        return "take get_real() of it"
    if {given.form, wanted.form} == {"vector", "row_vector"} and not given.dims and not wanted.dims:
        return "transpose it with '"
    if given.rank == wanted.rank in (1, 2):
        return f"convert it with to_{f'array_{wanted.rank}d' if wanted.form == 'scalar' else wanted.form}()"
    if given.form == "matrix" and not given.dims and wanted == VECTOR:
        return "flatten it with to_vector()"
    if given.is_scalar and wanted.rank:
        return f"repeat it with rep_{'array' if wanted.dims else wanted.form}()"
    return "index it to take one element" if wanted.is_scalar and given.rank else None


def is_cheap(node: ir.Expression | ir.Slice | None) -> bool:
    """Whether an expression can be repeated at no cost and with no effect."""
    if isinstance(node, ir.Index):
        return is_cheap(node.base) and all(map(is_cheap, node.indices))
    if isinstance(node, ir.Slice):
        return is_cheap(node.low) and is_cheap(node.high)
    if isinstance(node, ir.Call) and node.type == ir.INT and node.function in ("add", "subtract"):
        return all(isinstance(operand, ir.Name | ir.Literal) for operand in node.arguments)
    return node is None or isinstance(node, ir.Name | ir.Literal)


class Site:
    """Builds the IR for one construct, giving its span to every node. `kept` gathers what must be run first."""

    def __init__(self, scope: Scope, span: Span, result: StanType = INT):
        self.scope = scope
        self.span = span
        self.result = result
        self.kept: list[ir.Statement] = []

    def node(self, operand: Operand) -> Any:
        if isinstance(operand, Value):
            return operand.parts[0]
        return ir.Literal(operand, span=self.span) if isinstance(operand, int | float) else operand

    def call(self, function: str, *operands: Operand, type: StanType | None = None) -> ir.Call:
        """A call of the maths library, of the construct's own type unless another is given."""
        result = type or self.result
        return ir.Call(function, tuple(map(self.node, operands)), result.leaves()[0][1].plain, span=self.span)

    def length(self, operand: Operand, axis: int = 0) -> ir.Call:
        return self.call("length", operand, axis, type=INT)

    def index(self, operand: Operand, *indices: Operand) -> ir.Index:
        base, nodes = self.node(operand), tuple(map(self.node, indices))
        dropped = sum(not isinstance(index, ir.Slice) and not index.type.rank for index in nodes)
        return ir.Index(base, nodes, ir.Type(base.type.element, base.type.rank - dropped), span=self.span)

    def slice(self, low: Operand = None, high: Operand = None) -> ir.Slice:
        return ir.Slice(self.node(low), self.node(high), span=self.span)

    def variable(self, stem: str, type: StanType = INT) -> Value:
        return named(self.scope.fresh(stem), type, self.span)

    def tabulate(self, count: Operand, body: Callable[[ir.Expression], ir.Expression]) -> ir.Tabulate:
        counter = self.scope.fresh("index")
        item = body(ir.Name(counter, ir.INT, span=self.span))
        type = ir.Type(item.type.element, item.type.rank + 1)
        return ir.Tabulate(counter, self.node(count), item, type, span=self.span)

    def bind(self, node: ir.Expression) -> ir.Name:
        name = ir.Name(self.scope.fresh("value"), node.type, span=node.span)
        self.kept.append(ir.Unpack((name,), node, span=self.span))
        return name

    def keep(self, value: Value) -> Value:
        """The value in a form that can be used many times, though it is computed once."""
        self.kept.extend(value.prelude)
        return value._replace(parts=tuple(p if is_cheap(p) else self.bind(p) for p in value.parts), prelude=())

    def value(self, node: ir.Expression, data: bool) -> Value:
        """The construct's value, given an expression that yields all of its leaves."""
        if self.result.element != "tuple":
            return after(tuple(self.kept), Value(self.result, (node,), self.span, data or self.result.element == "int"))
        results = self.variable("result", self.result)
        unpack = ir.Unpack(names_of(results), node, span=self.span)
        return results._replace(data=data, prelude=(*self.kept, unpack))
