"""`posterity.calibrate`: from a table of standards and the responses of unknown samples to their concentrations."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.api.calibration.result import Calibration, Concentration, CurveEvidence, Estimate, Sample, Standards
from posterity.api.calibration.standards import Readings, read
from posterity.api.checking.check import Check
from posterity.api.checking.refits import run_all, solved
from posterity.api.features import feature
from posterity.api.fit import Fit
from posterity.api.model import Model, stan
from posterity.api.probability import share_of
from posterity.api.problem import Problem
from posterity.api.result import announced
from posterity.api.settings import Settings, settings_from
from posterity.checks.curves import NOISES, SHAPES, Curve, LeastSquares
from posterity.checks.given import spaced, values_of
from posterity.errors import DataError, PosterityWarning, UsageError
from posterity.evidence.estimates import log_sum
from posterity.files.dataset import listed
from posterity.report.formats import check_page

# For each chain. Six standards leave heavy tails, which a run of the usual length does not measure well.
DRAWS = 10_000
# Each variant multiplies the priors' scales by the first, and the range of the unknown's prior by the second.
PRIOR_VARIANTS = {"wider priors": (5.0, 2.0), "narrower priors": (0.2, 0.6)}
SUSPECT_CHANCE, MISFIT_CHANCE, REPLICATES_CHANCE = 0.05, 0.01, 0.002
MOST_SUSPECTS = 3
# A response has a result if this share of the curves comes within so many sds of it, somewhere in the prior's range.
LEAST_REACH, REACH_SDS, REACH_DRAWS, REACH_POINTS = 0.01, 4.0, 1000, 65
EVIDENCE_ERROR = 0.01
# The standards must show a slope of at least this many standard errors.
LEAST_SLOPE = 3.0


@cache
def _model(curve: Curve, unknown: bool) -> Model:
    model = stan(curve.text(unknown))
    model.name = "calibration"
    return model


@dataclass(frozen=True, eq=False)
class _Job:
    """One fit. Every fit of a calibration has the scaling of all the standards."""

    curve: Curve
    readings: Readings
    used: NDArray[np.bool_]
    replicates: NDArray | None = None
    prior: tuple[float, float] = (0.0, 1.0)
    width: float = 1.0

    @property
    def constants(self) -> dict[str, float]:
        x, y = self.readings.x, self.readings.y
        direction = math.copysign(1, np.cov(x[self.used], y[self.used])[0, 1])
        scaling = {"x_mean": x.mean(), "x_sd": x.std(ddof=1), "y_mean": y.mean(), "y_sd": direction * y.std(ddof=1)}
        rest = {"typical": abs(x).mean(), "width": self.width, "lowest": self.prior[0], "highest": self.prior[1]}
        return {name: float((scaling | rest)[name]) for name in self.curve.constants(self.replicates is not None)}

    @property
    def problem(self) -> Problem:
        x, y, unknown = self.readings.x[self.used], self.readings.y[self.used], self.replicates
        data = {"N": len(x), "concentration": x, "response": y, **self.constants}
        data |= {} if unknown is None else {"R": len(unknown), "replicates": unknown}
        arrays = {name: np.asarray(value) for name, value in data.items()}
        return Problem(_model(self.curve, unknown is not None), arrays, checksums=self.readings.checksums)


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
    job = _Job(chosen, readings, _used(readings, leave_out))
    if fault := _unfit(job):
        raise fault
    fit = solved(job.problem, settings)
    check, squares = Check(fit), _least_squares(job, fit)
    judged = _judged(job, fit, check, squares)
    jobs = {
        name: replace(job, replicates=each, prior=_prior_range(job, each, limit, range))
        for name, each in readings.samples.items()
    }
    unexplained = {name: readings.samples[name] for name, each in jobs.items() if not _within_reach(each, fit)}
    samples, doubts = _samples({name: jobs[name] for name in jobs if name not in unexplained}, judged, limit, settings)
    evidence, evidence_doubts = _evidence(job, compare, settings)
    shown = next(iter(jobs.values()), job)
    source = chosen.text(bool(jobs), shown.constants)
    notes = _notes(job, judged, samples, settings.seed)
    result = Calibration(
        chosen, fit, check, judged, samples, evidence, limit, source, readings.checksums, settings.seed, notes
    )
    result.unexplained = unexplained
    found = [*_standard_warnings(job, judged, squares, evidence), *_sample_warnings(job, samples, squares, fit)]
    if unexplained:
        message = f"No concentration in the prior's range gives the response of {listed(list(unexplained))}"
        found.append(PosterityWarning("prior_conflict", f"{message}, so it has no result. Check it or --range."))
    result.warnings = [*readings.warnings, *fit.warnings, *found, *doubts, *evidence_doubts]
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
        raise UsageError(
            f"the limit {limit:.6g} is not inside the prior's range", cause=cause, fix="widen it with --range"
        )


def _used(readings: Readings, leave_out: Any) -> NDArray[np.bool_]:
    rows = (
        []
        if leave_out is None
        else list(leave_out)
        if isinstance(leave_out, list | tuple | np.ndarray)
        else [leave_out]
    )
    for row in rows:
        if not _is_number(row) or row not in readings.rows:
            alike = [str(each) for each in readings.rows[readings.x == row]] if _is_number(row) else []
            fix = (
                f"{readings.names[0]} {row:.15g} is in row {listed(alike)}"
                if alike
                else "rows count from 1, below the header"
            )
            raise UsageError(f"there is no standard in row {f'{row:.15g}' if _is_number(row) else repr(row)}", fix=fix)
    return ~np.isin(readings.rows, rows)


def _unfit(job: _Job) -> DataError | None:
    """Why these standards cannot settle this curve."""
    x, y, terms = job.readings.x[job.used], job.readings.y[job.used], job.curve.terms
    if len(x) <= terms or len(np.unique(x)) < terms:
        cause = f"there are {len(x)}, at {len(np.unique(x))} concentrations"
        return DataError(
            f"a {job.curve.shape} needs at least {terms + 1} standards at {terms} concentrations", cause=cause
        )
    if LeastSquares(x, y, terms, np.ones(len(x))).squares <= 1e-20 * len(y) * y.var() or not np.ptp(y):
        return DataError(
            f"the standards lie exactly on a {job.curve.shape}, so they say nothing of the noise",
            fix="give the measured responses, with all their digits",
        )
    return None


def _spreads(job: _Job, fit: Fit, x: NDArray) -> NDArray:
    growth = fit.figures["growth"]["mean"] if "growth" in fit else 0.0
    return 1 - growth + growth * abs(x) / abs(job.readings.x).mean()


def _least_squares(job: _Job, fit: Fit) -> LeastSquares:
    x = job.readings.x[job.used]
    return LeastSquares(x, job.readings.y[job.used], job.curve.terms, _spreads(job, fit, x))


def _judged(job: _Job, fit: Fit, check: Check, squares: LeastSquares) -> Standards:
    readings, loo = job.readings, check.loo
    figures = np.full((4, len(readings.x)), np.nan)
    figures[:2, job.used] = squares.outlier_chances(), squares.studentised
    if loo and len(loo.labels) == len(squares.x):
        figures[2:, job.used] = loo.pit if job.constants["y_sd"] > 0 else 1 - loo.pit, loo.pareto_k
    coefficients = [fit.figures[name]["mean"] for name in ("curvature", "slope", "intercept") if name in fit]
    residuals = readings.y - np.polyval(coefficients, readings.x)
    suspect = figures[0] < SUSPECT_CHANCE
    return Standards(readings.names, readings.rows, readings.x, readings.y, job.used, suspect, residuals, *figures[1:])


def _rough_concentration(job: _Job, replicates: NDArray) -> float:
    x, y = job.readings.x[job.used], job.readings.y[job.used]
    return float(x.mean() + (replicates.mean() - y.mean()) * x.std() / y.std() * np.sign(job.constants["y_sd"]))


def _prior_range(job: _Job, replicates: NDArray, limit: float | None, given: Any) -> tuple[float, float]:
    """From zero to twice the top standard, or twice as far as the limit or the sample if either is beyond that."""
    if given is not None:
        return float(given[0]), float(given[1])
    x = job.readings.x
    reached = [x.min(), x.max(), _rough_concentration(job, replicates), *([] if limit is None else [limit])]
    if x.min() >= 0:
        return 0.0, float(f"{2 * max(reached):.3g}")
    span = max(reached) - min(reached)
    return min(reached) - span, max(reached) + span


def _within_reach(job: _Job, fit: Fit) -> bool:
    """A response that the curve cannot give would be put down to a huge noise, and so to any concentration at all."""
    assert job.replicates is not None
    draws, grid = spaced(values_of(fit.draws), REACH_DRAWS), np.linspace(*job.prior, REACH_POINTS)[:, None]
    means = draws["intercept"] + draws["slope"] * grid + draws.get("curvature", 0) * grid**2
    margins, response = REACH_SDS * draws["noise"] * _spreads(job, fit, grid), job.replicates.mean()
    reached = ((means - margins).min(axis=0) <= response) & (response <= (means + margins).max(axis=0))
    return bool(reached.mean() >= LEAST_REACH)


def _variants(job: _Job, standards: Standards) -> Iterator[tuple[str, _Job]]:
    yield "", job
    for index in np.argsort(-np.nan_to_num(abs(standards.studentised)))[:MOST_SUSPECTS]:
        without = replace(job, used=job.used & (standards.rows != standards.rows[index]))
        if standards.suspect[index] and not _unfit(without):
            yield f"without row {standards.rows[index]}", without
    if not job.used.all():
        yield "with every standard", replace(job, used=np.ones_like(job.used))
    low, high = job.prior
    centre = 0.0 if low == 0 else job.constants["x_mean"]
    for name, (width, reach) in PRIOR_VARIANTS.items():
        ends = (
            centre + reach * (low - centre),
            max(centre + reach * (high - centre), job.constants["x_mean"] * (1 + 1e-3)),
        )
        yield name, replace(job, width=width, prior=ends)


def _fit_sample(task: tuple[tuple[Any, _Job, float | None], Settings]) -> tuple[Concentration, list[PosterityWarning]]:
    (_, job, limit), settings = task
    fit = solved(job.problem, replace(settings, monitor=("unknown",)))
    draws, chance, error = fit["unknown"], None, None
    if limit is not None:
        share, spread = share_of(draws > limit)
        half = 0.5 / draws.size
        chance, error = float(np.clip(share, half, 1 - half)), max(float(spread), half)
    more = {"probability": chance, "probability_error": error, "prior": job.prior, "draws": draws.ravel().copy()}
    return Concentration(**vars(Estimate.of(fit, "unknown")), **more), fit.warnings  # type: ignore[arg-type]


def _samples(
    jobs: dict[str, _Job], standards: Standards, limit: float | None, settings: Settings
) -> tuple[list[Sample], list[PosterityWarning]]:
    """Each is fitted with the standards and with no other sample, so its result does not depend on the batch."""
    tasks = [((name, kind), each, limit) for name, job in jobs.items() for kind, each in _variants(job, standards)]
    done: dict[tuple[str, str], tuple[Concentration, list[PosterityWarning]]] = {}
    for task, outcome in run_all(_fit_sample, tasks, settings):
        done[task[0]] = outcome
        if settings.progress:
            settings.progress("samples", len(done), len(tasks))
    results: dict[str, dict[str, Concentration]] = {name: {} for name in jobs}
    warnings = []
    for (name, kind), _, _ in tasks:
        results[name][kind], own = done[name, kind]
        warnings += [
            PosterityWarning(each.kind, f"For {name}{', ' * bool(kind)}{kind}: {each.message}") for each in own
        ]
    y, samples = standards.y[standards.used], []
    for name, job in jobs.items():
        assert job.replicates is not None
        outside = not y.min() <= job.replicates.mean() <= y.max()
        samples.append(Sample(name, job.replicates, outside, results[name].pop(""), results[name]))
    return samples, warnings


def _evidence(job: _Job, compare: bool, settings: Settings) -> tuple[list[CurveEvidence], list[PosterityWarning]]:
    rivals = [Curve(*pair) for pair in product(SHAPES, NOISES)] if compare else [Curve()]
    jobs = [each for curve in dict.fromkeys([job.curve, *rivals]) if not _unfit(each := replace(job, curve=curve))]
    found = [
        feature("evidence", "solve")(each.problem, replace(settings, draws=None), "bridge", EVIDENCE_ERROR)
        for each in jobs
    ]
    values = np.array([each.log_evidence for each in found])
    shares = np.exp(values - log_sum(values)).tolist()
    rows = list(zip(jobs, found, shares, strict=True))
    doubts = [PosterityWarning(one.kind, f"For the {a.curve}: {one.message}") for a, b, _ in rows for one in b.warnings]
    return [CurveEvidence(str(a.curve), b.log_evidence, b.error, b.method, share) for a, b, share in rows], doubts


def _standard_warnings(
    job: _Job, standards: Standards, squares: LeastSquares, evidence: list[CurveEvidence]
) -> Iterator[PosterityWarning]:
    for index in np.flatnonzero(standards.suspect).tolist():
        yield PosterityWarning(
            "influential",
            f"The standard in {standards.described(index)} is suspect: it lies "
            f"{abs(standards.studentised[index]):.1f} sds from the curve through the others. It was kept. Prepare it "
            f"again, or exclude it on record with --leave-out {standards.rows[index]}.",
        )
    correlation = abs(np.corrcoef(squares.x, squares.y)[0, 1])
    if correlation * math.sqrt(len(squares.x) - 2) < LEAST_SLOPE * math.sqrt(max(0, 1 - correlation**2)):
        message = "The response hardly follows the concentration, so the prior decides the results. Check the columns."
        yield PosterityWarning("weak_data", message)
    best = max(evidence, key=lambda each: each.log_evidence)
    if best.log_evidence - evidence[0].log_evidence > math.log(10):
        factor = math.exp(min(best.log_evidence - evidence[0].log_evidence, 700))
        message = f"The standards favour the {best.name} over the {job.curve} by a Bayes factor of {factor:.3g}."
        yield PosterityWarning("misfit", f"{message} Choose it with --curve and --noise.")
    elif squares.curvature_chance() < MISFIT_CHANCE:
        advice = (
            "Try --curve quadratic, or --compare." if job.curve.shape == "line" else "Use a narrower range of them."
        )
        yield PosterityWarning("misfit", f"The standards bend away from the {job.curve.shape}. {advice}")
    elif job.curve.noise == "constant" and len(evidence) == 1 and squares.growth_chance() < MISFIT_CHANCE:
        yield PosterityWarning(
            "misfit", "The noise seems to grow with concentration. Try --noise growing, or --compare."
        )


def _sample_warnings(job: _Job, samples: list[Sample], squares: LeastSquares, fit: Fit) -> Iterator[PosterityWarning]:
    from scipy.special import fdtrc

    if outside := [sample.name for sample in samples if sample.extrapolated]:
        yield PosterityWarning(
            "extrapolation",
            f"The response of {listed(outside)} is outside that of the standards, {squares.y.min():.7g} to "
            f"{squares.y.max():.7g}. The result holds only if the curve does there too: dilute, or add a standard.",
        )
    for sample in samples:
        variance = squares.squares / squares.freedom * _spreads(job, fit, np.array(sample.result.mean)) ** 2
        count = len(sample.responses)
        if count > 1 and fdtrc(count - 1, squares.freedom, sample.responses.var(ddof=1) / variance) < REPLICATES_CHANCE:
            message = f"The replicates of {sample.name} differ far more than the standards do from the curve."
            yield PosterityWarning("influential", f"{message} Check that they are of one sample.")


def _notes(job: _Job, standards: Standards, samples: list[Sample], seed: int) -> list[str]:
    x, y = standards.names
    notes = [
        f"Left out on request: {standards.described(index)}." for index in np.flatnonzero(~standards.used).tolist()
    ]
    notes.append(f"The concentration is the column {x}, and the response is {y}. Seed {seed}.")
    notes.append(
        f"Priors, with both columns standardised by all {len(standards.x):,} standards: "
        f"{', '.join(job.curve.priors())}."
    )
    if job.constants["y_sd"] < 0:
        notes.append("The response falls with concentration, so its sign was changed in standardising it.")
    ranges: dict[tuple[float, float], list[str]] = {}
    for sample in samples:
        ranges.setdefault(sample.result.prior, []).append(sample.name)
    for (low, high), names in ranges.items():
        branch = ", short of the curve's turning point" * (job.curve.shape == "quadratic")
        notes.append(f"The prior of {listed(names, 3)} is uniform from {low:.6g} to {high:.6g}{branch}.")
    if samples:
        (wide, far), (narrow, near) = PRIOR_VARIANTS.values()
        notes.append(
            f"Wider and narrower priors have {wide:g} and {narrow:g} times those scales, "
            f"and {far:g} and {near:g} times that range."
        )
    return notes
