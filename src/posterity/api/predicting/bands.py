"""The bands of a regression on one covariate."""

from dataclasses import fields

import numpy as np

from posterity.api.checking.pointwise import likelihood_of
from posterity.api.fit import Fit
from posterity.api.predicting.new_rows import Rows, response_names
from posterity.api.predicting.predict import predicted
from posterity.api.problem import axes_of
from posterity.checks.given import spaced
from posterity.checks.prediction import Bands, Interval
from posterity.errors import DataError, ModelError
from posterity.ir.traversal import unknown_names

GRID_POINTS, LINES, MOST_POINTS = 61, 60, 1000
MOST_NUMBERS = 2_000_000


def bands(fit: Fit, seed: int) -> Bands:
    """Raises, with the reason, unless the model is a regression of one column on one other."""
    problem, likelihood = fit.problem, likelihood_of(fit)
    names, data = response_names(likelihood, problem.data), problem.data
    responses = [name for name in names if data[name].ndim == 1 and len(data[name]) > 2]
    length = len(data[responses[0]]) if len(responses) == 1 else 0
    others = [name for name, array in data.items() if array.shape[:1] == (length,) and name not in names]
    if len(others) != 1 or data[others[0]].ndim != 1 or axes_of(problem.model, data).indexed_by(others[0]):
        raise ModelError("the model is not a regression on a single covariate")
    if any(length in fit[name].shape[2:] for name in unknown_names(problem.translation.program) if name in fit):
        raise ModelError("the model has an unknown for each row, and so no single line")
    x = data[others[0]]
    grid = np.linspace(np.nanmin(x), np.nanmax(x), GRID_POINTS)
    shown = np.flatnonzero(np.isfinite(x))[:: 1 + length // MOST_POINTS]
    most = MOST_NUMBERS // (GRID_POINTS + len(shown))
    try:
        prediction = predicted(fit, Rows({others[0]: np.concatenate([grid, x[shown]])}, {}, {}, [], {}), seed, most)
    except DataError:  # The covariate is declared to be whole.
        grid = np.unique(grid.round())
        prediction = predicted(fit, Rows({others[0]: np.concatenate([grid, x[shown]])}, {}, {}, [], {}), seed, most)
    (response,) = prediction.responses
    if response.mean is None or response.mean_draws is None or response.name != responses[0]:
        raise ModelError("the model has no mean response on the scale of the data")
    if not np.ptp(response.mean.mean):
        raise ModelError(f"the mean response does not depend on {others[0]}")
    mean, new = (
        Interval(*(getattr(each, field.name)[: len(grid)] for field in fields(each)))
        for each in (response.mean, response.new)
    )
    y, lines = data[response.name][shown], spaced({"": response.mean_draws[:, : len(grid)]}, LINES)[""]
    return Bands(others[0], response.name, x[shown], y, y - response.mean.mean[len(grid) :], grid, lines, mean, new)
