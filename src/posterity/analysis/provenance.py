"""Which data and unknowns reach each term of the log density, through variables, branches and the user's functions."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count

from posterity.ir.nodes import (
    Apply,
    Assign,
    Block,
    Body,
    Break,
    Call,
    Closure,
    Continue,
    CurrentTarget,
    Declare,
    Density,
    Evaluate,
    Factor,
    For,
    Function,
    If,
    Index,
    Law,
    Name,
    Node,
    Program,
    Return,
    Scoped,
    Tabulate,
    Term,
    Unknown,
    Unpack,
    Variable,
    While,
)
from posterity.ir.traversal import children, mentioned_names, rewrite, root, unknown_names, walk

SIZE_FUNCTIONS = ("length", "dims", "num_elements")
RESULT = ":result"


def users_name(name: str) -> str:
    """`y` for the table `y:given` that a language made of it."""
    return name.partition(":")[0]


@dataclass(frozen=True)
class Reading:
    """A log density or log CDF inside an expression, with what its left side reads."""

    left: Reads
    law: Law
    kind: str


@dataclass(frozen=True)
class Reads:
    """What a value is computed from. Data reach it as `values`, or only by choosing an element or a branch."""

    unknowns: frozenset[str] = frozenset()
    values: frozenset[str] = frozenset()
    indices: frozenset[str] = frozenset()
    conditions: frozenset[str] = frozenset()
    densities: frozenset[Reading] = frozenset()
    target: bool = False  # The log density so far.
    counter: bool = False  # A loop's.

    def __or__(self, other: Reads) -> Reads:
        if self is NOTHING or other is NOTHING:
            return other if self is NOTHING else self
        return Reads(
            self.unknowns | other.unknowns,
            self.values | other.values,
            self.indices | other.indices,
            self.conditions | other.conditions,
            self.densities | other.densities,
            self.target or other.target,
            self.counter or other.counter,
        )

    @property
    def data(self) -> frozenset[str]:
        return self.values | self.indices | self.conditions


NOTHING = Reads()
COUNTER = Reads(counter=True)
Scope = dict[str, Reads]


def joined(parts: Iterable[Reads]) -> Reads:
    result = NOTHING
    for part in parts:
        result |= part
    return result


@dataclass(frozen=True)
class Sighting:
    """A statement that adds to the log density or bounds an unknown, and what reaches it."""

    statement: Factor | Term | Unknown
    value: Reads  # A factor's left side, or all of a term.
    arguments: Reads  # A factor's law, or an unknown's constraint.
    control: Reads  # What decides whether, and how often, it runs.
    summands: tuple[tuple[Term, Reads], ...] = ()
    loops: tuple[For, ...] = ()  # Those that hold it, outermost first.


class Provenance:
    """`program` is the given one, with a copy of each function that adds to the log density for each call of it."""

    def __init__(self, program: Program):
        self.program = program = _one_copy_for_each_call(program)
        self.functions = {function.name: function for function in program.functions}
        self.sightings: dict[int, Sighting] = {}  # By the statement's id, in the order of running.
        shapes = tuple(size for node in walk(program) if isinstance(node, Variable) for size in node.shape)
        scalars = {variable.name for variable in program.data if variable.type.rank == 0}
        self.sizes = mentioned_names(shapes) & scalars
        self._statistical = functions_with(program, (Factor, Term, Density, CurrentTarget))
        self._running: list[str] = []
        self._loops: list[For] = []
        self.scope: Scope = {variable.name: Reads(values=frozenset([variable.name])) for variable in program.data}
        for section in (program.setup, program.definitions):
            self._run(section, self.scope, NOTHING)
        self._run(program.model, dict(self.scope), NOTHING)
        assigned = (root(node.place) for node in walk(program.definitions) if isinstance(node, Assign))
        self.plain_unknowns = set(unknown_names(program)) - {name.name for name in assigned if name}

    def _choosing(self, reads: Reads, channel: str) -> Reads:
        """`reads` as an index or a condition. A size tells nothing about what was observed."""
        chosen = reads.data - self.sizes
        if channel == "indices":
            return Reads(reads.unknowns, indices=chosen, target=reads.target, counter=reads.counter)
        return Reads(reads.unknowns, conditions=chosen, target=reads.target, counter=reads.counter)

    def _read(self, node: Node, scope: Scope, control: Reads) -> Reads:
        def all_of(nodes: Iterable[Node], inner: Scope = scope) -> Reads:
            return joined(self._read(item, inner, control) for item in nodes)

        match node:
            case Name():
                return scope.get(node.name, NOTHING)
            case Index():
                return all_of([node.base]) | self._choosing(all_of(node.indices), "indices")
            case Call(function=function) if function in SIZE_FUNCTIONS:
                return NOTHING
            case Density():
                left = replace(all_of([node.value]), densities=frozenset())
                return all_of(children(node)) | Reads(densities=frozenset([Reading(left, node.law, node.kind)]))
            case CurrentTarget():
                return Reads(target=True)
            case Closure():
                return all_of([node.body], scope | dict.fromkeys((name.name for name in node.parameters), NOTHING))
            case Tabulate():
                counter = self._choosing(all_of([node.count]), "indices") | COUNTER
                return all_of([node.body], scope | {node.counter: counter})
            case Scoped():
                inner = dict(scope)
                self._run(node.body, inner, control)
                return all_of([node.result], inner)
            case Apply() if node.function in self._statistical and node.function not in self._running:
                arguments = [all_of([argument]) for argument in node.arguments]
                return self._call(self.functions[node.function], arguments, control)
        return all_of(children(node))

    def _call(self, function: Function, arguments: list[Reads], control: Reads) -> Reads:
        if any(isinstance(node, Apply) and node.function == function.name for node in walk(function.body)):
            arguments = [joined(arguments)] * len(arguments)  # A recursion may pass any argument in any place.
        scope = {parameter.name: reads for parameter, reads in zip(function.parameters, arguments, strict=True)}
        scope[RESULT] = NOTHING
        self._running.append(function.name)
        self._run(function.body, scope, control)
        self._running.pop()
        return scope[RESULT]

    def _run(self, body: Body, scope: Scope, control: Reads) -> Reads:
        """Returns what decides whether the body leaves early, and so whether later statements run."""
        leaves = NOTHING
        for statement in body:
            leaves |= self._step(statement, scope, control | leaves)
        return leaves

    def _step(self, statement: Node, scope: Scope, control: Reads) -> Reads:
        def read(*nodes: Node | None) -> Reads:
            return joined(self._read(node, scope, control) for node in nodes if node is not None)

        match statement:
            case Declare():
                scope[statement.variable.name] = read(statement.value)
            case Unpack():
                scope.update(dict.fromkeys((name.name for name in statement.names), read(statement.value)))
            case Assign(place=place) if name := root(place):
                scope[name.name] = read(statement.value, place) | control
            case Unknown(place=place) if name := root(place):
                scope[name.name] = read(name) | Reads(unknowns=frozenset([name.name]))
                self._see(Sighting(statement, NOTHING, read(statement.constraint), control))
            case Factor():
                self._see(Sighting(statement, read(statement.value), read(statement.law), control))
            case Term():
                summands = tuple((term, read(term.value)) for term in _summands(statement))
                self._see(Sighting(statement, read(statement.value), NOTHING, control, summands))
            case For():
                rounds = self._choosing(read(statement.low, statement.high), "indices")
                scope[statement.counter] = rounds | COUNTER
                self._loops.append(statement)
                leaves = self._repeat(statement.body, scope, control | rounds, None)
                self._loops.pop()
                return leaves
            case While():
                return self._repeat(statement.body, scope, control, statement.condition)
            case If():
                inner = control | self._choosing(read(statement.condition), "conditions")
                return self._run(statement.then, scope, inner) | self._run(statement.otherwise, scope, inner)
            case Block():
                return self._run(statement.body, scope, control)
            case Return():
                scope[RESULT] = scope.get(RESULT, NOTHING) | read(*statement.values) | control
                return control
            case Break() | Continue():
                return control
            case Evaluate():
                read(statement.call)
        return NOTHING

    def _repeat(self, body: Body, scope: Scope, control: Reads, condition: Node | None) -> Reads:
        leaves, before = NOTHING, None
        while before != (scope, leaves):
            before = (dict(scope), leaves)
            if condition is not None:
                control |= self._choosing(self._read(condition, scope, control), "conditions")
            leaves |= self._run(body, scope, control | leaves)
        return leaves if any(isinstance(node, Return) for node in walk(body)) else NOTHING

    def _see(self, sighting: Sighting) -> None:
        """A loop's last visit has seen the most, and replaces the others."""
        self.sightings[id(sighting.statement)] = replace(sighting, loops=tuple(self._loops))


