"""How an expression in a Markov blanket depends on the unit that is being updated, and its slope by that unit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.graph.blankets import Reach, Units
from posterity.analysis.graph.dependencies import Graph, recurs, unknown_elements, unknown_name
from posterity.analysis.graph.expressions import RELABELS, REPEATS, call
from posterity.analysis.graph.rounds import Rounds
from posterity.analysis.graph.sites import places
from posterity.analysis.graph.summable import fixed_bounds, is_discrete
from posterity.ir.nodes import Assign, Call, Conditional, Expression, Index, Literal, Name, Type
from posterity.ir.traversal import root

PRODUCTS = frozenset({"multiply", "multiply_or_zero", "matmul", "dot_product"})
# Linear in all of their arguments together.
SUMS = frozenset({"add", "subtract", "sum", "mean", "cumulative_sum"})
# These only move the elements of their first argument, or of all.
MOVES = RELABELS | REPEATS | {"to_real", "head", "tail", "segment"}
JOINS = frozenset({"stack", "concatenate", "append_row"})
POWERS = {"abs": 1.0, "sqrt": 0.5, "inv_sqrt": -0.5, "inv": -1.0, "square": 2.0, "inv_square": -2.0}
COMPARISONS = frozenset({"less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "logical_not"})
ZERO = Literal(0.0)


@dataclass(frozen=True)
class Form:
    """Each element of the expression either does not depend on the unit's value `x`, or is all of these that hold.

    `hits` marks the rounds of the reach in which it may depend on `x`. If `sure`, it is a scalar that always does.
    """

    hits: Any
    linear: bool = False
    power: float | None = None  # A multiple of x to this power.
    itself: bool = False
    sure: bool = False

    def __or__(self, other: Form) -> Form:
        """One or the other."""
        power = self.power if self.power == other.power else None
        linear, itself, sure = self.linear and other.linear, self.itself and other.itself, self.sure and other.sure
        return Form(self.hits | other.hits, linear, power, itself, sure)


def exclusive(forms: list[Form]) -> bool:
    """Whether no round has two of them that depend on the unit."""
    return len(forms) < 2 or bool((np.sum([form.hits for form in forms], axis=0) <= 1).all())


def slope_name(name: str) -> str:
    return f"slope:{name}"


class Forms:
    def __init__(self, graph: Graph, units: Units, blanket: list[Reach]):
        self.graph, self.units = graph, units
        self.variables = {name: Form(True, True, 1.0, True, True) for name in units.names}
        self.computed: set[str] = set()
        self._codes: dict[str, NDArray] = {}
        for reach in blanket:
            statement = reach.site.statement
            form = self.of(statement.value, reach) if isinstance(statement, Assign) and not recurs(reach.site) else None
            if form is None or any(self.of(index, reach) for index in getattr(statement.place, "indices", ())):
                form = Form(True)
            for written in reach.site.writes.values():
                known = self.variables.get(written.name)
                self.variables[written.name] = replace(form, hits=True) | known if known else replace(form, hits=True)
                self.computed.add(written.name)

    def codes(self, name: str) -> NDArray:
        """For each element: its unit times the units' width, plus its column; or -1."""
        if name not in self._codes:
            codes = self._codes[name] = self.graph.blank(name, -1)
            for column, (own, elements) in enumerate(self.units.columns()):
                if own == name:
                    codes[elements] = np.arange(self.units.count) * self.units.width + column
        return self._codes[name]

    def of(self, expression: Any, reach: Reach) -> Form | None:
        """None if it does not depend on the unit."""
        hits = [reach.hits[place] for place, _ in places(expression) if place in reach.hits]
        if not hits:
            return None
        return self._known(expression, reach) or Form(np.logical_or.reduce(hits))

    def _known(self, expression: Any, reach: Reach) -> Form | None:
        match expression:
            case Index(_, indices) if any(self.of(index, reach) for index in indices):
                return None
            case Name() | Index() if expression in reach.hits:
                read, hits = reach.site.reads[expression], reach.hits[expression]
                form = self.variables.get(read.name, Form(True))
                sure = form.sure and reach.exact and read.exact and not expression.type.rank and bool(hits.all())
                return replace(form, hits=hits, sure=sure)
            case Index(base):
                return self._one_of((base,), reach)
            case Conditional(condition) | Call("select", (condition, _, _)) if not self.of(condition, reach):
                return self._one_of(_sides(expression), reach)
            case Call(function, arguments) if function in MOVES or function in JOINS:
                return self._one_of(arguments, reach)
            case Call(function, arguments):
                return self._of_arithmetic(function, arguments, reach)
        return None

    def _one_of(self, expressions: tuple, reach: Reach) -> Form:
        return replace(reduce(Form.__or__, filter(None, (self.of(each, reach) for each in expressions))), sure=False)

    def _of_arithmetic(self, function: str, arguments: tuple, reach: Reach) -> Form | None:
        found = [self.of(argument, reach) for argument in arguments]
        forms = list(filter(None, found))
        form = reduce(Form.__or__, forms)
        if function in SUMS:
            return Form(form.hits, form.linear)
        if function in ("matmul", "dot_product"):
            return Form(form.hits, form.linear and exclusive(forms))
        if function in PRODUCTS and len(forms) == 1:
            switched = form.itself and self._is_binary(arguments[found[0] is not None])
            return replace(form, itself=switched, sure=form.sure and not switched)
        if function in PRODUCTS and arguments[0] == arguments[1]:
            return _raised(form, 2)
        if function in PRODUCTS and exclusive(forms):
            return replace(form, itself=False, sure=False)
        if function == "negate" or (function == "divide" and not found[1]):
            return replace(form, itself=False)
        if function == "divide" and not found[0]:
            return _raised(form, -1)
        if function == "pow" and isinstance(arguments[1], Literal):
            return _raised(form, arguments[1].value)
        return _raised(form, POWERS[function]) if function in POWERS else None

    def _is_binary(self, expression: Expression) -> bool:
        match expression:
            case Call(function) if function in COMPARISONS:
                return True
            case Call("multiply" | "multiply_or_zero" | "to_real", arguments):
                return all(map(self._is_binary, arguments))  # type: ignore[arg-type]
            case Call("subtract", (Literal(1), Name() | Index() as other)):
                return self._is_binary(other)
            case Name() | Index() if (variable := root(expression)) and variable.name in self.graph.variables:
                return self._holds_binary(variable.name)
            case Name() | Index() if (variable := root(expression)) and variable.name in self.graph.fixed.data:
                return self.graph.fixed.is_binary(variable.name)
        return False

    def _holds_binary(self, name: str) -> bool:
        if any(written.name == name for site in self.graph.sites for written in site.writes.values()):
            return False
        values = self.graph.constants(name)
        for site in self.graph.unknowns:
            if unknown_name(site) == name:
                low, high = fixed_bounds(self.graph, site)
                values[unknown_elements(site)] = 0 if is_discrete(site) and low.min() >= 0 and high.max() <= 1 else 2
        if name in self.graph.initial and self.graph.fixed.attempt(self.graph.initial[name], Rounds()) is None:
            return False
        return bool((np.isin(values, (0, 1)) | np.isnan(values)).all())

    def slope(self, expression: Any, reach: Reach, column: int | None) -> Expression:
        """The derivative of a linear form by one column of the unit, which is None if known only at run time.

        The slopes of a variable's elements are read from an array that `slope_name` names.
        """
        return self._derived(expression, reach, lambda place: self._slope_of_read(place, reach, column), True) or ZERO

    def marker(self, expression: Any, reach: Reach) -> Expression:
        """For a form with a power: not zero where it depends on the unit. It too reads the arrays of `slope_name`."""
        return self._derived(expression, reach, lambda place: self._slope_of_read(place, reach, 0), False) or ZERO

    def _slope_of_read(self, place: Name | Index, reach: Reach, column: int | None) -> Expression | None:
        read = reach.site.reads[place]
        if column is not None and reach.exact and read.exact and not place.type.rank and read.name not in self.computed:
            units = 0 if reach.starts is None else reach.lists.owners
            taken = self.codes(read.name)[read.edges(reach.rounds)[1]] == units * self.units.width + column
            if taken.all() or not taken.any():
                return Literal(1.0) if taken.any() else None
        return _renamed(place)

    def _derived(self, node: Any, reach: Reach, of_read: Callable, scaled: bool) -> Expression | None:
        """None stands for zero."""
        if not self.of(node, reach):
            return None
        if node in reach.hits:
            return of_read(node)

        def derived(part: Any) -> Expression | None:
            return self._derived(part, reach, of_read, scaled)

        def spelt(part: Any) -> Expression:
            return derived(part) or (call("multiply_or_zero", ZERO, part) if part.type.rank else ZERO)

        real = Type("real", node.type.rank)
        match node:
            case Index(base):
                return replace(node, base=spelt(base), type=real)
            case Conditional(_, if_true, if_false):
                return replace(node, if_true=spelt(if_true), if_false=spelt(if_false), type=real)
            case Call("select", (condition, if_true, if_false)):
                return replace(node, arguments=(condition, spelt(if_true), spelt(if_false)), type=real)
            case Call(function, (first, *rest)) if function in MOVES:
                return replace(node, arguments=(spelt(first), *rest), type=real)
            case Call(function, arguments) if function in SUMS or function in JOINS:
                if not any(map(derived, arguments)):
                    return None
                return replace(node, arguments=tuple(map(spelt, arguments)), type=real)
        terms = []
        for position, argument in enumerate(node.arguments):
            if slope := derived(argument):
                arguments = (*node.arguments[:position], slope, *node.arguments[position + 1 :])
                terms.append(replace(node, arguments=arguments, type=real) if scaled else slope)
        return reduce(lambda a, b: call("add", a, b), terms) if terms else None


def _renamed(place: Any) -> Expression:
    real = Type("real", place.type.rank)
    return (
        Name(slope_name(place.name), real)
        if isinstance(place, Name)
        else replace(place, base=_renamed(place.base), type=real)
    )


def _sides(choice: Any) -> tuple:
    return (choice.if_true, choice.if_false) if isinstance(choice, Conditional) else choice.arguments[1:]


def _raised(form: Form, exponent: float) -> Form:
    return Form(form.hits, power=form.power * exponent if form.power and exponent else None, sure=form.sure)
