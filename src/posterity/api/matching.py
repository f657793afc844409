"""Finding, among all that the user gave, the value of each name that a model needs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from posterity.errors import DataError, PosterityWarning, UsageError
from posterity.files.cells import is_number
from posterity.files.dataset import UNIT, Dataset, Entry
from posterity.languages.axes import Axes
from posterity.languages.definition import Needs
from posterity.wording import listed

Columns = Mapping[str, str | Sequence[str]]


def match(dataset: Dataset, needs: Needs, columns: Columns) -> tuple[dict[str, Entry], Dataset, list[PosterityWarning]]:
    """The entries under the model's names, those left over, and a warning for each name that was spelt otherwise."""
    names = [*needs.required, *needs.optional]
    matched = {name: dataset.entries[name] for name in names if name in dataset.entries and name not in columns}
    spare = Dataset({given: entry for given, entry in dataset.entries.items() if given not in matched})
    for name, headers in columns.items():
        if name not in names:
            raise UsageError(f"the model reads no data called {name}", cause=f"it reads {listed(names)}")
        chosen = _headers(dataset, headers)
        several = len(chosen) > 1 or not isinstance(headers, str)
        matched[name] = _side_by_side(dataset, chosen) if several else dataset.entries[chosen[0]]
        spare.entries = {given: entry for given, entry in spare.entries.items() if given not in chosen}

    absent = [name for name in names if name not in matched]
    guesses = {name: [given for given in spare.spellings(name) if _fits(name, spare, given, needs)] for name in absent}
    warnings = []
    for name, found in guesses.items():
        if not found:
            continue
        rivals = [other for other in absent if found[0] in guesses[other]]
        if len(found) > 1 or len(rivals) > 1:
            message = f"the data have no {name}, and {' or '.join(map(repr, found))} could be {' or '.join(rivals)}"
            raise DataError(message, fix=f"say which with --column {name}={found[0]!r}")
        matched[name] = entry = spare.entries.pop(found[0])
        if UNIT.sub("", found[0]) != name:
            warnings.append(PosterityWarning("data", f"{name} was read from {found[0]!r} in {entry.origin}"))
    for name, entry in matched.items():
        if entry.fault:
            raise entry.fault
        warnings += _text_among_numbers(name, entry)
    return matched, spare, warnings


def _text_among_numbers(name: str, entry: Entry) -> list[PosterityWarning]:
    """A `?` or a `lost` in a column of group numbers makes one more group."""
    words = [label for label in entry.labels or () if not is_number(label)]
    if entry.ordered or not words or 2 * len(words) > len(entry.labels or ()):
        return []
    message = f"{name} has {words[0]!r} among its numbers, so each value is a label; write NA for a missing one"
    return [PosterityWarning("data", message)]


def _fits(name: str, dataset: Dataset, given: str, needs: Needs) -> bool:
    """A column `n` is never the size `N`."""
    return name not in needs.sizes or dataset.entries[given].array.size == 1


def _headers(dataset: Dataset, headers: str | Sequence[str]) -> list[str]:
    if isinstance(headers, str):
        headers = [headers] if dataset.spellings(headers) else headers.split(",")
    return [dataset.find(header.strip()) for header in headers]


def _side_by_side(dataset: Dataset, headers: list[str]) -> Entry:
    columns = [dataset.numbers(header) for header in headers]
    if len({column.shape for column in columns}) != 1 or columns[0].ndim != 1:
        raise DataError(f"{listed(headers)} are not columns of one length, so they make no matrix")
    return replace(dataset.entries[headers[0]], array=np.column_stack(columns))


def counted_sizes(
    entries: Mapping[str, Entry], dataset: Dataset, needs: Needs, axes: Axes
) -> dict[str, tuple[int, str]]:
    """Each size that no file gives and that the other data settle, with its reason."""
    absent = [size for size in needs.sizes if size not in entries and size in needs.required]
    columns = {name for name, entry in entries.items() if (entry.in_table or entry.labels) and entry.array.ndim}
    row_counts = {len(entry.array) for entry in dataset.entries.values() if entry.in_table and entry.array.ndim}
    sizes = {}
    for size in absent:
        own = axes.sized_by(size)
        # In `for (i in 1:M) y[i] ...; for (i in 1:N) y[i] ...`, only one of them can be the length of y.
        shared = set().union(*(axes.sized_by(other) for other in absent if other != size))
        measured = [(name, axis) for name, axis in own - shared if name in entries and axis < entries[name].array.ndim]
        if measured:
            # The longest, so that if they differ it is an error, and no value is left unread.
            name, axis = max(sorted(measured), key=lambda pair: entries[pair[0]].array.shape[pair[1]])
            sizes[size] = (entries[name].array.shape[axis], _length_of(name, entries[name], axis))
        elif indices := sorted(axes.indices_of(own) & columns):
            how = "the number of groups" if entries[indices[0]].labels else "the largest index"
            sizes[size] = (max(_levels(entries[name]) for name in indices), f"{how} in {' and '.join(indices)}")
        elif not own and absent == [size] and len(row_counts) == 1:
            sizes[size] = (min(row_counts), "the number of rows")
    return sizes


def _length_of(name: str, entry: Entry, axis: int) -> str:
    if entry.in_table:
        return f"the columns of {name}" if axis else "the number of rows"
    return f"the length of dimension {axis + 1} of {name}" if entry.array.ndim > 1 else f"the length of {name}"


def _levels(index: Entry) -> int:
    return len(index.labels) if index.labels else int(np.max(index.array, initial=0, where=np.isfinite(index.array)))
