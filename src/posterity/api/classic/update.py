"""`fit.update(data)`: the posterior after more observations, from an exact or a grid solution."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.provenance import users_name
from posterity.api.classic.exact import exact_method
from posterity.api.classic.grid import grid_method
from posterity.api.classic.solved import SolvedFit, solved_fit
from posterity.api.fit import Fit
from posterity.api.problem import Problem
from posterity.api.result import announced
from posterity.api.study import Batch, Method, Study
from posterity.errors import DataError, Error, UsageError
from posterity.inference.joint import Joint
from posterity.ir.nodes import Factor
from posterity.ir.traversal import root
from posterity.maths.distributions import DISTRIBUTIONS

# Each distinct batch is evaluated apart, so this many are put end to end.
MOST_BATCHES = 48
CHECKED_POINTS = 5


def update(
    fit: Fit, data: Any = None, *, set: Mapping | None = None, column: Any = None, sheet: Any = None
) -> SolvedFit:
    """A new fit that has seen the new observations too. Data that are not given again keep their values.

    The result is the one that all of the observations at once would give, and `history` has every step.
    """
    started, study = time.perf_counter(), study_of(fit)
    assert fit.settings
    study.split.require_clear()
    last, seed = study.batches[-1].problem, fit.settings.seed
    new, given = _new_problem(last, data, set, column, sheet)
    if absent := [name for name in study.split.observations if name not in given and name in last.data]:
        raise DataError(f"the new data have no {' or '.join(absent)}", cause="an update adds observations")
    observations = given.intersection(study.split.observations)
    in_rows = observations and all(last.data[name].ndim > _value_rank(study, name) for name in observations)
    whole = _joined(study.problem, new, given, observations) if study.problem and in_rows else None
    if whole is None:
        study = _with_batch(study, new, None, seed)
    else:
        single = all(len(new.data[name]) == 1 for name in observations)
        quick = _with_row(study, new, whole, given, seed) if single else None
        study = quick or Study.of(whole, _method(whole, fit), seed)
    return announced(solved_fit(study, fit.settings, started))


def _value_rank(study: Study, name: str) -> int:
    """The axes that one observation has. The counts of a multinomial are no rows."""
    factors = [part.statement for part in study.split.of("likelihood") if isinstance(part.statement, Factor)]
    families = [one.law.family for one in factors if (left := root(one.value)) and users_name(left.name) == name]
    return max((DISTRIBUTIONS[family].rank for family in families if isinstance(family, str)), default=0)


def _with_batch(study: Study, new: Problem, whole: Problem | None, seed: int) -> Study:
    twin = next((batch for batch in dict.fromkeys(study.batches) if _same_data(batch.problem.data, new.data)), None)
    return Study(study.method, (*study.batches, twin or _checked(study, study.method.batch(new, seed))), whole)


def _with_row(study: Study, new: Problem, whole: Problem, given: set[str], seed: int) -> Study | None:
    """A row as a batch of its own needs no compiling. None if the model would treat it otherwise among the others."""
    if len(set(study.batches)) >= MOST_BATCHES or not _is_alike_for_all(study.batches[-1], given):
        return None
    try:
        longer = _with_batch(study, new, whole, seed)
        if len(study.batches).bit_count() > 1:
            return longer
        # Whenever the batches have doubled, see that no row is skipped and that nothing depends on their number.
        points = study.posterior.draw(CHECKED_POINTS, np.random.default_rng(0))
        apart = Joint(batch.likelihood for batch in longer.batches).values(points)
        together = Joint([study.method.batch(whole, seed).likelihood]).values(points)
    except Error:  # The row alone is too short for the model.
        return None
    return longer if np.allclose(apart, together, rtol=1e-10) else None


def _method(problem: Problem, fit: Fit) -> Method:
    assert fit.settings
    return grid_method(problem, fit.settings) if fit.sampler == "grid" else exact_method(problem, fit.settings.seed)


def study_of(fit: Fit) -> Study:
    """A fit that was read from a file is solved again."""
    if isinstance(fit, SolvedFit):
        return fit.study
    if fit.sampler not in ("exact", "grid") or fit.settings is None:
        raise UsageError("only an exact or a grid posterior can be updated", fix="fit the model to all of the data")
    return Study.of(fit.problem, _method(fit.problem, fit), fit.settings.seed)


def _new_problem(old: Problem, data: Any, *options: Any) -> tuple[Problem, set[str]]:
    """The model on the new observations alone, and the names that they give. One row may come without its brackets."""
    new = old.rebind(data, *options)
    given = {name for name, array in new.data.items() if array is not old.data.get(name)}
    rows = {name: new.data[name][None] for name in given & old.data.keys() if new.data[name].ndim < old.data[name].ndim}
    values = new.data | rows
    return replace(new, data=values | _lengths(old, values, set(rows))), given


def _lengths(problem: Problem, values: Mapping[str, NDArray], changed: set[str]) -> dict[str, NDArray]:
    pairs = ((size, values[name], axis) for size, (name, axis) in problem.model.axes.lengths if name in changed)
    return {size: np.array(array.shape[axis]) for size, array, axis in pairs if size in values and axis < array.ndim}


def _joined(old: Problem, new: Problem, given: set[str], observations: set[str]) -> Problem:
    """The old rows and then the new ones."""
    lengths = {(len(old.data[name]), len(new.data[name])) for name in observations}
    arrays = {name for name in given & old.data.keys() if old.data[name].ndim}
    rows = {name for name in arrays if (len(old.data[name]), len(new.data[name])) in lengths}
    for name in rows:
        if old.data[name].shape[1:] != new.data[name].shape[1:]:
            raise DataError(f"the new rows of {name} are not of the shape of the old ones")
    values = old.data | {name: np.concatenate([old.data[name], new.data[name]]) for name in rows}
    sizes = _lengths(old, values, rows)
    for name in sorted(given - rows - sizes.keys()):
        if name in old.data and not np.array_equal(old.data[name], new.data[name], equal_nan=True):
            raise DataError(f"an update adds rows, and cannot change {name}", fix=f"leave {name} out, or fit afresh")
    checksums = old.checksums | new.checksums
    return replace(old, data=values | sizes, checksums=checksums, counted={}, data_warnings=new.data_warnings)


def _is_alike_for_all(batch: Batch, given: set[str]) -> bool:
    """Whether every observation has one and the same distribution, so that a batch needs no sight of the others."""
    settled = batch.problem.data.keys() - given - set(batch.problem.model.definition.needs().sizes)
    for part in batch.parts.split.of("likelihood"):
        factor, reads = part.statement, part.sighting.arguments
        if not isinstance(factor, Factor) or not isinstance(factor.law.family, str) or not (left := root(factor.value)):
            return False
        ranks = zip(factor.law.arguments, DISTRIBUTIONS[factor.law.family].parameters, strict=False)
        if any(argument.type.rank > parameter.rank for argument, parameter in ranks) or left.name not in given:
            return False
        if reads.counter or part.sighting.control.conditions or not reads.data <= settled:
            return False
    priors = (*(part.sighting for part in batch.parts.split.of("prior")), *batch.parts.split.bounds)
    return all(set(map(users_name, seen.arguments.data)) <= settled for seen in priors)


def _same_data(first: Mapping[str, NDArray], second: Mapping[str, NDArray]) -> bool:
    return first.keys() == second.keys() and all(np.array_equal(first[name], second[name]) for name in first)


def _checked(study: Study, batch: Batch) -> Batch:
    """The new data must leave the unknowns and their prior as they were."""
    old, new = study.batches[0].prior, batch.prior
    if (old.dimension, old.held) == (new.dimension, new.held):
        points = study.posterior.draw(CHECKED_POINTS, np.random.default_rng(0))
        if np.allclose(Joint([old]).values(points), Joint([new]).values(points), rtol=1e-10):
            return batch
    raise DataError("the new data change the model's unknowns or their prior", fix="give only new observations")
