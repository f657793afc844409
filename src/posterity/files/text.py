"""Reading a user's file, as bytes or as text."""

from pathlib import Path

from charset_normalizer import from_bytes

from posterity.errors import Error, Source, UsageError

ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}", cause=error.strerror) from None


def decode(content: bytes, name: str) -> Source:
    """The text of a file, with every line ending in a line feed."""
    match = from_bytes(content, cp_isolation=ENCODINGS, threshold=10, preemptive_behaviour=False).best()
    if match is None:
        raise Error(f"{name} is not a text file", fix="save it as UTF-8 text")
    return Source(name, str(match).replace("\r\n", "\n").replace("\r", "\n"))


def read_source(path: Path | str) -> Source:
    return decode(read_bytes(Path(path)), str(path))
