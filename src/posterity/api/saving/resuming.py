"""Saving a run's state as it goes, and going on from it."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.api.fit import Fit
from posterity.api.problem import Problem
from posterity.api.saving.saved_fits import STATE, open_fit, recorded_settings, run_record, save, saved_data
from posterity.api.settings import Settings
from posterity.errors import PosterityWarning, UsageError, WriteError
from posterity.files import netcdf
from posterity.files.atomic import remove_leftovers, replacing
from posterity.inference.draws import Draws

DATA_GROUPS = ("observed_data", "constant_data")
MAY_DIFFER = ("draws", "until_ess")


def _beside(out: Path) -> Path:
    return out.with_name(f"{out.name}.unfinished")


def _latest(settings: Settings) -> Path | None:
    out = Path(settings.out or "")
    return next(filter(Path.is_file, [_beside(out), out]), None)


class Checkpoints:
    """State goes to the output itself. If an earlier fit is there, it goes beside it until the run has finished."""

    def __init__(self, problem: Problem, settings: Settings):
        self.problem = problem
        self.settings = settings
        out = Path(settings.out or "")
        self.path = _beside(out) if out.exists() or _beside(out).exists() else out
        self.failed = False

    def write(self, state: dict[str, NDArray], draws: Draws) -> None:
        """A failure is told at once, while there is time to make room, and the run goes on."""
        stopped = PosterityWarning("interrupted", "The run was not finished. Repeat its command with --resume.")
        fit = Fit(draws, "unfinished run", problem=self.problem, settings=self.settings, warnings=[stopped])
        fit.state = state
        try:
            with replacing(self.path) as temporary:
                save(fit, temporary, brief=True)
        except WriteError as error:
            if not self.failed:
                message = "warning: %s (%s). The run goes on, and saving it will be tried again."
                logging.getLogger("posterity").warning(message, error.message, error.cause)
            self.failed = True

    def read(self) -> dict[str, NDArray] | None:
        path = _latest(self.settings)
        return open_fit(path).state if path else None


def finish(settings: Settings) -> None:
    """Once the fit is saved, its checkpoint is out of date."""
    out = Path(settings.out or "")
    _beside(out).unlink(missing_ok=True)
    for path in (out, _beside(out)):
        remove_leftovers(path)


def resumed_settings(problem: Problem, settings: Settings, options: Mapping[str, Any]) -> Settings:
    """The settings of the saved run, which those that were given must not contradict.

    Where no sampler's state was saved (an early kill, an exact solution), the work is done again.
    """
    path = _latest(settings)
    if path is None:
        return replace(settings, resume=False)
    groups, saved = netcdf.read(path, [*DATA_GROUPS, STATE])
    if "model" not in saved:
        raise UsageError(f"{path} holds no run of a model, so it cannot be resumed")
    if difference := _difference(problem, settings, options, saved, saved_data(groups)):
        fix = "repeat the first command, changing only --draws, --until-ess or --cores; or leave out --resume"
        raise UsageError(f"{settings.out} cannot be resumed", cause=difference, fix=fix)
    earlier = recorded_settings(saved["settings"])
    own = ["cores", "out", "progress", "proposal", "proposal_log_density"]
    own += MAY_DIFFER if settings.draws or settings.until_ess else ()
    return replace(earlier, resume=STATE in groups, **{name: getattr(settings, name) for name in own})


def _difference(
    problem: Problem, settings: Settings, options: Mapping[str, Any], saved: dict[str, Any], data: dict[str, NDArray]
) -> str | None:
    now = run_record(problem, settings)
    if saved["version"] != now["version"]:
        return f"it was made by version {saved['version']}"
    if any(saved["model"][part] != now["model"][part] for part in ("language", "text", "includes", "priors")):
        return "it is of another model"
    for name in sorted(data.keys() | problem.data.keys()):
        same = name in data and name in problem.data and np.array_equal(data[name], problem.data[name], equal_nan=True)
        if not same:
            return f"it is of other data: {name} differs"
    if saved["model"].get("digest") != now["model"].get("digest"):
        return "it is of another model: a function or a value that this one uses has changed"
    for name, value in now["settings"].items():
        if options.get(name) is not None and name not in MAY_DIFFER and value != saved["settings"].get(name):
            earlier = "other values" if name == "inits" else saved["settings"].get(name)
            earlier = "not given" if earlier is None else earlier
            return f"it has other settings: {name} was {earlier}"
    return None
