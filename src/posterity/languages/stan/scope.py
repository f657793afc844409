"""What is known at a point of a program: the variables and functions in scope, and what may be done there."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from posterity.errors import ModelError, PosterityWarning, Span
from posterity.ir import nodes as ir
from posterity.languages.parsing import MAX_NESTING, too_deep
from posterity.languages.stan.syntax import Identifier
from posterity.languages.stan.types import StanType

MAX_WARNINGS = 5
DATA_BLOCKS = ("data", "transformed data")
RESERVED = frozenset(
    ["repeat", "until", "then", "true", "false", "typedef", "struct", "var", "export", "extern", "static", "auto"]
)
DENSITY_SUFFIXES = ("_lpdf", "_lpmf")
UNNORMALISED_SUFFIXES = ("_lupdf", "_lupmf")


class Variable(NamedTuple):
    """`data` says that no gradient flows through it. `fixed_as` names what it is, if it can never be assigned."""

    type: StanType
    span: Span
    block: str
    data: bool
    fixed_as: str | None = None


class UserFunction(NamedTuple):
    """One overload. `key` is its name in the IR, which has no overloads."""

    name: str
    key: str
    parameters: tuple[StanType, ...]
    data_only: tuple[bool, ...]
    result: StanType
    span: Span


class Effect(NamedTuple):
    """Something that only some blocks, and functions with some suffixes, may do."""

    does: str
    blocks: tuple[str, ...]
    suffixes: tuple[str, ...]


DRAWS = Effect("draws random numbers", ("transformed data", "generated quantities"), ("_rng",))
ADDS_TO_TARGET = Effect("adds to the log density", ("model",), ("_lp",))
USES_TARGET = Effect("uses the log density", ("transformed parameters", "model"), ("_lp",))
ADJUSTS_JACOBIAN = Effect("adds to the Jacobian", ("transformed parameters",), ("_jacobian",))
DROPS_CONSTANTS = Effect("is unnormalised", ("model",), DENSITY_SUFFIXES)
SUFFIX_EFFECTS = {
    "_rng": DRAWS,
    "_lp": USES_TARGET,
    "_jacobian": ADJUSTS_JACOBIAN,
    **dict.fromkeys(UNNORMALISED_SUFFIXES, DROPS_CONSTANTS),
}


class Scope:
    def __init__(self) -> None:
        self.variables: dict[str, Variable] = {}
        self.functions: dict[str, list[UserFunction]] = {}
        self.plain_functions: set[str] = set()  # Those whose suffix had no meaning when they were written.
        self.translated: list[ir.Function] = []
        self.warnings: list[PosterityWarning] = []
        self.block = "functions"
        self.function: UserFunction | None = None
        self.in_loop = False
        self.in_top_level_size = False
        self.expired: dict[str, Span] = {}  # Variables whose braces have closed, for messages.
        self._depth = 0
        self._numbers = itertools.count(1)

    def effect_of(self, function: str) -> Effect | None:
        return None if function in self.plain_functions else SUFFIX_EFFECTS.get(function[function.rfind("_") :])

    def fresh(self, stem: str) -> str:
        """A name that no Stan program can spell."""
        return f"{stem}#{next(self._numbers)}"

    def declare(self, name: Identifier, type: StanType, data: bool = False, fixed_as: str | None = None) -> None:
        check_name(name)
        if earlier := self.variables.get(name.name):
            cause = f"line {earlier.span.line} declares it, and Stan lets no name hide another"
            raise ModelError(f"'{name.name}' is already declared", name.span, cause, "rename one of them")
        data = data or self.block in DATA_BLOCKS
        data = data or all(leaf.element == "int" for _, leaf in type.leaves())
        self.variables[name.name] = Variable(type, name.span, self.block, data, fixed_as)

    @contextmanager
    def nested(self, loop: bool = False) -> Iterator[None]:
        count, in_loop = len(self.variables), self.in_loop
        self.in_loop = in_loop or loop
        yield
        self.in_loop = in_loop
        while len(self.variables) > count:
            name, variable = self.variables.popitem()
            self.expired[name] = variable.span

    def warn(self, span: Span, doubt: str) -> None:
        if len(self.warnings) < MAX_WARNINGS:
            self.warnings.append(PosterityWarning("model", f"{span}: {doubt}"))

    def descend(self, span: Span, levels: int = 1) -> None:
        self._depth += levels
        if self._depth > MAX_NESTING:
            raise too_deep(span)

    def ascend(self, levels: int = 1) -> None:
        self._depth -= levels

    def allow(self, effect: Effect, subject: str, span: Span) -> None:
        if self.in_top_level_size:
            raise ModelError(f"{subject} cannot give a size here", span, f"it {effect.does}, and this size is fixed")
        if self.function.name.endswith(effect.suffixes) if self.function else self.block in effect.blocks:
            return
        here = f"the function '{self.function.name}'" if self.function else f"the {self.block} block"
        allowed = f"{' or '.join(effect.blocks)}, or in a function whose name ends in {' or '.join(effect.suffixes)}"
        raise ModelError(f"{subject} is not allowed in {here}", span, f"it {effect.does}", f"use it only in {allowed}")


def check_name(name: Identifier) -> None:
    if name.name in RESERVED:
        cause = "Stan reserves it"
    elif name.name.endswith(("__", *UNNORMALISED_SUFFIXES)):
        cause = "Stan reserves names that end in __, _lupdf or _lupmf"
    else:
        return
    raise ModelError(f"'{name.name}' cannot be a name", name.span, cause, "choose another name")
