"""`Fit.predict`: the mean response and a new observation, for new rows."""

from __future__ import annotations

import csv
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.provenance import users_name
from posterity.analysis.slicing import computed_from
from posterity.api.features import import_extra
from posterity.api.fit import Fit
from posterity.api.new_rows import Rows, appended, read_rows, response_names, row_names, source_of
from posterity.api.pointwise import likelihood_of, unknowns_of
from posterity.api.problem import Problem, axes_of
from posterity.api.result import Result, announced, plain
from posterity.api.settings import settings_from
from posterity.api.summary import SHORT_ROWS
from posterity.checks.given import Values, reason, spaced, values_of
from posterity.checks.likelihood import Indices, Likelihood
from posterity.checks.prediction import Interval, NewRows
from posterity.errors import DataError, Error, ModelError, PosterityWarning, UsageError
from posterity.files.atomic import check_writable, replacing
from posterity.files.dataset import listed
from posterity.inference.sampler import random_stream
from posterity.ir.traversal import mentioned_names
from posterity.report.digits import NO_FIGURE, rounded
from posterity.report.table import Table

if TYPE_CHECKING:
    import pandas

STREAM = 24
# For each kind of draws. With many rows fewer draws are used, down to this many.
MOST_NUMBERS, FEWEST_DRAWS = 40_000_000, 400
# Of a long table, only the last rows go with the new ones.
LONG_TABLE, KEPT_ROWS = 2000, 200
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


def predict(
    fit: Fit,
    data: Any = None,
    *,
    set: Mapping | None = None,
    column: Mapping | None = None,
    sheet: str | int | None = None,
    probability: str | Sequence[str] = (),
    seed: int | None = None,
    out: str | os.PathLike | None = None,
) -> Prediction:
    """For the rows of `data`, or with none for those of the fit. Data that it does not give keep their old values."""
    seed = settings_from({"seed": fit.seed or 0 if seed is None else seed}).seed
    likelihood = likelihood_of(fit)
    rows = read_rows(fit.problem, response_names(likelihood, fit.problem.data), data, set, column, sheet)
    if out:
        if not str(out).lower().endswith(".csv"):
            raise UsageError(f"predictions cannot be saved as {out}", fix="end its name in .csv")
        check_writable(out, [*rows.checksums, *fit.problem.checksums])
    statements = [probability] if isinstance(probability, str) else probability
    probabilities = [fit.probability(statement) for statement in statements]
    prediction = predicted(fit, rows, seed)
    prediction.probabilities = probabilities
    if out:
        prediction.save(out)
    return announced(prediction)


