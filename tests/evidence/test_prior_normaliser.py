"""The evidence of models whose priors need care, against plain simulation of the prior in NumPy."""

import math

import numpy as np
import pytest
from scipy import integrate, special, stats

import posterity
from posterity.distributions import InvGamma
from posterity.functions import factor

Y = np.array([0.9, -0.4, 1.6, 0.3, 1.2, 0.7])
COUNT = 100_000


def stan(parameters, model, transformed=""):
    blocks = f"parameters {{ {parameters} }} transformed parameters {{ {transformed} }} model {{ {model} }}"
    return posterity.stan(f"data {{ vector[6] y; }} {blocks}")


def bugs(text):
    return posterity.bugs(f"model {{ {text} }}".replace(";", "\n"))


def normal(mean, sd=1.0):
    """The log likelihood of Y for each draw."""
    columns = [np.reshape(x, (len(x), -1)) if np.ndim(x) else x for x in (mean, sd)]
    return (-0.5 * ((Y - columns[0]) / columns[1]) ** 2 - np.log(columns[1] * math.sqrt(2 * math.pi))).sum(axis=1)


def cut_by_another_unknown(z, generator):
    x = z[0] + z[1]
    model = stan("real m; real<lower=0> x;", "m ~ normal(0, 1); x ~ normal(m, 1); y ~ normal(x, 1);")
    return model, normal(x), x > 0


def truncated_in_bugs(z, generator):
    x = z[0] - special.ndtri(special.ndtr(z[0]) * special.ndtr(z[1]))
    return bugs("m ~ dnorm(0, 1); x ~ dnorm(m, 1) T(0,); for (i in 1:6) { y[i] ~ dnorm(x, 1) }"), normal(x), 1


def bound_is_an_unknown(z, generator):
    model = stan("real a; real<lower=a> b;", "a ~ normal(0, 1); b ~ normal(0, 1); y ~ normal(b, 1);")
    return model, normal(z[1]), z[1] > z[0]


def flat_on_a_triangle(z, generator):
    a, b = special.ndtr(z[:2])
    return stan("real<lower=0, upper=1> a; real<lower=0, upper=a> b;", "y ~ normal(a + b, 1);"), normal(a + b), b < a


def ordered(z, generator):
    return stan("ordered[6] c;", "c ~ normal(0, 1); y ~ normal(c, 1);"), normal(np.sort(z.T)), 1


def ordered_one_by_one(z, generator):
    return stan("ordered[6] c;", "for (k in 1:6) c[k] ~ normal(0, 1); y ~ normal(c, 1);"), normal(np.sort(z.T)), 1


def positive_ordered(z, generator):
    c = np.sort(abs(z[:3]), axis=0)
    return stan("positive_ordered[3] c;", "c ~ normal(0, 1); y ~ normal(c[1], c[3]);"), normal(c[0], c[2]), 1


def flat_simplex(z, generator):
    return stan("simplex[6] c;", "y ~ normal(3 * c, 1);"), normal(3 * generator.dirichlet(np.ones(6), COUNT)), 1


def unit_vector(z, generator):
    return stan("unit_vector[3] c;", "y ~ normal(c[1], 1);"), normal(2 * special.ndtr(z[0]) - 1), 1


def correlation_factor(z, generator):
    model = stan("cholesky_factor_corr[3] L;", "L ~ lkj_corr_cholesky(2); y ~ normal(L[2, 1], 1);")
    return model, normal(2 * generator.beta(2.5, 2.5, COUNT) - 1), 1


def transformed_left_side_without_a_jacobian(z, generator):
    return stan("real<lower=0> s;", "log(s) ~ normal(0, 1); y ~ normal(0, s);"), normal(0, np.exp(1 + z[0])), 1


def bound_on_a_derived_value(z, generator):
    model = stan("real a; real b;", "a ~ std_normal(); b ~ std_normal(); y ~ normal(t, 1);", "real<lower=1> t = a + b;")
    return model, normal(z[0] + z[1]), z[0] + z[1] > 1


def scale_that_may_be_negative(z, generator):
    model = stan("real s; real a;", "s ~ normal(0, 1); a ~ normal(0, s); y ~ normal(a, 1);")
    return model, normal(z[0] * z[1]), z[0] > 0


def prior_gathered_in_a_variable(z, generator):
    gathered = "real lprior = normal_lpdf(a | 0, 1) + normal_lpdf(s | 0, 1) - normal_lccdf(0 | 0, 1);"
    model = stan("real a; real<lower=0> s;", "target += normal_lpdf(y | a, s); target += lprior;", gathered)
    return model, normal(z[0], abs(z[1])), 1


