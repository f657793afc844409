"""Finds the loops over rows of data that other rows, fewer or in a better order, could stand for.

Such a loop, or nest of loops, only adds to the log density, and sees its counters only through *columns*: values that
depend on the data alone. A column is *linear* if the sum is a polynomial of degree two or less in all such columns;
the rest are *keys*.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from posterity.compiler.loops.dependence import influences, varying
from posterity.compiler.loops.effects import EffectsOf, linear_terms
from posterity.compiler.loops.timeline import perfect_nest, turns
from posterity.ir.kernel.code import BUFFERS, INT, LOOPS, REAL, Block, Value, is_density
from posterity.ir.reach import reachable

FEWEST_ROWS = 48
ADDITIVE = frozenset({"add", "subtract", "negate"})


@dataclass(frozen=True)
class Rows:
    """A nest of loops, with the place of each column in a table that has one line for each of them, keys first.

    A column inside further loops has a line for each of their turns.
    """

    nest: tuple[Block, ...]
    name: str
    lines: Mapping[Value, int]
    keys: int
    width: int

    @property
    def count(self) -> int:
        return turns(self.nest)

    @property
    def lookups(self) -> list[list[Value]]:
        """For each load that picks an element by some columns, and by nothing else of the row: those columns."""
        loads = (op for op in self.nest[0].walk() if op.code == "load" and op.args[0].code != "table")
        found = ([term for term in linear_terms(op.args[1])[0] if term in self.lines] for op in loads)
        return [terms for terms in found if terms and not any(inner_loops(term, self.nest[-1]) for term in terms)]


def inner_loops(column: Value, body: Block) -> list[Block]:
    return [block for block in column.block.outwards() if block.depth > body.depth and block.kind in LOOPS]


def _columns(nest: list[Block], varies: set[Value]) -> list[Value]:
    counters = {body.counter for body in nest}
    by_row = reachable(counters, influences(nest[0])) - varies
    used = [arg for op in nest[0].walk() if op in varies or op.blocks for arg in op.args if arg in by_row]
    # An index is taken apart, so that `g + 2` and `g * 3 + k` have the one column `g`.
    parts = (part for value in used for part in (linear_terms(value)[0] if value.type == INT else [value]))
    columns = dict.fromkeys(part for part in parts if part in by_row)
    for column in columns:
        ragged = any(block.kind != "for" or block.count.constant is None for block in inner_loops(column, nest[-1]))
        if ragged or column.code in BUFFERS or (column.code == "counter" and column not in counters):
            return []
    # If the counters pick the unknowns, no two rows are alike.
    return [] if counters <= columns.keys() else list(columns)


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


def _rows_of(nest: list[Block], varies: set[Value], name: str) -> Rows | None:
    if turns(nest) < FEWEST_ROWS:
        return None
    if not (columns := _columns(nest, varies)):
        return _rows_of(nest[:-1], varies, name)
    linear = {column for column in columns if column.type == REAL}
    while spoilt := _nonlinear(nest[0], linear):
        linear -= spoilt
    lines, width, keys = {}, 0, 0
    for column in sorted(columns, key=linear.__contains__):
        lines[column] = width
        width += turns(inner_loops(column, nest[-1]))
        keys = keys if column in linear else width
    return Rows(tuple(nest), name, lines, keys, width)


def find_rows(root: Block) -> list[Rows]:
    effects = EffectsOf()
    loops = [
        op for op in root.ops if op.code == "for" and op.args[0].constant and turns(perfect_nest(op)) >= FEWEST_ROWS
    ]
    loops = [op for op in loops if not effects[op].serial and all(map(is_density, effects[op].writes))]
    varies = varying(root) if loops else set()
    found = (_rows_of(perfect_nest(op), varies, f"rows {n}") for n, op in enumerate(loops) if op not in varies)
    return [rows for rows in found if rows]
