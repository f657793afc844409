"""Gives each member of a location-scale hierarchy a degree of centring that warm-up can change without recompiling.

If the rest of the model tells of x ~ F(location, scale) as one observation `centre` of precision `precision` would,
then x given its parents has the mean and the sd of a normal model's:

    offset = location + (1 - kept) * (centre - location),  multiplier = scale * sqrt(kept),
    where kept = 1 / (1 + precision * scale^2).

The sampler moves (x - offset) / multiplier. That is the non-centred form where the scale is small and the centred form
where it is large, so a funnel loses its neck even if both occur in one posterior. Warm-up learns the numbers.
Where x is seen through noise of unknown size, the precision may follow 1 / noise^2, which removes that funnel too.
A model that is written with (x - location) / scale as its unknown gets the same coordinates.
"""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.graph.expressions import ONE, Unresolved, call, indexed, plainly_indexed, plus
from posterity.analysis.graph.rounds import Fixed
from posterity.analysis.graph.tidy import tidied
from posterity.compiler.binding import evaluate
from posterity.compiler.passes.centring import (
    CENTRE,
    FOLLOWS,
    PRECISION,
    PREFIX,
    PULL,
    STANDARDISED_START,
    START,
    WALK_START,
)
from posterity.compiler.passes.lifting import as_definition, liftable, opened_definitions, without
from posterity.compiler.passes.ordering import Order
from posterity.compiler.passes.pairing import (
    Pair,
    Pairing,
    Placed,
    exchanged,
    fixed_ends,
    name_of,
    nested,
    one_at_a_time,
    reads_target,
    with_tables,
)
from posterity.compiler.passes.standardised import Part, Standardised
from posterity.compiler.passes.stretches import in_stretches
from posterity.errors import Error
from posterity.ir import nodes as ir
from posterity.ir.traversal import mentioned_names, rewrite, walk
from posterity.languages.definition import Translation
from posterity.maths.distributions import DISTRIBUTIONS

LONGEST_VECTOR = 10
LARGEST_PARENT = 1e100

# The functions that take a family's matrix to its variances, with the ranks of their results.
VARIANCES: dict[object, list[tuple[str, int]]] = {
    "multi_normal": [("diagonal", 1)],
    "multi_normal_cholesky": [("rows_dot_self", 1)],
    "multi_normal_prec": [("inverse_spd", 2), ("diagonal", 1)],
    "multi_student_t": [("diagonal", 1)],
    "multi_student_t_cholesky": [("rows_dot_self", 1)],
}


def recentre(translation: Translation, general: bool = False) -> Translation:
    """With `general` it also takes lognormal, standardised and doubly bounded unknowns, and short normal vectors."""
    program = translation.program
    if not any(isinstance(node, ir.Unknown) and (general or not node.constraint) for node in walk(program.definitions)):
        return translation
    offered = liftable(program) if general else []  # Only those that come to be read will leave the model.
    own = rewrite(opened_definitions(program) if general else program.definitions, _indexed_as_factors_are)
    definitions = (*own, *map(as_definition, offered))
    # The factors are only read here, so any form of the model will do.
    plain = replace(program, definitions=definitions, model=tidied((ir.Block(program.model),)))
    stretched = in_stretches(Pairing(replace(translation, program=plain)))
    pairing = Pairing(replace(translation, program=stretched))
    recentring = _Recentring(pairing)
    for pair in pairing.pairs():
        with suppress(Unresolved):
            recentring.take_centred(pair, general)
    if general and not reads_target(program):
        standardised = Standardised(pairing, recentring.moving)
        for unknown in standardised.unknowns():
            with suppress(Unresolved):
                recentring.take_standardised(unknown, standardised)
    if not recentring.tables:
        return translation
    first_local = len(stretched.definitions) - len(offered)
    tops = recentring.order.sorted(range(first_local))
    definitions = tuple(statement for top in tops for statement in recentring.statements[top])
    model = without(program.model, [offered[top - first_local] for top in tops if top >= first_local])
    return with_tables(translation, replace(program, definitions=definitions, model=model), recentring.tables)


