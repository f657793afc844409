"""Prune, censor, unsort, confine and links, each on against off."""

import numpy as np
import pytest
from scipy import integrate, stats

from posterity.ir import nodes as ir
from posterity.ir.traversal import unknown_names, walk
from tests.compiler.passes.comparing import assert_same_posterior, compiled, density, off_and_on
from tests.languages.bugs.models import NA, assert_moments, fit, outputs_of

PREDICTIONS = """data { vector[3] x; real y; }
parameters { real m; real<lower=0> s; vector[3] next; real last; array[2] real<lower=0> wait; simplex[3] p; }
model {
  m ~ normal(0, 1); s ~ lognormal(0, 0.2); y ~ normal(m, s);
  next ~ normal(m * x, s); last ~ normal(next[2], 1);
  for (i in 1:2) wait[i] ~ exponential(2 * s);
  p ~ dirichlet([1, 2, 3]');
}
generated quantities { real twice = 2 * last; }"""


def test_censor_keeps_the_order_of_cuts_that_no_observation_lies_between():
    text = "model { for (i in 1:2) { x[i] ~ dnorm(0, 1); y[i] ~ dinterval(x[i], c); c[i] ~ dnorm(0, 1) } }"
    _, on = off_and_on("censor", text, y=[0, 2])
    model = compiled(on, jacobian=False)
    right = stats.norm.logpdf([-0.5, 1]).sum() + stats.norm.logcdf([-0.5, -1]).sum()
    assert density(model, c=[-0.5, 1]) == pytest.approx(right)
    assert density(model, c=[1, -0.5]) == -np.inf


def test_prune_leaves_a_reader_of_what_may_have_no_value():
    text = """parameters { real m, x; } transformed parameters { real t; if (m > 0) t = m; }
    model { x ~ normal(t, 1); }"""
    off, on = off_and_on("prune", text)
    assert on is off


SORTED = "model { for (k in 1:3) { x[k] ~ LAW; y[k] ~ dnorm(c[k], 1) } c <- sort(x) }"


@pytest.mark.parametrize("sampler", ["nuts", "gibbs"])
@pytest.mark.parametrize(
    ("law", "prior"), [("dnorm(0, 0.25)", stats.norm(0, 2)), ("dunif(-1, 3)", stats.uniform(-1, 4))]
)
def test_unsort_leaves_one_mode_and_the_same_posterior(law, prior, sampler):
    y, values = [-1, 2, 1], np.sort(prior.rvs((400_000, 3), random_state=1))
    weights = stats.norm.pdf(y, values).prod(axis=1)
    result = fit(SORTED.replace("LAW", law), {"sampler": sampler, "inits": {"x": [2, 1, 0]}}, y=y)
    assert not result.warnings
    for label, columns in (("c[1]", [0]), ("c[3]", [2]), ("x[1]", [0, 1, 2])):
        mean, square = (np.average((values[:, columns] ** n).mean(axis=1), weights=weights) for n in (1, 2))
        assert_moments(result, label, mean, np.sqrt(square - mean**2))


@pytest.mark.parametrize("law", ["dnorm(k, 1)", "dpois(2)", "dnorm(0, 1); w[k] ~ dnorm(x[k], 1)"])
def test_unsort_leaves_values_that_are_not_exchangeable_reals(law):
    off, on = off_and_on("unsort", SORTED.replace("LAW", law), y=[1, 2, 3], w=[1, 2, 3])
    assert on is off


def test_prune_draws_forward_what_nothing_reads():
    _, on = off_and_on("prune", PREDICTIONS, x=[1, 2, 3], y=1)
    assert unknown_names(on.program) == ["m", "s"]
    assert_same_posterior("prune", PREDICTIONS, ["m", "s", "next[3]", "wait[2]", "p[1]", "twice"], x=[1, 2, 3], y=1)


@pytest.mark.parametrize(
    ("declaration", "statement"),
    [
        ("real<lower=0> x", "x ~ normal(m, 1)"),  # The mass cut off depends on m.
        ("real x", "x ~ normal(0, m)"),  # It rejects a negative m.
        ("real x", "x ~ normal(log(m), 1)"),
        ("real x", "x ~ normal(m, 1); x ~ normal(0, 1)"),
        ("real x", "for (i in 1:2) x ~ normal(m, 1)"),
        ("real x", "x ~ normal([m, m], 1)"),
        ("real x", "if (m > 0) x ~ normal(m, 1)"),
        ("real x", "exp(x) ~ normal(m, 1)"),
        ("vector[2] x", "x[1] ~ normal(m, 1)"),
        ("vector[2] x", "for (i in 1:2) x[1] ~ normal(m, 1)"),
        ("ordered[2] x", "x ~ normal(m, 1)"),
        ("real x", "x ~ normal(m, 1); target += 0.5 * target()"),
    ],
)
def test_prune_leaves_what_is_not_a_plain_draw(declaration, statement):
    off, on = off_and_on("prune", f"parameters {{ real m; {declaration}; }} model {{ m ~ normal(0, 1); {statement}; }}")
    assert on is off


@pytest.mark.parametrize("name", ["prune", "censor"])
@pytest.mark.parametrize(
    ("declaration", "statement"),
    [
        ("real x", "x ~ normal(y, 1)"),
        ("real<lower=0> x", "x ~ normal(y, 1)"),
        ("vector<lower=0>[2] x", "for (i in 1:2) x[i] ~ normal(y, 1)"),
        ("vector[3] x", "x ~ multi_normal({y, y}, identity_matrix(3))"),
        ("vector[2] x", "x ~ normal(2 * y, 1)"),  # The sizes differ, which must stay an error.
    ],
)
def test_a_value_with_many_terms_is_not_a_draw(name, declaration, statement):
    text = f"data {{ vector[3] y; }} parameters {{ {declaration}; }} model {{ {statement}; }}"
    off, on = off_and_on(name, text, y=[1, 2, 6])
    assert on is off


