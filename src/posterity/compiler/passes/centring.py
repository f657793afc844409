"""Reads and changes the tables of numbers that the `recentre` pass left in a model's data."""

from __future__ import annotations

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.graph.expressions import call, indexed
from posterity.compiler.model import CompiledModel, compile_model
from posterity.compiler.target import Target
from posterity.ir import nodes as ir
from posterity.ir.kernel.code import TUNED
from posterity.ir.memo import once_per_program
from posterity.ir.traversal import mentioned_names, rewrite, walk, without_prints

PREFIX = f"{TUNED}centring:"
PRECISION, CENTRE, PULL, FOLLOWS = 1, 2, 3, 4  # A table's rows. The last says whether the precision follows the noise.
# Pull is 1 once a centre has been learnt. Until then it is 0, which keeps the offset at the location, since a centre
# that is far out would bend the posterior more than it was bent before.
START = np.array([1.0, 0.0, 0.0, 0.0])
# A walk is pulled from the start, as it would otherwise explode wherever a coefficient starts above 1.
WALK_START = np.array([1.0, 0.0, 1.0, 0.0])
# What was written in non-centred form starts so.
STANDARDISED_START = np.zeros(4)


def centring_of(target: Target) -> NDArray:
    return np.concatenate([np.zeros(0), *(target.data[name].ravel() for name in _table_names(target))])


def with_centring(target: Target, values: NDArray) -> Target:
    """The target with the numbers that `centring_of` gave."""
    tables = {name: target.data[name] for name in _table_names(target)}
    parts = np.split(values, np.cumsum([table.size for table in tables.values()]))
    changed = {name: part.reshape(table.shape) for (name, table), part in zip(tables.items(), parts, strict=False)}
    return target.with_data(changed) if changed else target


def has_centring(target: Target) -> bool:
    return bool(_table_names(target))


def _table_names(target: Target) -> list[str]:
    return [name for name in target.data if name.startswith(PREFIX)]


class Parents:
    """The location, scale and 1 / noise^2 of a target's recentred coordinates. It serves for any of its centrings.

    Each coordinate has a row of `places`: its column in a position, then those of its parents in `at`.
    """

    def __init__(self, target: Target):
        assert isinstance(target, CompiledModel)
        program, statements = _probe_of(target.program)
        self._probe = compile_model(program, target.data, target.seed)
        sizes = [math.prod(output.shape) for output in self._probe.outputs]
        names = [output.name for output in self._probe.outputs]
        columns = dict(zip(names, np.split(np.arange(sum(sizes)), np.cumsum(sizes)), strict=False))
        places, self._parts, first = [], {}, 0
        for name, number in statements.items():
            block = target.coordinates[number]
            own = np.arange(block.offset, block.offset + block.size)
            places.append(np.broadcast_arrays(own, *(columns[_parent_name(name, k)] for k in range(3))))
            self._parts[name], first = slice(first, first + block.size), first + block.size
        self.places = np.concatenate(places, axis=1).T.copy()
        self._unused = np.random.default_rng(0)

    def at(self, target: Target, positions: NDArray) -> NDArray:
        return self._probe.with_data({name: target.data[name] for name in self._parts}).write(positions, self._unused)

    def table(self, target: Target) -> NDArray:
        """All of the tables' numbers, with a row for each coordinate."""
        return np.concatenate([target.data[name].reshape(len(START), -1) for name in self._parts], axis=1).T.copy()

    def with_table(self, target: Target, table: NDArray) -> Target:
        shaped = {name: table[part].T.reshape(target.data[name].shape) for name, part in self._parts.items()}
        return target.with_data(shaped)


def _parent_name(table: str, number: int) -> str:
    return f"parent {number} of {table}"


def _table_row(node: ir.Node) -> int | None:
    match node:
        case ir.Index(ir.Name(name), (ir.Literal(int(row)), *_)) if name.startswith(PREFIX):
            return row
    return None


def _parents_in(constraint: Any) -> tuple[Any, tuple[ir.Expression, ...]]:
    """A row of its table, and its parents, which stand beside rows in the expressions that `recentre` writes."""
    weight: Any = ir.Literal(1.0)
    for node in walk(constraint):
        match node:
            case ir.Call("multiply", (row, ir.Call("multiply", (square_root, _)))) if _table_row(row) == PRECISION:
                precision, scale = row, square_root
            case ir.Call("multiply", (row, pulled)) if _table_row(row) == PULL:
                location = pulled
            case ir.Call("select", (ir.Call("greater", (row, _)), followed, _)) if _table_row(row) == FOLLOWS:
                weight = followed
    return precision, (location, scale, weight)  # type: ignore[return-value]


@once_per_program
def _probe_of(program: ir.Program) -> tuple[ir.Program, dict[str, int]]:
    """A program with the same coordinates that reports only the parents, and the number of each table's `Unknown`."""
    shapes = {variable.name: variable.shape for variable in program.data}
    declarations: list[ir.Declare] = []
    statements: dict[str, int] = {}
    unknowns = itertools.count()

    def rule(node: Any) -> Any:
        if isinstance(node, ir.Variable):
            return replace(node, reported=False)
        if not isinstance(node, ir.Unknown):
            return node
        number = next(unknowns)
        if not any(map(_table_row, walk(node))):
            return node
        row, parents = _parents_in(node.constraint)
        statements[row.base.name], counters = number, mentioned_names(row.indices)
        body: list[ir.Statement] = [node]
        for k, parent in enumerate(parents):
            shared = not parent.type.rank and not mentioned_names(parent) & counters
            shape = () if shared else shapes[row.base.name][1:]
            output = ir.Name(_parent_name(row.base.name, k), ir.Type("real", len(shape)))
            declarations.append(ir.Declare(ir.Variable(output.name, output.type, shape)))
            spread = parent if shared else call("add", parent, call("multiply", row, ir.Literal(0.0)))
            place: Any = output if shared else indexed(output, row.indices[1:])
            body.append(ir.Assign(place, spread))
        return tuple(body)

    definitions = rewrite(program.definitions, rule)
    probe = replace(program, definitions=(*declarations, *definitions), model=(), generated=())
    return without_prints(probe), statements
