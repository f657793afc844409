"""Takes statements apart into sites: one statement each, as small as it can be made, with its rounds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from posterity.analysis.graph.expressions import Unresolved, counter, element
from posterity.analysis.graph.footprints import Footprint, footprint
from posterity.analysis.graph.rounds import Fixed, Rounds
from posterity.ir.nodes import (
    Apply,
    Assign,
    Block,
    Body,
    Break,
    Closure,
    Constraint,
    Continue,
    Declare,
    Expression,
    Factor,
    For,
    If,
    Index,
    Name,
    Node,
    Tabulate,
    Term,
    Unknown,
    Unpack,
    While,
)
from posterity.ir.traversal import children, root, walk
from posterity.maths.distributions import DISTRIBUTIONS

VECTOR_CONSTRAINTS = frozenset({"simplex", "ordered", "positive_ordered", "unit_vector", "sum_to_zero_vector"})


@dataclass(frozen=True)
class Confined(Node):
    """The density is zero unless the place meets the constraint."""

    place: Name | Index
    constraint: Constraint


@dataclass(eq=False)
class Site:
    """`statement` is an `Unknown`, `Assign`, `Factor`, `Term` or `Confined`, or a `Block` that is run as a whole.

    `source` is the statement of the graph's body that it came from.
    """

    statement: Any
    rounds: Rounds
    source: Any = None
    reads: dict[Expression, Footprint] = field(default_factory=dict)
    writes: dict[Expression, Footprint] = field(default_factory=dict)

    @property
    def weighs(self) -> bool:
        """Whether it may change the density by itself."""
        return isinstance(self.statement, Factor | Term | Confined | Block)


def is_elementwise(constraint: Constraint | None) -> bool:
    return constraint is None or constraint.kind in ("bounds", "affine")


def sites_of(statement: Any, rounds: Rounds, fixed: Fixed, unknowns: bool = False) -> Iterator[Site]:
    """The sites of the `Unknown`s, or else those of all other statements. Only the former can be `Unresolved`."""
    if not rounds.count or (unknowns and not any(isinstance(node, Unknown) for node in walk(statement))):
        return
    try:
        parts = _parts(statement, rounds, fixed, unknowns)
    except Unresolved:
        if unknowns:
            raise
        yield Site(Block((statement,)), rounds, statement)
        return
    if parts is None:
        if unknowns or not isinstance(statement, Unknown):
            site = _scalarised(statement, rounds, fixed, must=unknowns)
            yield from [site] if site.rounds.count else []
        return
    for body, inner in parts:
        if not unknowns and any(isinstance(each, Declare | Unpack) for each in body):
            yield from [Site(Block(body), inner, statement)] if inner.count else []
        else:
            for each in body:
                yield from sites_of(each, inner, fixed, unknowns)


def _parts(statement: Any, rounds: Rounds, fixed: Fixed, unknowns: bool) -> list[tuple[Body, Rounds]] | None:
    """The bodies inside a statement, with their rounds. None if it is a single site."""
    match statement:
        case For(name, low, high, body) if unknowns or not _leaves_early(body):
            return [(body, rounds.nested(name, fixed.value(low, rounds), fixed.value(high, rounds))[0])]
        case If(condition, then, otherwise):
            holds = rounds.each(fixed.value(condition, rounds) != 0)
            return [(then, rounds.take(np.flatnonzero(holds))), (otherwise, rounds.take(np.flatnonzero(~holds)))]
        case Block(body):
            return [(body, rounds)]
        case Unknown() | Confined():
            return None
        case Assign() | Factor() | Term() if not any(isinstance(node, Apply) for node in walk(statement)):
            return None
    raise Unresolved  # A user's function may add to the density, or reject.


def _leaves_early(body: Any) -> bool:
    return any(
        isinstance(each, Break | Continue) or (not isinstance(each, For | While) and _leaves_early(children(each)))
        for each in body
    )


def _scalarised(statement: Any, rounds: Rounds, fixed: Fixed, must: bool) -> Site:
    """A statement about a whole batch becomes one about a single member, with more rounds."""
    try:
        array, rank = _batch(statement)
        inner, indices = rounds, []
        for size in fixed.shape(array)[:rank] if rank > 0 else ():
            indices.append(counter(f"axis:{len(inner.counters)}"))
            inner = inner.nested(indices[-1].name, np.ones(1, np.int64), fixed.value(size, inner))[0]
        return Site(_member(statement, indices) if indices else statement, inner, statement)
    except Unresolved:
        if must:
            raise
        return Site(statement, rounds, statement)


def _event_ranks(factor: Factor) -> list[tuple[Expression, int]]:
    if not isinstance(factor.law.family, str):
        raise Unresolved
    family = DISTRIBUTIONS[factor.law.family]
    ranks = [family.rank, *(parameter.rank for parameter in family.parameters)]
    return list(zip((factor.value, *factor.law.arguments), ranks, strict=False))


def _batch(statement: Any) -> tuple[Expression, int]:
    """An array whose first dimensions are the statement's batch, and the number of those."""
    match statement:
        case Factor():
            return max(((each, each.type.rank - rank) for each, rank in _event_ranks(statement)), key=lambda x: x[1])
        case Term(value):
            return value, value.type.rank
        case Unknown(place, constraint) | Confined(place, constraint) if constraint and not is_elementwise(constraint):
            return place, place.type.rank - (1 if constraint.kind in VECTOR_CONSTRAINTS else 2)
    return statement.place, statement.place.type.rank


