"""Recentring, on against off, and what warm-up learns for it."""

import numpy as np
import pytest
from scipy import stats

import posterity
from posterity.compiler.passes import apply_passes
from posterity.compiler.passes.centring import Parents, centring_of, with_centring
from posterity.distributions import Gamma, Normal
from posterity.functions import observe
from posterity.inference.centring import relearn_centring
from posterity.ir.traversal import unknown_names
from tests.compiler.passes.comparing import assert_same_posterior, compiled, density, off_and_on
from tests.inference.targets import assert_mean
from tests.languages.bugs.models import outputs_of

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
    "walk of rows": "parameters { array[4] vector[2] x; vector<lower=0>[2] s; } model { s ~ normal(0, 1);"
    " x[1] ~ normal(0, 1); for (t in 2:4) { x[t] ~ normal(reverse(x[t - 1]), s); t ~ normal(x[t], 1); } }",
    "seasons": "parameters { vector[7] x; real<lower=0> s; } model { s ~ normal(0, 1); 1 ~ normal(x, 1);"
    " for (t in 4:7) x[t] ~ normal(-sum(x[t - 3:t - 1]), s); }",
    "walk between ends": "data { matrix[2, 3] y; } parameters { vector<lower=mean(y) - 9, upper=mean(y) + 7>[5] x;"
    " real<lower=0> s; } model { x[2:] ~ normal(x[:4], s); s ~ normal(0, 1); 1 ~ normal(x, 1); }",
    "nested": "model { for (j in 2:3) { for (i in 1:2) { x[i,j] ~ dnorm(a[j], tau); y[i,j] ~ dnorm(x[i,j], 1) }"
    " a[j] ~ dnorm(m, 2 * tau) } m ~ dnorm(0, 1); tau ~ dgamma(2, 2) }",
    "lognormal": "model { for (j in 1:3) { x[j] ~ dlnorm(m, tau); y[1,j] ~ dpois(x[j]) }"
    " m ~ dnorm(0, 1); tau ~ dgamma(2, 2) }",
    "vectors": "model { for (j in 1:2) { x[j,1:2] ~ dmnorm(m, inverse(S)); y[j,1] ~ dnorm(sum(x[j,]), 1) }"
    " for (k in 1:2) { m[k] ~ dnorm(0, 1); v[k] ~ dunif(1, 9); S[k,k] <- v[k]; S[k,3-k] <- 0.5 } }",
    "vectors at once": "parameters { array[3] vector[2] x; vector[2] m; cholesky_factor_cov[2] L; } model {"
    " x ~ multi_normal_cholesky(m, L); m ~ normal(0, 1); to_vector(L) ~ normal(0, 1); 1 ~ normal(x[2], 1); }",
    "local parents": "parameters { array[3] row_vector[2] x; real m; vector<lower=0>[2] s; } model { m ~ normal(0, 1);"
    " matrix[2, 2] S = diag_matrix(s); S += 0.1; s ~ normal(0, 1); { array[3] row_vector[2] u;"
    " for (j in 1:3) u[j] = [j, m]; x ~ multi_student_t(4, u, S); } 1 ~ normal(x[2], 1); }",
    "local scale": "parameters { vector[3] z, s; } model { vector[3] t; for (j in 1:3) t[j] = exp(s[j]);"
    " vector[3] x = t .* z; z ~ std_normal(); s ~ normal(0, 1); 1 ~ normal(x, 1); }",
    "truncated": "model { for (j in 1:3) { x[j] ~ dnorm(m, tau) T(-6, 8); y[1,j] ~ dnorm(x[j], 1) }"
    " m ~ dnorm(0, 1); tau ~ dgamma(2, 2) }",
    "declared offset": "parameters { real m; real<lower=0> s; vector<offset=m, multiplier=s>[3] x; }"
    " model { x ~ normal(m, s); m ~ normal(0, 1); s ~ normal(0, 1); [1, 2, 4] ~ normal(x, 1); }",
    "standardised": "parameters { vector[3] z; real m; real s; real<lower=0> e; } transformed parameters"
    " { vector[3] x = z * s + m; } model { z ~ normal(0, 1); {m, s, e} ~ normal(0, 1); [1, 2, 4] ~ normal(x, e); }",
    "standardised in a loop": "parameters { matrix[2, 3] z; vector[2] m; vector<lower=0>[3] s; } model {"
    " to_vector(z) ~ student_t(4, 0, 1); m ~ normal(0, 1); s ~ normal(0, 1);"
    " for (j in 1:3) for (i in 1:2) i ~ normal(z[i, j] / s[j] - m[i], 1); }",
    "standardised and gathered": "parameters { vector[3] z; real m; real<lower=0> s; } model { z ~ std_normal();"
    " {m, s} ~ normal(0, 1); 1 ~ normal(m + [1, 2, 3, 4]' + s * z[{1, 1, 3, 2}], 1); }",
    "standardised rows": "parameters { array[3] vector[2] z; vector<lower=0>[2] s; } model { s ~ normal(0, 1);"
    " for (k in 1:3) z[k] ~ std_normal(); 1 ~ normal(s[1] * z[3], 1); 2 ~ normal(s[2] * z[1] + z[2], 1); }",
    "rows one by one": "parameters { array[2] vector[3] z; real s; } model { s ~ normal(0, 1); z[1] ~ std_normal();"
    " z[2] ~ std_normal(); 1 ~ normal(s * z[1] + exp(s) * z[2], 1); }",
    "correlated rows": "functions { matrix f(matrix a, vector b, matrix c) { return (diag_pre_multiply(b, c) * a)'; } }"
    " parameters { matrix[2, 3] z; vector<lower=0>[2] s; cholesky_factor_cov[2] L; } model { s ~ normal(0, 1);"
    " to_vector(z) ~ std_normal(); to_vector(L) ~ normal(0, 1); 1 ~ normal(to_vector(f(z, s, L)), 1); }",
    "correlated columns": "parameters { array[3] vector[2] z; vector[2] m, s; cholesky_factor_cov[2] L; } model {"
    " m ~ normal(0, 1); s ~ normal(0, 1); to_vector(L) ~ normal(0, 1);"
    " for (j in 1:3) { z[j] ~ std_normal(); j ~ normal(m + s .* (L * z[j]), 1); } }",
    "scale in a block": "parameters { vector[3] z, s; } transformed parameters { vector[3] x; { vector[3] t;"
    " t = exp(s); x = z .* t; } } model { z ~ normal(rep_vector(0, 3), 1); s ~ normal(0, 1); 1 ~ normal(x, 1); }",
    "scale in a function": "functions { vector f(vector a, vector b) { int n = rows(a); vector[n] t = exp(b);"
    " return a .* t; } } parameters { vector[3] z, s; } model { z ~ std_normal(); s ~ normal(0, 1);"
    " 1 ~ normal(f(z, s), 1); }",
    "summed steps": "parameters { vector[4] z; real m, s; } model { z ~ std_normal(); {m, s} ~ normal(0, 1);"
    " 1 ~ normal(m * [1, 2, 3, 4]' + s * cumulative_sum(z), 1); }",
    "summed from a start": "parameters { vector[3] z, s; real m; } model { z ~ std_normal(); m ~ normal(0, 1);"
    " s ~ normal(0, 1); 1 ~ normal(cumulative_sum(append_row(m, s .* z)), 1); }",
    "steps in a loop": "parameters { vector[4] z; real m, s; } transformed parameters { vector[4] x; x[1] = m + z[1];"
    " for (t in 2:4) x[t] = m * x[t - 1] + s * z[t]; } model { z ~ std_normal(); {m, s} ~ normal(0, 1);"
    " 1 ~ normal(x, 1); }",
    "steps in BUGS": "model { for (t in 1:3) { z[t] ~ dnorm(0, 1); x[t+1] <- x[t] + s * z[t];"
    " y[1,t] ~ dnorm(x[t+1], 1) } x[1] <- m; m ~ dnorm(0, 1); s ~ dgamma(2, 2) }",
    "standardised in BUGS": "model { for (j in 1:3) { z[j] ~ dnorm(0, 1); x[j] <- m + s * z[j];"
    " y[1,j] ~ dnorm(x[j], 1) } m ~ dnorm(0, 1); s ~ dgamma(2, 2) }",
}


