"""The names that a model's function sees: its own, with `range`, NumPy's makers and plain arrays made traceable."""

from collections.abc import Callable
from functools import wraps
from types import CellType, FunctionType
from typing import Any

import numpy as np

from posterity.languages.python import array_functions, loops
from posterity.languages.python.frames import closure_of, names_in
from posterity.languages.python.numpy_functions import FUNCTIONS, call_function
from posterity.languages.python.operations import in_numpy
from posterity.languages.python.values import Traced, has_traced, traced

OWN_MAKERS = ("zeros", "ones", "empty", "full")
CONSTANT_MAKERS = ("arange", "linspace", "eye", "identity")


def _array(value: Any, dtype: Any = None, **options: Any) -> Any:
    if options or not (has_traced(value) or np.asarray(value).dtype.kind in "iubf"):
        return np.array(value, dtype, **options)
    return array_functions.array(value, dtype)


def _asarray(value: Any, dtype: Any = None, **options: Any) -> Any:
    return value if isinstance(value, Traced) and dtype in (None, value.dtype) else _array(value, dtype, **options)


def _isinstance(value: Any, kinds: Any) -> bool:
    """A model's values are of the types that they stand for."""
    if isinstance(value, Traced):
        value = np.zeros(0) if value.shape else np.float64(0) if value.dtype == float else 0
    return isinstance(value, kinds)


def _constant(maker: Callable) -> Callable:
    return wraps(maker)(lambda *arguments, **options: in_numpy(maker, f"np.{maker.__name__}", arguments, options))


MAKERS: dict[str, Callable] = {
    "array": _array,
    "asarray": _asarray,
    "isscalar": lambda value: not value.shape if isinstance(value, Traced) else np.isscalar(value),
    **{name: getattr(array_functions, name) for name in OWN_MAKERS},
    **{name: _constant(getattr(np, name)) for name in CONSTANT_MAKERS},
}


class _Dispatching:
    """One of NumPy's functions, made to notice a model's values in a list too, as in `np.sum([a, b])`."""

    def __init__(self, function: Any):
        self.function = function

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if not has_traced(arguments) or any(isinstance(argument, Traced) for argument in arguments):
            return self.function(*arguments, **options)
        if isinstance(self.function, np.ufunc):
            return self.function(*map(traced, arguments), **options)
        return call_function(self.function, arguments, options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.function, name)


class _NumPy:
    """NumPy, except that the arrays it makes from nothing can hold unknowns and be indexed by them."""

    def __getattr__(self, name: str) -> Any:
        found = MAKERS.get(name) or getattr(np, name)
        return _Dispatching(found) if isinstance(found, np.ufunc) or name in FUNCTIONS else found


def traceable(function: FunctionType) -> FunctionType:
    """A copy of the function, and of the helpers beside it that it calls. The user's own names are not touched."""
    namespace = loops.BUILT_INS | {"isinstance": _isinstance} | function.__globals__
    makers = {id(getattr(np, name)): maker for name, maker in MAKERS.items()}
    copies: dict[int, Any] = {}

    def stand_in(value: Any) -> Any:
        if value is np:
            return _NumPy()
        if isinstance(value, np.ndarray) and value.dtype.kind in "iubf":
            if id(value) not in copies:
                copies[id(value)] = array_functions.array(value)
            return copies[id(value)]
        if isinstance(value, FunctionType) and value.__globals__ is function.__globals__:
            return copies.get(id(value)) or copied(value)
        return makers.get(id(value), value)

    def copied(original: FunctionType) -> FunctionType:
        cells = tuple(CellType() for _ in original.__closure__ or ())
        copy = copies[id(original)] = FunctionType(original.__code__, namespace, None, original.__defaults__, cells)
        copy.__kwdefaults__ = original.__kwdefaults__
        values = closure_of(original)
        for name, cell in zip(original.__code__.co_freevars, cells, strict=True):
            if name in values:
                cell.cell_contents = stand_in(values[name])
        for name in sorted(names_in(original.__code__) & function.__globals__.keys()):
            namespace[name] = stand_in(function.__globals__[name])
        return copy

    return copied(function)
