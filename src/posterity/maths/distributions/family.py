"""What a row of the table of distributions holds."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from posterity.ir import nodes
from posterity.ir.kernel.code import Value, staged
from posterity.ir.kernel.staging import maximum, minimum
from posterity.maths.domains import Domain

# How messages spell the names that are not plain words.
DESCRIPTIONS = {
    "sd": "standard deviation",
    "df": "degrees of freedom",
    "df1": "first degrees of freedom",
    "df2": "second degrees of freedom",
    "low": "lower bound",
    "high": "upper bound",
    "p": "probability",
    "trials": "number of trials",
    "alpha": "first shape",
    "beta": "second shape",
}

OPERATIONS: dict[str, Callable[[Value, Value], Value]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "fmin": minimum,
    "fmax": maximum,
}


@dataclass(frozen=True)
class Given:
    """The argument at this position."""

    position: int


@dataclass(frozen=True)
class Length:
    """The number of elements of the argument at this position."""

    position: int


@dataclass(frozen=True)
class Combined:
    """One of `OPERATIONS`."""

    function: str
    left: Bound
    right: Bound


Bound = int | float | Given | Length | Combined


def bound_value(bound: Bound, arguments: Sequence[Any]) -> Value:
    match bound:
        case Given(position):
            return arguments[position]
        case Length(position):
            return arguments[position].shape[0]
        case Combined(function, left, right):
            return OPERATIONS[function](bound_value(left, arguments), bound_value(right, arguments))
    return staged(bound)


def bound_expression(bound: Bound, arguments: Sequence[nodes.Expression]) -> nodes.Expression:
    match bound:
        case Given(position):
            return arguments[position]
        case Length(position):
            last_axis = nodes.Literal(arguments[position].type.rank - 1)
            return nodes.Call("length", (arguments[position], last_axis), nodes.INT)
        case Combined(function, left, right):
            a, b = bound_expression(left, arguments), bound_expression(right, arguments)
            element = a.type.element if a.type.element == b.type.element else "real"
            return nodes.Call(function, (a, b), nodes.Type(element, max(a.type.rank, b.type.rank)))
    return nodes.Literal(bound)


@dataclass(frozen=True)
class Support:
    """Where a value may lie. The bounds hold for each element, and there may be points of no mass between them.

    `axes` has a letter for each dimension of one value; dimensions with the same letter, here or in the parameters,
    have the same size. `domain` inspects a value that has dimensions, and `constraint` names the transform onto it.
    """

    lower: Bound | None = None
    upper: Bound | None = None
    discrete: bool = False
    excludes_lower: bool = False
    axes: str = ""
    domain: Domain | None = None
    constraint: str | None = None
    fits: Callable[..., None] | None = None  # `fits(subject, value, *arguments)` makes any further demands.

    @property
    def finite(self) -> bool:
        return self.discrete and self.lower is not None and self.upper is not None

    @property
    def is_fixed(self) -> bool:
        """Whether it is the same for all arguments of the same sizes."""
        return not self.fits and all(isinstance(end, int | float | Length | None) for end in (self.lower, self.upper))

    def bounds(self, arguments: Sequence[nodes.Expression]) -> tuple[nodes.Expression | None, nodes.Expression | None]:
        """As expressions of a law's arguments."""
        lower, upper = (None if end is None else bound_expression(end, arguments) for end in (self.lower, self.upper))
        return lower, upper

    def ends(self, arguments: Sequence[Any]) -> tuple[Value | None, Value | None]:
        """As values of a kernel."""
        lower, upper = (None if end is None else bound_value(end, arguments) for end in (self.lower, self.upper))
        return lower, upper


LINE = Support()
HALF_LINE = Support(lower=0.0)
OPEN_HALF_LINE = Support(lower=0.0, excludes_lower=True)
UNIT_INTERVAL = Support(0.0, 1.0)
COUNTS = Support(lower=0, discrete=True)


@dataclass(frozen=True)
class Parameter:
    """Formulas get what `domain` returns: for a covariance, say, its Cholesky factor. Optional ones come last."""

    name: str
    domain: Domain
    axes: str = ""
    optional: bool = False

    @property
    def rank(self) -> int:
        return len(self.axes)

    @property
    def integer(self) -> bool:
        return getattr(self.domain, "integer", False)

    @property
    def description(self) -> str:
        return DESCRIPTIONS.get(self.name, self.name.replace("_", " "))


@dataclass(frozen=True)
class Relation:
    """A condition on several arguments, which is blamed on the one at `position`."""

    position: int
    wording: str
    holds: Callable[..., Value]


Tails = tuple[Value, Value]

# For each formula of a row, how many operands come before the arguments.
LEADING_OPERANDS = {"log_density": 1, "log_tails": 1, "draw": 0, "quantile": 2}


@dataclass(frozen=True)
class Distribution:
    """Formulas for one value and one set of valid arguments; `laws` does the batches, the checks and truncation.

    - `log_density(value, *arguments)` has every constant. The value is in the support.
    - `log_tails(value, *arguments)` is log P(X <= value) and log P(X > value), strictly inside the support.
    - `draw(*arguments)`.
    - `quantile(log_p, log_q, *arguments)` inverts the two tails, where that has a closed form.
    - `location_scale` holds the positions of those two arguments.
    """

    name: str
    support: Support
    parameters: tuple[Parameter, ...]
    log_density: Callable[..., Value]
    log_tails: Callable[..., Tails] | None = None
    draw: Callable[..., Any] | None = None
    quantile: Callable[..., Value] | None = None
    location_scale: tuple[int, int] | None = None
    relations: tuple[Relation, ...] = ()

    @property
    def discrete(self) -> bool:
        return self.support.discrete

    @property
    def rank(self) -> int:
        return len(self.support.axes)

    @property
    def log_cdf(self) -> Callable[..., Value] | None:
        return self._tail(0)

    @property
    def log_ccdf(self) -> Callable[..., Value] | None:
        return self._tail(1)

    def _tail(self, side: int) -> Callable[..., Value] | None:
        log_tails = self.log_tails
        return None if log_tails is None else lambda *operands: log_tails(*operands)[side]


def parameters(**domains: Domain) -> tuple[Parameter, ...]:
    """Scalar parameters, in order."""
    return tuple(Parameter(name, domain) for name, domain in domains.items())


def restated(
    base: Distribution, name: str, given: tuple[Parameter, ...], convert: Callable[..., tuple], **changes: Any
) -> Distribution:
    """Another parameterisation: `convert` turns its arguments into those of `base`."""

    def converting(formula: Callable[..., Any] | None, leading: int) -> Any:
        return formula and (lambda *operands: formula(*operands[:leading], *convert(*operands[leading:])))

    formulas = {field: converting(getattr(base, field), leading) for field, leading in LEADING_OPERANDS.items()}
    return Distribution(**{"name": name, "support": base.support, "parameters": given, **formulas, **changes})


def by_name(*rows: Distribution) -> dict[str, Distribution]:
    return {row.name: row for row in rows}
