"""CODA files, as JAGS and WinBUGS write them: an index, and for each chain one trace after another."""

import io
import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from posterity.errors import DataError, UsageError
from posterity.files.atomic import replacing
from posterity.files.columns import Element, write_numbers
from posterity.files.text import read_source

FILE_NAME = re.compile(r"(.*?)(index|chain\d+)\.txt", re.IGNORECASE | re.DOTALL)
INDEX_LINE = re.compile(r'"?([^\s\["]+)(?:\[([\d, ]+)\])?"?\s+(\d+)\s+(\d+)')


def index_path(stem: str) -> Path:
    return Path(f"{stem}index.txt")


def chain_path(stem: str, chain: int) -> Path:
    return Path(f"{stem}chain{chain}.txt")


def _existing_chains(stem: str) -> list[Path]:
    paths: list[Path] = []
    while (following := chain_path(stem, len(paths) + 1)).is_file():
        paths.append(following)
    return paths


def write(stem: str, traces: Sequence[tuple[Element, NDArray]], warmup: int, thin: int) -> None:
    """Each trace has shape (chain, draw)."""
    chains, length = traces[0][1].shape
    iterations = np.tile(warmup + 1 + thin * np.arange(length), len(traces))
    lines = [
        f"{name}{str(list(index)).replace(' ', '') if index else ''} {row * length + 1} {(row + 1) * length}\n"
        for row, ((name, index), _) in enumerate(traces)
    ]
    with ExitStack() as together:
        together.enter_context(replacing(index_path(stem))).write_text("".join(lines), "utf-8")
        for chain in range(chains):
            text = io.BytesIO()
            write_numbers(text, [iterations, np.concatenate([trace[chain] for _, trace in traces])], " ")
            as_r_spells = text.getvalue().replace(b"inf", b"Inf").replace(b"nan", b"NaN")
            together.enter_context(replacing(chain_path(stem, chain + 1))).write_bytes(as_r_spells)
    for earlier in _existing_chains(stem)[chains:]:  # The new index no longer describes them.
        earlier.unlink()


def locate(paths: Sequence[Path]) -> tuple[Path, list[Path]]:
    """The index and the chains, from their stem, from one of the files, or from all of them."""
    if len(paths) > 1:
        indexes = [path for path in paths if "index" in path.name.lower() or path.suffix.lower() == ".ind"]
        if len(indexes) == 1:
            return indexes[0], [path for path in paths if path != indexes[0]]
    named = FILE_NAME.fullmatch(str(paths[0]))
    stem = named[1] if named else str(paths[0] / "CODA" if paths[0].is_dir() else paths[0])
    chains = list(paths) if len(paths) > 1 else _existing_chains(stem)
    if not chains or not index_path(stem).is_file():
        fix = "give a .nc fit, CmdStan's .csv files, or a CODA index with its chain files"
        raise UsageError(f"no draws were found at {paths[0]}", fix=fix)
    return index_path(stem), chains


def read(index: Path, chains: Sequence[Path]) -> tuple[list[Element], list[NDArray]]:
    """The columns' names, and for each chain its draws with shape (draw, column)."""
    names, ranges = [], []
    for number, line in enumerate(read_source(index).text.split("\n"), 1):
        entry = INDEX_LINE.fullmatch(line.strip())
        if entry and 0 < int(entry[3]) <= int(entry[4]):
            names.append((entry[1], tuple(map(int, re.findall(r"\d+", entry[2] or "")))))
            ranges.append((int(entry[3]) - 1, int(entry[4])))
        elif line.strip():
            raise DataError(f"{index}, row {number} is not a name with its first and last line")
    if len({last - first for first, last in ranges}) != 1:
        fix = "monitor all variables from the same iteration, with the same thinning"
        raise DataError(f"{index} lists no traces, or traces of different lengths", fix=fix)
    return names, [_read_chain(path, ranges) for path in chains]


def _read_chain(path: Path, ranges: list[tuple[int, int]]) -> NDArray:
    text = re.sub(r"NA\b", "nan", read_source(path).text)
    try:
        values = np.loadtxt(io.StringIO(text), ndmin=2) if text.strip() else np.empty((0, 2))
    except ValueError as error:
        raise DataError(f"{path} is not a CODA chain", cause=str(error).partition(";")[0]) from None
    needed = max(last for _, last in ranges)
    if values.shape != (needed, 2):
        cause = f"it has {len(values):,} lines of {values.shape[1]} numbers, and should have {needed:,} of 2"
        raise DataError(f"{path} does not match its index", cause=cause)
    return np.column_stack([values[first:last, 1] for first, last in ranges])
