"""`Fit.predict`: the mean response and a new observation, for new rows."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.provenance import users_name
from posterity.analysis.slicing import computed_from
from posterity.api.checking.pointwise import likelihood_of, unknowns_of
from posterity.api.fit import Fit
from posterity.api.predicting.new_rows import Rows, appended, read_rows, response_names, row_names, source_of
from posterity.api.predicting.prediction import Prediction, Response
from posterity.api.problem import Problem, axes_of
from posterity.api.result import announced
from posterity.api.settings import settings_from
from posterity.checks.given import Values, reason, spaced, values_of
from posterity.checks.likelihood import Indices, Likelihood
from posterity.checks.prediction import Interval, NewRows
from posterity.errors import DataError, Error, ModelError, PosterityWarning, UsageError
from posterity.files.atomic import check_writable
from posterity.inference.sampler import random_stream
from posterity.ir.traversal import mentioned_names
from posterity.languages.definition import Translation
from posterity.wording import listed

STREAM = 24
# For each kind of draws. With many rows fewer draws are used, down to this many.
MOST_NUMBERS, FEWEST_DRAWS = 40_000_000, 400
# Of a long table, only the last rows go with the new ones.
LONG_TABLE, KEPT_ROWS = 2000, 200
# In the log likelihood of a row, where a solver takes other steps.
SOLVER_TOLERANCE = 1e-3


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
    problem, old, generator = fit.problem, likelihood_of(fit), random_stream(seed, STREAM)
    old.require_simulable()
    if any(all(site in old.censored for site in array.sites) for array in old.arrays):
        old.require_uncensored()  # An array that holds only limits has no values to predict.
    responses = response_names(old, problem.data)
    count, most = rows.count if rows.columns else len(old.elements), MOST_NUMBERS // FEWEST_DRAWS
    if count > most:
        raise UsageError(f"at most {most:,} rows can be predicted at once, and these are {count:,}")
    values = spaced(values_of(fit.draws) or unknowns_of(fit), min(most_draws, MOST_NUMBERS // count))
    sources = {users_name(array.name): source_of(array, old, problem.data) for array in old.arrays}
    problem, old = _with_settings(problem, old, rows, responses, values)
    new = _new_rows(problem, old, rows, responses, values, generator) if rows.columns else None
    likelihood, elements, values = (new.likelihood, new.elements, new.values) if new else (old, old.elements, values)
    draws = _replicates(likelihood, elements, values, generator, new.faults if new else [])
    notes = ["Each row is predicted from the observed values of the others that it reads."] * likelihood.lagged
    notes += ["The predictions are of the values themselves, with no censoring."] * bool(likelihood.censored)
    if new and new.drawn:
        notes.append(f"New elements of {listed(new.drawn)} were drawn from their prior, given the other unknowns.")
    try:
        means = likelihood.means(values, elements)
    except ModelError as error:
        means = None
        notes.append(f"There is no mean response: {reason(error)}.")
    results = []
    for array in likelihood.arrays:
        own = slice(*np.searchsorted(elements, (array.start, array.stop)))
        if own.stop > own.start:
            source = sources.get(users_name(array.name)) or (array.title, 0.0, 1.0)
            places = np.transpose(np.unravel_index(elements[own] - array.start, array.shape or (1,)))
            places[:, 0] -= array.shape[0] - rows.count if new else 0
            results.append(_response(*source, places[:, : len(array.shape)], own, means, draws))
    results = [each for each in results if each.name not in _given(rows)] or results
    prediction = Prediction(results, _covariates(problem, rows, [each.name for each in results]), notes, seed)
    doubts = (each for each in fit.warnings if each.kind != "data")
    prediction.warnings = [*doubts, *rows.warnings, *_extrapolations(problem, rows, responses)]
    return prediction


def _replicates(
    likelihood: Likelihood, elements: Indices, values: Values, generator: np.random.Generator, faults: list[ModelError]
) -> NDArray:
    """`faults` say why some new unknowns have no values, which is then the reason for any failure."""
    try:
        draws = likelihood.replicates(values, elements, generator)
    except ModelError as error:
        raise faults[0] if faults else error from None
    if not np.isfinite(draws).all():
        raise faults[0] if faults else ModelError("the model gives these rows no distribution at some of the draws")
    return draws


def _response(
    name: str, offset: float, factor: float, places: NDArray, own: slice, means: NDArray | None, draws: NDArray
) -> Response:
    """From the columns `own` of the draws, which are put on the user's scale where they lie."""
    labels = [f"{name}[{','.join(map(str, place))}]" if place else name for place in (places + 1).tolist()]
    for block in (each[:, own] for each in (means, draws) if each is not None and (offset, factor) != (0, 1)):
        block *= factor
        block += offset
    rows = places[:, 0] if places.size else np.zeros(1, np.intp)
    mean_draws = None if means is None else means[:, own]
    mean = None if mean_draws is None else Interval.of(mean_draws)
    return Response(name, labels, rows, mean, Interval.of(draws[:, own]), mean_draws, draws[:, own])