def walk_stated_backwards(z, generator):
    model = stan("vector[6] x;", "y ~ normal(x, 1); x[2:6] ~ normal(x[1:5], 1); x[1] ~ normal(0, 1);")
    return model, normal(z.cumsum(axis=0).T), 1


def summed_indicators(z, generator):
    a, p = z[0, :, None], special.ndtr(z[1, :, None])
    model = bugs("a ~ dnorm(0, 1); p ~ dunif(0, 1); for (i in 1:6) { k[i] ~ dbern(p); y[i] ~ dnorm(a * k[i], 1) }")
    return model, np.log(p * stats.norm.pdf(Y, a) + (1 - p) * stats.norm.pdf(Y)).sum(axis=1), 1


def unbounded_count(z, generator):
    n = generator.poisson(generator.gamma(5, 2, COUNT))
    model = bugs("rate ~ dgamma(5, 0.5); n ~ dpois(rate); for (i in 1:6) { y[i] ~ dnorm(n / 10, 1) }")
    return model, normal(n / 10), 1


def censored_value_that_is_used(z, generator):
    t = z[0] + z[1]
    model = bugs("m ~ dnorm(0, 1); t ~ dnorm(m, 1); c ~ dinterval(t, 1); for (i in 1:6) { y[i] ~ dnorm(t, 1) }")
    return model, np.where(t > 1, normal(t), -np.inf), 1


def plateaus(z, generator):
    return bugs("a ~ dnorm(0, 1); for (i in 1:6) { y[i] ~ dnorm(step(a - 1), 1) }"), normal(z[0] > 1), 1


def mixture_with_a_narrow_distant_part(z, generator):
    prior = "target += log_mix(0.9, normal_lpdf(a | 20, 0.01), normal_lpdf(a | 1, 1));"
    a = np.where(special.ndtr(z[1]) < 0.9, 20, 1 + z[0])
    return stan("real a;", f"{prior} y ~ normal(a, 1);"), normal(a), 1


def spikes_and_slabs(z, generator):
    prior = "for (k in 1:2) target += log_mix(p, normal_lpdf(c[k] | 0, 0.01), normal_lpdf(c[k] | 0, 1));"
    c = z[:2] * np.where(generator.random((2, COUNT)) < generator.random(COUNT), 0.01, 1)
    return stan("real<lower=0, upper=1> p; vector[2] c;", f"{prior} y ~ normal(sum(c), 1);"), normal(c.sum(axis=0)), 1


def mixture_whose_weights_are_too_small(z, generator):
    prior = "target += log_sum_exp(-9 + normal_lpdf(a | 2, 1), -9 + normal_lpdf(a | 0, 1));"
    return stan("real a;", f"{prior} y ~ normal(a, 1);"), normal(z[0] + 2 * (z[1] > 0)), 1


CASES = [
    cut_by_another_unknown, truncated_in_bugs, bound_is_an_unknown, flat_on_a_triangle, ordered, ordered_one_by_one,
    positive_ordered, flat_simplex, unit_vector, correlation_factor, transformed_left_side_without_a_jacobian,
    bound_on_a_derived_value, scale_that_may_be_negative, prior_gathered_in_a_variable, walk_stated_backwards,
    summed_indicators, unbounded_count, censored_value_that_is_used, plateaus, mixture_with_a_narrow_distant_part,
    spikes_and_slabs, mixture_whose_weights_are_too_small,
]  # fmt: skip


def assert_right(model, data, truth, truth_error=0.0, **options):
    for method, error in (("auto", None), ("nested", 0.06)):
        result = model.evidence(data, method=method, error=error, seed=1, **options)
        assert result.error <= 0.06
        assert abs(result.log_evidence - truth) < 4 * math.hypot(result.error, truth_error) + 1e-5, method
        assert "unreliable_evidence" not in {warning.kind for warning in result.warnings}


@pytest.mark.parametrize("case", CASES)
def test_against_simulation(case):
    generator = np.random.default_rng(0)
    model, log_likelihoods, kept = case(generator.standard_normal((6, COUNT)), generator)
    likelihoods = np.exp(log_likelihoods[np.broadcast_to(kept, COUNT) > 0])
    error = likelihoods.std() / likelihoods.mean() / math.sqrt(len(likelihoods))
    assert_right(model, {"y": Y, "c": 1}, math.log(likelihoods.mean()), error)


