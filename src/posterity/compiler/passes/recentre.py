"""Gives each member of a location-scale hierarchy a degree of centring that warm-up can change without recompiling.

If the rest of the model tells of x ~ F(location, scale) as one observation `centre` of precision `precision` would,
then x given its parents has the mean and the sd of a normal model's:

    offset = location + (1 - kept) * (centre - location),  multiplier = scale * sqrt(kept),
    where kept = 1 / (1 + precision * scale^2).

The sampler moves (x - offset) / multiplier. That is the non-centred form where the scale is small and the centred form
where it is large, so a funnel loses its neck even if both occur in one posterior. `centring` learns the numbers.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from posterity.analysis.graph.expressions import Unresolved, call, indexed, plus
from posterity.compiler.binding import declared_names
from posterity.compiler.passes.centring import PREFIX, START
from posterity.compiler.passes.pairing import Pair, Pairing, exchanged, name_of, nested
from posterity.ir import nodes as ir
from posterity.ir.traversal import assigned_names, mentioned_names, walk
from posterity.languages.definition import Translation


def recentre(translation: Translation) -> Translation:
    pairing = Pairing(translation)
    program, data = translation.program, dict(translation.data)
    if not any(each.statement.constraint is None for each in pairing.unknowns):
        return translation
    statements = [(statement,) for statement in program.definitions]
    order = _Order(program.definitions)
    moving = order.descendants(name_of(each.statement.place) for each in pairing.unknowns)
    jumping = order.descendants(
        name_of(unknown.place)
        for unknown in (each.statement for each in pairing.unknowns)
        if unknown.held or unknown.place.type.element == "int"
    )
    tables: list[ir.Variable] = []
    for pair in pairing.pairs():
        if pair.constraint or not pair.row.location_scale or pair.law.lower or pair.law.upper:
            continue
        location, scale = (pair.law.arguments[position] for position in pair.row.location_scale)
        parents, top = mentioned_names((location, scale)), pair.unknown.top
        if not mentioned_names(scale) & moving or {pair.name, *parents} & jumping:
            continue
        if exchanged(statements[top], {pair.unknown: ()}) or {location.type.rank, scale.type.rank} - {
            0,
            pair.place.type.rank,
        }:
            continue
        try:
            ends = [(pairing.size(loop.low), pairing.size(loop.high)) for loop in pair.factor.loops]
            shape = (*(max(high - low + 1, 0) for low, high in ends), *pairing.shape(pair.place))
            if pair.name in parents and order.writers[pair.name][-1] == top and _reads_only_earlier(pair, pairing):
                parents.remove(pair.name)
        except Unresolved:
            continue
        if 0 in shape or not order.put_after(top, parents):
            continue
        name = f"{PREFIX}{len(tables) + 1}"
        data[name] = np.multiply.outer(START, np.ones(shape))
        tables.append(ir.Variable(name, ir.Type("real", len(shape) + 1), tuple(map(ir.Literal, data[name].shape))))
        statements[top] = _recentred(pair, ir.Name(name, tables[-1].type), ends, location, scale)  # type: ignore[assignment]
    if not tables:
        return translation
    definitions = tuple(statement for top in order.sorted() for statement in statements[top])
    return replace(
        translation, program=replace(program, data=(*program.data, *tables), definitions=definitions), data=data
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


def _recentred(
    pair: Pair, table: ir.Name, ends: list[tuple[int, int]], location: ir.Expression, scale: ir.Expression
) -> ir.Body:
    loops = tuple(
        replace(loop, low=ir.Literal(low), high=ir.Literal(high))
        for loop, (low, high) in zip(pair.factor.loops, ends, strict=True)
    )
    turn = [plus(ir.Name(loop.counter, ir.INT), 1 - low) for loop, (low, _) in zip(loops, ends, strict=True)]
    precision, centre, pull = (indexed(table, (ir.Literal(row), *turn)) for row in (1, 2, 3))
    one = ir.Literal(1.0)
    root_kept = call("inv_sqrt", call("add", one, call("multiply", precision, call("multiply", scale, scale))))
    informed = call("subtract", one, call("multiply", root_kept, root_kept))
    shift = call("multiply", informed, call("subtract", centre, call("multiply", pull, location)))
    span = pair.unknown.statement.span
    constraint = ir.Constraint(
        "affine", (call("add", location, shift), call("multiply", scale, root_kept)), span=pair.law.span
    )
    return nested(loops, (ir.Unknown(pair.place, constraint, span=span),))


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
