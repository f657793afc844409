"""What the report of a calibration says: the same eight parts, in the analyst's units and ready to sign."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from posterity.api.model import stan
from posterity.api.problem import Problem
from posterity.api.reporting import model_section, record_section, sampler_section
from posterity.api.reporting.contents import BANDS_EXPLAINED, CONVENTION, HDI_EXPLAINED, Contents
from posterity.errors import PosterityWarning
from posterity.report.page import Answer, Aside, Block, Code, Heading, Listing, Signatures, Verdict, attempted
from posterity.report.table import Table

if TYPE_CHECKING:
    from posterity.api.plotting.calibration import CalibrationPictures

# Warnings of these kinds are about the standards or the samples. Any other doubts the computation.
FINDINGS = ("data", "influential", "misfit", "extrapolation", "weak_data")
MOST_STANDARDS = 60


class CalibrationContents(Contents):
    def __init__(self, pictures: CalibrationPictures, evidence: bool, checked: bool):
        super().__init__(pictures, evidence, checked=False)
        self.calibration = calibration = pictures.calibration
        covariate, response = calibration.standards.names
        files = ", ".join(Path(name).name for name in calibration.checksums)
        self.title = "Calibration report"
        self.subtitle = f"A {calibration.curve}, for {response} against {covariate}{f', from {files}' * bool(files)}."

    @cached_property
    def warnings(self) -> list[PosterityWarning]:
        return list(self.calibration.warnings)

    @cached_property
    def computation_doubts(self) -> list[PosterityWarning]:
        return [warning for warning in self.warnings if warning.kind not in FINDINGS]

    def answer(self) -> Iterable[Block]:
        calibration = self.calibration
        verdicts = [sampler_section.verdict(self.fit, self.computation_doubts)]
        if findings := [warning.message for warning in self.warnings if warning.kind in FINDINGS]:
            verdicts.append(Verdict("doubtful", "The standards or the samples need a look.", findings))
        yield Answer([calibration.answer, *self._exclusions(), *self._alternatives()], verdicts)
        if len(calibration.samples) > 1:
            yield from calibration.tables("samples")
        if calibration.samples and calibration.limit is not None:
            yield Aside("A probability here is about the concentration, given the priors of part 2. It is no verdict.")

    def _exclusions(self) -> list[str]:
        standards = self.calibration.standards
        left_out = [standards.described(index) for index in np.flatnonzero(~standards.used).tolist()]
        return [f"Left out on request: {'; '.join(left_out)}."] if left_out else []

    def _alternatives(self) -> Iterable[str]:
        """A single sample's result without each suspect standard, or with those that were left out."""
        for sample in self.calibration.samples if len(self.calibration.samples) == 1 else ():
            for name, result in sample.variants.items():
                if name.startswith("with"):
                    mean, _, interval = result.cells()
                    chance = "" if result.probability is None else f", and the probability {result.probability_text}"
                    yield f"{name.capitalize()}, the estimate is {mean} ({interval}){chance}."

    def model(self) -> Iterable[Block]:
        calibration, standards = self.calibration, self.calibration.standards
        covariate, response = standards.names
        yield (
            f"Each {response} is normal about a {calibration.curve.shape} in {covariate}, with "
            f"{calibration.curve.noise} noise. An unknown sample is fitted together with the standards, so its "
            "interval carries the uncertainty of the curve and that of its own measurements."
        )
        yield Heading("Priors")
        yield "\n".join(calibration.notes)
        yield Heading("Graph")
        yield from attempted(lambda: model_section.graph(Problem(stan(calibration.source), {})))
        yield Heading("Data")
        shown = slice(MOST_STANDARDS)
        columns = standards.rows[shown], standards.x[shown], standards.y[shown], standards.used[shown]
        rows = [
            [str(row), f"{x:.15g}", f"{y:.15g}", "left out" * (not used)]
            for row, x, y, used in zip(*columns, strict=True)
        ]
        yield Table(["row", covariate, response, ""], rows, left=0)
        if len(standards.x) > MOST_STANDARDS:
            yield Aside(f"These are the first {MOST_STANDARDS} of {len(standards.x):,} standards.")
        if calibration.samples:
            rows = [[each.name, ", ".join(f"{y:.15g}" for y in each.responses)] for each in calibration.samples]
            yield Listing(["sample", response], rows)
        yield Heading("The model in Stan")
        yield Code(calibration.source, 1)

    def estimates(self) -> Iterable[Block]:
        if self.calibration.samples:
            yield from self.calibration.tables("samples")
            yield self.pictures.posterior()
        yield from self.calibration.tables("line")
        yield self.pictures.densities_of(*self.pictures.chosen(), likelihood=False)
        yield Aside(HDI_EXPLAINED)

    def regression(self) -> Iterable[Block]:
        yield self.pictures.bands()
        yield Aside(BANDS_EXPLAINED)
        yield self.pictures.residuals()

    def criticism(self) -> Iterable[Block]:
        yield Heading("Is each standard predicted by the others?")
        yield Aside(
            "The studentised residual is a standard's distance from the curve through the others, in their sds. A "
            "LOO-PIT near 0 or 1 says the same, and a Pareto k above the dashed line marks a standard that moves the "
            "curve by itself. No standard is dropped unless that is asked for."
        )
        yield from attempted(lambda: [self.pictures.loo()])
        for table in self.calibration.tables("standards"):
            assert isinstance(table, Table)
            notable = [row for row in table.rows if row[-1]]
            yield table if len(table.rows) <= MOST_STANDARDS else Table(table.header, notable) if notable else ""
        if self.calibration.samples:
            yield Heading("How much do the standards and the priors matter?")
            yield from self.calibration.tables("variants")
        else:
            yield from self.sensitivity()
        yield from self.predictive(" Here y is the standardised response.")

    def sampler(self) -> Iterable[Block]:
        if self.calibration.samples:
            yield Aside("This is the fit to the standards. Each sample's own fit had the same checks; see part 1.")
        yield from super().sampler()

    def evidence(self) -> Iterable[Block]:
        yield from self.calibration.tables("evidence")
        methods = {each.method for each in self.calibration.evidence}
        yield Aside(f"Method: {', '.join(sorted(methods)).replace('bridge', 'bridge sampling')}. {CONVENTION}")

    def record(self) -> Iterable[Block]:
        calibration, draws = self.calibration, self.fit.draws
        ranges = {sample.result.prior for sample in calibration.samples}
        settings = {
            "limit": calibration.limit,
            "leave_out": calibration.standards.rows[~calibration.standards.used].tolist(),
            "curve": calibration.curve.shape,
            "noise": calibration.curve.noise,
            "compare": len(calibration.evidence) > 2 or None,
            "range": ranges.pop() if len(ranges) == 1 else None,
            "draws": draws.length,
        }
        given = ", ".join(f"{name}={value!r}" for name, value in settings.items() if value not in (None, []))
        call = f"posterity.calibrate(standards, unknowns, {given}, seed={calibration.seed})"
        yield Code(record_section.command_line(self.fit.command, calibration.seed) if self.fit.command else call)
        yield Listing(
            ["", ""], [*record_section.versions(calibration.seed), ["settings", f"{given}, chains={draws.chains}"]]
        )
        checksums = record_section.checksums_of(self.fit.problem)
        yield record_section.inputs(
            {name: value for name, value in checksums.items() if not name.startswith("text of")}
        )
        yield from record_section.ending(self.numbers(), "With --json, the command prints them.")
        yield Signatures(["Analyst, and date", "Reviewer, and date"])

    def numbers(self, most: int | None = None) -> dict[str, Any]:
        return self.calibration.to_json()
