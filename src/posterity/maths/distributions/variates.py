"""The random variates that draws are made from."""

from collections.abc import Callable

from posterity.ir.kernel.arrays import zeros
from posterity.ir.kernel.calls import Written, random
from posterity.ir.kernel.code import INT, Scalar, Value
from posterity.ir.kernel.faults import require
from posterity.ir.kernel.staging import Cell, loop, maximum, minimum, select, to_int, to_real
from posterity.maths.elementary import SMALLEST_NORMAL, log

# NumPy's generator overflows a little above this.
LARGEST_RATE = 9e18

# NumPy's binomial generator keeps its set-up in a record, which this many ints hold.
BINOMIAL_RECORD = 24


def uniform() -> Value:
    """Strictly between 0 and 1."""
    return maximum(2.0**-54, random("standard_uniform"))


def normal() -> Value:
    return random("standard_normal")


def exponential() -> Value:
    return random("standard_exponential")


def gamma(shape: Scalar) -> Value:
    """With unit rate. A small shape would often underflow to zero, which is outside the support."""
    return maximum(SMALLEST_NORMAL, random("standard_gamma", to_real(shape)))


def log_gamma(shape: Scalar) -> Value:
    """The logarithm of a gamma variate, which does not underflow."""
    return log(gamma(shape + 1)) - exponential() / shape


def chi_square(df: Scalar) -> Value:
    return 2 * gamma(0.5 * df)


def beta(a: Scalar, b: Scalar) -> Value:
    """Strictly between 0 and 1."""
    return minimum(1 - 2.0**-53, maximum(SMALLEST_NORMAL, random("beta", to_real(a), to_real(b))))


def poisson(rate: Value) -> Value:
    require(rate < LARGEST_RATE, "a random count would be too large for an integer", "its mean is ", rate)
    return random("poisson", minimum(rate, LARGEST_RATE), returns=INT)


def binomial(trials: Scalar, p: Scalar) -> Value:
    return random("binomial", to_real(p), to_int(trials), Written(zeros((BINOMIAL_RECORD,), INT)), returns=INT)


def index(count: Scalar, probability: Callable[[Value], Value], whole: Scalar = 1.0) -> Value:
    """From 0, with these probabilities. If rounding leaves their sum short, the last positive one takes the rest."""
    left, chosen = Cell(whole * uniform()), Cell(0)
    for position in loop(count):
        share = probability(position)
        chosen.set(select((left.value > 0) & (share > 0), position, chosen.value))
        left.set(left.value - share)
    return chosen.value
