"""Checked indexing, for reading and for assigning."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from posterity.errors import Span
from posterity.ir.kernel.arrays import Array, Stored, element_of
from posterity.ir.kernel.code import Value
from posterity.ir.kernel.faults import require
from posterity.ir.kernel.staging import each, maximum, select, to_int


class Selection(Array):
    """Elements of another array, picked by a function of the indices."""

    def __init__(self, base: Array, shape: Sequence[Value], pick: Callable[..., Sequence[Value]]):
        super().__init__(shape, lambda *indices: base.at(*pick(*indices)), base.type)
        self.base = base
        self.pick = pick

    def part(self, *keys: Any) -> Selection:
        starts, axes, shape = self._resolve(keys)

        def pick(*indices: Value) -> Sequence[Value]:
            moved = dict(zip(axes, indices, strict=True))
            return self.pick(*(start + moved.get(axis, 0) for axis, start in enumerate(starts)))

        return Selection(self.base, shape, pick)

    def assign(self, source: Any, code: str = "store") -> None:
        assert isinstance(self.base, Place)
        for indices in each(self.shape):
            self.base.part(*self.pick(*indices)).assign(element_of(source, indices), code)


Place = Stored | Selection


@dataclass(frozen=True)
class Subscript:
    """One index as the user wrote it: an int, an int array, or a pair of ends that are each an int or None."""

    index: Value | Array | tuple[Value | None, Value | None]
    text: str | None = None
    span: Span | None = None


@dataclass(frozen=True)
class _Dimension:
    name: str
    axis: int | None
    size: Value
    origin: int

    def position(self, index: Value, subscript: Subscript, unless: Value | bool = False) -> Value:
        """The index counted from 0, once it is known to be in range."""
        position = to_int(index) - self.origin
        where = self.name if self.axis is None else f"dimension {self.axis + 1} of {self.name}"
        what = subscript.text if subscript.text and index.constant is None else "the index"
        require(
            ((position >= 0) & (position < self.size)) | unless,
            f"an index into {self.name} is out of range",
            *(f"{what} is ", index, f", but {where} runs from {self.origin} to ", self.size + (self.origin - 1)),
            fatal=True,
            span=subscript.span,
        )
        return position

    def part(self, subscript: Subscript) -> Value | slice:
        index = subscript.index
        if isinstance(index, Array):
            return slice(None)
        if isinstance(index, Value):
            return self.position(index, subscript)
        low = to_int(self.origin) if index[0] is None else index[0]
        high = self.size + (self.origin - 1) if index[1] is None else index[1]
        count = maximum(high - low + 1, 0)
        start = self.position(low, subscript, unless=high < low)
        self.position(high, subscript, unless=high < low)
        start = select(high < low, 0, start)
        return slice(start, start + count)


def indexed(base: Array, subscripts: Sequence[Subscript], name: str, origin: int) -> Array:
    """A part of an array; a single element has rank 0. It can be assigned to if `base` can."""
    dimensions = [
        _Dimension(name, axis if base.rank > 1 else None, size, origin) for axis, size in enumerate(base.shape)
    ]
    pairs = list(zip(dimensions, subscripts, strict=False))
    kept = [(dimension, subscript) for dimension, subscript in pairs if not isinstance(subscript.index, Value)]
    lists = {axis: pair for axis, pair in enumerate(kept) if isinstance(pair[1].index, Array)}
    part = base.part(*(dimension.part(subscript) for dimension, subscript in pairs))
    if not lists:
        return part

    def pick(*indices: Value) -> list[Value]:
        picked = list(indices)
        for axis, (dimension, subscript) in lists.items():
            named = Subscript(subscript.index, subscript.text and f"an element of {subscript.text}", subscript.span)
            picked[axis] = dimension.position(element_of(subscript.index, [indices[axis]]), named)
        return picked

    shape = [lists[axis][1].index.shape[0] if axis in lists else size for axis, size in enumerate(part.shape)]  # type: ignore[union-attr]
    return Selection(part if isinstance(part, Place) else part.stored(), shape, pick)
