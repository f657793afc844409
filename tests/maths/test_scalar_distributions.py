"""Every row with a distribution function, against SciPy and against itself. A new row needs only its oracle."""

from contextlib import suppress
from functools import cache

import numpy as np
import pytest
from scipy import stats

from posterity.errors import ModelError
from posterity.ir.kernel.arrays import Array, empty, table
from posterity.ir.kernel.staging import loop, select, total
from posterity.maths.distributions import DISTRIBUTIONS
from posterity.maths.functions import FUNCTIONS
from tests.kernels import compiled, differentiated
from tests.maths.laws import log_term, one_draw
from tests.maths.oracles import SCALAR

pytestmark = pytest.mark.parametrize("name", [name for name, row in DISTRIBUTIONS.items() if row.log_tails])

KINDS = ("log_density", "log_cdf", "log_ccdf")
PROBABILITIES = np.array([0.0007, 0.04, 0.31, 0.53, 0.77, 0.96, 0.9993])
DRAWS = 3000


@cache
def terms(name):
    """For each of some values, its three log terms."""

    def function(values, *arguments):
        results = empty((len(KINDS), values.shape[0]))
        for i in loop(values.shape[0]):
            for position, kind in enumerate(KINDS):
                results[position, i] = log_term(name, kind)(values[i], *arguments)
        return results

    return compiled(function, fold=False)


@cache
def cases(name):
    make, trials = SCALAR[name]
    frozen = [make(*arguments) for arguments in trials]
    return [
        (arguments, each, each.ppf(PROBABILITIES).astype(float)) for arguments, each in zip(trials, frozen, strict=True)
    ]


def test_agrees_with_scipy(name):
    for arguments, oracle, values in cases(name):
        log_density, log_cdf, log_ccdf = terms(name)(values, *arguments)
        expected = oracle.logpmf(values) if DISTRIBUTIONS[name].discrete else oracle.logpdf(values)
        np.testing.assert_allclose(log_density, expected, rtol=1e-10, atol=1e-11)
        np.testing.assert_allclose(np.exp(log_cdf), oracle.cdf(values), rtol=1e-9)
        np.testing.assert_allclose(np.exp(log_ccdf), oracle.sf(values), rtol=1e-9, atol=1e-14)


def test_distribution_function_grows_by_the_density(name):
    for arguments, _, values in cases(name):
        discrete = DISTRIBUTIONS[name].discrete
        log_density, log_cdf, log_ccdf = terms(name)(values, *arguments)
        step = 1e-5 * np.exp(np.minimum(log_cdf, log_ccdf) - log_density)
        before, after = (values - 1, values) if discrete else (values - step, values + step)
        growth = np.exp(terms(name)(after, *arguments)[1]) - np.exp(terms(name)(before, *arguments)[1])
        np.testing.assert_allclose(growth / (after - before), np.exp(log_density), rtol=1e-6)


def test_tails_are_sound_on_the_whole_line(name):
    values = np.array([-np.inf, -1e300, -1e9, 0, 1e-300, 1e9, 1e300])
    if name == "von_mises":
        values[1:] = np.clip(values[1:], -np.pi, np.pi)
    for arguments, _, _ in cases(name):
        for points in (values, np.r_[values[:-1], np.inf]):
            log_density, log_cdf, log_ccdf = terms(name)(points, *arguments)
            assert not np.isnan(log_density).any()
            np.testing.assert_allclose(np.exp(log_cdf) + np.exp(log_ccdf), 1, rtol=1e-12)
            assert np.all(log_cdf[:-1] <= log_cdf[1:] + 1e-12) and log_cdf[0] == -np.inf
        assert log_ccdf[-1] == -np.inf


def directions(row, arguments):
    """A random way to move each real argument, which keeps a simplex's sum."""
    rng = np.random.default_rng(1)
    for position, (parameter, argument) in enumerate(zip(row.parameters, arguments, strict=True)):
        if not parameter.integer:
            direction = rng.uniform(0.5, 1, np.shape(argument))
            yield position, direction - direction.mean() if parameter.name == "probabilities" else direction


