"""Arrays built piecewise and in any order: what is data, what is unknown, and in which order it is computed."""

import math

import numpy as np
import pytest
from scipy import stats

from posterity.errors import Source, UsageError
from posterity.ir import nodes as ir
from posterity.ir.traversal import unknown_names, walk
from posterity.languages.bugs import read
from tests.languages.bugs.models import NA, at, forward, jags, translate

# Each defines x from the unknown u. `y ~ dnorm(total, 1)` then makes the sampler need it, or leaves it generated.
RECURRENCES = {
    "upwards": "for (t in 2:6) { x[t] <- 0.5 * x[t-1] + u }; x[1] <- u",
    "downwards": "for (t in 1:5) { x[t] <- 0.5 * x[t+1] + t }; x[6] <- u",
    "two in one loop": "for (t in 1:5) { x[t+1] <- v[t] * 0.7; v[t] <- x[t] + t }; x[1] <- u",
    "two loops": "for (t in 2:6) { x[t] <- v[t-1] * 0.7 }; for (s in 1:5) { v[s] <- x[s] + s }; x[1] <- u",
    "grid": "for (i in 2:3) { for (j in 2:4) { x[i,j] <- x[i-1,j] - 0.5 * x[i,j-1] } x[i,1] <- i * u }"
    " for (j in 1:4) { x[1,j] <- u + j }",
    "columns": "for (i in 1:2) { x[i,1] <- u * i; for (t in 2:4) { x[i,t] <- x[3-i,t-1] + t } }",
    "tree": "for (i in 2:6) { x[i] <- x[parent[i]] + i }; x[1] <- u",
    "running sum": "for (t in 2:6) { x[t] <- sum(x[1:(t-1)]) / t }; x[1] <- u",
    "rows": "x[1,1:2] <- c(u, 1); for (t in 2:4) { x[t,1:2] <- A %*% x[t-1,] }",
    "row sums": "for (j in 1:2) { x[1,j] <- u * j; for (t in 2:4) { x[t,j] <- mean(x[t-1,]) * j } }",
    "listed rounds": "for (t in c(4, 2, 3)) { x[t] <- x[t-1] * u }; x[1] <- 2",
    "ragged": "for (i in 1:3) { for (j in 1:n[i]) { v[i,j] <- u * j + i }  x[i] <- sum(v[i,1:n[i]]) }",
    "nested indices": "for (i in 1:6) { v[i] <- u * i; x[i] <- v[parent[parent[i]]] * v[7-i] }",
    "constant index": "k <- n[2] + 1; x[1] <- v[k]; for (i in 1:4) { v[i] <- u + i }; x[2] <- sum(v[2:k])",
    "shadowed counter": "for (n in 1:2) { for (i in 1:2) { x[n,i] <- u * n + i } }",
    "on data alone": "c[1] <- 1; for (t in 2:300) { c[t] <- c[t-1] + 1 / t }; x <- c[300] * u",
    "extents of one": "v[1,1:3] <- n * u; x[1:3] <- v; w[1:1] <- u; x[4] <- w",
}
DATA = {"parent": [1, 5, 1, 2, 3, 4], "n": [1, 3, 2], "A": [[0.5, 1], [-1, 0.2]]}


@pytest.mark.parametrize("name", RECURRENCES)
def test_deterministic_nodes_are_those_of_jags(name):
    body = RECURRENCES[name].replace("};", "}")
    right = np.concatenate(list(jags(body, ["x"], u=0.8, **DATA).values()))
    log_density, outputs = at(f"{body}\nu ~ dnorm(0, 1); y ~ dnorm(sum(x), 1)", {"u": 0.8}, y=1, **DATA)
    assert outputs["x"].ravel("F") == pytest.approx(right, rel=1e-5)
    assert log_density == pytest.approx(stats.norm.logpdf(0.8) + stats.norm.logpdf(1, outputs["x"].sum()))
    generated = at(f"{body}\nu ~ dnorm(0, 1); y ~ dnorm(u, 1)", {"u": 0.8}, y=1, **DATA)[1]
    assert generated["x"] == pytest.approx(outputs["x"])
    assert forward(body, u=0.8, **DATA)["x"][0] == pytest.approx(outputs["x"])


