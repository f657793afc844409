"""The nodes of a program: what every language translates to, and what analyses and passes read.

A value is an int or a real, or a rectangular array of them. Vectors, matrices and tuples are a language's own affair.
Nodes compare by structure and ignore their spans. A name is not declared again while it is in scope.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal as OneOf

import numpy as np
from numpy.typing import NDArray

from posterity.errors import Span


@dataclass(frozen=True)
class Type:
    """An element type and a number of dimensions. Truth values are ints: 0 is false."""

    element: OneOf["int", "real", "complex"]
    rank: int = 0


INT = Type("int")
REAL = Type("real")


@dataclass(frozen=True)
class Node:
    span: Span | None = field(default=None, compare=False, repr=False, kw_only=True)


# Expressions. Ints become reals wherever a real is wanted, with no node to say so.


@dataclass(frozen=True)
class Literal(Node):
    value: int | float
    type: Type = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "type", INT if isinstance(self.value, int) else REAL)


@dataclass(frozen=True)
class Name(Node):
    name: str
    type: Type


@dataclass(frozen=True)
class Slice(Node):
    """The indices `low` to `high`, both included; empty if `high < low`. `None` is that end of the dimension."""

    low: Expression | None = None
    high: Expression | None = None


@dataclass(frozen=True)
class Index(Node):
    """A part of an array. Each index acts on its own dimension, from the first; the rest are kept whole.

    An int drops its dimension. A slice or a one-dimensional int array keeps it. `origin` is the first valid index.
    """

    base: Expression
    indices: tuple[Expression | Slice, ...]
    type: Type
    origin: int = 1


@dataclass(frozen=True)
class Call(Node):
    """An operator or function of `maths.functions.FUNCTIONS`. Only a higher-order one takes a `Closure`."""

    function: str
    arguments: tuple[Expression | Closure, ...]
    type: Type


@dataclass(frozen=True)
class Apply(Node):
    """A call of one of `Program.functions`. With no result or several, `type` means nothing."""

    function: str
    arguments: tuple[Expression, ...]
    type: Type


@dataclass(frozen=True)
class Closure(Node):
    """A function value: `body`, which may read any name in scope, with `parameters` bound by its caller."""

    parameters: tuple[Name, ...]
    body: Expression


@dataclass(frozen=True)
class Conditional(Node):
    """Only the chosen side is evaluated, so `and` and `or` are spelt with it too."""

    condition: Expression
    if_true: Expression
    if_false: Expression
    type: Type


@dataclass(frozen=True)
class Tabulate(Node):
    """The array of `body` for `counter` in 1 to `count`. An array-valued body has one shape throughout."""

    counter: str
    count: Expression
    body: Expression
    type: Type


@dataclass(frozen=True)
class Scoped(Node):
    """`result`, after `body` has run in a scope of its own. The body assigns only to names that it declares."""

    body: Body
    result: Expression
    type: Type


@dataclass(frozen=True)
class UserFamily:
    """A distribution made of `Program.functions`, each taking the value and then the arguments."""

    name: str
    discrete: bool
    log_density: str
    log_cdf: str | None = None
    log_ccdf: str | None = None


@dataclass(frozen=True)
class Law(Node):
    """A distribution of `maths.distributions.DISTRIBUTIONS` with its arguments.

    Dimensions beyond those that the family expects of a value or an argument are a batch of independent terms:
    all batches have one shape, and whatever has none is shared. `lower` and `upper` truncate (both included, and
    the density is divided by the mass between them). `spelling` is the user's name for the family, for messages.
    """

    family: str | UserFamily
    arguments: tuple[Expression, ...]
    lower: Expression | None = None
    upper: Expression | None = None
    spelling: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Density(Node):
    """The log density, log CDF or log complementary CDF (P(X > value)) of `value`, summed over the batch.

    `log_weight` is the log density too, but it is minus infinity where invalid arguments would reject the point.
    """

    value: Expression
    law: Law
    kind: OneOf["log_density", "log_weight", "log_cdf", "log_ccdf"] = "log_density"
    type: Type = field(default=REAL, repr=False)


@dataclass(frozen=True)
class Draw(Node):
    """A random draw, one for each member of the batch."""

    law: Law
    type: Type


@dataclass(frozen=True)
class CurrentTarget(Node):
    """The log density so far."""

    type: Type = field(default=REAL, repr=False)


Expression = Literal | Name | Index | Call | Apply | Conditional | Tabulate | Scoped | Density | Draw | CurrentTarget


@dataclass(frozen=True)
class Constraint(Node):
    """An entry of `maths.constraints.CONSTRAINTS`, applied to the last dimensions of a value.

    `bounds` takes (lower, upper) and `affine` takes (offset, multiplier): each `None`, a scalar, or an array of the
    value's shape or of its last dimensions. A bound may be infinite. The others (`simplex`, `ordered`,
    `cholesky_factor_corr`, ...) have Stan's names and no arguments. `affine` may also take two finite ends.
    """

    kind: str
    arguments: tuple[Expression | None, ...] = ()


@dataclass(frozen=True)
class Variable(Node):
    """`reported` says whether results show it, or marks the elements that they show."""

    name: str
    type: Type
    shape: tuple[Expression, ...] = ()
    constraint: Constraint | None = None
    reported: bool | NDArray[np.bool_] = field(default=True, compare=False)


# Statements


@dataclass(frozen=True)
class Declare(Node):
    """A new variable; unassigned reals are NaN. Its constraint is checked at the end of the program's section."""

    variable: Variable
    value: Expression | None = None


