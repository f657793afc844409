"""Places in a user's files, the faults and warnings that point at them, and how they print."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

# A longer source line is cut to a window around the fault.
SHOWN_COLUMNS = 160


@dataclass(frozen=True)
class Source:
    """A named text: a model or a data file."""

    name: str
    text: str = field(repr=False)


@dataclass(frozen=True)
class Span:
    """The characters `start` to `end` (exclusive) of a source."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def text(self) -> str:
        """The spanned text on one line."""
        return " ".join(self.source.text[self.start : self.end].split())

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """The first spanned line, with carets under the span."""
        offset = self.column - 1
        line = self.source.text[self.start - offset :].partition("\n")[0].rstrip().replace("\t", " ")
        skipped = max(0, offset - SHOWN_COLUMNS // 2) if len(line) > SHOWN_COLUMNS else 0
        line, offset = line[skipped : skipped + SHOWN_COLUMNS], offset - skipped
        carets = "^" * max(1, min(self.end - self.start, len(line) - offset))
        number = str(self.line)
        return f"  {number} | {line}\n  {' ' * len(number)} | {' ' * offset}{carets}"


class Error(Exception):
    """A fault that the user can mend. It prints with its place, its cause and, if one is known, its fix."""

    def __init__(self, message: str, span: Span | None = None, cause: str | None = None, fix: str | None = None):
        super().__init__(message, span, cause, fix)
        self.message = message
        self.span = span
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        lines = [f"error: {self.message}"]
        if self.span:
            lines = [f"{self.span}: {lines[0]}", self.span.excerpt()]
        if self.cause:
            lines.append(f"  cause: {self.cause}")
        if self.fix:
            lines.append(f"  fix:   {self.fix}")
        return "\n".join(lines)


class ModelError(Error):
    """The model is malformed, uses something unsupported, or fails when it runs."""


class DataError(Error):
    """A data file cannot be read, or its values do not fit the model."""


class UsageError(Error):
    """An option or argument is wrong, or the method asked for does not suit the model."""


class WriteError(UsageError):
    """A file cannot be written. If it was to hold a `result`, that is kept here, so that the work is not lost."""

    result: Any = None


class PosterityWarning(UserWarning):
    """A doubt about a result. `message` names the variables and says what to do."""

    def __init__(self, kind: str, message: str):
        super().__init__(kind, message)
        self.kind = kind
        self.message = message

    def __str__(self) -> str:
        return self.message
