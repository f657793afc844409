"""The sheet of a small grid: Bayes' rule, with a row for each observation and a column for each value."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from posterity.api.classic.sheets.cells import HINT, SPARE_ROWS, entry, figure
from posterity.files.workbook import Cell, Chart, Sheet, column_name, headings

VALUES_ROW = 25  # Below the results and the chart.


@dataclass(frozen=True)
class Likelihood:
    """A distribution as a spreadsheet spells it. `slots` name the observation and then the arguments."""

    slots: tuple[str, ...]
    formula: str
    density: Callable[..., NDArray]


LIKELIHOODS = {
    "binomial": Likelihood(("Heads", "Tosses", "Chance of heads"), "BINOM.DIST({0},{1},{2},FALSE)", stats.binom.pmf),
    "poisson": Likelihood(("Count", "Rate"), "POISSON.DIST({0},{1},FALSE)", stats.poisson.pmf),
    "normal": Likelihood(("Value", "Mean", "Sd"), "NORM.DIST({0},{1},{2},FALSE)", stats.norm.pdf),
    "exponential": Likelihood(("Value", "Rate"), "EXPON.DIST({0},{1},FALSE)", lambda y, rate: rate * np.exp(-rate * y)),
}


class _Layout:
    """Where each thing stands. A slot that changes by observation has a column on the left, and the others a row."""

    def __init__(self, values: NDArray, likelihood: Likelihood, slots: Sequence[NDArray]):
        self.likelihood, self.slots, self.count = likelihood, slots, len(slots[0])
        self.in_columns = [at for at, slot in enumerate(slots) if slot.ndim == 2]
        self.in_rows = [  # A slot that is the unknown itself needs none.
            at for at, slot in enumerate(slots) if slot.ndim == 1 and not np.allclose(slot, values, rtol=1e-12, atol=0)
        ]
        self.margin = len(self.in_columns) + 2
        self.chance_column = column_name(self.margin - 1)
        self.columns = [column_name(self.margin + at) for at in range(len(values))]
        self.weights_row = VALUES_ROW + 1 + len(self.in_rows)
        self.prior_row = self.weights_row + 3
        self.last_row = self.prior_row + self.count + SPARE_ROWS

    def across(self, row: int) -> str:
        return f"${self.columns[0]}${row}:${self.columns[-1]}${row}"

    def labelled(self, name: str, cells: Iterable[Any]) -> list[Any]:
        return [name, *[None] * (self.margin - 1), *cells]

    def density(self, row: int, column: str | None = None) -> str:
        """Of the observation in a row, at one column's value or at all."""
        return self.likelihood.formula.format(*(self._slot(at, row, column) for at in range(len(self.slots))))

    def _slot(self, at: int, row: int, column: str | None) -> str:
        if at not in self.in_columns:
            own_row = VALUES_ROW + 1 + self.in_rows.index(at) if at in self.in_rows else VALUES_ROW
            return f"{column}${own_row}" if column else self.across(own_row)
        own_column = f"${column_name(1 + self.in_columns.index(at))}"
        cell = f"{own_column}{row}"
        if at and row > self.prior_row + self.count:  # In a spare row, an empty argument is the first row's.
            return f'IF({cell}="",{own_column}${self.prior_row + 1},{cell})'
        return cell


@np.errstate(all="ignore")
def grid_sheet(
    label: str, values: NDArray, prior: NDArray, likelihood: Likelihood, slots: Sequence[NDArray]
) -> Sheet | None:
    """A slot is a column with a number for each observation, or a row along `values`."""
    layout = _Layout(values, likelihood, slots)
    steps, masses, log_evidence = _updates(layout, prior / prior.sum())
    if not np.isfinite(masses).all():  # A spreadsheet has no logs to fall back on.
        return None
    mean = masses @ values
    sd = np.sqrt(masses @ (values - mean) ** 2)
    points, start, end = map(layout.across, (VALUES_ROW, layout.prior_row, layout.last_row))
    chances = f"{layout.chance_column}{layout.prior_row + 1}:{layout.chance_column}{layout.last_row}"
    rows: list[list[Any]] = [
        [Cell(f"A grid of {len(values)} values of {label}, updated row by row", style="title")],
        [HINT],
        ["Posterior mean", figure(mean, f"SUMPRODUCT({points},{end})")],
        ["Posterior sd", figure(sd, f"SQRT(SUMPRODUCT(({points}-B3)^2,{end}))")],
        ["Log evidence", figure(log_evidence, f"SUMPRODUCT(LN({chances}))")],
    ]
    given = (likelihood.slots[at] for at in layout.in_columns)
    rows += [
        *[[]] * (VALUES_ROW - 1 - len(rows)),
        layout.labelled(label, map(entry, values)),
        *(layout.labelled(likelihood.slots[at], map(entry, slots[at])) for at in layout.in_rows),
        layout.labelled("Prior weight", map(entry, prior)),
        layout.labelled("Posterior", map(figure, masses, (f"{column}{layout.last_row}" for column in layout.columns))),
        headings("Row", *given, "Its probability", *["Posterior"] * len(values)),
        *steps,
    ]
    series = [("Prior", f"Grid!{points}", f"Grid!{start}"), ("Posterior", f"Grid!{points}", f"Grid!{end}")]
    chart = Chart("A7", "Prior and posterior", "Value", series, bars=True)
    return Sheet("Grid", rows, (18, *[13] * (layout.margin - 1)), [chart])


def _updates(layout: _Layout, masses: NDArray) -> tuple[list[list[Any]], NDArray, float]:
    """The rows from the prior's to the last spare one, the posterior's masses, and the log evidence."""
    weights = layout.weights_row
    shares = (f"{column}{weights}/SUM({layout.across(weights)})" for column in layout.columns)
    rows, chances = [layout.labelled("Prior", map(figure, masses, shares))], []
    numbers = range(layout.prior_row + 1, layout.last_row + 1)
    for at, (row, densities) in enumerate(zip_longest(numbers, layout.likelihood.density(*layout.slots))):
        spare = densities is None
        chances.append(1.0 if spare else masses @ densities)
        masses = masses if spare else masses * densities / chances[-1]
        given = (entry(None if spare else layout.slots[slot][at, 0]) for slot in layout.in_columns)
        chance = f'IF($B{row}="",1,SUMPRODUCT({layout.across(row - 1)},{layout.density(row)}))'
        updated = (
            f'{column}{row - 1}*IF($B{row}="",1,{layout.density(row, column)}/${layout.chance_column}{row})'
            for column in layout.columns
        )
        rows.append([at + 1, *given, figure(chances[-1], chance), *map(figure, masses, updated)])
    return rows, masses, np.log(chances).sum()
