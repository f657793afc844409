"""The collapse pass, against quadrature and against the sampler without it."""

import numpy as np
import pytest
from scipy import integrate, stats

import posterity
from posterity.compiler.passes.cushion import cushion
from posterity.ir.traversal import unknown_names
from tests.compiler.passes.test_simplifying_passes import assert_same_posterior, compiled, density, off_and_on
from tests.languages.bugs.models import NA, assert_moments, fit

PRIORS = "a ~ dgamma(6, 2); b ~ dgamma(6, 2)"


@pytest.mark.parametrize(
    ("relations", "ends"),
    [
        ("x ~ dbeta(a, b); y ~ dbin(x, 5)", (0, 1)),
        ("x ~ dbeta(a, b); y ~ dbern(x)", (0, 1)),
        ("x ~ dbeta(a, b) T(0.2, 0.7); y ~ dbin(x, 5)", (0.2, 0.7)),
        ("x ~ dgamma(a, b) T(2,); y ~ dpois(x)", (2, 60)),
        ("x ~ dgamma(a, b); y ~ dpois(x)", (0, 60)),
        ("x ~ dgamma(a, b); y ~ dpois(2 * x * a)", (0, 60)),
    ],
)
def test_the_marginal_keeps_every_constant(relations, ends):
    off, on = off_and_on("collapse", f"model {{ {relations}; {PRIORS} }}", y=1)
    assert sorted(unknown_names(on.program)) == ["a", "b"]
    whole = compiled(off, jacobian=False)
    right, _ = integrate.quad(lambda x: np.exp(density(whole, x=x, a=2.5, b=1.5)), *ends, epsabs=0)
    assert density(compiled(on, jacobian=False), a=2.5, b=1.5) == pytest.approx(np.log(right), rel=1e-7)


def test_a_thinned_count_and_then_its_rate_are_collapsed():
    text = f"""model {{ for (i in 1:4) {{ rate[i] ~ dgamma(a, b); N[i] ~ dpois(rate[i] * area[i])
    y[i] ~ dbin(p, N[i]) }} p ~ dnorm(0.8, 16); {PRIORS} }}"""
    data = {"y": [3, 0, NA, 7], "area": [1, 0, 2, 3]}
    assert sorted(unknown_names(off_and_on("collapse", text, **data)[1].program)) == ["a", "b", "p"]
    assert_same_posterior("collapse", text, ["a", "p", "rate[1]", "rate[2]", "N[4]", "y[3]", "deviance"], **data)


def test_a_negative_rate_is_rejected_even_where_nothing_can_be_seen():
    _, on = off_and_on("collapse", "model { N ~ dpois(a); y ~ dbin(p, N); a ~ dnorm(0, 1) }", y=0, p=0)
    assert unknown_names(on.program) == ["a"]
    assert not density(compiled(on), a=-1) > -np.inf


def test_vectorised_statements_are_collapsed():
    text = """data { array[3] int y; vector[3] t; }
    parameters { real<lower=0> a; vector<lower=0.1, upper=0.7>[3] p; vector<lower=0>[3] rate; }
    model { a ~ gamma(6, 2); p ~ beta(a, 2); y ~ binomial(9, p); rate ~ gamma(a, 1); y ~ poisson(rate .* t); }"""
    data = {"y": [3, 0, 7], "t": [1, 2, 3]}
    assert unknown_names(off_and_on("collapse", text, **data)[1].program) == ["a"]
    assert_same_posterior("collapse", text, ["a", "p[2]", "rate[3]"], **data)


