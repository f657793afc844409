"""The functions and operators of BUGS: the shape of each result, its value on data, and its IR."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from posterity.errors import ModelError
from posterity.ir import nodes as ir
from posterity.languages.bugs import building
from posterity.languages.bugs.building import as_int, as_real, call, index, product, with_rank
from posterity.languages.bugs.families import FAMILIES, OBSERVABLE, Family, Shape, node_shape
from posterity.languages.bugs.syntax import Call
from posterity.wording import counted, did_you_mean

EQUALS_GAP = 16 * sys.float_info.epsilon
MANY = range(1, sys.maxsize)


def elementwise(*shapes: Shape) -> Shape | None:
    arrays = {shape for shape in shapes if shape}
    return None if len(arrays) > 1 else next(iter(arrays), ())


@dataclass(frozen=True)
class Function:
    """`compute` works on a batch of values, along the first axis; without it, only compiled code has the value.

    `whole` says when the result is a whole number. `finite` says that finite arguments give a finite result.
    """

    arity: int | range
    build: Callable[..., ir.Expression]
    compute: Callable[..., NDArray] | None = None
    shape: Callable[..., Shape | None] = elementwise
    whole: Literal["always", "like its arguments", "never"] = "never"
    finite: bool = True


def _plain(arity: int, name: str, compute: Callable[..., NDArray] | None, finite: bool = True) -> Function:
    return Function(arity, partial(call, name), compute, finite=finite)


def _exact(arity: int, name: str, compute: Callable[..., NDArray]) -> Function:
    return Function(arity, partial(call, name), compute, whole="like its arguments")


def _test(arity: int, name: str, compute: Callable[..., NDArray]) -> Function:
    return Function(arity, partial(call, name), compute, whole="always")


def _scalar(*_: Shape) -> Shape:
    return ()


def _vector(shape: Shape) -> Shape | None:
    return shape if len(shape) <= 1 else None


def _square(shape: Shape) -> Shape | None:
    return shape if shape == shape[:1] * 2 else None


def _rows(values: NDArray) -> NDArray:
    """Each member of a batch as a vector, first index fastest."""
    return values.reshape(len(values), -1, order="F")


def _reduction(whole_array: str, pair: str, compute: np.ufunc) -> Function:
    def build(*arrays: ir.Expression) -> ir.Expression:
        if whole_array == "prod":  # A product of many counts would overflow an int.
            arrays = tuple(map(as_real, arrays))
        return reduce(partial(call, pair), (call(whole_array, x) if x.type.rank else x for x in arrays))

    def on_data(*arrays: NDArray) -> NDArray:
        return reduce(compute, (compute.reduce(_rows(x), axis=1) for x in arrays))

    return Function(MANY, build, on_data, _scalar, "like its arguments")


def _log_gamma(x: NDArray) -> NDArray:
    valid = (x > 0) & (x < 1e305)
    return np.where(valid, np.vectorize(math.lgamma, otypes=[float])(np.where(valid, x, 1)), np.nan)


def _equals(a: ir.Expression, b: ir.Expression) -> ir.Expression:
    if a.type.element == b.type.element == "int":
        return call("equal", a, b)
    return call("less", call("abs", call("subtract", a, b)), EQUALS_GAP)


def _floor_quotient(a: ir.Expression, b: ir.Expression) -> ir.Expression:
    return call("floor", call("divide", a, b))


def _product_shape(a: Shape, b: Shape) -> Shape | None:
    if not a or not b:  # A 1 by 1 matrix, beside a row or a column.
        return _vector(a or b)
    return (*a[:-1], *b[1:]) if len(a) <= 2 and len(b) <= 2 and a[-1] == b[0] else None


def _product_values(a: NDArray, b: NDArray) -> NDArray:
    inner = a.shape[-1] if a.ndim > 1 and b.ndim > 1 else 1
    return a.reshape(len(a), -1, inner) @ b.reshape(len(b), inner, -1)


def _definite(compute: Callable[[NDArray], NDArray]) -> Callable[[NDArray], NDArray]:
    """A function of symmetric positive definite matrices, and NaN for any others."""

    def guarded(matrices: NDArray) -> NDArray:
        valid = is_definite(matrices)
        matrices = matrices if matrices.ndim == 3 else matrices[:, None, None]
        results = compute(np.where(valid[:, None, None], matrices, np.eye(matrices.shape[1])))
        results[~valid] = np.nan
        return results

    return guarded


def is_definite(matrices: NDArray) -> NDArray:
    if matrices.ndim == 1:
        return matrices > 0
    matrices = np.nan_to_num(matrices, nan=0, posinf=0, neginf=0)
    gaps = np.abs(matrices - matrices.swapaxes(1, 2)).max(axis=(1, 2))
    return (gaps <= 1e-7 * np.abs(matrices).max(axis=(1, 2))) & (np.linalg.eigvalsh(matrices)[:, 0] > 0)


def _on_rank(name: str, rank: int) -> Callable[[ir.Expression], ir.Expression]:
    return lambda x: call(name, with_rank(x, rank))


def _order(x: NDArray) -> NDArray:
    return np.argsort(_rows(x), axis=1, kind="stable") + 1


def _pick(vectors: NDArray, places: NDArray) -> NDArray:
    valid = (places >= 1) & (places <= vectors.shape[1])
    return np.where(valid, vectors[np.arange(len(vectors)), np.where(valid, places, 1).astype(int) - 1], np.nan)


def _build_rank(x: ir.Expression, place: ir.Expression | None = None) -> ir.Expression:
    x = with_rank(x, 1)
    if place:  # As in WinBUGS.
        return call("sum", call("less_equal", x, index(x, as_int(place))))
    return call("sort_indices_asc", call("sort_indices_asc", x))


def _rank_values(x: NDArray, place: NDArray | None = None) -> NDArray:
    return _order(_order(x)) if place is None else (_rows(x) <= _pick(_rows(x), place)[:, None]).sum(axis=1)


def _interpolate(x: ir.Expression, knots: ir.Expression, heights: ir.Expression) -> ir.Expression:
    """The first height, plus the share of each rise that lies to the left of `x`."""
    knots, heights = with_rank(knots, 1), with_rank(heights, 1)
    count = call("subtract", building.length(knots), 1)
    left = call("head", knots, count)
    share = call("divide", call("subtract", x, left), call("subtract", call("tail", knots, count), left))
    rises = call("subtract", call("tail", heights, count), call("head", heights, count))
    return call("add", index(heights, 1), call("dot_product", call("fmin", call("fmax", share, 0.0), 1.0), rises))


def _repeat(x: ir.Expression, times: ir.Expression) -> ir.Expression:
    x, times = call("flatten_by_column", x), as_int(times)
    if not times.type.rank:
        return call("flatten", call("fill", x, times))
    position = building.counter(times, "copy")
    source = call("add", call("sum", call("less", call("cumulative_sum", times), position)), 1)
    return building.tabulate(position, call("sum", times), index(x, source))


def _count_up(first: ir.Expression, last: ir.Expression) -> ir.Expression:
    position, before = building.counter(last, "member"), call("subtract", as_int(first), 1)
    return building.tabulate(position, call("subtract", as_int(last), before), call("add", before, position))


def _round_to_digits(x: ir.Expression, digits: ir.Expression) -> ir.Expression:
    """Ties go to the even neighbour."""
    scale = call("pow", 10.0, digits)
    scaled = call("multiply", x, scale)
    nearest = call("round", scaled)
    tie = call("equal", call("abs", call("subtract", nearest, scaled)), 0.5)
    return call(
        "divide", call("select", tie, call("multiply", 2.0, call("round", call("divide", scaled, 2.0))), nearest), scale
    )


def _product(a: NDArray, b: NDArray) -> NDArray:
    return np.where((a == 0) | (b == 0), 0.0, a * b)


FUNCTIONS = {
    "+": _exact(2, "add", np.add),
    "-": _exact(2, "subtract", np.subtract),
    "*": Function(2, partial(product, "multiply"), _product, whole="like its arguments"),
    "neg": _exact(1, "negate", np.negative),
    "abs": _exact(1, "abs", np.abs),
    "/": _plain(2, "divide", np.divide, finite=False),
    "^": _plain(2, "pow", np.power, finite=False),
    "pow": _plain(2, "pow", np.power, finite=False),
    "%/%": Function(2, _floor_quotient, np.floor_divide, whole="always", finite=False),
    "%%": Function(
        2,
        lambda a, b: call("subtract", a, call("multiply", b, _floor_quotient(a, b))),
        np.mod,
        whole="like its arguments",
        finite=False,
    ),
    "<": _test(2, "less", np.less),
    "<=": _test(2, "less_equal", np.less_equal),
    ">": _test(2, "greater", np.greater),
    ">=": _test(2, "greater_equal", np.greater_equal),
    "==": _test(2, "equal", np.equal),
    "!=": _test(2, "not_equal", np.not_equal),
    "&&": _test(2, "logical_and", np.logical_and),
    "||": _test(2, "logical_or", np.logical_or),
    "!": _test(1, "logical_not", np.logical_not),
    "step": Function(1, lambda x: call("greater_equal", x, 0), lambda x: x >= 0, whole="always"),
    "equals": Function(2, _equals, lambda a, b: np.abs(a - b) < EQUALS_GAP, whole="always"),
    "ifelse": _exact(3, "select", np.where),
    "round": Function(1, lambda x: call("floor", call("add", x, 0.5)), lambda x: np.floor(x + 0.5), whole="always"),
    "trunc": _test(1, "trunc", np.trunc),
    "floor": _test(1, "floor", np.floor),
    "ceiling": _test(1, "ceil", np.ceil),
    **{
        name: _plain(1, name, getattr(np, name))
        for name in ("exp", "expm1", "sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
    **{name: _plain(1, name, getattr(np, name), finite=False) for name in ("log", "log10", "log1p", "sqrt")},
    **{
        prefix + name: _plain(1, f"a{name}", getattr(np, f"arc{name}"), finite=False)
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
        for prefix in ("a", "arc")
    },
    **dict.fromkeys(["loggam", "lgamma"], _plain(1, "lgamma", _log_gamma, finite=False)),
    "logfact": Function(1, lambda x: call("lgamma", call("add", x, 1)), lambda x: _log_gamma(x + 1), finite=False),
    "logit": _plain(1, "logit", lambda p: np.log(p) - np.log1p(-p), finite=False),
    "ilogit": _plain(1, "inv_logit", lambda x: 1 / (1 + np.exp(-x))),
    "probit": _plain(1, "inv_Phi", None, finite=False),
    "phi": _plain(1, "Phi", lambda x: np.vectorize(math.erfc, otypes=[float])(-x / math.sqrt(2)) / 2),
    "cloglog": _plain(1, "cloglog", lambda p: np.log(-np.log1p(-p)), finite=False),
    "icloglog": _plain(1, "inv_cloglog", lambda x: -np.expm1(-np.exp(x))),
    "gammap": _plain(2, "gamma_p", None),
    "sum": _reduction("sum", "add", np.add),
    "prod": _reduction("prod", "multiply", np.multiply),
    "min": _reduction("min", "fmin", np.minimum),
    "max": _reduction("max", "fmax", np.maximum),
    "mean": Function(1, partial(call, "mean"), lambda x: _rows(x).mean(axis=1), _scalar),
    "sd": Function(1, partial(call, "sd"), lambda x: _rows(x).std(axis=1, ddof=1), lambda x: () if x else None),
    "inprod": Function(
        2,
        lambda a, b: product("dot_product" if a.type.rank else "multiply", a, b),
        lambda a, b: (_rows(a) * _rows(b)).sum(axis=1),
        lambda a, b: () if a == b else None,
        "like its arguments",
    ),
    "c": Function(
        MANY,
        lambda *parts: call("concatenate", *(call("flatten_by_column", x) if x.type.rank > 1 else x for x in parts)),
        lambda *parts: np.concatenate([_rows(x) for x in parts], axis=1),
        lambda *shapes: (sum(map(math.prod, shapes)),),
        "like its arguments",
    ),
    "sort": Function(1, _on_rank("sort_asc", 1), lambda x: np.sort(_rows(x)), _vector, "like its arguments"),
    "order": Function(1, _on_rank("sort_indices_asc", 1), _order, _vector, "always"),
    "rank": Function(
        range(1, 3), _build_rank, _rank_values, lambda x, *s: None if len(x) > 1 or any(s) else () if s else x, "always"
    ),
    "ranked": Function(
        2,
        lambda x, place: index(call("sort_asc", with_rank(x, 1)), as_int(place)),
        lambda x, place: _pick(np.sort(_rows(x)), place),
        lambda x, place: None if len(x) > 1 or place else (),
        "like its arguments",
    ),
    "%*%": Function(
        2,
        lambda a, b: product("matmul" if a.type.rank and b.type.rank else "multiply", a, b),
        _product_values,
        _product_shape,
    ),
    "t": Function(
        1,
        lambda x: call("transpose", x) if x.type.rank == 2 else x,
        lambda x: x.swapaxes(1, 2) if x.ndim == 3 else x,
        lambda x: x[::-1] if len(x) <= 2 else None,
        "like its arguments",
    ),
    "inverse": Function(1, _on_rank("inverse_spd", 2), _definite(lambda x: np.linalg.inv(x)), _square),
    "logdet": Function(
        1,
        _on_rank("log_determinant_spd", 2),
        _definite(lambda x: np.linalg.slogdet(x)[1]),
        lambda x: None if _square(x) is None else (),
    ),
    "mexp": Function(1, _on_rank("matrix_exp", 2), None, _square),
    "interp.lin": Function(
        3,
        _interpolate,
        lambda x, knots, heights: np.array(list(map(np.interp, x, _rows(knots), _rows(heights)))),
        lambda x, knots, heights: () if not x and knots == heights and len(knots) <= 1 else None,
    ),
    "dinterval": Function(
        2,
        lambda x, cuts: call("sum", call("less", cuts, x)),
        lambda x, cuts: (_rows(cuts) < x[:, None]).sum(axis=1),
        lambda x, cuts: None if x or len(cuts) > 1 else (),
        "always",
    ),
    "dround": Function(2, _round_to_digits, lambda x, digits: np.round(x * 10**digits) / 10**digits),
    "dsum": Function(
        MANY,
        lambda *terms: reduce(partial(call, "add"), terms),
        lambda *terms: reduce(operator.add, terms),
        whole="like its arguments",
    ),
    # The shapes of these depend on values, or their values on shapes, so the evaluation knows them by name.
    ":": Function(2, _count_up, whole="always"),
    "rep": Function(2, _repeat, whole="like its arguments"),
    "length": Function(1, partial(call, "num_elements"), whole="always"),
    "nrow": Function(1, lambda x: building.length(with_rank(x, 1)), whole="always"),
    "dim": Function(1, lambda x: call("dims", with_rank(x, 1)), whole="always"),
}
MEASURES = ("length", "nrow", "dim")


def _each(build: Callable[..., ir.Expression], *operands: ir.Expression) -> ir.Expression:
    """A function of single numbers, taken element by element."""
    array = max(operands, key=lambda operand: operand.type.rank)
    if not array.type.rank:
        return build(*operands)
    position = building.counter(array, f"element{array.type.rank}:{array.span.end if array.span else 0}")
    elements = (index(operand, position) if operand.type.rank else operand for operand in operands)
    return building.tabulate(position, building.length(array), _each(build, *elements))


def _distribution_functions(name: str, family: Family) -> dict[str, Function]:
    """`dnorm`, `pnorm`, `qnorm` and `logdensity.norm`, and their like."""

    def log_value(kind: Literal["log_density", "log_cdf"], x: ir.Expression, *arguments: ir.Expression) -> ir.Density:
        law = ir.Law(*family.law(list(arguments)), spelling=name, span=x.span)
        return ir.Density(with_rank(x, family.rank), law, kind, span=x.span)

    def value(kind: Any, *operands: ir.Expression) -> ir.Expression:
        return call("exp", log_value(kind, *operands))

    def quantile(p: ir.Expression, *arguments: ir.Expression) -> ir.Expression:
        entry, converted = family.law(list(arguments))
        return call(f"{entry}_quantile", p, *converted)

    def shape(x: Shape, *arguments: Shape) -> Shape | None:
        return () if node_shape(name, list(arguments)) == x else None

    stem = name.removeprefix("d")
    logarithm = Function(len(family.parameters) + 1, partial(log_value, "log_density"), shape=shape, finite=False)
    functions = {f"logdensity.{stem}": logarithm}
    if not family.rank and not any(parameter.rank for parameter in family.parameters):
        mapped = partial(Function, logarithm.arity)
        functions[name] = mapped(partial(_each, partial(value, "log_density")), finite=False)
        functions[f"p{stem}"] = mapped(partial(_each, partial(value, "log_cdf")))
        whole: Any = "always" if family.discrete else "never"
        functions[f"q{stem}"] = mapped(partial(_each, quantile), whole=whole, finite=False)
    return functions


for _name, _family in FAMILIES.items():
    if _family.entry and _name.startswith("d") and _name not in OBSERVABLE:
        FUNCTIONS |= _distribution_functions(_name, _family)

NO_CUT = "a model with cut() has no joint density to sample; fit its first stage alone, then pass the draws on as data"


def check_call(node: Call) -> None:
    if node.name not in FUNCTIONS:
        fix = NO_CUT if node.name == "cut" else did_you_mean(node.name, FUNCTIONS)
        if node.name in FAMILIES:
            fix = f"{node.name} is a distribution, so it follows ~"
        raise ModelError(f"unknown function {node.name}", node.span, fix=fix)
    arity, count = FUNCTIONS[node.name].arity, len(node.arguments)
    if count not in (arity if isinstance(arity, range) else (arity,)):
        cause = (
            f"it takes {arity}" if isinstance(arity, int) else f"it takes {'1 or more' if arity is MANY else '1 or 2'}"
        )
        fix = "to draw from a distribution, write ~ in place of <-" if node.name in FAMILIES else None
        raise ModelError(f"{node.name} cannot take {counted(count, 'argument')}", node.span, cause, fix)
