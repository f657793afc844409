"""Predictions for new rows, and the probabilities of statements."""

import numpy as np
import pytest
from scipy import stats

import posterity
from posterity.analysis.pointwise.laws import MEANS, drawn_value, mean_value
from posterity.compiler.model import compile_model, evaluate
from posterity.distributions import HalfNormal, Normal
from posterity.ir import nodes
from posterity.maths.distributions import DISTRIBUTIONS

X = np.array([1.0, 2, 4, 7, 8, 11])
Y = np.array([10.2, 12.1, 15.8, 22.3, 23.7, 30.4])
NEW = np.array([3.0, 30.0])


FOLDED_LAG = "model { b ~ dnorm(0, 1); for (i in 2:N) { lag[i] <- y[i - 1] / 2; y[i] ~ dnorm(b * lag[i] + x[i], 1) } }"


def flat(fit, name):
    return fit[name].reshape(-1, *(fit[name].shape[2:] or (1,)))


def test_the_mean_response_and_a_new_observation(line_fit):
    prediction = line_fit.predict({"x": [0.5, 5]})
    response = prediction["y"]
    np.testing.assert_allclose(response.mean_draws, flat(line_fit, "beta0") + flat(line_fit, "beta1") * [0.5, 5])
    noise = (response.new_draws - response.mean_draws) / flat(line_fit, "epsilon")
    assert stats.kstest(noise.ravel(), "norm").pvalue > 1e-3
    inside = (response.new_draws >= response.new.low) & (response.new_draws <= response.new.high)
    assert inside.mean(axis=0) == pytest.approx([0.95, 0.95], abs=1e-3)
    assert [each.kind for each in prediction.warnings] == ["extrapolation"] and "row 2" in str(prediction)


def stan(setup, mean, left="y"):
    return posterity.stan(f"""data {{ int N; vector[N] x; vector[N] y; }} transformed data {{ {setup} }}
      parameters {{ real a; real b; }} model {{ a ~ normal(0, 30); b ~ normal(0, 30); {left} ~ normal({mean}, 1); }}""")


def bugs(nodes, mean):
    return posterity.bugs(f"""model {{ a ~ dnorm(0, 0.001); b ~ dnorm(0, 0.001); centre <- mean(x[])
      for (i in 1:N) {{ {nodes}; y[i] ~ dnorm({mean}, 1) }} }}""")


@posterity.model
def python(x, y):
    a = ~Normal(y.mean(), 30)
    b = ~Normal(0, 30)
    y = ~Normal(a + b * (x - x.mean()) / x.std(ddof=1), 1)


STANDARDISING = {
    "setup": lambda: stan("real m = mean(x); real s = sd(x); vector[N] z = (x - m) / s;", "a + b * z"),
    "inline": lambda: stan("", "a + b * (x - sum(x) / N) / sd(x)"),
    "loop": lambda: stan("real m = 0; for (n in 1:N) m += x[n] / N; vector[N] z = (x - m) / sd(x);", "a + b * z"),
    "bugs table": lambda: bugs("z[i] <- (x[i] - centre) / sd(x[])", "a + b * z[i]"),
    "bugs inline": lambda: bugs("mu[i] <- a + b * (x[i] - centre) / sd(x[])", "mu[i]"),
    "python": lambda: python,
}


@pytest.mark.parametrize("form", STANDARDISING)
def test_new_rows_keep_the_old_scaling(form):
    fit = STANDARDISING[form]().fit({"N": 6, "x": X, "y": Y}, seed=1, draws=100)
    expected = flat(fit, "a") + flat(fit, "b") * (NEW - X.mean()) / X.std(ddof=1)
    np.testing.assert_allclose(fit.predict({"x": NEW})["y"].mean_draws, expected)


def test_a_standardised_response_comes_back_in_its_own_units():
    fit = stan("vector[N] z = (y - mean(y)) / sd(y);", "a + b * x", "z").fit({"N": 6, "x": X, "y": Y}, seed=1)
    expected = Y.mean() + Y.std(ddof=1) * (flat(fit, "a") + flat(fit, "b") * NEW)
    np.testing.assert_allclose(fit.predict({"x": NEW})["y"].mean_draws, expected)


