"""The pool and abundance passes, against plain sums and against the programs without them."""

import numpy as np
import pytest
from scipy import special, stats

from posterity.compiler.passes import apply_passes
from posterity.ir.traversal import unknown_names
from tests.compiler.passes.test_simplifying_passes import compiled, density, off_and_on
from tests.languages.bugs.models import NA, assert_moments, fit

Y = np.array([[0, 0, 0], [3, NA, 5], [1, 1, 0], [40, 31, 36]])
X = np.array([0.5, 1, 2, 9])
COUNTS = np.arange(600)[:, None]
PRIORS = "a ~ dunif(0, 20); p ~ dunif(0, 1)"
VISITS = "for (j in 1:3) { y[i, j] ~ dbin(pow(p, j / 2), N[i]) }"


def log_visits(p):
    """For each count and site."""
    return np.nansum(stats.binom.logpmf(Y, COUNTS[..., None], p ** (np.arange(1, 4) / 2)), axis=2)


@pytest.mark.parametrize(
    ("law", "log_prior"),
    [
        ("dpois(a * x[i])", lambda a: stats.poisson.logpmf(COUNTS, a * X)),
        ("dnegbin(1 / (1 + x[i]), a)", lambda a: stats.nbinom.logpmf(COUNTS, a, 1 / (1 + X))),
    ],
)
def test_the_sum_over_counts_is_exact(law, log_prior):
    text = f"model {{ for (i in 1:4) {{ N[i] ~ {law}; {VISITS} }} {PRIORS} }}"
    model = compiled(off_and_on("abundance", text, y=Y, x=X)[1], jacobian=False)
    for a, p in [(3.0, 0.6), (0.2, 0.999), (12.0, 0.1)]:
        right = special.logsumexp(log_prior(a) + log_visits(p), axis=0).sum() - np.log(20)
        assert density(model, a=a, p=p) == pytest.approx(right, rel=1e-10)


@pytest.mark.parametrize(
    ("law", "prior"),
    [
        ("dpois(4 * x[i])", stats.poisson.pmf(COUNTS, 4 * X)),
        ("dnegbin(0.2, x[i])", stats.nbinom.pmf(COUNTS, X, 0.2)),
        ("dpois(4 * x[i] * z[i]); z[i] ~ dbern(0.7)", 0.7 * stats.poisson.pmf(COUNTS, 4 * X) + 0.3 * (COUNTS == 0)),
    ],
)
def test_counts_are_drawn_back(law, prior):
    result = fit(f"for (i in 1:4) {{ N[i] ~ {law}; {VISITS} }}", y=Y, x=X, p=0.4)
    for site, weights in enumerate((prior * np.exp(log_visits(0.4))).T, 1):
        mean = np.average(COUNTS[:, 0], weights=weights)
        sd = np.sqrt(np.average((COUNTS[:, 0] - mean) ** 2, weights=weights))
        assert result["N"][..., site - 1].mean() == pytest.approx(mean, abs=5 * sd / np.sqrt(8000))
    assert_moments(result, "N[4]", mean, sd)


def test_removals_and_ragged_visits_are_summed():
    text = f"""model {{ for (i in 1:2) {{ N[i] ~ dpois(a); gone[i] ~ dbin(p, N[i])
    for (j in 1:i) {{ y[i, j] ~ dbin(p, N[i] - gone[i]) }} }} {PRIORS} }}"""
    gone, y = np.array([4, 2]), np.array([[3, NA], [1, 5]])
    model = compiled(off_and_on("abundance", text, gone=gone, y=y)[1], jacobian=False)
    later = np.nansum(stats.binom.logpmf(y, np.maximum(COUNTS - gone, 0)[..., None], 0.3), axis=2)
    right = special.logsumexp(stats.poisson.logpmf(COUNTS, 9) + stats.binom.logpmf(gone, COUNTS, 0.3) + later, axis=0)
    assert density(model, a=9, p=0.3) == pytest.approx(right.sum() - np.log(20))


def test_a_vast_rate_with_a_tiny_chance_keeps_its_digits():
    text = "model { N ~ dpois(exp(a)); for (j in 1:2) { y[j] ~ dbin(2 * exp(-a), N) } a ~ dflat() }"
    model = compiled(off_and_on("abundance", text, y=[1, 3])[1], jacobian=False)
    assert density(model, a=60) == pytest.approx(stats.poisson.logpmf([1, 3], 2).sum())


@pytest.mark.parametrize(
    "relations",
    [
        "N ~ dpois(a) T(4,); y[1] ~ dbin(p, N)",
        "N ~ dpois(a); y[1] ~ dbin(p, N) T(1,)",
        "N ~ dpois(a); y[1] ~ dbin(p, N + 1)",
        "N ~ dpois(a); y[1] ~ dbin(p, N - 2)",
        "N ~ dpois(a); y[1] ~ dbin(p / (1 + N), N)",
        "N ~ dpois(a); y[1] ~ dbin(p / (1 + N), 5)",
        "N ~ dpois(a); y[1] ~ dbin(p, N); y[2] ~ dpois(N)",
        "N ~ dpois(a); k ~ dbin(p, N); y[1] ~ dpois(k)",
        "N ~ dpois(a); z ~ dbern(p); y[1] ~ dbin(z * p, N)",
    ],
)
def test_what_only_looks_like_an_n_mixture_is_left(relations):
    off, on = off_and_on("abundance", f"model {{ {relations}; {PRIORS} }}", y=[1, 2])
    assert on is off


POOLED = """data { array[5] int y, g; vector[5] t; }
parameters { real<lower=0> a; vector<lower=0, upper=1>[3] p; vector<lower=0>[3] rate; }
model { p ~ beta(a, 2); y ~ binomial(9, p[g]); for (i in 1:2) 1 ~ bernoulli(p[i]);
        for (k in 1:3) rate[k] ~ gamma(a, 1); y ~ poisson(a * rate[g] .* t); }"""


def test_pooling_keeps_the_density_and_lets_the_values_collapse():
    off, on = off_and_on("pool", POOLED, y=[3, 0, 7, 0, 1], g=[1, 2, 1, 2, 1], t=[1, 0, 3, 0, 2])
    point = {"a": 1.3, "p": [0.2, 0.5, 0.7], "rate": [0.4, 2, 1]}
    assert on is not off
    assert density(compiled(on), **point) == pytest.approx(density(compiled(off), **point))
    assert unknown_names(apply_passes(off).program) == ["a"]
