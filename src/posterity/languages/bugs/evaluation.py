"""An expression over many rounds at once: its shape, the elements that it reads, and its value where data fix it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from posterity.errors import ModelError
from posterity.languages.bugs import faults
from posterity.languages.bugs.arrays import MAX_EDGES, Array, Batch, check_count, dropped, is_whole, shape_words
from posterity.languages.bugs.families import Shape
from posterity.languages.bugs.functions import FUNCTIONS, MEASURES, elementwise
from posterity.languages.bugs.syntax import Call, Counter, Expression, Number, Variable, loops_used

Result = TypeVar("Result")
ALWAYS, NEVER = np.ones(1, bool), np.zeros(1, bool)
# In a smaller batch, looking for rounds that repeat a reduction costs more than it saves.
SHARING_FROM = 256


@dataclass
class Value:
    """`numbers` and `known` have a row for each round, or one row for all. `shape` has no extent of 1."""

    shape: Shape
    numbers: NDArray
    known: NDArray

    @classmethod
    def unknown(cls, shape: Shape) -> Value:
        return cls(shape, np.broadcast_to(np.nan, (1, *shape)), NEVER)

    @classmethod
    def of(cls, numbers: NDArray, known: NDArray = ALWAYS) -> Value:
        shape = dropped(numbers.shape[1:])
        return cls(shape, numbers.reshape(len(numbers), *shape), known)

    def spread(self, count: int) -> tuple[NDArray, NDArray]:
        """The numbers, with a line for each of `count` rounds, and which lines are known."""
        numbers = self.numbers.reshape(len(self.numbers), -1)
        return np.broadcast_to(numbers, (count, numbers.shape[1])), np.broadcast_to(self.known, count)


@dataclass
class Selection:
    """The elements that a subscript reads, a line for each round or one for all.

    Unless it is `definite`, an index is unknown and these are the candidates. `extents` has one size for each index.
    """

    array: Array
    elements: NDArray
    extents: Shape
    definite: bool


class Ragged(Exception):
    """The rounds of a batch differ in shape. Those with equal keys may be tried together."""

    def __init__(self, keys: NDArray):
        self.keys = keys


class Unresolved(Exception):
    """A variable has no shape yet, or an expression that must be fixed has no value yet."""

    def __init__(self, expression: Expression, batch: Batch | None = None):
        self.expression, self.batch = expression, batch


def uniform(values: NDArray) -> NDArray:
    """The one row that all rounds share."""
    if np.any(values != values[0]):
        raise Ragged(values if values.ndim == 1 else np.unique(values, axis=0, return_inverse=True)[1].ravel())
    return values[0]


def groups_by(keys: NDArray) -> list[NDArray]:
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(keys[order][1:] != keys[order][:-1]) + 1)


class Evaluator:
    """Subclasses watch the reads through `on_read`, `on_call`, `candidates` and `shared_vertices`."""

    def __init__(self, arrays: Mapping[str, Array]):
        self.arrays = arrays

    def each(self, batch: Batch, work: Callable[[Batch], Result]) -> Iterator[tuple[Batch, Result]]:
        """`work` on parts of the batch, within each of which every expression has one shape."""
        pending = [batch] if len(batch) else []
        while pending:
            part = pending.pop()
            try:
                with np.errstate(all="ignore"):
                    result = work(part)
            except Ragged as ragged:
                pending.extend(part.take(rows) for rows in reversed(groups_by(ragged.keys)))
            else:
                yield part, result

    def value(self, expression: Expression, batch: Batch) -> Value:
        match expression:
            case Number(number):
                return Value((), np.array([number], float), ALWAYS)
            case Counter(loop):
                return Value((), batch.counters[loop].astype(float), ALWAYS)
            case Variable():
                selection = self.select(expression, batch)
                self.on_read(expression, selection, batch)
                return self._read(selection)
        shared = len(batch) >= SHARING_FROM and FUNCTIONS[expression.name].shape is not elementwise
        result = self._call_once_each(expression, batch) if shared else self._call(expression, batch)
        self.on_call(expression, result)
        return result

    def fixed(self, expression: Expression, batch: Batch) -> Value:
        result = self.value(expression, batch)
        if not result.known.all():
            raise Unresolved(expression, batch.take(np.flatnonzero(~result.known)[:1]))
        return result

    def whole_numbers(self, expression: Expression, result: Value, batch: Batch, role: str) -> NDArray:
        """A known value as a matrix of ints."""
        numbers = result.numbers.reshape(len(result.numbers), math.prod(result.shape))
        if not (whole := is_whole(numbers)).all():
            row, column = np.argwhere(~whole)[0]
            cause = f"{expression.span.text} is {numbers[row, column]:g}{batch.when(row)}"
            raise ModelError(f"{role} must be a whole number", expression.span, cause, "wrap it in round() or trunc()")
        return numbers.astype(np.int64)

    def range_ends(self, node: Call, batch: Batch) -> tuple[NDArray, NDArray]:
        ends = []
        for end in node.arguments:
            result = self.fixed(end, batch)
            if result.shape:
                cause = f"{end.span.text} is {shape_words(result.shape)}"
                raise ModelError("the end of a range must be a single number", end.span, cause, "give it an index")
            ends.append(self.whole_numbers(end, result, batch, "the end of a range")[:, 0])
        first, last = np.broadcast_arrays(*ends)
        return first, last

    def select(self, variable: Variable, batch: Batch) -> Selection:
        if (array := self.arrays.get(variable.name)) is None:
            raise Unresolved(variable)
        indices = variable.indices or (None,) * len(array.shape)
        shape = array.shape or (1,) * (len(indices) == 1)  # A single number can be read as `x[1]`.
        if len(indices) != len(shape):
            raise faults.wrong_rank(variable, array)
        elements, extents, definite = np.zeros((1, 1), np.int64), [], True
        for axis, (index, size) in enumerate(zip(indices, shape, strict=True)):
            if index is None:
                positions = np.arange(1, size + 1)[None]
                extents.append(size)
            else:
                result = self.value(index, batch)
                if len(result.shape) > 1:
                    cause = f"{index.span.text} is {shape_words(result.shape)}"
                    raise ModelError("an index must be a number or a vector", index.span, cause)
                extents.append(math.prod(result.shape))
                if uniform(result.known):
                    positions = self.whole_numbers(index, result, batch, "an index")
                    if positions.size and (positions.min() < 1 or positions.max() > size):
                        raise faults.out_of_range(variable, array, axis, positions, batch)
                else:
                    positions, definite = self.candidates(variable, axis, batch), False
            if not extents[-1]:
                raise faults.empty_index(variable, index, batch)
            count = max(len(elements), len(positions)) * elements.shape[1] * positions.shape[1]
            check_count(count, "the number of elements that this reads", variable.span, MAX_EDGES)
            elements = elements[:, :, None] * size + (positions - 1)[:, None, :]
            elements = elements.reshape(len(elements), -1)
        return Selection(array, elements, tuple(extents), definite)

    def candidates(self, variable: Variable, axis: int, batch: Batch) -> NDArray:
        """The positions that an unknown index may take. Only the graph needs them all."""
        return np.ones((1, 1), np.int64)

    def on_read(self, variable: Variable, selection: Selection, batch: Batch) -> None:
        pass

    def on_call(self, node: Call, result: Value) -> None:
        pass

    def measured(self, expression: Expression, batch: Batch) -> Shape:
        """The shape of an expression whose value is not read."""
        if isinstance(expression, Variable):
            extents = self.select(expression, batch).extents
            return dropped(extents) if expression.indices else extents
        return self.value(expression, batch).shape

    def shared_vertices(self, batch: Batch, groups: NDArray, count: int) -> NDArray:
        """Vertices for `count` values, each of which a group of the batch's rounds shares."""
        return np.zeros(count, np.int32)

    def _read(self, selection: Selection) -> Value:
        array, shape = selection.array, dropped(selection.extents)
        if not selection.definite or not array.revision:
            return Value.unknown(shape)
        known = array.known[selection.elements].all(axis=1)
        if not known.any():
            return Value.unknown(shape)
        return Value(shape, array.values[selection.elements].reshape(len(known), *shape), known)

    def _call_once_each(self, node: Call, batch: Batch) -> Value:
        """`mean(y[, j])` in a loop over i and j is worked out once for each j, which keeps memory linear."""
        used = loops_used(node)
        if not used or len(used) == len(batch.counters):
            return self._call(node, batch)
        groups = np.zeros(len(batch), np.int64)
        for values in (values for loop, values in batch.counters.items() if loop in used):
            keys = groups * (int(np.ptp(values)) + 1) + values
            _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
        distinct = batch.take(firsts)
        distinct.vertices = self.shared_vertices(batch, groups, len(firsts))
        try:
            result = self._call(node, distinct)
        except Ragged as ragged:
            raise Ragged(ragged.keys[groups]) from None
        numbers, known = (part[groups] if len(part) > 1 else part for part in (result.numbers, result.known))
        return Value(result.shape, numbers, known)

    def _call(self, node: Call, batch: Batch) -> Value:
        if node.name == ":":
            first, last = self.range_ends(node, batch)
            count = int(uniform(np.maximum(last - first + 1, 0)))
            check_count(count, "this range", node.span)
            return Value.of(
                (first[:1] if np.all(first == first[0]) else first)[:, None] + np.arange(count, dtype=float)
            )
        if node.name in MEASURES:
            shape = self.measured(node.arguments[0], batch) or (1,)
            return Value.of(np.array([{"length": math.prod(shape), "nrow": shape[0], "dim": shape}[node.name]], float))
        if node.name == "rep":
            return self._repeat(node, batch)
        function = FUNCTIONS[node.name]
        arguments = [self.value(argument, batch) for argument in node.arguments]
        result_shape = function.shape(*(argument.shape for argument in arguments))
        if result_shape is None:
            raise faults.misshapen_arguments(node, [argument.shape for argument in arguments], batch)
        known = ALWAYS
        for argument in arguments:
            known = known & argument.known
        if not function.compute or not known.any():
            return Value.unknown(dropped(result_shape))
        count = max(len(argument.numbers) for argument in arguments)
        if function.shape is elementwise:
            inputs = [x.numbers.reshape(len(x.numbers), *(x.shape or (1,) * len(result_shape))) for x in arguments]
        else:
            inputs = [np.broadcast_to(x.numbers, (count, *x.shape)) for x in arguments]
        return Value.of(np.asarray(function.compute(*inputs), float).reshape(count, *result_shape), known)

    def _repeat(self, node: Call, batch: Batch) -> Value:
        repeated, times = self.value(node.arguments[0], batch), node.arguments[1]
        counts = uniform(self.whole_numbers(times, self.fixed(times, batch), batch, "the number of copies"))
        size = math.prod(repeated.shape)
        if len(counts) not in (1, size) or counts.min() < 0:
            cause = f"it takes one count, or one for each of the {size} values, and none may be negative"
            raise ModelError("rep cannot use these counts", times.span, cause)
        check_count(counts.sum() * (size if len(counts) == 1 else 1), "this vector", node.span)
        places = np.tile(np.arange(size), counts) if len(counts) == 1 else np.repeat(np.arange(size), counts)
        return Value.of(repeated.numbers.reshape(len(repeated.numbers), -1, order="F")[:, places], repeated.known)
