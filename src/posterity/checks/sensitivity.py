"""Sensitivity to the prior and to the likelihood, by power scaling (Kallioinen and others, 2024)."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.slicing import computed_from
from posterity.analysis.split import Part, Split
from posterity.checks.given import log_densities, values_of
from posterity.checks.overruled import far_better_fit
from posterity.checks.psis import smoothed
from posterity.errors import Error, ModelError
from posterity.inference.draws import Draws
from posterity.ir.nodes import Call, Data, Factor, Literal, Name, Term
from posterity.ir.traversal import mentioned_names, unknown_names, walk

POWER = 1.01
THRESHOLD = 0.05
# The chance that data from the model itself are said to conflict with a prior that counts.
FALSE_ALARM = 0.005
# In its own sds for a unit of the prior's power. With normal laws and no conflict, a mean moves by 0 ± 0.5 at most.
LARGEST_PULL = 2.0
LEAST_LEARNT = 0.25  # Of the variance. Below this share, the normal approximation would make too much of small shifts.
MOST_QUANTITIES, BLOCK, SCORES = 1000, 16, 200
PRODUCTS = ("multiply", "matmul", "multiply_or_zero", "fma")


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """How fast each posterior moves as the prior, or the likelihood, is raised to a power near 1.

    Any prior that counts moves it, so that is no conflict yet. `surprising` marks where the prior did not expect it.
    """

    labels: list[str]
    prior: NDArray
    likelihood: NDArray
    surprising: NDArray[np.bool_]
    lines: list[int]  # Of the priors that were scaled.

    @property
    def diagnoses(self) -> list[str]:
        cases = [~(self.prior >= THRESHOLD), self.likelihood < THRESHOLD, self.surprising]
        return np.select(cases, ["", "weak data", "conflict"], "prior counts").tolist()


def power_scaling(
    split: Split,
    data: Data,
    draws: Draws,
    columns: NDArray,
    seed: int,
    prior_draws: Callable[[], Draws | None],
    count_observations: Callable[[], int],
) -> Sensitivity:
    """Of these columns of the draws. Only top-level priors are scaled: the others are the model's structure."""
    split.require_clear()
    if not split.of("likelihood"):
        raise ModelError("the model explains no observations, so its priors decide everything")
    if not (priors := top_level_priors(split)):
        raise ModelError("the model states no prior to scale")
    values = values_of(draws, unknown_names(split.program))
    programs = split.rewritten(lambda part: part.statement if part in priors else ()), split.likelihood()
    totals = np.array([log_densities(program, data, values, seed) for program in programs])
    if not np.isfinite(totals).all():
        raise ModelError("the prior or the likelihood is zero or undefined at some of the fit's draws")
    columns = columns[:MOST_QUANTITIES]
    quantities = draws.values.reshape(totals.shape[1], -1)[:, columns].T
    lines = sorted({part.statement.span.line for part in priors if part.statement.span})
    labels, (to_prior, to_likelihood) = [draws.labels[column] for column in columns], sensitivities(quantities, totals)
    surprising = abs(_pulls(quantities, totals[0])) > LARGEST_PULL
    doubtful = np.flatnonzero((to_prior >= THRESHOLD) & (to_likelihood >= THRESHOLD) & ~surprising)
    if len(doubtful) and (before := prior_draws()):
        expected = {row: before[labels[row]] for row in doubtful if labels[row].partition("[")[0] in before}
        for row, prior in expected.items():
            surprising[row] = _is_unexpected(quantities[row], prior, FALSE_ALARM / len(labels))
        if not surprising.any():
            with suppress(Error):  # The likelihood alone may have no peak, or no count of observations.
                if best := far_better_fit(split, data, totals[1].mean(), count_observations(), FALSE_ALARM, seed):
                    for row, prior in expected.items():
                        surprising[row] = abs((prior < best[labels[row]]).mean() - 0.5) > (1 - FALSE_ALARM) / 2
    return Sensitivity(labels, to_prior, to_likelihood, surprising, lines)