def _indexed_as_factors_are(node: Any) -> Any:
    return rewrite(node, plainly_indexed) if isinstance(node, ir.Unknown) else node


class _Recentring:
    def __init__(self, pairing: Pairing):
        self.pairing, self.tables = pairing, dict[str, NDArray]()
        self.statements: list[ir.Body] = [(statement,) for statement in pairing.program.definitions]
        self.order = order = Order(pairing.program.definitions)
        unknowns = [each.statement for each in pairing.unknowns]
        self.moving = order.descendants(name_of(x.place) for x in unknowns)
        self.jumping = order.descendants(name_of(x.place) for x in unknowns if x.held or x.place.type.element == "int")
        # A Wishart prior keeps variances away from 0, so its vectors have no neck to widen.
        self.wishart = order.descendants(
            name_of(x.place) for x in unknowns if x.constraint == ir.Constraint("cov_matrix")
        )

    def take_centred(self, pair: Pair, general: bool) -> None:
        pairing, top = self.pairing, pair.unknown.top
        if not general and (pair.constraint or not pair.row.location_scale):
            return
        if pair.row.rank == 1 and pair.place.type.rank > 1 and not pair.constraint:
            pair = _vector_by_vector(pair, pairing)
        if not (found := _location_and_scale(pair, pairing)):
            return
        location, scale = found
        parents = mentioned_names((location, scale))
        if not mentioned_names(scale) & self.moving or {pair.name, *parents} & self.jumping:
            return
        if (ends := _ends(pair, pairing)) is None:
            return
        if pair.row.rank and mentioned_names(pair.law) & self.wishart:
            return
        ranks_fit = {location.type.rank, scale.type.rank} <= {0, pair.place.type.rank}
        if not ranks_fit or not self._stands_alone(pair.unknown):
            return
        part = Part(pairing.with_literal_ends(pair.factor.loops), pair.place, location, scale)
        last = self.order.writers[pair.name][-1] == top
        walks = pair.name in parents and last and _reads_only_earlier(pair, pairing)
        if 0 in self._shape(part) or not self.order.put_after(top, parents - ({pair.name} if walks else set())):
            return
        noise, table = self._noise(top, {pair.name}), self._table(part, WALK_START if walks else START)
        self.statements[top] = _restated(pair.unknown, part, (*_centred(part, table, noise), *ends))

    def take_standardised(self, unknown: Placed, standardised: Standardised) -> None:
        name = name_of(unknown.statement.place)
        own = self.order.descendants([name])
        if name in self.jumping or not self._stands_alone(unknown):
            return
        for with_terms in (True, False):
            parts = standardised.parts(name, own | self.jumping, with_terms)
            if not parts or any(0 in self._shape(part) for part in parts):
                return
            read = tuple(x for part in parts for x in (part.location, part.scale, part.origin) if x)
            parents = mentioned_names(read) - {name}
            if self.order.put_after(unknown.top, parents):
                noise, self.statements[unknown.top] = self._noise(unknown.top, own), ()
                for part in parts:
                    if part.level:
                        self.statements[unknown.top] += _levels(part, self.pairing.shape(part.place.base)[0])
                    affine = part.scale and _standardised(part, self._table(part, STANDARDISED_START), noise)
                    self.statements[unknown.top] += _restated(unknown, part, affine)
                return

    def _stands_alone(self, unknown: Placed) -> bool:
        return not exchanged(self.statements[unknown.top], {unknown: ()})

    def _shape(self, part: Part) -> tuple[int, ...]:
        return (*(self.pairing.rounds((loop,)).count for loop in part.loops), *self.pairing.shape(part.place))

    def _table(self, part: Part, start: NDArray) -> list[ir.Expression]:
        """A new table's rows, for one round of the part's loops."""
        shape = self._shape(part)
        table = ir.Name(f"{PREFIX}{len(self.tables) + 1}", ir.Type("real", len(shape) + 1))
        self.tables[table.name] = np.multiply.outer(start, np.ones(shape))
        turn = [plus(ir.Name(loop.counter, ir.INT), call("subtract", ONE, loop.low)) for loop in part.loops]
        return [indexed(table, (ir.Literal(row), *turn)) for row in (PRECISION, CENTRE, PULL, FOLLOWS)]

    def _noise(self, top: int, names: set[str]) -> ir.Expression | None:
        """The one unknown scale, if there is one, of the factors that have these names in their location."""
        scales = set()
        for factor in self.pairing.factors:
            law = factor.statement.law
            positions = isinstance(law.family, str) and DISTRIBUTIONS[law.family].location_scale
            own = name_of(factor.statement.value) in names
            if positions and not own and names & mentioned_names(law.arguments[positions[0]]):
                with suppress(Unresolved):
                    if self.pairing.rounds(factor.loops).count:  # Or its indices may be out of range.
                        scales.add(law.arguments[positions[1]])
        if len(scales) != 1:
            return None
        (scale,) = scales
        read = mentioned_names(scale)
        usable = not scale.type.rank and read & self.moving and not read & self.jumping
        return scale if usable and self.pairing.is_portable(scale, ()) and self.order.put_after(top, read) else None


