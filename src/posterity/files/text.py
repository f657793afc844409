"""Reading a user's file, as bytes or as text."""

import json
from pathlib import Path

from posterity.errors import Source, UsageError


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}", cause=error.strerror) from None


def decode(content: bytes, name: str) -> Source:
    """UTF-8, or what a byte-order mark says. A stray byte stays visible, so that different labels stay different."""
    text = content.decode(json.detect_encoding(content), "backslashreplace")
    return Source(name, text.replace("\r\n", "\n").replace("\r", "\n"))


def read_source(path: Path | str) -> Source:
    return decode(read_bytes(Path(path)), str(path))
