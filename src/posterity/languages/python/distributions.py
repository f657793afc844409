"""Distributions as Python models write them: `Normal(mean, sd)`, one class for each row of the table."""

from __future__ import annotations

from copy import copy
from functools import cache
from inspect import Parameter, Signature
from typing import Any, ClassVar

import numpy as np

from posterity.ir.nodes import Call, Constraint, Density, Expression, Law, Literal, Name, Node
from posterity.ir.traversal import mentioned_names, rewrite
from posterity.languages.python.broadcasting import broadcast, element_alone, element_at, tabulated
from posterity.languages.python.frames import parameters, receiver, users_frame
from posterity.languages.python.trace import Shape, current
from posterity.languages.python.values import Traced, call, result_of, traced, whole_numbers
from posterity.maths.distributions import DISTRIBUTIONS

FROM_ZERO = "_from_zero"
SPELLINGS = {"Lognormal": "LogNormal", "Lkj": "LKJ", "MultiGp": "MultiGP", "Dlm": "DLM"}
CONSTRAINTS = {
    "ordered": 1, "positive_ordered": 1, "simplex": 1, "unit_vector": 1, "sum_to_zero_vector": 1,
    "cov_matrix": 2, "corr_matrix": 2, "cholesky_factor_cov": 2, "cholesky_factor_corr": 2,
}  # fmt: skip
# What other libraries' keywords are here.
ELSEWHERE = {
    **dict.fromkeys(["observed", "obs"], "make the data an argument of the function, and write y = ~Normal(...)"),
    **dict.fromkeys(["shape", "dims"], "write size= for the number of values"),
}


