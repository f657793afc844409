"""Statements about a fit, such as `slope > 1`: parsed by a grammar of their own, and evaluated on every draw."""

from collections.abc import Callable
from functools import cache, reduce
from pathlib import Path
from typing import Any

import numpy as np
from lark import Lark, Tree
from numpy.typing import NDArray

from posterity.errors import ModelError, Source, UsageError
from posterity.languages.parsing import load_parser, parse
from posterity.wording import did_you_mean

MOST_CHARACTERS = 600
WORDING = {"NAME": "a name", "NUMBER": "a number", "RELATION": "a comparison", "$END": "the end of the statement"}
RELATIONS = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
ELEMENTWISE: dict[str, Callable] = {
    **{name: getattr(np, name) for name in ("abs", "exp", "log", "log10", "sqrt", "square")},
    "logit": lambda p: np.log(p) - np.log1p(-p),
    "inv_logit": lambda x: 1 / (1 + np.exp(-x)),
}
REDUCTIONS: dict[str, Callable] = {name: getattr(np, name) for name in ("sum", "mean", "min", "max", "all", "any")}

# The draws of a variable or an element, with shape (draw, ...). A constant has one draw.
Lookup = Callable[[str], NDArray]


@cache
def _parser() -> Lark:
    return load_parser(Path(__file__).with_suffix(".lark"))


def parsed(statement: str) -> Tree:
    if len(statement) > MOST_CHARACTERS:
        raise UsageError(f"a statement may have at most {MOST_CHARACTERS} characters")
    try:
        return parse(_parser(), Source("statement", statement), WORDING)
    except ModelError as error:
        fix = "write a comparison, such as 'slope > 1' or '0 < a < b and not c == 2'"
        raise UsageError(f"the statement cannot be read: {error.message}", error.span, fix=fix) from None


def truth_of(statement: str, lookup: Lookup) -> NDArray[np.bool_]:
    """Shape (draw, ...)."""
    with np.errstate(all="ignore"):
        return _truth(_value(parsed(statement), lookup), repr(statement))


def threshold_of(statement: str) -> tuple[str, bool, float] | None:
    """For `theta > 0.5` and its like: the quantity, whether it is to be above the number, and the number."""
    match parsed(statement).children:
        case [Tree(data="variable") as variable, "<" | "<=" | ">" | ">=" as relation, Tree(data="number") as number]:
            return "".join(map(str, variable.children)), ">" in str(relation), float(str(number.children[0]))
    return None


def _truth(value: NDArray, what: str) -> NDArray[np.bool_]:
    if value.dtype.kind != "b" and not np.isin(value, (0, 1)).all():
        raise UsageError(f"{what} is a quantity, and is neither true nor false", fix="compare it, as in 'slope > 1'")
    return value.astype(bool)


def _aligned(operands: list[NDArray]) -> list[NDArray]:
    """A single value goes with every element of an array."""
    if len(shapes := {each.shape[1:] for each in operands} - {()}) > 1:
        raise UsageError(
            "the statement combines arrays of different sizes", cause=f"they are {sorted(map(list, shapes))}"
        )
    rank = max(each.ndim for each in operands)
    return [each.reshape(each.shape + (1,) * (rank - each.ndim)) for each in operands]


def _value(tree: Any, lookup: Lookup) -> NDArray:
    kind, parts = str(tree.data), tree.children
    if kind == "number":
        return np.array([float(parts[0])])
    if kind == "variable":
        return lookup("".join(parts))
    operands = [_value(part, lookup) for part in parts if isinstance(part, Tree)]
    if kind == "call":
        return _called(str(parts[0]), operands)
    operands = _aligned(operands)
    if kind.startswith("logical"):
        return getattr(np, kind)(*(_truth(each, f"a side of '{kind.removeprefix('logical_')}'") for each in operands))
    numbers = [each.astype(float) for each in operands]
    if kind != "comparison":
        return getattr(np, kind)(*numbers)
    if any(np.isnan(each).any() for each in numbers):
        raise UsageError("the statement compares something that is undefined at some of the draws")
    pairs = zip(numbers, parts[1::2], numbers[1:], strict=False)
    return reduce(np.logical_and, (RELATIONS[relation](left, right) for left, relation, right in pairs))


def _called(name: str, operands: list[NDArray]) -> NDArray:
    if name not in (known := [*ELEMENTWISE, *REDUCTIONS]):
        raise UsageError(
            f"a statement has no function {name}", fix=did_you_mean(name, known) or f"use {', '.join(known)}"
        )
    if name in ("min", "max") and len(operands) > 1:
        return reduce(np.minimum if name == "min" else np.maximum, _aligned(operands))
    if len(operands) > 1:
        raise UsageError(f"{name} takes one argument")
    value = _truth(operands[0], f"the argument of {name}") if name in ("all", "any") else operands[0].astype(float)
    return (
        ELEMENTWISE[name](value) if name in ELEMENTWISE else REDUCTIONS[name](value, axis=tuple(range(1, value.ndim)))
    )
