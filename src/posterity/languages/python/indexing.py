"""NumPy's indexing of a model's values: integers, slices, masks, index arrays and new axes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.errors import DataError
from posterity.ir.nodes import INT, Expression, Index, Literal, Name, Slice, Type
from posterity.languages.python.broadcasting import common_shape, element_alone, element_at, tabulated
from posterity.languages.python.operations import as_int
from posterity.languages.python.trace import Shape, current
from posterity.languages.python.values import Origin, Recipe, Traced, origin_of, result_of, traced


@dataclass(frozen=True)
class Run:
    """A slice: `length` indices from `start`."""

    start: Traced
    length: int
    step: int = 1

    def indices(self) -> Traced:
        return self.start + traced(np.arange(self.length) * self.step)


Pick = Traced | Run


def _value(pick: Pick) -> Traced:
    return pick.start if isinstance(pick, Run) else pick


@dataclass(frozen=True)
class Selection:
    """One pick for each axis of `base`."""

    base: Traced
    picks: tuple[Pick, ...]

    @property
    def arrays(self) -> list[Traced]:
        return [pick for pick in self.picks if isinstance(pick, Traced) and pick.shape]

    @property
    def origin(self) -> Origin:
        return origin_of(map(_value, self.picks))

    def _layout(self) -> tuple[list[int], int]:
        """The lengths of the slices, and how many of them come before the axes of the index arrays."""
        plain = [axis for axis, pick in enumerate(self.picks) if isinstance(pick, Traced)]
        together = bool(plain) and plain[-1] - plain[0] == len(plain) - 1
        return [pick.length for pick in self.picks if isinstance(pick, Run)], plain[0] if together else 0

    @property
    def shape(self) -> Shape:
        lengths, before = self._layout()
        return (*lengths[:before], *common_shape(self.arrays), *lengths[before:])

    @property
    def direct(self) -> bool:
        """Whether each index acts on its own axis, as those of a program do."""
        if len(self.arrays) != 1:
            return not self.arrays
        axis = next(axis for axis, pick in enumerate(self.picks) if pick is self.arrays[0])
        runs_before = sum(isinstance(pick, Run) for pick in self.picks[:axis])
        return self.arrays[0].ndim == 1 and runs_before == self._layout()[1]

    def node(self, base: Traced | None = None) -> Any:
        """The part of `base`, which has the shape of the selection's own."""
        base = self.base if base is None else base
        if not self.direct:
            return tabulated(self.shape, lambda indices: self._element(base, indices))
        indices = [self._index(pick, size) for pick, size in zip(self.picks, base.shape, strict=True)]
        while indices and indices[-1] == Slice():
            indices.pop()
        kind = Type(base.element, len(self.shape))
        return Index(base.node, tuple(indices), kind, origin=0, span=current().span()) if indices else base.node

    @staticmethod
    def _index(pick: Pick, size: int) -> Expression | Slice:
        if isinstance(pick, Traced):
            return pick.node
        if pick.step != 1:
            return pick.indices().node
        if not pick.start.fixed:
            return Slice(pick.start.node, (pick.start + (pick.length - 1)).node)
        start = int(pick.start)
        return Slice() if pick.length == size else Slice(Literal(start), Literal(start + pick.length - 1))

    def _element(self, base: Traced, indices: list[Expression]) -> Expression:
        before, rank = self._layout()[1], len(common_shape(self.arrays))
        of_arrays, of_runs = indices[before : before + rank], iter(indices[:before] + indices[before + rank :])
        chosen: list[Expression] = []
        for pick in self.picks:
            if isinstance(pick, Run):
                chosen.append(Index(pick.indices().node, (next(of_runs),), INT))
            else:
                chosen.append(element_at(pick, of_arrays))
        return Index(base.node, tuple(chosen), Type(base.element), origin=0, span=current().span())

    def of(self, array: NDArray) -> NDArray | None:
        """The selected elements of an array, in every round of the enclosing loops, if the data settle which."""
        if any(_value(pick).known is None for pick in self.picks):
            return None
        if not self.origin.loops:
            return np.asarray(array[tuple(map(_plain_index, self.picks))])
        if not self.direct:
            return None
        own_axes, key = len(self.shape), []
        for pick in self.picks:
            numbers = np.asarray(_value(pick).known)
            offsets = np.arange(pick.length) * pick.step if isinstance(pick, Run) else numbers if pick.shape else None
            start = np.zeros((), int) if _value(pick).shape else numbers
            index = start.reshape(start.shape + (1,) * len(self.shape))
            if offsets is not None:
                own_axes -= 1
                index = index + offsets.reshape((-1,) + (1,) * own_axes)
            key.append(index)
        return array[tuple(key)]


