"""The literals of the S language, which R dumps, WinBUGS data and the BUGS grammar share. Nothing is ever run."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from posterity.errors import DataError, Source, Span

NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
NAME = r"[A-Za-z][A-Za-z0-9._]*"
COMMENT = r"\#[^\n]*"

MAX_DEPTH = 20
MAX_VALUES = 200_000_000
MAX_RANK = 32
CONSTANTS = {
    **dict.fromkeys(["NA", "NaN", "NA_real_", "NA_integer_"], math.nan),
    "Inf": math.inf,
    "TRUE": 1.0,
    "T": 1.0,
    "FALSE": 0.0,
    "F": 0.0,
}
BLANK = re.compile(rf"(?:\s+|{COMMENT})*+")
TOKEN = re.compile(
    rf"""(?P<number>{NUMBER}L?)|(?P<name>(?:\.\s*)?{NAME})|(?P<string>"(?:[^"\\\n]|\\.)*+"|'[^'\n]*'|`[^`\n]*`)|(?P<mark><-|.|\Z)"""
)
PLAIN_NUMBERS = re.compile(r"[-+\d\s.,eELNA]*+(?=\))")


class Allowance:
    """Counts the values that a file makes without writing them out, as `1:n` and `rep` do."""

    def __init__(self) -> None:
        self.spent = 0.0

    def spend(self, count: float, span: Span) -> None:
        self.spent += count
        check_count(self.spent, span)


@dataclass(frozen=True)
class Form:
    """A call that is more than a vector of numbers, such as `structure(...)`, with its named and unnamed parts."""

    function: str
    parts: list[tuple[str | None, Term]]
    span: Span
    allowance: Allowance


# Text, which only attributes may hold, is `None`.
Term = NDArray | Form | None


class Scanner:
    """Reads terms from a source, one token ahead."""

    def __init__(self, source: Source):
        self.source = source
        self.allowance = Allowance()
        self.end = 0
        self.advance()

    def advance(self) -> str:
        """Move on, and return the token left behind."""
        passed = self.token if self.end else ""
        self.previous_end = self.end
        self.start = BLANK.match(self.source.text, self.end).end()  # type: ignore[union-attr]
        found = TOKEN.match(self.source.text, self.start)
        assert found
        self.kind, self.end = found.lastgroup, found.end()
        self.token: str = found.group()
        return passed

    def jump(self, position: int) -> None:
        self.end = position
        self.advance()

    @property
    def span(self) -> Span:
        if self.token:
            return Span(self.source, self.start, self.end)
        return Span(self.source, max(self.previous_end - 1, 0), self.previous_end)

    def peek(self) -> str:
        """The character that starts the next token."""
        position = BLANK.match(self.source.text, self.end).end()  # type: ignore[union-attr]
        return self.source.text[position : position + 1]

    def accept(self, *tokens: str) -> bool:
        found = self.token in tokens
        if found:
            self.advance()
        return found

    def unexpected(self, expected: str) -> DataError:
        message = f"unexpected '{self.token[:40]}'" if self.token else "the data end too soon"
        return DataError(message, self.span, f"expected {expected}")

    def label(self) -> str:
        if self.kind not in ("name", "string"):
            raise self.unexpected("a variable's name")
        label = self.advance()
        return label[1:-1] if label[0] in "\"'`" else "".join(label.split())  # WinBUGS may break a line in `.Dim`.

    def term(self, depth: int = 0) -> Term:
        if depth > MAX_DEPTH:
            raise DataError("the data are nested too deeply", self.span, f"the limit is {MAX_DEPTH} levels")
        if self.kind == "string" or self.token in ("NULL", "NA_character_"):
            self.advance()
            return None
        if self.kind == "name" and self.peek() == "(":
            return self._call(depth)
        start, first = self.start, self._number()
        if not self.accept(":"):
            return np.array(first)
        last = self._number()
        self.allowance.spend(abs(last - first), Span(self.source, start, self.previous_end))
        return first + np.arange(math.floor(abs(last - first)) + 1) * (1.0 if last >= first else -1.0)

    def _number(self) -> float:
        sign = -1.0 if self.token == "-" else 1.0
        self.accept("-", "+")
        if self.kind == "number":
            return sign * float(self.advance().removesuffix("L"))
        if self.token in CONSTANTS:
            return sign * CONSTANTS[self.advance()]
        raise self.unexpected("a number, NA, c(...) or structure(...)")

    def _call(self, depth: int) -> Term:
        span, function = self.span, self.advance()
        if function == "c" and (numbers := self._plain_numbers()) is not None:
            return numbers
        self.advance()
        return Form(function, list(self._parts(depth)), span, self.allowance)

    def _plain_numbers(self) -> NDArray | None:
        """Nearly all of a large file is lists of bare numbers, which NumPy converts at once."""
        found = PLAIN_NUMBERS.match(self.source.text, self.end)
        if not found:
            return None
        try:
            numbers = np.array(found.group().replace("NA", "nan").replace("L", " ").split(","), float)
        except ValueError:
            return None  # The token-by-token reader finds the place.
        self.jump(found.end() + 1)
        return numbers

    def _parts(self, depth: int) -> Iterator[tuple[str | None, Term]]:
        while not self.accept(")"):
            name = None
            if self.kind in ("name", "string") and self.peek() == "=":
                name = self.label()
                self.advance()
            yield name, self.term(depth + 1)
            if self.token != ")" and not self.accept(","):
                raise self.unexpected("',' or ')'")


def check_count(count: float, span: Span) -> None:
    if not 0 <= count <= MAX_VALUES:
        raise DataError(f"cannot make {count:g} values", span, f"a file holds from 0 to {MAX_VALUES:,}")
