"""Exact answers against textbook formulas, and the near misses that must not get one."""

import numpy as np
import pytest
from scipy import special, stats

import posterity
from posterity.inference.classic.marginals import Beta, Gamma

RANDOM = np.random.default_rng(3)
X = RANDOM.normal(size=12)
Y = 1 + 2 * X + 0.5 * RANDOM.normal(size=12)
K, G = np.array([0, 3, 1, 4, 2, 2, 0, 5, 1, 1, 3, 2]), np.tile([1, 2, 3], 4)
DATA = {"N": 12, "x": X, "y": Y, "k": K, "g": G}


def stan(parameters, model, more=""):
    data = "data { int N; vector[N] x; vector[N] y; array[N] int k; array[N] int g; }"
    return posterity.stan(f"{data} parameters {{ {parameters} }} {more} model {{ {model} }}")


UNIT, POSITIVE = "real<lower=0, upper=1> u;", "real<lower=0> u;"
SQUARES = ((Y - 1) ** 2).sum()


@pytest.mark.parametrize(
    ("parameters", "model", "law"),
    [
        (UNIT, "u ~ beta(0.5, 2); k ~ binomial(6, u);", stats.beta(24.5, 50)),
        (UNIT, "k ~ binomial(6, 1 - u);", stats.beta(49, 25)),
        (UNIT, "u ~ uniform(0, 1); k ~ neg_binomial(3, u / (1 - u));", stats.beta(37, 25)),
        (UNIT, "target += 4 * log(u) + 6 * log1m(u);", stats.beta(5, 7)),
        (POSITIVE, "u ~ gamma(2, 3); k ~ poisson(u * exp(x));", stats.gamma(26, scale=1 / (3 + np.exp(X).sum()))),
        (
            POSITIVE,
            "u ~ exponential(1e9); exp(y) ~ exponential(u);",
            stats.gamma(13, scale=1 / (1e9 + np.exp(Y).sum())),
        ),
        (POSITIVE, "u ~ gamma(2, 1e-20); 1e-20 ~ exponential(u);", stats.gamma(3, scale=0.5e20)),
        (POSITIVE, "u ~ inv_gamma(3, 2); y ~ normal(1, sqrt(u));", stats.invgamma(9, scale=2 + SQUARES / 2)),
        (
            POSITIVE,
            "u ~ gamma(3, 2); for (n in 1:N) y[n] ~ normal(1, 1 / sqrt(u));",
            stats.gamma(9, scale=1 / (2 + SQUARES / 2)),
        ),
        ("real u;", "u ~ normal(0, 0.5); (y + 1e9) ~ normal(u + 1e9, 1);", stats.norm(Y.sum() / 16, 0.25)),
    ],
)
def test_one_unknown(parameters, model, law):
    fit = stan(parameters, model).fit(DATA, seed=1)
    found = fit.summary()["u"]
    assert fit.sampler == "exact"
    assert (found["mean"], found["sd"]) == pytest.approx((law.mean(), law.std()), rel=1e-6)
    assert law.cdf(found["hdi_high"]) - law.cdf(found["hdi_low"]) == pytest.approx(0.95)
    assert law.pdf(found["hdi_high"]) == pytest.approx(law.pdf(found["hdi_low"]), rel=1e-5)
    assert stats.kstest(fit["u"].ravel(), law.cdf).pvalue > 1e-4


def test_intervals_that_touch_a_bound():
    assert Beta(1.0, 11.0).hdi() == pytest.approx((0, 1 - 0.05 ** (1 / 11)))
    assert Beta(4.0, 0.5).hdi() == pytest.approx((stats.beta(4, 0.5).ppf(0.05), 1))
    assert Beta(1.0, 1.0).hdi() == pytest.approx((0.025, 0.975))
    assert Beta(0.3, 0.5).hdi() == pytest.approx((0, stats.beta(0.3, 0.5).ppf(0.95)))
    assert Gamma(1.0, 2.0).hdi() == pytest.approx((0, -np.log(0.05) / 2))


def test_groups_and_dirichlets():
    model = stan(
        "vector<lower=0>[3] rate; array[2] simplex[3] p;",
        "rate ~ gamma(1, 1); k ~ poisson(rate[g]); p[1] ~ dirichlet([1, 2, 3]'); g ~ categorical(p[1]);"
        "k[2:4] ~ multinomial(p[2]);",
    )
    fit = model.fit(DATA)
    expected = [f"rate[{at + 1}] ~ Gamma({1 + K[at::3].sum()}, 5)" for at in range(3)]
    expected += ["(p[1,1] to p[1,3]) ~ Dirichlet(5, 6, 7)", "(p[2,1] to p[2,3]) ~ Dirichlet(4, 2, 5)"]
    assert fit.posterior.statements() == expected
    assert fit.summary()["p[2,3]"]["sd"] == pytest.approx(stats.beta(5, 6).std())


def test_bugs_categories_and_their_evidence():
    model = posterity.bugs("model { p[1:3] ~ ddirch(a[]); for (i in 1:12) { g[i] ~ dcat(p[]) } }")
    fit = model.fit({"g": G, "a": [1, 2, 3]})
    log_beta = [special.gammaln(a).sum() - special.gammaln(sum(a)) for a in ([5, 6, 7], [1, 2, 3])]
    assert str(fit.posterior) == "p ~ Dirichlet(5, 6, 7)"
    assert fit.log_evidence == pytest.approx(log_beta[0] - log_beta[1])


