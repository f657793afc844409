"""Finding the table among the rows of a sheet or a CSV file: its header, its body, and what surrounds them."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from posterity.errors import DataError, PosterityWarning
from posterity.files.cells import FAILED, Mark, is_number, is_text, read_cells
from posterity.files.dataset import Dataset, Entry, loosely
from posterity.wording import listed

Row = tuple[int, list[str]]  # The number that the user sees, and the cells.

# The header, the separator and the decimal mark are judged from this many rows.
HEAD_ROWS = 200
TOTAL = re.compile(r"\s*((grand |sub)?totals?|sum|mean|average|avg\.?|median)\s*(\(.*\))?:?\s*", re.IGNORECASE)
# These follow a mean or a total. Alone, `SD` and `Max` may be a state and a person.
SPREAD = re.compile(r"(?i)\W*(r?s\.?d|std|st\W*d?\W*dev\w*|standard \w+|sem?|cv|(var|min|max)\w*|n|count)?\W*")
FENCE = "```"  # Round a table that was copied from Markdown.

_SYMBOL = (
    r"([pnµμumcdkMG]?(g|m|s|[lL]|mol|M|V|A|W|J|N|K|Pa|Hz|S|Bq|Gy|eV|cal|bar|AU|I?U)|(?i:°?[CF]|deg ?[CF]?|%|‰|pp[mbt]"
    r"|h|d|ha|t|(sec|min|hr|hour|day|week|month|yr|year|count|lb|unit|dollar|euro|point)s?|in|ft|oz|mmHg|psi|rpm|cps"
    r"|a\.?u\.?|ratio|usd|eur|gbp|[$€£°]))(\^?-?\d|⁻?[¹²³])?"
)
# Any word will not do: a first row of `n.d.` or `lost` is an observation.
UNIT_CELL = re.compile(rf"\(\D.*\)|\[\D.*\]|(1 ?/ ?)?{_SYMBOL}( ?[ /*·.] ?{_SYMBOL}){{0,4}}")


@dataclass(frozen=True)
class Header:
    row: int  # Its last.
    names: list[str]
    wanted: int  # How many of its names the model asks for.
    units: bool = False  # Whether it ends in a row of units.

    @property
    def columns(self) -> list[str]:
        """Its names, with one made up for a column that has none."""
        return [name or f"column {number}" for number, name in enumerate(self.names, 1)]

    def place(self, origin: str, row: int, column: int) -> str:
        return f"{origin}, row {row}, column {self.names[column]!r}"


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _extent(cells: Sequence[str]) -> int:
    return max((number for number, cell in enumerate(cells, 1) if cell.strip()), default=0)


def is_comment(cells: Sequence[str]) -> bool:
    first = cells[0]
    if not first.startswith("#") or first[1:].isdecimal() or FAILED.fullmatch(first):
        return False
    return is_text(first) and not any(map(is_number, cells[1:]))


def find_header(rows: Sequence[Row], wanted: Collection[str]) -> Header | None:
    """The row with most of the `wanted` names, or else the first one of text that is as wide as the table."""
    rows = [(number, cells) for number, cells in rows[:HEAD_ROWS] if _filled(cells)]
    widths = Counter(_extent(cells) for _, cells in rows if not is_comment(cells))
    if not widths:
        return None
    usual_width = max(widths, key=lambda width: (widths[width], width))
    keys = set(map(loosely, wanted))
    headers = []
    for number, cells in rows:
        names = [" ".join(cell.split()) for cell in cells[: _extent(cells)]]
        if names[0] == "#" and len(names) == usual_width + 1:  # As NumPy's `savetxt` writes a header.
            names, cells = names[1:], cells[1:]
        matches = len(keys.intersection(loosely(name) for name in names if name[:1] not in "-.0123456789"))
        full = len(names) >= usual_width and _filled(names) >= min(2, usual_width - names.count(""))
        if (full or matches > 1) and (matches or not (any(map(is_number, names)) or is_comment(cells))):
            headers.append(Header(number, names, matches))
    best = max(headers, key=lambda header: (header.wanted, _filled(header.names) > 1), default=None)
    above = [cells for number, cells in rows if best and number < best.row]
    # Rows of bare numbers are data, never a title.
    if not best or any(_filled(cells) >= usual_width and not any(map(is_text, cells)) for cells in above):
        return None
    below = [row for row in rows if row[0] > best.row]
    return replace(best, row=below[0][0], units=True) if len(below) > 1 and _opens_with_units(below) else best


def _opens_with_units(rows: Sequence[Row]) -> bool:
    """Whether the first row holds only units, each above a column of numbers, or dashes for none."""
    units = {column: cell.strip() for column, cell in enumerate(rows[0][1]) if cell.strip(" -–:")}
    if not all(map(UNIT_CELL.fullmatch, units.values())):
        return False
    bare = [column for column, unit in units.items() if unit[0] not in "(["]
    return not any(is_text(cells[column]) for _, cells in rows[1:6] for column in bare if column < len(cells))


def no_header(origin: str) -> DataError:
    return DataError(f"{origin} has no header row", fix="name each column in the row above its values")


def observations(rows: Iterable[Row], header: Header) -> Iterator[Row]:
    """The rows below the header, without empty ones and comments."""
    may_comment = len(header.names) > 1  # In one column, only among numbers.
    for number, cells in rows:
        if number <= header.row or "".join(cells).strip() in ("", FENCE):
            continue
        if not (may_comment and is_comment(cells)):
            may_comment = may_comment or is_number(cells[0])
            yield number, cells


def body_of(origin: str, rows: Iterable[Row], header: Header) -> tuple[list[Row], list[str]]:
    """The observations without the notes below them, and a warning for each note."""
    width = len(header.names)
    body, notes = list(observations(rows, header)), []
    while width > 1 and len(body) > 1 and _is_footnote(body):
        number, cells = body.pop()
        notes.append(f"{origin}, row {number}: {cells[0].strip()[:60]!r} was taken as a note and left out")
    for number, cells in body:
        if len(cells) != width and (len(cells) < width or _extent(cells) > width):
            message = f"{origin}, row {number} has {len(cells)} cells, and the header in row {header.row} has {width}"
            raise DataError(message, fix="give each row one cell for each column, and quote a cell with a separator")
    _refuse_totals(origin, body)
    _refuse_commented_out(origin, body)
    return body, notes


def _is_footnote(body: Sequence[Row]) -> bool:
    """Whether the last row is words alone, set apart from the table or standing in a column of numbers."""
    number, cells = body[-1]
    if _extent(cells) > 1 or not is_text(cells[0]) or FAILED.fullmatch(cells[0]):
        return False
    return len(cells) == 1 or number > body[-2][0] + 1 or is_number(body[0][1][0])


def _refuse_totals(origin: str, body: Sequence[Row]) -> None:
    """A spreadsheet's last rows often summarise the others, and would pass for more observations."""
    for column in range(min(len(cells) for _, cells in body) if body else 0):
        for number, cells in reversed(body):
            cell = cells[column]
            alike = (other for _, other in body if other[column] == cell)
            if TOTAL.fullmatch(cell) and ("subtotal" in cell.lower() or len(list(alike)) == 1):
                message = f"{origin}, row {number}: {cell.strip()!r} looks like a summary of the rows above"
                raise DataError(message, fix="delete that row, or rename it if it is an observation")
            if not SPREAD.fullmatch(cell):
                break


