"""Data from any mix of files, mappings and data frames, merged into one dataset."""

import hashlib
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from posterity.errors import DataError, UsageError
from posterity.files import objects
from posterity.files.dataset import Dataset
from posterity.files.text import Content, decode, read_bytes

SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
TABLES = (".csv", ".tsv", ".tab")
SAVED_BY_R = (".rdata", ".rda", ".rds")
MODELS = (".stan", ".bug", ".jags", ".py")
OPENING_BYTES = 1 << 16  # A file with any other ending is known by this much of it.
JSON_OPENING = re.compile(r"\s*(\{|\[(?!\s*[A-Za-z])|//|/\*)")  # An instrument's `[Results]` is a title.


def gather(data: Any, sheet: str | int | None = None, wanted: Collection[str] = ()) -> Dataset:
    """`wanted` names all that the caller may use. That tells a header from a title, and spares reading the rest."""
    if data is None:
        return Dataset()
    if isinstance(data, Dataset):
        return data
    if isinstance(data, str) and "\n" in data:
        raise UsageError("data cannot be given as text", fix="give the path of a file, a mapping or a data frame")
    if isinstance(data, str | os.PathLike):
        return read_file(Path(data), sheet, wanted)
    if objects.is_by_row_number(data):
        return objects.from_row_numbers(data, "the data")
    if isinstance(data, Mapping):
        tuples = {name.partition(".1")[0] for name in wanted if ".1" in name} - set(wanted)
        named = {name: objects.numbered(value) if name in tuples else value for name, value in data.items()}
        return objects.from_mapping(named, "the data")
    if hasattr(data, "columns") or getattr(getattr(data, "dtype", None), "names", None):
        return objects.from_frame(data, "the data frame", wanted)
    if objects.is_records(data) and len(data) > 1 and all(_is_row_like(data[0], record) for record in data):
        return objects.from_records(data, "the data")
    if isinstance(data, list | tuple):
        merged = Dataset()
        for part in data:
            merged.merge(gather(part, sheet, wanted))
        return merged
    fix = 'give a mapping such as {"y": values}, a data frame, the path of a file, or a list of those'
    raise UsageError(f"data cannot be read from a value of type {type(data).__name__}", fix=fix)


def _is_row_like(first: Mapping, other: Mapping) -> bool:
    """Mappings of single values under the same names are a table's rows, and not sources to merge."""
    return other.keys() == first.keys() and all(value is None or np.isscalar(value) for value in other.values())


def read_file(path: Path, sheet: str | int | None, wanted: Collection[str]) -> Dataset:
    content = read_bytes(path)
    dataset = _parse(content, str(path), path.suffix.lower(), sheet, wanted)
    dataset.checksums[str(path)] = hashlib.sha256(content).hexdigest()
    return dataset


def _parse(content: Content, name: str, suffix: str, sheet: str | int | None, wanted: Collection[str]) -> Dataset:
    if len(content) < 100 and not content[:].strip():
        raise DataError(f"{name} is empty")
    if suffix in SPREADSHEETS:
        from posterity.files.spreadsheet import read_spreadsheet

        return read_spreadsheet(content[:], name, wanted, sheet)
    if suffix in SAVED_BY_R and not content[:64].isascii():
        raise DataError(f"{name} is in R's binary format", fix="write it from R with dump() or write.csv()")
    if suffix not in TABLES:
        opening = decode(content[:OPENING_BYTES], name).text
        if "\0" in opening[:200] or suffix in MODELS:
            raise DataError(f"{name} is not a data file", fix="give JSON, CSV, TSV, xlsx, R dump or WinBUGS data")
        if suffix == ".json" or JSON_OPENING.match(opening):
            return objects.read_json(decode(content, name))
        from posterity.files import r_data

        if suffix == ".r" or r_data.recognises(opening):
            return objects.from_mapping(r_data.read(decode(content, name)), name)
    from posterity.files.delimited import read_delimited

    return read_delimited(content, name, wanted)
