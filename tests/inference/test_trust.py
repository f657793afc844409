"""Posteriors that fool a plain sampler: several modes, label switching, infinite mass and narrow necks."""

import numpy as np
import pytest
from scipy import stats

import posterity
from posterity.inference.run import sample
from posterity.inference.settings import Settings
from tests.inference.targets import assert_mean, kinds, message, stan_target


@pytest.mark.parametrize("seed", range(3))
def test_a_mode_far_from_every_start_is_found_and_weighted(seed):
    text = "parameters { real p; } model { p ~ normal(130, 100); 90 ~ normal(hypot(p - 100, 1), 0.5); }"
    grid = np.linspace(0, 200, 40_001)
    density = stats.norm.pdf(grid, 130, 100) * stats.norm.pdf(90, np.hypot(grid - 100, 1), 0.5)
    result = sample(stan_target(text), Settings(seed=seed))
    assert kinds(result) == {"multimodal"}
    assert "2 separate modes, which differ in p" in message(result, "multimodal")
    assert_mean(result.draws["p"] > 100, density[grid > 100].sum() / density.sum())


def test_jumps_weigh_modes_that_differ_in_width_and_shape():
    text = """parameters { vector[3] x; }
    model { target += log_mix(0.2, logistic_lpdf(x | 0, 1), gumbel_lpdf(x | 40, 0.7)); }"""
    x = sample(stan_target(text), Settings(seed=1, draws=10_000)).draws["x[1]"]
    assert_mean(x < 20, 0.2)
    assert_mean(np.where(x > 20, x - 40, 0), 0.8 * 0.7 * np.euler_gamma)


def test_chains_leave_modes_of_no_weight():
    t = np.arange(30) / 2
    text = "data { vector[30] t, y; } parameters { real<lower=0, upper=5> w; } model { y ~ normal(sin(w * t), 0.3); }"
    result = sample(stan_target(text, t=t, y=np.sin(4.1 * t)), Settings(seed=1))
    assert not result.warnings
    assert result.summary["w"]["mean"] == pytest.approx(4.1, abs=0.002)


def test_the_search_goes_on_among_many_peaks():
    t = np.sort(np.random.default_rng(0).uniform(0, 20, 60))
    text = """data { vector[60] t, y; } parameters { real a, b; real<lower=0> w; }
    model { {a, b, w} ~ normal(0, 5); y ~ normal(a * sin(w * t) + b * cos(w * t), 0.5); }"""
    target = stan_target(text, t=t, y=2 * np.sin(3.3 * t + 1))
    found = [sample(target, Settings(seed=seed, draws=20)).summary["w"]["mean"] for seed in range(10)]
    assert np.isclose(found, 3.3, atol=0.02).sum() >= 8  # The chains and scouts alone find it about 3 times in 10.


def test_a_best_peak_that_was_hard_to_find_is_doubted():
    text = """parameters { vector[12] x; } model { x ~ normal(1, 1); target += 60 * cos(9 * x) + 30 * cos(4 * x); }"""
    result = sample(stan_target(text), Settings(seed=1, draws=50))
    assert any("there may be a better one" in warning.message for warning in result.warnings)


def test_a_ring_is_one_mode():
    target = stan_target("parameters { real a, b; } model { target += -50 * square(hypot(a, b) - 3); }")
    assert not sample(target, Settings(seed=1)).warnings


def test_label_switching_is_told_apart_from_failure():
    y = np.random.default_rng(0).normal(size=60) + np.repeat([-3, 3, 3], 20)
    text = """data { vector[60] y; } parameters { vector[2] mu; real<lower=0, upper=1> w; }
    model {
      mu ~ normal(0, 10);
      for (value in y) target += log_mix(w, normal_lpdf(value | mu[1], 1), normal_lpdf(value | mu[2], 1));
    }"""
    result = sample(stan_target(text, y=y), Settings(seed=1))
    assert kinds(result) == {"multimodal"}
    assert message(result, "multimodal").startswith("Label switching: the model fits equally well with mu[1] and mu[2]")
    assert "kept in one order" in message(result, "multimodal")
    assert sorted(result.summary.mean[:2]) == pytest.approx([y[:20].mean(), y[20:].mean()], abs=0.05)


@pytest.mark.parametrize(
    ("unknowns", "model", "named"),
    [
        ("real a, b;", "a ~ normal(0, 2); {0, 0, 1, 1} ~ bernoulli_logit(a + b * [-2, -1, 1, 2]');", "b"),
        ("real a; real<lower=0> s;", "a ~ std_normal();", "s"),
        ("real a; real<lower=0> s;", "a ~ std_normal(); target += -log(s);", "s"),
        ("real a, b;", "6 ~ normal(a + b, 0.2);", "a and b"),
        ("real<lower=0, upper=1> p;", "target += -log(p) - log1m(p); 0 ~ binomial(10, p);", "p"),
    ],
)
def test_an_improper_posterior_is_named(unknowns, model, named):
    result = sample(stan_target(f"parameters {{ {unknowns} }} model {{ {model} }}"), Settings(seed=1))
    assert kinds(result) == {"improper"}
    assert f"far out in {named}," in message(result, "improper")
    assert result.draws.length == 1000


