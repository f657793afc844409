"""Pairs each `Unknown` statement with the factor that gives just those elements their distribution."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.graph.expressions import Unresolved, call, element, from_one, indexed, substituted
from posterity.analysis.graph.rounds import Fixed, Rounds
from posterity.compiler.binding import Setup, declared_names
from posterity.ir import nodes as ir
from posterity.ir.memo import once_per_program
from posterity.ir.traversal import keeps_axis, mentioned_names, rewrite, root, walk
from posterity.languages.definition import Translation
from posterity.maths.distributions import DISTRIBUTIONS
from posterity.maths.distributions.family import Distribution


@dataclass(frozen=True, eq=False)
class Placed:
    """A statement that runs once in every round of `loops`, within the section's statement number `top`."""

    statement: Any
    loops: tuple[ir.For, ...]
    top: int

    def renaming_to(self, other: Placed) -> dict[str, ir.Expression] | None:
        """The counters of `other` that stand for these, if both have the same rounds."""
        if len(self.loops) != len(other.loops):
            return None
        pairs = list(zip(self.loops, other.loops, strict=True))
        names: dict[str, ir.Expression] = {own.counter: ir.Name(theirs.counter, ir.INT) for own, theirs in pairs}
        same = all(substituted((own.low, own.high), names) == (theirs.low, theirs.high) for own, theirs in pairs)
        return names if same else None


def placed(body: ir.Body, loops: tuple[ir.For, ...] = (), top: int | None = None) -> Iterator[Placed]:
    for position, statement in enumerate(body):
        here = position if top is None else top
        if isinstance(statement, ir.Block):
            yield from placed(statement.body, loops, here)
        elif not isinstance(statement, ir.For):
            yield Placed(statement, loops, here)
        elif not any(isinstance(node, ir.Break | ir.Continue) for node in walk(statement)):
            yield from placed(statement.body, (*loops, statement), here)


def nested(loops: tuple[ir.For, ...], body: ir.Body) -> ir.Body:
    for loop in reversed(loops):
        body = (replace(loop, body=body),)
    return body


def exchanged(body: ir.Body, changes: Mapping[Placed, ir.Body]) -> ir.Body:
    """The body with other statements in the places of some, and without the loops that are left empty."""
    by_identity = {id(old.statement): new for old, new in changes.items()}

    def rule(node: Any) -> Any:
        return () if isinstance(node, ir.For | ir.Block) and not node.body else by_identity.get(id(node), node)

    return rewrite(body, rule)


@dataclass(frozen=True, eq=False)
class Pair:
    """`place` and `constraint` are the unknown's, in terms of the factor's loops."""

    unknown: Placed
    factor: Placed
    place: ir.Name | ir.Index
    constraint: ir.Constraint | None
    row: Distribution

    @property
    def name(self) -> str:
        return name_of(self.place)

    @property
    def law(self) -> ir.Law:
        return self.factor.statement.law


def name_of(place: ir.Node) -> str:
    variable = root(place)
    return variable.name if variable else ""


@once_per_program
def _mentions(program: ir.Program) -> Counter[str]:
    """How often each name stands in the definitions and the model."""
    nodes = list(walk((*program.definitions, *program.model)))
    counts = Counter(node.name for node in nodes if isinstance(node, ir.Name))
    # A declaration's own constraint is a use that no name shows.
    counts.update(node.name for node in nodes if isinstance(node, ir.Variable) and node.constraint)
    return counts


@once_per_program
def reads_target(program: ir.Program) -> bool:
    return any(isinstance(node, ir.CurrentTarget) for node in walk(program))


