"""Densities, CDFs, random draws and `~` statements, for Stan's distributions and a program's own."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from posterity.errors import ModelError, Span
from posterity.ir import nodes as ir
from posterity.languages.stan import habits
from posterity.languages.stan.library import mismatch
from posterity.languages.stan.overloads import resolve
from posterity.languages.stan.scope import DENSITY_SUFFIXES, Scope, UserFunction
from posterity.languages.stan.signatures import DISTRIBUTION_ROWS, DRAW_ROWS, WITH_CDF
from posterity.languages.stan.syntax import Identifier
from posterity.languages.stan.types import INT, REAL, listing
from posterity.languages.stan.user_functions import applied, choose, passed, select, warn_if_bypassed
from posterity.languages.stan.values import Site, Value, after, expect, parts_of, preludes_of, promoted
from posterity.maths.distributions import DISTRIBUTIONS
from posterity.wording import did_you_mean, listed

_SUFFIXED = re.compile(r"(\w+?)_(lpdf|lupdf|lpmf|lupmf|lcdf|lccdf|cdf|rng|cdf_log|ccdf_log|log)")
_KINDS = {"lcdf": "log_cdf", "cdf": "log_cdf", "cdf_log": "log_cdf", "lccdf": "log_ccdf", "ccdf_log": "log_ccdf"}
_WIENER_FAMILIES = {4: "wiener", 5: "wiener_drift", 7: "wiener_full"}


def is_discrete(family: str) -> bool:
    return DISTRIBUTION_ROWS[family].startswith("int")


def split_name(name: str) -> tuple[str, str] | None:
    """The family and the suffix of a name such as `normal_lcdf`, whether or not that family has that function."""
    if name.removesuffix("_log") in DISTRIBUTION_ROWS and name not in DISTRIBUTION_ROWS:
        return name.removesuffix("_log"), "log"
    match = _SUFFIXED.fullmatch(name)
    return (match[1], match[2]) if match and match[1] in DISTRIBUTION_ROWS else None


def row_of(family: str, suffix: str) -> str | None:
    if suffix == "rng":
        return DRAW_ROWS.get(family)
    if suffix in _KINDS:
        return WITH_CDF.get(family)
    return DISTRIBUTION_ROWS[family] if suffix == "log" or ("pmf" in suffix) == is_discrete(family) else None


def function_names(family: str) -> list[str]:
    return [f"{family}_{end}" for end in ("lpdf", "lpmf", "cdf", "lcdf", "lccdf", "rng") if row_of(family, end)]


def call_distribution(scope: Scope, family: str, suffix: str, arguments: Sequence[Value], span: Span) -> Value:
    name, row = f"{family}_{suffix}", row_of(family, suffix)
    if row is None:
        raise ModelError(f"there is no function '{name}'", span, f"{family} has {', '.join(function_names(family))}")
    match = resolve(row, tuple(argument.type for argument in arguments))
    if match is None:
        raise mismatch(name, row, arguments, span)
    site, arguments = Site(scope, span, match.result), list(map(promoted, arguments, match.parameters))
    node: ir.Expression
    if suffix == "rng":
        law = _law(family, arguments[::-1] if family.startswith("lkj") else arguments, span)
        node = ir.Draw(law, match.result.plain, span=span)
    else:
        kind: Any = _KINDS.get(suffix, "log_density")
        node = ir.Density(arguments[0].node, _law(family, arguments[1:], span), kind, span=span)
    return site.value(site.call("exp", node) if suffix == "cdf" else node, all(value.data for value in arguments))


def _law(name: str, arguments: Sequence[Value], span: Span) -> ir.Law:
    nodes, family = parts_of(arguments), name
    if name.endswith("_glm"):
        from posterity.maths.distributions.regressions import glm_law

        return replace(glm_law(name, nodes, name), span=span)
    if name == "wiener":  # A last argument may set the precision of Stan's derivatives; ours are always full.
        nodes = nodes if len(nodes) in _WIENER_FAMILIES else nodes[:-1]
        family = _WIENER_FAMILIES[len(nodes)]
    elif name == "gaussian_dlm_obs" and arguments[2].type.rank == 1:
        family = "gaussian_dlm_obs_diagonal"
    return ir.Law(family, nodes, spelling=name, span=span)


def user_density(function: UserFunction, arguments: Sequence[Value], span: Span) -> Value:
    """A call of a program's own density, which keeps its value apart so that analyses can see what it is about."""
    node: ir.Expression
    if arguments[0].type.element == "tuple":
        node = applied(function, arguments, span)
    else:
        value, *rest = passed(function, arguments)
        name = function.name.rpartition("_")[0]
        family = ir.UserFamily(name, value.type.element == "int", function.key)
        node = ir.Density(value.node, ir.Law(family, parts_of(rest), spelling=name, span=span), span=span)
    return after(preludes_of(arguments), Value(REAL, (node,), span, all(value.data for value in arguments)))


