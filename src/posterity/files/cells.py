"""From a column of cells, as people type them, to numbers or to labelled codes."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from enum import Enum

import numpy as np
from numpy.typing import NDArray

from posterity.errors import DataError
from posterity.files.dataset import Entry

# Among labels only these spellings are missing values, since `None`, `Na` and `Nan` may be labels.
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
WORDS = {
    **dict.fromkeys([*map(str.lower, MISSING), "none"], np.nan),
    **dict.fromkeys(["inf", "+inf", "infinity", "+infinity", "∞"], np.inf),
    **dict.fromkeys(["-inf", "-infinity", "-∞"], -np.inf),
    "true": 1.0,
    "false": 0.0,
}
FAILED = re.compile(r"#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|CALC!)")


def _number_pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{grouping} '’]\d{{3}})+)"
    return re.compile(rf"[-+]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?", re.ASCII)


WITH_POINT = _number_pattern(".", ",")
WITH_COMMA = _number_pattern(",", ".")


Complaint = Callable[[int, str, str], DataError]  # From which distinct cell, its problem and the fix.


class Mark(Enum):
    """What a file says of its decimal mark, which decides whether `1,250` and `1.250` can be read."""

    POINT = "."
    COMMA = ","
    PROBABLY_COMMA = ";"  # Semicolons between the cells, and no number that settles it.


def _tidy(cell: str) -> str:
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell.replace("²", "^2").replace("³", "^3"))
        cell = cell.replace("−", "-").replace("–", "-")
    return cell.strip().lower()


def is_number(cell: str) -> bool:
    cell = _tidy(cell)
    return bool(WITH_POINT.fullmatch(cell) or WITH_COMMA.fullmatch(cell))


def is_text(cell: str) -> bool:
    return not is_number(cell) and _tidy(cell) not in WORDS


def decimal_mark(cells: Iterable[str], separator: str) -> Mark:
    readings = {(bool(WITH_POINT.fullmatch(cell)), bool(WITH_COMMA.fullmatch(cell))) for cell in map(_tidy, cells)}
    if (False, True) in readings:
        return Mark.COMMA
    return Mark.PROBABLY_COMMA if separator == ";" and (True, False) not in readings else Mark.POINT


def read_cells(cells: Sequence[str], place: Callable[[int], str], mark: Mark = Mark.POINT) -> Entry:
    """`place` says where the cell at an index is, for messages."""
    if mark == Mark.POINT and "_" not in "".join(cells):  # Python reads 1_2 as 12.
        missing = set(MISSING)
        with suppress(ValueError):
            numbers = np.array(["nan" if cell in missing else cell for cell in cells], float)
            return Entry(numbers, not_keys=_written_twice(cells, numbers, place))
    positions: dict[str, int] = {}
    codes = np.fromiter((positions.setdefault(cell, len(positions)) for cell in cells), np.intp, len(cells))
    return read_coded_cells(list(positions), codes, place, mark)


def read_coded_cells(distinct: list[str], codes: NDArray, place: Callable[[int], str], mark: Mark) -> Entry:
    """The same for the cells `distinct[codes]`, with `distinct` in order of first appearance."""

    def first_place(which: int) -> str:
        return place(int(np.argmax(codes == which)))

    def fault(which: int, problem: str, fix: str) -> DataError:
        return DataError(f"{first_place(which)}: {distinct[which].strip()!r} {problem}", fix=fix)

    text = next((which for which, cell in enumerate(distinct) if is_text(cell)), None)
    if text is None:
        try:
            numbers = _numbers(list(map(_tidy, distinct)), mark, fault)
        except DataError as error:
            return Entry(np.full(len(codes), np.nan), fault=error)
        return Entry(numbers[codes], not_keys=_written_twice(distinct, numbers, first_place))
    if (failed := next((which for which, cell in enumerate(distinct) if FAILED.fullmatch(cell)), None)) is not None:
        refusal = fault(failed, "is a formula that failed", "mend it, or write NA for a missing value")
        return Entry(np.full(len(codes), np.nan), fault=refusal)
    fix = "write a number, or NA for a missing value; text can serve only as an index"
    return _labelled(distinct, codes, fault(text, "is not a number", fix), fault)


def _written_twice(cells: Sequence[str], numbers: NDArray, place: Callable[[int], str]) -> DataError | None:
    """As names of groups, 1.1 and 1.10 may be two plots or one dose."""
    spellings: dict[float, str] = {}
    for index, (cell, number) in enumerate(zip(cells, numbers.tolist(), strict=True)):
        if (first := spellings.setdefault(number, cell)) != cell and _tidy(first) != _tidy(cell):
            message = f"{place(index)}: {cell.strip()!r} and {first.strip()!r} are one number, but may name two groups"
            return DataError(message, fix="write them alike if they are one, or else put a letter in front of each")
    return None


def _numbers(cells: list[str], mark: Mark, fault: Complaint) -> NDArray:
    needs_comma = [which for which, cell in enumerate(cells) if cell not in WORDS and not WITH_POINT.fullmatch(cell)]
    needs_point = [which for which, cell in enumerate(cells) if cell not in WORDS and not WITH_COMMA.fullmatch(cell)]
    if needs_comma and needs_point:
        odd, usual = sorted([needs_comma, needs_point], key=len)
        raise fault(odd[0], f"has another decimal mark than {cells[usual[0]]!r}", "use one mark in the whole column")
    comma = bool(needs_comma) or (not needs_point and mark != Mark.POINT)
    decimal, grouping = (",", ".") if comma else (".", ",")
    grouped = [which for which, cell in enumerate(cells) if grouping in cell]
    if grouped and not any(decimal in cells[which] or cells[which].count(grouping) > 1 for which in grouped):
        problem = f"is ambiguous: its {grouping!r} may be a decimal mark or may separate thousands"
        raise fault(grouped[0], problem, "format the column with no thousands separator, or with a fourth decimal")
    plain = str.maketrans(decimal, ".", grouping + " '’")
    return np.array([WORDS[cell] if cell in WORDS else float(cell.translate(plain)) for cell in cells])


def _labelled(distinct: list[str], codes: NDArray, not_numbers: DataError, fault: Complaint) -> Entry:
    names = [" ".join(unicodedata.normalize("NFC", cell.replace("\0", "")).split()) for cell in distinct]
    labels = sorted_labels(set(names) - set(MISSING))
    code = {label: number for number, label in enumerate(labels, 1)}
    doubt = None
    first_spelling: dict[str, str] = {}
    for which, name in enumerate(names):
        other = first_spelling.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip(".,;"), name)
        if other != name and not doubt:
            doubt = fault(which, f"is {other!r} in other letters or punctuation", "spell them alike, or further apart")
    array = np.array([code.get(name, np.nan) for name in names], float)[codes]
    return Entry(array, labels=labels, fault=doubt, not_numbers=not_numbers)


def sorted_labels(labels: Iterable[str]) -> tuple[str, ...]:
    """Alphabetical, with `plot 2` before `plot 10`."""
    return tuple(sorted(labels, key=lambda label: (re.sub(r"\d+", lambda n: n[0].zfill(20), label.casefold()), label)))
