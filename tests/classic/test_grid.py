"""Grids against closed forms, and updates against one fit of all the data."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import posterity


def on_grid(parameters, model, **options):
    return posterity.stan(f"parameters {{ {parameters} }} model {{ {model} }}").fit(sampler="grid", seed=1, **options)


@pytest.mark.parametrize(
    ("bounds", "statement", "law"),
    [
        ("", "normal(1e9, 0.01)", stats.norm(1e9, 0.01)),
        ("", "normal(3e-9, 1e-9)", stats.norm(3e-9, 1e-9)),
        ("", "student_t(4, 5, 2)", stats.t(4, 5, 2)),
        ("<lower=0>", "gamma(0.2, 1e-4)", stats.gamma(0.2, scale=1e4)),
        ("<upper=0>", "normal(0, 2)", stats.truncnorm(-np.inf, 0, scale=2)),
        ("<lower=0, upper=1>", "beta(0.5, 0.5)", stats.beta(0.5, 0.5)),
        ("", "uniform(2, 5)", stats.uniform(2, 3)),
    ],
)
def test_the_range_is_found(bounds, statement, law):
    fit = on_grid(f"real{bounds} u;", f"u ~ {statement};")
    found = fit.summary()["u"]
    assert not fit.warnings
    assert (found["mean"] - law.mean(), found["sd"]) == pytest.approx((0, law.std()), abs=2e-4 * law.std())
    assert law.cdf(found["hdi_high"]) - law.cdf(found["hdi_low"]) == pytest.approx(0.95, abs=2e-4)
    assert fit.posterior.masses == pytest.approx(np.diff(law.cdf(fit.posterior.edges["u"])), abs=2e-4)


def test_moments_that_do_not_exist_are_not_given():
    found = on_grid("real u;", "u ~ cauchy(0, 1);").summary()["u"]
    assert np.isnan([found["mean"], found["sd"]]).all() and found["hdi_high"] == pytest.approx(12.7062, abs=1e-2)
    with pytest.raises(posterity.Error, match="improper"):
        on_grid("real u;", "1 ~ bernoulli_logit(u);")


@pytest.mark.parametrize("sampler", ["exact", "grid"])
def test_the_users_own_jacobian_counts(sampler):
    text = """parameters { real<lower=0> a; } transformed parameters { jacobian += log(a); }
    model { a ~ gamma(2, 2); 3 ~ poisson(a); }"""
    assert posterity.stan(text).fit(sampler=sampler).summary()["a"]["mean"] == pytest.approx(6 / 3)


def test_two_modes():
    fit = on_grid("real u;", "target += log_mix(0.3, normal_lpdf(u | -20, 0.2), normal_lpdf(u | 1, 0.1));")
    assert fit.summary()["u"]["mean"] == pytest.approx(-5.3, abs=1e-3)


@pytest.mark.parametrize(
    ("parameters", "model", "mean", "sd"),
    [
        ("real u;", "u ~ normal(0, 100); 2500 ~ normal(u^2, 0.1);", 0, 50),
        ("real u;", "target += log_mix(0.6, normal_lpdf(u | 0, 0.01), normal_lpdf(u | 1e4, 0.01));", 4000, 4898.98),
        ("real u; real v;", "[u, v] ~ normal(0, 100); 900 ~ normal(u * v, 1); u - v ~ normal(0, 0.02);", 0, 30),
    ],
)
def test_narrow_peaks_far_apart_are_all_found(parameters, model, mean, sd):
    fit = on_grid(parameters, model)
    found = fit.summary()["u"]
    assert (found["mean"], found["sd"]) == pytest.approx((mean, sd), abs=1e-3 * sd) and not fit.warnings


def test_a_second_peak_of_a_count_is_found():
    model = posterity.bugs("model { k ~ dbern(0.5); n ~ dpois(5 + 495 * k) ; y ~ dnorm(n, 1e-12) }")
    assert model.fit({"y": 0}, sampler="grid").summary()["n"]["mean"] == pytest.approx(252.5, abs=1e-3)


def test_a_count_may_index_a_table_that_ends_beyond_its_mass():
    model = posterity.bugs("model { n ~ dpois(5); y ~ dnorm(table[n + 1], 1) }")
    assert model.fit({"y": 0, "table": np.zeros(200)}, sampler="grid").summary()["n"]["mean"] == pytest.approx(5)


def test_a_derived_quantity_with_a_pole_is_not_called_exact():
    text = "parameters { real u; } model { u ~ normal(0.5, 1); } generated quantities { real inverse = 1 / u; }"
    assert posterity.stan(text).fit(sampler="grid", seed=1).summary()["inverse"]["mcse_mean"] > 0


@pytest.mark.parametrize("spread", [1, 0.1, 0.001])
def test_a_ridge_is_right_or_warned_of(spread):
    fit = on_grid("real a; real b;", f"a ~ normal(300, 2); b ~ normal(a, {spread});")
    found = fit.summary()["b"]
    assert fit.warnings or (found["mean"], found["sd"]) == pytest.approx((300, np.hypot(2, spread)), abs=1e-3)
    assert not fit.warnings or spread < 0.1


def test_a_count_with_no_upper_bound_beside_a_real():
    model = posterity.bugs("model { n ~ dpois(150); p ~ dbeta(30, 30); y ~ dbin(p, n) }")
    counts = np.arange(600)
    weights = stats.poisson.pmf(counts, 150) * stats.betabinom.pmf(90, counts, 30, 30)
    fit = model.fit({"y": 90}, sampler="grid")
    assert fit.summary()["n"]["mean"] == pytest.approx(weights @ counts / weights.sum())
    assert fit.log_evidence == pytest.approx(np.log(weights.sum()))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"grid": "theta=0:2"}, "past its bounds"),
        ({"grid": "p=0:1"}, "no unknown called p"),
        ({"grid": "theta=a,b"}, "finite numbers"),
        ({"grid": "theta=0.1,0.2", "weights": "1,2,3"}, "3 weights"),
        ({"weights": "1,-1"}, "negative"),
        ({"grid": "theta=0,1"}, "no point of the grid"),
        ({"bins": 0}, "bins"),
        ({"bins": 10**9}, "bins"),
        ({"masses": "middle"}, "cdf or points"),
    ],
)
def test_bad_options(fit_coin, options, words):
    with pytest.raises(posterity.Error, match=words):
        fit_coin(**options)


def test_points_that_miss_the_mass_are_warned_of(fit_coin):
    with pytest.warns(UserWarning, match="still has mass"):
        fit_coin(grid={"theta": (0.0, 0.3)}, masses="points")


METHODS = [
    {"sampler": "exact"},
    {"bins": 20},
    {"bins": 20, "masses": "points"},
    {"grid": [0.2, 0.5], "weights": [1, 3]},
]


@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.integers(0, 1), min_size=2, max_size=6).flatmap(lambda x: st.tuples(st.just(x), st.permutations(x))),
    st.sampled_from(METHODS),
    st.sampled_from(["coin.stan", "coin.bug", "coin.py"]),
)
def test_toss_by_toss_in_any_order_ends_where_one_update_does(fit_coin, orders, options, language):
    tosses, shuffled = orders
    at_once, stepwise = fit_coin(language, tosses, **options), fit_coin(language, shuffled[:1], **options)
    for toss in shuffled[1:]:
        stepwise = stepwise.update({"toss": toss})
    assert np.array(stepwise.posterior.figures) == pytest.approx(np.array(at_once.posterior.figures), abs=1e-5)
    assert stepwise.log_evidence == pytest.approx(at_once.log_evidence)
    assert stepwise.problem.data["toss"].tolist() == shuffled and len(stepwise.history) == len(tosses) + 1


@pytest.mark.parametrize("options", METHODS)
def test_a_hundred_thousand_tosses_do_not_underflow(fit_coin, options):
    tosses = (np.random.default_rng(1).random(100_000) < 0.2).astype(int)
    fit = fit_coin(tosses=tosses[:1], **options).update({"toss": tosses[1:]})
    assert fit.summary()["theta"]["mean"] == pytest.approx(tosses.mean(), abs=0.03 if "masses" in options else 2e-3)
    assert -51_000 < fit.log_evidence < -49_000
    assert fit.history[60_000].figures[0] == pytest.approx(tosses[:60_000].mean(), abs=0.03)


def test_the_history_runs_across_updates(fit_coin):
    history = fit_coin(tosses=[1, 0]).update({"toss": [0, 0, 1]}).history
    expected = ["(1, 1)", "(2, 1)", "(2, 2)", "(2, 3)", "(2, 4)", "(3, 4)"]
    assert [str(step) for step in history] == [f"theta ~ Beta{counts}" for counts in expected]


def test_counts_are_updated_and_a_changed_prior_is_refused():
    model = posterity.bugs("model { theta ~ dbeta(a, 1); heads ~ dbin(theta, tosses) }")
    fit = model.fit({"a": 1, "heads": 4, "tosses": 10})
    assert str(fit.update({"heads": 3, "tosses": 3}).posterior) == "theta ~ Beta(8, 7)"
    with pytest.raises(posterity.Error, match="prior"):
        fit.update({"a": 5, "heads": 3})
    with pytest.raises(posterity.Error, match="no heads"):
        fit.update({"tosses": 3})


@pytest.mark.parametrize("mean", ["b * (x[i] - mean(x))", "b * i", "b * x[i]"])
def test_rows_that_see_each_other_are_updated_as_one_table(mean):
    model = posterity.bugs(f"model {{ b ~ dnorm(0, 1); for (i in 1:N) {{ y[i] ~ dnorm({mean}, 1) }} }}")
    x, y = [1, 2, 7, 9], [0.5, 1, 4, 3]
    updated = model.fit({"x": x[:2], "y": y[:2], "N": 2}).update({"x": x[2:], "y": y[2:]})
    assert str(updated.posterior) == str(model.fit({"x": x, "y": y, "N": 4}).posterior)


@pytest.mark.parametrize("statement", ["y[2:] ~ normal(b, 1);", "y ~ normal(b, size(y));", "y[1] ~ normal(b, 1);"])
def test_rows_that_are_skipped_or_counted_are_updated_as_one_table(statement):
    model = posterity.stan(
        f"data {{ int N; vector[N] y; }} parameters {{ real b; }} model {{ b ~ normal(0, 5); {statement} }}"
    )
    updated = model.fit({"y": [1, 3]}).update({"y": [2, 4]}).update({"y": 5}).update({"y": 7})
    assert str(updated.posterior) == str(model.fit({"y": [1, 3, 2, 4, 5, 7]}).posterior)


def test_multinomial_counts_are_a_further_experiment():
    model = posterity.stan("data { int K; array[K] int y; } parameters { simplex[K] p; } model { y ~ multinomial(p); }")
    updated = model.fit({"y": [1, 0, 3]}, sampler="exact").update({"y": [1, 6, 2]})
    assert str(updated.posterior) == "p ~ Dirichlet(3, 7, 6)"


def test_a_saved_fit_is_updated_and_a_sampled_one_is_not(fit_coin, tmp_path):
    fit_coin(grid={"theta": [0.2, 0.5]}, weights=np.array([1, 3]), out=tmp_path / "fit.nc")
    updated = posterity.open(tmp_path / "fit.nc").update({"toss": [1]})
    weights = np.array([0.2**5 * 0.8**6, 3 * 0.5**11])
    assert updated.posterior.masses == pytest.approx(weights / weights.sum())
    with pytest.raises(posterity.Error, match="only an exact or a grid"):
        fit_coin(sampler="nuts").update({"toss": [1]})


def test_a_model_that_reads_the_jacobian_through_target_is_refused():
    with pytest.raises(posterity.Error, match=r"target\(\)"):
        on_grid("real<lower=0, upper=1> p;", "3 ~ binomial(10, p); target += target();")
