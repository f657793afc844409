"""The parts of a check as tables and as JSON."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from posterity.api.labels import labelled
from posterity.api.summary import cells
from posterity.checks.loo import Loo
from posterity.checks.predictive import Predictive
from posterity.checks.sensitivity import THRESHOLD, Sensitivity
from posterity.checks.simulation import LEVELS, LOG_LIKELIHOOD, Simulation
from posterity.report.digits import NO_FIGURE, rounded, with_error
from posterity.report.table import Table

if TYPE_CHECKING:
    from posterity.api.checking.check import Check, Refit

Blocks = list[Table | str]

TITLES = {
    "posterior_predictive": "Posterior predictive check",
    "prior_predictive": "Prior predictive check",
    "loo": "Leave-one-out",
    "sensitivity": "Sensitivity to the priors",
}
# A long table of checks shows only this many of its most notable rows.
NOTABLE_ROWS = 10


def blocks_of(check: Check, part: str, most: int | None) -> Blocks:
    result = getattr(check, part)
    if not result:
        return [f"{TITLES[part]}: not made, as {check.declined[part]}."] if part in check.declined else []
    if part.endswith("predictive"):
        return _predictive(result, TITLES[part])
    tables: dict[str, Any] = {"loo": _loo, "sensitivity": _sensitivity, "refits": _refits, "simulation": _simulation}
    return tables[part](check, result, most)


def json_of(check: Check, part: str) -> Any:
    if not (result := getattr(check, part)):
        return None
    if part.endswith("predictive"):
        return {each.name: _predictive_json(each) for each in result}
    if part == "refits":
        return [
            {"prior": each.prior, "variables": each.fit.figures.as_dict(), "warnings": each.fit.warnings}
            for each in result
        ]
    return {"loo": _loo_json, "sensitivity": _sensitivity_json, "simulation": _simulation_json}[part](result)  # type: ignore[operator]


def fixed(value: float, places: int) -> str:
    return NO_FIGURE if math.isnan(value) else f"{round(value, places) or 0.0:.{places}f}"


def _by_label(labels: list[str], **columns: Any) -> dict[str, dict[str, Any]]:
    rows = zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True)
    return {label: dict(zip(columns, row, strict=True)) for label, row in zip(labels, rows, strict=True)}


def _notable(scores: NDArray, most: int | None) -> tuple[list[int], str]:
    """The rows to show, in their own order, and a sentence about any others."""
    if most is None or len(scores) <= most:
        return list(range(len(scores))), ""
    rows = np.sort(np.argsort(-np.nan_to_num(scores, nan=-np.inf), kind="stable")[:NOTABLE_ROWS]).tolist()
    return rows, f" These are the {len(rows)} most notable of {len(scores):,}; --all shows every one."


def _predictive(checks: list[Predictive], title: str) -> Blocks:
    rows, facts = [], []
    for each in checks:
        for name, statistic in each.statistics.items():
            low, high = np.quantile(statistic.draws, (0.025, 0.975), method="closest_observation")
            label = each.name if len(each.labels) == 1 else f"{'share of ' * (name == 'zeros')}{name} of {each.name}"
            observed, least, most = _alike([statistic.observed, low, high], np.ptp(each.observed))
            figures = [observed, f"{least} to {most}", fixed(statistic.probability, 3)]
            rows.append([label, *figures, "never reached" * statistic.surprising])
        facts.append(f"{each.inside:,} of {len(each.labels):,} values of {each.name}")
    heading = f"{title}: {' and '.join(facts)} lie within the central 95% of what the model simulates for them."
    return [heading, Table(["", "observed", "simulated, 95%", "P(larger)", ""], rows)]


def _alike(values: list[float], spread: float) -> list[str]:
    """An observed value and an interval, to the digits that tell them apart. A vague prior's ends need only a few."""
    if all(value % 1 == 0 and abs(value) < 1e6 for value in values):
        return [f"{value:.0f}" for value in values]
    step = min(values[2] - values[1], spread or math.inf) / 50
    return [rounded(value, max(step, abs(value - values[0]) / 100)) for value in values]


def _predictive_json(check: Predictive) -> dict[str, Any]:
    statistics = {
        name: {"observed": each.observed, "probability": each.probability, "surprising": each.surprising}
        for name, each in check.statistics.items()
    }
    points = _by_label(check.labels, observed=check.observed, mean=check.mean, low=check.low, high=check.high)
    return {"draws": len(check.draws), "inside": check.inside, "statistics": statistics, "points": points}


def _loo(check: Check, loo: Loo, most: int | None) -> Blocks:
    flags = {"influential": loo.influential, "refitted": loo.refitted, "unreliable": loo.unreliable}
    shown, rest = _notable(loo.in_sample - loo.pointwise + 1e6 * (loo.unreliable | loo.influential), most)
    rows = [
        [
            *(loo.labels[row], rounded(loo.observed[row]), fixed(loo.pointwise[row], 2), fixed(loo.pit[row], 3)),
            fixed(loo.pareto_k[row], 2) if math.isfinite(loo.pareto_k[row]) else NO_FIGURE,
            ", ".join(name for name, flag in flags.items() if flag[row]),
        ]
        for row in shown
    ]
    subset = f", from a random {len(loo.labels):,} of them" if loo.total > len(loo.labels) else ""
    heading = (
        f"Leave-one-out: elpd {loo.elpd:.1f} ± {loo.error:.1f} over {loo.total:,} observations{subset}, with "
        f"{loo.effective_parameters:.1f} effective parameters.{rest}"
    )
    return [heading, Table(["", "observed", "elpd", "LOO-PIT", "Pareto k", ""], rows)]


