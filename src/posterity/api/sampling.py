"""From a problem to a fit, through the run loop of the samplers."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from posterity.api.features import feature
from posterity.api.fit import Fit
from posterity.api.problem import Problem, target_of
from posterity.api.settings import Settings
from posterity.compiler.target import Target
from posterity.inference.run import Progress, sample
from posterity.ir.nodes import Data
from posterity.ir.traversal import unknown_names


def solve(problem: Problem, settings: Settings) -> Fit:
    started = time.perf_counter()
    if settings.sampler == "auto" and (exact := feature("exact", "attempt")(problem, settings)):
        return exact
    translation = problem.simplified(settings.no_pass)
    target = target_of(translation, settings.seed)
    return run(problem, settings, target, starts=translation.starts, started=started)


def run(
    problem: Problem | None,
    settings: Settings,
    target: Target,
    sampler: Any = None,
    starts: Data | None = None,
    started: float | None = None,
) -> Fit:
    """`starts` default to the problem's. All time since `started` that is not sampling counts as compiling."""
    started = started or time.perf_counter()
    if starts is None:
        starts = problem.translation.starts if problem else {}
    saves = problem and str(settings.out).lower().endswith(".nc")
    checkpoints = feature("resuming", "Checkpoints")(problem, settings) if saves else None

    def report(progress: Progress) -> None:
        if settings.progress:
            settings.progress(progress.phase, progress.done, progress.total or 0)

    result = sample(
        target,
        replace(settings, inits=_with_starts(settings.inits, starts)),
        sampler=sampler,
        progress=report if settings.progress else None,
        checkpoint=checkpoints.write if checkpoints else None,
        resume=checkpoints.read() if checkpoints and settings.resume else None,
    )
    fit = Fit(
        result.draws,
        result.sampler,
        parameters=unknown_names(problem.translation.program) if problem else None,
        problem=problem,
        settings=settings,
        figures=result.summary,
        warnings=[*result.warnings, *getattr(result.target, "warnings", ())],
        timing={"compile": max(0.0, time.perf_counter() - started - result.seconds), "sampling": result.seconds},
        gradients=result.gradients,
        details={"warmup": result.warmup, "tuning": result.tuning},
    )
    fit.state, fit.interrupted = result.state, result.interrupted
    if result.interrupted:
        fit.notes.append("To go on, add --resume." if saves else "A run with --out FIT.nc can be resumed.")
    return fit


def _with_starts(inits: tuple[dict, ...], starts: Data) -> tuple[dict, ...]:
    """The user's starting values, with the language's own wherever the user gave none."""

    def filled(given: dict) -> dict:
        gaps = {name for name in given if name in starts and np.shape(given[name]) == np.shape(starts[name])}
        return {**starts, **given} | {name: np.where(np.isnan(given[name]), starts[name], given[name]) for name in gaps}

    return tuple(map(filled, inits or ({},))) if starts else inits
