"""The tree of a Stan program as it was written. Old and current syntax give the same nodes."""

from __future__ import annotations

from typing import NamedTuple

from posterity.errors import Span

# Named tuples, because they cost a fifth as much to define at import as dataclasses do.


class Identifier(NamedTuple):
    name: str
    span: Span


class Number(NamedTuple):
    value: int | float | complex
    span: Span


class Operation(NamedTuple):
    """A prefix, postfix or infix operator, or `?` with three operands."""

    operator: str
    operands: tuple[Expression, ...]
    span: Span


class Collection(NamedTuple):
    """A tuple, an array or a row vector, by its opening bracket."""

    bracket: str
    items: tuple[Expression, ...]
    span: Span


class Call(NamedTuple):
    function: Identifier
    arguments: tuple[Expression, ...]
    has_bar: bool
    span: Span


class Range(NamedTuple):
    low: Expression | None
    high: Expression | None


class Indexed(NamedTuple):
    """An index that is left blank is None."""

    base: Expression
    indices: tuple[Expression | Range | None, ...]
    span: Span


class Field(NamedTuple):
    base: Expression
    number: int
    span: Span


Expression = Identifier | Number | Operation | Collection | Call | Indexed | Field
Indices = tuple[Expression | Range | None, ...]


class Type(NamedTuple):
    """`sizes` stand after the type's name, and `array` holds the dimensions of an array of it."""

    name: str
    span: Span
    limits: tuple[tuple[str, Expression], ...] = ()
    sizes: Indices = ()
    array: Indices = ()
    fields: tuple[Type, ...] = ()


class Declaration(NamedTuple):
    type: Type
    name: Identifier
    value: Expression | None
    span: Span


class Assignment(NamedTuple):
    """`operator` is empty, or what stands before the `=` of a compound assignment."""

    place: Expression
    operator: str
    value: Expression
    span: Span


class Sampling(NamedTuple):
    value: Expression
    distribution: Identifier
    arguments: tuple[Expression, ...]
    truncation: Range | None
    span: Span


class Increment(NamedTuple):
    value: Expression
    span: Span


class CallStatement(NamedTuple):
    call: Call
    span: Span


class Message(NamedTuple):
    keyword: str
    parts: tuple[str | Expression, ...]
    span: Span


class Jump(NamedTuple):
    """`break`, `continue` or `return`."""

    keyword: str
    value: Expression | None
    span: Span


class If(NamedTuple):
    condition: Expression
    then: Statement
    otherwise: Statement | None
    span: Span


class While(NamedTuple):
    condition: Expression
    body: Statement
    span: Span


class For(NamedTuple):
    """A loop from `first` to `last` or, with no `last`, over the elements of `first`."""

    counter: Identifier
    first: Expression
    last: Expression | None
    body: Statement
    span: Span


class Braces(NamedTuple):
    body: tuple[Statement, ...]
    span: Span


Statement = Declaration | Assignment | Sampling | Increment | CallStatement | Message | Jump | If | While | For | Braces


class Parameter(NamedTuple):
    type: Type
    name: Identifier
    data_only: bool


class Function(NamedTuple):
    """A forward declaration has no body."""

    result: Type
    name: Identifier
    parameters: tuple[Parameter, ...]
    body: Statement | None


class Tree(NamedTuple):
    """The functions, and the statements of each other block by its name."""

    functions: tuple[Function, ...]
    blocks: dict[str, tuple[Statement, ...]]
