"""Far tails and extreme parameters, in value and gradient, against formulas in mpmath."""

from functools import partial

import mpmath as mp
import numpy as np
import pytest

from posterity.maths.distributions import DISTRIBUTIONS
from tests.maths.accuracy import exact, exact_slopes, in_lanes, slopes
from tests.maths.laws import log_term

beta_cdf = partial(mp.betainc, x1=0, regularized=True)


def student(y, df, location, scale):
    kernel = (1 + ((y - location) / scale) ** 2 / df) ** (-(df + 1) / 2)
    return kernel / (mp.beta(df / 2, 0.5) * mp.sqrt(df) * scale)


def neg_binomial(y, mean, size):
    return mp.rf(size, y) / mp.factorial(y) * (mean / (mean + size)) ** y * (size / (mean + size)) ** size


def binomial(y, trials, p, q):
    return mp.binomial(trials, y) * p**y * q ** (trials - y)


def expit(x):
    return 1 / (1 + mp.exp(-x))


def delayed(y, mean, sd, rate):
    return mp.exp(rate * (mean - y + rate * sd * sd / 2)) * mp.ncdf((y - mean) / sd - rate * sd)


def skew_cdf(y, location, scale, shape):
    """Craig's form of Owen's integral, whose integrand is positive."""
    h = (y - location) / scale
    width = 1 / (h * h * shape)
    rest = mp.quad(
        lambda t: mp.exp(-h * h * t * (shape + t / 2)) / (1 + (shape + t) ** 2), [0, width, 9 * width, 99 * width]
    )
    return rest * mp.exp(-h * h * (1 + shape * shape) / 2) / mp.pi


# The row and kind, the probability itself, and points that hold a value and then the arguments.
CASES = [
    ("normal", "log_cdf", mp.ncdf, [(-1e5, 1, 2), (-45, 1, 1), (12, 0.5, 1)]),
    ("normal", "log_ccdf", lambda y, m, s: mp.ncdf(m, y, s), [(1e5, 1, 2), (-12, 0.5, 1)]),
    ("student_t", "log_density", student, [(3, 1e13, 0.5, 2), (1e100, 0.5, 0, 1), (2, 1e-9, 1, 1)]),
    (
        "student_t",
        "log_ccdf",
        lambda y, df, m, s: beta_cdf(df / 2, 0.5, x2=df / (df + ((y - m) / s) ** 2)) / 2,
        [(1e200, 3, 0, 1), (60, 900, 1, 1), (3, 1e5, 1, 1), (1e-12, 3, 0, 1)],
    ),
    ("cauchy", "log_cdf", lambda y, m, s: mp.atan2(s, m - y) / mp.pi, [(-1e100, 1, 2), (1e20, 1, 2)]),
    ("logistic", "log_ccdf", lambda y, m, s: expit((m - y) / s), [(5000, 1, 2), (-80, 1, 2)]),
    ("gumbel", "log_ccdf", lambda y, m, s: -mp.expm1(-mp.exp((m - y) / s)), [(5000, 1, 2), (-6, 1, 2)]),
    ("exponential", "log_cdf", lambda y, rate: -mp.expm1(-y * rate), [(1e-100, 2), (20, 2)]),
    ("weibull", "log_cdf", lambda y, a, s: -mp.expm1(-((y / s) ** a)), [(1e-100, 30, 2), (12, 2, 2)]),
    (
        "gamma",
        "log_ccdf",
        lambda y, a, b: mp.gammainc(a, b * y, regularized=True),
        [(1e12, 3, 2), (0.5, 1e-15, 1), (5, 0.001, 0.001)],
    ),
    ("poisson", "log_cdf", lambda y, rate: mp.gammainc(y + 1, rate, regularized=True), [(3, 5000), (99000, 1e5)]),
    ("poisson", "log_ccdf", lambda y, rate: mp.gammainc(y + 1, 0, rate, regularized=True), [(0, 1e-30), (5000, 3)]),
    ("bernoulli", "log_density", lambda y, p: p**y * (1 - p) ** (1 - y), [(0, 1e-30), (0, 3e-15), (1, 1e-300)]),
    ("bernoulli_logit", "log_density", lambda y, x: expit((2 * y - 1) * x), [(0, 5000), (1, 60), (0, -60)]),
    (
        "binomial_logit",
        "log_density",
        lambda y, n, x: binomial(y, n, expit(x), expit(-x)),
        [(3, 9, 5000), (9, 9, 60), (3, 1e12, -27)],
    ),
    ("binomial", "log_ccdf", lambda y, n, p: beta_cdf(y + 1, n - y, x2=p), [(900, 1000, 0.01), (2, 1e9, 1e-9)]),
    ("neg_binomial_2", "log_density", neg_binomial, [(7, 3, 1e14), (0, 3, 1e14), (7, 3, 1e-12), (4, 1e12, 2)]),
    (
        "neg_binomial_2_log",
        "log_density",
        lambda y, x, size: neg_binomial(y, mp.exp(x), size),
        [(7, 900, 2), (7, -900, 2)],
    ),
    ("neg_binomial_2", "log_ccdf", lambda y, m, size: 1 - beta_cdf(size, y + 1, x2=size / (size + m)), [(0, 3, 1e-18)]),
    (
        "beta_binomial",
        "log_density",
        lambda y, n, a, b: mp.binomial(n, y) * mp.beta(a + y, b + n - y) / mp.beta(a, b),
        [(4, 9, 1e12, 3e12), (4, 9, 1e-12, 1e-11)],
    ),
    ("exp_mod_normal", "log_density", lambda *x: x[3] * delayed(*x), [(1, 0, 2, 1e4), (-900, 0, 2, 1), (1e6, 0, 2, 1)]),
    ("skew_normal", "log_cdf", skew_cdf, [(-30, 0, 1, 5)]),
    (
        "von_mises",
        "log_density",
        lambda y, m, k: mp.exp(k * mp.cos(y - m)) / (2 * mp.pi * mp.besseli(0, k)),
        [(1e-6, 0, 1e12), (2, 0, 1e-9)],
    ),
]


@pytest.mark.parametrize(("name", "kind", "probability", "points"), CASES, ids=[" ".join(case[:2]) for case in CASES])
def test_value_and_gradient(name, kind, probability, points):
    def reference(*point):
        return mp.log(probability(*point))

    row, function = DISTRIBUTIONS[name], log_term(name, kind)
    expected = exact(reference, points, 60)
    np.testing.assert_allclose(in_lanes(function, points), expected, rtol=1e-11)
    real = np.array([not row.discrete, *(not parameter.integer for parameter in row.parameters)])
    found, wanted = slopes(function, points), exact_slopes(reference, points, 70)
    # A sampler works on the logarithm of a large parameter, so it is there that a slope of all but zero must be right.
    rounding = 1e-14 * abs(expected[:, None]) / np.maximum(1, np.abs(points))
    assert np.all((abs(found - wanted) <= 1e-8 * abs(wanted) + rounding)[:, real]), (found, wanted)
