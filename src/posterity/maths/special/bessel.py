"""The modified Bessel function of the first kind, in logarithms."""

import math

from posterity.ir.kernel.calls import Routine
from posterity.ir.kernel.code import Scalar, Value
from posterity.ir.kernel.staging import floor, maximum, select, sqrt, to_real
from posterity.maths.elementary import log, log1p
from posterity.maths.special.duals import Direction, Dual, through
from posterity.maths.special.gamma import LOG_SQRT_2PI, log_gamma

# Hankel's expansion is exact to rounding once the argument is this far above the square of the order.
HANKEL_MARGIN = 25.0


def _log_scaled(direction: Direction, order: Value, point: Value) -> Value:
    v, x = direction.seeded(order, point)

    def by_hankel() -> Dual:
        rest = direction.series(lambda n: ((2 * n - 1) ** 2 - v * v * 4) / (x * (8 * n)))
        return through(log1p, rest) - through(log, x) * 0.5 - LOG_SQRT_2PI

    def by_power_series() -> Dual:
        """Summed outwards from its largest term, so that nothing overflows."""
        peak = floor(maximum(0.0, (sqrt(order * order + point * point) - order) / 2))
        quarter_square = x * x * 0.25
        later = direction.series(lambda n: quarter_square / ((v + (peak + n)) * (peak + n)))
        before = direction.series(lambda n: (v + (peak + 1 - n)) * (peak + 1 - n) / (quarter_square + 1e-300))
        largest = (v + 2 * peak) * through(log, x * 0.5) - through(log_gamma, v + (peak + 1)) - log_gamma(peak + 1)
        return largest + through(log1p, later + before) - x

    return direction.choose(point > HANKEL_MARGIN + order * order, by_hankel, by_power_series)


_by_order = Routine("bessel_i_by_order", lambda v, x: _log_scaled(Direction(0), v, x))
_by_point = Routine("bessel_i_by_point", lambda v, x: _log_scaled(Direction(1), v, x))
_scaled = Routine(
    "log_scaled_bessel_i",
    lambda v, x: _log_scaled(Direction(None), v, x),
    partials=lambda v, x, y: (_by_order(v, x), _by_point(v, x)),
)


def log_scaled_bessel_i(order: Scalar, x: Scalar) -> Value:
    """log(I(order, x)) - x, for an order above -1."""
    order, x = to_real(order), to_real(x)
    at_zero = select(order == 0, -x, select(order > 0, -math.inf, math.inf))
    return select(x == 0, at_zero, select(order > -1, _scaled(order, x), math.nan))


def log_bessel_i(order: Scalar, x: Scalar) -> Value:
    order = select(to_real(order) == -1, 1.0, order)
    return select(to_real(x) == math.inf, math.inf, log_scaled_bessel_i(order, x) + x)
