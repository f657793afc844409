"""Sums out, exactly, a Poisson or negative binomial count that is the size of several binomial observations.

This is the N-mixture model. Write the count as the least that the observations allow, plus a surplus `M`. The binomial
coefficients then make a polynomial in `M`, which depends on the data alone. In the basis `M (M - 1) ... (M - k + 1)`
each of its terms has a closed sum, so the infinite sum over `M` becomes a short one over `k`. Given `k`, the rest of
the surplus is in the prior's family.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.graph.expressions import Unresolved, call, indexed, plus
from posterity.compiler.passes.pairing import (
    Pair,
    Pairing,
    exchanged,
    fixed_ends,
    nested,
    one_at_a_time,
    with_tables,
    without_starts,
)
from posterity.compiler.passes.repeats import Reader, Repeated, repeated
from posterity.ir import nodes as ir
from posterity.ir.lists import spread, starts_of
from posterity.languages.definition import Translation

READERS = {"poisson": ("binomial",), "neg_binomial_prob": ("binomial",)}
# The coefficients take the sum of the squares of the polynomials' degrees to work out: a few seconds at this limit.
MOST_WORK = 3e8
MOST_SEEN = 20_000_000
ONE, TINY = ir.Literal(1.0), ir.Literal(1e-300)
DEGREE = ir.Name(":degree", ir.INT)


@dataclass(frozen=True)
class Series:
    """The sum is `exp(scale)` times that of each coefficient times `exp(log_terms)`. `rest` reads `DEGREE`."""

    scale: ir.Expression
    log_terms: ir.Expression
    rest: ir.Law


def abundance(translation: Translation) -> Translation:
    for latent in repeated(Pairing(translation), READERS):
        with suppress(Unresolved):
            return abundance(_summed(latent))
    return translation


def _summed(latent: Repeated) -> Translation:
    taken = np.concatenate([_taken_before(latent, reader.law.arguments[0], reader) for reader in latent.readers])
    least, starts, coefficients = polynomials(latent.elements, taken, latent.counts, latent.size)
    missed = latent.summed("missed", [call("log1m", reader.law.arguments[1]) for reader in latent.readers])
    changes = latent.with_stand_in("least")
    draws: ir.Body = ()
    for pair in latent.pairs:
        changes[pair.unknown] = ()
        changes[pair.factor], own = _sum_and_draws(latent, pair)
        draws += own
    program = latent.pairing.program
    program = replace(
        program,
        definitions=exchanged(program.definitions, changes) + missed,
        model=exchanged(program.model, changes),
        generated=draws + program.generated,
    )
    # Lengths that seldom change let a refit on other counts keep its compiled code.
    padding = (0, 2 ** len(coefficients).bit_length() - len(coefficients))
    tables = {
        **latent.tables(least=least, first=starts[:-1] + 1, last=starts[1:]),
        latent.name("coefficients"): np.pad(coefficients, padding),
        latent.name("degrees"): np.pad(spread(np.diff(starts))[1].astype(float), padding),
    }
    translation = with_tables(latent.pairing.translation, program, tables)
    return without_starts(translation, translation.program, {latent.variable.name})


def _taken_before(latent: Repeated, size: Any, reader: Reader) -> NDArray:
    """What the data take from the count to make a reader's size, as earlier removals do."""
    if size == reader.place:
        return np.zeros(reader.rounds.count, np.int64)
    if not (isinstance(size, ir.Call) and size.function == "subtract" and size.type.element == "int"):
        raise Unresolved
    left, right = size.arguments
    return _taken_before(latent, left, reader) + latent.values(right, reader)  # type: ignore[arg-type]


