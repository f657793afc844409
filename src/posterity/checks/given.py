"""Runs a program on given draws of its unknowns."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.pointwise.programs import GIVEN, given_unknowns
from posterity.compiler.model import CompiledModel, compile_model
from posterity.errors import Error, UsageError
from posterity.inference.draws import Draws
from posterity.inference.joint import Joint
from posterity.ir.nodes import Data, Program

# Draws of variables, each with shape (draw, ...).
Values = Mapping[str, NDArray]

PIECE_NUMBERS = 250_000  # Rows are written a few at a time, so that Ctrl-C gets through.


def values_of(draws: Draws, names: list[str] | None = None) -> dict[str, NDArray]:
    """With the chains end to end."""
    names = [output.name for output in draws.outputs] if names is None else [name for name in names if name in draws]
    return {name: draws[name].reshape(draws.chains * draws.length, *draws[name].shape[2:]) for name in names}


def draw_count(values: Values) -> int:
    return len(next(iter(values.values()))) if values else 1


def spaced(values: Values, most: int) -> Values:
    """At most so many draws, from all parts of the run."""
    count = draw_count(values)
    if count <= most:
        return values
    rows = np.arange(most) * count // most
    return {name: array[rows] for name, array in values.items()}


def small_variables_first(draws: Draws, columns: NDArray) -> NDArray:
    """So that a long array does not crowd out the rest where only some columns are taken."""
    sizes = np.array([math.prod(output.shape) for output in draws.outputs], int)
    return columns[np.argsort(sizes.repeat(sizes)[columns], kind="stable")]


def positions_for(model: CompiledModel, values: Values) -> NDArray:
    """For a model whose program came from `given_unknowns`."""
    count = draw_count(values)
    positions = np.empty((count, model.dimension + model.held))
    for each in model.coordinates:
        name = each.name.removeprefix(GIVEN)
        if name not in values:
            raise UsageError(f"the fit holds no draws of {name}", fix="fit the model again, without --monitor")
        if math.prod(values[name].shape[1:]) != each.size:
            raise UsageError(f"the draws of {name} do not have the size that the model gives it")
        block, start = values[name].reshape(count, each.size), each.offset + each.held * model.dimension
        positions[:, start : start + each.size] = np.nan_to_num(block) if each.held else block
    return positions


def written(model: CompiledModel, values: Values, generator: np.random.Generator) -> NDArray:
    """A row of outputs for each draw. It is NaN where the program rejects the draw."""
    positions = positions_for(model, values)
    rows = np.empty((len(positions), model.code.columns))
    write, step = model.writer(generator), max(16, PIECE_NUMBERS // (1 + model.code.columns))
    for start in range(0, len(positions), step):
        write(positions[start : start + step], rows[start : start + step])
    return rows


def log_densities(program: Program, data: Data, values: Values, seed: int) -> NDArray:
    """On the declared scale."""
    model = compile_model(given_unknowns(replace(program, generated=())), data, seed=seed)
    return Joint([model]).values(positions_for(model, values))


def shortest_interval(ordered: NDArray, probability: float = 0.95) -> tuple[NDArray, NDArray]:
    """Of draws that are sorted along the first axis."""
    span = min(math.floor(probability * len(ordered)), len(ordered) - 1)
    first = (ordered[span:] - ordered[: len(ordered) - span]).argmin(axis=0)[None]
    return np.take_along_axis(ordered, first, 0)[0], np.take_along_axis(ordered, first + span, 0)[0]


def reason(error: Error) -> str:
    """A fault on one line."""
    place = f" (line {error.span.line})" if error.span else ""
    return error.message + (f": {error.cause}" if error.cause else "") + place + (f"; {error.fix}" if error.fix else "")
