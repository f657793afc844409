"""Draws from the prior, and calibration by simulation."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from scipy import stats

import posterity
from posterity.api.checking import simulate as simulate_module
from posterity.api.checking.check import Check
from posterity.api.checking.pointwise import likelihood_of
from posterity.api.problem import Problem
from posterity.checks.datasets import Datasets
from posterity.compiler.model import compile_model
from tests.inference.targets import kinds

FEW = {"N": 4, "x": [-1.2, -0.3, 0.2, 1.3], "y": [-1.1, -0.5, 0.4, 1.2]}


def assert_calibrated(check):
    result = check.simulation
    assert "miscalibrated" not in kinds(check) and not result.failed
    for level, shares in result.coverage.items():
        assert shares == pytest.approx([level] * len(shares), abs=4 * result.coverage_error(level))


@pytest.fixture(scope="module")
def few(line):
    return line.fit(FEW, seed=1, chains=2, draws=500)


def test_the_line_has_nominal_coverage(few):
    assert_calibrated(few.check(simulate=200))


def test_a_missing_jacobian_is_caught(few, monkeypatch):
    def without_jacobian(problem, seed=0, no_pass=()):
        return compile_model(problem.translation.program, problem.translation.data, jacobian=False)

    model = posterity.stan("""data { vector[2] y; } parameters { real<lower=0> s; }
      model { s ~ lognormal(0, 1); y ~ normal(0, s); }""")
    fit = model.fit({"y": [1, -1]}, seed=1, chains=2, draws=500)
    assert_calibrated(fit.check(simulate=200))
    monkeypatch.setattr(Problem, "compile", without_jacobian)
    check = fit.check(simulate=200)
    assert "miscalibrated" in kinds(check) and "s" in check.simulation.uneven


def test_a_sampler_that_ignores_the_data_is_caught(few, monkeypatch):
    """Its ranks of the unknowns are uniform, and only the log likelihood shows it."""
    real, prior = simulate_module.fit_translation, likelihood_of(few).split.prior()
    monkeypatch.setattr(simulate_module, "fit_translation", lambda t, *rest: real(type(t)(prior, t.data), *rest))
    assert few.check(simulate=60).simulation.uneven == ["log likelihood"]


def test_a_fixed_truth_shows_the_bias_of_a_prior():
    model = posterity.bugs("model { mu ~ dnorm(0, 4); for (i in 1:4) { y[i] ~ dnorm(mu, 1) } }")
    fit = model.fit({"y": [0, 1, 0, 1]}, seed=1, draws=250)
    check = fit.check(simulate=150, at={"mu": 2})
    assert check.simulation.bias == pytest.approx([-1], abs=4 * 0.25 / np.sqrt(150))
    assert check.simulation.ranks is None and "undercoverage" in kinds(check)
    for point, cause in (({"nu": 1}, "no unknown"), ({}, "no value for mu"), ({"mu": [1, 2]}, "wrong size")):
        with pytest.raises(posterity.Error, match=cause):
            fit.check(simulate=2, at=point)


def test_groups_left_out_of_the_point_are_drawn():
    model = posterity.stan("""data { vector[3] y; } parameters { real mu; vector[3] theta; }
      model { mu ~ normal(0, 5); theta ~ normal(mu, 2); y ~ normal(theta, 1); }""")
    truths = model.fit({"y": [0, 1, 2]}, seed=1, draws=100).check(simulate=60, at={"mu": 3}).simulation.truths
    assert (truths[:, 0] == 3).all() and stats.kstest(truths[:, 1:].ravel(), stats.norm(3, 2).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    "text",
    [
        """data { vector<lower=0>[3] y; } parameters { real mu; }
           model { mu ~ normal(1, 1); y ~ student_t(4, mu, 1); }""",
        """data { vector[3] y; } parameters { real mu; } model { mu ~ logistic(0, 1); log(y) ~ normal(mu, 1); }""",
        """data { vector[3] y; } transformed data { vector[3] z = (y - mean(y)) / sd(y); }
           parameters { real mu; } model { mu ~ logistic(0, 1); z ~ normal(mu, 1); }""",
    ],
)
def test_bounds_and_transforms_of_the_data(text):
    fit = posterity.stan(text).fit({"y": [0.5, 1, 2]}, seed=1, chains=1, draws=600)
    check = fit.check(simulate=100)
    assert_calibrated(check)
    assert (check.simulation.redrawn > 0) == ("lower" in text)


def test_discrete_unknowns():
    model = posterity.bugs("model { p ~ dbeta(2, 2); for (i in 1:3) { z[i] ~ dbern(p); y[i] ~ dnorm(2 * z[i], 1) } }")
    check = model.fit({"y": [0.1, 2.2, 1]}, seed=1, chains=1, draws=500).check(simulate=100)
    assert "miscalibrated" not in kinds(check) and check.simulation.runs == 100


def datasets_of(likelihood_text):
    model = posterity.stan(f"""data {{ vector[6] y; }} parameters {{ real<lower=0, upper=1> r; }}
      model {{ r ~ beta(2, 2); {likelihood_text} }}""")
    return Datasets(likelihood_of(model.fit({"y": np.full(6, 3.0)}, seed=1, draws=100)))


def test_an_autoregression_is_simulated_in_order():
    datasets, generator = datasets_of("y[2:] ~ normal(r * y[:5], 1);"), np.random.default_rng(1)
    rows = np.array([datasets.simulate({"r": np.array([0.8])}, generator)["y"] for _ in range(200)])
    assert (rows[:, 0] == 3).all()
    assert stats.kstest((rows[:, 1:] - 0.8 * rows[:, :-1]).ravel(), "norm").pvalue > 1e-3


def test_a_circle_is_declined():
    with pytest.raises(posterity.ModelError, match="circle"):
        datasets_of("y ~ normal(r * reverse(y), 1);").simulate({"r": np.array([0.5])}, np.random.default_rng(1))


def test_tables_folded_from_the_observations_are_declined():
    model = posterity.bugs("""model { r ~ dnorm(0, 1)
      for (t in 2:5) { lag[t] <- y[t - 1] - 1; y[t] ~ dnorm(r * lag[t], 1) } }""")
    with pytest.raises(posterity.ModelError, match="computes lag"):
        model.fit({"y": [1, 2, 0, 1, 3]}, seed=1).check(simulate=5)


def prior_of(text):
    return Check(posterity.stan(f"data {{ real y; }} {text}").fit({"y": 1}, seed=1, draws=200))


def test_a_bound_rejects_the_whole_draw():
    check = prior_of("""parameters { real m; real<lower=0> x; }
      model { m ~ normal(0, 1); x ~ normal(m, 1); y ~ normal(x, 1); }""")
    assert check.prior_draws["m"].mean() == pytest.approx(0.564, abs=0.06)


def test_two_factors_on_one_unknown_are_sampled():
    check = prior_of("parameters { real m; } model { m ~ normal(0, 1); m ~ normal(2, 1); y ~ normal(m, 1); }")
    draws = check.prior_draws["m"]
    assert (draws.mean(), draws.std()) == pytest.approx((1, np.sqrt(0.5)), abs=0.05)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("parameters { real m; } model { y ~ normal(m, 1); }", "improper"),
        ("parameters { real m; } model { m ~ normal(y, 1); y ~ normal(m, 1); }", "reads the observations"),
    ],
)
def test_a_prior_that_cannot_be_drawn(text, cause):
    check = prior_of(text)
    assert check.prior_predictive == [] and cause in check.declined["prior_predictive"]
    with pytest.raises(posterity.ModelError, match=cause):
        check.fit.check(simulate=5)


def test_a_grid_of_the_users_is_not_the_models_prior():
    model = posterity.bugs("model { theta ~ dbeta(1, 1); for (i in 1:4) { y[i] ~ dbern(theta) } }")
    fit = model.fit({"y": [0, 1, 0, 0]}, grid={"theta": [0.2, 0.5, 0.8]}, weights=[8, 1, 1], seed=1)
    assert set(fit.check().declined) == {"prior_predictive", "sensitivity"}
    with pytest.raises(posterity.UsageError, match="take the place"):
        fit.check(simulate=5)


def test_the_numbers_do_not_depend_on_where_the_refits_run(few):
    with ProcessPoolExecutor(1, get_context("spawn")) as other_process:
        results = [few.check(simulate=25, **how).to_json() for how in ({"cores": 1}, {"scheduler": other_process})]
    assert results[0] == results[1]


def test_the_command(run, write, points):
    write("m.bug", "model { mu ~ dnorm(0, 0.1); s ~ dunif(0, 5); for (i in 1:N) { y[i] ~ dnorm(mu, 1 / s^2) } }")
    write("d.csv", "y\n" + "\n".join(map(str, points["y"])))
    first = run("check", "m.bug", "d.csv", "--seed", "1", "--simulate", "10", "--prior", "mu ~ dnorm(0, 1)", "--json")
    assert first.json["simulation"]["runs"] == 10 and first.json["refits"][0]["prior"] == "mu ~ dnorm(0, 1)"
    run("fit", "m.bug", "d.csv", "--seed", "1", "--out", "fit.nc")
    assert run("check", "fit.nc", "--json").json["loo"] == first.json["loo"]
    assert "Leave-one-out: elpd" in run("check", "fit.nc").out
    for arguments in (["--simulate", "0"], ["--at", "d.csv"], ["--draws", "5"], ["--refits", "-1"]):
        assert run("check", "fit.nc", *arguments).status == 2
