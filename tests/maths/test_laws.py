"""Boundaries, zero density, messages, batches and truncation."""

from math import inf, log, nan

import numpy as np
import pytest
from scipy import stats

from posterity.errors import ModelError
from posterity.ir.kernel.code import staged
from posterity.ir.kernel.staging import Cell
from posterity.maths.distributions import DISTRIBUTIONS
from posterity.maths.distributions.laws import Argument, UserDistribution, add_log_terms, draw
from posterity.maths.functions import FUNCTIONS
from posterity.maths.special.logistic import log_sum_exp
from tests.kernels import gradient, run
from tests.maths.laws import log_term, one_draw

# The row, a value and arguments, the log density, and its slopes by the reals.
BOUNDARIES = [
    ("poisson", (0, 0.0), 0, [-1]),
    ("poisson_log", (0, -inf), 0, [0]),
    ("bernoulli", (0, 0.0), 0, [-1]),
    ("bernoulli", (1, 1.0), 0, [1]),
    ("bernoulli_logit", (1, inf), 0, [0]),
    ("bernoulli_probit", (0, -inf), 0, [0]),
    ("bernoulli_cloglog", (1, 800.0), 0, [0]),
    ("binomial", (0, 5, 0.0), 0, [-5]),
    ("binomial", (5, 5, 1.0), 0, [5]),
    ("binomial", (0, 0, 0.3), 0, [0]),
    ("binomial", (0, 0, 1.0), 0, [0]),
    ("binomial_logit", (0, 5, -inf), 0, [0]),
    ("binomial_logit", (5, 5, inf), 0, [0]),
    ("binomial_probit", (5, 5, inf), 0, [0]),
    ("binomial_cloglog", (5, 5, 800.0), 0, [0]),
    ("neg_binomial_prob", (0, 3.0, 1.0), 0, [0, 3]),
    ("neg_binomial_prob", (0, 0.0, 0.5), 0, [log(0.5), 0]),
    ("categorical", (2, [0.0, 1.0]), 0, [[0, 1]]),
    ("categorical_weights", (2, [0.0, 4.0, 4.0]), log(0.5), [[-1 / 8, 1 / 8, -1 / 8]]),
    ("categorical_logit", (2, [-inf, 3.0]), 0, [[0, 0]]),
    ("multinomial_weights", ([0, 3], [0.0, 2.0], 3), 0, [[-1.5, 0]]),
    ("multinomial", ([0, 0], [0.5, 0.5], 0), 0, [[0, 0]]),
    ("exponential", (0.0, 2.0), log(2), [-2, 0.5]),
    ("gamma", (0.0, 1.0, 2.0), log(2), None),
    ("beta", (0.0, 1.0, 3.0), log(3), None),
    ("beta", (1.0, 3.0, 1.0), log(3), None),
    ("weibull", (0.0, 1.0, 2.0), log(0.5), None),
    ("uniform", (2.0, 0.0, 2.0), log(0.5), [0, 0.5, -0.5]),
    ("von_mises", (1.0, 0.0, 0.0), -log(2 * np.pi), [0, 0, np.cos(1)]),
    ("noncentral_chi_square", (1.0, 2.0, 0.0), log(0.5) - 0.5, None),
]

IMPOSSIBLE = [
    ("poisson", 2, 0.0), ("poisson", -1, 2.0), ("poisson", 1.5, 2.0), ("poisson_log", 1, -inf),
    ("bernoulli", 1, 0.0), ("bernoulli", 0, 1.0), ("bernoulli", 2, 0.5), ("bernoulli_logit", 0, inf),
    ("binomial", 6, 5, 0.5), ("binomial", 9, 5, 0.5), ("binomial", 1, 5, 0.0), ("binomial_logit", 1, 0, 0.5),
    ("neg_binomial_prob", 1, 0.0, 0.5), ("neg_binomial_prob", 1, 2.0, 1.0), ("hypergeometric", 1, 7, 10, 5),
    ("categorical", 1, [0.0, 1.0]), ("categorical", 10**12, [0.5, 0.5]), ("categorical_weights", 0, [1.0, 2.0]),
    ("ordered_logistic", 4, 0.3, [0.0, 1.0]), ("ordered_probit", -7, 0.3, [0.0, 1.0]),
    ("multinomial", [1, 2], [0.0, 1.0]), ("multinomial_weights", [1, 2], [1.0, 1.0], 4),
    ("multinomial", [-1, 2], [0.5, 0.5]), ("interval", 1, 2.0, [2.0]), ("pick", 3, 0.5, 2, 4),
    ("gamma", -1.0, 2.0, 1.0), ("gamma", 0.0, 2.0, 1.0), ("lognormal", 0.0, 0.0, 1.0), ("beta", 1.5, 2.0, 2.0),
    ("uniform", 3.0, 0.0, 2.0), ("pareto", 0.5, 1.0, 2.0), ("inv_gamma", 0.0, 2.0, 1.0),
]  # fmt: skip

