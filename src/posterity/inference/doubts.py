"""Warnings that draws give cause for, whatever made them."""

from dataclasses import replace

import numpy as np

from posterity.errors import PosterityWarning
from posterity.inference.convergence import LEAST_DRAWS
from posterity.inference.draws import Draws, reported_columns
from posterity.inference.stopping import GOOD_ESS, GOOD_RHAT
from posterity.inference.summary import Summary
from posterity.wording import FEW, listed

LABEL_RHAT = 1.1


def unknown_columns(draws: Draws) -> np.ndarray:
    return reported_columns(draws.outputs, [output.name for output in draws.outputs if output.unknown])


def convergence_doubts(draws: Draws, summary: Summary, until_ess: int | None = None) -> list[PosterityWarning]:
    """Divergences, and chains that have not mixed."""
    summary, switching = apart_from_switching(draws, summary)
    doubts = [_divergences(draws), switching, _poor_mixing(draws, summary, until_ess)]
    return [doubt for doubt in doubts if doubt]


def _switched_variables(draws: Draws, summary: Summary) -> list[str]:
    """Unknowns on which the chains disagree only in the order of the elements."""
    suspects = {summary.labels[row].partition("[")[0] for row in np.flatnonzero(summary.rhat > LABEL_RHAT)}
    switched = []
    for output in draws.outputs:
        if output.name in suspects and output.unknown and output.shape and not output.integer:
            values = draws[output.name]
            means, spread = values.mean(axis=1), np.sqrt(values.var(axis=1).mean(axis=0))
            gaps = [np.ptp(np.sort(means, axis=axis), axis=0).max() for axis in range(1, means.ndim)]
            disagreement = np.ptp(means, axis=0)
            if (disagreement > 2 * spread).any() and min(gaps) < min(0.1 * disagreement.max(), 0.5 * spread.max()):
                switched.append(output.name)
    return switched


def apart_from_switching(draws: Draws, summary: Summary) -> tuple[Summary, PosterityWarning | None]:
    """If the chains differ by their labels, say so and blank the figures that no number of draws would mend."""
    if not (switched := _switched_variables(draws, summary)):
        return summary, None
    mixed_up = summary.rhat > LABEL_RHAT
    affected = listed([summary.labels[row] for row in np.flatnonzero(mixed_up)], FEW)
    rhat, bulk, tail = np.where(mixed_up, np.nan, [summary.rhat, summary.ess_bulk, summary.ess_tail])
    return replace(summary, rhat=rhat, ess_bulk=bulk, ess_tail=tail), PosterityWarning(
        "multimodal",
        f"Label switching: the chains found the same values of {listed(switched, FEW)} in different orders, so the "
        f"figures for {affected} mix the components. To fix the order, declare a variable as ordered.",
    )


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
    return f", mostly where {listed(found, FEW)}" if found else ""


def _poor_mixing(draws: Draws, summary: Summary, until_ess: int | None) -> PosterityWarning | None:
    if draws.length < LEAST_DRAWS:
        return PosterityWarning("not_converged", "There are too few draws to tell whether the chains mixed. Make more.")
    ess = np.fmin(summary.ess_bulk, summary.ess_tail)
    wanted = until_ess or GOOD_ESS
    disagreeing, scarce = np.flatnonzero(summary.rhat > GOOD_RHAT), np.flatnonzero(ess < wanted)
    faults = []
    if len(disagreeing):
        worst = disagreeing[np.argsort(-summary.rhat[disagreeing], kind="stable")]
        names = listed([summary.labels[row] for row in worst], FEW)
        faults.append(f"the chains disagree on {names} (R-hat up to {summary.rhat[worst[0]]:.3f}, above {GOOD_RHAT})")
    if len(scarce):
        worst = scarce[np.argsort(ess[scarce], kind="stable")]
        names = listed([summary.labels[row] for row in worst], FEW)
        faults.append(f"there are few effective draws of {names} (down to {int(ess[worst[0]]):,}, below {wanted:,})")
    if not faults:
        return None
    if draws.length >= 1000 and (summary.rhat > 1.1).any():
        advice = "Do not use these results. Look for parameters that the data cannot tell apart, and for vague priors."
    else:
        advice = "Make more draws before relying on these figures."
    sentence = ", and ".join(faults)
    return PosterityWarning("not_converged", f"{sentence[0].upper()}{sentence[1:]}. {advice}")
