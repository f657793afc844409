"""A latent value with one conjugate observation is integrated out, and drawn back from its conditional distribution.

Small shapes put a beta, gamma or Dirichlet value nearer to the end of its range than a float can tell, and a latent
count mixes slowly with its rate. The marginal distribution of the observation has neither fault.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

from posterity.analysis.graph.expressions import Unresolved, call, substituted
from posterity.compiler.passes.pairing import (
    Pair,
    Pairing,
    Placed,
    drawn,
    exchanged,
    fixed_ends,
    log_mass,
    name_of,
    nested,
    one_at_a_time,
    without_starts,
)
from posterity.ir import nodes as ir
from posterity.ir.traversal import mentioned_names
from posterity.languages.definition import Translation

ZERO, ONE = ir.Literal(0), ir.Literal(1.0)
Ends = tuple[ir.Expression | None, ir.Expression | None]


@dataclass(frozen=True)
class Collapsed:
    """The observation's law without the latent value, which is `shift` plus a draw from `conditional`."""

    marginal: ir.Law
    conditional: ir.Law
    shift: ir.Expression | None = None
    checks: ir.Body = ()


def collapse(translation: Translation) -> Translation:
    """One variable at a time, since two may share an observation, or one may become the other's."""
    pairing = Pairing(translation)
    if not any(factor.statement.law.family in RULES for factor in pairing.factors):
        return translation
    for name, pairs in pairing.pairs_by_name().items():
        # The three mentions are the `Unknown`, its own factor and the observation's.
        if pairing.mentions[name] != 3 * len(pairs):
            continue
        found = [parts for pair in pairs if (parts := _integrated(pair, pairing))]
        changes = {old: new for own, _ in found for old, new in own.items()}
        if len(changes) == 3 * len(pairs):  # Or some pair has no observation of its own.
            program = translation.program
            definitions, model = exchanged(program.definitions, changes), exchanged(program.model, changes)
            generated = (*(statement for _, draws in found for statement in draws), *program.generated)
            program = replace(program, definitions=definitions, model=model, generated=generated)
            return collapse(without_starts(translation, program, {name}))
    return translation


def _integrated(pair: Pair, pairing: Pairing) -> tuple[dict[Placed, ir.Body], ir.Body] | None:
    """What takes the places of the three statements, and the draws."""
    rule = RULES.get(str(pair.law.family))
    if not rule or not pair.constraint or pair.constraint.kind != (pair.row.support.constraint or "bounds"):
        return None
    if pair.row.discrete != (pair.place.type.element == "int") or not (observation := _observation(pair, pairing)):
        return None
    child, value, law = observation
    # A fixed prior has no shapes to get small and nothing to mix with.
    if pairing.is_fixed(pair.law):
        return None
    if not (collapsed := rule(pair, value, law)):
        return None
    conditional = replace(pair.factor, statement=ir.Factor(pair.place, collapsed.conditional))
    try:
        truncation, declared = (pair.law.lower, pair.law.upper), pair.constraint.arguments or (None, None)
        divided, kept = _cuts(pair, truncation), _cuts(pair, truncation, declared)  # type: ignore[arg-type]
        loops, place, single, _ = one_at_a_time(replace(pair, factor=conditional), pairing)
        prior = replace(one_at_a_time(pair, pairing)[2], lower=None, upper=None)
    except Unresolved:
        return None
    single = replace(single, span=pair.law.span)
    # Only a part of the conditional is kept, and a truncated prior was divided by its own part.
    masses = [log_mass(single, *kept)] if any(kept) else []
    masses += [call("negate", log_mass(prior, *divided))] if any(divided) else []
    if collapsed.shift and not all(_keeps_its_sign(factor, pairing) for factor in _factors(prior.arguments[0])):
        # Where the chance is 0, the marginal lets a negative rate pass. This is 0, or else undefined.
        masses.append(ir.Call("lmultiply", (ZERO, prior.arguments[0]), ir.REAL))
    terms = tuple(ir.Term(mass, span=law.span) for mass in masses)
    terms = terms and nested(loops[len(pair.factor.loops) :], terms)  # type: ignore[assignment]
    draws = drawn(loops, place, replace(single, lower=kept[0], upper=kept[1]))
    if collapsed.shift:
        shifted = ir.Assign(pair.place, call("add", pair.place, collapsed.shift), span=law.span)
        draws += nested(pair.factor.loops, (shifted,))
    marginal = replace(child.statement, value=value, law=replace(collapsed.marginal, span=law.span))
    return {pair.unknown: (), child: (), pair.factor: (marginal, *collapsed.checks, *terms)}, draws


