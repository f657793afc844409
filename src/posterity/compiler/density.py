"""A log density's kernels: the steps from the lowered loops to native code, in their order.

Twice the code depends on a summary of the data's values: the bounds of ragged loops, and the numbers of rows that are
left after compression. Each is measured by a small kernel of its own, and code is kept for each outcome.
"""

from collections.abc import Callable, Collection, Mapping

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.arrangement import arranged, may_be_grouped
from posterity.compiler.compression import compressed, mixing, mostly_repeats, worth_trying
from posterity.compiler.gradient.reverse import Differentiator
from posterity.compiler.gradient.rules import with_inexact_routines
from posterity.compiler.kernels import NOTHING, built, compiled_once, compiling
from posterity.compiler.loops import extents
from posterity.compiler.loops.hoist import CONSTANT_TERMS, PREPARED, hoist
from posterity.compiler.loops.partition import longest_sum, partitioned
from posterity.compiler.loops.row_tables import Layout, collector, over_tables
from posterity.compiler.loops.rows import Rows, find_rows
from posterity.compiler.loops.simplify import gather_summands, restructure, tidy
from posterity.compiler.lowering.inputs import DTYPES
from posterity.compiler.native.lanes import OPERATIONS_PER_NANOSECOND, Planner
from posterity.compiler.native.machine import NativeCode
from posterity.compiler.parts import entry_over_parts
from posterity.compiler.target import Entry
from posterity.ir.kernel.code import Block, Value
from posterity.runtime.workspace import Status, aligned_empty

Tables = dict[str, NDArray]
# The steps that can be switched off. Without `hoist` there is no `compress`.
OPTIONAL_STEPS = ("hoist", "compress")

# Handing a part to another thread takes some 50 microseconds, and each part repeats whatever is outside the long loop.
SHORTEST_PART_NANOSECONDS = 1e6
MOST_REPEATED_SHARE = 0.02
MOST_PARTS = 16


def _zeros(size: int, type: str = "real") -> NDArray:
    table: NDArray = aligned_empty(8 * size).view(DTYPES[type])
    table.fill(0)
    return table


def _succeeds(code: NativeCode, tables: Mapping[str, NDArray]) -> bool:
    return code.entry(tables)(NOTHING, None, NOTHING) == Status.OK


def _may_shrink(rows: Rows) -> bool:
    return worth_trying(rows.count, rows.keys, rows.width)


class DensityCode:
    """One kernel of a log density, with and without its gradient."""

    def __init__(self, root: Block, dimension: int):
        self.root = root
        self.dimension = dimension

    @compiled_once
    def _partitioned(self) -> tuple[Block, int]:
        # A fixed width, so that the parts are the same on every processor.
        planner = Planner(8)
        costs = {op: planner.control_cost(op) / OPERATIONS_PER_NANOSECOND for op in self.root.ops if op.blocks}
        if (longest := longest_sum(self.root, costs)) is None:
            return self.root, 1
        repeated = sum(costs.values()) - costs[longest] + self.dimension
        parts = int(min(MOST_PARTS, costs[longest] / max(SHORTEST_PART_NANOSECONDS, repeated / MOST_REPEATED_SHARE)))
        parts = 1 << max(parts.bit_length() - 1, 0)
        return (partitioned(self.root, longest, parts), parts) if parts > 1 else (self.root, 1)

    @compiled_once
    def value(self) -> NativeCode:
        return NativeCode(tidy(with_inexact_routines(self._partitioned[0])), held_offset=self.dimension)

    @compiled_once
    def gradient(self) -> NativeCode:
        return NativeCode(tidy(Differentiator().run(self._partitioned[0])), held_offset=self.dimension)

    @property
    def parts(self) -> int:
        return self._partitioned[1]

    def entry(self, tables: Mapping[str, NDArray], gradient: bool = True, threads: int = 1) -> Entry:
        code = self.gradient if gradient else self.value
        return (
            code.entry(tables)
            if self.parts == 1
            else entry_over_parts(code, tables, self.parts, self.dimension, threads)
        )


