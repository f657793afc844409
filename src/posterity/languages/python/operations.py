"""NumPy's elementwise functions and operators on a model's values."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from posterity.ir.nodes import Literal
from posterity.languages.python.broadcasting import broadcast, common_shape, element_alone
from posterity.languages.python.frames import running, users_frame
from posterity.languages.python.trace import current
from posterity.languages.python.values import (
    LARGEST_EXACT_INTEGER,
    Origin,
    Recipe,
    Traced,
    as_held,
    call,
    common_element,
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
BITWISE = {
    "bitwise_and": "logical_and",
    "bitwise_or": "logical_or",
    "bitwise_xor": "not_equal",
    "invert": "logical_not",
}
OF_MASKS = {"add": "logical_or", "maximum": "logical_or", "multiply": "logical_and", "minimum": "logical_and"}
SAME_NAMES = (
    "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt", "square", "hypot", "floor", "ceil",
    "trunc", "sin", "cos", "tan", "sinh", "cosh", "tanh", "erf", "erfc", "logit",
)  # fmt: skip
REALS = {name: name for name in SAME_NAMES} | {
    "divide": "divide", "power": "pow", "float_power": "pow", "logaddexp": "log_sum_exp", "arcsin": "asin",
    "arccos": "acos", "arctan": "atan", "arctan2": "atan2", "arcsinh": "asinh", "arccosh": "acosh", "arctanh": "atanh",
    "expit": "inv_logit", "log_expit": "log_inv_logit", "gammaln": "lgamma", "gamma": "tgamma", "psi": "digamma",
    "betaln": "lbeta", "ndtr": "Phi", "ndtri": "inv_Phi", "log_ndtr": "log_Phi", "xlogy": "lmultiply",
    "gammainc": "gamma_p", "gammaincc": "gamma_q", "betainc": "inc_beta",
}  # fmt: skip


def elementwise(function: str, element: str, operands: list[Traced], numbers: Callable | None = None) -> Traced:
    """`numbers` is the same function in NumPy, which keeps the values of data known."""
    operands = list(operands)
    shape = common_shape(operands)
    nodes = [(broadcast(operand, shape) if operand.shape else operand).node for operand in operands]
    known = None
    in_rounds = any(operand.origin.loops for operand in operands)
    if numbers and all(operand.known is not None for operand in operands) and not (in_rounds and shape):
        known = numbers(
            *(np.asarray(operand.known, int if operand.element == "int" else float) for operand in operands)
        )
    result = result_of(call(function, element, len(shape), *nodes), shape, operands, known)
    if shape:
        result.recipe = Recipe(
            operands, lambda at: elementwise(function, element, [element_alone(one, at) for one in operands])
        )
    if known is not None and element == "real" and (gaps := np.isnan(known)).any():
        for operand in operands:
            gaps = gaps & ~np.isnan(operand.known)
        result.origin |= Origin(undefined=bool(gaps.any()))
    return result


def as_int(value: Traced) -> Traced:
    if value.element == "int":
        result = elementwise("add", "int", [value, traced(0)], np.add)
    else:
        result = elementwise("to_int", "int", [value], lambda numbers: numbers.astype(int))
    result.origin = replace(result.origin, floats=False)
    return result


def as_real(value: Traced) -> Traced:
    return elementwise("to_real", "real", [value], lambda numbers: numbers.astype(float))


def where(condition: Any, if_true: Any, if_false: Any) -> Traced:
    operands = [traced(condition), traced(if_true), traced(if_false)]
    if operands[0].element == "real":
        operands[0] = operands[0] != 0
    result = elementwise("select", common_element(operands[1:]), operands, np.where)
    result.boolean = operands[1].boolean and operands[2].boolean
    return result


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
    "logical_xor": lambda left, right: (left != 0) != (right != 0),
    "heaviside": lambda value, at_zero: where(value == 0, at_zero, as_real(value > 0)),
    "deg2rad": lambda value: value * (np.pi / 180),
    "rad2deg": lambda value: value * (180 / np.pi),
}


def call_ufunc(ufunc: np.ufunc, given: tuple, options: dict) -> Any:
    name = ufunc.__name__
    if set(options) == {"out"} and ufunc.nout == 1:
        return _written_to(options["out"][0], call_ufunc(ufunc, given, {}))
    if options:
        return in_numpy(ufunc, f"{name} with these options", given, options)
    operands = [traced(operand) for operand in given]
    if name == "matmul":
        return np.linalg.matmul(*operands)
    if name in BITWISE and all(map(_is_truth, operands)):
        ufunc = getattr(np, name := BITWISE[name])
    # Single truth values may be Python's, which add up as numbers.
    if name in OF_MASKS and all(one.boolean for one in operands) and any(one.shape for one in operands):
        ufunc = getattr(np, name := OF_MASKS[name])
    if name in TRUTHS:
        result = elementwise(TRUTHS[name], "int", operands, ufunc)
        result.boolean, result.origin = True, replace(result.origin, floats=False)
        return result
    if name == "multiply" and common_element(operands) == "int" and _may_overflow(*operands):
        operands[0] = as_real(operands[0])
    if name in KEEPING:
        result = elementwise(KEEPING[name], common_element(operands), operands, ufunc)
        for operand in filter(_may_have_gaps, operands if name in ("maximum", "minimum") else ()):
            result = where(np.isnan(operand), operand, result)  # The program's own functions pass over NaN.
        return result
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


def _may_overflow(left: Traced, right: Traced) -> bool:
    if left.known is None or right.known is None:
        origin = left.origin | right.origin
        return not origin.random and (origin.floats or not (left.shape or right.shape))
    largest = [float(np.abs(np.asarray(one.known, float)).max(initial=0)) for one in (left, right)]
    return largest[0] * largest[1] > LARGEST_EXACT_INTEGER


def _may_have_gaps(value: Traced) -> bool:
    sources = [current().data[name] for name in value.origin.data] if value.known is None else [value.known]
    return value.element == "real" and any(np.isnan(numbers).any() for numbers in sources)


def _written_to(target: Any, result: Traced) -> Traced:
    if isinstance(target, Traced):
        return target.overwritten(broadcast(result, target.shape))
    # `array += value` binds the name to the result, and any other name would keep the old values.
    frame = users_frame()
    frames = [frame, frame.f_back] if frame.f_back and frame is not current().frame else [frame]
    names = sum(value is target for one in frames for value in one.f_locals.values())
    if running(frame) == "BINARY_OP" and names <= 1:
        return result
    fix = "write a = a + x, or make the array with np.array in the model"
    raise current().error("a plain NumPy array cannot be changed in place by the values of a model", fix=fix)


def in_numpy(function: Callable, name: str, arguments: tuple, options: dict) -> Any:
    """Any function at all can be applied to data: it runs now, and its result joins the data."""
    lent: list[tuple[Traced, np.ndarray]] = []

    def plain(value: Any) -> Any:
        if isinstance(value, Traced):
            numbers = traced(value).lent(name, "see posterity.functions for what can be applied to unknowns")
            lent.append((value, numbers))
            return numbers
        return type(value)(map(plain, value)) if type(value) in (list, tuple) else value

    result = function(*map(plain, arguments), **{key: plain(value) for key, value in options.items()})
    origin = origin_of(value for value, _ in lent)
    for value, numbers in lent:
        if not np.array_equal(numbers, value.known, equal_nan=True):  # As np.fill_diagonal does.
            value.overwritten(_wrapped(numbers, origin))
    result = _wrapped(result, origin)
    if function is np.unique and options.get("return_inverse") and np.array_equal(result[1].known, lent[0][1]):
        result[1].codes_of = lent[0][0].codes_of  # Codes of text are their own inverse, and keep their labels.
    return result


def _wrapped(result: Any, origin: Origin) -> Any:
    if isinstance(result, np.ndarray | np.generic) and result.dtype.kind in "iubf":
        return traced(*as_held(np.asarray(result), origin))
    return type(result)(_wrapped(item, origin) for item in result) if type(result) in (list, tuple) else result
