"""Small targets for the samplers' tests, and a check of draws against known moments."""

from functools import cache

import numpy as np

import posterity
from posterity.compiler.model import compile_model
from posterity.inference.convergence import effective_size

STANDARD_ERRORS = 4.5


def stan_target(text, **data):
    """With no passes, so that the sampler meets the model as it is written."""
    translation = posterity.stan(text).prepare(data)[0].translation
    return compile_model(translation.program, translation.data)


@cache
def schools():
    """A hierarchy with a random generated quantity."""
    return stan_target(
        """data { vector[4] y; }
        parameters { real mu; real<lower=0> tau; vector[4] z; }
        model { mu ~ normal(0, 5); tau ~ normal(0, 3); z ~ std_normal(); y ~ normal(mu + tau * z, 4); }
        generated quantities { real fresh = normal_rng(mu, tau); real one = 1; }""",
        y=[3.0, -1, 8, 2],
    )


def assert_mean(draws, right):
    """For draws of shape (chain, draw)."""
    draws = np.asarray(draws, float)
    assert abs(draws.mean() - right) < STANDARD_ERRORS * draws.std() / np.sqrt(effective_size(draws))


def kinds(result):
    return {warning.kind for warning in result.warnings}


def message(result, kind):
    return next(warning.message for warning in result.warnings if warning.kind == kind)
