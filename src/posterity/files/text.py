"""Reading a user's file, as bytes or as text."""

import json
import mmap
import os
from contextlib import suppress
from pathlib import Path

from posterity.errors import Source, UsageError

Content = bytes | mmap.mmap

# A larger file is mapped, which spares a copy of it in memory.
MAPPED_BYTES = 1 << 24


def read_bytes(path: Path) -> Content:
    try:
        with path.open("rb") as stream:
            large = path.stat().st_size > MAPPED_BYTES
            return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) if large else stream.read()
    except OSError as error:
        fix = _instead_of(path) if isinstance(error, FileNotFoundError) else None
        raise UsageError(f"cannot read {path}", cause=error.strerror, fix=fix) from None


def _instead_of(path: Path) -> str | None:
    import difflib

    if "=" in path.name:
        return "each NAME=VALUE needs a --set or a --column of its own"
    with suppress(OSError):
        for near in difflib.get_close_matches(path.name, os.listdir(path.parent), n=1, cutoff=0.8):
            return f"did you mean {path.with_name(near)}?"
    return None


def decode(content: Content, name: str) -> Source:
    """UTF-8, or what a byte-order mark says. A stray byte stays visible, so that different labels stay different."""
    text = str(content, json.detect_encoding(content[:4]), "backslashreplace")
    return Source(name, text.replace("\r\n", "\n").replace("\r", "\n"))


def read_source(path: Path | str) -> Source:
    return decode(read_bytes(Path(path)), str(path))
