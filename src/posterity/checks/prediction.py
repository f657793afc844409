"""Predictions for new rows.

The new rows are put under the old ones. That is right only if each row's law is what it would be alone, so the old
rows must come out with the likelihood that they had in the fit; if they do not, nothing is predicted.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.pointwise.grown import with_old_summaries
from posterity.analysis.pointwise.programs import GIVEN, given_unknowns
from posterity.analysis.provenance import users_name
from posterity.checks.completion import completed
from posterity.checks.given import Values, draw_count, shortest_interval, spaced
from posterity.checks.likelihood import Indices, Likelihood, Observed, fixed_values
from posterity.compiler.model import compile_model
from posterity.errors import ModelError
from posterity.ir.nodes import Data
from posterity.languages.definition import Translation

COMPARED_DRAWS, COMPARED_OBSERVATIONS = 4, 1000
TOLERANCE = 1e-7
BLOCK = 32


@dataclass(frozen=True, eq=False)
class Interval:
    """The mean, sd and 95% highest-density interval of each of several quantities."""

    mean: NDArray
    sd: NDArray
    low: NDArray
    high: NDArray

    @classmethod
    def of(cls, draws: NDArray) -> "Interval":
        """From shape (draw, quantity)."""
        figures = np.empty((4, draws.shape[1]))
        for start in range(0, draws.shape[1], BLOCK):
            ordered = np.sort(np.ascontiguousarray(draws[:, start : start + BLOCK].T)).T
            moments = ordered.mean(axis=0), ordered.std(axis=0, ddof=min(1, len(draws) - 1))
            figures[:, start : start + BLOCK] = *moments, *shortest_interval(ordered)
        return cls(*figures)


@dataclass(frozen=True, eq=False)
class Bands:
    """A regression on one covariate: the data, and along `grid` the mean line and a new observation."""

    covariate: str
    response: str
    x: NDArray
    y: NDArray
    residuals: NDArray
    grid: NDArray
    lines: NDArray
    mean: Interval
    new: Interval


def affine_map(source: NDArray, target: NDArray) -> tuple[float, float] | None:
    """The offset and the factor that take `source` to `target`, if any do."""
    known = np.isfinite(source) & np.isfinite(target)
    source, target = source[known], target[known]
    if source.size < 2 or not np.ptp(source) or not np.ptp(target):
        return None
    low, high = source.argmin(), source.argmax()
    factor = (target[high] - target[low]) / (source[high] - source[low])
    misses = target - target[low] - factor * (source - source[low])
    return (target[low] - factor * source[low], factor) if abs(misses).max() <= TOLERANCE * np.ptp(target) else None


class NewRows:
    """`grown` has the old rows after the first `skipped`, and then the new ones. `given` names the user's data."""

    def __init__(
        self,
        old: Likelihood,
        grown: Translation,
        skipped: int,
        given: Collection[str],
        observed: Collection[str],
        values: Values,
        generator: np.random.Generator,
    ):
        self.old, self.skipped = old, skipped
        grown = replace(grown, data=self._rescaled(grown.data, given))
        program, data = with_old_summaries(
            grown.program, old.translation.program, fixed_values(grown, old.seed), old.fixed
        )
        grown = replace(grown, program=program, data={**grown.data, **data})
        padded, wanted = _resized(grown, values, old.seed)
        self.likelihood = Likelihood(grown, observed, padded, old.seed)
        self.values, self.faults = completed(self.likelihood.split, grown.data, padded, wanted, old.seed, generator)
        self.drawn = [name for name in wanted if self.values[name] is not padded[name]]
        # A real that could not be drawn is NaN, which shows if it is needed. An int cannot be.
        if any(padded[name].dtype.kind == "i" for name in wanted.keys() - self.drawn):
            raise self.faults[0]
        self.former = np.concatenate([self._former(array) for array in self.likelihood.arrays])
        self.elements: Indices = self.likelihood.elements[self.former[self.likelihood.elements] < 0]
        if not np.isin(self.likelihood.owners[self.elements], self.elements).all():
            cause = "they share one joint distribution with the old rows"
            raise ModelError("new rows cannot be predicted", old.sites[0].part.statement.span, cause)

    def _rescaled(self, data: Data, given: Collection[str]) -> Data:
        """A language may have computed tables from the rows. Those that it standardised go back to the old scale."""
        result = dict(data)
        for name, array in data.items():
            before = self.old.fixed.get(name)
            if before is None or users_name(name) in given or array.dtype.kind != "f" or array.ndim != before.ndim:
                continue
            if array.shape == before.shape:
                result[name] = before
            elif array.shape[1:] == before.shape[1:] and len(array) > len(before) - self.skipped > 0:
                columns, kept = np.array(array, order="C").reshape(len(array), -1), before[self.skipped :]
                for column, target in zip(columns.T, kept.reshape(len(kept), -1).T, strict=True):
                    if found := affine_map(column[: len(kept)], target):
                        column[:] = found[0] + found[1] * column
                result[name] = columns.reshape(array.shape)
        return result

    def _former(self, array: Observed) -> Indices:
        """For each element of an array, its number in the old likelihood, or -1."""
        before = next((each for each in self.old.arrays if users_name(each.name) == users_name(array.name)), None)
        former = np.full(array.shape, -1)
        if before and len(before.shape) == len(array.shape):
            numbers = np.arange(before.start, before.stop).reshape(before.shape)
            numbers = numbers[self.skipped :] if before.shape != array.shape else numbers
            shared = tuple(map(slice, np.minimum(numbers.shape, array.shape)))
            former[shared] = numbers[shared]
        return former.ravel()

    def require_old_rows_unchanged(self, values: Values, tolerance: float = TOLERANCE) -> None:
        likelihood, former = self.likelihood, self.former
        kept = likelihood.observations[former[likelihood.observations] >= 0]
        kept = kept[:: 1 + len(kept) // COMPARED_OBSERVATIONS]
        if not kept.size:
            return
        before = self.old.log_likelihoods(spaced(values, COMPARED_DRAWS), former[kept])
        try:
            after = likelihood.log_likelihoods(spaced(self.values, COMPARED_DRAWS), kept)
        except ModelError as error:
            raise self.faults[0] if self.faults else error from None
        if not np.allclose(before, after, rtol=tolerance, atol=tolerance):
            raise (
                self.faults[0]
                if self.faults
                else ModelError(
                    "new rows cannot be predicted, since adding them changes what the model says of the old ones",
                    likelihood.sites[0].part.statement.span,
                    "it computes something from all the rows together, or from their number, that cannot be held fixed",
                    "work that out beforehand, and give it as data",
                )
            )


def _resized(grown: Translation, values: Values, seed: int) -> tuple[Values, dict[str, NDArray[np.bool_]]]:
    """The draws in the shapes that the unknowns now have, and which of their elements are new."""
    program = given_unknowns(replace(grown.program, model=(), generated=()))
    shapes, resized, wanted = compile_model(program, grown.data, seed=seed).code.shapes, {}, {}
    for name, draws in values.items():
        if (shape := shapes.get(GIVEN + name)) is None:
            continue
        if shape == draws.shape[1:] or len(shape) != draws.ndim - 1:
            resized[name] = draws
            continue
        shared = tuple(map(slice, np.minimum(shape, draws.shape[1:])))
        # An int may be used as an index before it is drawn.
        resized[name] = np.full(
            (draw_count(values), *shape), draws.max(initial=1) if draws.dtype.kind == "i" else np.nan
        )
        resized[name][:, *shared] = draws[:, *shared]
        new = np.ones(shape, bool)
        new[shared] = False
        if new.any():
            wanted[name] = new
    return resized, wanted
