"""Every row that has no distribution function: its density, gradient, batches and draws."""

import numpy as np
import pytest
from scipy import integrate

from posterity.ir.kernel.arrays import Array, empty
from posterity.ir.kernel.staging import loop
from posterity.maths.distributions import DISTRIBUTIONS
from posterity.maths.functions import FUNCTIONS
from tests.kernels import compiled, differentiated, gradient, run
from tests.maths import oracles
from tests.maths.laws import log_term, one_draw
from tests.maths.oracles import OTHER

ROWS = [name for name, row in DISTRIBUTIONS.items() if not row.log_tails]
DRAWS = 4000


def case(name):
    oracle, *operands = OTHER[name]
    return oracle, [np.array(operand)[()] for operand in operands]


def way_to_move(operand, rng):
    """A direction that keeps what is special about an operand: symmetry, a triangle, a diagonal of ones, or sums."""
    direction = rng.uniform(-1, 1, operand.shape) * (operand != 0)
    if operand.ndim == 2:
        direction *= operand != 1
    if operand.ndim == 2 and np.array_equal(operand, operand.T):
        return direction + direction.T
    if operand.ndim and np.allclose(operand.sum(-1), 1):
        return direction - direction.mean(-1, keepdims=True)
    return direction


def assert_slopes(function, oracle, operands, tolerance=1e-9):
    value, slopes = gradient(function, *operands)
    assert value == pytest.approx(oracle(*operands), rel=tolerance)
    rng, reals = np.random.default_rng(1), [n for n, operand in enumerate(operands) if operand.dtype == float]
    for position, slope in zip(reals, slopes, strict=True):
        step = 1e-5 * way_to_move(operands[position], rng)
        moved = ([x + sign * step if n == position else x for n, x in enumerate(operands)] for sign in (1, -1))
        above, below = (oracle(*each) for each in moved)
        assert np.sum(slope * step) == pytest.approx((above - below) / 2, rel=1e-6, abs=1e-12), position


@pytest.mark.parametrize("name", ROWS)
def test_density_and_gradient(name):
    assert_slopes(log_term(name), *case(name))


@pytest.mark.parametrize("name", ROWS)
def test_a_batch_is_the_sum_of_its_members(name):
    oracle, operands = case(name)
    function, expected = log_term(name, strict=True), 3 * oracle(*operands)
    values, *every = (np.stack([operand] * 3) for operand in operands)
    shared, slopes = gradient(function, values, *operands[1:])
    apart, slopes_apart = gradient(function, values, *every)
    assert (shared, apart) == pytest.approx((expected, expected), rel=1e-9)
    np.testing.assert_allclose(slopes[-1], slopes_apart[-1].sum(0), rtol=1e-9, atol=1e-12)


def sample_of(name, shape, arguments):
    def function(*operands):
        draws = empty((DRAWS, *shape), "int" if DISTRIBUTIONS[name].discrete else "real")
        for i in loop(DRAWS):
            draws[i] = one_draw(name)(*operands)
        return draws

    return run(function, *arguments, generator=np.random.default_rng(2))


def log_densities(name):
    def function(draws, *arguments):
        return Array((DRAWS,), lambda i: log_term(name, strict=True)(draws[i], *arguments))

    return compiled(function)


@pytest.mark.parametrize("name", [name for name in ROWS if DISTRIBUTIONS[name].draw])
def test_draws_follow_the_density(name):
    """Under the draws' true distribution, and under no near neighbour, the score has a mean of zero."""
    _, (value, *arguments) = case(name)
    draws, densities, rng = sample_of(name, value.shape, arguments), log_densities(name), np.random.default_rng(3)
    centre = densities(draws, *arguments)
    for position in [n for n, argument in enumerate(arguments) if argument.dtype == float] * 3:
        step = 1e-6 * way_to_move(arguments[position], rng)
        score = densities(draws, *(x + step if n == position else x for n, x in enumerate(arguments))) - centre
        assert abs(score.mean()) < 4.5 * score.std() / np.sqrt(DRAWS)


def test_a_pinned_share_is_zero():
    concentrations = np.array([2.0, 0.0, 0.5])
    assert np.all(sample_of("dirichlet_pinned", (3,), [concentrations])[:, 1] == 0)
    density, y = compiled(log_term("dirichlet_pinned", "log_weight")), np.array([0.3, 0, 0.7])
    assert density(y, concentrations) == pytest.approx(OTHER["dirichlet_pinned"][0](y, concentrations))
    assert density(oracles.SIMPLEX, concentrations) == -np.inf


def test_tiny_concentrations_still_give_a_simplex():
    draws = sample_of("dirichlet", (3,), [np.full(3, 1e-5)])
    np.testing.assert_allclose(draws.sum(1), 1)
    assert draws.min() > 0


def test_a_large_covariance():
    rng = np.random.default_rng(4)
    points = rng.normal(size=(60, 80))
    operands = [points[:, 0].copy(), points[:, 1].copy(), (points @ points.T + (points @ points.T).T) / 2]
    assert_slopes(log_term("multi_normal"), OTHER["multi_normal"][0], operands)


def test_hidden_markov_functions():
    model = [oracles.OMEGAS, oracles.MOVES, oracles.START]
    assert_slopes(FUNCTIONS["hmm_marginal"], lambda *m: np.log(oracles.path_weights(*m).sum()), model)
    joint = oracles.path_weights(*model) / oracles.path_weights(*model).sum()
    expected = np.transpose([joint.sum((1, 2)), joint.sum((0, 2)), joint.sum((0, 1))])
    np.testing.assert_allclose(run(FUNCTIONS["hmm_hidden_state_prob"], *model), expected)


def test_a_state_that_cannot_be_reached_does_not_hide_the_others():
    log_densities = np.array([[-2000.0, -3000.0], [0.0, 0.0]])
    assert run(FUNCTIONS["hmm_marginal"], log_densities, np.eye(2), [1.0, 0.0]) == -5000


@pytest.mark.parametrize(
    ("name", "trials"),
    [
        ("wiener", [(0.3, 1.6, 0.2, 0.4, -0.7), (2.5, 1.6, 0.2, 0.7, 0.0), (1.2, 2.0, 0.2, 0.5, 9.0)]),
        ("wiener_full", [(0.9, 1.6, 0.2, 0.4, -0.7, 0.5, 0.3, 0.25), (0.5, 1.6, 0.2, 0.4, 1.0, 0.0, 0.0, 0.6)]),
    ],
)
def test_wiener_tails_are_integrals_of_the_density(name, trials):
    density = compiled(log_term(name))
    below, above = (differentiated(FUNCTIONS[f"wiener_{end}_unnorm"]) for end in ("lcdf", "lccdf"))
    for y, *arguments in trials:
        for tail, start, end, sign in ((below, arguments[1], y, 1), (above, y, y + 40, -1)):
            mass = integrate.quad(lambda t, a=arguments: np.exp(density(t, *a)), start, end, epsabs=0, epsrel=1e-9)[0]
            value, slopes = tail(y, *arguments)
            assert np.exp(value) == pytest.approx(mass, rel=1e-6, abs=0)
            assert slopes[0] == pytest.approx(sign * np.exp(density(y, *arguments)) / mass, rel=1e-5, abs=1e-12)
