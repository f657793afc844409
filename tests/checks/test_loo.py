"""Leave-one-out and power scaling, against ArviZ and exact answers."""

import numpy as np
import pytest
from scipy import integrate, stats

import posterity
from posterity.checks import loo as loo_module
from posterity.checks.psis import smoothed
from posterity.distributions import Bernoulli, Beta, Normal


def test_smoothing_equals_arviz():
    arviz = pytest.importorskip("arviz")
    generator = np.random.default_rng(1)
    ratios = np.array([scale * generator.standard_t(5, 2000) for scale in (0.1, 1, 3, 30)])
    ratios = np.vstack([ratios, ratios[1].round(1), ratios[2, :200].repeat(10)])
    weights, shapes = arviz.psislw(ratios.copy(), reff=0.7)
    ours = smoothed(ratios, 0.7)
    np.testing.assert_allclose(np.sort(ours[0]), np.sort(weights), atol=1e-9)  # Tied ratios may swap their weights.
    np.testing.assert_allclose(ours[1], shapes, atol=1e-9)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")  # ArviZ's own warning.
def test_loo_and_power_scaling_equal_arviz(line_fit):
    arviz = pytest.importorskip("arviz")
    check, data = line_fit.check(refits=0), line_fit.to_arviz()
    theirs = arviz.loo(data, pointwise=True)
    np.testing.assert_allclose(check.loo.pointwise, theirs.loo_i, atol=1e-9)
    np.testing.assert_allclose(check.loo.pareto_k, theirs.pareto_k, atol=1e-9)
    ours = check.loo.elpd, check.loo.error, check.loo.effective_parameters
    assert ours == pytest.approx((theirs.elpd_loo, theirs.se, theirs.p_loo))

    prior = stats.cauchy.logpdf(line_fit["beta0"]) + stats.cauchy.logpdf(line_fit["beta1"], 0, 5)
    data.add_groups(log_prior={"all": prior + stats.norm.logpdf(line_fit["epsilon"])})
    for component in ("prior", "likelihood"):
        expected = [float(arviz.psens(data, component=component)[name]) for name in check.sensitivity.labels]
        np.testing.assert_allclose(getattr(check.sensitivity, component), expected, rtol=1e-5)


def test_ethanol_matches_the_exact_figures(shared):
    case = shared / "cases" / "seed-ethanol-stan"
    check = posterity.load(case / "model.stan").fit(case / "data.csv", seed=1, draws=20_000).check()
    loo, bands = check.loo, check.bands
    assert loo.pointwise == pytest.approx([0.8162, 0.8726, 1.0442, -2.1568, 0.9543, 0.4120], abs=0.1)
    assert loo.pit == pytest.approx([0.404, 0.361, 0.470, 0.990, 0.427, 0.230], abs=0.02)
    assert loo.refitted[3] and loo.influential[3] and not loo.influential[[0, 1, 2, 4]].any()
    assert "y[4]" in next(each.message for each in check.warnings if each.kind == "influential")
    for band, low, high in (
        (bands.mean, [0.17895, 0.75240, 1.21084], [0.33387, 0.85865, 1.39859]),
        (bands.new, [0.10780, 0.66801, 1.14693], [0.40503, 0.94303, 1.46251]),
    ):
        for ends, exact in ((band.low, low), (band.high, high)):
            raw = np.interp([0.08, 0.3, 0.5], 0.258333 + 0.174404 * bands.grid, 0.701524 + 0.436637 * ends)
            assert raw == pytest.approx(exact, abs=0.012)


def test_an_unknown_for_each_row_is_refitted():
    model = posterity.stan("""data { vector[5] y; } parameters { real mu; vector[5] theta; }
      model { mu ~ normal(0, 1); theta ~ normal(mu, 1); y ~ normal(theta, 0.1); }""")
    y = np.array([0.2, -1.0, 1.4, 0.6, 0.9])
    fit = model.fit({"y": y}, seed=1)
    precision = 1 + 4 / 1.01
    exact = stats.norm.logpdf(y, (y.sum() - y) / 1.01 / precision, np.sqrt(1.01 + 1 / precision))
    assert fit.check().loo.pointwise == pytest.approx(exact, abs=0.2)
    assert "unreliable_loo" in [each.kind for each in fit.check(refits=1).warnings]


def test_the_score_of_a_gross_outlier_is_bridged_from_both_fits():
    model = posterity.bugs("model { mu ~ dnorm(0, 0.04); for (i in 1:6) { y[i] ~ dnorm(mu, 1) } }")
    loo = model.fit({"y": [0, 0, 0, 0, 0, 15]}, seed=1).check().loo
    assert loo.pointwise[5] == pytest.approx(stats.norm.logpdf(15, 0, np.sqrt(1 + 1 / 5.04)), abs=0.5)


