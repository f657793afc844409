"""The fit of a metric, against normal distributions and SciPy's linear algebra."""

import numpy as np
import pytest
from scipy import linalg

from posterity.inference.metric import Metric, MetricFitter, memory_needed
from posterity.inference.native.layout import BLOCK_DOUBLES, DENSE


def fitted(x, g, searched, step_cost=1000.0, keep_all=False):
    fitter = MetricFitter(x.shape[2], step_cost)
    return fitter(Metric(np.ones(x.shape[2])), x, g, searched, keep_all, walled=False), fitter


def covariance_of(metric):
    factor = metric.factor
    symmetric = factor if metric.rank == DENSE else np.eye(len(metric.scale)) + factor[::2].T @ factor[1::2]
    return np.outer(metric.scale, metric.scale) * (symmetric @ symmetric)


@pytest.mark.parametrize("dimension", [2, 3, 8, 9, 17, 70])
def test_it_is_exact_for_a_normal_from_any_points(dimension):
    generator = np.random.default_rng(dimension)
    units, mixing = np.exp(5 * generator.normal(size=dimension)), generator.normal(size=(dimension, dimension + 3))
    covariance = mixing @ mixing.T
    x = generator.uniform(size=(100, 2, dimension)) @ np.linalg.cholesky(covariance).T
    metric, fitter = fitted(x * units, -x @ np.linalg.inv(covariance) / units, dimension, keep_all=True)
    assert covariance_of(metric) / np.outer(units, units) == pytest.approx(covariance, abs=1e-4)
    assert fitter.excess == pytest.approx(x.var(axis=0).mean(axis=0) / np.diag(covariance), rel=1e-4)


def test_its_directions_are_those_of_the_geometric_mean():
    generator = np.random.default_rng(0)
    x, g = (generator.normal(size=(100, 1, 11)) @ generator.normal(size=(11, 11)) for _ in range(2))
    metric, _ = fitted(x, g, 11, keep_all=True)
    x, g = ((each - each.mean(axis=0))[:70, 0] * metric.scale**power for each, power in ((x, -1), (g, 1)))
    mean = linalg.solve(g.T @ g, linalg.sqrtm(g.T @ g @ x.T @ x).real)
    assert metric.factor @ mean == pytest.approx(mean @ metric.factor, abs=1e-4)


def test_a_few_directions_are_found_among_many():
    generator = np.random.default_rng(0)
    directions = np.linalg.qr(generator.normal(size=(200, 3)))[0]
    root = np.eye(200) + directions * [8, -0.9, -0.95] @ directions.T
    z = generator.normal(size=(200, 4, 200))
    metric, _ = fitted(z @ root, -z @ np.linalg.inv(root), searched=16)
    assert 3 <= metric.rank <= 16
    assert np.linalg.cond(linalg.solve(linalg.sqrtm(covariance_of(metric)).real, root)) < np.linalg.cond(root) / 20


def test_noise_is_not_taken_for_correlation():
    x = np.log(np.random.default_rng(0).gamma(2, size=(100, 4, 100)))
    assert fitted(x, 2 - np.exp(x), 100, step_cost=500.0)[0].rank == 0


@pytest.mark.parametrize("seed", range(60))
def test_any_draws_give_a_usable_metric_within_its_memory(seed):
    generator = np.random.default_rng(seed)
    draws, chains, dimension = (int(generator.choice(sizes)) for sizes in ([1, 4, 9, 60], [1, 4], [1, 2, 7, 30, 120]))
    searched = int(generator.choice([0, min(16, dimension), dimension]))
    x, g = generator.normal(size=(2, draws, chains, dimension)) * 10 ** generator.uniform(-30, 30, dimension)
    spoilt = (x, g)[seed % 2]
    spoilt[:, :, generator.random(dimension) < generator.choice([0, 0.3, 1])] = generator.choice([0, 1, np.inf, np.nan])
    metric, fitter = fitted(x, g, searched, keep_all=searched == dimension and seed % 3 == 0)
    assert np.isfinite(metric.rows).all()
    assert (metric.scale > 0).all()
    assert BLOCK_DOUBLES + fitter.memory[0] <= memory_needed(draws * chains + chains, dimension, searched)
