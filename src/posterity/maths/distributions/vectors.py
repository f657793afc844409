"""The multivariate normal and Student distributions, and Gaussian processes."""

from posterity.ir.kernel.arrays import Array, Stored
from posterity.ir.kernel.code import Scalar, Value
from posterity.ir.kernel.staging import sqrt, total
from posterity.maths.distributions import variates
from posterity.maths.distributions.factors import (
    Covariance,
    Precision,
    covariance,
    covariance_factor,
    precision,
    sum_of_squares,
)
from posterity.maths.distributions.family import Distribution, Parameter, Support, by_name
from posterity.maths.domains import FINITE, NUMBER, positive
from posterity.maths.elementary import log, log1p
from posterity.maths.functions.triangular import solve_lower
from posterity.maths.special.gamma import LOG_PI, LOG_SQRT_2PI, log_rising_factorial

Spread = Covariance | Precision

VECTOR = Support(axes="k", domain=NUMBER)
COVARIANCE = Parameter("covariance", covariance, "kk")
FACTOR = Parameter("cholesky_factor", covariance_factor, "kk")


def noise(*shape: Scalar) -> Stored:
    return Array(shape, lambda *_: variates.normal()).copy()


def _squared_distance(y: Array, centre: Array, spread: Spread) -> Value:
    return sum_of_squares(spread.whitened(Array(y.shape, lambda k: y[k] - centre[k])))


def _scattered(centre: Array, spread: Spread, stretch: Scalar = 1.0) -> Stored:
    deviation = spread.coloured(noise(spread.order))
    return Array(centre.shape, lambda k: centre[k] + stretch * deviation[k]).copy()


def normal_log_density(y: Array, mean: Array, spread: Spread) -> Value:
    return -0.5 * _squared_distance(y, mean, spread) - (spread.log_scale + spread.order * LOG_SQRT_2PI)


def _normal(name: str, spread: Parameter) -> Distribution:
    return Distribution(name, VECTOR, (Parameter("mean", FINITE, "k"), spread), normal_log_density, draw=_scattered)


def _student_log_density(y: Array, df: Value, location: Array, spread: Spread) -> Value:
    half_order = 0.5 * spread.order
    constant = log_rising_factorial(0.5 * df, half_order) - half_order * (log(df) + LOG_PI) - spread.log_scale
    return constant - (0.5 * df + half_order) * log1p(_squared_distance(y, location, spread) * (1 / df))


def _student(name: str, spread: Parameter) -> Distribution:
    return Distribution(
        name,
        VECTOR,
        (Parameter("df", positive), Parameter("location", FINITE, "k"), spread),
        _student_log_density,
        draw=lambda df, location, spread: _scattered(location, spread, sqrt(df) / sqrt(variates.chi_square(df))),
    )


def _process_log_density(y: Array, kernel: Covariance, precisions: Array) -> Value:
    whitened = solve_lower(kernel.lower, y.T)

    def term(output: Value) -> Value:
        return kernel.order * log(precisions[output]) - precisions[output] * sum_of_squares(whitened[:, output])

    return 0.5 * total(y.shape[0], term) - y.shape[0] * (kernel.log_scale + kernel.order * LOG_SQRT_2PI)


def _process_draw(kernel: Covariance, precisions: Array) -> Stored:
    paths = kernel.coloured(noise(kernel.order, precisions.shape[0]))
    return Array(paths.shape[::-1], lambda output, k: paths[k, output] / sqrt(precisions[output])).copy()


def _process(name: str, kernel: Parameter) -> Distribution:
    """Each row of the value is an independent process, with the kernel over that row's precision."""
    given = (kernel, Parameter("precisions", positive, "d"))
    return Distribution(name, Support(axes="dk", domain=NUMBER), given, _process_log_density, draw=_process_draw)


ENTRIES = by_name(
    _normal("multi_normal", COVARIANCE),
    _normal("multi_normal_cholesky", FACTOR),
    _normal("multi_normal_prec", Parameter("precision", precision, "kk")),
    _student("multi_student_t", Parameter("scale", covariance, "kk")),
    _student("multi_student_t_cholesky", FACTOR),
    _process("multi_gp", COVARIANCE),
    _process("multi_gp_cholesky", FACTOR),
)
