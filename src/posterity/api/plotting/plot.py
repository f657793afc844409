"""`Fit.plot`: every picture of a fit. The report draws its own through `Pictures` too."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from posterity.api.features import feature
from posterity.api.fit import DIRECT_METHODS, Fit
from posterity.api.plotting.beliefs import Beliefs, exact_shape
from posterity.api.plotting.kinds import checked_kind
from posterity.errors import Error, UsageError
from posterity.inference.draws import Draws
from posterity.report import beliefs, chains, criticism, regression
from posterity.report.formats import check_picture
from posterity.report.picture import Picture
from posterity.report.style import save_picture

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from posterity.api.checking.check import Check

# By default, and at most when the user names the quantities.
PANELS, MOST_PANELS = 9, 48
PAIRED, MOST_PAIRED = 4, 8
# In steps times numbers, so that the same fit always gets the same refits. It comes to about a second.
REFIT_WORK, MOST_REFITS = 5e7, 6
OBSERVED_VARIABLES, HISTORY_PANELS, WALK_STEPS = 3, 12, 100


def plot(fit: Any, kind: str | None = None, *, monitor: str | Collection[str] | None = None, out: Any = None) -> Figure:
    """A Matplotlib figure, which is also saved if `out` is given. `monitor` chooses the quantities.

    The kinds are posterior (the prior, the likelihood and the posterior together; the default), density, intervals,
    trace, rank, pairs, lines, bands, residuals, predictive, prior-predictive, loo, sensitivity, history and walk.
    """
    pictures = pictures_of(fit, monitor)
    method = checked_kind(kind or pictures.first_kind)
    if out is not None:
        check_picture(out, pictures.inputs)
    figure = getattr(pictures, method)().figure()
    if out is not None:
        save_picture(figure, os.fspath(out))
    return figure


def pictures_of(result: Any, monitor: str | Collection[str] | None = None) -> Pictures:
    """Of a fit, a check or a calibration."""
    if isinstance(result, Fit):
        return Pictures(result, monitor)
    if hasattr(result, "standards"):
        return feature("plotting.calibration", "CalibrationPictures")(result, monitor)
    return Pictures(result.fit, monitor, result)


class Pictures:
    """Each kind is a method that returns a `Picture`, or raises the reason why this fit has none."""

    first_kind = "posterior"

    def __init__(self, fit: Fit, monitor: str | Collection[str] | None = None, check: Check | None = None):
        self.fit, self.summary, self.named = fit, fit.summary(monitor), bool(monitor)
        self.beliefs = Beliefs(fit, lambda: None if self.no_model else self.check.prior_draws)
        self.inputs = fit.origin.inputs if fit.origin else []
        if check:
            self.check = check

    @cached_property
    def no_model(self) -> str:
        """Why the model cannot be run, as for a plain density or a saved Python model. Empty if it can."""
        try:
            self.fit.problem.translation  # noqa: B018
        except Error as error:
            return "; ".join(filter(None, [error.message, error.fix]))
        return ""

    @cached_property
    def check(self) -> Check:
        """It affords fewer exact refits than `posterity check` does, since a picture should come at once."""
        if self.no_model:
            raise UsageError(self.no_model)
        fit = self.fit
        size = fit.draws.values.shape[2] + sum(array.size for array in fit.problem.data.values())
        work = max(fit.gradients, fit.draws.chains * fit.draws.length) * max(size, 1)
        return feature("checking.check", "Check")(fit, most_refits=min(MOST_REFITS, int(REFIT_WORK / work)))

    @cached_property
    def variables(self) -> dict[str, list[str]]:
        """The elements that vary, by variable: small before large, and unknowns before the others of their size."""
        figures = self.summary.figures
        labels = [label for label, sd, low in zip(figures.labels, figures.sd, figures.hdi_low, strict=True)
                  if self.named or (sd != 0 and np.isfinite(low))]  # fmt: skip
        found = {name: list(group) for name, group in groupby(labels, lambda label: label.partition("[")[0])}
        if not self.named and len(found) > 1:
            found.pop("deviance", None)
        order = sorted(found, key=lambda name: (len(found[name]) > PANELS // 2, name not in self.fit.parameters))
        return {name: found[name] for name in (found if self.named else order)}

    def chosen(self, usual: int = PANELS, most: int = MOST_PANELS) -> tuple[list[str], str]:
        """The first few elements, and a note if there are more."""
        labels = [label for elements in self.variables.values() for label in elements]
        if not labels:
            raise UsageError("the fit has no quantity that varies, so there is nothing to draw")
        shown = labels[: most if self.named else usual]
        note = f"{len(shown)} of {len(labels):,} quantities; --monitor chooses others."
        return shown, note if len(shown) < len(labels) else ""

    def posterior(self) -> Picture:
        return self.densities_of(*self.chosen())

    def density(self) -> Picture:
        return self.densities_of(*self.chosen(), prior=False, likelihood=False)

    def densities_of(self, labels: Sequence[str], note: str, prior: bool = True, likelihood: bool = True) -> Picture:
        found = [belief for label in labels if (belief := self.beliefs.of(label, prior, likelihood))]
        if not found:
            raise UsageError(f"{labels[0]} has no finite draw, so there is nothing to draw")
        if prior and not self.no_model and not any(belief.prior for belief in found):
            reason = self.check.declined.get("prior_draws")
            note = f"No prior is drawn: {reason.rstrip('.')}. {note}" if reason else note
        return beliefs.densities(found, note.strip())

    def intervals(self, names: Sequence[str] | None = None) -> Picture:
        """One panel for each array. Single numbers share one only if there is no array, as their scales differ."""
        self.chosen()
        groups = {name: self.variables[name] for name in names or self.variables}
        arrays = {name: labels for name, labels in groups.items() if len(labels) > 1}
        singles = {"": [labels[0] for labels in groups.values() if len(labels) == 1]}
        groups = arrays | singles if singles[""] and (self.named or not arrays) else arrays
        figures = self.summary.figures
        rows = {label: row for row, label in enumerate(figures.labels)}
        variables = []
        for name, labels in list(groups.items())[:PANELS]:
            own = [rows[label] for label in labels]
            texts = [self.summary.labelled(label).removeprefix(name) for label in labels]
            texts = [text[1:-1] for text in texts] if name else texts
            ends = figures.hdi_low[own], figures.hdi_high[own]
            variables.append(beliefs.Intervals(name, texts, figures.mean[own], *ends))
        return beliefs.intervals(variables, f"{PANELS} of {len(groups)} variables." if len(groups) > PANELS else "")

    def draws_of(self, labels: Sequence[str]) -> dict[str, NDArray]:
        return {self.summary.labelled(label): self.fit[label] for label in labels}

    @property
    def diverging(self) -> NDArray | None:
        return self.fit.statistics["diverging"].astype(bool) if "diverging" in self.fit.statistics else None

    def _chains(self) -> tuple[dict[str, NDArray], str]:
        if self.fit.sampler in DIRECT_METHODS:
            fix = "choose a sampler, as with --sampler nuts"
            raise UsageError("this model was solved without sampling, so it has no chains", fix=fix)
        labels, note = self.chosen()
        return self.draws_of(labels), note

    def trace(self) -> Picture:
        draws, note = self._chains()
        return chains.traces(draws, self.diverging, note=note)

    def rank(self) -> Picture:
        return chains.ranks(*self._chains())

    def pairs(self) -> Picture:
        labels, note = self.chosen(PAIRED, MOST_PAIRED)
        if len(labels) < 2:
            raise UsageError(f"pairs need two quantities, and there is only {labels[0]}")
        return chains.pairs(self.draws_of(labels), self.diverging, note)

    def checked(self, part: str, picture: str) -> Any:
        if found := getattr(self.check, part):
            return found
        raise UsageError(f"this fit has no {picture}", cause=self.check.declined.get(part))

    def _bands(self) -> Any:
        return self.checked("bands", "regression line")

    def marks(self) -> regression.Marks:
        """The observations that leave-one-out flags, where they are the points of the regression."""
        bands, loo = self._bands(), self.check.loo
        if loo is None or not np.array_equal(loo.observed, bands.y):
            return regression.Marks()
        rows = np.flatnonzero(loo.influential)[:100]
        return regression.Marks({loo.labels[row]: (bands.x[row], bands.y[row], bands.residuals[row]) for row in rows})

    def lines(self) -> Picture:
        return regression.lines(self._bands())

    def bands(self) -> Picture:
        return regression.bands(self._bands(), self.marks())

    def residuals(self) -> Picture:
        if self.check.bands:
            return regression.residuals(self._bands(), self.marks())
        return regression.fitted_residuals(self.checked("posterior_predictive", "residuals")[:OBSERVED_VARIABLES])

    def predictive(self, statistics: Sequence[str] = ("sd", "min", "max", "zeros")) -> Picture:
        variables = self.checked("posterior_predictive", "posterior predictive check")
        return criticism.predictive("Data simulated from the posterior", variables[:OBSERVED_VARIABLES], statistics)

    def prior_predictive(self) -> Picture:
        variables = self.checked("prior_predictive", "prior predictive check")
        return criticism.predictive("Data simulated from the prior", variables[:OBSERVED_VARIABLES], ("mean", "sd"))

    def loo(self) -> Picture:
        loo = self.checked("loo", "leave-one-out check")
        return criticism.leave_one_out(loo, loo.labels, np.arange(1, len(loo.labels) + 1), "observation")

    def sensitivity(self) -> Picture:
        from posterity.checks.sensitivity import THRESHOLD

        found = self.checked("sensitivity", "check of sensitivity")
        return criticism.sensitivity(found, list(map(self.summary.labelled, found.labels)), THRESHOLD)

    def simulation(self) -> Picture:
        found = self.check.simulation
        if found is None or found.ranks is None:
            fix = "use fit.check(simulate=200).plot('simulation'), or posterity check --simulate 200 --report PAGE.html"
            raise UsageError("ranks need simulations whose truth is drawn from the prior", fix=fix)
        labels = list(map(self.summary.labelled, found.labels[:PANELS]))
        return criticism.simulated_ranks(labels, found.ranks, found.most_rank)

    def history(self) -> Picture:
        study = self.beliefs.study
        if study is None:
            fix = "fit with --sampler exact or --sampler grid"
            raise UsageError("only an exact or a grid solution has a posterior after each observation", fix=fix)
        unknowns = study.method.coordinates.labels
        label = next((label for label in self.chosen()[0] if label in unknowns), None)
        if label is None:
            raise UsageError("a history is of an unknown", fix=f"choose one with --monitor, such as {unknowns[:1]}")
        history, shapes = feature("classic.history", "History")(study), {}
        for step in history.steps(HISTORY_PANELS):
            try:
                shapes[step] = exact_shape(history[step], label)
            except Error:  # Under a flat prior, the first few are improper.
                continue
        note = f"{len(shapes)} of the {len(history):,} steps." if len(shapes) < len(history) else ""
        return beliefs.history(self.summary.labelled(label), shapes, note)  # type: ignore[arg-type]

    def walk(self) -> Picture:
        groups = self.fit.groups
        if "walk_proposals" not in groups:
            fix = "fit a model of up to 50 unknowns with --sampler metropolis or --width"
            raise UsageError("this fit recorded no Metropolis proposals", fix=fix)
        positions, proposals = (Draws.from_arrays(groups[name]) for name in ("walk_positions", "walk_proposals"))
        moved = [label for label in self.chosen(MOST_PANELS)[0] if label in proposals.labels]
        labels = (moved or proposals.labels)[:2]
        accepted = groups["walk_sample_stats"]["accepted"][0, :WALK_STEPS].astype(bool)
        starts, tried = (
            {self.summary.labelled(label): draws[label][0, :WALK_STEPS] for label in labels}
            for draws in (positions, proposals)
        )
        shape, exact = self.beliefs.drawn(labels[0]), exact_shape(self.beliefs.exact_posterior, labels[0])
        if shape is None:
            raise UsageError(f"{labels[0]} has no finite draw, so there is nothing to draw")
        note = f"Over the whole run, {self.fit.details['acceptance_rate']:.1%} of the proposals were accepted."
        return chains.walk(chains.Walk(starts, tried, accepted), self.draws_of(labels), shape, exact, note)
