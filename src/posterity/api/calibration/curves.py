"""Calibration curves: their priors and their Stan text."""

from collections.abc import Mapping
from dataclasses import dataclass

SHAPES, NOISES = ("line", "quadratic"), ("constant", "growing")

MEANINGS = {
    "x_mean": "The mean and sd of all the standards, even of any that is left out.",
    "y_sd": "Negative if the response falls as the concentration rises.",
    "typical": "The standards' mean absolute concentration.",
    "width": "Multiplies the scales of the priors.",
    "lowest": "The range of the unknown's uniform prior.",
}

# A line that ends in `@name` is only in the models that have that feature.
TEXT = """\
// A calibration {curve}. The priors are on the standardised scale.
data {{
  int<lower=1> N;
  vector[N] concentration;
  vector[N] response;
  int<lower=1> R; @unknown
  vector[R] replicates;  // The unknown's responses. @unknown
{declared}}}
transformed data {{
{assigned}  vector[N] x = (concentration - x_mean) / x_sd;
  vector[N] y = (response - y_mean) / y_sd;
  vector[R] y_unknown = (replicates - y_mean) / y_sd; @unknown
}}
parameters {{
  real beta0;
  real<lower=0> beta1;
  real beta2; @quadratic
  real<lower=0> epsilon;
  real<lower=0, upper=1> growth; @growing
  real<lower={low}, upper={high}> unknown; @unknown
}}
model {{
  real x_unknown = (unknown - x_mean) / x_sd; @unknown
  beta0 ~ cauchy(0, width);
  beta1 ~ cauchy(0, 5 * width);
  beta2 ~ normal(0, 0.5 * width); @quadratic
  epsilon ~ normal(0, width);
  growth ~ uniform(0, 1); @growing
  unknown ~ uniform({low}, {high}); @unknown
  y ~ {of_standards};
  y_unknown ~ {of_unknown}; @unknown
}}
generated quantities {{
  real slope = y_sd * beta1 / x_sd; @line
  real intercept = y_mean + y_sd * beta0 - slope * x_mean; @line
  real curvature = y_sd * beta2 / square(x_sd); @quadratic
  real slope = y_sd * beta1 / x_sd - 2 * curvature * x_mean; @quadratic
  real intercept = y_mean + y_sd * beta0 - slope * x_mean - curvature * square(x_mean); @quadratic
  real noise = abs(y_sd) * epsilon; @constant
  real noise = abs(y_sd) * epsilon;  // At the typical concentration. @growing
}}
"""
# Past its turning point, a quadratic would give a second concentration for each response.
TURN = "x_mean - x_sd * beta1 / (2 * beta2)"
RANGES = {
    "line": ("lowest", "highest"),
    "quadratic": (f"(beta2 > 0 ? fmax(lowest, {TURN}) : lowest)", f"(beta2 < 0 ? fmin(highest, {TURN}) : highest)"),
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
        constants = "".join(_declaration(name, values) for name in self.constants(unknown))
        low, high = RANGES[self.shape]
        whole = TEXT.format(
            curve=self,
            declared="" if values else constants,
            assigned=constants if values else "",
            low=low,
            high=high,
            of_standards=self._law("x", "concentration"),
            of_unknown=self._law("x_unknown", "unknown"),
        )
        features = {"", self.shape, self.noise, "unknown" if unknown else ""}
        lines = (line.partition(" @") for line in whole.splitlines())
        return "".join(f"{line}\n" for line, _, feature in lines if feature in features)

    def _law(self, x: str, concentration: str) -> str:
        mean, sd = f"beta0 + beta1 * {x}", "epsilon"
        if self.shape == "quadratic":
            mean += f" + beta2 * square({x})"
        if self.noise == "growing":
            sd += f" * (1 - growth + growth * abs({concentration}) / typical)"
        return f"normal({mean}, {sd})"


def _declaration(name: str, values: Mapping[str, float] | None) -> str:
    value = f" = {float(values[name])!r}" if values else ""
    comment = f"  // {MEANINGS[name]}" if name in MEANINGS else ""
    return f"  real {name}{value};{comment}\n"
