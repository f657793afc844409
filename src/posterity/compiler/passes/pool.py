"""Several binomial observations of one beta value, or Poisson ones of one gamma value, become one, for `collapse`.

Their total is sufficient: how the counts divide it does not depend on the value. So their density at any value is that
at a reference value, times the ratio of the total's densities at the two.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.graph.expressions import Unresolved, call
from posterity.compiler.passes.collapse import multiplier_of
from posterity.compiler.passes.pairing import Pairing, exchanged, with_tables
from posterity.compiler.passes.repeats import Repeated, repeated
from posterity.ir import nodes as ir
from posterity.languages.definition import Translation

READERS = {"beta": ("binomial", "bernoulli"), "gamma": ("poisson",)}
LEAST_EXPOSURE = ir.Literal(1e-150)


@dataclass(frozen=True)
class Total:
    """`law` is the total's at a place, given a value. The definitions or the tables make the array `reference`."""

    law: Callable[[ir.Expression, ir.Expression], ir.Law]
    definitions: ir.Body = ()
    tables: Mapping[str, NDArray] = field(default_factory=dict)


def pool(translation: Translation) -> Translation:
    pairing = Pairing(translation)
    for latent in repeated(pairing, READERS):
        if np.bincount(latent.elements).max() > 1 and not any(pairing.is_fixed(pair.law) for pair in latent.pairs):
            with suppress(Unresolved):
                return pool(_pooled(latent))
    return translation


def _pooled(latent: Repeated) -> Translation:
    total, program = (_binomial if latent.pairs[0].law.family == "beta" else _poisson)(latent), latent.pairing.program
    changes, span = latent.with_stand_in("reference", "real"), latent.readers[0].law.span
    for pair in latent.pairs:
        count, reference = latent.beside(pair.place, "total"), latent.beside(pair.place, "reference", "real")
        law, divisor = (replace(total.law(pair.place, value), span=span) for value in (pair.place, reference))
        ratio = ir.Factor(count, law, span=span), ir.Term(call("negate", ir.Density(count, divisor)), span=span)
        changes[pair.factor] = (pair.factor.statement, *ratio)
    tables = {**total.tables, **latent.tables(total=np.bincount(latent.elements, latent.counts, latent.size))}
    definitions, model = program.definitions + total.definitions, exchanged(program.model, changes)
    return with_tables(latent.pairing.translation, replace(program, definitions=definitions, model=model), tables)


def _binomial(latent: Repeated) -> Total:
    trials = []
    for reader in latent.readers:
        *size, chance = reader.law.arguments
        trials.append(latent.values(size[0] if size else ir.Literal(1), reader))
        if chance != reader.place or (trials[-1] < reader.counts).any():
            raise Unresolved
    tables = {
        **latent.tables(trials=np.bincount(latent.elements, np.concatenate(trials), latent.size)),
        latent.name("reference"): np.full(latent.shape, 0.5),
    }
    return Total(lambda place, value: ir.Law("binomial", (latent.beside(place, "trials"), value)), tables=tables)


def _poisson(latent: Repeated) -> Total:
    """The reference value gives the total a mean of 1, so that no large terms have to cancel."""
    exposures = [multiplier_of(reader.place, reader.law.arguments[0]) for reader in latent.readers]
    if None in exposures:
        raise Unresolved
    inverse = call(
        "divide", ir.Literal(1.0), call("add", latent.beside(latent.variable, "exposure", "real"), LEAST_EXPOSURE)
    )

    def law(place: ir.Expression, value: ir.Expression) -> ir.Law:
        return ir.Law("poisson", (call("multiply", value, latent.beside(place, "exposure", "real")),))

    return Total(law, (*latent.summed("exposure", exposures), latent.declared("reference", inverse)))
