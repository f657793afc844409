"""The report's record of how to repeat a run: the command, the version, the seed, the settings and the inputs."""

from __future__ import annotations

import hashlib
import platform
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import posterity
from posterity.api.fit import Fit
from posterity.api.invocation import COMMAND
from posterity.api.problem import Problem
from posterity.api.result import plain
from posterity.api.settings import Settings
from posterity.report.page import Aside, Block, Code, Download, Listing

LONGEST_SETTING = 200


def record_part(fit: Fit, numbers: Mapping[str, Any]) -> Iterable[Block]:
    if fit.settings is None:
        yield Aside("These draws were read from another program's files, which do not say how to repeat them.")
    else:
        yield Code(command_line(fit.command, fit.seed) if fit.command else _python_call(fit, fit.settings))
    if (running := list(COMMAND.get())) and running != fit.command:
        yield Code(shlex.join(running))
    rows = versions(fit.seed)
    if fit.settings:
        rows.append(["settings", ", ".join(f"{name} = {_text(value)}" for name, value in _used(fit).items())])
    yield Listing(["", ""], rows)
    if fit.origin:
        yield inputs(checksums_of(fit.origin))
    yield from ending(numbers, "posterity report FIT --out PAGE.html --json prints them all.")


def ending(numbers: Mapping[str, Any], how: str) -> Iterable[Block]:
    yield Aside(f"The same version, inputs and seed give the same numbers, on a machine of the same kind. {how}")
    yield Download("report.json", "The numbers of this page, as JSON", numbers)


def command_line(command: Sequence[str], seed: int | None) -> str:
    """With the seed, if the run chose its own."""
    seeded = seed is None or any(word.startswith("--seed") for word in command)
    return shlex.join([*command, *([] if seeded else ["--seed", str(seed)])])


def versions(seed: int | None) -> list[list[str]]:
    machine = f"Python {platform.python_version()}, NumPy {np.__version__}, {platform.system()} {platform.machine()}"
    return [["version", f"posterity {posterity.__version__} ({machine})"]] + [["seed", str(seed)]] * (seed is not None)


def inputs(checksums: Mapping[str, str]) -> Listing:
    """Files are named without their folders, which mean nothing to a reader."""
    rows = [[Path(name).name, checksum.removeprefix("sha256:")] for name, checksum in checksums.items()]
    return Listing(["input", "SHA-256"], rows, code=[1])


def checksums_of(problem: Problem) -> dict[str, str]:
    """The data's own checksum covers values that came from no file."""
    source, digest = problem.model.source, hashlib.sha256()
    for name, array in sorted(problem.data.items()):
        digest.update(
            f"{name}{array.shape}".encode() + np.ascontiguousarray(array, np.result_type(array, float)).tobytes()
        )
    text = {f"text of {Path(source.name).name}": hashlib.sha256(source.text.encode()).hexdigest()} if source else {}
    return text | problem.checksums | {"the data, as the model read them": digest.hexdigest()}


def _text(value: Any) -> str:
    text = repr(plain(value))
    return text if len(text) <= LONGEST_SETTING else f"{text[:LONGEST_SETTING]}…"


def _changed(settings: Settings) -> dict[str, Any]:
    defaults = plain(Settings().recorded())
    return {name: value for name, value in plain(settings.recorded()).items() if value != defaults[name]}


def _used(fit: Fit) -> dict[str, Any]:
    assert fit.settings
    made = {"sampler": fit.sampler, "chains": fit.draws.chains, "draws": fit.draws.length}
    changed = {name: value for name, value in _changed(fit.settings).items() if name != "seed"}
    return made | {name: value for name, value in changed.items() if name not in made}


def _python_call(fit: Fit, settings: Settings) -> str:
    options = _changed(settings) | {"seed": settings.seed}
    if problem := fit.origin:
        given = {"prior": problem.model.priors, "observed": problem.observed, "column": problem.columns}
        options |= {name: value for name, value in given.items() if value}
    keywords = ", ".join(f"{name}={_text(value)}" for name, value in options.items())
    return f"model.fit(data, {keywords})" if problem else f"posterity.sample(log_density, start, {keywords})"