def sampling(
    scope: Scope, distribution: Identifier, arguments: list[Value], bounds: Sequence[Value | None] | None, span: Span
) -> ir.Body:
    """`arguments[0] ~ distribution(arguments[1:]) T[bounds]`."""
    name, given = distribution.name, tuple(argument.type for argument in arguments)
    own = [name + suffix for suffix in (*DENSITY_SUFFIXES, "_log") if name + suffix in scope.functions]
    if name.endswith(DENSITY_SUFFIXES) and name in scope.functions:  # Old programs may write the suffix.
        own.append(name)
    fitting = [chosen for candidate in own if (chosen := choose(scope, candidate, given, span))]
    builtin = resolve(DISTRIBUTION_ROWS[name], given) if name in DISTRIBUTION_ROWS else None
    if fitting:
        cost, function = min(fitting, key=lambda pair: pair[0])
        if builtin is None or cost <= builtin.cost:
            return _sample_user(scope, function, arguments, bounds, span)
    if builtin is None:
        if own:
            select(scope, own[0], arguments, span)
        raise _unfit(scope, distribution, arguments, span)
    if own:
        warn_if_bypassed(scope, own[0], DISTRIBUTION_ROWS[name], span)
    law = _law(name, list(map(promoted, arguments, builtin.parameters))[1:], span)
    if bounds is not None:
        if name not in WITH_CDF:
            raise ModelError(f"{name} cannot be truncated", span, "Stan gives it no CDF")
        wanted = INT if is_discrete(name) else REAL
        lower, upper = (bound and expect(bound, wanted, f"a truncation of {name}").node for bound in bounds)
        law = replace(law, lower=lower, upper=upper)
    return (ir.Factor(arguments[0].node, law, span=span),)


def _unfit(scope: Scope, distribution: Identifier, arguments: list[Value], span: Span) -> ModelError:
    name = distribution.name
    if name in DISTRIBUTION_ROWS:
        error = mismatch(name, DISTRIBUTION_ROWS[name], arguments, span)
        counts = sorted({row.count(",") for row in DISTRIBUTION_ROWS[name].split(";")})
        if len(arguments) - 1 not in counts:
            message = f"{name} takes {' or '.join(map(str, counts))} argument{'' if counts == [1] else 's'}"
            return ModelError(message, distribution.span, f"it is given {len(arguments) - 1}", _roles(name))
        cause = re.sub(r"^argument (\d+)", _position_in_statement, error.cause or "")
        given = f"{arguments[0].type} ~ {name}{listing(argument.type for argument in arguments[1:])}"
        return ModelError(f"the types do not fit: {given}", error.span, cause, error.fix)
    own = [known.rpartition("_")[0] for known in scope.functions if known.endswith(DENSITY_SUFFIXES)]
    cause = f"neither Stan nor the program defines {name}_lpdf or {name}_lpmf"
    fix = did_you_mean(name, [*DISTRIBUTION_ROWS, *own])
    if name in habits.DISTRIBUTIONS:
        fix = f"Stan calls it {habits.DISTRIBUTIONS[name]}"
    elif (suffixed := _SUFFIXED.fullmatch(name)) and suffixed[1] in (*DISTRIBUTION_ROWS, *own):
        cause, fix = "it is one of a distribution's functions", f"write ~ {suffixed[1]}(...), or target += {name}(...)"
    elif name in scope.functions:
        fix = f"name the function {name}_lpdf, or {name}_lpmf for counts"
    return ModelError(f"'{name}' is not a distribution", distribution.span, cause, fix)


def _roles(name: str) -> str | None:
    parameters = DISTRIBUTIONS[name].parameters if name in DISTRIBUTIONS else ()
    roles = [parameter.description for parameter in parameters if not parameter.optional]
    return f"give its {listed(roles)}" if roles else None


