"""Fits by Gibbs updates alone: when asked for, or when they are cheaper than NUTS for a conjugate BUGS model."""

import time
from functools import partial
from typing import Any

from posterity.analysis.conjugate_pairs import CONJUGATE_FAMILIES
from posterity.api.features import feature
from posterity.api.fit import Fit
from posterity.api.problem import Problem
from posterity.api.sampling import run
from posterity.api.settings import Settings
from posterity.compiler.gibbs.target import sampling_target
from posterity.compiler.passes.marginalise import summed_names
from posterity.inference.gibbs import RepeatedSweeps, TooSlow
from posterity.ir.nodes import Factor, Term, Unknown
from posterity.ir.traversal import root, walk
from posterity.languages.definition import Translation

# These serve gradients, and would hide the conjugate pairs.
UNUSED_PASSES = ("pool", "abundance", "hold", "recentre", "cushion", "marginalise")
LINKS = ("exp", "inv_logit", "inv_cloglog", "Phi")
NUTS_OPTIONS = ("target_accept", "max_depth", "metric", "no_pass")

# On hierarchical models NUTS takes about this many steps for an effective draw, each a gradient and some overhead.
NUTS_STEPS, STEP_NANOSECONDS = 40, 300.0
# Beside held unknowns it mixes no better than they do.
HELD_SLOWDOWN = 10
FEWEST_SWEEPS = 8
# A quick sweep costs about one gradient. For a slower one it pays to compile the gradient, which may be far cheaper.
QUICK_SWEEP_NANOSECONDS = 10_000.0


def _for_gibbs(problem: Problem, settings: Settings) -> Translation:
    return problem.simplified((*settings.no_pass, *UNUSED_PASSES))


def solve(problem: Problem, settings: Settings) -> Fit:
    started = time.perf_counter()
    target = sampling_target(_for_gibbs(problem, settings), settings.seed, everything=True)
    return run(problem, settings, target, started=started)


def attempt(problem: Problem, settings: Settings) -> Fit | None:
    """None if the model is plainly one for NUTS. The choice rests on counts and on seeded draws, never on a clock."""
    started, defaults = time.perf_counter(), Settings()
    if problem.model.definition.language != "bugs":
        return None
    if any(getattr(settings, name) != getattr(defaults, name) for name in NUTS_OPTIONS):
        return None
    statements = [node for node in walk(problem.translation.program.model) if isinstance(node, Factor | Term)]
    if not statements or not all(map(_may_be_conjugate, statements)):
        return None
    saved = feature("saving.resuming", "Checkpoints")(problem, settings).read() if settings.resume else None
    if saved and "sampler_repeats" not in saved:
        return None

    for_nuts, trial = problem.simplified(), TooSlow(0, 0.0)
    # Exact sums cannot get stuck, as Gibbs updates of the same unknowns can.
    if not summed_names(for_nuts.program) and (rival := _rival(problem, settings, for_nuts)):
        try:
            return run(problem, settings, rival[0], partial(RepeatedSweeps, most_nanoseconds=rival[1]), started)
        except TooSlow as given_up:
            trial = given_up
    fit = run(problem, settings, sampling_target(for_nuts, settings.seed), started=started + trial.seconds)
    fit.timing["sampling"] += trial.seconds
    fit.gradients += trial.sweeps
    return fit


def _rival(problem: Problem, settings: Settings, for_nuts: Translation) -> tuple[Any, float] | None:
    """The Gibbs target, if it has a conjugate draw for all that NUTS would take, and NUTS's cost for a draw."""
    unknowns = (node for node in walk(for_nuts.program.definitions) if isinstance(node, Unknown))
    held = {name.name for each in unknowns if (name := root(each.place)) and (each.held or name.type.element == "int")}
    target: Any = sampling_target(_for_gibbs(problem, settings), settings.seed, everything=True)
    if not target.held or not all(each.conjugacy or held.issuperset(each.units.names) for each in target.sweep.updates):
        return None
    gradient = target.sweep_cost
    if gradient > QUICK_SWEEP_NANOSECONDS and not held:
        gradient = sampling_target(for_nuts, settings.seed).gradient_cost
    most_nanoseconds = NUTS_STEPS * (gradient + STEP_NANOSECONDS) * (HELD_SLOWDOWN if held else 1)
    # A model that Gibbs would win only with independent draws is one that NUTS too finds easy.
    return (target, most_nanoseconds) if FEWEST_SWEEPS * target.sweep_cost < most_nanoseconds else None


def _may_be_conjugate(statement: Factor | Term) -> bool:
    """A quick look, which spares most other models the planning of a sweep."""
    if isinstance(statement, Term) or statement.law.family not in CONJUGATE_FAMILIES:
        return False
    return not any(getattr(argument, "function", None) in LINKS for argument in statement.law.arguments)
