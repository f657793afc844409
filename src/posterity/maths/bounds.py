"""The constraints on a single number: its bounds, and an offset and a multiplier."""

import math
from collections.abc import Callable

from posterity.ir.kernel.code import Scalar, Value, staged
from posterity.ir.kernel.faults import require
from posterity.ir.kernel.staging import choose, select, to_real
from posterity.maths import domains
from posterity.maths.domains import Subject
from posterity.maths.elementary import exp, log
from posterity.maths.special.logistic import log1m_exp, log1p_exp, log1p_of_fraction, negative_size

Add = Callable[[Scalar], None]

# An `affine` constraint may also have a lower end, and then acts on the log scale, or two finite ends. The cushions
# at those are this many times as narrow as the gap.
CUSHIONS = 16


def _ends(lower: Value | None, upper: Value | None) -> tuple[Value, Value]:
    return to_real(-math.inf if lower is None else lower), to_real(math.inf if upper is None else upper)


def _by_finite_ends(lower: Value, upper: Value, *cases: Callable[[], Value]) -> Value:
    """The cases are for both ends, the lower alone, the upper alone, and neither."""
    both, only_lower, only_upper, neither = cases
    return choose(
        lower > -math.inf,
        lambda: choose(upper < math.inf, both, only_lower),
        lambda: choose(upper < math.inf, only_upper, neither),
    )


def constrain_bounds(y: Value, add: Add, low: Value | None = None, high: Value | None = None) -> Value:
    lower, upper = _ends(low, high)
    require(lower < upper, "the lower bound must be below the upper bound", "they are ", lower, " and ", upper)
    decay = exp(negative_size(y))

    def between() -> Value:
        """Measured from the nearer end, which keeps the digits of a value close to either."""
        inward = (upper - lower) * (decay * (1 / (1 + decay)))
        return select(y > 0, upper - inward, lower + inward)

    def log_slope() -> Value:
        return log(upper - lower) + negative_size(y) - 2 * log1p_of_fraction(decay)

    add(_by_finite_ends(lower, upper, log_slope, lambda: y, lambda: y, lambda: staged(0.0)))
    return _by_finite_ends(lower, upper, between, lambda: lower + exp(y), lambda: upper - exp(y), lambda: y)


def unconstrain_bounds(x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    lower, upper = _ends(low, high)
    cases = (lambda: log((x - lower) / (upper - x)), lambda: log(x - lower), lambda: log(upper - x), lambda: x)
    return _by_finite_ends(lower, upper, *cases)


def check_bounds(subject: Subject, x: Value, lower: Value | None = None, upper: Value | None = None) -> None:
    for bound, limit, side in ((lower, "at least", "lower"), (upper, "at most", "upper")):
        if bound is None:
            continue
        holds = x >= bound if side == "lower" else x <= bound
        if bound.constant is None:
            subject.demand(holds, f"be {limit} its {side} bound", *subject.shown(x), " and the bound is ", bound)
        else:
            subject.demand(holds, f"be {limit} {bound.constant:.15g}", *subject.shown(x))


def constrain_affine(
    y: Value, add: Add, offset: Value | None = None, multiplier: Value | None = None, *ends: Value
) -> Value:
    if multiplier is not None:
        domains.positive(Subject("the multiplier", ""), multiplier)
        add(log(multiplier))
        y = y * multiplier
    y = y if offset is None else y + offset
    if len(ends) == 1:
        return constrain_bounds(y, add, *ends)
    return _cushioned(y, add, *_ends(*ends)) if ends else y


def unconstrain_affine(x: Value, offset: Value | None = None, multiplier: Value | None = None, *ends: Value) -> Value:
    if ends:
        x = unconstrain_bounds(x, *ends) if len(ends) == 1 else _uncushioned(x, *_ends(*ends))
    return (x - (0.0 if offset is None else offset)) / (1.0 if multiplier is None else multiplier)


def _cushioned(y: Value, add: Add, lower: Value, upper: Value) -> Value:
    """A smooth clamp: nearly `y` itself between the ends, and exponential beyond them."""
    width = (upper - lower) / CUSHIONS
    above = y > (lower + upper) / 2
    beyond = select(above, y - upper, lower - y) / width  # From the nearer end, which keeps the digits there.
    near, far = log1p_exp(-beyond), log1p_exp(-beyond - CUSHIONS)
    add(math.log1p(-math.exp(-CUSHIONS)) - beyond - near - far)
    inward = width * (near - far)
    return select(above, upper - inward, lower + inward)


def _uncushioned(x: Value, lower: Value, upper: Value) -> Value:
    width = (upper - lower) / CUSHIONS
    return x + width * (log1m_exp((lower - x) / width) - log1m_exp((x - upper) / width))
