"""`posterity example`."""

import json as json_format
import shutil
from pathlib import Path
from typing import Annotated

import posterity
from posterity.cli.options import Json
from posterity.cli.parsing import Argument
from posterity.errors import UsageError
from posterity.report.table import Table

EXAMPLES = Path(posterity.__file__).parent / "examples"


def command(
    name: Annotated[str | None, Argument(metavar="NAME", help="Copied to a folder of this name.")] = None,
    json: Json = False,
) -> None:
    """List the built-in examples, or copy one here."""
    guides = {path.parent.name: path.read_text("utf-8") for path in sorted(EXAMPLES.glob("*/README.txt"))}
    if name is None:
        purposes = {name: guide.partition("\n")[0] for name, guide in guides.items()}
        table = Table(["example", "what it shows"], list(purposes.items()), left=2)
        listing = f"{table}\n\n`posterity example NAME` copies one here."
        print(json_format.dumps({"examples": purposes}) if json else listing)
        return
    folder = Path(name.lower())
    if folder.name not in guides or len(folder.parts) > 1:
        raise UsageError(f"there is no example called {name!r}", fix=f"use one of {', '.join(guides)}")
    files = _copy(EXAMPLES / folder, folder)
    guide = f"Copied {', '.join(files)} to {folder}/. Go there with `cd {folder}`.\n\n{guides[folder.name].rstrip()}"
    print(json_format.dumps({"folder": str(folder), "files": files}) if json else guide)


def _copy(example: Path, folder: Path) -> list[str]:
    names = sorted(path.name for path in example.iterdir() if path.is_file())
    try:
        for name in names:
            if (folder / name).exists() and (folder / name).read_bytes() != (example / name).read_bytes():
                raise UsageError(f"{folder / name} is already here, with other contents", fix="move it away first")
        folder.mkdir(exist_ok=True)
        for name in names:
            shutil.copyfile(example / name, folder / name)
    except OSError as error:
        raise UsageError(f"cannot write {error.filename}", cause=error.strerror) from None
    return names
