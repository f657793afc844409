"""Puts a user's new rows under the rows that a model was fitted to."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.provenance import users_name
from posterity.api.labels import coded
from posterity.api.matching import Columns, match
from posterity.api.problem import Problem, arrays_of, axes_of, has_columns, read_data
from posterity.checks.likelihood import Likelihood, Observed
from posterity.checks.prediction import affine_map
from posterity.errors import DataError, PosterityWarning, UsageError
from posterity.wording import listed


@dataclass(frozen=True, eq=False)
class Rows:
    columns: dict[str, NDArray]  # Each has a value for every new row.
    settings: dict[str, NDArray]  # Other data, which take the place of the old.
    labels: dict[str, tuple[str, ...]]
    warnings: list[PosterityWarning]
    checksums: dict[str, str]

    @property
    def count(self) -> int:
        return len(next(iter(self.columns.values())))


def source_of(array: Observed, likelihood: Likelihood, data: Mapping[str, NDArray]) -> tuple[str, float, float] | None:
    """The user's name for an observed array, and the offset and factor that undo any standardising of it."""
    if array.sites[0].transforms:
        return None
    if users_name(array.name) in data:
        return users_name(array.name), 0.0, 1.0
    values, read = likelihood.fixed[array.name], likelihood.split.observations
    # Any two values are an affine map of any other two, as their logs are.
    if len(np.unique(values)) < 3:
        return None
    names = [name for name in read if name in data] or list(data)
    maps = {name: affine_map(values, data[name]) for name in names if data[name].shape == values.shape}
    found = [(name, *each) for name, each in maps.items() if each]
    return found[0] if len(found) == 1 else None


def response_names(likelihood: Likelihood, data: Mapping[str, NDArray]) -> list[str]:
    sources = (source_of(array, likelihood, data) for array in likelihood.arrays)
    names = [*likelihood.split.observations, *(source[0] for source in sources if source)]
    return [name for name in dict.fromkeys(names) if name in data]


def read_rows(
    problem: Problem, responses: Collection[str], data: Any, set: Mapping | None, column: Columns | None, sheet: Any
) -> Rows:
    model, axes = problem.model, axes_of(problem.model, problem.data)
    dataset = read_data(model, data, set, {**problem.columns, **(column or {})}, sheet)
    headers = {name: given for name, given in problem.columns.items() if has_columns(dataset, given)}
    entries, spare, warnings = match(dataset, model.definition.needs(), headers | dict(column or {}))
    if dataset.entries and not entries.keys() & problem.data.keys():
        cause = f"they have {listed(spare.entries)}, and the model reads {listed(problem.data)}"
        raise DataError("the new data have nothing that the model reads", cause=cause, fix="bind it with --column")
    labels = dict(problem.labels)
    for name, entry in entries.items():
        if name in labels and entry.labels is None:
            raise DataError(
                f"{name} held text in the fit, and now holds numbers", cause=f"it had {listed(labels[name])}"
            )
        if entry.labels and name not in labels:
            raise entry.not_numbers or DataError(f"{name} held numbers in the fit, and now holds text")
        for other in [other for other in labels if entry.labels and problem.labels[other] == problem.labels[name]]:
            labels[other] = tuple(dict.fromkeys([*labels[other], *(entry.labels or ())]))
    arrays = arrays_of(model, coded(entries, axes, labels))
    lengths = {len(problem.data[name]) for name in responses if problem.data[name].ndim}
    columns, settings = {}, {}
    for name in (name for name in arrays if name in problem.data):
        old, new = problem.data[name], arrays[name]
        if old.ndim and len(old) in lengths:
            columns[name] = new[None] if new.ndim == old.ndim - 1 else new
            if columns[name].shape[1:] != old.shape[1:]:
                cause = f"a row had shape {list(old.shape[1:])} in the fit, and the new data have {list(new.shape)}"
                raise DataError(f"the new rows of {name} have the wrong size", cause=cause)
        else:
            settings[name] = new.reshape(old.shape) if new.size == old.size == 1 else new
    counts = {name: len(array) for name, array in columns.items()}
    if len({*counts.values()} - {1}) > 1 or 0 in counts.values():
        cause = ", ".join(f"{name} has {count}" for name, count in counts.items())
        raise DataError("the new data must have the same number of rows, and at least one", cause=cause)
    most = max(counts.values(), default=0)
    columns = {name: array.repeat(most // len(array), axis=0) for name, array in columns.items()}
    for name, array in list(columns.items()):
        if (gaps := np.isnan(array)).any():
            if name not in responses or not gaps.all(axis=tuple(range(1, gaps.ndim))).any():
                raise DataError(f"{name} is missing in new row {np.argwhere(gaps)[0][0] + 1}")
            columns[name] = np.full_like(array, np.nan)
    sizes = {size for size, (name, axis) in axes.lengths if name in columns and axis == 0}
    settings = {name: array for name, array in settings.items() if name not in sizes}
    return Rows(columns, settings, labels, [*dataset.warnings, *warnings], dataset.checksums)


def row_names(problem: Problem, rows: Rows) -> list[str]:
    """All data that have a value for each row."""
    axes, data = axes_of(problem.model, problem.data), problem.data
    if len(lengths := {len(data[name]) for name in rows.columns}) > 1:
        raise UsageError(f"{listed(rows.columns)} are rows of different tables", fix="predict each by itself")
    declared = {name for _, (name, axis) in axes.lengths if axis == 0}
    alike = {name for name, axis in axes.as_long_as({(name, 0) for name in rows.columns}) if axis == 0}
    same_length = (name for name, array in data.items() if array.ndim and len(array) in lengths)
    return [name for name in same_length if name in alike or name not in declared or not declared & alike]


def appended(problem: Problem, rows: Rows, stand_ins: Mapping[str, NDArray], skipped: int) -> Problem:
    """`stand_ins` has one row of each response that is to be predicted."""
    data, axes = dict(problem.data), axes_of(problem.model, problem.data)
    names = row_names(problem, rows)
    if absent := [name for name in names if name not in rows.columns and name not in stand_ins]:
        fix = f"add it, or give one value for all rows with --set {absent[0]}=VALUE"
        raise DataError(f"the new rows have no {listed(absent)}", fix=fix)
    for name in names:
        new = stand_ins[name][None].repeat(rows.count, 0) if name in stand_ins else rows.columns[name]
        data[name] = np.concatenate([data[name][skipped:], new])
    for size, (name, axis) in axes.lengths:
        if size in data and name in names and axis == 0 and data[size] == len(problem.data[name]):
            data[size] = np.array(len(data[name]))
    first = getattr(problem.model.definition, "origin", 1)
    for index, indexed in axes.indices:
        for size in (
            size for size, other in axes.lengths if other == indexed and size in data and index in rows.columns
        ):
            data[size] = np.array(max(data[size].item(), int(rows.columns[index].max()) + 1 - first))
    return replace(problem, data=data, labels=rows.labels)