@np.errstate(all="ignore")
def _pulls(quantities: NDArray, log_prior: NDArray) -> NDArray:
    return quantities @ (log_prior - log_prior.mean()) / len(log_prior) / quantities.std(axis=1)


def _is_unexpected(posterior: NDArray, prior: NDArray, chance: float) -> bool:
    """On the scale on which the prior is a standard normal, a posterior of variance v has a mean of 0 ± √(1 - v)."""
    prior, normal = np.sort(prior[np.isfinite(prior)]), NormalDist()
    thinned = np.quantile(posterior, (np.arange(SCORES) + 0.5) / SCORES, method="nearest")
    ranks = (np.searchsorted(prior, thinned) + np.searchsorted(prior, thinned, "right") + 1) / 2
    scores = np.array([normal.inv_cdf(rank / (len(prior) + 1)) for rank in ranks.tolist()])
    beyond_all = np.median(ranks) < 1 or np.median(ranks) > len(prior)
    spread = math.sqrt(max(1 - scores.var(), LEAST_LEARNT))
    return bool(len(prior) and (beyond_all or abs(scores.mean()) > -normal.inv_cdf(chance / 2) * spread))


@np.errstate(all="ignore")
def sensitivities(quantities: NDArray, log_components: NDArray) -> NDArray:
    """Shape (component, quantity), from shapes (quantity, draw) and (component, draw)."""
    log_ratios = np.concatenate([(power - 1) * log_components for power in (1 / POWER, POWER)])
    weights = np.exp(smoothed(log_ratios)[0])
    count = weights.shape[1]
    plain, distances = np.arange(1, count) / count, np.empty((len(weights), len(quantities)))
    for start in range(0, len(quantities), BLOCK):
        block = quantities[start : start + BLOCK]
        order = np.argsort(block, axis=1)
        gaps = np.diff(np.take_along_axis(block, order, 1), axis=1)
        for row, own in enumerate(weights):
            below = np.cumsum(own[order], axis=1)[:, :-1]
            sides = _distance(plain, below, gaps), _distance(1 - plain, 1 - below, gaps)
            distances[row, start : start + BLOCK] = np.maximum(*sides)
    return distances.reshape(2, len(log_components), -1).mean(axis=0) / math.log2(POWER)


def _distance(p: NDArray, q: NDArray, gaps: NDArray) -> NDArray:
    """The cumulative Jensen-Shannon distance between two step functions."""
    q = np.maximum(q, np.finfo(float).tiny)
    total = p + q
    divergence = p * np.log2(2 * p / total) + q * np.log2(2 * q / total)
    return np.sqrt(np.maximum(np.vecdot(divergence, gaps), 0) / np.vecdot(total, gaps))


def top_level_priors(split: Split) -> list[Part]:
    program = split.program
    unknowns = unknown_names(program)
    uncertain = computed_from(program, unknowns)

    def is_top_level(part: Part) -> bool:
        statement, seen = part.statement, part.sighting
        if isinstance(statement, Term):  # With no density in it, it may well be a Jacobian.
            laws = tuple(reading.law for reading in seen.value.densities)
            return not statement.jacobian and bool(laws) and not mentioned_names(laws) & uncertain
        return not seen.arguments.unknowns and not any(is_scaled(name, statement) for name in seen.value.unknowns)

    def is_scaled(name: str, factor: Factor) -> bool:
        """As `z` is in the non-centred `mu + tau * z`."""
        if not _is_standard(factor.law) or not any(
            isinstance(node, Name) and node.type.rank for node in walk(factor.value)
        ):
            return False
        others = uncertain - computed_from(program, [name])
        products = (node for node in walk(program) if isinstance(node, Call) and node.function in PRODUCTS)
        read = (mentioned_names(product.arguments[:2]) for product in products)
        return any(name in names and names & others for names in read)

    return [part for part in split.of("prior") if is_top_level(part)]


def _is_standard(law: Any) -> bool:
    numbers = [node.value for node in walk(law.arguments) if isinstance(node, Literal)]
    return law.family == "std_normal" or (law.family == "normal" and numbers == [0, 1])