def predicted(fit: Fit, rows: Rows, seed: int, most_draws: int = MOST_NUMBERS) -> Prediction:
    problem, likelihood, generator = fit.problem, likelihood_of(fit), random_stream(seed, STREAM)
    likelihood.require_simulable()
    responses = response_names(likelihood, problem.data)
    count = rows.count if rows.columns else len(likelihood.elements)
    if count * FEWEST_DRAWS > MOST_NUMBERS:
        raise UsageError(
            f"at most {MOST_NUMBERS // FEWEST_DRAWS:,} rows can be predicted at once, and these are {count:,}"
        )
    values = spaced(values_of(fit.draws) or unknowns_of(fit), min(most_draws, MOST_NUMBERS // count))
    if rows.settings:
        problem, likelihood = _with_settings(problem, likelihood, rows, responses, values)
    notes, faults, first_rows, wanted, elements = [], [], {}, likelihood, likelihood.elements
    if rows.columns:
        new = _new_rows(problem, likelihood, rows, responses, values, generator)
        wanted, elements, values, faults = new.likelihood, new.elements, new.values, new.faults
        first_rows = {array.name: array.shape[0] - rows.count for array in wanted.arrays if array.shape}
        if drawn := [name for name in new.drawn if not any(name in fault.message for fault in faults)]:
            notes.append(f"New elements of {listed(drawn)} were drawn from their prior, given the other unknowns.")
    if wanted.lagged:
        notes.append("Each row is predicted from the observed values of the others that it reads.")
    try:
        draws = wanted.replicates(values, elements, generator)
    except ModelError as error:
        raise faults[0] if faults else error from None
    if not np.isfinite(draws).all():
        raise faults[0] if faults else ModelError("the model gives these rows no distribution at some of the draws")
    try:
        means = wanted.means(values, elements)
    except ModelError as error:
        means = None
        notes.append(f"There is no mean response: {reason(error)}.")

    sources = {users_name(array.name): source_of(array, likelihood, problem.data) for array in likelihood.arrays}
    results = []
    for array in wanted.arrays:
        name, offset, factor = sources.get(users_name(array.name)) or (array.title, 0.0, 1.0)
        own = slice(*np.searchsorted(elements, (array.start, array.stop)))
        places = np.transpose(np.unravel_index(elements[own] - array.start, array.shape or (1,)))
        places[:, 0] -= first_rows.get(array.name, 0)
        labels = [f"{name}[{','.join(map(str, place))}]" if array.shape else name for place in (places + 1).tolist()]
        mean, new_draws = (None if each is None else offset + factor * each[:, own] for each in (means, draws))
        if labels and new_draws is not None:
            interval = None if mean is None else Interval.of(mean)
            results.append(Response(name, labels, places[:, 0], interval, Interval.of(new_draws), mean, new_draws))
    results = [each for each in results if each.name not in _given(rows)] or results
    prediction = Prediction(results, _covariates(problem, rows, [each.name for each in results]), notes, seed)
    prediction.warnings = [*(each for each in fit.warnings if each.kind != "data"), *rows.warnings]
    prediction.warnings += _extrapolations(problem, rows, responses)
    return prediction


def _given(rows: Rows) -> list[str]:
    return [name for name, array in rows.columns.items() if not np.isnan(array).any()]


def _stand_in(array: NDArray, counts: bool, pick: Any = np.nanmin) -> NDArray:
    """A row that the model accepts in place of an observation, whatever the row's number of trials."""
    if counts:
        return np.zeros(array.shape[1:])
    complete = array[np.isfinite(array).reshape(len(array), -1).all(axis=1)]
    if array.ndim > 1 and len(complete):
        return complete[0 if pick is np.nanmin else -1]
    return np.full(array.shape[1:], pick(array))


def _has_trials(likelihood: Likelihood) -> bool:
    return all("binomial" in str(law.family) for array in likelihood.arrays for law in array.laws)


def _with_settings(
    problem: Problem, likelihood: Likelihood, rows: Rows, responses: list[str], values: Values
) -> tuple[Problem, Likelihood]:
    """Under other values of data that are not rows, such as a number of trials."""
    changed = {name: array for name, array in rows.settings.items() if not np.array_equal(array, problem.data[name])}
    groups = {size for size, axis in axes_of(problem.model, problem.data).lengths if rows.columns}
    if not (changed := {name: array for name, array in changed.items() if name not in groups}):
        return problem, likelihood
    if resized := [name for name, array in changed.items() if array.shape != problem.data[name].shape]:
        raise DataError(
            f"{listed(resized)} has another size than in the fit, and is not a column of the observations' rows"
        )
    if _has_trials(likelihood):
        changed |= {name: 0 * problem.data[name] for name in responses}
    problem = replace(problem, data=problem.data | changed)
    return problem, Likelihood(problem.translation, problem.observed, values, likelihood.seed)


def _new_rows(
    problem: Problem, old: Likelihood, rows: Rows, responses: list[str], values: Values, generator: np.random.Generator
) -> NewRows:
    names, length = row_names(problem, rows), len(problem.data[next(iter(rows.columns))])
    unseen = [name for name in responses if name in names and name not in _given(rows)]

    def grown(skipped: int, pick: Any = np.nanmin) -> Problem:
        stand_ins = {name: _stand_in(problem.data[name], _has_trials(old), pick) for name in unseen}
        return appended(problem, rows, stand_ins, skipped)

    def attempt(skipped: int) -> NewRows:
        new = NewRows(old, grown(skipped).translation, skipped, problem.data, problem.observed, values, generator)
        if not new.elements.size:
            fix = "let a datum such as N give the number of rows"
            raise ModelError("the model explains a fixed number of rows, and so says nothing of new ones", fix=fix)
        if unseen:
            _require_no_lags(new, unseen, grown(skipped).translation.data, grown(skipped, np.nanmax).translation.data)
        return new

    per_row = any(length in array.shape[1:] for name, array in values.items() if name in problem.parameters)
    if length > LONG_TABLE and not per_row:
        try:
            return attempt(length - KEPT_ROWS - (KEPT_ROWS + rows.count == length))
        except Error:
            pass  # A row's law may depend on its place in the table.
    return attempt(0)


def _require_no_lags(new: NewRows, unseen: list[str], data: Mapping, other: Mapping) -> None:
    """`data` and `other` have different stand-ins for the new observations, on which nothing else may depend."""
    likelihood = new.likelihood
    moved = {name for name in data if name in other and not np.array_equal(data[name], other[name], equal_nan=True)}
    moved = {name for name in moved if data[name].shape != new.old.fixed.get(name, data[name][None]).shape}
    derived = computed_from(likelihood.split.program, moved | {name for name in data if users_name(name) in unseen})
    for array in likelihood.arrays:
        if array.among(new.elements).any() and mentioned_names(tuple(array.laws)) & derived:
            raise ModelError(
                f"new rows cannot be predicted, since their distribution depends on other values of {listed(unseen)}",
                array.sites[0].part.statement.span,
                fix=f"give {listed(unseen)} in the new rows too, to predict each from those before it",
            )


def _covariates(problem: Problem, rows: Rows, responses: list[str]) -> dict[str, list]:
    first = getattr(problem.model.definition, "origin", 1)
    return {
        name: [rows.labels[name][int(code) - first] for code in array] if name in rows.labels else array.tolist()
        for name, array in rows.columns.items()
        if array.ndim == 1 and name not in responses and not np.isnan(array).any()
    }


def _extrapolations(problem: Problem, rows: Rows, responses: list[str]) -> list[PosterityWarning]:
    axes, warnings = axes_of(problem.model, problem.data), []
    for name, array in rows.columns.items():
        if name in responses or axes.indexed_by(name):
            continue
        outside = (array < np.nanmin(problem.data[name], axis=0)) | (array > np.nanmax(problem.data[name], axis=0))
        if numbers := [str(row + 1) for row in np.flatnonzero(outside.reshape(len(array), -1).any(axis=1))]:
            message = (
                f"In new row{'s' * (len(numbers) > 1)} {listed(numbers, 6)}, {name} lies outside the range that the "
                "model was fitted on. The prediction holds only if the model does there too."
            )
            warnings.append(PosterityWarning("extrapolation", message))
    return warnings