@pytest.mark.parametrize(
    ("declaration", "statements"),
    [
        ("real<lower=0, upper=1> x", "x ~ beta(a, 1); y ~ binomial(9, x)"),
        ("real<lower=0, upper=1> x", "x ~ beta(a, 1); for (i in 1:2) y[i] ~ binomial(9, x)"),
        ("real<lower=0, upper=1> x", "x ~ beta(a, 1); y[1] ~ binomial({8, 9}, x)"),
        ("real<lower=0, upper=1> x", "x ~ beta(a, 1); y[1] ~ binomial(9, x / 2)"),
        ("real<lower=0, upper=1> x", "x ~ beta(a, 1); y[1] ~ binomial(9, x * 0.5)"),
        ("real<lower=0, upper=1> x", "x ~ beta(a, 1); y[1] ~ binomial(9, x) T[1,]"),
        ("real<lower=0, upper=1> x", "x ~ beta(a, 1); if (a > 1) y[1] ~ binomial(9, x)"),
        ("real<lower=0, upper=a> x", "x ~ gamma(a, 1); y[1] ~ poisson(x)"),
        ("vector<lower=0, upper=1>[2] x", "x ~ beta(a, 1); y ~ binomial(9, x[{1, 1}])"),
        ("real<lower=0> x", "x ~ gamma(a, 1); y[1] ~ poisson(x + 1)"),
        ("real<lower=0> x", "x ~ gamma(a, 1); y[1] ~ poisson(x * x)"),
        ("real<lower=0> x", "x ~ gamma(a, 1); y[1] ~ poisson(x * [1, 2])"),
        ("real<lower=0> x", "x ~ gamma(a, 1) T[, a]; y[1] ~ poisson(x)"),
    ],
)
def test_what_only_looks_conjugate_is_left(declaration, statements):
    text = f"data {{ array[2] int y; }} parameters {{ real<lower=0> a; {declaration}; }} model {{ {statements}; }}"
    off, on = off_and_on("collapse", text, y=[1, 2])
    assert on is off


def test_two_values_that_share_an_observation_are_left():
    text = "model { x[1] ~ dgamma(a, 1); x[2] ~ dgamma(a, 2); y ~ dpois(x[1] * x[2]); a ~ dexp(1) }"
    off, on = off_and_on("collapse", text, y=1)
    assert on is off


@pytest.mark.parametrize("sampler", ["auto", "gibbs"])
def test_shapes_too_small_for_floats_come_out_right(sampler):
    y, grid = [0] * 10 + [10] * 9 + [4], np.linspace(0.01, 0.6, 2000)
    text = "for (i in 1:20) { y[i] ~ dbin(p[i], 10); p[i] ~ dbeta(a, a) } a ~ dunif(0.01, 0.6)"
    weights = stats.betabinom.pmf(np.array(y)[:, None], 10, grid, grid).prod(axis=0)
    mean = np.average(grid, weights=weights)
    sd = np.sqrt(np.average((grid - mean) ** 2, weights=weights))
    assert_moments(fit(text, {"sampler": sampler}, y=y), "a", mean, sd)


@pytest.mark.parametrize("sampler", ["nuts", "gibbs"])
@pytest.mark.parametrize("chance", ["p[i]", "1 - (1 - p[i])"])
def test_small_shapes_come_out_right_with_several_observations_of_each_value(sampler, chance):
    y, grid = np.array([[0, 0]] * 8 + [[5, 5]] * 11 + [[1, 3]]), np.linspace(0.01, 0.2, 2000)
    text = f"""for (i in 1:20) {{ p[i] ~ dbeta(a, a) for (j in 1:2) {{ y[i, j] ~ dbin({chance}, 5) }} }}
    a ~ dunif(0.01, 0.2)"""
    weights = stats.betabinom.pmf(y.sum(axis=1)[:, None], 10, grid, grid).prod(axis=0)
    mean = np.average(grid, weights=weights)
    sd = np.sqrt(np.average((grid - mean) ** 2, weights=weights))
    assert_moments(fit(text, {"sampler": sampler}, y=y), "a", mean, sd)


