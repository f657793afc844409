"""The kinds of file that pictures and pages are written to, checked before any work is done."""

import os
from collections.abc import Iterable
from pathlib import Path

from posterity.errors import UsageError
from posterity.files.atomic import check_writable

PICTURE_FORMATS = ("png", "svg", "pdf")


def picture_format(path: str | os.PathLike) -> str:
    if (ending := Path(path).suffix.lower()[1:]) not in PICTURE_FORMATS:
        fix = "end its name in .png, .svg or .pdf"
        raise UsageError(f"cannot tell what kind of picture {os.fspath(path)} is", fix=fix)
    return ending


def check_picture(path: str | os.PathLike, inputs: Iterable[str] = ()) -> None:
    picture_format(path)
    check_writable(path, inputs)


def check_page(path: str | os.PathLike, inputs: Iterable[str] = ()) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        fix = "end its name in .html; a browser prints the page to PDF"
        raise UsageError(f"a report cannot be written to {os.fspath(path)}", fix=fix)
    check_writable(path, inputs)
