"""Decides which update each held unknown gets, which are drawn together, and in what order."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.graph.blankets import Blankets, Reach, Units
from posterity.analysis.graph.conditionals import Conjugacy, Support, conjugacy
from posterity.analysis.graph.dependencies import Graph, unknown_elements, unknown_name
from posterity.analysis.graph.sites import Site, is_elementwise
from posterity.analysis.graph.summable import fixed_bounds, is_discrete, is_held
from posterity.compiler.gibbs.couples import Members, couples, equations, fixed_totals, is_of
from posterity.ir.nodes import Constraint, Factor

# A count with more values than this is slice sampled. Unordered categories are enumerated up to the second limit.
MOST_ENUMERATED_COUNTS = 16
MOST_ENUMERATED = 100_000
MOST_ENUMERATED_TOGETHER = 400
COUNTS = ("binomial", "poisson", "hypergeometric", "multinomial")

# An array with no more elements than this may have different updates for different elements.
MOST_SEPARATED = 8
# A joint normal draw costs the square of its width for each term.
WIDEST_BLOCK = 24
WIDEST_VECTOR = 400


@dataclass(frozen=True, eq=False)
class Update:
    """`method` is "conjugate", "enumeration", "slice" or "exchange".

    If the units have a constraint, `site` is their `Unknown`, and its round `rows[u]` is unit `u`.
    """

    method: str
    units: Units
    blanket: list[Reach]
    support: Support
    site: Site | None = None
    rows: NDArray | None = None
    conjugacy: Conjugacy | None = None

    @property
    def constraint(self) -> Constraint | None:
        constraint = self.site and self.site.statement.constraint
        return constraint if constraint and constraint.kind != "affine" else None

    @property
    def changed(self) -> set[str]:
        """The variables that it writes to."""
        return {written.name for reach in self.blanket for written in reach.site.writes.values()} | {*self.units.names}

    @property
    def description(self) -> str:
        if self.conjugacy is None:
            return self.method
        family = {"dirichlet": "Dirichlet", "wishart": "Wishart", "inv_wishart": "inverse Wishart"}
        name = family.get(self.conjugacy.family, self.conjugacy.family)
        return f"conjugate {'multivariate ' if name == 'normal' and self.units.width > 1 else ''}{name}"

    @property
    def is_normal(self) -> bool:
        return self.conjugacy is not None and self.conjugacy.family == "normal"


def plan_updates(graph: Graph) -> list[Update]:
    """Children go before their parents and locations before scales, which brings a far start in quickly."""
    planner = _Planner(graph)
    updates = [update for site in reversed(graph.unknowns) if is_held(site) for update in planner.updates(site)]
    updates = planner.blocked(updates)
    return sorted(updates, key=lambda update: not update.is_normal) + list(planner.coupled(updates))


class _Planner:
    def __init__(self, graph: Graph):
        self.graph, self.blankets = graph, Blankets(graph)

    def updates(self, site: Site) -> list[Update]:
        rows = np.arange(site.rounds.count)
        if not unknown_elements(site).size:
            return []
        whole = self._update(site, rows)
        if whole.method != "slice" or is_discrete(site) or not 1 < len(rows) <= MOST_SEPARATED:
            return [whole]
        apart = [self._update(site, rows[row : row + 1]) for row in rows]
        if not (conjugate := [update for update in apart if update.conjugacy]):
            return [whole]
        rest = np.array([row for row in rows if not apart[row].conjugacy], np.int64)
        return conjugate + ([self._update(site, rest)] if len(rest) else [])

    def _update(self, site: Site, rows: NDArray) -> Update:
        units = Units(((unknown_name(site), unknown_elements(site)[rows]),))
        constraint, blanket = site.statement.constraint, self.blankets.of(units)
        low, high = fixed_bounds(self.graph, site)
        support = Support(None if is_elementwise(constraint) else constraint.kind, low[rows], high[rows])
        update = Update("slice", units, blanket, support, site, rows)
        if is_discrete(site):
            most = MOST_ENUMERATED_COUNTS if _drawn_from(blanket, COUNTS) else MOST_ENUMERATED
            return replace(update, method="enumeration") if (support.high - support.low).max() < most else update
        found = conjugacy(self.graph, units, blanket, support)
        return replace(update, method="conjugate", conjugacy=found) if found else update

    def _jointly_normal(self, units: Units) -> Update | None:
        support = Support(None, np.full(units.count, -np.inf), np.full(units.count, np.inf))
        blanket = self.blankets.of(units)
        found = conjugacy(self.graph, units, blanket, support)
        return Update("conjugate", units, blanket, support, conjugacy=found) if found else None

    def blocked(self, updates: list[Update]) -> list[Update]:
        """Normal unknowns that meet in the very same terms are drawn together, since they tend to be correlated."""
        result: list[Update] = []
        for update in updates:
            update = (_is_free_normal(update) and self._runs_joined(update)) or update
            for position, other in enumerate(result):
                if joint := self._side_by_side(other, update):
                    result[position] = joint
                    break
            else:
                result.append(update)
        return result

    def _runs_joined(self, update: Update) -> Update | None:
        """Neighbouring elements of one array: the coefficients of a regression, or a multivariate normal's value."""
        ((name, elements),), count = update.units.parts, update.units.count
        widths = {_run_length(reach, count): reach for reach in _certain_factors(update)} if count > 1 else {}
        for width, reach in sorted(widths.items(), reverse=True):
            widest = WIDEST_VECTOR if reach.site.statement.value.type.rank else WIDEST_BLOCK
            if 1 < width <= widest and (joint := self._jointly_normal(Units(((name, elements.reshape(-1, width)),)))):
                return joint
        return None

    def _side_by_side(self, first: Update, second: Update) -> Update | None:
        if not (_is_free_normal(first) and _is_free_normal(second)):
            return None
        if first.units.count != second.units.count or first.units.width + second.units.width > WIDEST_BLOCK:
            return None
        theirs = {reach.site: reach for reach in _certain_factors(second)}
        for reach in _certain_factors(first):
            other = theirs.get(reach.site)
            if other and _same_rounds(reach, other) and reach.site.statement.value not in (*reach.hits, *other.hits):
                return self._jointly_normal(Units(first.units.parts + second.units.parts))
        return None

    def coupled(self, updates: list[Update]) -> Iterator[Update]:
        """Moves of two discrete unknowns at once."""
        bounds: dict[str, NDArray] = {}
        for site in filter(is_discrete, self.graph.unknowns):
            ends = bounds.setdefault(unknown_name(site), np.stack([self.graph.blank(unknown_name(site), np.nan)] * 2))
            ends[:, unknown_elements(site)[:, 0]] = fixed_bounds(self.graph, site)
        finite = [(each.units, each.blanket) for each in updates if each.method == "enumeration"]
        for method, found in (("exchange", fixed_totals(self.graph)), ("enumeration", equations(finite))):
            for members in found:
                for units in couples([_unknown_ones(each, bounds) for each in members if each.name in bounds]):
                    low, high = np.stack([bounds[name][:, elements] for name, elements in units.columns()], 2)
                    if method == "exchange" or (high - low + 1).prod(axis=1).max() <= MOST_ENUMERATED_TOGETHER:
                        yield Update(method, units, self.blankets.of(units), Support(None, low, high))


