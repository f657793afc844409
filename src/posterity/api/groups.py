"""One fit for each group of a table's rows."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.api.executors import as_finished, many_fits
from posterity.api.group_table import GroupResult, GroupTable, check_output
from posterity.api.matching import match
from posterity.api.model import Model
from posterity.api.problem import DATA_OPTIONS, bind, read_data
from posterity.api.settings import Settings, settings_from
from posterity.errors import DataError, Error, UsageError
from posterity.files.dataset import Dataset, Entry, Key

# Groups of one size share a task, and so a compilation, up to these limits.
TASK_GROUPS = 32
TASK_ROWS = 100_000


@dataclass(frozen=True)
class Task:
    model: Model
    settings: Settings
    observed: Any
    shared: dict[str, Entry]
    groups: dict[str, dict[str, Entry]]  # The columns of each, by its label.


def fit_groups(model: Model, data: Any, by: str, scheduler: Any, options: Mapping[str, Any]) -> GroupTable:
    started = time.perf_counter()
    if not isinstance(by, str):
        raise UsageError(f"by must be the name of one column, but is {by!r:.60}", fix="join several into a new one")
    settings = settings_from(options, others=(*DATA_OPTIONS, "prior"))
    model = model.with_priors(options.get("prior") or ())
    columns = options.get("column") or {}
    dataset = read_data(model, data, options.get("set"), columns, options.get("sheet"), also=[Key(by)])
    if settings.out:
        check_output(settings.out, dataset.checksums)
    by = dataset.find(by)
    rows = _rows_of_groups(by, dataset)
    entries, _, warnings = match(dataset, model.definition.needs(), columns)
    shared, split = _divide(entries, dataset.entries[by], model)

    # Faults that all groups share are raised once, here, before any work is sent out.
    first = next(iter(rows.values()))
    bind(model, Dataset(shared | _slice(split, first)), observed=options.get("observed"))

    results: dict[str, GroupResult] = {}
    interrupted = False
    try:
        with many_fits(settings, scheduler) as (pool, each):
            batches = ({label: _slice(split, rows[label]) for label in labels} for labels in _batches(rows))
            tasks = (Task(model, each, options.get("observed"), shared, groups) for groups in batches)
            for task, future in as_finished(pool, fit_task, tasks):
                lost = future.exception()
                results |= dict.fromkeys(task.groups, GroupResult(error=repr(lost))) if lost else future.result()
                if settings.progress:
                    settings.progress("groups", len(results), len(rows))
    except KeyboardInterrupt:
        if not results:
            raise
        interrupted = True
    ordered = {label: results[label] for label in rows if label in results}
    if not interrupted and all(result.error for result in ordered.values()):
        label, result = next(iter(ordered.items()))
        raise Error(f"no group could be fitted. For {by} = {label}:\n{result.error}")
    table = GroupTable(by, ordered, settings.seed, [*dataset.warnings, *warnings], len(rows) - len(ordered))
    table.seconds = time.perf_counter() - started
    if settings.out:
        table.save(settings.out)
    return table


def fit_task(task: Task) -> dict[str, GroupResult]:
    return {label: _fit_group(task, label) for label in task.groups}


def _fit_group(task: Task, label: str) -> GroupResult:
    if task.settings.progress:
        task.settings.progress(label, 0, 0)
    # A group's numbers depend on the seed and its own label and rows, and not on the other groups.
    digest = hashlib.sha256(f"{task.settings.seed} {label}".encode()).digest()
    seed = int.from_bytes(digest[:6])
    try:
        problem = bind(task.model, Dataset(task.shared | task.groups[label]), observed=task.observed)
        fit = task.model.solve(problem, replace(problem.numbered(task.settings), seed=seed))
    except Error as error:
        return GroupResult(seed, error=str(error))
    except Exception as error:  # Not even a fault of ours may lose the other groups of the task.
        return GroupResult(seed, error=repr(error))
    return GroupResult.of(fit)


def _rows_of_groups(by: str, dataset: Dataset) -> dict[str, NDArray]:
    keys, entry = dataset.group_keys(by), dataset.entries[by]
    if keys.ndim != 1 or not keys.size:
        raise DataError(f"{by} is not a column with rows, so it makes no groups")
    if (missing := np.flatnonzero(np.isnan(keys))).size:
        cause = f"{by}[{missing[0] + 1}] is missing in {entry.origin}"
        raise DataError(f"{missing.size:,} of the rows belong to no group", cause=cause, fix="give every row its group")
    if keys.dtype.kind == "f" and np.abs(keys).max() >= 2**53:
        raise DataError(f"the numbers in {by} are too long to tell apart", fix="put a letter in front of each")
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    labels = [
        entry.labels[int(key) - 1] if entry.labels else str(int(key) if key % 1 == 0 else key)
        for key in distinct.tolist()
    ]
    return dict(zip(labels, np.split(order, starts[1:]), strict=True))


def _divide(entries: dict[str, Entry], keys: Entry, model: Model) -> tuple[dict[str, Entry], dict[str, Entry]]:
    """What all groups share, and the columns that are split among them."""
    split = {
        name: replace(entry, in_table=True)
        for name, entry in entries.items()
        if entry.array.shape[:1] == keys.array.shape and entry.in_table == keys.in_table
    }
    if not split:
        raise DataError("the model reads no column of the table that holds the groups", fix="bind one with --column")
    row_counts = {size for size, (name, axis) in model.axes.lengths if name in split and axis == 0}
    return {name: entry for name, entry in entries.items() if name not in split and name not in row_counts}, split


def _slice(columns: dict[str, Entry], rows: NDArray) -> dict[str, Entry]:
    return {name: _with_own_labels(replace(entry, array=entry.array[rows])) for name, entry in columns.items()}


def _with_own_labels(entry: Entry) -> Entry:
    """As if the group were a file by itself, which would not know the labels of the others."""
    if entry.labels is None or entry.ordered:
        return entry
    used = np.unique(entry.array[~np.isnan(entry.array)])
    codes = np.where(np.isnan(entry.array), np.nan, np.searchsorted(used, entry.array) + 1)
    return replace(entry, array=codes, labels=tuple(entry.labels[int(code) - 1] for code in used))


def _batches(rows: dict[str, NDArray]) -> Iterator[list[str]]:
    def size(label: str) -> int:
        return len(rows[label])

    for count, alike in groupby(sorted(rows, key=size), size):
        labels = list(alike)
        # A small job is cut finer, so that every core has a share.
        step = max(1, min(TASK_GROUPS, TASK_ROWS // count, len(rows) // TASK_GROUPS))
        yield from (labels[start : start + step] for start in range(0, len(labels), step))
