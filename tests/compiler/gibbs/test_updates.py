"""Each kind of Gibbs update against a closed form or a plain sum."""

import itertools

import numpy as np
import pytest
from scipy import stats

import posterity
from posterity.distributions import Categorical, Dirichlet, Normal
from posterity.errors import ModelError, UsageError
from tests.compiler.gibbs.models import assert_mean, translated

GENERATOR = np.random.default_rng(0)
X, Y, PAIRS = GENERATOR.normal(3, 1, 8), GENERATOR.normal(1, 1, 8), GENERATOR.normal(size=(8, 2)) @ [[1, 0.6], [0, 1]]
COUNTS, TOSSES, KINDS = np.array([0, 2, 1, 4, 3, 0, 1, 2]), np.array([0, 1, 1, 0, 1, 1, 1, 0]), [1, 2, 3, 1, 2, 3, 1, 1]
DATA = {"x": X, "y": Y, "Y": PAIRS, "count": COUNTS, "toss": TOSSES, "kind": KINDS, "I": np.eye(2), "zero": [0.0, 0.0]}
DATA |= {"alpha": [1.0, 2.0, 0.5], "pinned": [1.0, 0.0, 2.0], "ends": [1, 3, 3, 1, 3, 3, 3, 3]}
STAN_DATA = "data { vector[8] x; vector[8] y; array[8] vector[2] Y; matrix[2, 2] I; array[8] int kind; }"


def gibbs(text, **data):
    model, data, _ = translated(text, DATA | data)
    return model.fit(data, sampler="gibbs", seed=1, draws=4000)


def stan_gibbs(text, functions=""):
    data = {name: DATA[name] for name in ("x", "y", "Y", "I", "kind")}
    return posterity.stan(functions + STAN_DATA + text).fit(data, sampler="gibbs", seed=1, draws=4000)


def assert_law(fit, label, law):
    assert_mean(fit, label, law.mean(), law.std())


def assert_density(fit, label, low, high, log_density):
    points = np.linspace(low, high, 8001)[1::2]
    weights = np.exp((logs := np.array([log_density(point) for point in points])) - logs.max())
    mean = np.average(points, weights=weights)
    assert_mean(fit, label, mean, np.sqrt(np.average((points - mean) ** 2, weights=weights)))


def assert_regression(fit, labels, design, precision=1.0, prior=1.0):
    covariance = np.linalg.inv(precision * design.T @ design + prior * np.eye(len(labels)))
    for label, mean, variance in zip(labels, covariance @ design.T @ Y * precision, covariance.diagonal(), strict=True):
        assert_mean(fit, label, mean, np.sqrt(variance))


def each(statement):
    return f"for (i in 1:8) {{ {statement} }}"


@pytest.mark.parametrize(
    ("text", "update", "law"),
    [
        ("u ~ dnorm(2, 3);" + each("y[i] ~ dnorm(u, 2)"), "normal", stats.norm((6 + 2 * Y.sum()) / 19, 19**-0.5)),
        ("u ~ dnorm(0, 1) T(2, ); y[1] ~ dnorm(u - u + y0, 1)", "normal", stats.truncnorm(2, np.inf)),
        (
            "u ~ dgamma(2, 3);" + each("y[i] ~ dnorm(0, u * x[i])"),
            "gamma",
            stats.gamma(6, scale=1 / (3 + X @ Y**2 / 2)),
        ),
        ("u ~ dgamma(2, 3);" + each("count[i] ~ dpois(u * x[i])"), "gamma", stats.gamma(15, scale=1 / (3 + X.sum()))),
        ("u ~ dexp(3);" + each("x[i] ~ dgamma(2, u)"), "gamma", stats.gamma(17, scale=1 / (3 + X.sum()))),
        ("u ~ dchisqr(4);" + each("x[i] ~ dexp(u)"), "gamma", stats.gamma(10, scale=1 / (0.5 + X.sum()))),
        (
            "u ~ dgamma(2, 3);" + each("x[i] ~ dlnorm(1, u)"),
            "gamma",
            stats.gamma(6, scale=1 / (3 + np.square(np.log(X) - 1).sum() / 2)),
        ),
        ("u ~ dbeta(2, 3);" + each("count[i] ~ dbin(u, 5)"), "beta", stats.beta(15, 30)),
        ("u ~ dunif(0, 1);" + each("count[i] ~ dnegbin(u, 2)"), "beta", stats.beta(17, 14)),
        ("u ~ dbeta(2, 3);" + each("none[i] ~ dbern(u * toss[i])"), "beta", stats.beta(2, 8)),
    ],
)
def test_scalar_conjugate_pairs(text, update, law):
    fit = gibbs(text, y0=0.0, none=np.zeros(8))
    assert fit.details["updates"] == {"u": f"conjugate {update}"}
    assert_law(fit, "u", law)


