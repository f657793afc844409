"""The slopes of a blanket's variables by one unit, in the kernel that is being built."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from posterity.analysis.graph.blankets import Reach
from posterity.analysis.graph.conditionals import Conjugacy, Occurrence
from posterity.analysis.graph.forms import slope_name
from posterity.compiler.gibbs.blanket import Unit
from posterity.ir import nodes
from posterity.ir.kernel.arrays import Array, Stored
from posterity.ir.kernel.code import INT, Value, staged
from posterity.ir.kernel.staging import loop, select
from posterity.ir.traversal import mentioned_names

# A unit with no more columns than this has its own code for each, in which most slopes are constants.
MOST_SPELT_OUT = 10


def columns_of(unit: Unit) -> Iterator[Any]:
    """A loop over a unit's columns."""
    spelt_out = unit.width <= MOST_SPELT_OUT or len(unit.update.units.parts) > 1
    return iter(range(unit.width)) if spelt_out else loop(unit.width)


def needs_slopes(conjugacy: Conjugacy) -> bool:
    return conjugacy.family == "normal" or not all(each.form.sure for factor in conjugacy.factors for each in factor)


class Slopes:
    """Within `with`, the arrays `unit.slopes` hold the slopes of the computed variables. Outside it they are zero.

    If not `scaled`, they only mark what depends on the unit.
    """

    def __init__(self, unit: Unit, conjugacy: Conjugacy, scaled: bool):
        self.unit, self.forms, self.scaled = unit, conjugacy.forms, scaled
        self.writers = [
            reach
            for reach in (unit.update.blanket if needs_slopes(conjugacy) else ())
            if reach.site.writes
            and (form := self.forms.of(reach.site.statement.value, reach))
            and (form.linear if scaled else form.power)
        ]
        self._codes: dict[str, Stored] = {}

    def __enter__(self) -> Slopes:
        for reach in self.writers:
            for _ in self.unit.rounds(reach):
                for column in columns_of(self.unit):
                    self._place(reach, column).assign(self.of(reach.site.statement.value, reach, column))
        return self

    def __exit__(self, failure: Any, *_: object) -> None:
        for reach in () if failure else self.writers:
            for _round in self.unit.rounds(reach):
                for column in columns_of(self.unit):
                    self._place(reach, column).assign(0.0)

    def _place(self, reach: Reach, column: int | Value) -> Stored:
        ((place, written),) = reach.site.writes.items()
        return self.unit.lowering.part_of(place, self.unit.slopes[written.name].part(column), {})

    def of(self, expression: nodes.Expression, reach: Reach, column: int | Value) -> Any:
        if self.scaled:
            slope = self.forms.slope(expression, reach, column if isinstance(column, int) else None)
        else:
            slope = self.forms.marker(expression, reach)
        wanted = mentioned_names(slope)
        arrays = {
            slope_name(name): self._array(name, column) for name in self.forms.variables if slope_name(name) in wanted
        }
        with self.unit.lowering.binding(arrays):
            return self.unit.lowering.evaluate(slope)

    def depends(self, occurrence: Occurrence) -> Value:
        """Whether a scalar slot depends on the unit in the current round."""
        return staged(True) if occurrence.form.sure else self.of(occurrence.expression, occurrence.reach, 0) != 0

    def _array(self, name: str, column: int | Value) -> Array:
        unit = self.unit
        computed = unit.slopes[name].part(column) if name in self.forms.computed else None
        if name not in unit.update.units.names:
            assert computed
            return computed
        if name not in self._codes:
            shape = self.forms.graph.fixed.shapes[name]
            self._codes[name] = Stored(unit.tables.array(self.forms.codes(name)).buffer, shape, INT)
        codes, own = self._codes[name], unit.index * unit.width + column

        def slope(*indices: Value) -> Value:
            return select(codes.at(*indices) == own, 1.0, computed.at(*indices) if computed else 0.0)

        return Array(codes.shape, slope)
