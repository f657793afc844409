"""Recognises the units whose full conditional is a known distribution. Whatever is not proved to be, is not."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.conjugate_pairs import (
    BETA_TERMS,
    DIRICHLET_TERMS,
    GAMMA_TERMS,
    NORMAL_SPREADS,
    OF_LOGARITHM,
    WISHART_TERMS,
)
from posterity.analysis.graph.blankets import Reach, Units
from posterity.analysis.graph.dependencies import Graph
from posterity.analysis.graph.expressions import all_indices, call
from posterity.analysis.graph.forms import Form, Forms, exclusive
from posterity.analysis.graph.sites import Confined
from posterity.ir.lists import distinct
from posterity.ir.nodes import Assign, Expression, Factor, Index, Literal, Name, Slice
from posterity.ir.traversal import keeps_axis
from posterity.maths.distributions import DISTRIBUTIONS

# Under a flat prior, this many normal terms make the conditional of their spread proper, whatever its power.
FEWEST_SPREAD_TERMS = 3


@dataclass(frozen=True, eq=False)
class Occurrence:
    """A slot of a factor that depends on the unit. `slots` are the factor's value and then its arguments."""

    reach: Reach
    family: str
    slots: tuple[Expression, ...]
    slot: int
    form: Form

    @property
    def key(self) -> tuple[str, int]:
        return self.family, self.slot

    @property
    def expression(self) -> Expression:
        return self.slots[self.slot]


@dataclass(frozen=True)
class Conjugacy:
    """For the gamma family, it is the unit to the `power` that has a gamma distribution."""

    family: str
    forms: Forms
    factors: list[list[Occurrence]]
    power: float = 1.0


@dataclass(frozen=True)
class Support:
    """What is known before the run of the units' constraint. An end that moves counts as infinite."""

    kind: str | None
    low: NDArray
    high: NDArray


def conjugacy(graph: Graph, units: Units, blanket: list[Reach], support: Support) -> Conjugacy | None:
    """A draw from it must still pass the blanket's `Confined` sites, which are left out of it."""
    if not all(isinstance(reach.site.statement, Assign | Factor | Confined) for reach in blanket):
        return None
    forms, factors = Forms(graph, units, blanket), []
    for reach in blanket:
        if isinstance(reach.site.statement, Factor):
            if (found := _occurrences(graph, forms, reach, support)) is None:
                return None
            factors += [found] if found else []
    if support.kind == "simplex":
        return _dirichlet(graph, forms, factors)
    if support.kind == "cov_matrix":
        return _wishart(graph, forms, factors)
    if support.kind is not None:
        return None
    if normal := _normal(forms, factors, support):
        return normal
    if units.width > 1 or not all(exclusive([each.form for each in factor]) for factor in factors):
        return None
    return _gamma(forms, factors, support) or _beta(forms, factors, support)


def _occurrences(graph: Graph, forms: Forms, reach: Reach, support: Support) -> list[Occurrence] | None:
    """None if the factor rules conjugacy out, and an empty list if it is flat over the unit's support."""
    value, law = reach.site.statement.value, reach.site.statement.law
    if not isinstance(law.family, str):
        return None
    row, family, slots = DISTRIBUTIONS[law.family], law.family, (value, *law.arguments)
    ranks = (row.rank, *(parameter.rank for parameter in row.parameters))
    if any(slot.type.rank != rank for slot, rank in zip(slots, ranks, strict=False)):
        return None
    found = {slot: form for slot, each in enumerate(slots) if (form := forms.of(each, reach))}
    limits = [(law.lower, law.upper)] if law.lower or law.upper else []
    for lower, upper in limits + ([law.arguments] if family == "uniform" else []):
        # The mass inside the limits must not move with the unit, and the unit must not be able to cross them.
        if list(found) != [0] or not (
            found[0].itself and found[0].sure and _within(graph, reach, support, lower, upper)
        ):
            return None
    if family == "uniform":
        return []
    if family in OF_LOGARITHM and 0 not in found:
        family, slots = OF_LOGARITHM[family], (call("log", call("multiply", Literal(1.0), value)), *slots[1:])
    return [Occurrence(reach, family, slots, slot, form) for slot, form in found.items()]


def _within(graph: Graph, reach: Reach, support: Support, lower: Expression | None, upper: Expression | None) -> bool:
    rounds, units = reach.site.rounds.take(reach.rounds), 0 if reach.starts is None else reach.lists.owners
    for limit, bound, sign in ((lower, support.low, 1), (upper, support.high, -1)):
        if limit is not None:
            values = graph.fixed.attempt(limit, rounds)
            if values is None or not (sign * bound[units] >= sign * values).all():
                return False
    return True


def _counts(forms: Forms, occurrences: list[Occurrence]) -> NDArray:
    """For each unit, the rounds in which these occur."""
    counts = np.zeros(forms.units.count, np.int64)
    for each in occurrences:
        reach = each.reach
        if reach.exact:
            units = np.zeros(len(reach.rounds), np.int64) if reach.starts is None else reach.lists.owners
            counts += np.bincount(units[each.form.hits], minlength=len(counts))
    return counts


