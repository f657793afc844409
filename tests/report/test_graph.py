"""The graph of a model is the same in all three languages."""

import pytest

import posterity
from posterity.api.graph import diagram_of
from posterity.api.problem import Problem
from posterity.distributions import HalfNormal, Normal

DATA = {"N": 4, "J": 2, "g": [1, 2, 2, 1], "y": [0.1, 0.5, 0.3, 0.2]}

STAN = """
data { int N; int J; array[N] int g; vector[N] y; }
parameters { real mu; real<lower=0> tau; vector[J] a; }
model { mu ~ normal(0, 1); tau ~ normal(0, 1); a ~ normal(mu, tau);
        for (n in 1:N) { real m = a[g[n]]; y[n] ~ normal(m, 1); } }
"""
BUGS = """model {
  mu ~ dnorm(0, 1); tau ~ dgamma(1, 1)
  for (j in 1:J) { a[j] ~ dnorm(mu, tau) }
  for (n in 1:N) { y[n] ~ dnorm(a[g[n]], 1) }
}"""


@posterity.model
def python(g, y, J):
    mu = ~Normal(0, 1)
    tau = ~HalfNormal(1)
    a = ~Normal(mu, tau, size=J)
    y = ~Normal(a[g - 1], 1)  # noqa: F841


def arrows(diagram):
    return {(parent, name) for name, vertex in diagram.items() for parent in vertex.parents}


def of_stan(text):
    return diagram_of(Problem(posterity.stan(text), {}))


@pytest.mark.parametrize(
    "model", [posterity.stan(STAN), posterity.bugs(BUGS), python], ids=lambda model: model.language
)
def test_a_hierarchy(model):
    diagram = diagram_of(model.prepare(DATA)[0])
    assert arrows(diagram) == {("mu", "a"), ("tau", "a"), ("a", "y"), ("g", "y")}
    kinds = {name: vertex.kind for name, vertex in diagram.items()}
    assert kinds == {"mu": "unknown", "tau": "unknown", "a": "unknown", "y": "observed", "g": "data"}
    sizes = {name: [plate[-1] for plate in vertex.plates] for name, vertex in diagram.items()}
    assert sizes == {"mu": [], "tau": [], "a": ["2"], "y": ["4"], "g": ["4"]}


def test_nested_loops_are_nested_plates_and_deterministic_nodes_stay():
    text = """model { for (i in 1:N) { a[i] ~ dnorm(0, 1)
        for (t in 1:T) { m[i,t] <- a[i] * x[t]; y[i,t] ~ dnorm(m[i,t], 1) } } }"""
    diagram = diagram_of(Problem(posterity.bugs(text), {}, observed=("y",)))
    assert arrows(diagram) == {("a", "m"), ("x", "m"), ("m", "y")}
    assert (diagram["m"].kind, diagram["m"].plates, diagram["y"].kind) == ("derived", ("N", "T"), "observed")


def test_a_mixture_written_as_terms_is_a_distribution_of_its_observations():
    diagram = of_stan("""
        data { int N; vector[N] y; } parameters { simplex[2] w; ordered[2] mu; }
        model { for (n in 1:N) { vector[2] lp = log(w); for (k in 1:2) lp[k] += normal_lpdf(y[n] | mu[k], 1);
                                 target += log_sum_exp(lp); } }""")
    assert arrows(diagram) == {("w", "y"), ("mu", "y")}
    assert (diagram["y"].laws, diagram["w"].plates) == (["normal mixture"], ())


def test_transformed_observations_and_bare_terms():
    diagram = of_stan("""data { vector[3] raw; } transformed data { vector[3] y = log(raw); } parameters { real mu; }
        model { target += -mu^2; y ~ normal(mu, 1); } generated quantities { real z = normal_rng(mu, 1); }""")
    kinds = {name: vertex.kind for name, vertex in diagram.items()}
    assert kinds == {"raw": "data", "y": "observed", "mu": "unknown", "line 2": "term", "z": "simulated"}


def test_plates_hold_their_variables_and_no_others():
    axes = posterity.stan(STAN).graph(DATA).axes[0]
    places = {text.get_text(): text.get_position() for text in axes.texts}
    plates = [patch.get_bbox() for patch in axes.patches if patch.get_zorder() == 0]
    held = [
        {name for name in ("mu", "tau", "a", "g", "y", "N = 4", "J = 2") if box.contains(*places[name])}
        for box in plates
    ]
    assert sorted(held, key=len) == [{"a", "J = 2"}, {"g", "y", "N = 4"}]


def test_the_command_needs_no_data_and_no_program(run, write, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", "")
    outcome = run("graph", write("model.stan", STAN), "--out", "graph.svg")
    assert (outcome.status, outcome.err) == (0, "")
    assert ">tau<" in (tmp_path / "graph.svg").read_text("utf-8")


def test_a_graph_past_the_limit_is_refused():
    with pytest.raises(posterity.UsageError, match="too large"):
        posterity.bugs("model {" + "\n".join(f"a{i} ~ dnorm(0, 1)" for i in range(400)) + "}").graph()
