"""Warnings that draws give cause for, whatever made them."""

from collections.abc import Sequence

import numpy as np

from posterity.errors import PosterityWarning
from posterity.inference.convergence import LEAST_DRAWS
from posterity.inference.draws import Draws, reported_columns
from posterity.inference.stopping import GOOD_ESS, GOOD_RHAT
from posterity.inference.summary import Summary

MOST_NAMED = 4


def listed(labels: Sequence[str]) -> str:
    """`a`, `a and b`, or `a, b, c, d and 7 more`."""
    words = (
        list(labels) if len(labels) <= MOST_NAMED + 1 else [*labels[:MOST_NAMED], f"{len(labels) - MOST_NAMED} more"]
    )
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def unknown_columns(draws: Draws) -> np.ndarray:
    return reported_columns(draws.outputs, [output.name for output in draws.outputs if output.unknown])


def convergence_doubts(draws: Draws, summary: Summary, until_ess: int | None = None) -> list[PosterityWarning]:
    """Divergences, and chains that have not mixed."""
    doubts = [_divergences(draws), _poor_mixing(draws, summary, until_ess)]
    return [doubt for doubt in doubts if doubt]


def _divergences(draws: Draws) -> PosterityWarning | None:
    diverging = np.asarray(draws.statistics.get("diverging", False), bool)
    count = int(diverging.sum())
    if not count:
        return None
    return PosterityWarning(
        "divergences",
        f"{count:,} of {diverging.size:,} draws diverged{_where(draws, diverging)}, so the results may be biased. "
        "Declare bounds that match the priors' support, give scale parameters priors that keep them from 0, "
        "or write hierarchical terms in non-centred form.",
    )


def _where(draws: Draws, diverging: np.ndarray) -> str:
    """The unknowns whose values set the divergent draws apart."""
    places = []
    for column in unknown_columns(draws).tolist():
        values = draws.values[:, :, column]
        middle = np.median(values[diverging])
        below = (values < middle).mean() + 0.5 * (values == middle).mean()
        places.append((-abs(below - 0.5), f"{draws.labels[column]} is {'low' if below < 0.5 else 'high'}"))
    # The median of n ranks has an sd of about 0.5 / sqrt(n).
    least = max(0.2, 0.5 * np.sqrt(2 * np.log(len(places) + 2) / diverging.sum()))
    found = [words for distance, words in sorted(places)[:2] if -distance > least]
    return f", mostly where {listed(found)}" if found else ""


def _poor_mixing(draws: Draws, summary: Summary, until_ess: int | None) -> PosterityWarning | None:
    if draws.length < LEAST_DRAWS:
        return PosterityWarning("not_converged", "There are too few draws to tell whether the chains mixed. Make more.")
    ess = np.fmin(summary.ess_bulk, summary.ess_tail)
    wanted = until_ess or GOOD_ESS
    disagreeing, scarce = np.flatnonzero(summary.rhat > GOOD_RHAT), np.flatnonzero(ess < wanted)
    faults = []
    if len(disagreeing):
        worst = disagreeing[np.argsort(-summary.rhat[disagreeing], kind="stable")]
        names = listed([summary.labels[row] for row in worst])
        faults.append(f"the chains disagree on {names} (R-hat up to {summary.rhat[worst[0]]:.3f}, above {GOOD_RHAT})")
    if len(scarce):
        worst = scarce[np.argsort(ess[scarce], kind="stable")]
        names = listed([summary.labels[row] for row in worst])
        faults.append(f"there are few effective draws of {names} (down to {int(ess[worst[0]]):,}, below {wanted:,})")
    if not faults:
        return None
    if draws.length >= 1000 and (summary.rhat > 1.1).any():
        advice = "Do not use these results. Look for parameters that the data cannot tell apart, and for vague priors."
    else:
        advice = "Make more draws before relying on these figures."
    sentence = ", and ".join(faults)
    return PosterityWarning("not_converged", f"{sentence[0].upper()}{sentence[1:]}. {advice}")