def _given(rows: Rows) -> list[str]:
    return [name for name, array in rows.columns.items() if not np.isnan(array).any()]


def _stand_in(array: NDArray, counts: bool, other: bool) -> NDArray:
    """A row that the model accepts in place of an observation, or with `other` a different one."""
    if counts:
        return np.full(array.shape[1:], float(other))
    complete = array[np.isfinite(array).reshape(len(array), -1).all(axis=1)]
    if array.ndim > 1 and len(complete):
        return complete[-other]
    return np.full(array.shape[1:], (np.nanmax if other else np.nanmin)(array))


def _has_trials(likelihood: Likelihood) -> bool:
    return all("binomial" in str(law.family) for array in likelihood.arrays for law in array.laws)


def _with_settings(
    problem: Problem, likelihood: Likelihood, rows: Rows, responses: list[str], values: Values
) -> tuple[Problem, Likelihood]:
    """Under other values of data that are not rows, such as a number of trials."""
    changed = {name: array for name, array in rows.settings.items() if not np.array_equal(array, problem.data[name])}
    changed = {name: array for name, array in changed.items() if name not in responses}
    groups = {size for size, axis in axes_of(problem.model, problem.data).lengths if rows.columns}
    if not (changed := {name: array for name, array in changed.items() if name not in groups}):
        return problem, likelihood
    read = {
        name
        for site in likelihood.sites
        for seen in [site.part.sighting]
        for name in (seen.arguments | seen.control).data
    }
    if problem.model.language == "stan" and (unread := [name for name in changed if name not in read]):
        fix = "give new rows under the names of the columns that were fitted"
        raise DataError(f"the distribution of the observations does not read {listed(unread)}", fix=fix)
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

    def grown(skipped: int, added: Rows = rows, other: bool = False) -> Translation:
        stand_ins = {name: _stand_in(problem.data[name], _has_trials(old), other) for name in unseen}
        return appended(problem, added, stand_ins, skipped).translation

    def attempt(skipped: int) -> NewRows:
        translation = grown(skipped)
        new = NewRows(old, translation, skipped, problem.data, problem.observed, values, generator)
        new.require_old_rows_unchanged(values)
        if not new.elements.size:
            fix = "let a datum such as N give the number of rows"
            raise ModelError("the model explains a fixed number of rows, and so says nothing of new ones", fix=fix)
        if unseen:
            _require_no_lags(new, unseen, translation.data, grown(skipped, other=True).data)
        return new

    per_row = any(length in array.shape[1:] for name, array in values.items() if name in problem.parameters)
    if length > LONG_TABLE and not per_row:
        with suppress(Error):  # A row's law may depend on its place in the table.
            return attempt(length - KEPT_ROWS - (KEPT_ROWS + rows.count == length))
    try:
        return attempt(0)
    except ModelError as error:
        # An ODE's times must rise, so they cannot follow the old ones. They may stand alone, if later old rows can.
        if (
            "times of" in error.message
            and not per_row
            and 1 < length != rows.count
            and problem.model.language == "stan"
        ):
            with suppress(Error):
                none = replace(rows, columns={name: array[:0] for name, array in rows.columns.items()})
                later = NewRows(
                    old, grown(length // 2, none), length // 2, problem.data, problem.observed, values, generator
                )
                later.require_old_rows_unchanged(values, SOLVER_TOLERANCE)
                return attempt(length)
        raise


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
