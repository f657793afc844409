"""Gives each member of a location-scale hierarchy a degree of centring that warm-up can change without recompiling.

If the rest of the model tells of x ~ F(location, scale) as one observation `centre` of precision `precision` would,
then x given its parents has the mean and the sd of a normal model's:

    offset = location + (1 - kept) * (centre - location),  multiplier = scale * sqrt(kept),
    where kept = 1 / (1 + precision * scale^2).

The sampler moves (x - offset) / multiplier. That is the non-centred form where the scale is small and the centred form
where it is large, so a funnel loses its neck even if both occur in one posterior. `centring` learns the numbers.
Where x is seen through noise of unknown size, the precision may follow 1 / noise^2, which removes that funnel too.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.graph.expressions import ONE, Unresolved, call, indexed, plus
from posterity.analysis.graph.tidy import tidied
from posterity.compiler.binding import declared_names
from posterity.compiler.passes.centring import PREFIX, START, WALK_START
from posterity.compiler.passes.pairing import Pair, Pairing, exchanged, fixed_ends, name_of, nested, with_tables
from posterity.compiler.passes.stretches import in_stretches
from posterity.ir import nodes as ir
from posterity.ir.traversal import assigned_names, mentioned_names, walk
from posterity.languages.definition import Translation
from posterity.maths.distributions import DISTRIBUTIONS

LONGEST_VECTOR = 10


def recentre(translation: Translation, general: bool = False) -> Translation:
    """With `general` it also takes lognormal unknowns, short normal vectors and unknowns between two numbers."""
    program = translation.program
    if not any(isinstance(node, ir.Unknown) and (general or not node.constraint) for node in walk(program.definitions)):
        return translation
    # The factors are only read here, so any form of the model will do, and the model itself stays as it was.
    plain = replace(translation, program=replace(program, model=tidied((ir.Block(program.model),))))
    pairing = Pairing(replace(plain, program=in_stretches(Pairing(plain))))
    statements: list[ir.Body] = [(statement,) for statement in pairing.program.definitions]
    order, unknowns = _Order(pairing.program.definitions), [each.statement for each in pairing.unknowns]
    moving = order.descendants(name_of(unknown.place) for unknown in unknowns)
    jumping = order.descendants(name_of(x.place) for x in unknowns if x.held or x.place.type.element == "int")
    # A Wishart prior keeps variances away from 0, so its vectors have no neck to widen.
    wishart = order.descendants(name_of(x.place) for x in unknowns if x.constraint == ir.Constraint("cov_matrix"))
    tables: dict[str, NDArray] = {}
    for pair in pairing.pairs():
        if (ends := _ends(pair)) is None or not (found := _location_and_scale(pair, pairing)):
            continue
        if (not general and (ends or not pair.row.location_scale)) or (
            pair.row.rank and mentioned_names(pair.law) & wishart
        ):
            continue
        location, scale = found
        parents, top = mentioned_names((location, scale)), pair.unknown.top
        if not mentioned_names(scale) & moving or {pair.name, *parents} & jumping:
            continue
        stands_alone = not exchanged(statements[top], {pair.unknown: ()})
        if not stands_alone or not {location.type.rank, scale.type.rank} <= {0, pair.place.type.rank}:
            continue
        try:
            loops = pairing.with_literal_ends(pair.factor.loops)
            shape = (*(pairing.rounds((loop,)).count for loop in loops), *pairing.shape(pair.place))
            walks = pair.name in parents and order.writers[pair.name][-1] == top and _reads_only_earlier(pair, pairing)
        except Unresolved:
            continue
        if 0 in shape or not order.put_after(top, parents - ({pair.name} if walks else set())):
            continue
        noise = _noise(pair, pairing, moving, jumping)
        if noise and not order.put_after(top, mentioned_names(noise)):
            noise = None
        table = ir.Name(f"{PREFIX}{len(tables) + 1}", ir.Type("real", len(shape) + 1))
        tables[table.name] = np.multiply.outer(WALK_START if walks else START, np.ones(shape))
        constraint = ir.Constraint(
            "affine", (*_transform(table, loops, location, scale, noise), *ends), span=scale.span
        )
        statements[top] = nested(loops, (replace(pair.unknown.statement, place=pair.place, constraint=constraint),))
    if not tables:
        return translation
    definitions = tuple(statement for top in order.sorted() for statement in statements[top])
    return with_tables(translation, replace(program, definitions=definitions), tables)


def _location_and_scale(pair: Pair, pairing: Pairing) -> tuple[ir.Expression, ...] | None:
    """A normal vector's scales are its marginal sds. That leaves its correlations to the sampler."""
    family, arguments = pair.law.family, pair.law.arguments
    if positions := (0, 1) if family == "lognormal" else pair.row.location_scale:
        return tuple(arguments[position] for position in positions)
    if family not in ("multi_normal", "multi_normal_prec") or pair.place.type.rank != 1 or not pair.factor.loops:
        return None
    with suppress(Unresolved):
        if pairing.shape(pair.place)[0] <= LONGEST_VECTOR:
            location, matrix = arguments
            matrix = matrix if family == "multi_normal" else ir.Call("inverse_spd", (matrix,), ir.Type("real", 2))
            return location, call("sqrt", ir.Call("diagonal", (matrix,), ir.Type("real", 1)))
    return None


