"""Distributions of covariance and correlation matrices, and of their Cholesky factors."""

from collections.abc import Callable
from dataclasses import replace

from posterity.ir.kernel.arrays import Array, Stored, zeros
from posterity.ir.kernel.code import Value
from posterity.ir.kernel.staging import Cell, loop, sqrt, to_int, total
from posterity.maths import domains
from posterity.maths.distributions import variates
from posterity.maths.distributions.factors import Factor, sum_of_squares
from posterity.maths.distributions.family import Distribution, Parameter, Relation, Support, by_name
from posterity.maths.distributions.positive import LOGNORMAL
from posterity.maths.domains import COUNT, FINITE, Domain, Subject, positive
from posterity.maths.elementary import log
from posterity.maths.functions.products import matmul, tcrossprod
from posterity.maths.functions.triangular import solve_lower, solve_lower_transposed
from posterity.maths.special.gamma import LOG_PI, lbeta, lmgamma, log_gamma
from posterity.maths.special.logistic import LOG_2


def _factored(domain: Domain) -> Domain:
    return lambda subject, matrix: Factor(domain(subject, matrix))


COVARIANCES = Support(axes="kk", domain=_factored(domains.positive_definite), constraint="cov_matrix")
FACTORS = Support(axes="kk", domain=_factored(domains.cholesky_factor), constraint="cholesky_factor_cov")
DF = Parameter("df", positive)


def _wishart_log_constant(df: Value, order: Value) -> Value:
    return -0.5 * LOG_2 * df * order - lmgamma(order, 0.5 * df)


def _wishart_log_density(y: Factor, df: Value, scale: Factor) -> Value:
    kernel = (df - y.order - 1) * y.log_root - 0.5 * sum_of_squares(solve_lower(scale.lower, y.lower))
    return kernel - df * scale.log_root + _wishart_log_constant(df, y.order)


def _inv_wishart_log_density(y: Factor, df: Value, scale: Factor) -> Value:
    kernel = -(df + y.order + 1) * y.log_root - 0.5 * sum_of_squares(solve_lower(y.lower, scale.lower))
    return kernel + df * scale.log_root + _wishart_log_constant(df, y.order)


def _bartlett(order: Value, df_of_row: Callable[[Value], Value]) -> Stored:
    result = zeros((order, order))
    for i in loop(order):
        for j in loop(i):
            result[i, j] = variates.normal()
        result[i, i] = sqrt(variates.chi_square(df_of_row(i)))
    return result


def _wishart_factor(df: Value, scale: Factor) -> Stored:
    return matmul(scale.lower, _bartlett(scale.order, lambda i: df - i)).copy()


def _inv_wishart_factor(df: Value, scale: Factor) -> Stored:
    """With its degrees of freedom in rising order, Bartlett's B has B'B Wishart, so the factor is L / B."""
    bartlett = _bartlett(scale.order, lambda i: df - scale.order + 1 + i)
    return solve_lower_transposed(bartlett, scale.lower.T).T.copy()


def _log_slope_of_square(y: Factor) -> Value:
    """The log Jacobian from a Cholesky factor to its covariance."""
    return y.order * LOG_2 + total(y.order, lambda j: (y.order - j) * log(y.lower[j, j]))


def _wishart_pair(name: str, log_density: Callable[..., Value], factor: Callable[..., Stored]) -> list[Distribution]:
    assert COVARIANCES.domain and FACTORS.domain
    whole = Distribution(
        name,
        COVARIANCES,
        (DF, Parameter("scale", COVARIANCES.domain, "kk")),
        log_density,
        draw=lambda df, scale: tcrossprod(factor(df, scale)).copy(),
        relations=(Relation(0, "be above the dimension less one", lambda df, scale: df > scale.order - 1),),
    )
    factored = replace(
        whole,
        name=f"{name}_cholesky",
        support=FACTORS,
        parameters=(DF, Parameter("cholesky_factor", FACTORS.domain, "kk")),
        log_density=lambda y, df, scale: log_density(y, df, scale) + _log_slope_of_square(y),
        draw=factor,
    )
    return [whole, factored]