def _summands(term: Term) -> list[Term]:
    """Terms that together add what this one does."""
    match term.value:
        case Call(function="add", arguments=(left, right)) if left.type.rank == right.type.rank:  # type: ignore[union-attr]
            return [part for side in (left, right) for part in _summands(replace(term, value=side))]  # type: ignore[arg-type]
    return [term]


def functions_with(program: Program, kinds: tuple[type, ...]) -> set[str]:
    """The functions that hold a node of these kinds, or call one that does."""
    nodes = {function.name: list(walk(function.body)) for function in program.functions}
    found = {name for name in nodes if any(isinstance(node, kinds) for node in nodes[name])}
    calls = {name: {node.function for node in nodes[name] if isinstance(node, Apply)} for name in nodes}
    while callers := {name for name in calls if calls[name] & found} - found:
        found |= callers
    return found


def _one_copy_for_each_call(program: Program) -> Program:
    """One function may state a prior at one call and a likelihood at another."""
    adding = functions_with(program, (Factor, Term))
    if not adding:
        return program
    originals = {function.name: function for function in program.functions}
    copies, numbers = [], count(1)

    def copied(body: Body, callers: dict[str, str]) -> Body:
        def rule(node: Node) -> Node:
            if isinstance(node, Factor | Term):
                return replace(node)
            if not isinstance(node, Apply) or node.function not in adding:
                return node
            if node.function in callers:
                return replace(node, function=callers[node.function])
            original, name = originals[node.function], f"{node.function}:{next(numbers)}"
            copies.append(replace(original, name=name, body=copied(original.body, callers | {original.name: name})))
            return replace(node, function=name)

        return rewrite(body, rule)

    definitions, model = copied(program.definitions, {}), copied(program.model, {})
    return replace(program, definitions=definitions, model=model, functions=(*program.functions, *copies))
