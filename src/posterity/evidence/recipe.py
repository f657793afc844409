"""Which statements of a prior draw which unknowns, and which only weigh the draws."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from posterity.analysis.graph.expressions import substituted
from posterity.analysis.pointwise.compound import UNIFORM, Compound, with_draws
from posterity.analysis.pointwise.restating import restated
from posterity.analysis.pointwise.sites import enclosures
from posterity.analysis.provenance import Provenance
from posterity.compiler.passes.pairing import left_side, name_of
from posterity.errors import ModelError
from posterity.ir import nodes as ir
from posterity.ir.traversal import rewrite, root, walk
from posterity.maths.distributions import DISTRIBUTIONS
from posterity.maths.distributions.family import Distribution

ORDERED = ("ordered", "positive_ordered")
# The density of the first repeats along the whole line. The others are confined to a part of their constraint.
NEVER_DRAWN = ("von_mises", "dirichlet_pinned", "sample", "hmm_latent")
NOT_A_MIXTURE = ir.Term(ir.Literal(math.inf))


@dataclass(frozen=True)
class Drawn:
    """A factor that gives `place` its values. `cut` says whether a declared lower and upper bound may cut its law."""

    place: ir.Name | ir.Index
    name: str
    row: Distribution
    law: ir.Law
    cut: tuple[bool, bool]
    kind: str | None


def constraint_kind(unknown: ir.Unknown) -> str | None:
    return (
        unknown.constraint.kind if unknown.constraint and unknown.constraint.kind not in ("affine", "bounds") else None
    )


def declared_bounds(unknown: ir.Unknown) -> tuple[Any, ...]:
    if unknown.constraint and unknown.constraint.kind == "bounds":
        return unknown.constraint.arguments
    return (ir.Literal(0.0) if constraint_kind(unknown) == "positive_ordered" else None), None


def _last_length(place: ir.Expression) -> ir.Expression:
    return ir.Call("length", (place, ir.Literal(place.type.rank - 1)), ir.INT)


def _flat_law(unknown: ir.Unknown) -> ir.Law | None:
    """A law over the whole range of an unknown, where that is bounded."""
    lower, upper = declared_bounds(unknown)
    if lower and upper:
        return ir.Law("discrete_range" if unknown.place.type.element == "int" else "uniform", (lower, upper))
    if constraint_kind(unknown) == "simplex":
        ones = ir.Call("fill", (ir.Literal(1.0), _last_length(unknown.place)), ir.Type("real", 1))
        return ir.Law("dirichlet", (ones,))
    return ir.Law("lkj_corr", (ir.Literal(1.0),)) if constraint_kind(unknown) == "corr_matrix" else None


def _with_flat_laws(program: ir.Program) -> ir.Program:
    """An unknown with no factor gets one, and a term that takes its density away again."""
    stated = {name_of(left_side(node)) for node in walk(program) if isinstance(node, ir.Factor)}

    def rule(node: Any) -> Any:
        if isinstance(node, ir.Unknown) and name_of(node.place) not in stated and (law := _flat_law(node)):
            return node, ir.Factor(node.place, law), ir.Term(ir.Call("negate", (ir.Density(node.place, law),), ir.REAL))
        return node

    return replace(program, definitions=rewrite(program.definitions, rule))


def _may_cut(declared: Any, edges: tuple[Any, Any], sign: int) -> bool:
    """A wrong no costs only precision, as a draw outside its bounds is rejected in any case."""
    literal = isinstance(declared, ir.Literal)
    inside = (literal and isinstance(edge, ir.Literal) and sign * declared.value <= sign * edge.value for edge in edges)
    return declared is not None and declared not in edges and not any(inside)


def _as_drawn(factor: ir.Factor, unknowns: list[ir.Unknown]) -> Drawn | None:
    law, place = factor.law, left_side(factor)
    row = DISTRIBUTIONS[law.family] if isinstance(law.family, str) else None
    if not row or not row.draw or row.name in NEVER_DRAWN or len(kinds := set(map(constraint_kind, unknowns))) != 1:
        return None
    (kind,) = kinds
    if place.type.element != ("int" if row.discrete else "real") or place.type.rank < row.rank:
        return None
    if kind != row.support.constraint and not (kind in ORDERED and row.support.constraint is None):
        return None
    if len(law.arguments) < len(row.parameters):
        if row.discrete:
            return None
        law = replace(law, arguments=(*law.arguments, _last_length(place)))
    edges = list(zip(row.support.bounds(law.arguments), (law.lower, law.upper), strict=True))
    lower, upper = (
        any(_may_cut(declared_bounds(unknown)[side], edges[side], sign) for unknown in unknowns)
        for side, sign in ((0, 1), (1, -1))
    )
    return Drawn(place, name_of(place), row, law, (lower, upper), kind)


def _with_mixtures(program: ir.Program, rescaled: bool) -> ir.Program:
    """A mixture becomes a choice between factors. An unknown of its own makes it, so that it is made once.

    Where its weights turn out not to add up to one, and are not `rescaled`, the draw has an infinite weight.
    """
    if not any(
        isinstance(node, ir.Term) or isinstance(getattr(node, "family", ""), ir.UserFamily)
        for node in walk(program.model)
    ):
        return program
    provenance = Provenance(restated(program))
    program, draws, choices = provenance.program, {}, {}
    declared = {node.variable.name: node.variable for node in program.definitions if isinstance(node, ir.Declare)}

    def stored(outcome: ir.Expression | ir.Factor, weight: ir.Expression) -> ir.Body:
        return (outcome if isinstance(outcome, ir.Factor) else NOT_A_MIXTURE,)

    for statement, _ in enclosures(program.model):
        place = _mixed_place(statement, provenance)
        if place is None or place.type.element != "real":
            continue
        with suppress(ModelError):
            compound = Compound(program, place, {id(statement): [statement]})  # type: ignore[list-item]
            variable = declared[name_of(place)]
            choice = ir.Name(f":choice of {variable.name}", variable.type)
            own: Any = substituted(place, {variable.name: choice})
            first = ir.Index(own, (ir.Literal(1),) * own.type.rank, ir.REAL) if own.type.rank else own
            draws[compound] = compound.code(stored, first, rescaled)
            choices[choice] = ir.Variable(choice.name, choice.type, variable.shape)
    mixed = {key for compound in draws for key in compound.statements}
    model = rewrite(with_draws(program.model, draws), lambda node: () if id(node) in mixed else node)
    added = (
        statement
        for choice, variable in choices.items()
        for statement in (ir.Declare(variable), ir.Unknown(choice), ir.Factor(choice, UNIFORM))
    )
    return replace(program, definitions=(*program.definitions, *added), model=model)


def _mixed_place(statement: ir.Statement, provenance: Provenance) -> ir.Expression | None:
    """The part of an unknown that is the left side of all the densities in a term, or of a user's distribution."""
    if isinstance(statement, ir.Factor) and not isinstance(statement.law.family, str):
        places = {statement.value}
    elif isinstance(statement, ir.Term):
        laws = {reading.law for reading in provenance.sightings[id(statement)].value.densities}
        densities = (node for node in walk(provenance.program.model) if isinstance(node, ir.Density))
        places = {node.value for node in densities if node.law in laws and node.kind == "log_density"}
    else:
        return None
    place = places.pop() if len(places) == 1 else None
    return place if place and (variable := root(place)) and variable.name in provenance.plain_unknowns else None


