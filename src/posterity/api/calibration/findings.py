"""What a calibration says beside its figures: warnings about the standards and the samples, and notes."""

import math
from collections.abc import Iterator

import numpy as np

from posterity.api.calibration.concentrations import PRIOR_VARIANTS
from posterity.api.calibration.jobs import Job
from posterity.api.calibration.result import CurveEvidence, Sample, Standards
from posterity.checks.least_squares import LeastSquares
from posterity.errors import PosterityWarning
from posterity.wording import listed

MISFIT_CHANCE, REPLICATES_CHANCE = 0.01, 0.002
TURN_MARGIN = 0.05  # Of the standards' range. A curve may level off at either end.
LEAST_SLOPE = 3.0  # In standard errors.


def standard_warnings(
    job: Job, standards: Standards, squares: LeastSquares, evidence: list[CurveEvidence]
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
    if job.curve.shape == "quadratic":
        turn = np.polynomial.Polynomial.fit(job.x, job.y, 2, w=1 / squares.spreads).deriv().roots()[0]
        if job.x.min() + TURN_MARGIN * np.ptp(job.x) < turn < job.x.max() - TURN_MARGIN * np.ptp(job.x):
            yield PosterityWarning(
                "misfit",
                f"The curve turns at about {turn:.3g}, among the standards, so a response may have two concentrations. "
                "Only the one on the side of the standards' mean is given. Dilute to tell them apart.",
            )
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


def sample_warnings(
    job: Job, samples: list[Sample], unexplained: list[str], squares: LeastSquares, growth: float
) -> Iterator[PosterityWarning]:
    from scipy.special import fdtrc

    if outside := [sample.name for sample in samples if sample.extrapolated]:
        yield PosterityWarning(
            "extrapolation",
            f"The response of {listed(outside)} is outside that of the standards, {squares.y.min():.7g} to "
            f"{squares.y.max():.7g}. The result holds only if the curve does there too: dilute, or add a standard.",
        )
    noise = squares.squares / squares.freedom
    for sample in samples:
        variance, count = noise * job.spreads(np.array(sample.result.mean), growth) ** 2, len(sample.responses)
        if count > 1 and fdtrc(count - 1, squares.freedom, sample.responses.var(ddof=1) / variance) < REPLICATES_CHANCE:
            message = f"The replicates of {sample.name} differ far more than the standards do from the curve."
            yield PosterityWarning("influential", f"{message} Check that they are of one sample.")
    if unexplained:
        message = f"No concentration in the prior's range gives the response of {listed(unexplained)}"
        yield PosterityWarning("prior_conflict", f"{message}, so it has no result. Check it or --range.")


def notes_on(job: Job, standards: Standards, samples: list[Sample], seed: int) -> list[str]:
    x, y = standards.names
    notes = [
        f"Left out on request: {standards.described(index)}." for index in np.flatnonzero(~standards.used).tolist()
    ]
    notes.append(f"The concentration is the column {x}, and the response is {y}. Seed {seed}.")
    notes.append(
        f"Priors, with both columns standardised by all {len(standards.x):,} standards: "
        f"{', '.join(job.curve.priors())}."
    )
    if job.scaling["y_sd"] < 0:
        notes.append("The response falls with concentration, so its sign was changed in standardising it.")
    ranges: dict[tuple[float, float], list[str]] = {}
    for sample in samples:
        ranges.setdefault(sample.result.prior, []).append(sample.name)
    for (low, high), names in ranges.items():
        branch = ", short of the curve's turning point" * (job.curve.shape == "quadratic")
        notes.append(f"The prior of {listed(names, 3)} is uniform from {low:.6g} to {high:.6g}{branch}.")
    if remote := [sample.name for sample in samples if sample.result.sd_clipped]:
        notes.append(
            f"Remote tails would decide the sd of {listed(remote, 3)}, so it is given with the outer 0.1% moved in. "
            "Quote the interval."
        )
    if samples:
        (wide, far), (narrow, near) = PRIOR_VARIANTS.values()
        notes.append(
            f"Wider and narrower priors have {wide:g} and {narrow:g} times those scales, "
            f"and {far:g} and {near:g} times that range."
        )
    return notes