class _Hoisted:
    """A kernel with what depends on the data alone taken out of it."""

    def __init__(self, whole: DensityCode):
        halves = hoist(whole.root)
        self.first = NativeCode(halves.prepare, hot=False)
        self.main = DensityCode(halves.main, whole.dimension)
        self.rows = [rows for rows in find_rows(halves.main) if _may_shrink(rows) or may_be_grouped(rows, rows.count)]
        self._tabled: dict[tuple[Layout | None, ...], DensityCode] = {}

    def tables(self, data: Mapping[str, NDArray]) -> Tables | None:
        inputs = (op for op in self.main.root.ops if op.code == "input" and op.detail.name.startswith(PREPARED))
        tables = {**data, **{op.detail.name: _zeros(op.args[0].constant, op.type) for op in inputs}}
        return tables if _succeeds(self.first, tables) and np.isfinite(tables[CONSTANT_TERMS]).all() else None

    @compiled_once
    def _collector(self) -> NativeCode:
        return NativeCode(collector(self.main.root, self.rows), hot=False)

    def _collect(self, tables: Tables, whole: Collection[str]) -> Tables | None:
        """Every line of the tables named, and of each other one a single line that mixes its keys."""
        inputs: Tables = {}
        for rows in self.rows:
            apart = rows.name in whole
            inputs[rows.name] = np.zeros((rows.width + 1, rows.count) if apart else rows.count)
            inputs[f"{rows.name} starts"] = np.arange(rows.width) * (rows.count if apart else 0)
            inputs[f"{rows.name} scales"] = np.ones(rows.width) if apart else mixing(rows.keys, rows.width)
        return inputs if _succeeds(self._collector, tables | inputs) else None

    def _promising(self, tables: Tables) -> list[str]:
        """A table is as large as the data, so it is made only once a line of it has shown that it may be of use."""
        sure = [rows.name for rows in self.rows if not rows.keys or may_be_grouped(rows, rows.count)]
        doubtful = [rows.name for rows in self.rows if rows.name not in sure]
        mixed = self._collect(tables, ()) if doubtful else None
        return sure + [name for name in doubtful if mixed and mostly_repeats(mixed[name])]

    def compress(self, tables: Tables) -> DensityCode:
        """Adds to the tables."""
        promising = self._promising(tables)
        if not promising or not (collected := self._collect(tables, promising)):
            return self.main
        layouts: dict[str, Layout] = {}
        for rows in (rows for rows in self.rows if rows.name in promising):
            table = collected.pop(rows.name)
            table[-1] = 1
            fewer = compressed(table[:-1], rows.keys) if _may_shrink(rows) else None
            if found := arranged(rows, table if fewer is None else fewer):
                layouts[rows.name], tables[rows.name] = found
        key = tuple(layouts.get(rows.name) for rows in self.rows)
        with compiling():
            if layouts and key not in self._tabled:
                root = over_tables(
                    self.main.root, [(rows, layouts[rows.name]) for rows in self.rows if rows.name in layouts]
                )
                grouped = any(len(layout.axes) > 1 for layout in layouts.values())
                self._tabled[key] = DensityCode(restructure(root) if grouped else root, self.main.dimension)
        return self._tabled.get(key, self.main)


class _Bounded(DensityCode):
    @compiled_once
    def hoisted(self) -> _Hoisted:
        return _Hoisted(self)


class Density:
    """A log density for data of given forms."""

    def __init__(self, build: Callable[[], None], dimension: int):
        self._build = build
        self._dimension = dimension
        self._bounded: dict[extents.Bounds, _Bounded] = {}

    @compiled_once
    def _lowered(self) -> tuple[Block, list[Value], NativeCode | None]:
        root = gather_summands(built(self._build, differentiates=True))
        unknown = extents.unknown_extents(root)
        return root, unknown, NativeCode(extents.measurer(root, unknown), hot=False) if unknown else None

    def _whole(self, data: Mapping[str, NDArray]) -> _Bounded:
        root, unknown, measurer = self._lowered
        ranges = np.tile([np.iinfo(np.int64).max, np.iinfo(np.int64).min], (len(unknown), 1))
        measured = measurer and _succeeds(measurer, {**data, extents.EXTENTS: ranges})
        bounds = tuple(extents.rounded(*pair) for pair in ranges.tolist()) if measured else ()
        with compiling():
            if bounds not in self._bounded:
                root = extents.bounded(root, unknown, bounds) if bounds else root
                self._bounded[bounds] = _Bounded(restructure(root), self._dimension)
        return self._bounded[bounds]

    def prepare(self, data: Mapping[str, NDArray], disabled: Collection[str] = ()) -> tuple[DensityCode, Tables] | None:
        """Do what depends on the data alone. Returns the code to run and its tables, or None if a check fails."""
        whole = self._whole(data)
        if "hoist" in disabled:
            return whole, dict(data)
        if (tables := whole.hoisted.tables(data)) is None:
            return None
        return whole.hoisted.main if "compress" in disabled else whole.hoisted.compress(tables), tables
