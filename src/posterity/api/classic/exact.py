"""`--sampler exact`: a conjugate model in closed form, and a finite one by enumeration."""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING

from posterity.errors import Error, UsageError
from posterity.ir.nodes import Unknown
from posterity.ir.traversal import walk

if TYPE_CHECKING:
    from posterity.api.classic.solved import SolvedFit
    from posterity.api.problem import Problem
    from posterity.api.settings import Settings
    from posterity.api.study import Method

# Past these, sampling is quicker, so the default leaves the model to it.
QUICK_STATES = 1 << 16
QUICK_TERMS = 1e9
QUICK_NORMALS = 300


def attempt(problem: Problem, settings: Settings) -> SolvedFit | None:
    """The exact fit, if the model has a proper conjugate prior or few enough states."""
    if settings.history:
        return solve(problem, settings)
    if settings.resume:
        return None
    try:
        return _solved(problem, settings, quick=True)
    except Error:  # A fault of the model or of its data is met again in sampling, at a point that matters.
        return None


def solve(problem: Problem, settings: Settings) -> SolvedFit:
    return _solved(problem, settings, quick=False)


def _solved(problem: Problem, settings: Settings, quick: bool) -> SolvedFit:
    started = time.perf_counter()
    method = exact_method(problem, settings.seed, quick)
    from posterity.api.classic.solved import solved_fit
    from posterity.api.study import Study

    return solved_fit(Study.of(problem, method, settings.seed), settings, started)


def exact_method(problem: Problem, seed: int, quick: bool = False) -> Method:
    """Raises `UsageError`, with the reason, if the model has no exact answer."""
    from posterity.analysis.conjugate_models import conjugacy

    program = problem.translation.program
    unknowns = [node for node in walk(program.definitions) if isinstance(node, Unknown)]
    if all(unknown.place.type.element == "int" for unknown in unknowns):
        if quick and not unknowns:
            raise UsageError("there is nothing to solve for")
        return _enumeration(problem, seed, quick)
    structure = conjugacy(program)
    if quick and structure.flat:
        raise UsageError("a flat prior is not conjugate")
    from posterity.api.study import Method, coordinates_for
    from posterity.inference.classic.exact import solve_conjugate

    coordinates = coordinates_for(problem, seed)
    if quick and sum(name in structure.scales for name in coordinates.variables) > QUICK_NORMALS:
        raise UsageError("sampling is quicker")
    return Method("exact", lambda joint: solve_conjugate(joint, coordinates, structure), coordinates)


def _enumeration(problem: Problem, seed: int, quick: bool) -> Method:
    from posterity.api.study import Method, coordinates_for
    from posterity.inference.classic.grid import MOST_NODES, solve_on_grid
    from posterity.inference.classic.grid_axes import Counts

    coordinates = coordinates_for(problem, seed)
    sizes = (coordinates.upper - coordinates.lower + 1).tolist()
    if endless := [label for label, size in zip(coordinates.labels, sizes, strict=True) if not math.isfinite(size)]:
        fix = "use --sampler grid, which finds where the mass is, or leave --sampler out"
        raise UsageError("this model has no exact answer", cause=f"{endless[0]} has no fixed bounds", fix=fix)
    states, terms = math.prod(sizes), sum(array.size for array in problem.translation.data.values())
    if states > (min(QUICK_STATES, QUICK_TERMS / (1 + terms)) if quick else MOST_NODES) or len(sizes) > 32:
        cause = f"its {len(sizes):,} unknowns have more than {MOST_NODES:,} states"
        raise UsageError("this model is too large to enumerate", cause=cause, fix="leave --sampler out")
    axes = list(map(Counts.between, coordinates.lower, coordinates.upper))
    return Method("exact", lambda joint: solve_on_grid(joint, coordinates, axes), coordinates)
