"""CSV and TSV files, whatever their separator and decimal mark."""

import csv
import io
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.errors import DataError
from posterity.files import layout
from posterity.files.cells import MISSING_LABELS, Mark, decimal_mark, is_text, read_coded_cells
from posterity.files.dataset import Dataset, Entry
from posterity.files.layout import HEAD_ROWS, Header, Row
from posterity.files.text import Content, decode

SEPARATORS = ("\t", ";", ",", "|", " ")
ONE_COLUMN = "\x1f"  # A separator that no file has.

# From this size, Arrow's speed repays the 40 ms that it takes to import.
LARGE_BYTES = 1 << 19


@dataclass(frozen=True)
class Dialect:
    separator: str
    header: Header
    mark: Mark
    head: list[Row]  # The first rows below the header.


def read_delimited(content: Content, origin: str, wanted: Collection[str]) -> Dataset:
    if len(content) > LARGE_BYTES and b"\0" not in content[:100]:
        head = content[: content.rfind(b"\n", 0, LARGE_BYTES) + 1]
        with suppress(DataError):
            if dataset := _read_regular(content, origin, _dialect(decode(head, origin).text, origin, wanted)):
                return dataset
    return read_delimited_text(decode(content, origin).text, origin, wanted)


def read_delimited_text(text: str, origin: str, wanted: Collection[str]) -> Dataset:
    text = _with_row_names_headed(text)
    dialect = _dialect(text, origin, wanted)
    if len(dialect.header.names) == 1:  # So pandas and others tell a missing value from an empty line.
        text = re.sub(r'(?m)^""$', "NA", text)
    return layout.read_rows(origin, _rows(text, dialect.separator, origin), dialect.header, dialect.mark)


def _with_row_names_headed(text: str) -> str:
    """R's `write.table` starts each row with its number in quotes, and gives that column no header."""
    start = re.match(r'(".*")\n("\d+"([ \t]).*)\n', text[:LARGE_BYTES])
    if not start:
        return text
    names, cells = (_rows(line, start[3], "", 1)[0][1] for line in start.group(1, 2))
    quoted = start[3].join(f'"{name}"' for name in names) == start[1]
    return f'""{start[3]}{text}' if quoted and len(cells) == len(names) + 1 else text


def _rows(text: str, separator: str, origin: str, most: int | None = None) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=most is None)
    rows: list[Row] = []
    try:
        for cells in reader:
            rows.append((reader.line_num, cells))
            if len(rows) == most:
                break
    except csv.Error as error:
        row = rows[-1][0] + 1 if rows else 1
        fix = "close each quotation mark at the end of its cell"
        raise DataError(f"{origin}, row {row} cannot be split into cells", cause=str(error), fix=fix) from None
    return rows


def _dialect(text: str, origin: str, wanted: Collection[str]) -> Dialect:
    text = text[:LARGE_BYTES]
    declared = re.match(r'"?sep=([^\w"\n])"?\n', text)  # Excel's way to name the separator.
    if declared:
        text = text[declared.end() - 1 :]
    candidates = []
    for separator in [declared[1]] if declared else [*filter(text.__contains__, SEPARATORS), ONE_COLUMN]:
        rows = _rows(text, separator, origin, HEAD_ROWS)
        header = layout.find_header(rows, wanted)
        if not header or (len(header.names) == 1 and separator == " "):
            continue
        head = [(number, cells) for number, cells in rows if number > header.row and "".join(cells).strip()]
        width = len(header.names)
        regular = sum(len(cells) >= width and not "".join(cells[width:]).strip() for _, cells in head)
        splits = width > 1 or any(len(cells) > 1 for number, cells in rows if number == header.row)
        if splits or separator == ONE_COLUMN or declared:
            mark = decimal_mark((cell for _, cells in head for cell in cells), separator)
            merit = (splits and 2 * regular >= len(head), header.wanted, splits and separator != " ", regular)
            candidates.append((merit, Dialect(separator, header, mark, head)))
    if not candidates:
        raise layout.no_header(origin)
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _read_regular(content: Content, origin: str, dialect: Dialect) -> Dataset | None:
    """Read with Arrow a file whose rows are all like its first. For any other, return `None`."""
    import pyarrow as arrow
    import pyarrow.csv

    header, width = dialect.header, len(dialect.header.names)
    if dialect.separator == " " or not dialect.head or any(len(cells) < width for _, cells in dialect.head):
        return None
    names = [str(column) for column in range(len(dialect.head[0][1]))]
    text = arrow.dictionary(arrow.int32(), arrow.string())
    types = {name: arrow.float64() if _is_plain(dialect, int(name)) else text for name in names[:width]}
    columns = [_Column(types[name] == text) for name in names[:width]]
    try:
        # Batch by batch, so that only the finished columns take up memory.
        for batch in pyarrow.csv.open_csv(
            arrow.BufferReader(content),
            pyarrow.csv.ReadOptions(skip_rows=header.row, column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.separator, newlines_in_values=content.find(b'"') >= 0, ignore_empty_lines=width > 1
            ),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                null_values=MISSING_LABELS,
                decimal_point="." if dialect.mark == Mark.POINT else ",",
            ),
        ):
            if any(values.null_count < len(values) for values in batch.columns[width:]):
                return None
            for column, values in zip(columns, batch.columns, strict=False):
                column.extend(values)
    except arrow.ArrowInvalid:
        return None

    def read_column(number: int) -> Entry:
        column, first = columns[number], dialect.head[0][0]
        if not column.is_text:
            return Entry(column.array())
        return read_coded_cells(
            list(column.codes), column.array(), lambda row: header.place(origin, first + row, number), dialect.mark
        )

    entries = list(map(read_column, range(width)))
    blank = np.logical_and.reduce([np.isnan(entry.array) for entry in entries[1:] or entries])
    if blank.any() and (np.isnan(entries[0].array[blank]).any() or entries[0].labels):
        return None  # An empty row, a comment or a note.
    last = [list(column.codes)[column.array()[-1]] if column.is_text else "" for column in columns]
    layout.refuse_total(origin, header.row + len(blank), last, entries)
    return layout.as_dataset(origin, header, entries)


class _Column:
    """Numbers, or the codes of distinct texts, gathered from Arrow's batches."""

    def __init__(self, is_text: bool):
        self.is_text = is_text
        self.codes: dict[str, int] = {}
        self.content = bytearray()

    def extend(self, values: Any) -> None:
        if not self.is_text:
            self.content += _as_numpy(values, np.float64).data
            return
        codes = [self.codes.setdefault(cell, len(self.codes)) for cell in values.dictionary.to_pylist()]
        self.content += np.array(codes, np.int32)[_as_numpy(values.indices, np.int32)].data

    def array(self) -> NDArray:
        return np.frombuffer(self.content, np.int32 if self.is_text else np.float64)


def _as_numpy(values: Any, kind: type) -> NDArray:
    """Arrow's own conversion imports pandas, which takes longer than reading a million rows."""
    present, content = values.buffers()
    window = slice(values.offset, values.offset + len(values))
    array: NDArray = np.frombuffer(content, kind, window.stop)[window]
    if not values.null_count:
        return array
    return np.where(np.unpackbits(np.frombuffer(present, np.uint8), bitorder="little")[window], array, np.nan)


def _is_plain(dialect: Dialect, column: int) -> bool:
    cells = [cells[column] for _, cells in dialect.head]
    other_mark = "," if dialect.mark == Mark.POINT else "."
    return not any(is_text(cell) or other_mark in cell or cell.strip().lower() in ("true", "false") for cell in cells)
