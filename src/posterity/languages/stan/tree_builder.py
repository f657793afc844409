"""One method for each rule of the grammar, which makes its node. Old spellings become the current ones here."""

from __future__ import annotations

from typing import Any

from posterity.errors import ModelError, Span
from posterity.languages.stan import syntax
from posterity.languages.stan.tokens import Token
from posterity.languages.stan.types import DECLARED_TYPES
from posterity.wording import did_you_mean

BLOCKS = (
    "functions", "data", "transformed data", "parameters", "transformed parameters", "model", "generated quantities",
)  # fmt: skip
LARGEST_INTEGER = 2**31 - 1

Parts = list[Any]


class _Brackets:
    """What stands between square brackets."""

    def __init__(self, items: syntax.Indices, span: Span):
        self.items = items
        self.span = span


def joined(first: Span, last: Span) -> Span:
    """From one span to another, unless an `#include` lies between them."""
    return Span(first.source, first.start, last.end) if first.source is last.source else first


def _extent(parts: Parts) -> Span:
    return joined(parts[0].span, parts[-1].span)


def _nodes(parts: Parts) -> tuple[Any, ...]:
    return tuple(part for part in parts if not isinstance(part, Token))


def _flattened(parts: Parts) -> tuple[Any, ...]:
    """The nodes, where a declaration of several names or a list of arguments comes as a list."""
    return tuple(node for part in _nodes(parts) for node in (part if isinstance(part, list) else (part,)))


def _name(token: Token) -> syntax.Identifier:
    return syntax.Identifier(token.text, token.span)


def _integer(digits: str, span: Span) -> int:
    if len(digits) > 30 or int(digits) > LARGEST_INTEGER:
        raise ModelError(
            "this integer is too large", span, f"the largest is {LARGEST_INTEGER}", "add .0 to make it a real"
        )
    return int(digits)