@pytest.mark.parametrize("seed", range(12))
def test_a_random_graph_in_one_array(seed):
    """Each element is data, observed, latent or deterministic, and reads two others chosen at random."""
    random, count = np.random.default_rng(seed), 25
    order, kinds = random.permutation(count), random.choice(["observed", "latent", "computed"], count)
    kinds[order[0]], parents = "data", np.zeros((count, 2), int)
    values = random.normal(size=count)
    for place, node in enumerate(order[1:], 1):
        parents[node] = random.choice(order[:place], 2)
        if kinds[node] == "computed":
            values[node] = values[parents[node, 0]] - 0.5 * values[parents[node, 1]]
    needed = kinds == "observed"
    for node in order[:0:-1]:
        needed[parents[node]] |= needed[node]
    random_nodes = (kinds == "observed") | (kinds == "latent")
    right = stats.norm.logpdf(values, values[parents[:, 0]] + values[parents[:, 1]])[needed & random_nodes].sum()
    text = """for (i in 1:length(s)) { x[s[i]] ~ dnorm(m[s[i]], 1); m[s[i]] <- x[p[s[i],1]] + x[p[s[i],2]] }
              for (i in d) { x[i] <- x[p[i,1]] - 0.5 * x[p[i,2]] }"""
    data = {"x": np.where((kinds == "observed") | (kinds == "data"), values, NA), "p": parents + 1}
    data |= {"s": np.flatnonzero(random_nodes) + 1, "d": np.flatnonzero(kinds == "computed") + 1}
    log_density, outputs = at(text, {"x": np.where(kinds == "latent", values, NA)}, **data)
    assert log_density == pytest.approx(right)
    assert outputs["x"][needed] == pytest.approx(values[needed])
    assert np.isfinite(outputs["x"]).all()


def test_only_nodes_with_an_observed_descendant_are_sampled():
    text = "for (t in 2:N) { x[t] ~ dnorm(x[t-1], 1); y[t] ~ dnorm(x[t], 1) } x[1] ~ dnorm(0, 1); z ~ dnorm(x[1], 1)"
    y = np.full(200, NA)
    y[149] = 1
    program = translate(text, N=200, y=y).program
    assert unknown_names(program) == ["x"]
    assert at(text, {"x": np.zeros(200)}, N=200, y=y)[0] == pytest.approx(-151 * math.log(2 * math.pi) / 2 - 0.5)


def test_holes_and_observations_are_not_reported():
    program = translate("y[1] ~ dnorm(0, 1); y[2] ~ dnorm(0, 1); b[3] <- y[2]", y=[1, NA, NA]).program
    shown = {node.name: node.reported for node in walk(program.generated) if isinstance(node, ir.Variable)}
    assert shown["y"].tolist() == [False, True, False]
    assert shown["b"].tolist() == [False, False, True]


def test_code_size_does_not_depend_on_data_size():
    text = """for (i in 1:N) { y[i] ~ dnorm(a[g[i]] + b * (x[i] - mean(x[])), 1); x[i] ~ dnorm(0, 1) }
              for (j in 1:3) { a[j] ~ dnorm(0, 1) } b ~ dnorm(0, 1)"""

    def size(count):
        x, y = np.random.default_rng(0).normal(size=(2, count))
        x[::7], y[::5] = NA, NA
        return sum(1 for _ in walk(translate(text, N=count, x=x, y=y, g=np.arange(count) % 3 + 1).program))

    assert size(50) == size(50_000)


def test_a_shared_reduction_gives_each_round_its_own_value():
    text = "for (j in 1:3) { for (i in 1:N) { c[i,j] <- x[i,j] - mean(x[1:n[j],j]) } }"
    x = np.random.default_rng(0).normal(size=(200, 3))
    right = x - [x[:count, j].mean() for j, count in enumerate((200, 7, 1))]
    assert forward(text, x=x, N=200, n=[200, 7, 1])["c"][0] == pytest.approx(right)


def test_an_unknown_index_reads_only_what_it_can_reach():
    text = "x[1] <- 5; x[2] <- 7; z ~ dbern(0.5); x[3] <- x[z + 1]"
    found = forward(text, 50)
    assert found["x"][:, 2] == pytest.approx(5 + 2 * found["z"])


def test_bounds_may_read_other_unknowns():
    text = "a[1] ~ dnorm(0, 1); for (k in 2:3) { a[k] ~ dnorm(0, 1) T(a[k-1], ) } y ~ dnorm(a[3], 1)"
    a = np.array([-1, 0.2, 0.5])
    right = stats.norm.logpdf([*a, 0.5]).sum() - stats.norm.logsf(a[:2]).sum()
    assert at(text, {"a": a}, y=1)[0] == pytest.approx(right)


def test_bounds_in_a_tangle_are_kept_by_their_factors():
    text = """a[1] ~ dnorm(0, 1); for (k in 2:3) { a[k] ~ dunif(b[k-1], 9) } for (j in 1:2) { b[j] <- a[j] + 1 }
              y ~ dnorm(a[3] + sum(b), 1)"""
    right = stats.norm.logpdf([0, 8]).sum() - math.log(8 * 6)
    assert at(text, {"a": np.array([0, 2, 4])}, y=0)[0] == pytest.approx(right)


def test_one_array_may_hold_counts_and_reals():
    text = "b[1] ~ dpois(2); b[2] ~ dnorm(0, 1); y ~ dnorm(b[1] + b[2], 1)"
    right = stats.poisson.logpmf(2, 2) + stats.norm.logpdf([0.5, 1.5]).sum()
    assert at(text, {"b": np.array([NA, 0.5])}, y=1)[0] == pytest.approx(right)


