"""`check --simulate`: data from the model, a refit to each set, and the truth beside each posterior."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.pointwise.laws import cannot_simulate
from posterity.analysis.provenance import users_name
from posterity.api.checking.refits import fit_translation, reseeded, run_all, troubled
from posterity.api.fit import Fit
from posterity.api.settings import Settings
from posterity.checks.completion import completed
from posterity.checks.datasets import Datasets
from posterity.checks.given import Values, draw_count, small_variables_first, spaced, values_of
from posterity.checks.likelihood import Likelihood
from posterity.checks.prior import draw_prior
from posterity.checks.simulation import RANKED_DRAWS, Simulation, posterior_figures, rank_among
from posterity.compiler.lowering.variables import UNASSIGNED_INT
from posterity.compiler.model import compile_model
from posterity.compiler.passes import PASS_NAMES, apply_passes
from posterity.errors import DataError, Error, ModelError, UsageError
from posterity.files.data import gather
from posterity.inference.draws import Draws, reported_columns
from posterity.inference.sampler import random_stream
from posterity.inference.settings import DEFAULT_DRAWS
from posterity.ir.nodes import Data
from posterity.ir.traversal import unknown_names
from posterity.languages.definition import Translation
from posterity.wording import listed

STREAM = 22
MOST_QUANTITIES = 200
MOST_RHAT, LEAST_EFFECTIVE = 1.03, 2 * RANKED_DRAWS
TASK_RUNS, TASK_NUMBERS, BATCH_NUMBERS = 10, 100_000, 4_000_000
# Simulation gives up if the model's declarations refuse this many data sets for each that they accept.
MOST_REFUSALS = 50


@dataclass(frozen=True, eq=False)
class Run:
    number: int
    truth: Values
    data: Data


@dataclass(frozen=True, eq=False)
class Task:
    translation: Translation
    language: str
    columns: NDArray
    runs: list[Run]


@dataclass(frozen=True, eq=False)
class Outcome:
    figures: NDArray
    thinned: Values
    troubled: bool


def simulate(fit: Fit, likelihood: Likelihood, settings: Settings, runs: int, at: Any, scheduler: Any) -> Simulation:
    names = unknown_names(likelihood.translation.program)
    if not names:
        raise ModelError("the model has no unknowns to recover")
    datasets, generator = Datasets(likelihood), random_stream(settings.seed, STREAM)
    _require_separate_observations(fit, datasets)
    layout = _as_draws(spaced(values_of(fit.draws, names), 1))
    masks = {output.name: output.reported for output in fit.draws.outputs}
    columns = reported_columns([replace(output, reported=masks[output.name]) for output in layout.outputs])
    columns = np.sort(small_variables_first(layout, columns)[:MOST_QUANTITIES])
    source = _Runs(datasets, _truths(fit, likelihood, runs, at, generator), generator)
    translation = replace(likelihood.translation, program=datasets.program)
    made, step = islice(source, runs), max(1, min(TASK_RUNS, TASK_NUMBERS // likelihood.size))
    batches = iter(lambda: list(islice(made, step)), [])
    tasks = (Task(translation, fit.problem.model.language, columns, batch) for batch in batches)

    if fit.sampler == "nuts" and apply_passes(translation, settings.no_pass).program is translation.program:
        # Looking for something to simplify takes a quarter of a small refit.
        settings = replace(settings, sampler="nuts", no_pass=PASS_NAMES)
    rows: dict[int, tuple] = {}
    faults: list[Error] = []
    for task, outcomes in run_all(fit_runs, tasks, settings, scheduler):
        for run, outcome in zip(task.runs, outcomes, strict=True):
            if isinstance(outcome, Error):
                faults.append(outcome)
                continue
            both = {name: np.concatenate([run.truth[name], outcome.thinned[name]]) for name in names}
            table = np.column_stack([_as_draws(both).values[0][:, columns], datasets.log_likelihoods(run.data, both)])
            ranks = rank_among(table[1:], table[0], random_stream(settings.seed, STREAM, run.number, 0))
            rows[run.number] = (table[0, :-1], outcome.figures, ranks, outcome.troubled, len(table) - 1)
        if settings.progress:
            settings.progress("simulations", len(rows) + len(faults), runs)
    if not rows:
        raise faults[0]
    truths, figures, ranks, troubles, most = map(np.array, zip(*map(rows.get, sorted(rows)), strict=True))
    # In BUGS, some elements of an array of unknowns may be only generated, and so have no truth.
    known = (np.isfinite(truths) & (truths != UNASSIGNED_INT)).all(axis=0)
    truths, figures, ranks = truths[:, known], figures[:, :, known], ranks[:, np.append(known, True)]
    labels = [layout.labels[column] for column in columns[known]]
    counts = int(most[0]), int(troubles.sum()), len(faults), source.refused
    return Simulation(labels, truths, figures, ranks if at is None else None, *counts)


def fit_runs(job: tuple[Task, Settings]) -> list[Outcome | Error]:
    return [_fit_run(*job, run) for run in job[0].runs]


def _fit_run(task: Task, settings: Settings, run: Run) -> Outcome | Error:
    translation = task.translation
    # The language's starting values suit only the real data.
    starts = {
        name: np.where(np.isnan(start), np.nan, run.truth[name][0].reshape(start.shape))
        for name, start in translation.starts.items()
        if name in run.truth
    }
    translation = replace(translation, data={**translation.data, **run.data}, starts=starts)
    try:
        fit, doubtful = _long_enough(
            translation, task.language, reseeded(replace(settings, inits=()), STREAM, run.number)
        )
    except Error as error:
        return error
    values = values_of(fit.draws, list(run.truth))
    figures = posterior_figures(_as_draws(values).values[0][:, task.columns])
    return Outcome(figures, spaced(values, RANKED_DRAWS), doubtful)


def _long_enough(translation: Translation, language: str, settings: Settings) -> tuple[Fit, bool]:
    """A fit, and whether it is doubtful. Ranks need fewer effective draws than the default stopping rule asks for."""
    if settings.draws is None and settings.until_ess is None:
        fit = fit_translation(translation, language, replace(settings, draws=DEFAULT_DRAWS))
        unmixed = (fit.figures.rhat > MOST_RHAT) | (fit.figures.ess_bulk < LEAST_EFFECTIVE)
        if not unmixed.any():
            return fit, any(warning.kind in ("multimodal", "improper") for warning in fit.warnings)
    fit = fit_translation(translation, language, settings)
    return fit, troubled(fit)


def _as_draws(values: Values) -> Draws:
    return Draws.from_arrays({name: array[None] for name, array in values.items()})


class _Runs:
    """A data set that the model's declarations refuse is dropped with its truth, which keeps the two in step."""

    def __init__(self, datasets: Datasets, truths: Iterator[Values], generator: np.random.Generator):
        self.datasets, self.truths, self.generator, self.refused = datasets, truths, generator, 0

    def __iter__(self) -> Iterator[Run]:
        for number in count():
            while (data := self.datasets.simulate(truth := next(self.truths), self.generator)) is None:
                self.refused += 1
                if self.refused > MOST_REFUSALS * (number + 4):
                    raise cannot_simulate("nearly all simulated data break the bounds declared for them, or overflow")
            yield Run(number, truth, data)


