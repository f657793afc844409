"""Draws from full conditionals in the gamma, beta, Dirichlet and Wishart families."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from posterity.analysis.conjugate_pairs import BETA_TERMS, DIRICHLET_TERMS, GAMMA_TERMS
from posterity.analysis.graph.conditionals import Conjugacy, Occurrence
from posterity.analysis.graph.sites import Confined
from posterity.compiler.gibbs.blanket import Unit, ignore, listening
from posterity.compiler.gibbs.slopes import Slopes
from posterity.ir import nodes
from posterity.ir.kernel.arrays import Array, Stored, empty, zeros
from posterity.ir.kernel.code import Value, staged
from posterity.ir.kernel.staging import Cell, each, is_finite, loop, maximum, minimum, select, to_int, to_real, when
from posterity.maths.distributions import DISTRIBUTIONS, laws
from posterity.maths.distributions.tails import truncated_draw
from posterity.maths.elementary import SMALLEST_NORMAL, power
from posterity.maths.functions import FUNCTIONS


@contextmanager
def proposing(unit: Unit, columns: Callable[[], Iterator[Any]]) -> Iterator[None]:
    """The body may set the unit. A value that breaks another variable's constraint is put back, as Metropolis would."""
    guards = [reach for reach in unit.update.blanket if isinstance(reach.site.statement, Confined)]
    before = empty((unit.width,))
    for column in columns() if guards else ():
        before[column] = unit.element(column).at()
    yield
    unit.refresh()
    if guards:
        with when(unit.score(None, guards).failures > 0):
            for column in columns():
                unit.element(column).assign(before[column])
            unit.refresh()


def bounded_draw(family: str, arguments: list[Value], lower: Any, upper: Any) -> Value:
    """NaN if there is no mass between the bounds."""
    row = DISTRIBUTIONS[family]
    assert row.draw
    return (
        row.draw(*arguments)
        if lower is None and upper is None
        else truncated_draw(row, arguments, lower, upper, ignore)
    )


def _cutting_bounds(unit: Unit, low: float, high: float) -> tuple[Any, Any]:
    """The unit's bounds, without those that its family keeps anyway."""
    (lower, upper), support = unit.bounds(), unit.update.support
    # An end that moves counts as infinite in `support`, and may cut.
    cuts_below = lower is not None and not ((support.low <= low) & np.isfinite(support.low)).all()
    cuts_above = upper is not None and not ((support.high >= high) & np.isfinite(support.high)).all()
    return to_real(lower) if cuts_below else None, to_real(upper) if cuts_above else None


def _gains(
    unit: Unit, conjugacy: Conjugacy, slopes: Slopes, gain: Callable[[Occurrence], Callable]
) -> tuple[Value, Value]:
    totals = Cell(0.0), Cell(0.0)
    for factor in conjugacy.factors:
        for _ in unit.rounds(factor[0].reach):
            slots = [to_real(unit.lowering.evaluate(slot)) for slot in factor[0].slots]
            for occurrence in factor:
                active = slopes.depends(occurrence)
                for total, term in zip(totals, gain(occurrence)(*slots), strict=True):
                    total.add(select(active, to_real(term), 0.0))
    return totals[0].value, totals[1].value


def _keep_if_valid(element: Stored, before: Value, valid: Value, draw: Callable[[], Value]) -> None:
    """Where the density is zero, the conditional may be no distribution at all."""
    element.assign(before)
    with when(valid):
        drawn = draw()
        element.assign(select(is_finite(drawn), drawn, before))


def draw_gamma(unit: Unit, conjugacy: Conjugacy) -> None:
    element, exponent = unit.element(0), conjugacy.power
    before, (lower, upper) = element.at(), _cutting_bounds(unit, 0, math.inf)
    ends = [None if end is None else power(maximum(end, 0.0), exponent) for end in (lower, upper)]
    with proposing(unit, lambda: iter([0])):
        # With the unit at 1, each slot is its coefficient.
        element.assign(1.0)
        unit.refresh()
        with Slopes(unit, conjugacy, scaled=False) as slopes:
            gained, rate = _gains(unit, conjugacy, slopes, lambda each: GAMMA_TERMS[each.key].gain)
        shape = gained + 1 / exponent

        def draw() -> Value:
            drawn = bounded_draw("gamma", [shape, rate], *(ends if exponent > 0 else ends[::-1]))
            value = power(maximum(SMALLEST_NORMAL, drawn), 1 / exponent)
            value = value if lower is None else maximum(lower, value)
            return value if upper is None else minimum(upper, value)

        _keep_if_valid(element, before, (shape > 0) & (rate > 0) & is_finite(shape + rate), draw)


