"""The report's account of the computation: whether to trust it, and the sampler's figures in plain words."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from posterity.api.fit import DIRECT_METHODS, SAMPLER_NAMES, Fit
from posterity.api.plotting.plot import Pictures
from posterity.api.summary import cells
from posterity.errors import PosterityWarning
from posterity.inference.stopping import GOOD_ESS, GOOD_RHAT
from posterity.report import chains
from posterity.report.page import Aside, Block, Heading, Listing, Verdict, attempted
from posterity.report.table import Table
from posterity.wording import counted

TRACES, TRACED_DRAWS, WORST_ROWS = 6, 500, 10
FAILURES = ("divergences", "not_converged", "improper", "burn_in", "gradient", "miscalibrated")

SOLVED = {
    "exact": "The posterior has a closed form, so there is no sampler to check and no Monte Carlo error.",
    "grid": "The posterior was summed over a grid, so there is no sampler to check and no Monte Carlo error.",
}


def verdict(fit: Fit, doubts: Sequence[PosterityWarning]) -> Verdict:
    messages = [doubt.message for doubt in doubts]
    if any(doubt.kind in FAILURES for doubt in doubts):
        return Verdict("bad", "Do not rely on these figures yet.", messages)
    if doubts:
        return Verdict("doubtful", "Read this before relying on the figures.", messages)
    if fit.sampler in DIRECT_METHODS:
        return Verdict("good", "The computation can be trusted.", [SOLVED[fit.sampler]])
    rhat, ess = fit.figures.rhat, np.fmin(fit.figures.ess_bulk, fit.figures.ess_tail)
    facts = []
    if np.isfinite(rhat).any():
        agree = "The chains agree" if fit.draws.chains > 1 else "The halves of the one chain agree"
        facts.append(f"{agree} (R-hat at most {np.nanmax(rhat):.3f}).")
    if np.isfinite(ess).any():
        facts.append(f"Each quantity has at least {np.nanmin(ess):,.0f} effective draws.")
    if "diverging" in fit.statistics:
        count = np.count_nonzero(fit.statistics["diverging"])
        facts.append(f"Too few draws diverged to matter ({count})." if count else "No draw diverged.")
    return Verdict("good", "The computation passed its checks.", [" ".join(facts)])


def sampler_part(pictures: Pictures) -> Iterable[Block]:
    fit = pictures.fit
    if fit.sampler in DIRECT_METHODS:
        yield SOLVED[fit.sampler]
        return
    count, length, warmup = fit.draws.chains, fit.draws.length, fit.details.get("warmup")
    run = f"{counted(count, 'chain')} of {counted(length, 'draw')}"
    if warmup:
        run += f", after {warmup:,} of warm-up"
    notes = [note for note in fit.notes if not note.startswith("With the prior") and " = " not in note[:40]]
    yield " ".join([f"{SAMPLER_NAMES.get(fit.sampler, fit.sampler)}: {run}.", *notes])
    yield Listing(["", ""], list(_checks(pictures)))
    worst = _worst_first(pictures)
    if not worst:
        return
    usual = pictures.chosen(TRACES, TRACES)[0]
    bad = [label for label in worst[:3] if _badness(pictures.summary[label]) > 1]
    traced = list(dict.fromkeys([*bad, *usual]))[:TRACES]
    yield chains.traces(pictures.draws_of(traced), pictures.diverging, TRACED_DRAWS)
    yield Aside(
        "A trace shows each chain's draws in order. Good chains overlap in one level, fuzzy band. A drift, a flat "
        "stretch or a chain apart from the others means that the sampler has not explored the posterior."
    )
    summary, many = pictures.summary, len(worst) > WORST_ROWS
    labels = worst[:WORST_ROWS] if many else [label for label in summary if label in worst]
    rows = [[summary.labelled(label), *cells(summary[label])[4:]] for label in labels]
    yield Table([f"the worst {WORST_ROWS}" * many, "error of the mean", "bulk ESS", "tail ESS", "R-hat"], rows)
    if any(warning.kind == "divergences" for warning in fit.warnings):
        yield Heading("Where the draws diverged")
        labels = list(dict.fromkeys([*bad, *usual]))[:3]
        yield from [chains.pairs(pictures.draws_of(labels), pictures.diverging)] if len(labels) > 1 else []
    if "walk_proposals" in fit.groups:
        yield Heading("The Metropolis walk")
        yield from attempted(lambda: [pictures.walk()])


def _badness(figures: dict[str, float]) -> float:
    """Above 1 where a figure fails."""
    ess = np.fmin(figures["ess_bulk"], figures["ess_tail"])
    return float(np.nan_to_num(np.fmax((figures["rhat"] - 1) / (GOOD_RHAT - 1), GOOD_ESS / max(ess, 1))))


def _worst_first(pictures: Pictures) -> list[str]:
    labels = [label for elements in pictures.variables.values() for label in elements]
    return sorted(labels, key=lambda label: -_badness(pictures.summary[label]))


def _checks(pictures: Pictures) -> Iterable[list[str]]:
    fit, name = pictures.fit, pictures.summary.labelled
    figures = fit.figures

    def row(check: str, passed: bool, found: str, meaning: str) -> list[str]:
        return [f"{'✓' if passed else '✗'}\N{NO-BREAK SPACE}{check}", f"{found}\n{meaning}"]

    if not np.isnan(figures.rhat).all():
        at = np.nanargmax(figures.rhat)
        yield row(
            "R-hat",
            figures.rhat[at] <= GOOD_RHAT,
            f"The highest is {figures.rhat[at]:.3f}, for {name(figures.labels[at])}. It should be below {GOOD_RHAT}.",
            "It compares the chains, and their halves, with each other, and is 1 when all of them agree.",
        )
    if not np.isnan(ess := np.fmin(figures.ess_bulk, figures.ess_tail)).all():
        at = np.nanargmin(ess)
        yield row(
            "Effective sample size (ESS)",
            ess[at] >= GOOD_ESS,
            f"The lowest is {ess[at]:,.0f}, for {name(figures.labels[at])}. It should be above {GOOD_ESS}.",
            "It is how many independent draws the chains are worth: in the bulk for a mean, in the tails for an HDI.",
        )
    if (diverging := pictures.diverging) is not None:
        yield row(
            "Divergences",
            not diverging.any() or all(warning.kind not in FAILURES for warning in fit.warnings),
            f"{diverging.sum():,} of the {diverging.size:,} draws diverged. There should be next to none.",
            "They are steps on which the sampler lost its way. Many of them mark a region that it could not enter.",
        )
