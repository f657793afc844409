"""How a CSV or TSV file is written: its separator, its header and its decimal mark."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

from posterity.errors import DataError
from posterity.files import layout
from posterity.files.cells import Mark, decimal_mark
from posterity.files.layout import HEAD_ROWS, Header, Row

SEPARATORS = ("\t", ";", ",", "|", " ")
ONE_COLUMN = "\x1f"  # A separator that no file has.


@dataclass(frozen=True)
class Dialect:
    separator: str
    header: Header
    mark: Mark
    head: list[Row]  # The first rows below the header.


def split_rows(text: str, separator: str, origin: str, strict: bool = True) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    row = 0
    try:
        for cells in reader:
            yield (row := reader.line_num), cells
    except csv.Error as error:
        fix = "close each quotation mark at the end of its cell"
        raise DataError(f"{origin}, row {row + 1} cannot be split into cells", cause=str(error), fix=fix) from None


def find_dialect(text: str, origin: str, wanted: Collection[str]) -> Dialect:
    """From the start of a file."""
    declared = re.match(r'"?sep=([^\w"\n])"?\n', text)  # Excel's way to name the separator.
    if declared:
        text = text[declared.end() - 1 :]
    candidates = []
    for separator in [declared[1]] if declared else [*filter(text.__contains__, SEPARATORS), ONE_COLUMN]:
        rows = list(islice(split_rows(text, separator, origin, strict=False), HEAD_ROWS))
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