def _priors(forms: Forms, occurrences: list[Occurrence]) -> NDArray:
    """For each unit, the factors that certainly have it, and it alone, on their left side."""
    return _counts(forms, [each for each in occurrences if each.slot == 0 and _is_own(forms, each, exactly=True)])


def _is_own(forms: Forms, occurrence: Occurrence, exactly: bool = False) -> bool:
    """Whether the slot is a plain part of the variable that holds the units."""
    place, reach = occurrence.expression, occurrence.reach
    if (
        place not in reach.hits
        or not occurrence.form.itself
        or (isinstance(place, Index) and not isinstance(place.base, Name))
    ):
        return False
    read = reach.site.reads[place]
    return read.name not in forms.computed and (read.exact or not exactly)


def _normal(forms: Forms, factors: list[list[Occurrence]], support: Support) -> Conjugacy | None:
    occurrences = [each for factor in factors for each in factor]
    if not occurrences or not all(
        each.family in NORMAL_SPREADS and each.slot < 2 and each.form.linear for each in occurrences
    ):
        return None
    # Between two bounds a flat prior is proper, and the conditional is flat whenever no other term is in force.
    if not (np.isinf(support.low) | np.isinf(support.high) | (_priors(forms, occurrences) > 0)).all():
        return None
    return Conjugacy("normal", forms, factors)


def _gamma(forms: Forms, factors: list[list[Occurrence]], support: Support) -> Conjugacy | None:
    occurrences = [each for factor in factors for each in factor]
    if not all(each.key in GAMMA_TERMS and each.form.power for each in occurrences):
        return None
    powers = {(each.form.power or 0) / GAMMA_TERMS[each.key].power for each in occurrences}
    if len(powers) != 1:
        return None
    spreads = _counts(forms, [each for each in occurrences if each.key == ("normal", 2) and each.form.sure])
    (power,), priors = powers, _priors(forms, occurrences)
    flat = (priors == 0) & (support.low >= 0) & (spreads >= FEWEST_SPREAD_TERMS) & (abs(power) >= 1)
    # Two priors on one value need not make a proper distribution.
    return Conjugacy("gamma", forms, factors, power) if ((priors == 1) | flat).all() else None


def _beta(forms: Forms, factors: list[list[Occurrence]], support: Support) -> Conjugacy | None:
    occurrences = [each for factor in factors for each in factor]
    if not all(each.key in BETA_TERMS and each.form.itself for each in occurrences):
        return None
    priors = _priors(forms, occurrences)
    fits = (priors == 1) | ((priors == 0) & (support.low >= 0) & (support.high <= 1))
    return Conjugacy("beta", forms, factors) if fits.all() else None


def _dirichlet(graph: Graph, forms: Forms, factors: list[list[Occurrence]]) -> Conjugacy | None:
    if all(
        len(factor) == 1 and factor[0].key in DIRICHLET_TERMS and _is_whole(graph, forms, factor[0])
        for factor in factors
    ):
        return Conjugacy("dirichlet", forms, factors) if (_priors(forms, sum(factors, [])) <= 1).all() else None
    return None


def _wishart(graph: Graph, forms: Forms, factors: list[list[Occurrence]]) -> Conjugacy | None:
    occurrences = sum(factors, [])
    if len(occurrences) > len(factors) or not all(_is_whole(graph, forms, each) for each in occurrences):
        return None
    for prior, term in WISHART_TERMS.items():
        if {each.key for each in occurrences} <= {(prior, 0), term} and (_priors(forms, occurrences) == 1).all():
            return Conjugacy(prior, forms, factors)
    return None


def _is_whole(graph: Graph, forms: Forms, occurrence: Occurrence) -> bool:
    """Whether the slot, whenever it has any of a unit, is all of that unit. A vector may have zeros besides."""
    if not _is_own(forms, occurrence):
        return False
    place, site = occurrence.expression, occurrence.reach.site
    assert isinstance(place, Name | Index)
    read, width = site.reads[place], forms.units.width
    shape, lengths = graph.fixed.shapes[read.name], np.ones(site.rounds.count, np.int64)
    coordinates = list(np.unravel_index(read.members.items, shape))
    for axis, index in reversed(list(enumerate(all_indices(place)))):
        if keeps_axis(index):
            length = graph.fixed.attempt(graph.fixed.length(index, Literal(shape[axis])), site.rounds)
            if length is None or not isinstance(index, Slice):
                return False
            lengths = lengths * length
            del coordinates[axis]
    # A line is what the slot comes to, once each of its other indices has a value.
    first, lines = distinct([read.members.owners, *coordinates], len(read.members.items))
    expected = np.zeros(len(read.members), np.int64)
    expected[read.groups] = lengths
    units = forms.codes(read.name)[read.members.items] // width
    unit_of_line = np.full(len(first), -1)
    np.maximum.at(unit_of_line, lines, units)
    own = np.bincount(lines, units == unit_of_line[lines])
    zeros = np.bincount(lines, graph.constants(read.name)[read.members.items] == 0) if place.type.rank == 1 else 0
    sizes = np.bincount(lines)
    whole = (own == width) & (own + zeros == sizes) & (sizes == expected[read.members.owners[first]])
    return bool((whole | (unit_of_line < 0)).all())
