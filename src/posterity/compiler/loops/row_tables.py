"""Collects the columns of loops over rows into tables, and rewrites the loops to run over other tables instead."""

from collections.abc import Mapping
from dataclasses import dataclass

from posterity.compiler.loops.dependence import DataOnly
from posterity.compiler.loops.liveness import prune
from posterity.compiler.loops.rewriter import Rewriter
from posterity.compiler.loops.rows import Rows, inner_loops
from posterity.ir.kernel.algebra import ONE, ZERO, converted
from posterity.ir.kernel.arrays import Stored, product
from posterity.ir.kernel.code import BUILDER, INT, REAL, Block, Input, Value, constant, is_density
from posterity.ir.kernel.staging import add_to_density, bits, each, when

ROWS_IN_A_VECTOR = 8


@dataclass(frozen=True)
class Axis:
    """A loop over a table's rows. If it has a `line`, that column is its counter plus `first`."""

    count: int
    line: int | None = None
    first: int = 0


@dataclass(frozen=True)
class Layout:
    """All that compiled code knows of a table. Each line is an array over the axes, with the first axis fastest.

    The last line holds the weights, and a line of ints holds their bits. With `gaps`, a row of no weight is not valid.
    """

    axes: tuple[Axis, ...]
    weighted: bool = True
    gaps: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        """Of a line, in NumPy's order."""
        first, *rest = (axis.count for axis in self.axes)
        return (*rest[::-1], first + -first % ROWS_IN_A_VECTOR)


def _input(name: str, shape: tuple[int, ...], type: str = REAL, writable: bool = False) -> Stored:
    return Stored(BUILDER.get().shared_buffer("input", product(shape), type, Input(name, writable)), shape, type)


def _turn(loops: list[Block] | tuple[Block, ...], new: Mapping[Value, Value]) -> Value:
    turn = ZERO
    for block in loops:
        turn = turn * block.count + new[block.counter]
    return turn


def _line(rows: Rows, column: Value, new: Mapping[Value, Value]) -> Value:
    return _turn(inner_loops(column, rows.nest[-1]), new) + rows.lines[column]


class _Collector(DataOnly):
    def __init__(self, root: Block, wanted: list[Rows]):
        super().__init__(root)
        self.wanted = wanted

    def copy_block(self, block: Block) -> None:
        super().copy_block(block)
        for rows in self.wanted:
            for column in rows.lines:
                if block is (column.block if rows.nest[-1].holds(column) else rows.nest[-1]):
                    self._collect(rows, column)

    def _collect(self, rows: Rows, column: Value) -> None:
        line = _line(rows, column, self.new)
        start = _input(f"{rows.name} starts", (rows.width,), INT)[line]
        scale = _input(f"{rows.name} scales", (rows.width,))[line]
        # Its size is for the caller to choose.
        table = self.builder.shared_buffer("input", ONE, REAL, Input(rows.name, writable=True))
        self.builder.write("add_to", table, start + _turn(rows.nest, self.new), scale * self.new[column])


def collector(root: Block, wanted: list[Rows]) -> Block:
    """A kernel that adds each line of each table, times one of its `scales`, to the table from one of its `starts`."""
    return prune(_Collector(root, wanted).run(root))


class _Tabled(Rewriter):
    def __init__(self, layouts: list[tuple[Rows, Layout]]):
        super().__init__()
        self.layouts = {rows.nest[0].owner: (rows, layout) for rows, layout in layouts}
        self.rows: Rows | None = None  # Those of the loop that is being copied.

    def _copy_nest(self, rows: Rows, layout: Layout) -> None:
        table = _input(rows.name, (rows.width + 1, *layout.shape))
        for counters in each([axis.count for axis in layout.axes]):
            self.rows, self.row = rows, table.part(slice(None), *counters[::-1])
            self.counted = {
                axis.line: counter + axis.first for axis, counter in zip(layout.axes, counters, strict=True)
            }
            self.weight = self.row.at(rows.width) if layout.weighted else constant(1.0)
            with when(self.row.at(rows.width) > 0 if layout.gaps else True):
                for body in rows.nest:
                    # A counter that is no column is not needed any more.
                    self.new[body.counter] = self._column(rows, body.counter) if body.counter in rows.lines else ZERO
                self.copy_block(rows.nest[0])
        self.rows = None

    def _column(self, rows: Rows, column: Value) -> Value:
        if rows.lines[column] in self.counted:
            return self.counted[rows.lines[column]]
        number = self.row.at(_line(rows, column, self.new))
        return bits(number) if column.type == INT else converted(number, column.type)

    def copy(self, op: Value) -> None:
        if op in self.layouts:
            self._copy_nest(*self.layouts[op])
        elif not self.rows:
            super().copy(op)
        elif op.blocks and op.blocks[0] in self.rows.nest:
            self.copy_block(op.blocks[0])
        elif op in self.rows.lines:
            self.new[op] = self._column(self.rows, op)
        elif op.code == "add_to" and is_density(op.args[0]):
            add_to_density(self.value(op.args[2]) * self.weight)
        else:
            super().copy(op)


def over_tables(root: Block, layouts: list[tuple[Rows, Layout]]) -> Block:
    return prune(_Tabled(layouts).run(root))
