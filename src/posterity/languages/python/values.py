"""The arrays that a model's function computes with. Each operation on one is recorded as a statement."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.ir.nodes import Call, Expression, Literal, Type
from posterity.languages.python.frames import Site, receiver, site_of, users_frame
from posterity.languages.python.trace import Scope, Shape, Trace, current

# Each is NumPy's function of the same name.
METHODS = {
    "sum", "prod", "mean", "std", "var", "min", "max", "cumsum", "cumprod", "dot", "ravel", "transpose", "squeeze",
    "clip", "copy", "any", "all", "diagonal", "trace", "astype", "repeat", "take", "swapaxes",
}  # fmt: skip
LARGEST_EXACT_INTEGER = 2**53
LARGEST_RECIPE = 100  # Operations. Those that an expression shares are counted, and done, each time.


@dataclass(frozen=True)
class Origin:
    """What a value depends on: data by name, any unknown, and the rounds of loops.

    Data that are whole numbers are held as integers, to serve as indices and counts. With `floats`, NumPy would have
    this value as floats all the same, and other libraries get it so. With `undefined`, a computation has made a NaN,
    which must not pass for a missing value.
    """

    data: frozenset[str] = frozenset()
    random: bool = False
    loops: frozenset[Site] = frozenset()
    floats: bool = False
    undefined: bool = False

    def __or__(self, other: Origin) -> Origin:
        return Origin(*map(operator.or_, vars(self).values(), vars(other).values()))


class Recipe:
    """How to work out one element of an array alone: `make` of its indices, while the operands stay as they are."""

    def __init__(self, operands: list[Traced], make: Callable[[tuple], Traced]):
        self.make = make
        self.operands = [(operand, operand.changes) for operand in operands]
        self.size: int = 1 + sum(operand.recipe.size for operand in operands if operand.recipe)

    @property
    def holds(self) -> bool:
        return self.size <= LARGEST_RECIPE and all(
            operand.changes == changes and not operand.is_stale for operand, changes in self.operands
        )


def _module(name: str) -> Any:
    return import_module(f"posterity.languages.python.{name}")  # These build on this module.


def _operator(function: Callable, reflected: bool = False) -> Callable:
    def method(self: Traced, other: Any) -> Any:
        if other is None:
            return NotImplemented
        if isinstance(other, str):
            fix = "labels arrive as codes from 0, in sorted order; compare with the code, or give a column of 0 and 1"
            raise current().error(f"a model computes with numbers, and {other!r} is text", fix=fix)
        return function(other, self) if reflected else function(self, other)

    return method


def _in_place(function: Callable) -> Callable:
    def method(self: Traced, other: Any) -> Traced:
        result = function(self, other)
        return self.overwritten(result) if self.shape and result.shape == self.shape else result

    return method


class Traced:
    """`known` holds the numbers wherever the data settle them.

    In a loop, a scalar's `known` has one axis for each enclosing loop, the outermost last, and so holds every round.
    """

    def __init__(self, node: Expression, shape: Shape, origin: Origin, known: NDArray | None = None):
        self.trace: Trace = current()
        self.scope: Scope = self.trace.scopes[-1]
        self._shape = shape
        self.origin = origin
        self.known: Any = known
        self.site: Site | None = None  # Where it was made, if it may be assigned to.
        self.boolean = known is not None and known.dtype == bool
        self.codes_of: str | None = None  # The data, if these are some of their elements, unchanged.
        self.blank = False  # From `np.empty`.
        self.given: Traced | None = None  # For data whose gaps are unknowns, the data as they came.
        self.written: NDArray | None = None  # For a blank array, how often each element was assigned.
        self.reads = 0  # How often anything has used it, or its length.
        self.changes = 0
        self.view_of: tuple[Traced, int] | None = None  # What NumPy would share memory with, and its changes so far.
        self.changed_through_view: Traced | None = None
        self.superseded_in: Site | None = None  # A loop that changed a copy in its place.
        self.twins: list[Traced] = []  # What may be the same array in Python, since the loop `twinned_in`.
        self.twinned_in: Site | None = None
        self.recipe: Recipe | None = None
        self._node = node

    def overwritten(self, values: Traced) -> Traced:
        """After a change of all its elements in place. What cannot be changed gives way to `values`."""
        if self.site is None:
            # In `a[i] += x` an assignment follows. Anywhere else, other names would miss the change.
            (self.view_of[0] if self.view_of else self).changed_through_view = values
            return values
        if self.blank or self.twins or self.scope is not values.scope:
            self[...] = values
        else:  # Other names for this array see the change, and the program needs no assignment.
            vars(self).update(vars(values), changes=self.changes + 1, reads=self.reads)
        return self

    def share_with(self, base: Traced) -> None:
        """Mark this copy as what NumPy would make a view, so that any use which could tell the two apart is refused."""
        self.site = None
        if self.shape:
            self.view_of = base.view_of or (base, base.changes)

    @property
    def node(self) -> Expression:
        trace = current()
        if self.trace is not trace:
            raise trace.error("this value belongs to another run of a model", fix="pass it in as data")
        if self.scope not in trace.scopes:
            trace.unroll([self.scope.site] if self.scope.site else [], "a value from inside it is used after it")
            raise trace.error("this value cannot be used outside the function that made it")
        self._refuse_if_stale()
        self.reads += 1
        return self._node

    @property
    def is_stale(self) -> bool:
        base, changes = self.view_of or (self, self.changes)
        return bool(base.superseded_in) or base.changed_through_view is not None or base.changes != changes

    def _refuse_if_stale(self) -> None:
        base = self.view_of[0] if self.view_of else self
        if base.superseded_in:
            current().unroll([base.superseded_in], "it changes an array that has another name")
        if base.changed_through_view is not None:
            fix = "write a = a + x for a += x, or a[i] += x for a change of one part, or work on a .copy()"
            raise current().error("this array, or a part of it, was changed in place under another name", fix=fix)
        if self.view_of and self.view_of[0].changes != self.view_of[1]:
            fix = "take the part again, or keep its old values with .copy()"
            raise current().error("this is a part of an array that has changed since the part was taken", fix=fix)

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def element(self) -> Any:
        return self._node.type.element

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(bool if self.boolean else int if self.element == "int" and not self.origin.floats else float)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def fixed(self) -> bool:
        """Whether it has one known value."""
        return self.known is not None and not self.origin.loops

    def concrete(self, use: str, fix: str) -> NDArray:
        """The numbers, for a `use` that Python or a library makes of them at once."""
        self._refuse_if_stale()
        self.reads += 1
        if self.fixed:
            return self.known
        trace = current()
        if not self.origin.random:
            trace.unroll(self.origin.loops, f"{use} needs a value that changes from round to round")
        what = "an unknown" if self.origin.random else "a value that is computed only when the model runs"
        error = trace.error(f"{use} cannot depend on {what}", "the function runs once, to write the model down", fix)
        if trace.site()[0].co_exceptiontable:
            trace.refusal = error
        raise error

    def lent(self, use: str, fix: str) -> NDArray:
        """A copy of the numbers, of the type that NumPy would have them in."""
        numbers = self.concrete(use, fix)
        if self.dtype == float and self.element == "int":
            if self.origin.data <= self.trace.lessons.whole:
                return np.array(numbers)
            self.trace.lent_as_floats = self.origin.data
        return np.array(numbers, self.dtype)

    def __bool__(self) -> bool:
        fix = "use np.where(condition, a, b), np.maximum or np.minimum, with & and | for `and` and `or`"
        return bool(self.concrete("a Python `if`, `while`, `and`, `or`, `min` or `max`", fix))

    def __index__(self) -> int:
        number = self.concrete("a Python integer", "to pick from a list, make it an array with np.array")
        return int(number) if not number.ndim and number % 1 == 0 else operator.index(number)

    def __int__(self) -> int:
        return int(self.concrete("a Python integer", "use .astype(int)"))

    def __float__(self) -> float:
        return float(self.concrete("a Python number", "use NumPy's functions, such as np.exp for math.exp"))

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray:
        fix = "use NumPy's functions or posterity.functions, which has softmax, logsumexp, array, zeros and empty"
        return np.asarray(self.lent("a plain NumPy array", fix), dtype)

    def __round__(self, digits: int | None = None) -> Any:
        return round(float(self), digits)

    def __format__(self, specification: str) -> str:
        return format(self.known[()], specification) if self.fixed else repr(self)

    def __hash__(self) -> int:
        if self.shape:
            raise TypeError("an array cannot be a key")
        return hash(self.concrete("a key of a dictionary", "put the values in an array, and index that").item())

    def __len__(self) -> int:
        if not self.shape:
            raise current().error("this is a single number, so it has no length")
        self.reads += 1
        return self.shape[0]

    def __iter__(self) -> Iterator[Traced]:
        return iter(_module("loops").Rows(len(self), self.__getitem__))

    def __repr__(self) -> str:
        return repr(self.known) if self.fixed else f"<{self.element} value of shape {self.shape} in a model>"

    def __getitem__(self, key: Any) -> Traced:
        return _module("indexing").read(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if value is self.changed_through_view:
            self.changed_through_view = None
        _module("statements").store(self, key, value)
        self.changes += 1
        for twin in self.twins:
            if twin is not self and self.twinned_in and not twin.superseded_in:
                twin.superseded_in = self.twinned_in
                if twin.scope in self.trace.scopes[:-1]:  # The next round may use it, where this one has already.
                    twin._refuse_if_stale()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        return _module("numpy_functions").call_ufunc_method(ufunc, method, operands, options)

    def __array_function__(self, function: Callable, types: Any, arguments: tuple, options: dict) -> Any:
        return _module("numpy_functions").call_function(function, arguments, options)

    def __getattr__(self, name: str) -> Any:
        if name in METHODS:
            return lambda *arguments, **options: _module("numpy_functions").call_method(self, name, arguments, options)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"the arrays of a model have no attribute {name!r}")
        if callable(method := getattr(np.ndarray, name)):
            return lambda *given, **options: _module("operations").in_numpy(method, f".{name}", (self, *given), options)
        numbers = self.lent(f".{name}", "use a function of NumPy or posterity.functions")
        numbers.flags.writeable = False  # A change of this copy would be lost.
        return getattr(numbers, name)

    @property
    def T(self) -> Traced:
        return self.transpose()

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    def flatten(self, order: str = "C") -> Traced:
        return self.ravel(order).copy()

    __pandas_priority__ = 5000  # So that `column * unknown` comes here.

    __add__, __radd__ = _operator(np.add), _operator(np.add, True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, True)
    __floordiv__, __rfloordiv__ = _operator(np.floor_divide), _operator(np.floor_divide, True)
    __mod__, __rmod__ = _operator(np.remainder), _operator(np.remainder, True)
    __pow__, __rpow__ = _operator(np.power), _operator(np.power, True)
    __matmul__, __rmatmul__ = _operator(np.matmul), _operator(np.matmul, True)
    __and__, __rand__ = _operator(np.bitwise_and), _operator(np.bitwise_and, True)
    __or__, __ror__ = _operator(np.bitwise_or), _operator(np.bitwise_or, True)
    __xor__, __rxor__ = _operator(np.bitwise_xor), _operator(np.bitwise_xor, True)
    __iand__, __ior__, __ixor__ = _in_place(np.bitwise_and), _in_place(np.bitwise_or), _in_place(np.bitwise_xor)
    __ipow__, __ifloordiv__, __imod__ = _in_place(np.power), _in_place(np.floor_divide), _in_place(np.remainder)
    __iadd__, __isub__ = _in_place(np.add), _in_place(np.subtract)
    __imul__, __itruediv__ = _in_place(np.multiply), _in_place(np.divide)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)

    def __divmod__(self, other: Any) -> tuple[Traced, Traced]:
        return self // other, self % other

    def __neg__(self) -> Any:
        return np.negative(self)

    def __pos__(self) -> Traced:
        return self

    def __abs__(self) -> Any:
        return np.absolute(self)

    def __invert__(self) -> Any:
        return np.invert(self)


def origin_of(values: Iterable[Traced]) -> Origin:
    origin = Origin()
    for value in values:
        origin |= value.origin
    return origin


def record(node: Expression | None, kind: Type, shape: Shape, origin: Origin, known: Any = None) -> Traced:
    """Give an expression a variable of its own, under the name that the user is about to give it."""
    trace, frame = current(), users_frame()
    named, site = receiver(frame), site_of(frame)
    name = trace.declare(named[1] if named else "value", kind, shape, node)
    result = Traced(name, shape, origin, None if known is None else np.asarray(known))
    result.site = site
    if site in trace.lessons.filled_in_loops and shape:
        result.known = None
    return result


def result_of(node: Expression, shape: Shape, operands: Iterable[Traced], known: Any = None) -> Traced:
    return record(node, node.type, shape, origin_of(operands), known)


def call(function: str, element: Any, rank: int, *arguments: Any) -> Call:
    return Call(function, arguments, Type(element, rank), span=current().span())


def has_traced(value: Any) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    return isinstance(value, Traced) or (isinstance(value, list | tuple) and any(map(has_traced, value)))


def traced(value: Any, origin: Origin | None = None) -> Traced:
    """Any number, array or nested list as a value of the model."""
    if isinstance(value, Traced):
        value.node  # noqa: B018  A draw takes its name and its shape on first use.
        return value
    if isinstance(value, list | tuple) and has_traced(value):
        return stacked([traced(item) for item in value])
    trace, array = current(), np.asarray(value)
    if array.dtype.kind not in "iubf":
        raise trace.error(f"a model computes with numbers, and this is {value!r:.60}")
    if array.ndim == 0 and origin is None:
        number = int(array) if array.dtype.kind in "iub" else float(array)
        return Traced(Literal(number), (), Origin(), array)
    origin = origin or Origin()
    table = trace.table(min(origin.data, default="numbers"), array)
    return record(table, table.type, array.shape, origin, array if array.dtype == bool else trace.data[table.name])


def as_held(array: NDArray, origin: Origin) -> tuple[NDArray, Origin]:
    """Numbers from the data, as integers if they are all whole and no earlier run found them to be measurements."""
    floats = array.dtype.kind == "f"
    if not origin.data or origin.data & current().lessons.reals:
        return array, replace(origin, floats=False)
    whole = floats and bool(((array == np.floor(array)) & (abs(array) < LARGEST_EXACT_INTEGER)).all())
    return array.astype(np.int64) if whole else array, replace(origin, floats=floats)


def stacked(items: list[Traced]) -> Traced:
    if len({item.shape for item in items}) != 1:
        raise current().error(f"arrays of shapes {shapes_in_words(items)} cannot be stacked")
    shape = (len(items), *items[0].shape)
    node = call("stack", common_element(items), len(shape), *(item.node for item in items))
    known = np.array([item.known for item in items]) if all(item.fixed for item in items) else None
    result = result_of(node, shape, items, known)
    result.boolean = all(item.boolean for item in items)
    return result


def common_element(values: Iterable[Traced]) -> Any:
    return "int" if all(value.element == "int" for value in values) else "real"


def shapes_in_words(values: Iterable[Traced]) -> str:
    return " and ".join(dict.fromkeys(str(value.shape) for value in values))


def whole_numbers(value: Any, use: str) -> Shape:
    """A size or a shape."""
    items = value if isinstance(value, list | tuple) else [value]
    numbers = [traced(item).concrete(use, "give it as data") for item in items]
    if any(number.ndim or number < 0 or number != np.floor(number) for number in numbers):
        raise current().error(f"{use} must be a whole number, or a tuple of them, but is {value!r:.60}")
    return tuple(map(int, numbers))
