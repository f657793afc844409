"""Rewrites a factor as a plain function of the states of a few discrete unknowns, through all that lies between."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.graph.dependencies import Graph, Marks
from posterity.analysis.graph.expressions import (
    Unresolved,
    all_indices,
    counter,
    indexed,
    member,
    substituted,
)
from posterity.analysis.graph.footprints import Footprint, footprint
from posterity.analysis.graph.rounds import Rounds
from posterity.analysis.graph.sites import Site, places
from posterity.ir.lists import distinct
from posterity.ir.nodes import Assign, Call, Expression, Factor, Index, Literal, Name, Slice, Term, Type
from posterity.ir.traversal import children, keeps_axis, mentioned_names, rewrite, root, walk

# These bound the code that one factor can turn into.
MOST_PIECES = 64
MOST_NODES = 2000
LONGEST_SPELT_OUT = 32
LONGEST_KEY = 32

UNAFFECTED, CONSTANT, SUMMED = -1, -2, -3


@dataclass(frozen=True)
class Piece:
    """Some rounds of a site, which `origin` numbers. `state(j)` stands for the value of the variable `scope[j]`."""

    site: Site
    statement: Any
    rounds: Rounds
    origin: NDArray
    scope: tuple[NDArray, ...] = ()

    def take(self, rows: NDArray) -> Piece:
        scope = tuple(variables[rows] for variables in self.scope)
        return replace(self, rounds=self.rounds.take(rows), origin=self.origin[rows], scope=scope)

    def split(self, kinds: NDArray) -> list[Piece]:
        return [self.take(np.flatnonzero(kinds == kind)) for kind in np.unique(kinds)]

    def replacing(self, old: Expression, new: Expression) -> Piece:
        statement = rewrite(self.statement, lambda node: new if type(node) is type(old) and node == old else node)
        return replace(self, statement=statement)


def state(slot: int) -> Name:
    return counter(f"state:{slot}")


class Inliner:
    """`numbers` gives each summed element its number as a variable, and -1 to the other elements of its array."""

    def __init__(self, graph: Graph, numbers: dict[str, NDArray], affected: Marks):
        self.graph, self.numbers, self.affected = graph, numbers, affected
        # For each element, the site that computes it from summed ones, or else one of three codes.
        self.sources = {name: np.where(np.isnan(graph.constants(name)), UNAFFECTED, CONSTANT) for name in affected}
        self.source_rounds = {name: graph.blank(name, 0) for name in affected}
        for position, site in enumerate(graph.sites):
            for written in site.writes.values():
                if written.name in affected:
                    rounds, elements = written.edges()
                    self.sources[written.name][elements] = np.where(affected[written.name][elements], position, -1)
                    self.source_rounds[written.name][elements] = rounds
        for name, own in numbers.items():
            self.sources[name][own >= 0] = SUMMED

    def pieces(self, site: Site, rounds: NDArray) -> list[Piece]:
        """Raises `Unresolved` if it cannot be done in little code."""
        if not isinstance(site.statement, Factor | Term):
            raise Unresolved
        pending = [Piece(site, site.statement, site.rounds.take(rounds), rounds)]
        done: list[Piece] = []
        while pending:
            piece = pending.pop()
            if len(pending) + len(done) >= MOST_PIECES or sum(1 for _ in walk(piece.statement)) > MOST_NODES:
                raise Unresolved
            if simpler := next(self._steps(piece), None):
                pending += simpler
            else:
                done.append(piece)
        return done

    def _steps(self, piece: Piece) -> Iterator[list[Piece]]:
        for place, _ in places(piece.statement):
            if (variable := root(place)) and variable.name in self.affected:
                read = footprint(place, piece.rounds, self.graph.fixed)
                if read.exact and place.type.rank == 0:
                    yield from self._scalar_steps(piece, place, read)
                elif (meets := read.meets(self.affected[read.name])).any():
                    yield self._spelt_out(piece, place) if meets.all() else piece.split(meets)

    def _scalar_steps(self, piece: Piece, place: Name | Index, read: Footprint) -> Iterator[list[Piece]]:
        elements = read.elements()[:, 0]
        sources = self.sources[read.name][elements]
        if np.ptp(sources):
            yield piece.split(sources)
        elif sources[0] == CONSTANT:
            initial = self.graph.initial[read.name]
            yield [piece.replacing(place, indexed(initial, place.indices if isinstance(place, Index) else ()))]
        elif sources[0] == SUMMED:
            variables = self.numbers[read.name][elements]
            slot = next((j for j, other in enumerate(piece.scope) if np.array_equal(other, variables)), None)
            if slot is None:
                slot, piece = len(piece.scope), replace(piece, scope=(*piece.scope, variables))
            yield [piece.replacing(place, state(slot))]
        elif sources[0] != UNAFFECTED:
            yield [self._computed(piece, place, self.graph.sites[sources[0]], self.source_rounds[read.name][elements])]

    def _computed(self, piece: Piece, place: Expression, writer: Site, rounds: NDArray) -> Piece:
        """With the expression that the place was assigned, whose counters join those of the piece."""
        if not isinstance(writer.statement, Assign) or writer.statement.place.type.rank:
            raise Unresolved
        counters, renamed = dict(piece.rounds.counters), {}
        for name, values in writer.rounds.take(rounds).counters.items():
            same = (other for other, column in counters.items() if np.array_equal(column, values))
            renamed[name] = counter(next(same, f"round:{len(counters)}"))
            counters[renamed[name].name] = values
        piece = replace(piece, rounds=Rounds(piece.rounds.count, counters))
        return piece.replacing(place, substituted(writer.statement.value, renamed))

    def _spelt_out(self, piece: Piece, place: Any) -> list[Piece]:
        """The place's first dimension that is not a single known index becomes a list of places that have one."""
        fixed, variable = self.graph.fixed, root(place)
        if not variable or (isinstance(place, Index) and place.base != variable):
            raise Unresolved
        indices: list[Any] = list(all_indices(place))
        axis = next(
            axis for axis, each in enumerate(indices) if keeps_axis(each) or fixed.attempt(each, piece.rounds) is None
        )
        index = indices[axis]
        span = index if keeps_axis(index) else Slice()
        lengths = fixed.value(fixed.length(span, Literal(fixed.shapes[variable.name][axis])), piece.rounds)
        if np.ptp(lengths):
            return piece.split(lengths)
        if lengths[0] > LONGEST_SPELT_OUT:
            raise Unresolved
        items = tuple(
            indexed(variable, (*indices[:axis], member(span, Literal(position + 1)), *indices[axis + 1 :]))
            for position in range(lengths[0])
        )
        listed = Call("stack", items, Type(variable.type.element, items[0].type.rank + 1), span=place.span)
        return [piece.replacing(place, listed if keeps_axis(index) else indexed(listed, (index,)))]

    def kinds(self, piece: Piece, more: list[NDArray]) -> tuple[NDArray, NDArray]:
        """As `distinct`, where rounds of a kind are the same function of the states, and agree in `more`."""
        return distinct([*self._keys(piece.statement, piece.rounds), *more], piece.rounds.count)

    def _keys(self, node: Any, rounds: Rounds) -> Iterator[NDArray]:
        if not mentioned_names(node) & set(rounds.counters):
            return
        if isinstance(node, Name | Index | Call) and self._is_short(node, rounds):
            values = self.graph.fixed.attempt(node, rounds)
            if values is not None:
                yield from values.reshape(len(values), -1).T
                return
        for child in children(node):
            yield from self._keys(child, rounds)

    def _is_short(self, array: Expression, rounds: Rounds) -> bool:
        try:
            sizes = [self.graph.fixed.value(size, rounds).max() for size in self.graph.fixed.shape(array)]
        except Unresolved:
            return False
        return np.prod(sizes) <= LONGEST_KEY