@pytest.mark.parametrize("mean", ["a + b * x", "a + b * x + linspaced_vector(N, 1, N)"])
def test_a_long_table(mean):
    x = np.linspace(0, 1, 2500)
    fit = stan("", mean).fit({"N": 2500, "x": x, "y": x}, seed=1, draws=50)
    expected = flat(fit, "a") + flat(fit, "b") * NEW + np.array([2501, 2502]) * ("linspaced" in mean)
    np.testing.assert_allclose(fit.predict({"x": NEW})["y"].mean_draws, expected)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda: stan("vector[N] z = softmax(x);", "a + b * z"), "changes what the model says"),
        (lambda: stan("", "a + b * y[:N - 1] + x[2:]", "y[2:]"), "depends on other values of y"),
        (lambda: stan("vector[N] lag = append_row(0, y[:N - 1]);", "a + b * lag + x"), "depends on other values of y"),
        (lambda: posterity.bugs(FOLDED_LAG), "depends on other values of y"),
        (lambda: stan("", "a + b * x[1:6]", "y[1:6]"), "fixed number of rows"),
    ],
)
def test_what_cannot_be_predicted_is_declined(model, cause):
    fit = model().fit({"N": 6, "x": X, "y": Y}, seed=1, draws=100)
    with pytest.raises(posterity.ModelError, match=cause):
        fit.predict({"x": NEW})


def test_an_autoregression_with_its_observations():
    fit = stan("", "a + b * y[:N - 1] + x[2:]", "y[2:]").fit({"N": 6, "x": X, "y": Y}, seed=1, draws=100)
    expected = flat(fit, "a") + flat(fit, "b") * [Y[-1], 33] + NEW
    np.testing.assert_allclose(fit.predict({"x": NEW, "y": [33, 40]})["y"].mean_draws, expected)


@posterity.model
def python_groups(site, y):
    mu = ~Normal(20, 10)
    tau = ~HalfNormal(5)
    level = ~Normal(mu, tau, size=site.max() + 1)
    y = ~Normal(level[site], 1)  # noqa: F841


GROUPED = {
    "stan": lambda: posterity.stan("""data { int N; int J; array[N] int<lower=1, upper=J> site; vector[N] y; }
      parameters { real mu; real<lower=0> tau; vector[J] z; } transformed parameters { vector[J] level = mu + tau * z; }
      model { mu ~ normal(20, 10); tau ~ normal(0, 5); z ~ std_normal(); y ~ normal(level[site], 1); }"""),
    "bugs": lambda: posterity.bugs("""model { mu ~ dnorm(20, 0.01); tau ~ dunif(0, 15)
      for (j in 1:J) { level[j] ~ dnorm(mu, 1 / tau^2) }; for (i in 1:N) { y[i] ~ dnorm(level[site[i]], 1) } }"""),
    "python": lambda: python_groups,
}


@pytest.mark.parametrize("language", GROUPED)
def test_old_and_new_groups(language, write):
    table = write("d.csv", "site,y\n" + "\n".join(f"{site},{y}" for site, y in zip("bbccdd", Y, strict=True)))
    fit = GROUPED[language]().fit(table, seed=1, draws=500)
    prediction = fit.predict({"site": ["c", "a", "a", "e"]})
    means = prediction["y"].mean_draws
    np.testing.assert_allclose(means[:, 0], flat(fit, "level")[:, 1])
    assert (means[:, 1] == means[:, 2]).all() and prediction.covariates["site"] == ["c", "a", "a", "e"]
    assert stats.kstest(((means[:, 2:] - flat(fit, "mu")) / flat(fit, "tau")).ravel(), "norm").pvalue > 1e-3


def per_row(prior, bounds=""):
    model = posterity.stan(f"""data {{ int N; vector[N] x; vector[N] y; }} parameters {{ real a; vector{bounds}[N] u; }}
      model {{ a ~ normal(0, 1); {prior} y ~ normal(a + x + u, 1); }}""")
    return model.fit({"N": 6, "x": X, "y": X + 1}, seed=1, draws=500)


