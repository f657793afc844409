"""Writing a file so that a kill or a full disk leaves the earlier one whole."""

import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from posterity.errors import UsageError, WriteError


def check_writable(path: os.PathLike | str, inputs: Iterable[str] = ()) -> None:
    """Raise now if writing `path` later would fail, or would destroy one of `inputs`."""
    if os.path.exists(path) and any(os.path.exists(name) and os.path.samefile(name, path) for name in inputs):
        raise UsageError(f"{path} is an input, and would be overwritten", fix="choose another name for the output")
    with _temporary_beside(path):
        pass


@contextmanager
def replacing(path: os.PathLike | str) -> Iterator[Path]:
    """A temporary file with the same suffix, which takes the place of `path` if the block succeeds."""
    target = Path(os.path.realpath(path))
    with _temporary_beside(path) as temporary:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)


@contextmanager
def keeping(result: object) -> Iterator[None]:
    """A write that fails in this block hands `result` on with its error."""
    try:
        yield
    except WriteError as error:
        error.result = result
        raise


def remove_leftovers(path: Path) -> None:
    """Delete the temporary files of writes to `path` that were killed."""
    target = Path(os.path.realpath(path))
    for leftover in target.parent.glob(f"{_temporary_prefix(target)}*"):
        leftover.unlink(missing_ok=True)


def _temporary_prefix(target: Path) -> str:
    return f".posterity-{zlib.crc32(os.fsencode(target.name)):08x}-"


@contextmanager
def _temporary_beside(path: os.PathLike | str) -> Iterator[Path]:
    target = Path(os.path.realpath(path))
    temporary = target.parent / f"{_temporary_prefix(target)}{os.urandom(4).hex()}{Path(path).suffix}"
    try:
        if os.path.lexists(target) and not (target.is_file() and os.access(target, os.W_OK)):
            raise WriteError(f"cannot write {path}", cause="it is read-only, or is not an ordinary file")
        temporary.touch(exist_ok=False)
        try:
            yield temporary
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise WriteError(f"cannot write {path}", cause=cause) from None