class Distribution:
    """`size` is the number, or the shape, of independent values. `lower` and `upper` truncate.

    `constraint` confines an unknown further, as `"ordered"` does. `name` is for a draw that no variable names.
    """

    row: ClassVar[Any] = None
    __signature__: ClassVar[Signature]
    __array_ufunc__ = None

    def __init__(
        self,
        *arguments: Any,
        size: Any = None,
        lower: Any = None,
        upper: Any = None,
        constraint: str | None = None,
        name: str | None = None,
        **named: Any,
    ):
        trace, self.spelling = current(), type(self).__name__
        self.site = trace.site()
        self.arguments = [traced(argument) for argument in self._in_order(arguments, named)]
        self.lower, self.upper = (None if end is None else traced(end) for end in (lower, upper))
        self.size = None if size is None else whole_numbers(size, "a size")
        lengths = size if isinstance(size, list | tuple) else [size]
        self.size_data = [length.origin.data if isinstance(length, Traced) else frozenset() for length in lengths]
        self.constraint, self.name = constraint, name
        if name is not None and not (isinstance(name, str) and name.isidentifier()):
            raise trace.error(f"{name!r} cannot name an unknown", fix="use letters, digits and _, as in a variable")
        if constraint is not None and constraint not in CONSTRAINTS:
            raise trace.error(f"there is no constraint {constraint!r}", fix=f"use one of {', '.join(CONSTRAINTS)}")
        if self.rank and (lower is not None or upper is not None):
            raise trace.error(f"{self.spelling} has several dimensions, so it cannot be truncated")
        self.lengths = self._lengths()
        found = receiver(users_frame())
        if found and found[1] in parameters(found[0]) and isinstance(found[0].f_locals.get(found[1]), Traced):
            raise trace.error("a ~ is missing", fix=f"to observe {found[1]}, write {found[1]} = ~{self.spelling}(...)")
        trace.unused[id(self)] = (self.site, self)

    def _in_order(self, arguments: tuple, named: dict[str, Any]) -> list[Any]:
        own = [
            parameter for parameter in self.__signature__.parameters.values() if parameter.kind.name != "KEYWORD_ONLY"
        ]
        try:
            given = Signature(own).bind(*arguments, **named).arguments
        except TypeError as error:
            usage = f"{self.spelling}({', '.join(parameter.name for parameter in own)})"
            fix = next((ELSEWHERE[name] for name in named if name in ELSEWHERE), None)
            raise current().error(f"the arguments do not fit {usage}", str(error), fix) from None
        return [value for value in given.values() if value is not None]

    @property
    def rank(self) -> int:
        return self.row.rank if self.row else 0

    @property
    def element(self) -> Any:
        return "int" if self.row and self.row.discrete else "real"

    def _operands(self) -> list[tuple[Traced, int]]:
        """The arguments and the bounds, each with the number of axes that one distribution takes of it."""
        ranks = [parameter.rank for parameter in self.row.parameters] if self.row else []
        bounds = [(end, 0) for end in (self.lower, self.upper) if end is not None]
        return [*zip(self.arguments, ranks, strict=False), *bounds]

    def _lengths(self) -> dict[str, int]:
        """The size that each letter of the row's axes stands for. One number will do for a vector of that size."""
        lengths: dict[str, int] = {}
        pairs = list(zip(self.row.parameters if self.row else (), self.arguments, strict=False))
        for parameter, argument in pairs:
            if argument.ndim >= parameter.rank:
                lengths |= dict(zip(parameter.axes, argument.shape[argument.ndim - parameter.rank :], strict=True))
            if parameter.optional and self.rank == 2:  # The LKJ distributions take their size last.
                lengths |= dict.fromkeys(self.row.support.axes, int(argument))
        for at, (parameter, argument) in enumerate(pairs):
            if argument.ndim < parameter.rank:
                if argument.ndim or parameter.rank > 1 or parameter.axes not in lengths:
                    wanted = "a vector" if parameter.rank == 1 else "a matrix"
                    raise current().error(f"the {parameter.description} of {self.spelling} must be {wanted}")
                self.arguments[at] = broadcast(argument, (lengths[parameter.axes],))
        return lengths

    @property
    def batch(self) -> Shape:
        batches = [operand.shape[: operand.ndim - rank] for operand, rank in self._operands()]
        try:
            batch = np.broadcast_shapes(*batches, self.size or ())
        except ValueError:
            batch = None
        if batch is None or self.size not in (None, batch):
            shapes = ", ".join(map(str, batches))
            size = "each other" if self.size is None else f"the size {self.size}"
            raise current().error(f"the shapes of the arguments of {self.spelling}, {shapes}, do not fit {size}")
        return batch

    @property
    def shape(self) -> Shape:
        axes = self.row.support.axes if self.row else ""
        if not set(axes) <= set(self.lengths):
            raise current().error(
                f"the arguments of {self.spelling} do not say how large a value is", fix="add its size"
            )
        return (*self.batch, *(self.lengths[axis] for axis in axes))

    def fitted(self, shape: Shape) -> Distribution:
        """This distribution for a value of a given shape, with every argument shared or as long as the value."""
        current().unused.pop(id(self), None)
        batch, own = shape[: len(shape) - self.rank], self.batch
        fits = len(own) <= len(batch) and all(a in (1, b) for a, b in zip(own[::-1], batch[::-1], strict=False))
        event = zip(self.row.support.axes if self.row else "", shape[len(batch) :], strict=False)
        if len(shape) < self.rank or not fits or any(self.lengths.get(axis, size) != size for axis, size in event):
            raise current().error(f"a value of shape {shape} does not fit {self.spelling} of shape {self.shape}")
        return self._mapped(lambda operand, rank: broadcast(operand, batch, rank), batch)

    def at(self, indices: tuple[Traced, ...]) -> Distribution:
        """One member of a fitted batch."""
        return self._mapped(lambda operand, rank: operand[indices] if rank else element_alone(operand, indices), ())

    def _mapped(self, change: Any, batch: Shape) -> Distribution:
        changed = iter([change(value, rank) if value.ndim > rank else value for value, rank in self._operands()])
        result = copy(self)
        result.arguments, result.size = [next(changed) for _ in self.arguments], batch
        result.lower, result.upper = (None if end is None else next(changed) for end in (self.lower, self.upper))
        return result

    def law(self, part: Any = lambda operand, rank: operand.node) -> Law:
        nodes = iter([part(operand, rank) for operand, rank in self._operands()])
        arguments = tuple(next(nodes) for _ in self.arguments)
        lower, upper = (None if end is None else next(nodes) for end in (self.lower, self.upper))
        return Law(self.row.name, arguments, lower, upper, self.spelling, span=current().places.span(self.site))

    def confinement(self) -> Constraint | None:
        """The constraint on an unknown that has this distribution."""
        trace, own = current(), self.row.support.constraint if self.row else None
        lower, upper = (None, None) if own else self.bounds()
        if self.constraint is None:
            if own or lower is not None or upper is not None:
                return Constraint(own or "bounds", () if own else (lower, upper), span=trace.span())
            return None
        positive = lower == Literal(0.0) or lower == Literal(0)
        kind = "positive_ordered" if self.constraint == "ordered" and positive else self.constraint
        inside = upper is None and (lower is None or (positive and kind in ("positive_ordered", "simplex")))
        if own or self.element == "int" or not inside or len(self.shape) < CONSTRAINTS[kind]:
            raise trace.error(f"the constraint {self.constraint!r} does not suit {self.spelling} of shape {self.shape}")
        return Constraint(kind, span=trace.span())

    def bounds(self) -> tuple[Expression | None, Expression | None]:
        """The support, cut down by the truncation. A discrete unknown keeps only the bounds that the data settle."""
        operands = {value.node: value for value, _ in self._operands()}

        def folded(node: Node) -> Node:
            match node:
                case Call("length", (array, Literal(axis))) if array in operands:
                    return Literal(operands[array].shape[int(axis)])
                case Call("subtract", (Literal(left), Literal(right))):
                    return Literal(left - right)
            return node

        own = self.row.support.bounds([argument.node for argument in self.arguments]) if self.row else (None, None)
        loose = {node.name for node, value in operands.items() if isinstance(node, Name) and value.known is None}
        ends = []
        for support, cut, tighter in zip(own, (self.lower, self.upper), ("fmax", "fmin"), strict=True):
            found = [rewrite(end, folded) for end in (support, None if cut is None else cut.node) if end is not None]
            if self.element == "int":
                found = [end for end in found if not mentioned_names(end) & loose]
            ends.append(_tighter(tighter, *found) if len(found) == 2 else next(iter(found), None))
        return ends[0], ends[1]

    def __invert__(self) -> Any:
        from posterity.languages.python.statements import draw

        return draw(self)

    def log_density(self, value: Any) -> Traced:
        """One term for each member of the batch."""
        return self._terms(value, "log_density")

    def log_cdf(self, value: Any) -> Traced:
        return self._terms(value, "log_cdf")

    def log_ccdf(self, value: Any) -> Traced:
        """The log of the chance of exceeding `value`."""
        return self._terms(value, "log_ccdf")

    def _terms(self, value: Any, kind: Any) -> Traced:
        trace, value = current(), traced(value)
        trace.unused.pop(id(self), None)
        if self.row is None or getattr(self.row, kind) is None:
            raise trace.error(f"{self.spelling} has no {kind}")
        batch = np.broadcast_shapes(self.batch, value.shape[: value.ndim - self.rank])

        def term(indices: list[Expression]) -> Expression:
            law = self.law(lambda operand, rank: element_at(operand, indices, rank))
            return Density(element_at(value, indices, self.rank), law, kind, span=trace.span())

        return result_of(tabulated(batch, term), batch, [value, *(operand for operand, _ in self._operands())])

    def _not_a_value(self, *_: Any, **__: Any) -> Any:
        message = f"{self.spelling}(...) is a distribution, and this needs a value"
        raise current().error(message, fix=f"an unknown is written with a ~, as in x = ~{self.spelling}(...)")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _not_a_value
    __pow__ = __neg__ = __matmul__ = __rmatmul__ = __getitem__ = __array__ = __float__ = __bool__ = _not_a_value


