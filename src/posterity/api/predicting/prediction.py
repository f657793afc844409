"""Predictions, as users see them."""

from __future__ import annotations

import csv
import math
import os
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from posterity.api.features import import_extra
from posterity.api.result import Result, plain
from posterity.api.summary import SHORT_ROWS
from posterity.checks.likelihood import Indices
from posterity.checks.prediction import Interval
from posterity.errors import PosterityWarning
from posterity.files.atomic import replacing
from posterity.report.digits import NO_FIGURE, rounded
from posterity.report.table import Table

if TYPE_CHECKING:
    import pandas

FIGURES = ("mean", "sd", "hdi_low", "hdi_high")


@dataclass(frozen=True, eq=False)
class Response:
    """One observed variable at the new rows. The draws have shape (draw, label)."""

    name: str
    labels: list[str]
    rows: Indices
    mean: Interval | None
    new: Interval
    mean_draws: NDArray | None
    new_draws: NDArray

    def figures(self) -> dict[str, NDArray]:
        intervals = {"mean_response": self.mean, "new_observation": self.new}
        return {
            f"{kind}.{name}": getattr(interval, field.name) if interval else np.full(len(self.labels), np.nan)
            for kind, interval in intervals.items()
            for name, field in zip(FIGURES, fields(Interval), strict=True)
        }


class Prediction(Result):
    """`prediction["y"]` is a `Response`. `covariates` has the new rows' columns, as the user gave them."""

    def __init__(self, responses: list[Response], covariates: dict[str, list], notes: list[str], seed: int):
        self.responses, self.covariates, self.notes, self.seed = responses, covariates, notes, seed
        self.warnings: list[PosterityWarning] = []
        self.probabilities: list[Result] = []

    def __getitem__(self, name: str) -> Response:
        return {response.name: response for response in self.responses}[name]

    def _columns(self) -> dict[str, list]:
        columns: dict[str, list] = {}
        for response in self.responses:
            own = {name: [values[row] for row in response.rows] for name, values in self.covariates.items()}
            figures = {name: values.tolist() for name, values in response.figures().items()}
            for name, values in {"": response.labels, **own, **figures}.items():
                columns.setdefault(name, []).extend(values)
        return columns

    def to_frame(self) -> pandas.DataFrame:
        columns = self._columns()
        index = columns.pop("")
        return import_extra("pandas").DataFrame(columns, index)

    def save(self, path: str | os.PathLike) -> None:
        """As CSV."""
        columns = self._columns()
        with replacing(path) as temporary, open(temporary, "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(
                map(_inert, row) for row in [["variable", *list(columns)[1:]], *zip(*columns.values(), strict=True)]
            )

    def to_json(self) -> dict[str, Any]:
        predictions = {}
        for response in self.responses:
            table = np.array(list(response.figures().values())).T.tolist()
            for label, row in zip(response.labels, table, strict=True):
                mean, new = (dict(zip(FIGURES, part, strict=True)) for part in (row[:4], row[4:]))
                predictions[label] = {"mean_response": mean if response.mean else None, "new_observation": new}
        about = {"seed": self.seed, "rows": self.covariates, "predictions": predictions}
        more = {"probabilities": [each.to_json() for each in self.probabilities]} if self.probabilities else {}
        return plain(about | more | {"warnings": self.warnings, "notes": self.notes})

    def blocks(self, most: int | None = SHORT_ROWS) -> list[Table | str]:
        shown = list(self.covariates)[:3]
        rows = [
            [label, *(_shown(self.covariates[name][response.rows[at]]) for name in shown), *_cells(response, at)]
            for response in self.responses
            for at, label in enumerate(response.labels[:most])
        ]
        header = ["", *shown, "mean response", "HDI of the mean", "new observation", "sd", "HDI of a new observation"]
        notes = ["Intervals are 95% highest-density intervals.", *self.notes]
        if hidden := sum(len(response.labels) for response in self.responses) - len(rows):
            notes.append(f"{hidden:,} more rows are left out: --all shows them, and --out FILE.csv saves them.")
        return [
            Table(header, rows),
            "\n".join(notes),
            *(block for each in self.probabilities for block in each.blocks()),
        ]

    def all_blocks(self) -> list[Table | str]:
        return self.blocks(None)


def _inert(cell: Any) -> Any:
    """A spreadsheet would take some labels for formulas."""
    if isinstance(cell, float) and math.isnan(cell):
        return ""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:.6g}"


def _cells(response: Response, at: int) -> list[str]:
    def cells(interval: Interval) -> list[str]:
        # About the Monte Carlo error of an interval's end.
        error = 5 * interval.sd[at] / math.sqrt(len(response.new_draws))
        ends = [interval.low[at], interval.high[at]]
        low, high = (f"{end:.0f}" if all(each % 1 == 0 for each in ends) else rounded(end, error) for end in ends)
        return [rounded(interval.mean[at], error), rounded(interval.sd[at], error), f"{low} to {high}"]

    return [*(cells(response.mean)[::2] if response.mean else [NO_FIGURE] * 2), *cells(response.new)]
