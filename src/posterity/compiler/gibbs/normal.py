"""Draws a unit whose terms are all normal, with values and means that are linear in it."""

from collections.abc import Callable
from typing import Any

from posterity.analysis.conjugate_pairs import NORMAL_SPREADS
from posterity.analysis.graph.conditionals import Conjugacy, Occurrence
from posterity.compiler.gibbs.blanket import Unit
from posterity.compiler.gibbs.conjugate import bounded_draw, proposing
from posterity.compiler.gibbs.slopes import Slopes, columns_of
from posterity.ir import nodes
from posterity.ir.kernel.arrays import Array, Stored, element_of, empty, zeros
from posterity.ir.kernel.code import Value, staged
from posterity.ir.kernel.staging import is_finite, loop, loop_down, select, sqrt, to_real, total, when
from posterity.maths.distributions import variates
from posterity.maths.functions.factorisations import cholesky_factor
from posterity.maths.functions.products import matmul
from posterity.maths.functions.triangular import solve_lower, solve_lower_transposed

# A column whose precision, given the earlier ones, is a smaller share than this is lost in rounding.
LEAST_PIVOT = 1e-14


class _Quadratic:
    """The log density of a step `s` from the unit's present value is `score . s - s . precision . s / 2`."""

    def __init__(self, unit: Unit, slopes: Slopes):
        self.unit, self.slopes = unit, slopes
        self.precision, self.score = zeros((unit.width, unit.width)), zeros((unit.width,))

    def _earlier(self, column: Any) -> Any:
        return range(column + 1) if isinstance(column, int) else loop(column + 1)

    def _residual_slope(self, factor: list[Occurrence], column: Any) -> Callable[..., Value]:
        signed = [(1 - 2 * each.slot, self.slopes.of(each.expression, each.reach, column)) for each in factor]
        return lambda *indices: sum((sign * element_of(slope, indices) for sign, slope in signed), staged(0.0))

    def add_scalar(self, factor: list[Occurrence]) -> None:
        evaluate, slots = self.unit.lowering.evaluate, factor[0].slots
        residual = to_real(evaluate(slots[0])) - (evaluate(slots[1]) if slots[1:] else 0.0)
        weight, slopes = self._precision_of(slots[2]) if slots[1:] else 1.0, empty((self.unit.width,))
        for column in columns_of(self.unit):
            slopes[column] = self._residual_slope(factor, column)()
        for column in columns_of(self.unit):
            if slopes[column].constant != 0:
                self.score.add(column, -(weight * slopes[column]) * residual)
                for other in self._earlier(column):
                    if slopes[other].constant != 0:
                        self.precision.add((column, other), weight * slopes[column] * slopes[other])

    def _precision_of(self, sd: Any) -> Value:
        if isinstance(sd, nodes.Call) and sd.function == "inv_sqrt":
            return to_real(self.unit.lowering.evaluate(sd.arguments[0]))  # type: ignore[arg-type]
        return 1 / to_real(self.unit.lowering.evaluate(sd)) ** 2

    def add_vector(self, factor: list[Occurrence]) -> None:
        value, mean, spread = map(self.unit.lowering.evaluate, factor[0].slots)
        weighted, size = _times_precision(NORMAL_SPREADS[factor[0].family], spread), value.shape[0]
        residual = Array((size,), lambda i: value[i] - mean[i]).copy()
        slopes = empty((self.unit.width, size))
        for column in columns_of(self.unit):
            slopes[column] = Array((size,), self._residual_slope(factor, column))
        for column in columns_of(self.unit):
            pull = weighted(slopes[column]).stored()
            self.score.add(column, -matmul(pull, residual))
            for other in self._earlier(column):
                self.precision.add((column, other), matmul(pull, slopes[other]))

    def step(self) -> Stored:
        """A draw. A column that the others settle, to rounding, is kept as it is, which is a valid update too."""
        width, factor = self.unit.width, self.precision
        scales, step = empty((width,)), empty((width,))
        for i in loop(width):
            for j in loop(i):
                inner = total(j, lambda k, i=i, j=j: factor[i, k] * factor[j, k])  # type: ignore[misc]
                factor[i, j] = (factor[i, j] - inner) * scales[j]
            pivot = factor[i, i] - total(i, lambda k, i=i: factor[i, k] ** 2)  # type: ignore[misc]
            scales[i] = select(pivot > LEAST_PIVOT * factor[i, i], 1 / sqrt(pivot), 0.0)
            step[i] = (self.score[i] - total(i, lambda k, i=i: factor[i, k] * step[k])) * scales[i]  # type: ignore[misc]
        for i in loop(width):
            step[i] = step[i] + variates.normal()
        for i in loop_down(width):
            step[i] = step[i] * scales[i]
            for k in loop(i):
                step[k] = step[k] - factor[i, k] * step[i]
        return step


def _times_precision(spread: str | None, matrix: Array) -> Callable[[Array], Array]:
    if spread == "precision":
        stored = matrix.stored()
        return lambda vector: matmul(stored, vector)
    factor = matrix.stored() if spread == "factor" else cholesky_factor(matrix)
    return lambda vector: solve_lower_transposed(factor, solve_lower(factor, vector))


def draw_normal(unit: Unit, conjugacy: Conjugacy) -> None:
    with Slopes(unit, conjugacy, scaled=True) as slopes:
        quadratic = _Quadratic(unit, slopes)
        for factor in conjugacy.factors:
            for _ in unit.rounds(factor[0].reach):
                (quadratic.add_vector if factor[0].slots[0].type.rank else quadratic.add_scalar)(factor)
    with proposing(unit, lambda: columns_of(unit)):
        if unit.width == 1:
            element, variance = unit.element(0), 1 / quadratic.precision[0, 0]
            mean = element.at() + quadratic.score[0] * variance
            with when((variance > 0) & is_finite(mean + variance)):
                drawn = bounded_draw("normal", [mean, sqrt(variance)], *unit.bounds())
                element.assign(select(is_finite(drawn), drawn, element.at()))
            return
        step = quadratic.step()
        with when(is_finite(total(unit.width, lambda column: step[column]))):
            for column in columns_of(unit):
                unit.element(column).assign(unit.element(column).at() + step[column])
