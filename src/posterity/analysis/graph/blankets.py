"""Markov blankets: for many units of unknown elements at once, the rounds of each site that a unit affects."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.graph.dependencies import MOST_RECURRENCE_STEPS, Graph, Marks, recurs
from posterity.analysis.graph.footprints import ENTRIES_EACH, SPARE_ENTRIES, Footprint
from posterity.analysis.graph.sites import Site
from posterity.ir.lists import Lists, sorted_set
from posterity.ir.nodes import Expression


@dataclass(frozen=True, eq=False)
class Units:
    """Sets of unknown elements that are each updated together. A part is a variable, and a row of it for each unit."""

    parts: tuple[tuple[str, NDArray], ...]

    @property
    def count(self) -> int:
        return len(self.parts[0][1])

    @property
    def width(self) -> int:
        return sum(elements.shape[1] for _, elements in self.parts)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in self.parts))

    def columns(self) -> list[tuple[str, NDArray]]:
        return [(name, column) for name, elements in self.parts for column in elements.T]

    def take(self, rows: NDArray) -> Units:
        return Units(tuple((name, elements[rows]) for name, elements in self.parts))


@dataclass(eq=False)
class Reach:
    """The rounds of one site that the units affect, in rising order: each unit's own, or else one list for all.

    `hits` has the reads that may take an affected element, and at which of those rounds. If `exact`, no round and no
    hit is listed in vain, apart from those of reads that are not exact themselves.
    """

    site: Site
    rounds: NDArray
    starts: NDArray | None
    hits: dict[Expression, NDArray]
    exact: bool

    @property
    def lists(self) -> Lists:
        assert self.starts is not None
        return Lists(self.starts, self.rounds)

    def visits(self, units: int) -> int:
        return len(self.rounds) * (units if self.starts is None else 1)


@dataclass
class _Affected:
    """Pairs of a unit and an element, and elements that count as affected by every unit."""

    count: int
    pairs: dict[str, list[tuple[NDArray, NDArray]]] = field(default_factory=dict)
    common: Marks = field(default_factory=dict)

    def holds(self, name: str) -> bool:
        return name in self.pairs or name in self.common


class Blankets:
    def __init__(self, graph: Graph):
        self.graph = graph
        weighing = {site: np.ones(site.rounds.count, bool) for site in graph.sites if site.weighs}
        used = graph.upstream(weighing)[1]
        self.sites = [site for site in graph.sites if site in used]  # The others only make outputs.

    def of(self, units: Units) -> list[Reach]:
        """In an order in which to compute them again."""
        affected = _Affected(units.count)
        for name, elements in units.parts:
            if units.count == 1:
                self.graph.mark(affected.common, name, elements[0])
            else:
                owners = np.repeat(np.arange(units.count), elements.shape[1])
                affected.pairs.setdefault(name, []).append((owners, elements.ravel()))
        reaches: list[Reach] = []
        exact = True
        for site in self.sites:
            if any(affected.holds(read.name) for read in site.reads.values()) and (
                reach := self._follow(site, affected)
            ):
                reach.exact &= exact
                exact &= reach.exact or not site.writes
                reaches.append(reach)
        return reaches

    def _follow(self, site: Site, affected: _Affected) -> Reach | None:
        reach = _reach(site, affected)
        for _ in range(MOST_RECURRENCE_STEPS):
            if reach is None:
                return None
            self._write(reach, affected)
            if not recurs(site):
                return reach
            before, reach = reach, _reach(site, affected)
            if reach and len(reach.rounds) == len(before.rounds) and (reach.starts is None) == (before.starts is None):
                return reach
        assert reach
        rounds = np.arange(reach.rounds.min(), site.rounds.count)
        reach = Reach(site, rounds, None, {read: np.ones(len(rounds), bool) for read in site.reads}, exact=False)
        self._write(reach, affected)
        return reach

    def _write(self, reach: Reach, affected: _Affected) -> None:
        for written in reach.site.writes.values():
            if reach.starts is None or _too_many(written.members.sizes_of(written.groups[reach.rounds]), written):
                self.graph.mark(affected.common, written.name, written.taken_by(reach.rounds))
                continue
            positions, elements = written.edges(reach.rounds)
            pairs = affected.pairs.setdefault(written.name, [])
            pairs.append((reach.lists.owners[positions], elements))
            if len(pairs) > 1:
                keys = sorted_set(np.concatenate([units * written.size + each for units, each in pairs]))
                pairs[:] = [np.divmod(keys, written.size)]


def _too_many(sizes: NDArray, place: Footprint) -> bool:
    return sizes.sum(dtype=float) > SPARE_ENTRIES + ENTRIES_EACH * (len(place.groups) + place.size)


def _reach(site: Site, affected: _Affected) -> Reach | None:
    reads = {place: read for place, read in site.reads.items() if affected.holds(read.name)}
    count = site.rounds.count
    found: dict[Expression, Any] = {}
    for place, read in reads.items():
        if (keys := _pairs(read, affected)) is None:
            break
        if len(keys):
            found[place] = keys
    else:
        if not found:
            return None
        keys = sorted_set(np.concatenate(list(found.values())))
        hits = {place: np.zeros(len(keys), bool) for place in found}
        for place, own in found.items():
            hits[place][np.searchsorted(keys, own)] = True
        units, rounds = np.divmod(keys, count)
        return Reach(site, rounds, np.searchsorted(units, np.arange(affected.count + 1)), hits, exact=True)
    met = {place: mask for place, read in reads.items() if (mask := read.meets(_marks(read, affected))).any()}
    if not met:
        return None
    rounds = np.flatnonzero(np.logical_or.reduce(list(met.values())))
    return Reach(site, rounds, None, {place: mask[rounds] for place, mask in met.items()}, affected.count == 1)


def _marks(read: Footprint, affected: _Affected) -> NDArray:
    marks = affected.common[read.name].copy() if read.name in affected.common else np.zeros(read.size, bool)
    for _, elements in affected.pairs.get(read.name, ()):
        marks[elements] = True
    return marks


def _pairs(read: Footprint, affected: _Affected) -> NDArray | None:
    """Each unit times the number of rounds, plus a round in which the read meets it. None if one list must do."""
    if read.name in affected.common and read.meets(affected.common[read.name]).any():
        return None
    keys = [np.zeros(0, np.int64)]
    for units, elements in affected.pairs.get(read.name, ()):
        if _too_many(read.groups_of_elements.sizes_of(elements), read):
            return None
        positions, groups = read.groups_of_elements.joined(elements)
        units, groups = np.divmod(sorted_set(units[positions] * len(read.members) + groups), len(read.members))
        sizes = read.rounds_of_groups.sizes_of(groups)
        # When every unit meets every round, a table of pairs would say no more than one list.
        if _too_many(sizes, read) or (len(read.members) == 1 and len(units) == affected.count):
            return None
        positions, rounds = read.rounds_of_groups.joined(groups)
        keys.append(units[positions] * len(read.groups) + rounds)
    return np.concatenate(keys)
