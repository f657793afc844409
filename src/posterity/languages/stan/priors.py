"""Replacing the prior of one parameter, or of one part of it, by another `~` statement."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from posterity.errors import ModelError, Source
from posterity.ir import nodes as ir
from posterity.ir.traversal import mentioned_names, rewrite, root, unknown_names, walk
from posterity.languages.stan import syntax
from posterity.languages.stan.assignments import are_apart
from posterity.languages.stan.parser import parse
from posterity.languages.stan.statements import calls_lp_function, terms_of
from posterity.languages.stan.tokens import Lexer
from posterity.wording import did_you_mean

_RESHAPES = ("to_vector", "flatten", "flatten_by_column", "transpose")


def parse_prior(text: str) -> syntax.Sampling:
    source = Source("prior", text.strip().removesuffix(";") + ";")
    statement = parse(source, Lexer(source, stored={}), "lone_statement")
    if not isinstance(statement, syntax.Sampling):
        raise ModelError("this is not a prior", statement.span, "it has no ~", "write as in: slope ~ normal(0, 1)")
    return statement


def check_subject(prior: syntax.Sampling, program: ir.Program) -> None:
    subject = prior.value.base if isinstance(prior.value, syntax.Indexed) else prior.value
    declared = {node.name for node in walk(program) if isinstance(node, ir.Variable)}
    if isinstance(subject, syntax.Identifier) and subject.name not in declared:
        names = unknown_names(program)
        cause = f"the parameters are {', '.join(names) or 'none'}"
        raise ModelError(f"'{subject.name}' is not a parameter", subject.span, cause, did_you_mean(subject.name, names))


def replace_prior(program: ir.Program, prior: ir.Body) -> ir.Program:
    """Drop what gave a density to the left side of `prior`, and add that. Where this is in doubt, refuse."""
    factor = next((node for node in walk(prior) if isinstance(node, ir.Factor)), None)
    place = _subject(factor.value) if factor else None
    if place is None:
        raise ModelError(
            "a prior is for a parameter", prior[0].span, "the left side is not a variable or a part of one"
        )
    name = getattr(root(place), "name", "")
    # The output of brms sums its priors in a variable, and adds that to the target.
    totals = {node.value for node in program.model if isinstance(node, ir.Term) and isinstance(node.value, ir.Name)}
    dropped: list[ir.Law] = []

    def is_old(node: ir.Node) -> bool:
        if isinstance(node, ir.Factor) or (isinstance(node, ir.Density) and node.kind == "log_density"):
            subject = _subject(node.value)
            if subject and _within(subject, place):
                dropped.append(node.law)
                return True
        return False

    def drop(node: ir.Node) -> ir.Node | tuple[()]:
        if isinstance(node, ir.Assign) and node.place in totals:
            terms = list(terms_of(node.value))
            kept = [term for term in terms if not is_old(term)] if terms[0] == node.place else terms
            total = reduce(lambda left, right: ir.Call("add", (left, right), ir.REAL, span=node.span), kept)
            return node if len(kept) == len(terms) else replace(node, value=total)
        return () if isinstance(node, ir.Factor) and is_old(node) else node

    definitions, model = rewrite(program.definitions, drop), rewrite(program.model, drop)
    defined = {node.variable.name for node in program.definitions if isinstance(node, ir.Declare)}
    if name not in unknown_names(program) and not (dropped and name in defined):
        cause = f"the parameters are {', '.join(unknown_names(program)) or 'none'}"
        raise ModelError(f"'{name}' is not a parameter", place.span, cause)
    program = replace(program, definitions=definitions, model=model)
    _check_nothing_left(program, place, name, dropped)
    return replace(program, model=model + prior)


def _subject(value: ir.Expression | ir.Closure) -> ir.Name | ir.Index | None:
    """The variable or the part that a value is, in whatever shape."""
    if isinstance(value, ir.Call) and value.function in _RESHAPES:
        return _subject(value.arguments[0])
    return value if isinstance(value, ir.Name | ir.Index) and root(value) else None


def _within(part: ir.Name | ir.Index, whole: ir.Name | ir.Index) -> bool:
    if isinstance(part, ir.Index) and isinstance(whole, ir.Index):
        return part.base == whole.base and part.indices[: len(whole.indices)] == whole.indices
    return root(part) == whole


def _check_nothing_left(program: ir.Program, place: ir.Name | ir.Index, name: str, dropped: list[ir.Law]) -> None:
    data = {variable.name for variable in program.data}
    data |= {node.variable.name for node in program.setup if isinstance(node, ir.Declare)}
    for node in walk(program.definitions + program.model):
        if isinstance(node, ir.Density) and node.kind != "log_density" and node.law in dropped:
            doubtful = not mentioned_names(node) <= data  # The old prior's truncation, which is no constant.
        elif isinstance(node, ir.Factor | ir.Density):
            subject, read = _subject(node.value), mentioned_names(node.value)
            if subject:
                doubtful = getattr(root(subject), "name", "") == name and not are_apart(subject, place)
            else:
                doubtful = name in read and read.isdisjoint(data)
        elif isinstance(node, ir.Term) and not node.jacobian:
            read = mentioned_names(rewrite(node.value, _without_densities))
            doubtful = name in read and (read.isdisjoint(data) or not dropped)
        elif calls_lp_function(node):
            doubtful = name in mentioned_names(node) and not dropped
        else:
            continue
        if doubtful:
            subject_text = place.span.text if place.span else name
            raise ModelError(
                f"the prior of {subject_text} cannot be replaced",
                node.span,
                "this may be a part of it, and is not a statement about it alone",
                f"edit the model, or give {subject_text} a ~ statement of its own",
            )


def _without_densities(node: ir.Node) -> ir.Node:
    return ir.Literal(0.0) if isinstance(node, ir.Density) else node