class TreeBuilder:
    def program(self, parts: Parts) -> syntax.Tree:
        blocks: dict[str, tuple[Any, ...]] = {}
        for name, span, body in parts:
            order = f"the order is {', '.join(BLOCKS)}"
            if name in blocks:
                raise ModelError(f"there are two {name} blocks", span, "each may stand once", "merge them")
            if later := next((seen for seen in blocks if BLOCKS.index(seen) > BLOCKS.index(name)), None):
                raise ModelError(f"the {name} block is out of order", span, order, f"move it before the {later} block")
            blocks[name] = body
        return syntax.Tree(blocks.pop("functions", ()), blocks)

    def lone_statement(self, parts: Parts) -> syntax.Statement:
        return parts[0]

    def block(self, parts: Parts) -> tuple[str, Span, tuple[Any, ...]]:
        words = [part for part in parts[:2] if part.text != "{"]
        return " ".join(word.text for word in words), _extent(words), _flattened(parts)

    def function(self, parts: Parts) -> syntax.Function:
        result, *parameters, body = _nodes(parts)
        declared_only = body.span.source.text[body.span.start] == ";"
        return syntax.Function(result, _name(parts[1]), tuple(parameters), None if declared_only else body)

    def parameter(self, parts: Parts) -> syntax.Parameter:
        return syntax.Parameter(parts[-2], _name(parts[-1]), data_only=len(parts) == 3)

    # Types and declarations

    def array_type(self, parts: Parts) -> syntax.Type:
        return parts[2]._replace(array=parts[1].items, span=_extent(parts))

    def named_type(self, parts: Parts) -> syntax.Type:
        limits = next((tuple(part) for part in parts if isinstance(part, list)), ())
        if isinstance(parts[-1], _Brackets):
            return syntax.Type(parts[0].text, _extent(parts), limits, parts[-1].items)
        return syntax.Type(parts[0].text, parts[0].span, limits)

    def tuple_type(self, parts: Parts) -> syntax.Type:
        return syntax.Type("tuple", _extent(parts), fields=_nodes(parts))

    def limits(self, parts: Parts) -> Parts:
        return list(_nodes(parts))

    def limit(self, parts: Parts) -> tuple[str, syntax.Expression]:
        return parts[0].text, parts[2]

    def declarator(self, parts: Parts) -> Parts:
        return parts

    def declaration(self, parts: Parts) -> list[syntax.Declaration]:
        shared, *declarators = _nodes(parts)
        declarations = []
        for name, *rest in declarators:
            declared = shared
            if rest and isinstance(rest[0], _Brackets):  # The old `real y[N]`.
                if shared.array:
                    raise ModelError(
                        "this array has sizes in two places",
                        rest[0].span,
                        "old and current syntax are mixed",
                        "give them all after 'array'",
                    )
                declared = shared._replace(array=rest[0].items)
            value = rest[-1] if len(rest) > 1 else None
            declarations.append(syntax.Declaration(declared, _name(name), value, _extent([shared, name, *rest])))
        return declarations

    # Statements

    def assignment(self, parts: Parts) -> syntax.Assignment:
        match parts[0]:
            case syntax.Operation("<", (first, syntax.Identifier("lower" | "upper" | "offset" | "multiplier"))):
                fix = did_you_mean(first.span.text, DECLARED_TYPES)
                raise ModelError(f"'{first.span.text}' is not a type", first.span, "a constraint follows it", fix)
        operator = parts[1].text[:-1] if parts[1].type == "ASSIGN_WITH" else ""
        return syntax.Assignment(parts[0], operator, parts[2], _extent(parts[:-1]))

    def sampling(self, parts: Parts) -> syntax.Sampling:
        arguments = tuple(parts[4]) if isinstance(parts[4], list) else ()
        truncation = None if isinstance(parts[-2], Token) else syntax.Range(*parts[-2].items)
        return syntax.Sampling(parts[0], _name(parts[2]), arguments, truncation, _extent(parts[:-1]))

    def branch(self, parts: Parts) -> syntax.Statement:
        """A declaration needs no braces to be a whole branch."""
        return syntax.Braces(tuple(parts[0]), parts[0][0].span) if isinstance(parts[0], list) else parts[0]

    def truncation(self, parts: Parts) -> _Brackets:
        return _Brackets(_nodes(parts), _extent(parts))

    def optional(self, parts: Parts) -> syntax.Expression | None:
        return parts[0] if parts else None

    def call_statement(self, parts: Parts) -> syntax.Statement:
        call = parts[0]
        if not isinstance(call, syntax.Call):
            fix = "write = to assign" if isinstance(call, syntax.Operation) and call.operator == "==" else None
            cause = "a statement assigns with =, samples with ~ or calls a void function"
            raise ModelError("this expression is not a statement", call.span, cause, fix)
        if call.function.name == "increment_log_prob" and len(call.arguments) == 1:
            return syntax.Increment(call.arguments[0], call.span)
        return syntax.CallStatement(call, call.span)

    def increment(self, parts: Parts) -> syntax.Increment:
        if parts[1].text != "+=":
            raise ModelError(
                f"target does not take {parts[1].text}", parts[1].span, "it can only be added to", "write target += ..."
            )
        return syntax.Increment(parts[2], _extent(parts[:-1]))

    def message(self, parts: Parts) -> syntax.Message:
        """Old programs may leave out the semicolon."""
        parts = parts[:-1] if parts[-1].text == ";" else parts
        items = (part.text[1:-1] if isinstance(part, Token) else part for part in parts[2:-1:2])
        return syntax.Message(parts[0].text, tuple(items), _extent(parts))

    def jump(self, parts: Parts) -> syntax.Jump:
        return syntax.Jump(parts[0].text, None, parts[0].span)

    def return_statement(self, parts: Parts) -> syntax.Jump:
        return syntax.Jump("return", parts[1] if len(parts) == 3 else None, _extent(parts[:-1]))

    def if_statement(self, parts: Parts) -> syntax.If:
        return syntax.If(parts[2], parts[4], parts[6] if len(parts) == 7 else None, _extent(parts[:4]))

    def while_statement(self, parts: Parts) -> syntax.While:
        return syntax.While(parts[2], parts[4], _extent(parts[:4]))

    def for_statement(self, parts: Parts) -> syntax.For:
        last = parts[6] if len(parts) == 9 else None
        return syntax.For(_name(parts[2]), parts[4], last, parts[-1], _extent(parts[:-1]))

    def braces(self, parts: Parts) -> syntax.Braces:
        return syntax.Braces(_flattened(parts), _extent(parts))

    # Expressions

    def ternary(self, parts: Parts) -> syntax.Operation:
        return syntax.Operation("?", tuple(parts[::2]), _extent(parts))

    def binary(self, parts: Parts) -> syntax.Operation:
        return syntax.Operation(parts[1].text, (parts[0], parts[2]), _extent(parts))

    def prefix(self, parts: Parts) -> syntax.Operation:
        return syntax.Operation(parts[0].text, (parts[1],), _extent(parts))

    def transposed(self, parts: Parts) -> syntax.Operation:
        return syntax.Operation("'", (parts[0],), _extent(parts))

    def identifier(self, parts: Parts) -> syntax.Identifier:
        return _name(parts[0])

    def number(self, parts: Parts) -> syntax.Number:
        token = parts[0]
        digits = token.text.replace("_", "")
        if token.type == "INTEGER":
            return syntax.Number(_integer(digits, token.span), token.span)
        if token.type == "IMAGINARY":
            return syntax.Number(complex(0, float(digits[:-1])), token.span)
        return syntax.Number(float(digits), token.span)

    def group(self, parts: Parts) -> syntax.Expression:
        return parts[1]._replace(span=_extent(parts))

    def collection(self, parts: Parts) -> syntax.Collection:
        return syntax.Collection(parts[0].text, _flattened(parts), _extent(parts))

    def call(self, parts: Parts) -> syntax.Call:
        return syntax.Call(_name(parts[0]), _flattened(parts), False, _extent(parts))

    def conditional_call(self, parts: Parts) -> syntax.Call:
        return syntax.Call(_name(parts[0]), _flattened(parts), True, _extent(parts))

    def indexed(self, parts: Parts) -> syntax.Indexed:
        return syntax.Indexed(parts[0], parts[1].items, _extent(parts))

    def field(self, parts: Parts) -> syntax.Field:
        return syntax.Field(parts[0], _integer(parts[1].text[1:], parts[1].span), _extent(parts))

    def arguments(self, parts: Parts) -> Parts:
        return parts[::2]

    def indices(self, parts: Parts) -> _Brackets:
        return _Brackets(tuple(parts[1::2]), _extent(parts))

    def index(self, parts: Parts) -> syntax.Expression | syntax.Range | None:
        if not any(isinstance(part, Token) for part in parts):
            return parts[0] if parts else None
        low, high = (None if isinstance(end, Token) else end for end in (parts[0], parts[-1]))
        return syntax.Range(low, high)
