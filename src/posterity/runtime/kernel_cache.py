"""Where compiled kernels are kept, what makes them stale, and the notice given while they compile."""

import hashlib
import re
import sys
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

PACKAGE = Path(__file__).parent.parent
OWN_IMPORT = re.compile(rb"^from posterity\.([\w.]+) import", re.MULTILINE)


def cache_folder() -> Path:
    return user_cache_path("posterity") / "kernels"


@cache
def source_stamp(file: Path) -> str:
    """A hash of a source file and of all that it imports from this package, since kernels inline their callees."""
    sources: dict[Path, bytes] = {}
    waiting = [file]
    while waiting:
        path = waiting.pop()
        if path not in sources and path.is_file():
            sources[path] = path.read_bytes()
            for module in OWN_IMPORT.findall(sources[path]):
                waiting.append(PACKAGE.joinpath(*module.decode().split(".")).with_suffix(".py"))
    return hashlib.sha256(b"".join(sources.values())).hexdigest()[:24]


@cache
def announce_compile() -> None:
    print("Compiling posterity's samplers for this machine. This happens once after installation.", file=sys.stderr)
