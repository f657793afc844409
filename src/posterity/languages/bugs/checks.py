"""Checks of a stochastic relation against the data: shapes, fixed parameters and observed values."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from posterity.errors import DataError, ModelError
from posterity.languages.bugs import faults
from posterity.languages.bugs.arrays import Batch, Nodes, dropped, is_whole, shape_words
from posterity.languages.bugs.evaluation import Evaluator, Selection, Value
from posterity.languages.bugs.families import Domain, family_name, family_of, node_shape
from posterity.languages.bugs.functions import is_definite
from posterity.languages.bugs.syntax import Expression, Number, Relation

PARTLY_OBSERVABLE = ("dmnorm", "dmnorm.vcov", "dmt")
SIMPLEX_TOLERANCE = 1e-8


def outside(domain: Domain, numbers: NDArray) -> NDArray:
    inside = ((numbers > domain.low) if domain.above else (numbers >= domain.low)) & (numbers <= domain.high)
    return ~(inside & is_whole(numbers)) if domain.whole else ~inside


def swapped_fix(relation: Relation) -> str | None:
    if family_name(relation) != "dbin":
        return None
    first, second = (argument.span.text for argument in relation.law.arguments)
    name = relation.law.name
    return f"the arguments may be exchanged: {name} takes the probability first, as in {name}({second}, {first})"


class NodeCheck:
    """The checks of one batch of a relation's nodes, whose arguments have been evaluated."""

    def __init__(self, evaluator: Evaluator, nodes: Nodes, batch: Batch, target: Selection, arguments: list[Value]):
        self.evaluator, self.nodes, self.batch, self.target, self.arguments = evaluator, nodes, batch, target, arguments
        self.relation = nodes.relation
        self.name, self.family = family_name(self.relation), family_of(self.relation)

    def run(self) -> None:
        self._shapes()
        self._parameters()
        self._relations_between_parameters()
        self._observations()

    def _first(self, marks: NDArray) -> int | None:
        marked = np.flatnonzero(marks)
        return int(marked[0]) if len(marked) else None

    def _label(self, row: int) -> str:
        return self.nodes.label(self.batch.rows[row])

    def _says(self, expression: Expression, number: float) -> str:
        return f"{number:g}" if isinstance(expression, Number) else f"{expression.span.text} = {number:g}"

    def _shapes(self) -> None:
        shapes = [argument.shape for argument in self.arguments]
        if (shape := node_shape(self.name, shapes)) is None:
            raise faults.misshapen_arguments(self.relation.law, shapes, self.batch, distribution=True)
        if shape != (left := dropped(self.target.extents)):
            raise faults.sides_differ(self.relation, left, shape)
        for bound in filter(None, self.relation.bounds):
            if shape := self.evaluator.value(bound, self.batch).shape:
                raise ModelError("a limit must be a single number", bound.span, f"this is {shape_words(shape)}")

    def _parameters(self) -> None:
        law = self.relation.law
        for parameter, expression, value in zip(self.family.parameters, law.arguments, self.arguments, strict=True):
            if not value.known.any():
                continue
            numbers, known = value.spread(max(len(value.numbers), len(value.known)))
            wrong = outside(parameter.domain, numbers) & known[:, None]
            what = f"the {parameter.label} of {law.name}"
            if (row := self._first(wrong.any(axis=1))) is not None:
                found = numbers[row][wrong[row]][0]
                cause = (
                    f"for {self._label(row)} it {'includes' if value.shape else 'is'} {self._says(expression, found)}"
                )
                fix = swapped_fix(self.relation) if self._looks_swapped(row) else None
                if parameter.label == "precision" and found == 0:
                    fix = "a precision is 1 / variance; for a vague prior use a small one, such as 1.0E-6"
                raise ModelError(f"{what} must be {parameter.domain.words}", expression.span, cause, fix)
            if parameter.definite and (row := self._first(known & ~is_definite(value.numbers))) is not None:
                cause = f"for {self._label(row)}, {expression.span.text} is not"
                raise ModelError(f"{what} must be symmetric and positive definite", expression.span, cause)
            weights = parameter.label == "weights" and self.name != "car.normal"
            if weights and (row := self._first(known & ~numbers.any(axis=1))) is not None:
                raise ModelError(f"{what} cannot all be 0", expression.span, f"for {self._label(row)} they are")

    def _looks_swapped(self, row: int) -> bool:
        if self.name != "dbin":
            return False
        first, second = (argument.spread(len(self.batch))[0][row, 0] for argument in self.arguments)
        return not (second > 1 or first % 1 > 0)  # An unknown, being NaN, could be either.

    def _relations_between_parameters(self) -> None:
        law = self.relation.law
        ends = law.arguments if self.name == "dunif" else self.relation.bounds
        if ends[0] and ends[1]:
            low, high = (self._numbers(end) for end in ends if end)
            if (row := self._first(low > high if self.family.discrete else low >= high)) is not None:
                cause = f"for {self._label(row)} they are {low[row]:g} and {high[row]:g}"
                raise ModelError("the lower limit must be below the upper one", self.relation.span, cause)
        if self.name in ("dinterval", "dordered.logit", "dordered.probit"):
            cuts, known = self.arguments[1].spread(len(self.batch))
            if (row := self._first(known & (np.diff(cuts) <= 0).any(axis=1))) is not None:
                cause = f"{', '.join(f'{cut:g}' for cut in cuts[row, :10])} do not{self.batch.when(row)}"
                raise ModelError("the cut points must rise", law.arguments[1].span, cause)
        if self.name == "dwish":
            size, freedom = max(self.target.extents, default=1), self._numbers(law.arguments[1])
            if (row := self._first(freedom <= size - 1)) is not None:
                cause = f"it has {freedom[row]:g}, and the matrix has {size} rows"
                raise ModelError(
                    "dwish has too few degrees of freedom", law.arguments[1].span, cause, f"use {size} or more"
                )

    def _numbers(self, expression: Expression) -> NDArray:
        """A scalar for each round, or NaN where it is unknown."""
        numbers, known = self.evaluator.value(expression, self.batch).spread(len(self.batch))
        return np.where(known, numbers[:, 0], np.nan)

    def _observations(self) -> None:
        array, relation = self.nodes.array, self.relation
        elements = np.broadcast_to(self.target.elements, (len(self.batch), self.target.elements.shape[1]))
        given = array.given[elements]
        if self.name == "dloglik" and not given.all():
            fix = f"add {relation.target.span.text} <- 0"
            raise ModelError("the left side of dloglik must be observed", relation.target.span, fix=fix)
        if not given.any():
            return
        if (
            self.name not in PARTLY_OBSERVABLE
            and (row := self._first(given.any(axis=1) & ~given.all(axis=1))) is not None
        ):
            missing = array.label(elements[row][~given[row]][0])
            cause = f"{missing} is missing, and {relation.law.name} defines them together"
            fix = "give all of its values or none, or model the elements one at a time"
            raise DataError(f"{self._label(row)} is partly observed and partly missing", relation.span, cause, fix)
        values = array.values[elements]

        def refuse(wrong: NDArray, why: str, bound: Expression | None = None, fix: str | None = None) -> None:
            if wrong.any():
                row, column = np.argwhere(wrong)[0]
                cause = why.format(self._says(bound, self._numbers(bound)[row]) if bound else "")
                found = f"{array.label(elements[row, column])} is {values[row, column]:g}"
                message = f"{found}, which {relation.law.name} cannot give"
                raise DataError(message, relation.span, cause, fix)

        refuse(np.isinf(values), "an observation must be finite", fix="write NA for a missing value")
        if self.family.discrete:
            refuse(~is_whole(values) & ~np.isnan(values), "it gives whole numbers only")
        codes = {"dcat": "categories are numbered from 1; if the codes start at 0, add 1", "dbern": "code it as 0 or 1"}
        for lower, upper in (self.family.bounds(relation.law), relation.bounds):
            if lower:
                refuse(values < self._numbers(lower)[:, None], "its least value is {}", lower, codes.get(self.name))
            if upper:
                why = "its greatest value is {}"
                refuse(
                    values > self._numbers(upper)[:, None], why, upper, codes["dbern"] if self.name == "dbern" else None
                )
        totals = values.sum(axis=1)
        if self.name == "dmulti":
            sizes = self._numbers(relation.law.arguments[1])
            if (row := self._first(np.abs(totals - sizes) > 0)) is not None:
                cause = (
                    f"they add to {totals[row]:g}, and the size is {self._says(relation.law.arguments[1], sizes[row])}"
                )
                raise DataError(f"the counts {self._label(row)} do not add to their size", relation.span, cause)
        if self.name == "ddirch" and (row := self._first(np.abs(totals - 1) > SIMPLEX_TOLERANCE)) is not None:
            cause = f"they add to {totals[row]:.10g}"
            raise DataError(
                f"the shares {self._label(row)} do not add to 1", relation.span, cause, "divide them by their sum"
            )
        if self.name == "dinterval":
            codes_found = self._numbers(relation.law)
            if (row := self._first(np.abs(codes_found - totals) > 0)) is not None:
                value, cuts = relation.law.arguments
                cause = (
                    f"with {self._says(value, self._numbers(value)[row])} and the cut points {cuts.span.text},"
                    f" it would be {codes_found[row]:g}"
                )
                fix = "a censored value must be NA, and one that was seen must lie within its interval"
                message = f"{self._label(row)} is {totals[row]:g}, which contradicts {value.span.text}"
                raise DataError(message, relation.span, cause, fix)
