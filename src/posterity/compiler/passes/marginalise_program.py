"""Writes the program in which some discrete unknowns are summed out.

Each factor that depends on them becomes a table of log weights over their states. The model gains the log of the sum
of the tables' product. `generated` begins by drawing the states, and computes again all that follows from them.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.graph.dependencies import unknown_elements, unknown_name
from posterity.analysis.graph.elimination import Tables, circuit
from posterity.analysis.graph.expressions import ONE, call, counter, indexed, plus, substituted, times
from posterity.analysis.graph.inlining import Piece, state
from posterity.analysis.graph.rounds import Rounds
from posterity.analysis.graph.sites import Site
from posterity.analysis.graph.summable import Summation
from posterity.compiler.passes.marginalise import DRAWN_STATES, HUBS, LEANINGS
from posterity.compiler.passes.pairing import with_tables
from posterity.ir.lists import as_nest, spread, starts_of
from posterity.ir.nodes import (
    INT,
    REAL,
    Assign,
    Block,
    Body,
    Call,
    Declare,
    Density,
    Expression,
    Factor,
    For,
    If,
    Index,
    Literal,
    Name,
    Slice,
    Term,
    Type,
    Variable,
)
from posterity.ir.traversal import children, mentioned_names, rewrite, walk
from posterity.languages.definition import Translation

WEIGHTS = Name("sum:weights", Type("real", 1))
STATES = Name(DRAWN_STATES, Type("int", 1))
POSITION, LOW = counter("sum:position"), counter("sum:low")


class _Writer:
    """Makes loops over any rounds. The index tables that they need join the data."""

    def __init__(self) -> None:
        self.tables: dict[str, NDArray] = {}

    def table(self, values: NDArray) -> Name:
        name = Name(f"sum:{len(self.tables)}", Type("real" if values.dtype.kind == "f" else "int", values.ndim))
        self.tables[name.name] = np.ascontiguousarray(values, float if values.dtype.kind == "f" else np.int64)
        return name

    def loops(self, rounds: Rounds, statement: Any) -> Body:
        if not rounds.count:
            return ()
        rounds = rounds.only(mentioned_names(statement))
        nest = as_nest(rounds.table())
        counts = nest.counts if nest else (rounds.count,)
        steps = [counter(f"sum:step{depth}") for depth in range(len(counts))]
        values: dict[str, Expression] = {}
        for column, (name, numbers) in enumerate(rounds.counters.items()):
            if nest:
                values[name] = _affine(nest.first[column], [each[column] for each in nest.steps], steps)
            elif line := as_nest(numbers[:, None], deepest=1):
                values[name] = _affine(line.first[0], line.steps[0], steps)
            else:
                values[name] = indexed(self.table(numbers), (plus(steps[0], 1),))
        body = (substituted(statement, values),)
        for step, count in reversed(list(zip(steps, counts, strict=True))):
            body = (For(step.name, Literal(0), Literal(count - 1), body, span=statement.span),)
        return body


def _affine(first: int, slopes: Any, steps: list[Name]) -> Expression:
    result: Expression = Literal(0)
    for slope, step in zip(slopes, steps, strict=True):
        result = plus(result, times(step, slope))
    return plus(result, first)


def summed_translation(translation: Translation, summation: Summation, counted: Callable[[Any], bool]) -> Translation:
    program, graph, writer = translation.program, summation.graph, _Writer()
    pieces = [piece for piece in summation.pieces if counted(piece.site.source)]
    filling: Body = ()
    tables, entries = [], 0
    for piece in pieces:
        statements, table, size = _weights(piece, summation, writer, entries)
        filling, entries = filling + statements, entries + size
        tables.append(table)
    if len(hubs := summation.hubs()):
        sizes = summation.sizes[hubs]
        writer.tables |= {HUBS: spread(sizes)[0], LEANINGS: np.zeros(sizes.sum())}
        tables.append(Tables(hubs[:, None], np.ones((len(hubs), 1), np.int64), entries + starts_of(sizes)[:-1]))
        filling += (_set_weights(Slice(Literal(entries + 1)), Name(LEANINGS, WEIGHTS.type)),)
        entries += int(sizes.sum())
    filling = (Declare(Variable(WEIGHTS.name, WEIGHTS.type, (Literal(entries),), reported=False)), *filling)
    plan = circuit(summation.sizes, tables, summation.order, entries)
    sums = [Literal(each) if isinstance(each, int) else writer.table(each) for each in plan.sums]
    span = next(iter(summation.summed)).source.span
    total = Term(Call("sum_product", (WEIGHTS, *map(writer.table, plan.totals), *sums), REAL, span=span), span=span)
    states = Call("sum_product_states", (WEIGHTS, *map(writer.table, plan.draws), *sums), STATES.type, span=span)

    # What the model block computes for itself is not there for `generated`.
    own = rewrite(graph.model, lambda node: () if isinstance(node, Factor | Term) else node)
    edits = _Edits(summation, writer)
    definitions, model = edits.applied(graph.definitions), edits.applied(graph.model)
    model = rewrite(model + edits.other_factors(), lambda node: _if_counted(node, counted))
    drawing = (*edits.applied(own), *filling, *_drawn_back(summation, writer, states))
    in_definitions = {id(node) for node in walk(graph.definitions)}
    for site in summation.reached:
        if site.writes and id(site.source) in in_definitions:
            drawing += writer.loops(site.rounds, site.statement)

    starts = {name: np.array(values, float) for name, values in translation.starts.items()}
    for name in starts.keys() & summation.numbers.keys():
        starts[name].reshape(-1)[summation.numbers[name] >= 0] = np.nan
    program = replace(
        program,
        definitions=definitions,
        model=(*model, Block((*filling, total))),
        generated=(Block(drawing), *program.generated),
    )
    starts = {name: values for name, values in starts.items() if not np.isnan(values).all()}
    return with_tables(replace(translation, starts=starts), program, writer.tables)


def _if_counted(node: Any, counted: Callable[[Any], bool]) -> Any:
    return () if isinstance(node, Factor | Term) and not counted(node) else node


def _weights(piece: Piece, summation: Summation, writer: _Writer, start: int) -> tuple[Body, Tables, int]:
    """The loops that fill a piece's tables from `start` on, the table of each round, and the entries used."""
    scope = np.stack(piece.scope, 1)
    lows, sizes = summation.lows[scope], summation.sizes[scope]
    first, kinds = summation.inliner.kinds(piece, [*lows.T, *sizes.T])
    rounds, lows, sizes = piece.rounds.take(first), lows[first], sizes[first]
    strides, entries = np.cumprod(sizes, axis=1) // sizes, sizes.prod(axis=1)
    weight = _log_weight(piece.statement)
    states = [state(slot) for slot in range(len(piece.scope))]

    if np.ptp(sizes, axis=0).any() or np.ptp(lows, axis=0).any():
        base, (rows, offsets) = start + starts_of(entries)[:-1], spread(entries)
        values = lows[rows] + offsets[:, None] // strides[rows] % sizes[rows]
        counters = {**rounds.take(rows).counters, POSITION.name: start + 1 + np.arange(len(rows))}
        counters |= {name.name: column for name, column in zip(states, values.T, strict=True)}
        body = writer.loops(Rounds(len(rows), counters), _set_weights(POSITION, weight))
    else:
        # With the states outside, what depends on them alone is lifted out, and the rounds run in vector lanes.
        base, strides = start + np.arange(len(first)), strides * len(first)
        position = plus(_affine(1 - int(lows[0] @ strides[0]), strides[0].tolist(), states), POSITION)
        rounds = Rounds(rounds.count, {**rounds.counters, POSITION.name: base})
        body = writer.loops(rounds, _set_weights(position, weight))
        for name, low, size in zip(states, lows[0].tolist(), sizes[0].tolist(), strict=True):
            body = (For(name.name, Literal(low), Literal(low + size - 1), body),)
    return body, Tables(scope, strides[kinds], base[kinds]), int(entries.sum())


