"""A whole fit as groups of arrays and a record: the content of a `.nc` file, and of ArviZ's object."""

from __future__ import annotations

import hashlib
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import posterity
from posterity.api.features import feature, import_extra
from posterity.api.fit import Fit
from posterity.api.model import LANGUAGES, Model, RecordedModel, load
from posterity.api.problem import Problem
from posterity.api.result import plain
from posterity.api.settings import SETTINGS, UNRECORDED, Settings, settings_from
from posterity.compiler.target import Output
from posterity.errors import PosterityWarning, UsageError
from posterity.files import netcdf
from posterity.files.loans import require_unchanged
from posterity.files.netcdf import Group
from posterity.inference.draws import Draws
from posterity.inference.summary import FIGURES
from posterity.inference.summary import Summary as Figures
from posterity.ir.printer import show
from posterity.ir.traversal import mentioned_names

ATTRIBUTES = {"inference_library": "posterity", "inference_library_version": posterity.__version__}
POSITIONS, SUMMARY, REPORTED, STATE = "unconstrained_posterior", "summary", "reported", "sampler_state"

PROBLEM_FACTS = ("labels", "checksums", "observed", "counted", "columns")
FIT_FACTS = ("sampler", "parameters", "timing", "gradients", "notes", "details")
IN_DRAWS = ("values", "positions")  # The sampler's state has these too, and they are stored once.

Arrays = dict[str, dict[str, NDArray]]


def arviz_groups(fit: Fit) -> dict[str, Group]:
    groups = {
        "posterior": Group({name: fit[name] for name in fit.names}, sampled=True, labels=fit.labels),
        "sample_stats": Group(fit.statistics, sampled=True),
    }
    groups |= {name: Group(arrays, sampled=True) for name, arrays in fit.groups.items()}
    if fit.origin:
        require_unchanged(fit.origin.data.values())
        observed = fit.observations
        groups["observed_data"] = Group({name: array for name, array in fit.origin.data.items() if name in observed})
        groups["constant_data"] = Group(
            {name: array for name, array in fit.origin.data.items() if name not in observed}
        )
    return groups


def to_arviz(fit: Fit) -> Any:
    arviz, xarray = import_extra("arviz"), import_extra("xarray")
    feature("checking.pointwise", "add_groups")(fit)
    groups = arviz_groups(fit)
    datasets = {name: xarray.Dataset(*group.laid_out(), ATTRIBUTES) for name, group in groups.items() if group.arrays}
    return (
        arviz.InferenceData(**datasets) if arviz.__version__.startswith("0.") else xarray.DataTree.from_dict(datasets)
    )


def run_record(problem: Problem | None, settings: Settings | None) -> dict[str, Any]:
    """What was asked for, apart from the data's own values."""
    record: dict[str, Any] = {"version": posterity.__version__, "settings": settings and plain(settings.recorded())}
    if problem:
        facts = {name: getattr(problem, name) for name in PROBLEM_FACTS}
        record |= {"model": problem.model.record(), "problem": plain(facts)}
        if problem.model.language == "python" and not isinstance(problem.model, RecordedModel):
            record["model"]["digest"] = _digest(problem)
    return record


def _digest(problem: Problem) -> str:
    """Of what a Python model does, which its text cannot tell: it may call other functions and read other values."""
    translation = problem.translation
    program = replace(translation.program, data=(), generated=())
    digest = hashlib.sha256(show(program).encode())
    read = mentioned_names((*program.setup, *program.definitions, *program.model))
    for name in sorted(read & translation.data.keys() - problem.data.keys()):
        digest.update(np.asarray(translation.data[name]).tobytes())
    return digest.hexdigest()


