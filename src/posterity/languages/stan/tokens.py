"""Stan text to tokens, with comments dropped and `#include` followed."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from posterity.errors import Error, ModelError, Source, Span
from posterity.languages.parsing import MAX_SOURCE_CHARACTERS, check_size, stray_character

MAX_INCLUDE_DEPTH = 30
MAX_INCLUDES = 1000

_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_EXPONENT = rf"[eE][+-]?{_DIGITS}"
_REAL = rf"{_DIGITS}\.(?:{_DIGITS})?(?:{_EXPONENT})?|\.?{_DIGITS}{_EXPONENT}"
_TOKEN = re.compile(
    rf"""[\s\ufeff]*+(?:
      (?P<NAME>[A-Za-z][A-Za-z0-9_]*)
    | (?P<include>\#include(?:\s*"[^"\n]*"|\s*<[^>\n]*>|\s+\S+))
    | (?P<comment>(?://|\#)[^\r\n]*|/\*.*?\*/)
    | (?P<open_comment>/\*)
    | (?P<IMAGINARY>(?:{_REAL}|\.?{_DIGITS})i\b)
    | (?P<REAL>{_REAL})
    | (?P<DOT_DIGITS>\.{_DIGITS})
    | (?P<INTEGER>{_DIGITS})
    | (?P<STRING>"[^"\n]*")
    | (?P<ASSIGN_WITH>(?:[-+]|\.?[*/])=)
    | (?P<symbol>%/%|<-|[<>=!]=|\|\||&&|\.[*/^]|[-+*/%\\^'!<>=~?:|,;()\[\]{{}}])
    | (?P<end>\Z)
    | (?P<stray>.))""",
    re.VERBOSE | re.DOTALL,
)


class Token:
    """`type` is a terminal of the grammar once the parser has told keywords from names."""

    __slots__ = ("span", "text", "type")

    def __init__(self, type: str, text: str, span: Span):
        self.type = type
        self.text = text
        self.span = span


class Lexer:
    """Reads one program. Given `stored` texts, it takes included files from them and opens none."""

    def __init__(self, source: Source, stored: Mapping[str, str] | None = None):
        self.source = source
        self.stored = stored
        self.included: dict[str, str] = {}
        self._characters = len(source.text)
        self._inclusions = 0

    def __iter__(self) -> Iterator[Token]:
        check_size(self.source)
        return self._tokens(self.source, ())

    def _tokens(self, source: Source, chain: tuple[str, ...]) -> Iterator[Token]:
        for match in _TOKEN.finditer(source.text):
            kind = match.lastgroup or "end"
            if kind in ("comment", "end"):
                continue
            span = Span(source, match.start(kind), match.end())
            if kind == "include":
                yield from self._include(match[kind].removeprefix("#include").strip().strip('"<>'), span, chain)
            elif kind == "open_comment":
                raise ModelError("this comment never ends", span, "it runs to the end of the file", "close it with */")
            elif kind == "stray":
                raise _stray(span)
            else:
                yield Token(kind, match[kind], span)

    def _include(self, written: str, span: Span, chain: tuple[str, ...]) -> Iterator[Token]:
        name, text = self._find(written, span, chain)
        if name in chain:
            raise ModelError(f"'{written}' includes itself", span, cause=" includes ".join((*chain, name)))
        self._characters += len(text)
        self._inclusions += 1
        if len(chain) >= MAX_INCLUDE_DEPTH or self._inclusions > MAX_INCLUDES:
            limits = f"the limits are {MAX_INCLUDES:,} in all and {MAX_INCLUDE_DEPTH} within one another"
            raise ModelError("the model includes too many files", span, cause=limits)
        if self._characters > MAX_SOURCE_CHARACTERS:
            raise _too_long(span)
        self.included[name] = text
        return self._tokens(Source(str(self._path(name)), text), (*chain, name))

    def _find(self, written: str, span: Span, chain: tuple[str, ...]) -> tuple[str, str]:
        """The name, relative to the model's folder, and the text: from beside the including file, or the model."""
        folders = [posixpath.dirname(chain[-1]), ""] if chain else [""]
        # R packages write `#include /parts/f.stan` for a path within their own folder.
        paths = [*(posixpath.join(folder, written.lstrip("/")) for folder in folders), written]
        for name in map(posixpath.normpath, paths):
            text = self._read(name, span) if self.stored is None else self.stored.get(name)
            if text is not None:
                return name, text
        where = f"there is no file {self._path(written)}" if self.stored is None else "it was not saved with the model"
        raise ModelError(f"cannot include '{written}'", span, where, "give its path from the model's folder")

    def _read(self, name: str, span: Span) -> str | None:
        from posterity.files.text import read_source

        path = self._path(name)
        try:
            if not path.is_file():
                return None
            if path.stat().st_size > 4 * MAX_SOURCE_CHARACTERS:  # No encoding spends more bytes on a character.
                raise _too_long(span)
            return read_source(path).text
        except (OSError, Error) as error:
            raise ModelError(f"cannot include '{name}'", span, getattr(error, "message", str(error))) from None

    def _path(self, name: str) -> Path:
        return Path(self.source.name).parent / name


def _too_long(span: Span) -> ModelError:
    return ModelError(
        "the model is too long", span, f"the limit is {MAX_SOURCE_CHARACTERS:,} characters, with includes"
    )


_STRAY_FIXES = {
    '"': "close the string on the same line",
    "&": "write && for 'and'",
    ".": "a name cannot hold a dot; use an underscore",
    "_": "start a name with a letter",
}


def _stray(span: Span) -> ModelError:
    if span.text in _STRAY_FIXES:
        return ModelError(f"unexpected character '{span.text}'", span, "it cannot stand here", _STRAY_FIXES[span.text])
    return stray_character(span)
