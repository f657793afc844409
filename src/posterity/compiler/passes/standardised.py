"""Finds hierarchies that are written in non-centred form: unknowns of unit scale that an unknown scale multiplies.

What it finds only guides a change of variables, so a wrong guess can cost time but cannot change the posterior.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from posterity.analysis.graph.expressions import (
    ONE,
    REPEATS,
    Unresolved,
    all_indices,
    call,
    element,
    indexed,
    substituted,
)
from posterity.analysis.graph.tidy import tidied
from posterity.compiler.passes.pairing import Pairing, Placed, left_side, name_of, placed
from posterity.compiler.passes.stretches import STEP
from posterity.ir import nodes as ir
from posterity.ir.traversal import children, keeps_axis, mentioned_names, rewrite, root, walk
from posterity.maths.distributions import DISTRIBUTIONS

MOST_ROWS = 10  # That have scales of their own, or are correlated.
MOST_LOCALS = 5  # Of a function that is read as one formula, which may double in size with each.
ZERO = ir.Literal(0.0)
STATEMENTS = (ir.Assign, ir.Declare, ir.Factor, ir.Term)


@dataclass(frozen=True)
class Part:
    """In each round of `loops`, `location + scale * place` is a member of a hierarchy. With no scale, it is not.

    In a walk the location reads `level`, a place that holds `origin` until a round fills it with `carried`.
    """

    loops: tuple[ir.For, ...]
    place: Any
    location: ir.Expression = ZERO
    scale: Any = None
    level: Any = None
    carried: Any = None
    origin: ir.Expression = ZERO


@dataclass(frozen=True)
class _Use:
    """The sum of the `terms`, plus the product of the `factors` and the place, perhaps mixed or `summed` along."""

    place: Any
    factors: tuple[Any, ...] = ()
    terms: tuple[Any, ...] = ()
    mixing: Any = None
    summed: bool = False


class Standardised:
    """`moving` are the names that depend on unknowns."""

    def __init__(self, pairing: Pairing, moving: set[str]):
        self.pairing, self.moving = pairing, moving
        program = pairing.program
        self._formulas = {each.name: each for each in program.functions if _is_formula(each)}
        self._statements = [
            each
            for each in placed((*tidied(program.definitions), *program.model))
            if isinstance(each.statement, STATEMENTS)
        ]
        constraints = ((name_of(each.statement.place), each.statement.constraint) for each in pairing.unknowns)
        self._triangular = {name for name, given in constraints if given and given.kind.startswith("cholesky")}

    def unknowns(self) -> Iterator[Placed]:
        """Whole, unbounded arrays whose only distribution is a standard one."""
        pairing = self.pairing
        names = [name_of(each.statement.place) for each in pairing.unknowns]
        for name, unknown in zip(names, pairing.unknowns, strict=True):
            statement, variable = unknown.statement, pairing.variables.get(name)
            if statement.constraint or statement.held or not variable or names.count(name) > 1:
                continue
            laws = [each.statement.law for each in pairing.factors if name_of(left_side(each.statement)) == name]
            if variable.type.element == "real" and variable.type.rank and laws and all(map(_is_standard, laws)):
                with suppress(Unresolved):
                    if isinstance(statement.place, ir.Name) or pairing.covers(unknown, statement.place):
                        yield unknown

    def parts(self, name: str, barred: set[str], with_terms: bool) -> list[Part]:
        """Parts that make up the variable, in an order in which each reads only earlier ones, and nothing `barred`."""
        whole = ir.Name(name, self.pairing.variables[name].type)
        uses = list(self._uses_of(name))
        for statement, use in uses:
            if use.summed or _reads_other_steps(statement.statement, use):
                return self._walk(use, statement, whole, barred)
        rows: dict[float, Part] = {}
        for statement, use in uses:
            with suppress(Unresolved):
                use = self._portable(use, statement.loops, barred, with_terms)
                if use.mixing:
                    parts = self._mixed(use, whole)
                elif isinstance(row := all_indices(use.place)[0], ir.Literal) and whole.type.rank > 1:
                    if (part := self._part(use, (), indexed(whole, (row,)))).scale:
                        rows.setdefault(row.value, part)
                    continue
                else:
                    covering = self.pairing.covers(statement, use.place)
                    parts = [self._part(use, *((statement.loops, use.place) if covering else ((), whole)))]
                if any(part.scale for part in parts):
                    return parts
        return [rows.get(row.value, Part((), indexed(whole, (row,)))) for row in self._rows(whole, 0)] if rows else []

    def _uses_of(self, name: str) -> Iterator[tuple[Placed, _Use]]:
        for each in self._statements:
            with suppress(Unresolved):  # In a loop that never runs, indices may be out of range.
                if name in mentioned_names(each.statement) and self.pairing.rounds(each.loops).count:
                    yield from ((each, use) for use in self._uses(rewrite(each.statement, self._inlined), name))

    def _inlined(self, node: Any) -> Any:
        if not isinstance(node, ir.Apply) or not (function := self._formulas.get(node.function)):
            return node
        values = {parameter.name: given for parameter, given in zip(function.parameters, node.arguments, strict=True)}
        body: Any = function.body
        for local in body[:-1]:
            values[local.variable.name] = substituted(local.value, values)
        return substituted(body[-1].values[0], values)

    def _uses(self, node: Any, name: str) -> Iterator[_Use]:
        """The largest ones, leaving out what is evaluated only on some condition."""
        if use := self._use(node, name):
            yield use
            for term in use.terms:
                yield from self._uses(term, name)
        elif isinstance(node, (*STATEMENTS, ir.Law, ir.Density, ir.Call, ir.Index, ir.Apply)):
            for child in children(node):
                yield from self._uses(child, name)

    def _use(self, node: Any, name: str) -> _Use | None:
        if isinstance(node, ir.Name | ir.Index):
            direct = name_of(node) == name and isinstance(getattr(node, "base", node), ir.Name)
            return _Use(node) if direct else None
        if isinstance(node, ir.Call) and node.function == "cumulative_sum":
            steps: Any = node.arguments[0]
            *origin, steps = steps.arguments if getattr(steps, "function", "") == "append_row" else (steps,)
            use = self._use(steps, name)
            return replace(use, terms=tuple(origin), summed=True) if use and not use.mixing else None
        if not isinstance(node, ir.Call) or len(node.arguments) != 2:
            return None
        first: Any = node.arguments[0]
        second: Any = node.arguments[1]
        if not (use := self._use(second, name)):
            if node.function not in ("add", "subtract", "multiply", "divide") or not (use := self._use(first, name)):
                return None
            first = call("inv", second) if node.function == "divide" else second
            first = call("negate", first) if node.function == "subtract" else first
        elif node.function in ("subtract", "divide"):
            return None
        if node.function in ("add", "subtract"):
            return replace(use, terms=(*use.terms, first))
        if use.terms:
            return None
        if node.function in ("multiply", "divide") or (node.function == "diag_pre_multiply" and use.mixing):
            return replace(use, factors=(*use.factors, first))
        if node.function == "matmul" and use == _Use(use.place):
            scaled = isinstance(first, ir.Call) and first.function == "diag_pre_multiply"
            *factors, mixing = first.arguments if scaled else (first,)
            if root(mixing) and name_of(mixing) in self._triangular and mixing.type.rank == 2:
                return _Use(use.place, tuple(factors), mixing=mixing)
        return None

    def _portable(self, use: _Use, loops: tuple[ir.For, ...], barred: set[str], with_terms: bool) -> _Use:
        def usable(operands: tuple, loops: tuple[ir.For, ...]) -> tuple:
            real = (each for each in operands if each.type.element != "complex")
            return tuple(x for x in real if self.pairing.is_portable(x, loops) and not mentioned_names(x) & barred)

        if use.mixing and not usable((use.mixing,), ()):
            raise Unresolved
        return replace(use, factors=usable(use.factors, loops), terms=usable(use.terms, loops) if with_terms else ())

    def _fitting(self, operands: tuple, loops: tuple[ir.For, ...], shape: tuple[int, ...] | None) -> list[Any]:
        """Those that are single numbers, or have this shape, in each round."""
        fitting = []
        for operand in (each for each in operands if self.pairing.is_portable(each, loops)):
            with suppress(Unresolved):
                if not operand.type.rank or self.pairing.shape(operand) == shape:
                    fitting.append(operand)
        return fitting

    def _part(self, use: _Use, loops: tuple[ir.For, ...], place: Any) -> Part:
        shape = self.pairing.shape(place) if place == use.place else None
        factors, terms = (self._fitting(each, loops, shape) for each in (use.factors, use.terms))
        if not mentioned_names(tuple(factors)) & self.moving:
            return Part(loops, place)
        return Part(
            self.pairing.with_literal_ends(loops), place, _joined("add", terms, 0.0), _joined("multiply", factors, 1.0)
        )

    def _walk(self, use: _Use, statement: Placed, whole: ir.Name, barred: set[str]) -> list[Part]:
        """No parts unless it is one plain walk, since steps that are taken for separate effects mix far worse."""
        if whole.type.rank == 1:
            with suppress(Unresolved):
                parts = self._summed(use, whole, barred) if use.summed else self._looped(use, statement, whole, barred)
                return parts if parts[-1].scale else []
        return []

    def _summed(self, use: _Use, whole: ir.Name, barred: set[str]) -> list[Part]:
        """`terms + scale * cumulative_sum(z)`. Raises `Unresolved`."""
        if use.place != whole:
            raise Unresolved
        use, shape = self._portable(use, (), barred, True), self.pairing.shape(whole)
        loops = (ir.For(STEP.name, ONE, ir.Literal(shape[0]), ()),)
        factors, terms = (
            tuple(_member(x, STEP) for x in self._fitting(each, (), shape)) for each in (use.factors, use.terms)
        )
        place = indexed(whole, (STEP,))
        part, level = self._part(_Use(place, factors, terms), loops, place), _level(place)
        if not part.scale:
            raise Unresolved
        carried = call("add", level, call("multiply", part.scale, place))
        return [replace(part, location=call("add", part.location, level), level=level, carried=carried)]

    def _looped(self, use: _Use, statement: Placed, whole: ir.Name, barred: set[str]) -> list[Part]:
        """`x[t] = f(x[t - 1]) + scale * z[t]`, up to the last z. Raises `Unresolved`."""
        pairing, target, level = self.pairing, statement.statement.place, _level(use.place)
        rounds = pairing.rounds(statement.loops)
        steps, made = pairing.elements(use.place, rounds), pairing.elements(target, rounds)
        to_the_end = np.arange(steps[0], pairing.shape(whole)[0])
        if len(statement.loops) != 1 or target.base.type.rank != 1 or not np.array_equal(steps, to_the_end):
            raise Unresolved

        def with_zero(node: Any, stand_in: ir.Expression = ZERO) -> Any:
            if not isinstance(node, ir.Index) or name_of(node) != name_of(target):
                return node
            if not np.array_equal(pairing.elements(node, rounds)[1:], made[:-1]):
                raise Unresolved
            return stand_in

        plain = self._portable(replace(use, terms=rewrite(use.terms, with_zero)), statement.loops, barred, True)
        part = self._part(plain, statement.loops, use.place)
        if len(plain.terms) < len(use.terms) or not part.scale:
            raise Unresolved
        location = _joined("add", list(rewrite(use.terms, partial(with_zero, stand_in=level))), 0.0)
        carried = call("add", location, call("multiply", part.scale, use.place))
        first = [Part((), indexed(whole, (ir.Slice(ONE, ir.Literal(int(steps[0]))),)))] if steps[0] else []
        origin = self._origin(indexed(target.base, (ir.Literal(int(made[0])),)), whole, steps[0], barred)
        return [*first, replace(part, location=location, level=level, carried=carried, origin=origin)]

    def _origin(self, place: ir.Expression, whole: ir.Name, earlier: int, barred: set[str]) -> ir.Expression:
        """The value given to this place, if it reads nothing barred but the first `earlier` steps."""
        known = [indexed(whole, (ir.Literal(step + 1),)) for step in range(earlier)]
        for each in self._statements:
            if isinstance(each.statement, ir.Assign) and each.statement.place == place and not each.loops:
                rest = rewrite(each.statement.value, lambda node: ZERO if node in known else node)
                if self.pairing.is_portable(rest, ()) and not mentioned_names(rest) & barred:
                    return each.statement.value
        return ZERO

    def _rows(self, whole: ir.Name, axis: int) -> list[ir.Literal]:
        count = self.pairing.shape(whole)[axis]
        return [ir.Literal(row + 1) for row in range(count if count <= MOST_ROWS else 0)]

    def _mixed(self, use: _Use, whole: ir.Name) -> list[Part]:
        """Under a triangular factor, each row's location depends on the rows before it."""
        axis = [keeps_axis(index) for index in all_indices(use.place)].index(True)
        rows, parts = self._rows(whole, axis), []
        if self.pairing.shape(use.mixing) != (len(rows), len(rows)):
            raise Unresolved
        places = [indexed(whole, (*[ir.Slice()] * axis, row)) for row in rows]
        factors = self._fitting(use.factors, (), (len(rows),))
        terms = self._fitting(use.terms, (), self.pairing.shape(whole) if use.place == whole else (len(rows),))
        for k, (row, place) in enumerate(zip(rows, places, strict=True)):
            weights = [
                _joined("multiply", [*(_member(x, row) for x in factors), element(use.mixing, (row, j))], 1.0)
                for j in rows
            ]
            earlier = [call("multiply", *pair) for pair in zip(weights, places[:k], strict=False)]
            parts.append(
                Part((), place, _joined("add", [*(_member(x, row) for x in terms), *earlier], 0.0), weights[k])
            )
        return parts