def draw_beta(unit: Unit, conjugacy: Conjugacy) -> None:
    element, bounds = unit.element(0), _cutting_bounds(unit, 0, 1)
    with proposing(unit, lambda: iter([0])):
        with Slopes(unit, conjugacy, scaled=True) as slopes:
            a, b = (gained + 1 for gained in _gains(unit, conjugacy, slopes, lambda each: BETA_TERMS[each.key]))
        valid = (a > 0) & (b > 0) & is_finite(a + b)
        _keep_if_valid(element, element.at(), valid, lambda: bounded_draw("beta", [a, b], *bounds))


def _columns_read(unit: Unit, conjugacy: Conjugacy, place: Any) -> Array:
    """For each element of a place: which column of this unit it is. Other elements are out of that range."""
    (name,) = unit.update.units.names
    variable = unit.lowering.scope[name]
    assert isinstance(variable, Stored)
    codes = Stored(unit.tables.array(conjugacy.forms.codes(name)).buffer, variable.shape, "int")
    return unit.lowering.part_of(place, codes, {}).map(lambda code: code - unit.index * unit.width)


def draw_dirichlet(unit: Unit, conjugacy: Conjugacy) -> None:
    evaluate, gained = unit.lowering.evaluate, zeros((unit.width,))

    def gain(column: Value, amount: Any) -> None:
        with when((column >= 0) & (column < unit.width)):
            gained[column] = gained[column] + amount

    for (occurrence,) in conjugacy.factors:
        for _ in unit.rounds(occurrence.reach):
            columns, source = _columns_read(unit, conjugacy, occurrence.expression), DIRICHLET_TERMS[occurrence.key]
            amounts = evaluate(occurrence.slots[1 if source == "concentrations" else 0])
            if isinstance(amounts, Array):
                for position in loop(minimum(columns.shape[0], amounts.shape[0])):
                    gain(columns[position], amounts[position] - (1 if source == "concentrations" else 0))
            else:
                position = to_int(amounts) - (1 if source == "category" else 0)
                with when((position >= 0) & (position < columns.shape[0])):
                    gain(columns[position], 1.0)

    _draw_whole(unit, "dirichlet", [gained.map(lambda amount: amount + 1).copy()])


def _draw_whole(unit: Unit, family: str, arguments: list[Any]) -> None:
    with proposing(unit, lambda: loop(unit.width)):
        broken = Cell(0.0)
        with listening(unit.lowering, ignore, lambda holds: broken.add(select(holds, 0.0, 1.0))):
            drawn = laws.draw(DISTRIBUTIONS[family], list(map(laws.Argument, arguments)), None, None, None).stored()
        with when(broken.value == 0):
            unit.place().assign(drawn)


def draw_wishart(unit: Unit, conjugacy: Conjugacy) -> None:
    """A precision's inverse scale, like a covariance's scale, gains the outer product of each residual."""
    evaluate, order = unit.lowering.evaluate, math.isqrt(unit.width)
    df, scatter = Cell(0.0), zeros((order, order))
    for (occurrence,) in conjugacy.factors:
        site = occurrence.reach.site
        for _ in unit.rounds(occurrence.reach):
            certain = occurrence.reach.exact and site.reads[occurrence.expression].exact
            with when(staged(True) if certain else _columns_read(unit, conjugacy, occurrence.expression)[0, 0] == 0):
                if occurrence.slot == 0:
                    df.add(evaluate(occurrence.slots[1]))
                    scatter.add((), evaluate(_prior_scatter(occurrence)))
                    continue
                value, mean = map(evaluate, occurrence.slots[:2])
                residual = FUNCTIONS["subtract"](value, mean).copy("real")
                df.add(1.0)
                for i, j in each((order, order)):
                    scatter.add((i, j), residual[i] * residual[j])
    scale = FUNCTIONS["inverse_spd"](scatter) if conjugacy.family == "wishart" else scatter
    _draw_whole(unit, conjugacy.family, [df.value, scale])


def _prior_scatter(prior: Occurrence) -> nodes.Expression:
    match prior.family, prior.slots[2]:
        case "wishart", nodes.Call("inverse_spd" | "inverse", (nodes.Name() | nodes.Index() as matrix,)):
            return matrix
        case "wishart", scale:
            return nodes.Call("inverse_spd", (scale,), nodes.Type("real", 2))
    return prior.slots[2]
