"""Which elements of a variable a place may stand for, in each round."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.graph.expressions import Unresolved, all_indices, counter, member
from posterity.analysis.graph.rounds import Fixed, Rounds
from posterity.ir.lists import Lists, distinct, starts_of
from posterity.ir.nodes import Index, Literal, Name, Slice
from posterity.ir.traversal import keeps_axis, mentioned_names, root

# Past this many table entries for each round and element (and a million besides), a read counts as one of the whole.
ENTRIES_EACH = 32
SPARE_ENTRIES = 1_000_000


@dataclass(frozen=True, eq=False)
class Footprint:
    """Rounds that take the same elements share a group, so `mean(x[])` in a loop over `x` needs linear memory.

    Elements are numbered from 0, last index fastest. If not `exact`, a round takes only some of its group's.
    """

    name: str
    size: int
    groups: NDArray
    members: Lists
    exact: bool

    @cached_property
    def groups_of_elements(self) -> Lists:
        return Lists.grouped(self.members.items, self.members.owners, self.size)

    @cached_property
    def rounds_of_groups(self) -> Lists:
        return Lists.grouped(self.groups, np.arange(len(self.groups)), len(self.members))

    def edges(self, rounds: NDArray | None = None) -> tuple[NDArray, NDArray]:
        """The elements of some rounds, each after the position of its round among them."""
        return self.members.joined(self.groups if rounds is None else self.groups[rounds])

    def elements(self) -> NDArray:
        """A row for each round. They must all take equally many."""
        return self.edges()[1].reshape(len(self.groups), -1)

    def meets(self, marked: NDArray) -> NDArray:
        """Whether each round takes any marked element."""
        running = starts_of(marked[self.members.items])
        return (np.diff(running[self.members.starts]) > 0)[self.groups]

    def taken_by(self, rounds: NDArray) -> NDArray:
        """The elements that the rounds take, given as numbers or as a mask. Some may come more than once."""
        wanted = np.zeros(len(self.members), bool)
        wanted[self.groups[rounds]] = True
        return self.members.items[np.repeat(wanted, self.members.sizes)]


def footprint(place: Any, rounds: Rounds, fixed: Fixed) -> Footprint:
    """An index that the data do not settle may be any in its dimension."""
    variable = root(place)
    assert variable
    shape, exact = fixed.shapes[variable.name], True
    while isinstance(place, Index) and not isinstance(place.base, Name):
        place, exact = place.base, False
    indices, keys = [], []
    for index in all_indices(place):
        try:
            keys += _keys(index, rounds, fixed)
        except Unresolved:
            index, exact = Slice(), False
        indices.append(index)
    size = math.prod(shape)
    if keys and not any(map(keeps_axis, indices)):
        first, groups = np.arange(rounds.count), np.arange(rounds.count)
        if all(len(key) == 1 for key in keys):
            first, groups = first[:1], np.zeros_like(groups)
    else:
        first, groups = distinct(keys, rounds.count)
    try:
        budget = SPARE_ENTRIES + ENTRIES_EACH * (rounds.count + size)
        members = _members(indices, shape, rounds.take(first), fixed, budget)
    except Unresolved:
        groups, members, exact = np.zeros_like(groups), Lists(np.array([0, size]), np.arange(size)), False
    return Footprint(variable.name, size, groups, members, exact)


def _keys(index: Any, rounds: Rounds, fixed: Fixed) -> list[NDArray]:
    """Columns such that rounds which agree in them take the same indices."""
    if isinstance(index, Slice):
        return [fixed.value(end, rounds) for end in (index.low, index.high) if end]
    if not keeps_axis(index):
        return [fixed.value(index, rounds)]
    fixed.value(fixed.shape(index)[0], rounds)
    fixed.value(member(index, Literal(1)), rounds)
    return [rounds.counters[name] for name in sorted(mentioned_names(index)) if name in rounds.counters]


def _members(indices: list, shape: tuple[int, ...], rounds: Rounds, fixed: Fixed, budget: int) -> Lists:
    count = rounds.count
    groups, elements = np.arange(count), np.zeros(count, np.int64)
    if 0 in shape:
        return Lists(np.zeros(count + 1, np.int64), elements[:0])
    for index, size in zip(indices, shape, strict=True):
        if keeps_axis(index):
            lengths = fixed.value(fixed.length(index, Literal(size)), rounds)
            if rounds.each(lengths).sum(dtype=float) > budget:
                raise Unresolved
            rounds, outer = rounds.nested("position:", np.ones(1, np.int64), lengths)
            groups, elements, index = groups[outer], elements[outer], member(index, counter("position:"))
        elements = elements * size + np.clip(fixed.value(index, rounds), 1, size) - 1
    return Lists(starts_of(np.bincount(groups, minlength=count)), elements)
