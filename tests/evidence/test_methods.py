"""Each method against closed forms, the honesty of its error, and the search for mass that draws miss."""

import json
import math

import numpy as np
import pytest
from scipy import stats

import posterity

TWO_PEAKS = posterity.stan("""
    functions {
      real peaks_lpdf(real weight, vector x, vector at, vector sd) {
        return log_sum_exp(normal_lpdf(x | at[1], sd[1]), log(weight) + normal_lpdf(x | at[2], sd[2]));
      }
    }
    data { int D; real weight; vector[2] at; vector[2] sd; }
    parameters { vector<lower=-0.5, upper=0.5>[D] x; }
    model { weight ~ peaks(x, at, sd); }
""")

HIERARCHY = posterity.stan("""
    data { int J; vector[J] y; real noise; }
    parameters { real<lower=0> variance; real mu; vector[J] theta; }
    model {
      variance ~ inv_gamma(3, 2);
      mu ~ normal(0, 2 * sqrt(variance));
      theta ~ normal(mu, sqrt(variance));
      y ~ normal(theta, noise * sqrt(variance));
    }
""")


def hierarchy(size, noise):
    y = 1 + math.hypot(1, noise) * np.random.default_rng(0).standard_normal(size)
    truth = stats.multivariate_t(shape=2 / 3 * ((1 + noise**2) * np.eye(size) + 4), df=6).logpdf(y)
    return {"J": size, "y": y, "noise": noise}, truth


def is_right(result, truth):
    return abs(result.log_evidence - truth) < 4 * result.error + 1e-6


@pytest.mark.parametrize("method", ["auto", "nested"])
@pytest.mark.parametrize(
    "name", ["bench-coin-logit", "bench-eggbox", "bench-eight-schools", "bench-ethanol-dnest4", "tilde-constants"]
)
def test_reference_cases(shared, name, method):
    folder = shared / "cases" / f"evidence-{name}"
    model, data = posterity.load(next(folder.glob("model.*"))), next(folder.glob("data.*"))
    result = model.evidence(data, method=method, error=0.1, seed=1)
    assert is_right(result, json.loads((folder / "expect.json").read_text())["log_evidence"])
    assert result.error <= 0.1 and not result.warnings


@pytest.mark.parametrize("method", ["nested", "bridge"])
def test_errors_are_honest(method):
    """The sum of 40 squared standard scores is chi-squared, and within these limits 9,999 times in 10,000."""
    data, truth = hierarchy(4, 0.5)
    results = [HIERARCHY.evidence(data, method=method, error=0.15, seed=seed) for seed in range(40)]
    assert 14 < sum(((result.log_evidence - truth) / result.error) ** 2 for result in results) < 87


@pytest.mark.parametrize("method", ["nested", "bridge"])
def test_a_hierarchy_that_needs_gradients(method):
    data, truth = hierarchy(36, 0.7)
    result = HIERARCHY.evidence(data, method=method, error=0.25, seed=1)
    assert result.method == method and result.error <= 0.25 and is_right(result, truth)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_quadrature_takes_in_a_narrow_second_peak(size):
    data = {"D": size, "weight": 0.5, "at": [-0.2, 0.25], "sd": [0.05, 10 ** (-3.5 / size - 0.5)]}
    result = TWO_PEAKS.evidence(data, seed=1)
    assert result.method == "quadrature" and result.error < 0.002 and is_right(result, math.log(1.5))


@pytest.mark.parametrize(
    ("size", "at", "wide", "seeds"),
    [(2, [-0.2, 0.25], 0.05, (1, 2, 4)), (2, [0, 0.2], 0.1, (7,)), (4, [0, 0.2], 0.1, (5,))],
)
def test_a_needle_with_half_of_the_mass_is_found(size, at, wide, seeds):
    """It fills two millionths of the prior. With these seeds the levels miss it, or find it and lose it again."""
    data = {"D": size, "weight": 1, "at": at, "sd": [wide, 2e-6 ** (1 / size) / math.sqrt(2 * math.pi)]}
    for seed in seeds:
        result = TWO_PEAKS.evidence(data, seed=seed)
        assert is_right(result, math.log(2)) and result.error < 0.12 and not result.warnings


