"""The default's choice between NUTS and Gibbs, and runs that hold unknowns."""

import numpy as np
import pytest

import posterity

pytestmark = pytest.mark.filterwarnings("ignore::posterity.errors.PosterityWarning")

GROUPS = """model {
    for (g in 1:G) { level[g] ~ dnorm(centre, between); for (i in 1:5) { y[g, i] ~ dnorm(level[g], within) } }
    centre ~ dnorm(0, 0.01); between ~ dgamma(2, 2); within ~ dgamma(2, 2)
}"""
# One at a time, the intercept and the effects can move only as far as the noise allows.
RIDGE = """model {
    for (g in 1:G) { effect[g] ~ dnorm(0, between); for (i in 1:5) { y[g, i] ~ dnorm(centre + effect[g], 1.0E4) } }
    centre ~ dnorm(0, 0.01); between ~ dgamma(2, 2)
}"""
COUNTS = "model { for (g in 1:G) { n[g] ~ dpois(exp(a)); seen[g] ~ dpois(n[g]) } a ~ dnorm(0, 1) }"
GENERATOR = np.random.default_rng(0)
DATA = {"G": 12, "y": GENERATOR.normal(size=(12, 1)) + GENERATOR.normal(size=(12, 5))}
SEEN = {"G": 4, "seen": [1, 3, 0, 2]}


def test_a_conjugate_model_that_mixes_well_gets_gibbs_and_agrees_with_nuts():
    chosen, nuts = (posterity.bugs(GROUPS).fit(DATA, seed=1, sampler=name) for name in ("auto", "nuts"))
    assert (chosen.sampler, nuts.sampler) == ("gibbs", "nuts")
    assert not chosen.warnings
    for label in ("centre", "between", "within", "level[3]"):
        ours, theirs = (fit.to_json()["variables"][label] for fit in (chosen, nuts))
        assert abs(ours["mean"] - theirs["mean"]) < 5 * np.hypot(ours["mcse_mean"], theirs["mcse_mean"])


def test_one_that_mixes_badly_gets_nuts_and_pays_for_the_trial():
    chosen, nuts = (posterity.bugs(RIDGE).fit(DATA, seed=1, sampler=name) for name in ("auto", "nuts"))
    assert chosen.sampler == "nuts"
    assert np.array_equal(chosen["centre"], nuts["centre"])
    assert chosen.gradients > nuts.gradients


def test_an_option_of_nuts_chooses_it():
    assert posterity.bugs(GROUPS).fit(DATA, seed=1, target_accept=0.9).sampler == "nuts"


@pytest.mark.parametrize(
    ("text", "data", "sampler", "name"),
    [
        (GROUPS, DATA, "auto", "centre"),
        (RIDGE, DATA, "auto", "centre"),
        (COUNTS, SEEN, "auto", "n"),
        (COUNTS, SEEN, "gibbs", "n"),
    ],
    ids=["chosen", "given up", "beside NUTS", "asked for"],
)
def test_draws_depend_on_neither_cores_nor_resuming(tmp_path, text, data, sampler, name):
    model, options = posterity.bugs(text), {"seed": 1, "sampler": sampler}
    whole = model.fit(data, draws=600, cores=1, **options)
    model.fit(data, draws=300, cores=2, out=tmp_path / "fit.nc", **options)
    resumed = model.fit(data, draws=600, cores=2, out=tmp_path / "fit.nc", resume=True, **options)
    assert np.array_equal(whole[name], resumed[name])


def test_the_output_names_each_update(run, write):
    outcome = run("fit", write("counts.bug", COUNTS), "--set", "G=2", "--set", "seen=[1,3]", "--seed", 1)
    assert "Updates: a (NUTS); n (slice)." in outcome.out


def test_gibbs_finds_a_start_far_from_zero():
    model = posterity.stan("""data { real y; } parameters { real<lower=0> most; real<lower=0, upper=most> top; }
        model { most ~ exponential(0.01); y ~ uniform(0, top); }""")
    assert model.fit({"y": 300}, sampler="gibbs", seed=1)["top"].min() > 300


def test_a_refit_takes_a_multiplier_for_a_switch_only_while_it_is_0_or_1():
    model = posterity.bugs("model { for (i in 1:2) { y[i] ~ dbin(on[i] * p, 4) } p ~ dbeta(1, 1) }")
    for on, update in (([1, 0], "conjugate beta"), ([1, 0.5], "slice"), ([1, 1], "conjugate beta")):
        assert model.fit({"on": on, "y": [2, 0]}, sampler="gibbs", seed=1).details["updates"] == {"p": update}


def test_a_refit_reuses_a_table_of_the_data_only_if_they_are_the_same():
    model = posterity.bugs("model { for (i in 1:2) { y[i] ~ dnorm(b * log(x[i]), 1.0E6) } b ~ dnorm(0, 0.01) }")
    for power in (1, 2):
        fit = model.fit({"x": np.exp([power, 2 * power]), "y": [4, 8]}, sampler="gibbs", seed=1)
        assert fit["b"].mean() == pytest.approx(4 / power, abs=0.001)


def test_a_refit_reuses_the_sweep_only_if_its_indices_are_the_same():
    model = posterity.stan("""
        data { array[3] int group; vector[3] y; } parameters { vector[2] level; }
        model { level ~ normal(0, 100); y ~ normal(level[group], 0.01); }""")
    for group, y, expected in (
        ([1, 1, 2], [1, 1, 5], [1, 5]),
        ([1, 1, 2], [2, 2, 3], [2, 3]),
        ([2, 1, 1], [7, 4, 4], [4, 7]),
    ):
        fit = model.fit({"group": group, "y": y}, sampler="gibbs", seed=1)
        assert fit["level"].mean(axis=(0, 1)) == pytest.approx(expected, abs=0.002)
