"""The two commands, Bayes factors, and what is refused."""

import math

import numpy as np
import pytest

import posterity
from posterity.distributions import HalfNormal, Normal

FAIR = "data { int n; int heads; } model { heads ~ binomial(n, 0.5); }"
FLAT = "model { theta ~ dunif(0, 1) \n heads ~ dbin(theta, n) }"
COIN = ("--set", "n=10", "--set", "heads=4")
Y = np.array([0.9, 0.4, 1.6, 0.3, 1.2, 0.7])


def stan(likelihood, data="vector[6] y;"):
    priors = "m ~ normal(0, 1); s ~ normal(0, 1);"
    return posterity.stan(
        f"data {{ {data} }} parameters {{ real m; real<lower=0> s; }} model {{ {priors} {likelihood} }}"
    )


def test_the_flat_coin_against_the_fair_one(run, write):
    models = write("fair.stan", FAIR), write("flat.bug", FLAT)
    fair, flat = run("compare", *models, *COIN, "--json").json["models"]
    assert (fair["name"], fair["log_bayes_factor"], flat["error"]) == ("fair", 0, 0)
    assert math.exp(flat["log_bayes_factor"]) == pytest.approx(1024 / 2310)
    assert flat["probability"] == pytest.approx(1024 / 3334)
    text = run("compare", *models, *COIN, "--model-probabilities", "0.2,0.8").out
    assert "2.26 times as probable under fair as under flat: too little to choose" in text
    assert "flat has probability 0.639" in text and "depends on the priors" in text


@pytest.mark.parametrize("method", ["auto", "bridge"])
def test_radiata(run, shared, method):
    folders = [shared / "cases" / f"evidence-bench-radiata-{number}" for number in (1, 2)]
    data = [part for folder in folders for part in ("--data", folder / "data.csv")]
    outcome = run("compare", *(f / "model.stan" for f in folders), *data, "--method", method, "--seed", 1, "--json")
    first, second = outcome.json["models"]
    assert first["name"] == "evidence-bench-radiata-1/model.stan"
    assert abs(second["log_bayes_factor"] - 8.857108) < 4 * second["log_bayes_factor_error"] + 1e-6


def test_three_languages_have_one_evidence():
    @posterity.model
    def in_python(y):
        m = ~Normal(0, 1)
        s = ~HalfNormal(1)
        y = ~Normal(m, s)  # noqa: F841

    in_bugs = posterity.bugs(
        "model { m ~ dnorm(0, 1) \n s ~ dnorm(0, 1) T(0,) \n for (i in 1:6) { y[i] ~ dnorm(m, pow(s, -2)) } }"
    )
    comparison = posterity.compare({"stan": stan("y ~ normal(m, s);"), "bugs": in_bugs, "python": in_python}, {"y": Y})
    for model in comparison.models:
        assert abs(model.log_bayes_factor) <= 2 * model.log_bayes_factor_error < 1e-3


def test_the_command_shows_the_split_and_saves_a_nested_run(run, write, tmp_path):
    model = write("flat.bug", FLAT)
    result = run("evidence", model, *COIN, "--json").json
    assert (result["method"], result["error"], result["warnings"]) == ("exact", 0, [])
    assert result["log_evidence"] == pytest.approx(-math.log(11)) and set(result["timing"]) == {"compile", "sampling"}
    outcome = run("evidence", model, *COIN, "--plot", "run.svg", "--out", "run.nc", "--seed", 1)
    assert "by nested sampling" in outcome.out and "Prior: line 1. Likelihood: line 2." in outcome.out
    assert all(
        label in (tmp_path / "run.svg").read_text() for label in ("levels", "log likelihood", "Posterior weight")
    )
    assert posterity.open(tmp_path / "run.nc")["theta"].mean() == pytest.approx(5 / 12, abs=0.02)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["evidence", "flat.bug", "--method", "harmonic"], "no method called 'harmonic'"),
        (["evidence", "flat.bug", "--error", "0"], "error must be a positive number"),
        (["evidence", "flat.bug", "--plot", "run.txt"], "kind of picture"),
        (["evidence", "flat.bug", "--method", "bridge", "--draws", "5"], "at least 60 draws"),
        (["compare", "flat.bug"], "at least two models"),
        (["compare", "flat.bug", "fair.stan", "--model-probabilities", "0.5"], "1 model probabilities for 2 models"),
        (["compare", "flat.bug", "fair.stan", "--model-probabilities", "0.5,0.8"], "add up to 1"),
        (["compare", "flat.bug", "fair.stan", "--model-probabilities", "a,b"], "must be numbers"),
    ],
)
def test_bad_arguments(run, write, arguments, words):
    write("flat.bug", FLAT), write("fair.stan", FAIR)
    outcome = run(*arguments, *COIN)
    assert outcome.status == 2 and words in outcome.err


