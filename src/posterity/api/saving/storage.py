"""Saving and opening fits, in the format that a file's ending names."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from posterity.api.features import feature
from posterity.errors import UsageError
from posterity.files import cmdstan, coda
from posterity.files.atomic import check_writable, keeping, replacing

if TYPE_CHECKING:
    from posterity.api.fit import Fit
    from posterity.api.model import Model

Place = str | os.PathLike

# Each ending, and the module of `api` whose `save(fit, path)` writes it as one file.
WRITERS = {".nc": "saving.saved_fits", ".xlsx": "classic.workbook"}


def _ending(path: Place) -> str:
    ending = Path(path).suffix.lower()
    if ending not in (*WRITERS, ".csv"):
        fix = "end its name in .nc (the whole fit), .csv (CmdStan's layout) or .xlsx"
        raise UsageError(f"a fit cannot be saved as {path}", fix=fix)
    return ending


def check_outputs(out: Place | None, stem: Place | None, chains: int, inputs: Iterable[str]) -> None:
    paths = [coda.index_path(os.fspath(stem))] if stem else []
    if out:
        paths += [Path(out), *(cmdstan.chain_paths(Path(out), chains) if _ending(out) == ".csv" else ())]
    for path in paths:
        check_writable(path, inputs)


def save(fit: Fit, path: Place) -> None:
    """Write `.nc` (the whole fit, in ArviZ's layout), `.csv` (CmdStan's layout, a file for each chain) or `.xlsx`."""
    with keeping(fit):
        if _ending(path) == ".csv":
            return feature("saving.exchange", "save_cmdstan")(fit, Path(path))
        with replacing(path) as temporary:
            return feature(WRITERS[_ending(path)], "save")(fit, temporary)


def save_coda(fit: Fit, stem: Place) -> None:
    """Write `STEMindex.txt`, `STEMchain1.txt`, ..."""
    with keeping(fit):
        feature("saving.exchange", "save_coda")(fit, os.fspath(stem))


def to_arviz(fit: Fit) -> Any:
    """The fit as ArviZ holds one."""
    return feature("saving.saved_fits", "to_arviz")(fit)


def open(path: Place | Sequence[Place], model: Model | Place | None = None) -> Fit:
    """Read a saved `.nc` fit, CmdStan CSV files, or CODA files. A fit of a Python model needs that `model` again."""
    paths = [Path(path)] if isinstance(path, str | os.PathLike) else list(map(Path, path))
    endings = {path.suffix.lower() for path in paths}
    if endings == {".csv"}:
        return feature("saving.exchange", "open_cmdstan")(paths)
    if ".nc" not in endings and paths:
        return feature("saving.exchange", "open_coda")(paths)
    if len(paths) != 1:
        raise UsageError("a saved fit is one .nc file", cause=f"{len(paths)} files were given")
    return feature("saving.saved_fits", "open_fit")(paths[0], model)
