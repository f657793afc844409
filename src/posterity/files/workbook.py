"""Writes an xlsx workbook of text, numbers, live formulas and charts."""

import io
import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

MOST_ROWS, MOST_COLUMNS = 1_048_576, 16_384
STYLES: dict[str, dict[str, Any]] = {
    "title": {"bold": True, "font_size": 14},
    "heading": {"bold": True, "bottom": 1},
    "input": {"bg_color": "#FFF2CC", "border": 1, "border_color": "#D9D9D9"},
    "figure": {"num_format": "0.000000"},
}


@dataclass(frozen=True)
class Cell:
    """A `formula` is the only way to write one: text stays text, whatever it starts with.

    `value` is then what the formula gives, for programs that show a workbook without calculating it.
    """

    value: str | float | None
    formula: str | None = None
    style: str | None = None


@dataclass(frozen=True)
class Chart:
    """Each series is a name and the references to its x and y values. `bars` puts the x values on a category axis."""

    corner: str
    title: str
    axis: str
    series: Sequence[tuple[str, str, str]]
    bars: bool = False


@dataclass
class Sheet:
    name: str
    rows: Iterable[Sequence[Cell | str | float | None]]
    widths: Sequence[float] = ()
    charts: list[Chart] = field(default_factory=list)
    whole_numbers: str | None = None  # The cells that take only counts.


def column_name(column: int) -> str:
    """`A` for 0."""
    return (column_name(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


def write_workbook(path: str | os.PathLike, sheets: Sequence[Sheet]) -> None:
    import xlsxwriter

    content = io.BytesIO()  # So that a full disk raises Python's own error.
    with xlsxwriter.Workbook(content, {"in_memory": True, "use_future_functions": True}) as book:
        book.set_properties({"created": datetime(2000, 1, 1)})  # The same fit gives the same bytes.
        styles = {name: book.add_format(style) for name, style in STYLES.items()}
        for sheet in sheets:
            page = book.add_worksheet(sheet.name)
            for column, width in enumerate(sheet.widths):
                page.set_column(column, column, width)
            for row, cells in enumerate(sheet.rows):
                for column, cell in enumerate(cells):
                    if isinstance(cell, Cell):
                        _write(page, row, column, cell.value, cell.formula, styles.get(cell.style or ""))
                    else:
                        _write(page, row, column, cell, None, None)
            if sheet.whole_numbers:
                page.data_validation(sheet.whole_numbers, {"validate": "integer", "criteria": ">=", "value": 0})
            for chart in sheet.charts:
                page.insert_chart(chart.corner, _drawn(book, chart))
    Path(path).write_bytes(content.getbuffer())


def _write(page: Any, row: int, column: int, value: Any, formula: str | None, style: Any) -> None:
    absent = value is None or (not isinstance(value, str) and not math.isfinite(value))
    if formula:
        page.write_formula(row, column, f"={formula}", style, "" if absent else value)
    elif absent:
        page.write_blank(row, column, None, style)
    elif isinstance(value, str):
        page.write_string(row, column, value, style)
    else:
        page.write_number(row, column, value, style)


def _drawn(book: Any, chart: Chart) -> Any:
    drawn = book.add_chart({"type": "column"} if chart.bars else {"type": "scatter", "subtype": "straight"})
    for number, (name, x, y) in enumerate(chart.series):
        line = {"line": {"dash_type": "dash"}} if number % 2 and not chart.bars else {}  # Two curves may coincide.
        drawn.add_series({"name": name, "categories": f"={x}", "values": f"={y}", **line})
    drawn.set_title({"name": chart.title, "name_font": {"size": 12}})
    drawn.set_x_axis({"name": chart.axis, **({"num_format": "0.###"} if chart.bars else {"min": 0, "max": 1})})
    drawn.set_legend({"position": "bottom"})
    drawn.set_size({"width": 460, "height": 320})
    return drawn


def headings(*names: str) -> list[Cell]:
    return [Cell(name, style="heading") for name in names]
