"""Estimates and curvature against least squares and SciPy."""

import math

import numpy as np
import pytest
from scipy import optimize, stats

import posterity
from tests.inference.targets import kinds

RANDOM = np.random.default_rng(2)
X = RANDOM.normal(size=30)
Y = 1 + 2 * X + 0.5 * RANDOM.normal(size=30)


def optimum(parameters, model, x=X):
    text = f"data {{ vector[30] x; vector[30] y; }} parameters {{ {parameters} }} model {{ {model} }}"
    return posterity.stan(text).optimize({"x": x, "y": Y})


@pytest.mark.parametrize("shift", [0, 1e6])
def test_least_squares(shift):
    found = optimum("real a; real b; real<lower=0> s;", "b ~ normal(0, 0.1); y ~ normal(a + b * x, s);", X + shift)
    line = stats.linregress(X, Y)
    noise = np.std(Y - line.intercept - line.slope * X)
    assert (found.mle["b"], found.mle["s"]) == pytest.approx((line.slope, noise), rel=1e-6)
    expected = (line.stderr * math.sqrt(28 / 30), noise / math.sqrt(60))
    assert (found.standard_errors["b"], found.standard_errors["s"]) == pytest.approx(expected, rel=1e-3)
    assert found.mode["b"] < 0.5 * found.mle["b"]


def test_laplace_is_exact_for_a_normal():
    found = optimum("vector[2] b;", "b ~ normal(0, 1); y ~ normal(b[1] + b[2] * x, 1);")
    design = np.column_stack([np.ones(30), X])
    assert found.covariance == pytest.approx(np.linalg.inv(design.T @ design + np.eye(2)), rel=1e-6)


def test_an_estimate_on_a_bound_has_no_standard_error():
    found = optimum("real<lower=0, upper=1> p; real m;", "p ~ beta(2, 2); 0 ~ binomial(10, p); y ~ normal(m, 1);")
    assert (found.mle["p"], found.mle["m"], found.mode["p"]) == pytest.approx((0, Y.mean(), 1 / 12))
    assert math.isnan(found.standard_errors["p"]) and kinds(found) == {"boundary"}


@pytest.mark.parametrize(
    "likelihood",
    ["y ~ normal(a + b, 1);", "y ~ normal(a * b, 1);", "for (n in 1:30) (x[n] > 0) ~ bernoulli_logit(a * x[n]);"],
)
def test_what_the_likelihood_does_not_settle_gets_no_estimate(likelihood):
    found = optimum("real a; real b; real m;", f"a ~ normal(1, 1); b ~ normal(1, 1); x ~ normal(m, 1); {likelihood}")
    assert np.isnan([found.mle["a"], found.mle["b"]]).all() and "unidentified" in kinds(found)
    assert found.mle["m"] == pytest.approx(X.mean()) and np.isfinite(list(found.mode.values())).all()


def test_a_funnel_has_no_mode():
    found = optimum("real<lower=0> tau; vector[30] u;", "tau ~ normal(0, 1); u ~ normal(0, tau); x ~ normal(u, 5);")
    assert math.isnan(found.mode["tau"]) and "not_converged" in kinds(found)


def test_a_peak_at_a_kink():
    found = optimum("real a; real b;", "b ~ double_exponential(0, 0.001); y ~ normal(a + b * x, 1);")
    assert (found.mode["a"], found.mode["b"]) == pytest.approx((Y.mean(), 0), abs=0.01)
    assert math.isnan(found.laplace["b"]["sd"])


def test_two_peaks_are_pointed_out():
    assert "multimodal" in kinds(optimum("real a;", "a ~ normal(0.1, 9); y ~ normal(square(a), 1);"))


def test_discrete_unknowns_are_summed_out_or_enumerated():
    mixture = posterity.bugs(
        "model { m ~ dnorm(0, 1); for (i in 1:30) { z[i] ~ dbern(0.3); y[i] ~ dnorm(m * z[i], 1) } }"
    )
    best = optimize.minimize_scalar(
        lambda m: -np.log(0.3 * stats.norm.pdf(Y, m) + 0.7 * stats.norm.pdf(Y)).sum(), (1, 4)
    )
    assert mixture.optimize({"y": Y}).mle == pytest.approx({"m": best.x}, rel=1e-6)
    finite = posterity.bugs("model { k ~ dcat(w[]); y ~ dbin(k / 4, 10) }").optimize({"w": [99, 1, 1], "y": 5})
    assert (finite.mle["k"], finite.mode["k"]) == (2, 1)


def test_an_unclear_likelihood_leaves_the_mode():
    found = optimum("real m;", "(y - m) ~ normal(0, 1);")
    assert not found.mle and found.mode["m"] == pytest.approx(Y.mean()) and "--observed" in found.warnings[0].message


def test_the_highest_peak_is_found_far_from_the_starts():
    model = posterity.stan("data { vector[5] y; } parameters { real m; } model { y ~ cauchy(m, 1); }")
    with pytest.warns(UserWarning, match="several peaks"):
        assert model.optimize({"y": [-1, 0, 40, 40.2, 40.4]}).mle["m"] == pytest.approx(40.2, abs=0.03)


@pytest.mark.parametrize("seed", [1, 3, 8])
def test_many_rows_do_not_cut_the_search_short(seed):
    model = posterity.stan("""data { int N; vector[N] y; } parameters { real a; real b; }
    model { target += log_mix(0.9, normal_lpdf([a, b] | 1, 0.3), normal_lpdf([a, b] | -1, 0.3));
    y ~ student_t(5, (a - b) / 100, 1); }""")
    result = model.optimize({"y": np.random.default_rng(0).normal(size=1_000_000)}, seed=seed)
    assert sum(result.to_json()["mode"].values()) == pytest.approx(2) and "multimodal" in kinds(result)


def test_the_table_shows_labels():
    model = posterity.bugs(
        "model { for (k in 1:2) { u[k] ~ dnorm(0, 1) } for (i in 1:2) { y[i] ~ dnorm(u[g[i]], 1) } }"
    )
    assert "u[north]" in str(model.optimize({"y": [1, 2], "g": ["east", "north"]}))
