"""What the textual languages share: a cached LALR parser, limits on their input, and the wording of syntax errors."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from lark import Lark, UnexpectedInput, UnexpectedToken
from platformdirs import user_cache_path

from posterity.errors import ModelError, Source, Span
from posterity.wording import alternatives

MAX_SOURCE_CHARACTERS = 5_000_000
# Every later stage recurses over a program, at several Python frames to a level.
MAX_NESTING = 100
END = "$END"
# A longer list of what could come next tells the user nothing.
MAX_LISTED = 6


def load_parser(grammar: Path, appendix: str = "", **options: Any) -> Lark:
    """An LALR parser for a grammar file and any `appendix` to it. `options` are Lark's. Callers cache the result.

    The tables are pickled, so they live in the user's own cache folder and never in a shared temporary one.
    """
    text = grammar.read_text(encoding="utf-8") + appendix
    with contextlib.suppress(OSError):  # With no folder to write in, the tables are built each time.
        folder = user_cache_path("posterity", ensure_exists=True)
        tables = folder / f"{grammar.parent.name}-{grammar.stem}-{zlib.crc32(text.encode()):08x}.lark"
        return Lark(text, parser="lalr", cache=str(tables), **options)
    return Lark(text, parser="lalr", **options)


def parse(parser: Lark, source: Source, wording: Mapping[str, str], start: str | None = None) -> Any:
    """Parse with Lark's own lexer. `wording` says what to call terminals that are patterns: {"NAME": "a name"}."""
    check_size(source)
    try:
        return parser.parse(source.text, start=start)
    except UnexpectedToken as error:
        token = error.token
        span = None if token.type == END else Span(source, token.start_pos or 0, token.end_pos or 0)
        raise unexpected(source, span, describe(parser, error.accepts or error.expected, wording)) from None
    except UnexpectedInput as error:
        position = error.pos_in_stream or 0
        raise stray_character(Span(source, position, position + 1)) from None


def check_size(source: Source) -> None:
    if len(source.text) > MAX_SOURCE_CHARACTERS:
        raise ModelError(
            "the model is too long",
            Span(source, 0, 0),
            cause=f"it has {len(source.text):,} characters, and the limit is {MAX_SOURCE_CHARACTERS:,}",
            fix="move tables of numbers to a data file",
        )


def too_deep(span: Span | None) -> ModelError:
    return ModelError(
        "the model is nested too deeply",
        span,
        cause=f"the limit is {MAX_NESTING} levels of statements and expressions",
        fix="give the inner parts names of their own",
    )


def describe(parser: Lark, terminals: Iterable[str], wording: Mapping[str, str]) -> list[str]:
    """Terminals as a user would say them. Several may share one wording, such as "an operator"."""
    spelt = {terminal.name: f"'{terminal.pattern.value}'" for terminal in parser.terminals}
    words = {END: "the end of the file", **spelt, **wording}
    return sorted({words.get(name, name.lower()) for name in terminals})


def unexpected(source: Source, found: Span | None, expected: Sequence[str], fix: str | None = None) -> ModelError:
    """The error for a token that cannot come next; `found` is None at the end of the source."""
    few = 0 < len(expected) <= MAX_LISTED
    cause = f"expected {alternatives(expected)}" if few else "it cannot follow what is before it"
    if found:
        return ModelError(f"unexpected '{found.text[:40]}'", found, cause, fix)
    end = len(source.text.rstrip())
    closing = next((bracket for bracket in ("')'", "']'", "'}'") if bracket in expected), None)
    if closing:
        cause, fix = "a bracket is still open", fix or f"add the missing {closing}"
    return ModelError("the text ends too soon", Span(source, max(end - 1, 0), end), cause, fix)


def stray_character(span: Span) -> ModelError:
    import unicodedata

    character = span.source.text[span.start : span.start + 1] or " "
    cause = f"the language has no use for U+{ord(character):04X} ({unicodedata.name(character, 'unnamed').lower()})"
    fix = None if character.isascii() else "retype it in plain ASCII; text pasted from a PDF often has look-alikes"
    return ModelError(f"unexpected character {character!r}", span, cause, fix)
