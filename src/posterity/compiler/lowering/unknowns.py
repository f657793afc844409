"""Lays the unknowns out in the sampler's position, and moves values between the two."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from posterity.compiler.lowering.statements import Lowering
from posterity.compiler.target import Coordinates
from posterity.errors import ModelError
from posterity.ir import nodes
from posterity.ir.kernel.algebra import ZERO
from posterity.ir.kernel.arrays import Array, Operand, Stored, empty
from posterity.ir.kernel.code import HELD, INT, POSITION, REAL, RESULTS, Input, Value, constant
from posterity.ir.kernel.faults import element_text, require
from posterity.ir.kernel.staging import Cell, each, is_finite, is_nan, select, to_int, trunc, when
from posterity.ir.traversal import root, walk
from posterity.maths import constraints


class Unknowns:
    """Serves a lowering's `Unknown` statements from the position. Call `finish` when all have run."""

    def __init__(self, lowering: Lowering, jacobian: bool = True, declared_scale: bool = False):
        self.lowering = lowering
        self.add_jacobian: Callable[[Any], None] = (
            (lambda term: lowering.add_term(term)) if jacobian else lambda term: None
        )
        self.declared_scale = declared_scale
        self.coordinates: list[Coordinates] = []
        self.totals = {False: 0, True: 0}
        self.buffers = {held: self.buffer(HELD if held else POSITION) for held in (False, True)}
        self._reassigned = {root(node.place) for node in walk(lowering.program) if isinstance(node, nodes.Assign)}
        lowering.on_unknown = self.read

    def buffer(self, input: Input, type: str = REAL) -> Value:
        """Its size is not known yet, so it counts as empty and no load from it is moved."""
        return self.lowering.builder.shared_buffer("input", ZERO, type, input)

    def finish(self) -> None:
        for held, buffer in self.buffers.items():
            buffer.args = (constant(self.totals[held]),)

    def _allot(self, node: nodes.Unknown, place: Array, name: str, held: bool) -> tuple[Value, int]:
        """The offset and the number of the coordinates for this turn of the loops around the statement."""
        shape, loops = tuple(size.constant for size in place.shape), self.lowering.loops
        if None in shape or any(count.constant is None for _, count in loops):
            raise ModelError(f"the number of unknowns in {name} must be fixed by the data", node.span)
        transformed = node.constraint and not (held or self.declared_scale)
        size = math.prod(shape) * (2 if place.type == "complex" else 1)
        size = constraints.free_size(node.constraint.kind, shape) if node.constraint and transformed else size
        turn, turns = ZERO, 1
        for step, count in loops:
            turn, turns = turn * count + step, turns * count.constant
        start = self.totals[held]
        self.coordinates.append(
            Coordinates(name, start, size * turns, held, node.constraint.kind if node.constraint else None)
        )
        self.totals[held] += size * turns
        return turn * size + start, size

    def read(self, node: nodes.Unknown) -> tuple[Value, int]:
        lowering, variable, constraint = self.lowering, root(node.place), node.constraint
        assert variable
        place = lowering.place(node.place)
        held = node.held or place.type == INT
        offset, size = self._allot(node, place, variable.name, held)
        if constraint and not (held or self.declared_scale):
            result = place if isinstance(place, Stored) else empty(place.shape)
            free = Stored(self.buffers[held], (size,), REAL, offset)
            constraints.constrain(
                constraint.kind, lowering.constraint_arguments(constraint), free, result, self.add_jacobian
            )
            if result is not place:
                place.assign(result)
            return offset, size
        values = Stored(self.buffers[held], place.shape, REAL if held else place.type, offset)
        if (
            node.place == variable
            and not held
            and variable not in self._reassigned
            and node in lowering.program.definitions
        ):
            lowering.scope[variable.name] = values
        else:
            place.assign(values.map(to_int, INT) if place.type == INT else values)
        if constraint:
            constraints.check(constraint.kind, lowering.constraint_arguments(constraint), values, variable.name)
        return offset, size


class Unconstraining(Unknowns):
    """Also overrides the unknowns with `given` values, and writes their coordinates to a copy of the position."""

    def __init__(self, lowering: Lowering, given: Mapping[str, Operand], dimension: int, declared_scale: bool):
        super().__init__(lowering, False, declared_scale)
        self.given = given
        self.dimension = dimension
        self._reassigned |= {root(node.place) for node in walk(lowering.program) if isinstance(node, nodes.Unknown)}

    def read(self, node: nodes.Unknown) -> tuple[Value, int]:
        builder, variable = self.lowering.builder, root(node.place)
        assert variable
        rejects, builder.on_rejection = builder.on_rejection, lambda condition: None
        offset, size = super().read(node)
        if variable.name in self.given:
            builder.on_rejection = None
            self._override(node, variable.name, offset, size)
        builder.on_rejection = rejects
        return offset, size

    def _override(self, node: nodes.Unknown, name: str, offset: Value, size: int) -> None:
        lowering, constraint = self.lowering, node.constraint
        place, held = lowering.place(node.place), self.coordinates[-1].held
        given = lowering.part_of(node.place, self.given[name], {})
        number_given = Cell(0)
        for indices in each(place.shape):
            value = given.at(*indices)
            absent = is_nan(value.real if place.type == "complex" else value)
            number_given.add(to_int(~absent))
            with when(~absent):
                if place.type == INT:
                    require(
                        value == trunc(value),
                        f"{name} takes whole numbers",
                        *element_text(name, indices),
                        " is ",
                        value,
                    )
                place.part(*indices).assign(value)
        with when(number_given.value > 0):
            results, start = self.buffer(RESULTS), offset + (self.dimension if held else 0)
            arguments = lowering.constraint_arguments(constraint) if constraint else []
            if constraint:
                constraints.check(constraint.kind, arguments, place, name)
            if constraint and not (held or self.declared_scale):
                constraints.unconstrain(constraint.kind, arguments, place, Stored(results, (size,), REAL, start))
            else:
                Stored(results, place.shape, REAL if held else place.type, start).assign(place)
            for (index,) in each((size,)):
                coordinate = Stored(results, (size,), REAL, start).at(index)
                require(
                    select(self.declared_scale, True, is_finite(coordinate)),
                    f"the value given for {name} is infinite or lies on a bound",
                    fix="give a value strictly inside its bounds",
                )