@pytest.mark.parametrize("shift", [0, 0.031])
def test_the_spike_in_the_slab_is_found(shift):
    data = {"D": 20, "weight": 100, "at": [0, shift], "sd": [0.1, 0.01]}
    result = TWO_PEAKS.evidence(data, error=0.25, seed=1)
    assert result.error <= 0.25 and is_right(result, math.log(101))
    assert result.information == pytest.approx(63.2, abs=2)


LABELS_SWITCH = posterity.stan("""
    data { vector[6] y; }
    parameters { vector[2] mu; vector[2] spare; }
    model {
      mu ~ normal(0, 2);
      spare ~ normal(0, 1);
      for (value in y) target += log_mix(0.5, normal_lpdf(value | mu[1], 0.3), normal_lpdf(value | mu[2], 0.3));
    }
""")


def test_auto_counts_the_modes_that_draws_miss_and_bridge_warns():
    y = np.array([-2, -2.2, -1.8, 2, 2.1, 1.7])
    each = [stats.multivariate_normal.logpdf(half, cov=0.09 * np.eye(3) + 4) for half in (y[:3], y[3:])]
    truth = sum(each) - 5 * math.log(2)
    result = LABELS_SWITCH.evidence({"y": y}, seed=1)
    assert is_right(result, truth) and not result.warnings
    bridged = LABELS_SWITCH.evidence({"y": y}, method="bridge", seed=1)
    assert is_right(bridged, truth) or {warning.kind for warning in bridged.warnings} == {"unreliable_evidence"}


def test_nested_draws_and_information():
    model = posterity.stan("""
        data { real y; } parameters { real mu; }
        model { mu ~ normal(0, 10); y ~ normal(mu, 1); } generated quantities { real twice = 2 * mu; }
    """)
    result, variance = model.evidence({"y": 3}, method="nested", seed=1), 100 / 101
    figures = result.fit.summary()["twice"]
    assert abs(figures["mean"] - 6 * variance) < 5 * figures["mcse_mean"]
    assert figures["sd"] == pytest.approx(2 * math.sqrt(variance), rel=0.1)
    divergence = 0.5 * (math.log(100 / variance) + (variance + (3 * variance) ** 2) / 100 - 1)
    assert result.information == pytest.approx(divergence, abs=0.15)


@pytest.mark.parametrize("method", ["auto", "nested"])
def test_the_cores_do_not_change_the_numbers(method):
    data = {"D": 6, "weight": 1, "at": [-0.1, 0.1], "sd": [0.1, 0.1]}
    one, two = (TWO_PEAKS.evidence(data, method=method, error=0.1, seed=3, cores=cores) for cores in (1, 2))
    assert (one.log_evidence, one.error) == (two.log_evidence, two.error)


def test_methods_that_do_not_suit_say_so():
    data, _ = hierarchy(8, 1.0)
    with pytest.raises(posterity.UsageError, match="quadrature takes up to 5"):
        HIERARCHY.evidence(data, method="quadrature")
    with pytest.raises(posterity.UsageError, match="no exact evidence"):
        LABELS_SWITCH.evidence({"y": np.zeros(6)}, method="exact")


def coin(**keywords):
    def log_likelihood(p):
        return math.log(210) + 4 * math.log(p) + 6 * math.log1p(-p)

    return posterity.plain_model(lambda p: 7.0, log_likelihood, 0.5, bounds=(0, 1), **keywords)


@pytest.mark.parametrize("method", ["auto", "nested", "bridge"])
def test_plain_functions(method):
    assert is_right(coin().evidence(method=method, seed=1), -math.log(11))


@pytest.mark.parametrize(("log_prior", "lower"), [(lambda s: 0.0, None), (lambda s: -math.log(s), 0)])
def test_an_improper_plain_prior_is_refused(log_prior, lower):
    model = posterity.plain_model(log_prior, lambda s: -(s**2), 1.0, bounds=(lower, None), names="size")
    with pytest.raises(posterity.ModelError, match="the prior of size"):
        model.evidence(seed=1)


def test_an_exception_in_a_plain_function_comes_through():
    def log_likelihood(x):
        if x > 2:
            raise KeyError("mine")
        return 0.0

    with pytest.raises(KeyError, match="mine"):
        posterity.plain_model(lambda x: -x * x / 2, log_likelihood, 0.0).evidence(seed=1)
