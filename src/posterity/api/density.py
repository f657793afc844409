"""The log density and its gradient at one point."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.split import split_program
from posterity.api.result import Result, announced, plain
from posterity.api.summary import SHORT_ROWS
from posterity.compiler.model import CompiledModel, compile_model
from posterity.compiler.target import Output
from posterity.errors import DataError, PosterityWarning
from posterity.files.data import gather
from posterity.inference.draws import element_labels
from posterity.ir.nodes import Assign, Node, Program, Unknown
from posterity.ir.traversal import rewrite
from posterity.report.digits import NO_FIGURE
from posterity.report.table import Table
from posterity.runtime.workspace import Status
from posterity.wording import listed

if TYPE_CHECKING:
    from posterity.api.model import Model

NOT_UNKNOWN = -1


@dataclass(repr=False)
class Density(Result):
    """The prior and the likelihood are `None` where the model does not tell them apart."""

    log_density: float
    log_prior: float | None
    log_likelihood: float | None
    gradient: dict[str, NDArray]  # NaN for an element that is discrete, or is not an unknown.
    warnings: tuple[PosterityWarning, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return plain(vars(self))

    def _blocks(self, most: int | None) -> list[Table | str]:
        totals = [[name, _text(getattr(self, name))] for name in ("log_density", "log_prior", "log_likelihood")]
        rows = [
            [label, _text(value)]
            for name, array in self.gradient.items()
            for label, value in zip(element_labels(Output(name, array.shape)), array.flat, strict=True)
            if not math.isnan(value)
        ]
        blocks: list[Table | str] = [Table(totals[0], totals[1:])]
        if rows:
            blocks.append(Table(["", "gradient"], rows[:most]))
        if most and len(rows) > most:
            blocks.append(f"{len(rows) - most:,} more rows are left out: --all shows them.")
        return blocks

    def blocks(self) -> list[Table | str]:
        return self._blocks(SHORT_ROWS)

    def all_blocks(self) -> list[Table | str]:
        return self._blocks(None)


def _text(value: float | None) -> str:
    return NO_FIGURE if value is None else f"{value:.10g}"


def density(model: Model, data: Any = None, at: Any = None, unconstrained: bool = False, **options: Any) -> Density:
    """The log density at the point `at`, with all constants, on the declared scale and with no Jacobian.

    With `unconstrained`, the point is on the sampler's scale, and the Jacobian counts as part of the prior.
    """
    problem, settings = model.prepare(data, **options)
    program, values = problem.translation.program, problem.translation.data

    def compiled(program: Program, jacobian: bool = unconstrained) -> CompiledModel:
        return compile_model(program, values, settings.seed, jacobian, declared_scale=not unconstrained)

    target = compiled(program)
    places = _places(target, settings.seed)
    position = _position(at, places, target.dimension + target.held)
    log_density, gradient = target.log_density_gradient(position)
    warnings = problem.warnings
    if not math.isfinite(log_density):
        warnings.append(PosterityWarning("zero_density", f"This point has no density.\n{target.explain(position)}"))
    log_prior = log_likelihood = None
    if (split := split_program(program, problem.observed)).clear:
        log_prior = _value(compiled(split.prior()), position)
        log_likelihood = _value(compiled(split.likelihood(), jacobian=False), position)
    padded = np.concatenate([gradient, np.full(target.held + 1, np.nan)])
    gradients = {name: np.asarray(padded[place]) for name, place in places.items()}
    return announced(Density(log_density, log_prior, log_likelihood, gradients, tuple(warnings)))


def _value(target: CompiledModel, position: NDArray) -> float:
    result = np.zeros(1)
    return float(result[0]) if target.density_entry()(position, None, result) == Status.OK else -math.inf


def _coordinates(target: CompiledModel) -> dict[str, NDArray]:
    ranges: dict[str, list[NDArray]] = {}
    for each in target.coordinates:
        ranges.setdefault(each.name, []).append(np.arange(each.size) + each.offset + each.held * target.dimension)
    return {name: np.concatenate(parts) for name, parts in ranges.items()}


def _places(target: CompiledModel, seed: int) -> dict[str, NDArray]:
    """For each element of each unknown, its coordinate. A variable with fewer coordinates than elements is flat."""

    def unbound(node: Node) -> Node | tuple:
        if isinstance(node, Unknown):
            return replace(node, constraint=None)
        return () if isinstance(node, Assign) else node

    # With no constraints, giving each element its own number shows where it goes.
    bare = replace(target.program, definitions=rewrite(target.program.definitions, unbound), model=(), generated=())
    probe = compile_model(bare, target.data, seed, jacobian=False, declared_scale=True)
    shapes = {output.name: output.shape for output in probe.outputs}
    theirs, ours = _coordinates(probe), _coordinates(target)
    shapes = {name: shapes.get(name) or probe.code.shapes[name] for name in ours}
    numbers = {name: np.arange(math.prod(shape), dtype=float).reshape(shape) for name, shape in shapes.items()}
    elements = probe.unconstrain(numbers, np.zeros(probe.dimension + probe.held)).astype(np.intp)
    places = dict(ours)
    for name, coordinates in ours.items():
        if len(coordinates) == len(theirs[name]):
            places[name] = np.full(shapes[name], NOT_UNKNOWN)
            np.put(places[name], elements[theirs[name]], coordinates)
    return places


def _position(at: Any, places: dict[str, NDArray], size: int) -> NDArray:
    point, position = gather(at), np.zeros(size)
    for name, place in places.items():
        wanted = place != NOT_UNKNOWN
        if not wanted.any():
            continue
        if name not in point.entries:
            fix = f"give --at a file with a value for each of {listed(places)}"
            raise DataError(f"the point gives no value for {name}", fix=fix)
        value = point.numbers(name)
        if value.shape != place.shape and not (value.size == place.size and (place.ndim == 1 or place.size == 1)):
            cause = f"its shape is {list(value.shape)}, and the model needs {list(place.shape)}"
            raise DataError(f"the point's value for {name} has the wrong size", cause=cause)
        position[place[wanted]] = value.reshape(place.shape)[wanted]
        if np.isnan(position[place[wanted]]).any():
            raise DataError(f"the point has a missing value in {name}")
    return position