def _reads_other_steps(statement: Any, use: _Use) -> bool:
    if not isinstance(statement, ir.Assign):
        return False
    reads = (node for node in walk(use.terms) if isinstance(node, ir.Index))
    return any(name_of(read) == name_of(statement.place) and read != statement.place for read in reads)


def _level(step: Any) -> ir.Expression:
    """Where a walk stands before this step."""
    return indexed(ir.Name(f"level:{name_of(step)}", ir.Type("real", 1)), step.indices)


def _member(operand: Any, row: ir.Expression) -> Any:
    return indexed(operand, (row,)) if operand.type.rank else operand


def _joined(function: str, operands: list[Any], neutral: float) -> ir.Expression:
    """Always real, and the neutral number folds away."""
    return reduce(partial(call, function), [ir.Literal(neutral), *operands])


def _is_formula(function: ir.Function) -> bool:
    """Whether it names a few values and returns one."""
    if len(function.results) != 1 or not 0 < len(function.body) <= MOST_LOCALS + 1:
        return False
    *first, last = function.body
    return isinstance(last, ir.Return) and all(isinstance(each, ir.Declare) and each.value for each in first)


def _is_standard(law: ir.Law) -> bool:
    if law.family == "std_normal":
        return not (law.lower or law.upper)
    if not isinstance(law.family, str) or law.lower or law.upper:
        return False
    given = (law.arguments[k] for k in DISTRIBUTIONS[law.family].location_scale or ())
    match [x.arguments[0] if isinstance(x, ir.Call) and x.function in REPEATS else x for x in given]:
        case [ir.Literal(0), ir.Literal(1) | ir.Call("inv_sqrt" | "sqrt" | "inv", (ir.Literal(1),))]:
            return True
    return False