INVALID = [
    ("normal", 1.0, 0.0, 0.0), ("normal", 1.0, nan, 1.0), ("normal", nan, 0.0, 1.0), ("binomial", 0, -1, 0.5),
    ("bernoulli", 1, 1.5), ("poisson", 0, -1.0), ("uniform", 1.0, 1.0, 1.0), ("categorical_weights", 1, [0.0, 0.0]),
    ("categorical", 1, [0.5, 0.6]), ("ordered_logistic", 1, 0.0, [1.0, 0.0]), ("dirichlet", [0.5, 0.6], [1.0, 1.0]),
    ("multi_normal_prec", [0.0, 0.0], [0.0, 1.0], [[1.0, 2.0], [2.0, 1.0]]), ("wishart", np.eye(2), 0.5, np.eye(2)),
    ("noncentral_hypergeometric", 1, 2, 2, 9, 1.0), ("multi_normal_cholesky", [0.0], [1.0], [[0.0]]),
]  # fmt: skip


@pytest.mark.parametrize(("name", "operands", "expected", "slopes"), BOUNDARIES)
def test_boundaries(name, operands, expected, slopes):
    value, found = gradient(log_term(name, strict=True), *operands)
    assert value == pytest.approx(expected, abs=1e-15)
    assert np.isfinite(np.hstack(found)).all()
    if slopes:
        np.testing.assert_allclose(np.hstack(found), np.hstack(slopes), atol=1e-15)


def assert_drops_out_of_a_sum(name, kind, operands):
    def mixture(other, *operands):
        return log_sum_exp(other, log_term(name, kind)(*operands))

    value, (by_other, *slopes) = gradient(mixture, -3.0, *operands)
    assert (value, by_other) == (-3, 1)
    assert all(np.all(slope == 0) for slope in slopes)


@pytest.mark.parametrize("case", IMPOSSIBLE, ids=str)
def test_an_impossible_value_has_no_weight_and_no_slope(case):
    assert_drops_out_of_a_sum(case[0], "log_density", case[1:])


@pytest.mark.parametrize("case", INVALID, ids=lambda case: case[0])
def test_invalid_arguments_reject_a_density_but_only_zero_a_weight(case):
    assert_drops_out_of_a_sum(case[0], "log_weight", case[1:])
    with pytest.raises(ModelError, match=f"of {case[0]} must"):
        run(log_term(case[0]), *case[1:])


@pytest.mark.parametrize(
    ("case", "message", "cause"),
    [
        (("normal", 1.0, 0.0, [1.0, 2, -0.2]), "the standard deviation of normal must be positive", "sd[3] is -0.2"),
        (("normal", [1.0, 2], [0.0], 1.0), "the sizes in normal must match", "y has size 2 and mean has size 1"),
        (("poisson", [1, -4], 2.0), "the value of poisson must be at least 0", "y[2] is -4"),
        (("poisson", 1.5, 2.0), "the value of poisson must be a whole number", "y is 1.5"),
        (("lognormal", 0.0, 0.0, 1.0), "the value of lognormal must be above 0", "y is 0"),
        (("categorical", 3, [0.5, 0.5]), "the value of categorical must be at most 2", "y is 3"),
        (
            ("binomial", [3, 12], [5, 10], 0.5),
            "the value of binomial must be at most its number of trials",
            "y[2] is 12, and trials[2] is 10, p is 0.5",
        ),
        (
            ("binomial", 1, 2.5, 0.5),
            "the number of trials of binomial must be a whole number that is not negative",
            "trials is 2.5",
        ),
        (
            ("uniform", 1.0, 2.0, 0.0),
            "the upper bound of uniform must be above its lower bound",
            "low is 2, high is 0",
        ),
        (
            ("multinomial", [1, 2], [0.5, 0.5], 4),
            "the value of multinomial must add up to its total",
            "y adds up to 3, not 4",
        ),
        (
            ("multi_normal", [0.0, 1], [0.0, 1], np.eye(3)),
            "the sizes in multi_normal must match",
            "y has size 2 and covariance has size 3 by 3",
        ),
        (("dirichlet", [0.5, 0.5], 1.0), "the concentrations of dirichlet must be a vector", None),
        (("gamma", 1.0, 2.0), "gamma takes these arguments: shape, rate", None),
    ],
)
def test_messages(case, message, cause):
    with pytest.raises(ModelError) as caught:
        run(log_term(case[0], strict=True), *case[1:])
    assert (caught.value.message, caught.value.cause) == (message, cause)


def test_batches_of_any_rank_and_of_none():
    y, means = np.random.default_rng(1).normal(size=(2, 3, 4))
    assert run(log_term("normal"), y, means, 2.0) == pytest.approx(stats.norm.logpdf(y, means, 2).sum())
    assert run(log_term("normal"), np.zeros(0), 0.0, 2.0) == 0
    draws = run(one_draw("multi_normal"), means, 1e-20 * np.eye(4), generator=np.random.default_rng(2))
    np.testing.assert_allclose(draws, means, atol=1e-8)


def truncated(name, kind, lower, upper, **options):
    return log_term(name, kind, *(None if end is None else staged(end) for end in (lower, upper)), **options)


