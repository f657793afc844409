"""The concentrations of unknown samples, each with the standards and with no other sample.

One fit of the standards serves a whole batch. Each of its curves turns a sample's response, with noise added, into a
concentration, and importance weights make those the posterior. A sample with uneven weights gets its own fit.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.api.calibration.jobs import Job, Unknown
from posterity.api.calibration.result import Concentration, Sample, Standards
from posterity.api.checking.refits import run_all, solved
from posterity.api.fit import Fit
from posterity.api.settings import Settings
from posterity.errors import PosterityWarning
from posterity.inference.classic.marginals import smooth_hdi
from posterity.inference.sampler import random_stream

# Each variant multiplies the priors' scales by the first, and the range of the unknown's prior by the second.
PRIOR_VARIANTS = {"wider priors": (5.0, 2.0), "narrower priors": (0.2, 0.6)}
MOST_SUSPECTS = 3
# A response has a result if this share of the curves comes within so many sds of it, somewhere in the prior's range.
LEAST_REACH, REACH_SDS, REACH_DRAWS, REACH_POINTS = 0.01, 4.0, 1000, 65
# Weights serve if they leave this share of the draws' worth, and if none is over so many times their mean.
LEAST_EFFICIENCY, HEAVIEST_WEIGHT = 0.25, 50.0
# Noise that grows can give a low response from any concentration. This share of errors spans so many factors of e.
FAR_SHARE, FAR_REACH = 0.3, 16.0
BATCHES = 100  # For Monte Carlo errors.
# Draws cannot measure an sd that tails of this mass, at each end, make so many times larger.
REMOTE_MASS, REMOTE_GAIN = 5e-4, 1.25
BINS, KEPT_QUANTILES = 8192, 2000


class Curves:
    """The draws of a fit to the standards, on the standardised scale."""

    def __init__(self, job: Job, fit: Fit, seed: int):
        self.job = job
        self.intercept, self.slope, self.curvature, self.noise, self.growth = (
            fit[name].ravel() if name in fit else np.zeros(1)
            for name in ("beta0", "beta1", "beta2", "epsilon", "growth")
        )
        generator, count = random_stream(seed, 4), len(self.slope)
        far = FAR_SHARE * (job.curve.noise == "growing")
        wide = np.sinh(generator.uniform(-FAR_REACH, FAR_REACH, count))
        self.errors = np.where(generator.random(count) < far, wide, generator.standard_normal(count))
        near = np.exp(-0.5 * self.errors**2) / np.sqrt(2 * np.pi)
        self.log_densities = np.log((1 - far) * near + far / (2 * FAR_REACH * np.hypot(1, self.errors)))
        self._reach: dict[tuple[float, float], tuple[NDArray, NDArray]] = {}  # Most samples share one range.

    def _standardised(self, values: Any, column: str) -> Any:
        return (values - self.job.scaling[f"{column}_mean"]) / self.job.scaling[f"{column}_sd"]

    def _concentrations(self, standardised: NDArray) -> NDArray:
        return self.job.scaling["x_mean"] + self.job.scaling["x_sd"] * standardised

    def can_give(self, unknown: Unknown) -> bool:
        """A response that the curve cannot give would be put down to a huge noise, and so to any concentration."""
        if unknown.prior not in self._reach:
            some, grid = (
                slice(None, None, -(-len(self.slope) // REACH_DRAWS)),
                np.linspace(*unknown.prior, REACH_POINTS),
            )
            x = self._standardised(grid[:, None], "x")
            means = self.intercept[some] + self.slope[some] * x + self.curvature[some] * x**2
            margins = REACH_SDS * self.noise[some] * self.job.spreads(grid[:, None], self.growth[some])
            self._reach[unknown.prior] = (means - margins).min(axis=0), (means + margins).max(axis=0)
        (lowest, highest), response = self._reach[unknown.prior], self._standardised(unknown.replicates.mean(), "y")
        return bool(((lowest <= response) & (response <= highest)).mean() >= LEAST_REACH)

    def _inverse(self, responses: Any) -> tuple[NDArray, NDArray]:
        """Where each curve rises through its response, and its slope there. NaN if it does not."""
        rise = responses - self.intercept
        slopes = np.sqrt(self.slope**2 + 4 * self.curvature * rise) if self.curvature.any() else self.slope
        return self._concentrations(2 * rise / (self.slope + slopes)), slopes

    def _prior_lengths(self, low: float, high: float) -> Any:
        if not self.curvature.any():
            return high - low
        turns = self._concentrations(-self.slope / (2 * self.curvature))
        return np.where(self.curvature > 0, high - np.maximum(low, turns), np.minimum(high, turns) - low)

    @np.errstate(all="ignore")
    def weighted(self, unknown: Unknown) -> tuple[NDArray, NDArray] | None:
        """The concentrations that the curves give and their weights, unless those are too uneven to be trusted."""
        responses, (low, high) = self._standardised(unknown.replicates, "y"), unknown.prior
        count, mean, growing = len(responses), responses.mean(), self.job.curve.noise == "growing"
        assumed = sds = self.noise
        if growing:
            rough = np.clip(np.nan_to_num(self._inverse(mean)[0], nan=high), low, high)
            assumed = self.noise * self.job.spreads(rough, self.growth)
        shifts = assumed * self.errors / np.sqrt(count)
        x, slopes = self._inverse(mean + shifts)
        if growing:
            sds = self.noise * self.job.spreads(x, self.growth)
        log_likelihoods = -count * (np.log(sds) + (responses.var() + shifts**2) / (2 * sds**2))
        log_ratios = log_likelihoods - self.log_densities + np.log(assumed / (slopes * self._prior_lengths(low, high)))
        inside = (low <= x) & (x <= high)
        log_ratios = np.where(inside, log_ratios, -np.inf)
        weights = np.exp(log_ratios - log_ratios.max())
        even = weights.mean() ** 2 >= LEAST_EFFICIENCY * (weights**2).mean() and HEAVIEST_WEIGHT * weights.mean() >= 1
        return (x[inside], weights[inside]) if even else None


def _mean_and_error(values: NDArray, shares: NDArray) -> tuple[float, float]:
    """The error is from batches of consecutive draws, which allows for both their weights and their correlation."""
    mean, starts = float(shares @ values), np.arange(0, len(values), -(-len(values) // BATCHES))
    return mean, float(np.linalg.norm(np.add.reduceat(shares * (values - mean), starts)))


def _sd(x: NDArray, shares: NDArray) -> float:
    return float(np.sqrt(shares @ (x - shares @ x) ** 2))


def _summary(x: NDArray, weights: NDArray, prior: tuple[float, float], limit: float | None) -> Concentration:
    shares = weights / weights.sum()
    mean, mcse = _mean_and_error(x, shares)
    # Counting into bins is several times as quick as sorting. They are fine in the middle, and widen towards the tails.
    first, middle, last = np.quantile(x[weights > weights.mean() / 2][:2000], [0.25, 0.5, 0.75])
    scale = last - first or 1.0
    t = np.arcsinh((x - middle) / scale)
    least, span = t.min(), np.ptp(t) or 1.0
    edges = np.clip(middle + scale * np.sinh(np.linspace(least, least + span, BINS + 1)), *prior)
    bins = np.minimum((t - least) * (BINS / span), BINS - 1).astype(np.intp)
    below = np.append(0, np.cumsum(np.bincount(bins, shares, BINS)))

    def quantile(probability: NDArray) -> NDArray:
        return np.interp(probability, below, edges)

    sd, inner_sd = _sd(x, shares), _sd(np.clip(x, *quantile(np.array([REMOTE_MASS, 1 - REMOTE_MASS]))), shares)
    if clipped := sd > REMOTE_GAIN * inner_sd:
        sd = inner_sd
    chance = error = None
    if limit is not None:
        (share, spread), half = _mean_and_error(1.0 * (x > limit), shares), 0.5 / len(x)
        chance, error = float(np.clip(share, half, 1 - half)), max(spread, half)
    low, high = map(float, smooth_hdi(quantile))
    draws = quantile((np.arange(KEPT_QUANTILES) + 0.5) / KEPT_QUANTILES)
    return Concentration(mean, sd, low, high, mcse, chance, error, prior, len(x), clipped, draws)


def _variants(job: Job, standards: Standards) -> Iterator[tuple[str, Job, float]]:
    """Each has a name, a job, and what it multiplies the range of the unknown's prior by."""
    yield "", job, 1.0
    for index in np.argsort(-np.nan_to_num(abs(standards.studentised)))[:MOST_SUSPECTS]:
        without = replace(job, used=job.used & (standards.rows != standards.rows[index]))
        if standards.suspect[index] and not without.fault():
            yield f"without row {standards.rows[index]}", without, 1.0
    if not job.used.all():
        yield "with every standard", replace(job, used=np.ones_like(job.used)), 1.0
    for name, (width, reach) in PRIOR_VARIANTS.items():
        yield name, replace(job, width=width), reach


