"""A log density's kernels: the steps from the lowered loops to native code, in their order."""

from collections.abc import Callable, Collection, Mapping

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.compression import compressed, worth_trying
from posterity.compiler.gradient.reverse import Differentiator
from posterity.compiler.kernels import NOTHING, built, compiled_once, compiling
from posterity.compiler.loops.hoist import PREPARED, hoist
from posterity.compiler.loops.rows import Rows, collector, find_rows, weighted
from posterity.compiler.loops.simplify import simplify, tidy
from posterity.compiler.lowering.inputs import DTYPES
from posterity.compiler.native.machine import NativeCode
from posterity.ir.kernel.code import Block
from posterity.runtime.workspace import Status, aligned_empty

Tables = dict[str, NDArray]
# The steps that can be switched off. Without `hoist` there is no `compress`.
OPTIONAL_STEPS = ("hoist", "compress")


def _zeros(size: int, type: str = "real") -> NDArray:
    table = aligned_empty(8 * size).view(DTYPES[type])
    table.fill(0)
    return table


class DensityCode:
    """One kernel of a log density, with and without its gradient."""

    def __init__(self, root: Block, held_offset: int):
        self.root = root
        self.held_offset = held_offset

    @compiled_once
    def value(self) -> NativeCode:
        return NativeCode(tidy(self.root), held_offset=self.held_offset)

    @compiled_once
    def gradient(self) -> NativeCode:
        return NativeCode(tidy(Differentiator().run(self.root)), held_offset=self.held_offset)


class Density:
    """A log density for data of given forms. `prepare` does the work that depends on the data alone."""

    def __init__(self, build: Callable[[], None], dimension: int):
        self._build = build
        self._dimension = dimension
        self._weighted: dict[tuple[int, ...], DensityCode] = {}

    @compiled_once
    def whole(self) -> DensityCode:
        return DensityCode(simplify(built(self._build, differentiates=True)), self._dimension)

    @compiled_once
    def _halves(self) -> tuple[NativeCode, DensityCode]:
        halves = hoist(self.whole.root)
        return NativeCode(halves.prepare, hot=False), DensityCode(halves.main, self._dimension)

    @compiled_once
    def _rows(self) -> list[Rows]:
        return [rows for rows in find_rows(self._halves[1].root) if worth_trying(rows.count, rows.keys, rows.width)]

    @compiled_once
    def _collector(self) -> NativeCode:
        return NativeCode(collector(self._halves[1].root, self._rows), hot=False)

    def prepare(self, data: Mapping[str, NDArray], disabled: Collection[str] = ()) -> tuple[DensityCode, Tables]:
        """The code to run on these data, and the tables that it reads."""
        if "hoist" in disabled:
            return self.whole, dict(data)
        first, main = self._halves
        inputs = (op for op in main.root.ops if op.code == "input" and op.detail.name.startswith(PREPARED))
        tables = {**data, **{op.detail.name: _zeros(op.args[0].constant, op.type) for op in inputs}}
        if first.entry(tables)(NOTHING, None, NOTHING) != Status.OK:
            # The data fail a check. Left in its place, it is met and explained in the order of the model.
            return self.whole, dict(data)
        return (main, tables) if "compress" in disabled or not self._rows else self._compress(main, tables)

    def _compress(self, main: DensityCode, tables: Tables) -> tuple[DensityCode, Tables]:
        full = {rows.name: np.zeros((rows.width + 1, rows.count)) for rows in self._rows}
        if self._collector.entry(tables | full)(NOTHING, None, NOTHING) != Status.OK:
            return main, tables
        counts = []
        for rows in self._rows:
            table = compressed(full.pop(rows.name)[:-1], rows.keys)
            counts.append(0 if table is None else table.shape[1])
            if table is not None:
                tables[rows.name] = _zeros(table.size)
                tables[rows.name][:] = table.ravel()
        with compiling():
            if any(counts) and tuple(counts) not in self._weighted:
                root = weighted(main.root, [pair for pair in zip(self._rows, counts, strict=True) if pair[1]])
                self._weighted[tuple(counts)] = DensityCode(root, self._dimension)
        return self._weighted.get(tuple(counts), main), tables
