"""Draws to and from other samplers' text formats: CmdStan CSV and CODA."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from posterity.api.fit import Fit
from posterity.api.settings import Settings
from posterity.errors import DataError, PosterityWarning, UsageError
from posterity.files import cmdstan, coda
from posterity.files.columns import Element, assemble, elements
from posterity.inference.doubts import convergence_doubts
from posterity.inference.draws import Draws


def _arrays(fit: Fit) -> dict[str, NDArray]:
    arrays = {name: fit[name] for name in fit.names}
    if not any(array.size for array in arrays.values()):
        raise UsageError("the fit has no draws to write")
    return arrays


def save_cmdstan(fit: Fit, path: Path) -> None:
    settings = fit.settings or Settings(seed=0)
    warmup = fit.details.get("warmup") or 0
    about = cmdstan.About(fit.name, settings.seed, warmup, settings.thin, settings.max_depth, fit.timing["sampling"])
    cmdstan.write(path, _arrays(fit), fit.statistics, about)


def save_coda(fit: Fit, stem: str) -> None:
    masks = {output.name: output.reported for output in fit.draws.outputs}
    traces = [
        ((name, index), trace)
        for (name, index), trace in elements(_arrays(fit))
        if (mask := masks[name]) is None or mask[tuple(along - 1 for along in index)]
    ]
    coda.write(stem, traces, fit.details.get("warmup") or 0, fit.settings.thin if fit.settings else 1)


def open_cmdstan(paths: Sequence[Path]) -> Fit:
    if len(paths) == 1 and not paths[0].exists():
        paths = cmdstan.existing_chains(paths[0]) or paths
    names, chains = zip(*map(cmdstan.read_chain, paths), strict=True)
    for path, own in zip(paths, names, strict=True):
        if own != names[0]:
            raise DataError(f"{paths[0]} and {path} have different columns, so they are not chains of one fit")
    return _from_columns(names[0], chains, "CmdStan CSV", paths[0])


def open_coda(paths: Sequence[Path]) -> Fit:
    index, chains = coda.locate(paths)
    return _from_columns(*coda.read(index, chains), "CODA", index)


def _from_columns(names: Sequence[Element], chains: Sequence[NDArray], kind: str, path: Path) -> Fit:
    length = min(map(len, chains))
    arrays, masks = assemble(names, np.stack([chain[:length] for chain in chains]), str(path))
    statistics = {name: arrays[column] for name, column in cmdstan.STATISTICS.items() if column in arrays}
    if "diverging" in statistics:
        statistics["diverging"] = statistics["diverging"] != 0
    arrays = {name: array for name, array in arrays.items() if not name.endswith("__")}
    fit = foreign_fit(arrays, statistics, kind, path, masks)
    if any(len(chain) > length for chain in chains):
        fit.warnings.append(PosterityWarning("data", f"the chains differ in length; each was cut to {length:,} draws"))
    return fit


def foreign_fit(
    arrays: dict[str, NDArray],
    statistics: dict[str, NDArray],
    kind: str,
    path: Path,
    masks: Mapping[str, NDArray] | None = None,
) -> Fit:
    """A fit from draws alone, with the warnings that they call for."""
    shapes = {array.shape[:2] for array in [*arrays.values(), *statistics.values()]}
    if not arrays or len(shapes) != 1 or len(shape := shapes.pop()) != 2 or 0 in shape:
        raise DataError(f"{path} holds no draws of any variable, laid out by chain and draw")
    draws = Draws.from_arrays(arrays, statistics)
    outputs = tuple(replace(output, reported=(masks or {}).get(output.name)) for output in draws.outputs)
    fit = Fit(replace(draws, outputs=outputs), kind)
    fit.warnings += convergence_doubts(fit.draws, fit.figures)
    return fit
