"""What can be said of a pure operation while building it: its type, its value, its range, a simpler form."""

import math
import operator
import struct
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from posterity.ir.kernel.code import BOOL, INT, REAL, Value, apply, constant

INT_LIMIT = 1 << 63
COMPARISONS = frozenset({"less", "less_equal", "equal", "not_equal"})
ALWAYS_REAL = frozenset(
    {"divide", "fma", "sqrt", "copysign", "floor", "ceil", "trunc", "round", "call", "bits", "frozen"}
)
ZERO, ONE, TRUE, FALSE = constant(0), constant(1), constant(True), constant(False)


def converted(value: Value, type: str) -> Value:
    if value.type == type:
        return value
    if type == BOOL:
        return apply("not_equal", value, 0)
    return apply("to_real" if type == REAL else "to_int", value)


def typed(code: str, args: tuple[Value, ...]) -> tuple[tuple[Value, ...], str]:
    """The arguments, promoted as the operation needs, and the type of its result."""
    if code in ("to_real", "from_bits"):
        return (converted(args[0], INT) if args[0].type == BOOL else args[0],), REAL
    if code == "to_int":
        return args, INT
    if code == "not":
        return (converted(args[0], BOOL),), BOOL
    first = 1 if code == "select" else 0
    types = {arg.type for arg in args[first:]}
    if code in ALWAYS_REAL or REAL in types:
        common = REAL
    else:
        common = BOOL if types == {BOOL} and code in ("and", "or", "select") else INT
    if len(types) > 1 or common not in types:
        args = args[:first] + tuple(converted(arg, common) for arg in args[first:])
    if first and args[0].type != BOOL:
        args = (converted(args[0], BOOL), *args[1:])
    return args, BOOL if code in COMPARISONS else INT if code == "bits" else common


def _quotient(a: int, b: int) -> int:
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _to_int(x: float) -> int:
    return 0 if math.isnan(x) else int(max(-INT_LIMIT, min(INT_LIMIT - 1, x)))


def _fma(a: float, b: float, c: float) -> float:
    return float(Fraction(a) * Fraction(b) + Fraction(c)) if math.isfinite(a * b + c) else a * b + c


def _round(x: float) -> float:
    whole = np.trunc(x)
    return whole + math.copysign(1.0, x) if abs(x - whole) >= 0.5 else whole


MEANINGS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": np.divide,
    "negate": operator.neg,
    "quotient": _quotient,
    "remainder": lambda a, b: a - b * _quotient(a, b) if b else 0,
    "fma": _fma,
    "sqrt": np.sqrt,
    "abs": abs,
    "copysign": math.copysign,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "round": _round,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.not_,
    "select": lambda condition, a, b: a if condition else b,
    "to_real": float,
    "to_int": _to_int,
    "bits": lambda x: struct.unpack("q", struct.pack("d", x))[0],
    "from_bits": lambda n: struct.unpack("d", struct.pack("q", n))[0],
    "shift_left": operator.lshift,
    "shift_right": operator.rshift,
    "frozen": lambda x: x,
}


def computed(meaning: Callable[..., Any], numbers: list[Any], type: str) -> Any:
    """The result as the machine would give it: no exceptions, and ints wrap."""
    with np.errstate(all="ignore"):
        result = meaning(*numbers)
    if type == INT:
        return (int(result) + INT_LIMIT) % (2 * INT_LIMIT) - INT_LIMIT
    return float(result) if type == REAL else bool(result)


def split_offset(value: Value) -> tuple[Value, int]:
    """An int as something plus a constant."""
    if value.code == "constant":
        return ZERO, value.detail
    if value.code == "add" and value.args[1].code == "constant":
        return value.args[0], value.args[1].detail
    return value, 0


def bound(value: Value) -> None:
    """Set the range of a new int from those of its arguments."""
    args = value.args
    low, high = -math.inf, math.inf
    match value.code:
        case "add":
            low, high = args[0].low + args[1].low, args[0].high + args[1].high
        case "subtract":
            low, high = args[0].low - args[1].high, args[0].high - args[1].low
        case "multiply":
            a, b = args
            corners = [x * y if x and y else 0 for x in (a.low, a.high) for y in (b.low, b.high)]
            low, high = min(corners), max(corners)
        case "quotient" if args[0].low >= 0 and args[1].low > 0:
            low, high = 0, args[0].high if args[0].high == math.inf else args[0].high // args[1].low
        case "remainder" if args[0].low >= 0 and args[1].low > 0:
            low, high = 0, args[1].high - 1
        case "select":
            condition, a, b = args
            low, high = min(a.low, b.low), max(a.high, b.high)
            if condition.code == "less" and condition.args[0] is a and condition.args[1] is b:
                high = min(a.high, b.high)
            elif condition.code == "less" and condition.args[0] is b and condition.args[1] is a:
                low = max(a.low, b.low)
        case "to_int" if args[0].type == BOOL:
            low, high = 0, 1
    # What may wrap round has no range, or a check on it would be proved away.
    if max(-low, high) < INT_LIMIT or value.code == "select":
        value.low, value.high = low, high


