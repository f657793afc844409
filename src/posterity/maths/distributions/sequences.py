"""Hidden Markov models and Gaussian dynamic linear models, whose states are summed out step by step."""

import math

from posterity.ir.kernel.arrays import Array, Stored, empty
from posterity.ir.kernel.code import INT, Value
from posterity.ir.kernel.faults import require
from posterity.ir.kernel.staging import Cell, frozen, is_finite, loop, loop_down, maximum, minimum, select, total
from posterity.maths import domains
from posterity.maths.distributions import variates
from posterity.maths.distributions.categorical import safe_index
from posterity.maths.distributions.factors import sum_of_squares
from posterity.maths.distributions.family import Distribution, Length, Parameter, Support, by_name
from posterity.maths.domains import CHECKED_FINITE, NUMBER, Elementwise, Subject
from posterity.maths.elementary import exp, log
from posterity.maths.functions.factorisations import cholesky_factor
from posterity.maths.functions.products import matmul
from posterity.maths.functions.triangular import solve_lower
from posterity.maths.special.gamma import LOG_SQRT_2PI


def _forward(log_densities: Array, transitions: Array, initial: Array) -> tuple[Stored, Value]:
    """The probability of each state at each step given the observations so far, and their log density."""
    states, steps = log_densities.shape
    predicted, filtered, result = empty((steps + 1, states)), empty((steps, states)), Cell(0.0)
    predicted[0] = initial
    for step in loop(steps):
        # Only a state that can be reached sets the scale, or the others could all underflow.
        largest = Cell(-math.inf)
        for k in loop(states):
            reachable = select(predicted[step, k] > 0, frozen(log_densities[k, step]), -math.inf)
            largest.set(maximum(reachable, largest.value))
        shift, joint = select(is_finite(largest.value), largest.value, 0.0), empty((states,))
        for k in loop(states):
            joint[k] = predicted[step, k] * exp(minimum(700.0, log_densities[k, step] - shift))
        whole = total(states, joint.at)
        result.add(shift + log(whole))
        for k in loop(states):
            filtered[step, k] = joint[k] * select(whole > 0, 1 / whole, 0.0)
        predicted[step + 1] = matmul(filtered[step], transitions)
    return filtered, result.value


def hmm_marginal(log_densities: Array, transitions: Array, initial: Array) -> Value:
    return _forward(log_densities, transitions, initial)[1]


def _filtered(log_densities: Array, transitions: Array, initial: Array) -> Stored:
    filtered, log_density = _forward(log_densities, transitions, initial)
    require(log_density > -math.inf, "the observations of a hidden Markov model must be possible")
    return filtered


def hmm_hidden_state_prob(log_densities: Array, transitions: Array, initial: Array) -> Array:
    """A column for each step."""
    (states, steps), filtered = log_densities.shape, _filtered(log_densities, transitions, initial)
    smoothed = filtered.copy()
    for step in loop_down(steps - 1):
        predicted, ratios = matmul(filtered[step], transitions), empty((states,))
        for k in loop(states):
            ratios[k] = select(smoothed[step + 1, k] > 0, smoothed[step + 1, k] / predicted[k], 0.0)
        for k in loop(states):
            smoothed[step, k] = filtered[step, k] * matmul(transitions[k], ratios)
    return smoothed.T


def _latent_draw(log_densities: Array, transitions: Array, initial: Array) -> Stored:
    (states, steps), filtered = log_densities.shape, _filtered(log_densities, transitions, initial)
    path, later = empty((steps,), INT), Cell(0)
    for step in loop_down(steps):
        weights = empty((states,))
        for k in loop(states):
            weights[k] = filtered[step, k] * select(step == steps - 1, 1.0, transitions[k, later.value])
        later.set(variates.index(states, weights.at, total(states, weights.at)))
        path[step] = later.value + 1
    return path


def _latent_log_density(path: Array, log_densities: Array, transitions: Array, initial: Array) -> Value:
    def state(step: Value) -> Value:
        return safe_index(path[maximum(step, 0)] - 1, initial.shape[0])

    def term(step: Value) -> Value:
        chance = select(step == 0, initial[state(step)], transitions[state(step - 1), state(step)])
        return log(chance) + log_densities[state(step), step]

    return total(path.shape[0], term) - hmm_marginal(log_densities, transitions, initial)