def test_gibbs_updates_get_a_gamma_shape_whose_values_underflow():
    y, grid = np.array([[0, 0]] * 19 + [[1, 3]]), np.linspace(1e-4, 4e-3, 2000)
    text = "for (i in 1:20) { x[i] ~ dgamma(a, 1) for (j in 1:2) { y[i, j] ~ dpois(x[i]) } } a ~ dunif(1e-4, 4e-3)"
    weights = stats.nbinom.pmf(y.sum(axis=1)[:, None], grid, 1 / 3).prod(axis=0)
    mean = np.average(grid, weights=weights)
    sd = np.sqrt(np.average((grid - mean) ** 2, weights=weights))
    assert_moments(fit(text, {"sampler": "gibbs", "draws": None}, y=y), "a", mean, sd)


def test_shares_are_collapsed():
    text = f"""model {{ for (i in 1:2) {{ p[i, 1:3] ~ ddirch(c(a, b, 1)); y[i,] ~ dmulti(p[i,], 6) }} {PRIORS} }}"""
    y = [[1, 0, 5], [2, 2, 2]]
    _, on = off_and_on("collapse", text, y=y)
    right = (
        stats.dirichlet_multinomial.logpmf(y, [2.5, 1.5, 1], 6).sum() + stats.gamma.logpdf([2.5, 1.5], 6, 0, 0.5).sum()
    )
    assert density(compiled(on, jacobian=False), a=2.5, b=1.5) == pytest.approx(right)
    assert_same_posterior("collapse", text, ["a", "p[1,2]", "deviance"], y=y)


def test_the_mode_is_still_that_of_all_the_unknowns():
    model = posterity.bugs("model { x ~ dgamma(3, b); y ~ dpois(x); b ~ dgamma(2, 1) }")
    # The joint density is x^6 b^4 exp(-b x - x - b), whose peak has x (b + 1) = 6 and b (x + 1) = 4.
    found = model.optimize({"y": 4}).mode
    assert [found[name] for name in ("x", "b")] == pytest.approx([3, 1], rel=1e-4)


def test_a_random_walk_keeps_the_mass_that_rounds_to_one():
    grid, shares = np.linspace(0.01, 0.1, 200), (np.arange(4000) + 0.5) / 4000
    weights = stats.norm.pdf(shares ** (1 / grid[:, None])).mean(axis=1)
    model = posterity.bugs("model { a ~ dunif(0.01, 0.1); x ~ dbeta(1, a); u ~ dnorm(x, 1) }")
    found = model.fit({"u": 1}, sampler="metropolis", seed=1).figures["a"]
    assert found["mean"] == pytest.approx(np.average(grid, weights=weights), abs=4 * found["mcse_mean"])


@pytest.mark.parametrize(
    ("factors", "cushioned"),
    [
        ("x ~ beta(1, b);", True),
        ("x[1] ~ beta(1, b); x[2] ~ beta(2, b);", True),
        ("x[1] ~ beta([1, 2], b); x[2] ~ normal(0, 1);", False),
        ("x[g] ~ beta(1, b);", False),
        ("x ~ beta(1, b); x[2] ~ beta(2, b);", False),
        ("for (i in 1:2) x ~ beta(i, b);", False),
    ],
)
def test_a_cushion_does_not_hide_the_infinite_mass_of_several_densities(factors, cushioned):
    text = f"""data {{ array[3] int g; }} parameters {{ real<lower=0> b; vector<lower=0, upper=1>[2] x; }}
    model {{ b ~ gamma(2, 4); {factors} }}"""
    translation = posterity.stan(text).prepare({"g": [1, 1, 2]})[0].translation
    assert (cushion(translation) is not translation) == cushioned


def test_starting_values_of_a_collapsed_unknown_are_said_to_go_unused():
    model = posterity.bugs(f"model {{ x ~ dgamma(a, b); y ~ dpois(x); {PRIORS} }}")
    for inits, count in (({"x": 1, "a": 2}, 1), ({"a": 2}, 0)):
        notes = model.fit({"y": 1}, inits=inits, seed=1).notes
        assert sum(note.startswith("The starting values of x were not used") for note in notes) == count
        assert len(notes) == count
