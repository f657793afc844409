"""The maximum likelihood estimate, the posterior mode, and the Laplace approximation around it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.split import Part, split_program
from posterity.api.classic.grid import grid_method
from posterity.api.labels import labelled
from posterity.api.problem import Problem
from posterity.api.result import Result, announced, plain
from posterity.api.settings import Settings
from posterity.api.summary import SHORT_ROWS
from posterity.compiler.model import CompiledModel, compile_model
from posterity.compiler.passes import PASS_NAMES, apply_passes
from posterity.errors import ModelError, PosterityWarning, UsageError
from posterity.inference.classic.marginals import Normal
from posterity.inference.classic.optimize import DIFFERENCE_STEP, Summit, find_summit
from posterity.inference.draws import Draws, reported_columns
from posterity.inference.joint import Joint
from posterity.inference.sampler import random_stream
from posterity.ir.nodes import Factor, Program, Unknown
from posterity.ir.traversal import root, walk
from posterity.report.digits import rounded
from posterity.report.table import Table
from posterity.wording import listed

if TYPE_CHECKING:
    from posterity.api.model import Model

STARTS = 8
# Other passes may change the unknowns or their scale, and with them the mode.
WANTED_PASSES = {"censor", "abundance", "confine", "links", "hold", "marginalise"}


@dataclass(frozen=True, eq=False)
class Maximum:
    """`slopes` times its transpose is the covariance of `values`. A value that the peak does not settle is NaN."""

    labels: list[str]
    values: NDArray
    slopes: NDArray
    height: float
    doubts: list[PosterityWarning] = field(default_factory=list)

    @property
    def sds(self) -> NDArray:
        return np.where(np.isnan(self.values), np.nan, np.linalg.norm(self.slopes, axis=1))

    def by_label(self, figures: NDArray) -> dict[str, float]:
        return dict(zip(self.labels, figures.tolist(), strict=True))


class Optimum(Result):
    """`mle`, `standard_errors`, `mode` and `laplace` are dictionaries by label, such as `theta` or `beta[2]`.

    The Laplace approximation is the normal distribution, on the declared scale, with the curvature of the mode.
    """

    def __init__(
        self,
        likelihood: Maximum | None,
        posterior: Maximum,
        warnings: list[PosterityWarning],
        notes: list[str],
        problem: Problem,
    ):
        self.labels, self.warnings, self.notes = posterior.labels, warnings, notes
        self.mle = likelihood.by_label(likelihood.values) if likelihood else {}
        self.standard_errors = likelihood.by_label(likelihood.sds) if likelihood else {}
        self.log_likelihood = likelihood.height if likelihood else math.nan
        self.mode, self.log_density = posterior.by_label(posterior.values), posterior.height
        figures = zip(posterior.values, posterior.sds, *Normal(posterior.values, posterior.sds).hdi(), strict=True)
        names = ("mean", "sd", "hdi_low", "hdi_high")
        self.laplace = {
            label: dict(zip(names, map(float, row), strict=True))
            for label, row in zip(self.labels, figures, strict=True)
        }
        self._slopes, self._axis_labels = posterior.slopes, problem.axis_labels

    @property
    def covariance(self) -> NDArray:
        """Of the Laplace approximation, in the order of `labels`."""
        return self._slopes @ self._slopes.T

    def to_json(self) -> dict[str, Any]:
        names = ("mle", "standard_errors", "log_likelihood", "mode", "log_density", "laplace", "warnings", "notes")
        return plain({name: getattr(self, name) for name in names})

    def _blocks(self, most: int | None) -> list[Table | str]:
        def row(label: str) -> list[str]:
            error, normal = self.standard_errors.get(label, math.nan), self.laplace[label]
            estimates = [rounded(value, error * 1e-3) for value in (self.mle.get(label), error)]
            shown = labelled(label, self._axis_labels)
            return [shown, *estimates, *(rounded(value, normal["sd"] * 1e-3) for value in normal.values())]

        header = ["", "mle", "std_error", "mode", "laplace_sd", "laplace_low", "laplace_high"]
        left_out = len(self.labels) - (most or len(self.labels))
        lines = [
            *[f"{left_out:,} more rows are left out: choose with --monitor, or see them --all."] * (left_out > 0),
            f"Log likelihood at its maximum: {rounded(self.log_likelihood, 1e-4)}. "
            f"Log density at the mode: {rounded(self.log_density, 1e-4)}.",
            "The mode has no Jacobian. The Laplace approximation is the normal around it; its interval holds 95%.",
        ]
        return [Table(header, list(map(row, self.labels[:most]))), "\n".join([*lines, *self.notes])]

    def blocks(self) -> list[Table | str]:
        return self._blocks(SHORT_ROWS)

    def all_blocks(self) -> list[Table | str]:
        return self._blocks(None)


def optimize(model: Model, data: Any = None, **options: Any) -> Optimum:
    """The search starts from 8 points (`chains`), or from `inits`. The same data give the same result."""
    given = {name: value for name, value in options.items() if value is not None}
    starts = len(given["inits"]) if isinstance(given.get("inits"), list | tuple) and given["inits"] else STARTS
    problem, settings = model.prepare(data, **{"chains": starts, "seed": 1} | given)
    program, warnings, notes = problem.translation.program, problem.warnings, problem.notes
    unknowns = [node for node in walk(program.definitions) if isinstance(node, Unknown)]
    discrete = {name.name for node in unknowns if (name := root(node.place)) and name.type.element == "int"}
    if not unknowns:
        raise UsageError("there is nothing to optimize: no unknown of the model bears on an observation")
    all_discrete = all(node.place.type.element == "int" for node in unknowns)
    search = _best_state if all_discrete else _best_point
    if discrete and not all_discrete:
        notes.append(f"The discrete unknowns {listed(sorted(discrete))} are summed out.")

    def is_kept(part: Part) -> bool:
        latent = isinstance(part.statement, Factor) and (name := root(part.statement.value)) and name.name in discrete
        return part.role == "likelihood" or bool(latent and not all_discrete)

    posterior, likelihood = search(problem, settings, program, "posterior"), None
    split = split_program(program, problem.observed)
    if doubt := next((part.doubt for part in split.parts if part.doubt), None):
        place = f"on line {doubt.span.line}, " if doubt.span else ""
        message = f"There is no maximum likelihood estimate: {place}{doubt.message}; {doubt.fix}."
        warnings.append(PosterityWarning("unclear_likelihood", message))
    elif split.of("likelihood"):
        only = split.rewritten(lambda part: part.statement if is_kept(part) else ())
        likelihood = search(problem, settings, only, "likelihood")
        warnings += likelihood.doubts
    return announced(Optimum(likelihood, posterior, warnings + posterior.doubts, notes, problem))


def _columns(target: CompiledModel, position: NDArray, settings: Settings) -> tuple[list[str], NDArray]:
    """What the unknowns settle, which leaves out random draws."""
    rows = target.write(np.tile(position, (64, 1)), random_stream(settings.seed, 0))
    columns = reported_columns(target.outputs, settings.monitor)
    fixed = {output.name for output in target.outputs if output.unknown or not output.integer}
    fixed -= {"deviance"}  # BUGS always reports it, and it is flat at the estimate, so its sd would mean nothing.
    draws = Draws(target.outputs, rows[None])
    kept = [at for at in columns if (rows[:, at] == rows[0, at]).all() and draws.labels[at].partition("[")[0] in fixed]
    return [draws.labels[at] for at in kept], np.array(kept, np.intp)


def _best_state(problem: Problem, settings: Settings, program: Program, what: str) -> Maximum:
    target = compile_model(program, problem.translation.data, settings.seed, jacobian=False, declared_scale=True)
    grid: Any = grid_method(problem, settings).solve(Joint([target]))
    cell = np.unravel_index(grid.weights.argmax(), grid.weights.shape)
    position = np.array([axis.nodes[at] for axis, at in zip(grid.axes, cell, strict=True)])
    labels, columns = _columns(target, position, settings)
    values = target.write(position[None], random_stream(settings.seed, 0))[0, columns]
    tied = np.count_nonzero(grid.weights > grid.weights.max() * (1 - 1e-10)) > 1
    doubts = [PosterityWarning("multimodal", f"The {what} is as high at other values as at those shown.")] * int(tied)
    return Maximum(
        labels, values, np.full((len(labels), 1), np.nan), grid.log_mass + math.log(grid.weights.max()), doubts
    )


def _best_point(problem: Problem, settings: Settings, program: Program, what: str) -> Maximum:
    translation = apply_passes(replace(problem.translation, program=program), disabled=set(PASS_NAMES) - WANTED_PASSES)
    target = compile_model(translation.program, translation.data, settings.seed, jacobian=False)
    target.starts = translation.starts
    if held := [each.name for each in target.coordinates if each.held]:
        cause = f"{listed(dict.fromkeys(held))} cannot be summed out, or the density jumps as it changes"
        raise UsageError("this model has no gradient to climb", cause=cause, fix="sample it with posterity fit")
    summit = find_summit(target, settings)
    try:
        labels, columns = _columns(target, summit.position, settings)
    except ModelError:  # A peak often lies on a bound, where a generated quantity may have no value.
        bare = replace(translation.program, generated=())
        target = compile_model(bare, translation.data, settings.seed, jacobian=False)
        labels, columns = _columns(target, summit.position, settings)

    def outputs(displacements: Any) -> NDArray:
        positions = summit.position + np.reshape(displacements, (-1, target.dimension))
        return target.write(positions, random_stream(settings.seed, 0))[:, columns]

    values, slopes = outputs(0 * summit.position)[0], np.full((len(labels), 1), np.nan)
    if summit.steps is not None:
        steps = DIFFERENCE_STEP * summit.steps.T
        slopes = (outputs(steps) - outputs(-steps)).T / (2 * DIFFERENCE_STEP)
        slopes = np.column_stack([slopes, 0 * values])
    loose, bounded = np.zeros((2, len(labels)), bool)
    slack = 1e-2 * np.linalg.norm(slopes, axis=1) + 1e-7 * (1 + abs(values))
    for drift in summit.drifts:
        further, back = outputs([drift, -drift])
        loose |= ~(abs(further - values) <= slack)
        bounded |= ~(abs(back - values) <= slack) | (abs(further) < 1e-3 * abs(values))
    values[bounded & ~loose] = values[bounded & ~loose].round(7) + 0.0
    values[loose | (not summit.converged)], slopes[loose | bounded] = np.nan, np.nan
    doubts = _doubts(summit, what, np.array(labels)[loose].tolist(), np.array(labels)[bounded & ~loose].tolist())
    return Maximum(labels, values, slopes, summit.log_density if summit.converged else math.nan, doubts)


def _doubts(summit: Summit, what: str, loose: list[str], bounded: list[str]) -> list[PosterityWarning]:
    if not summit.converged:
        message = (
            f"The search found no highest point of the {what}. It may rise without limit, as it does where the scale "
            "of a hierarchy shrinks to 0, or be too rough to climb. Sample the model with posterity fit."
        )
        return [PosterityWarning("not_converged", message)]
    found = []
    if not summit.smooth:
        message = f"The {what} has a kink at its peak, so the estimates are rough and its curvature gives no sd."
        found.append(PosterityWarning("boundary", message))
    if loose:
        message = f"The {what} does not settle {listed(loose)}: it is flat, or rises for ever, as they change."
        found.append(PosterityWarning("unidentified", message))
    if bounded:
        message = f"The {what} is highest at a bound of {listed(bounded)}, where its curvature gives no sd."
        found.append(PosterityWarning("boundary", message))
    if summit.rival and not loose:
        message = (
            f"The {what} has several peaks. The highest that was found is shown, and no normal describes them all."
        )
        found.append(PosterityWarning("multimodal", message))
    return found