def _scaled_wishart_log_density(y: Factor, scales: Array, df: Value) -> Value:
    """Huang and Wand (2013): a Wishart whose diagonal rates are gamma variables, integrated out."""
    joint_df = df + y.order - 1

    def term(j: Value) -> Value:
        return -0.5 * (joint_df + 1) * log(df * sum_of_squares(y.lower[j]) + 1 / scales[j] ** 2) - log(scales[j])

    each_row = 0.5 * joint_df * log(2 * df) + log_gamma(0.5 * (joint_df + 1)) - 0.5 * LOG_PI
    return (df - 2) * y.log_root + total(y.order, term) + y.order * each_row + _wishart_log_constant(joint_df, y.order)


def _scaled_wishart_draw(scales: Array, df: Value) -> Stored:
    order = scales.shape[0]
    roots = scales.map(lambda scale: 1 / (scale * sqrt(2 * df * variates.gamma(0.5)))).copy()
    bartlett = _bartlett(order, lambda i: df + order - 1 - i)
    return tcrossprod(Array((order, order), lambda i, j: roots[i] * bartlett[i, j])).copy()


SCALED_WISHART = Distribution(
    "scaled_wishart",
    COVARIANCES,
    (Parameter("scales", positive, "k"), DF),
    _scaled_wishart_log_density,
    draw=_scaled_wishart_draw,
)


def _lkj_log_constant(shape: Value, order: Value) -> Value:
    return -total(order - 1, lambda k: (k + 1) * lbeta(shape + 0.5 * k, 0.5))


def _lkj_log_density(y: Factor, shape: Value, _: Value | None = None) -> Value:
    return 2 * (shape - 1) * y.log_root + _lkj_log_constant(shape, y.order)


def _lkj_factor_log_density(y: Factor, shape: Value, _: Value | None = None) -> Value:
    kernel = total(y.order - 1, lambda k: (2 * shape + (y.order - k - 4)) * log(y.lower[k + 1, k + 1]))
    return kernel + _lkj_log_constant(shape, y.order)


def _lkj_factor(shape: Value, dimension: Value) -> Stored:
    """From partial correlations, which are independent and symmetric beta variables."""
    order = to_int(dimension)
    result = zeros((order, order))
    for i in loop(order):
        length_left = Cell(1.0)
        for j in loop(i):
            concentration = shape + 0.5 * (order - 2 - j)
            share = variates.beta(concentration, concentration)
            result[i, j] = (2 * share - 1) * length_left.value
            length_left.set(length_left.value * 2 * sqrt(share * (1 - share)))
        result[i, i] = length_left.value
    return result


def _has_dimension(subject: Subject, y: Factor, _: Value, dimension: Value | None = None) -> None:
    if dimension is not None:
        subject.demand_size(y.order == dimension, "have the dimension that it is given", y.lower.shape)


LKJ_PARAMETERS = (Parameter("shape", positive), Parameter("dimension", COUNT, optional=True))

LKJ_CORR = Distribution(
    "lkj_corr",
    Support(axes="kk", domain=_factored(domains.correlation), constraint="corr_matrix", fits=_has_dimension),
    LKJ_PARAMETERS,
    _lkj_log_density,
    draw=lambda shape, dimension: tcrossprod(_lkj_factor(shape, dimension)).copy(),
)

# As in Stan, the lengths of the value's rows are not checked.
LKJ_CORR_CHOLESKY = Distribution(
    "lkj_corr_cholesky",
    replace(FACTORS, constraint="cholesky_factor_corr", fits=_has_dimension),
    LKJ_PARAMETERS,
    _lkj_factor_log_density,
    draw=_lkj_factor,
)


def _lkj_cov_log_density(y: Factor, log_means: Array, log_sds: Array, shape: Value) -> Value:
    """The density of the standard deviations and the correlations. Stan gives it no Jacobian."""

    def term(j: Value) -> Value:
        sd = sqrt(sum_of_squares(y.lower[j]))
        return LOGNORMAL.log_density(sd, log_means[j], log_sds[j]) - 2 * (shape - 1) * log(sd)

    return total(y.order, term) + _lkj_log_density(y, shape)


LKJ_COV = Distribution(
    "lkj_cov",
    COVARIANCES,
    (Parameter("log_means", FINITE, "k"), Parameter("log_sds", positive, "k"), Parameter("shape", positive)),
    _lkj_cov_log_density,
)

ENTRIES = by_name(
    *_wishart_pair("wishart", _wishart_log_density, _wishart_factor),
    *_wishart_pair("inv_wishart", _inv_wishart_log_density, _inv_wishart_factor),
    SCALED_WISHART,
    LKJ_CORR,
    LKJ_CORR_CHOLESKY,
    LKJ_COV,
)
