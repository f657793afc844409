"""Arrays in a kernel: a shape, and a way to get the element at some indices.

Indices count from 0 and are not checked. An index out of range would crash the process, so whoever takes an index or
a size from the user's model must `require` it first.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from posterity.ir.kernel.algebra import ONE, ZERO
from posterity.ir.kernel.code import BUILDER, INT, REAL, Scalar, Value, is_read_only, staged
from posterity.ir.kernel.complex_numbers import COMPLEX, Complex, to_complex
from posterity.ir.kernel.staging import each, new_buffer, to_int, to_real


def as_element(number: Any, type: str) -> Any:
    """A scalar as an element of an array of this type."""
    return to_complex(number) if type == COMPLEX else to_real(number) if type == REAL else to_int(number)


def product(sizes: Sequence[Scalar]) -> Value:
    result = ONE
    for size in sizes:
        result = result * size
    return result


def words(shape: Sequence[Scalar], type: str) -> Value:
    """The room that an array takes in a buffer."""
    return product(shape) * (2 if type == COMPLEX else 1)


class Array:
    """Computed afresh at each read, so `stored` it before reading an element more than once.

    Subscripts are NumPy's ints and plain slices, with no negative ones.
    """

    def __init__(self, shape: Sequence[Scalar], element: Callable[..., Any], type: str = REAL):
        self.shape = tuple(staged(size) for size in shape)
        self.type = type
        self._element = element

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Value:
        return product(self.shape)

    def at(self, *indices: Scalar) -> Any:
        return as_element(self._element(*map(staged, indices)), self.type)

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        if len(keys) == self.rank and not any(isinstance(key, slice) for key in keys):
            return self.at(*keys)
        return self.part(*keys)

    def __iter__(self) -> Any:
        raise TypeError("a kernel's array has no elements yet: use `loop` or `each`")

    def part(self, *keys: Any) -> Array:
        """Like subscripting, but a single element too is an array, of rank 0."""
        starts, axes, shape = self._resolve(keys)

        def element(*indices: Value) -> Any:
            full = list(starts)
            for axis, index in zip(axes, indices, strict=True):
                full[axis] = index + starts[axis]
            return self.at(*full)

        return Array(shape, element, self.type)

    def _resolve(self, keys: tuple) -> tuple[list[Value], list[int], list[Value]]:
        """The first index in each dimension, the dimensions that are kept, and their new sizes."""
        starts, axes, shape = [], [], []
        for axis, size in enumerate(self.shape):
            key = keys[axis] if axis < len(keys) else slice(None)
            if isinstance(key, slice):
                starts.append(ZERO if key.start is None else staged(key.start))
                axes.append(axis)
                shape.append((size if key.stop is None else staged(key.stop)) - starts[-1])
            else:
                starts.append(staged(key))
        return starts, axes, shape

    @property
    def T(self) -> Any:
        """With the dimensions in the opposite order."""
        return Array(self.shape[::-1], lambda *indices: self.at(*indices[::-1]), self.type)

    def map(self, function: Callable[[Any], Any], type: str | None = None) -> Array:
        return Array(self.shape, lambda *indices: function(self.at(*indices)), type or self.type)

    def stored(self) -> Stored:
        """In memory, with any strides. It may be the user's own variable, so do not write to it."""
        return self.copy()

    def copy(self, type: str | None = None) -> Stored:
        """In new memory, last index fastest. For Fortran's order, take `.T.copy()`."""
        result = empty(self.shape, type or self.type)
        result.assign(self)
        return result


class Stored(Array):
    """A strided view of a buffer."""

    def __init__(self, buffer: Value, shape: Sequence[Scalar], type: str, offset: Scalar = 0, strides: Any = None):
        super().__init__(shape, self.at, type)
        self.buffer = buffer
        self.offset = staged(offset)
        if strides is None:
            strides = [words(self.shape[axis + 1 :], type) for axis in range(self.rank)]
        self.strides = tuple(staged(stride) for stride in strides)

    @property
    def read_only(self) -> bool:
        return is_read_only(self.buffer)

    def _position(self, indices: Sequence[Scalar]) -> Value:
        position = self.offset
        for index, stride in zip(indices, self.strides, strict=True):
            position = position + stride * index
        return position

    def at(self, *indices: Scalar) -> Any:
        load, position = BUILDER.get().load, self._position(indices)
        if self.type == COMPLEX:
            return Complex(load(self.buffer, position), load(self.buffer, position + 1))
        return load(self.buffer, position)

    def part(self, *keys: Any) -> Stored:
        starts, axes, shape = self._resolve(keys)
        return Stored(self.buffer, shape, self.type, self._position(starts), [self.strides[axis] for axis in axes])

    @property
    def T(self) -> Stored:
        return Stored(self.buffer, self.shape[::-1], self.type, self.offset, self.strides[::-1])

    def stored(self) -> Stored:
        return self

    def assign(self, source: Any, code: str = "store") -> None:
        """Fill from a scalar, or from an array of the same shape that does not read other elements of this one."""
        write = BUILDER.get().write
        for indices in each(self.shape):
            element = as_element(source.at(*indices) if isinstance(source, Array) else source, self.type)
            parts = (element.real, element.imaginary) if self.type == COMPLEX else (element,)
            for step, number in enumerate(parts):
                write(code, self.buffer, self._position(indices) + step, number)

    def __setitem__(self, key: Any, source: Any) -> None:
        self.part(*(key if isinstance(key, tuple) else (key,))).assign(source)

    def add(self, key: Any, source: Any) -> None:
        """`self[key] += source`, in a form that may be reordered, so a loop around it can run in vector lanes."""
        self.part(*(key if isinstance(key, tuple) else (key,))).assign(source, "add_to")


# What an expression of a program becomes.
Operand = Value | Complex | Array


def empty(shape: Sequence[Scalar], type: str = REAL) -> Stored:
    buffer = new_buffer(words(shape, type), REAL if type == COMPLEX else type)
    return Stored(buffer, shape, type)


def zeros(shape: Sequence[Scalar], type: str = REAL) -> Stored:
    result = empty(shape, type)
    result.assign(0)
    return result


def table(numbers: Sequence[float] | Sequence[int]) -> Stored:
    """A read-only array of numbers that are known now."""
    type = INT if all(isinstance(number, int) for number in numbers) else REAL
    contents = tuple(numbers) if type == INT else tuple(map(float, numbers))
    return Stored(BUILDER.get().shared_buffer("table", staged(len(numbers)), type, contents), (len(numbers),), type)


def shape_of(operand: Any) -> tuple[Value, ...]:
    return operand.shape if isinstance(operand, Array) else ()


def element_of(operand: Any, indices: Sequence[Scalar]) -> Any:
    """An array's element, or a scalar itself."""
    return operand.at(*indices) if isinstance(operand, Array) else operand
