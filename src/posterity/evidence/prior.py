"""The prior as a whole: that it is proper, its normaliser, and draws from it.

Where the unknowns can be drawn forward, the normaliser is the mean weight of the draws, and equal weights give it in
closed form. Otherwise the prior is sampled and integrated like a posterior.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.pointwise.restating import MIXING
from posterity.compiler.gibbs.target import sampling_target
from posterity.compiler.model import CompiledModel
from posterity.compiler.passes import apply_passes
from posterity.compiler.passes.pairing import name_of
from posterity.compiler.target import Target
from posterity.errors import ModelError, Span
from posterity.evidence.estimates import Estimate, log_sum, unreliable
from posterity.evidence.quadrature import quadrature
from posterity.evidence.recipe import Recipe
from posterity.evidence.sampled import FAR_OUT, Sampled, edge_doubts
from posterity.evidence.simulation import Simulated, Simulator
from posterity.evidence.space import beyond, positions_in
from posterity.inference.joint import Joint
from posterity.inference.sampler import random_stream
from posterity.inference.settings import Settings
from posterity.inference.shape import coordinate_labels
from posterity.ir import nodes as ir
from posterity.ir.traversal import walk
from posterity.languages.definition import Translation
from posterity.runtime.workspace import Status
from posterity.wording import FEW, listed

STREAM = 14
TRIAL_DRAWS, FIRST_DRAWS, MOST_DRAWS, MOST_NUMBERS = 16, 2048, 200_000, 10_000_000
KEPT_DRAWS = 512
SAME_WEIGHT = 1e-9
WANTED_ERROR, WANTED_REACH_ERROR, LEAST_EFFECTIVE_DRAWS = 0.003, 0.01, 1000
SAMPLING_GOALS = ((0.005, 0.3), (0.05, 3.0), (0.2, 20.0))
QUADRATURE_DIMENSIONS, QUADRATURE_SECONDS = 2, 0.2
STRAYED, NEAR_THE_END, LEAST_FALL, MOST_PROBES = 10.0, 200.0, 0.01, 10
# Chains on the prior count as lost with this R-hat at first, or this one after more draws.
FIRST_RHAT, LAST_RHAT = 1.2, 1.05
WALL_MARGIN = 4.0
# A flat density is proper on these.
COMPACT = ("unit_vector", "cholesky_factor_corr", "row_stochastic_matrix", "column_stochastic_matrix")
CLOSED_FORM = "closed form"


@dataclass(frozen=True, eq=False)
class Prior:
    """`reach` is the log of the share of the prior that floating point can hold: half, for a gamma(0.001, 0.001)."""

    normaliser: Estimate
    draws: NDArray
    simulator: Simulator | None = None
    reach: Estimate = Estimate(CLOSED_FORM, 0.0)
    walls: NDArray | None = None


def declaration_of(program: ir.Program | None, name: str) -> Span | None:
    if program is None:
        return None
    declared = (node.variable for node in program.definitions if isinstance(node, ir.Declare))
    unknowns = (node for node in walk(program.definitions) if isinstance(node, ir.Unknown))
    spans = [each.span for each in declared if each.name == name]
    return next(filter(None, spans + [each.span for each in unknowns if name_of(each.place) == name]), None)


def improper(names: list[str], span: Span | None, cause: str) -> ModelError:
    named = listed(names, FEW)
    fix = f"give {named} a proper prior that says which values are plausible; the evidence depends on its width"
    return ModelError(f"the prior of {named} is improper, so the model has no evidence", span, cause, fix)


def refuse_flat_priors(recipe: Recipe, compiled: Callable[[], CompiledModel]) -> None:
    """An unknown with no elements, as one that a flag switches off, needs no prior."""
    stated = {drawn.name for drawn in recipe.drawn.values()} | recipe.weighed
    flat = [
        name
        for name, unknowns in recipe.unknowns.items()
        if name not in stated and not any(each.constraint and each.constraint.kind in COMPACT for each in unknowns)
    ]
    filled = {each.name for each in compiled().coordinates if each.size} if flat else set()
    if flat := [name for name in flat if name in filled]:
        cause = f"no statement gives {flat[0]} a distribution, and a flat one over an unbounded range has infinite mass"
        raise improper(flat, declaration_of(recipe.program, flat[0]), cause)


def study_prior(translation: Translation, recipe: Recipe, target: CompiledModel, settings: Settings) -> Prior:
    """`translation` holds the prior alone. `target` is that prior after any passes, and the draws are its positions."""
    if not target.dimension + target.held:
        return Prior(Estimate(CLOSED_FORM, target_value(target)), np.zeros((1, 0)))
    if recipe.complete and (prior := _simulated(recipe, target, random_stream(settings.seed, STREAM))):
        return prior
    mixture = _mixture_in(translation.program)
    if mixture and recipe.complete:
        rescaled = Recipe(translation.program, rescaled=True)
        if prior := _simulated(rescaled, target, random_stream(settings.seed, STREAM)):
            return prior
    simplified = sampling_target(apply_passes(translation), settings.seed)
    sampled = Sampled(simplified, Settings(seed=settings.seed ^ 1, cores=settings.cores))
    prior = sampled_prior(sampled, target, translation.program)
    if not mixture:
        return prior
    place = f" at line {mixture.span.line}" if mixture.span else ""
    doubt = unreliable(
        f"The mixture in the prior{place} could not be drawn from, and the chains that explored it can miss a narrow "
        "or distant component. If it has one, write each mixture in the model block and about one unknown, or "
        "compare its components as separate models."
    )
    return replace(prior, normaliser=replace(prior.normaliser, doubts=(*prior.normaliser.doubts, doubt)))


def _mixture_in(program: ir.Program) -> ir.Call | None:
    """A call that adds up densities, which may reach it through variables."""

    def holds_density(tree: ir.Node) -> bool:
        return any(isinstance(node, ir.Density) and node.kind == "log_density" for node in walk(tree))

    calls = (node for node in walk(program) if isinstance(node, ir.Call) and node.function in (*MIXING, "exp"))
    mixing = (call for call in calls if call.function in MIXING or holds_density(call))
    return next(mixing, None) if holds_density(program) else None


def target_value(target: Target) -> float:
    """Of a density with no coordinates. Where it is zero, the reason is raised."""
    if (value := float(Joint([target]).values(np.zeros((1, 0)))[0])) == -math.inf:
        raise target.explain(np.zeros(0))
    return value


def _simulated(recipe: Recipe, target: CompiledModel, generator: np.random.Generator) -> Prior | None:
    """None if the draws cannot be made, or their weights cannot be trusted."""
    simulator = Simulator(recipe, target)
    most = max(KEPT_DRAWS, int(min(MOST_DRAWS, MOST_NUMBERS / (simulator.size + target.density_cost / 20))))
    count = TRIAL_DRAWS
    while True:
        drawn = simulator.draw(count, generator)
        if name := drawn.flat:
            cause = (
                f"some element of {name} has no distribution, and a flat one over an unbounded range has infinite mass"
            )
            raise improper([name], declaration_of(recipe.program, name), cause)
        if drawn.failed:
            return None
        log_weights, lost, walls = _judged(drawn, target)
        possible = log_weights > -np.inf
        equal = not possible.any() or np.ptp(log_weights[possible]) < SAME_WEIGHT * (1 + abs(log_weights.max()))
        if recipe.weighed and not equal:
            return None
        (mass, effective), reach = _mean_weight(log_weights, lost), _reach(lost)
        shortfall = min(max(mass.error / WANTED_ERROR, reach.error / WANTED_REACH_ERROR), 1e3) ** 2
        wanted = min(most, FIRST_DRAWS if count == TRIAL_DRAWS else int(count * shortfall))
        if wanted < 2 * count:
            break
        count = wanted
    if equal and possible.any() and (possible | lost).all():
        mass = Estimate(CLOSED_FORM, float(np.median(log_weights[possible])))
    elif effective < min(LEAST_EFFECTIVE_DRAWS, count / 2):
        return None
    chances = np.exp(log_weights - log_sum(log_weights))
    rows = np.searchsorted(np.cumsum(chances), (np.arange(KEPT_DRAWS) + 0.5) / KEPT_DRAWS)
    return Prior(mass, drawn.positions[rows], simulator if equal else None, reach, walls)


def _walls(positions: NDArray, target: Target) -> NDArray | None:
    """Draws that would round to a bound pile up at the last value that does not. A wall is put just before that."""
    reals = positions[:, : target.dimension]
    walls = np.tile([[-np.inf], [np.inf]], target.dimension)
    for wall, sign in zip(walls, (-1, 1), strict=True):
        furthest = (sign * reals).max(axis=0, initial=0)
        piled = target.bounded & (furthest > FAR_OUT) & ((sign * reals == furthest).sum(axis=0) > 1)
        wall[piled] = sign * (furthest[piled] - WALL_MARGIN)
    return walls if np.isfinite(walls).any() else None


def _judged(drawn: Simulated, target: CompiledModel) -> tuple[NDArray, NDArray, NDArray | None]:
    """The log weights (minus infinity where the prior is zero or out of reach), which are out of reach, and walls."""
    whole = (drawn.statuses == Status.OK) & np.isfinite(drawn.log_weights)
    walls = _walls(drawn.positions[whole], target)
    outside = whole & beyond(walls, drawn.positions)
    whole = drawn.possible(target)
    return np.where(whole & ~outside, drawn.log_weights, -np.inf), (~whole & drawn.extreme) | outside, walls


def _mean_weight(log_weights: NDArray, lost: NDArray) -> tuple[Estimate, float]:
    """With the effective number of draws. Those that are out of reach are taken to weigh as the others do."""
    if log_weights.max() == -np.inf:
        return Estimate("simulation", -math.inf, math.inf), 0.0
    weights = np.exp(log_weights[~lost] - log_weights.max())
    error = weights.std() / weights.mean() / math.sqrt(len(weights))
    estimate = Estimate("simulation", float(log_weights.max() + np.log(weights.mean())), float(error))
    return estimate, float(weights.sum() ** 2 / np.square(weights).sum())


def _reach(lost: NDArray) -> Estimate:
    held = max(1, int((~lost).sum()))
    return Estimate("simulation", math.log(held / len(lost)), math.sqrt(lost.mean() / held))


def _with_draws(normaliser: Estimate, sampled: Sampled, target: Target) -> Prior:
    draws = positions_in(target, sampled.target, sampled.draws, 2 * KEPT_DRAWS)
    lost = ~np.isfinite(draws).all(axis=1)
    walls = _walls(draws[~lost], target)
    lost |= beyond(walls, draws)
    lost[~lost] = Joint([target]).values(draws[~lost]) == -np.inf
    return Prior(normaliser, draws[~lost], None, _reach(lost), walls)


def sampled_prior(sampled: Sampled, target: Target, program: ir.Program | None = None) -> Prior:
    """From a run on the prior, in whatever coordinates."""
    source = sampled.target
    if not source.dimension + source.held:
        return _with_draws(Estimate(CLOSED_FORM, target_value(source)), sampled, target)
    if not _astray(sampled, FIRST_RHAT):
        sampled.improve(SAMPLING_GOALS)
    if labels := _unbounded(sampled) if sampled.improper else _level_to_the_end(sampled):
        guilty = list(dict.fromkeys(label.partition("[")[0] for label in labels))
        cause = f"the prior alone has infinite mass far out in {listed(labels, FEW)}"
        raise improper(guilty, declaration_of(program, guilty[0]), cause)
    if guilty := _astray(sampled, LAST_RHAT):
        raise ModelError(
            f"the prior of {listed(guilty, FEW)} cannot be integrated, so the evidence is unknown",
            declaration_of(program, guilty[0]),
            "chains on the prior alone drift apart, as they do when it is improper",
            "give each unknown a proper distribution of its own, in one statement",
        )
    rows, normaliser = sampled.positions.reshape(-1, sampled.positions.shape[2]), sampled.estimate
    if source.dimension <= QUADRATURE_DIMENSIONS and not source.held:
        normaliser = min(normaliser, quadrature(source, rows, QUADRATURE_SECONDS), key=lambda each: each.error)
    doubts = edge_doubts(source, rows, "prior")
    if normaliser.doubts or (sampled.troubles and normaliser.method == "bridge"):
        doubts += (
            unreliable(
                "The prior's normaliser had to be sampled, and that went badly, so the evidence may be off by more "
                "than its error. Give each unknown a proper distribution of its own, in one statement."
            ),
        )
    return _with_draws(replace(normaliser, doubts=doubts), sampled, target)


def _unbounded(sampled: Sampled) -> list[str]:
    """The elements that have strayed and that the sampler's warning names, or else the one that strayed furthest."""
    sizes = np.nan_to_num(abs(sampled.positions[:, :, : sampled.target.dimension]), nan=np.inf).max(axis=(0, 1))
    if not len(sizes):
        return [output.name for output in sampled.target.outputs if output.unknown]
    words = {word.strip(",.") for word in str(sampled.improper).split()}
    strayed = coordinate_labels(sampled.target, np.flatnonzero(sizes > STRAYED).tolist())
    return [label for label in strayed if label in words] or coordinate_labels(sampled.target, [int(sizes.argmax())])


def _level_to_the_end(sampled: Sampled) -> list[str]:
    """On a log scale, floating point ends a flat density near 700, so that chains on it can seem to converge."""
    target, rows = sampled.target, sampled.positions.reshape(-1, sampled.positions.shape[2])
    level = []
    for sign in (-1, 1):
        reals = sign * rows[:, : target.dimension]
        for place in np.flatnonzero(target.bounded & (reals.max(axis=0) > NEAR_THE_END))[:MOST_PROBES]:
            pair = rows[[reals[:, place].argmax()] * 2]
            pair[1, place] /= 2
            far, halfway = Joint([target]).values(pair)
            level += [int(place)] if halfway - LEAST_FALL < far < halfway + LEAST_FALL else []
    return coordinate_labels(target, level) if level else []


def _astray(sampled: Sampled, limit: float) -> list[str]:
    summary = sampled.result.summary
    labels = [label for label, rhat in zip(summary.labels, summary.rhat, strict=True) if rhat > limit]
    unknowns = {output.name for output in sampled.target.outputs if output.unknown}
    return [name for name in dict.fromkeys(label.partition("[")[0] for label in labels) if name in unknowns]
