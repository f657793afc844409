"""Python models: their densities against SciPy, their posteriors against closed forms, and their faults."""

# ruff: noqa: F841, RET504

import math

import numpy as np
import pytest
from scipy import stats

import posterity
from posterity import distributions
from posterity.distributions import (
    Bernoulli,
    Beta,
    Binomial,
    Categorical,
    Dirichlet,
    Flat,
    Gamma,
    HalfCauchy,
    HalfNormal,
    LKJCorrCholesky,
    MultiNormal,
    Normal,
    Poisson,
    Uniform,
)
from posterity.functions import factor, observe
from posterity.ir.traversal import walk
from posterity.maths.distributions import DISTRIBUTIONS

X, Y = np.array([0.0, 1, 2, 3]), np.array([0.9, 3.2, 4.8, 7.1])


@posterity.model
def line(x, y=None):
    intercept = ~Normal(0, 10)
    slope = ~Normal(mean=0, sd=5)
    noise = ~HalfNormal(2)
    y = ~Normal(intercept + slope * x, noise)
    crossing = -intercept / slope
    return crossing


def near(fit, label, mean):
    figures = fit.summary()[label]
    return abs(figures["mean"] - mean) < 4.5 * figures["mcse_mean"] + 1e-9


def test_density_has_every_constant():
    found = line.density({"x": X, "y": Y}, at={"intercept": 1, "slope": 2, "noise": 0.5})
    prior = stats.norm.logpdf(1, 0, 10) + stats.norm.logpdf(2, 0, 5) + stats.halfnorm.logpdf(0.5, scale=2)
    assert found.log_prior == pytest.approx(prior)
    assert found.log_likelihood == pytest.approx(stats.norm.logpdf(Y, 1 + 2 * X, 0.5).sum())


def test_supports_and_truncation_become_constraints():
    @posterity.model
    def bounded():
        a = ~Uniform(0, 1)
        b = ~Uniform(0, 1 - a)
        c = ~Gamma(2, 1, lower=1, upper=3)
        p = ~Dirichlet([1, 2, 3])
        ordered = ~Normal(0, 1, size=2, constraint="ordered")
        factor_of = ~LKJCorrCholesky(2, 3)
        flat = ~Flat(lower=2, upper=4)

    fit = bounded.fit(seed=1)
    truncated = stats.gamma(2).expect(lb=1, ub=3, conditional=True)
    expected = {"b": 0.25, "c": truncated, "p[3]": 0.5, "ordered[2]": math.pi**-0.5, "factor_of[2,1]": 0, "flat": 3}
    assert all(near(fit, label, mean) for label, mean in expected.items())


def test_every_row_of_the_table_has_a_class():
    rows = {getattr(distributions, name).row.name for name in dir(distributions) if name != "Flat"}
    left = {name for name in DISTRIBUTIONS if name not in rows and f"{name}_from_zero" not in rows}
    assert left <= {"categorical_weights", "pick", "hmm_latent"}


def test_groups_take_their_labels_and_helpers_name_their_unknowns():
    def spread():
        return ~HalfCauchy(1)

    @posterity.model
    def groups(group, y):
        tau = spread()
        effect = tau * ~Normal(0, 1, size=group.max() + 1)
        y = ~Normal(effect[group], 0.1)
        return effect

    fit = groups.fit({"group": ["north", "south", "east", "south"], "y": [1, 2, 3, 2]}, seed=1, draws=200)
    assert fit.parameters == ["tau", "effect_raw"]
    assert [round(fit.summary()[f"effect[{name}]"]["mean"]) for name in ("north", "south", "east")] == [1, 2, 3]


def test_a_recurrence_is_not_unrolled():
    @posterity.model
    def smoothing(y):
        weight = ~Beta(2, 2)
        level = y[0]
        for t in range(1, len(y)):
            y[t] = ~Normal(level, 1)
            level = weight * y[t] + (1 - weight) * level

    series = np.random.default_rng(1).normal(size=20_000)
    programs = [smoothing.prepare({"y": series[:n]})[0].translation.program for n in (5, 20_000)]
    assert len(list(walk(programs[0]))) == len(list(walk(programs[1])))
    levels = [series[0]]
    for value in series[1:]:
        levels.append(0.3 * value + 0.7 * levels[-1])
    found = smoothing.density({"y": series}, at={"weight": 0.3}).log_likelihood
    assert found == pytest.approx(stats.norm.logpdf(series[1:], levels[:-1]).sum())


