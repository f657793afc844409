"""From a problem to a fit, through the run loop of the samplers."""

import time
from typing import Any

from posterity.api.features import feature
from posterity.api.fit import Fit
from posterity.api.problem import Problem
from posterity.api.settings import Settings
from posterity.compiler.target import Target
from posterity.errors import PosterityWarning
from posterity.inference.run import Progress, sample
from posterity.ir.traversal import unknown_names
from posterity.wording import listed

# What `auto` tries first. Each module's `attempt` gives a fit where its method is the better one.
BEFORE_NUTS = ("classic.exact", "gibbs")


def solve(problem: Problem, settings: Settings) -> Fit:
    started = time.perf_counter()
    for method in BEFORE_NUTS if settings.sampler == "auto" else ():
        if fit := feature(method, "attempt")(problem, settings):
            return fit
    return run(problem, settings, problem.compile(settings.seed, settings.no_pass), started=started)


def run(
    problem: Problem | None,
    settings: Settings,
    target: Target,
    sampler: Any = None,
    started: float | None = None,
) -> Fit:
    """All time from `started` to the first draw that is not sampling counts as compiling."""
    started = started or time.perf_counter()
    if problem and not target.starts:
        target.starts = problem.translation.starts
    strays = _stray_inits(settings, target)
    saves = problem and str(settings.out).lower().endswith(".nc")
    checkpoints = feature("saving.resuming", "Checkpoints")(problem, settings) if saves else None

    def report(progress: Progress) -> None:
        if settings.progress:
            settings.progress(progress.phase, progress.done, progress.total or 0)

    prepared = time.perf_counter()
    result = sample(
        target,
        settings,
        sampler=sampler,
        progress=report if settings.progress else None,
        checkpoint=checkpoints.write if checkpoints else None,
        resume=checkpoints.read() if checkpoints and settings.resume else None,
        kept=unknown_names(problem.translation.program) if problem else (),  # Passes may have made some into outputs.
    )
    fit = Fit(
        result.draws,
        result.sampler,
        parameters=problem.parameters if problem else None,
        problem=problem,
        settings=settings,
        figures=result.summary,
        warnings=[*strays, *result.warnings, *result.target.warnings],
        timing={"compile": prepared - started + result.compile_seconds, "sampling": result.seconds},
        gradients=result.gradients,
        details={"warmup": result.warmup, "tuning": result.tuning},
    )
    fit.state, fit.interrupted = result.state, result.interrupted
    if problem:
        feature("updates", "note_updates")(fit, result.target)
    if result.interrupted:
        fit.notes.append("To go on, add --resume." if saves else "A run with --out FIT.nc can be resumed.")
    return fit


def _stray_inits(settings: Settings, target: Target) -> list[PosterityWarning]:
    names = {name for values in settings.inits for name in values} - {output.name for output in target.outputs}
    message = f"The starting values of {listed(sorted(names))} were not used: the model has no such unknown."
    return [PosterityWarning("data", message)] if names else []