def test_unknowns_of_new_rows_are_drawn():
    def effects(fit):
        return fit.predict({"x": NEW})["y"].mean_draws - flat(fit, "a") - NEW

    assert stats.kstest(effects(per_row("u ~ normal(0, 1);", "<lower=0>")).ravel(), "halfnorm").pvalue > 1e-3
    walk = per_row("u[1] ~ normal(0, 1); for (n in 2:N) u[n] ~ normal(u[n - 1], 1);")
    steps = np.diff(np.column_stack([flat(walk, "u")[:, -1], effects(walk)]))
    assert stats.kstest(steps.ravel(), "norm").pvalue > 1e-3


@pytest.mark.parametrize(
    "prior",
    [
        "u ~ multi_normal(rep_vector(0, N), identity_matrix(N) + 0.5);",
        "u ~ normal(0, 1); sum(u) ~ normal(0, 0.5);",
        "u ~ normal(0, 1); u ~ normal(1, 1);",
        "",
    ],
)
def test_unknowns_that_cannot_be_drawn(prior):
    with pytest.raises(posterity.ModelError, match="new elements of u"):
        per_row(prior).predict({"x": NEW})


def test_new_classes_and_trials():
    model = posterity.bugs("""model { p ~ dbeta(1, 1); q ~ dbeta(1, 1)
      for (i in 1:N) { z[i] ~ dbern(q); r[i] ~ dbin(z[i] * p, n[i]) } }""")
    fit = model.fit({"N": 5, "r": [0, 6, 7, 0, 5], "n": [10] * 5}, seed=1)
    draws = fit.predict({"n": [2, 100]})["r"].new_draws
    assert draws.mean(axis=0) == pytest.approx((fit["p"] * fit["q"]).mean() * np.array([2, 100]), rel=0.08)


def test_other_values_of_single_data():
    coin = posterity.bugs("model { theta ~ dbeta(1, 1); heads ~ dbin(theta, tosses) }")
    draws = coin.fit({"heads": 4, "tosses": 10}, seed=1).predict({"tosses": 2})["heads"].new_draws.ravel()
    assert np.bincount(draws.astype(int)) / len(draws) == pytest.approx(
        stats.betabinom.pmf([0, 1, 2], 2, 5, 7), abs=0.03
    )


@pytest.mark.parametrize("family", [name for name in MEANS if not DISTRIBUTIONS[name].rank and name != "cauchy"])
def test_each_mean_is_that_of_the_draws(family):
    row, usual = DISTRIBUTIONS[family], iter([5.0, 6.5, 1.5])
    special = {
        "p": 0.3,
        "trials": 7,
        "log_mean": 0.5,
        "log_sd": 0.4,
        "log_odds": 0.4,
        "probit": 0.4,
        "log_hazard": -0.4,
    }
    special |= {"mean": 0.3} if family == "beta_proportion" else {}
    arguments = tuple(nodes.Literal(special.get(each.name) or next(usual)) for each in row.parameters)
    factor = nodes.Factor(nodes.Literal(0), nodes.Law(family, arguments))
    draw = drawn_value(factor)
    many = nodes.Tabulate("n", nodes.Literal(20_000), draw, nodes.Type(draw.type.element, 1))
    program = nodes.Program(generated=(nodes.Declare(nodes.Variable("x", many.type, (many.count,)), many),))
    draws = compile_model(program, {}).write(np.empty((1, 0)), np.random.default_rng(1))
    assert draws.mean() == pytest.approx(evaluate([mean_value(factor)], {})[0], abs=4.5 * draws.std() / 140)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [({"w": [1]}, "nothing that the model reads"), ({"x": [1, np.nan]}, "missing in new row 2"), ({"y": [1]}, "no x")],
)
def test_faults_in_the_new_rows(line_fit, rows, cause):
    with pytest.raises(posterity.DataError, match=cause):
        line_fit.predict(rows)