class Pairing:
    def __init__(self, translation: Translation):
        self.translation, self.program = translation, translation.program
        self.unknowns = [each for each in placed(self.program.definitions) if isinstance(each.statement, ir.Unknown)]
        self.factors = [each for each in placed(self.program.model) if isinstance(each.statement, ir.Factor)]
        self.variables = {n.variable.name: n.variable for n in self.program.definitions if isinstance(n, ir.Declare)}
        self.data_names = {variable.name for variable in self.program.data} | set(declared_names(self.program.setup))
        self.visible = self.data_names | set(declared_names(self.program.definitions))
        self.fixed = Fixed(translation.data)
        self._ran_setup = False

    @property
    def mentions(self) -> Counter[str]:
        return _mentions(self.program)

    @cached_property
    def positive_names(self) -> set[str]:
        """The real variables that hold nothing but unknowns which are bounded below by 0 or more."""
        positive, others = set[str](), set[str]()
        for node in walk(self.program.definitions):
            match node:
                case ir.Unknown(place, ir.Constraint("bounds", (ir.Literal(lower), _))) if lower >= 0:
                    (positive if place.type.element == "real" else others).add(name_of(place))
                case ir.Unknown(place) | ir.Assign(place):
                    others.add(name_of(place))
                case ir.Declare(variable, value) if value:
                    others.add(variable.name)
        return positive - others

    def pairs(self) -> Iterator[Pair]:
        """Those whose law is a row of the table, and could be evaluated outside the model section."""
        if reads_target(self.program):
            return
        by_name = defaultdict(list)
        for factor in self.factors:
            by_name[name_of(left_side(factor.statement))].append(factor)
        for unknown in self.unknowns:
            if unknown.statement.place.type.element != "complex":
                found = (self._pair(unknown, factor) for factor in by_name[name_of(unknown.statement.place)])
                if pair := next(filter(None, found), None):
                    yield pair

    def pairs_by_name(self) -> dict[str, list[Pair]]:
        found = defaultdict(list)
        for pair in self.pairs():
            found[pair.name].append(pair)
        return found

    def is_fixed(self, tree: Any) -> bool:
        """Whether a portable tree reads nothing but data."""
        return not mentioned_names(tree) & (self.visible - self.data_names)

    def is_portable(self, tree: Any, loops: tuple[ir.For, ...]) -> bool:
        """Whether it reads only top-level names and these loops' counters, and has no effects."""
        tree = (tree, *(end for loop in loops for end in (loop.low, loop.high)))
        own = {node.counter for node in walk(tree) if isinstance(node, ir.Tabulate)} | {loop.counter for loop in loops}
        plain = not any(isinstance(node, ir.Apply | ir.Scoped | ir.Closure | ir.Draw) for node in walk(tree))
        return plain and mentioned_names(tree) - own <= self.visible

    def size(self, expression: ir.Expression) -> int:
        """A whole number that the data fix. Raises `Unresolved`."""
        if (value := self.fixed.attempt(expression, Rounds())) is not None:
            return int(value.item())
        draws = any(isinstance(node, ir.Draw) for node in walk((*self.program.setup, *self.program.functions)))
        if self._ran_setup or draws or not mentioned_names(expression) <= self.data_names:
            raise Unresolved
        self._ran_setup, self.fixed.data = True, Setup(self.program).run(self.translation.data, 0)
        return self.size(expression)

    def shape(self, array: ir.Expression) -> tuple[int, ...]:
        """Raises `Unresolved`."""
        for name in mentioned_names(array) & self.variables.keys():
            self.fixed.shapes[name] = tuple(map(self.size, self.variables[name].shape))
        return tuple(map(self.size, self.fixed.shape(array)))

    def rounds(self, loops: tuple[ir.For, ...]) -> Rounds:
        rounds = Rounds()
        for loop in loops:
            rounds, _ = rounds.nested(loop.counter, self._end(loop.low, rounds), self._end(loop.high, rounds))
        return rounds

    def _end(self, end: ir.Expression, outer: Rounds) -> NDArray:
        values = self.fixed.attempt(end, outer)
        return np.array([self.size(end)]) if values is None else values

    def with_literal_ends(self, loops: tuple[ir.For, ...]) -> tuple[ir.For, ...]:
        """As the loops around an `Unknown` may always be. Raises `Unresolved`."""
        return tuple(replace(x, low=ir.Literal(self.size(x.low)), high=ir.Literal(self.size(x.high))) for x in loops)

    def elements(self, place: ir.Expression, rounds: Rounds) -> NDArray:
        """In each round, the position in its flattened variable of a place that is one number. Raises `Unresolved`."""
        base, indices = (place.base, from_one(place)) if isinstance(place, ir.Index) else (place, ())
        if not isinstance(base, ir.Name) or place.type.rank:
            raise Unresolved
        return self._parts(base, indices, rounds)

    def _parts(self, base: ir.Name, indices: tuple, rounds: Rounds) -> NDArray:
        sizes = self.shape(base)[: len(indices)]
        columns = tuple(rounds.each(self.fixed.value(index, rounds)) - 1 for index in indices)
        if not rounds.count or any(x.min() < 0 or x.max() >= size for x, size in zip(columns, sizes, strict=True)):
            raise Unresolved
        return np.ravel_multi_index(columns, sizes) if sizes else np.zeros(rounds.count, int)

    def _pair(self, unknown: Placed, factor: Placed) -> Pair | None:
        law, place, constraint = factor.statement.law, left_side(factor.statement), unknown.statement.constraint
        if not isinstance(law.family, str) or not self.is_portable(factor.statement, factor.loops):
            return None
        row = DISTRIBUTIONS[law.family]
        names = unknown.renaming_to(factor)
        if names is None and unknown.loops:
            with suppress(Unresolved):
                names = unknown.renaming_to(replace(factor, loops=self.with_literal_ends(factor.loops)))
        if names is not None and substituted(unknown.statement.place, names) == place:
            return Pair(unknown, factor, place, constraint and substituted(constraint, names), row)
        try:
            if unknown.loops or not isinstance(unknown.statement.place, ir.Name) or not self.covers(factor, place):
                return None
            if constraint and constraint.arguments:
                assert isinstance(place, ir.Index)
                rank = place.base.type.rank
                parts = (x and _part_of_bound(x, place, rank) for x in constraint.arguments)
                constraint = replace(constraint, arguments=tuple(parts))
        except Unresolved:
            return None
        return Pair(unknown, factor, place, constraint, row)

    def covers(self, factor: Placed, place: ir.Name | ir.Index) -> bool:
        """Whether the rounds of a factor name each part of a variable just once."""
        if (
            not isinstance(place, ir.Index)
            or not isinstance(place.base, ir.Name)
            or any(map(keeps_axis, place.indices))
        ):
            return False
        sizes, rounds = self.shape(place.base)[: len(place.indices)], self.rounds(factor.loops)
        if rounds.count != math.prod(sizes):
            return False
        return bool(np.bincount(self._parts(place.base, from_one(place), rounds)).max() == 1)


