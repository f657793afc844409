"""`Fit.probability`: how probable a statement about the unknowns is."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.api.fit import Fit
from posterity.api.result import Result, plain
from posterity.checks.statements import threshold_of, truth_of
from posterity.compiler.target import Output
from posterity.errors import UsageError
from posterity.inference.convergence import effective_size
from posterity.inference.draws import Draws, element_labels
from posterity.report.digits import rounded
from posterity.report.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class Probability(Result):
    """`value` and its Monte Carlo `error` are arrays if the statement is about an array. `float()` gives the value."""

    statement: str
    value: Any
    error: Any
    draws: int  # 0 for an exact figure.
    warnings: Any = ()

    def __float__(self) -> float:
        return float(self.value)

    def to_json(self) -> dict[str, Any]:
        return plain({"statement": self.statement, "probability": self.value, "mcse": self.error, "draws": self.draws})

    def blocks(self) -> list[Table | str]:
        pairs = zip(np.ravel(self.value).tolist(), np.ravel(self.error).tolist(), strict=True)
        texts = [self._text(value, error) for value, error in pairs]
        if not np.ndim(self.value):
            return [f"P({self.statement}) {texts[0]}"]
        labels = element_labels(Output("", self.value.shape))
        return [
            Table(
                ["element", f"P({self.statement})"],
                [[a, b.removeprefix("= ")] for a, b in zip(labels, texts, strict=True)],
            )
        ]

    def _text(self, value: float, error: float) -> str:
        if not self.draws:
            return f"= {value:.6g}" if value < 0.9999 or value == 1 else f"= 1 - {1 - value:.3g}"
        text = probability_text(value, error, self.draws)
        if text[0] in "<>":
            return f"{text} (true in {round(value * self.draws):,} of {self.draws:,} draws)"
        return f"= {text} ± {rounded(error, error)}"


class Probabilities(Result):
    """Of several statements about one fit."""

    def __init__(self, each: list[Probability]):
        self.each, self.warnings = each, each[0].warnings

    def to_json(self) -> dict[str, Any]:
        return {"probabilities": [one.to_json() for one in self.each], "warnings": plain(self.warnings)}

    def blocks(self) -> list[Table | str]:
        return [block for one in self.each for block in one.blocks()]


def probability_text(value: float, error: float, draws: int) -> str:
    """Never 0 or 1: draws cannot show that."""
    least = 10.0 ** math.ceil(math.log10(3 / max(draws, 30)))
    places = -round(math.log10(least))
    if min(value, 1 - value) < 3 / draws:
        return f"> {1 - least:.{places}f}" if value > 0.5 else f"< {least:.{places}f}"
    return rounded(value, min(error, value, 1 - value) if error > 0 else 1 / draws)


def share_of(truth: NDArray[np.bool_]) -> tuple[NDArray, NDArray]:
    """The mean and its error, for shape (chain, draw, ...)."""
    value = truth.mean(axis=(0, 1))
    sizes = effective_size(np.moveaxis(truth.astype(float), (0, 1), (-2, -1)))
    return value, np.sqrt(value * (1 - value) / np.nan_to_num(sizes, nan=truth.shape[0] * truth.shape[1]))


def probability(fit: Fit, statement: str) -> Probability:
    """As in `slope > 1` or `0 < theta[2] - theta[1] < 5 and tau < 10`. Elements are named as the summary names them."""
    if not isinstance(statement, str):
        raise UsageError("a statement is text, such as 'slope > 1'")
    chains, length, statement = fit.draws.chains, fit.draws.length, " ".join(statement.split())
    doubts = [warning for warning in fit.warnings if warning.kind != "data"]

    def lookup(name: str) -> NDArray:
        variable = name.partition("[")[0]
        if variable not in fit and fit.origin and variable in fit.origin.data:
            return Draws.from_arrays({variable: fit.origin.data[variable][None, None]})[name][0]
        draws = fit[name]
        return draws.reshape(chains * length, *draws.shape[2:])

    truth = truth_of(statement, lookup)
    if (exact := _exact(fit, statement)) is not None:
        return Probability(statement, exact, 0.0, 0, doubts)
    truth = np.broadcast_to(truth, (chains * length, *truth.shape[1:])).reshape(chains, length, *truth.shape[1:])
    value, error = share_of(truth)
    return Probability(statement, value[()], error[()], chains * length, doubts)


def _exact(fit: Any, statement: str) -> float | None:
    """From the distribution function of a real unknown, where the posterior has a closed form."""
    if fit.sampler != "exact" or not hasattr(fit, "study") or not (threshold := threshold_of(statement)):
        return None
    label, above, number = threshold
    coordinates = fit.posterior.coordinates
    if label not in coordinates.labels or coordinates.integer[coordinates.labels.index(label)]:
        return None
    below = float(fit.posterior.marginal(label).cdf(number))
    return 1 - below if above else below
