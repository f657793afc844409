"""Censoring, sums, missing values and intrinsic priors, sampled with no starts and held to quadrature."""

import numpy as np
import pytest
from scipy import stats

from tests.languages.bugs.models import NA, assert_moments, at, fit, translate

GRID = np.linspace(-12, 12, 24_001)


def moments(values, weights):
    mean = np.average(values, weights=weights)
    return mean, np.sqrt(np.average((values - mean) ** 2, weights=weights))


@pytest.mark.parametrize(
    "censoring",
    [
        "t[i] ~ dnorm(m, 1) I(low[i], high[i])",
        "t[i] ~ dnorm(m, 1) C(low[i], high[i])",
        "t[i] ~ dnorm(m, 1); within[i] ~ dinterval(t[i], c(low[i], high[i]))",
    ],
)
def test_three_spellings_of_censoring(censoring):
    low, high = np.array([-9, 1, -1.0]), np.array([9, 2.5, 0.0])
    text = f"for (i in 1:3) {{ {censoring} }} m ~ dnorm(0, 0.25)"
    masses = stats.norm.cdf(high[1:, None] - GRID) - stats.norm.cdf(low[1:, None] - GRID)
    weights = stats.norm.pdf(GRID, 0, 2) * stats.norm.pdf(0.4, GRID) * masses.prod(axis=0)
    result = fit(text, t=[0.4, NA, NA], low=low, high=high, **({"within": [1, 1, 1]} if "within" in text else {}))
    assert_moments(result, "m", *moments(GRID, weights))
    assert 1 < result["t"][..., 1].min() < result["t"][..., 1].max() < 2.5


def test_a_censored_count_may_equal_its_limit():
    rates = GRID[GRID > 0]
    weights = stats.gamma.pdf(rates, 2) * stats.poisson.sf(2, rates)
    result = fit("y ~ dpois(rate) C(3, ); rate ~ dgamma(2, 1)")
    assert_moments(result, "rate", *moments(rates, weights))
    assert result["y"].min() == 3


def test_rounding():
    weights = stats.norm.pdf(GRID) * (stats.norm.cdf(1.5, GRID, 0.1) - stats.norm.cdf(0.5, GRID, 0.1))
    assert_moments(fit("y ~ dround(t, 0); t ~ dnorm(m, 100); m ~ dnorm(0, 1)", y=1), "m", *moments(GRID, weights))


def test_winbugs_orders_nodes_by_mutual_limits():
    result = fit("a[1] ~ dnorm(0, 1) I(, a[2]); a[2] ~ dnorm(0, 1) I(a[1], )")
    assert_moments(result, "a[2]", np.pi**-0.5, (1 - 1 / np.pi) ** 0.5)


@pytest.mark.parametrize("total", ["dsum(x[1], x[2], x[3])", "sum(x[])", "sum(x[1:2], x[3])"])
def test_an_observed_sum_of_counts(total):
    result = fit(f"for (i in 1:3) {{ x[i] ~ dpois(i) }} y ~ {total}", y=12)
    assert (result["x"].sum(axis=-1) == 12).all()
    assert_moments(result, "x[1]", 2, (12 * 5 / 36) ** 0.5)


def test_an_observed_sum_of_reals():
    result = fit("a ~ dgamma(3, 1); b ~ dgamma(5, 1); y ~ dsum(a, b)", y=0.01)
    assert_moments(result, "b", 0.01 * 5 / 8, 0.01 * stats.beta.std(5, 3))


def test_unobserved_conditions_are_functions():
    text = "for (i in 1:2) { t[i] ~ dnorm(0, 1); y[i] ~ dinterval(t[i], 0) } s ~ dsum(t[1], t[2])"
    result = fit(text, y=[1, NA])
    assert result["s"] == pytest.approx(result["t"].sum(axis=-1))
    assert_moments(result, "y[2]", 0.5, 0.5)
    assert_moments(result, "t[1]", *(float(x) for x in (stats.halfnorm.mean(), stats.halfnorm.std())))


def test_a_partly_missing_multivariate_normal():
    text = "for (i in 1:3) { y[i,1:2] ~ dmnorm.vcov(m, S) }"
    result = fit(text, y=[[1, NA], [0, 0], [NA, 2]], m=[0, 0], S=[[1, 0.6], [0.6, 1]])
    assert_moments(result, "y[1,2]", 0.6, 0.8)
    assert_moments(result, "y[3,1]", 1.2, 0.8)