def _loo_json(loo: Loo) -> dict[str, Any]:
    flags = {"refitted": loo.refitted, "influential": loo.influential, "unreliable": loo.unreliable}
    points = _by_label(
        loo.labels, observed=loo.observed, elpd=loo.pointwise, pit=loo.pit, pareto_k=loo.pareto_k, **flags
    )
    totals = {"elpd": loo.elpd, "error": loo.error, "effective_parameters": loo.effective_parameters}
    return totals | {"observations": loo.total, "threshold": loo.threshold, "points": points}


def _sensitivity(check: Check, result: Sensitivity, most: int | None) -> Blocks:
    (shown, rest), diagnoses = _notable(result.prior, most), result.diagnoses
    rows = [
        [
            labelled(result.labels[row], check.fit.labels),
            fixed(result.prior[row], 3),
            fixed(result.likelihood[row], 3),
            diagnoses[row],
        ]
        for row in shown
    ]
    heading = f"Sensitivity to the priors, by power scaling: a posterior is sensitive from {THRESHOLD} on.{rest}"
    return [heading, Table(["", "prior", "likelihood", ""], rows)]


def _sensitivity_json(result: Sensitivity) -> dict[str, Any]:
    diagnoses = [each or None for each in result.diagnoses]
    variables = _by_label(result.labels, prior=result.prior, likelihood=result.likelihood, diagnosis=diagnoses)
    return {"threshold": THRESHOLD, "scaled_lines": result.lines, "variables": variables}


def _refits(check: Check, refits: list[Refit], most: int | None) -> Blocks:
    before = check.fit.figures
    blocks: Blocks = []
    for refit in refits:
        after, wanted = refit.fit.figures, check.settings.monitor
        labels = [each for each in after.labels if wanted or each.partition("[")[0] in check.fit.parameters]
        shifts = np.array(
            [(after[each]["mean"] - before[each]["mean"]) / (before[each]["sd"] or np.nan) for each in labels]
        )
        shown, rest = _notable(abs(shifts), most)
        rows = []
        for row in shown:
            old, new = cells(before[labels[row]]), cells(after[labels[row]])
            figures = [old[0], new[0], fixed(shifts[row], 2), f"{old[2]} to {old[3]}", f"{new[2]} to {new[3]}"]
            rows.append([labelled(labels[row], check.fit.labels), *figures])
        header = ["", "mean", "new mean", "shift in sds", "95% HDI", "new 95% HDI"]
        blocks += [f"Refitted with {refit.prior}.{rest}", Table(header, rows)]
    return blocks


def _simulation(check: Check, result: Simulation, most: int | None) -> Blocks:
    chances, coverage, bias, errors = result.all_rank_probabilities, result.coverage, result.bias, result.bias_error
    drawn = result.ranks is not None
    shown, rest = _notable(-chances[:-1] if drawn else -coverage[LEVELS[-1]], most)
    rows = [
        [
            labelled(result.labels[row], check.fit.labels),
            *(fixed(coverage[level][row], 3) for level in LEVELS),
            with_error(bias[row], errors[row]),
            _chance(chances[row]),
        ]
        for row in shown
    ]
    rows += [[LOG_LIKELIHOOD, *[NO_FIGURE] * (len(LEVELS) + 1), _chance(chances[-1])]] * drawn
    header = ["", *(f"in {level:.0%} HDI" for level in LEVELS), "bias of the mean", "P(ranks so uneven)"]
    truth = "drawn from the prior" if drawn else "fixed"
    spread = " and ".join(f"{result.coverage_error(level):.3f}" for level in LEVELS)
    heading = f"Simulation: {result.runs:,} refits, with the truth {truth}. The shares have errors of {spread}.{rest}"
    return [heading, Table(header[: None if drawn else -1], [row[: None if drawn else -1] for row in rows])]


def _chance(value: float) -> str:
    return "< 0.001" if value < 0.001 else fixed(value, 3)


def _simulation_json(result: Simulation) -> dict[str, Any]:
    chances = result.all_rank_probabilities
    coverage = {f"coverage_{level * 100:.0f}": shares for level, shares in result.coverage.items()}
    figures = {"bias": result.bias, "bias_error": result.bias_error, "rank_probability": chances[:-1]}
    counts = {name: getattr(result, name) for name in ("runs", "troubled", "failed", "redrawn")}
    return counts | {
        "truth": "fixed" if result.ranks is None else "prior",
        "variables": _by_label(result.labels, **coverage, **figures),
        "log_likelihood_rank_probability": chances[-1],
    }