def test_regression_with_unknown_noise_and_its_evidence():
    model = posterity.bugs(
        "model { tau ~ dgamma(3, 2); for (j in 1:2) { b[j] ~ dnorm(0, 0.1 * tau) }"
        "for (i in 1:N) { mu[i] <- b[1] + b[2] * x[i]; y[i] ~ dnorm(mu[i], tau) } }"
    )
    fit, design = model.fit({"x": X, "y": Y, "N": 12}, seed=1), np.column_stack([np.ones(12), X])
    mean = np.linalg.solve(design.T @ design + 0.1 * np.eye(2), design.T @ Y)
    assert [fit.summary()[f"b[{j}]"]["mean"] for j in (1, 2)] == pytest.approx(mean)
    predictive = stats.multivariate_t(np.zeros(12), 2 / 3 * (np.eye(12) + 10 * design @ design.T), df=6)
    assert fit.log_evidence == pytest.approx(predictive.logpdf(Y))
    derived = fit.summary()["mu[1]"]
    assert 0 < abs(derived["mean"] - design[0] @ mean) < 4.5 * derived["mcse_mean"]


@pytest.mark.parametrize("shift", [0, 1e7])
def test_flat_priors_give_least_squares_even_far_from_zero(shift):
    model = stan("real a; real b; real<lower=0> s;", "y ~ normal(a + b * x, s); target += -log(s);")
    fit, line = model.fit({**DATA, "x": X + shift}, sampler="exact"), stats.linregress(X, Y)
    slope = fit.posterior.marginal("b")
    assert (slope.df, slope.location, slope.scale) == pytest.approx((10, line.slope, line.stderr), rel=1e-6)
    assert fit.log_evidence is None


@pytest.mark.parametrize(
    ("parameters", "model", "more"),
    [
        ("real<lower=0.2, upper=1> u;", "u ~ beta(1, 1); k ~ binomial(6, u);", ""),
        (UNIT, "u ~ uniform(0, 0.5); k ~ binomial(6, u);", ""),
        (UNIT, "u ~ beta(1, 1); k ~ binomial(6, 0.5 * u);", ""),
        (UNIT, "u ~ beta(1, 1); k ~ binomial(6, u); if (u > 0.9) reject(u);", ""),
        (POSITIVE, "u ~ gamma(1, 1); for (n in 1:N) k[n] ~ poisson(u) T[, 9];", ""),
        (POSITIVE, "u ~ gamma(1, 1); k ~ poisson(u + 1);", ""),
        (POSITIVE, "u ~ gamma(1, 1); y ~ normal(0, u);", ""),
        (POSITIVE, "u ~ normal(0, 1); y ~ normal(u, 1);", ""),
        ("real m; " + POSITIVE, "m ~ normal(0, 1); u ~ gamma(1, 1); y ~ normal(m, inv_sqrt(u));", ""),
        ("real u;", "u ~ normal(0, 1); y ~ normal(v, 1);", "transformed parameters { real<upper=9> v = u; }"),
        ("real u;", "u ~ normal(0, 1); real v = u; for (n in 1:N) { y[n] ~ normal(v, 1); v = v * u; }", ""),
        ("simplex[3] p;", "1 ~ bernoulli(p[1]);", ""),
        ("real m;", "m ~ normal(0, 100); 50 ~ normal(sqrt(square(m)), 1);", ""),
    ],
)
def test_a_near_miss_has_no_exact_answer(parameters, model, more):
    with pytest.raises(posterity.Error, match="no exact answer"):
        stan(parameters, model, more).fit(DATA, sampler="exact")


def test_the_default_samples_a_near_miss():
    assert stan("real<lower=0.2, upper=1> u;", "k ~ binomial(6, u);").fit(DATA, seed=1).sampler == "nuts"


@pytest.mark.parametrize(
    ("parameters", "model"),
    [("real a; real b;", "y ~ normal(a + b, 1);"), (UNIT, "target += -log(u); 0 ~ bernoulli(u);"),
     ("real m; real<lower=0> s;", "y[1] ~ normal(m, s);")],
)  # fmt: skip
def test_an_improper_posterior_is_refused(parameters, model):
    with pytest.raises(posterity.Error, match="improper"):
        stan(parameters, model).fit(DATA, sampler="exact")


def test_derived_quantities_are_exact_unless_they_are_random_or_have_no_moments():
    model = posterity.stan(
        "parameters { real<lower=0, upper=1> u; } model { u ~ beta(5, 1.5); }"
        "generated quantities { int above = u > 0.5; int next = bernoulli_rng(u); real odds = u / (1 - u); }"
    )
    found = model.fit(seed=1).summary()
    assert found["above"]["mean"] == pytest.approx(stats.beta(5, 1.5).sf(0.5), abs=3e-5)
    assert found["above"]["mcse_mean"] == 0 < min(found["next"]["mcse_mean"], found["odds"]["mcse_mean"])


def test_a_network_by_enumeration():
    model = posterity.bugs(
        "model { rain ~ dbern(0.2); hose ~ dbern(0.4 - 0.39 * rain); wet ~ dbern(0.01 + 0.9 * max(rain, hose)) }"
    )
    fit = model.fit({"wet": 1})
    wet = 0.2 * 0.91 + 0.8 * (0.4 * 0.91 + 0.6 * 0.01)
    assert (fit.summary()["rain"]["mean"], fit.log_evidence) == pytest.approx((0.2 * 0.91 / wet, np.log(wet)))


def test_impossible_data_get_their_error():
    with pytest.raises(posterity.Error, match="k"):
        stan(UNIT, "k ~ binomial(2, u);").fit(DATA)
