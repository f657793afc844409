"""Finding each quantity's posterior, prior and likelihood, exactly where that is possible and else from draws."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from posterity.api.features import feature
from posterity.api.fit import DIRECT_METHODS, Fit
from posterity.api.settings import Settings
from posterity.api.study import Study
from posterity.api.summary import cells
from posterity.errors import Error
from posterity.inference.classic.grid_axes import Points
from posterity.inference.joint import Joint
from posterity.report.beliefs import Belief
from posterity.report.shapes import Shape, estimated, point_masses

if TYPE_CHECKING:
    from posterity.inference.draws import Draws

# Dividing one estimated density by another is sound only where both rest on enough draws.
ESTIMATED_TAIL, LEAST_PRIOR_DRAWS = 0.005, 30
PRIOR_SMOOTHING = 5  # A prior is smooth, and is often seen through a narrow window that would magnify its ripples.


def exact_shape(distribution: Any, label: str) -> Shape | None:
    """Of one unknown of a conjugate or a grid solution."""
    if distribution is None or label not in distribution.coordinates.labels:
        return None
    marginal = distribution.marginal(label)
    if isinstance(getattr(marginal, "axis", None), Points):
        return point_masses(marginal.axis.nodes, marginal.weights)
    low, high = marginal.quantile(np.array([0.0, 1.0]))

    def density(x: NDArray) -> NDArray:
        return np.where((x >= low) & (x <= high), marginal.pdf(x), 0.0)

    return Shape(density, marginal.quantile)


class Beliefs:
    """`prior_draws` is called only if some prior has no exact form."""

    def __init__(self, fit: Fit, prior_draws: Callable[[], Draws | None]):
        self.fit, self.prior_draws = fit, prior_draws
        self.intervals: dict[str, str] = {}  # Where a table beside the picture has rounded an HDI in its own way.

    @cached_property
    def study(self) -> Study | None:
        """The fit's own, or for a sampled model with one unknown, a grid over it."""
        fit = self.fit
        with suppress(Error):
            if fit.sampler in DIRECT_METHODS:
                return feature("classic.update", "study_of")(fit)
            if sum(fit[name][0, 0].size for name in fit.parameters if name in fit) == 1:
                method = feature("classic.grid", "grid_method")(fit.problem, Settings(seed=0))
                return Study.of(fit.problem, method, 0) if len(method.coordinates) == 1 else None
        return None

    def _solved(self, which: str) -> Any:
        with suppress(Error):
            if self.study and (which == "posterior" or self.study.split.clear):
                found = getattr(self.study, which)
                return (
                    found if which == "posterior" and self.fit.sampler in DIRECT_METHODS or not found.doubts else None
                )
        return None

    @cached_property
    def exact_prior(self) -> Any:
        return self._solved("prior")

    @cached_property
    def exact_posterior(self) -> Any:
        return self._solved("posterior")

    def drawn(self, label: str) -> Shape | None:
        return estimated(self.fit[label], self.fit.summary([label])[label]["ess_bulk"])

    def of(self, label: str, prior: bool = True, likelihood: bool = True) -> Belief | None:
        """A sampler's posterior is always drawn from its draws, so that a failed run looks like one."""
        summary = self.fit.summary([label])
        exact = exact_shape(self.exact_posterior, label) if self.fit.sampler in DIRECT_METHODS else None
        if not (posterior := exact or self.drawn(label)):
            return None
        figures, before, draws = summary[label], exact_shape(self.exact_prior, label) if prior else None, None
        if prior and not before and (draws := self._prior_draws_of(label)) is not None:
            before = estimated(draws, draws.size / PRIOR_SMOOTHING, smooth=posterior.values is None)
        if before and before.values is not None and posterior.values is None and not (before.values % 1).any():
            before = Shape(_stepped(before), before.quantile)
        log_likelihood = self._own_likelihood(label) if likelihood else None
        if likelihood and not log_likelihood and before:
            log_likelihood = _ratio(posterior, before, bool(exact), draws)
        interval = self.intervals.get(label) or " to ".join(cells(figures)[2:4])
        hdi = (figures["hdi_low"], figures["hdi_high"])
        return Belief(summary.labelled(label), posterior, hdi, interval, before, log_likelihood)

    def _prior_draws_of(self, label: str) -> NDArray | None:
        if self.study and self.study.method.own_prior:  # The model's own prior is not the one that was used.
            return None
        draws = self.prior_draws()
        return draws[label] if draws and label.partition("[")[0] in draws else None

    def _own_likelihood(self, label: str) -> Callable[[NDArray], NDArray] | None:
        study = self.study
        if not study or study.method.coordinates.labels != [label] or not study.split.clear:
            return None
        if not study.split.of("likelihood"):
            return None
        joint, coordinates = Joint(batch.likelihood for batch in study.batches), study.method.coordinates

        def log_likelihood(x: NDArray) -> NDArray:
            values, allowed = np.full(len(x), np.nan), (x >= coordinates.lower[0]) & (x <= coordinates.upper[0])
            with suppress(Error):
                values[allowed] = joint.values(x[allowed, None])
            return values

        return log_likelihood


def _stepped(counts: Shape) -> Callable[[NDArray], NDArray]:
    """The probabilities of whole numbers, as a density."""
    return lambda x: counts.density(np.round(x))


def _ratio(posterior: Shape, prior: Shape, exact: bool, prior_draws: NDArray | None) -> Callable | None:
    """The posterior over the prior is the likelihood, averaged over the other unknowns."""
    low, high = posterior.span(1e-9 if exact and prior_draws is None else ESTIMATED_TAIL)
    if prior_draws is not None:
        # In a tail of the prior, its few draws cannot give its slope. A prior much wider than the posterior has none.
        first, last = prior.span(LEAST_PRIOR_DRAWS / prior_draws.size)
        inside = np.count_nonzero((prior_draws >= low) & (prior_draws <= high))
        if inside < LEAST_PRIOR_DRAWS and not (first <= low and high <= last):
            return None
    if low == high:
        return None

    def log_likelihood(x: NDArray) -> NDArray:
        known = (x >= low) & (x <= high) | (posterior.values is not None)
        return np.where(known, np.log(posterior.density(x) / prior.density(x)), np.nan)

    return log_likelihood