def _tighter(function: str, first: Any, second: Any) -> Expression:
    if isinstance(first, Literal) and isinstance(second, Literal):
        return Literal((max if function == "fmax" else min)(first.value, second.value))
    element = "int" if first.type.element == second.type.element == "int" else "real"
    return call(function, element, max(first.type.rank, second.type.rank), first, second)


def _signature(required: list[str], optional: list[str]) -> Signature:
    options = ("size", "lower", "upper", "constraint", "name")
    return Signature(
        [
            *(Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in required),
            *(Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=None) for name in optional),
            *(Parameter(name, Parameter.KEYWORD_ONLY, default=None) for name in options),
        ]
    )


class Flat(Distribution):
    """No prior at all: a constant density, between `lower` and `upper` if they are given."""

    __signature__ = _signature([], [])


def _class_name(family: str) -> str:
    name = family.removesuffix(FROM_ZERO).title().replace("_", "")
    for plain, usual in SPELLINGS.items():
        name = name.replace(plain, usual)
    return name


@cache
def families() -> dict[str, str]:
    """The row for each class's name. Rows that count categories from 1 give way to those that count from 0."""
    from_one = ("categorical_weights", "pick", "hmm_latent")
    ordered = sorted((name for name in DISTRIBUTIONS if name not in from_one), key=lambda name: FROM_ZERO in name)
    return {_class_name(family): family for family in ordered}


HALVES = {"HalfNormal": "Normal", "HalfCauchy": "Cauchy", "HalfStudentT": "StudentT"}


def names() -> list[str]:
    return sorted([*families(), *HALVES, "Flat"])


@cache
def distribution(name: str) -> type[Distribution]:
    if name == "Flat":
        return Flat
    row: Any = DISTRIBUTIONS[families()[HALVES.get(name, name)]]
    required = [parameter.name for parameter in row.parameters if not parameter.optional]
    optional = [parameter.name for parameter in row.parameters if parameter.optional]
    if name in HALVES:
        del required[row.location_scale[0]]
    members = {"row": row, "__signature__": _signature(required, optional), "__module__": "posterity.distributions"}
    members["__doc__"] = f"{name}({', '.join(required + optional)})\n\n{Distribution.__doc__}"
    return type(name, (_Half if name in HALVES else Distribution,), members)


class _Half(Distribution):
    """The positive half of a distribution that is centred on 0."""

    def __init__(self, *arguments: Any, lower: Any = 0, **named: Any):
        super().__init__(*arguments, lower=np.maximum(lower, 0), **named)

    def _in_order(self, arguments: tuple, named: dict[str, Any]) -> list[Any]:
        given = super()._in_order(arguments, named)
        given.insert(self.row.location_scale[0], 0)
        return given
