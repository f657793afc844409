"""Lowers statements. Users' functions are inlined, and early exits become flags that guard whatever follows."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from posterity.compiler.lowering.expressions import ExpressionLowering, quote
from posterity.compiler.lowering.indexing import Place
from posterity.compiler.lowering.recursion import Callee, call_recursive, inlined_calls, reached_functions
from posterity.compiler.lowering.variables import Outcome, allocate, as_array, as_type, mark_unassigned
from posterity.errors import ModelError
from posterity.ir import nodes
from posterity.ir.kernel.algebra import TRUE
from posterity.ir.kernel.arrays import Array, Operand, Stored, element_of, shape_of
from posterity.ir.kernel.builder import MOST_OPERATIONS, TOO_MANY_OPERATIONS
from posterity.ir.kernel.code import Value
from posterity.ir.kernel.faults import require, require_same_shape, say
from posterity.ir.kernel.staging import (
    Cell,
    add_to_density,
    choose,
    each,
    is_finite,
    loop,
    repeat_while,
    to_real,
    truth,
    when,
)
from posterity.ir.traversal import assigned_names, mentioned_names, root, walk
from posterity.maths import constraints
from posterity.runtime.transcript import END_OF_LINE

Exit = type[nodes.Break] | type[nodes.Continue] | type[nodes.Return]
DEEPEST_CALLS = 200


def exits(body: nodes.Body) -> set[Exit]:
    """The ways in which control may leave these statements early."""
    found: set[Exit] = set()
    for statement in body:
        match statement:
            case nodes.Break() | nodes.Continue() | nodes.Return():
                found.add(type(statement))
            case nodes.If():
                found |= exits(statement.then) | exits(statement.otherwise)
            case nodes.Block():
                found |= exits(statement.body)
            case nodes.For() | nodes.While():
                found |= exits(statement.body) & {nodes.Return}
    return found


def _increment(place: nodes.Expression, value: nodes.Expression) -> nodes.Expression | None:
    """What is added, if the value is the place plus something."""
    if not (isinstance(value, nodes.Call) and value.function in ("add", "subtract")):
        return None
    left, right = value.arguments
    assert not isinstance(left, nodes.Closure) and not isinstance(right, nodes.Closure)
    if left == place:
        return right if value.function == "add" else nodes.Call("negate", (right,), right.type)
    rest = _increment(place, left)
    return rest and nodes.Call(value.function, (rest, right), value.type)


class Lowering(ExpressionLowering):
    """`add_term` takes each summand of the log density, and `on_unknown` fills the place of each `Unknown`."""

    def __init__(self, program: nodes.Program, scope: Mapping[str, Operand]):
        super().__init__(scope)
        self.program = program
        self.functions = {function.name: function for function in program.functions}
        self.assigned = assigned_names(program)
        self.add_term: Callable[[Value], None] = self.add_to_density
        self.on_unknown: Callable[[nodes.Unknown], object] | None = None
        self.counts_jacobians = True  # Those that the user writes.
        self.prints = not self.builder.explains
        self.loops: list[tuple[Value, Value]] = []  # The counter and the count of each open `For`.
        self._flags: dict[Exit, Cell] = {}
        self._outcomes: list[Outcome] = []
        self._depth = 0
        self._reached = reached_functions(program.functions)
        self._inlined_calls = inlined_calls(program.functions, self._reached)
        self.callees: dict[tuple, Callee] = {}
        if any(isinstance(node, nodes.CurrentTarget) for node in walk(program)):
            self.running_total = Cell(0.0)

    def add_to_density(self, term: Value) -> None:
        term = to_real(term)
        if self.builder.explains:
            require(is_finite(term), "this statement makes the log density infinite or undefined", "it adds ", term)
        if self.running_total:
            self.running_total.add(term)
        add_to_density(term)

    @contextmanager
    def quietly(self) -> Iterator[None]:
        outer, self.add_term, self.prints = (self.add_term, self.prints), lambda term: None, False
        yield
        self.add_term, self.prints = outer

    def run_section(self, body: nodes.Body) -> None:
        """Run top-level statements, then check what they declared."""
        self.run(body)
        self.check_section(body)

    def check_section(self, body: nodes.Body) -> None:
        filled = {node.place for node in body if isinstance(node, nodes.Unknown)}
        for node in body:
            if isinstance(node, nodes.Declare) and nodes.Name(node.variable.name, node.variable.type) not in filled:
                self.check_constraint(node.variable)

    def check_constraint(self, variable: nodes.Variable) -> None:
        if constraint := variable.constraint:
            value = as_array(self.evaluate(nodes.Name(variable.name, variable.type)))
            with self.at(variable.span):
                constraints.check(constraint.kind, self.constraint_arguments(constraint), value, variable.name)

    def constraint_arguments(self, constraint: nodes.Constraint) -> list[Operand | None]:
        return [None if argument is None else self.evaluate(argument) for argument in constraint.arguments]

    def run(self, body: nodes.Body) -> None:
        with ExitStack() as guards:
            for position, statement in enumerate(body, 1):
                with self.at(statement.span):
                    self._statement(statement)
                if position < len(body) and (kinds := exits((statement,))):
                    if (going_on := self._none_raised(kinds)).constant is False:
                        break
                    guards.enter_context(when(going_on))

    def _none_raised(self, kinds: set[Exit]) -> Value:
        result = TRUE
        for kind, flag in self._flags.items():
            result = result & (flag.value == 0) if kind in kinds else result
        return result

    def _scoped(self, body: nodes.Body, **names: Operand) -> None:
        with self.binding(names):
            self.run(body)

    def _statement(self, node: nodes.Statement) -> None:
        match node:
            case nodes.Declare():
                self._declare(node.variable, node.value)
            case nodes.Unpack():
                results = self.evaluate(node.value)
                for name, result in zip(node.names, results if isinstance(results, tuple) else (results,), strict=True):
                    self.scope[name.name] = self._snapshot(as_type(result, name.type.element))
            case nodes.Assign():
                self._assign(node.place, node.value)
            case nodes.Unknown():
                assert self.on_unknown
                self.on_unknown(node)
            case nodes.Factor():
                self.add_log_terms(node, "log_density", self.add_term)
            case nodes.Term() if self.counts_jacobians or not node.jacobian:
                value = self.evaluate(node.value)
                for indices in each(shape_of(value)):
                    self.add_term(element_of(value, indices))
            case nodes.For():
                self._for(node)
            case nodes.While():
                self._repeat(lambda: self.evaluate(node.condition), node.body, lambda: self._scoped(node.body))
            case nodes.If():
                condition = truth(self.evaluate(node.condition))
                for taken, branch in ((condition, node.then), (~condition, node.otherwise)):
                    if branch and taken.constant is not False:
                        with when(taken):
                            self._scoped(branch)
            case nodes.Block():
                self._scoped(node.body)
            case nodes.Return():
                for outcome, value in zip(self._outcomes, node.values, strict=True):
                    outcome.set(self.evaluate(value))
                self._flags[nodes.Return].set(1)
            case nodes.Break() | nodes.Continue():
                self._flags[type(node)].set(1)
            case nodes.Evaluate():
                self.evaluate(node.call)
            case nodes.Print():
                parts = self._parts(node.parts)
                if self.prints:
                    say(*parts, END_OF_LINE)
            case nodes.Reject():
                require(False, "", *(self._parts(node.parts) if self.builder.explains else ()), fatal=node.fatal)

    def _parts(self, parts: tuple[str | nodes.Expression, ...]) -> list[Any]:
        return [part if isinstance(part, str) else self._snapshot(self.evaluate(part)) for part in parts]

    @staticmethod
    def _snapshot(operand: Operand) -> Operand:
        """The value as it is now, whatever is assigned later."""
        if not isinstance(operand, Array) or (isinstance(operand, Stored) and operand.read_only):
            return operand
        return operand.copy()

    def _declare(self, variable: nodes.Variable, initial: nodes.Expression | None) -> None:
        name, element = variable.name, variable.type.element
        shape = [self.evaluate(size) for size in variable.shape]
        value = None if initial is None else as_type(self.evaluate(initial), element)
        if value is not None and variable.type == nodes.INT and name not in self.assigned:
            self.scope[name] = value  # Sizes stay constants this way.
            return
        self.scope[name] = stored = allocate(name, shape, element)
        if value is None:
            mark_unassigned(stored)
            self.maybe_unassigned.add(stored.buffer)
        else:
            self._store(stored, value, name)

    @staticmethod
    def _store(place: Place, value: Operand, name: str) -> None:
        if isinstance(value, Array):
            message = f"the two sides of an assignment to {name} differ in size"
            nothing = (place.size == 0) & (value.size == 0)  # As in Stan, where optional parts of models rely on it.
            require_same_shape(place.shape, value.shape, message, ("the left", "the right"), unless=nothing)
        place.assign(value)

    def place(self, node: nodes.Expression) -> Place:
        place = self.part(node, self.place(node.base)) if isinstance(node, nodes.Index) else self.scope[node.name]  # type: ignore[union-attr]
        assert isinstance(place, Place)
        return place

    def _assign(self, place: nodes.Name | nodes.Index, value: nodes.Expression) -> None:
        variable = root(place)
        assert variable
        if place.type.rank == 0 and not self.builder.explains and (increment := _increment(place, value)):
            amount = self.evaluate(increment)
            self.place(place).assign(amount, "add_to")
            return
        result = self.evaluate(value)
        if isinstance(result, Array) and variable.name in mentioned_names(value):
            result = result.copy()
        indices = tuple(index for node in walk(place) if isinstance(node, nodes.Index) for index in node.indices)
        if place.type.rank and variable.name in mentioned_names(indices):
            # The indices must not see the assignment half done.
            original = self.scope[variable.name]
            assert isinstance(original, Stored)
            target = self.part_of(place, original, {variable.name: original.copy()})
        else:
            target = self.place(place)
        self._store(target, result, quote(place) if self.builder.explains else "")

    def part_of(self, node: nodes.Expression, variable: Operand, seen_by_indices: Mapping[str, Operand]) -> Any:
        if not isinstance(node, nodes.Index):
            return variable
        base = self.part_of(node.base, variable, seen_by_indices)
        with self.binding(seen_by_indices):
            return self.part(node, base)

    @contextmanager
    def _flag(self, kind: Exit, body: nodes.Body) -> Iterator[None]:
        outer = self._flags
        if kind in exits(body):
            self._flags = {**outer, kind: Cell(0)}
        yield
        self._flags = outer

    def _for(self, node: nodes.For) -> None:
        low, high = self.evaluate(node.low), self.evaluate(node.high)

        def turn(counter: Value) -> None:
            self.builder.counters.append((node.counter.partition(":")[0], counter))
            self._scoped(node.body, **{node.counter: counter})
            self.builder.counters.pop()

        if exits(node.body) - {nodes.Continue}:
            upcoming = Cell(low)

            def advance() -> None:
                counter = upcoming.value
                upcoming.set(counter + 1)
                turn(counter)

            self._repeat(lambda: upcoming.value <= high, node.body, advance)
            return
        for step in loop(high - low + 1):
            self.loops.append((step, high - low + 1))
            with self._flag(nodes.Continue, node.body):
                turn(step + low)
            self.loops.pop()

    def _repeat(self, condition: Callable[[], Value], body: nodes.Body, turn: Callable[[], None]) -> None:
        def again() -> Value:
            return choose(self._none_raised(exits(body) - {nodes.Continue}), lambda: truth(condition()), lambda: False)

        with self._flag(nodes.Break, body), repeat_while(again), self._flag(nodes.Continue, body):
            turn()

    def apply(self, function: str, *arguments: Operand) -> Any:
        definition = self.functions[function]
        operands = [
            as_type(given, name.type.element) for name, given in zip(definition.parameters, arguments, strict=True)
        ]
        if function not in self._reached[function]:
            results = self.inline(definition, operands)
        else:
            added, *results = call_recursive(self, definition, operands)
            bodies = tuple(self.functions[name] for name in self._reached[function])
            if any(isinstance(node, nodes.CurrentTarget) for node in walk(bodies)):
                raise ModelError("target() is not supported in a recursive function", self.builder.span)
            if any(isinstance(node, nodes.Factor | nodes.Term) for node in walk(bodies)):
                self.add_term(as_array(added).at())
        return results[0] if len(results) == 1 else tuple(results)

    def inline(self, function: nodes.Function, operands: list[Operand]) -> list[Any]:
        if self._depth == DEEPEST_CALLS:
            raise ModelError(f"functions call each other more than {DEEPEST_CALLS} deep", self.builder.span)
        if self._inlined_calls[function.name] > MOST_OPERATIONS:
            raise ModelError(TOO_MANY_OPERATIONS, self.builder.span)
        names = {
            name.name: operand.stored() if isinstance(operand, Array) else operand
            for name, operand in zip(function.parameters, operands, strict=True)
        }
        outer = self._flags, self._outcomes
        self._depth += 1
        with self.binding(names, {}):
            results = self._results(function)
        self._depth -= 1
        self._flags, self._outcomes = outer
        return [as_type(result, type.element) for result, type in zip(results, function.results, strict=True)]

    def _results(self, function: nodes.Function) -> list[Operand]:
        body = function.body
        while len(body) == 1 and isinstance(body[0], nodes.Block):
            body = body[0].body
        if body and isinstance(last := body[-1], nodes.Return) and not exits(body[:-1]):
            self.run(body[:-1])
            return [self.evaluate(value) for value in last.values]
        self._flags, self._outcomes = {nodes.Return: Cell(0)}, [Outcome(type) for type in function.results]
        outcomes = self._outcomes
        self.run(body)
        return [outcome.get() for outcome in outcomes]