def _keeps_its_sign(factor: ir.Expression, pairing: Pairing) -> bool:
    is_exp = isinstance(factor, ir.Call) and factor.function == "exp"
    return is_exp or name_of(factor) in pairing.positive_names or pairing.is_fixed(factor)


def _cuts(pair: Pair, *ranges: Ends) -> Ends:
    """The ends of these ranges that cut into the law's support. Raises `Unresolved` unless they are numbers."""
    least, most = fixed_ends(*pair.row.support.bounds(pair.law.arguments))
    lowers, uppers = zip(*(fixed_ends(*ends) for ends in ranges), strict=True)
    lower, upper = max(lowers), min(uppers)
    if lower >= upper or (pair.row.discrete and (lower > least or upper < most)):
        raise Unresolved
    return ir.Literal(lower) if lower > least else None, ir.Literal(upper) if upper < most else None


def _observation(pair: Pair, pairing: Pairing) -> tuple[Placed, ir.Expression, ir.Law] | None:
    """The factor that reads the unknown, if it has one term for each of its values, in terms of the pair's loops."""
    for child in pairing.factors:
        factor = child.statement
        if name_of(factor.value) not in pairing.data_names or pair.name not in mentioned_names(factor.law):
            continue
        names = child.renaming_to(pair.factor)
        if names is None or factor.law.lower or factor.law.upper or not pairing.is_portable(factor, child.loops):
            continue
        value, law = substituted((factor.value, factor.law), names)
        if value.type.rank == pair.place.type.rank and any(pair.place in _factors(x) for x in law.arguments):
            return child, value, law
    return None


def _factors(product: Any) -> list[ir.Expression]:
    if isinstance(product, ir.Call) and product.function == "multiply":
        return [factor for side in product.arguments for factor in _factors(side)]
    return [product]


def multiplier_of(place: ir.Expression, product: ir.Expression) -> ir.Expression | None:
    """The rest of a product, if the place is one of its factors."""
    factors = _factors(product)
    rest: list[ir.Expression] = [ONE, *(factor for factor in factors if factor != place)]
    return reduce(partial(call, "multiply"), rest) if place in factors else None


def _dirichlet_multinomial(pair: Pair, counts: ir.Expression, law: ir.Law) -> Collapsed | None:
    (weights,), (shares, *total) = pair.law.arguments, law.arguments
    if law.family not in ("multinomial", "multinomial_weights") or shares != pair.place:
        return None
    marginal = ir.Law("dirichlet_multinomial", (weights, *total))
    return Collapsed(marginal, ir.Law("dirichlet", (call("add", weights, counts),)))


def _beta_binomial(pair: Pair, hits: ir.Expression, law: ir.Law) -> Collapsed | None:
    if law.family not in ("binomial", "bernoulli") or law.arguments[-1] != pair.place:
        return None
    trials = law.arguments[0] if law.family == "binomial" else ir.Literal(1)
    alpha, beta = pair.law.arguments
    updated = (call("add", alpha, hits), call("add", beta, call("subtract", trials, hits)))
    return Collapsed(ir.Law("beta_binomial", (trials, alpha, beta)), ir.Law("beta", updated))


def _gamma_poisson(pair: Pair, count: ir.Expression, law: ir.Law) -> Collapsed | None:
    if law.family != "poisson" or not (exposure := multiplier_of(pair.place, law.arguments[0])):
        return None
    shape, rate = pair.law.arguments
    total = call("add", rate, exposure)
    marginal = ir.Law("neg_binomial_prob", (shape, call("divide", rate, total)))
    return Collapsed(marginal, ir.Law("gamma", (call("add", shape, count), total)))


def _thinned_poisson(pair: Pair, seen: ir.Expression, law: ir.Law) -> Collapsed | None:
    """Those seen and those missed are independent Poisson counts."""
    if law.family != "binomial" or law.arguments[0] != pair.place or pair.place.type.rank:
        return None
    (rate,), chance = pair.law.arguments, law.arguments[1]
    marginal, missed = (
        ir.Law("poisson", (call("multiply", rate, p),)) for p in (chance, call("subtract", ONE, chance))
    )
    # No trials add nothing to the density, but still reject a chance above 1.
    check = ir.Factor(ZERO, replace(law, arguments=(ZERO, chance)), span=law.span)
    return Collapsed(marginal, missed, seen, (check,))


RULES: dict[str, Callable[[Pair, ir.Expression, ir.Law], Collapsed | None]] = {
    "beta": _beta_binomial,
    "dirichlet": _dirichlet_multinomial,
    "gamma": _gamma_poisson,
    "poisson": _thinned_poisson,
}
