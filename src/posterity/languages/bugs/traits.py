"""What holds of an expression whatever the unknowns are: that it is fixed, whole, finite or never 0."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from posterity.errors import ModelError
from posterity.languages.bugs import faults
from posterity.languages.bugs.arrays import Array, Nodes, is_whole
from posterity.languages.bugs.checks import swapped_fix
from posterity.languages.bugs.families import family_of
from posterity.languages.bugs.functions import FUNCTIONS, MEASURES
from posterity.languages.bugs.graph import Graph
from posterity.languages.bugs.ordering import components
from posterity.languages.bugs.ranges import TESTS
from posterity.languages.bugs.syntax import (
    Call,
    Counter,
    Expression,
    Number,
    Relation,
    Variable,
    children,
    is_call,
    variables,
    walk,
)

POSITIVE_FUNCTIONS = ("exp", "ilogit", "phi", "icloglog")
# Whole results of these may be too large for an int.
GROWING_FUNCTIONS = ("*", "prod", "inprod", "round", "trunc", "floor", "ceiling", "%/%")


def counting_names(relations: Iterable[Relation]) -> set[str]:
    """The variables that serve as indices, sizes or counts, and those from which any of these is computed."""
    found: set[str] = set()
    parents: dict[str, set[str]] = {}
    for relation in relations:
        counts = [*relation.frame]
        for node in walk(*relation.inputs):
            if isinstance(node, Variable) or is_call(node, ":", "rep"):
                counts += children(node)
        if not relation.stochastic:
            parents.setdefault(relation.target.name, set()).update(x.name for x in variables(relation.value))
        else:
            family = family_of(relation)
            counts += [x for x, p in zip(relation.law.arguments, family.parameters, strict=False) if p.domain.whole]
            counts += [relation.target] * (family.discrete or not family.parameters)
        found.update(variable.name for variable in variables(*counts))
    pending = list(found)
    while pending:
        new = parents.get(pending.pop(), set()) - found
        found |= new
        pending += new
    return found


def reads(*expressions: Expression) -> Iterator[Variable]:
    """The mentions of variables whose values matter."""
    for expression in expressions:
        if isinstance(expression, Variable):
            yield expression
        if not is_call(expression, *MEASURES):
            yield from reads(*children(expression))


class Traits:
    def __init__(self, graph: Graph, counting: set[str]):
        self.graph, self.counting = graph, counting
        all_nodes = graph.layout.nodes
        self.parents = {
            nodes: [] if nodes.relation.stochastic else self.sources(nodes.relation.value) for nodes in all_nodes
        }
        # Deterministic relations, parents first; those in one group form a recursion.
        self.groups = list(components(all_nodes, self.parents))
        self._whole = {n: not n.relation.stochastic or family_of(n.relation).discrete for n in all_nodes}
        self._finite = dict.fromkeys(all_nodes, True)
        self._nonzero = {n: not n.relation.stochastic or not self._may_give_zero(n) for n in all_nodes}
        self._modest = {n: len(group) == 1 and n not in self.parents[n] for group in self.groups for n in group}
        self._settle(self._whole, self.whole)
        self._settle(self._finite, self.finite)
        self._settle(self._nonzero, self.nonzero)
        self._settle(self._modest, self._is_modest)
        varying = [nodes for nodes in all_nodes if not nodes.every(nodes.array.fixed).all()]
        self._fractional = {nodes.array.name for nodes in varying if not self._whole[nodes]}
        self._growing = {nodes.array.name for nodes in varying if not self._modest[nodes]}
        self._varying = {nodes.array.name for nodes in varying}
        self._integer: dict[str, bool] = {}

    def sources(self, expression: Expression) -> list[Nodes]:
        found = {source for variable in reads(expression) for source in self.graph.readings[variable].sources}
        return sorted(found, key=lambda nodes: nodes.batch.vertices[0])

    def fixed(self, expression: Expression) -> bool:
        return not self.sources(expression)

    def integer(self, array: Array) -> bool:
        """Whether the program holds this variable as ints. Data and what may grow are reals unless they count."""
        if array.name not in self._integer:
            computed = array.name in self._varying or bool(array.made_at_setup)
            wanted = array.name in self.counting or ":" in array.name or (computed and array.name not in self._growing)
            able = array.name not in self._fractional and array.made_at_setup != "real"
            self._integer[array.name] = wanted and able and bool(is_whole(array.values[array.known]).all())
        return self._integer[array.name]

    def whole(self, expression: Expression) -> bool:
        match expression:
            case Number(value):
                return value % 1 == 0
            case Variable():
                reading = self.graph.readings[expression]
                return reading.whole and all(self._whole[source] for source in reading.sources)
            case Call(name, arguments) if FUNCTIONS[name].whole != "always":
                operands = arguments[1:] if name == "ifelse" else arguments
                return FUNCTIONS[name].whole != "never" and all(map(self.whole, operands))
        return True

    def finite(self, expression: Expression) -> bool:
        match expression:
            case Variable():
                reading = self.graph.readings[expression]
                return reading.finite and all(self._finite[source] for source in reading.sources)
            case Call("/", (top, bottom)):
                return self.finite(top) and self.finite(bottom) and self.nonzero(bottom)
            case Call("^" | "pow", (base, Number(power))) if power >= 0 and power % 1 == 0:
                return self.finite(base)
            case Call(name, arguments) if name not in MEASURES:
                return FUNCTIONS[name].finite and all(map(self.finite, arguments))
        return True

    def nonzero(self, expression: Expression) -> bool:
        match expression:
            case Number(value):
                return value != 0
            case Counter():
                return False
            case Variable():
                reading = self.graph.readings[expression]
                return reading.nonzero and all(self._nonzero[source] for source in reading.sources)
            case Call("neg" | "sqrt" | "*" | "/" | "^" | "pow", arguments):
                return all(self.nonzero(argument) and self.finite(argument) for argument in arguments)
        return expression.name in POSITIVE_FUNCTIONS and self.finite(expression)

    def _is_modest(self, expression: Expression) -> bool:
        """Whether a whole value is sure to fit an int."""
        match expression:
            case Number(value):
                return abs(value) < 2**53
            case Variable():
                return all(self._modest[source] for source in self.graph.readings[expression].sources)
            case Call(name, arguments) if name not in (*TESTS, *MEASURES):
                return name not in GROWING_FUNCTIONS and all(map(self._is_modest, arguments))
        return True

    def check_counts(self) -> None:
        """An index or a size that is unknown must be whole by its very form."""
        for index in self.graph.unknown_indices:
            if not self.whole(index):
                raise faults.continuous_index(index, "an index")
        for relation in (nodes.relation for nodes in self.graph.layout.nodes if nodes.relation.stochastic):
            for argument, parameter in zip(relation.law.arguments, family_of(relation).parameters, strict=True):
                if parameter.domain.whole and not self.fixed(argument) and not self.whole(argument):
                    error = faults.continuous_index(argument, f"the {parameter.label} of {relation.law.name}")
                    fix = swapped_fix(relation) if self.whole(relation.law.arguments[0]) else None
                    raise ModelError(error.message, error.span, error.cause, fix or error.fix)
        for nodes in self.graph.remainders:
            discrete = any(
                family_of(n.relation).discrete
                for n in self.graph.layout.nodes
                if n.relation.stochastic and n.array is nodes.array
            )
            terms = [n for n in self.sources(nodes.relation.value) if self._whole[n] != discrete]
            if terms or (discrete and not self._whole[nodes]):
                cause = "its terms and its total must be all whole numbers, or its terms all continuous"
                raise ModelError("cannot condition on this sum", nodes.relation.span, cause)

    def _may_give_zero(self, nodes: Nodes) -> bool:
        family = family_of(nodes.relation)
        return family.discrete or family.constraint in ("simplex", "sum_to_zero_vector")

    def _settle(self, holds: dict[Nodes, bool], test: Callable[[Expression], bool]) -> None:
        """A trait holds of a recursion if nothing in it breaks the trait."""
        for group in self.groups:
            while broken := [n for n in group if holds[n] and not n.relation.stochastic and not test(n.relation.value)]:
                holds.update(dict.fromkeys(broken, False))