def _truths(fit: Fit, likelihood: Likelihood, runs: int, at: Any, generator: np.random.Generator) -> Iterator[Values]:
    names, translation = unknown_names(likelihood.translation.program), likelihood.translation
    example = spaced(values_of(fit.draws, names), 1)
    size = min(runs + runs // 10 + 10, max(100, BATCH_NUMBERS // (1 + sum(each.size for each in example.values()))))
    point = None if at is None else _point(at, example, translation, likelihood.seed)
    while True:
        if point is None:
            values = draw_prior(likelihood.split, translation, size, likelihood.seed, generator).values
        else:
            values = {name: point.get(name, example[name][0])[None].repeat(size, 0) for name in names}
            absent = {name: np.ones(example[name].shape[1:], bool) for name in names if name not in point}
            values, faults = completed(likelihood.split, translation.data, values, absent, likelihood.seed, generator)
            if faults:
                raise UsageError(f"the point gives no value for {listed(absent)}", cause=faults[0].cause)
        for row in range(draw_count(values)):
            yield {name: values[name][row : row + 1] for name in names}


def _point(at: Any, example: Values, translation: Translation, seed: int) -> dict[str, NDArray]:
    """It may leave out arrays, such as the effects of groups, which are then drawn anew for each run."""
    dataset = gather(at)
    point = {name: np.asarray(dataset.numbers(name), float) for name in dataset.entries}
    if strays := [name for name in point if name not in example]:
        raise UsageError(f"{listed(strays)} is no unknown of the model", cause=f"they are {listed(example)}")
    if absent := [name for name in example if name not in point and example[name].ndim == 1]:
        raise UsageError(f"the point gives no value for {listed(absent)}")
    for name, value in point.items():
        if value.shape != (shape := example[name].shape[1:]) and not value.size == np.prod(shape) == 1:
            cause = f"its shape is {list(value.shape)}, and the model's is {list(shape)}"
            raise DataError(f"the value given for {name} has the wrong size", cause=cause)
    model = compile_model(replace(translation.program, model=(), generated=()), translation.data, seed, False, True)
    known = {name: point.get(name, draws[0]) for name, draws in example.items()}
    if any(np.isnan(value).all() for value in point.values()):
        raise DataError("the point has missing values")
    model.unconstrain(known, np.zeros(model.dimension + model.held))  # Raises if a constraint is broken.
    return {name: value.reshape(example[name].shape[1:]) for name, value in point.items()}


def _require_separate_observations(fit: Fit, datasets: Datasets) -> None:
    """A language may compute tables from the observations, and simulated data would leave those stale."""
    problem, likelihood = fit.problem, datasets.likelihood
    if problem.model.language == "stan":
        return
    names = {users_name(array.name) for array in likelihood.arrays} & problem.data.keys()
    moved = {name: _moved(problem.data[name]) for name in names}
    try:
        other = replace(problem, data=problem.data | moved).translation.data
    except Error:
        return
    for name, array in problem.translation.data.items():
        stale = name in other and array.dtype.kind == "f" and not np.array_equal(array, other[name], equal_nan=True)
        if stale and users_name(name) not in names:
            raise cannot_simulate(f"the model computes {users_name(name)} from them before it is fitted")


def _moved(array: NDArray) -> NDArray:
    """Other values that the model can take, with the same gaps."""
    moved, known = np.array(array, float), ~np.isnan(array)
    moved[known] = moved[known].min(initial=np.inf)
    return moved
