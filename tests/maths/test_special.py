"""Special functions and their derivatives against mpmath, out to extreme arguments."""

from itertools import product
from math import inf, nan

import mpmath as mp
import numpy as np
import pytest

from posterity.ir.kernel.builder import Builder
from posterity.maths.special import bessel, gamma, incomplete, logistic, normal, owen, trigonometry
from tests.maths.accuracy import columns_of, exact, exact_slopes, in_lanes, one_by_one, slopes

LINE = [-700, -38, -9.5, -2.1, -0.6, -1e-9, 0, 1e-9, 0.3, 0.51, 1, 4.2, 26, 38, 700]
SIZES = [1e-100, 1e-9, 0.02, 0.49, 0.5, 0.99, 1.2, 1.5, 2.01, 2.5, 3.7, 9.49, 9.99, 10, 10.5, 87, 1e7, 1e15]
SHAPES = [1e-9, 0.3, 1, 9.5, 40, 1e6, 1e14]
FRACTIONS = [1e-300, 1e-12, 0.01, 0.26, 0.4999999, 0.6, 0.97, 1 - 1e-12]
GAMMA_POINTS = [
    *product([1e-12, 2e-5, 0.5, 1, 3, 25.5], [1e-30, 0.2, 0.9, 2.5, 30, 900, 1e10]),
    (400, 390), (400, 430), (400, 3), (1e4, 1.02e4), (1e4, 9e3),
]  # fmt: skip
BETA_POINTS = [
    *product([1e-12, 0.5, 3, 40.5], [1e-9, 1, 2.5, 70], [1e-40, 0.03, 0.45, 0.999]),
    (900, 700, 0.55), (900, 700, 0.9), (2, 1e9, 1e-9), (0.5, 1e9, 4e-9),
]  # fmt: skip


def log_of(near_one, complement):
    return mp.log1p(-complement) if complement < 0.5 else mp.log(near_one)


def gamma_tails(a, x):
    return mp.gammainc(a, 0, x, regularized=True), mp.gammainc(a, x, mp.inf, regularized=True)


def log_inc_beta(a, b, x):
    lower = mp.betainc(a, b, 0, x, regularized=True)
    return mp.log(lower) if lower < 1 - 1e-15 else mp.log1p(-mp.betainc(b, a, 0, 1 - x, regularized=True))


def log_normal_cdf(z):
    return log_of(mp.ncdf(z), mp.ncdf(-z))


def normal_log_quantile(log_p):
    if log_p > -mp.log(2):
        return -normal_log_quantile(mp.log(-mp.expm1(log_p)))
    z = -mp.sqrt(-2 * log_p)
    for _ in range(12):
        z -= (mp.log(mp.ncdf(z)) - log_p) * mp.ncdf(z) / mp.npdf(z)
    return z


def owens_t(h, a):
    integral = mp.quad(
        lambda x: mp.exp(-h * h * x * x / 2) / (1 + x * x), [0, a / 20, a / 4, a], method="gauss-legendre"
    )
    return integral * mp.exp(-h * h / 2) / (2 * mp.pi)


def log_rising(x, n):
    return mp.loggamma(x + n) - mp.loggamma(x)