def test_a_support_that_moves_is_refitted():
    """No posterior draw lies below the largest observation, so importance sampling would miss that mass silently."""
    model = posterity.bugs("model { top ~ dpar(2, 1); for (i in 1:4) { y[i] ~ dunif(0, top) } }")
    y = np.array([0.5, 1.2, 3.0, 1.1])
    loo = model.fit({"y": y}, seed=1, inits={"top": 4}).check().loo
    others = np.array([3, 3, 1.2, 3])
    assert loo.refitted.all()
    assert loo.pointwise[[0, 1, 3]] == pytest.approx(np.log(5 / 6 / others[[0, 1, 3]]), abs=0.03)
    assert loo.pointwise[2] == pytest.approx(np.log(5 / 6 * 1.2**5 / 3**6), abs=0.6)


@posterity.model
def classes_in_arrays(y):
    p = ~Beta(1, 1)
    z = ~Bernoulli(p, size=len(y))
    y = ~Normal(np.array([0.0, 8.0])[z], 1)


@pytest.mark.parametrize("in_a_loop", [True, False])
def test_latent_classes_are_summed_out(in_a_loop):
    text = "model { p ~ dbeta(1, 1); for (i in 1:6) { z[i] ~ dbern(p); y[i] ~ dnorm(8 * z[i], 1) } }"
    model = posterity.bugs(text) if in_a_loop else classes_in_arrays
    y = np.array([0.1, 8.2, -0.4, 7.5, 0.3, 0.9])
    terms = lambda p: p * stats.norm.pdf(y, 8) + (1 - p) * stats.norm.pdf(y)  # noqa: E731
    mass = lambda keep: integrate.quad(lambda p: terms(p)[keep].prod(), 0, 1)[0]  # noqa: E731
    exact = [np.log(mass(np.arange(6) >= 0) / mass(np.arange(6) != n)) for n in range(6)]
    assert model.fit({"y": y}, seed=1).check().loo.pointwise == pytest.approx(exact, abs=0.06)


def test_windows_and_subsets_change_nothing_else(line, points, monkeypatch):
    whole = line.fit(points, seed=1).check(refits=0).loo
    monkeypatch.setattr(loo_module, "WINDOW_NUMBERS", 7 * 4000)
    np.testing.assert_allclose(line.fit(points, seed=1).check(refits=0).loo.pointwise, whole.pointwise)
    monkeypatch.setattr(loo_module, "MOST_OBSERVATIONS", 10)
    monkeypatch.setattr(loo_module, "SUBSET", 7)
    part = line.fit(points, seed=1).check(refits=0).loo
    rows = [whole.labels.index(label) for label in part.labels]
    assert part.total == 20 and part.elpd == pytest.approx(20 * whole.pointwise[rows].mean()) and len(rows) == 7


def test_only_top_level_priors_are_scaled():
    model = posterity.stan("""data { vector[4] y; } parameters { real mu; real<lower=0> tau; vector[4] z; vector[4] u; }
      model { mu ~ normal(0, 5);
        tau ~ normal(0, 1);
        z ~ std_normal();
        u ~ normal(mu, 1);
        target += log(tau);
        y ~ normal(u + tau * z, 1); }""")
    assert model.fit({"y": [1, 2, 0, 1]}, seed=1).check(refits=0).sensitivity.lines == [2, 3]


def test_a_conflict_is_found_and_other_priors_are_tried():
    model = posterity.stan(
        "data { vector[4] y; } parameters { real mu; } model { mu ~ normal(0, 0.5); y ~ normal(mu, 1); }"
    )
    check = model.fit({"y": [5, 6, 4, 5]}, seed=1).check(prior="mu ~ normal(0, 10)")
    assert check.sensitivity.diagnoses == ["conflict"] and "prior_conflict" in [each.kind for each in check.warnings]
    assert check.to_json()["refits"][0]["variables"]["mu"]["mean"] == pytest.approx(20 / 4.01, abs=0.03)


@pytest.mark.parametrize(
    ("mean", "diagnosis"), [(0.0, ""), (1.2, "prior counts"), (2.6, "conflict"), (-9.0, "conflict")]
)
def test_a_prior_that_counts_is_no_conflict_unless_it_is_surprised(mean, diagnosis):
    """Under the prior, the mean of the data has an sd of 0.71."""
    model = posterity.bugs("model { mu ~ dnorm(0, 4); for (i in 1:4) { y[i] ~ dnorm(mu, 1) } }")
    check = model.fit({"y": mean + np.array([-1, -0.5, 0.5, 1])}, seed=1).check(refits=0)
    assert check.sensitivity.diagnoses == [diagnosis]
    assert ("prior_conflict" in [each.kind for each in check.warnings]) == (diagnosis == "conflict")


