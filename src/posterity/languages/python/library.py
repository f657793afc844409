"""The program's library of functions, under Stan's names, for what NumPy lacks."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from posterity.errors import ModelError
from posterity.ir.nodes import Closure, Name, Type
from posterity.languages.python import array_functions
from posterity.languages.python.assembly import scoped
from posterity.languages.python.operations import REALS, elementwise
from posterity.languages.python.statements import factor, observe
from posterity.languages.python.trace import Shape, current, tracing
from posterity.languages.python.values import Origin, Traced, call, origin_of, record, traced

# These count elements from 1, or have several results; NumPy's indexing does the work of the former.
LEFT_OUT = {
    "block", "col", "row", "sub_col", "sub_row", "segment", "rank", "sort_indices_asc", "sort_indices_desc",
    "one_hot_vector", "one_hot_row_vector", "one_hot_array", "one_hot_int_array", "hmm_latent_rng",
}  # fmt: skip
ODE_SOLVERS = ("ode_rk45", "ode_ckrk", "ode_adams", "ode_bdf")
ELEMENTWISE = {*REALS.values(), "log1p_exp", "log1m_exp", "log1m", "log1m_inv_logit", "log_diff_exp", "inv_cloglog"}


def _closure(function: Callable, shapes: list[Shape], result: Shape) -> tuple[Closure, Origin]:
    trace = current()
    names = tuple(Name(trace.fresh("argument"), Type("real", len(shape))) for shape in shapes)
    with trace.nested() as body:
        arguments = [Traced(name, shape, Origin(random=True)) for name, shape in zip(names, shapes, strict=True)]
        value = traced(function(*arguments))
        if value.shape != result:
            raise trace.error(f"the function must give an array of shape {result}, but gives {value.shape}")
        node = value.node
    return Closure(names, scoped(tuple(body), node), span=trace.span()), value.origin


def _higher_order(name: str, closure: tuple[Closure, Origin], shape: Shape, arguments: list[Traced]) -> Traced:
    node = call(name, "real", len(shape), closure[0], *(argument.node for argument in arguments))
    return record(node, node.type, shape, origin_of(arguments) | closure[1])


def _ode(name: str, slope: Callable, start: Any, start_time: Any, times: Any, *controls: Any) -> Traced:
    """The states at `times`, one in each row. `slope(t, y)` is the derivative of the state."""
    arguments = [traced(argument) for argument in (start, start_time, times, *controls)]
    state = (len(arguments[0]),)
    return _higher_order(name, _closure(slope, [(), state], state), (len(arguments[2]), *state), arguments)


def _root(name: str, residual: Callable, guess: Any, *controls: Any) -> Traced:
    """The vector at which `residual` is zero."""
    arguments = [traced(argument) for argument in (guess, *controls)]
    shape = (len(arguments[0]),)
    return _higher_order(name, _closure(residual, [shape], shape), shape, arguments)


def integrate(integrand: Callable, low: Any, high: Any, *controls: Any) -> Traced:
    """The integral of `integrand(x)` from `low` to `high`."""
    closure = _closure(lambda x, _: integrand(x), [(), ()], ())
    return _higher_order("integrate_1d", closure, (), [traced(argument) for argument in (low, high, *controls)])


def logsumexp(value: Any, axis: Any = None, *, keepdims: bool = False) -> Traced:
    return array_functions.reduce("log_sum_exp", None, value, axis, keepdims=keepdims)


def inv_logit(log_odds: Any) -> Any:
    """1 / (1 + exp(-log_odds)). It works outside a model too, on draws."""

    def numbers(values: Any) -> Any:
        return np.exp(-np.logaddexp(0, -np.asarray(values, float)))

    return elementwise("inv_logit", "real", [traced(log_odds)], numbers) if tracing() else numbers(log_odds)


def logit(chance: Any) -> Any:
    def numbers(values: Any) -> Any:
        return np.log(values) - np.log1p(-np.asarray(values, float))

    return elementwise("logit", "real", [traced(chance)], numbers) if tracing() else numbers(chance)


OWN: dict[str, Callable] = {
    **{function.__name__: function for function in (observe, factor, integrate, logsumexp, inv_logit, logit)},
    **{name: getattr(array_functions, name) for name in ("array", "zeros", "ones", "empty", "full")},
    **{name: partial(_ode, name) for name in ODE_SOLVERS},
    **{name: partial(_root, name) for name in ("solve_newton", "solve_powell")},
}


def _call(name: str, *given: Any) -> Traced:
    from posterity.maths.functions.results import Sized, describe

    trace, arguments = current(), [traced(argument) for argument in given]
    if name in ELEMENTWISE and not (name == "log_sum_exp" and len(arguments) == 1):
        return elementwise(name, "real", arguments)
    sized = [
        int(one) if one.fixed and one.element == "int" and not one.shape else Sized(one.element, one.shape)
        for one in arguments
    ]
    try:
        result = describe(name, *sized)
    except ModelError as error:
        raise trace.error(error.message, error.cause) from None
    except (TypeError, ValueError, AttributeError, IndexError):
        shapes = ", ".join(str(argument.shape) for argument in arguments)
        raise trace.error(f"{name} does not take arguments of these shapes: {shapes}") from None
    if isinstance(result, tuple) or None in result.shape or result.element == "complex":
        raise trace.error(
            f"{name} gives several results, complex ones or one of no fixed size, which Python models lack"
        )
    node = call(name, result.element, len(result.shape), *(argument.node for argument in arguments))
    return record(node, node.type, result.shape, origin_of(arguments))


def names() -> list[str]:
    from posterity.maths.functions import FUNCTIONS

    return sorted({*OWN, *(name for name in FUNCTIONS if function(name))})


@cache
def function(name: str) -> Callable | None:
    from posterity.maths.functions import FUNCTIONS

    if name in OWN:
        return OWN[name]
    if name not in FUNCTIONS or name in LEFT_OUT or name.startswith(("csr_", "integrate_", "ode_", "dae")):
        return None
    return partial(_call, name)