def _set_weights(index: Expression | Slice, value: Expression) -> Assign:
    return Assign(Index(WEIGHTS, (index,), value.type), value)


def _log_weight(statement: Factor | Term) -> Expression:
    """A state that is impossible has weight zero and no derivative, whatever was computed on the way."""
    if isinstance(statement, Factor):
        return Density(statement.value, statement.law, "log_weight", span=statement.span)
    weight, impossible = Call("sum", (statement.value,), REAL, span=statement.span), Literal(-math.inf)
    return call("select", Call("greater", (weight, impossible), INT), weight, impossible)


def _drawn_back(summation: Summation, writer: _Writer, states: Expression) -> Body:
    body: Body = (Declare(Variable(STATES.name, STATES.type, (Literal(len(summation.sizes)),)), states),)
    for site, summed in summation.summed.items():
        numbers = summation.numbers[unknown_name(site)][unknown_elements(site)[summed, 0]]
        counters = site.rounds.take(np.flatnonzero(summed)).counters
        counters |= {POSITION.name: numbers + 1, LOW.name: summation.lows[numbers]}
        value = plus(indexed(STATES, (POSITION,)), LOW)
        body += writer.loops(Rounds(len(numbers), counters), Assign(site.statement.place, value))
    return body


class _Edits:
    """Takes out of the program the rounds that the sum has taken over."""

    def __init__(self, summation: Summation, writer: _Writer):
        self.writer, self.graph = writer, summation.graph
        self.plain, taken = summation.plain, summation.summed | summation.reached
        self.left = {site: np.flatnonzero(~rounds) for site, rounds in taken.items()}
        self.replacements = {id(site.source): self._kept_in_place(site) for site in taken}
        self.unknowns = {id(site.source): site for site in summation.summed}

    def _rest(self, site: Site) -> Body:
        return self.writer.loops(site.rounds.take(self.left[site]), site.statement)

    def other_factors(self) -> Body:
        bodies = [self._rest(site) for site in self.left if site.weighs]
        return sum(bodies + [self.writer.loops(piece.rounds, piece.statement) for piece in self.plain], ())

    def _kept_in_place(self, site: Site) -> Body:
        """An assignment must keep its turn, so it stays in its loops, under a table of the elements still wanted."""
        if not isinstance(site.statement, Assign) or not len(self.left[site]):
            return ()
        ((place, written),) = site.writes.items()
        wanted = self.graph.blank(written.name, 0)
        wanted[written.taken_by(self.left[site])] = 1
        table = self.writer.table(wanted.reshape(self.graph.fixed.shapes[written.name]))
        flags = substituted(place, {written.name: table})
        body: Body = (If(Call("max", (flags,), INT) if flags.type.rank else flags, (site.statement,)),)
        axes = [name for name in site.rounds.counters if name.startswith("axis:")]
        for name, size in reversed(list(zip(axes, self.graph.fixed.shape(site.source.place), strict=False))):
            body = (For(name, ONE, size, body),)
        return body

    def applied(self, body: Body) -> Body:
        """The discrete unknowns that are left have fixed bounds, or none, so they may come before their loops."""
        result: Body = ()
        for statement in body:
            for node in walk(statement):
                result += self._rest(self.unknowns[id(node)]) if id(node) in self.unknowns else ()
            result += self._edited(statement)
        return result

    def _edited(self, statement: Any) -> Body:
        if id(statement) in self.replacements:
            return self.replacements[id(statement)]
        if not any(
            isinstance(child, For | If | Block) or id(child) in self.replacements for child in children(statement)
        ):
            return (statement,)
        fields = ("then", "otherwise") if isinstance(statement, If) else ("body",)
        bodies = {name: tuple(new for old in getattr(statement, name) for new in self._edited(old)) for name in fields}
        return (replace(statement, **bodies),) if any(bodies.values()) else ()
