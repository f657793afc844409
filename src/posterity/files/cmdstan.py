"""CmdStan's CSV files, one for each chain."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from posterity.errors import DataError, UsageError
from posterity.files.atomic import replacing
from posterity.files.cells import is_number
from posterity.files.columns import Element, elements, write_numbers
from posterity.files.delimited import read_delimited_text
from posterity.files.text import read_source

# CmdStan's columns, under ArviZ's names.
STATISTICS = {
    "lp": "lp__",
    "acceptance_rate": "accept_stat__",
    "step_size": "stepsize__",
    "tree_depth": "treedepth__",
    "n_steps": "n_leapfrog__",
    "diverging": "divergent__",
    "energy": "energy__",
}
COMMENT = re.compile(r'"?#(?![A-Z/0]{3})')  # Not a spreadsheet's #DIV/0!.
SETTING = re.compile(r'^"?#\s*(\w+) ?= ?(\w+)', re.MULTILINE)
SIGNATURE = "# Written by posterity"
ADAPTATION = "# Adaptation terminated\n# Step size = {}\n# No free parameters for unit metric\n"
LAYOUT_VERSION = {"stan_major_version": "2", "stan_minor_version": "37", "stan_patch_version": "0"}


@dataclass(frozen=True)
class About:
    model: str
    seed: int
    warmup: int
    thin: int
    max_depth: int
    seconds: float


def chain_paths(path: Path, chains: int) -> list[Path]:
    return [path] if chains == 1 else [_numbered(path, chain) for chain in range(1, chains + 1)]


def _numbered(path: Path, chain: int) -> Path:
    return path.with_stem(f"{path.stem}_{chain}")


def existing_chains(path: Path) -> list[Path]:
    """`fit_1.csv`, `fit_2.csv`, ... for `fit.csv`."""
    paths: list[Path] = []
    while (following := _numbered(path, len(paths) + 1)).is_file():
        paths.append(following)
    return paths


def _config_path(path: Path) -> Path:
    return path.with_name(f"{path.stem}_config.json")


def write(path: Path, arrays: Mapping[str, NDArray], statistics: Mapping[str, NDArray], about: About) -> None:
    """`fit.csv` becomes `fit_1.csv`, ..., each with the `_config.json` that CmdStanPy looks for."""
    chains, length = next(iter({**statistics, **arrays}.values())).shape[:2]
    nuts = STATISTICS.keys() <= statistics.keys()
    absent = np.zeros((chains, length))  # As CmdStan fills them where it does not run NUTS.
    columns = {STATISTICS[name]: statistics.get(name, absent) for name in list(STATISTICS)[: None if nuts else 2]}
    for element, values in elements(arrays):
        if columns.setdefault(_header(element), values) is not values:
            raise UsageError(f"two variables would be called {_header(element)} in CmdStan's CSV", fix="save as .nc")
    method = {
        "num_samples": length * about.thin,
        "num_warmup": max(about.warmup, 1),  # CmdStanPy 1.3 refuses 0.
        "save_warmup": 0,
        "thin": about.thin,
        "algorithm": "hmc" if nuts else "fixed_param",
    }
    method |= {"engine": "nuts", "max_depth": about.max_depth} if nuts else {}
    method["metric"] = "unit_e"  # Ours has no place in this layout, and CmdStanPy 1.2 needs one named.
    paths = chain_paths(path, chains)
    with ExitStack() as together:
        for chain, target in enumerate(paths):
            config = LAYOUT_VERSION | {
                "model_name": re.sub(r"\W", "_", about.model),
                "method": {"value": "sample", "sample": method},
                "id": chain + 1,
                "random": {"seed": about.seed},
                "output": {"file": target.name},
            }
            together.enter_context(replacing(_config_path(target))).write_text(json.dumps(config, indent=2))
            with together.enter_context(replacing(target)).open("wb") as stream:
                stream.write(_comments(config, method) + ",".join(columns).encode() + b"\n")
                if nuts:
                    stream.write(ADAPTATION.format(statistics["step_size"][chain, -1]).encode())
                write_numbers(stream, [values[chain] for values in columns.values()], ",")
                stream.write(_timing(about.seconds))
    _remove_earlier_chains([other for other in [path, *existing_chains(path)] if other not in paths])


def _remove_earlier_chains(paths: Sequence[Path]) -> None:
    """What is left of a run that this one replaces would be read as more of its chains."""
    for path in filter(Path.is_file, paths):
        with path.open("rb") as stream:
            ours = stream.read(len(SIGNATURE)) == SIGNATURE.encode()
        if ours:
            path.unlink()
            _config_path(path).unlink(missing_ok=True)


def _header(element: Element) -> str:
    name, index = element
    members = re.sub(r"\.(?=\d+(\.|$))", ":", name)
    return ".".join([re.sub(r"[^\w:]", "_", members), *map(str, index)])  # No separator, and no formula.


def _comments(config: dict, method: dict) -> bytes:
    lines = [f"stan_version_{part} = {config[f'stan_{part}_version']}" for part in ("major", "minor", "patch")]
    lines += [f"model = {config['model_name']}", "method = sample", "  sample"]
    lines += [f"    {name} = {value}" for name, value in method.items()]
    lines += [f"id = {config['id']}", "random", f"  seed = {config['random']['seed']}"]
    return "".join([f"{SIGNATURE}\n", *(f"# {line}\n" for line in lines)]).encode()


def _timing(seconds: float) -> bytes:
    """Warm-up is not timed apart."""
    lines = ["", " Elapsed Time: 0 seconds (Warm-up)"]
    lines += [f"{'':15}{seconds:.3f} seconds ({phase})" for phase in ("Sampling", "Total")]
    return "".join(f"# {line}\n" for line in [*lines, ""]).encode()


def read_chain(path: Path) -> tuple[list[Element], NDArray]:
    """The columns' names, and the draws after warm-up with shape (draw, column)."""
    lines = read_source(path).text.split("\n")
    config = dict(SETTING.findall("\n".join(filter(COMMENT.match, lines))))
    method = config.get("method", "sample")
    if method not in ("sample", "generate_quantities"):
        raise DataError(f"{path} holds no chain of draws", cause=f"its method is {method}")
    if config:  # A run that was killed leaves half a line.
        lines[-1] = ""
    names, draws = _table(["" if COMMENT.match(line) else line for line in lines], str(path))
    names = [name.lower() if name.endswith("__") else name for name in names]
    if "lp__" not in names and method == "sample":
        raise DataError(f"{path} is not CmdStan output", cause="it has no lp__ column")
    if config.get("save_warmup", "0") in ("1", "true") and config.get("algorithm") != "fixed_param":
        warmup = int(config.get("num_warmup", config.get("warmup", 0)))
        draws = draws[math.ceil(warmup / int(config.get("thin", 1))) :]
    if not len(draws):
        raise DataError(f"{path} holds no draws")
    return list(map(_element, names)), draws


def _table(lines: list[str], origin: str) -> tuple[list[str], NDArray]:
    header, *rows = [line for line in lines if line] or [""]
    names = [name.strip(' "') for name in header.split(",")]
    with suppress(ValueError):  # As CmdStan wrote it, which NumPy reads fastest.
        draws = np.loadtxt(rows, delimiter=",", ndmin=2, comments=None) if rows else np.empty((0, len(names)))
        if draws.shape[1] == len(names):
            return names, draws
    # As a spreadsheet saved it, perhaps with remarks beside the draws.
    table = read_delimited_text("\n".join(lines), origin, ["lp__"])
    names = [name for name, entry in table.entries.items() if not entry.labels or any(map(is_number, entry.labels))]
    return names, np.transpose([table.numbers(name) for name in names])


def _element(header: str) -> Element:
    """`t.2:1.3` is element [2, 3] of the first member of the tuples `t`."""
    members = [member.split(".") for member in re.sub(r"[\[,]", ".", header).rstrip("]").split(":")]
    parts = [{"real": "1", "imag": "2"}.get(part, part) for member in members for part in member[1:]]
    if not all(map(str.isdecimal, parts)):
        return header, ()
    return ".".join(member[0] for member in members), tuple(map(int, parts))