def _simpler_int(code: str, a: Value, b: Value) -> Value | None:
    """Constants move outwards and to the right, so that equal indices become one value."""
    (a_rest, a_offset), (b_rest, b_offset) = split_offset(a), split_offset(b)
    if code == "add":
        if a_rest is ZERO:
            return b + a
        if b is ZERO:
            return a
        if a_offset or (b_offset and b_rest is not ZERO):
            return (a_rest + b_rest) + (a_offset + b_offset)
    elif code == "subtract":
        if b_rest is ZERO:
            return a + -b_offset
        if a_rest is b_rest:
            return constant(a_offset - b_offset)
        if a_rest.code == "add" and a_rest.args[0] is b_rest:
            return a_rest.args[1] + (a_offset - b_offset)
        return a + b * -1
    elif code == "multiply":
        if a_rest is ZERO:
            return b * a
        if b is ZERO or b is ONE:
            return ZERO if b is ZERO else a
        if b_rest is ZERO and a_offset:
            return a_rest * b + a_offset * b_offset
        if b_rest is ZERO and a.code == "multiply" and a.args[1].code == "constant":
            return a.args[0] * (a.args[1].detail * b_offset)
    elif code == "quotient" and b is ONE:
        return a
    elif code in COMPARISONS:
        if a is b or (a_rest is b_rest and max(a.high, b.high, -a.low, -b.low) < INT_LIMIT):
            return constant(MEANINGS[code](a_offset, b_offset))
        if a.high < b.low or b.high < a.low:
            return constant(MEANINGS[code](a.high, b.low))
        if code == "less" and (a.low >= b.high or (a.code == "counter" and a.block.count is b)):
            return constant(a.low < b.high)
        if code == "less_equal" and a.high <= b.low:
            return TRUE
    return None


def _is_power_of_two(number: float | None) -> bool:
    return bool(number and abs(math.frexp(number)[0]) == 0.5)


def _simpler_sum(code: str, a: Value, b: Value) -> Value | None:
    if b.constant == 0:
        return a
    if b.code == "negate":
        return a - b.args[0] if code == "add" else a + b.args[0]
    if a.constant == 0:
        return -b
    # The adjoints of a select's two sides meet again.
    if a.code == b.code == "select" and a.args[0] is b.args[0] and 0 in [x.constant for x in a.args[1:] + b.args[1:]]:
        return apply("select", a.args[0], apply(code, a.args[1], b.args[1]), apply(code, a.args[2], b.args[2]))
    return None


def _simpler_product(a: Value, b: Value) -> Value | None:
    number = b.constant
    if number in (1, -1):
        return a if number == 1 else -a
    if number and a.code == "negate":
        return a.args[0] * -number
    if number == 2 and a.code == "multiply" and a.args[1].constant in (0.5, -0.5):
        return a.args[0] * (2 * a.args[1].constant)
    return None


def _simpler_real(code: str, a: Value, b: Value) -> Value | None:
    if code in ("add", "multiply") and a.code == "constant":
        return apply(code, b, a)
    if code in ("add", "subtract"):
        return _simpler_sum(code, a, b)
    if code == "multiply":
        return _simpler_product(a, b)
    if code == "divide" and _is_power_of_two(b.constant):
        return a * (1 / b.detail)
    if code == "divide" and a.constant == 1 and b.code == "divide" and b.args[0].constant == 1:
        return b.args[1]
    return None


def simpler(code: str, args: tuple[Value, ...]) -> Value | None:
    """An equal value that costs less, if there is one. At least one argument is not constant."""
    a = args[0]
    if code == "select":
        if a.code == "constant":
            return args[1] if a.detail else args[2]
        if args[1] is args[2]:
            return args[1]
        return apply("select", a.args[0], args[2], args[1]) if a.code == "not" else None
    if len(args) == 1:
        if (code == "to_real" and a.type == REAL) or (code == "to_int" and a.type == INT):
            return a
        if code == a.code and code in ("negate", "not"):
            return a.args[0]
        return a * -1 if code == "negate" and a.type == INT else None
    b = args[1]
    if a.type == BOOL:
        if a.code == "constant":
            a, b = b, a
        if b.code == "constant":
            return a if b.detail == (code == "and") else b
        return a if a is b else None
    if a.code == "to_int" and a.args[0].type == BOOL and b is ZERO and code in ("equal", "not_equal"):
        return a.args[0] if code == "not_equal" else ~a.args[0]
    return _simpler_int(code, a, b) if a.type == INT else _simpler_real(code, a, b)