def relearnt(target, positions):
    moved, gradients = positions.copy(), np.array([target.log_density_gradient(each)[1] for each in positions])
    return relearn_centring(target, Parents(target), moved, gradients), moved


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
        return flat[:, ~np.isnan(flat[0]) & (flat[0] != 0)]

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
    assert values(*relearnt(centred, positions)) == pytest.approx(values(centred, positions))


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
    better, positions = relearnt(target, positions)
    assert relearnt(better or target, positions)[0] is None
    coordinates = positions[:, 1]
    assert [coordinates[t < -1].std(), coordinates[t > 1].std()] == pytest.approx([1, 1], rel=0.4)


def test_recentre_leaves_a_backward_walk_and_a_bounded_node_alone():
    for statement in ("for (t in 2:4) { x[t] ~ dnorm(x[t+1], tau) } x[5] <- 0", "x[3] ~ dnorm(0, tau) T(0,)"):
        off, on = off_and_on("recentre", f"model {{ {statement}\n tau ~ dgamma(1, 1); y ~ dnorm(x[3], 1) }}", y=1)
        assert on is off


@pytest.mark.parametrize(
    ("ends", "statement"),
    [
        ("", "for (t in 2:4) x[t] ~ normal(sum(x[t - 1:t]) / 4, s);"),
        ("<lower=0, upper=-log(zero)>", "x[2:] ~ normal(x[:3], s);"),
        ("", "x ~ std_normal(); 1 ~ normal(s * x, 1); target += target();"),
    ],
)
def test_recentre_leaves_alone_what_it_would_change(ends, statement):
    text = f"data {{ real zero; }} parameters {{ vector{ends}[4] x; real<lower=0> s; }} model {{ {statement} }}"
    off, on = off_and_on("recentre", text, zero=0.0)
    assert on is off


