"""Recursive functions, which cannot be inlined. Each becomes an entry of its own, on arguments packed into reals.

Its adjoint is another entry, the gradient of the results weighted by their adjoints, which runs the call afresh.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from posterity.compiler.gradient.reverse import Differentiator
from posterity.compiler.loops.liveness import prune
from posterity.compiler.loops.simplify import simplify, tidy
from posterity.compiler.lowering.variables import as_array, as_operand
from posterity.ir import nodes
from posterity.ir.kernel.algebra import ZERO
from posterity.ir.kernel.arrays import Operand, Stored, empty, words
from posterity.ir.kernel.builder import Builder
from posterity.ir.kernel.calls import adjoint, differentiated_by, has_adjoint
from posterity.ir.kernel.code import BUILDER, HAND_BACK, INT, POSITION, REAL, RESULTS, Block, Native, Value
from posterity.ir.kernel.complex_numbers import COMPLEX
from posterity.ir.kernel.staging import Cell, add_to_density, density_buffer, loop, to_int, when
from posterity.ir.traversal import walk

if TYPE_CHECKING:
    from posterity.compiler.lowering.statements import Lowering


def reached_functions(functions: Sequence[nodes.Function]) -> dict[str, set[str]]:
    """For each function, those that it calls, directly or not."""
    reached = {}
    for function in functions:
        families = [node.family for node in walk(function) if isinstance(node, nodes.Law)]
        names = {node.function for node in walk(function) if isinstance(node, nodes.Apply)}
        for family in (family for family in families if isinstance(family, nodes.UserFamily)):
            names.update(filter(None, (family.log_density, family.log_cdf, family.log_ccdf)))
        reached[function.name] = names
    for middle, beyond in reached.items():
        for names in reached.values():
            if middle in names:
                names |= beyond
    return reached


def inlined_calls(functions: Sequence[nodes.Function], reached: dict[str, set[str]]) -> dict[str, int]:
    """For each function, how many calls its body comes to once all that are not recursive are inlined."""
    counts: dict[str, int] = {}
    for function in sorted(functions, key=lambda function: len(reached[function.name] - {function.name})):
        called = [node.function for node in walk(function) if isinstance(node, nodes.Apply)]
        counts[function.name] = sum(1 + (0 if name in reached[name] else counts.get(name, 0)) for name in called)
    return counts


def _packed(operands: Sequence[Operand]) -> Stored:
    """Each operand's sizes and then its elements."""
    arrays = [as_array(operand) for operand in operands]
    packed, offset = empty((sum((words(array.shape, array.type) + array.rank for array in arrays), ZERO),)), ZERO
    for array in arrays:
        for axis, size in enumerate(array.shape):
            packed[offset + axis] = size
        Stored(packed.buffer, array.shape, COMPLEX if array.type == COMPLEX else REAL, offset + array.rank).assign(
            array
        )
        offset = offset + array.rank + words(array.shape, array.type)
    return packed


def _unpacked(buffer: Value, types: Sequence[nodes.Type]) -> list[Operand]:
    operands, offset = [], ZERO
    for type in types:
        shape = [to_int(BUILDER.get().load(buffer, offset + axis)) for axis in range(type.rank)]
        array = Stored(buffer, shape, COMPLEX if type.element == COMPLEX else REAL, offset + type.rank)
        operands.append(as_operand(array.map(to_int, INT) if type.element == INT else array))
        offset = offset + type.rank + words(shape, type.element)
    return operands


@dataclass(eq=False)
class Callee:
    """An entry that is built only when it is written out, by when it can refer to itself."""

    caller: Lowering
    function: nodes.Function
    prints: bool
    is_adjoint: bool

    @cached_property
    def kernel(self) -> Block:
        explains = self.caller.builder.explains
        with Builder(explains, differentiates=self.is_adjoint) as builder:
            lowering, total = type(self.caller)(self.caller.program, {}), Cell(0.0)
            lowering.callees, lowering.add_term, lowering.prints = self.caller.callees, total.add, self.prints
            lowering.counts_jacobians = self.caller.counts_jacobians
            position = builder.shared_buffer("input", ZERO, REAL, POSITION)
            results = lowering.inline(
                self.function, _unpacked(position, [name.type for name in self.function.parameters])
            )
            packed, outside = _packed([total.value, *results]), builder.shared_buffer("input", ZERO, REAL, RESULTS)
            if self.is_adjoint:
                density_buffer()
                for index in loop(packed.size):
                    add_to_density(builder.load(outside, index) * packed[index])
            else:
                builder.write("store", outside, ZERO, packed.size)
                builder.emit("native", (packed.buffer, ZERO, packed.size), "", Native(HAND_BACK, "bv"))
        if self.is_adjoint:
            return tidy(Differentiator().run(simplify(builder.root)))
        return prune(builder.root) if explains else simplify(builder.root)


def _invoke(lowering: Lowering, function: nodes.Function, is_adjoint: bool, *buffers: Value) -> None:
    key = (function.name, lowering.prints and not is_adjoint, is_adjoint)
    callee = lowering.callees.setdefault(key, Callee(lowering, function, *key[1:]))
    args = tuple(arg for buffer in buffers for arg in (buffer, ZERO))
    lowering.builder.emit("native", args, "", Native(function.name, "bww", callee))


def call_recursive(lowering: Lowering, function: nodes.Function, operands: Sequence[Operand]) -> list[Operand]:
    """The first result is what the call adds to the log density."""
    builder, arguments, size = lowering.builder, _packed(operands), Cell(0)
    results = Stored(builder.emit("late_array", (size.buffer,), REAL), (), REAL)

    def reverse() -> None:
        with when(has_adjoint(arguments)):
            _invoke(lowering, function, True, arguments.buffer, adjoint(arguments).buffer, adjoint(results).buffer)

    with differentiated_by(reverse):
        returned = Cell(0.0)
        _invoke(lowering, function, False, arguments.buffer, returned.buffer, returned.buffer)
        size.set(to_int(returned.value))
        # The callee left its results at the top of the arena, just where this puts them.
        builder.emit("reserve", (results.buffer, size.value))
    return _unpacked(results.buffer, [nodes.REAL, *function.results])
