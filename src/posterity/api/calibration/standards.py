"""Reads a laboratory's standards and the responses of its unknown samples."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.errors import DataError, PosterityWarning, UsageError
from posterity.files.data import gather
from posterity.files.dataset import Dataset, loosely
from posterity.wording import listed

# What a header may say, once it is in lower case with underscores. The earlier patterns are the surer.
HEADERS = {
    "concentration": (
        "concentration",
        r"(.*_)?(conc|concn|concentration|konzentration)(_.*)?",
        "x|amount|nominal|dose",
    ),
    "response": (
        "response",
        r"(.*_)?(response|ratio)(_.*)?",
        r"y|(.*_)?(area|signal|absorbance|abs|intensity|height|counts|od)(_.*)?",
    ),
    "sample": ("sample", r"sample_(id|name)|name|id|label|specimen"),
}
# Columns of text that several samples share, and so do not name them.
NOT_NAMES = r"(.*_)?(type|kind|date|time|operator|analyst|analyte|units?|comments?|notes?|method|matrix|batch)"
OF_A_STANDARD = r"row_\d+|(std|standard|cal|calibrator|level|blank)[\d_]*"


@dataclass(frozen=True, eq=False)
class Readings:
    """`rows` has the number of each standard's row in the table, from 1."""

    names: tuple[str, str]
    rows: NDArray[np.intp]
    x: NDArray
    y: NDArray
    samples: dict[str, NDArray]
    checksums: dict[str, str]
    warnings: list[PosterityWarning]


def read(standards: Any, unknowns: Any, column: Mapping[str, str], sheet: Any) -> Readings:
    """A row of the standards with a response and no concentration is a measurement of an unknown sample."""
    if strays := [name for name in column if name not in HEADERS]:
        raise UsageError(f"a calibration has no column called {strays[0]}", fix=f"use {', '.join(HEADERS)}")
    table = gather(standards, sheet)
    names = _two_columns(table, column)
    x, y = (np.asarray(table.numbers(name), float) for name in names)
    if x.ndim != 1 or x.shape != y.shape:
        raise DataError(f"{names[0]} and {names[1]} must be two columns of one length")
    if (broken := np.flatnonzero(np.isinf(x) | np.isinf(y) | (np.isnan(y) & ~np.isnan(x)))).size:
        cause = f"it has {names[0]} {x[broken[0]]:.6g} and {names[1]} {y[broken[0]]:.6g}".replace("nan", "missing")
        raise DataError(
            f"row {broken[0] + 1} of the standards is incomplete", cause=cause, fix="complete it, or delete it"
        )
    samples = _grouped(table, np.flatnonzero(np.isnan(x) & ~np.isnan(y)), y, column)
    checksums, warnings, known = dict(table.checksums), list(table.warnings), ~np.isnan(x)
    if unnamed := [name for name in samples if re.fullmatch(OF_A_STANDARD, loosely(name))]:
        message = f"The standards have no {names[0]} in {listed(unnamed)}, so that was taken as an unknown sample."
        warnings.append(PosterityWarning("data", message))
    for source in unknowns if _is_list_of_sources(unknowns) else [unknowns]:
        if _is_table(source, names[1]):
            more = gather(source)
            found = _samples_of(more, names[1], column)
            checksums, warnings = checksums | more.checksums, warnings + more.warnings
        else:
            found = _given_samples(source)
        for name, responses in found.items():
            if samples.setdefault(name, responses) is not responses:
                raise DataError(f"two samples are called {name}", fix="give all replicates of a sample together")
    return Readings(names, np.flatnonzero(known) + 1, x[known], y[known], samples, checksums, warnings)


def _is_list_of_sources(unknowns: Any) -> bool:
    return isinstance(unknowns, list | tuple) and any(
        isinstance(each, str | os.PathLike | Mapping) for each in unknowns
    )


def _is_table(source: Any, response: str) -> bool:
    if isinstance(source, Mapping):
        return response in source or "response" in source
    return isinstance(source, str | os.PathLike) or hasattr(source, "columns")


def _matching(names: Sequence[str], role: str) -> list[str]:
    matches = ([name for name in names if re.fullmatch(pattern, loosely(name))] for pattern in HEADERS[role])
    return next(filter(None, matches), [])


