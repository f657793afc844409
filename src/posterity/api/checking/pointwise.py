"""A fit's observations one by one, and the groups of pointwise draws that ArviZ reads."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.provenance import users_name
from posterity.api.fit import Fit
from posterity.checks.given import Values, values_of
from posterity.checks.likelihood import Indices, Likelihood, Observed
from posterity.errors import Error
from posterity.inference.sampler import random_stream
from posterity.ir.traversal import unknown_names

STREAM = 23
# For each group: 200 MB.
MOST_NUMBERS = 25_000_000


def unknowns_of(fit: Fit) -> Values:
    names = unknown_names(fit.problem.translation.program)
    return values_of(fit.draws, names) or {"": np.zeros(fit.draws.chains * fit.draws.length)}


def likelihood_of(fit: Fit) -> Likelihood:
    """It is kept with the fit, and so is all that it has compiled."""
    if "likelihood" not in vars(fit):
        problem = fit.problem
        vars(fit)["likelihood"] = Likelihood(problem.translation, problem.observed, unknowns_of(fit), fit.seed or 0)
    return vars(fit)["likelihood"]


def add_groups(fit: Fit) -> None:
    """Fill `log_likelihood` and `posterior_predictive`, as far as the model has them and they are not too large."""
    if fit.origin is None or fit.interrupted or "log_likelihood" in fit.groups:
        return
    draws = fit.draws.chains * fit.draws.length
    with suppress(Error):
        if (
            draws * sum(fit.origin.data[name].size for name in fit.observations if name in fit.origin.data)
            > MOST_NUMBERS
        ):
            return
        likelihood, values = likelihood_of(fit), unknowns_of(fit)
        if draws * likelihood.size > MOST_NUMBERS:
            return
        terms = likelihood.log_likelihoods(values, likelihood.observations)
        fit.groups["log_likelihood"] = _by_name(fit, likelihood, terms, likelihood.observations, gaps=False)
        likelihood.require_uncensored()
        replicates = likelihood.replicates(values, likelihood.elements, random_stream(likelihood.seed, STREAM))
        fit.groups["posterior_predictive"] = _by_name(fit, likelihood, replicates, likelihood.elements, gaps=True)


def _by_name(fit: Fit, likelihood: Likelihood, rows: NDArray, elements: Indices, gaps: bool) -> dict[str, NDArray]:
    """In the shape of the data. Where only a part is observed, the rest is NaN if `gaps`, and otherwise left out."""

    def shaped(array: Observed) -> NDArray:
        first, last = np.searchsorted(elements, (array.start, array.stop))
        own, complete = rows[:, first:last], last - first == array.stop - array.start
        if gaps and not complete:
            own = np.full((len(rows), array.stop - array.start), np.nan)
            own[:, elements[first:last] - array.start] = rows[:, first:last]
        elif gaps and array.discrete and np.isfinite(own).all():
            own = own.astype(np.int64)
        return own.reshape(fit.draws.chains, fit.draws.length, *(array.shape if gaps or complete else own.shape[1:]))

    return {array.title if gaps else users_name(array.name): shaped(array) for array in likelihood.arrays}
