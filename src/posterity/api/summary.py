"""The summary of a fit, as users see it: a short table, a mapping of figures, a data frame."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping
from itertools import groupby
from typing import TYPE_CHECKING, Any

from posterity.api.features import import_extra
from posterity.api.labels import labelled, numbered
from posterity.api.result import Result
from posterity.inference.summary import FIGURES
from posterity.inference.summary import Summary as Figures
from posterity.languages.axes import Axis
from posterity.report.digits import NO_FIGURE, rounded
from posterity.report.table import Table

if TYPE_CHECKING:
    import pandas

SHORT_ROWS = 30
SAMPLED_HEADER = ("mean", "sd", "hdi_low", "hdi_high", "mcse", "ess_bulk", "ess_tail", "rhat")
# Figures without Monte Carlo error are shown to this fraction of the sd.
EXACT_RESOLUTION = 1e-3


class Summary(Result, Mapping[str, dict[str, float]]):
    """`summary["theta[1]"]["mean"]` is one figure. Intervals are highest-density intervals."""

    def __init__(
        self, figures: Figures, parameters: Collection[str], labels: Mapping[Axis, tuple[str, ...]], full: bool = False
    ):
        self.figures = figures
        self.parameters = parameters
        self.labels = labels
        self.full = full

    def __getitem__(self, element: str) -> dict[str, float]:
        return self.figures[numbered(element, self.labels)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.figures.labels)

    def __len__(self) -> int:
        return len(self.figures.labels)

    def labelled(self, element: str) -> str:
        """`alpha[north]` for `alpha[2]`, where a text column gave the codes."""
        return labelled(element, self.labels)

    def to_json(self) -> dict[str, Any]:
        return self.figures.as_dict()

    def to_frame(self) -> pandas.DataFrame:
        columns = {figure: getattr(self.figures, figure) for figure in FIGURES}
        return import_extra("pandas").DataFrame(columns, index=list(map(self.labelled, self)))

    def blocks(self) -> list[Table | str]:
        shown = list(self) if self.full else self.short_list()
        rows = [[self.labelled(element), *cells(self[element])] for element in shown]
        table = table_of([""], rows)
        if len(shown) == len(self):
            return [table] if rows else ["The model has no unknowns or generated quantities to report."]
        return [
            table,
            f"{len(self) - len(shown):,} more rows are left out: --monitor chooses rows, and --all shows them all.",
        ]

    def short_list(self) -> list[str]:
        """The unknowns before other variables, the small before the large, and the first elements of each."""
        variables = {name: list(elements) for name, elements in groupby(self, lambda label: label.partition("[")[0])}
        chosen = sorted(variables, key=lambda name: (name not in self.parameters, len(variables[name])))[:SHORT_ROWS]
        room, counts = SHORT_ROWS, {}
        for done, name in enumerate(sorted(chosen, key=lambda name: len(variables[name]))):
            counts[name] = min(len(variables[name]), room // (len(chosen) - done))
            room -= counts[name]
        return [element for name, elements in variables.items() for element in elements[: counts.get(name, 0)]]


def table_of(headings: list[str], rows: list[list[str]]) -> Table:
    """Each row is a name under each heading and then its `cells`. Those about mixing are left out if all are blank."""
    sampled = any(cell != NO_FIGURE for row in rows for cell in row[-2:])
    header = [*headings, *(SAMPLED_HEADER if sampled else SAMPLED_HEADER[:4])]
    return Table(header, [row[: len(header)] for row in rows], left=len(headings))


def cells(figures: Mapping[str, float]) -> list[str]:
    """The figures of one quantity, under `SAMPLED_HEADER`."""
    mcse, sd = figures["mcse_mean"], figures["sd"]
    # The ends of an interval are about twice as uncertain as the mean.
    error = min(2 * mcse, sd) if mcse > 0 else sd * (EXACT_RESOLUTION if mcse == 0 else 1)
    estimates = [rounded(figures[name], error) for name in ("mean", "sd", "hdi_low", "hdi_high")]
    sizes = [_figure(figures[name], ".0f") for name in ("ess_bulk", "ess_tail")]
    return [*estimates, rounded(mcse, mcse), *sizes, _figure(figures["rhat"], ".3f")]


def _figure(value: float, form: str) -> str:
    return NO_FIGURE if math.isnan(value) else format(value, form)
