"""Data as BUGS users keep them: R dumps, WinBUGS lists and WinBUGS rectangular tables."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from posterity.errors import DataError, Source, Span
from posterity.files.r_syntax import COMMENT, MAX_RANK, NAME, Form, Scanner, Term, check_count

COLUMN = re.compile(rf"({NAME})[ \t]*\[[ \t]*((?:,[ \t]*\d+[ \t]*)*)\][\s,]*")
TABLE_END = re.compile(r"\bEND\b|\blist\s*\(|\Z", re.IGNORECASE)
OPENING = re.compile(
    rf"""^[ \t]*(?: list\s*\( | structure\s*\(\s*list  # A list,
        | ["'`]?\.?{NAME}["'`]?\s*(?:<-|=\s*[-+.\w])  # an assignment
        | {NAME}[ \t]*\[[ \t]*[],] )  # or the header of a table.
    """,
    re.MULTILINE | re.VERBOSE,
)
# A title may stand above the data, as in the WinBUGS examples ("Data", "Inits").
TITLE = re.compile(rf"(?:[ \t]*(?:{COMMENT}|[^\n,;\t(=<\[{{]*)\r?\n)*+")
CASTS = ("as.integer", "as.numeric", "as.double", "as.logical")
ZEROS = ("numeric", "integer", "double", "logical")

# Where a value stands decides how `structure` fills it: in an R assignment, in a bare `list(...)`, or in both.
Setting = Literal["dump", "list", "assigned list"]


def recognises(text: str) -> bool:
    return _opening(text) is not None


def _opening(text: str) -> int | None:
    found = OPENING.search(text, 0, TITLE.match(text).end() + 1000)  # type: ignore[union-attr]
    return found.start() if found and TITLE.fullmatch(text, 0, found.start()) else None


def read(source: Source) -> dict[str, NDArray]:
    """Every variable of the text as a float array, with NaN for NA. Settings of JAGS's generator are dropped."""
    values: dict[str, NDArray] = {}
    for name, value, span in _entries(source):
        if name in values and not np.array_equal(values[name], value, equal_nan=True):
            raise DataError(f"{name} is given twice, with different values", span, fix="remove one of them")
        values[name] = value
    return values


def _entries(source: Source) -> Iterator[tuple[str, NDArray, Span]]:
    scanner = Scanner(source)
    if start := _opening(source.text):
        scanner.jump(start)
    while scanner.token:
        span = scanner.span
        if scanner.kind == "name" and scanner.peek() == "[":
            yield from _table(scanner)
        elif scanner.token in ("list", "structure") and scanner.peek() == "(":
            yield from _members(scanner.term(), "list", span)
        elif not scanner.accept(";", "END"):
            name = scanner.label()
            if not scanner.accept("<-", "="):
                raise scanner.unexpected(f"'<-' after {name}")
            term = scanner.term()
            if _list_in(term):
                yield from _members(term, "assigned list", span)
            elif not name.startswith(".RNG."):
                yield name, _array(term, name, "dump", span), span


def _list_in(term: Term) -> Form | None:
    if isinstance(term, Form) and term.function == "structure" and term.parts:
        term = term.parts[0][1]
    return term if isinstance(term, Form) and term.function == "list" else None


def _members(term: Term, setting: Setting, span: Span) -> Iterator[tuple[str, NDArray, Span]]:
    members = _list_in(term)
    if not members or not all(name for name, _ in members.parts):
        raise DataError("each value in the list needs a name", span, fix="write list(N = 3, y = c(1, 2, 3))")
    for name, member in members.parts:
        if name and not name.startswith(".RNG."):
            yield name, _array(member, name, setting, span), span


def _array(term: Term, name: str, setting: Setting, span: Span) -> NDArray:
    if term is None:
        raise DataError(f"{name} is not numeric", span, "it holds text or NULL", "code its categories as 1, 2, ...")
    if not isinstance(term, Form):
        return term

    def arguments(*names: str) -> list[NDArray | None]:
        """The parts with these names, matched as R does: by name first, then by position."""
        named = {label: part for label, part in term.parts if label}
        if term.function != "structure" and (stray := named.keys() - {*names, "dimnames"}):  # R takes `by` as `byrow`.
            raise DataError(f"{term.function}() has no {min(stray)} =", term.span, f"it takes {', '.join(names)}")
        unnamed = iter([part for label, part in term.parts if not label])
        found = [named[label] if label in named else next(unnamed, ...) for label in names]
        if found[0] is ...:
            raise DataError(f"{term.function}() has no values for {name}", term.span)
        return [None if part is ... else _array(part, name, setting, term.span).ravel("F") for part in found]

    values: NDArray
    match term.function:
        case "c":
            pieces = [_array(part, name, setting, term.span).ravel("F") for _, part in term.parts]
            return np.concatenate([np.empty(0), *pieces])
        case cast if cast in CASTS and len(term.parts) == 1:
            values = _array(term.parts[0][1], name, setting, term.span)
            return np.trunc(values) if cast == "as.integer" else values
        case kind if kind in ZEROS:
            shape = _sizes(arguments("length")[0], name, term.span)
            term.allowance.spend(math.prod(shape), term.span)
            return np.zeros(shape)
        case "rep" if len(term.parts) == 2 and term.parts[1][0] in (None, "times"):
            repeated, times = arguments("x", "times")
            assert repeated is not None
            counts = _sizes(times, name, term.span, as_shape=False)
            if len(counts) in (1, len(repeated)):
                term.allowance.spend(sum(counts) * (len(repeated) if len(counts) == 1 else 1), term.span)
                return np.tile(repeated, counts) if len(counts) == 1 else np.repeat(repeated, counts)
        case "structure":
            label = "dim" if any(label == "dim" for label, _ in term.parts) else ".Dim"
            flat, sizes = arguments(".Data", label)
            if sizes is None:
                return np.asarray(flat)
            shape = _sizes(sizes, name, term.span)
            by_row = sum(size > 1 for size in shape) > 1 and _fills_by_row(term, name, setting)
            return _shaped(flat, shape, by_row, name, term.span)
        case "array":
            flat, sizes = arguments("data", "dim")
            return _shaped(flat, _sizes(sizes, name, term.span), False, name, term.span)
        case "matrix":
            flat, rows, columns, by_rows = arguments("data", "nrow", "ncol", "byrow")
            assert flat is not None
            height, width = (None if size is None else _sizes(size, name, term.span)[0] for size in (rows, columns))
            height = len(flat) // (width or 1) if height is None else height
            width = len(flat) // (height or 1) if width is None else width
            if len(flat) == 1:
                term.allowance.spend(height * width, term.span)
                flat = np.repeat(flat, height * width)
            return _shaped(flat, (height, width), by_rows is not None and bool(by_rows.any()), name, term.span)
    raise DataError(
        f"cannot read {term.function}(...) in {name}",
        term.span,
        "a data file is read, never run, so it holds only numbers, c, rep, structure, matrix and array",
        "write the values out with R's dump()",
    )


def _fills_by_row(structure: Form, name: str, setting: Setting) -> bool:
    """WinBUGS fills by row and insists on `.Data =`. R fills by column, and `dput` writes sizes as `2L` or `2:3`."""
    labels = {label for label, _ in structure.parts}
    if setting == "dump" or "dim" in labels:
        return False
    if ".Data" in labels and setting == "list":
        return True
    sizes = re.compile(r"\.Dim\s*=\s*(c\s*\(\s*)?\d+\s*([L:])?").search(structure.span.source.text, structure.span.end)
    if ".Data" not in labels and (setting == "assigned list" or (sizes and sizes.group(2))):
        return False
    raise DataError(
        f"cannot tell whether {name} is listed by row or by column",
        structure.span,
        "WinBUGS fills an array by row and R by column, and this text has the marks of both or of neither",
        "for rows, write a bare list(...) with structure(.Data = ..., .Dim = ...); for columns, write dim = for .Dim =",
    )


def _sizes(sizes: NDArray | None, name: str, span: Span, as_shape: bool = True) -> tuple[int, ...]:
    if sizes is None or not len(sizes) or not np.all(np.isfinite(sizes) & (sizes >= 0) & (sizes == np.floor(sizes))):
        raise DataError(f"the sizes of {name} must be whole numbers, 0 or more", span)
    if as_shape:
        if len(sizes) > MAX_RANK:
            raise DataError(f"{name} has {len(sizes)} dimensions", span, f"the limit is {MAX_RANK}")
        check_count(math.prod(np.maximum(sizes, 1).tolist()), span)
    return tuple(map(int, sizes))


def _shaped(flat: NDArray | None, shape: tuple[int, ...], by_row: bool, name: str, span: Span) -> NDArray:
    assert flat is not None
    if len(flat) != math.prod(shape):
        cause = f"{' x '.join(map(str, shape))} needs {math.prod(shape)} values, and there are {len(flat)}"
        raise DataError(f"the values of {name} do not fill its dimensions", span, cause)
    return np.ascontiguousarray(flat.reshape(shape, order="C" if by_row else "F"))


def _table(scanner: Scanner) -> Iterator[tuple[str, NDArray, Span]]:
    """A header such as `x[] Y[,1] Y[,2]`, then rows of values up to END."""
    source, position = scanner.source, scanner.start
    columns: dict[str, dict[tuple[int, ...], int]] = {}
    width = 0
    while column := COLUMN.match(source.text, position):
        index = tuple(int(part[:12]) - 1 for part in re.findall(r"\d+", column.group(2)))
        places = columns.setdefault(column.group(1), {})
        if index in places or -1 in index or any(len(other) != len(index) for other in list(places)[:1]):
            cause = "each is named once, with the same number of indices, counted from 1"
            raise DataError(f"the columns of {column.group(1)} clash", Span(source, *column.span()), cause)
        places[index], width, position = width, width + 1, column.end()
    if not width or re.compile(rf"{NAME}[ \t]*\[").match(source.text, position):
        cause = "a column is headed x[] or Y[,2]: its first index is left blank"
        raise DataError("cannot read this column's heading", Span(source, position, position + 1), cause)
    header = Span(source, scanner.start, position)
    uncommented = re.sub(COMMENT, lambda comment: " " * len(comment.group()), source.text[position:])
    end = TABLE_END.search(uncommented)
    assert end
    table = _rows(uncommented[: end.start()], width, source, position)
    scanner.jump(position + (end.end() if end.group().upper() == "END" else end.start()))
    for name, places in columns.items():
        shape = _sizes(np.array([len(table), *(max(axis) + 1 for axis in zip(*places, strict=True))]), name, header)
        scanner.allowance.spend(math.prod(shape), header)
        values = np.full(shape, np.nan)
        for index, place in places.items():
            np.moveaxis(values, 0, -1)[index] = table[:, place]
        yield name, values, header


def _rows(text: str, width: int, source: Source, offset: int) -> NDArray:
    """Long rows may wrap, but each must end with a line: a short one would shift every later value."""
    cells: list[float] = []
    for line in re.finditer(r"[^\n]+", text):
        span = Span(source, offset + line.start(), offset + line.end())
        words = line.group().split()
        if len(cells) % width + len(words) > width:
            raise DataError("a row does not match the header", span, f"the header has {width} columns", _SHORT_ROW)
        try:
            cells.extend(math.nan if word.upper() == "NA" else float(word) for word in words)
        except ValueError as error:
            cause = f"{str(error).rpartition(': ')[2]} is neither a number nor NA"
            raise DataError("cannot read this row", span, cause, "part values by blanks, with . for decimals") from None
    if len(cells) % width:
        last = Span(source, offset + len(text.rstrip()) - 1, offset + len(text.rstrip()))
        raise DataError("a row does not match the header", last, f"the header has {width} columns", _SHORT_ROW)
    return np.array(cells).reshape(-1, width)


_SHORT_ROW = "give every row one value for each column, with NA where one is missing"