def test_statements(line_fit, points):
    a, b = line_fit["beta0"], line_fit["beta1"]
    statements = {
        "beta1 > 1.2": b > 1.2,
        "0.4 < beta0 <= 0.6 and not beta1 > 1.25 || -beta1^2 < -1.7": (a > 0.4) & (a <= 0.6) & (b <= 1.25)
        | (b**2 > 1.7),
        "abs(log(beta1 / beta0)) > max(0.7, x[1] * 0)": abs(np.log(b / a)) > 0.7,
        "any(y > beta0 + beta1 * x + 0.4)": (points["y"] > a[..., None] + b[..., None] * points["x"] + 0.4).any(axis=2),
    }
    for statement, truth in statements.items():
        assert float(line_fit.probability(statement)) == truth.mean()
    assert "< 0.001" in str(line_fit.probability("beta1 > 100"))


@pytest.mark.parametrize(
    "statement",
    ["__import__('os').getcwd() > 0", "beta1", "beta1 >", "slope > 1", "open(1) > 0", "log(-beta1) > 0", "(" * 900],
)
def test_a_bad_statement_is_refused(line_fit, statement):
    with pytest.raises(posterity.UsageError):
        line_fit.probability(statement)


def test_an_exact_probability_and_names_that_python_would_refuse():
    fit = posterity.bugs("model { lambda.a ~ dbeta(1, 1); heads ~ dbin(lambda.a, 10) }").fit({"heads": 4}, seed=1)
    assert float(fit.probability("lambda.a > 0.5")) == pytest.approx(0.274414, abs=1e-6)


def test_the_command_on_a_saved_python_fit(run, write):
    write("m.py", "import posterity\nfrom posterity.distributions import Normal\n@posterity.model\n"
          "def m(x, y):\n    b = ~Normal(0, 10)\n    y = ~Normal(b * x, 1)\n")  # fmt: skip
    write("d.csv", "x,y\n1,2\n2,4\n3,6\n")
    write("new.csv", "x\n2.5\n")
    run("fit", "m.py", "d.csv", "--seed", "1", "--out", "fit.nc")
    assert "--model" in run("predict", "fit.nc", "new.csv").err
    assert run("predict", "fit.nc", "--probability", "b > 2", "--json").json["probabilities"][0]["probability"] < 0.55
    result = run("predict", "fit.nc", "new.csv", "--model", "m.py", "--out", "p.csv", "--json").json
    assert result["predictions"]["y[1]"]["mean_response"]["mean"] == pytest.approx(2.5 * 28 / 14.01, abs=0.05)
    with open("p.csv") as file:
        assert file.readline().startswith("variable,x,mean_response.mean")
    assert run("predict", "fit.nc", "new.csv", "--model", "m.py", "--out", "new.csv").status == 2


def test_an_ode_at_earlier_times():
    model = posterity.stan("""functions { vector decay(real t, vector c, real k) { return -k * c; } }
      data { int N; array[N] real t; vector[N] y; } parameters { real<lower=0> k; }
      model { k ~ lognormal(-1, 0.5); y ~ normal(ode_rk45(decay, [10]', 0, t, k)[:, 1], 0.5); }""")
    fit = model.fit({"N": 6, "t": X, "y": 10 * np.exp(-0.3 * X)}, seed=1, draws=50)
    means = fit.predict({"t": [1.5, 5]})["y"].mean_draws
    np.testing.assert_allclose(means, 10 * np.exp(-flat(fit, "k") * [1.5, 5]), rtol=1e-4)


def test_data_for_generated_quantities_are_no_new_rows():
    model = posterity.stan("""data { vector[6] x; vector[6] y; real x_new; } parameters { real b; }
      model { y ~ normal(b * x, 1); } generated quantities { real y_new = b * x_new; }""")
    with pytest.raises(posterity.DataError, match="does not read x_new"):
        model.fit({"x": X, "y": Y, "x_new": 1}, seed=1, draws=50).predict({"x_new": 2})