def test_unknowns_in_a_loop_in_an_array_and_in_a_slice_are_one_model():
    @posterity.model
    def looped(y):
        h = np.empty(len(y))
        h[0] = 0
        for t in range(1, len(y)):
            h[t] = ~Normal(h[t - 1], 1)
        y = ~Normal(h, 1)

    @posterity.model
    def sliced(y):
        h = np.empty_like(y)
        h[0] = 0
        h[1:] = ~Normal(h[:-1], 1)
        y = ~Normal(h, 1)

    @posterity.model
    def stepwise(y):
        level = 0
        for t in range(1, len(y)):
            h = ~Normal(level, 1)
            y[t] = ~Normal(h, 1)
            level = h

    walk_covariance = np.minimum.outer(*[np.arange(1, 4)] * 2)
    last = (walk_covariance @ np.linalg.solve(walk_covariance + np.eye(3), Y[1:]))[-1]
    for model, label in ((looped, "h[4]"), (sliced, "h[4]"), (stepwise, "h[3]")):
        assert near(model.fit({"y": Y}, seed=1), label, last)


def test_discrete_unknowns_count_from_zero():
    @posterity.model
    def mixture(y):
        z = ~Categorical([0.3, 0.7], size=len(y))
        y = ~Normal(np.array([0.0, 2.0])[z], 1)

    odds = 0.7 * stats.norm.pdf(1.2, 2) / (0.3 * stats.norm.pdf(1.2))
    for sampler in ("exact", "nuts", "gibbs", "metropolis"):
        assert near(mixture.fit({"y": [1.2, 0.0]}, sampler=sampler, seed=1), "z[1]", odds / (1 + odds)), sampler


def test_missing_responses_are_drawn_and_change_nothing():
    @posterity.model
    def counts(y):
        rate = ~Gamma(2, 1)
        y = ~Poisson(rate)

    fit = counts.fit({"y": [3, np.nan, 5, np.nan]}, seed=1)
    assert str(fit.posterior) == "rate ~ Gamma(10, 3)"
    assert list(fit.summary()) == ["rate", "y[2]", "y[4]"] and near(fit, "y[2]", 10 / 3)
    fit = counts.fit({"y": [3, 5] * 5000 + [np.nan]}, seed=1)
    assert fit.draws.labels == ["rate", "y_missing[1]"] and near(fit, "y_missing[1]", 4)


def test_missing_responses_leave_the_rest_of_the_likelihood_as_it_was():
    x, g, b = np.column_stack([X, Y]), np.array([0, 1, 1, 0]), np.array([0.3, -0.4])
    y = np.array([1, np.nan, 2, 0.5])

    @posterity.model
    def plain(x, g, y):
        b = ~Flat(size=2)
        shift = np.ones(4)
        mean = x @ b + np.exp(b[g] * shift)
        shift[0] = 9
        y = ~Normal(mean, 1)

    expected = np.nansum(stats.norm.logpdf(y, x @ b + np.exp(b[g])))
    assert plain.density({"x": x, "g": g, "y": y}, at={"b": b}).log_density == pytest.approx(expected)


def test_missing_covariates_and_gaps_in_a_series_are_unknowns():
    @posterity.model
    def covariate(x, y):
        x = ~Normal(0, 1)
        y = ~Normal(2 * x, 1)

    @posterity.model
    def series(y):
        for t in range(1, len(y)):
            y[t] = ~Normal(y[t - 1], 1)

    @posterity.model
    def pairs(y):
        y = ~MultiNormal(0, [[1, 0.5], [0.5, 1]])

    assert near(covariate.fit({"x": [1, np.nan], "y": [0, 5]}, seed=1), "x[2]", 2)
    assert near(series.fit({"y": [0, 1, np.nan, 5]}, seed=1), "y[3]", 3)
    fit = pairs.fit({"y": [[1, 1], [np.nan, 2], [np.nan, np.nan]]}, seed=1)
    assert near(fit, "y[2,1]", 1) and near(fit, "y[3,1]", 0)