def _stretched(unknown: Unknown, reach: float, job: Job) -> Unknown:
    """A narrower range that would leave out the sample, or the middle of the standards, would only force the answer."""
    (low, high), (intercept, slope), middle = unknown.prior, job.rough_line, job.scaling["x_mean"]
    centre = 0.0 if low == 0 else middle
    ends = centre + reach * (low - centre), centre + reach * (high - centre)
    rough = min(max(intercept + slope * unknown.replicates.mean(), low), high)
    holds = ends[0] <= min(rough, middle) and max(rough, middle) < ends[1]
    return replace(unknown, prior=ends) if holds and reach != 1 else unknown


def _fitted_alone(task: tuple[tuple[Any, Job, Unknown, float | None], Settings]) -> tuple[Concentration, list]:
    (_, job, unknown, limit), settings = task
    fit = solved(job.problem(unknown), replace(settings, monitor=("unknown",)))
    draws = fit["unknown"].ravel()
    return _summary(draws, np.ones(len(draws)), unknown.prior, limit), fit.warnings


def read_samples(
    curves: Curves, unknowns: dict[str, Unknown], standards: Standards, limit: float | None, settings: Settings
) -> tuple[list[Sample], list[PosterityWarning]]:
    """Each sample's result, and how it moves without a suspect standard and under other priors."""
    variants = list(_variants(curves.job, standards)) if unknowns else []
    found: dict[tuple[str, str], Concentration] = {}
    doubts: dict[tuple[str, str], list[PosterityWarning]] = {}
    hard = []

    def note(key: tuple[str, str], result: Concentration) -> None:
        found[key] = result
        if settings.progress:
            settings.progress("samples", len(found), len(unknowns) * len(variants))

    for kind, job, reach in variants:
        own = curves
        if kind:
            fit = solved(job.problem(), settings)
            own, doubts["the standards", kind] = Curves(job, fit, settings.seed), fit.warnings
        for name, given in unknowns.items():
            unknown = _stretched(given, reach, job)
            if weighted := own.weighted(unknown):
                note((name, kind), _summary(*weighted, unknown.prior, limit))
            else:
                hard.append(((name, kind), job, unknown, limit))
                doubts[name, kind] = []
    for (key, *_), (result, warnings) in run_all(_fitted_alone, hard, settings):
        doubts[key] = warnings
        note(key, result)
    y, samples = curves.job.y, []
    for name, unknown in unknowns.items():
        outside = not y.min() <= unknown.replicates.mean() <= y.max()
        others = {kind: found[name, kind] for kind, _, _ in variants[1:]}
        samples.append(Sample(name, unknown.replicates, outside, found[name, ""], others))
    return samples, [
        PosterityWarning(doubt.kind, f"For {', '.join(filter(None, key))}: {doubt.message}")
        for key in doubts
        for doubt in doubts[key]
    ]