def left_side(factor: ir.Factor) -> Any:
    """`to_vector(z) ~ normal(0, s)` is a factor of `z`."""
    match factor.value:
        case ir.Call("to_vector" | "to_row_vector" | "flatten" | "flatten_by_column", (ir.Name() as variable,)):
            operands = (*factor.law.arguments, factor.law.lower, factor.law.upper)
            scalar = isinstance(factor.law.family, str) and not any(x and x.type.rank for x in operands)
            return variable if scalar else factor.value
    return factor.value


def _part_of_bound(bound: ir.Expression, place: ir.Index, rank: int) -> ir.Expression:
    """A bound has the shape of the variable's last dimensions."""
    return element(bound, from_one(place)[rank - bound.type.rank :])


def one_at_a_time(pair: Pair, pairing: Pairing) -> tuple[tuple[ir.For, ...], Any, ir.Law, list[Any]]:
    """Loops over the members of a pair's batch, with the place, the law and the constraint's arguments of one.

    Raises `Unresolved`.
    """
    law, extra = pair.law, pair.place.type.rank - pair.row.rank
    bounds = list(pair.constraint.arguments) if pair.constraint else []
    counters = [ir.Name(f"member:{axis}", ir.INT) for axis in range(extra)]
    sizes = pairing.shape(pair.place)[:extra] if extra else ()
    loops = [
        ir.For(name.name, ir.Literal(1), ir.Literal(size), (), span=law.span)
        for name, size in zip(counters, sizes, strict=True)
    ]

    def member(operand: Any, rank: int = 0) -> Any:
        batch = operand.type.rank - rank if operand else 0
        # In `x ~ normal(ys, 1)` one value has many terms. And an operand that is too long must still be refused.
        if batch and (batch != extra or pairing.shape(operand)[:extra] != sizes):
            raise Unresolved
        return element(operand, counters) if batch else operand

    arguments = tuple(member(x, p.rank) for x, p in zip(law.arguments, pair.row.parameters, strict=False))
    single = replace(law, arguments=arguments, lower=member(law.lower), upper=member(law.upper))
    place = indexed(pair.place, counters) if extra else pair.place
    return (*pair.factor.loops, *loops), place, single, [member(bound) for bound in bounds]


def tighter(function: str, one: ir.Expression | None, other: ir.Expression | None) -> ir.Expression | None:
    return call(function, one, other) if one and other else one or other


def log_mass(law: ir.Law, lower: ir.Expression | None, upper: ir.Expression | None) -> ir.Expression:
    """Of a law of single numbers, above one end and not above the other. There is at least one end."""
    below, above = (
        [ir.Density(end, law, kind, span=law.span) for end in (lower, upper) if end] for kind in ("log_cdf", "log_ccdf")
    )
    if not (lower and upper):
        return above[0] if lower else below[0]
    # The difference is taken in the smaller tail, which keeps its digits.
    in_lower_tail = call("less", below[0], ir.Literal(-math.log(2)))
    return ir.Conditional(in_lower_tail, call("log_diff_exp", *below[::-1]), call("log_diff_exp", *above), ir.REAL)


def fixed_ends(lower: ir.Expression | None, upper: ir.Expression | None) -> tuple[float, float]:
    """The values of two ends that are written as numbers or are absent. Raises `Unresolved`."""
    if any(end and end.type.rank for end in (lower, upper)):
        raise Unresolved
    ends = (lower or ir.Literal(-math.inf), upper or ir.Literal(math.inf))
    low, high = (float(Fixed({}).value(end, Rounds()).item()) for end in ends)
    return low, high


def drawn(loops: tuple[ir.For, ...], place: ir.Name | ir.Index, law: ir.Law) -> ir.Body:
    return nested(loops, (ir.Assign(place, ir.Draw(law, place.type, span=law.span), span=law.span),))


def with_tables(translation: Translation, program: ir.Program, tables: Mapping[str, NDArray]) -> Translation:
    """The translation with this program, which reads these arrays besides its data."""
    new = (
        ir.Variable(name, ir.Type("real" if x.dtype.kind == "f" else "int", x.ndim), tuple(map(ir.Literal, x.shape)))
        for name, x in tables.items()
    )
    return replace(
        translation, program=replace(program, data=(*program.data, *new)), data={**translation.data, **tables}
    )


def without_starts(translation: Translation, program: ir.Program, names: set[str]) -> Translation:
    starts = {name: values for name, values in translation.starts.items() if name not in names}
    return replace(translation, program=program, starts=starts)
