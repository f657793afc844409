"""Observations that an unknown must stay beyond become its bounds, so that the sampler meets no wall.

With `y ~ uniform(0, top)`, the density of `top` is highest at the largest `y` and 0 just below it.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.graph.expressions import Unresolved
from posterity.compiler.passes.pairing import Pairing, Placed, exchanged, name_of, reads_target, tighter, with_tables
from posterity.ir import nodes as ir
from posterity.ir.traversal import root
from posterity.languages.definition import Translation
from posterity.maths.distributions import DISTRIBUTIONS

LOWER, UPPER = 0, 1


def confine(translation: Translation) -> Translation:
    if reads_target(translation.program):  # Which includes the Jacobian of the bounds.
        return translation
    pairing = Pairing(translation)
    reals = {name_of(each.statement.place) for each in pairing.unknowns if each.statement.place.type.element == "real"}
    limits: dict[tuple[str, int], NDArray] = {}
    for factor in pairing.factors:
        for side, end in _ends(factor.statement.law):
            if name_of(end) in reals and not end.type.rank and name_of(factor.statement.value) in pairing.data_names:
                try:
                    _tighten(limits, side, end, factor, pairing)
                except Unresolved:
                    continue
    tables = {f"{name}:{'lower' if side == LOWER else 'upper'}": values for (name, side), values in limits.items()}
    changes: dict[Placed, ir.Body] = {}
    for each in pairing.unknowns:
        unknown, constraint = each.statement, each.statement.constraint or ir.Constraint("bounds", (None, None))
        name = name_of(unknown.place)
        if constraint.kind == "bounds" and ((name, LOWER) in limits or (name, UPPER) in limits):
            lower, upper = (_part(f"{name}:{side}", tables, unknown.place) for side in ("lower", "upper"))
            ends = (
                tighter("fmax", constraint.arguments[LOWER], lower),
                tighter("fmin", constraint.arguments[UPPER], upper),
            )
            changes[each] = (replace(unknown, constraint=replace(constraint, arguments=ends)),)
    if not changes:
        return translation
    definitions = exchanged(translation.program.definitions, changes)
    return with_tables(translation, replace(translation.program, definitions=definitions), tables)


def _ends(law: ir.Law) -> Iterator[tuple[int, ir.Expression]]:
    """The ends of a law's range. An observation bounds an upper end from below, and a lower one from above."""
    if isinstance(law.family, str) and not DISTRIBUTIONS[law.family].discrete:
        for lower, upper in (DISTRIBUTIONS[law.family].support.bounds(law.arguments), (law.lower, law.upper)):
            yield from ((side, end) for side, end in ((UPPER, lower), (LOWER, upper)) if end)


def _tighten(
    limits: dict[tuple[str, int], NDArray], side: int, end: ir.Expression, factor: Placed, pairing: Pairing
) -> None:
    rounds, variable = pairing.rounds(factor.loops), root(end)
    assert variable
    elements, values = pairing.elements(end, rounds), rounds.each(pairing.fixed.value(factor.statement.value, rounds))
    if not values.size:
        return
    tightest, loosest = (np.fmax, -np.inf) if side == LOWER else (np.fmin, np.inf)
    limit = limits.setdefault((variable.name, side), np.full(pairing.shape(variable), loosest))
    tightest.at(limit.reshape(-1), elements, tightest.reduce(values.reshape(rounds.count, -1), axis=1))


def _part(name: str, tables: dict[str, NDArray], place: ir.Name | ir.Index) -> ir.Expression | None:
    if name not in tables:
        return None
    if isinstance(place, ir.Index):
        return replace(place, base=_part(name, tables, place.base))  # type: ignore[arg-type]
    return replace(place, name=name)
