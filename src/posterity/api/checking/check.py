"""`Fit.check`: predictive checks, leave-one-out, sensitivity to the priors, and simulation."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from numbers import Integral
from typing import Any

from posterity.analysis.pointwise.programs import given_unknowns
from posterity.analysis.split import Split, split_program
from posterity.api.checking import findings, tables
from posterity.api.checking.pointwise import likelihood_of, unknowns_of
from posterity.api.checking.refits import fit_translation, reseeded, run_all, solved, troubled
from posterity.api.features import LazyMethod, feature
from posterity.api.fit import Fit
from posterity.api.result import Result, announced, plain
from posterity.api.settings import Settings
from posterity.api.summary import SHORT_ROWS
from posterity.checks.given import draw_count, reason, small_variables_first, spaced, written
from posterity.checks.likelihood import for_checking
from posterity.checks.loo import Loo, leave_one_out
from posterity.checks.predictive import Predictive, predictive_checks
from posterity.checks.prior import PriorDraws, draw_prior
from posterity.checks.sensitivity import Sensitivity, power_scaling
from posterity.checks.simulation import Simulation
from posterity.compiler.model import compile_model
from posterity.errors import Error, ModelError, PosterityWarning, UsageError
from posterity.inference.draws import Draws, reported_columns
from posterity.inference.sampler import random_stream
from posterity.languages.definition import Translation
from posterity.report.formats import check_page
from posterity.report.table import Table

STREAM = 20
PARTS = ("posterior_predictive", "prior_predictive", "loo", "sensitivity", "refits", "simulation")
PRIOR_DRAWS, FEWEST_PRIOR_DRAWS, PRIOR_NUMBERS = 4000, 200, 2_000_000
MOST_RUNS = 1_000_000
# Refits by default: as many as take about this many terms of the likelihood, within these limits.
REFIT_TERMS, FEWEST_REFITS, MOST_REFITS = 1e9, 2, 20
# A small model's refits are made long, since an outlying observation's density rests on a few draws.
SMALL_MODEL, LONG_RUN = 200, 5000


@dataclass(frozen=True, eq=False)
class Refit:
    prior: str
    fit: Fit


def _part(absent: Any = None) -> Callable:
    """An attribute that is worked out when it is first read. If it cannot be, the reason goes to `declined`."""

    def decorate(method: Callable) -> cached_property:
        @wraps(method)
        def attempt(self: Check) -> Any:
            try:
                if not method.__name__.startswith("prior") and any(
                    each.kind == "improper" for each in self.fit.warnings
                ):
                    raise ModelError("the posterior is improper")
                return method(self)
            except Error as error:
                self.declined[method.__name__] = reason(error)
                return absent

        return cached_property(attempt)

    return decorate


class Check(Result):
    """Each part is worked out when it is first read. One that does not suit the model has its reason in `declined`."""

    def __init__(
        self, fit: Fit, settings: Settings | None = None, most_refits: int | None = None, scheduler: Any = None
    ):
        self.fit, self.most_refits, self.scheduler = fit, most_refits, scheduler
        self.settings = settings or fit.settings or Settings(seed=0)
        self.declined: dict[str, str] = {}
        self.refits: list[Refit] = []
        self.simulation: Simulation | None = None

    report = LazyMethod("reporting.report")
    plot = LazyMethod("plotting.plot")

    @property
    def seed(self) -> int:
        return self.settings.seed

    @cached_property
    def _unknown_count(self) -> int:
        return sum(array[0].size for array in unknowns_of(self.fit).values())

    @cached_property
    def _split(self) -> Split:
        return split_program(self.fit.problem.translation.program, self.fit.problem.observed)

    @property
    def split(self) -> str | None:
        return self._split.describe() if self._split.clear else None

    @_part([])
    def posterior_predictive(self) -> list[Predictive]:
        values = unknowns_of(self.fit)
        return predictive_checks(likelihood_of(self.fit), values, values, random_stream(self.seed, STREAM, 0))

    @cached_property
    def _prior(self) -> PriorDraws | Error:
        problem = self.fit.problem
        count = min(PRIOR_DRAWS, max(FEWEST_PRIOR_DRAWS, PRIOR_NUMBERS // (1 + self._unknown_count)))
        try:
            require_stated_prior(self.fit)
            self._split.require_clear()
            translation = for_checking(problem.translation)
            split = split_program(translation.program, problem.observed)
            return draw_prior(split, translation, count, self.fit.seed or 0, random_stream(self.seed, STREAM, 1))
        except Error as error:
            return error

    @property
    def prior(self) -> PriorDraws:
        if isinstance(self._prior, Error):
            raise self._prior
        return self._prior

    @_part()
    def prior_draws(self) -> Draws:
        values, translation = self.prior.values, for_checking(self.fit.problem.translation)
        program = given_unknowns(replace(translation.program, model=()), reported=True)
        try:
            model = compile_model(program, translation.data, seed=self.fit.seed or 0)
            most = max(FEWEST_PRIOR_DRAWS, PRIOR_NUMBERS // (1 + model.code.columns))
            rows = written(model, spaced(values, most), random_stream(self.seed, STREAM, 2))
        except Error:  # What is derived from the unknowns may be undefined far out in the prior.
            return Draws.from_arrays({name: array[None] for name, array in values.items()})
        return Draws(tuple(replace(each, unknown=each.name in values) for each in model.outputs), rows[None])

    @_part([])
    def prior_predictive(self) -> list[Predictive]:
        likelihood = likelihood_of(self.fit)
        likelihood.require_simulable()
        likelihood.require_fair_sample()
        return predictive_checks(
            likelihood, self.prior.values, unknowns_of(self.fit), random_stream(self.seed, STREAM, 3)
        )

    @_part()
    def loo(self) -> Loo:
        likelihood, fit = likelihood_of(self.fit), self.fit
        affordable = int(
            REFIT_TERMS / (max(fit.gradients, 10_000) * (likelihood.size + 10 * self._unknown_count + SMALL_MODEL))
        )
        most = min(MOST_REFITS, max(FEWEST_REFITS, affordable)) if self.most_refits is None else self.most_refits
        most = 0 if _on_own_grid(fit) else most
        return leave_one_out(likelihood, fit.draws, self._without_each, most, insist=self.most_refits is not None)

    def _without_each(self, translations: list[Translation]) -> Iterator[Draws | None]:
        size = likelihood_of(self.fit).size + self._unknown_count
        draws = (
            LONG_RUN if size <= SMALL_MODEL and self.fit.gradients < 100 * draw_count(unknowns_of(self.fit)) else None
        )
        settings = Settings(seed=self.seed, cores=self.settings.cores, draws=draws, inits=self.settings.inits[:1])
        jobs = [(number, each, self.fit.problem.model.language) for number, each in enumerate(translations)]
        found: dict[int, Draws | None] = {}
        for job, result in run_all(_left_out, jobs, settings, self.scheduler) if jobs else ():
            found[job[0]] = result
            if self.settings.progress:
                self.settings.progress("refits", len(found), len(jobs))
        return (found[number] for number in range(len(jobs)))

    @_part()
    def sensitivity(self) -> Sensitivity:
        fit, monitor = self.fit, self.settings.monitor
        require_stated_prior(fit)
        columns = reported_columns(fit.draws.outputs, monitor or [each for each in fit.parameters if each in fit])
        columns = small_variables_first(fit.draws, columns)
        return power_scaling(
            self._split,
            fit.problem.translation.data,
            fit.draws,
            columns,
            fit.seed or 0,
            lambda: self.prior_draws,
            lambda: len(likelihood_of(fit).elements),
        )

    @_part()
    def bands(self) -> Any:
        return feature("predicting.bands", "bands")(self.fit, self.seed)

    @property
    def notes(self) -> list[str]:
        return findings.notes(self)

    @cached_property
    def warnings(self) -> list[PosterityWarning]:  # type: ignore[override]
        return [*self.fit.warnings, *findings.warnings(self)]

    def tables(self, part: str, most: int | None = SHORT_ROWS) -> list[Table | str]:
        return tables.blocks_of(self, part, most)

    def blocks(self, most: int | None = SHORT_ROWS) -> list[Table | str]:
        return [*(block for part in PARTS for block in self.tables(part, most)), "\n".join(self.notes)]

    def all_blocks(self) -> list[Table | str]:
        return self.blocks(None)

    def to_json(self) -> dict[str, Any]:
        parts = {part: tables.json_of(self, part) for part in PARTS}
        about = {"seed": self.seed, "split": self.split, "variables": self.fit.figures.as_dict()}
        return plain(about | parts | {"declined": self.declined, "warnings": self.warnings, "notes": self.notes})


def _on_own_grid(fit: Fit) -> bool:
    return bool(fit.settings) and any(getattr(fit.settings, name) is not None for name in ("grid", "weights"))


def require_stated_prior(fit: Fit) -> None:
    if _on_own_grid(fit):
        raise UsageError(
            "the grid's values and weights take the place of the model's prior", fix="state it in the model"
        )


def _left_out(task: tuple[tuple[int, Translation, str], Settings]) -> Draws | None:
    (number, translation, language), settings = task
    try:
        fit = fit_translation(translation, language, reseeded(settings, STREAM, 4, number))
    except Error:
        return None
    return None if troubled(fit) else fit.draws


def check(
    fit: Fit,
    *,
    prior: str | Sequence[str] | None = None,
    simulate: int | None = None,
    at: Any = None,
    refits: int | None = None,
    seed: int | None = None,
    cores: int | None = None,
    scheduler: Any = None,
    progress: Any = None,
    report: str | os.PathLike | None = None,
) -> Check:
    """Check a fit's model against its data and its priors. The keywords are the options of `posterity check`.

    The model is fitted again under each statement in `prior`. `simulate` fits it to that many simulated data sets,
    whose truth is drawn from the prior or given by `at`. `refits` bounds the exact refits of leave-one-out.
    """
    validate(simulate, at, refits)
    problem, settings = fit.problem, fit.settings or Settings(seed=0)
    settings = replace(settings, seed=settings.seed if seed is None else seed, cores=cores, progress=progress)
    settings = replace(settings, out=None, resume=False)
    if report:
        check_page(report, problem.inputs)
    problem.translation  # noqa: B018  A model that cannot be read again is a fault, and no reason to decline each part.
    if prior or simulate:
        require_stated_prior(fit)
    result = Check(fit, settings, refits, scheduler)
    for statements in _choices([prior] if isinstance(prior, str) else list(prior or ())):
        changed = replace(problem, model=problem.model.with_priors(statements))
        result.refits.append(Refit("; ".join(each.strip(" ;") for each in statements), solved(changed, settings)))
    if simulate:
        run = feature("checking.simulate", "simulate")
        result.simulation = run(fit, likelihood_of(fit), settings, simulate, at, scheduler)
    if report:
        result.report(report)
    return announced(result)


def validate(simulate: int | None, at: Any, refits: int | None) -> None:
    for name, value, least in (("simulate", simulate, 1), ("refits", refits, 0)):
        whole = isinstance(value, Integral) and not isinstance(value, bool)
        if value is not None and not (whole and least <= value <= MOST_RUNS):
            raise UsageError(f"{name} must be a whole number from {least} to {MOST_RUNS:,}, but is {value!r}")
    if at is not None and not simulate:
        raise UsageError("at fixes the truth of simulated data, and none were asked for", fix="add --simulate 1000")


def _choices(statements: list[str]) -> list[list[str]]:
    """Each by itself, and all together if they are about different unknowns."""
    about = {re.split("[~=]", statement)[0].strip() for statement in statements}
    return [[each] for each in statements] + ([statements] if 1 < len(statements) == len(about) else [])
