"""Censoring, rounding and sums, restated as the two things that later stages know: `dinterval` and `<-`."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from posterity.errors import ModelError
from posterity.languages.bugs.arrays import NOBODY, Array, Batch, Nodes
from posterity.languages.bugs.families import OBSERVABLE, family_name, family_of
from posterity.languages.bugs.families import call_of as of
from posterity.languages.bugs.layout import Layout
from posterity.languages.bugs.syntax import Call, Expression, Number, Relation, Variable, range_ends


def restate_conditions(layout: Layout, mutual_bounds: bool) -> list[Nodes]:
    """Returns the deterministic nodes that stand for observed sums. `mutual_bounds` reads I(,) as WinBUGS does."""
    remainders = []
    for nodes in [nodes for nodes in layout.nodes if nodes.relation.stochastic]:
        relation = nodes.relation
        if family_name(relation) in OBSERVABLE:
            remainders += _observable(layout, nodes)
        elif relation.limits and (relation.limits.letter != "T" or family_name(relation) == "dflat"):
            fixed_law = all(layout.is_known(argument, nodes.batch) for argument in relation.law.arguments)
            moving = mutual_bounds and not all(layout.is_known(b, nodes.batch) for b in filter(None, relation.bounds))
            if relation.limits.letter == "C" or not fixed_law or moving:
                _censor(layout, nodes)
    return remainders


def _censor(layout: Layout, nodes: Nodes) -> None:
    relation = nodes.relation
    lower, upper = relation.bounds
    nodes.relation = replace(relation, limits=None)
    latent = nodes.batch.take(np.flatnonzero(~nodes.every(nodes.array.given)))
    if lower and family_of(relation).discrete:
        lower = of("-", of("ceiling", lower), 0.5)  # A count may equal its lower limit.
    if lower and upper and not (layout.is_known(lower, latent) and layout.is_known(upper, latent)):
        _confine(layout, nodes, latent, relation.target, lower, None)
        lower = None
    _confine(layout, nodes, latent, relation.target, lower, upper)


def _confine(
    layout: Layout, nodes: Nodes, batch: Batch, value: Expression, lower: Expression | None, upper: Expression | None
) -> None:
    """Observe that `value` is above `lower` and not above `upper`."""
    if not len(batch):
        return
    relation = nodes.relation
    name = f"{nodes.array.name}:limits{len(layout.arrays)}"
    layout.arrays[name] = Array(name, nodes.array.shape, np.full(nodes.array.shape, float(lower is not None)))
    cuts = of("c", *filter(None, (lower, upper)))
    law = Call("dinterval", (value, cuts), relation.span)
    indicator = Relation(replace(relation.target, name=name), law, True, relation.loops, relation.span)
    layout.add(indicator, batch, len(batch) == len(nodes))


def _observable(layout: Layout, nodes: Nodes) -> list[Nodes]:
    relation, observed = nodes.relation, nodes.every(nodes.array.given)
    layout.remove(nodes)
    if not observed.all():
        unobserved = nodes.batch.take(np.flatnonzero(~observed))
        layout.claim(layout.add(replace(relation, stochastic=False), unobserved, not observed.any()))
    if not observed.any():
        return []
    batch = nodes.batch.take(np.flatnonzero(observed))
    if family_name(relation) == "dsum":
        return _solve_sum(layout, relation, batch, bool(observed.all()))
    if family_name(relation) == "dround":
        value, digits = relation.law.arguments
        half = of("/", 0.5, of("^", 10, digits))
        _confine(layout, nodes, batch, value, of("-", relation.target, half), of("+", relation.target, half))
    else:
        layout.claim(layout.add(relation, batch, bool(observed.all())))
    return []


def _solve_sum(layout: Layout, relation: Relation, batch: Batch, whole: bool) -> list[Nodes]:
    """One term becomes the total less the others, and keeps its own density. The change of variables has Jacobian 1."""
    terms = list(relation.law.arguments)
    if relation.law.name == "sum":
        terms = [part for term in terms for part in _split_last(layout, term)]
    for term in reversed(terms):
        if isinstance(term, Variable) and _is_free(layout, term, batch):
            others = [other for other in terms if other is not term]
            remainder = of("-", relation.target, of(relation.law.name, *others)) if others else relation.target
            nodes = layout.add(Relation(term, remainder, False, relation.loops, relation.span), batch, whole)
            for _, elements, _ in nodes.groups:
                nodes.array.owner[elements] = NOBODY
            layout.claim(nodes)
            return [nodes]
    cause = "one term must be an unobserved node defined by ~, with an index that the data fix, and in no other sum"
    raise ModelError("cannot condition on this sum", relation.law.span, cause, "give a term a distribution of its own")


def _split_last(layout: Layout, term: Expression) -> list[Expression]:
    """`x[a:b]` as `x[a:(b-1)]` and `x[b]`."""
    if not isinstance(term, Variable) or term.name not in layout.arrays:
        return [term]
    shape = layout.arrays[term.name].shape
    indices = term.indices or (None,) * len(shape)
    spanned = [axis for axis, index in enumerate(indices) if index is None or range_ends(index)]
    if len(spanned) != 1 or len(indices) != len(shape):
        return [term]
    axis = spanned[0]
    first, last = range_ends(indices[axis]) or (Number(1, term.span), Number(shape[axis], term.span))
    parts = (of(":", first, of("-", last, 1)), last)
    return [replace(term, indices=(*indices[:axis], part, *indices[axis + 1 :])) for part in parts]


def _is_free(layout: Layout, term: Variable, batch: Batch) -> bool:
    """Whether every element of the term is a scalar stochastic node that is not observed."""
    free = np.zeros(layout.vertex_count + 1, bool)
    for nodes in layout.nodes:
        if nodes.array.name == term.name and nodes.relation.stochastic and not family_of(nodes.relation).rank:
            free[nodes.batch.vertices] = ~nodes.every(nodes.array.given)
    selections = layout.evaluator.each(batch, lambda part: layout.evaluator.select(term, part))
    return all(found.definite and free[found.array.owner[found.elements]].all() for _, found in selections)
