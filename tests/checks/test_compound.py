"""Simulated data for mixtures, hurdles, truncations by hand, users' own distributions and censoring."""

import numpy as np
import pytest
from scipy import stats

import posterity
from posterity.checks.likelihood import Likelihood

DRAWS = 3000
DATA = {"N": 4, "y": [0, 0.4, 0.7, 1], "k": [0, 3, 0, 1], "gone": [0, 1, 0, 1], "limit": [0.2] * 4}
TEMPLATE = """
functions {{
  real inflated_lpmf(int k, real rate, real p) {{
    if (k == 0) return log_sum_exp(bernoulli_lpmf(1 | p), bernoulli_lpmf(0 | p) + poisson_lpmf(0 | rate));
    return bernoulli_lpmf(0 | p) + poisson_lpmf(k | rate);
  }}
  real inflated_log_lpmf(int k, real log_rate, real p) {{ return inflated_lpmf(k | exp(log_rate), p); }}
}}
data {{ int N; vector[N] y; array[N] int k; array[N] int gone; vector[N] limit; }}
parameters {{ real mu; real<lower=0, upper=1> p; }}
model {{ vector[3] terms; vector[3] means = [-4, mu, 5]'; real shift = 0; {likelihood} }}
"""
MU, P = 0.5, 0.3
NORMAL, POISSON = stats.norm(MU), stats.poisson(np.exp(MU))


def likelihood_of(text):
    problem = posterity.stan(TEMPLATE.format(likelihood=text)).prepare(DATA)[0]
    values = {"mu": np.full(DRAWS, MU), "p": np.full(DRAWS, P)}
    return Likelihood(problem.translation, problem.observed, values, 1), values


def three_normals(x):
    return P * stats.norm.cdf(x, -4) + 0.2 * NORMAL.cdf(x) + (0.8 - P) * stats.norm.cdf(x, 5)


def hurdle(x):
    return (x >= 0) * (P + (1 - P) * (POISSON.cdf(x) - POISSON.pmf(0)) / POISSON.sf(0))


def inflated(x):
    return P * (x >= 0) + (1 - P) * POISSON.cdf(x)


