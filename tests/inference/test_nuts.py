"""NUTS and its parts against known distributions."""

import numpy as np
import pytest
from scipy import special, stats

from posterity.errors import ModelError
from posterity.inference.nuts import Nuts
from posterity.inference.run import sample
from posterity.inference.settings import Settings
from tests.inference.targets import assert_mean, kinds, message, stan_target

NORMAL = "data { int D; matrix[D, D] P; } parameters { vector[D] x; } model { target += -0.5 * quad_form(P, x); }"
SKEWED = "parameters { vector[3] x; } model { target += sum([0.4, 1, 5]' .* x - exp(x)); }"
GLIDES = {"tree_period": 10**9, "glide_time": 2.5, "glide_jitter": 0.4}


def normal_target(covariance):
    return stan_target(NORMAL, D=len(covariance), P=np.linalg.inv(covariance))


def forced(**fields):
    """A sampler whose tuning is overruled after warm-up."""

    class Forced(Nuts):
        def warm_up(self, each_chain):
            super().warm_up(each_chain)
            for name, value in fields.items():
                self.chains.records[name] = value

        def mend(self, positions, statistics, each_chain):
            return False

    return Forced


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"tree_period": 1},
        GLIDES,
        {"tree_period": 1, "step_size": 1.5, "tolerance": 0.3},  # Most steps are divided.
        {**GLIDES, "step_size": 1.5, "tolerance": 0.3},
        {**GLIDES, "tree_period": 2, "step_size": 0.9, "stiffness": 2.0, "tolerance": 1000},  # Energy errors are large.
        {"tree_period": 1, "step_size": 0.2, "max_depth": 2},
    ],
    ids=str,
)
def test_every_transition_keeps_a_skewed_density(fields):
    x = sample(stan_target(SKEWED), Settings(seed=1, draws=30_000), forced(**fields)).draws["x"]
    for k, shape in enumerate([0.4, 1, 5]):
        assert_mean(x[:, :, k], special.digamma(shape))
        assert_mean((x[:, :, k] - special.digamma(shape)) ** 2, special.polygamma(1, shape))
        for probability in (0.02, 0.98):
            assert_mean(np.exp(x[:, :, k]) < stats.gamma.ppf(probability, shape), probability)


def test_momenta_are_normal():
    """One step through a right angle turns the momentum into the position, with no energy error."""

    class Turning(Nuts):
        def warm_up(self, each_chain):
            super().warm_up(each_chain)
            self.chains.use_own_scales(np.ones(1))
            self.chains.records["step_size"], self.chains.records["stiffness"] = 1.45, 1

    result = sample(normal_target(np.eye(1)), Settings(seed=1, draws=100_000), Turning)
    assert result.draws.statistics["acceptance_rate"].min() > 1 - 1e-6
    for edge in (-3.8, -2, -0.1, 0.7, 3.7):
        assert_mean(result.draws["x[1]"] < edge, stats.norm.cdf(edge))


@pytest.mark.parametrize("metric", ["auto", "dense"])
def test_a_badly_scaled_correlated_normal_costs_few_gradients(metric):
    generator = np.random.default_rng(0)
    factor = np.exp(3 * generator.normal(size=(12, 1))) * generator.normal(size=(12, 12))
    result = sample(normal_target(factor @ factor.T), Settings(seed=1, metric=metric))
    assert result.tuning["metric"] == "dense"
    assert result.gradients < 5 * result.summary.ess_bulk.min()
    assert not result.warnings
    for whitened in np.moveaxis(result.draws["x"] @ np.linalg.inv(factor).T, 2, 0):
        assert_mean(whitened, 0)
        assert_mean(whitened**2, 1)


def test_one_narrow_direction_among_many_gets_a_low_rank_metric():
    target = stan_target("parameters { vector[150] x; } model { x ~ std_normal(); sum(x) ~ normal(0, 0.2); }")
    result, diagonal = (sample(target, Settings(seed=1, metric=metric)) for metric in ("auto", "diagonal"))
    assert result.tuning["metric"].startswith("rank")
    assert diagonal.tuning["metric"] == "diagonal"
    assert result.gradients < diagonal.gradients / 3
    assert_mean(result.draws["x"].sum(axis=2) ** 2, 1 / (1 / 150 + 25))
    assert_mean(result.draws["x[1]"] ** 2, 1 - 1 / 150.04)


@pytest.mark.parametrize(("centre", "spread"), [(1e9, 1), (-1e12, 1e3), (5e-9, 1e-9)])
def test_data_in_any_units(centre, spread):
    y = centre + spread * np.random.default_rng(0).normal(size=20)
    text = """data { vector[20] y; } parameters { real mu; real<lower=0> sigma; }
    model { target += -log(sigma); y ~ normal(mu, sigma); }"""
    for seed in range(3):
        result = sample(stan_target(text, y=y), Settings(seed=seed))
        assert not result.warnings
        assert_mean((result.draws["mu"] - centre) / spread, (y - centre).mean() / spread)
        assert_mean(result.draws["sigma"] ** -2, 1 / np.var(y - centre, ddof=1))


def test_a_large_covariate_inside_exp():
    text = """parameters { real a; real b; }
    model { {15, 21, 33, 41, 60} ~ poisson_log(a + b * [0, 10, 100, 333, 1000]'); }"""
    results = [sample(stan_target(text), Settings(seed=seed)) for seed in range(6)]
    assert not any(result.warnings for result in results)
    assert np.ptp([result.summary["b"]["mean"] for result in results]) < 0.2 * results[0].summary["b"]["sd"]


def test_a_start_is_found_far_from_zero():
    target = stan_target("parameters { real top; } model { 2e6 ~ uniform(0, top); top ~ exponential(1e-6); }")
    assert sample(target, Settings(seed=1, draws=100)).draws["top"].min() > 2e6


def test_with_no_start_the_statement_is_named():
    target = stan_target("parameters { real a; }\nmodel { 1 ~ normal(0, -1 - square(a)); }")
    with pytest.raises(ModelError, match="no starting point was found") as caught:
        sample(target, Settings(seed=1))
    assert caught.value.span.line == 2


def test_a_fault_while_drawing_ends_the_run_the_same_way_on_any_cores():
    target = stan_target('parameters { real a; } model { a ~ std_normal(); if (a > 3.3) fatal_error("a is ", a); }')
    faults = []
    for cores in (1, 2):
        with pytest.raises(ModelError, match=r"a is [3-9]") as caught:
            sample(target, Settings(seed=1, cores=cores, draws=50_000))
        faults.append(str(caught.value))
    assert faults[0] == faults[1]


def test_an_undeclared_bound_gives_right_draws_and_names_the_statement():
    target = stan_target("parameters { real s; real m; }\nmodel { s ~ exponential(1); m ~ uniform(-500, 500); }")
    result = sample(target, Settings(seed=1))
    assert kinds(result) == {"rejections"}
    assert ":2:" in message(result, "rejections")
    assert_mean(result.draws["s"], 1)
    assert_mean(result.draws["m"] ** 2, 500**2 / 3)