def _among_the_states(subject: Subject, path: Array, log_densities: Array, *_: Array) -> None:
    Elementwise("be one of the states", lambda k: (k >= 1) & (k <= log_densities.shape[0]), True)(subject, path)


HMM_LATENT = Distribution(
    "hmm_latent",
    Support(1, Length(2), discrete=True, axes="n", domain=domains.WHOLE, fits=_among_the_states),
    (
        Parameter("log_densities", Elementwise("be a number below infinity", lambda x: x < math.inf), "kn"),
        Parameter("transition_matrix", domains.row_stochastic, "kk"),
        Parameter("initial_probabilities", domains.simplex, "k"),
    ),
    _latent_log_density,
    draw=_latent_draw,
)


def _plus(a: Array, b: Array, sign: float = 1.0) -> Array:
    return Array(a.shape, lambda *indices: a.at(*indices) + sign * b.at(*indices))


def _kalman_log_density(
    y: Array, design: Array, transition: Array, noise: Array, innovation: Array, first_mean: Array, first_spread: Array
) -> Value:
    """Kalman's filter. Each column of y is normal about `design' state`, and the state moves by `transition`."""
    outputs, steps = y.shape
    means, spreads = empty((steps + 1, *first_mean.shape)), empty((steps + 1, *first_spread.shape))
    means[0], spreads[0], result = first_mean, first_spread, Cell(0.0)
    for step in loop(steps):
        mean = matmul(transition, means[step]).copy()
        spread = _plus(matmul(matmul(transition, spreads[step]), transition.T), innovation).copy()
        cross = matmul(design.T, spread).copy()
        root = cholesky_factor(_plus(matmul(cross, design), noise))
        gain, surprise = solve_lower(root, cross), solve_lower(root, _plus(y[:, step], matmul(mean, design), -1.0))
        result.add(-0.5 * sum_of_squares(surprise) - outputs * LOG_SQRT_2PI)
        for j in loop(outputs):
            result.add(-log(root[j, j]))
        means[step + 1] = _plus(mean, matmul(surprise, gain))
        # Averaging with the transpose keeps rounding from growing into an asymmetry.
        spreads[step + 1] = _plus(_plus(spread, spread.T).map(lambda x: 0.5 * x), matmul(gain.T, gain), -1.0)
    return result.value


def _semidefinite(subject: Subject, matrix: Array) -> Stored:
    """It is so if it becomes positive definite when its diagonal grows by a rounding error."""
    a = domains.symmetric(subject, matrix)
    nudge = domains.TOLERANCE * total(a.shape[0], lambda j: abs(frozen(a[j, j]))) + 1e-300
    root = cholesky_factor(Array(a.shape, lambda i, j: frozen(a[i, j]) + select(i == j, nudge, 0.0)))
    subject.demand_each(a.shape[:1], "be positive semidefinite", lambda j: (root[j, j] > 0, []))
    return a


def _variances(subject: Subject, vector: Array) -> Array:
    variances = domains.not_negative(subject, vector)
    return Array(variances.shape * 2, lambda i, j: select(i == j, variances[i], 0.0))


def _dynamic_linear_model(name: str, noise: Parameter) -> Distribution:
    given = (
        Parameter("design_matrix", CHECKED_FINITE, "nr"),
        Parameter("transition_matrix", CHECKED_FINITE, "nn"),
        noise,
        Parameter("state_covariance", _semidefinite, "nn"),
        Parameter("initial_mean", CHECKED_FINITE, "n"),
        Parameter("initial_covariance", _semidefinite, "nn"),
    )
    return Distribution(name, Support(axes="rt", domain=NUMBER), given, _kalman_log_density)


ENTRIES = by_name(
    HMM_LATENT,
    _dynamic_linear_model("gaussian_dlm_obs", Parameter("observation_covariance", _semidefinite, "rr")),
    _dynamic_linear_model("gaussian_dlm_obs_diagonal", Parameter("observation_variances", _variances, "r")),
)
