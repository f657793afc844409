"""A BUGS model as it was written: relations, each with the loops around it. Nodes compare by identity."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from posterity.errors import Span


@dataclass(eq=False)
class Number:
    value: float
    span: Span


@dataclass(eq=False)
class Variable:
    """A name, alone if it has no `indices`. An empty index is `None`."""

    name: str
    indices: tuple[Expression | None, ...]
    span: Span


@dataclass(eq=False)
class Call:
    """A function, an operator (`:` and `neg` among them) or, after `~`, a distribution."""

    name: str
    arguments: tuple[Expression, ...]
    span: Span


@dataclass(eq=False)
class Loop:
    counter: str
    values: Expression
    span: Span


@dataclass(eq=False)
class Counter:
    loop: Loop
    span: Span


Expression = Number | Variable | Call | Counter


@dataclass(eq=False)
class Limits:
    """`T(lower, upper)`, or `I` or `C` in place of `T`."""

    letter: str
    lower: Expression | None
    upper: Expression | None
    span: Span


@dataclass(eq=False)
class Relation:
    """`target <- value`, or `target ~ value` where `value` calls a distribution. A link has moved into `value`."""

    target: Variable
    value: Expression
    stochastic: bool
    loops: tuple[Loop, ...]
    span: Span
    limits: Limits | None = None

    @property
    def law(self) -> Call:
        assert isinstance(self.value, Call)
        return self.value

    @property
    def bounds(self) -> tuple[Expression | None, Expression | None]:
        return (self.limits.lower, self.limits.upper) if self.limits else (None, None)

    @property
    def inputs(self) -> tuple[Expression, ...]:
        """The expressions on the right."""
        return (*self.law.arguments, *filter(None, self.bounds)) if self.stochastic else (self.value,)

    @property
    def frame(self) -> tuple[Expression, ...]:
        """The expressions that say which elements are defined."""
        return (*(loop.values for loop in self.loops), *filter(None, self.target.indices))


@dataclass(frozen=True)
class Model:
    declarations: tuple[Variable, ...]
    data: tuple[Relation, ...]
    relations: tuple[Relation, ...]


def children(expression: Expression) -> tuple[Expression, ...]:
    if isinstance(expression, Call):
        return expression.arguments
    return tuple(filter(None, expression.indices)) if isinstance(expression, Variable) else ()


def walk(*expressions: Expression) -> Iterator[Expression]:
    pending = list(reversed(expressions))
    while pending:
        yield (expression := pending.pop())
        pending.extend(reversed(children(expression)))


def variables(*expressions: Expression) -> Iterator[Variable]:
    return (node for node in walk(*expressions) if isinstance(node, Variable))


def loops_used(*expressions: Expression) -> set[Loop]:
    return {node.loop for node in walk(*expressions) if isinstance(node, Counter)}


def is_call(expression: Expression | None, *names: str) -> bool:
    return isinstance(expression, Call) and expression.name in names


def range_ends(expression: Expression | None) -> tuple[Expression, ...] | None:
    return expression.arguments if isinstance(expression, Call) and expression.name == ":" else None
