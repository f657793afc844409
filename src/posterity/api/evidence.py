"""`Model.evidence`: the marginal likelihood, with its error."""

from __future__ import annotations

import math
import os
import time
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from posterity.analysis.split import split_program
from posterity.api.exact import exact_method
from posterity.api.result import Result, announced, warnings_json
from posterity.api.settings import PARTICULAR, Settings
from posterity.compiler.kernels import CLOCK
from posterity.errors import PosterityWarning, UsageError
from posterity.evidence.estimates import Estimate
from posterity.evidence.integrand import Integrand, ProgramIntegrand
from posterity.evidence.methods import Methods, Outcome
from posterity.evidence.nested import NestedRun
from posterity.evidence.prior import CLOSED_FORM
from posterity.evidence.refusals import refuse_tricks, refuse_unsuitable
from posterity.files.atomic import check_writable, replacing
from posterity.inference.draws import Draws
from posterity.inference.sampler import random_stream
from posterity.report.digits import rounded
from posterity.report.table import Table

if TYPE_CHECKING:
    from posterity.api.model import Model
    from posterity.api.problem import Problem

METHODS = ("auto", "exact", "quadrature", "bridge", "nested")
NAMES = {"bridge": "bridge sampling", "nested": "nested sampling"}
NOT_FOR_EVIDENCE = ("sampler", "monitor", "until_ess", "out", "resume", "history", *PARTICULAR)
FEWEST_DRAWS, MOST_DRAWS = 200, 4000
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
    notes: list[str] = field(default_factory=list)
    normaliser: Estimate | None = None
    split: str | None = None
    nested: NestedRun | None = None
    problem: Problem | None = None
    integrand: Integrand | None = None

    @property
    def information(self) -> float | None:
        """What the data taught, as the posterior's divergence from the prior in nats. It needs a nested run."""
        return self.nested.information if self.nested else None

    def _nested_run(self, purpose: str) -> NestedRun:
        if self.nested is None:
            raise UsageError(f"{purpose} of a nested run, and none was made", fix="use --method nested")
        return self.nested

    @cached_property
    def draws(self) -> Draws:
        """Equally weighted posterior draws from the nested run, as one chain."""
        run = self._nested_run("the draws are those")
        assert self.integrand
        generator, writer = random_stream(self.seed, STREAM), self.integrand.writer
        rows = generator.permutation(run.resampled(int(min(MOST_DRAWS, max(FEWEST_DRAWS, run.effective_draws)))))
        return Draws(writer.outputs, writer.write(run.positions[rows], generator)[None])

    def __getitem__(self, name: str) -> NDArray:
        return self.draws[name]

    def plot(self, path: str | os.PathLike | None = None) -> Any:
        """A Matplotlib figure of the nested run's levels, likelihoods and weights. With a path, it is saved too."""
        from matplotlib.figure import Figure

        from posterity.report.nested import draw_nested

        figure = Figure(figsize=(7, 9), layout="constrained")
        draw_nested(figure, self._nested_run("the pictures are those"))
        if path is not None:
            with replacing(path) as temporary:
                figure.savefig(temporary, format=picture_format(path))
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


def picture_format(path: str | os.PathLike) -> str:
    if (ending := os.path.splitext(path)[1].lower()[1:]) not in ("png", "svg", "pdf"):
        raise UsageError(
            f"cannot tell what kind of picture {os.fspath(path)} is", fix="end its name in .png, .svg or .pdf"
        )
    return ending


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
    plot: str | os.PathLike | None = None,
    **options: Any,
) -> Evidence:
    """The log marginal likelihood, with every constant kept and the prior renormalised.

    `method` is auto, exact, quadrature, bridge or nested, and `error` is the standard error to aim at, in nats.
    The other keywords are the options of `posterity evidence`.
    """
    method = checked_method(method, error, options)
    problem, settings = model.prepare(data, **options)
    if plot is not None:
        picture_format(plot)
        check_writable(plot, [*problem.checksums, *([model.source.name] if model.source else [])])
        if method not in ("auto", "nested"):
            raise UsageError(f"the pictures are those of nested sampling, and the method is {method}")
    result = solve(problem, settings, "nested" if plot is not None else method, error)
    if plot is not None:
        result.plot(plot)
    return announced(result)


class Stopwatch:
    def __init__(self) -> None:
        self.started, self.compiled = time.perf_counter(), CLOCK.seconds

    def timing(self) -> dict[str, float]:
        compiling = CLOCK.seconds - self.compiled
        return {"compile": compiling, "sampling": max(0.0, time.perf_counter() - self.started - compiling)}


def integrand_of(problem: Problem, settings: Settings) -> tuple[ProgramIntegrand, Any]:
    """With the split. A model that has no evidence for a reason that shows in its text or data is refused here."""
    split = split_program(problem.translation.program, problem.observed)
    refuse_unsuitable(split)
    integrand = ProgramIntegrand(problem.translation, split, settings, settings.no_pass, settings.progress)
    refuse_tricks(split, lambda: integrand.joint.data, problem.data, problem.observed)
    return integrand, split


def solve(problem: Problem, settings: Settings, method: str = "auto", error: float | None = None) -> Evidence:
    """As `evidence`, with nothing announced."""
    watch = Stopwatch()
    integrand, split = integrand_of(problem, settings)
    if method in ("auto", "exact") and (found := _conjugate(problem, settings, integrand, method)):
        result = evidence_from(Outcome(found, [found]), None, settings, watch)
    else:
        result = by_method(integrand, method, error, watch)
    result.problem, result.split = problem, split.describe()
    result.warnings[:0] = [*problem.warnings, *integrand.warnings]
    result.notes += problem.notes
    return result


def _conjugate(problem: Problem, settings: Settings, integrand: Integrand, method: str) -> Estimate | None:
    from posterity.api.study import Study

    try:
        study = Study.of(problem, exact_method(problem, settings.seed, quick=method == "auto"), settings.seed)
        value = study.log_evidence
    except UsageError as refusal:
        if method == "exact" and integrand.joint.dimension + integrand.joint.held:
            raise UsageError(
                "this model has no exact evidence", refusal.span, refusal.cause, "leave --method out"
            ) from None
        return None
    return None if value is None else Estimate("exact", float(value))


def by_method(integrand: Integrand, method: str, error: float | None, watch: Stopwatch) -> Evidence:
    methods = Methods(integrand, error)
    if (outcome := methods.exact()) is None:
        if method == "exact":
            integrand.normaliser  # noqa: B018 - If the prior is improper, that is the reason.
            raise UsageError("this model has no exact evidence", fix="leave --method out")
        outcome = getattr(methods, method)()
    return evidence_from(outcome, integrand, integrand.settings, watch)


def evidence_from(outcome: Outcome, integrand: Integrand | None, settings: Any, watch: Stopwatch) -> Evidence:
    chosen = outcome.chosen
    return Evidence(
        chosen.value,
        chosen.error,
        chosen.method,
        settings.seed,
        list({doubt.message: doubt for doubt in chosen.doubts}.values()),
        outcome.estimates,
        watch.timing(),
        outcome.notes,
        normaliser=integrand.normaliser if integrand else None,
        nested=outcome.nested,
        integrand=integrand,
    )