def test_half_of_a_vague_gamma_prior_is_beyond_floating_point():
    def density(u):
        covariance = np.eye(6) * math.exp(-u) + 1
        return stats.loggamma.pdf(u + math.log(0.001), 0.001) * stats.multivariate_normal.pdf(Y, cov=covariance)

    model = bugs("m ~ dnorm(0, 1); t ~ dgamma(0.001, 0.001); for (i in 1:6) { y[i] ~ dnorm(m, t) }")
    assert_right(model, {"y": Y}, math.log(integrate.quad(density, -10, 6, epsabs=0)[0]))


def test_an_empty_unknown_needs_no_prior():
    model = stan("real m; vector[0] unused;", "m ~ normal(0, 1); y ~ normal(m, 1);")
    assert_right(model, {"y": Y}, stats.multivariate_normal.logpdf(Y, cov=np.eye(6) + 1))


def test_censored_observations():
    model = bugs("m ~ dnorm(0, 1); for (i in 1:46) { c[i] ~ dinterval(y[i], 2); y[i] ~ dnorm(m, 1) }")
    m = np.linspace(-1, 5, 2001)
    truth = special.logsumexp(stats.norm.logpdf(m) + normal(m) + 40 * stats.norm.logsf(2, m)) + math.log(m[1] - m[0])
    assert_right(model, {"y": [*Y, *[np.nan] * 40], "c": [0] * 6 + [1] * 40}, truth)


def test_a_gap_in_a_series_follows_an_observation():
    model = bugs("y[1] ~ dnorm(0, 1); for (i in 2:3) { y[i] ~ dnorm(y[i - 1], 1) }")
    assert_right(model, {"y": [0.5, np.nan, 2.0]}, stats.norm.logpdf(0.5) + stats.norm.logpdf(2, 0.5, math.sqrt(2)))


@pytest.mark.parametrize("bounds", ["", "<lower=-20, upper=20>"])
def test_missing_values_beside_the_observed_ones(bounds):
    filled = "vector[8] w; w[1:6] = y; w[7:8] = gaps; for (n in 1:8) w[n] ~ normal(m, 1);"
    model = stan(f"real m; vector{bounds}[2] gaps;", f"m ~ normal(0, 1); {filled}")
    assert_right(model, {"y": Y}, stats.multivariate_normal.logpdf(Y, cov=np.eye(6) + 1), observed="y")


def test_a_gap_in_a_multivariate_observation():
    model = bugs("m[1] ~ dnorm(0, 1); m[2] ~ dnorm(0, 1); y[1:2] ~ dmnorm(m[], P[, ])")
    data = {"y": [0.7, np.nan], "P": np.linalg.inv([[2, 1], [1, 3]])}
    assert_right(model, data, stats.norm.logpdf(0.7, 0, math.sqrt(3)), observed="y")


def test_a_missing_value_that_no_statement_reaches_is_improper():
    model = stan("vector[1] gap;", "vector[7] w = append_row(y, gap); w[1:6] ~ normal(w[7], 1);")
    with pytest.raises(posterity.ModelError, match="the prior of gap is improper"):
        model.evidence({"y": Y}, observed="y")


@pytest.mark.parametrize(
    ("parameters", "prior", "log_mass"),
    [
        ("real<lower=1, upper=3> a;", "a ~ gamma(2, 1);", math.log(stats.gamma.cdf(3, 2) - stats.gamma.cdf(1, 2))),
        ("real<lower=0> a; vector<lower=0>[9] v;", "a ~ gamma(2, 1); v ~ cauchy(0, a);", -9 * math.log(2)),
        ("real a; ordered[8] c;", "c ~ normal(0, 3); a ~ normal(c[1], 1);", -math.lgamma(9)),
    ],
)
def test_closed_forms(parameters, prior, log_mass):
    normaliser = stan(parameters, f"{prior} y ~ normal(a, 1);").evidence({"y": Y}, seed=1).normaliser
    assert (normaliser.method, normaliser.error) == ("closed form", 0)
    assert normaliser.value == pytest.approx(log_mass, abs=1e-9)


@pytest.mark.parametrize("method", ["auto", "nested", "bridge"])
@pytest.mark.parametrize(
    ("parameters", "model", "name"),
    [
        ("real m; vector[6] x;", "x ~ normal(m, 1); y ~ normal(x, 1);", "m"),
        ("vector[6] x;", "x[2:6] ~ normal(x[1:5], 1); y ~ normal(x, 1);", "x"),
        ("real m; real<lower=0> s;", "m ~ normal(0, 1); target += -log(s); y ~ normal(m, s);", "s"),
    ],
)
def test_an_improper_prior_is_named(parameters, model, name, method):
    with pytest.raises(posterity.ModelError, match=f"the prior of {name} is improper"):
        stan(parameters, model).evidence({"y": Y}, method=method, seed=1)