def _position_in_statement(match: re.Match[str]) -> str:
    return "the left side" if match[1] == "1" else f"argument {int(match[1]) - 1}"


def _sample_user(
    scope: Scope, function: UserFunction, arguments: list[Value], bounds: Sequence[Value | None] | None, span: Span
) -> ir.Body:
    if function.result != REAL:
        raise ModelError(f"'{function.name}' is not a density", span, f"it returns {function.result}, not real")
    site = Site(scope, span, REAL)
    if preludes_of(arguments) or (bounds and arguments[0].type.rank):
        arguments = [site.keep(argument) for argument in arguments]
    density = user_density(function, arguments, span).node
    statements: ir.Body
    if not isinstance(density, ir.Density):
        if bounds is not None:
            raise ModelError("a tuple cannot be truncated", span, "it has no order")
        statements = (ir.Term(density, span=span),)
    elif bounds is None or not any(bounds):
        statements = (ir.Factor(density.value, density.law, span=span),)
    else:
        statements = _truncate_user(site, function, density, arguments, bounds)
    return (ir.Block((*site.kept, *statements), span=span),) if site.kept else statements


def _truncate_user(
    site: Site, function: UserFunction, density: ir.Density, arguments: list[Value], bounds: Sequence[Value | None]
) -> ir.Body:
    family, span = density.law.family, site.span
    assert isinstance(family, ir.UserFamily)
    name, scalar = family.name, INT if family.discrete else REAL
    lower, upper = (bound and expect(bound, scalar, f"a truncation of {name}") for bound in bounds)
    given = (scalar, *function.parameters[1:])

    def find(*suffixes: str) -> UserFunction | None:
        found = (choose(site.scope, name + suffix, given, span) for suffix in suffixes)
        return next((chosen[1] for chosen in found if chosen and chosen[1].result == REAL), None)

    log_cdf, log_ccdf = find("_lcdf", "_cdf_log"), find("_lccdf", "_ccdf_log")
    needed = log_cdf if upper else log_ccdf
    if needed is None:
        missing = f"{name}_{'lcdf' if upper else 'lccdf'}{listing(given)}"
        raise ModelError(f"{name} cannot be truncated", span, f"there is no {missing}", "define that function")
    if not arguments[0].type.rank:
        family = replace(family, log_cdf=log_cdf and log_cdf.key, log_ccdf=log_ccdf and log_ccdf.key)
        law = replace(density.law, family=family, lower=lower and lower.node, upper=upper and upper.node)
        return (ir.Factor(density.value, law, span=span),)
    if arguments[0].type.rank > 1 or any(argument.type.rank for argument in arguments[1:]):
        cause = "with containers for arguments, it is unclear what mass each element has within the bounds"
        raise ModelError(f"{name} cannot be truncated here", span, cause, "write a loop over single values")
    return (ir.Factor(density.value, density.law, span=span), *_renormalise(site, needed, arguments, lower, upper))


def _renormalise(
    site: Site, tail: UserFunction, arguments: list[Value], lower: Value | None, upper: Value | None
) -> ir.Body:
    """Truncate each element of a sequence that a program's own density takes whole."""
    value, span = arguments[0], site.span
    element = INT.of(value.type.element)
    lower, upper = (bound and site.keep(bound) for bound in (lower, upper))
    statements: list[ir.Statement] = []
    for bound, extreme, beyond, word in ((lower, "min", "less", "below"), (upper, "max", "greater", "above")):
        if bound:
            outside = site.call(beyond, site.call(extreme, value, type=element), bound, type=INT)
            reject = ir.Reject((f"an element of {value.span.text} is {word} its truncation at ", bound.node), span=span)
            statements.append(ir.If(outside, (reject,), span=span))
    if lower and element == INT:
        lower = lower._replace(parts=(site.call("subtract", lower, 1, type=INT),))
    tails = [applied(tail, [bound, *arguments[1:]], span) for bound in (upper, lower) if bound]
    log_mass = site.call("log_diff_exp", *tails) if len(tails) == 2 else tails[0]
    statements.append(ir.Term(site.call("negate", site.call("multiply", site.length(value), log_mass)), span=span))
    return (ir.If(site.length(value), tuple(statements), span=span),)
