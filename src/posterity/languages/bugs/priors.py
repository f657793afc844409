"""Replacing one prior of a model."""

from __future__ import annotations

from dataclasses import replace

from posterity.errors import UsageError
from posterity.languages.bugs.families import call_of
from posterity.languages.bugs.syntax import (
    Call,
    Counter,
    Expression,
    Loop,
    Model,
    Number,
    Relation,
    Variable,
    range_ends,
)
from posterity.wording import did_you_mean


def replace_prior(model: Model, prior: Relation) -> Model:
    """`b` alone stands for every relation that gives `b` a distribution, `b[i]` for one so written, and `b[2]` also
    for one round of a loop."""
    name = prior.target.name
    relations = [new for relation in model.relations for new in _replaced(relation, prior)]
    if relations == list(model.relations):
        stochastic = [relation.target for relation in model.relations if relation.stochastic]
        written = [target.span.text for target in stochastic if target.name == name]
        fix = (
            f"write it as the model does: {written[0]}" if written else did_you_mean(name, (x.name for x in stochastic))
        )
        raise UsageError(f"the model gives {prior.target.span.text} no distribution", prior.target.span, fix=fix)
    return replace(model, relations=tuple(relations))


def _spelling(index: Expression | None) -> str:
    return "".join(index.span.text.split()) if index else ""


def _replaced(relation: Relation, prior: Relation) -> list[Relation]:
    if not relation.stochastic or relation.target.name != prior.target.name:
        return [relation]
    old, new = relation.target.indices, prior.target.indices
    if not any(new) or list(map(_spelling, old)) == list(map(_spelling, new)):
        return [_moved(replace(prior, target=relation.target), relation.loops)]
    match old, new, relation.loops:
        case (Counter(),), (Number() as element,), (loop,) if ends := range_ends(loop.values):
            first, last = ends
            spans = [
                (first, call_of("min", last, call_of("-", element, 1))),
                (call_of("max", first, element), call_of("min", last, element)),
                (call_of("max", first, call_of("+", element, 1)), last),
            ]
            laws = (relation, replace(prior, target=relation.target), relation)
            return [
                _moved(law, (replace(loop, values=call_of(":", *span)),)) for law, span in zip(laws, spans, strict=True)
            ]
    return [relation]


def _moved(relation: Relation, loops: tuple[Loop, ...]) -> Relation:
    """A copy that stands in these loops, and reads their counters by name."""
    by_name = {loop.counter: loop for loop in loops}

    def copy(node: Expression) -> Expression:
        match node:
            case Counter(Loop(counter=name)) | Variable(name, ()) if name in by_name:
                return Counter(by_name[name], node.span)
            case Variable():
                return replace(node, indices=tuple(index and copy(index) for index in node.indices))
            case Call():
                return replace(node, arguments=tuple(map(copy, node.arguments)))
        return node

    lower, upper = (bound and copy(bound) for bound in relation.bounds)
    limits = relation.limits and replace(relation.limits, lower=lower, upper=upper)
    target = replace(relation.target, indices=tuple(index and copy(index) for index in relation.target.indices))
    return Relation(target, copy(relation.value), True, loops, relation.span, limits)