def _refuse_commented_out(origin: str, body: Sequence[Row]) -> None:
    """Labels such as `#12` are usual, but one among others may be meant to switch its row off."""
    hashed = [row for row in body if row[1][0].startswith("#") and is_text(row[1][0])]
    hashed = [(number, cells) for number, cells in hashed if not FAILED.fullmatch(cells[0])]
    if hashed and 2 * len(hashed) < len(body):
        message = f"{origin}, row {hashed[0][0]} starts with #, so it may be a comment or an observation"
        raise DataError(message, fix="delete that row, or its #")


def _ends_in_its_sum(values: NDArray) -> bool:
    """A total may have any label, or none. With fewer digits or terms than these, it could be chance."""
    if len(values) < 5 or not np.isfinite(values[-1]) or len(f"{values[-1]:.12g}".replace(".", "").lstrip("-0")) < 3:
        return False
    with np.errstate(all="ignore"):
        total = np.sum(values[:-1], where=np.isfinite(values[:-1]))
        terms = int(np.count_nonzero(values[:-1] * np.sign(total) > 0))
    return terms > 3 and math.isclose(total, values[-1], rel_tol=1e-12)


def as_dataset(origin: str, header: Header, entries: Sequence[Entry], notes: Iterable[str]) -> Dataset:
    units = [f"{origin}, row {header.row} was taken as units and left out"] if header.units else []
    dataset = Dataset(warnings=[PosterityWarning("data", message) for message in (*units, *notes)])
    for name, entry in zip(header.columns, entries, strict=True):
        if entry.labels is None and _ends_in_its_sum(entry.array):
            message = f"{origin}, column {name!r}: the last row, {entry.array[-1]:.12g}, is the sum of those above"
            raise DataError(message, fix="delete that row, or move it up if it is an observation")
        dataset.add(name, replace(entry, origin=origin, in_table=True))
    return dataset


def read_rows(origin: str, rows: Iterable[Row], header: Header, mark: Mark) -> Dataset:
    rows = list(rows)
    body, notes = body_of(origin, rows, header)
    if len(header.names) == 1 and body:  # A spreadsheet saves an empty cell as an empty row.
        empty = [str(row) for row, cells in rows if header.row < row < body[-1][0] and not "".join(cells).strip()]
        if empty:
            notes.append(f"{origin}: empty rows were left out ({listed(empty)}); write NA where a value is missing")

    def read_column(column: int) -> Entry:
        cells = [cells[column] for _, cells in body]
        return read_cells(cells, lambda index: header.place(origin, body[index][0], column), mark)

    return as_dataset(origin, header, list(map(read_column, range(len(header.names)))), notes)
