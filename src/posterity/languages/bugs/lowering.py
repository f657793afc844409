"""BUGS expressions as IR, with the data and the index tables that they read."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial, reduce

import numpy as np
from numpy.typing import NDArray

from posterity.errors import Span
from posterity.ir import nodes as ir
from posterity.languages.bugs import building
from posterity.languages.bugs.arrays import Array, Nodes
from posterity.languages.bugs.building import as_int, call, index
from posterity.languages.bugs.functions import FUNCTIONS, MEASURES
from posterity.languages.bugs.syntax import Call, Counter, Expression, Loop, Number, Variable, range_ends
from posterity.languages.bugs.traits import Traits

Scope = dict[Loop, ir.Expression]
LARGEST_INT_LITERAL = 2**31


class Inputs:
    """The data of the program being built."""

    def __init__(self) -> None:
        self.values: dict[str, NDArray] = {}
        self.variables: list[ir.Variable] = []
        self._tables: dict[tuple[str, bytes], ir.Name] = {}

    def add(self, name: str, values: NDArray, span: Span) -> ir.Name:
        kind = ir.Type("int" if values.dtype.kind == "i" else "real", values.ndim)
        self.values[name] = values
        self.variables.append(ir.Variable(name, kind, tuple(map(ir.Literal, values.shape)), span=span))
        return ir.Name(name, kind, span=span)

    def table(self, values: NDArray, span: Span) -> ir.Name:
        """Equal tables share a name, so that loops over the same rounds look the same."""
        values = values.astype(np.int64 if values.dtype.kind == "i" else float)
        key = (values.dtype.kind, values.tobytes())
        if key not in self._tables:
            self._tables[key] = self.add(f"rows:{len(self._tables) + 1}", values, span)
        return self._tables[key]


class Lowering:
    """In the `data` block, `at_setup`, every name is hidden, since the model may declare it again."""

    def __init__(self, traits: Traits, inputs: Inputs, at_setup: bool):
        self.traits, self.graph, self.inputs, self.at_setup = traits, traits.graph, inputs, at_setup
        self.inlined: set[Nodes] = set()
        self.declared = {
            nodes.array.name: nodes
            for nodes in reversed(self.graph.layout.nodes)
            if not nodes.every(nodes.array.given).all()
        }

    def type_of(self, array: Array) -> ir.Type:
        return ir.Type("int" if self.traits.integer(array) else "real", len(array.shape))

    def variable_name(self, array: Array, span: Span) -> ir.Name:
        return ir.Name(f"{array.name}:made" if self.at_setup else array.name, self.type_of(array), span=span)

    def fixed_name(self, array: Array, span: Span) -> ir.Name:
        """The array of data that holds the fixed elements of a variable."""
        if array.made_at_setup:
            return ir.Name(f"{array.name}:made", ir.Type(array.made_at_setup, len(array.shape)), span=span)
        name = array.name + (":supplied" if self.at_setup else ":given" if array.name in self.declared else "")
        kind = self.type_of(array)
        if name not in self.inputs.values:
            values = (
                np.where(array.known, array.values, 0).astype(np.int64)
                if kind.element == "int"
                else array.values.copy()
            )
            self.inputs.add(name, values.reshape(array.shape), span)
        return ir.Name(name, kind, span=span)

    def expression(self, node: Expression, scope: Scope) -> ir.Expression:
        match node:
            case Number(value):
                whole = value % 1 == 0 and abs(value) <= LARGEST_INT_LITERAL
                return ir.Literal(int(value) if whole else float(value), span=node.span)
            case Counter(loop):
                return replace(scope[loop], span=node.span)
            case Variable():
                return self._read(node, scope)
        result = self._measure(node, scope) if node.name in MEASURES else self._call(node, scope)
        if self.graph.extents.get(node) == ():
            result = index(result, *[1] * result.type.rank)
        return replace(result, span=node.span)

    def part(self, base: ir.Name, variable: Variable, scope: Scope) -> ir.Name | ir.Index:
        """The elements of `base` that a mention of a variable selects."""
        indices = self._indices(variable, scope)
        while indices and indices[-1] == ir.Slice():
            indices.pop()
        selected = index(base, *indices)
        assert isinstance(selected, ir.Name | ir.Index)
        return replace(selected, span=variable.span)

    def _indices(self, variable: Variable, scope: Scope) -> list[ir.Expression | ir.Slice]:
        shape = self.graph.arrays[variable.name].shape
        indices: list[ir.Expression | ir.Slice] = []
        for node, extent, size in zip(
            variable.indices or (None,) * len(shape), self.graph.extents[variable], shape, strict=False
        ):
            ends = range_ends(node)
            if node is None or (ends and extent == size):
                indices.append(ir.Literal(1, span=variable.span) if size == 1 else ir.Slice(span=variable.span))
            elif ends:
                first, last = (as_int(self.expression(end, scope)) for end in ends)
                indices.append(first if extent == 1 else ir.Slice(first, last, span=node.span))
            else:
                indices.append(as_int(self.expression(node, scope)))
        return indices

    def _read(self, variable: Variable, scope: Scope) -> ir.Expression:
        array, sources = self.graph.arrays[variable.name], self.graph.readings[variable].sources
        if not sources:
            return self.part(self.fixed_name(array, variable.span), variable, scope)
        if (source := next(iter(sources))) not in self.inlined:
            return self.part(self.variable_name(array, variable.span), variable, scope)
        pairs = zip(source.relation.target.indices, self._indices(variable, scope), strict=False)
        inner = {left.loop: at for left, at in pairs if isinstance(left, Counter) and not isinstance(at, ir.Slice)}
        value = self.expression(source.relation.value, inner)
        return as_int(value) if self.traits.integer(array) else value

    def _call(self, node: Call, scope: Scope) -> ir.Expression:
        arguments = [self.expression(argument, scope) for argument in node.arguments]
        if node.name == "*":
            traits, (left, right) = self.traits, node.arguments
            if not all(traits.finite(a) or traits.nonzero(b) for a, b in ((left, right), (right, left))):
                return building.product("multiply_or_zero", *arguments)
        return FUNCTIONS[node.name].build(*arguments)

    def _measure(self, node: Call, scope: Scope) -> ir.Expression:
        """Sizes come from the indices where they can, so that no unknown seems to be read."""
        (argument,) = node.arguments
        extents = self.graph.extents.get(argument, ())
        sizes: list[ir.Expression]
        if None not in extents:
            whole_variable = isinstance(argument, Variable) and not argument.indices
            known = [size for size in extents if size is not None and (size != 1 or whole_variable)] or [1]
            sizes = [
                ir.Literal(size, span=node.span) for size in ([math.prod(known)] if node.name == "length" else known)
            ]
        elif isinstance(argument, Variable):
            sizes = [
                self._count(part) if extent is None else ir.Literal(extent, span=node.span)
                for part, extent in zip(self._indices(argument, scope), extents, strict=True)
                if extent != 1
            ]
        else:
            return FUNCTIONS[node.name].build(self.expression(argument, scope))
        if node.name == "dim":
            return call("stack", *sizes)
        return sizes[0] if node.name == "nrow" else reduce(partial(call, "multiply"), sizes)

    def _count(self, part: ir.Expression | ir.Slice) -> ir.Expression:
        if not isinstance(part, ir.Slice):
            return building.length(part)
        assert part.low and part.high
        return part.high if part.low == ir.Literal(1) else call("add", call("subtract", part.high, part.low), 1)
