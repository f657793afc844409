"""Prune, censor, confine, links and recentre, each on against off."""

import numpy as np
import pytest
from scipy import integrate, stats

import posterity
from posterity.compiler.model import compile_model
from posterity.compiler.passes import PASS_NAMES, apply_passes
from posterity.compiler.passes.centring import centring_of, relearn_centring, with_centring
from posterity.ir import nodes as ir
from posterity.ir.traversal import unknown_names, walk
from tests.languages.bugs.models import NA, outputs_of


def model_of(text):
    return posterity.bugs(text) if "~ d" in text and "parameters" not in text else posterity.stan(text)


def off_and_on(name, text, **data):
    translation = model_of(text).definition.translate({key: np.array(value, float) for key, value in data.items()})
    return translation, apply_passes(translation, set(PASS_NAMES) - {name})


def compiled(translation, **options):
    return compile_model(translation.program, translation.data, **options)


def density(model, **point):
    position = model.unconstrain({name: np.array(value) for name, value in point.items()}, np.zeros(model.dimension))
    return model.log_density_gradient(position)[0]


def assert_same_posterior(name, text, labels, **data):
    fits = [model_of(text).fit(data, seed=2, draws=2000, cores=1, sampler="nuts", no_pass=off) for off in ([], [name])]
    for label in labels:
        on, off = (each.to_json()["variables"][label] for each in fits)
        assert on["mean"] == pytest.approx(off["mean"], abs=5 * np.hypot(on["mcse_mean"], off["mcse_mean"]))
        assert on["sd"] == pytest.approx(off["sd"], rel=5 * np.sqrt(2 / on["ess_bulk"] + 2 / off["ess_bulk"]))


PREDICTIONS = """data { vector[3] x; real y; }
parameters { real m; real<lower=0> s; vector[3] next; real last; array[2] real<lower=0> wait; simplex[3] p; }
model {
  m ~ normal(0, 1); s ~ lognormal(0, 0.2); y ~ normal(m, s);
  next ~ normal(m * x, s); last ~ normal(next[2], 1);
  for (i in 1:2) wait[i] ~ exponential(2 * s);
  p ~ dirichlet([1, 2, 3]');
}
generated quantities { real twice = 2 * last; }"""


@pytest.mark.filterwarnings("ignore:.*values that the model rejects")
def test_censor_keeps_the_order_of_cuts_that_no_observation_lies_between():
    text = "model { for (i in 1:2) { x[i] ~ dnorm(0, 1); y[i] ~ dinterval(x[i], c); c[i] ~ dnorm(0, 1) } }"
    _, on = off_and_on("censor", text, y=[0, 2])
    model = compiled(on, jacobian=False)
    right = stats.norm.logpdf([-0.5, 1]).sum() + stats.norm.logcdf([-0.5, -1]).sum()
    assert density(model, c=[-0.5, 1]) == pytest.approx(right)
    assert density(model, c=[1, -0.5]) == -np.inf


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


HIERARCHIES = {
    "vector": "parameters { vector[3] x; real m; real<lower=0> s; } transformed parameters { real t = 2 * s; }"
    " model { x ~ normal(m, t); m ~ normal(0, 1); s ~ normal(0, 1); [1, 2, 4] ~ normal(x, 1); }",
    "loops": "transformed data { int n = 1 + 1; } parameters { real m; vector<lower=0>[n] s; matrix[3, n] x; }"
    " model { for (j in 1:n) for (i in 1:3) x[i, j] ~ student_t(4, m * i, s[j]); m ~ normal(0, 1); s ~ normal(0, 1);"
    " 1 ~ normal(to_vector(x), 1); }",
    "matrix": "parameters { real<lower=0> s; matrix[2, 3] x; } model { to_vector(x) ~ normal(1, s); s ~ normal(0, 1);"
    " [1, 2, 3] ~ normal(x[1], 0.1); }",
    "rows": "parameters { vector[2] m; vector<lower=0>[2] s; array[3] vector[2] x; } model { m ~ normal(0, 1);"
    " s ~ normal(0, 1); for (i in 1:3) { x[i] ~ normal(m, s); i ~ normal(x[i], 1); } }",
    "walk": "model { for (t in 2:4) { x[t] ~ dnorm(m * x[t-1], tau) } x[1] ~ dnorm(0, 1); m ~ dnorm(0, 1)"
    " tau ~ dgamma(2, 2); omega ~ dgamma(2, 2); for (t in 1:3) { y[1,t] ~ dnorm(x[t+1], omega) } }",
    "walk in slices": "parameters { vector[5] x; real<lower=0> v; real<lower=0> e; } model { real s = sqrt(v);"
    " x[3:] ~ normal(2 * x[2:4] - x[:3], s); x[1] ~ normal(0, s); v ~ normal(0, 1); e ~ normal(0, 1);"
    " 1 ~ normal(x, e); }",
    "walk in a loop": "transformed data { int n = 5; } parameters { real<lower=0> s; vector[n] x; } model {"
    " for (t in 1:(n - 2)) x[t + 1] ~ normal(x[t], s); s ~ normal(0, 1); 1 ~ normal(x, 1); }",
    "nested": "model { for (j in 2:3) { for (i in 1:2) { x[i,j] ~ dnorm(a[j], tau); y[i,j] ~ dnorm(x[i,j], 1) }"
    " a[j] ~ dnorm(m, 2 * tau) } m ~ dnorm(0, 1); tau ~ dgamma(2, 2) }",
    "lognormal": "model { for (j in 1:3) { x[j] ~ dlnorm(m, tau); y[1,j] ~ dpois(x[j]) }"
    " m ~ dnorm(0, 1); tau ~ dgamma(2, 2) }",
    "vectors": "model { for (j in 1:2) { x[j,1:2] ~ dmnorm(m, inverse(S)); y[j,1] ~ dnorm(sum(x[j,]), 1) }"
    " for (k in 1:2) { m[k] ~ dnorm(0, 1); v[k] ~ dunif(1, 9); S[k,k] <- v[k]; S[k,3-k] <- 0.5 } }",
    "truncated": "model { for (j in 1:3) { x[j] ~ dnorm(m, tau) T(-6, 8); y[1,j] ~ dnorm(x[j], 1) }"
    " m ~ dnorm(0, 1); tau ~ dgamma(2, 2) }",
}