def test_a_prior_on_differences_alone_is_refused():
    model = stan("vector[6] x;", "target += -0.5 * dot_self(x[2:6] - x[1:5]); y ~ normal(x, 1);")
    with pytest.raises(posterity.ModelError, match="the prior of x (is improper|cannot be integrated)"):
        model.evidence({"y": Y}, seed=1)


def test_mass_that_rounds_onto_a_bound_is_warned_of():
    model = posterity.bugs("model { p ~ dbeta(0.02, 0.02) \n k ~ dbin(p, 5) }")
    (warning,) = model.evidence({"k": 5}, method="quadrature", seed=1).warnings
    assert warning.kind == "unreliable_evidence" and "floating point" in warning.message


def test_censoring_by_a_bound_is_warned_of():
    model = stan("real m; real<lower=2> late;", "m ~ normal(0, 1); late ~ normal(m, 1); y ~ normal(m, 1);")
    (warning,) = model.evidence({"y": Y}, seed=1).warnings
    assert "late" in warning.message and "censored" in warning.message


NARROW, WIDE = "normal_lpdf(a | 20, 0.01)", "normal_lpdf(a | 1, 1)"


@pytest.mark.parametrize(
    ("derived", "prior"),
    [
        ("", f"target += log_sum_exp(log(9) + {NARROW}, {WIDE});"),
        ("", f"target += log(9 * exp({NARROW}) + exp({WIDE}));"),
        (f"real lprior = 0; lprior += log_mix(0.9, {NARROW}, {WIDE}); lprior -= 2;", "target += lprior;"),
        ("", f"real lp; lp = 1; lp = lp + log_mix(0.9, {NARROW}, {WIDE}) - 3; target += lp;"),
    ],
)
def test_a_narrow_component_counts_however_its_mixture_is_written(derived, prior):
    blocks = f"parameters {{ real a; }} transformed parameters {{ {derived} }} model {{ {prior} 0.7 ~ normal(a, 1); }}"
    result = posterity.stan(blocks).evidence(seed=1)
    assert result.log_evidence == pytest.approx(math.log(0.1) + stats.norm.logpdf(0.7, 1, 2**0.5), abs=1e-4)
    assert not result.warnings


def test_a_sum_of_squared_densities_is_not_taken_for_a_mixture():
    prior = f"target += log_sum_exp(2 * {WIDE}, 2 * {WIDE});"
    result = posterity.stan(f"parameters {{ real a; }} model {{ {prior} 0.7 ~ normal(a, 1); }}").evidence(seed=1)
    assert result.log_evidence == pytest.approx(stats.norm.logpdf(0.7, 1, 1.5**0.5), abs=1e-4)


def test_a_mixture_that_cannot_be_drawn_from_is_doubted():
    prior = f"target += log_mix(0.9, {NARROW} + normal_lpdf(b | 0, 1), {WIDE} + normal_lpdf(b | 0, 2));"
    result = posterity.stan(f"parameters {{ real a, b; }} model {{ {prior} 0.7 ~ normal(a, 1); }}").evidence(seed=1)
    assert "narrow or distant" in result.warnings[0].message


@pytest.mark.parametrize("times", [1, 0.5])
def test_a_multiple_of_pythons_len_belongs_to_the_likelihood(times):
    @posterity.model
    def by_hand(y):
        v = ~InvGamma(3, 2)
        factor(-len(y) * times * np.log((2 * np.pi * v) ** (0.5 / times)))
        factor(-np.sum(y**2) / (2 * v))

    truth = stats.multivariate_t.logpdf(Y, shape=np.eye(len(Y)) * 2 / 3, df=6)
    assert by_hand.evidence({"y": Y}, observed="y", seed=1).log_evidence == pytest.approx(truth, abs=1e-4)


def test_a_low_flat_component_is_not_rescaled_away():
    prior = f"target += log_mix(0.5, {WIDE}, -log(1e8));"
    model = posterity.stan(f"parameters {{ real<lower=-5e7, upper=5e7> a; }} model {{ {prior} 0.7 ~ normal(a, 1); }}")
    result = model.evidence(seed=1)
    truth = math.log(0.5) + stats.norm.logpdf(0.7, 1, 2**0.5)
    assert result.warnings or result.log_evidence == pytest.approx(truth, abs=0.02)
