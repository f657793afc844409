"""One unit and its Markov blanket, in the kernel that is being built."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from posterity.analysis.graph.blankets import Reach
from posterity.analysis.graph.sites import Confined
from posterity.compiler.gibbs.edges import with_edges_averaged
from posterity.compiler.gibbs.factorials import looked_up
from posterity.compiler.gibbs.invariants import SweepLowering
from posterity.compiler.gibbs.plan import Update
from posterity.compiler.gibbs.tables import Tables
from posterity.compiler.loops.summands import summands
from posterity.compiler.lowering.statements import Lowering
from posterity.compiler.lowering.variables import as_array
from posterity.ir.kernel.arrays import Stored
from posterity.ir.kernel.code import PURE, Block, Scalar, Value, is_read_only, staged
from posterity.ir.kernel.staging import Cell, is_finite, select, to_real
from posterity.ir.traversal import unknown_names
from posterity.maths import constraints


@dataclass(frozen=True)
class Score:
    """How many terms have zero density, and the log density of the rest, up to a constant.

    A chain that starts where the density is zero climbs out, because fewer failures always win.
    """

    failures: Value
    log_density: Value


def flat(variable: Any) -> Stored:
    return Stored(variable.buffer, (variable.size,), variable.type, variable.offset)


def ignore(_: Scalar) -> None:
    """Takes the terms and the rejections of code that is run only for what it assigns."""


@contextmanager
def listening(lowering: Lowering, add: Callable[[Value], None], demand: Callable[[Value], None]) -> Iterator[None]:
    outer = lowering.add_term, lowering.builder.on_rejection
    lowering.add_term, lowering.builder.on_rejection = add, demand
    yield
    lowering.add_term, lowering.builder.on_rejection = outer


class _Total:
    """A sum that stays out of memory unless a term arrives from an inner block."""

    def __init__(self, lowering: Lowering):
        self.builder, self.block = lowering.builder, lowering.builder.block
        self.direct, self.inner = staged(0.0), Cell(0.0)

    def add(self, term: Value) -> None:
        if self.builder.block is self.block:
            self.direct += term
        else:
            self.inner.add(term)

    @property
    def value(self) -> Value:
        return self.direct + self.inner.value


class Unit:
    """Unit number `index` of an update. `slopes` is working memory for `Slopes`."""

    def __init__(
        self, lowering: SweepLowering, tables: Tables, update: Update, index: Value, slopes: dict[str, Stored]
    ):
        self.lowering, self.tables, self.update, self.index, self.slopes = lowering, tables, update, index, slopes
        self.width = update.units.width
        changed = update.changed
        self._unchanged = {
            variable.buffer
            for name, variable in lowering.scope.items()
            if isinstance(variable, Stored) and name not in changed
        }

    def element(self, column: int | Value) -> Stored:
        """A column that is known only at run time needs units of one part, which is the case for wide ones."""
        if isinstance(column, int):
            name, elements = self.update.units.columns()[column]
            position = self.tables.look_up(elements, self.index)
        else:
            ((name, elements),) = self.update.units.parts
            position = self.tables.look_up(elements.ravel(), self.index * self.width + column)
        return flat(self.lowering.scope[name]).part(position)

    @contextmanager
    def _in_own_round(self) -> Iterator[None]:
        site, rows = self.update.site, self.update.rows
        assert site and rows is not None
        counters = {
            name: self.tables.look_up(values[rows], self.index) for name, values in site.rounds.counters.items()
        }
        with self.lowering.binding(counters):
            yield

    def place(self) -> Any:
        """The unit, in the shape that the model gives it."""
        assert self.update.site
        with self._in_own_round():
            return self.lowering.place(self.update.site.statement.place)

    def bounds(self) -> list[Any]:
        """Of a scalar, as they are now. An end that is absent is None."""
        if self.update.constraint is None:
            return [None, None]
        with self._in_own_round():
            return self.lowering.constraint_arguments(self.update.constraint)

    def rounds(self, reach: Reach) -> Iterator[None]:
        """A loop over the rounds of a site that this unit affects, with the site's counters in scope."""
        rounds = reach.site.rounds.take(reach.rounds)
        if reach.starts is None:
            rows = self.tables.rows(rounds.table())
        else:
            rows = self.tables.rows_of(rounds.table(), reach.starts, self.index)
        for row in rows:
            with self.lowering.in_round(reach.site, dict(zip(rounds.counters, row, strict=True))):
                yield

    def refresh(self) -> None:
        """Compute again what follows from the unit."""
        for reach in self.update.blanket:
            if reach.site.writes:
                for _ in self.rounds(reach):
                    self.lowering.run((reach.site.statement,))

    def score(self, trial: Block | None, reaches: Sequence[Reach] | None = None) -> Score:
        """Refresh, and weigh. Terms that stay the same within `trial`, the loop that tries values, are left out."""
        failures, log_density = Cell(0.0), Cell(0.0)
        for reach in self.update.blanket if reaches is None else reaches:
            for _ in self.rounds(reach):
                if not reach.site.weighs:
                    self.lowering.run((reach.site.statement,))
                    continue
                broken, weight = self._weigh(reach.site.statement, trial)
                possible = (broken == 0) & is_finite(weight)
                failures.add(select(possible, 0.0, 1.0))
                log_density.add(select(possible, weight, 0.0))
        return Score(failures.value, log_density.value)

    def _weigh(self, statement: Any, trial: Block | None) -> tuple[Value, Value]:
        lowering, known = self.lowering, dict[Value, bool]()
        broken, weight = _Total(lowering), _Total(lowering)

        def matters(value: Value) -> bool:
            if trial is None:
                return True
            blocks = [block for block in lowering.builder.block.outwards() if block.depth > weight.block.depth]
            always = all(block.kind == "for" and self._is_steady(block.count, trial, known) for block in blocks)
            return not (always and self._is_steady(value, trial, known))

        def add(term: Scalar) -> None:
            for part, factor in summands(to_real(term)):
                if matters(part):
                    weight.add(looked_up(part) * factor)

        def demand(condition: Value) -> None:
            if matters(condition):
                broken.add(select(condition, 0.0, 1.0))

        with listening(lowering, add, demand):
            if isinstance(statement, Confined):
                arguments = lowering.constraint_arguments(statement.constraint)
                constraints.check(
                    statement.constraint.kind, arguments, as_array(lowering.evaluate(statement.place)), ""
                )
            else:
                lowering.run(with_edges_averaged(statement, unknown_names(lowering.program)))
        return broken.value, weight.value

    def _is_steady(self, value: Value, trial: Block, known: dict[Value, bool]) -> bool:
        if value not in known:
            if not trial.holds(value):
                known[value] = True
            elif value.code == "counter":
                known[value] = value.block is not trial and self._is_steady(value.block.count, trial, known)
            elif value.code == "load":
                buffer, index = value.args
                steady = is_read_only(buffer) or buffer in self._unchanged
                known[value] = steady and self._is_steady(index, trial, known)
            else:
                known[value] = value.code in PURE and all(self._is_steady(arg, trial, known) for arg in value.args)
        return known[value]