@pytest.mark.parametrize("name", HIERARCHIES)
def test_recentre_is_a_change_of_variables(name):
    off, on = off_and_on("recentre", HIERARCHIES[name], y=np.ones((2, 3)))
    random, plain, centred = np.random.default_rng(3), compiled(off, jacobian=False), compiled(on)
    assert len(centring_of(centred)) >= 12
    centred = with_centring(centred, random.uniform(0, 2, len(centring_of(centred))))
    position, names = random.normal(size=centred.dimension), unknown_names(off.program)

    def values(model, rows):
        found = outputs_of(model, rows)
        flat = np.hstack([found[name].reshape(len(rows), -1) for name in names])
        return flat[:, ~np.isnan(flat[0])]

    steps = 1e-6 * np.eye(len(position))
    jacobian = (values(centred, position + steps) - values(centred, position - steps)) / 2e-6
    point = {name: value[0] for name, value in outputs_of(centred, position[None]).items()}
    right = density(plain, **point) + np.linalg.slogdet(jacobian)[1]
    assert centred.log_density_gradient(position)[0] == pytest.approx(right, abs=1e-6)

    # Draws of the prior, which has a funnel in nearly centred coordinates.
    prior = outputs_of(with_centring(centred, 0 * centring_of(centred)), random.normal(size=(100, centred.dimension)))
    centred = with_centring(centred, 1e3 + 0 * centring_of(centred))
    positions = np.array(
        [centred.unconstrain({name: prior[name][row] for name in names}, position) for row in range(100)]
    )
    relearnt, moved = relearn_centring(centred, positions)
    assert values(relearnt, moved) == pytest.approx(values(centred, positions))


@pytest.mark.parametrize("noise", [0.05, 1, 20])
def test_centring_learns_how_much_the_data_say(noise):
    text = (
        f"parameters {{ real t; real x; }} model {{ t ~ normal(0, 1); x ~ normal(3, exp(t)); 5 ~ normal(x, {noise}); }}"
    )
    random, target = np.random.default_rng(0), compiled(off_and_on("recentre", text)[1])
    t = random.normal(0, 1.5, 400)
    precision = np.exp(-2 * t) + noise**-2
    x = random.normal((3 * np.exp(-2 * t) + 5 / noise**2) / precision, precision**-0.5)
    positions = np.array([target.unconstrain({"t": a, "x": b}, np.zeros(2)) for a, b in zip(t, x, strict=True)])
    target, positions = relearn_centring(target, positions) or (target, positions)
    assert relearn_centring(target, positions) is None
    coordinates = positions[:, 1]
    assert [coordinates[t < -1].std(), coordinates[t > 1].std()] == pytest.approx([1, 1], rel=0.4)


def test_recentre_leaves_a_backward_walk_and_a_bounded_node_alone():
    for statement in ("for (t in 2:4) { x[t] ~ dnorm(x[t+1], tau) } x[5] <- 0", "x[3] ~ dnorm(0, tau) T(0,)"):
        off, on = off_and_on("recentre", f"model {{ {statement}\n tau ~ dgamma(1, 1); y ~ dnorm(x[3], 1) }}", y=1)
        assert on is off


def test_recentre_keeps_two_ends_that_matter():
    text = """parameters { real<lower=0.1, upper=3> s; vector<lower=0, upper=1>[3] x; }
              model { x ~ normal(0.9, s); [0, 1, 4] ~ normal(x, 0.5); }"""
    assert centring_of(compiled(off_and_on("recentre", text)[1])).size
    assert_same_posterior("recentre", text, ["s", "x[1]", "x[2]", "x[3]"])


def test_a_funnel_comes_out_right():
    text = """data { vector[6] y; } parameters { real log_tau; vector[6] x; }
              model { log_tau ~ normal(-1, 2); x ~ normal(0, exp(log_tau)); y ~ normal(x, 1); }"""
    y, grid = np.array([0.6, -0.9, 0.2, 2.1, -0.4, 1.1]), np.linspace(-12, 5, 2000)
    weights = stats.norm.pdf(grid, -1, 2) * stats.norm.pdf(y[:, None], 0, np.hypot(1, np.exp(grid))).prod(axis=0)
    result = posterity.stan(text).fit({"y": y}, seed=1, draws=2000, cores=1)
    figures = result.to_json()["variables"]["log_tau"]
    assert figures["mean"] == pytest.approx(np.average(grid, weights=weights), abs=5 * figures["mcse_mean"])
    assert not result.warnings


def test_a_refit_gets_the_same_program():
    definition = posterity.stan(HIERARCHIES["vector"]).definition
    assert apply_passes(definition.translate({})).program is apply_passes(definition.translate({})).program
