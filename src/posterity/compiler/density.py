"""A log density's kernels: the steps from the lowered loops to native code, in their order."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.gradient.reverse import Differentiator
from posterity.compiler.kernels import NOTHING, built, compiled_once
from posterity.compiler.loops.hoist import PREPARED, hoist
from posterity.compiler.loops.simplify import simplify, tidy
from posterity.compiler.lowering.inputs import DTYPES
from posterity.compiler.native.machine import NativeCode
from posterity.ir.kernel.code import Block
from posterity.runtime.workspace import Status, aligned_empty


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

    @compiled_once
    def whole(self) -> DensityCode:
        return DensityCode(simplify(built(self._build, differentiates=True)), self._dimension)

    @compiled_once
    def _halves(self) -> tuple[NativeCode, DensityCode]:
        halves = hoist(self.whole.root)
        return NativeCode(halves.prepare, hot=False), DensityCode(halves.main, self._dimension)

    def prepare(self, data: Mapping[str, NDArray]) -> tuple[DensityCode, dict[str, NDArray]]:
        """The code to run on these data, and the tables that it reads."""
        first, main = self._halves
        tables = dict(data)
        for op in main.root.ops:
            if op.code == "input" and op.detail.name.startswith(PREPARED):
                tables[op.detail.name] = aligned_empty(8 * op.args[0].constant).view(DTYPES[op.type])
                tables[op.detail.name][:] = 0
        if first.entry(tables)(NOTHING, None, np.zeros(1)) != Status.OK:
            # The data fail a check. Left in its place, it is met and explained in the order of the model.
            return self.whole, dict(data)
        return main, tables
