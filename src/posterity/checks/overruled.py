"""A prior so far from the data that the posterior stays with it, and puts the gap down to noise.

Such a posterior is just where the prior expected it. What shows the conflict is that other values fit far better.
"""

import math
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from posterity.analysis.split import Split
from posterity.compiler.model import compile_model
from posterity.inference.classic.optimize import find_summit
from posterity.inference.draws import Draws
from posterity.inference.settings import Settings
from posterity.ir.nodes import Data, Term

MOST_UNKNOWNS, STARTS = 50, 2


def far_better_fit(
    split: Split, data: Data, mean_log_likelihood: float, observations: int, chance: float, seed: int
) -> Draws | None:
    """The maximum likelihood estimate as one draw, if it beats the posterior by more than a right prior allows.

    Under a right prior a posterior draw is as good as the truth, so twice its loss is about chi-squared (Wilks).
    """
    if any(isinstance(part.statement, Term) and part.sighting.value.densities for part in split.of("likelihood")):
        return None  # A mixture's likelihood has spikes.
    target = compile_model(replace(split.likelihood(), generated=()), data, seed, jacobian=False)
    unknowns = target.dimension
    if target.held or not 0 < unknowns <= min(MOST_UNKNOWNS, observations - 2):
        return None
    summit = find_summit(target, Settings(chains=STARTS, seed=seed, cores=1))
    # With few observations the noise can be underestimated, which lengthens the tail by this ratio.
    loss = 2 * (summit.log_density - mean_log_likelihood) * (observations - unknowns) / observations
    if not summit.converged or loss < _chi_squared_bound(unknowns, chance):
        return None
    return Draws(target.outputs, target.write(summit.position[None], np.random.default_rng(0))[None])


def _chi_squared_bound(freedom: int, chance: float) -> float:
    """Exceeded with this chance, by Wilson and Hilferty's approximation."""
    variance = 2 / (9 * freedom)
    return freedom * (1 - variance - NormalDist().inv_cdf(chance) * math.sqrt(variance)) ** 3