@pytest.mark.parametrize(("slope", "diagnosis"), [(2.0, "conflict"), (0.15, "prior counts")])
def test_a_prior_that_makes_a_trend_pass_for_noise_is_a_conflict(slope, diagnosis):
    model = posterity.stan("""data { vector[15] x; vector[15] y; } parameters { real a; real b; real<lower=0> s; }
      model { a ~ normal(0, 3); b ~ normal(0, 0.1); s ~ cauchy(0, 5); y ~ normal(a + b * x, s); }""")
    x = np.linspace(0, 6, 15)
    fit = model.fit({"x": x, "y": 1 + slope * x + 0.4 * np.random.default_rng(1).normal(size=15)}, seed=1)
    assert abs(fit["b"].mean()) < 0.2 and fit.check(refits=0).sensitivity.diagnoses[1] == diagnosis


def test_an_influential_point_is_warned_of_only_if_the_others_do_not_predict_it():
    model = posterity.stan("""data { vector[9] x; vector[9] y; } parameters { real a; real b; }
      model { a ~ normal(0, 5); b ~ normal(0, 5); y ~ normal(a + b * x, 1); }""")
    x = np.append(np.linspace(-1, 1, 8), 8)
    for last, warned in ((5, False), (25, True)):
        check = model.fit({"x": x, "y": [0] * 8 + [last]}, seed=1).check()
        assert check.loo.influential[8] and ("influential" in [each.kind for each in check.warnings]) == warned


def test_a_wrong_distribution_is_found():
    counts = np.random.default_rng(1).negative_binomial(1, 0.15, 80)
    model = posterity.bugs("model { rate ~ dgamma(1, 0.1); for (i in 1:80) { y[i] ~ dpois(rate) } }")
    check = model.fit({"y": counts}, seed=1).check()
    statistics = check.posterior_predictive[0].statistics
    assert statistics["sd"].surprising and statistics["zeros"].surprising and not statistics["mean"].surprising
    assert "misfit" in [each.kind for each in check.warnings]


def test_compare_has_paired_scores(line, points):
    flat = posterity.stan("""data { int N; vector[N] y; } parameters { real a; real<lower=0> s; }
      model { a ~ normal(0, 2); s ~ normal(0, 2); y ~ normal(a, s); }""")
    first, second = posterity.compare({"line": line, "flat": flat}, points, seed=1, method="bridge").to_json()["models"]
    terms = [model.fit(points, seed=2).check().loo.pointwise for model in (line, flat)]
    assert first["elpd_loo"] == pytest.approx(terms[0].sum(), abs=0.4)
    assert second["elpd_difference"] == pytest.approx((terms[1] - terms[0]).sum(), abs=0.5)
    assert second["elpd_difference_error"] == pytest.approx(np.sqrt(20) * (terms[1] - terms[0]).std(), rel=0.05)


def test_in_a_hierarchy_only_a_real_outlier_is_influential():
    generator, group = np.random.default_rng(1), np.arange(60).repeat(3)
    y = 2 * generator.standard_normal(60)[group] + generator.standard_normal(180)
    model = posterity.stan("""data { array[180] int g; vector[180] y; } parameters { vector[60] a; }
      model { a ~ normal(0, 2); y ~ normal(a[g], 1); }""")
    assert not model.fit({"g": group + 1, "y": y}, seed=1).check(refits=0).loo.influential.any()
    y[7] += 9
    assert model.fit({"g": group + 1, "y": y}, seed=1).check(refits=0).loo.influential[7]


@pytest.mark.parametrize(
    ("derived", "model"),
    [
        ("", "real ll = 0; for (n in 1:4) ll += normal_lpdf(y[n] | mu, 1); target += ll;"),
        ("real ll = 0; for (n in 1:4) ll += normal_lpdf(y[n] | mu, 1);", "target += ll;"),
    ],
)
def test_a_likelihood_gathered_in_a_number_is_taken_one_by_one(derived, model):
    blocks = f"transformed parameters {{ {derived} }} model {{ mu ~ normal(0, 1); {model} }}"
    y = np.array([0.3, -0.5, 1.1, 0.8])
    fit = posterity.stan(f"data {{ vector[4] y; }} parameters {{ real mu; }} {blocks}").fit({"y": y}, seed=1)
    assert fit.check().loo.pointwise == pytest.approx(stats.norm.logpdf(y, (y.sum() - y) / 4, 1.25**0.5), abs=0.03)