def _member(statement: Any, indices: list[Name]) -> Any:
    def last(array: Any) -> Any:
        return array and element(array, indices[len(indices) - array.type.rank :])

    match statement:
        case Factor(_, law):
            value, *arguments = (
                element(each, indices) if each.type.rank > rank else each for each, rank in _event_ranks(statement)
            )
            law = replace(law, arguments=tuple(arguments), lower=last(law.lower), upper=last(law.upper))
            return replace(statement, value=value, law=law)
        case Term(value):
            return replace(statement, value=element(value, indices))
        case Assign(place, value):
            return replace(statement, place=element(place, indices), value=element(value, indices))  # type: ignore[arg-type]
    constraint = statement.constraint
    if constraint and constraint.kind == "affine":
        constraint = None  # It confines nothing.
    constraint = constraint and replace(constraint, arguments=tuple(map(last, constraint.arguments)))
    return replace(statement, place=element(statement.place, indices), constraint=constraint)


def places(tree: Any) -> Iterator[tuple[Name | Index, bool]]:
    """Each variable or part of one that a tree takes, inner ones first, and whether it is written."""
    if isinstance(tree, Assign | Unknown):
        yield from _in_indices(tree.place)
        for child in children(tree):
            if child is not tree.place:
                yield from places(child)
        yield tree.place, True
    elif isinstance(tree, Name | Index) and root(tree):
        yield from _in_indices(tree)
        yield tree, False
    else:
        for child in children(tree):
            yield from places(child)


def _in_indices(place: Any) -> Iterator[tuple[Name | Index, bool]]:
    while isinstance(place, Index):
        for index in place.indices:
            yield from places(index)
        place = place.base


def local_names(tree: Any) -> set[str]:
    names = set()
    for node in walk(tree):
        match node:
            case Declare(variable):
                names.add(variable.name)
            case For(name) | Tabulate(name):
                names.add(name)
            case Unpack(declared) | Closure(declared):
                names.update(each.name for each in declared)
    return names


def trace(site: Site, fixed: Fixed) -> Site:
    """Fill in what a site reads and writes of the variables in `fixed.shapes`."""
    hidden = local_names(site.statement) | set(site.rounds.counters)
    for place, written in places(site.statement):
        variable, found = root(place), site.writes if written else site.reads
        if variable and variable.name in fixed.shapes and variable.name not in hidden and place not in found:
            found[place] = footprint(place, site.rounds, fixed)
    return site
