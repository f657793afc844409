"""Finds what a called name means: a program's own function, a built-in one, a distribution's, or a solver."""

from __future__ import annotations

from collections.abc import Sequence

from posterity.errors import ModelError
from posterity.ir import nodes as ir
from posterity.languages.stan import habits, syntax
from posterity.languages.stan.distributions import call_distribution, function_names, row_of, split_name, user_density
from posterity.languages.stan.higher_order import HIGHER_ORDER, call_higher_order
from posterity.languages.stan.library import call_builtin, match_builtin, mismatch
from posterity.languages.stan.overloads import resolve
from posterity.languages.stan.scope import (
    DENSITY_SUFFIXES,
    UNNORMALISED_SUFFIXES,
    USES_TARGET,
    Scope,
    UserFunction,
)
from posterity.languages.stan.signatures import (
    DISTRIBUTION_ROWS,
    FUNCTION_ROWS,
    LEFT_FOR_LATER,
    OLD_NAMES,
    TAKES_COMPLEX,
)
from posterity.languages.stan.types import REAL, VOID
from posterity.languages.stan.user_functions import applied, call_user, choose, select, warn_if_bypassed
from posterity.languages.stan.values import Value, preludes_of
from posterity.wording import alternatives, did_you_mean

_NEEDS_BAR = (*DENSITY_SUFFIXES, *UNNORMALISED_SUFFIXES, "_lcdf", "_lccdf")


def is_function(scope: Scope, name: str) -> bool:
    return _normalised(name) in scope.functions or name in FUNCTION_ROWS or name in HIGHER_ORDER


def call_value(scope: Scope, call: syntax.Call, arguments: Sequence[Value]) -> Value:
    function = _own_function(scope, call, arguments)
    if function is None:
        return _call_library(scope, call, arguments)
    if function.result == VOID:
        raise ModelError(f"'{function.name}' gives no value", call.span, "it is void", "call it as a statement")
    if function.name.endswith(DENSITY_SUFFIXES):
        return user_density(function, arguments, call.span)
    return call_user(scope, function, arguments, call.span)


def call_statement(scope: Scope, call: syntax.Call, arguments: Sequence[Value]) -> ir.Body:
    function = _own_function(scope, call, arguments)
    result = function.result if function else _call_library(scope, call, arguments).type
    if function is None or result != VOID:
        name = call.function.name
        fix = f"write target += {name}(...)" if name.endswith(_NEEDS_BAR) else "assign its value to a variable"
        raise ModelError(f"the value of '{name}' is not used", call.span, f"it returns {result}", fix)
    return *preludes_of(arguments), ir.Evaluate(applied(function, arguments, call.span), span=call.span)


def _normalised(name: str) -> str:
    """Constants are always kept, so the unnormalised densities are the ordinary ones."""
    return name[:-6] + name[-6:].replace("_lup", "_lp") if name.endswith(UNNORMALISED_SUFFIXES) else name


def _own_function(scope: Scope, call: syntax.Call, arguments: Sequence[Value]) -> UserFunction | None:
    """The program's function for this call, unless the library has a better one.

    Stan's library has grown since many programs were written, so a program's own function wins a tie.
    """
    name = _normalised(call.function.name)
    if name not in scope.functions:
        return None
    given = tuple(argument.type for argument in arguments)
    chosen = choose(scope, name, given, call.span)
    row = FUNCTION_ROWS.get(name) or (row_of(*parts) if (parts := split_name(name)) else None)
    rival = resolve(row, given, name in TAKES_COMPLEX) if row else None
    if row and rival and (chosen is None or rival.cost < chosen[0]):
        warn_if_bypassed(scope, name, row, call.span)
        return None
    return select(scope, name, arguments, call.span)


def check_implemented(scope: Scope, function: syntax.Identifier) -> None:
    name = function.name
    subject = LEFT_FOR_LATER.get(name) or LEFT_FOR_LATER.get("_".join(name.split("_")[:2]) + "*")
    if subject and all(name + suffix not in scope.functions for suffix in ("", *DENSITY_SUFFIXES)):
        raise ModelError(f"'{name}' is not supported", function.span, f"{subject} is not implemented")


def check_form(scope: Scope, call: syntax.Call) -> None:
    """What can be judged of a call before its arguments are looked at."""
    name, span = call.function
    check_implemented(scope, call.function)
    if effect := scope.effect_of(name):
        scope.allow(effect, f"'{name}'", span)
    if call.has_bar and not name.endswith((*_NEEDS_BAR, "_cdf")) and _is_known(scope, name):
        cause = "a bar follows the first argument only of functions that end in _lpdf, _lpmf, _cdf, _lcdf or _lccdf"
        raise ModelError(f"'{name}' takes no '|'", call.span, cause, "write a comma")
    if not call.has_bar and name.endswith(_NEEDS_BAR) and len(call.arguments) > 1:
        cause = "it parts the value from the distribution's arguments"
        raise ModelError(f"'{name}' needs a '|' after its first argument", call.span, cause, f"write {name}(y | ...)")


def _is_known(scope: Scope, name: str) -> bool:
    return is_function(scope, name) or (name not in DISTRIBUTION_ROWS and split_name(name) is not None)


def _call_library(scope: Scope, call: syntax.Call, arguments: Sequence[Value]) -> Value:
    written, span = call.function.name, call.span
    name = OLD_NAMES.get(written, written)
    if name in FUNCTION_ROWS:
        match = match_builtin(name, arguments)
        if match is None:
            raise mismatch(written, FUNCTION_ROWS[name], arguments, span)
        return call_builtin(scope, name, match, arguments, span)
    if name in ("target", "get_lp") and not arguments:
        scope.allow(USES_TARGET, "target()", span)
        return Value(REAL, (ir.CurrentTarget(span=span),), span, data=False)
    if name in HIGHER_ORDER:
        return call_higher_order(scope, name, arguments, span)
    parts = split_name(name)
    # `poisson_log` is a distribution today, and was once the log of the Poisson mass.
    if parts and (name not in DISTRIBUTION_ROWS or (len(arguments) > 1 and not call.has_bar)):
        return call_distribution(scope, *parts, arguments, span)
    raise _unknown(scope, call.function)


def _unknown(scope: Scope, function: syntax.Identifier) -> ModelError:
    name, span = function
    if name in scope.variables:
        cause = f"it is a variable of type {scope.variables[name].type}"
        return ModelError(f"'{name}' is not a function", span, cause, "index with [ ], and multiply with *")
    cause = "neither Stan nor the functions block defines it"
    if name in habits.FUNCTIONS:
        return ModelError(f"there is no function '{name}'", span, cause, f"write {habits.FUNCTIONS[name]}")
    own = [name + suffix for suffix in DENSITY_SUFFIXES if name + suffix in scope.functions]
    if own or name in DISTRIBUTION_ROWS:
        fix = f"use it after ~, or call {alternatives(own or function_names(name))}"
        return ModelError(f"'{name}' is not a function", span, "it is a distribution", fix)
    known = [*scope.functions, *FUNCTION_ROWS, *HIGHER_ORDER]
    known += [known_name for family in DISTRIBUTION_ROWS for known_name in function_names(family)]
    return ModelError(f"there is no function '{name}'", span, cause, did_you_mean(name, known))