@pytest.mark.parametrize(("value", "left"), [("2 * m", ["m"]), ("sqrt(m)", ["m", "x"])])
def test_prune_follows_an_argument_through_transformed_parameters(value, left):
    text = f"""parameters {{ real m; real x; }} transformed parameters {{ real a = {value}; real b; b = a + 1; }}
    model {{ m ~ normal(1, 1); x ~ normal(b, 1); }}"""
    assert unknown_names(off_and_on("prune", text)[1].program) == left


@pytest.mark.parametrize(
    ("code", "cuts", "ends"), [(1, [2], (2, 60)), (0, [2], (0, 2)), (1, [0.1, 0.3], (0.1, 0.3)), (1, [7, 8], (7, 8))]
)
def test_censor_integrates_the_latent_value_out(code, cuts, ends):
    text = "model { y ~ dinterval(t, cuts); t ~ dweib(2, rate); rate ~ dgamma(2, 1) }"
    off, on = off_and_on("censor", text, y=code, cuts=cuts)
    assert unknown_names(on.program) == ["rate"]
    whole, marginal = compiled(off, jacobian=False), compiled(on, jacobian=False)
    for rate in (0.5, 1.5):
        right, _ = integrate.quad(lambda t, rate=rate: np.exp(density(whole, t=t, rate=rate)), *ends, epsabs=0)
        assert density(marginal, rate=rate) == pytest.approx(np.log(right), rel=1e-7)


MIXED_CENSORING = """model {
  for (i in 1:4) { y[i] ~ dinterval(t[i], cuts[i,]); t[i] ~ dnorm(m, 1) }
  m ~ dnorm(0, 1); EXTRA
}"""
CENSORED = {"y": [0, 1, 2, 1], "t": [NA, NA, NA, 0.5], "cuts": [[0, 1]] * 4}


def test_censor_draws_the_values_back():
    assert_same_posterior("censor", MIXED_CENSORING.replace("EXTRA", ""), ["m", "t[1]", "t[2]", "t[3]"], **CENSORED)


def test_censor_bounds_a_value_that_has_another_child():
    text = MIXED_CENSORING.replace("EXTRA", "z ~ dnorm(sum(t), 1)")
    _, on = off_and_on("censor", text, z=2, **CENSORED)
    assert not any(isinstance(node, ir.Law) and node.family == "interval" for node in walk(on.program))
    assert_same_posterior("censor", text, ["m", "t[1]", "t[2]", "t[3]"], z=2, **CENSORED)


def test_censor_takes_a_declared_bound_as_an_interval():
    text = """data { vector[2] limit; } parameters { real m; vector<lower=limit>[2] x; }
              model { m ~ normal(0, 1); x ~ normal(m, 2); }"""
    _, on = off_and_on("censor", text, limit=[0, 3])
    assert density(compiled(on), m=0.4) == pytest.approx(
        stats.norm.logpdf(0.4) + stats.norm.logsf([0, 3], 0.4, 2).sum()
    )
    assert_same_posterior("censor", text, ["m", "x[1]", "x[2]"], limit=[0, 3])


def test_confine_keeps_the_density_and_removes_the_wall():
    text = """model { for (i in 1:4) { y[i] ~ dunif(low, top[g[i]]) } low ~ dnorm(0, 1)
                      for (j in 1:3) { top[j] ~ dexp(0.1) } z ~ dnorm(top[3], 1) }"""
    off, on = off_and_on("confine", text, y=[3, 1, 7, 5], g=[1, 1, 2, 2], z=1)
    point = {"low": 0.9, "top": [3.1, 7.1, 0.1]}
    assert density(compiled(on, jacobian=False), **point) == pytest.approx(
        density(compiled(off, jacobian=False), **point)
    )
    values = outputs_of(compiled(on), np.full((1, 4), -30.0))
    assert [values["low"][0], *values["top"][0]] == pytest.approx([1, 3, 7, 0], abs=1e-9)


LINKED = """model {
  for (i in 1:2) {
    logit(p[i]) <- b * x[i]; r[i] ~ dbin(p[i], 5); probit(q[i]) <- b * x[i]; s[i] ~ dbern(q[i])
    cloglog(c[i]) <- b * x[i]; u[i] ~ dbin(c[i], 5); log(m[i]) <- b * x[i]; v[i] ~ dpois(m[i])
    w[i] ~ dweib(2, exp(b * x[i])); z[i] ~ dnorm(0, exp(b * x[i]))
  }
  a[1] ~ dnorm(0, pow(b, -2)); a[2] ~ dnorm(0, 1 / (b * b)); a[3] ~ dnorm(0, 1 / b^2); b ~ dnorm(0, 1)
}"""


def test_links_keep_the_density_and_its_gradient():
    data = dict.fromkeys("xruvwz", [1, 2]) | {"s": [0, 1], "a": [1, 2, 3]}
    off, on = off_and_on("links", LINKED, **data)
    families = {node.family for node in walk(on.program.model) if isinstance(node, ir.Law)}
    assert families >= {"binomial_logit", "bernoulli_probit", "binomial_cloglog", "poisson_log"}
    for b in (-0.7, 0.4):
        assert np.hstack(compiled(on).log_density_gradient([b])) == pytest.approx(
            np.hstack(compiled(off).log_density_gradient([b]))
        )


def test_links_keep_the_far_tail():
    _, on = off_and_on("links", "model { y ~ dbern(ilogit(b)); b ~ dflat() }", y=0)
    assert density(compiled(on), b=100.0) == pytest.approx(-100)
