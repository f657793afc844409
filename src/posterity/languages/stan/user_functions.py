"""Calls of a program's own functions: choosing the overload, and passing the arguments."""

from __future__ import annotations

from collections.abc import Sequence

from posterity.errors import ModelError, Span
from posterity.ir import nodes as ir
from posterity.languages.stan.overloads import resolve
from posterity.languages.stan.scope import Scope, UserFunction
from posterity.languages.stan.types import INT, StanType, listing, promotion_cost, total_cost
from posterity.languages.stan.values import (
    Site,
    Value,
    conversion,
    describe,
    parts_of,
    preludes_of,
    promoted,
)
from posterity.wording import alternatives


def choose(scope: Scope, name: str, given: tuple[StanType, ...], span: Span) -> tuple[int, UserFunction] | None:
    """The overload that needs the least promotion, and how much it needs."""
    costs = ((total_cost(given, function.parameters), function) for function in scope.functions.get(name, ()))
    fitting = sorted(((cost, function) for cost, function in costs if cost is not None), key=lambda pair: pair[0])
    if len(fitting) > 1 and fitting[0][0] == fitting[1][0]:
        first, second = (listing(function.parameters) for _, function in fitting[:2])
        cause = f"{listing(given)} promotes as easily to {first} as to {second}"
        raise ModelError(f"this call of '{name}' is ambiguous", span, cause, "write a real as 1.0, or add an overload")
    return fitting[0] if fitting else None


def select(scope: Scope, name: str, arguments: Sequence[Value], span: Span) -> UserFunction:
    given = tuple(argument.type for argument in arguments)
    if chosen := choose(scope, name, given, span):
        return chosen[1]
    overloads = scope.functions[name]
    cause, fix = f"it takes {alternatives([listing(function.parameters) for function in overloads])}", None
    if len(overloads) == 1 and len(overloads[0].parameters) == len(given):
        pairs = zip(arguments, overloads[0].parameters, strict=True)
        wrong, wanted = next(pair for pair in pairs if promotion_cost(pair[0].type, pair[1]) is None)
        if wrong.span is not span:
            span, cause, fix = wrong.span, f"{cause}, and {describe(wrong)}", conversion(wrong.type, wanted)
    raise ModelError(f"'{name}' cannot take {listing(given)}", span, cause, fix)


def warn_if_bypassed(scope: Scope, name: str, row: str, span: Span) -> None:
    """Stan's own function is about to be called, though the program replaces it for other types."""
    matches = (resolve(row, function.parameters) for function in scope.functions[name])
    if scope.function is None and any(match and not match.cost for match in matches):
        fix = "Rename the program's, so that each call says which it means."
        scope.warn(span, f"this calls Stan's {name}, since the program's own takes other types. {fix}")


def passed(function: UserFunction, arguments: Sequence[Value]) -> list[Value]:
    """The arguments as the function's parameters want them."""
    for position, (argument, data_only) in enumerate(zip(arguments, function.data_only, strict=True), 1):
        if data_only:
            require_data(argument, f"argument {position} of '{function.name}'")
    return [promoted(argument, type, True) for argument, type in zip(arguments, function.parameters, strict=True)]


def require_data(value: Value, role: str) -> None:
    if not value.data:
        fix = "compute it in transformed data; in a function, mark the arguments that it comes from 'data'"
        raise ModelError(f"{role} must be data", value.span, "this value may depend on parameters", fix)


def applied(function: UserFunction, arguments: Sequence[Value], span: Span) -> ir.Apply:
    """The call itself. The arguments' preludes must run before it."""
    leaves = function.result.leaves()
    type = leaves[0][1] if leaves else INT
    return ir.Apply(function.key, parts_of(passed(function, arguments)), type.plain, span=span)


def call_user(scope: Scope, function: UserFunction, arguments: Sequence[Value], span: Span) -> Value:
    site = Site(scope, span, function.result)
    site.kept.extend(preludes_of(arguments))
    return site.value(applied(function, arguments, span), all(argument.data for argument in arguments))
