"""The one table that a fit by groups returns."""

from __future__ import annotations

import csv
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from posterity.api.features import import_extra
from posterity.api.fit import Fit
from posterity.api.result import Result, plain
from posterity.api.summary import SHORT_ROWS, Summary, cells, table_of
from posterity.errors import PosterityWarning, UsageError
from posterity.files.atomic import check_writable, keeping, replacing
from posterity.files.cells import is_number
from posterity.files.workbook import MOST_ROWS, Sheet, headings, write_workbook
from posterity.inference.summary import FIGURES
from posterity.report.table import Table
from posterity.wording import listed

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class GroupResult:
    """A group's summary, or its error. `seed` repeats its fit alone."""

    seed: int | None = None
    summary: Summary | None = None
    warnings: Sequence[PosterityWarning] = ()
    gradients: int = 0
    error: str | None = None

    @classmethod
    def of(cls, fit: Fit) -> GroupResult:
        return cls(fit.seed, fit.summary(), fit.warnings, fit.gradients)


class GroupTable(Result, Mapping[str, Summary]):
    """`table["north"]` is one group's summary, and `failures` has the message of each group that has none."""

    def __init__(
        self, by: str, results: dict[str, GroupResult], seed: int, warnings: Sequence[PosterityWarning], left: int
    ):
        self.by = by
        self.results = results
        self.seed = seed
        self.seconds = 0.0
        self.interrupted = left > 0
        self.summaries = {label: result.summary for label, result in results.items() if result.summary is not None}
        self.failures = {label: result.error for label, result in results.items() if result.error}
        self.warnings = [*warnings, *self._troubles()]
        if left:
            self.warnings.append(PosterityWarning("interrupted", f"the run was stopped with {left:,} groups to go"))

    def __getitem__(self, label: object) -> Summary:
        return self.summaries[str(label)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.summaries)

    def __len__(self) -> int:
        return len(self.summaries)

    def _troubles(self) -> Iterator[PosterityWarning]:
        """One warning of each kind, with the groups that have it and the first one's words."""
        kinds: dict[str, dict[str, str]] = {"failed_groups": self.failures} if self.failures else {}
        for label, result in self.results.items():
            for warning in result.warnings:
                kinds.setdefault(warning.kind, {}).setdefault(label, warning.message)
        for kind, messages in kinds.items():
            first = next(iter(messages))
            what = "could not be fitted" if kind == "failed_groups" else f"had the warning {kind}"
            groups = f"{len(messages):,} of {len(self.results):,} groups {what} ({listed(messages)})"
            yield PosterityWarning(kind, f"{groups}. For {first}: {messages[first]}")

    def _records(self) -> Iterator[list[Any]]:
        for label, result in self.results.items():
            kinds = " ".join(dict.fromkeys(warning.kind for warning in result.warnings))
            if (summary := result.summary) is None:
                yield [label, "", *[math.nan] * len(FIGURES), result.error]
            else:
                yield from ([label, summary.labelled(name), *summary[name].values(), kinds] for name in summary)

    def _header(self) -> list[str]:
        return [self.by, "variable", *FIGURES, "warnings"]

    def to_frame(self) -> pandas.DataFrame:
        """One row for each group and quantity. A group that failed has one row, with its error under `warnings`."""
        return import_extra("pandas").DataFrame(self._records(), columns=self._header())

    def to_json(self) -> dict[str, Any]:
        groups = {
            label: {"seed": result.seed, "error": result.error}
            if result.summary is None
            else {"seed": result.seed, "variables": result.summary.to_json(), "warnings": plain(result.warnings)}
            for label, result in self.results.items()
        }
        gradients = sum(result.gradients for result in self.results.values())
        totals = {"warnings": plain(self.warnings), "gradients": gradients, "timing": {"total": self.seconds}}
        return {"by": self.by, "seed": self.seed, "groups": groups} | totals

    def _blocks(self, most: int | None) -> list[Table | str]:
        rows = ([label, own.labelled(name), *cells(own[name])] for label, own in self.items() for name in own)
        table = table_of([self.by, ""], list(islice(rows, most)))
        lines = [f"{len(self):,} groups fitted, seed {self.seed}. Intervals are 95% highest-density intervals."]
        if hidden := sum(map(len, self.values())) - len(table.rows):
            lines.insert(0, f"{hidden:,} more rows are left out: --all shows them, and --out TABLE.csv saves them.")
        return [table, "\n".join(lines)]

    def blocks(self) -> list[Table | str]:
        return self._blocks(2 * SHORT_ROWS)

    def all_blocks(self) -> list[Table | str]:
        return self._blocks(None)

    def save(self, path: str | os.PathLike) -> None:
        """Write the table as `.csv` or `.xlsx`."""
        _check_ending(path)
        with keeping(self), replacing(path) as temporary:
            write = _write_csv if temporary.suffix.lower() == ".csv" else _write_sheets
            write(temporary, self._header(), map(plain, self._records()))


def check_output(path: str | os.PathLike, inputs: Iterable[str]) -> None:
    _check_ending(path)
    check_writable(path, inputs)


def _check_ending(path: str | os.PathLike) -> None:
    if Path(path).suffix.lower() not in (".csv", ".xlsx"):
        raise UsageError(f"a table of groups cannot be saved as {path}", fix="end its name in .csv or .xlsx")


def _write_csv(path: Path, header: list[str], rows: Iterator[list[Any]]) -> None:
    def inert(cell: Any) -> Any:  # A spreadsheet would run a label such as =A1 as a formula.
        formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@")) and not is_number(cell)
        return f"'{cell}" if formula else cell

    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, lineterminator="\n").writerows(map(inert, row) for row in chain([header], rows))


def _write_sheets(path: Path, header: list[str], rows: Iterator[list[Any]]) -> None:
    sheets: list[Sheet] = []
    while part := list(islice(rows, MOST_ROWS - 1)):
        sheets.append(Sheet(f"Groups {len(sheets) + 1}", [headings(*header), *part]))
    write_workbook(path, sheets)