def _restated(unknown: Placed, part: Part, affine: tuple | None) -> ir.Body:
    constraint = ir.Constraint("affine", affine, span=part.scale.span) if affine and part.scale else None
    body: ir.Body = (replace(unknown.statement, place=part.place, constraint=constraint),)
    if part.level:
        body += (ir.Assign(replace(part.level, indices=(plus(part.level.indices[0], 1),)), part.carried),)
    return nested(part.loops, body)


def _levels(part: Part, steps: int) -> ir.Body:
    levels, size = part.level.base, ir.Literal(steps + 1)
    start = ir.Call("rep_vector", (call("add", part.origin, ir.Literal(0.0)), size), levels.type)
    return (ir.Declare(ir.Variable(levels.name, levels.type, (size,), reported=False), start),)


def _vector_by_vector(pair: Pair, pairing: Pairing) -> Pair:
    """Raises `Unresolved`."""
    loops, place, law, _ = one_at_a_time(pair, pairing)
    factor = replace(pair.factor, statement=replace(pair.factor.statement, value=place, law=law), loops=loops)
    return replace(pair, factor=factor, place=place)


def _location_and_scale(pair: Pair, pairing: Pairing) -> tuple[ir.Expression, ...] | None:
    """A vector's scales are its marginal ones. That leaves its correlations to the sampler. Raises `Unresolved`."""
    family, arguments = pair.law.family, pair.law.arguments
    if positions := (0, 1) if family == "lognormal" else pair.row.location_scale:
        return tuple(arguments[position] for position in positions)
    if family not in VARIANCES or pair.place.type.rank != 1 or not pair.factor.loops:
        return None
    *_, location, spread = arguments
    for function, rank in VARIANCES[family]:
        spread = ir.Call(function, (spread,), ir.Type("real", rank))
    return (location, call("sqrt", spread)) if pairing.shape(pair.place)[0] <= LONGEST_VECTOR else None


def _ends(pair: Pair, pairing: Pairing) -> tuple | None:
    """The ends that the pair's `affine` constraint must keep, or None if it can have no such constraint."""
    if not pair.constraint or (pair.constraint.kind == "affine" and len(pair.constraint.arguments) == 2):
        return None if pair.law.lower or pair.law.upper or pair.law.family == "lognormal" else ()
    with suppress(Unresolved):
        lower, upper = _values_of(pair.constraint.arguments, pairing) if pair.constraint.kind == "bounds" else (0, 0)
        if pair.law.family == "lognormal" and (lower, upper) == (0, math.inf):
            return (ir.Literal(0.0),)
        if pair.row.location_scale and 0 < upper - lower < math.inf:
            return pair.constraint.arguments
    return None