def test_vector_nodes_of_different_lengths():
    text = "for (i in 1:3) { p[i,1:n[i]] ~ ddirch(a[1:n[i]]); y[i] ~ dcat(p[i,1:n[i]]) }"
    p = np.array([[0.3, 0.7, NA], [1, NA, NA], [0.2, 0.3, 0.5]])
    right = stats.dirichlet.logpdf(p[0, :2], [1, 2]) + stats.dirichlet.logpdf(p[2], [1, 2, 3]) + math.log(0.7 * 0.5)
    assert at(text, {"p": p}, n=[2, 1, 3], a=[1, 2, 3], y=[2, 1, 3])[0] == pytest.approx(right)


def test_the_data_block_sets_sizes_and_observations():
    text = """var z[N]; data { D <- dim(x); c[1] <- x[1,1]; for (i in 2:D[1]) { c[i] <- c[i-1] + x[i,1] } M <- c[D[1]] }
              model { for (i in 1:M) { z[i] <- i } }"""
    assert forward(text, x=np.ones((400, 2)), N=400)["z"][0].tolist() == list(range(1, 401))


def test_the_data_block_draws_once():
    text = """data { for (i in 1:500) { g[i] ~ dbern(0.5); y[i] ~ dnorm(3 * g[i], 100) } q <- qnorm(.975,0,1) }
              model { for (i in 1:500) { y[i] ~ dnorm(m[g[i] + 1], 100) } m <- c(0, 3); s <- mean(y); r <- q }"""
    found = forward(text, 3)
    assert found["s"][0] == found["s"][2] == pytest.approx(1.5, abs=5 * 1.5 / 500**0.5)
    assert found["r"][0] == pytest.approx(1.959964)
    assert found["deviance"][0] / 500 == pytest.approx(1 + math.log(2 * math.pi / 100), abs=5 * (2 / 500) ** 0.5)


def test_winbugs_may_define_an_observation_twice():
    text = "model line; { for (i in 1:2) { z[i] <- sqrt(y[i]); z[i] ~ dnorm(m, 1) }; m ~ dflat() } # no newline"
    assert at(text, {"m": 1.0}, y=[4, 9])[0] == pytest.approx(stats.norm.logpdf([1, 2]).sum())


def test_an_empty_loop_never_resolves_its_names():
    assert forward("for (i in 1:0) { y[i] ~ dnorm(absent, 1) } a <- 2")["a"] == 2


def test_colon_before_minus_warns():
    assert "the range 1:k comes first" in translate("for (i in 1:k-1) { a[i+1] <- i }", k=3).warnings[0].message
    assert not translate("for (i in (1:k)-1) { a[i+1] <- i }", k=3).warnings


def test_a_spaced_range_that_fails_as_jags_reads_it_is_read_as_winbugs_does():
    text = "for (i in 2 * k - k - 2 : k - 1) { a[i] <- sum(x[i + 1 : k]) }"
    assert forward(text, k=3, x=[1, 2, 4])["a"][0].tolist() == [6, 4]
    assert "read as (2 * k - k - 2):(k - 1)" in translate(text, k=3, x=[1, 2, 4]).warnings[0].message
    assert forward("for (i in 2 : k - 1) { a[i] <- i }", k=3)["a"][0].tolist() == [1, 2]


def test_a_function_of_observations_may_be_their_parameter():
    text = "n <- sum(y[]); y[1:2] ~ dmulti(w[], n)"
    assert forward(text, y=[1, 2], w=[1, 1])["deviance"] == pytest.approx(-2 * math.log(3 / 8))


def test_dloglik_adds_its_argument():
    assert at("zero <- 0; zero ~ dloglik(-abs(x)); x ~ dflat()", {"x": 3.0})[0] == -3


def test_needs_and_reuse_of_the_program():
    definition = read(Source("m", "model { for (i in 1:N) { y[i] ~ dnorm(b * x[i], 1) } b ~ dnorm(0, 1) }"))
    needs = definition.needs()
    assert (needs.required, needs.optional, needs.sizes) == (("N", "x"), ("y", "b"), ("N",))
    first, second = (definition.translate({"N": np.array(2), "x": x, "y": x}) for x in np.array([[1, 2], [0.5, 3]]))
    assert first.program is second.program


@pytest.mark.parametrize(
    ("prior", "means"),
    [("b ~ dnorm(5, 1e12)", [5, 5, 5]), ("b[j] ~ dnorm(j, 1e12)", [1, 2, 3]), ("b[2] ~ dnorm(5, 1e12)", [0, 5, 0])],
)
def test_a_prior_can_be_replaced(prior, means):
    from posterity.compiler.model import compile_model

    definition = read(Source("m", "model { for (j in 1:3) { b[j] ~ dnorm(0, 1e12) } }"))
    translation = definition.with_prior(prior).translate({})
    draws = compile_model(translation.program, translation.data).write(np.empty((1, 0)), np.random.default_rng(0))
    assert draws[0] == pytest.approx(means, abs=1e-4)
    with pytest.raises(UsageError, match="gives c no distribution"):
        definition.with_prior("c ~ dnorm(0, 1)")
