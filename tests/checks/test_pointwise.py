"""Pointwise likelihoods and new draws, for the ways in which models state their observations."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import posterity
from posterity.api.checking.pointwise import likelihood_of, unknowns_of
from posterity.distributions import Normal
from posterity.functions import factor, log_mix, observe

Y = np.array([0.3, 1.2, 0.7, 2.1, 1.6, 0.9])
COUNTS = np.array([0, 3, 0, 1, 4, 2])
GONE = np.array([0, 0, 1, 0, 1, 0])
TEMPLATE = """
{functions}
data {{ int N; vector[N] y; array[N] int k; array[N] int gone; }}
transformed data {{ vector[N] log_y = log(y); matrix[2, 3] m = to_matrix(y, 2, 3, 0); }}
parameters {{ real mu; real<lower=0, upper=1> p; }}
model {{ mu ~ normal(1, 1); p ~ beta(2, 2); {likelihood} }}
"""


def fitted(likelihood, functions=""):
    model = posterity.stan(TEMPLATE.format(likelihood=likelihood, functions=functions))
    return model.fit({"N": 6, "y": Y, "k": COUNTS, "gone": GONE}, seed=1, draws=250)


def normal(y, mean):
    return stats.norm.logpdf(y, mean)


def mixture(mu, p):
    return logsumexp([np.log(p) + normal(Y, mu), np.log1p(-p) + normal(Y, 5 + 0 * mu)], axis=0)


def hurdle(mu, p):
    positive = stats.poisson.logpmf(COUNTS, np.exp(mu)) - stats.poisson.logsf(0, np.exp(mu))
    return np.where(COUNTS == 0, np.log(p), np.log1p(-p) + positive)


# The likelihood, its terms, the first label, and either the mean of a new draw or why there is none.
FORMS = {
    "loop": (
        "for (n in 1:N) target += normal_lpdf(y[N + 1 - n] | mu, 1);",
        lambda mu, p: normal(Y, mu),
        "y[1]",
        lambda mu, p: mu,
    ),
    "slices": (
        "y[4:] ~ normal(mu, 1); head(y, 3) ~ normal(mu, 1);",
        lambda mu, p: normal(Y, mu),
        "y[1]",
        lambda mu, p: mu,
    ),
    "flattened": ("to_vector(m) ~ normal(mu, 1);", lambda mu, p: normal(Y, mu), "m[1,1]", lambda mu, p: mu),
    "setup": ("log_y ~ normal(mu, 1);", lambda mu, p: normal(np.log(Y), mu), "log_y[1]", lambda mu, p: mu),
    "transformed": ("log(y) ~ normal(mu, 1);", lambda mu, p: normal(np.log(Y), mu), "log(y)[1]", lambda mu, p: mu),
    "rows": (
        "for (i in 1:2) m[i] ~ multi_normal(rep_vector(mu, 3), identity_matrix(3));",
        lambda mu, p: normal(Y, mu).reshape(-1, 2, 3).sum(axis=2),
        "m[1]",
        lambda mu, p: mu,
    ),
    "truncated": (
        "for (n in 1:N) y[n] ~ normal(mu, 1) T[0, ];",
        lambda mu, p: normal(Y, mu) - stats.norm.logsf(0, mu),
        "y[1]",
        lambda mu, p: mu + stats.norm.pdf(mu) / stats.norm.cdf(mu),
    ),
    "mixture": (
        "for (n in 1:N) target += log_mix(p, normal_lpdf(y[n] | mu, 1), normal_lpdf(y[n] | 5, 1));",
        mixture,
        "y[1]",
        lambda mu, p: p * mu + (1 - p) * 5,
    ),
    "mixture by hand": (
        """for (n in 1:N)
           target += log_sum_exp(log1m(p) + normal_lpdf(y[n] | 5, 1), log(p) + normal_lpdf(y[n] | mu, 1));""",
        mixture,
        "y[1]",
        lambda mu, p: p * mu + (1 - p) * 5,
    ),
    "mixture in a vector": (
        """for (n in 1:N) { vector[2] l = log([p, 1 - p]'); vector[2] c = [mu, 5]';
           for (j in 1:2) l[j] += normal_lpdf(y[n] | c[j], 1); target += log_sum_exp(l); }""",
        mixture,
        "y[1]",
        lambda mu, p: p * mu + (1 - p) * 5,
    ),
    "gathered in a vector": (
        """vector[N] l; for (n in 1:N) { if (gone[n]) l[n] = normal_lpdf(y[n] | mu, 1);
           else l[n] = normal_lpdf(y[n] | p, 1); } target += sum(l);""",
        lambda mu, p: normal(Y, np.where(GONE, mu, p)),
        "y[1]",
        lambda mu, p: np.where(GONE, mu, p),
    ),
    "censored in an expression": (
        "for (n in 1:N) target += gone[n] ? normal_lccdf(y[n] | mu, 1) : normal_lpdf(y[n] | mu, 1);",
        lambda mu, p: np.where(GONE, stats.norm.logsf(Y, mu), normal(Y, mu)),
        "y[1]",
        lambda mu, p: mu,
    ),
    "truncated by hand": (
        "for (n in 1:N) { y[n] ~ normal(mu, 1); target += -normal_lccdf(0 | mu, 1); }",
        lambda mu, p: normal(Y, mu) - stats.norm.logsf(0, mu),
        "y[1]",
        lambda mu, p: mu + stats.norm.pdf(mu) / stats.norm.cdf(mu),
    ),
    "two factors": (
        "y ~ normal(mu, 1); y ~ normal(p, 1);",
        lambda mu, p: normal(Y, mu) + normal(Y, p),
        "y[1]",
        "more than one factor",
    ),
    "censored": (
        "for (n in 1:N) if (gone[n]) target += normal_lccdf(y[n] | mu, 1); else y[n] ~ normal(mu, 1);",
        lambda mu, p: np.where(GONE, stats.norm.logsf(Y, mu), normal(Y, mu)),
        "y[1]",
        lambda mu, p: mu,
    ),
    "hurdle": (
        "for (n in 1:N) if (k[n] == 0) target += log(p); else { target += log1m(p); k[n] ~ poisson(exp(mu)) T[1, ]; }",
        hurdle,
        "k[1]",
        lambda mu, p: (1 - p) * np.exp(mu) / -np.expm1(-np.exp(mu)),
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_terms_and_draws_of_each_form(form):
    text, terms, label, mean = FORMS[form]
    fit = fitted(text)
    likelihood, values = likelihood_of(fit), unknowns_of(fit)
    mu, p = values["mu"][:, None], values["p"][:, None]
    np.testing.assert_allclose(likelihood.log_likelihoods(values, likelihood.observations), terms(mu, p), atol=1e-9)
    assert likelihood.labels(likelihood.observations, whole=True)[0] == label
    if isinstance(mean, str):
        with pytest.raises(posterity.ModelError, match=mean):
            likelihood.replicates(values, likelihood.elements, np.random.default_rng(1))
    else:
        misses = likelihood.replicates(values, likelihood.elements, np.random.default_rng(1)) - mean(mu, p)
        assert abs(misses.mean()) < 4.5 * misses.std() / np.sqrt(misses.size)


@pytest.mark.parametrize(
    ("text", "functions", "cause"),
    [
        ("y ~ normal(mu, 1); target += -N * normal_lccdf(0 | mu, 1);", "", "no single observation"),
        ("add_lp(y, mu);", "functions { void add_lp(vector y, real m) { y ~ normal(m, 1); } }", "a function states"),
        (
            "vector[N] l; for (n in 1:N) { l[n] = 0; l[n] = normal_lpdf(y[n] | mu, 1); } target += l;",
            "",
            "no single observation",
        ),
        ("y - mu ~ normal(0, 1);", "", "--observed"),
        ("y[1:4] ~ multi_normal(rep_vector(mu, 4), identity_matrix(4)); y[4:] ~ normal(mu, 1);", "", "overlap"),
        ("y ~ multi_normal(rep_vector(mu, N), identity_matrix(N));", "", "a single observation"),
    ],
)
def test_leave_one_out_is_declined_with_the_reason(text, functions, cause):
    check = fitted(text, functions).check()
    assert check.loo is None and cause in check.declined["loo"]
    assert cause in str(check)


@posterity.model
def whole_mixture(y, gone):
    mu = ~Normal(1, 1)
    factor(log_mix(0.3, Normal(mu, 1).log_density(y), Normal(5, 1).log_density(y)))


@posterity.model
def chosen_tails(y, gone):
    mu = ~Normal(1, 1)
    factor(np.where(gone, Normal(mu, 1).log_ccdf(y), Normal(mu, 1).log_density(y)).sum())


@posterity.model
def masked_tails(y, gone):
    mu = ~Normal(1, 1)
    observe(y[gone == 0], Normal(mu, 1))
    factor(Normal(mu, 1).log_ccdf(y[gone == 1]))


GATHERED = posterity.stan("""data { vector[6] y; } parameters { real mu; }
  transformed parameters { vector[6] log_lik; for (n in 1:6) log_lik[n] = log_mix(0.3, normal_lpdf(y[n] | mu, 1),
    normal_lpdf(y[n] | 5, 1)); }
  model { mu ~ normal(1, 1); target += sum(log_lik); }""")


@pytest.mark.parametrize("model", [whole_mixture, GATHERED, chosen_tails, masked_tails])
def test_terms_about_whole_arrays_are_taken_apart(model):
    fit = model.fit({"y": Y, "gone": GONE}, seed=1, draws=100)
    likelihood, values = likelihood_of(fit), unknowns_of(fit)
    mu, mixed = values["mu"][:, None], model in (whole_mixture, GATHERED)
    terms = mixture(mu, 0.3) if mixed else np.where(GONE, stats.norm.logsf(Y, mu), normal(Y, mu))
    np.testing.assert_allclose(likelihood.log_likelihoods(values, likelihood.observations), terms)
    np.testing.assert_allclose(
        likelihood.means(values, likelihood.elements) - (0.3 * mu + 3.5 if mixed else mu), 0, atol=1e-9
    )


def test_the_three_languages_agree():
    @posterity.model
    def python(y):
        mu = ~Normal(0, 2)
        y = ~Normal(mu, 1)  # noqa: F841

    stan = posterity.stan(
        "data { vector[6] y; } parameters { real mu; } model { mu ~ normal(0, 2); y ~ normal(mu, 1); }"
    )
    bugs = posterity.bugs("model { mu ~ dnorm(0, 0.25); for (i in 1:6) { y[i] ~ dnorm(mu, 1) } }")
    precision = 0.25 + 5
    law = stats.norm((Y.sum() - Y) / precision, np.sqrt(1 + 1 / precision))
    for model in (stan, bugs, python):
        check = model.fit({"y": Y}, seed=1).check()
        assert not check.declined and check.loo.labels == [f"y[{n}]" for n in range(1, 7)]
        np.testing.assert_allclose(check.loo.pointwise, law.logpdf(Y), atol=0.04)
        np.testing.assert_allclose(check.loo.pit, law.cdf(Y), atol=0.04)
        assert check.prior_predictive[0].draws.std() == pytest.approx(np.sqrt(5), rel=0.08)


def test_gaps_and_censoring_in_bugs():
    model = posterity.bugs("""model { rate ~ dgamma(2, 1)
      for (i in 1:5) { t[i] ~ dexp(rate); beyond[i] ~ dinterval(t[i], limit[i]) } }""")
    data = {"t": [0.5, np.nan, 1.5, np.nan, 0.2], "beyond": [0, 1, 0, 1, 0], "limit": [2, 2, 2, 3, 2]}
    check = model.fit(data, seed=1, draws=2500).check()
    times, seen = np.array([0.5, 1.5, 0.2, 2, 3]), np.array([1, 1, 1, 0, 0])
    shape, rate = 2 + seen.sum() - seen, 1 + times.sum() - times
    exact = shape * np.log(rate / (rate + times)) + seen * np.log(shape / (rate + times))
    assert sorted(check.loo.pointwise) == pytest.approx(sorted(exact), abs=0.06)


def test_the_zeros_trick_is_not_simulated():
    model = posterity.bugs("""model { mu ~ dnorm(0, 1)
      for (i in 1:6) { zeros[i] ~ dpois(10 + pow(y[i] - mu, 2) / 2) } }""")
    check = model.fit({"y": Y, "zeros": [0] * 6}, seed=1).check()
    assert "trick" in check.declined["posterior_predictive"] and any("constant" in note for note in check.notes)
    assert model.fit({"y": Y, "zeros": [0] * 6}, seed=1, observed="zeros").check().posterior_predictive


def test_groups_reach_arviz_and_the_saved_file(line_fit, points, tmp_path):
    line_fit.save(tmp_path / "fit.nc")
    groups = posterity.open(tmp_path / "fit.nc").groups
    mean = line_fit["beta0"][..., None] + line_fit["beta1"][..., None] * points["x"]
    sd = line_fit["epsilon"][..., None]
    np.testing.assert_allclose(groups["log_likelihood"]["y"], stats.norm.logpdf(points["y"], mean, sd))
    assert stats.kstest(((groups["posterior_predictive"]["y"] - mean) / sd).ravel(), "norm").pvalue > 1e-3
