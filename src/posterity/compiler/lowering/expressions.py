"""Lowers expressions. A scalar becomes a kernel's value; an array becomes a shape and a way to get each element."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

from posterity.compiler.lowering.indexing import Subscript, indexed
from posterity.compiler.lowering.variables import Outcome, as_operand, as_type, watched
from posterity.errors import ModelError, Span
from posterity.ir import nodes
from posterity.ir.kernel.arrays import Array, Operand, Stored, empty, shape_of
from posterity.ir.kernel.code import BUILDER, INT, REAL, Value, constant
from posterity.ir.kernel.faults import require_same_shape
from posterity.ir.kernel.staging import Cell, choose, loop, maximum, truth, when
from posterity.ir.printer import show
from posterity.ir.traversal import root, walk
from posterity.maths.distributions import DISTRIBUTIONS, laws
from posterity.maths.functions import FUNCTIONS

LONGEST_QUOTE = 60


def quote(node: nodes.Node) -> str:
    """An expression in the user's words."""
    text = node.span.text if node.span else show(node)
    return text if len(text) <= LONGEST_QUOTE else text[: LONGEST_QUOTE - 3] + "..."


class ExpressionLowering(ABC):
    """`scope` has a `Stored` for each variable that may change (of rank 0 for a scalar), else an operand."""

    def __init__(self, scope: Mapping[str, Operand]):
        self.builder = BUILDER.get()
        self.scope = dict(scope)
        self.maybe_unassigned: set[Value] = set()  # Buffers of variables that were declared with no value.
        self.running_total: Cell | None = None

    @abstractmethod
    def run(self, body: nodes.Body) -> None:
        """Lower statements in the current scope."""

    @abstractmethod
    def apply(self, function: str, *arguments: Operand) -> Any:
        """Call a user's function: its result, or a tuple of them."""

    @abstractmethod
    def quietly(self) -> AbstractContextManager[None]:
        """Within it, statements print nothing and add nothing to the log density."""

    @contextmanager
    def binding(self, names: Mapping[str, Operand], scope: Mapping[str, Operand] | None = None) -> Iterator[None]:
        """A new scope with these names, inside the current one or inside `scope`."""
        outer = self.scope
        self.scope = {**(outer if scope is None else scope), **names}
        yield
        self.scope = outer

    @contextmanager
    def at(self, span: Span | None) -> Iterator[None]:
        outer = self.builder.span
        self.builder.span = span or outer
        yield
        self.builder.span = outer

    def evaluate(self, node: nodes.Expression) -> Any:
        """An array's elements may be computed only when they are read, so read them before assigning to anything."""
        match node:
            case nodes.Literal():
                return constant(node.value)
            case nodes.Name():
                return as_operand(self._variable(node))
            case nodes.Index():
                return as_operand(self.part(node, self.evaluate(node.base)))
            case nodes.Call():
                return self._call(node)
            case nodes.Apply():
                with self.at(node.span):
                    return self.apply(node.function, *map(self.evaluate, node.arguments))
            case nodes.Conditional():
                return self._conditional(node)
            case nodes.Tabulate():
                return self._tabulate(node)
            case nodes.Scoped():
                with self.binding({}):
                    self.run(node.body)
                    return self.evaluate(node.result)
            case nodes.Density():
                total = Cell(0.0)
                self.add_log_terms(node, node.kind, total.add)
                return total.value
            case nodes.Draw():
                with self.at(node.span):
                    drawn = laws.draw(self._family(node.law), *self._law(node.law))
                    return as_type(drawn.stored() if isinstance(drawn, Array) else drawn, node.type.element)
            case nodes.CurrentTarget():
                return self.running_total.value if self.running_total else constant(0.0)

    def _variable(self, node: nodes.Name) -> Operand:
        variable = self.scope[node.name]
        if self.builder.explains and isinstance(variable, Stored) and variable.buffer in self.maybe_unassigned:
            return watched(variable, node.name)
        return variable

    def part(self, node: nodes.Index, base: Array) -> Array:
        subscripts = []
        for index in node.indices:
            if isinstance(index, nodes.Slice):
                low, high = (None if end is None else self.evaluate(end) for end in (index.low, index.high))
                subscripts.append(Subscript((low, high), None, index.span or node.span))
            else:
                text = quote(index) if self.builder.explains else None
                subscripts.append(Subscript(self.evaluate(index), text, index.span or node.span))
        variable = root(node)
        return indexed(base, subscripts, variable.name if variable else quote(node.base), node.origin)

    def _closure(self, node: nodes.Closure) -> Callable[..., Any]:
        scope = dict(self.scope)

        def call(*operands: Any) -> Any:
            pairs = zip(node.parameters, operands, strict=True)
            with self.binding({name.name: as_type(operand, name.type.element) for name, operand in pairs}, scope):
                return self.evaluate(node.body)

        return call

    def _call(self, node: nodes.Call) -> Any:
        if node.function not in FUNCTIONS:
            raise ModelError(f"the function {node.function} is not supported", node.span or self.builder.span)
        operands = [
            self._closure(arg) if isinstance(arg, nodes.Closure) else self.evaluate(arg) for arg in node.arguments
        ]
        with self.at(node.span):
            result = FUNCTIONS[node.function](*operands)
        if result is None or isinstance(result, tuple):
            return result
        if self.builder.explains and isinstance(result, Array) and not isinstance(result, Stored):
            result = Array(result.shape, partial(self._element_at, result, node.span), result.type)
        return as_operand(as_type(result, node.type.element))

    def _element_at(self, array: Array, span: Span | None, *indices: Value) -> Any:
        with self.at(span):
            return array.at(*indices)

    def _conditional(self, node: nodes.Conditional) -> Operand:
        condition, element = truth(self.evaluate(node.condition)), node.type.element
        if condition.constant is not None:
            return as_type(self.evaluate(node.if_true if condition.constant else node.if_false), element)
        if node.type.rank == 0 and element in (INT, REAL):
            sides = (partial(self.evaluate, side) for side in (node.if_true, node.if_false))
            return as_type(choose(condition, *sides), element)
        outcome = Outcome(node.type)
        for taken, side in ((condition, node.if_true), (~condition, node.if_false)):
            with when(taken):
                outcome.set(self.evaluate(side))
        return outcome.get()

    def _tabulate(self, node: nodes.Tabulate) -> Array:
        count, scope, counters = maximum(self.evaluate(node.count), 0), dict(self.scope), list(self.builder.counters)

        def item(index: Value) -> Any:
            outer, self.builder.counters = self.builder.counters, counters
            with self.binding({node.counter: index + 1}, scope):
                result = self.evaluate(node.body)
            self.builder.counters = outer
            return result

        if node.type.rank == 1:
            lazy = Array((count,), item, node.type.element)
            acts = any(isinstance(inner, nodes.Draw | nodes.Apply) for inner in walk(node.body))
            return lazy.copy() if acts else lazy
        # The first item gives the shape; nothing else of it is used, so the rest is pruned.
        sizes = [Cell(0) for _ in range(node.type.rank - 1)]
        with when(count > 0), self.quietly():
            for cell, size in zip(sizes, shape_of(item(constant(0))), strict=True):
                cell.set(size)
        result = empty((count, *(cell.value for cell in sizes)), node.type.element)
        for index in loop(count):
            row = item(index)
            with self.at(node.span):
                require_same_shape(result.shape[1:], row.shape, "the parts of an array differ in size")
            result[index] = row
        return result

    def _family(self, law: nodes.Law) -> Any:
        family = law.family
        if isinstance(family, str):
            return DISTRIBUTIONS[family]
        tails = [partial(self.apply, name) if name else None for name in (family.log_cdf, family.log_ccdf)]
        return laws.UserDistribution(family.name, family.discrete, partial(self.apply, family.log_density), *tails)

    def _argument(self, node: nodes.Expression) -> laws.Argument:
        return laws.Argument(self.evaluate(node), quote(node) if self.builder.explains else "", node.span)

    def _law(self, law: nodes.Law) -> tuple[list[laws.Argument], Operand | None, Operand | None, str | None]:
        lower, upper = (None if bound is None else self.evaluate(bound) for bound in (law.lower, law.upper))
        return [self._argument(argument) for argument in law.arguments], lower, upper, law.spelling

    def add_log_terms(self, node: nodes.Factor | nodes.Density, kind: str, add: Callable[[Value], None]) -> None:
        with self.at(node.span):
            value, strict = self._argument(node.value), isinstance(node, nodes.Factor)
            laws.add_log_terms(self._family(node.law), kind, value, *self._law(node.law), add, strict=strict)