def _values_of(ends: tuple, pairing: Pairing) -> Iterable[float]:
    """Of ends that are numbers, or are both formulas of the data. Raises `Unresolved`."""
    with suppress(Unresolved):
        return fixed_ends(*ends)
    data = pairing.translation.data
    single = all(end and not end.type.rank and pairing.is_portable(end, ()) for end in ends)
    if single and mentioned_names(ends) <= data.keys():
        with suppress(Error):  # Compiling the model reports it.
            return map(float, evaluate(ends, data))
    raise Unresolved


def _reads_only_earlier(pair: Pair, pairing: Pairing) -> bool:
    """Whether each step of a walk reads only elements that are not made in the same round or a later one."""
    rounds = pairing.rounds(pair.factor.loops)
    mentions = [node for node in walk(pair.law) if isinstance(node, ir.Name) and node.name == pair.name]
    reads = [node for node in walk(pair.law) if isinstance(node, ir.Index) and node.base in mentions]
    if len(reads) != len(mentions) or not isinstance(pair.place, ir.Index):
        return False
    made_in = np.full(pairing.shape(mentions[0]), -1)
    numbered = Fixed({**pairing.fixed.data, pair.name: np.arange(made_in.size).reshape(made_in.shape)})
    made_in.reshape(-1)[rounds.each(numbered.value(pair.place, rounds)).T.astype(int)] = np.arange(rounds.count)
    when = Fixed({**pairing.fixed.data, pair.name: made_in})
    return all(np.all(np.arange(rounds.count) > when.value(read, rounds).T) for read in reads)


def _centred(part: Part, table: list[ir.Expression], noise: ir.Expression | None) -> tuple[ir.Expression, ...]:
    """The offset and multiplier of x."""
    _, root_kept, away = _shrinkage(part, table, noise)
    informed = call("subtract", ir.Literal(1.0), call("multiply", root_kept, root_kept))
    return call("add", part.location, call("multiply", informed, away)), call("multiply", part.scale, root_kept)


def _standardised(part: Part, table: list[ir.Expression], noise: ir.Expression | None) -> tuple[ir.Expression, ...]:
    """The offset and multiplier of (x - location) / scale, with no division by a scale that may be 0."""
    # A model may have a density where these are not finite, as with the log of an exposure of 0.
    part = replace(part, location=_finite(part.location), scale=_finite(part.scale))
    weight, root_kept, away = _shrinkage(part, table, noise)
    pull = call("multiply", call("multiply", part.scale, weight), table[PRECISION - 1])
    return call("multiply", call("multiply", pull, call("multiply", root_kept, root_kept)), away), root_kept


def _finite(x: ir.Expression) -> ir.Expression:
    """0 in place of a NaN, or of a number whose square might overflow."""
    return _if_greater(ir.Literal(LARGEST_PARENT), call("abs", x), x, ir.Literal(0.0))


def _if_greater(first: ir.Expression, second: ir.Expression, then: ir.Expression, otherwise: ir.Expression) -> ir.Call:
    test = call("greater", first, second)
    return call("select", replace(test, type=ir.Type("int", test.type.rank)), then, otherwise)


def _shrinkage(part: Part, table: list[ir.Expression], noise: ir.Expression | None) -> tuple[ir.Expression, ...]:
    """The precision's weight, sqrt(kept) and the way to the centre. `centring` finds the parents in these."""
    precision, centre, pull, follows = table
    one = ir.Literal(1.0)
    weight: ir.Expression = one
    if noise:
        weight = _if_greater(follows, ir.Literal(0.0), call("divide", one, call("multiply", noise, noise)), one)
    information = call("multiply", call("multiply", precision, call("multiply", part.scale, part.scale)), weight)
    away = call("subtract", centre, call("multiply", pull, part.location))
    return weight, call("inv_sqrt", call("add", one, information)), away