@pytest.mark.parametrize(
    ("child", "log_likelihood"),
    [
        ("y[i] ~ dnorm(u, u)", lambda u: stats.norm.logpdf(Y, u, u**-0.5)),
        ("y[i] ~ dnorm(0, u + 1)", lambda u: stats.norm.logpdf(Y, 0, (u + 1) ** -0.5)),
        ("y[i] ~ dnorm(0, u * u)", lambda u: stats.norm.logpdf(Y, 0, 1 / u)),
        ("count[i] ~ dpois(u + 1)", lambda u: stats.poisson.logpmf(COUNTS, u + 1)),
        ("x[i] ~ dgamma(u, u)", lambda u: stats.gamma.logpdf(X, u, scale=1 / u)),
        ("x[i] ~ dexp(u) T(, 5)", lambda u: np.log(u) - u * X - np.log1p(-np.exp(-5 * u))),
    ],
)
def test_what_only_looks_conjugate_is_slice_sampled(child, log_likelihood):
    fit = gibbs("u ~ dgamma(3, 2);" + each(child))
    assert fit.details["updates"] == {"u": "slice"}
    assert_density(fit, "u", 0, 10, lambda u: 2 * np.log(u) - 2 * u + log_likelihood(u).sum())


def test_a_flat_prior_on_a_standard_deviation():
    fit = gibbs("u ~ dunif(0.5, 2); tau <- pow(u, -2);" + each("y[i] ~ dnorm(0, tau)"))
    assert fit.details["updates"] == {"u": "conjugate gamma"}
    assert_density(fit, "u", 0.5, 2, lambda u: stats.norm.logpdf(Y, 0, u).sum())


def test_correlated_coefficients_are_drawn_together():
    fit = gibbs("a ~ dnorm(0, 1); b ~ dnorm(0, 1);" + each("mu[i] <- a + b * x[i]; y[i] ~ dnorm(mu[i], 4)"))
    assert set(fit.details["updates"].values()) == {"conjugate multivariate normal"}
    assert_regression(fit, ["a", "b"], np.stack([np.ones(8), X], 1), precision=4)
    assert fit.to_json()["variables"]["b"]["ess_bulk"] > 12_000


def test_a_wide_multivariate_normal_through_stored_nodes():
    design = GENERATOR.normal(size=(8, 12))
    text = "b ~ dmnorm(origin, unit); mu <- design %*% b;" + each(
        "y[i] ~ dnorm(mu[i], 0.5); twin[i] ~ dnorm(mu[i], 0.5)"
    )
    fit = gibbs(text, design=design, origin=np.zeros(12), unit=np.eye(12), twin=Y)
    assert fit.details["updates"] == {"b": "conjugate multivariate normal"}
    assert_regression(fit, [f"b[{j}]" for j in range(1, 13)], design)


def test_data_far_from_zero_keep_their_digits():
    fit = gibbs("u ~ dnorm(0, 1.0E-30);" + each("y[i] ~ dnorm(u, 1)"), y=Y + 1e9)
    assert_law(fit, "u", stats.norm(Y.mean() + 1e9, 8**-0.5))


def test_dirichlet():
    fit = gibbs("w ~ ddirch(alpha); totals ~ dmulti(w, 6);" + each("kind[i] ~ dcat(w)"), totals=[1, 0, 5])
    assert fit.details["updates"] == {"w": "conjugate Dirichlet"}
    assert_law(fit, "w[2]", stats.beta(4, 13.5))
    fit = gibbs("w ~ ddirch(pinned);" + each("ends[i] ~ dcat(w)"))
    assert fit.details["updates"] == {"w": "conjugate Dirichlet"}
    assert_law(fit, "w[1]", stats.beta(3, 8))


def test_a_part_of_a_simplex_is_not_conjugate():
    fit = gibbs("w ~ ddirch(alpha);" + each("side[i] ~ dcat(w[1:2])"), side=TOSSES + 1)
    assert fit.details["updates"] == {"w": "slice"}
    assert_law(fit, "w[3]", stats.beta(0.5, 3))
    assert_mean(fit, "w[1]", 4 / 11 * 3 / 3.5)


