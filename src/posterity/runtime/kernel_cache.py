"""Where compiled kernels are kept, what makes them stale, and the notice given while they compile."""

import hashlib
import os
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm
from platformdirs import user_cache_path

PACKAGE = Path(__file__).parent.parent
DIGEST_BYTES = hashlib.sha256().digest_size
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


def host_description() -> tuple[str, str, str]:
    """The triple, the processor and its features."""
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def read_cached(path: Path) -> bytes | None:
    """A damaged file counts as absent, since running it would bring the process down."""
    with suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[DIGEST_BYTES:]).digest() == stored[:DIGEST_BYTES]:
            return stored[DIGEST_BYTES:]
    return None


def write_cached(path: Path, content: bytes) -> None:
    import tempfile

    with suppress(OSError):  # Without a cache, each process compiles for itself.
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(hashlib.sha256(content).digest() + content)
        os.replace(file.name, path)
