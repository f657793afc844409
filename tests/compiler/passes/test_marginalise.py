"""Summing discrete unknowns out, against enumeration of the program in which they are not."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

from posterity.compiler.model import compile_model
from posterity.compiler.passes.hold import hold
from posterity.compiler.passes.marginalise import marginalise, summed_names
from posterity.ir.nodes import Unknown
from posterity.ir.traversal import root, walk
from tests.compiler.gibbs.models import assert_mean, discrete_network, every_state, translated

CHAIN = """
    z[1] ~ dcat(start)
    for (t in 2:T) { z[t] ~ dcat(moves[z[t - 1], ]) }
    for (t in 1:T) { y[t] ~ dnorm(shift * z[t], 4) }
    shift ~ dnorm(1, 1)
"""
MOVES = np.array([[0.8, 0.2, 0.0], [0.1, 0.6, 0.3], [0.3, 0.0, 0.7]])
MIXTURE = "for (i in 1:N) { z[i] ~ dbern(w); y[i] ~ dpois(z[i] * rate) } w ~ dbeta(2, 2); rate ~ dgamma(2, 1)"


def summed(translation, **options):
    result = marginalise(translation, **options)
    return compile_model(result.program, result.data)


def chain(length):
    y = np.random.default_rng(0).normal(2, 1, length)
    return translated(CHAIN, {"T": length, "y": y, "start": [0.5, 0.3, 0.2], "moves": MOVES})[2], y


@pytest.mark.parametrize("number", range(20))
def test_on_against_off(number):
    """The density, its gradient, and the joint distribution of all that is drawn back."""
    translation, point = discrete_network(number)[2], np.array([0.3, -0.6])
    target = summed(translation)
    assert target.held == 0
    plain, positions, log_weights = every_state(translation, point)
    density, gradient = target.log_density_gradient(point)
    assert density == pytest.approx(logsumexp(log_weights), rel=1e-12)
    positions, weights = positions[log_weights > -np.inf], softmax(log_weights[log_weights > -np.inf])
    assert gradient == pytest.approx(weights @ [plain.log_density_gradient(each)[1] for each in positions], rel=1e-9)

    generator, count = np.random.default_rng(number), 20_000
    possible = {row.round(9).tobytes(): at for at, row in enumerate(plain.write(positions, generator) + 0.0)}
    drawn = [possible[row.tobytes()] for row in (target.write(np.tile(point, (count, 1)), generator) + 0.0).round(9)]
    tails = stats.binom(count, weights).cdf(np.bincount(drawn, minlength=len(weights)) - [[0], [1]])
    assert tails[0].min() > 1e-7 and tails[1].max() < 1 - 1e-7


def test_a_long_chain_gives_the_forward_algorithm():
    translation, y = chain(3000)
    emissions, forward = stats.norm.logpdf(y[:, None], 0.9 * np.arange(1, 4), 0.5), np.log([0.5, 0.3, 0.2])
    for t, emission in enumerate(emissions):
        forward = (logsumexp(forward[:, None], b=MOVES, axis=0) if t else forward) + emission
    expected = logsumexp(forward) + stats.norm.logpdf(0.9, 1)
    assert summed(translation).log_density_gradient(np.array([0.9]))[0] == pytest.approx(expected, rel=1e-12)


def test_the_code_does_not_grow_with_the_data():
    short, long = (sum(1 for _ in walk(marginalise(chain(length)[0]).program)) for length in (50, 5000))
    assert short == long


def test_a_state_that_is_far_less_likely_is_not_lost():
    text = "a ~ dbern(0.5); b ~ dbern(a); y ~ dnorm(100 * b + m, 1); seen ~ dbern(1 - a); m ~ dnorm(0, 1)"
    density, gradient = summed(translated(text, {"y": 100, "seen": 1})[2]).log_density_gradient(np.zeros(1))
    assert density == pytest.approx(np.log(0.5) + stats.norm.logpdf(100) + stats.norm.logpdf(0))
    assert gradient == pytest.approx([100])


def test_a_state_with_invalid_arguments_has_no_weight_and_no_slope():
    text = "z ~ dbern(0.3); y ~ dnorm(log(z * s), z * s); s ~ dexp(1)"
    density, gradient = summed(translated(text, {"y": 0.5})[2]).log_density_gradient(np.zeros(1))
    assert density == pytest.approx(np.log(0.3) + stats.norm.logpdf(0.5) - 1)
    assert gradient == pytest.approx([0.5 + 0.5 - 0.125])


def test_equal_rows_are_summed_once():
    few, many = (marginalise(translated(MIXTURE, {"N": 3 * n, "y": [0, 1, 4] * n})[2]) for n in (1, 1000))
    few, many = (compile_model(each.program, each.data) for each in (few, many))
    assert many.gradient_cost < 2 * few.gradient_cost
    prior = stats.beta.logpdf(0.5, 2, 2) + np.log(0.25) + stats.gamma.logpdf(1, 2)
    one, thousand = (each.log_density_gradient(np.zeros(2))[0] - prior for each in (few, many))
    assert thousand == pytest.approx(1000 * one)


def test_the_prior_alone_sums_to_the_prior_of_the_reals():
    translation = translated(MIXTURE, {"N": 3, "y": [0, 1, 4]})[2]
    target = summed(translation, counted=lambda statement: root(statement.value).name != "y")
    prior = stats.beta.logpdf(0.5, 2, 2) + np.log(0.25) + stats.gamma.logpdf(1, 2)
    assert target.log_density_gradient(np.zeros(2))[0] == pytest.approx(prior)


def test_a_sum_that_costs_too_much_is_left_to_gibbs():
    text = """
        for (j in 1:P) { used[j] ~ dbern(0.5) }
        y ~ dnorm(sum(used), 1)
        other ~ dbern(0.5); x ~ dnorm(other, 1)
    """
    for size, names in ((6, {"used", "other"}), (20, {"other"}), (60, {"other"})):
        assert summed_names(marginalise(translated(text, {"P": size, "y": 2.0, "x": 1.0})[2]).program) == names
    model, data, _ = translated(text, {"P": 20, "y": 2.0, "x": 1.0})
    fit = model.fit(data, seed=1)
    total = np.arange(21)
    assert fit.details["updates"] == {"used": "enumeration", "other": "summed out"}
    assert_mean(fit, "used[3]", softmax(stats.binom.logpmf(total, 20, 0.5) + stats.norm.logpdf(2, total)) @ total / 20)


def test_a_held_count_beside_summed_states():
    text = "n ~ dpois(2); for (i in 1:3) { z[i] ~ dbern(0.4); y[i] ~ dnorm(z[i] * n, 1) }"
    y, n = np.array([2.5, 0.1, 3.0]), np.arange(40)
    model, data, _ = translated(text, {"y": y})
    weights = stats.poisson.pmf(n, 2) * (0.6 * stats.norm.pdf(y) + 0.4 * stats.norm.pdf(y, n[:, None])).prod(axis=1)
    fit = model.fit(data, seed=1)
    assert fit.details["updates"] == {"n": "slice", "z": "summed out"}
    assert_mean(fit, "n", weights @ n / weights.sum())


@pytest.mark.parametrize("bystanders", [1, 60])
def test_every_state_of_a_sharp_change_point_is_found(bystanders):
    """Each place of the change has a narrow mode of its own."""
    text = """
        k ~ dcat(equal)
        for (i in 1:N) { y[i] ~ dnorm(a + b[1 + step(i - k - 0.5)] * (x[i] - x[k]), 2500) }
        a ~ dnorm(0, 0.01); for (j in 1:2) { b[j] ~ dnorm(0, 0.01) }
        for (j in 1:length(other)) { u[j] ~ dnorm(0, 1); other[j] ~ dnorm(u[j], 1) }
    """
    x = np.linspace(-1, 1, 24)
    y = 1 + np.where(x < 0.1, -0.4, -1.0) * (x - 0.1) + np.random.default_rng(3).normal(0, 0.02, 24)
    evidence = []
    for k in range(24):
        design = np.stack([np.ones(24), np.minimum(x - x[k], 0), np.maximum(x - x[k], 0)], 1)
        evidence.append(stats.multivariate_normal.logpdf(y, cov=100 * design @ design.T + np.eye(24) / 2500))
    model, data, _ = translated(text, {"N": 24, "x": x, "y": y, "equal": np.ones(24), "other": np.zeros(bystanders)})
    for seed in range(4):
        assert_mean(model.fit(data, seed=seed), "k", softmax(evidence) @ np.arange(1, 25))


@pytest.mark.parametrize(
    ("text", "held"),
    [
        ("y ~ dnorm(round(a) + b, 1)", {"a"}),
        ("c <- 2 * a; y ~ dnorm(step(c - 1) * b, 1); x ~ dnorm(c, 1)", {"a"}),
        ("y ~ dnorm(a + b, 1); flag <- step(a)", set()),
        ("n ~ dpois(2); y ~ dnorm(step(n - 1) * a + b, 1)", set()),
        ("u ~ dnorm(0, 1) T(a, ); y ~ dnorm(round(u) + b, 1)", {"a", "u"}),
        ("n ~ dpois(2); u ~ dunif(0, n + 1); v ~ dunif(0, u); y ~ dnorm(a + b + v, 1)", {"u", "v"}),
    ],
)
def test_reals_are_held_only_where_gradients_fail(text, held):
    program = hold(translated(f"a ~ dnorm(0, 1); b ~ dnorm(0, 1); {text}", {"y": 1.0, "x": 0.0})[2]).program
    assert {root(node.place).name for node in walk(program) if isinstance(node, Unknown) and node.held} == held


@pytest.mark.parametrize("no_pass", [(), ("hold",), ("marginalise",)])
def test_a_bound_that_reads_a_discrete_unknown(no_pass):
    model, data, _ = translated("k ~ dcat(w); u ~ dunif(0, k); y ~ dnorm(u, 4)", {"w": [1, 1, 1], "y": 1.5})
    k = np.arange(1, 4)
    weights = (stats.norm.cdf(k, 1.5, 0.5) - stats.norm.cdf(0, 1.5, 0.5)) / k
    assert_mean(model.fit(data, sampler="nuts", seed=1, no_pass=no_pass), "k", weights @ k / weights.sum())


@pytest.mark.parametrize("no_pass", [(), ("hold",)])
def test_a_rounded_real_on_against_off(no_pass):
    model, data, _ = translated("u ~ dnorm(0, 1); y ~ dnorm(round(u), 1); r <- round(u)", {"y": 1.0})
    whole = np.arange(-8, 9)
    weights = (stats.norm.cdf(whole + 0.5) - stats.norm.cdf(whole - 0.5)) * stats.norm.pdf(1, whole)
    assert_mean(model.fit(data, sampler="nuts", seed=1, no_pass=no_pass), "r", weights @ whole / weights.sum())