@pytest.mark.parametrize(("precision", "factor", "update"), [("P", 1, "conjugate Wishart"), ("2 * P", 2, "slice")])
def test_wishart(precision, factor, update):
    fit = gibbs("P ~ dwish(R, 3);" + each(f"Y[i, ] ~ dmnorm(zero, {precision})"), R=[[2, 1], [1, 3]])
    assert fit.details["updates"] == {"P": update}
    law = stats.wishart(11, np.linalg.inv([[2, 1], [1, 3]] + factor * PAIRS.T @ PAIRS))
    for i, j in ((0, 0), (0, 1), (1, 1)):
        assert_mean(fit, f"P[{i + 1},{j + 1}]", law.mean()[i, j], np.sqrt(law.var()[i, j]))


def test_the_components_of_a_mixture():
    text = "w ~ dbeta(2, 1); for (k in 1:2) { m[k] ~ dnorm(k - 1, 1); t[k] <- 2 }"
    fit = gibbs(text + each("z[i] ~ dbern(w); y[i] ~ dnorm(m[z[i] + 1], t[z[i] + 1])"))
    weights, means = [], []
    for z in map(np.array, itertools.product((0, 1), repeat=8)):
        covariance = (z[:, None] == z) + np.eye(8) / 2
        weights.append(stats.betabinom.pmf(z.sum(), 8, 2, 1) / stats.binom.pmf(z.sum(), 8, 0.5))
        weights[-1] *= stats.multivariate_normal.pdf(Y, z, covariance)
        means.append([(2 + z.sum()) / 11, (1 + 2 * Y @ z) / (1 + 2 * z.sum()), z[0]])
    assert fit.details["updates"] == {"w": "conjugate beta", "m": "conjugate normal", "z": "enumeration"}
    for label, mean in zip(("w", "m[2]", "z[1]"), np.average(means, 0, weights), strict=True):
        assert_mean(fit, label, mean)


@pytest.mark.parametrize("sampler", ["nuts", "gibbs"])
def test_an_unbounded_count_beside_a_real(sampler):
    model, data, _ = translated("n ~ dpois(rate); rate ~ dgamma(4, 1); seen ~ dbin(0.3, n)", {"seen": 40})
    fit = model.fit(data, sampler=sampler, seed=1, draws=4000, no_pass=["collapse", "abundance"])
    assert fit.details["updates"] == {"n": "slice", "rate": "NUTS" if sampler == "nuts" else "conjugate gamma"}
    assert_law(fit, "rate", stats.gamma(44, scale=1 / 1.3))
    assert_mean(fit, "n", 40 + 0.7 * 44 / 1.3)


def test_counts_with_an_observed_sum():
    fit = gibbs("a ~ dpois(2); b ~ dpois(3); c ~ dpois(1.0E-9); total ~ dsum(a, b, c)", total=20)
    assert_law(fit, "a", stats.binom(20, 0.4))


def test_latent_multinomial_counts():
    fit = gibbs("n[1:3] ~ dmulti(weights, 30); seen ~ dbin(0.5, n[1])", weights=[1, 0, 2], seen=8)
    assert_mean(fit, "n[1]", 8 + 22 * 0.2, np.sqrt(22 * 0.2 * 0.8))


def test_unknowns_that_cannot_move_alone():
    assert_mean(gibbs("a ~ dbern(0.3); b ~ dbern(0.6); one ~ dbern(abs(a - b))", one=1), "a", 0.12 / 0.54)
    fit = gibbs("for (i in 1:30) { z[i] ~ dbern(0.5) } one ~ dbern(equals(sum(z), 6))", one=1)
    assert_mean(fit, "z[17]", 0.2)


def test_a_bound_that_is_itself_unknown():
    fit = gibbs("a ~ dnorm(0, 1); b ~ dexp(1) T(a, ); y[1] ~ dnorm(0 * b, 1)")
    assert_law(fit, "a", stats.norm())
    assert_mean(fit, "b", 1 + stats.norm.pdf(0))


@pytest.mark.parametrize(
    ("body", "conjugate"),
    [
        ("y ~ normal(a + b * x, 1);", True),
        ("y ~ normal(append_col(rep_vector(1, 8), x) * [a, b]', 1);", None),
        ("for (n in 1:8) { real mu; mu = a + b * x[n]; target += normal_lpdf(y[n] | mu, 1); }", True),
        (
            "vector[8] m; for (n in 1:8) m[n] = a + b * x[n]; y[1:3] ~ normal(m[1:3], 1); y[4:] ~ normal(m[4:], 1);",
            True,
        ),
        ("vector[8] mu = rep_vector(0, 8); mu += a; for (n in 1:8) mu[n] += b * x[n]; y ~ normal(mu, 1);", False),
        ("real mu = 5; for (n in 1:8) { mu = a + b * x[n]; y[n] ~ normal(mu, 1); }", False),
        ("int n = 1; while (1) { y[n] ~ normal(a + b * x[n], 1); n += 1; if (n > 8) break; }", False),
        ("for (n in 1:8) { vector[2] parts = [a, b * x[n]]'; y[n] ~ normal(sum(parts), 1); }", False),
        ("observe_lp(y, a + b * x);", False),
    ],
)
def test_one_regression_however_stan_spells_it(body, conjugate):
    functions = "functions { void observe_lp(vector y, vector mu) { y ~ normal(mu, 1); } }"
    fit = stan_gibbs(
        f"parameters {{ real a; real b; }} model {{ a ~ std_normal(); b ~ std_normal(); {body} }}", functions
    )
    assert conjugate in (None, fit.details["updates"]["a"].startswith("conjugate"))
    assert_regression(fit, ["a", "b"], np.stack([np.ones(8), X], 1))


