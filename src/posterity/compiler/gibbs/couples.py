"""Pairs of discrete unknowns that must move together, because a constraint may let neither move alone."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.graph.blankets import Reach, Units
from posterity.analysis.graph.dependencies import Graph
from posterity.analysis.graph.sites import Site
from posterity.ir.lists import Lists, spread
from posterity.ir.nodes import Assign, Call, Factor
from posterity.ir.traversal import walk

FIXED_TOTALS = ("multinomial", "sample")
# A term of one of these families that goes through one of these functions is how BUGS models state an equation.
MAY_BE_CERTAIN = ("bernoulli", "binomial", "poisson")
EQUATIONS = frozenset({"equal", "not_equal", "abs", "modulo"})
MOST_MEMBERS = 1_000_000
LARGEST_COMPLETE = 7


@dataclass(frozen=True)
class Members:
    """Some elements of one variable, and the group that each belongs to."""

    name: str
    groups: NDArray
    elements: NDArray


def is_of(statement: object, families: tuple[str, ...]) -> bool:
    return isinstance(statement, Factor) and any(name in str(statement.law.family) for name in families)


def fixed_totals(graph: Graph) -> Iterator[list[Members]]:
    """Groups of elements whose sum is fixed."""
    weighed = set()
    for site in graph.sites:
        if isinstance(site.statement, Factor) and (read := site.reads.get(site.statement.value)):
            weighed.add(read.name)
            if is_of(site.statement, FIXED_TOTALS):
                yield [Members(read.name, *read.edges())]
    # An observed sum makes its last term the total less the others.
    for site in graph.sites:
        is_count = isinstance(site.statement, Assign) and site.statement.place.type.element == "int"
        if is_count and any(written.name in weighed for written in site.writes.values()):
            yield [Members(read.name, *read.edges()) for read in site.reads.values() if read.exact]


def equations(blankets: list[tuple[Units, list[Reach]]]) -> Iterator[list[Members]]:
    """Groups of scalar units that meet in a term which may demand that something is equal to something else."""
    found: dict[Site, list[Members]] = {}
    for units, blanket in blankets:
        ((name, elements),) = units.parts
        through_equation = False
        for reach in blanket:
            statement = reach.site.statement
            own = any(isinstance(node, Call) and node.function in EQUATIONS for node in walk(statement))
            through_equation |= own and bool(reach.site.writes)
            certain = isinstance(statement, Factor) and statement.law.family in MAY_BE_CERTAIN
            if certain and (own or through_equation) and reach.visits(units.count) <= MOST_MEMBERS:
                shared = reach.starts is None
                rounds = np.tile(reach.rounds, units.count) if shared else reach.rounds
                owners = np.arange(units.count).repeat(len(reach.rounds)) if shared else reach.lists.owners
                found.setdefault(reach.site, []).append(Members(name, rounds, elements[owners, 0]))
    return iter(found.values())


def couples(members: list[Members]) -> Iterator[Units]:
    """Enough pairs within each group to connect it."""
    members = [each for each in members if len(each.groups)]
    if not members:
        return
    names = list(dict.fromkeys(each.name for each in members))
    variables = np.concatenate([np.full(len(each.groups), names.index(each.name)) for each in members])
    groups = np.concatenate([each.groups for each in members])
    table = np.stack([variables, np.concatenate([each.elements for each in members])], 1)
    first, second = _partners(Lists.grouped(groups, np.arange(len(groups)), groups.max() + 1))
    pairs = np.unique(np.hstack([table[first], table[second]]), axis=0)
    pairs = pairs[(pairs[:, :2] != pairs[:, 2:]).any(axis=1)]
    for left, right in np.unique(pairs[:, ::2], axis=0):
        chosen = pairs[(pairs[:, 0] == left) & (pairs[:, 2] == right)]
        yield Units(((names[left], chosen[:, 1:2]), (names[right], chosen[:, 3:])))


def _partners(groups: Lists) -> tuple[NDArray, NDArray]:
    """All pairs within a small group. In a large one, each member has its neighbour and two farther off."""
    owners, positions = spread(groups.sizes)
    sizes, first, second = groups.sizes[owners], [], []
    far = (1, np.cbrt(sizes) + 1, np.cbrt(sizes) ** 2 / 2 + 2)
    for near, distance in enumerate(far, 1):
        shift = np.where(sizes <= LARGEST_COMPLETE, near, distance).astype(int)
        wanted = (2 * shift < sizes) | ((2 * shift == sizes) & (positions < shift))
        first.append(groups.items[wanted])
        second.append(groups.items[(groups.starts[owners] + (positions + shift) % sizes)[wanted]])
    return np.concatenate(first), np.concatenate(second)
