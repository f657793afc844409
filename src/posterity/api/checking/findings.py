"""What a check has found, in words: its warnings and its notes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from posterity.api.checking.pointwise import likelihood_of
from posterity.api.labels import labelled
from posterity.checks.loo import Loo
from posterity.checks.simulation import Simulation
from posterity.errors import PosterityWarning
from posterity.wording import listed

if TYPE_CHECKING:
    from posterity.api.checking.check import Check

NAMED = 5
# Beyond this share of a prior or of the runs, what is lost is worth a word.
NOTABLE_SHARE = 0.02


def warnings(check: Check) -> Iterator[PosterityWarning]:
    for each in check.posterior_predictive:
        if missed := [
            name.replace("zeros", "share of zeros") for name, one in each.statistics.items() if one.surprising
        ]:
            yield PosterityWarning(
                "misfit",
                f"None of {len(each.draws):,} data sets simulated from the fit reaches the observed "
                f"{' or '.join(missed)} of {each.name}. Look for a wrong value, or try another distribution for it.",
            )
    for each in check.prior_predictive:
        # A vague prior never simulates a spread as small as the data's, and that is no conflict.
        if each.statistics["mean"].surprising:
            yield PosterityWarning(
                "prior_conflict",
                f"None of {len(each.draws):,} data sets simulated from the prior reaches the observed mean of "
                f"{each.name}. Check the units and the widths of the priors.",
            )
    if check.loo:
        yield from loo_warnings(check.loo)
    yield from _sensitivity(check)
    for refit in check.refits:
        own = (each for each in refit.fit.warnings if each.kind != "data")
        yield from (PosterityWarning(each.kind, f"With {refit.prior}: {each.message}") for each in own)
    if check.simulation:
        yield from _simulation(check.simulation)


def loo_warnings(loo: Loo) -> Iterator[PosterityWarning]:
    def described(row: int) -> str:
        value = "" if np.isnan(loo.observed[row]) else f" = {loo.observed[row]:.6g}"
        return loo.labels[row] + value + ("" if np.isnan(loo.pit[row]) else f" (LOO-PIT {loo.pit[row]:.3f})")

    order = np.argsort(loo.pointwise - loo.in_sample)
    if rows := order[loo.suspect[order]].tolist():
        names = listed(map(described, rows), NAMED)
        yield PosterityWarning(
            "influential",
            f"The fit changes much without {names}. A LOO-PIT near 0 or 1 means that the other observations do not "
            "predict it: check that value, or use a distribution with heavier tails.",
        )
    if loo.unreliable.any():
        names = listed([loo.labels[row] for row in order[loo.unreliable[order]]], NAMED)
        yield PosterityWarning(
            "unreliable_loo",
            f"Importance sampling fails for {names}, and no sound refit replaced it, so the elpd may be too high. "
            f"--refits {(loo.unreliable | loo.influential | loo.refitted).sum()} tries them all.",
        )


def _sensitivity(check: Check) -> Iterator[PosterityWarning]:
    if not (result := check.sensitivity):
        return
    advice = "See how far with --prior, and say in any write-up which priors were used."
    findings = {
        "conflict": ("prior_conflict", "The data put {} where the priors did not expect, and the priors pull back."),
        "weak data": ("weak_data", "The priors, and not the data, decide the posterior of {}."),
    }
    for diagnosis, (kind, finding) in findings.items():
        pairs = zip(result.labels, result.diagnoses, strict=True)
        if names := [labelled(label, check.fit.labels) for label, found in pairs if found == diagnosis]:
            yield PosterityWarning(kind, f"{finding.format(listed(names, NAMED))} {advice}")


def _simulation(result: Simulation) -> Iterator[PosterityWarning]:
    if result.ranks is not None and (names := list(dict.fromkeys(result.uneven + result.undercovered))):
        yield PosterityWarning(
            "miscalibrated",
            f"The truth does not lie where the refits say for {listed(names, NAMED)}, so the draws are not from this "
            "model's posterior. Look for the sampler's warnings, and for a transformed left side with no Jacobian.",
        )
    elif names := result.undercovered:
        yield PosterityWarning(
            "undercoverage",
            f"At this truth, the 95% intervals of {listed(names, NAMED)} cover it less often than that. Bayesian "
            "intervals do so on average over the prior, and less where the prior is thin or at a bound.",
        )
    if result.failed or result.troubled > NOTABLE_SHARE * result.runs:
        yield PosterityWarning(
            "not_converged",
            f"Of {result.runs + result.failed:,} simulated data sets, {result.troubled:,} gave a doubtful fit, which "
            f"is counted, and {result.failed:,} gave none. Vague priors simulate data that are hard to fit.",
        )


def notes(check: Check) -> list[str]:
    found = [f"{check.split or 'The split into prior and likelihood is unclear.'} Seed {check.seed}."]
    if check.loo or check.posterior_predictive:
        likelihood = likelihood_of(check.fit)
        if likelihood.lagged:
            found.append("Each observation is predicted from the observed values of the others that it reads.")
        if check.posterior_predictive and likelihood.censored:
            found.append("In the predictive checks, each censored value is drawn from the fit, within its limits.")
        if check.loo and likelihood.trick():
            found.append("The elpd includes any constant that the zeros or ones trick adds.")
        if sum(len(each.labels) for each in check.posterior_predictive) not in (0, len(likelihood.elements)):
            found.append(f"The predictive checks use a random part of the {len(likelihood.elements):,} values.")
    for each in check.prior_predictive[:1]:
        lost = 1 - (1 - check.prior.lost) * len(each.draws) / (len(each.draws) + each.lost)
        if lost > NOTABLE_SHARE:
            found.append(f"{lost:.0%} of the prior's draws are too extreme to simulate from, and were left out.")
    if check.simulation and check.simulation.redrawn:
        found.append(
            f"{check.simulation.redrawn:,} data sets broke a declared bound or overflowed, and were drawn again."
        )
    return found