class Recipe:
    """Which factors of a prior draw which unknowns. The others, and all terms, go into the weight."""

    def __init__(self, prior: ir.Program, rescaled: bool = False):
        provenance = Provenance(_with_flat_laws(_with_mixtures(prior, rescaled)))
        self.program = program = provenance.program
        self.unknowns: dict[str, list[ir.Unknown]] = {}
        for node in walk(program.definitions):
            if isinstance(node, ir.Unknown):
                self.unknowns.setdefault(name_of(node.place), []).append(node)
        outside_functions = {id(node) for node in walk(program.definitions + program.model)}
        self.drawn: dict[int, Drawn] = {}
        self.weighed: set[str] = set()  # The unknowns that other statements read, whose weights may have no bound.
        self.dependent: set[str] = set()  # Those whose laws read unknowns.
        for seen in provenance.sightings.values():
            statement, drawn = seen.statement, None
            if isinstance(statement, ir.Factor) and id(statement) in outside_functions:
                name = name_of(left_side(statement))
                if name in self.unknowns and name not in seen.control.unknowns:
                    drawn = _as_drawn(statement, self.unknowns[name])
            if drawn:
                self.drawn[id(statement)] = drawn
                self.dependent |= {drawn.name} if seen.arguments.unknowns else set()
            elif not isinstance(statement, ir.Unknown) and statement != NOT_A_MIXTURE:
                self.weighed |= (seen.value | seen.arguments | seen.control).unknowns

    @property
    def complete(self) -> bool:
        return {drawn.name for drawn in self.drawn.values()} == set(self.unknowns)
