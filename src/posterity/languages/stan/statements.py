"""Checks statements and translates them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from posterity.errors import ModelError, Span
from posterity.ir import nodes as ir
from posterity.ir.traversal import assigned_names, children, rewrite, walk
from posterity.languages.stan import syntax
from posterity.languages.stan.assignments import assignment
from posterity.languages.stan.calls import call_statement, check_implemented
from posterity.languages.stan.declarations import declaration
from posterity.languages.stan.distributions import sampling
from posterity.languages.stan.expressions import arguments_of, translate
from posterity.languages.stan.operators import condition
from posterity.languages.stan.scope import ADDS_TO_TARGET, ADJUSTS_JACOBIAN, Scope
from posterity.languages.stan.types import INT, REAL, VOID
from posterity.languages.stan.values import Site, Value, describe, expect, field, named, names_of


def body(scope: Scope, nodes: Iterable[syntax.Statement], top_level: bool = False) -> ir.Body:
    return tuple(translated for node in nodes for translated in _statement(scope, node, top_level))


def inner(scope: Scope, node: syntax.Statement | None, loop: bool = False) -> ir.Body:
    """The body of a loop, a branch or a function, which is a scope whether or not it has braces."""
    if node is None:
        return ()
    if isinstance(node, syntax.Braces) and node.span.text == ";":
        scope.warn(node.span, "this ';' is the whole body, so the statement after it runs regardless. Take it out.")
    with scope.nested(loop):
        return body(scope, node.body if isinstance(node, syntax.Braces) else (node,))


def _statement(scope: Scope, node: syntax.Statement, top_level: bool) -> ir.Body:
    span, site = node.span, Site(scope, node.span)
    statements: ir.Body
    scope.descend(span)
    match node:
        case syntax.Declaration():
            statements = declaration(scope, node, top_level)
        case syntax.Assignment(syntax.Identifier("jacobian"), "+") if "jacobian" not in scope.variables:
            scope.allow(ADJUSTS_JACOBIAN, "jacobian +=", span)
            statements = (ir.Term(_summand(scope, node.value), jacobian=True, span=span),)
        case syntax.Assignment(syntax.Identifier("lp__"), "", syntax.Operation("+", (syntax.Identifier("lp__"), term))):
            statements = _increment(scope, term, span)
        case syntax.Assignment():
            statements = _scoped(assignment(scope, node), span)
        case syntax.Sampling():
            scope.allow(ADDS_TO_TARGET, "a ~ statement", span)
            check_implemented(scope, node.distribution)
            arguments = [translate(scope, item) for item in (node.value, *node.arguments)]
            bounds = node.truncation and [bound and translate(scope, bound) for bound in node.truncation]
            statements = _effects_first(site, sampling(scope, node.distribution, arguments, bounds, span))
        case syntax.Increment():
            statements = _increment(scope, node.value, span)
        case syntax.CallStatement(call):
            statements = _scoped(call_statement(scope, call, arguments_of(scope, call)), span)
        case syntax.Message():
            statements = _scoped(_message(site, node), span)
        case syntax.Jump():
            statements = _scoped(_jump(scope, node), span)
        case syntax.If():
            test = condition(site, translate(scope, node.condition))
            statements = (ir.If(test, inner(scope, node.then), inner(scope, node.otherwise), span=span),)
        case syntax.While():
            test = condition(site, translate(scope, node.condition))
            statements = (ir.While(test, inner(scope, node.body, loop=True), span=span),)
        case syntax.For():
            statements = _scoped(_loop(site, node), span)
        case syntax.Braces():
            with scope.nested():
                enclosed = body(scope, node.body)
            statements = (ir.Block(enclosed, span=span),) if enclosed else ()
    scope.ascend()
    return statements


def _scoped(statements: ir.Body, span: Span) -> ir.Body:
    """Keep the names that one statement needed out of the scope around it."""
    return (ir.Block(statements, span=span),) if len(statements) > 1 else statements


def _summand(scope: Scope, node: syntax.Expression) -> ir.Expression:
    value = translate(scope, node)
    if value.type.element not in ("int", "real"):
        raise ModelError("only reals add to the log density", value.span, describe(value))
    return value.node


def _increment(scope: Scope, node: syntax.Expression, span: Span) -> ir.Body:
    scope.allow(ADDS_TO_TARGET, "target +=", span)
    total = _summand(scope, node)
    terms = list(terms_of(total))
    if len(terms) > 1 and (not any(map(_is_density, terms)) or any(map(_reads_target, walk(total)))):
        terms = [total]
    statements: list[ir.Statement] = []
    for term in terms:
        place = span if len(terms) == 1 else term.span
        if isinstance(term, ir.Density) and _is_density(term):
            statements.append(ir.Factor(term.value, term.law, span=place))
        else:
            statements.append(ir.Term(term, span=place))
    return _effects_first(Site(scope, span), tuple(statements))


def _effects_first(site: Site, statements: ir.Body) -> ir.Body:
    """Call `_lp` functions before the term that uses their values, so that leaving out that term keeps theirs."""

    def separated(term: ir.Node) -> ir.Node:
        effects = {id(node) for node in _effects(term)} if isinstance(term, ir.Factor | ir.Term) else set()
        if not effects:
            return term
        own = Site(site.scope, site.span)
        bare: Any = rewrite(term, lambda node: own.bind(node) if id(node) in effects else node)
        return ir.Block((*own.kept, bare), span=term.span)

    has_lp_functions = any(name.endswith("_lp") for name in site.scope.functions)
    return rewrite(statements, separated) if has_lp_functions else statements


def _effects(node: ir.Node) -> Iterator[ir.Node]:
    """The calls of `_lp` functions, each with any expression that decides whether it runs."""
    if not (calls_lp_function(node) or isinstance(node, ir.Conditional | ir.Scoped | ir.Tabulate)):
        for child in children(node):
            yield from _effects(child)
    elif any(map(calls_lp_function, walk(node))):
        yield node


def calls_lp_function(node: ir.Node) -> bool:
    return isinstance(node, ir.Apply) and node.function.partition("#")[0].endswith("_lp")


def _is_density(node: ir.Expression) -> bool:
    return isinstance(node, ir.Density) and node.kind == "log_density"


def _reads_target(node: ir.Node) -> bool:
    return isinstance(node, ir.CurrentTarget) or calls_lp_function(node)


def terms_of(node: ir.Expression) -> Iterator[ir.Expression]:
    """The terms of a sum of scalars. Those that are subtracted stay whole."""
    match node:
        case ir.Call("add" | "subtract" as sign, (left, right), ir.REAL) if not (
            isinstance(left, ir.Closure) or isinstance(right, ir.Closure)
        ):
            yield from terms_of(left)
            yield from terms_of(right) if sign == "add" else (ir.Call("negate", (right,), right.type, span=right.span),)
        case _:
            yield node


def _message(site: Site, node: syntax.Message) -> ir.Body:
    parts: list[str | ir.Expression] = []
    for part in node.parts:
        if isinstance(part, str):
            parts.append(part)
        else:
            value = translate(site.scope, part)
            site.kept.extend(value.prelude)
            parts.extend(_shown(value._replace(prelude=())))
    if node.keyword == "print":
        return *site.kept, ir.Print(tuple(parts), span=node.span)
    return *site.kept, ir.Reject(tuple(parts), fatal=node.keyword == "fatal_error", span=node.span)


def _shown(value: Value) -> Iterator[str | ir.Expression]:
    if value.type.element != "tuple":
        yield value.node
        return
    for number in range(1, len(value.type.fields) + 1):
        yield "(" if number == 1 else ","
        yield from _shown(field(value, number, value.span))
    yield ")"


def _jump(scope: Scope, node: syntax.Jump) -> ir.Body:
    span, function = node.span, scope.function
    if node.keyword != "return":
        if not scope.in_loop:
            raise ModelError(f"{node.keyword} is outside any loop", span, "it acts on the nearest for or while")
        return (ir.Break(span=span) if node.keyword == "break" else ir.Continue(span=span),)
    if function is None:
        raise ModelError("return is outside any function", span, "a block runs to its end")
    if (node.value is None) != (function.result == VOID):
        message = "this return must not give a value" if node.value else "this return must give a value"
        raise ModelError(message, span, f"'{function.name}' returns {function.result}")
    if node.value is None:
        return (ir.Return(span=span),)
    value = expect(translate(scope, node.value), function.result, f"the result of '{function.name}'", explicit=True)
    return *value.prelude, ir.Return(value.parts, span=span)


def _loop(site: Site, node: syntax.For) -> ir.Body:
    scope, first = site.scope, translate(site.scope, node.first)
    if node.last is None:
        return _loop_over_elements(site, node, first)
    low = expect(first, INT, "the start of a loop")
    high = expect(translate(scope, node.last), INT, "the end of a loop")
    with scope.nested():
        scope.declare(node.counter, INT, fixed_as="a loop's counter")
        loop = ir.For(node.counter.name, low.node, high.node, inner(scope, node.body, loop=True), span=node.span)
    return (loop,) if assigned_names(loop.body).isdisjoint(_values_read(loop.high)) else _with_moving_end(site, loop)


def _values_read(node: ir.Node) -> set[str]:
    """The names on whose values an expression depends. No assignment changes a size."""
    match node:
        case ir.Name(name):
            return {name}
        case ir.Call("length" | "num_elements" | "dims", (ir.Name(), *_)):
            return set()
        case ir.Call("length" | "num_elements" | "dims", (ir.Index(ir.Name(), indices), *_)):
            return set().union(*map(_values_read, indices))
    return set().union(*map(_values_read, children(node)))


def _with_moving_end(site: Site, loop: ir.For) -> ir.Body:
    """Stan reads a loop's end before every turn, and this loop's body may change it."""
    span, counter = site.span, ir.Name(loop.counter, ir.INT, span=site.span)
    following = site.call("add", counter, 1)
    turn = (ir.Assign(counter, following, span=span), *loop.body)
    return (
        ir.Declare(ir.Variable(counter.name, ir.INT, span=span), site.call("subtract", loop.low, 1), span=span),
        ir.While(site.call("less_equal", following, loop.high), turn, span=span),
    )


def _loop_over_elements(site: Site, node: syntax.For, container: Value) -> ir.Body:
    scope, span, type = site.scope, node.span, container.type
    if not type.rank:
        fix = f"write 1:{container.span.text} to count" if type == INT else None
        raise ModelError("a loop needs a range or a container", container.span, describe(container), fix)
    container = site.keep(container)
    counter = names_of(site.variable("index"))[0]
    count: ir.Expression = site.length(container)
    if type.form == "matrix" and not type.dims:
        # Row by row, as Stan runs it, though its manual says by column. One loop, so that `break` leaves it.
        flat = site.bind(site.call("flatten", container, type=REAL.of(type.element).array()))
        container, count = container._replace(parts=(flat,)), site.length(flat)
    member = type.array(-1) if type.dims else REAL.of(type.element)
    names = names_of(named(node.counter.name, member, node.counter.span))
    pairs = zip(names, container.parts, strict=True)
    reads = tuple(ir.Unpack((name,), site.index(part, counter), span=span) for name, part in pairs)
    with scope.nested():
        scope.declare(node.counter, member, container.data, fixed_as="a loop's element")
        loop = ir.For(counter.name, site.node(1), count, reads + inner(scope, node.body, loop=True), span=span)
    return *site.kept, loop


def always_returns(statements: ir.Body, loops_run: bool = False) -> bool:
    """Whether no run of the statements reaches their end; with `loops_run`, no run that enters each loop."""
    for statement in statements:
        match statement:
            case ir.Return() | ir.Reject():
                return True
            case ir.Block() if always_returns(statement.body, loops_run):
                return True
            case ir.If(_, then, otherwise) if always_returns(then, loops_run) and always_returns(otherwise, loops_run):
                return True
            case ir.For() if loops_run and not _breaks(statement.body) and always_returns(statement.body, loops_run):
                return True
            case ir.While(ir.Literal(value)) if value and not _breaks(statement.body):
                return True
    return False


def _breaks(statements: ir.Body) -> bool:
    return any(
        isinstance(statement, ir.Break)
        or (isinstance(statement, ir.Block) and _breaks(statement.body))
        or (isinstance(statement, ir.If) and _breaks(statement.then + statement.otherwise))
        for statement in statements
    )
