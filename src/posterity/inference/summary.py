"""The summary's numbers: one row of figures for each reported quantity."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from posterity.errors import UsageError
from posterity.inference.convergence import figure_routines, mixing_figures
from posterity.inference.draws import Draws, reported_columns
from posterity.inference.settings import available_cores
from posterity.inference.threads import ChainThreads

FIGURES = ("mean", "sd", "mcse_mean", "hdi_low", "hdi_high", "ess_bulk", "ess_tail", "rhat")

# Columns are worked on in groups of about this many values, which stay in the processor's cache.
GROUP_VALUES = 32_000
SHARED_VALUES = 16_000_000  # Over all threads, each of which needs ten times its own in memory.

# A quantity whose range is within this share of its size, such as the sum of a simplex, varies by rounding alone.
ROUNDING = 16 * np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class Summary:
    """Each figure has one element for each label. A constant has no ESS or R-hat: they are NaN."""

    labels: list[str]
    mean: NDArray
    sd: NDArray
    mcse_mean: NDArray
    hdi_low: NDArray
    hdi_high: NDArray
    ess_bulk: NDArray
    ess_tail: NDArray
    rhat: NDArray

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {label: row for row, label in enumerate(self.labels)}

    def __getitem__(self, label: str) -> dict[str, float]:
        return {figure: float(getattr(self, figure)[self._rows[label]]) for figure in FIGURES}

    def as_dict(self) -> dict[str, dict[str, float | None]]:
        """Figures by label, with None for those that are not finite."""
        rows = zip(*(getattr(self, figure).tolist() for figure in FIGURES), strict=True)
        return {
            label: {figure: value if math.isfinite(value) else None for figure, value in zip(FIGURES, row, strict=True)}
            for label, row in zip(self.labels, rows, strict=True)
        }


def summarise(draws: Draws, monitor: Iterable[str] | None = None, probability: float = 0.95) -> Summary:
    """Figures for the variables or elements in `monitor`, or for all. The HDI holds `probability` of the draws."""
    if not 0 < probability < 1:
        raise UsageError(f"an interval's probability must lie between 0 and 1, but is {probability}")
    return Summariser(draws, available_cores(), probability)(reported_columns(draws.outputs, monitor))


class Summariser:
    """Summarises chosen columns, working out each one's figures once."""

    def __init__(self, draws: Draws, threads: int, probability: float = 0.95):
        self.draws, self.threads, self.probability = draws, threads, probability
        self._table = np.full((len(FIGURES), draws.values.shape[2]), np.nan)
        self._known = np.zeros(draws.values.shape[2], bool)

    def __call__(self, columns: NDArray) -> Summary:
        if size := self.draws.chains * self.draws.length:
            new, width = columns[~self._known[columns]], max(1, GROUP_VALUES // size)
            by_column = self.draws.values.transpose(2, 0, 1)

            def work_out(number: int) -> None:
                group = new[number * width : (number + 1) * width]
                self._table[:, group] = _figures(np.ascontiguousarray(by_column[group], float), self.probability)

            threads = min(self.threads, max(1, SHARED_VALUES // size))
            ChainThreads(math.ceil(len(new) / width), threads)(work_out)
            self._known[new] = True
        labels = self.draws.labels
        return Summary([labels[column] for column in columns.tolist()], *self._table[:, columns])


@np.errstate(all="ignore")
def _figures(x: NDArray, probability: float) -> NDArray:
    ordered, mixing = mixing_figures(x)
    count, size = ordered.shape
    described = np.empty((count, 4))
    figure_routines().describe(ordered, count, size, math.floor(probability * size), described)
    mean, sd, low, high = described.T
    ess_bulk, ess_mean, ess_tail, rhat = mixing
    table = np.array([mean, sd, sd / np.sqrt(ess_mean), low, high, ess_bulk, ess_tail, rhat])
    least, greatest = ordered[:, 0], ordered[:, -1]
    if size > 1 and (constant := greatest - least < ROUNDING * np.abs(least) + np.finfo(float).tiny).any():
        table[1:3, constant] = 0
        table[5:, constant] = np.nan
    table[:, np.isnan(greatest)] = np.nan
    return table
