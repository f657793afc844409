"""Data from JSON and from Python's own objects: mappings, lists of records and data frames."""

from collections.abc import Collection, Mapping, Sequence, ValuesView
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from posterity.errors import DataError, Source, Span
from posterity.files.cells import read_cells
from posterity.files.dataset import Dataset, Entry, loosely
from posterity.files.loans import borrowed

DEEPEST = 32  # Dimensions of an array, or tuples within tuples.
LARGEST_COPIED_MATRIX = 1 << 20  # Elements. A larger one stays in memory once.


def read_json(source: Source) -> Dataset:
    """Comments and trailing commas are allowed."""
    import rapidjson

    class Decoder(rapidjson.Decoder):
        def start_object(self) -> list:
            return []

        def end_object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            found: dict[str, Any] = {}
            for name, value in pairs:
                if found.setdefault(name, value) is not value and found[name] != value:
                    raise DataError(f"{name} is given twice with different values", cause=f"it is in {source.name}")
            return found

    try:
        content = Decoder(parse_mode=rapidjson.PM_COMMENTS | rapidjson.PM_TRAILING_COMMAS)(source.text)
    except rapidjson.JSONDecodeError as error:
        offset, _, cause = str(error).removeprefix("Parse error at offset ").partition(": ")
        start = len(source.text.encode()[: int(offset)].decode(errors="ignore"))
        fix = "put names in double quotes and commas between values, and write a missing value as null"
        raise DataError("this is not valid JSON", Span(source, start, start + 1), cause, fix) from None
    except UnicodeError:
        raise DataError(f"{source.name} holds an escape that is no character") from None
    except (RecursionError, ValueError):
        raise DataError(f"{source.name} is nested too deeply, or holds a number of thousands of digits") from None
    if is_by_row_number(content):
        return from_row_numbers(content, source.name)
    if isinstance(content, dict):
        return from_mapping(content, source.name)
    if is_records(content):
        return from_records(content, source.name)
    raise DataError(f"{source.name} does not name its values", fix='write an object, as in {"N": 2, "y": [0.4, 1.3]}')


def is_records(value: object) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(item, Mapping) for item in value)


def is_by_row_number(value: object) -> bool:
    """Whether it is a frame as pandas writes one, `{"x": {"0": 1.5, "1": 2}}`. Stan's tuples count from 1."""
    if not isinstance(value, Mapping) or not value or not all(isinstance(each, Mapping) for each in value.values()):
        return False
    rows, *others = (list(map(str, column)) for column in value.values())
    return "0" in rows and all(map(str.isdecimal, rows)) and all(other == rows for other in others)


def from_row_numbers(columns: Mapping, origin: str) -> Dataset:
    return from_mapping({name: list(column.values()) for name, column in columns.items()}, origin, in_table=True)


def from_records(records: Sequence[Mapping], origin: str) -> Dataset:
    names = dict.fromkeys(name for record in records for name in record)
    return from_mapping({name: [record.get(name) for record in records] for name in names}, origin, in_table=True)


def from_frame(frame: Any, origin: str, wanted: Collection[str] = ()) -> Dataset:
    """A data frame of pandas, Polars or Arrow, or a NumPy record array."""
    names = frame.dtype.names if isinstance(frame, np.ndarray) else getattr(frame, "column_names", frame.columns)
    if hasattr(frame, "iloc"):  # pandas lets names repeat.
        columns = [(name, frame.iloc[:, position]) for position, name in enumerate(names)]
        levels = [name for name in frame.index.names if name is not None and name not in names]
        columns += [(name, frame.index.get_level_values(name)) for name in dict.fromkeys(levels)]
    else:
        columns = [(name, frame[name]) for name in names]
    dataset, keys = Dataset(), set(map(loosely, wanted))
    for name, column in columns:
        if keys and loosely(str(name)) not in keys:
            dataset.add(str(name).strip(), Entry.unread(str(name), len(column), origin))
        else:
            dataset.merge(from_mapping({name: column}, origin, in_table=True))
    return dataset


