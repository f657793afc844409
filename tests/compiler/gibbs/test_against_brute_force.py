"""Gibbs draws of random models, against sums and integrals of the plain log density."""

import numpy as np
import pytest
from scipy.special import softmax

from posterity.compiler.model import compile_model
from tests.compiler.gibbs.models import assert_mean, discrete_network, every_state, log_densities, nearly_conjugate


def moments(target, positions, log_weights, name):
    """The mean and sd of each element of a variable."""
    kept = log_weights > log_weights.max() - 30
    rows, weights = target.write(positions[kept], np.random.default_rng(0)), softmax(log_weights[kept])
    sizes = [int(np.prod(output.shape)) for output in target.outputs]
    place = [output.name for output in target.outputs].index(name)
    values = rows[:, sum(sizes[:place]) :][:, : sizes[place]]
    return weights @ values, np.sqrt(weights @ (values - weights @ values) ** 2)


@pytest.mark.parametrize("number", range(12))
def test_discrete_networks(number):
    model, data, translation = discrete_network(number, reals=False)
    truth = every_state(translation, [])
    fit = model.fit(data, sampler="gibbs", seed=number, draws=4000)
    for element, mean in enumerate(moments(*truth, "b")[0], 1):
        if f"b[{element}]" in fit.to_json()["variables"]:
            assert_mean(fit, f"b[{element}]", mean)
    assert_mean(fit, "k", moments(*truth, "k")[0][0])


@pytest.mark.parametrize("number", range(30))
def test_models_that_are_conjugate_or_only_look_so(number):
    model, data, translation = nearly_conjugate(number)
    target = compile_model(translation.program, translation.data)
    axis = np.linspace(-9, 9, 121)
    grid = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    log_weights = log_densities(target, grid)
    fit = model.fit(data, sampler="gibbs", seed=number, draws=4000)
    for element, (mean, sd) in enumerate(zip(*moments(target, grid, log_weights, "u"), strict=True), 1):
        assert_mean(fit, f"u[{element}]", mean, sd)
