"""`--sampler metropolis`, for a model or for a plain density."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.api.fit import Fit
from posterity.api.problem import Problem, target_of
from posterity.api.sampling import run
from posterity.api.settings import Settings
from posterity.compiler.model import compile_model
from posterity.compiler.passes.cushion import cushion
from posterity.compiler.target import Target
from posterity.errors import Error, UsageError
from posterity.inference.classic.hastings import Hastings
from posterity.inference.classic.metropolis import BurningIn, Metropolis
from posterity.inference.coordinates import ELEMENTWISE, constraint_kinds, coordinates_of
from posterity.inference.draws import Draws
from posterity.inference.sampler import random_stream
from posterity.inference.starts import find_start
from posterity.inference.states import Layout


def solve(problem: Problem, settings: Settings) -> Fit:
    """A width or a proposal of the user's acts on the unknowns as declared; a tuned walk, on the whole line."""
    started, translation = time.perf_counter(), cushion(problem.translation)
    kinds = constraint_kinds(translation.program)
    declared = settings.proposal is not None or (settings.width is not None and kinds <= set(ELEMENTWISE))
    target = compile_model(translation.program, translation.data, seed=settings.seed, declared_scale=declared)
    asked = settings
    if target.held or (declared and kinds):
        settings = replace(settings, inits=_starts(problem, settings))
    layout = coordinates_of(translation.program, translation.data, settings.seed).layout if declared else None
    fit = walk(problem, settings, target, layout, started=started)
    fit.settings = asked
    if settings.width is not None and not declared:
        fit.notes.append("The width applies to the unconstrained coordinates, as some unknowns constrain each other.")
    return fit


def _starts(problem: Problem, settings: Settings) -> tuple[dict[str, NDArray], ...]:
    """Found as for the default sampler, which knows the bounds and can repair discrete values."""
    target = target_of(problem.translation, settings.seed)
    target.starts = problem.translation.starts
    starts = []
    for chain in range(settings.chains):
        generator = random_stream(settings.seed, 2, chain)
        position = find_start(
            target, target.density_entry(), settings, chain, generator, False, target.sweep_entry(generator)
        )
        row = Draws(target.outputs, target.write(position[None], generator)[None])
        starts.append({output.name: row[output.name][0, 0] for output in target.outputs if output.unknown})
    return tuple(starts)


def walk(
    problem: Problem | None,
    settings: Settings,
    target: Target,
    layout: Layout | None,
    leaps: bool = False,
    started: float | None = None,
) -> Fit:
    made: list[BurningIn] = []
    if settings.proposal is None and settings.proposal_log_density is not None:
        raise UsageError("proposal_log_density is the density of a proposal, and none was given")
    if settings.proposal is not None and settings.width is not None:
        raise UsageError("a width is for the built-in random walk, and a proposal takes its place")
    widths = None if settings.width is None else _widths(settings.width, target, layout)

    def sampler(target: Target, chosen: Any) -> BurningIn:
        if settings.proposal is None:
            made.append(Metropolis(target, chosen, widths, leaps))
        else:
            assert layout is not None
            made.append(Hastings(target, chosen, layout, settings.proposal, settings.proposal_log_density))
        return made[0]

    fit = run(problem, settings, target, sampler, started=started)
    _describe(fit, made[0], settings)
    _keep_proposals(fit, made[0], layout if problem else None)
    return fit


def _widths(width: Any, target: Target, layout: Layout | None) -> NDArray:
    widths = np.empty(target.dimension + target.held)
    if isinstance(width, Mapping):
        names = [output.name for output in target.outputs if output.unknown]
        if layout is None or set(width) != set(names):
            fix = "give one number" + (f", or one for each of {', '.join(names)}" if layout else "")
            raise UsageError(f"widths by name do not suit this model: {', '.join(map(str, width))}", fix=fix)
        if layout.bare and set(names) != set(layout.fields):
            width = [width[name] for name in names]
    try:
        if isinstance(width, Mapping) and layout:
            for name, field in layout.fields.items():
                widths[field.places] = width[name]
        else:
            widths[:] = np.ravel(width)
    except (TypeError, ValueError):
        raise UsageError(f"the width {width!r:.60} is not one number, nor one for each unknown") from None
    if not ((widths > 0) & (widths < np.inf)).all():
        raise UsageError(f"the width of a proposal must be positive, but is {width!r:.60}")
    return widths


def _describe(fit: Fit, sampler: BurningIn, settings: Settings) -> None:
    rate, needed = float(fit.statistics["acceptance_rate"].mean()), sampler.burn_in_needed(fit.draws)
    fit.details |= {"acceptance_rate": rate, "burn_in_needed": needed}
    if settings.proposal is not None:
        how = "your own" + (", taken as symmetric" if settings.proposal_log_density is None else "")
    else:
        how = "tuned during the burn-in" if settings.width is None else f"of width {settings.width}"
    fit.notes.insert(
        0,
        f"{rate:.1%} of the proposals ({how}) were accepted. "
        f"The burn-in was {sampler.warmed:,} steps, and by the trace it needed {needed:,}.",
    )
    if settings.keep_warmup:
        chains, steps, size = sampler.burn_in.shape
        rows = sampler.target.write(sampler.burn_in.reshape(-1, size), random_stream(settings.seed, 3))
        draws = Draws(sampler.target.outputs, rows.reshape(chains, steps, rows.shape[1]))
        fit.groups["warmup_posterior"] = {name: draws[name] for name in fit.names}
        fit.groups["warmup_sample_stats"] = dict(
            zip(sampler.statistics, np.moveaxis(sampler.burn_in_statistics, 2, 0), strict=True)
        )


def _keep_proposals(fit: Fit, sampler: BurningIn, layout: Layout | None) -> None:
    """The first steps of the first chain, for a picture. A `layout` reads even proposals that are out of bounds."""
    noted, target = sampler.proposals[~np.isnan(sampler.proposals[:, -1])], sampler.target
    if not len(noted):
        return

    def unknowns(positions: NDArray) -> dict[str, NDArray]:
        if layout:
            return {name: positions[None, :, field.places] for name, field in layout.fields.items()}
        draws = Draws(target.outputs, target.write(positions, np.random.default_rng(0))[None])
        return {output.name: draws[output.name] for output in target.outputs if output.unknown}

    with suppress(Error):  # What the model derives from a rejected proposal may have no value.
        fit.groups |= {
            "walk_positions": unknowns(noted[:, : sampler.size]),
            "walk_proposals": unknowns(noted[:, sampler.size : -1]),
            "walk_sample_stats": {"accepted": noted[None, :, -1] == 1},
        }
