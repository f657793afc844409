"""The names that a model's function sees: its own, with `range`, NumPy's makers and plain arrays made traceable."""

from collections.abc import Callable
from functools import wraps
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np

from posterity.languages.python import array_functions, loops
from posterity.languages.python.operations import in_numpy
from posterity.languages.python.values import has_traced

OWN_MAKERS = ("zeros", "ones", "empty", "full")
CONSTANT_MAKERS = ("arange", "linspace", "eye", "identity")


def _array(value: Any, dtype: Any = None, **options: Any) -> Any:
    if options or not (has_traced(value) or np.asarray(value).dtype.kind in "iubf"):
        return np.array(value, dtype, **options)
    return array_functions.array(value, dtype)


def _constant(maker: Callable) -> Callable:
    return wraps(maker)(lambda *arguments, **options: in_numpy(maker, f"np.{maker.__name__}", arguments, options))


MAKERS: dict[str, Callable] = {
    "array": _array,
    "asarray": _array,
    **{name: getattr(array_functions, name) for name in OWN_MAKERS},
    **{name: _constant(getattr(np, name)) for name in CONSTANT_MAKERS},
}


class _NumPy:
    """NumPy, except that the arrays it makes from nothing can hold unknowns and be indexed by them."""

    def __getattr__(self, name: str) -> Any:
        return MAKERS.get(name) or getattr(np, name)


def _names_in(code: CodeType) -> set[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*map(_names_in, inner))


def traceable(function: FunctionType) -> FunctionType:
    """A copy of the function, and of the helpers beside it that it calls. The user's own names are not touched."""
    namespace = {"range": loops.range} | function.__globals__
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
        for new, old in zip(cells, original.__closure__ or (), strict=True):
            if _is_set(old):
                new.cell_contents = stand_in(old.cell_contents)
        for name in sorted(_names_in(original.__code__) & function.__globals__.keys()):
            namespace[name] = stand_in(function.__globals__[name])
        return copy

    return copied(function)


def _is_set(cell: CellType) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return False
    return True
