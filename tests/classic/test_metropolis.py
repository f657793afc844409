"""Metropolis and Metropolis-Hastings, on models and on plain densities."""

import math

import numpy as np
import pytest
from scipy import stats

import posterity


def error_in_mean(fit, label, mean):
    """In Monte Carlo errors."""
    figures = fit.summary()[label]
    return abs(figures["mean"] - mean) / figures["mcse_mean"]


def gamma_3(x):
    return 2 * math.log(x) - x


def rescale(x, generator):
    return x * math.exp(generator.normal())


def test_an_asymmetric_proposal_needs_its_hastings_term():
    def log_proposal(new, old):
        return -math.log(new) - 0.5 * math.log(new / old) ** 2

    right = posterity.sample(gamma_3, 1.0, proposal=rescale, proposal_log_density=log_proposal, seed=1)
    dropped = posterity.sample(gamma_3, 1.0, proposal=rescale, seed=1)
    assert error_in_mean(right, "x", 3) < 4.5 < error_in_mean(dropped, "x", 3)
    assert error_in_mean(dropped, "x", 2) < 4.5  # Without the term, the chain is on a gamma of shape 2.


def test_the_built_in_leaps_keep_a_skewed_density():
    fit = posterity.sample(lambda x: 3 * x - math.exp(x), 0, seed=1, thin=5, draws=2000)
    assert fit.details["tuning"]["leap_share"] > 0.5
    assert stats.kstest(np.exp(fit["x"]).ravel(), stats.gamma(3).cdf).pvalue > 1e-4


def test_discrete_states():
    weights = np.array([1.0, 2, 3, 4])

    def lopsided(k, generator):
        return (k + (1 if generator.random() < 0.8 else -1)) % 4

    def log_proposal(new, old):
        return math.log(0.8 if new == (old + 1) % 4 else 0.2)

    for options in ({"proposal": lopsided, "proposal_log_density": log_proposal}, {"discrete": True, "bounds": (0, 3)}):
        fit = posterity.sample(lambda k: math.log(weights[k]), 0, seed=1, **options)
        assert fit["x"].dtype.kind == "i" and error_in_mean(fit, "x", 2) < 4.5


def test_a_start_of_whole_numbers_is_no_sign_of_a_discrete_state():
    def nudge(x, generator):
        x[generator.integers(2)] += generator.normal()
        return x

    fit = posterity.sample(lambda x: -0.5 * ((x - 0.3) ** 2).sum(), [0, 0], proposal=nudge, seed=1)
    assert error_in_mean(fit, "x[2]", 0.3) < 4.5 and (fit["x"] % 1).any()


def test_dictionaries_names_and_bounds():
    def log_density(state):
        return gamma_3(state["rate"]) + 4 * np.log(state["p"]).sum() - state["n"] ** 2

    bounds = {"rate": (0, None), "p": (0, 1)}
    fit = posterity.sample(log_density, {"n": 0, "rate": 1, "p": [0.5, 0.5]}, bounds=bounds, discrete=["n"], seed=1)
    assert max(error_in_mean(fit, *pair) for pair in [("rate", 3), ("p[2]", 5 / 6), ("n", 0)]) < 4.5
    fit = posterity.sample(lambda x: gamma_3(-x[0]) - x[1] ** 2, [-1, 0], names="a,b", bounds={"a": (None, 0)}, seed=1)
    assert error_in_mean(fit, "a", -3) < 4.5 and fit["b"].ndim == 2


def test_scales_and_correlations_are_learnt():
    factor = np.random.default_rng(1).normal(size=(6, 6)) * np.logspace(-4, 4, 6)
    covariance = factor.T @ factor
    precision = np.linalg.inv(covariance)
    fit = posterity.sample(lambda x: -0.5 * x @ precision @ x, np.ones(6), seed=1)
    assert not fit.warnings and fit.draws.length < 5000
    assert fit.figures.sd == pytest.approx(np.sqrt(covariance.diagonal()), rel=0.1)