def from_mapping(mapping: Mapping, origin: str, in_table: bool = False) -> Dataset:
    dataset = Dataset()
    for key, value in mapping.items():
        for name, part in _parts(str(key).strip(), value):
            dataset.add(name, replace(_entry(name, part, origin), origin=origin, in_table=in_table))
    return dataset


def numbered(value: Any) -> Any:
    """Python's tuples in the form that Stan's have in JSON."""
    if isinstance(value, tuple):
        return {number: numbered(member) for number, member in enumerate(value, 1)}
    return list(map(numbered, value)) if isinstance(value, list) else value


def _parts(name: str, value: Any) -> list[tuple[str, Any]]:
    """Stan writes a tuple as an object with the keys "1", "2", ...; its members become `name.1`, `name.2`, ..."""
    first, depth = value, 0
    while isinstance(first, list | tuple) and first and depth <= DEEPEST:
        first, depth = first[0], depth + 1
    if not isinstance(first, Mapping) or name.count(".") > DEEPEST:
        return [(name, value)]

    def member(item: Any, key: object, depth: int) -> Any:
        if depth and isinstance(item, list | tuple):
            return [member(inner, key, depth - 1) for inner in item]
        return item.get(key) if isinstance(item, Mapping) else None

    return [part for key in first for part in _parts(f"{name}.{key}", member(value, key, depth))]


def _entry(name: str, value: Any, origin: str) -> Entry:
    categories = getattr(getattr(value, "dtype", None), "categories", None)
    if categories is not None and categories.dtype.kind not in "biuf":
        codes = np.asarray(getattr(value, "cat", value).codes)
        not_numbers = DataError(f"{origin}: {name} holds categories, which can serve only as an index")
        labels = tuple(map(str, categories))
        return Entry(np.where(codes < 0, np.nan, codes + 1.0), labels=labels, ordered=True, not_numbers=not_numbers)
    if hasattr(value, "toarray"):  # SciPy's sparse matrices.
        value = value.toarray()
    if isinstance(value, ValuesView):
        value = list(value)
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):  # Naming `np.ma` would import it.
        value = np.where(value.mask, np.nan if value.dtype.kind in "biuf" else None, value.data)  # type: ignore[arg-type]
    with suppress(ValueError):  # Ragged lists get their message below.
        array = np.asarray(value)
        if array.ndim > DEEPEST:
            fault = DataError(f"{origin}: {name} has {array.ndim} dimensions", cause=f"the limit is {DEEPEST}")
            return Entry(np.empty(0), fault=fault)
        if array.dtype.kind == "c":
            return Entry(np.stack([array.real, array.imag], axis=-1))
        if array.dtype == float and array.ndim == 2 and array.size > LARGEST_COPIED_MATRIX and array.flags.forc:
            return Entry(borrowed(name, array))
        if array.dtype.kind in "biuf":
            return Entry(array.astype(np.int64 if np.can_cast(array.dtype, np.int64) else float, order="C"))
        if array.dtype.kind in "mM":
            value = array.astype(str)
    return _entry_from_items(name, value, origin)


def _entry_from_items(name: str, value: Any, origin: str) -> Entry:
    try:
        items = np.array(value, dtype=object)
    except ValueError:
        items = np.array([[], [[]]], dtype=object)
    kinds = set(map(type, items.flat)) if items.ndim <= DEEPEST else {list}
    if kinds <= {float, int, bool, type(None)}:
        with suppress(OverflowError):
            return Entry(items.astype(float))
    if any(issubclass(kind, list | tuple | np.ndarray) for kind in kinds):
        fix = "give every row the same length, with null where a value is missing"
        return Entry(np.empty(0), fault=DataError(f"{origin}: {name} is not a rectangular array", fix=fix))

    def place(index: int) -> str:
        indices = ",".join(str(along + 1) for along in np.unravel_index(index, items.shape))
        return f"{origin}: {name}[{indices}]" if indices else f"{origin}: {name}"

    cells = ["" if item is None or str(item) in ("nan", "<NA>", "NaT") else str(item) for item in items.flat]
    entry = read_cells(cells, place)
    return replace(entry, array=entry.array.reshape(items.shape))