@pytest.mark.parametrize(
    "statements",
    [
        "{3, 9, 0} ~ poisson(exp(log([1, 2, 0]') + s * z));",
        "{1, 2, 3} ~ poisson_log(s * z); for (n in 1:0) 1 ~ normal(z[n], none[1]);",
    ],
)
def test_recentre_keeps_a_density_where_parents_are_undefined(statements):
    text = "parameters { vector[3] z; real<lower=0> s; vector[0] none; } model { z ~ std_normal(); s ~ normal(0, 1); "
    off, on = map(compiled, off_and_on("recentre", f"{text}{statements} }}"))
    assert centring_of(on).size
    values = {"z": np.array([0.3, -1, 2]), "s": np.array(0.7)}
    plain, centred = (model.log_density_gradient(model.unconstrain(values, np.zeros(4))) for model in (off, on))
    assert centred[0] == pytest.approx(plain[0])
    assert sorted(centred[1]) == pytest.approx(sorted(plain[1]))


@pytest.mark.parametrize(
    "statement",
    [
        "1 ~ normal(2 * z, s);",
        "1 ~ normal(z * z[1], s);",
        "1 ~ normal(s > 9 ? z * none[1] : z, 1);",
        "for (n in 1:0) 1 ~ normal(z * none[1], 1); 1 ~ normal(z, s);",
        "real t = s; t *= 2; 1 ~ normal(t * z, 1); t = 0;",
        "real t; for (n in 1:2) { t = n * s; 1 ~ normal(t * z, 1); }",
        "vector[5] x = rep_vector(0, 5); for (t in 3:5) x[t] = x[t - 2] + s * z[t - 2]; 1 ~ normal(x, 1);",
        "real t = s; t *= z[1]; 1 ~ normal(t * z, 1);",
        "int n = 3; vector[n] t = rep_vector(s, n); 1 ~ normal(t .* z, 1);",
        "{ vector[3] t = rep_vector(s, 3); 1 ~ normal(t .* z, 1); } for (t in 1:2) t ~ normal(s, 1);",
    ],
)
def test_recentre_takes_no_scale_that_it_could_not_compute_first(statement):
    text = "parameters { vector[3] z; real<lower=0> s; vector[0] none; } model { z ~ std_normal(); s ~ normal(0, 1); "
    off, on = off_and_on("recentre", f"{text}{statement} }}")
    assert on is off


