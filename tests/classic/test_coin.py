"""One coin by every method, from every language; and the examples."""

import math
import shlex
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import posterity
from posterity.cli.example import EXAMPLES

LANGUAGES = ("coin.stan", "coin.bug", "coin.py")
BETA_5_7 = {"mean": 0.416667, "sd": 0.136735, "hdi_low": 0.158572, "hdi_high": 0.681768}


def figures(fit, label="theta"):
    return {name: fit.summary()[label][name] for name in BETA_5_7}


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("sampler", ["auto", "exact", "grid"])
def test_without_sampling(fit_coin, language, sampler):
    fit = fit_coin(language, sampler=sampler)
    assert figures(fit) == pytest.approx(BETA_5_7, abs=5e-6 if sampler == "grid" else 1e-6)
    assert fit.log_evidence == pytest.approx(-7.745003, abs=1e-6)
    assert 1 - fit.posterior.marginal().cdf(0.5) == pytest.approx(0.274414, abs=1e-6)
    reported = fit.to_json()["variables"]["theta"]
    assert (reported["mcse_mean"], reported["rhat"], reported["ess_bulk"]) == (0, None, None)
    assert stats.kstest(fit["theta"].ravel(), stats.beta(5, 7).cdf).pvalue > 1e-4
    if sampler != "grid":
        assert "theta ~ Beta(5, 7)" in repr(fit)
        assert math.exp(fit.details["log_bayes_factor_against_half"]) == pytest.approx(0.443290, abs=1e-6)


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("sampler", ["metropolis", "gibbs", "nuts"])
def test_by_sampling(fit_coin, language, sampler):
    fit = fit_coin(language, sampler=sampler, thin=20, draws=1000)
    assert fit.sampler == sampler
    assert stats.kstest(fit["theta"].ravel(), stats.beta(5, 7).cdf).pvalue > 1e-4


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_mle_and_the_mode(coins, language):
    optimum = coins[language].optimize({"toss": [1] * 4 + [0] * 6, "N": 10})
    assert (optimum.mle["theta"], optimum.mode["theta"]) == pytest.approx((0.4, 0.4), abs=1e-9)
    assert optimum.laplace["theta"]["sd"] == pytest.approx(math.sqrt(0.024), rel=1e-5)


def test_the_logit_normal_prior_and_the_fair_coin(fit_coin):
    fit = fit_coin("logit.py", sampler="grid")
    expected = {"mean": 0.421836, "sd": 0.132824, "hdi_low": 0.171194, "hdi_high": 0.679535}
    assert figures(fit) == pytest.approx(expected, abs=1e-5)
    assert fit.log_evidence + math.log(210) == pytest.approx(-2.194136, abs=1e-6)
    assert 1 - fit.posterior.marginal().cdf(0) == pytest.approx(0.280925, abs=1e-6)
    fair = posterity.stan("model { 4 ~ binomial(10, 0.5); }").fit(sampler="exact")
    assert fair.log_evidence == pytest.approx(-1.584364, abs=1e-6)


def test_twenty_bins_both_ways(fit_coin):
    by_cdf, at_points = (fit_coin(bins=20, masses=masses).posterior for masses in ("cdf", "points"))
    middles = np.arange(0.025, 1, 0.05)
    assert by_cdf.values["theta"] == pytest.approx(middles) and at_points.values["theta"] == pytest.approx(middles)
    assert by_cdf.masses == pytest.approx(np.diff(stats.beta(5, 7).cdf(np.linspace(0, 1, 21))), abs=1e-7)
    weights = middles**4 * (1 - middles) ** 6
    assert at_points.masses == pytest.approx(weights / weights.sum(), abs=1e-12)
    assert abs(by_cdf.masses - at_points.masses).max() == pytest.approx(0.000603, abs=1e-6)


@pytest.mark.parametrize(
    ("heads", "tosses", "masses", "log_evidence"),
    [
        (2, 6, [0.539791, 0.414712, 0.045497], -4.484917),
        (4, 10, [0.376565, 0.591696, 0.031740], -7.617920),
        (2, 10, [0.901702, 0.097758, 0.000540], -6.017589),
        (4, 20, [0.988382, 0.011617, 0.000000], -11.131822),
        (10, 50, [0.999985, 0.000015, 0.000000], -26.210836),
    ],
)
def test_three_points(fit_coin, heads, tosses, masses, log_evidence):
    record = [1] * heads + [0] * (tosses - heads)
    model = posterity.load(EXAMPLES / "three-point" / "three_point.bug")
    enumerated = model.fit([EXAMPLES / "three-point" / "prior.json", {"toss": record, "N": tosses}])
    for fit in (enumerated, fit_coin(tosses=record, grid="theta=0.225,0.525,0.775", weights="2,2,2")):
        assert fit.posterior.masses == pytest.approx(masses, abs=1e-6)
        assert fit.log_evidence == pytest.approx(log_evidence, abs=1e-6)


@pytest.mark.parametrize("name", sorted(path.parent.name for path in EXAMPLES.glob("*/README.txt")))
def test_examples_run_and_warn_only_where_they_say_so(run, monkeypatch, name):
    assert run("example", name).status == 0
    monkeypatch.chdir(name)
    for line in Path("README.txt").read_text().splitlines():
        if line.startswith("posterity "):
            outcome = run(*shlex.split(line)[1:])
            meant_to_fail = any(words in line for words in ("flat.stan", "--width 0.01", "--width 30"))
            assert outcome.status == 0 and ("warning" in outcome.err) == meant_to_fail, (line, outcome.err)
