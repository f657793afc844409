"""`Model.evidence`: the marginal likelihood, with its error."""

from __future__ import annotations

import math
import os
import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.split import split_program
from posterity.api.classic.exact import exact_method
from posterity.api.features import feature
from posterity.api.result import Result, announced, warnings_json
from posterity.api.settings import PARTICULAR, Settings
from posterity.compiler.kernels import CLOCK
from posterity.errors import Error, PosterityWarning, UsageError
from posterity.evidence.estimates import Estimate
from posterity.evidence.gaps import gaps_of
from posterity.evidence.integrand import Integrand, ProgramIntegrand
from posterity.evidence.methods import Methods
from posterity.evidence.nested import NestedRun
from posterity.evidence.prior import CLOSED_FORM
from posterity.evidence.refusals import refuse_tricks, refuse_unsuitable
from posterity.inference.draws import Draws
from posterity.inference.sampler import random_stream
from posterity.report.digits import rounded
from posterity.report.formats import check_picture
from posterity.report.table import Table

if TYPE_CHECKING:
    from posterity.api.fit import Fit
    from posterity.api.model import Model
    from posterity.api.problem import Problem
    from posterity.evidence.observed import Observed

Place = str | os.PathLike | None

METHODS = ("auto", "exact", "quadrature", "bridge", "nested")
NAMES = {"bridge": "bridge sampling", "nested": "nested sampling"}
NOT_FOR_EVIDENCE = ("sampler", "monitor", "until_ess", "out", "resume", "history", *PARTICULAR)
CHAINS, FEWEST_DRAWS, MOST_DRAWS = 4, 100, 1000
SHOWN_ERROR = 1e-6  # An exact figure is shown to this.
STREAM = 15


def figures(value: float, error: float) -> tuple[str, str]:
    """A logarithm, to the second digit of its error, and that error."""
    place = max(error / 10, SHOWN_ERROR) if math.isfinite(error) else 1.0
    return rounded(value, place), rounded(error, place) if error else "0"


def _with_error(estimate: Estimate) -> str:
    return " ± ".join(figures(estimate.value, estimate.error)[: 1 + bool(estimate.error)])


@dataclass(eq=False, repr=False)
class Evidence(Result):
    """`error` is one standard error of `log_evidence`. `estimates` has the figure by each method that was run."""

    log_evidence: float
    error: float
    method: str
    seed: int
    warnings: list[PosterityWarning] = field()
    estimates: list[Estimate]
    timing: dict[str, float]
    question: Any
    notes: list[str] = field(default_factory=list)
    normaliser: Estimate | None = None
    split: str | None = None
    nested: NestedRun | None = None
    integrand: Integrand | None = None

    @property
    def problem(self) -> Problem | None:
        return self.question.problem

    @property
    def information(self) -> float | None:
        """What the data taught, as the posterior's divergence from the prior in nats. It needs a nested run."""
        return self.nested.information if self.nested else None

    def _nested_run(self, purpose: str) -> NestedRun:
        if self.nested is None:
            raise UsageError(f"{purpose} of a nested run, and none was made", fix="use --method nested")
        return self.nested

    @cached_property
    def fit(self) -> Fit:
        """The nested run's posterior draws, equally weighted."""
        from posterity.api.fit import Fit

        run = self._nested_run("the draws are those")
        assert self.integrand
        writer, problem = self.integrand.writer, self.problem
        rows = run.chains(CHAINS, int(np.clip(run.effective_draws / CHAINS, FEWEST_DRAWS, MOST_DRAWS)))
        values = writer.write(run.positions[rows.ravel()], random_stream(self.seed, STREAM))
        return Fit(
            Draws(writer.outputs, values.reshape(*rows.shape, -1)),
            "nested",
            parameters=problem.parameters if problem else None,
            problem=problem,
            settings=self.question.settings,
            warnings=self.warnings,
            timing=self.timing,
            details={"log_evidence": self.log_evidence, "error": self.error, "information": run.information},
        )

    def plot(self, path: str | os.PathLike | None = None) -> Any:
        """A Matplotlib figure of the nested run's levels, likelihoods and weights. With a path, it is saved too."""
        from posterity.report.nested import draw_nested
        from posterity.report.style import new_figure, save_picture, styled

        with styled():
            figure = new_figure(6.5, 7.5)
            draw_nested(figure, self._nested_run("the pictures are those"))
        if path is not None:
            save_picture(figure, path)
        return figure

    def blocks(self) -> list[Table | str]:
        how = "exactly" if self.method == "exact" else f"by {NAMES.get(self.method, self.method)}"
        lines = [f"Log evidence {_with_error(Estimate(self.method, self.log_evidence, self.error))}, {how}."]
        lines += [
            f"Checked by {NAMES.get(other.method, other.method)}, which gave {_with_error(other)}."
            for other in self.estimates
            if other.method != self.method
        ]
        if self.information is not None:
            lines.append(f"The data gave {self.information:.1f} nats of information.")
        facts = [self.split] if self.split else []
        if (normaliser := self.normaliser) and abs(normaliser.value) + normaliser.error > SHOWN_ERROR:
            found = (
                "in closed form"
                if normaliser.method == CLOSED_FORM
                else f"by {NAMES.get(normaliser.method, normaliser.method)}"
            )
            facts.append(
                f"The prior was renormalised: as written, its log mass is {_with_error(normaliser)} ({found})."
            )
        facts += [*self.notes, *([f"Seed {self.seed}."] if self.method != "exact" else [])]
        return ["\n".join(part) for part in (lines, facts) if part]

    def to_json(self) -> dict[str, Any]:
        def listed(estimate: Estimate, name: str) -> dict[str, Any]:
            return {"method": estimate.method, name: estimate.value, "error": estimate.error}

        return {
            "method": self.method,
            "log_evidence": self.log_evidence,
            "error": self.error,
            "warnings": warnings_json(self.warnings),
            "timing": self.timing,
            "seed": self.seed,
            "split": self.split,
            "prior": self.normaliser and listed(self.normaliser, "log_mass"),
            "estimates": [listed(estimate, "log_evidence") for estimate in self.estimates],
            "information": self.information,
            "notes": self.notes,
        }


