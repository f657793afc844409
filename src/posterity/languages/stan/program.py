"""A whole Stan program: its functions and blocks become the sections of a `Program`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from posterity.errors import ModelError, Span
from posterity.ir import nodes as ir
from posterity.languages.stan import syntax
from posterity.languages.stan.declarations import declare, unsized_type
from posterity.languages.stan.doubts import doubts
from posterity.languages.stan.higher_order import HIGHER_ORDER
from posterity.languages.stan.priors import replace_prior
from posterity.languages.stan.scope import DENSITY_SUFFIXES, Scope, UserFunction, check_name
from posterity.languages.stan.statements import always_returns, body, inner
from posterity.languages.stan.types import REAL, VOID, listing
from posterity.languages.stan.values import named, names_of

_PROBABILITY_SUFFIXES = (*DENSITY_SUFFIXES, "_lcdf", "_lccdf")
_JACOBIAN_USE = re.compile(r"\bjacobian(?=\s*\+=)|\b\w+_jacobian(?=\s*\()")


def translate_program(scope: Scope, tree: syntax.Tree, priors: Sequence[syntax.Sampling], span: Span) -> ir.Program:
    _functions(scope, tree.functions)

    def statements(block: str) -> ir.Body:
        scope.block = block
        return body(scope, tree.blocks.get(block, ()), top_level=block != "model")

    data = _variables(scope, tree, "data")
    setup = statements("transformed data")
    unknowns = tuple(
        statement for variable in _variables(scope, tree, "parameters") for statement in _unknown(variable)
    )
    definitions = unknowns + statements("transformed parameters")
    with scope.nested():
        model = statements("model")
        replacements = [body(scope, (prior,)) for prior in priors]
    generated = statements("generated quantities")
    program = ir.Program(data, setup, definitions, model, generated, tuple(scope.translated), span=span)
    program = reduce(replace_prior, replacements, program)
    for place, doubt in doubts(program):
        scope.warn(place, doubt)
    return program


def _variables(scope: Scope, tree: syntax.Tree, block: str) -> tuple[ir.Variable, ...]:
    """The variables of a block that holds declarations alone."""
    scope.block = block
    variables = []
    for node in tree.blocks.get(block, ()):
        if isinstance(node, syntax.Braces) and node.span.text == ";":
            continue
        if not isinstance(node, syntax.Declaration) or node.value:
            cause = "its variables come from the data" if block == "data" else "its variables come from the sampler"
            fix = f"move this to {'model' if isinstance(node, syntax.Sampling) else f'transformed {block}'}"
            raise ModelError(f"the {block} block holds only declarations, without values", node.span, cause, fix)
        variables += declare(scope, node, top_level=True)[0]
    return tuple(variables)


def _unknown(variable: ir.Variable) -> ir.Body:
    """The transform meets the constraint, so the variable has none left to check."""
    span = variable.span
    place = ir.Name(variable.name, variable.type, span=span)
    return ir.Declare(replace(variable, constraint=None), span=span), ir.Unknown(place, variable.constraint, span=span)


def _functions(scope: Scope, nodes: tuple[syntax.Function, ...]) -> None:
    """Any function may call any other, so all the signatures come first."""
    defined = [(node, _register(scope, node)) for node in nodes if node.body]
    for node in nodes:
        if node.body is None:
            _check_forward_declaration(scope, node)
    scope.plain_functions = _only_named_jacobian(nodes)
    for node, function in defined:
        scope.translated.append(_definition(scope, node, function))
    scope.function = None
    scope.expired.clear()


def _only_named_jacobian(nodes: tuple[syntax.Function, ...]) -> set[str]:
    """As in Stan 2.36, a name such as `log_jacobian` is an ordinary one if no function adjusts the Jacobian."""
    own = {node.name.name for node in nodes if node.name.name.endswith("_jacobian")}
    uses = {use for node in nodes if own and node.body for use in _JACOBIAN_USE.findall(node.body.span.text)}
    return own if uses <= own else set()


def _signature(scope: Scope, node: syntax.Function) -> UserFunction:
    name, span = node.name
    parameters = tuple(unsized_type(scope, parameter.type) for parameter in node.parameters)
    data_only = tuple(parameter.data_only for parameter in node.parameters)
    return UserFunction(name, name, parameters, data_only, unsized_type(scope, node.result, may_be_void=True), span)


def _register(scope: Scope, node: syntax.Function) -> UserFunction:
    check_name(node.name)
    function = _signature(scope, node)
    name, span = node.name
    if name in HIGHER_ORDER:
        raise ModelError(f"'{name}' cannot be defined", span, "Stan's function of that name cannot be overloaded")
    if name.endswith(_PROBABILITY_SUFFIXES):
        _check_probability_function(function)
    overloads = scope.functions.setdefault(name, [])
    if earlier := next((other for other in overloads if other.parameters == function.parameters), None):
        cause = f"line {earlier.span.line} defines it for {listing(function.parameters)} too"
        raise ModelError(f"'{name}' is defined twice", span, cause, "overloads must differ in their arguments' types")
    overloads.append(function._replace(key=scope.fresh(name)) if overloads else function)
    return overloads[-1]


def _check_probability_function(function: UserFunction) -> None:
    name, span = function.name, function.span
    if function.result != REAL:
        raise ModelError(f"'{name}' must return real", span, "its suffix says that it gives a log probability")
    if not function.parameters:
        raise ModelError(f"'{name}' needs an argument", span, "the first is the value whose probability it gives")
    discrete = all(leaf.element == "int" for _, leaf in function.parameters[0].leaves())
    if name.endswith(DENSITY_SUFFIXES) and discrete != name.endswith("_lpmf"):
        cause = f"its first argument is {function.parameters[0]}; _lpmf is for ints, and _lpdf for reals"
        fix = f"name it {name[:-5]}{'_lpmf' if discrete else '_lpdf'}"
        raise ModelError(f"'{name}' has the wrong suffix", span, cause, fix)


def _check_forward_declaration(scope: Scope, node: syntax.Function) -> None:
    declared = _signature(scope, node)
    wanted = declared.parameters, declared.result
    if all((other.parameters, other.result) != wanted for other in scope.functions.get(declared.name, ())):
        cause = f"no {declared.result} {declared.name}{listing(declared.parameters)} has a body"
        fix = "write it in Stan; functions in C++ are not supported"
        raise ModelError(f"'{declared.name}' is declared but not defined", declared.span, cause, fix)


def _definition(scope: Scope, node: syntax.Function, function: UserFunction) -> ir.Function:
    scope.function = function
    parameters: list[ir.Name] = []
    with scope.nested():
        for parameter, type in zip(node.parameters, function.parameters, strict=True):
            scope.declare(parameter.name, type, parameter.data_only, fixed_as="an argument of the function")
            parameters += names_of(named(parameter.name.name, type, parameter.name.span))
        statements = inner(scope, node.body)
    scope.expired.clear()
    if function.result != VOID and not always_returns(statements):
        if not always_returns(statements, loops_run=True):
            cause = f"it returns {function.result}, and some path through it has no return"
            raise ModelError(f"'{function.name}' can end without a value", function.span, cause, "end it with a return")
        statements += (ir.Reject((f"{function.name} ended without a value",), fatal=True, span=function.span),)
    results = tuple(leaf.plain for _, leaf in function.result.leaves())
    return ir.Function(function.key, tuple(parameters), results, statements, span=function.span)