def test_a_weight_of_zero_pins_a_share():
    result = fit("p[1:3] ~ ddirch(a); y[1:3] ~ dmulti(p, 5)", a=[2, 0, 1], y=[1, 0, 4])
    assert_moments(result, "p[1]", 3 / 8, stats.beta.std(3, 5))
    assert not result["p"][..., 1].any()


@pytest.mark.parametrize("prior", ["drw1(tau, 1:3)", "car.normal(adj[], weights[], num[], tau)"])
def test_intrinsic_priors(prior):
    y, structure = np.array([1.0, -0.5, 2.0]), np.array([[1, -1, 0], [-1, 2, -1], [0, -1, 1]])
    text = f"s[1:3] ~ {prior}; tau ~ dgamma(3, 2); for (i in 1:3) {{ y[i] ~ dnorm(s[i], 1) }}"
    neighbours = {"adj": [2, 1, 3, 2], "weights": [1, 1, 1, 1], "num": [1, 2, 1]} if "car" in prior else {}
    taus, covariance = np.linspace(0.01, 15, 500), np.linalg.pinv(structure)
    likelihood = [stats.multivariate_normal.pdf(y, cov=covariance / tau + np.eye(3)) for tau in taus]
    result = fit(text, y=y, **neighbours)
    assert_moments(result, "tau", *moments(taus, stats.gamma.pdf(taus, 3, scale=0.5) * likelihood))
    assert result["s"].sum(axis=-1) == pytest.approx(0, abs=1e-9)


def test_the_ones_trick():
    result = fit("data { one <- 1 } model { x ~ dunif(0, 1); one ~ dbern(x^2 * (1 - x)) }")
    assert_moments(result, "x", 0.6, 0.2)


def test_observations_bound_the_end_of_a_uniform():
    result = fit("for (i in 1:5) { y[i] ~ dunif(0, top) } top ~ dpar(3, 1)", y=[30, 10, 50, 20, 40])
    assert_moments(result, "top", 50 * 8 / 7, 50 * stats.pareto.std(8))
    assert not result.warnings


STARTS = {
    "occupancy": ("z ~ dbern(0.5); for (j in 1:3) { m[j] <- z * 0.3; y[j] ~ dbern(m[j]) }", {"y": [0, 1, 0]}),
    "absence": ("z ~ dbern(0.5); y ~ dbern(1 - z)", {"y": 0}),
    "counts": ("w ~ dbern(0.5); N ~ dpois(w * 2); A ~ dbin(0.5, N); y ~ dbin(0.5, A)", {"y": 40}),
    "open population": (
        "N[1] ~ dpois(2); for (t in 2:4) { S[t] ~ dbin(0.5, N[t-1]); G[t] ~ dpois(1); N[t] <- S[t] + G[t] }"
        " for (t in 1:4) { y[t] ~ dbin(0.5, N[t]) }",
        {"y": [3, 20, 0, 9]},
    ),
    "removal": ("N ~ dpois(5); y[1] ~ dbin(0.5, N); y[2] ~ dbin(0.5, N - y[1])", {"y": [20, 15]}),
    "classes": ("z ~ dcat(w); y ~ dnorm(z, 1)", {"w": [0, 0, 1], "y": 1}),
    "latent table": ("x[1:3] ~ dmulti(w, 9); y ~ dbin(0.5, x[3])", {"w": [0, 1, 1], "y": 4}),
    "size of a table": ("N ~ dpois(3); x[1:2] ~ dmulti(w, N)", {"w": [1, 1], "x": [5, 6]}),
    "transformed time": ("t ~ dexp(1); c ~ dinterval(2 * t - 3, 100)", {"c": 1}),
    "bounded sum": ("a ~ dbin(0.5, 4); b ~ dbin(0.5, 9); c ~ dbin(0.5, 2); y ~ dsum(a, b, c)", {"y": 14}),
    "threshold": ("c ~ dnorm(0, 1); y ~ dnorm(0, 1) T(c, )", {"y": -6}),
}


@pytest.mark.parametrize("name", STARTS)
def test_starts_satisfy_the_data(name):
    text, data = STARTS[name]
    assert translate(text, **data).starts
    assert np.isfinite(at(text, {}, **data)[0])
