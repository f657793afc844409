"""Leave-one-out cross-validation, by importance sampling where that works and by refitting where it does not."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.pointwise.programs import LEFT_OUT, all_but_one, given_unknowns
from posterity.analysis.pointwise.sites import Site, declined
from posterity.analysis.slicing import computed_from
from posterity.checks.given import Values, draw_count, positions_for, values_of
from posterity.checks.likelihood import Indices, Likelihood
from posterity.checks.psis import reliable_shape, smoothed
from posterity.compiler.model import compile_model
from posterity.compiler.passes.marginalise import marginalise
from posterity.errors import ModelError
from posterity.evidence.bridge import optimal_bridge
from posterity.evidence.estimates import log_sum
from posterity.inference.convergence import effective_size
from posterity.inference.draws import Draws
from posterity.inference.joint import Joint
from posterity.inference.sampler import random_stream
from posterity.ir.nodes import Density, Factor, Unknown
from posterity.ir.traversal import mentioned_names, root, unknown_names, walk
from posterity.languages.definition import Translation
from posterity.maths.distributions import DISTRIBUTIONS

STREAM = 21
# Past this many observations, a random subset stands for all.
MOST_OBSERVATIONS, SUBSET = 50_000, 4_000
# With discrete unknowns summed out, each observation costs a whole density for each draw.
SUMMED_NANOSECONDS, LEAST_SUMMED = 5e9, 50
# Past this many terms, the draws are thinned. No saved fit holds more for ArviZ to be compared with.
MOST_TERMS, FEWEST_DRAWS = 25_000_000, 1000
WINDOW_NUMBERS, MOST_WINDOWS, BLOCK_NUMBERS = 2_000_000, 20, 100_000
# An observation that counts for more than this many parameters decides much of its own fit.
INFLUENTIAL_PARAMETERS = 1.0
SURPRISES = 0.2  # How many observations a right model may be expected to predict so badly.
HOPELESS = 3

# Posterior draws for each of some models, or None where a run went badly.
Refit = Callable[[list[Translation]], Iterable[Draws | None]]


@dataclass(frozen=True, eq=False)
class Loo:
    """Each array has an element for each label. `total` counts all observations, of which these may be a subset."""

    labels: list[str]
    observed: NDArray
    pointwise: NDArray  # The log predictive density of each observation, given the others.
    in_sample: NDArray  # The same, given all.
    pareto_k: NDArray
    pit: NDArray
    refitted: NDArray[np.bool_]
    threshold: float
    total: int

    @property
    def elpd(self) -> float:
        return self.total * float(self.pointwise.mean())

    @property
    def error(self) -> float:
        return error_of_total(self.pointwise, self.total)

    @property
    def effective_parameters(self) -> float:
        return self.total * float((self.in_sample - self.pointwise).mean())

    @property
    def unreliable(self) -> NDArray[np.bool_]:
        return (self.pareto_k > self.threshold) & ~self.refitted

    @property
    def influential(self) -> NDArray[np.bool_]:
        """In a hierarchy every observation moves its own group, so one must also stand out from the rest."""
        pulls, count = np.minimum(self.in_sample - self.pointwise, 1e9), len(self.labels)
        heavy = np.isfinite(self.pareto_k) & (self.pareto_k > self.threshold)
        # The largest of so many squared normals is about 2 log(count) times their mean.
        stands_out = pulls > (1 + 2 * math.log(count)) * (pulls.sum() - pulls) / (count - 1)
        return (heavy | (pulls > INFLUENTIAL_PARAMETERS)) & stands_out

    @property
    def suspect(self) -> NDArray[np.bool_]:
        """Influential, and not known to be what the others predict. Among a few rows, one is often influential."""
        chances = 2 * np.minimum(self.pit, 1 - self.pit)
        return self.influential & ~(chances > SURPRISES / len(self.labels))


def error_of_total(terms: NDArray, total: int) -> float:
    """Of a sum over `total` observations, from these terms of it. It takes in the error of using a subset."""
    with np.errstate(invalid="ignore"):
        return total * float(terms.std()) / math.sqrt(len(terms))


def efficiency_of(draws: Draws) -> float:
    """The mean effective share of the draws."""
    if draws.chains == 1 or not draws.values.size:
        return 1.0
    count, step = draws.chains * draws.length, 1 + draws.values.shape[2] // 1000
    sizes = effective_size(draws.values[:, :, ::step].transpose(2, 0, 1))
    return float(np.nan_to_num(sizes, nan=count).mean() / count)


def leave_one_out(likelihood: Likelihood, draws: Draws, refit: Refit, most_refits: int, insist: bool) -> Loo:
    """Unless asked to `insist`, it spends no refits on a total that so few cannot mend."""
    names = unknown_names(likelihood.translation.program)
    if not names:
        raise ModelError("the model has no unknowns, so leaving an observation out changes nothing")
    if len(likelihood.observations) < 2:
        raise declined("the likelihood has a single observation", likelihood.sites[0].part.statement.span)
    scores = _Summed(likelihood) if _latent_class_site(likelihood) else _Scores(likelihood)
    values, generator = values_of(draws, names), random_stream(likelihood.seed, STREAM)
    chosen = scores.affordable(draw_count(values))
    kept = likelihood.thinned(values, max(FEWEST_DRAWS, MOST_TERMS // len(chosen)))
    efficiency = efficiency_of(draws)
    if draw_count(kept) < draw_count(values):
        efficiency = min(1.0, efficiency * draw_count(values) / draw_count(kept))
    loo = _by_importance(scores, kept, chosen, efficiency, generator)
    rows = _worth_refitting(loo, most_refits, insist)
    for row, again in zip(rows, refit([likelihood.without(chosen[row]) for row in rows]), strict=True):
        if again is not None:
            others, one = values_of(again, names), chosen[row : row + 1]
            within = scores.log_likelihoods(kept, one).T
            loo.pointwise[row] = _refitted_score(scores.log_likelihoods(others, one)[:, 0], within)
            loo.pit[row], loo.refitted[row] = scores.ranks(others, one, generator).mean(), True
    return loo


def _refitted_score(without: NDArray, within: NDArray) -> float:
    """From an observation's log likelihoods in the fits without it and with it.

    It is the ratio of their evidences. The mean of the first alone would rest on a few draws, for an outlier.
    """
    value, variance, _ = optimal_bridge(without, within)
    return value if math.isfinite(variance) else float(log_sum(without)) - math.log(len(without))


def _by_importance(
    scores: "_Scores", values: Values, chosen: Indices, efficiency: float, generator: np.random.Generator
) -> Loo:
    likelihood, count = scores.likelihood, draw_count(values)
    figures = np.empty((4, len(chosen)))
    # Each window takes a pass over all of the data.
    for window in _windows(len(chosen), max(WINDOW_NUMBERS // count, likelihood.size // MOST_WINDOWS)):
        terms, ranks = scores.log_likelihoods(values, chosen[window]), scores.ranks(values, chosen[window], generator)
        for block in _windows(terms.shape[1], BLOCK_NUMBERS // count):
            figures[:, window][:, block] = _importance(terms[:, block], ranks[:, block], efficiency)
    pointwise, in_sample, shapes, pit = figures
    if site := _moving_support_site(likelihood):
        # Draws that the observation rules out are missing from the posterior, and no weights can bring them back.
        shapes[next(array for array in likelihood.arrays if array.name == site.name).among(chosen)] = np.inf
    single = likelihood.sizes[np.searchsorted(likelihood.observations, chosen)] == 1
    return Loo(
        likelihood.labels(chosen, whole=True),
        np.where(single, likelihood.values[chosen], np.nan),
        *(pointwise, in_sample, shapes, pit),
        refitted=np.zeros(len(chosen), bool),
        threshold=reliable_shape(count),
        total=len(likelihood.observations),
    )


def _worth_refitting(loo: Loo, most: int, insist: bool) -> Indices:
    pulls = loo.in_sample - loo.pointwise
    pulling = pulls > INFLUENTIAL_PARAMETERS
    wanted = loo.unreliable | loo.influential | (pulling & (pulling.sum() <= most))
    if not insist and loo.unreliable.sum() > HOPELESS * most:
        wanted = loo.influential
    order = np.lexsort((-pulls, -loo.pareto_k, ~loo.influential))
    return order[wanted[order]][:most]


def _windows(count: int, most: int) -> Iterator[slice]:
    """They are all as wide, so that one kernel serves them; the last overlaps the one before it."""
    width = math.ceil(count / math.ceil(count / max(1, most)))
    return (slice(min(start, count - width), start + width) for start in range(0, count, width))


def _importance(terms: NDArray, ranks: NDArray, efficiency: float) -> NDArray:
    terms = np.ascontiguousarray(terms.T)
    if not np.isfinite(terms).all():
        raise ModelError("the likelihood of an observation is zero or undefined at some of the fit's draws")
    log_weights, shapes = smoothed(-terms, efficiency)
    pit = np.einsum("ij,ji->i", np.exp(log_weights), ranks).clip(0, 1)
    return np.array([log_sum(log_weights + terms), log_sum(terms) - math.log(terms.shape[1]), shapes, pit])


class _Scores:
    def __init__(self, likelihood: Likelihood):
        self.likelihood = likelihood

    def affordable(self, draws: int) -> Indices:
        observations = self.likelihood.observations
        return observations if len(observations) <= MOST_OBSERVATIONS else self.likelihood.subset(SUBSET)

    def log_likelihoods(self, values: Values, observations: Indices) -> NDArray:
        return self.likelihood.log_likelihoods(values, observations)

    def ranks(self, values: Values, observations: Indices, generator: np.random.Generator) -> NDArray:
        """Whether each new draw is below its observation, with a half for a tie. NaN where that means nothing."""
        with suppress(ModelError):
            if self.likelihood.sizes.max() == 1 and not self.likelihood.censored:
                replicates = self.likelihood.replicates(values, observations, generator)
                observed = self.likelihood.values[observations]
                return ((replicates < observed).astype(np.float32) + (replicates <= observed)) / 2
        return np.full((draw_count(values), len(observations)), np.nan, np.float32)


class _Summed(_Scores):
    """Given its own class, an observation says little of the classes that it would have had without it.

    So the classes are summed out, and its likelihood is the whole density with it over the whole density without it.
    """

    def __init__(self, likelihood: Likelihood):
        super().__init__(likelihood)
        program = all_but_one(likelihood.split, likelihood.sites, likelihood.shapes)
        data = {**likelihood.translation.data, **likelihood.tables(likelihood.owners + 1)}
        summed = marginalise(Translation(program, data))
        self.model = compile_model(given_unknowns(replace(summed.program, generated=())), summed.data, likelihood.seed)
        if site := self.model.held and _latent_class_site(likelihood):
            raise declined("they depend on discrete unknowns that cannot be summed out", site.part.statement.span)

    def affordable(self, draws: int) -> Indices:
        return self.likelihood.subset(max(LEAST_SUMMED, int(SUMMED_NANOSECONDS / draws / self.model.gradient_cost)))

    def log_likelihoods(self, values: Values, observations: Indices) -> NDArray:
        def without(slot: int) -> NDArray:
            given = {**values, LEFT_OUT.name: np.full(draw_count(values), slot)}
            return Joint([self.model]).values(positions_for(self.model, given))

        whole = without(-1)
        return np.column_stack([whole - without(observation + 1) for observation in observations])

    def ranks(self, values: Values, observations: Indices, generator: np.random.Generator) -> NDArray:
        return np.full((draw_count(values), len(observations)), np.nan, np.float32)


def _latent_class_site(likelihood: Likelihood) -> Site | None:
    places = (node.place for node in walk(likelihood.translation.program.definitions) if isinstance(node, Unknown))
    classes = {name.name for place in places if (name := root(place)) and name.type.element == "int" and name.type.rank}
    seen = ((site, site.part.sighting.arguments | site.part.sighting.value) for site in likelihood.sites)
    return next((site for site, reads in seen if reads.unknowns & classes), None)


def _moving_support_site(likelihood: Likelihood) -> Site | None:
    program = likelihood.split.program
    uncertain = computed_from(program, unknown_names(program))
    for site in likelihood.sites:
        for law in (node.law for node in walk(site.part.statement) if isinstance(node, Factor | Density)):
            ends = (law.lower, law.upper, *(law.arguments if law.family == "interval" else ()))
            if isinstance(law.family, str) and not DISTRIBUTIONS[law.family].rank:
                ends += DISTRIBUTIONS[law.family].support.bounds(law.arguments)
            if any(
                mentioned_names(end) & uncertain for end in ends if end and getattr(end, "function", "") != "length"
            ):
                return site
    return None