def test_an_unknown_number_of_trials_gets_a_start():
    @posterity.model
    def thinned(y):
        n = ~Poisson(40, size=2)
        y = ~Binomial(n, 0.75)

    assert near(thinned.fit({"y": [35, 20]}, seed=1), "n[2]", 30)


def test_text_serves_as_categories_but_never_as_numbers():
    @posterity.model
    def shares(answer):
        p = ~Dirichlet([1, 1])
        answer = ~Categorical(p)

    @posterity.model
    def masked(x):
        mu = ~Normal(0, 1, size=3)
        observe(0, Normal(mu[x > 0].sum(), 1))

    assert shares.fit({"answer": ["yes", "no", "yes"]}).summary()["p[yes]"]["mean"] == pytest.approx(0.6)
    with pytest.raises(posterity.Error, match="not a number"):
        masked.fit({"x": ["low", "high", "low"]})


def test_absent_optional_data_are_simulated():
    assert line.fit({"x": X}, seed=1, draws=1000)["y"].shape == (4, 1000, 4)


def test_factor_observe_and_tails():
    @posterity.model
    def censored(y, limit=2.0):
        mu = ~Flat()
        observe(np.log(y), Normal(mu, 1))
        factor(Normal(mu, [1, 2]).log_ccdf(limit))

    expected = stats.norm.logpdf(np.log(Y), 0.5).sum() + stats.norm.logsf(3, 0.5, [1, 2]).sum()
    assert censored.density({"y": Y}, set={"limit": 3}, at={"mu": 0.5}).log_likelihood == pytest.approx(expected)


def test_a_prior_is_replaced_and_its_text_is_never_run():
    at = {"intercept": 1, "slope": 2, "noise": 0.5}
    before, after = (
        line.density({"x": X, "y": Y}, at=at, prior=prior) for prior in (None, "slope = ~Normal(intercept, 2)")
    )
    assert after.log_prior - before.log_prior == pytest.approx(stats.norm.logpdf(2, 1, 2) - stats.norm.logpdf(2, 0, 5))
    with pytest.raises(posterity.Error, match="cannot read the prior"):
        line.density({"x": X, "y": Y}, at=at, prior="slope = ~Normal(print(1), 2)")


def test_new_values_reuse_the_program():
    first, second = (line.prepare({"x": X + shift, "y": Y})[0].translation for shift in (0.5, 1.5))
    assert first.program is second.program


def test_unused_data_are_pointed_out():
    @posterity.model
    def forgetful(toss):
        theta = ~Beta(1, 1)
        tosses = ~Bernoulli(theta)

    with pytest.warns(UserWarning, match="takes toss and never uses it"):
        forgetful.fit({"toss": [1, 0]}, seed=1, draws=500)


def test_numbers_that_are_not_arguments_are_observed_or_pointed_out():
    def likelihood(values, theta):
        values = ~Bernoulli(theta)

    @posterity.model
    def by_a_helper():
        theta = ~Beta(1, 1)
        likelihood([1, 1, 0], theta)

    @posterity.model
    def by_a_name():
        heads = 4
        theta = ~Beta(1, 1)
        heads = ~Binomial(10, theta)

    assert str(by_a_helper.fit().posterior) == "theta ~ Beta(3, 2)"
    with pytest.warns(UserWarning, match="observes nothing.*heads is an unknown"):
        by_a_name.fit(seed=1)


def test_a_loop_over_arrays_stays_a_loop_and_unique_keeps_labels():
    @posterity.model
    def groups(site, y):
        labels, codes = np.unique(site, return_inverse=True)
        rate = ~Gamma(1, 1, size=len(labels))
        for code, count in zip(codes, y, strict=True):
            observe(count, Poisson(rate[code]))

    fit = groups.fit({"site": ["b", "a"] * 5000, "y": [3, 1] * 5000})
    assert fit.summary()["rate[b]"]["mean"] == pytest.approx(15001 / 5001)


