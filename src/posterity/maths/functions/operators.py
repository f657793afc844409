"""Arithmetic, comparisons, logic and conversions, element by element."""

import operator
from collections.abc import Callable
from typing import Any

from posterity.ir.kernel import staging
from posterity.ir.kernel.arrays import Array
from posterity.ir.kernel.code import INT, REAL, Value, staged
from posterity.ir.kernel.complex_numbers import COMPLEX, Complex, to_complex
from posterity.ir.kernel.faults import require
from posterity.ir.kernel.staging import is_nan, select, truth
from posterity.maths.elementary import power
from posterity.maths.functions.operands import common_type, elementwise, inexact_type, select_number

LARGEST_CONVERTED = 2.0**62


def _nonzero(divisor: Value) -> Value:
    require(divisor != 0, "an integer is divided by zero")
    return divisor


def _pow(base: Any, exponent: Any) -> Any:
    if COMPLEX in (base.type, exponent.type):
        from posterity.maths.functions.complex_scalars import complex_power

        return complex_power(to_complex(base), to_complex(exponent))
    return power(base, exponent)


def _multiply_or_zero(a: Value, b: Value) -> Value:
    """Zero times anything is zero. Where the plain product is a number it stands, to keep its derivative."""
    if common_type(a, b) == INT:
        return a * b
    return select(is_nan(a * b) & ((a == 0) | (b == 0)), 0.0, a * b)


def _to_int(x: Value) -> Value:
    if x.type == REAL:
        require(abs(x) <= LARGEST_CONVERTED, "this number cannot be made an integer", "it is ", x)
    return staging.to_int(x)


def _to_complex(real: Any = 0.0, imaginary: Any = 0.0) -> Complex:
    return real if isinstance(real, Complex) else Complex(real, imaginary)


def _comparison(name: str, compare: Callable[[Any, Any], Value]) -> Callable[..., Any]:
    def compared(a: Any, b: Any) -> Value:
        return compare(to_complex(a), b) if isinstance(b, Complex) else compare(a, b)

    return elementwise(f"the comparison {name}", compared, INT)


def _select(condition: Any, if_true: Any, if_false: Any) -> Array | Value:
    chosen = elementwise("a choice", select_number, common_type(if_true, if_false))
    return chosen(condition, if_true, if_false)


ENTRIES = {
    "add": elementwise("an addition", operator.add, common_type),
    "subtract": elementwise("a subtraction", operator.sub, common_type),
    "multiply": elementwise("an elementwise product", operator.mul, common_type),
    "divide": elementwise("an elementwise division", operator.truediv, inexact_type),
    "negate": elementwise("a negation", operator.neg, common_type),
    "pow": elementwise("a power", _pow, inexact_type),
    "int_divide": elementwise("an integer division", lambda a, b: a // _nonzero(b), INT),
    "modulo": elementwise("a remainder", lambda a, b: a % _nonzero(b), INT),
    "multiply_or_zero": elementwise("a product", _multiply_or_zero, common_type),
    "less": _comparison("<", operator.lt),
    "less_equal": _comparison("<=", operator.le),
    "greater": _comparison(">", operator.gt),
    "greater_equal": _comparison(">=", operator.ge),
    "equal": _comparison("==", operator.eq),
    "not_equal": _comparison("!=", operator.ne),
    "logical_not": elementwise("a negation", lambda x: ~truth(x), INT),
    "logical_and": elementwise("a conjunction", lambda a, b: truth(a) & truth(b), INT),
    "logical_or": elementwise("a disjunction", lambda a, b: truth(a) | truth(b), INT),
    "select": _select,
    "to_real": elementwise("to_real", lambda x: staging.to_real(staged(x))),
    "to_int": elementwise("to_int", _to_int, INT),
    "to_complex": elementwise("to_complex", _to_complex, COMPLEX),
}
