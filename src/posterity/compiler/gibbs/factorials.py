"""Looks up the factorials of small counts, which are most of the work of trying values for a latent count."""

import math

from posterity.ir.kernel.arrays import table
from posterity.ir.kernel.calls import routine
from posterity.ir.kernel.code import INT, Value
from posterity.ir.kernel.staging import choose, maximum, minimum, to_int
from posterity.maths.special.gamma import lchoose, log_gamma

TABULATED = 512
LOG_FACTORIALS = [math.lgamma(count + 1) for count in range(TABULATED)]


def _log_factorial(count: Value) -> Value:
    return table(LOG_FACTORIALS)[minimum(maximum(to_int(count), 0), TABULATED - 1)]


@routine()
def whole_lchoose(n: Value, k: Value) -> Value:
    small = (k >= 0) & (k <= n) & (n < TABULATED)
    return choose(small, lambda: _log_factorial(n) - _log_factorial(k) - _log_factorial(n - k), lambda: lchoose(n, k))


@routine()
def whole_log_gamma(x: Value) -> Value:
    return choose((x >= 1) & (x <= TABULATED), lambda: _log_factorial(x - 1), lambda: log_gamma(x))


def _is_whole(value: Value) -> bool:
    if value.code in ("to_real", "add", "subtract"):
        return all(map(_is_whole, value.args))
    return value.type == INT or (value.constant is not None and float(value.constant).is_integer())


def looked_up(term: Value) -> Value:
    """The same number, sooner if it is a factorial or a binomial coefficient of ints."""
    if term.code == "call" and all(map(_is_whole, term.args)):
        for slow, quick in ((lchoose, whole_lchoose), (log_gamma, whole_log_gamma)):
            if term.detail is slow:
                return quick(*term.args)
    return term
