"""Text columns as indices: their codes, and the labels that results carry."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from posterity.errors import DataError
from posterity.files.cells import sorted_labels
from posterity.files.dataset import Entry
from posterity.languages.axes import Axes, Axis
from posterity.wording import listed

Labels = Mapping[str, tuple[str, ...]]
INDEX = re.compile(r"\s*'.*?'\s*(?=,|$)|[^,]+")


def coded(entries: Mapping[str, Entry], axes: Axes, known: Labels) -> dict[str, Entry]:
    """Give one set of codes to the text columns that index one array. Those in `known` keep the codes they had."""
    result = dict(entries)
    for name, entry in entries.items():
        if entry.not_numbers and not axes.indexed_by(name):  # Codes have no meaning as numbers.
            raise entry.not_numbers
        if entry.labels is None:
            continue
        partners = [entries[other] for other in sorted(_partners(name, axes)) if other in entries]
        chosen = known.get(name) or next((other.labels for other in partners if other.ordered), None)
        if any(other.labels is None for other in partners) and entry.not_numbers:
            raise entry.not_numbers
        if not chosen:
            _refuse_unordered(name, entry, axes.as_long_as(axes.indexed_by(name)), entries)
        labels = chosen or sorted_labels({label for other in partners for label in other.labels or ()})
        result[name] = _recoded(name, entry, labels)
    return result


def _partners(name: str, axes: Axes) -> set[str]:
    found = {name}
    while (wider := found | axes.indices_of(set().union(*map(axes.indexed_by, found)))) != found:
        found = wider
    return found


def _refuse_unordered(name: str, entry: Entry, group_axes: set[Axis], entries: Mapping[str, Entry]) -> None:
    for array, _ in sorted(group_axes):
        if array in entries:
            raise DataError(
                f"{name} holds text, and nothing says which of its labels each element of {array} belongs to",
                cause=f"the labels in {entry.origin} are {listed(entry.labels or ())}",
                fix=f"number the groups from 1 in the order of {array}, or give {name} as a pandas Categorical",
            )


def _recoded(name: str, entry: Entry, labels: tuple[str, ...]) -> Entry:
    if labels == entry.labels:
        return entry
    code = {label: number for number, label in enumerate(labels, 1)}
    if unseen := [label for label in entry.labels or () if label not in code]:
        raise DataError(f"{name} has the new labels {listed(unseen)}", cause=f"known are {listed(labels)}")
    table = np.array([np.nan, *(code[label] for label in entry.labels or ())])
    return replace(entry, array=table[np.nan_to_num(entry.array).astype(np.intp)], labels=labels)


def axis_labels(labels: Labels, axes: Axes) -> dict[Axis, tuple[str, ...]]:
    """The labels of each axis that a text column indexes, and of other axes that are declared with its length."""
    direct = {axis: labels[name] for name in labels for axis in axes.indexed_by(name)}
    found = dict(direct)
    for axis in direct:
        alike = axes.as_long_as({axis})
        if len({labels.get(index) for index in axes.indices_of(alike)}) == 1:
            found |= dict.fromkeys(alike, direct[axis])
    return found


def labelled(element: str, labels: Mapping[Axis, tuple[str, ...]]) -> str:
    """`alpha[north]` for `alpha[2]`. A label of digits is quoted, since `alpha[7]` is always the seventh."""

    def label(index: str, names: tuple[str, ...]) -> str:
        return _shown(names[int(index) - 1]) if int(index) <= len(names) else index

    return _reindexed(element, labels, label)


def numbered(element: str, labels: Mapping[Axis, tuple[str, ...]]) -> str:
    """`alpha[2]` for `alpha[north]` or `alpha['north']`."""

    def number(index: str, names: tuple[str, ...]) -> str:
        if index.isdecimal():
            return index
        label = index[1:-1] if index not in names and index.startswith(("'", '"')) else index
        return str(names.index(label) + 1) if label in names else index

    return _reindexed(str(element), labels, number)


def _shown(label: str) -> str:
    return f"'{label}'" if label.isdecimal() or "," in label else label


def _reindexed(element: str, labels: Mapping[Axis, tuple[str, ...]], change: Callable[..., str]) -> str:
    name, bracket, indices = element.partition("[")
    if not bracket or not labels:
        return element
    parts = enumerate(INDEX.findall(indices.removesuffix("]")))
    return f"{name}[{','.join(change(index.strip(), labels.get((name, axis), ())) for axis, index in parts)}]"
