"""The result of a calibration, in the analyst's units."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.api.calibration.curves import Curve
from posterity.api.checking.check import Check
from posterity.api.checking.tables import fixed
from posterity.api.features import LazyMethod
from posterity.api.fit import Fit
from posterity.api.probability import probability_text
from posterity.api.result import Result, plain
from posterity.checks.prediction import Bands
from posterity.errors import PosterityWarning
from posterity.report.digits import NO_FIGURE, rounded, with_error
from posterity.report.table import Table

PARTS = ("samples", "variants", "line", "standards", "evidence")


@dataclass(frozen=True, eq=False)
class Estimate:
    """`low` and `high` are the ends of the 95% highest-density interval."""

    mean: float
    sd: float
    low: float
    high: float
    mcse: float

    @classmethod
    def of(cls, fit: Fit, name: str) -> Estimate:
        return cls(*(fit.figures[name][figure] for figure in ("mean", "sd", "hdi_low", "hdi_high", "mcse_mean")))

    def cells(self) -> list[str]:
        # The ends of an interval are several times as uncertain as the mean.
        mean, sd, low, high = (rounded(each, 5 * self.mcse) for each in (self.mean, self.sd, self.low, self.high))
        return [mean, sd, f"{low} to {high}"]

    def to_json(self) -> dict[str, Any]:
        return {"mean": self.mean, "sd": self.sd, "hdi_low": self.low, "hdi_high": self.high, "mcse_mean": self.mcse}


@dataclass(frozen=True, eq=False)
class Concentration(Estimate):
    """`probability` is that of exceeding the limit, and is never 0 or 1. `prior` is the range of the uniform prior.

    The figures come from `count` draws. Evenly spaced quantiles stand for those in `draws`, as a batch may be large.
    If `sd_clipped`, a few remote draws would have decided the sd, and it is that with the outer 0.1% moved in.
    """

    probability: float | None
    probability_error: float | None
    prior: tuple[float, float]
    count: int
    sd_clipped: bool
    draws: NDArray = field(repr=False)

    @property
    def probability_text(self) -> str:
        if self.probability is None:
            return NO_FIGURE
        return probability_text(self.probability, self.probability_error or 0, self.count)

    def to_json(self) -> dict[str, Any]:
        above = {"probability_above_limit": self.probability, "probability_error": self.probability_error}
        return super().to_json() | above | {"prior_range": self.prior, "sd_clipped": self.sd_clipped}


@dataclass(frozen=True, eq=False)
class Sample:
    name: str
    responses: NDArray
    extrapolated: bool
    result: Concentration
    variants: dict[str, Concentration]

    def to_json(self) -> dict[str, Any]:
        variants = {name: each.to_json() for name, each in self.variants.items()}
        about = {"name": self.name, "responses": self.responses, "extrapolated": self.extrapolated}
        return about | self.result.to_json() | {"variants": variants}


@dataclass(frozen=True, eq=False)
class Standards:
    """Each array has an element for each standard. One that was left out has a residual, and NaN for the rest."""

    names: tuple[str, str]
    rows: NDArray
    x: NDArray
    y: NDArray
    used: NDArray[np.bool_]
    suspect: NDArray[np.bool_]
    residuals: NDArray
    studentised: NDArray
    pit: NDArray
    pareto_k: NDArray

    def described(self, index: int) -> str:
        return f"row {self.rows[index]} ({self.names[0]} {self.x[index]:.15g}, {self.names[1]} {self.y[index]:.15g})"


@dataclass(frozen=True)
class CurveEvidence:
    name: str
    log_evidence: float
    error: float
    method: str
    probability: float


@dataclass(eq=False, repr=False)
class Calibration(Result):
    """`calibration["name"]` is a `Sample`. `source` is the Stan model, and `fit` its fit to the standards alone."""

    curve: Curve
    fit: Fit
    check: Check
    standards: Standards
    samples: list[Sample]
    evidence: list[CurveEvidence]
    limit: float | None
    source: str
    checksums: dict[str, str]
    seed: int
    notes: list[str]
    warnings: list[PosterityWarning] = field(default_factory=list)
    unexplained: dict[str, NDArray] = field(default_factory=dict)  # Samples whose responses the curve cannot give.

    report = LazyMethod("reporting.report")
    plot = LazyMethod("plotting.plot")

    def __getitem__(self, name: str) -> Sample:
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, Sample]:
        return {sample.name: sample for sample in self.samples}

    @property
    def priors(self) -> list[str]:
        return self.curve.priors()

    @cached_property
    def line(self) -> dict[str, Estimate]:
        names = (name for name in ("intercept", "slope", "curvature", "noise", "growth") if name in self.fit)
        return {name: Estimate.of(self.fit, name) for name in names}

    @cached_property
    def bands(self) -> Bands | None:
        covariate, response = self.standards.names
        return self.check.bands and replace(self.check.bands, covariate=covariate, response=response)

    @property
    def answer(self) -> str:
        x, y = self.standards.names
        if len(self.samples) != 1:
            slope, _, interval = self.line["slope"].cells()
            about = f"{len(self.samples):,} samples were read from" if self.samples else "The standards give"
            where = " at zero" * (self.curve.shape != "line")
            return f"{about} a {self.curve} for {y} against {x}, with slope {slope}{where} (95% HDI {interval})."
        (sample,) = self.samples
        mean, _, interval = sample.result.cells()
        sentence = f"The {x} of {sample.name} is estimated at {mean} (95% HDI {interval})"
        sentence += ", by extrapolation" * sample.extrapolated
        if self.limit is None:
            return f"{sentence}."
        chance = sample.result.probability_text.replace("<", "below").replace(">", "above")
        return f"{sentence}. Given the stated prior, the probability that it exceeds {self.limit:.15g} is {chance}."

    def tables(self, part: str) -> list[Table | str]:
        return getattr(self, f"_{part}")()

    def _result_table(self, header: list[str], rows: list[tuple[list[str], Concentration, str]]) -> Table:
        limited = self.limit is not None
        figures = [self.standards.names[0], "sd", "95% HDI", *[f"P(> {self.limit or 0:.15g})"] * limited, ""]
        cells = [[*names, *each.cells(), *[each.probability_text] * limited, mark] for names, each, mark in rows]
        return Table([*header, *figures], cells, left=len(header))

    def _samples(self) -> list[Table | str]:
        rows = [
            (
                [each.name, ", ".join(f"{y:.7g}" for y in each.responses[:4]) + ", ..." * (len(each.responses) > 4)],
                each.result,
                "extrapolated" * each.extrapolated,
            )
            for each in self.samples
        ]
        tables: list[Table | str] = [self._result_table(["sample", self.standards.names[1]], rows)] if rows else []
        return tables + [f"{name} has no result: the curve cannot give its response." for name in self.unexplained]

    def _variants(self) -> list[Table | str]:
        rows = [([each.name, name], result, "") for each in self.samples for name, result in each.variants.items()]
        return ["How far the results move:", self._result_table(["sample", ""], rows)] if rows else []

    def _line(self) -> list[Table | str]:
        heading = f"The {self.curve}, from {self.standards.used.sum():,} standards:"
        return [
            heading,
            Table(["", "mean", "sd", "95% HDI"], [[name, *each.cells()] for name, each in self.line.items()]),
        ]

    def _standards(self) -> list[Table | str]:
        each, error = self.standards, self.line["noise"].mean / 100
        rows = [
            [
                *(str(each.rows[at]), f"{each.x[at]:.7g}", f"{each.y[at]:.7g}", rounded(each.residuals[at], error)),
                *(fixed(each.studentised[at], 2), fixed(each.pit[at], 3), fixed(each.pareto_k[at], 2)),
                "suspect" if each.suspect[at] else "" if each.used[at] else "left out",
            ]
            for at in range(len(each.x))
        ]
        return [Table(["row", *each.names, "residual", "studentised", "LOO-PIT", "Pareto k", ""], rows)]

    def _evidence(self) -> list[Table | str]:
        if len(self.evidence) < 2:
            figures = (with_error(each.log_evidence, max(each.error, 1e-3)) for each in self.evidence)
            return [f"Log evidence of the standardised responses: {each}." for each in figures]
        rows = [
            [
                each.name,
                with_error(each.log_evidence, max(each.error, 1e-3)),
                probability_text(each.probability, 1e-3, 3000),
            ]
            for each in self.evidence
        ]
        heading = "Curves by the evidence of the standardised responses, which depends on the priors:"
        return [heading, Table(["", "log evidence", "probability"], rows)]

    def blocks(self) -> list[Table | str]:
        return [self.answer, *(block for part in PARTS for block in self.tables(part)), "\n".join(self.notes)]

    def to_json(self) -> dict[str, Any]:
        each = self.standards
        columns = {"row": each.rows, "concentration": each.x, "response": each.y, "used": each.used}
        columns |= {"suspect": each.suspect, "residual": each.residuals, "studentised": each.studentised}
        columns |= {"loo_pit": each.pit, "pareto_k": each.pareto_k}
        bands = self.bands and {"concentration": self.bands.grid} | {
            name: {"mean": band.mean, "hdi_low": band.low, "hdi_high": band.high}
            for name, band in (("mean_line", self.bands.mean), ("new_observation", self.bands.new))
        }
        return plain(
            {
                "answer": self.answer,
                "samples": [sample.to_json() for sample in self.samples],
                "unexplained": self.unexplained,
                "limit": self.limit,
                "curve": asdict(self.curve),
                "line": {name: estimate.to_json() for name, estimate in self.line.items()},
                "columns": dict(zip(("concentration", "response"), each.names, strict=True)),
                "standards": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
                "left_out": each.rows[~np.asarray(each.used)],
                "bands": bands,
                "evidence": list(map(asdict, self.evidence)),
                "priors": self.priors,
                "model": self.source,
                "seed": self.seed,
                "checksums": self.checksums,
                "warnings": self.warnings,
                "notes": self.notes,
            }
        )
