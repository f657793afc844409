"""Finds the latent variables that nothing reads but observations, each of which reads one element."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.graph.expressions import Unresolved, call, substituted
from posterity.analysis.graph.rounds import Rounds
from posterity.compiler.passes.pairing import Pair, Pairing, Placed, name_of, nested, one_at_a_time
from posterity.ir import nodes as ir
from posterity.ir.traversal import assigned_names, mentioned_names, root, walk
from posterity.maths.distributions import DISTRIBUTIONS


@dataclass(frozen=True, eq=False)
class Reader:
    """A factor as one observation a round. Each reads `place`, which is number `elements[round]` of its variable."""

    factor: Placed
    loops: tuple[ir.For, ...]
    rounds: Rounds
    law: ir.Law
    place: ir.Name | ir.Index
    elements: NDArray
    counts: NDArray  # What was observed.


@dataclass(frozen=True, eq=False)
class Repeated:
    """A latent variable with its priors and its readers. Arrays named after it have its shape and its indices."""

    pairing: Pairing
    variable: ir.Name
    shape: tuple[int, ...]
    pairs: list[Pair]
    readers: list[Reader]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def elements(self) -> NDArray:
        return np.concatenate([reader.elements for reader in self.readers])

    @property
    def counts(self) -> NDArray:
        return np.concatenate([reader.counts for reader in self.readers])

    def values(self, expression: ir.Expression, reader: Reader) -> NDArray:
        """In each of a reader's rounds. Raises `Unresolved`."""
        return reader.rounds.each(self.pairing.fixed.value(expression, reader.rounds))

    def name(self, role: str) -> str:
        return f"{self.variable.name}:{role}"

    def beside(self, place: Any, role: str, element: Any = "int") -> Any:
        """The same part of an array that is named after the variable."""
        if isinstance(place, ir.Index):
            return replace(place, base=self.beside(place.base, role, element), type=ir.Type(element, place.type.rank))
        return ir.Name(self.name(role), ir.Type(element, place.type.rank), span=place.span)

    def tables(self, **arrays: NDArray) -> Mapping[str, NDArray]:
        return {self.name(role): values.astype(np.int64).reshape(self.shape) for role, values in arrays.items()}

    def with_stand_in(self, role: str, element: Any = "int") -> dict[Placed, ir.Body]:
        """The readers' factors, reading an array that is named after the variable in its place."""
        stand_in = {self.variable.name: self.beside(self.variable, role, element)}
        return {reader.factor: (substituted(reader.factor.statement, stand_in),) for reader in self.readers}

    def declared(self, role: str, value: ir.Expression) -> ir.Declare:
        sizes = tuple(map(ir.Literal, self.shape))
        return ir.Declare(ir.Variable(self.name(role), value.type, sizes, reported=False), value)

    def summed(self, role: str, terms: list[Any]) -> ir.Body:
        """Definitions of an array that adds up each reader's term over its rounds. Raises `Unresolved`."""
        # Running sums are taken whole, by sums over discrete unknowns and by Gibbs updates alike.
        if mentioned_names(tuple(terms)) & _discrete_and_descendants(self.pairing.program):
            raise Unresolved
        zeros: ir.Expression = ir.Literal(0.0)
        if self.shape:
            zeros = ir.Call("fill", (zeros, *map(ir.Literal, self.shape)), ir.Type("real", len(self.shape)))
        body: ir.Body = (self.declared(role, zeros),)
        for reader, term in zip(self.readers, terms, strict=True):
            total = self.beside(reader.place, role, "real")
            body += nested(reader.loops, (ir.Assign(total, call("add", total, term), span=reader.law.span),))
        return body


def repeated(pairing: Pairing, families: Mapping[str, tuple[str, ...]]) -> Iterator[Repeated]:
    """`families` has, for each family of a prior, those that its readers may have."""
    if not any(factor.statement.law.family in families for factor in pairing.factors):
        return
    for name, pairs in pairing.pairs_by_name().items():
        family = str(pairs[0].law.family)
        if family in families and all(pair.law.family == family for pair in pairs):
            own = {pair.factor for pair in pairs}
            factors = [each for each in pairing.factors if each not in own and name in mentioned_names(each.statement)]
            # The `Unknown` and the prior mention it once each.
            if not factors or pairing.mentions[name] != 2 * len(pairs) + len(factors):
                continue
            try:
                yield _repeated(pairing, pairs, [_reader(each, name, families[family], pairing) for each in factors])
            except Unresolved:
                continue


def _repeated(pairing: Pairing, pairs: list[Pair], readers: list[Reader]) -> Repeated:
    variable = root(pairs[0].place)
    assert variable
    found = Repeated(pairing, variable, pairing.shape(variable), pairs, readers)
    latent = np.zeros(found.size, bool)
    for pair in pairs:
        loops, place, _, _ = one_at_a_time(pair, pairing)
        latent[pairing.elements(place, pairing.rounds(loops))] = True
    if not latent[found.elements].all():
        raise Unresolved
    return found


def _reader(factor: Placed, name: str, families: tuple[str, ...], pairing: Pairing) -> Reader:
    value, law = factor.statement.value, factor.statement.law
    if law.family not in families or law.lower or law.upper or not pairing.is_portable(factor.statement, factor.loops):
        raise Unresolved
    loops, value, law, _ = one_at_a_time(Pair(factor, factor, value, None, DISTRIBUTIONS[law.family]), pairing)
    rounds = pairing.rounds(loops)
    counts = rounds.each(pairing.fixed.value(value, rounds))
    if not rounds.count or counts.min() < 0 or (counts % 1).any():
        raise Unresolved
    place: Any = next(node for node in walk(law) if name_of(node) == name)
    return Reader(factor, loops, rounds, law, place, pairing.elements(place, rounds), counts.astype(np.int64))


def _discrete_and_descendants(program: ir.Program) -> set[str]:
    unknowns = (node for node in walk(program.definitions) if isinstance(node, ir.Unknown))
    names = {name_of(each.place) for each in unknowns if each.place.type.element == "int"}
    for statement in program.definitions:
        if names & mentioned_names(statement):
            names |= {statement.variable.name} if isinstance(statement, ir.Declare) else assigned_names(statement)
    return names