HEAD = "import math, numpy as np, posterity\nfrom posterity.distributions import *\n@posterity.model\ndef m(y, g):\n"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("if mu > 0: y = ~Normal(mu, 1)", "`if`"),
        ("y = ~Normal(max(mu, 0), 1)", "np.maximum"),
        ("for i in range(3): y[i] = ~Normal(mu if mu > y[i] else 0, 1)", "`if`"),
        ("y = ~Normal(math.exp(mu), 1)", "np.exp"),
        ("y = ~Normal([1, 2][mu], 1)", "np.array"),
        ("y = Normal(mu, 1)", "a ~ is missing"),
        ("sigma = HalfNormal(1); y = ~Normal(mu, sigma)", "is a distribution"),
        ("Normal(mu, 1)", "never drawn from"),
        ("y = mu + ~Normal(0, 1)", "neither observes"),
        ("a, b = ~Normal(0, 1), ~Normal(0, 1)", "line of its own"),
        ("z = np.log(y); z = ~Normal(mu, 1)", "observe(z"),
        ("z = [1, 2]; z = ~Normal(mu, 1)", "observe(z"),
        ("z = np.array([1, 2]); z = ~Normal(mu, 1)", "observe(z"),
        ("for i in range(3): z = y[i]; z = ~Normal(mu, 1)", "observe(z"),
        ("y = np.log(y - 1); y = ~Normal(mu, 1)", "not missing"),
        ("Normal('y', mu, 1, observed=y)", "an argument of the function"),
        ("y = ~Normal(mu * y[:, None], 1)", "does not fit"),
        ("y = ~Normal(mu, sigma=1)", "Normal(mean, sd)"),
        ("a = ~Normal(0, 1, size=3); y = ~Normal(a[g], 1)", "subtract 1"),
        ("for i in range(3): y[i] = ~Normal(y[i - 1], 1)", "it is -1"),
        ("h = np.zeros(3); h[1:] = ~Normal(h[:-1], 1)", "np.empty"),
        ("h = np.empty(3); h[:2] = ~Normal(0, 1); h[1:] = ~Normal(0, 1)", "h[1] is given"),
        ("y = ~Normal(mu * (g == 'north'), 1)", "is text"),
        ("y[0] = 1", "cannot be changed"),
        ("y = ~Normal(nu, 1)", "NameError"),
        ("y = ~Normal(mu, -1)", "must be positive"),
        ("y = ~Bernoulli(0.5)", "y"),
        ("return mu + 1", "no name"),
        ("y = ~Normal(mu, 1", "never closed"),
        ("for i in range(9000): y[0] = ~Normal([mu][i * 0], 1)", "written out round by round"),
    ],
)
def test_a_fault_gets_its_line_and_no_traceback(run, write, line, words):
    write("m.py", f"{HEAD}    mu = ~Normal(0, 1)\n    {line}\n")
    outcome = run("fit", "m.py", write("data.json", {"y": [0.5, 1.5, 2.5], "g": [1, 2, 3]}))
    assert outcome.status == 2
    assert outcome.err.startswith("m.py:6:") and words in outcome.err, outcome.err


def test_a_file_on_the_command_line(run, write):
    write("m.py", f"print('loading')\n{HEAD}    p = ~Beta(1, 1)\n    y = ~Binomial(g, p)\n")
    assert run("fit", "m.py", "--set", "y=4", "--set", "g=10", "--json").json["posterior"] == ["p ~ Beta(5, 7)"]
    assert "no g" in run("fit", "m.py", "--set", "y=4").err
    assert "holds no model" in run("fit", write("empty.py", "x = 1")).err


def test_a_model_needs_no_source_text():
    names = {}
    exec(f"{HEAD}    p = ~Beta(1, 1)\n    for i in range(len(y)):\n        y[i] = ~Binomial(g, p)\n", names)
    assert str(names["m"].fit({"y": [1, 3], "g": 5}).posterior) == "p ~ Beta(5, 7)"
