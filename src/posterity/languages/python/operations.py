"""NumPy's elementwise functions and operators on a model's values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from posterity.ir.nodes import Literal
from posterity.languages.python.trace import current
from posterity.languages.python.values import (
    Origin,
    Traced,
    broadcast,
    call,
    common_element,
    common_shape,
    origin_of,
    result_of,
    traced,
)

# By the ufunc's name, NumPy's or SciPy's. These give an int for ints:
KEEPING = {
    "add": "add", "subtract": "subtract", "multiply": "multiply", "negative": "negate", "absolute": "abs",
    "maximum": "fmax", "minimum": "fmin", "fmax": "fmax", "fmin": "fmin",
}  # fmt: skip
TRUTHS = {
    "less": "less", "less_equal": "less_equal", "greater": "greater", "greater_equal": "greater_equal",
    "equal": "equal", "not_equal": "not_equal", "isnan": "is_nan", "isinf": "is_inf",
    "logical_and": "logical_and", "logical_or": "logical_or", "logical_not": "logical_not",
}  # fmt: skip
BITWISE = {"bitwise_and": "logical_and", "bitwise_or": "logical_or", "invert": "logical_not"}
SAME_NAMES = (
    "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt", "square", "hypot", "floor", "ceil",
    "trunc", "sin", "cos", "tan", "sinh", "cosh", "tanh", "erf", "erfc", "logit",
)  # fmt: skip
REALS = {name: name for name in SAME_NAMES} | {
    "divide": "divide", "power": "pow", "float_power": "pow", "logaddexp": "log_sum_exp", "arcsin": "asin",
    "arccos": "acos", "arctan": "atan", "arctan2": "atan2", "arcsinh": "asinh", "arccosh": "acosh", "arctanh": "atanh",
    "expit": "inv_logit", "log_expit": "log_inv_logit", "gammaln": "lgamma", "gamma": "tgamma", "psi": "digamma",
    "betaln": "lbeta", "ndtr": "Phi", "ndtri": "inv_Phi", "log_ndtr": "log_Phi", "xlogy": "lmultiply",
}  # fmt: skip


def elementwise(function: str, element: str, operands: list[Traced], numbers: Callable | None = None) -> Traced:
    """`numbers` is the same function in NumPy, which keeps the values of data known."""
    shape = common_shape(operands)
    nodes = [(broadcast(operand, shape) if operand.shape else operand).node for operand in operands]
    known = None
    in_rounds = any(operand.origin.loops for operand in operands)
    if numbers and all(operand.known is not None for operand in operands) and not (in_rounds and shape):
        known = numbers(
            *(np.asarray(operand.known, int if operand.element == "int" else float) for operand in operands)
        )
    return result_of(call(function, element, len(shape), *nodes), shape, operands, known)


def as_int(value: Traced) -> Traced:
    kept = value.element == "int"
    return (
        elementwise("add", "int", [value, traced(0)], np.add) if kept else elementwise("to_int", "int", [value], _int)
    )


def as_real(value: Traced) -> Traced:
    return elementwise("to_real", "real", [value], lambda numbers: numbers.astype(float))


def _int(numbers: np.ndarray) -> np.ndarray:
    return numbers.astype(int)


def where(condition: Any, if_true: Any, if_false: Any) -> Traced:
    operands = [traced(condition), traced(if_true), traced(if_false)]
    if operands[0].element == "real":
        operands[0] = operands[0] != 0
    return elementwise("select", common_element(operands[1:]), operands, np.where)


def _floor_divide(left: Traced, right: Traced) -> Any:
    quotient: Any = np.floor(left / right)
    return as_int(quotient) if common_element([left, right]) == "int" else quotient


COMPOSED: dict[str, Callable] = {
    "floor_divide": _floor_divide,
    "remainder": lambda left, right: left - right * _floor_divide(left, right),
    "reciprocal": lambda value: 1 / value,
    "positive": lambda value: value,
    "fabs": lambda value: abs(as_real(value)),
    "sign": lambda value: as_int(value > 0) - as_int(value < 0),
    "isfinite": lambda value: abs(value) < np.inf,
}


def call_ufunc(ufunc: np.ufunc, method: str, given: tuple, options: dict) -> Any:
    name = ufunc.__name__
    if set(options) == {"out"} and not isinstance(options["out"][0], Traced):
        options = {}  # `array += value` binds the name to the result.
    if method != "__call__" or options:
        return in_numpy(getattr(ufunc, method), f"{name} with these options", given, options)
    operands = [traced(operand) for operand in given]
    if name == "matmul":
        return np.dot(*operands)  # type: ignore[call-overload]
    if name in BITWISE and all(map(_is_truth, operands)):
        ufunc = getattr(np, name := BITWISE[name])
    if name in TRUTHS:
        result = elementwise(TRUTHS[name], "int", operands, ufunc)
        result.boolean = True
        return result
    if name in KEEPING:
        return elementwise(KEEPING[name], common_element(operands), operands, ufunc)
    if name == "power" and operands[1].node == Literal(2):
        return operands[0] * operands[0] if operands[0].element == "int" else np.square(operands[0])
    if name in REALS:
        return elementwise(REALS[name], "real", operands, lambda *numbers: ufunc(*(x.astype(float) for x in numbers)))
    if name in COMPOSED:
        return COMPOSED[name](*operands)
    if name == "invert":
        raise current().error("~ stands before a distribution, or before a mask of truth values")
    return in_numpy(ufunc, name, given, options)


def _is_truth(value: Traced) -> bool:
    return value.boolean or (value.known is not None and bool(np.isin(value.known, (0, 1)).all()))


def in_numpy(function: Callable, name: str, arguments: tuple, options: dict) -> Any:
    """Any function at all can be applied to data: it runs now, and its result joins the data."""
    seen: list[Traced] = []

    def plain(value: Any) -> Any:
        if isinstance(value, Traced):
            seen.append(traced(value))
            return np.array(value.concrete(name, "see posterity.functions for what can be applied to unknowns"))
        return type(value)(map(plain, value)) if type(value) in (list, tuple) else value

    result = function(*map(plain, arguments), **{key: plain(value) for key, value in options.items()})
    return wrapped(result, origin_of(seen))


def wrapped(result: Any, origin: Origin) -> Any:
    if isinstance(result, np.ndarray | np.generic) and result.dtype.kind in "iubf":
        return traced(result, origin)
    return type(result)(wrapped(item, origin) for item in result) if type(result) in (list, tuple) else result