def _ends(pair: Pair) -> tuple | None:
    """The ends that the pair's `affine` constraint must keep, or None if it can have no such constraint."""
    if not pair.constraint:
        return None if pair.law.lower or pair.law.upper or pair.law.family == "lognormal" else ()
    with suppress(Unresolved):
        lower, upper = fixed_ends(*pair.constraint.arguments) if pair.constraint.kind == "bounds" else (0, 0)
        if pair.law.family == "lognormal" and (lower, upper) == (0, math.inf):
            return (ir.Literal(0.0),)
        if pair.row.location_scale and 0 < upper - lower < math.inf:
            return pair.constraint.arguments
    return None


def _noise(pair: Pair, pairing: Pairing, moving: set[str], jumping: set[str]) -> ir.Expression | None:
    """The scale of the factors that have the unknown in their location, if they share one that is itself unknown."""
    scales = set()
    for factor in pairing.factors:
        law = factor.statement.law
        positions = isinstance(law.family, str) and DISTRIBUTIONS[law.family].location_scale
        own = name_of(factor.statement.value) == pair.name
        if positions and not own and pair.name in mentioned_names(law.arguments[positions[0]]):
            scales.add(law.arguments[positions[1]])
    if len(scales) != 1:
        return None
    (scale,) = scales
    read = mentioned_names(scale)
    return (
        scale
        if not scale.type.rank and read & moving and not read & jumping and pairing.is_portable(scale, ())
        else None
    )


def _reads_only_earlier(pair: Pair, pairing: Pairing) -> bool:
    """Whether each step of a walk reads only elements that are not made in the same round or a later one."""
    rounds = pairing.rounds(pair.factor.loops)
    mentions = [node for node in walk(pair.law) if isinstance(node, ir.Name) and node.name == pair.name]
    reads = [node for node in walk(pair.law) if isinstance(node, ir.Index) and node.base in mentions]
    if len(reads) != len(mentions) or not isinstance(pair.place, ir.Index):
        return False
    made_in = np.full(math.prod(pairing.shape(mentions[0])), -1)
    made_in[pairing.elements(pair.place, rounds)] = np.arange(rounds.count)
    return all(np.all(made_in[pairing.elements(read, rounds)] < np.arange(rounds.count)) for read in reads)


def _transform(
    table: ir.Name,
    loops: tuple[ir.For, ...],
    location: ir.Expression,
    scale: ir.Expression,
    noise: ir.Expression | None,
) -> tuple[ir.Expression, ir.Expression]:
    """The offset and multiplier. `centring` finds the location, the scale and the weight by their places in them."""
    turn = [plus(ir.Name(loop.counter, ir.INT), call("subtract", ONE, loop.low)) for loop in loops]
    precision, centre, pull, follows = (indexed(table, (ir.Literal(row), *turn)) for row in (1, 2, 3, 4))
    one = ir.Literal(1.0)
    information = call("multiply", precision, call("multiply", scale, scale))
    if noise:
        weight = call("divide", one, call("multiply", noise, noise))
        chosen = replace(call("greater", follows, ir.Literal(0.0)), type=ir.Type("int", follows.type.rank))
        information = call("multiply", information, call("select", chosen, weight, one))
    root_kept = call("inv_sqrt", call("add", one, information))
    informed = call("subtract", one, call("multiply", root_kept, root_kept))
    shift = call("multiply", informed, call("subtract", centre, call("multiply", pull, location)))
    return call("add", location, shift), call("multiply", scale, root_kept)


class _Order:
    """Which top-level statements of the definitions must precede which."""

    def __init__(self, definitions: ir.Body):
        self.before: list[set[int]] = []
        self.writers: dict[str, list[int]] = defaultdict(list)
        self.parents: dict[str, set[str]] = defaultdict(set)
        readers: dict[str, list[int]] = defaultdict(list)
        for top, statement in enumerate(definitions):
            written = assigned_names(statement) | set(declared_names((statement,)))
            read = mentioned_names(statement) - written
            # Two statements that only fill a variable from the sampler have distinct parts of it.
            fills = not any(isinstance(node, ir.Assign | ir.Declare | ir.Unpack) for node in walk(statement))
            self.before.append({other for name in read | written for other in self.writers[name]})
            if not fills:
                self.before[top].update(other for name in written for other in readers[name])
            for name in written:
                self.writers[name].append(top)
                self.parents[name] |= read
            for name in read:
                readers[name].append(top)

    def descendants(self, names: Iterable[str]) -> set[str]:
        found = set(names)
        while more := {name for name, parents in self.parents.items() if parents & found} - found:
            found |= more
        return found

    def put_after(self, top: int, names: set[str]) -> bool:
        """Make a statement follow all that write these names, unless one of them must follow it."""
        wanted = {writer for name in names for writer in self.writers[name]}
        seen, pending = set(wanted), list(wanted)
        while pending:
            new = self.before[pending.pop()] - seen
            seen |= new
            pending += new
        if top not in seen:
            self.before[top] |= wanted
        return top not in seen

    def sorted(self) -> list[int]:
        """As near to the original order as the dependencies allow."""
        done: dict[int, None] = {}
        pending = list(reversed(range(len(self.before))))
        while pending:
            waiting = sorted(self.before[pending[-1]] - done.keys(), reverse=True)
            pending += waiting
            if not waiting:
                done[pending.pop()] = None
        return list(done)
