"""Draws the elements of unknowns that have no values, such as a new group's, from their priors given the rest."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.pointwise.grown import cannot_draw, parents_first, prior_sites
from posterity.analysis.pointwise.programs import new_elements, table_name
from posterity.analysis.split import Split
from posterity.checks.given import Values, written
from posterity.compiler.model import compile_model
from posterity.errors import ModelError
from posterity.ir.nodes import Data


def completed(
    split: Split,
    data: Data,
    values: Values,
    wanted: Mapping[str, NDArray[np.bool_]],
    seed: int,
    generator: np.random.Generator,
) -> tuple[Values, list[ModelError]]:
    """`wanted` marks the elements to draw. Those that cannot be drawn stay as they are, and the reasons are given."""
    values, faults = dict(values), []
    for name in parents_first(split, wanted):
        try:
            values[name] = _drawn(split, data, values, name, wanted[name], seed, generator)
        except ModelError as error:
            faults.append(error if name in error.message else cannot_draw(name, error.cause or error.message))
    return values, faults


def _drawn(
    split: Split, data: Data, values: Values, name: str, wanted: NDArray, seed: int, generator: np.random.Generator
) -> NDArray:
    sites, width = prior_sites(split, name), int(wanted.sum())
    slots = np.where(wanted, np.cumsum(wanted).reshape(wanted.shape), 0.0)
    program = new_elements(split, sites, {name: wanted.shape}, width)
    rows = written(compile_model(program, {**data, table_name(name): slots}, seed=seed), values, generator)
    drawn, times = rows[:, :width], rows[:, width:]
    if not (times == 1).all():
        cause = "no factor gives each of them, apart from the old ones, one distribution"
        raise cannot_draw(name, cause, sites[0].part.statement)
    result = np.array(values[name], float)
    result[:, wanted] = drawn
    return result
