"""The record of one run of a model's function: its statements, its tables, and what a next run must do otherwise."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.errors import ModelError, Span
from posterity.ir.nodes import Declare, Expression, Literal, Name, Statement, Type, Variable
from posterity.languages.python.frames import Places, Site, site_of, users_frame

Shape = tuple[int, ...]

# Compiling grows with the length of the code, and only a loop that is written out round by round makes it this long.
MOST_STATEMENTS = 5000


@dataclass
class Lessons:
    """What earlier runs found out too late to act on. Arrays are known by where they were made, data by name."""

    unrolled: dict[Site, str] = field(default_factory=dict)  # Loops to write out, with the reason.
    filled_in_loops: set[Site] = field(default_factory=set)
    integers: set[Site] = field(default_factory=set)
    reals: set[str] = field(default_factory=set)
    whole: set[str] = field(default_factory=set)  # Data that came as floats, and that some function wants as integers.
    imputed: dict[str, str] = field(default_factory=dict)  # Int or real, for data with gaps, observed piece by piece.
    carried: dict[tuple[Site, str], tuple[str, Shape]] = field(default_factory=dict)


class Again(BaseException):
    """Run the function afresh with the new lesson. No `except Exception` in the user's code may catch it."""


@dataclass(eq=False)
class Scope:
    """A body being recorded. A loop has its `site`, and its `counter` from 0 where its length is fixed."""

    body: list[Statement] = field(default_factory=list)
    site: Site | None = None
    rounds: int | None = None
    counter: Any = None


@dataclass(eq=False)
class Holder:
    """A variable that holds unknowns, under the name that results give it."""

    name: str
    array: Any
    drawable: bool = True  # Whether its factors say how to simulate it.
    counts: tuple[float, float] | None = None  # The bounds of whole numbers, where they are plain.


@dataclass(frozen=True)
class Prior:
    """Of a factor that gives an unknown its distribution: the variable, and how to simulate that part of it."""

    holder: str
    draw: Expression


_current: ContextVar[Trace | None] = ContextVar("trace", default=None)


def current() -> Trace:
    if (trace := _current.get()) is None:
        raise ModelError("this works only inside a model", fix="use it in a function marked @posterity.model")
    return trace


def tracing() -> bool:
    return _current.get() is not None


def sizes(shape: Shape) -> tuple[Literal, ...]:
    return tuple(Literal(int(size)) for size in shape)


class Trace:
    def __init__(self, lessons: Lessons, places: Places, priors: Mapping[str, Callable]):
        self.lessons = lessons
        self.places = places
        self.priors = priors  # Replacements, each a function of the names in scope.
        self.scopes = [Scope()]
        self.data: dict[str, NDArray] = {}
        self.holders: dict[str, Holder] = {}  # By the name that the statements use.
        self.priors_stated: dict[int, Prior] = {}  # By the factor's id.
        self.unused: dict[int, tuple[Site, Any]] = {}  # Distributions and draws that nothing has taken up yet.
        self.indices: set[tuple[str, tuple[str, int]]] = set()  # Data that pick along an axis of a variable.
        self.sized: set[tuple[str, tuple[str, int]]] = set()  # Data whose largest code gives an axis its length.
        self.largest_count = 0  # Of the observations whose number of trials is unknown.
        self.arguments: dict[str, Any] = {}
        self.lent_as_floats: frozenset[str] = frozenset()  # The data that Python or a library was last given so.
        self.refusal: ModelError | None = None  # Kept, since the function may catch it and go on by another way.
        self.shadowing: list[str] = []  # Unknowns named as some numbers that are not the function's data.
        self.code: Any = None  # That of the model's function.
        self.frame: Any = None  # Its frame, whose names outlive the call.
        self._numbers = count(1)
        self._statements = 0

    @contextmanager
    def running(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            with np.errstate(all="ignore"):
                yield
        finally:
            _current.reset(token)

    @contextmanager
    def nested(self) -> Iterator[list[Statement]]:
        self.scopes.append(Scope())
        yield self.scopes[-1].body
        self.scopes.pop()

    @property
    def loops(self) -> list[Scope]:
        return [scope for scope in self.scopes if scope.site]

    def site(self) -> Site:
        caller = frame = users_frame()
        while self.frame is None and caller:
            self.frame, caller = caller if caller.f_code is self.code else None, caller.f_back  # type: ignore[assignment]
        return site_of(frame)

    def span(self) -> Span | None:
        return self.places.span(self.site())

    def error(self, message: str, cause: str | None = None, fix: str | None = None) -> ModelError:
        return ModelError(message, self.places.line(self.site()), cause, fix)

    def fresh(self, stem: str) -> str:
        return f"{stem}:{next(self._numbers)}"

    def emit(self, statement: Statement, scope: Scope | None = None) -> None:
        self._statements += 1
        if self._statements > MOST_STATEMENTS:
            cause = "only a for statement over a range or an array stays a loop; others are written out round by round"
            for site, reason in self.lessons.unrolled.items():
                cause = f"the loop on line {self.places.line(site).line} is written out round by round, as {reason}"
            fix = "loop over range(n) and fill an array, or use np.where, a mask or whole-array operations"
            raise self.error(f"the model has grown past {MOST_STATEMENTS:,} statements", cause, fix)
        (scope or self.scopes[-1]).body.append(statement)

    def declare(self, stem: str, kind: Type, shape: Shape, value: Expression | None, top: bool = False) -> Name:
        name, span = self.fresh(stem), self.span()
        variable = Variable(name, kind, sizes(shape), reported=False, span=span)
        self.emit(Declare(variable, value, span=span), self.scopes[0] if top else None)
        return Name(name, kind, span=span)

    def table(self, stem: str, array: NDArray) -> Name:
        """Numbers that were worked out in Python go into the data, never into the code."""
        name = self.fresh(stem)
        self.data[name] = array = np.array(array, np.int64 if array.dtype.kind in "iub" else float)
        return Name(name, type_of(array))

    def unroll(self, sites: frozenset[Site] | list[Site], reason: str) -> None:
        """Start again with the outermost of these loops written out. It returns if there are none."""
        rolled = [site for site in sites if site not in self.lessons.unrolled]
        if rolled:
            self.lessons.unrolled[min(rolled, key=lambda site: site[1])] = reason
            raise Again


def type_of(array: NDArray) -> Type:
    return Type("int" if array.dtype.kind in "iub" else "real", array.ndim)