def test_a_non_centred_hierarchy_with_much_data_mixes_as_a_centred_one_does():
    y = np.random.default_rng(0).normal(size=20)
    model = posterity.stan("""data { vector[20] y; } parameters { real m; real<lower=0> s; vector[20] z; }
        model { z ~ std_normal(); y ~ normal(m + s * z, 0.01); }""")
    fit = model.fit({"y": y}, seed=1)
    squares = fit.draws["s"] ** 2 + 0.01**2  # Under flat priors this is inverse gamma, but for a negligible part.
    assert_mean(1 / squares, 18 / np.square(y - y.mean()).sum())
    assert fit.gradients < 10 * fit.to_json()["variables"]["s"]["ess_bulk"]


@pytest.mark.parametrize(
    "walk", ["x = m + s * cumulative_sum(z);", "x[1] = m + z[1]; for (t in 2:40) x[t] = x[t - 1] + s * z[t];"]
)
def test_a_non_centred_walk_with_much_data_mixes_well(walk):
    y = np.random.default_rng(0).normal(size=40).cumsum()
    model = posterity.stan(f"""data {{ vector[40] y; }} parameters {{ real m; real<lower=0> s; vector[40] z; }}
        model {{ vector[40] x; {walk} z ~ std_normal(); y ~ normal(x, 0.01); }}""")
    fit = model.fit({"y": y}, seed=1)
    assert_mean(1 / fit.draws["s"] ** 2, 38 / np.square(np.diff(y)).sum())
    assert fit.gradients < 50 * fit.to_json()["variables"]["s"]["ess_bulk"]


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


def test_a_walk_in_a_python_loop_is_recentred():
    @posterity.model
    def walk(y):
        x, s = np.empty(6), ~Gamma(2, 2)
        x[0] = ~Normal(0, 1)
        for t in range(1, 6):
            x[t] = ~Normal(x[t - 1], s)
        observe(y, Normal(x, 1))

    y, grid, steps = np.array([0.5, 1, 3, 2, 4, 4.5]), np.linspace(0.01, 8, 200), np.minimum.outer(*[range(6)] * 2)
    likelihood = [stats.multivariate_normal.pdf(y, cov=1 + s**2 * steps + np.eye(6)) for s in grid]
    fit = walk.fit({"y": y}, seed=1)
    assert fit.state["sampler_centring"].size
    assert_mean(fit.draws["s"], np.average(grid, weights=likelihood * stats.gamma.pdf(grid, 2, scale=0.5)))


def test_results_keep_the_order_of_the_declarations():
    text = "parameters { vector[3] x; real a; real<lower=0> s; } model { x ~ normal(0, s); {a, s} ~ normal(0, 1); }"
    assert [output.name for output in compiled(off_and_on("recentre", text)[1]).outputs] == ["x", "a", "s"]


def test_a_refit_gets_the_same_program():
    definition = posterity.stan(HIERARCHIES["vector"]).definition
    assert apply_passes(definition.translate({})).program is apply_passes(definition.translate({})).program
