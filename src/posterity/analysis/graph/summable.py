"""Chooses the discrete unknowns to sum out: those with a finite support whose sum costs little enough."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.graph.dependencies import Graph, Marks, unknown_elements, unknown_name
from posterity.analysis.graph.elimination import Order, elimination_order
from posterity.analysis.graph.expressions import Unresolved
from posterity.analysis.graph.inlining import Inliner, Piece
from posterity.analysis.graph.sites import Site

# Work is counted in table entries. A set of linked unknowns may take this many for each of its factors and unknowns.
WORK_EACH = 256
# Sets that take more are still summed, cheapest first, within this much in all: about 0.1 ms a gradient.
SPARE_WORK = 50_000
MOST_WORK = 30_000_000
# Each update of a held unknown that shares a factor with summed ones has to compute the whole sum.
MOST_HELD_NEIGHBOURS = 4
FEWEST_HUB_FACTORS, LEAST_HUB_SHARE = 3, 0.25


def is_discrete(site: Site) -> bool:
    return site.statement.place.type.element == "int"


def is_held(site: Site) -> bool:
    return is_discrete(site) or site.statement.held


def fixed_bounds(graph: Graph, site: Site) -> tuple[NDArray, NDArray]:
    """Of a scalar unknown in each round. A bound that the data do not settle is infinite."""
    constraint = site.statement.constraint
    ends = constraint.arguments if constraint and constraint.kind == "bounds" else (None, None)
    low, high = (graph.fixed.attempt(end, site.rounds) if end else None for end in ends)
    return (
        site.rounds.each(np.array([-np.inf]) if low is None else low),
        site.rounds.each(np.array([np.inf]) if high is None else high),
    )


@dataclass
class Summation:
    """The summed unknowns are numbered site by site. `reached` has the rounds of other sites that depend on them."""

    graph: Graph
    summed: dict[Site, NDArray]  # Whether each round of an unknown's site is summed.
    numbers: dict[str, NDArray] = field(default_factory=dict)
    pieces: list[Piece] = field(default_factory=list)
    plain: list[Piece] = field(default_factory=list)  # Reached, but found to depend on no summed unknown.
    order: Order = field(init=False)

    def __post_init__(self) -> None:
        lows, sizes, count = [], [], 0
        for site, rounds in self.summed.items():
            low, high = (end[rounds].astype(np.int64) for end in fixed_bounds(self.graph, site))
            numbers = self.numbers.setdefault(unknown_name(site), self.graph.blank(unknown_name(site), -1))
            numbers[unknown_elements(site)[rounds, 0]] = count + np.arange(len(low))
            lows.append(low)
            sizes.append(high - low + 1)
            count += len(low)
        self.lows, self.sizes = np.concatenate(lows), np.concatenate(sizes)
        self.affected, self.reached = self.graph.downstream({name: own >= 0 for name, own in self.numbers.items()})
        self.inliner = Inliner(self.graph, self.numbers, self.affected)

    def refused(self, effort: float) -> NDArray:
        """The variables that must be left to Gibbs updates. If there are none, `pieces` and `order` are complete."""
        if (refused := self._inline(effort)).any():
            return refused
        self.order = elimination_order(self.sizes, [np.stack(piece.scope, 1) for piece in self.pieces], MOST_WORK)
        return (self._too_costly(effort) | self._beside_held())[self.order.component]

    def hubs(self) -> NDArray:
        """The variables that a large part of the model hangs on, such as a change point or the choice of a model."""
        scopes = [variables for piece in self.pieces for variables in piece.scope]
        factors = np.bincount(np.concatenate([np.zeros(0, np.int64), *scopes]), minlength=len(self.sizes))
        least = max(FEWEST_HUB_FACTORS, LEAST_HUB_SHARE * sum(piece.rounds.count for piece in self.pieces))
        return np.flatnonzero((factors >= least) & (self.sizes > 1))

    def _entries(self, piece: Piece) -> NDArray:
        return np.prod([self.sizes[variables] for variables in piece.scope], axis=0, dtype=float)

    def _inline(self, effort: float) -> NDArray:
        refused, failed = np.zeros(len(self.sizes), bool), {}
        for site, rounds in self.reached.items():
            if site.weighs:
                try:
                    for piece in self.inliner.pieces(site, np.flatnonzero(rounds)):
                        (self.pieces if piece.scope else self.plain).append(piece)
                except Unresolved:
                    failed[site] = rounds
        for name, marked in self.graph.upstream(failed)[0].items():
            if name in self.numbers:
                refused[self.numbers[name][marked & (self.numbers[name] >= 0)]] = True
        for piece in self.pieces:
            refused[np.stack(piece.scope, 1)[self._entries(piece) > min(SPARE_WORK * effort, MOST_WORK)]] = True
        return refused

    def _too_costly(self, effort: float) -> NDArray:
        component = self.order.component
        work, plain = np.bincount(component, self.order.cells), np.bincount(component)
        for piece in self.pieces:
            work += np.bincount(component[piece.scope[0]], self._entries(piece), len(work))
            plain += np.bincount(component[piece.scope[0]], minlength=len(work))
        by_work = np.argsort(work, kind="stable")
        work, heavy = work[by_work], (work > WORK_EACH * effort * plain)[by_work]
        refused = np.empty(len(work), bool)
        refused[by_work] = heavy & (np.cumsum(np.where(heavy, work, 0)) > SPARE_WORK * effort)
        refused[by_work] |= np.cumsum(np.where(refused[by_work], 0, work)) > MOST_WORK
        return refused

    def _beside_held(self) -> NDArray:
        refused = np.zeros(self.order.component.max() + 1, bool)
        held: Marks = {}
        for site in filter(is_held, self.graph.unknowns):
            rounds = ~self.summed[site] if site in self.summed else slice(None)
            self.graph.mark(held, unknown_name(site), unknown_elements(site)[rounds].ravel())
        if not held:
            return refused
        read = self.graph.upstream({site: rounds for site, rounds in self.reached.items() if site.weighs})[0]
        if sum(np.count_nonzero(held[name] & read[name]) for name in held if name in read) > MOST_HELD_NEIGHBOURS:
            beside = self.graph.downstream(held)[1]
            for piece in self.pieces:
                if piece.site in beside:
                    refused[self.order.component[piece.scope[0][beside[piece.site][piece.origin]]]] = True
        return refused


def choose_summation(graph: Graph, effort: float = 1) -> Summation | None:
    """`effort` multiplies the bounds on the work."""
    summed = {}
    for site in graph.unknowns:
        if is_discrete(site) and not site.statement.held:
            low, high = fixed_bounds(graph, site)
            summed[site] = (high >= low) & (high - low < MOST_WORK)
    while summed := {site: rounds for site, rounds in summed.items() if rounds.any()}:
        summation = Summation(graph, summed)
        refused = summation.refused(effort)
        if not refused.any():
            return summation
        for site, rounds in summed.items():
            rounds[rounds] = ~refused[summation.numbers[unknown_name(site)][unknown_elements(site)[rounds, 0]]]
    return None