# The function, its reference, the points, the relative error allowed, and the absolute error allowed about a root.
CASES = {
    "log1p_exp": (logistic.log1p_exp, lambda x: mp.log1p(mp.exp(x)), LINE, 1e-15, 0),
    "log_inv_logit": (logistic.log_inv_logit, lambda x: -mp.log1p(mp.exp(-x)), LINE, 1e-15, 0),
    "inv_logit": (logistic.inv_logit, lambda x: 1 / (1 + mp.exp(-x)), LINE[:-1], 1e-15, 0),
    "logit": (logistic.logit, lambda p: mp.log(p / (1 - p)), FRACTIONS[:-1], 1e-15, 0),
    "log1m_exp": (logistic.log1m_exp, lambda x: mp.log1p(-mp.exp(x)), LINE[:6], 1e-15, 0),
    "log_sum_exp": (
        logistic.log_sum_exp, lambda a, b: mp.log(mp.exp(a) + mp.exp(b)), [(1, 1), (-900, -903), (2, 30)], 1e-15, 0
    ),
    "log_diff_exp": (
        logistic.log_diff_exp, lambda a, b: mp.log(mp.exp(a) - mp.exp(b)), [(1, 0.999), (-900, -930)], 1e-15, 0
    ),
    "tanh": (trigonometry.tanh, mp.tanh, LINE[1:-1], 1e-15, 0),
    "lgamma": (gamma.lgamma, lambda x: mp.log(abs(mp.gamma(x))), [*SIZES, -0.5, -3.2, -170.7], 2e-15, 0),
    "digamma": (gamma.digamma, mp.digamma, [*SIZES, -0.4, -3.2], 2e-15, 2e-15),
    "trigamma": (gamma.trigamma, lambda x: mp.psi(1, x), [*SIZES, -0.4, -3.2], 2e-15, 0),
    "rising": (gamma.log_rising_factorial, log_rising, [*product(SHAPES, [0.5, 7, 1e9]), (30, -4.5)], 1e-14, 1e-15),
    "rising_by_count": (gamma.log_rising_by_count, log_rising, [*product(SHAPES, [1, 7, 1e9])], 1e-14, 1e-14),
    "lbeta": (gamma.lbeta, lambda a, b: mp.loggamma(a) - log_rising(b, a), [*product(SHAPES, SHAPES)], 5e-14, 1e-15),
    "lchoose": (
        gamma.lchoose, lambda n, k: mp.log(mp.binomial(n, k)), [(5, 2), (5, 0), (1e12, 3), (60, 59), (7.5, 8)], 1e-14, 0
    ),
    "erf": (normal.erf, mp.erf, LINE[2:-3], 1e-15, 0),
    "erfc": (normal.erfc, mp.erfc, LINE[2:-2], 2e-15, 0),
    "erfcx": (normal.erfcx, lambda x: mp.erfc(x) * mp.exp(x * x), [*LINE[2:], 1e9], 2e-15, 0),
    "normal_cdf": (normal.normal_cdf, mp.ncdf, [-37, *LINE[2:-3]], 2e-15, 0),
    "log_normal_cdf": (normal.log_normal_cdf, log_normal_cdf, [-1e9, *LINE[:-2]], 1e-13, 0),
    "normal_quantile": (normal.normal_quantile, lambda p: normal_log_quantile(mp.log(p)), FRACTIONS[:-1], 2e-15, 0),
    "normal_log_quantile": (normal.normal_log_quantile, normal_log_quantile, [-1e12, *LINE[:6], -1e-200], 1e-14, 0),
    "owens_t": (owen.owens_t, owens_t, [(0, 0.5), (0.3, -4), (-2, 0.9), (5, 1.2), (15, 0.1)], 1e-13, 0),
    "log_gamma_p": (incomplete.log_gamma_p, lambda a, x: log_of(*gamma_tails(a, x)), GAMMA_POINTS, 5e-10, 0),
    "log_gamma_q": (incomplete.log_gamma_q, lambda a, x: log_of(*gamma_tails(a, x)[::-1]), GAMMA_POINTS, 5e-10, 0),
    "log_inc_beta": (incomplete.log_inc_beta, log_inc_beta, BETA_POINTS, 1e-10, 0),
    "log_bessel_i": (
        bessel.log_bessel_i,
        lambda v, x: mp.log(mp.besseli(v, x)),
        [*product([-0.5, 0, 1.5, 40], [1e-5, 0.7, 20, 31, 900, 1e7])],
        1e-13,
        1e-15,
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_values_and_slopes(name):
    function, reference, points, relative, absolute = CASES[name]
    expected = exact(reference, points, 60)
    np.testing.assert_allclose(in_lanes(function, points), expected, rtol=relative, atol=absolute)
    np.testing.assert_allclose(one_by_one(function, points), expected, rtol=relative, atol=absolute)
    wanted = exact_slopes(reference, points, 35 if name == "owens_t" else 70)
    np.testing.assert_allclose(
        slopes(function, points), wanted, rtol=2e-9, atol=1e-15 if name == "log_bessel_i" else 1e-300
    )


@pytest.mark.parametrize("name", ["log1m_exp", "lgamma", "rising", "lbeta", "lchoose", "log_normal_cdf"])
def test_constants_are_folded_to_the_same_values(name):
    function, reference, points, relative, absolute = CASES[name]
    with Builder():
        folded = [function(*point).constant for point in np.transpose(columns_of(points)).tolist()]
    np.testing.assert_allclose(folded, exact(reference, points, 60), rtol=relative, atol=absolute)


EDGES = [
    (logistic.log1p_exp, {inf: inf, -inf: 0, nan: nan}),
    (logistic.inv_logit, {inf: 1, -inf: 0, nan: nan}),
    (logistic.log1m_exp, {0: -inf, -inf: 0, 1: nan}),
    (logistic.log_sum_exp, {(-inf, -inf): -inf, (-inf, 2): 2, (inf, inf): inf, (inf, 1): inf, (nan, -inf): nan}),
    (logistic.log_diff_exp, {(-inf, -inf): -inf, (2, 2): -inf, (2, -inf): 2, (1, 2): nan, (inf, inf): nan}),
    (logistic.multiply_log, {(0, 0): 0, (1, 0): -inf, (0, 2): 0, (0, -1): nan}),
    (gamma.lgamma, {0: inf, 1: 0, 2: 0, -3: inf, inf: inf, nan: nan}),
    (gamma.digamma, {0: nan, -2: nan, inf: inf}),
    (gamma.lchoose, {(0, 0): 0, (4, 4): 0, (4, 5): -inf, (4, -1): -inf, (4, 7): nan}),
    (normal.log_normal_cdf, {-inf: -inf, inf: 0, nan: nan, 1e200: 0}),
    (normal.normal_cdf, {-inf: 0, inf: 1, 0: 0.5, nan: nan}),
    (normal.normal_quantile, {0: -inf, 1: inf, 0.5: 0, 1.5: nan, -1: nan, nan: nan}),
    (owen.owens_t, {(0, inf): 0.25, (inf, 1): 0, (1, 0): 0, (nan, 1): nan, (1, nan): nan}),
    (incomplete.log_gamma_p, {(2, 0): -inf, (2, inf): 0, (-1, 1): nan, (2, -1): nan, (2, nan): nan}),
    (incomplete.log_inc_beta, {(2, 3, 0): -inf, (2, 3, 1): 0, (2, 3, 2): nan, (0, 3, 0.5): nan}),
    (bessel.log_bessel_i, {(0, 0): 0, (2, 0): -inf, (1, inf): inf, (1, -1): nan}),
]


@pytest.mark.parametrize(("function", "answers"), EDGES)
def test_edges(function, answers):
    np.testing.assert_array_equal(in_lanes(function, list(answers)), list(answers.values()))
