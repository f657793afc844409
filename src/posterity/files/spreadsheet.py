"""A table from one sheet of a spreadsheet."""

import io
from collections.abc import Collection
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError

from posterity.errors import DataError
from posterity.files import layout
from posterity.files.cells import decimal_mark
from posterity.files.dataset import Dataset
from posterity.files.layout import Header, Row
from posterity.wording import listed


def read_spreadsheet(content: bytes, origin: str, wanted: Collection[str], sheet: str | int | None) -> Dataset:
    """`sheet` is a name or counts from 1. Without it, the one sheet with a table that the model can use is read."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = book.sheet_names if sheet is None else [_chosen(book.sheet_names, str(sheet), origin)]
        sheets = {name: _rows(book, name) for name in names}
    except CalamineError as error:
        raise DataError(f"{origin} cannot be read as a spreadsheet", cause=str(error)) from None
    headers: dict[str, Header] = {}
    for name, rows in sheets.items():
        if (header := layout.find_header(rows, wanted)) and header.row < rows[-1][0]:
            headers[name] = header
    if not headers:
        raise layout.no_header(origin)
    usable = [name for name, header in headers.items() if header.wanted] or list(headers)
    if len(usable) > 1:
        raise DataError(f"{origin} has tables on several sheets: {listed(usable)}", fix="choose one with --sheet")
    name, rows = usable[0], sheets[usable[0]]
    typed_by_hand = (cell for _, cells in rows[: layout.HEAD_ROWS] for cell in cells if "," in cell)
    mark = decimal_mark(typed_by_hand, "")
    return layout.read_rows(f"{origin}, sheet {name!r}", rows, headers[name], mark)


def _chosen(names: list[str], sheet: str, origin: str) -> str:
    for name in names:
        if name.strip().casefold() == sheet.strip().casefold():
            return name
    if sheet.isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    raise DataError(f"{origin} has no sheet {sheet!r}", cause=f"its sheets are {listed(names)}")


def _rows(book: CalamineWorkbook, name: str) -> list[Row]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    first = sheet.start[0] + 1 if sheet.start else 1
    rows: Any = sheet.to_python(preserve_errors=True)
    return [(number, list(map(_cell, cells))) for number, cells in enumerate(rows, first)]


def _cell(value: object) -> str:
    if isinstance(value, CellError):
        return value.value
    if not isinstance(value, float):
        return str(value)
    text = str(int(value)) if value.is_integer() else repr(value)
    return text + "0" if text[-4:-3] == "." and "e" not in text else text  # So that no one takes 1.125 for 1125.