def _unknown_ones(members: Members, bounds: dict[str, NDArray]) -> Members:
    kept = ~np.isnan(bounds[members.name][0, members.elements])
    return Members(members.name, members.groups[kept], members.elements[kept])


def _drawn_from(blanket: list[Reach], families: tuple[str, ...]) -> bool:
    return any(is_of(reach.site.statement, families) and reach.site.statement.value in reach.hits for reach in blanket)


def _is_free_normal(update: Update) -> bool:
    return update.is_normal and (update.constraint is None or not any(update.constraint.arguments))


def _certain_factors(update: Update) -> list[Reach]:
    """The factors that meet the units whatever the other unknowns are. A mixture's components are not among them."""
    if not all(reach.site.reads[place].exact for reach in update.blanket if reach.site.writes for place in reach.hits):
        return []
    factors = (reach for reach in update.blanket if isinstance(reach.site.statement, Factor))
    return [reach for reach in factors if all(reach.site.reads[place].exact for place in reach.hits)]


def _run_length(reach: Reach, count: int) -> int:
    """How many units in a row have the same rounds, if that is so throughout; otherwise 1."""
    if reach.starts is None:
        return count
    first = reach.lists.classes()
    length = int(np.count_nonzero(first == 0))
    in_runs = not count % length and np.array_equal(first, np.arange(count) // length * length)
    return length if in_runs and reach.lists.sizes.all() else 1


def _same_rounds(first: Reach, second: Reach) -> bool:
    if first.starts is None or second.starts is None:
        return first.starts is second.starts and np.array_equal(first.rounds, second.rounds)
    return np.array_equal(first.starts, second.starts) and np.array_equal(first.rounds, second.rounds)
