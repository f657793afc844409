"""The rounds of a nest of loops, and what the data alone say of an expression in each of them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.graph.expressions import (
    ELEMENTWISE,
    ONE,
    RELABELS,
    REPEATS,
    Unresolved,
    all_indices,
    call,
    plus,
)
from posterity.ir.lists import spread
from posterity.ir.nodes import Call, Conditional, Data, Expression, Index, Literal, Name, Slice, Tabulate
from posterity.ir.traversal import keeps_axis

# Loops that run for longer are left whole, to bound the memory of their tables.
MOST_ROUNDS = 100_000_000

# What indices, sizes and bounds are made of. NumPy rounds these just as compiled code does.
ARITHMETIC: dict[str, Callable[..., NDArray]] = {
    "add": np.add, "subtract": np.subtract, "multiply": np.multiply, "multiply_or_zero": np.multiply,
    "divide": np.true_divide, "negate": np.negative, "abs": np.abs, "modulo": np.fmod,
    "int_divide": lambda a, b: (a - np.fmod(a, b)) // b,
    "less": np.less, "less_equal": np.less_equal, "greater": np.greater, "greater_equal": np.greater_equal,
    "equal": np.equal, "not_equal": np.not_equal, "logical_not": np.logical_not, "logical_and": np.logical_and,
    "logical_or": np.logical_or, "select": np.where, "fmin": np.fmin, "fmax": np.fmax,
    "to_real": np.positive, "to_int": np.trunc, "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc,
}  # fmt: skip


@dataclass(frozen=True)
class Rounds:
    """The value of each counter in each round, in the order in which the rounds run."""

    count: int = 1
    counters: dict[str, NDArray] = field(default_factory=dict)

    def take(self, rows: NDArray) -> Rounds:
        return Rounds(len(rows), {name: values[rows] for name, values in self.counters.items()})

    def only(self, names: Collection[str]) -> Rounds:
        return Rounds(self.count, {name: values for name, values in self.counters.items() if name in names})

    def nested(self, name: str, low: NDArray, high: NDArray) -> tuple[Rounds, NDArray]:
        """The rounds of a loop inside these, and the outer round of each."""
        sizes = self.each(np.maximum(high - low + 1, 0))
        if sizes.sum(dtype=float) > MOST_ROUNDS:
            raise Unresolved
        outer, steps = spread(sizes)
        return Rounds(len(outer), {**self.take(outer).counters, name: self.each(low)[outer] + steps}), outer

    def each(self, values: NDArray) -> NDArray:
        """A value for each round, from values that may be one for all."""
        return np.broadcast_to(values, (self.count, *values.shape[1:]))

    def table(self) -> NDArray:
        """A row for each round and a column for each counter."""
        return np.stack(list(self.counters.values()), 1) if self.counters else np.zeros((self.count, 0), np.int64)


@dataclass
class Fixed:
    """The data, and the shapes of the other variables.

    `consulted` names the data whose values were looked at, and `binary` has the answers that `is_binary` gave.
    """

    data: Data
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    consulted: set[str] = field(default_factory=set)
    binary: dict[str, bool] = field(default_factory=dict)
    functions: Mapping[str, Callable[..., NDArray]] = field(default_factory=ARITHMETIC.copy)

    def value(self, expression: Any, rounds: Rounds) -> NDArray:
        """Its first axis is the round, and has length 1 if the value is the same in all. Raises `Unresolved`."""
        with np.errstate(all="ignore"):
            result = self._value(expression, rounds)
            if expression.type.element == "complex":
                raise Unresolved
            return result.astype(np.int64 if expression.type.element == "int" else float, copy=False)

    def attempt(self, expression: Expression, rounds: Rounds) -> NDArray | None:
        try:
            return self.value(expression, rounds)
        except Unresolved:
            return None

    def is_binary(self, name: str) -> bool:
        self.binary[name] = bool(((self.data[name] == 0) | (self.data[name] == 1)).all())
        return self.binary[name]

    def _value(self, expression: Any, rounds: Rounds) -> NDArray:
        match expression:
            case Literal(number):
                return np.array([number])
            case Name(name) if name in rounds.counters:
                return rounds.counters[name]
            case Name(name) if name in self.data:
                self.consulted.add(name)
                return np.asarray(self.data[name])[None]
            case Index():
                return self._part(expression, rounds)
            case Conditional(condition, if_true, if_false):
                return self._combined(np.where, (condition, if_true, if_false), rounds)
            case Call(function, arguments) if function in self.functions:
                return self._combined(self.functions[function], arguments, rounds)
            case Call("min" | "max" as function, (_, _) as arguments):
                return self._combined(ARITHMETIC[f"f{function}"], arguments, rounds)
            case Call("min" | "max" | "sum" as function, (array,)) if (items := self.value(array, rounds)).size:
                return getattr(np, function)(items.reshape(len(items), -1), axis=1)
            case Call("stack", arguments) if arguments:
                return self._combined(lambda *items: np.stack(np.broadcast_arrays(*items), 1), arguments, rounds)
            case Call("length", (array, Literal(axis))):
                return self.value(self.shape(array)[int(axis)], rounds)
            case Call("num_elements", (array,)):
                sizes = [self.value(size, rounds) for size in self.shape(array)]
                return np.prod(np.broadcast_arrays(np.ones(1, np.int64), *sizes), axis=0)
        raise Unresolved

    def _combined(self, function: Callable[..., NDArray], arguments: tuple, rounds: Rounds) -> NDArray:
        values = [self.value(argument, rounds) for argument in arguments]
        rank = max(value.ndim for value in values)
        try:
            return function(*(value.reshape(value.shape + (1,) * (rank - value.ndim)) for value in values))
        except ValueError:
            raise Unresolved from None

    def _part(self, part: Index, rounds: Rounds) -> NDArray:
        """An index out of range is clipped: the compiled code reports it, if that round is ever run."""
        base, indices = self.value(part.base, rounds), all_indices(part)
        if not base.size:
            raise Unresolved
        rank, kept = sum(map(keeps_axis, indices)), 0
        keys = [np.arange(len(base)).reshape(-1, *[1] * rank)]
        for index, size in zip(indices, base.shape[1:], strict=True):
            if isinstance(index, Slice):
                low = self.value(index.low or ONE, rounds)
                lengths = self.value(index.high or Literal(size), rounds) - low + 1
                if not lengths.size or np.ptp(lengths) or lengths[0] > size:
                    raise Unresolved
                numbers = low[:, None] + np.arange(lengths[0])
            else:
                numbers = self.value(index, rounds)
            shape = [len(numbers), *[1] * rank]
            if keeps_axis(index):
                kept += 1
                shape[kept] = numbers.shape[1]
            keys.append(np.clip(numbers, 1, size).reshape(shape) - 1)
        return base[tuple(keys)]

    def shape(self, array: Any) -> tuple[Expression, ...]:
        """Expressions for the sizes of an array. Raises `Unresolved`."""
        if array.type.rank == 0:
            return ()
        match array:
            case Name(name) if name in self.shapes or name in self.data:
                return tuple(map(Literal, self.shapes[name] if name in self.shapes else np.shape(self.data[name])))
            case Index(base):
                pairs = zip(all_indices(array), self.shape(base), strict=True)
                return tuple(self.length(index, size) for index, size in pairs if keeps_axis(index))
            case Tabulate(_, count, body):
                return (count, *self.shape(body))
            case Call(function, arguments):
                return self._shape_of_call(function, arguments)
        raise Unresolved

    def length(self, index: Expression | Slice, size: Expression) -> Expression:
        """How many elements a slice, or a vector of indices, takes from a dimension of this size."""
        if not isinstance(index, Slice):
            return self.shape(index)[0]
        if index.low in (None, ONE):
            return index.high or size
        return plus(call("subtract", index.high or size, index.low or ONE), 1)

    def _shape_of_call(self, function: str, arguments: tuple) -> tuple[Expression, ...]:
        if function in ELEMENTWISE:
            return self.shape(next(argument for argument in arguments if argument.type.rank))
        if function in REPEATS:
            return (*arguments[1:], *self.shape(arguments[0]))
        if function == "transpose" or (function in RELABELS and arguments[0].type.rank == 1):
            return self.shape(arguments[0])[::-1]
        if function == "stack" and arguments:
            return (Literal(len(arguments)), *self.shape(arguments[0]))
        if function == "matmul":
            return (*self.shape(arguments[0])[:-1], *self.shape(arguments[1])[1:])
        if function in ("head", "segment"):
            return (arguments[-1], *self.shape(arguments[0])[1:])
        raise Unresolved