MIXED_MEAN, HURDLE_MEAN = -4 * P + 0.2 * MU + 5 * (0.8 - P), (1 - P) * POISSON.mean() / POISSON.sf(0)
# The statements of one round, the distribution function, and the mean if there is a formula for it.
FORMS = {
    "three components": (
        """vector[3] l = log([p, 0.2, 0.8 - p]'); for (j in 1:3) l[j] += normal_lpdf(y[n] | means[j], 1);
           target += log_sum_exp(l);""",
        three_normals,
        MIXED_MEAN,
    ),
    "an outer array, and a state": (
        """for (j in 1:3) terms[j] = normal_lpdf(y[n] | means[j] + shift - (n - 1), 1);
           shift += 1; target += log_mix([p, 0.2, 0.8 - p]', terms);""",
        three_normals,
        MIXED_MEAN,
    ),
    "off the log scale": (
        "target += log(p * exp(normal_lpdf(y[n] | mu, 1)) + (1 - p) * exp(cauchy_lpdf(y[n] | mu, 2)));",
        lambda x: P * NORMAL.cdf(x) + (1 - P) * stats.cauchy.cdf(x, MU, 2),
        MU,
    ),
    "hurdle": (
        "if (k[n] == 0) target += log(p); else { target += log1m(p); k[n] ~ poisson(exp(mu)) T[1, ]; }",
        hurdle,
        HURDLE_MEAN,
    ),
    "hurdle by hand": (
        """if (!k[n]) { 1 ~ bernoulli(p); continue; }
           target += log1m(p) + poisson_log_lpmf(k[n] | mu) - log1m_exp(-exp(mu));""",
        hurdle,
        HURDLE_MEAN,
    ),
    "zero-inflated": (
        "target += k[n] > 0 ? log1m(p) + poisson_log_lpmf(k[n] | mu) : log_mix(p, 0, poisson_log_lpmf(k[n] | mu));",
        inflated,
        (1 - P) * POISSON.mean(),
    ),
    "its own function": ("k[n] ~ inflated_log(mu, p);", inflated, (1 - P) * POISSON.mean()),
    "continuous hurdle": (
        "(y[n] == 0) ~ bernoulli(p); if (y[n] > 0) y[n] ~ lognormal(mu, 1);",
        lambda x: P * (x >= 0) + (1 - P) * stats.lognorm.cdf(x, 1, scale=np.exp(MU)),
        (1 - P) * np.exp(MU + 0.5),
    ),
    "zeros and ones": (
        """if (y[n] == 0) target += log(p); else if (y[n] == 1) target += log(0.2);
           else target += log(0.8 - p) + beta_lpdf(y[n] | 2, 3);""",
        lambda x: P * (x >= 0) + 0.2 * (x >= 1) + (0.8 - P) * stats.beta.cdf(x, 2, 3),
        0.2 + (0.8 - P) * 0.4,
    ),
    "a limit of detection": (
        "if (y[n] <= limit[n]) target += normal_lcdf(limit[n] | mu, 1); else y[n] ~ normal(mu, 1);",
        lambda x: (x >= 0.2) * NORMAL.cdf(x),
        None,
    ),
    "truncated by hand": (
        "y[n] ~ normal(mu, 1); target += -log_diff_exp(normal_lcdf(2 | mu, 1), normal_lcdf(0 | mu, 1));",
        stats.truncnorm(-MU, 2 - MU, MU).cdf,
        None,
    ),
    "censored": (
        "if (gone[n]) target += normal_lccdf(y[n] | mu, 1); else y[n] ~ normal(mu, 1);",
        NORMAL.cdf,
        MU,
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_draws_follow_the_distribution(form):
    text, distribution, mean = FORMS[form]
    likelihood, values = likelihood_of(f"for (n in 1:N) {{ {text} }}")
    draws = likelihood.replicates(values, likelihood.elements, np.random.default_rng(1)).ravel()
    places = np.array([-5, -3, -0.1, 0, 0.1, 0.2, 0.5, 0.99, 1, 2, 3, 5])
    # Five standard errors of a share of a half.
    assert (draws[:, None] <= places).mean(axis=0) == pytest.approx(distribution(places), abs=2.5 / np.sqrt(draws.size))
    if mean is None:
        with pytest.raises(posterity.ModelError, match="no formula"):
            likelihood.means(values, likelihood.elements)
    else:
        np.testing.assert_allclose(likelihood.means(values, likelihood.elements), mean)


@pytest.mark.parametrize(
    "text",
    [
        "target += log_sum_exp(log(p) + normal_lpdf(y[n] | mu, 1), log(p) + normal_lpdf(y[n] | 5, 1));",
        "target += 2 * normal_lpdf(y[n] | mu, 1);",
        "target += normal_lpdf(y[n] | mu, 1) + normal_lpdf(y[n] | p, 1);",
        "target += normal_lpdf(y[n] | mu, 1) + normal_lccdf(y[n] | p, 1);",
        "y[n] ~ normal(mu, 1); target += normal_lccdf(y[n] | p, 1);",
        "target += normal_lpdf(y[n] | mu + p * y[n], 1) + log(p);",
        "if (k[n] == 0) target += log(p); else target += log1m(p) + poisson_log_lpmf(k[n] | mu);",
        "target += log_mix(p, normal_lpdf(k[n] | mu, 1), poisson_log_lpmf(k[n] | mu));",
    ],
)
def test_what_is_no_distribution_is_declined(text):
    with pytest.raises(posterity.ModelError, match="cannot be simulated"):
        likelihood_of(f"for (n in 1:N) {{ {text} }}")[0].require_simulable()


def test_simulation_recovers_a_zero_inflated_model():
    model = posterity.stan("""data { array[30] int<lower=0> k; }
      parameters { real<lower=0, upper=1> p; real<lower=0> rate; }
      model { rate ~ gamma(8, 2);
        for (n in 1:30) target += log_mix(p, k[n] == 0 ? 0 : negative_infinity(), poisson_lpmf(k[n] | rate)); }""")
    check = model.fit({"k": [0, 4, 0, 2, 5, 3] * 5}, seed=1).check(simulate=60, refits=0)
    assert check.simulation.runs == 60 and not check.simulation.uneven
    assert 0.1 < check.posterior_predictive[0].statistics["zeros"].probability < 0.9


@pytest.mark.parametrize(
    "model",
    [
        posterity.stan("""data { vector[6] low; vector[6] high; } parameters { real mu; } model { mu ~ normal(0, 1);
          for (n in 1:6) target += log_diff_exp(normal_lcdf(high[n] | mu, 1), normal_lcdf(low[n] | mu, 1)); }"""),
        posterity.bugs("""model { mu ~ dnorm(0, 1)
          for (i in 1:6) { t[i] ~ dnorm(mu, 1); bin[i] ~ dinterval(t[i], cuts[]) } }"""),
    ],
)
def test_values_known_only_by_their_intervals(model):
    cuts, bins = np.arange(-2.0, 3), np.array([1, 2, 2, 3, 4, 3])
    low, high = cuts[bins - 1], cuts[bins]
    check = model.fit({"low": low, "high": high, "bin": bins, "cuts": cuts}, seed=1).check()
    mu = np.linspace(-4, 4, 801)[:, None]
    terms = stats.norm.cdf(high - mu) - stats.norm.cdf(low - mu)
    joint = stats.norm.pdf(mu) * terms.prod(axis=1, keepdims=True)
    assert check.loo.pointwise == pytest.approx(np.log(joint.sum() / (joint / terms).sum(axis=0)), abs=0.08)
    filled = check.posterior_predictive[0].observed
    assert ((low < filled) & (filled <= high)).all()


def test_values_that_escaped_censoring_are_not_checked_as_a_whole_sample():
    model = posterity.stan("""data { vector[3] y; } parameters { real mu; vector<lower=1>[3] late; }
      model { mu ~ normal(0, 1); y ~ normal(mu, 1); late ~ normal(mu, 1); }""")
    check = model.fit({"y": [0.1, -1, 0.7]}, seed=1, draws=100).check(refits=0)
    assert check.loo and "no fair sample" in check.declined["posterior_predictive"]


SURVIVAL = {
    "an indicator": """data { vector[200] t; array[200] int gone; } parameters { real<lower=0> rate; }
      model { rate ~ gamma(2, 1); for (n in 1:200)
        if (gone[n]) target += exponential_lccdf(t[n] | rate); else t[n] ~ exponential(rate); }""",
    "two arrays": """data { int A; int B; vector[A] exact; vector[B] ends; } parameters { real<lower=0> rate; }
      model { rate ~ gamma(2, 1); target += exponential_lccdf(ends | rate); exact ~ exponential(rate); }""",
    "bugs": """model { rate ~ dgamma(2, 1)
      for (i in 1:200) { seen[i] ~ dexp(rate); gone[i] ~ dinterval(seen[i], limit[i]) } }""",
}


@pytest.mark.parametrize("form", SURVIVAL)
def test_censored_values_are_filled_in_so_that_only_a_wrong_model_is_blamed(form):
    model = (posterity.bugs if form == "bugs" else posterity.stan)(SURVIVAL[form])
    generator, limit = np.random.default_rng(1), np.full(200, 1.2)
    for shape, wrong in ((1, False), (6, True)):
        times = generator.weibull(shape, 200)
        gone = times > limit
        data = {"t": np.minimum(times, limit), "gone": gone * 1, "seen": np.where(gone, np.nan, times), "limit": limit}
        data |= {"A": (~gone).sum(), "B": gone.sum(), "exact": times[~gone], "ends": limit[gone]}
        check = model.fit(data, seed=1, draws=250).check(refits=0)
        (predictive,) = check.posterior_predictive
        assert (predictive.observed > 1.2).sum() == gone.sum() and len(predictive.observed) == 200
        assert ("misfit" in [each.kind for each in check.warnings]) == wrong
    with pytest.raises(posterity.ModelError, match="how they come to be censored"):
        check.fit.check(simulate=5)