@pytest.mark.parametrize("dimension", [1, 2, 6])
def test_a_distant_mode_is_sampled_by_default_and_otherwise_warned_of(dimension):
    def log_density(x):
        near, far = -0.5 * x @ x, -0.5 * ((x - 30) ** 2).sum() / 4 - dimension * math.log(2)
        return np.logaddexp(math.log(0.3) + near, math.log(0.7) + far)

    fit = posterity.sample(log_density, np.zeros(dimension), seed=1)
    assert error_in_mean(fit, "x[1]", 21) < 4.5 and not fit.warnings
    stuck = posterity.sample(log_density, np.zeros(dimension), width=1, seed=1)
    assert "70% of the mass" in stuck.warnings[0].message


def test_mirrored_modes_are_both_sampled():
    def log_density(x):
        return np.logaddexp(*(-0.5 * ((x - centre) ** 2).sum() for centre in ([8, -8], [-8, 8])))

    assert error_in_mean(posterity.sample(log_density, [8, -8], seed=1), "x[1]", 0) < 4.5


def test_the_first_proposals_are_kept(fit_coin):
    for options in ({"width": 0.6}, {"sampler": "metropolis"}, {"proposal": lambda _, rng: {"theta": rng.random()}}):
        groups = fit_coin(**options).groups
        here, there = (groups[name]["theta"][0] for name in ("walk_positions", "walk_proposals"))
        assert np.array_equal(here[1:], np.where(groups["walk_sample_stats"]["accepted"][0], there, here)[:-1])


def test_a_gradient_gives_nuts_and_a_wrong_one_a_warning():
    fit = posterity.sample(lambda x: (gamma_3(x), 2 / x - 1), 1, gradient=True, bounds=(0, 40), seed=1)
    assert fit.sampler == "nuts" and error_in_mean(fit, "x", 3) < 4.5
    with pytest.warns(UserWarning) as caught:
        posterity.sample(lambda x: -x * x, 1, gradient=lambda x: -x, seed=1, draws=100)
    assert "gradient" in [warning.message.kind for warning in caught]


class Mine(Exception):
    pass


def fails_far_out(x):
    if x > 2:
        raise Mine("too far")
    return -0.5 * x * x


def test_an_exception_comes_back_as_itself():
    for options in ({}, {"gradient": lambda x: -x}, {"proposal": lambda x, generator: x + generator.normal()}):
        with pytest.raises(Mine, match="too far"):
            posterity.sample(fails_far_out, 0.0, seed=1, **options)


def test_a_numba_function_gives_the_same_draws():
    from numba import njit

    @njit
    def log_density(x):
        return 2 * np.log(x[0]) - x[0] - 0.5 * x[1] ** 2

    fit = posterity.sample(log_density, [1, 0], bounds=[(0, None), (None, None)], seed=1)
    plain = posterity.sample(log_density.py_func, [1, 0], bounds=[(0, None), (None, None)], seed=1)
    assert np.allclose(fit["x"], plain["x"]) and error_in_mean(fit, "x[1]", 3) < 4.5
    with pytest.raises(Mine):
        posterity.sample(njit(fails_far_out), 0.0, seed=1)


@pytest.mark.parametrize(
    ("function", "start", "options", "words"),
    [
        (lambda x: -math.inf, 0, {}, "start where"),
        (lambda x: -x * x, [0, 1], {}, "np.sum"),
        (lambda x: None, 0, {}, "one real number"),
        (gamma_3, 0, {"bounds": (0, None)}, "strictly between"),
        (gamma_3, 1, {"bounds": (2, 1)}, "lower bound"),
        (gamma_3, "one", {}, "the start must"),
        (gamma_3, 1, {"width": -1}, "positive"),
        (gamma_3, 1.0, {"proposal": lambda x: [x, x]}, "must give a number"),
        (gamma_3, 1, {"sampler": "nuts"}, "gradient"),
        (gamma_3, 1, {"sampler": "gibbs"}, "needs a model"),
    ],
)
def test_bad_input(function, start, options, words):
    with pytest.raises(posterity.Error, match=words):
        posterity.sample(function, start, **options)