@pytest.mark.parametrize(
    ("lower", "upper", "y"),
    [
        (0.5, None, 1),
        (None, -1.0, -2),
        (-1.0, 2.0, 0),
        (200.0, 200.5, 200.01),
        (-200.5, -200.0, -200.01),
        (-inf, inf, 1),
    ],
)
def test_truncation_in_either_tail(lower, upper, y):
    def oracle(mean):
        return stats.truncnorm(
            (-inf if lower is None else lower) - mean, (inf if upper is None else upper) - mean, mean
        )

    for kind, method in (("log_density", "logpdf"), ("log_cdf", "logcdf"), ("log_ccdf", "logsf")):
        value, slopes = gradient(truncated("normal", kind, lower, upper), float(y), 0.0, 1.0)
        below, at, above = (getattr(oracle(mean), method)(y) for mean in (-1e-3, 0, 1e-3))
        assert value == pytest.approx(at, rel=1e-9)
        assert slopes[1] == pytest.approx((above - below) / 2e-3, rel=1e-5)
    ends = [None if end is None else staged(end) for end in (lower, upper)]
    draws = run(one_draw("normal", *ends), np.zeros(2000), 1.0, generator=np.random.default_rng(3))
    assert stats.kstest(draws, oracle(0).cdf).pvalue > 1e-4


@pytest.mark.parametrize(("lower", "upper"), [(2, 5), (1.5, 5.5), (2.0, 5.0)])
def test_both_ends_of_a_truncated_count_are_included(lower, upper):
    masses = stats.poisson.pmf([2, 3, 4, 5], 3.0)
    found = run(
        lambda y: y.map(lambda k: truncated("poisson", "log_density", lower, upper)(k, 3.0), "real"), range(1, 7)
    )
    np.testing.assert_allclose(np.exp(found), [0, *masses / masses.sum(), 0], rtol=1e-12)


def test_truncation_errors():
    with pytest.raises(ModelError, match="within its truncation\n  cause: y.2. is -1, which is below 0"):
        run(truncated("normal", "log_density", 0, None, strict=True), [1.0, -1.0], 0.0, 1.0)
    with pytest.raises(ModelError, match="range that has some probability"):
        run(one_draw("gamma", staged(-2.0), staged(-1.0)), 2.0, 1.0, generator=np.random.default_rng(4))
    with pytest.raises(ModelError, match="cannot be truncated"):
        run(truncated("dirichlet", "log_density", 0, 1), [0.5, 0.5], [1.0, 1.0])


def test_a_users_family_is_truncated_like_a_row():
    family = UserDistribution(
        "mine", True, *(log_term("poisson", kind) for kind in ("log_density", "log_cdf", "log_ccdf"))
    )
    for lower, upper in ((2, None), (None, 6), (2, 6)):

        def mine(y, rate, ends=(lower, upper)):
            result, (start, end) = Cell(0.0), (end and staged(end) for end in ends)
            add_log_terms(family, "log_density", Argument(y), [Argument(rate)], start, end, None, result.add)
            return result.value

        assert run(mine, [2, 5], 3.0) == pytest.approx(
            run(truncated("poisson", "log_density", lower, upper), [2, 5], 3.0)
        )
    with pytest.raises(ModelError, match="no way to draw from mine"):
        run(lambda: draw(family, [], None, None, None))


@pytest.mark.parametrize("name", ["gamma", "weibull"])
def test_slopes_of_a_quantile(name):
    oracle = {
        "gamma": lambda p, a, b: stats.gamma.ppf(p, a) / b,
        "weibull": lambda p, a, b: stats.weibull_min.ppf(p, a) * b,
    }
    for point in np.array([[0.2, 2.5, 0.7], [0.5, 1.5, 1.0], [0.99, 0.4, 3.0]]):
        expected = [(oracle[name](*(point + step)) - oracle[name](*(point - step))) / 2e-6 for step in 1e-6 * np.eye(3)]
        np.testing.assert_allclose(gradient(FUNCTIONS[f"{name}_quantile"], *point)[1], expected, rtol=1e-6)


def test_quantiles_at_the_ends_and_on_a_step():
    def quantiles(name, probabilities, *arguments):
        return run(FUNCTIONS[f"{name}_quantile"], probabilities, *arguments).tolist()

    assert quantiles("gamma", [0.0, 1.0], 2.0, 1.0) == [0, inf]
    assert quantiles("student_t", [0.0, 0.5, 1.0], 3.0, 0.0, 1.0) == pytest.approx([-inf, 0, inf], abs=1e-15)
    assert quantiles("poisson", [0.0, 1.0], 2.0) == [0, inf]
    assert quantiles("binomial", stats.binom.cdf(range(9), 8, 0.3), 8, 0.3) == list(range(9))


def test_a_count_too_large_to_draw_is_refused():
    with pytest.raises(ModelError, match="too large"):
        run(one_draw("poisson_log"), 50.0, generator=np.random.default_rng(5))


def test_names_of_parameters_can_be_python_keywords():
    for row in DISTRIBUTIONS.values():
        names = [parameter.name for parameter in row.parameters]
        assert len(set(names)) == len(names)
        assert all(name.isidentifier() and name not in ("lambda", "lower", "upper", "size") for name in names)
