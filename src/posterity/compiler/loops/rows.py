"""Finds the loops over rows of data that fewer, weighted rows could stand for, and rewrites them to take those.

Such a loop only adds to the log density, and sees its counter only through *columns*: values that depend on the data
alone. A column is *linear* if the sum is a polynomial of degree two or less in all such columns; the rest are *keys*.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from posterity.compiler.loops.dependence import DataOnly, influences, reachable, varying
from posterity.compiler.loops.effects import EffectsOf, linear_terms
from posterity.compiler.loops.liveness import prune
from posterity.compiler.loops.rewriter import Rewriter
from posterity.ir.kernel.algebra import ZERO, converted
from posterity.ir.kernel.arrays import Stored
from posterity.ir.kernel.code import BUFFERS, BUILDER, LOOPS, REAL, Block, Input, Value, constant, is_density
from posterity.ir.kernel.staging import add_to_density, loop

FEWEST_ROWS = 48
ADDITIVE = frozenset({"add", "subtract", "negate"})


@dataclass(frozen=True)
class Rows:
    """A loop, with the place of each column in a table that has one line for each of them, keys first.

    A column inside inner loops has a line for each of their turns.
    """

    loop: Value
    name: str
    lines: Mapping[Value, int]
    keys: int
    width: int

    @property
    def count(self) -> int:
        return self.loop.args[0].constant


def _inner_loops(column: Value, body: Block) -> list[Block]:
    return [block for block in column.block.outwards() if block.depth > body.depth and block.kind in LOOPS]


def _columns(body: Block, varies: set[Value]) -> list[Value] | None:
    by_row = reachable([body.counter], influences(body)) - varies
    users = (op for op in body.walk() if op in varies or op.blocks)
    columns = list(dict.fromkeys(arg for op in users for arg in op.args if arg in by_row))
    for column in columns:
        ragged = any(block.kind != "for" or block.count.constant is None for block in _inner_loops(column, body))
        # If the counter picks an unknown, no two rows are alike.
        if ragged or column.code in BUFFERS or column.code == "counter" or body.counter in linear_terms(column)[0]:
            return None
    return columns


def _tests_finiteness(op: Value) -> bool:
    """Rows with the same first two moments are finite together."""
    if op.code == "less":
        return op.args[0].code == "abs" and op.args[1].constant == math.inf
    return op.code in ("equal", "not_equal") and op.args[0] is op.args[1]


def _nonlinear(body: Block, linear: set[Value]) -> set[Value]:
    """Some of the columns taken to be linear that are not, or none if all are."""
    degrees = dict.fromkeys(linear, 1)
    sources = {column: {column} for column in linear}
    changed = True
    while changed:
        changed = False
        for op in body.walk():
            if op in linear or _tests_finiteness(op) or not any(arg in degrees for arg in op.args):
                continue
            found = [degrees.get(arg, 0) for arg in op.args]
            behind = set().union(*(sources.get(arg, ()) for arg in op.args))
            target, degree = op.args[0] if op.code in ("store", "add_to") else op, max(found)
            if op.code == "multiply":
                degree = sum(found)
            elif op.code == "abs":
                degree = 3  # Harmless if it is only tested.
            elif op.code == "divide" and found[1]:
                return sources[op.args[1]]
            elif op.code not in ADDITIVE and op.code not in ("divide", "select", "load", "store", "add_to"):
                return behind
            if is_density(target):
                if degree > 2:
                    return behind
            elif min(degree, 3) > degrees.get(target, 0) or not behind <= sources[target]:
                degrees[target] = min(max(degree, degrees.get(target, 0)), 3)
                sources[target] = behind | sources.get(target, set())
                changed = True
    return set()


def find_rows(root: Block) -> list[Rows]:
    effects = EffectsOf()
    found: list[Rows] = []
    loops = [op for op in root.ops if op.code == "for" and (op.args[0].constant or 0) >= FEWEST_ROWS]
    loops = [op for op in loops if not effects[op].serial and all(map(is_density, effects[op].writes))]
    varies = varying(root) if loops else set()
    for op in loops:
        body = op.blocks[0]
        if op in varies or not (columns := _columns(body, varies)):
            continue
        linear = {column for column in columns if column.type == REAL}
        while spoilt := _nonlinear(body, linear):
            linear -= spoilt
        lines, width, keys = {}, 0, 0
        for column in sorted(columns, key=linear.__contains__):
            lines[column] = width
            width += math.prod(block.count.constant for block in _inner_loops(column, body))
            keys = keys if column in linear else width
        found.append(Rows(op, f"rows {len(found)}", lines, keys, width))
    return found


def _table(rows: Rows, count: int, writable: bool) -> Stored:
    """The last line holds the weights."""
    size = constant((rows.width + 1) * count)
    return Stored(
        BUILDER.get().shared_buffer("input", size, REAL, Input(rows.name, writable)), (rows.width + 1, count), REAL
    )


def _line(rows: Rows, column: Value, new: Mapping[Value, Value]) -> Value:
    turn = ZERO
    for block in _inner_loops(column, rows.loop.blocks[0]):
        turn = turn * block.count + new[block.counter]
    return turn + rows.lines[column]


class _Collector(DataOnly):
    def __init__(self, root: Block, wanted: list[Rows]):
        super().__init__(root)
        self.rows_of = {column: rows for rows in wanted for column in rows.lines}

    def copied(self, op: Value) -> None:
        if rows := self.rows_of.get(op):
            row = self.new[rows.loop.blocks[0].counter]
            _table(rows, rows.count, writable=True)[_line(rows, op, self.new), row] = self.new[op]


def collector(root: Block, wanted: list[Rows]) -> Block:
    """A kernel that fills the table of each loop with its columns."""
    return prune(_Collector(root, wanted).run(root))


class _Weighted(Rewriter):
    def __init__(self, counts: list[tuple[Rows, int]]):
        super().__init__()
        self.counts = {rows.loop: (rows, count) for rows, count in counts}
        self.open: tuple[Rows, Stored] | None = None

    def copy(self, op: Value) -> None:
        if op in self.counts:
            rows, count = self.counts[op]
            for row in loop(count):
                self.new[op.blocks[0].counter] = row
                self.open = rows, _table(rows, count, writable=False).part(slice(None), row)
                self.copy_block(op.blocks[0])
            self.open = None
        elif self.open and op in self.open[0].lines:
            self.new[op] = converted(self.open[1].at(_line(self.open[0], op, self.new)), op.type)
        elif self.open and op.code == "add_to" and is_density(op.args[0]):
            add_to_density(self.value(op.args[2]) * self.open[1].at(self.open[0].width))
        else:
            super().copy(op)


def weighted(root: Block, counts: list[tuple[Rows, int]]) -> Block:
    """The kernel with these loops running over tables of so many weighted rows."""
    return prune(_Weighted(counts).run(root))