def save(fit: Fit, path: Path, brief: bool = False) -> None:
    """`brief` leaves out what can be worked out again."""
    if not brief:
        feature("checking.pointwise", "add_groups")(fit)
    draws = fit.draws
    masks = {output.name: output.reported for output in draws.outputs if output.reported is not None}
    state = {
        name: array
        for name, array in (fit.state or {}).items()
        if not (name in IN_DRAWS and np.array_equal(array, getattr(draws, name), equal_nan=True))
    }
    groups = arviz_groups(fit) | {
        POSITIONS: Group({} if draws.positions is None else {"position": draws.positions}, sampled=True),
        REPORTED: Group(masks, indexed=False),
        STATE: Group(state, indexed=False),
    }
    facts = {name: getattr(fit, name) for name in FIT_FACTS} | {
        "outputs": [[output.name, output.integer, output.unknown] for output in draws.outputs],
        "groups": list(fit.groups),
        "size": [draws.chains, draws.length],
        "labels": [[name, axis, labels] for (name, axis), labels in fit.labels.items()],
        "observations": fit.observations if fit.origin else [],
        "warnings": fit.warnings,
        "command": fit.command,
    }
    if not brief:
        groups[SUMMARY] = Group({"figures": np.array([getattr(fit.figures, name) for name in FIGURES])}, indexed=False)
        facts["summarised"] = fit.figures.labels
    netcdf.write(path, groups, run_record(fit.origin, fit.settings) | {"fit": plain(facts)}, ATTRIBUTES)


def open_fit(path: Path, model: Model | str | os.PathLike | None = None) -> Fit:
    groups, record = netcdf.read(path)
    if not record:
        return feature("saving.exchange", "foreign_fit")(
            groups.get("posterior", {}), groups.get("sample_stats", {}), "ArviZ file", path
        )
    try:
        fit = _fit(groups, record)
    except (KeyError, TypeError, ValueError, IndexError):
        raise netcdf.damaged(path) from None
    if model is not None:
        fit.origin = _with_model(fit.problem, model if isinstance(model, Model) else load(model), record["version"])
    return fit


def _with_model(saved: Problem, model: Model, version: str) -> Problem:
    problem = replace(saved, model=model if model.priors else model.with_priors(saved.model.priors))
    digest = saved.model.record().get("digest")
    if digest and version == posterity.__version__ and digest != _digest(problem):
        cause = f"its priors or its likelihood differ from those of the saved {saved.model.name}"
        raise UsageError(f"the fit is not of the model {model.name}", cause=cause, fix="give that model, or fit again")
    return problem


def _fit(groups: Arrays, record: dict[str, Any]) -> Fit:
    facts = record["fit"]
    fit = Fit(
        _draws(groups, facts["outputs"], facts["size"]),
        facts["sampler"],
        settings=record["settings"] and recorded_settings(record["settings"]),
        figures=Figures(facts["summarised"], *groups[SUMMARY]["figures"]) if SUMMARY in groups else None,
        warnings=[PosterityWarning(**warning) for warning in facts["warnings"]],
    )
    vars(fit).update({name: facts[name] for name in FIT_FACTS})
    fit.command = facts.get("command", [])
    fit.labels = {(name, axis): tuple(labels) for name, axis, labels in facts["labels"]}
    fit.groups = {name: groups[name] for name in facts["groups"] if name in groups}
    if STATE in groups:
        fit.state = {name: getattr(fit.draws, name) for name in IN_DRAWS} | groups[STATE]
    if "model" in record:
        if record["model"]["language"] not in LANGUAGES:
            raise ValueError("no such language")
        problem = {name: record["problem"][name] for name in PROBLEM_FACTS}
        problem["labels"] = {name: tuple(labels) for name, labels in problem["labels"].items()}
        problem["observed"] = tuple(problem["observed"])
        fit.origin = Problem(RecordedModel(record["model"]), saved_data(groups), **problem)
        fit.observations = tuple(facts["observations"])
    return fit


def saved_data(groups: Arrays) -> dict[str, NDArray]:
    return groups.get("observed_data", {}) | groups.get("constant_data", {})


def recorded_settings(recorded: dict[str, Any]) -> Settings:
    """Only values are taken from a saved fit, and never a path to read or write."""
    settings = {name: value for name, value in recorded.items() if name in SETTINGS and name not in UNRECORDED}
    return settings_from(
        settings | {"inits": [values for values in settings.get("inits", ()) if isinstance(values, dict)]}
    )


def _draws(groups: Arrays, described: list[list], size: list[int]) -> Draws:
    statistics, masks = groups.get("sample_stats", {}), groups.get(REPORTED, {})
    arrays = {name: groups["posterior"][name] for name, _, _ in described}
    outputs = tuple(
        Output(name, arrays[name].shape[2:], integer, unknown, masks.get(name)) for name, integer, unknown in described
    )
    values = Draws.from_arrays(arrays).values if arrays else np.empty((*size, 0))
    return Draws(outputs, values, statistics, groups.get(POSITIONS, {}).get("position"))