def checked_method(method: str | None, error: float | None, options: dict[str, Any]) -> str:
    method = str(method or "auto").lower()
    if method not in METHODS:
        raise UsageError(f"there is no method called {method!r}", fix=f"use one of {', '.join(METHODS)}")
    if error is not None and (isinstance(error, bool) or not isinstance(error, Real) or not 0 < error < math.inf):
        raise UsageError(f"error must be a positive number of nats, but is {error!r}")
    for name in NOT_FOR_EVIDENCE:
        if options.get(name) is not None:
            raise UsageError(f"{name} is an option of a fit, and means nothing to the evidence", fix="leave it out")
    return method


def evidence(
    model: Model,
    data: Any = None,
    *,
    method: str = "auto",
    error: float | None = None,
    plot: Place = None,
    out: Place = None,
    **options: Any,
) -> Evidence:
    """The log marginal likelihood, with every constant kept and the prior renormalised.

    `method` is auto, exact, quadrature, bridge or nested, and `error` is the standard error to aim at, in nats.
    `plot` and `out` save the pictures and the posterior draws of nested sampling.
    The other keywords are the options of `posterity evidence`.
    """
    method = checked_method(method, error, options)
    problem, settings = model.prepare(data, **options)
    method = checked_outputs(plot, out, method, [*problem.checksums, *([model.source.name] if model.source else [])])
    return announced(saved(solve(problem, settings, method, error), plot, out))


def checked_outputs(plot: Place, out: Place, method: str, inputs: list[str]) -> str:
    """The method to use, which for pictures and draws is nested sampling."""
    if plot is None and out is None:
        return method
    if plot is not None:
        check_picture(plot, inputs)
    if out is not None:
        feature("saving.storage", "check_outputs")(out, None, CHAINS, inputs)
    if method not in ("auto", "nested"):
        raise UsageError(f"the pictures and the draws are those of nested sampling, and the method is {method}")
    return "nested"


def saved(result: Evidence, plot: Place, out: Place) -> Evidence:
    if result.nested is None and (plot or out):
        result.notes.append("Nothing was left to sample, so no pictures or draws were saved.")
        return result
    if out is not None:
        result.fit.save(out)
    if plot is not None:
        result.plot(plot)
    return result