@pytest.mark.parametrize(
    "other",
    [
        "log(y) ~ normal(m, s);",
        "y[1:5] ~ normal(m, s);",
        "y ~ normal(m, s); y[1] ~ normal(m, s);",
        "for (i in 1:6) target += log_mix(0.5, normal_lpdf(2 * y[i] | m, s), normal_lpdf(2 * y[i] | 0, s));",
    ],
)
def test_other_observations_are_refused(other):
    with pytest.raises(posterity.UsageError, match="differ in their observations or their scale"):
        posterity.compare([stan("y ~ normal(m, s);"), stan(other)], {"y": Y})


def test_a_probability_and_a_density_are_refused():
    models = [stan(likelihood, "array[3] int y;") for likelihood in ("y ~ normal(m, s);", "y ~ poisson(s);")]
    with pytest.raises(posterity.UsageError, match="different scales"):
        posterity.compare(models, {"y": [1, 0, 3]})


def test_the_same_values_in_another_form_are_compared():
    mixture = "for (i in 1:6) target += log_mix(0.5, normal_lpdf(y[i] | m, s), normal_lpdf(y[i] | m, s));"
    found = stan("reverse(z) ~ normal(m, s);", "vector[6] z;").evidence({"z": Y}, seed=1)
    comparison = posterity.compare([stan("y ~ normal(m, s);"), stan(mixture), found], {"y": Y}, seed=1)
    assert not comparison.warnings
    assert [model.probability for model in comparison.models] == pytest.approx([1 / 3] * 3, abs=1e-3)


def test_a_hurdle_model_is_compared_with_a_plain_one():
    hurdle = """for (k in y) {
        if (k == 0) 1 ~ bernoulli_logit(m); else { 0 ~ bernoulli_logit(m); k ~ poisson(s) T[1, ]; } }"""
    models = [stan(likelihood, "array[5] int y;") for likelihood in (hurdle, "y ~ poisson(s);")]
    assert not posterity.compare(models, {"y": [1, 0, 3, 0, 0]}, seed=1).warnings


def test_an_unclear_statement_needs_observed_and_is_warned_of():
    models = [stan("y ~ normal(m, s);"), stan("y - m ~ normal(0, s);")]
    with pytest.raises(posterity.ModelError, match="--observed y"):
        posterity.compare(models, {"y": Y})
    comparison = posterity.compare(models, {"y": Y}, observed="y", seed=1)
    assert abs(comparison.models[1].log_bayes_factor) < 1e-3
    assert "could not be checked" in comparison.warnings[0].message


@pytest.mark.parametrize(("law", "value", "trick"), [("dpois(-log(p))", 0, "zeros"), ("dbern(p)", 1, "ones")])
def test_the_tricks_are_refused_unless_observed(law, value, trick):
    model = posterity.bugs(f"model {{\n p ~ dunif(0, 1)\n for (i in 1:3) {{ z[i] ~ {law} }} }}")
    with pytest.raises(
        posterity.ModelError, match=rf"(?s)model.bug:3:.*{trick} trick.*arbitrary constant.*--observed z"
    ):
        model.evidence({"z": [value] * 3})
    assert model.evidence({"z": [value] * 3}, observed="z").log_evidence == pytest.approx(-math.log(4), abs=1e-5)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("parameters { real<lower=max(y)> t; } model { t ~ exponential(1); y ~ uniform(0, t); }", "bound reads"),
        ("parameters { real m; } model { m ~ normal(mean(y), 1); y ~ normal(m, 1); }", "prior reads"),
        ("parameters { real m; } model { m ~ normal(0, 1); }", "explains no observations"),
    ],
)
def test_models_without_an_evidence(text, words):
    with pytest.raises(posterity.ModelError, match=words):
        posterity.stan(f"data {{ vector[6] y; }} {text}").evidence({"y": Y})


def test_a_mixture_of_fewer_rows_with_the_same_values_is_refused():
    def mixture(rows):
        return posterity.stan(f"""data {{ array[6] int k; }} parameters {{ real<lower=0, upper=1> p; }}
          model {{ for (n in 1:{rows}) target += log_mix(p, poisson_lpmf(k[n] | 1), poisson_lpmf(k[n] | 3)); }}""")

    with pytest.raises(posterity.UsageError, match="differ in their observations"):
        posterity.compare({"all": mixture(6), "some": mixture(4)}, {"k": [0, 1, 2, 3, 1, 0]}, seed=1)