def _plain_index(pick: Pick) -> Any:
    if isinstance(pick, Traced):
        return np.asarray(pick.known, int)
    stop = int(pick.start) + pick.length * pick.step
    return slice(int(pick.start), stop if stop >= 0 else None, pick.step) if pick.length else slice(0, 0)


def read(base: Traced, key: Any) -> Traced:
    selection = select(traced(base), key)
    base, shape = selection.base, selection.shape
    known = None
    if base.fixed and not (selection.origin.loops and shape):
        known = selection.of(base.known)
    result = result_of(selection.node(), shape, [base, *map(_value, selection.picks)], known)
    result.boolean, result.codes_of = base.boolean, base.codes_of
    result.origin = replace(result.origin, floats=base.origin.floats)
    if not selection.arrays:
        result.share_with(base)
    elif len(selection.arrays) == base.ndim:
        picks = selection.arrays
        result.recipe = Recipe([base, *picks], lambda at: base[tuple(element_alone(pick, at) for pick in picks)])
    return result


def select(base: Traced, key: Any) -> Selection:
    items = [part for item in (key if isinstance(key, tuple) else (key,)) for part in _without_masks(item, base)]
    used = sum(item is not None and item is not Ellipsis for item in items)
    if used > base.ndim:
        raise current().error(f"too many indices for an array of shape {base.shape}")
    rest = next((at for at, item in enumerate(items) if item is Ellipsis), len(items))
    items[rest : rest + 1] = [slice(None)] * (base.ndim - used)
    if any(item is None for item in items):
        lengths = iter(base.shape)
        base = base.reshape([1 if item is None else next(lengths) for item in items])
        items = [slice(None) if item is None else item for item in items]
    pairs = enumerate(zip(items, base.shape, strict=True))
    return Selection(
        base,
        tuple(
            _run(item, size) if isinstance(item, slice) else _index(item, base, axis) for axis, (item, size) in pairs
        ),
    )


def _without_masks(item: Any, base: Traced) -> list[Any]:
    if item is None or item is Ellipsis or isinstance(item, slice | int):
        return [item]
    index = traced(item)
    if not (index.boolean and index.shape):
        return [index]
    mask = index.concrete("a mask", "use np.where(condition, a, b)")
    if not any(base.shape[axis : axis + mask.ndim] == mask.shape for axis in range(base.ndim)):
        raise current().error(f"a mask of shape {mask.shape} does not fit an array of shape {base.shape}")
    return [traced(rows, index.origin) for rows in np.nonzero(mask)]


def _index(item: Any, base: Traced, axis: int) -> Traced:
    trace, size, index = current(), base.shape[axis], traced(item)
    if index.fixed and not index.origin.data and np.any((index.known < 0) & (index.known >= -size)):
        index = traced(np.where(index.known < 0, index.known + size, index.known))
    note_codes(index, base, axis)
    if index.known is not None:
        _check(index, size)
    if index.element != "int":
        if index.known is None and index.origin.random:
            raise trace.error("an index must be a whole number, and this one is real", fix="use a discrete unknown")
        index = as_int(index)
    return index


def note_codes(codes: Traced, array: Traced, axis: int) -> None:
    """Data that pick elements may be given as text, and their labels then name those elements in results."""
    if codes.codes_of and isinstance(array._node, Name):
        current().indices.add((codes.codes_of, (array._node.name, axis)))


def _check(index: Traced, size: int) -> None:
    numbers = np.asarray(index.known)
    wrong = ~((numbers >= 0) & (numbers < size) & (numbers == np.floor(numbers)))
    if not wrong.any():
        return
    trace, first = current(), numbers[wrong].flat[0]
    names = " and ".join(sorted(index.origin.data))
    cause = f"{f'{names} gives the index' if names else 'it is'} {first:g}, and the array has {size} elements"
    from_one = numbers.min() >= 1 and numbers.max() == size
    fix = "Python counts from 0, so subtract 1 from codes that count from 1" if from_one else None
    error = trace.error(f"an index must be a whole number from 0 to {size - 1}", cause, fix)
    raise DataError(*error.args) if names else error


def _run(item: slice, size: int) -> Run:
    ends = [None if end is None else traced(end) for end in (item.start, item.stop, item.step)]
    moving = origin_of(end for end in ends if end is not None and not end.fixed)
    if moving.loops and item.step is None and ends[0] is not None and ends[1] is not None:
        start, stop = ends[0].known, ends[1].known
        if start is not None and stop is not None and start.min() >= 0 and stop.max() <= size:
            lengths = np.unique(stop - start)
            if len(lengths) == 1 and lengths[0] > 0:
                return Run(ends[0], int(lengths[0]))
    numbers = [None if end is None else int(end.concrete("the length of a slice", "use np.where")) for end in ends]
    chosen = range(*slice(*numbers).indices(size))
    return Run(traced(chosen.start if chosen else 0), len(chosen), chosen.step)
