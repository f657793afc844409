"""A latent value known only to lie in an interval is integrated out, leaving the mass of that interval.

The interval is an observed `interval` factor (BUGS's `dinterval`), or the unknown's own bounds, as Stan's users write
it. The value is drawn back from its truncated distribution. One that something else reads cannot be integrated out;
its interval becomes its bounds, so that the sampler meets no wall.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from posterity.analysis.graph.expressions import Unresolved, call, element, plus, substituted
from posterity.compiler.passes.pairing import (
    Pair,
    Pairing,
    Placed,
    drawn,
    exchanged,
    log_mass,
    name_of,
    nested,
    one_at_a_time,
    tighter,
    without_starts,
)
from posterity.ir import nodes as ir
from posterity.ir.traversal import mentioned_names
from posterity.languages.definition import Translation

End = ir.Expression | None


def censor(translation: Translation) -> Translation:
    pairing = Pairing(translation)
    indicators = [factor for factor in pairing.factors if factor.statement.law.family == "interval"]
    if not indicators and not any(pairing.mentions[name] == 2 for name in pairing.variables):
        return translation
    changes: dict[Placed, ir.Body] = {}
    draws: list[ir.Statement] = []
    gone = set()
    for name, pairs in pairing.pairs_by_name().items():
        observed = {pair: found for pair in pairs if (found := _observed_interval(pair, indicators, pairing))}
        alone = pairing.mentions[name] == 2 * len(pairs) + len(observed)
        for pair in pairs:
            indicator, lower, upper = observed.get(pair, (None, None, None))
            order = _order_of_cuts(indicator, pair, pairing) if indicator else None
            if alone and (parts := _integrated(pair, lower, upper, order, pairing)):
                changes[pair.unknown], changes[pair.factor] = (), parts[0]
                draws += parts[1]
                gone.add(name)
            elif bounded := indicator and not order and _bounded(pair, lower, upper, pairing):
                changes[pair.unknown] = (bounded,)
            else:
                continue
            if indicator:
                changes[indicator] = ()
    if not changes:
        return translation
    program = translation.program
    definitions, model = exchanged(program.definitions, changes), exchanged(program.model, changes)
    program = replace(program, definitions=definitions, model=model, generated=(*draws, *program.generated))
    return without_starts(translation, program, gone)


def _observed_interval(pair: Pair, indicators: list[Placed], pairing: Pairing) -> tuple[Placed, End, End] | None:
    """The factor that puts each of a pair's values above one end and not above another, with those ends."""
    for indicator in indicators:
        names = indicator.renaming_to(pair.factor)
        if names is None or pair.place.type.rank or not pairing.is_portable(indicator.statement, indicator.loops):
            continue
        code, value, cuts = substituted((indicator.statement.value, *indicator.statement.law.arguments), names)
        if value != pair.place or cuts.type.rank != 1 or name_of(code) not in {"", *pairing.data_names}:
            continue
        try:
            rounds = pairing.rounds(pair.factor.loops)
            codes, counts = (pairing.fixed.value(x, rounds) for x in (code, _length(cuts, pairing)))
        except Unresolved:
            continue
        if codes.size and np.all((codes >= 0) & (codes <= counts)):
            code = ir.Literal(int(codes[0])) if np.all(codes == codes[0]) else code
            count = _length(cuts, pairing)
            lower = _cut(cuts, code, call("greater", code, ir.Literal(0)), codes > 0, -math.inf)
            upper = _cut(cuts, plus(code, 1), call("less", code, count), codes < counts, math.inf)
            return indicator, lower, upper
    return None


def _order_of_cuts(indicator: Placed, pair: Pair, pairing: Pairing) -> ir.Expression | None:
    """A log density of 0 that rejects cuts which do not rise, as the indicator did, if they may fail to."""
    law = substituted(indicator.statement.law, indicator.renaming_to(pair.factor) or {})
    cuts = law.arguments[1]
    if pairing.is_fixed(cuts) or _length(cuts, pairing) == ir.Literal(1):
        return None
    return ir.Density(ir.Literal(0), replace(law, arguments=(ir.Literal(-math.inf), cuts)), span=law.span)


def _length(cuts: ir.Expression, pairing: Pairing) -> ir.Expression:
    if isinstance(cuts, ir.Call) and cuts.function == "concatenate" and not any(x.type.rank for x in cuts.arguments):  # type: ignore[union-attr]
        return ir.Literal(len(cuts.arguments))
    if isinstance(cuts, ir.Name | ir.Index) and name_of(cuts) in pairing.variables:
        return ir.Literal(pairing.shape(cuts)[0])
    return pairing.fixed.shape(cuts)[0]


def _cut(cuts: ir.Expression, position: ir.Expression, exists: ir.Expression, existing: Any, beyond: float) -> End:
    if not existing.any():
        return None
    try:
        cut = element(cuts, (position,))
    except Unresolved:
        cut = ir.Index(cuts, (position,), ir.Type(cuts.type.element), span=cuts.span)
    return cut if existing.all() else ir.Conditional(exists, cut, ir.Literal(beyond), ir.REAL, span=cuts.span)


def _integrated(
    pair: Pair, lower: End, upper: End, order: ir.Expression | None, pairing: Pairing
) -> tuple[ir.Body, ir.Body] | None:
    """What takes the factor's place, and the draws."""
    row, constraint = pair.row, pair.constraint
    if not row.log_tails or not row.draw or (constraint and constraint.kind != "bounds"):
        return None
    if row.discrete != (pair.place.type.element == "int") or (row.discrete and not (lower or upper)):
        return None
    try:
        loops, place, law, bounds = one_at_a_time(pair, pairing)
    except Unresolved:
        return None
    # The law itself keeps to its support and its truncation.
    implied = zip(bounds or (None, None), row.support.bounds(law.arguments), (law.lower, law.upper), strict=True)
    least, most = (None if bound in (end, limit) else bound for bound, end, limit in implied)
    lower = tighter("fmax", lower, least and (plus(least, -1) if row.discrete else least))
    upper = tighter("fmin", upper, most)
    if not (lower or upper):
        return None
    first = call("add", call("floor", lower), ir.Literal(1)) if lower and row.discrete else lower
    within = replace(law, lower=tighter("fmax", first, law.lower), upper=tighter("fmin", upper, law.upper))
    mass = log_mass(law, lower, upper)
    term = ir.Term(call("add", mass, order) if order else mass, span=law.span)
    return nested(loops[len(pair.factor.loops) :], (term,)), drawn(loops, place, within)


def _bounded(pair: Pair, lower: End, upper: End, pairing: Pairing) -> ir.Unknown | None:
    unknown, names = pair.unknown.statement, pair.factor.renaming_to(pair.unknown)
    read = mentioned_names((lower, upper)) - {loop.counter for loop in pair.factor.loops}
    if names is None or pair.place.type.element != "real" or not read <= pairing.data_names:
        return None
    if unknown.constraint and unknown.constraint.kind != "bounds":
        return None
    least, most = unknown.constraint.arguments if unknown.constraint else (None, None)
    lower, upper = (end and substituted(end, names) for end in (lower, upper))
    ends = (tighter("fmax", lower, least), tighter("fmin", upper, most))
    return replace(unknown, constraint=ir.Constraint("bounds", ends, span=unknown.span))
