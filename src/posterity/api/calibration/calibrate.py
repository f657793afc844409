"""`posterity.calibrate`: from a table of standards and the responses of unknown samples to their concentrations."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.api.calibration.concentrations import Curves, read_samples
from posterity.api.calibration.curves import NOISES, SHAPES, Curve
from posterity.api.calibration.findings import notes_on, sample_warnings, standard_warnings
from posterity.api.calibration.jobs import Job, Unknown
from posterity.api.calibration.result import Calibration, CurveEvidence, Standards
from posterity.api.calibration.standards import Readings, read
from posterity.api.checking.check import Check
from posterity.api.checking.refits import solved
from posterity.api.features import feature
from posterity.api.fit import Fit
from posterity.api.result import announced
from posterity.api.settings import Settings, settings_from
from posterity.checks.least_squares import LeastSquares
from posterity.errors import PosterityWarning, UsageError
from posterity.evidence.estimates import log_sum
from posterity.report.formats import check_page
from posterity.wording import listed

# For each chain. Six standards leave heavy tails, which a run of the usual length does not measure well.
DRAWS = 10_000
SUSPECT_CHANCE = 0.05
EVIDENCE_ERROR = 0.01
MOST_CROSS_VALIDATED = 1000  # Among more standards, no one moves the curve, and the studentised residuals say it all.


def calibrate(
    standards: Any,
    unknowns: Any = None,
    *,
    limit: float | None = None,
    leave_out: int | Sequence[int] | None = None,
    curve: str = "line",
    noise: str = "constant",
    compare: bool = False,
    range: Sequence[float] | None = None,
    column: Mapping[str, str] | None = None,
    sheet: str | int | None = None,
    draws: int | None = None,
    seed: int | None = None,
    cores: int | None = None,
    progress: Any = None,
    report: str | os.PathLike | None = None,
) -> Calibration:
    """Fit a curve to the standards, test it against them, and read each unknown sample's concentration from it.

    `unknowns` is a response, a list with an entry for each sample, a mapping from names to replicates, or a table.
    `leave_out` has rows of the standards, counted from 1. `range` is that of the unknowns' uniform prior.
    """
    chosen = _checked_curve(curve, noise)
    settings = settings_from(
        {"draws": DRAWS if draws is None else draws, "seed": seed, "cores": cores, "progress": progress}
    )
    readings = read(standards, unknowns, column or {}, sheet)
    _check_limits(limit, range, readings)
    if report:
        check_page(report, readings.checksums)
    job = Job(chosen, readings, _used(readings, leave_out))
    if fault := job.fault():
        raise fault
    fit = solved(job.problem(), settings)
    check, curves = Check(fit), Curves(job, fit, settings.seed)
    growth = float(curves.growth.mean())
    squares = LeastSquares(job.x, job.y, chosen.terms, job.spreads(job.x, growth))
    judged = _judged(job, fit, check, squares)
    asked = {name: Unknown(each, _prior_range(job, each, limit, range)) for name, each in readings.samples.items()}
    explained = {name: unknown for name, unknown in asked.items() if curves.can_give(unknown)}
    samples, doubts = read_samples(curves, explained, judged, limit, settings)
    evidence, evidence_doubts = _evidence(job, compare, settings)
    source = chosen.text(bool(asked), job.constants(next(iter(asked.values()), None)))
    notes = notes_on(job, judged, samples, settings.seed)
    result = Calibration(
        chosen, fit, check, judged, samples, evidence, limit, source, readings.checksums, settings.seed, notes
    )
    result.unexplained = {name: readings.samples[name] for name in asked if name not in explained}
    result.warnings = [
        *readings.warnings,
        *fit.warnings,
        *standard_warnings(job, judged, squares, evidence),
        *sample_warnings(job, samples, list(result.unexplained), squares, growth),
        *doubts,
        *evidence_doubts,
    ]
    if report:
        result.report(report)
    return announced(result)


def _checked_curve(shape: str, noise: str) -> Curve:
    shape, noise = str(shape).lower().replace("linear", "line"), str(noise).lower()
    for name, value, known in (("curve", shape, SHAPES), ("noise", noise, NOISES)):
        if value not in known:
            raise UsageError(f"there is no {name} called {value!r}", fix=f"use {' or '.join(known)}")
    return Curve(shape, noise)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _check_limits(limit: Any, ends: Any, readings: Readings) -> None:
    if limit is not None and not _is_number(limit):
        raise UsageError(f"the limit must be a number, but is {limit!r}")
    if ends is not None:
        if np.shape(ends) != (2,) or not all(map(_is_number, ends)) or not ends[0] < ends[1]:
            raise UsageError(f"the range must be two rising numbers, as in 0,1, but is {ends!r}")
        if readings.x.size and not ends[0] < readings.x.mean() < ends[1]:
            raise UsageError(
                "the range must take in the middle of the standards", cause=f"that is {readings.x.mean():.6g}"
            )
    low, high = ends if ends is not None else (0 if (readings.x >= 0).all() else -math.inf, math.inf)
    if limit is not None and not low < limit < high:
        cause = (
            f"the prior has the concentration between {low:.6g} and {high:.6g}, which settles the question unmeasured"
        )
        raise UsageError(f"the limit {limit:.6g} is not inside the prior's range", cause=cause, fix="change --range")


def _used(readings: Readings, leave_out: Any) -> NDArray[np.bool_]:
    rows = [] if leave_out is None else np.ravel(np.array(leave_out, object)).tolist()
    for row in rows:
        if not _is_number(row):
            raise UsageError(f"there is no standard in row {row!r}", fix="give the number of a row, counted from 1")
        if row not in readings.rows:
            fix = "rows count from 1, below the header"
            if alike := [str(each) for each in readings.rows[readings.x == row]]:
                fix = f"{readings.names[0]} {row:.15g} is in row {listed(alike)}"
            raise UsageError(f"there is no standard in row {row:.15g}", fix=fix)
    return ~np.isin(readings.rows, rows)


def _judged(job: Job, fit: Fit, check: Check, squares: LeastSquares) -> Standards:
    readings, loo = job.readings, check.loo if len(job.x) <= MOST_CROSS_VALIDATED else None
    figures = np.full((4, len(readings.x)), np.nan)
    figures[:2, job.used] = squares.outlier_chances(), squares.studentised
    if loo and len(loo.labels) == len(squares.x):
        figures[2:, job.used] = loo.pit if job.scaling["y_sd"] > 0 else 1 - loo.pit, loo.pareto_k
    coefficients = [fit.figures[name]["mean"] for name in ("curvature", "slope", "intercept") if name in fit]
    residuals = readings.y - np.polyval(coefficients, readings.x)
    suspect = figures[0] < SUSPECT_CHANCE
    return Standards(readings.names, readings.rows, readings.x, readings.y, job.used, suspect, residuals, *figures[1:])


def _prior_range(job: Job, replicates: NDArray, limit: float | None, given: Any) -> tuple[float, float]:
    """From zero to twice the top standard, or twice as far as the limit or the sample if either is beyond that."""
    if given is not None:
        return float(given[0]), float(given[1])
    x, (intercept, slope) = job.readings.x, job.rough_line
    reached = [x.min(), x.max(), intercept + slope * replicates.mean(), *([] if limit is None else [limit])]
    if x.min() >= 0:
        return 0.0, float(f"{2 * max(reached):.3g}")
    span = max(reached) - min(reached)
    return min(reached) - span, max(reached) + span


def _evidence(job: Job, compare: bool, settings: Settings) -> tuple[list[CurveEvidence], list[PosterityWarning]]:
    rivals = [Curve(*pair) for pair in product(SHAPES, NOISES)] if compare else [Curve()]
    jobs = [each for curve in dict.fromkeys([job.curve, *rivals]) if not (each := replace(job, curve=curve)).fault()]
    found = [
        feature("evidence", "solve")(each.problem(), replace(settings, draws=None), "bridge", EVIDENCE_ERROR)
        for each in jobs
    ]
    values = np.array([each.log_evidence for each in found])
    shares = np.exp(values - log_sum(values)).tolist()
    rows = list(zip(jobs, found, shares, strict=True))
    doubts = [PosterityWarning(one.kind, f"For the {a.curve}: {one.message}") for a, b, _ in rows for one in b.warnings]
    return [CurveEvidence(str(a.curve), b.log_evidence, b.error, b.method, share) for a, b, share in rows], doubts