def polynomials(sites: NDArray, taken: NDArray, seen: NDArray, size: int) -> tuple[NDArray, NDArray, NDArray]:
    """Each site's least count, where its coefficients start, and their logs. Each polynomial is 1 at `M = 0`."""
    if taken.min() < 0 or seen.sum() > MOST_SEEN:
        raise Unresolved
    least = np.zeros(size, np.int64)
    np.maximum.at(least, sites, taken + seen)
    # Each one seen gives a factor `M + shift`. One of each shift cancels against the prior's factorial.
    rows, steps = spread(seen)
    stride = int(least.max()) + 1
    keys = np.sort(sites[rows] * stride + least[sites[rows]] - taken[rows] - steps)
    spare = keys[1:][keys[1:] == keys[:-1]]
    owners, shifts = np.divmod(spare, stride)
    degrees = np.bincount(owners, minlength=size)
    if len(keys) - len(spare) != least.sum() or (degrees.astype(float) ** 2).sum() > MOST_WORK:
        raise Unresolved
    first_shift, starts = starts_of(degrees), starts_of(degrees + 1)
    coefficients = np.zeros(starts[-1])
    active = np.flatnonzero(degrees)
    logs = np.zeros((len(active), 1))
    for degree in range(1, int(degrees.max()) + 1):
        shift = shifts[first_shift[active] + degree - 1, None]
        kept = np.pad(logs + np.log1p(np.arange(degree) / shift), ((0, 0), (0, 1)), constant_values=-np.inf)
        kept[:, 1:] = np.logaddexp(kept[:, 1:], logs - np.log(shift))
        done = degrees[active] == degree
        coefficients[starts[active[done], None] + np.arange(degree + 1)] = kept[done]
        active, logs = active[~done], kept[~done]
    return least, starts, coefficients


def _sum_and_draws(latent: Repeated, pair: Pair) -> tuple[ir.Body, ir.Body]:
    loops, place, law, bounds = one_at_a_time(pair, latent.pairing)
    low, high = fixed_ends(*bounds or (None, None))
    if law.lower or law.upper or low > 0 or high < np.inf or place.type.element != "int":
        raise Unresolved
    least, missed = latent.beside(place, "least"), latent.beside(place, "missed", "real")
    own = (ir.Slice(latent.beside(place, "first"), latent.beside(place, "last")),)
    coefficients, degrees = (
        indexed(ir.Name(latent.name(role), ir.Type("real", 1)), own) for role in ("coefficients", "degrees")
    )
    series = (_poisson if law.family == "poisson" else _negative_binomial)(law, least, missed, degrees)
    weights = call("add", coefficients, series.log_terms)
    total = ir.Term(call("add", series.scale, ir.Call("log_sum_exp", (weights,), ir.REAL)), span=law.span)
    degree = plus(ir.Draw(ir.Law("categorical_logit", (weights,), span=law.span), ir.INT), -1)
    count = plus(plus(least, DEGREE), ir.Draw(replace(series.rest, span=law.span), ir.INT))
    draws = ir.Declare(ir.Variable(DEGREE.name, ir.INT), degree), ir.Assign(place, count, span=law.span)
    return nested(loops[len(pair.factor.loops) :], (total,)), nested(loops, (ir.Block(draws),))


def _poisson(law: ir.Law, least: ir.Expression, missed: ir.Expression, degrees: ir.Expression) -> Series:
    (rate,) = law.arguments
    unseen = call("multiply", rate, call("exp", missed))
    # The prior's `-rate` and the sum's `unseen` are taken together, as both are vast where few are detected.
    exponent = call("multiply", rate, call("expm1", missed))
    power, factorial = ir.Call("lmultiply", (least, rate), ir.REAL), ir.Call("lgamma", (plus(least, 1),), ir.REAL)
    log_terms = call("multiply", degrees, call("log", call("add", unseen, TINY)))
    return Series(call("add", call("subtract", power, factorial), exponent), log_terms, ir.Law("poisson", (unseen,)))


def _negative_binomial(law: ir.Law, least: ir.Expression, missed: ir.Expression, degrees: ir.Expression) -> Series:
    size, chance = law.arguments
    size, failure = call("add", call("add", size, least), TINY), call("subtract", ONE, chance)
    stop = call("subtract", chance, call("multiply", failure, call("expm1", missed)))
    odds = call("divide", call("multiply", failure, call("exp", missed)), stop)
    scale = call("subtract", ir.Density(least, law, span=law.span), call("multiply", size, call("log", stop)))
    powers = call("multiply", degrees, call("log", call("add", odds, TINY)))
    log_terms = call("add", powers, call("log_rising_factorial", size, degrees))
    return Series(scale, log_terms, ir.Law(law.family, (call("add", size, DEGREE), call("fmin", stop, ONE))))