def _numeric(table: Dataset) -> list[str]:
    return [name for name, entry in table.entries.items() if entry.labels is None and entry.array.ndim == 1]


def _two_columns(table: Dataset, column: Mapping[str, str]) -> tuple[str, str]:
    """Those named, or whose headers say so. Of just two columns of numbers, the first is the concentration."""
    roles = ("concentration", "response")
    found = {role: table.find(column[role]) for role in roles if role in column}
    for role in roles:
        matches = _matching([name for name in table.entries if name not in found.values()], role)
        if role not in found and len(matches) == 1:
            found[role] = matches[0]
    spare = [name for name in _numeric(table) if name not in found.values()]
    absent = [role for role in roles if role not in found]
    if absent and len(spare) != len(absent):
        if len(table.entries) == 2:
            for name in table.entries:
                table.numbers(name)  # Raises, naming the cell that is no number.
        fix = "name it, as in " + " ".join(f"--column {role}=HEADER" for role in absent)
        raise DataError(
            f"cannot tell which column is the {absent[0]}", cause=f"there are {listed(table.entries)}", fix=fix
        )
    found |= dict(zip(absent, spare, strict=False))
    if found["concentration"] == found["response"]:
        raise UsageError("the concentration and the response must be different columns")
    return found["concentration"], found["response"]


def _samples_of(table: Dataset, response: str, column: Mapping[str, str]) -> dict[str, NDArray]:
    others = [name for name in _numeric(table) if name not in _matching(list(table.entries), "sample")]
    found = table.spellings(response) or _matching(list(table.entries), "response") or others
    if len(found) != 1:
        cause = f"they have {listed(table.entries)}"
        raise DataError(
            "cannot tell which column of the unknowns is the response", cause=cause, fix=f"call it {response}"
        )
    responses = np.atleast_1d(table.numbers(found[0])).astype(float)
    if responses.ndim != 1 or not responses.size:
        raise DataError(f"the unknowns must have a column of numbers for {found[0]}")
    if (broken := np.flatnonzero(~np.isfinite(responses))).size:
        raise DataError(
            f"row {broken[0] + 1} of the unknowns has no number for {found[0]}", fix="give one, or delete it"
        )
    return _grouped(table, np.arange(len(responses)), responses, column)


def _grouped(table: Dataset, rows: NDArray, responses: NDArray, column: Mapping[str, str]) -> dict[str, NDArray]:
    """Rows with one name are replicates. With no column of names, each row is a sample."""
    if not rows.size:
        return {}
    texts = [
        name for name, entry in table.entries.items() if entry.labels and not re.fullmatch(NOT_NAMES, loosely(name))
    ]
    found = [table.find(column["sample"])] if "sample" in column else _matching(list(table.entries), "sample") or texts
    if len(found) > 1:
        raise DataError(f"{listed(found)} could each name the samples", fix="choose with --column sample=HEADER")
    samples: dict[str, list[float]] = {}
    codes = np.broadcast_to(table.group_keys(found[0]), responses.shape) if found else np.full(len(responses), np.nan)
    labels = table.entries[found[0]].labels if found else None
    for row, code in zip(rows.tolist(), codes[rows].tolist(), strict=True):
        name = f"row {row + 1}"
        if not np.isnan(code):
            name = labels[int(code) - 1] if labels else f"{code:.15g}"
        samples.setdefault(name, []).append(responses[row])
    return {name: np.array(values) for name, values in samples.items()}


def _given_samples(source: Any) -> dict[str, NDArray]:
    if source is None:
        return {}
    try:
        if hasattr(source, "iloc") and all(isinstance(name, str) for name in source.index):  # A series of pandas.
            source = dict(iter(source.groupby(level=0, sort=False)))
        if not isinstance(source, Mapping):
            items = [source] if isinstance(source, Real) else list(source)
            source = {f"sample {number}": each for number, each in enumerate(items, 1)}
        samples = {str(name): np.array(each, float, ndmin=1) for name, each in source.items()}
    except (TypeError, ValueError):
        fix = "give a response, a mapping from each sample to its replicates, or a table"
        raise UsageError("the unknowns cannot be read as responses", fix=fix) from None
    for name, responses in samples.items():
        if responses.ndim != 1 or not responses.size or not np.isfinite(responses).all():
            raise DataError(f"the responses of {name} must be one or more finite numbers")
    return samples
