"""Integrals over an interval, by the double exponential rules of Takahasi and Mori (1974).

The spacing and the range of the nodes are found on frozen numbers. One plain sum over them then has the derivative.
"""

import math
from collections.abc import Callable

from posterity.ir.kernel.code import BUILDER, Scalar, Value
from posterity.ir.kernel.faults import require
from posterity.ir.kernel.staging import (
    Cell,
    frozen,
    is_finite,
    loop,
    maximum,
    minimum,
    repeat_while,
    select,
    to_int,
    to_real,
    total,
    when,
)
from posterity.maths.elementary import exp

Integrand = Callable[[Value, Value], Value]

# The last nodes are 1e-275 from a finite end, and at 1e137 towards an infinite one.
REACH = 6.0
# The range of nodes for an integrand that is zero everywhere, as its derivative may not be.
DEFAULT_REACH = 3.0
# The spacing halves this often before a sum is believed, or a sum of zeros: a narrow peak may lie between nodes.
LEAST_REFINEMENTS = 3
LEAST_REFINEMENTS_OF_ZERO = 8
MOST_REFINEMENTS = 20
NEGLIGIBLE = 1e-18
# Within these nodes (1e-11 from an end; 6 towards infinity) nothing excuses an integrand that is not finite.
BOUNDED_INTERIOR, UNBOUNDED_INTERIOR = 2.8, 1.0
DEFAULT_TOLERANCE = 2.0**-26


def _term(integrand: Integrand, low: Value, high: Value, node: Value) -> Value:
    """The integrand times the slope of the change of variable. At most one end is infinite."""
    bounded = is_finite(low) & is_finite(high)
    width, growth = select(bounded, high - low, 1.0), exp(node)
    power, slope = math.pi / 4 * (growth - 1 / growth), math.pi / 4 * (growth + 1 / growth)
    decay = exp(select(bounded, -2 * abs(power), power))
    distance = width * select(bounded, decay / (1 + decay), decay)
    from_low = select(bounded, node < 0, is_finite(low))
    offset = select(from_low, distance, -distance)
    weight = distance * slope * select(bounded, 2 / (1 + decay), 1.0)
    return weight * integrand(select(from_low, low, high) + offset, select(bounded, -offset, math.nan))


def _integrate_piece(integrand: Integrand, low: Value, high: Value, controls: tuple[Value, Value, Value]) -> Value:
    relative, absolute, refinements = controls
    spacing, level, going, failed = Cell(1.0), Cell(0), Cell(True), Cell(False)
    estimate, mass, error = Cell(0.0), Cell(0.0), Cell(math.inf)
    lowest, highest = Cell(math.inf), Cell(-math.inf)  # Of the nodes that mattered.
    interior = select(is_finite(high - low), BOUNDED_INTERIOR, UNBOUNDED_INTERIOR)
    with repeat_while(lambda: going.value):
        h, coarsest, before = spacing.value, level.value == 0, estimate.value
        stride = select(coarsest, h, 2 * h)
        start = select(coarsest, 0.0, h) - REACH
        estimate.set(0.5 * before)
        mass.set(0.5 * mass.value)
        # Far out, an integrand may overflow or round to an end. That is harmless only beside a negligible term.
        edge, previous = Cell(0.0), Cell(math.nan)
        for k in loop(to_int((REACH - start) / stride) + 1):
            node = start + k * stride
            term = frozen(_term(integrand, frozen(low), frozen(high), node))
            size = select(is_finite(term), abs(term), math.nan)
            beside_gap = is_finite(size) != is_finite(previous.value)
            edge.set(maximum(select(beside_gap, maximum(size, maximum(previous.value, 0.0)), 0.0), edge.value))
            previous.set(size)
            failed.set(failed.value | ((abs(node) < interior) & ~is_finite(term)))
            with when(is_finite(term)):
                estimate.set(estimate.value + h * term)
                mass.set(mass.value + h * size)
                matters = size > NEGLIGIBLE * mass.value
                lowest.set(select(matters, minimum(node, lowest.value), lowest.value))
                highest.set(select(matters, maximum(node, highest.value), highest.value))
        edge.set(maximum(previous.value, edge.value))
        error.set(maximum(abs(estimate.value - before), 1e-3 * edge.value))
        least = select(mass.value > 0, LEAST_REFINEMENTS, LEAST_REFINEMENTS_OF_ZERO)
        met = error.value <= maximum(relative * mass.value, absolute)
        going.set(~(met & (level.value >= least)) & (level.value < refinements))
        level.set(level.value + 1)
        spacing.set(select(going.value, 0.5 * h, h))
    require(~failed.value, "the integrand of integrate_1d is not finite inside the interval")
    cause = ("the integral is about ", estimate.value, " and its error about ", error.value)
    fix = "split the interval at any kink or peak, or loosen the tolerance"
    require(error.value <= maximum(relative * mass.value, absolute), "integrate_1d did not converge", *cause, fix=fix)
    if not BUILDER.get().differentiates:
        return estimate.value
    h, found = spacing.value, mass.value > 0
    first, last = select(found, lowest.value, -DEFAULT_REACH), select(found, highest.value, DEFAULT_REACH)
    again = h * total(to_int((last - first) / h) + 1, lambda k: _term(integrand, low, high, first + k * h))
    return estimate.value + (again - frozen(again))


def integrate_1d(
    integrand: Integrand,
    low: Value,
    high: Value,
    relative: Scalar = DEFAULT_TOLERANCE,
    absolute: Scalar = 0.0,
    refinements: Scalar = 15,
) -> Value:
    """The integrand's second argument is the way to the nearer end, or NaN if an end is infinite.

    As in Stan, an interval across zero is split there, and zero is then an end.
    """
    low, high = to_real(low), to_real(high)
    ordered = (low < high) | ((low == high) & is_finite(low))
    require(ordered, "the limits of integrate_1d must be in order", "they are ", low, " and ", high)
    controls = (frozen(relative), frozen(absolute), minimum(to_int(refinements), MOST_REFINEMENTS))
    for control in controls:
        require(control >= 0, "the tolerances and limits of integrate_1d must not be negative", "one is ", control)
    split = (low < 0) & (high > 0)

    def piece(number: Value) -> Value:
        start, stop = select(number == 0, low, 0.0), select(split & (number == 0), 0.0, high)
        return _integrate_piece(integrand, start, stop, controls)

    return total(select(split, 2, 1), piece)


ENTRIES = {"integrate_1d": integrate_1d}
