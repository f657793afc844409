"""The passes on Python models, whose indices count from 0, against quadrature."""

import numpy as np
import pytest
from scipy import stats

import posterity
from posterity.distributions import Binomial, Gamma, Poisson, Uniform
from posterity.ir.traversal import unknown_names

COUNTS = np.array([[2, 1, 3], [0, 1, 0], [7, 5, 6]])
WEIGHTS = np.array([9.0, 1.0, 2.0, 4.0])
GROUPS = np.repeat([1, 2, 3], 3)  # With no 0 among them, an index that is one too low is still in range.
GRID = np.linspace(0.5, 3, 501)[:, None]


def gathered(y, g, w):
    a = ~Uniform(0.5, 3)
    t = ~Gamma(a * w, 2)
    y = ~Poisson(t[g])  # noqa: F841


def looped(y, g, w):
    a = ~Uniform(0.5, 3)
    t = ~Gamma(a * w, 2)
    for i in range(len(y)):
        y[i] = ~Poisson(t[g[i]])


def sliced_prior(y, g, w):
    a = ~Uniform(0.5, 3)
    t = ~Gamma(a * w[1:], 2)
    y = ~Poisson(t[g - 1])  # noqa: F841


def rows(y, g, w):
    a = ~Uniform(0.5, 3)
    t = ~Gamma(a * w, 2)
    for i in range(3):
        y[3 * i : 3 * i + 3] = ~Poisson(t[i + 1])


def assert_last_means(function, name, means, weights):
    model, data = posterity.model(function), {"y": COUNTS.ravel(), "g": GROUPS, "w": WEIGHTS}
    fit = model.fit(data, seed=1, draws=500)
    size = fit[name].shape[-1]
    for place, right in enumerate(np.average(means, axis=0, weights=weights), size - 2):
        found = fit.figures[f"{name}[{place}]"]
        assert found["mean"] == pytest.approx(right, abs=5 * found["mcse_mean"])
    return unknown_names(fit.problem.simplified().program)


@pytest.mark.parametrize("function", [gathered, looped, sliced_prior, rows])
def test_each_rate_gets_its_own_counts_and_its_own_prior(function):
    shapes, totals = GRID * WEIGHTS[1:], COUNTS.sum(axis=1)
    sampled = assert_last_means(
        function, "t", (shapes + totals) / 5, stats.nbinom.pmf(totals, shapes, 0.4).prod(axis=1)
    )
    assert function is rows or list(sampled) == ["a"]


def test_each_abundance_gets_its_own_counts():
    def visits(y, g, w):
        a = ~Uniform(0.5, 3)
        size = ~Poisson(a * w)
        y = ~Binomial(size[g], 0.6)  # noqa: F841

    sizes = np.arange(60)[:, None, None]
    joint = stats.poisson.pmf(sizes, GRID * WEIGHTS[1:]) * stats.binom.pmf(COUNTS.T, sizes, 0.6).prod(axis=1)[:, None]
    sampled = assert_last_means(visits, "size", (sizes * joint).sum(0) / joint.sum(0), joint.sum(0).prod(axis=1))
    assert list(sampled) == ["a"]


def test_a_discrete_unknown_under_a_new_axis_is_summed_out():
    @posterity.model
    def occupancy(y):
        p = ~Uniform(0, 1)
        z = ~Binomial(1, 0.5, size=len(y))
        y = ~Binomial(1, z[:, None] * p, size=y.shape)

    fit, p = occupancy.fit({"y": [[0, 0, 0], [1, 0, 1]]}, seed=1), np.linspace(0, 1, 1001)
    right = np.average(p, weights=(1 + (1 - p) ** 3) * p**2 * (1 - p))
    assert fit.details["updates"]["z"] == "summed out"
    assert fit.figures["p"]["mean"] == pytest.approx(right, abs=5 * fit.figures["p"]["mcse_mean"])
