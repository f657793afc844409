"""The pictures of a calibration, in the analyst's units and with the standards named by row."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from posterity.api.plotting.plot import PANELS, Pictures
from posterity.report import beliefs, criticism, regression
from posterity.report.picture import Picture
from posterity.report.shapes import Shape, estimated

if TYPE_CHECKING:
    from posterity.api.calibration.result import Calibration, Sample

MOST_READINGS = 60


class CalibrationPictures(Pictures):
    first_kind = "bands"

    def __init__(self, calibration: Calibration, monitor: str | Collection[str] | None = None):
        super().__init__(calibration.fit, monitor or list(calibration.line), calibration.check)
        self.calibration, self.inputs = calibration, list(calibration.checksums)
        self.beliefs.intervals = {name: estimate.cells()[2] for name, estimate in calibration.line.items()}
        self.wants_samples = bool(calibration.samples) and not monitor

    def _bands(self) -> Any:
        return self.calibration.bands or super()._bands()

    def marks(self) -> regression.Marks:
        standards = self.calibration.standards

        def points(chosen: Any) -> dict[str, tuple[float, float, float]]:
            columns = (column[chosen] for column in (standards.rows, standards.x, standards.y, standards.residuals))
            return {f"row {row}": (x, y, residual) for row, x, y, residual in zip(*columns, strict=True)}

        readings = [
            regression.Reading(each.name, each.responses.mean(), each.result.mean, each.result.low, each.result.high)
            for each in self.calibration.samples[:MOST_READINGS]
        ]
        return regression.Marks(points(standards.suspect), points(~standards.used), readings, self.calibration.limit)

    def posterior(self) -> Picture:
        if not self.wants_samples:
            return super().posterior()
        samples = self.calibration.samples
        note = f"The first {PANELS} of {len(samples):,} samples." if len(samples) > PANELS else ""
        return beliefs.densities(list(map(self._belief, samples[:PANELS])), note)

    def _belief(self, sample: Sample) -> beliefs.Belief:
        result = sample.result
        low, high = result.prior
        uniform = Shape(lambda x: ((x >= low) & (x <= high)) / (high - low), lambda p: low + p * (high - low))
        posterior = estimated(result.draws, (result.sd / result.mcse) ** 2 if result.mcse else np.nan, smooth=True)
        assert posterior
        label = f"{self.calibration.standards.names[0]} of {sample.name}"
        hdi = (result.low, result.high)
        return beliefs.Belief(label, posterior, hdi, result.cells()[2], uniform, limit=self.calibration.limit)

    def loo(self) -> Picture:
        standards = self.calibration.standards
        loo = self.checked("loo", "leave-one-out check")
        if len(loo.labels) != standards.used.sum():
            return super().loo()
        rows = standards.rows[standards.used]
        return criticism.leave_one_out(loo, [f"row {row}" for row in rows], rows, "row")