def test_a_branch_and_a_rejection_in_stan():
    fit = stan_gibbs(
        'parameters { real u; } model { u ~ std_normal(); if (u > 0) target += 1; if (u > 1) reject("no"); }'
    )
    assert_density(fit, "u", -7, 1, lambda u: (u > 0) - u * u / 2)


def test_a_conjugate_draw_keeps_the_constraint_of_a_transformed_parameter():
    fit = stan_gibbs(
        "parameters { real u; } transformed parameters { real<lower=1> v = 2 * u; } model { u ~ std_normal(); }"
    )
    assert_law(fit, "u", stats.truncnorm(0.5, np.inf))


def test_constrained_vectors_and_matrices_in_stan():
    fit = stan_gibbs("""
        parameters { ordered[2] o; unit_vector[3] v; corr_matrix[2] C; cov_matrix[2] S; array[2] simplex[3] w; }
        model {
          o ~ std_normal(); target += 2 * v[1]; C ~ lkj_corr(2);
          S ~ inv_wishart(6, I); Y ~ multi_normal([0, 0]', S);
          kind ~ categorical(w[2]);
        }""")
    assert_mean(fit, "o[2]", np.pi**-0.5, np.sqrt(1 - 1 / np.pi))
    assert_mean(fit, "v[1]", 1 / np.tanh(2) - 0.5)
    assert_law(fit, "C[1,2]", stats.beta(2, 2, -1, 2))
    assert_mean(fit, "S[1,2]", (PAIRS.T @ PAIRS)[0, 1] / 11)
    assert_law(fit, "w[1,1]", stats.beta(1, 2))
    assert_law(fit, "w[2,1]", stats.beta(5, 6))
    assert fit.details["updates"]["S"] == "conjugate inverse Wishart"


def test_a_python_model():
    @posterity.model
    def model(kind, y):
        w = ~Dirichlet([1.0, 2.0, 0.5])
        kind = ~Categorical(w)
        level = ~Normal(0, 1, size=3)
        y = ~Normal(level[kind], 1)  # noqa: F841

    fit = model.fit({"kind": np.array(KINDS) - 1, "y": Y}, sampler="gibbs", seed=1, draws=4000)
    assert fit.details["updates"] == {"w": "conjugate Dirichlet", "level": "conjugate normal"}
    assert_law(fit, "w[2]", stats.beta(4, 7.5))
    assert_regression(fit, ["level[1]", "level[2]", "level[3]"], np.eye(3)[np.array(KINDS) - 1])


def test_a_model_that_reads_the_log_density_is_refused():
    with pytest.raises(UsageError, match=r"reads target\(\)"):
        stan_gibbs("parameters { real u; } model { u ~ std_normal(); target += target(); }")


def test_an_index_that_overruns_is_explained():
    with pytest.raises(ModelError, match="an index into alpha is out of range"):
        gibbs("n ~ dpois(2); y[1] ~ dnorm(alpha[n + 1], 1)")


@pytest.mark.parametrize("rate", [20, 730, 1e7])
def test_a_count_of_any_size(rate):
    """The middle one straddles the end of the table of factorials."""
    seen = round(0.3 * rate * 0.7)
    fit = gibbs("n ~ dpois(0.7 * rate); seen ~ dbin(0.3, n)", rate=rate, seen=seen)
    assert_law(fit, "n", stats.poisson(0.49 * rate, loc=seen))


def test_a_mean_of_other_unknowns_is_fresh_in_each_update():
    fit = gibbs(
        "for (j in 1:2) { b[j] ~ dnorm(0, 1) }" + each("a[i] ~ dnorm(0, 1); y[i] ~ dnorm(a[i] + mean(b) * mean(x), 1)")
    )
    labels = [f"a[{i}]" for i in range(1, 9)] + ["b[1]", "b[2]"]
    assert_regression(fit, labels, np.hstack([np.eye(8), np.full((8, 2), X.mean() / 2)]))
