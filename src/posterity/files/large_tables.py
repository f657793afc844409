"""The body of a large CSV file, read by Arrow to the values that `layout.read_rows` would give."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as arrow
import pyarrow.csv
from numpy.typing import NDArray

from posterity.files import layout
from posterity.files.cells import MISSING, Mark, is_text, read_coded_cells
from posterity.files.dataset import Dataset, Entry, Key, loosely
from posterity.files.dialect import Dialect, split_rows
from posterity.files.text import Content, decode

TAIL_BYTES = 1 << 14  # Notes and totals are looked for in this much of the file's end.
PIECE_BYTES = 1 << 20
TEXT = arrow.dictionary(arrow.int32(), arrow.binary())


@dataclass
class _Column:
    """Numbers, or the codes of distinct texts, gathered from Arrow's batches."""

    is_text: bool
    codes: dict[bytes, int] = field(default_factory=dict)
    content: bytearray = field(default_factory=bytearray)

    def extend(self, values: Any) -> None:
        if not self.is_text:
            self.content += _as_numpy(values, np.float64).data
            return
        codes = [self.codes.setdefault(cell, len(self.codes)) for cell in values.dictionary.to_pylist()]
        self.content += np.array(codes, np.int32)[_as_numpy(values.indices, np.int32)].data

    @property
    def array(self) -> NDArray:
        return np.frombuffer(self.content, np.int32 if self.is_text else np.float64)

    def empty(self) -> NDArray:
        return np.array([not cell.strip() for cell in self.codes])[self.array] if self.is_text else np.isnan(self.array)


def read_large(content: Content, origin: str, dialect: Dialect, wanted: Collection[str]) -> Dataset | None:
    """Only the `wanted` columns are read, if it has any. `None` means that the rows need a closer look."""
    header = dialect.header
    if dialect.separator == " " and any(content.find(gap) >= 0 for gap in (b"  ", b"\n ", b" \n", b" \r")):
        return None
    head = list(layout.observations(dialect.head, header))
    if not head or any(len(cells) < len(header.names) for _, cells in head):
        return None
    keys, every = set(map(loosely, wanted)), range(len(header.names))
    chosen = [number for number in every if loosely(header.columns[number]) in keys] or every
    kinds = {number: _holds_text([cells[number] for _, cells in head], dialect.mark) for number in chosen}
    as_written = {loosely(name) for name in wanted if isinstance(name, Key)}
    kinds |= {number: True for number in chosen if loosely(header.columns[number]) in as_written}
    start = next(islice(re.finditer(rb"\r\n?|\n", content), header.row - 1, None)).end() - 1
    end, notes = _end_of_body(content, origin, dialect)

    def parse(body: Any) -> dict[int, _Column] | None:
        return _parse(body, dialect, len(head[0][1]), kinds, quoted=content.find(b'"', start) >= 0)

    body = memoryview(content)[start:end]
    columns = parse(body[1:])
    commented = content.find(b"#", start) >= 0 and content.find(b"\n#", start) >= 0
    if not columns or commented or np.logical_and.reduce([column.empty() for column in columns.values()]).any():
        if (cleaned := _without_asides(body, dialect)) is None:
            return None
        columns = parse(cleaned[1:]) if len(cleaned) < len(body) else columns
    if not columns:
        return None

    def row_number(index: int) -> int:
        rows = head if index < len(head) else split_rows(decode(content, origin).text, dialect.separator, origin)
        return next(islice(layout.observations(rows, header), index, None))[0]

    def read_column(number: int) -> Entry:
        if (column := columns.get(number)) is None:
            return Entry.unread(header.columns[number], len(columns[chosen[0]].array), origin)
        if not column.is_text:
            return Entry(column.array)
        distinct = [cell.decode(errors="backslashreplace") for cell in column.codes]
        return read_coded_cells(
            distinct, column.array, lambda index: header.place(origin, row_number(index), number), dialect.mark
        )

    return layout.as_dataset(origin, header, list(map(read_column, every)), notes)


