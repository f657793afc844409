"""Hypergeometric functions, by their series."""

from posterity.ir.kernel.arrays import Array
from posterity.ir.kernel.code import Value
from posterity.ir.kernel.faults import require
from posterity.ir.kernel.staging import (
    Cell,
    floor,
    frozen,
    is_finite,
    loop,
    maximum,
    repeat_while,
    select,
    to_real,
    total,
)
from posterity.maths.elementary import power
from posterity.maths.functions.operands import inexact, of_reals, require_finite
from posterity.maths.functions.shapes import stack

MOST_TERMS = 1_000_000
SMALLEST_TERM = 1e-17
# At z = 1 the terms fall only as a power. An integral stands for the rest, and errs by about one term.
SMALLEST_TERM_AT_ONE = 1e-9
# The largest term may be this many times the sum, or than 1, before too few digits are left.
MOST_CANCELLATION = 1e9


def hypergeometric_pfq(upper: Array, lower: Array, z: Value, name: str = "hypergeometric_pFq") -> Value:
    a, b, z = inexact(upper).copy(), inexact(lower).copy(), to_real(z)
    for argument in (a, b, inexact(z)):
        require_finite(argument, f"the arguments of {name}")
    p, q = a.shape[0], b.shape[0]
    excess = total(q, b.at) - total(p, a.at)
    on_circle = (p == q + 1) & (abs(z) == 1) & (excess > 0)
    converges = (p <= q) | ((p == q + 1) & (abs(z) < 1)) | on_circle | (z == 0)
    ends = total(p, lambda i: to_real((a[i] <= 0) & (a[i] == floor(a[i])))) > 0
    require(converges | ends, f"the series of {name} does not converge", "z is ", z)
    # Terms can grow again until every parameter has been passed.
    least = Cell(0.0)
    for i in loop(q):
        least.set(maximum(-frozen(b[i]), least.value))
    # The envelope skips factors of zero: the terms after one still have derivatives.
    term, envelope, largest, result = Cell(1.0), Cell(1.0), Cell(1.0), Cell(1.0)
    count, going = Cell(0), Cell(True)
    with repeat_while(lambda: going.value):
        k = count.value
        ratio, bound, ended = Cell(z / (k + 1)), Cell(frozen(z) / (k + 1)), term.value == 0
        for i in loop(p):
            ratio.set(ratio.value * (a[i] + k))
            bound.set(bound.value * select(a[i] + k == 0, 1.0, frozen(a[i]) + k))
        for i in loop(q):
            pole = b[i] + k == 0
            require(~pole | ended | (ratio.value == 0), f"{name} has a pole", "a lower parameter is ", b[i])
            ratio.set(ratio.value / select(pole, 1.0, b[i] + k))
            bound.set(select(pole, 0.0, bound.value / (frozen(b[i]) + k)))
        term.set(term.value * ratio.value)
        result.set(result.value + term.value)
        envelope.set(envelope.value * abs(bound.value))
        largest.set(maximum(abs(frozen(term.value)), largest.value))
        count.set(k + 1)
        limit = select(on_circle, SMALLEST_TERM_AT_ONE, SMALLEST_TERM) * largest.value
        faded = (envelope.value <= limit) & (abs(bound.value) < 1) & (k >= least.value)
        going.set(~faded & ((term.value != 0) | (converges & ~on_circle)))
        require((k < MOST_TERMS) & is_finite(term.value), f"the series of {name} converges too slowly", "z is ", z)
    rest = term.value * select(z > 0, count.value / select(on_circle, excess, 1.0), -0.5)
    value = result.value + select(on_circle, rest, 0.0)
    accurate = largest.value <= MOST_CANCELLATION * maximum(abs(value), 1.0)
    require(accurate, f"the terms of {name} cancel too much to give its value", "z is ", z)
    return value


def hypergeometric_1f0(a: Value, z: Value) -> Value:
    require(abs(z) < 1, "the argument of hypergeometric_1F0 must be between -1 and 1", "it is ", z)
    return power(1 - z, -a)


def hypergeometric_2f1(a: Value, b: Value, c: Value, z: Value) -> Value:
    """Pfaff's transformation takes a negative z into (0, 1). It keeps a series that ends by keeping that parameter."""
    b_ends = (b <= 0) & (b == floor(b))
    a, b, negative = select(b_ends, b, a), select(b_ends, a, b), z < 0
    upper, moved = stack(a, select(negative, c - b, b)), select(negative, z / (z - 1), z)
    return power(select(negative, 1 - z, 1.0), -a) * hypergeometric_pfq(upper, stack(c), moved, "hypergeometric_2F1")


def hypergeometric_3f2(upper: Array, lower: Array, z: Value) -> Value:
    right = (upper.shape[0] == 3) & (lower.shape[0] == 2)
    cause = ("it has ", upper.shape[0], " and ", lower.shape[0])
    require(right, "hypergeometric_3F2 needs three upper parameters and two lower", *cause, fatal=True)
    return hypergeometric_pfq(upper, lower, z, "hypergeometric_3F2")


ENTRIES = {
    "hypergeometric_1F0": of_reals("hypergeometric_1F0", hypergeometric_1f0),
    "hypergeometric_2F1": of_reals("hypergeometric_2F1", hypergeometric_2f1),
    "hypergeometric_3F2": hypergeometric_3f2,
    "hypergeometric_pFq": hypergeometric_pfq,
}