def test_a_density_with_no_integral_is_warned_of():
    assert "improper" in [warning.kind for warning in posterity.sample(lambda x: 0.0, 0, seed=1, draws=200).warnings]


@pytest.mark.parametrize("width", [0.3, 2.4, 20])
def test_the_acceptance_rate_is_the_theoretical_one(width):
    fit = posterity.stan("parameters { real x; } model { x ~ normal(0, 1); }").fit(width=width, seed=1, draws=20_000)
    assert fit.details["acceptance_rate"] == pytest.approx(2 / math.pi * math.atan(2 / width), abs=0.01)
    assert ("acceptance" in [warning.kind for warning in fit.warnings]) == (width != 2.4)


def test_the_burn_in_is_kept_and_measured():
    model = posterity.stan("parameters { real<lower=-200> x; } model { x ~ normal(0, 1); }")
    fit = model.fit(width=1, inits={"x": -100}, warmup=600, keep_warmup=True, seed=1)
    trace = fit.groups["warmup_posterior"]["x"]
    assert trace.shape == (4, 600) and (abs(trace[:, 0] + 100) < 5).all()
    # Far out, a step is taken just when it leads inwards, which gains 0.4 widths on average.
    assert 220 < fit.details["burn_in_needed"] < 330 and not fit.warnings
    short = model.fit(width=1, inits={"x": -100}, warmup=100, seed=1, draws=1000)
    assert "burn_in" in [warning.kind for warning in short.warnings]


def test_a_models_own_proposal(fit_coin):
    fit = fit_coin(proposal=lambda state, generator: {"theta": state["theta"] + generator.uniform(-0.4, 0.4)})
    assert error_in_mean(fit, "theta", 5 / 12) < 4.5


def test_draws_depend_on_the_seed_alone(fit_coin, tmp_path):
    whole = fit_coin(sampler="metropolis", draws=600, cores=2)
    fit_coin(sampler="metropolis", draws=300, cores=1, out=tmp_path / "fit.nc")
    resumed = fit_coin(sampler="metropolis", draws=600, out=tmp_path / "fit.nc", resume=True)
    assert np.array_equal(whole["theta"], resumed["theta"])


def test_a_walk_that_cannot_move_or_cannot_stop_is_warned_of():
    with pytest.warns(UserWarning, match="never moved"):
        posterity.sample(lambda count: -count if count % 1 == 0 else -np.inf, 1, draws=100, seed=1)
    with pytest.warns(UserWarning, match="no finite integral"):
        posterity.sample(lambda x: -np.log(x), 1, bounds=(0, None), draws=500, seed=1)


def test_starts_bounds_and_proposals_in_their_usual_forms():
    fit = posterity.sample(
        lambda x: 0.0, [1, 2, 3], bounds=([0, 1, 2], [2, 3, 4]), inits=[[1, 2, 3], [1.5, 1.5, 2.5]], chains=2, seed=1
    )
    assert fit["x"].mean(axis=(0, 1)) == pytest.approx([1, 2, 3], abs=0.15)
    noise = np.random.default_rng(1)
    fit = posterity.sample(lambda x: -x * x / 2, 0.0, proposal=lambda x, width=2: x + width * noise.normal(), seed=1)
    assert fit["x"].std() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("name", ["log sigma", "theta[1]"])
def test_a_name_that_could_not_be_looked_up_is_refused_before_sampling(name):
    with pytest.raises(posterity.Error, match="cannot name a variable"):
        posterity.sample(lambda x: pytest.fail("sampled"), [0.0, 0.0], names=[name, "k"])
