"""Independent draws from a model's prior: forward where its factors allow that, and otherwise by sampling it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from posterity.analysis.slicing import bare_prior
from posterity.analysis.split import Split
from posterity.checks.given import Values, spaced, values_of
from posterity.compiler.gibbs.target import sampling_target
from posterity.compiler.model import CompiledModel, compile_model
from posterity.compiler.passes import apply_passes
from posterity.errors import ModelError
from posterity.evidence.prior import refuse_flat_priors
from posterity.evidence.recipe import Recipe
from posterity.evidence.simulation import Simulator
from posterity.inference.draws import Draws
from posterity.inference.run import sample
from posterity.inference.settings import Settings
from posterity.ir.traversal import unknown_names
from posterity.languages.definition import Translation

MOST_NUMBERS = 20_000_000
FEWEST_TRIES, LEAST_SHARE_KEPT = 2000, 0.01
# Sampled draws are thinned until there are this many effective ones for each that is kept.
THINNING = 2
# The sampler's warnings after which its draws cannot be relied on.
TROUBLES = ("not_converged", "multimodal", "improper")


@dataclass(frozen=True, eq=False)
class PriorDraws:
    values: Values
    lost: float = 0.0  # The share of the prior that lies beyond the range of floating point.


def draw_prior(
    split: Split, translation: Translation, count: int, seed: int, generator: np.random.Generator
) -> PriorDraws:
    for statement in split.priors_that_read_observations():
        raise ModelError("the prior reads the observations, so it cannot be drawn before them", statement.span)
    if not unknown_names(split.program):
        return PriorDraws({"": np.zeros(count)})
    observed = {name for part in split.of("likelihood") for name in part.observations}
    prior = replace(translation, program=bare_prior(split.prior(), observed))
    recipe = Recipe(prior.program)
    target = compile_model(prior.program, prior.data, seed=seed)
    try:
        refuse_flat_priors(recipe, lambda: target)
    except ModelError as error:
        raise ModelError("the prior is improper, so nothing can be drawn from it", error.span, error.cause) from None
    forward = recipe.complete and not recipe.weighed and _forward(recipe, target, count, generator)
    return forward or _sampled(prior, count, int(generator.integers(2**31)))


def _forward(recipe: Recipe, target: CompiledModel, count: int, generator: np.random.Generator) -> PriorDraws | None:
    """Bounds give each draw a weight. The whole draw is kept or rejected by it, never one variable alone."""
    simulator, tries = Simulator(recipe, target), max(count, FEWEST_TRIES)
    while tries * simulator.size <= max(MOST_NUMBERS, 2 * count * simulator.size):
        drawn = simulator.draw(tries, generator)
        if drawn.failed:
            return None
        whole = drawn.possible(target)
        log_weights = np.where(whole, drawn.log_weights, -np.inf)
        kept = np.flatnonzero(log_weights + generator.exponential(size=tries) > log_weights.max())
        if len(kept) >= count:
            rows = target.write(drawn.positions[kept[:count]], generator)
            values = values_of(Draws(target.outputs, rows[None]), unknown_names(target.program))
            return PriorDraws(values, float((~whole & drawn.extreme).mean()))
        if len(kept) < LEAST_SHARE_KEPT * tries:
            return None
        tries = math.ceil(1.3 * tries * count / len(kept))
    return None


def _sampled(prior: Translation, count: int, seed: int) -> PriorDraws:
    result = sample(sampling_target(apply_passes(prior), seed), Settings(seed=seed, until_ess=THINNING * count))
    if result.interrupted:
        raise KeyboardInterrupt
    for warning in result.warnings:
        if warning.kind in TROUBLES:
            cause = "it is improper" if warning.kind == "improper" else "chains on the prior alone do not agree"
            raise ModelError("nothing can be drawn from the prior", cause=cause)
    return PriorDraws(spaced(values_of(result.draws, unknown_names(prior.program)), count))