def _holds_text(cells: Iterable[str], mark: Mark) -> bool:
    """Whether Arrow would fail to read these cells as numbers."""
    other_mark = "," if mark == Mark.POINT else "."
    return any(is_text(cell) or other_mark in cell or cell.strip().lower() in ("true", "false") for cell in cells)


def _end_of_body(content: Content, origin: str, dialect: Dialect) -> tuple[int, list[str]]:
    """Where the last observation ends, and a warning for each note below it."""
    start = content.rfind(b"\n", 0, max(0, len(content) - TAIL_BYTES)) + 1
    above = _line_ends(memoryview(content)[:start])
    tail = split_rows(decode(content[start:], origin).text, dialect.separator, origin)
    rows = [row for row in dialect.head if row[0] <= above] + [(above + number, cells) for number, cells in tail]
    body, notes = layout.body_of(origin, rows, dialect.header)
    return start + sum(map(len, content[start:].splitlines(keepends=True)[: max(0, body[-1][0] - above)])), notes


def _parse(body: Any, dialect: Dialect, width: int, kinds: dict[int, bool], quoted: bool) -> dict[int, _Column] | None:
    """`kinds` says of each column to read whether it is text. Those beyond the header must be empty."""
    named = len(dialect.header.names)
    types = {str(number): TEXT if is_text else arrow.float64() for number, is_text in kinds.items()}
    types |= {str(number): arrow.null() for number in range(named, width)}
    columns = {number: _Column(is_text) for number, is_text in kinds.items()}
    try:
        # Batch by batch, so that only the finished columns take up memory.
        for batch in pyarrow.csv.open_csv(
            arrow.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=list(map(str, range(width))), use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.separator, newlines_in_values=quoted, ignore_empty_lines=named > 1
            ),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=MISSING,
                decimal_point="." if dialect.mark == Mark.POINT else ",",
            ),
        ):
            for column, values in zip(columns.values(), batch.columns, strict=False):
                column.extend(values)
    except arrow.ArrowInvalid:
        return None
    # Arrow lets a quotation mark that is never closed swallow the rows below it.
    rows = len(next(iter(columns.values())).array)
    return columns if rows and not (quoted and rows != _line_ends(body[:-1]) + 1) else None


def _line_ends(content: Any) -> int:
    codes = np.frombuffer(content, np.uint8)
    pieces = (codes[start : start + PIECE_BYTES] for start in range(0, len(codes), PIECE_BYTES))
    return sum(int(np.count_nonzero(piece == ord("\n"))) for piece in pieces)


def _without_asides(body: memoryview, dialect: Dialect) -> bytes | None:
    """Without empty rows and comments. `None` if one of those needs a message."""
    separator = dialect.separator
    hashes_are_labels = dialect.head[0][1][0].startswith("#") and not layout.is_comment(dialect.head[0][1])
    doubtful = False

    def blanked(line: re.Match[bytes]) -> bytes:
        nonlocal doubtful
        text = line[0][1:].decode(errors="replace")
        doubtful |= len(dialect.header.names) == 1
        if text.startswith("#") and not layout.is_comment(text.split(separator)):
            doubtful |= not hashes_are_labels
            return line[0]
        return b""

    aside = rb'\n(?:(?:[ \t%s]|"")*|#[^\r\n]*)(?=[\r\n])' % re.escape(separator.encode())
    cleaned = re.sub(aside, blanked, body)
    return None if doubtful else cleaned


def _as_numpy(values: Any, kind: type) -> NDArray:
    """Arrow's own conversion imports pandas, which takes longer than reading a million rows."""
    present, content = values.buffers()
    window = slice(values.offset, values.offset + len(values))
    array: NDArray = np.frombuffer(content, kind, window.stop)[window]
    if not values.null_count:
        return array
    return np.where(np.unpackbits(np.frombuffer(present, np.uint8), bitorder="little")[window], array, np.nan)