@pytest.mark.parametrize(
    "model",
    [
        "a ~ normal(1e6, 1e8); b ~ cauchy(0, 1e5); s ~ cauchy(0, 1e5);",
        "a ~ normal(0, 1e4); b ~ normal(0, 1e4); 1 ~ normal(a + b, 0.01); s ~ gamma(0.02, 0.02);",
    ],
)
def test_wide_and_heavy_tailed_posteriors_are_not_called_improper(model):
    target = stan_target(f"parameters {{ real a, b; real<lower=0> s; }} model {{ {model} }}")
    for draws in (30, 1000):
        assert "improper" not in kinds(sample(target, Settings(seed=1, draws=draws)))


def test_a_sharp_curve_gets_a_smaller_step_and_its_tails():
    target = stan_target("parameters { real a, b; } model { a ~ std_normal(); b ~ normal(square(a), 0.1); }")
    result = sample(target, Settings(seed=1, until_ess=2000))
    assert result.tuning["restarts"] > 0
    assert result.tuning["target_accept"] > 0.95
    assert_mean(result.draws["b"], 1)


def test_a_funnel_that_cannot_be_recentred_still_comes_out_right():
    text = "parameters { real v; vector[4] x; } model { v ~ normal(0, 2); x ~ normal(0, exp(v / 2)); }"
    v = sample(stan_target(text), Settings(seed=1, until_ess=1000)).draws["v"]
    assert_mean(v, 0)
    assert_mean(v < -4, stats.norm.cdf(-2))


@pytest.mark.parametrize(("others", "kind"), [(30, "multimodal"), (300, "not_converged")])
def test_a_far_mode_is_found_among_many_other_unknowns(others, kind):
    text = """data { int N; } parameters { vector[N] x; real p; real<lower=0> s; }
    model { s ~ lognormal(0, 0.3); x ~ std_normal(); p ~ normal(130, 100); 90 ~ normal(hypot(p - 100, 1), 0.5); }"""
    assert kind in kinds(sample(stan_target(text, N=others), Settings(seed=1, draws=500)))


@pytest.mark.parametrize("weight", [0.1, 0.01])
def test_a_sparse_simplex_is_not_called_improper(weight):
    target = stan_target(f"parameters {{ simplex[10] u; }} model {{ u ~ dirichlet(rep_vector({weight}, 10)); }}")
    for seed in range(5):
        assert "improper" not in kinds(sample(target, Settings(seed=seed, draws=50, max_depth=2)))
    assert "improper" not in kinds(sample(target, Settings(seed=0, draws=200)))


def test_mass_piled_against_a_bound_is_not_called_improper():
    model = posterity.bugs("model { p ~ dbeta(0.02, 0.02); y ~ dbin(p * s, 3); s ~ dunif(0.9, 1) }")
    assert "improper" not in kinds(sample(model.prepare({"y": 3})[0].compile(), Settings(seed=1)))


def test_a_start_is_found_although_the_suggested_one_has_no_density():
    target = stan_target("parameters { real a; } model { a ~ uniform(-1, 1); }")
    target.starts = {"a": np.array(5.0)}
    assert abs(sample(target, Settings(seed=1, draws=100)).draws["a"]).max() < 1


NEAR, FAR = "normal_lpdf(x | [0, 0]', 3)", "normal_lpdf(x | [41, -17]', 0.01)"


@pytest.mark.parametrize(
    "mixture",
    [
        f"target += log_mix(0.7, {NEAR}, {FAR});",
        f"target += log_sum_exp(log_sum_exp(log(0.4) + {NEAR}, log(0.3) + {FAR}), log(0.3) + {NEAR});",
        f"vector[2] terms; terms[1] = {NEAR}; terms[2] = {FAR}; target += log_mix([0.7, 0.3]', terms);",
        f"if (x[1] < 1e6) target += log_sum_exp({{log(0.7) + {NEAR}, log(0.3) + {FAR}}});",
    ],
)
def test_a_narrow_far_component_of_a_mixture_is_found(mixture):
    result = sample(stan_target(f"parameters {{ vector[2] x; }} model {{ {mixture} }}"), Settings(seed=1))
    assert "multimodal" in kinds(result)
    assert_mean(result.draws["x[1]"] > 30, 0.3)
