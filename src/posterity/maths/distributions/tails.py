"""What follows from a scalar distribution's two tails: the mass of an interval, quantiles and truncated draws."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from posterity.ir.kernel.arrays import Array
from posterity.ir.kernel.code import REAL, Scalar, Value, staged
from posterity.ir.kernel.staging import (
    Cell,
    bits,
    ceil,
    floor,
    from_bits,
    frozen,
    is_finite,
    maximum,
    minimum,
    repeat_while,
    select,
    shift_right,
    to_int,
    to_real,
    when,
)
from posterity.maths.distributions import variates
from posterity.maths.distributions.family import Distribution, Tails
from posterity.maths.elementary import exp, log, log1p
from posterity.maths.special.incomplete import both_tails
from posterity.maths.special.logistic import log1m_exp, log_diff_exp, log_sum_exp
from posterity.maths.special.sums import log_total

# A truncated draw tries this many plain ones before it inverts the distribution function, which is much dearer.
PLAIN_TRIES = 12

# A count's quantile at its own cumulative probability is that count, in spite of this much rounding.
ROUNDING = 1e-12

LARGEST_COUNT = 2.0**62


def from_smaller(log_cdf: Value, log_ccdf: Value) -> Tails:
    """Of two tails that were summed apart, the larger is known better as the complement of the other."""
    return both_tails(minimum(log_cdf, log_ccdf), log_cdf < log_ccdf)


def by_log_hazard(log_hazard: Value) -> Tails:
    """Where the survival function is exp(-exp(log_hazard))."""
    hazard = exp(log_hazard)
    return select(log_hazard < -40, log_hazard, select(hazard < math.inf, log1m_exp(-hazard), 0.0)), -hazard


def summed(log_mass_at: Callable[[Value], Value], value: Value, lower: Scalar, upper: Scalar) -> Tails:
    """The tails of a finite range of counts, from masses that need not be normalised."""
    first, last = to_int(lower), to_int(upper)
    split = minimum(last + 1, maximum(first, to_int(minimum(LARGEST_COUNT, value)) + 1))
    left = log_total(split - first, lambda k: log_mass_at(first + k), costly=True)
    right = log_total(last + 1 - split, lambda k: log_mass_at(split + k), costly=True)
    return both_tails(minimum(left, right) - log_sum_exp(left, right), left < right)


def tails_at(row: Distribution, arguments: Sequence[Any], value: Value) -> Tails:
    """The log CDF and its complement, anywhere on the line."""
    assert row.log_tails
    if row.discrete and value.type == REAL:
        value = floor(frozen(value))
    lower, upper = row.support.ends(arguments)
    start, end = to_real(-math.inf if lower is None else lower), to_real(math.inf if upper is None else upper)
    before, after = value < start if row.discrete else value <= start, value >= end
    log_cdf, log_ccdf = row.log_tails(value if row.discrete else to_real(value), *arguments)
    return (
        select(after, 0.0, select(before, -math.inf, log_cdf)),
        select(after, -math.inf, select(before, 0.0, log_ccdf)),
    )


def just_below(discrete: bool, lower: Value | None) -> Value | None:
    """The greatest value that a lower bound leaves out, as far as mass goes."""
    if lower is None or not discrete:
        return lower
    return (ceil(frozen(lower)) if lower.type == REAL else lower) - 1


def log_mass_between(first: Tails, second: Tails) -> Value:
    """From the tails at two points in order, by whichever side keeps its digits."""
    left = first[0] < first[1]
    whole, part = select(left, second[0], first[1]), select(left, first[0], second[1])
    return select(whole <= part, -math.inf, log_diff_exp(whole, part))


def log_mass(row: Distribution, arguments: Sequence[Any], below: Value | None, upper: Value | None) -> Value:
    """log P(below < X <= upper)."""
    if below is None:
        return staged(0.0) if upper is None else tails_at(row, arguments, upper)[0]
    if upper is None:
        return tails_at(row, arguments, below)[1]
    return log_mass_between(tails_at(row, arguments, below), tails_at(row, arguments, upper))


def _ordinal(x: Scalar) -> Value:
    """An int that rises with a real, by one for each real."""
    x = to_real(x)
    return select(x < 0, -bits(abs(x)), bits(abs(x)))


def _from_ordinal(n: Value) -> Value:
    return select(n < 0, -from_bits(-n), from_bits(n))


def _least_real(reached: Callable[[Value], Value], lower: Scalar, upper: Scalar) -> Value:
    """Bisect the reals by their order, which takes 64 steps whatever the scale."""
    low, high = Cell(_ordinal(lower)), Cell(_ordinal(upper))
    with repeat_while(lambda: low.value + 1 < high.value):
        middle = low.value + (shift_right(high.value, 1) - shift_right(low.value, 1))
        enough = reached(_from_ordinal(middle))
        low.set(select(enough, low.value, middle))
        high.set(select(enough, middle, high.value))
    return _from_ordinal(high.value)


def _least_count(reached: Callable[[Value], Value], lower: Scalar, upper: Scalar) -> Value:
    """Gallop up from the lower end, then bisect, so that no tail is asked for far beyond the answer."""
    low, high, stride = Cell(to_int(lower) - 1), Cell(to_int(minimum(LARGEST_COUNT, upper))), Cell(1)
    with repeat_while(lambda: low.value + 1 < high.value):
        step = minimum(stride.value, (high.value - low.value) // 2)
        trial = low.value + step
        enough = reached(to_real(trial))
        low.set(select(enough, low.value, trial))
        high.set(select(enough, trial, high.value))
        stride.set(2 * step)
    return select(high.value < LARGEST_COUNT, high.value, math.inf)


def _without_derivative(argument: Any) -> Any:
    if isinstance(argument, Array):
        return argument.map(_without_derivative)
    return frozen(argument) if argument.type == REAL else argument


def _search(row: Distribution, arguments: Sequence[Any], log_p: Value, log_q: Value) -> Value:
    """The least value whose CDF reaches p."""
    fixed, log_p, log_q = [_without_derivative(argument) for argument in arguments], frozen(log_p), frozen(log_q)
    slack = ROUNDING if row.discrete else 0.0

    def reached(x: Value) -> Value:
        log_cdf, log_ccdf = tails_at(row, fixed, x)
        return select(log_p < log_q, log_cdf >= log_p - slack, log_ccdf <= log_q + slack)

    lower, upper = row.support.ends(fixed)
    start, end = to_real(-math.inf if lower is None else lower), to_real(math.inf if upper is None else upper)
    found = Cell(select(log_p == -math.inf, start, end))
    with when(is_finite(log_p) & is_finite(log_q)):
        found.set((_least_count if row.discrete else _least_real)(reached, start, end))
    return found.value


def quantile(row: Distribution, arguments: Sequence[Any], log_p: Value, log_q: Value) -> Value:
    """The value whose tails have these logarithms."""
    if row.quantile:
        return row.quantile(log_p, log_q, *arguments)
    root = _search(row, arguments, log_p, log_q)
    if row.discrete:
        return root
    # A step of Newton's method whose length is zero, but whose derivatives are those of the root.
    log_cdf, log_ccdf = tails_at(row, arguments, root)
    shortfall = select(log_p < log_q, log_p - log_cdf, log_ccdf - log_q)
    slope = frozen(exp(minimum(log_p, log_q) - row.log_density(root, *arguments)))
    return select(is_finite(shortfall * slope), root + (shortfall - frozen(shortfall)) * slope, root)


def _inverted_draw(row: Distribution, arguments: Sequence[Any], below: Value | None, upper: Value | None) -> Value:
    mass, share = log_mass(row, arguments, below, upper), variates.uniform()
    log_p = log_sum_exp(-math.inf if below is None else tails_at(row, arguments, below)[0], mass + log(share))
    log_q = log_sum_exp(-math.inf if upper is None else tails_at(row, arguments, upper)[1], mass + log1p(-share))
    found = row.quantile(log_p, log_q, *arguments) if row.quantile else _search(row, arguments, log_p, log_q)
    return select(mass > -math.inf, found, math.nan)


def truncated_draw(
    row: Distribution, arguments: Sequence[Any], lower: Value | None, upper: Value | None, demand: Callable[..., None]
) -> Value:
    """`demand(condition)` is told whether the interval has any mass."""
    assert row.draw
    start, end = to_real(-math.inf if lower is None else lower), to_real(math.inf if upper is None else upper)
    if row.discrete:
        start, end = ceil(start), floor(end)
    result, tries = Cell(math.nan), Cell(0)

    def missed() -> Value:
        return ~((result.value >= start) & (result.value <= end))

    with repeat_while(lambda: missed() & (tries.value < PLAIN_TRIES)):
        result.set(row.draw(*arguments))
        tries.add(1)
    with when(missed()):
        found = _inverted_draw(row, arguments, just_below(row.discrete, lower), upper)
        demand(found == found)
        result.set(minimum(end, maximum(start, found)))
    return to_int(result.value) if row.discrete else result.value