class Stopwatch:
    def __init__(self) -> None:
        self.started, self.compiled = time.perf_counter(), CLOCK.seconds

    def timing(self) -> dict[str, float]:
        compiling = CLOCK.seconds - self.compiled
        return {"compile": compiling, "sampling": max(0.0, time.perf_counter() - self.started - compiling)}


class Question:
    """A problem whose evidence is wanted. One that has none, for a reason that its text or data show, is refused."""

    def __init__(self, problem: Problem, settings: Settings):
        self.problem, self.settings, self.name = problem, settings, problem.model.name
        self.split = split = split_program(problem.translation.program, problem.observed)
        refuse_unsuitable(split, acyclic := problem.model.language == "bugs")
        self.gaps = gaps_of(split, acyclic)
        self.integrand = ProgramIntegrand(
            problem.translation, split, self.gaps, settings, settings.no_pass, settings.progress
        )
        refuse_tricks(split, lambda: self.integrand.joint.data, problem.data, problem.observed)

    @cached_property
    def observed(self) -> Observed:
        from posterity.evidence.observed import observed_by, same_values

        found = observed_by(self.split, self.problem.translation.data, self.problem.data, self.settings.seed)
        if not found.counted and (values := self._each_observed_value()) is not None:
            counted = replace(found, values=np.sort(values), counted=True)
            return counted if same_values(counted, found) else found
        return found

    def _each_observed_value(self) -> NDArray | None:
        """Once each, also under a mixture. None unless the likelihood can be taken one observation at a time."""
        from posterity.checks.given import values_of
        from posterity.checks.likelihood import Likelihood

        problem, joint, seed = self.problem, self.integrand.joint, self.settings.seed
        rows = joint.write(self.integrand.prior.draws[:1], random_stream(seed, STREAM))
        try:
            likelihood = Likelihood(
                problem.translation, problem.observed, values_of(Draws(joint.outputs, rows[None])), seed
            )
        except Error:
            return None
        return None if likelihood.censored else likelihood.values[likelihood.elements]

    def answer(self, method: str = "auto", error: float | None = None) -> Evidence:
        """With nothing announced."""
        watch = Stopwatch()
        if method in ("auto", "exact") and not self.gaps and (value := self._conjugate(method)) is not None:
            found = Estimate("exact", float(value))
            result = Evidence(found.value, 0.0, found.method, self.settings.seed, [], [found], watch.timing(), self)
        else:
            result = by_method(self, self.integrand, method, error, watch)
        result.split = self.split.describe()
        if not self.split.bounds:
            result.split = result.split.replace("Prior: flat.", "No unknowns.")
        result.warnings[:0] = [*self.problem.warnings, *self.integrand.warnings]
        result.notes += self.problem.notes
        return result

    def _conjugate(self, method: str) -> float | None:
        problem, seed = self.problem, self.settings.seed
        try:
            solver = exact_method(problem, seed, quick=method == "auto")
            from posterity.api.study import Study

            return Study.of(problem, solver, seed).log_evidence
        except UsageError as refusal:
            if method == "exact" and self.integrand.joint.dimension + self.integrand.joint.held:
                fix = "leave --method out"
                raise UsageError("this model has no exact evidence", refusal.span, refusal.cause, fix) from None
            return None


def solve(problem: Problem, settings: Settings, method: str = "auto", error: float | None = None) -> Evidence:
    """As `evidence`, for a problem that is bound already, and with nothing announced."""
    return Question(problem, settings).answer(method, error)


def by_method(question: Any, integrand: Integrand, method: str, error: float | None, watch: Stopwatch) -> Evidence:
    methods = Methods(integrand, error)
    if (outcome := methods.exact()) is None:
        if method == "exact":
            integrand.normaliser  # noqa: B018 - If the prior is improper, that is the reason.
            raise UsageError("this model has no exact evidence", fix="leave --method out")
        outcome = getattr(methods, method)()
    chosen = outcome.chosen
    return Evidence(
        chosen.value,
        chosen.error,
        chosen.method,
        integrand.settings.seed,
        list({doubt.message: doubt for doubt in chosen.doubts}.values()),
        outcome.estimates,
        watch.timing(),
        question,
        outcome.notes,
        normaliser=integrand.normaliser,
        nested=outcome.nested,
        integrand=integrand,
    )
