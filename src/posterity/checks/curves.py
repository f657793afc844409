"""Calibration curves: their Stan text, and the least-squares tests of a set of standards."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

SHAPES, NOISES = ("line", "quadratic"), ("constant", "growing")

MEANINGS = {
    "x_mean": "The mean and sd of all the standards, even of any that is left out.",
    "y_sd": "Negative if the response falls as the concentration rises.",
    "typical": "The standards' mean absolute concentration.",
    "width": "Multiplies the scales of the priors.",
    "lowest": "The range of the unknown's uniform prior.",
}


@dataclass(frozen=True)
class Curve:
    shape: str = "line"
    noise: str = "constant"

    def __str__(self) -> str:
        return f"{self.shape} with {self.noise} noise"

    @property
    def terms(self) -> int:
        return SHAPES.index(self.shape) + 2

    def constants(self, unknown: bool) -> list[str]:
        names = ["x_mean", "x_sd", "y_mean", "y_sd", *["typical"] * (self.noise == "growing"), "width"]
        return names + ["lowest", "highest"] * unknown

    def priors(self) -> list[str]:
        """In words, on the standardised scale."""
        curvature = ["curvature ~ normal(0, 0.5)"] * (self.shape == "quadratic")
        growth = ["the share of the noise that grows with concentration ~ uniform(0, 1)"] * (self.noise == "growing")
        return [
            "intercept ~ Cauchy(0, 1)",
            "slope ~ half-Cauchy(0, 5)",
            *curvature,
            "noise ~ half-normal(0, 1)",
            *growth,
        ]

    def text(self, unknown: bool, values: Mapping[str, float] | None = None) -> str:
        """With `unknown`, one sample's replicates are fitted too. The constants are data, unless `values` has them."""
        quadratic, growing = self.shape == "quadratic", self.noise == "growing"

        def law(x: str, concentration: str) -> str:
            mean = f"beta0 + beta1 * {x}" + f" + beta2 * square({x})" * quadratic
            return (
                f"normal({mean}, epsilon" + f" * (1 - growth + growth * abs({concentration}) / typical)" * growing + ")"
            )

        constants = [
            f"real {name}{f' = {float(values[name])!r}' if values else ''};"
            + (f"  // {MEANINGS[name]}" if name in MEANINGS else "")
            for name in self.constants(unknown)
        ]
        low, high = "lowest", "highest"
        if quadratic:  # Past its turning point, the curve would give a second concentration for each response.
            turn = "x_mean - x_sd * beta1 / (2 * beta2)"
            low, high = f"(beta2 > 0 ? fmax(lowest, {turn}) : lowest)", f"(beta2 < 0 ? fmin(highest, {turn}) : highest)"
        # Each line, and whether this model has it.
        blocks: dict[str, list[tuple[str, bool]]] = {
            "data": [
                *((line, True) for line in ("int<lower=1> N;", "vector[N] concentration;", "vector[N] response;")),
                *(
                    (line, unknown)
                    for line in ("int<lower=1> R;", "vector[R] replicates;  // The unknown's responses.")
                ),
                *((line, not values) for line in constants),
            ],
            "transformed data": [
                *((line, bool(values)) for line in constants),
                ("vector[N] x = (concentration - x_mean) / x_sd;", True),
                ("vector[N] y = (response - y_mean) / y_sd;", True),
                ("vector[R] y_unknown = (replicates - y_mean) / y_sd;", unknown),
            ],
            "parameters": [
                *((line, True) for line in ("real beta0;", "real<lower=0> beta1;")),
                ("real beta2;", quadratic),
                ("real<lower=0> epsilon;", True),
                ("real<lower=0, upper=1> growth;", growing),
                (f"real<lower={low}, upper={high}> unknown;", unknown),
            ],
            "model": [
                ("real x_unknown = (unknown - x_mean) / x_sd;", unknown),
                *((line, True) for line in ("beta0 ~ cauchy(0, width);", "beta1 ~ cauchy(0, 5 * width);")),
                ("beta2 ~ normal(0, 0.5 * width);", quadratic),
                ("epsilon ~ normal(0, width);", True),
                ("growth ~ uniform(0, 1);", growing),
                (f"unknown ~ uniform({low}, {high});", unknown),
                (f"y ~ {law('x', 'concentration')};", True),
                (f"y_unknown ~ {law('x_unknown', 'unknown')};", unknown),
            ],
            "generated quantities": [
                ("real curvature = y_sd * beta2 / square(x_sd);", quadratic),
                ("real slope = y_sd * beta1 / x_sd" + " - 2 * curvature * x_mean" * quadratic + ";", True),
                (
                    "real intercept = y_mean + y_sd * beta0 - slope * x_mean"
                    + " - curvature * square(x_mean)" * quadratic
                    + ";",
                    True,
                ),
                ("real noise = abs(y_sd) * epsilon;" + "  // At the typical concentration." * growing, True),
            ],
        }
        bodies = {name: "".join(f"  {line}\n" for line, has in lines if has) for name, lines in blocks.items()}
        heading = f"// A calibration {self}. The priors are on the standardised scale.\n"
        return heading + "".join(f"{name} {{\n{body}}}\n" for name, body in bodies.items())


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """A polynomial through points whose noise is proportional to `spreads`."""

    x: NDArray
    y: NDArray
    terms: int
    spreads: NDArray

    @property
    def freedom(self) -> int:
        return len(self.x) - self.terms

    def _projection(self) -> tuple[NDArray, NDArray]:
        basis = np.linalg.qr(np.vander((self.x - self.x.mean()) / self.x.std(), self.terms) / self.spreads[:, None])[0]
        scaled = (self.y - self.y.mean()) / self.spreads
        return scaled - basis @ (basis.T @ scaled), np.square(basis).sum(axis=1)

    @property
    def squares(self) -> float:
        return float(np.square(self._projection()[0]).sum())

    @property
    def residuals(self) -> NDArray:
        return self._projection()[0]

    @property
    def studentised(self) -> NDArray:
        """Each point's distance from the curve through the others, in their sds. NaN where they cannot judge it."""
        residuals, leverages = self._projection()
        if self.freedom < 2:
            return np.full(len(residuals), np.nan)
        room = np.where(leverages < 1 - 1e-9, 1 - leverages, np.nan)
        others = np.maximum(self.squares - residuals**2 / room, 1e-12 * self.squares) / (self.freedom - 1)
        return residuals / np.sqrt(others * room)

    def outlier_chances(self) -> NDArray:
        """For each point, a bound on the chance that any of these points would lie so far out."""
        return np.minimum(1, len(self.x) * _two_sided(self.studentised, self.freedom - 1))

    def curvature_chance(self) -> float:
        """That one more term would improve the fit so much."""
        if self.freedom < 2 or len(np.unique(self.x)) <= self.terms:
            return 1.0
        rest = max(LeastSquares(self.x, self.y, self.terms + 1, self.spreads).squares, 1e-12 * self.squares)
        return float(_two_sided(np.sqrt(max(0, self.squares / rest - 1) * (self.freedom - 1)), self.freedom - 1))

    def growth_chance(self) -> float:
        """That the sizes of the residuals would rise so steadily with the concentration."""
        sizes, count = abs(self.residuals), len(self.x)
        if count < 8 or not np.ptp(sizes) or not np.ptp(abs(self.x)):
            return 1.0
        r = min(np.corrcoef(abs(self.x), sizes)[0, 1], 1 - 1e-12)
        return 1.0 if r <= 0 else float(_two_sided(r * np.sqrt((count - 2) / (1 - r * r)), count - 2)) / 2


def _two_sided(t: NDArray, freedom: int) -> NDArray:
    from scipy.special import stdtr

    return 2 * stdtr(freedom, -abs(t))
