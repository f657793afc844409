"""One fit of a calibration: which curve, which standards, and perhaps one sample's replicates."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from posterity.api.calibration.curves import Curve
from posterity.api.calibration.standards import Readings
from posterity.api.model import Model, stan
from posterity.api.problem import Problem
from posterity.checks.least_squares import LeastSquares
from posterity.errors import DataError


@cache
def _model(curve: Curve, unknown: bool) -> Model:
    model = stan(curve.text(unknown))
    model.name = "calibration"
    return model


@dataclass(frozen=True, eq=False)
class Unknown:
    """A sample's responses, and the range of its concentration's uniform prior."""

    replicates: NDArray
    prior: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Job:
    """`width` multiplies the priors' scales. Every job of a calibration has the scaling of all the standards."""

    curve: Curve
    readings: Readings
    used: NDArray[np.bool_]
    width: float = 1.0

    @cached_property
    def x(self) -> NDArray:
        return self.readings.x[self.used]

    @cached_property
    def y(self) -> NDArray:
        return self.readings.y[self.used]

    @cached_property
    def scaling(self) -> dict[str, float]:
        x, y, direction = self.readings.x, self.readings.y, math.copysign(1, np.cov(self.x, self.y)[0, 1])
        of_x = {"x_mean": x.mean(), "x_sd": x.std(ddof=1), "typical": abs(x).mean()}
        return of_x | {"y_mean": y.mean(), "y_sd": direction * y.std(ddof=1)}

    @cached_property
    def rough_line(self) -> tuple[float, float]:
        """The intercept and the slope that take a response to about its concentration."""
        slope = math.copysign(self.x.std() / self.y.std(), self.scaling["y_sd"])
        return self.x.mean() - slope * self.y.mean(), slope

    def spreads(self, x: NDArray, growth: NDArray | float) -> NDArray:
        """The noise at these concentrations, as a multiple of that at the typical one."""
        return 1 - growth + growth * abs(x) / self.scaling["typical"]

    def constants(self, unknown: Unknown | None = None) -> dict[str, float]:
        ends = dict(zip(("lowest", "highest"), unknown.prior, strict=True)) if unknown else {}
        values = self.scaling | ends | {"width": self.width}
        return {name: float(values[name]) for name in self.curve.constants(unknown is not None)}

    def problem(self, unknown: Unknown | None = None) -> Problem:
        data = {"N": len(self.x), "concentration": self.x, "response": self.y, **self.constants(unknown)}
        data |= {"R": len(unknown.replicates), "replicates": unknown.replicates} if unknown else {}
        arrays = {name: np.asarray(value) for name, value in data.items()}
        return Problem(_model(self.curve, unknown is not None), arrays, checksums=self.readings.checksums)

    def fault(self) -> DataError | None:
        """Why these standards cannot settle this curve."""
        x, y, terms, shape = self.x, self.y, self.curve.terms, self.curve.shape
        if len(x) <= terms or len(np.unique(x)) < terms:
            cause = f"there are {len(x)}, at {len(np.unique(x))} concentrations"
            return DataError(f"a {shape} needs at least {terms + 1} standards at {terms} concentrations", cause=cause)
        if LeastSquares(x, y, terms, np.ones(len(x))).squares <= 1e-20 * len(y) * y.var() or not np.ptp(y):
            fix = "give the measured responses, with all their digits"
            return DataError(f"the standards lie exactly on a {shape}, so they say nothing of the noise", fix=fix)
        return None