def test_gradient_against_finite_differences(name):
    row = DISTRIBUTIONS[name]

    def weighted(weights, values, *arguments):
        def at(i):
            parts = (log_term(name, kind)(values[i], *arguments) for kind in KINDS)
            return sum(select(weights[k, i] == 0, 0.0, weights[k, i] * part) for k, part in enumerate(parts))

        return total(values.shape[0], at)

    slopes_of = differentiated(weighted, fold=False)
    for arguments, _, values in cases(name):
        central = terms(name)(values, *arguments)
        weights = np.where(np.isfinite(central), np.random.default_rng(2).uniform(0.5, 1.5, central.shape), 0)
        _, (_, by_value, *slopes) = slopes_of(weights, values, *arguments)
        nearest = np.exp(central[1:].min(0) - central[0])

        def change(above, below, weights=weights):
            with np.errstate(invalid="ignore"):
                return np.where(weights, weights * (terms(name)(*above) - terms(name)(*below)), 0).sum(0)

        if not row.discrete:
            step = 1e-4 * nearest
            expected = change((values + step, *arguments), (values - step, *arguments)) / (2 * step)
            np.testing.assert_allclose(by_value * nearest, expected * nearest, rtol=1e-5, atol=1e-6)
        for (position, direction), slope in zip(directions(row, arguments), slopes, strict=True):
            step = 1e-7 * (np.max(np.abs(arguments[position])) or 1)
            above, below = ([*arguments] for _ in range(2))
            above[position], below[position] = (arguments[position] + sign * step * direction for sign in (1, -1))
            expected = change((values, *above), (values, *below)).sum() / (2 * step)
            assert np.sum(slope * direction) == pytest.approx(expected, rel=2e-5, abs=1e-5)


def assert_follows(draws, cdf, discrete):
    """Kolmogorov's test, on uniforms that are spread at random over each jump."""
    distinct, where = np.unique(draws, return_inverse=True)
    uniforms = cdf(distinct)[where]
    if discrete:
        uniforms -= np.random.default_rng(3).random(len(draws)) * (uniforms - cdf(distinct - 1)[where])
    assert stats.kstest(uniforms, "uniform").pvalue > 1e-5


def test_draws_and_quantiles_follow_the_distribution_function(name):
    row = DISTRIBUTIONS[name]

    def function(ends, *arguments):
        plain = Array((DRAWS,), lambda _: one_draw(name)(*arguments)).copy()
        truncated = Array((DRAWS // 10,), lambda _: one_draw(name, ends[0], ends[1])(*arguments)).copy()
        return plain, truncated, FUNCTIONS[f"{name}_quantile"](table(PROBABILITIES.tolist()), *arguments)

    sample, generator = compiled(function, fold=False), np.random.default_rng(4)
    for arguments, _, values in cases(name):
        # So little lies between these ends that about half of the truncated draws come from inversion.
        plain, truncated, quantiles = sample(values[-2:], *arguments, generator=generator)
        np.testing.assert_allclose(quantiles, values, rtol=1e-7)

        def cdf(points, arguments=arguments):
            padded = np.resize(points, (-(-len(points) // len(PROBABILITIES)), len(PROBABILITIES))).astype(float)
            return np.exp([terms(name)(part, *arguments)[1] for part in padded]).ravel()[: len(points)]

        assert_follows(plain, cdf, row.discrete)
        start, end = cdf([values[-2] - row.discrete, values[-1]])
        assert values[-2] <= truncated.min() and truncated.max() <= values[-1]
        assert_follows(truncated, lambda x, a=start, b=end, cdf=cdf: (cdf(x) - a) / (b - a), row.discrete)


def test_not_a_number_is_never_let_through(name):
    arguments, _, values = cases(name)[0]
    operands = [values[3], *arguments]
    factor = compiled(log_term(name, strict=True), fold=False)
    for position, operand in enumerate(operands):
        if np.asarray(operand).dtype == float:
            spoilt = [*operands[:position], np.full(np.shape(operand), np.nan), *operands[position + 1 :]]
            with suppress(ModelError):
                assert not factor(*spoilt) > -np.inf