@dataclass(frozen=True)
class Unpack(Node):
    """Declare read-only names for the results of an expression, whatever their shapes. A call may have several."""

    names: tuple[Name, ...]
    value: Expression


@dataclass(frozen=True)
class Assign(Node):
    """The value is computed in full before any of it is stored. Shapes must match."""

    place: Name | Index
    value: Expression


@dataclass(frozen=True)
class Unknown(Node):
    """Fill a declared variable, or a part of one, from the sampler's coordinates, with the constraint's Jacobian.

    It stands in `Program.definitions`, under nothing but loops whose lengths are fixed by scalar data.
    Discrete unknowns, and real ones marked `held`, are stored as they are after the continuous coordinates, with no
    transform and no gradient.
    """

    place: Name | Index
    constraint: Constraint | None = None
    held: bool = False


@dataclass(frozen=True)
class Factor(Node):
    """`value ~ law`: the log density gains the law's, with every constant."""

    value: Expression
    law: Law


@dataclass(frozen=True)
class Term(Node):
    """The log density gains the sum of `value`'s elements: a factor with no known distribution, or a Jacobian."""

    value: Expression
    jacobian: bool = False


@dataclass(frozen=True)
class For(Node):
    """`counter` runs from `low` to `high`, both included and both evaluated once.

    Messages show the counter's name up to any colon, and leave it out if that is nothing.
    """

    counter: str
    low: Expression
    high: Expression
    body: Body


@dataclass(frozen=True)
class While(Node):
    condition: Expression
    body: Body


@dataclass(frozen=True)
class If(Node):
    condition: Expression
    then: Body
    otherwise: Body = ()


@dataclass(frozen=True)
class Block(Node):
    """A scope."""

    body: Body


@dataclass(frozen=True)
class Break(Node):
    pass


@dataclass(frozen=True)
class Continue(Node):
    pass


@dataclass(frozen=True)
class Return(Node):
    values: tuple[Expression, ...] = ()


@dataclass(frozen=True)
class Evaluate(Node):
    """Call a function for its effects."""

    call: Apply | Call


@dataclass(frozen=True)
class Print(Node):
    parts: tuple[str | Expression, ...]


@dataclass(frozen=True)
class Reject(Node):
    """The point has zero density; if `fatal`, the run ends with this message."""

    parts: tuple[str | Expression, ...]
    fatal: bool = False


Statement = (
    Declare | Unpack | Assign | Unknown | Factor | Term | For | While | If | Block | Break | Continue | Return
    | Evaluate | Print | Reject
)  # fmt: skip
Body = tuple[Statement, ...]


@dataclass(frozen=True)
class Function(Node):
    """A user's function. It sees its parameters alone, and does not assign to them."""

    name: str
    parameters: tuple[Name, ...]
    results: tuple[Type, ...]
    body: Body


@dataclass(frozen=True)
class Program(Node):
    """A model, in five sections. Each sees the top-level names of those before it, except those of `model`.

    `setup` runs once on the data. `definitions` declares the unknowns and what follows from them. `model` adds to the
    log density. `generated` runs once for each kept draw. Results report the top-level variables of `definitions`
    and `generated`.
    """

    data: tuple[Variable, ...] = ()
    setup: Body = ()
    definitions: Body = ()
    model: Body = ()
    generated: Body = ()
    functions: tuple[Function, ...] = ()


# Data as the compiler takes them: one array for each name, with NaN for a missing real.
Data = Mapping[str, NDArray]
