"""A Python function as a model. It is run on stand-ins for its data, and what it does becomes a program."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from traceback import walk_tb
from types import FunctionType
from typing import Any

import numpy as np

from posterity.errors import DataError, Error, ModelError, PosterityWarning, UsageError
from posterity.ir.nodes import Body, Data, Declare, Name, Node, Program, Variable
from posterity.ir.traversal import mentioned_names, rewrite
from posterity.languages.axes import Axes
from posterity.languages.definition import Needs, Translation
from posterity.languages.python.assembly import drawn_afterwards, observes, renamed, sections
from posterity.languages.python.frames import Places, is_users
from posterity.languages.python.priors import read_prior
from posterity.languages.python.surroundings import traceable
from posterity.languages.python.trace import Again, Holder, Lessons, Trace, sizes, type_of
from posterity.languages.python.unknowns import completed
from posterity.languages.python.values import Origin, Traced, as_held, traced

KEPT_PROGRAMS = 16
LARGEST_COMPLETED = 5000  # Elements of data that every draw holds whole for the sake of a few gaps.


class PythonDefinition:
    language = "python"
    origin = 0  # The code of a text column's first label.

    def __init__(self, function: Callable, priors: tuple[str, ...] = ()):
        if not isinstance(function, FunctionType) or inspect.isgeneratorfunction(function):
            raise UsageError("@posterity.model goes above a plain function, whose arguments are the model's data")
        self.function = function
        self.priors = priors
        self.places = Places()
        self.source = self.places.source(function.__code__.co_filename)
        self.parameters = inspect.signature(function, follow_wrapped=False).parameters
        if any(
            one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD, one.POSITIONAL_ONLY) for one in self.parameters.values()
        ):
            raise ModelError(
                "each argument of a model is data, given by its name", self.places.line((function.__code__, 0))
            )
        self._programs: list[Program] = []

    def needs(self) -> Needs:
        required = tuple(name for name, one in self.parameters.items() if one.default is one.empty)
        return Needs(required, tuple(name for name in self.parameters if name not in required))

    def with_prior(self, statement: str) -> PythonDefinition:
        read_prior(statement)
        return PythonDefinition(self.function, (*self.priors, statement))

    def translate(self, data: Data) -> Translation:
        translation = self._translate(data)[0]
        # Equal programs must be one object, for the compiler to reuse its code.
        program = next((known for known in self._programs if _same(known, translation.program)), translation.program)
        self._programs = [program, *(known for known in self._programs if known is not program)][:KEPT_PROGRAMS]
        return replace(translation, program=program)

    def axes_for(self, data: Data) -> Axes:
        return self._translate(data)[1]

    def _translate(self, data: Data) -> tuple[Translation, Axes]:
        for name in self.needs().required:
            if name not in data:
                raise DataError(f"the data have no {name}", self.places.line((self.function.__code__, 0)))
        lessons, priors = Lessons(), dict(map(read_prior, self.priors))
        while True:
            trace = Trace(lessons, self.places, priors)
            try:
                with trace.running():
                    return self._finish(trace, self._run(trace, data), data)
            except Again:
                continue

    def _run(self, trace: Trace, data: Data) -> dict[str, Traced]:
        """The derived quantities, by name."""
        arguments = {name: _argument(trace, name, data.get(name, one.default)) for name, one in self.parameters.items()}
        trace.code = self.function.__code__
        try:
            result = traceable(self.function)(**arguments)
            trace.unroll([loop.site for loop in trace.loops[-1:] if loop.site], "it is left early")
            if trace.refusal:
                raise trace.refusal
            return _derived(trace, result)
        except Error:
            raise
        except Exception as error:
            if not trace.lent_as_floats <= trace.lessons.whole:  # A file does not tell 4 from 4.0.
                trace.lessons.whole |= trace.lent_as_floats
                raise Again from None
            frames = [(frame.f_code, frame.f_lasti) for frame, _ in walk_tb(error.__traceback__)]
            own = [site for site in frames if site[0].co_filename == self.source.name and is_users(site[0])]
            trace.unroll([loop.site for loop in trace.loops[-1:] if loop.site], f"it raised {type(error).__name__}")
            if isinstance(error.__cause__, Error):  # NumPy puts its own words around ours.
                raise error.__cause__ from None
            raise ModelError(f"{type(error).__name__}: {error}", trace.places.line(own[-1]) if own else None) from error

    def _finish(self, trace: Trace, derived: dict[str, Traced], data: Data) -> tuple[Translation, Axes]:
        for site, unused in trace.unused.values():
            message = "this distribution is never drawn from or observed"
            fix = f"write name = ~{getattr(unused, 'distribution', unused).spelling}(...), with the ~"
            raise ModelError(message, trace.places.line(site), fix=fix)
        holders = {holder.name: holder for holder in trace.holders.values()}
        for name in trace.priors.keys() - holders.keys():
            raise UsageError(f"the model has no unknown called {name}", cause=f"it has {', '.join(holders)}")
        names = {variable: holder.name for variable, holder in trace.holders.items()}
        masks = {variable: _reported(holder) for variable, holder in trace.holders.items()}
        drawable = {variable: holder.drawable for variable, holder in trace.holders.items()}
        later = drawn_afterwards(tuple(trace.scopes[0].body), drawable, trace.priors_stated)
        for variable, holder in trace.holders.items():
            mask, array = masks[variable], holder.array
            if variable in later and array.given is not None and mask is not True and array.size > LARGEST_COMPLETED:
                derived[f"{holder.name}_missing"], masks[variable] = array[mask], False
        declarations = _declarations(derived, holders)
        parts = sections(tuple(trace.scopes[0].body), set(drawable) - later, later, trace.priors_stated, declarations)
        used = set().union(*map(mentioned_names, parts))
        names |= {name: f"{name}:given" for name in trace.data if name in holders or name in derived}
        names |= {f"{name}:derived": name for name in derived}
        tables = {names.get(name, name): array for name, array in trace.data.items() if name in used}
        variables = tuple(Variable(name, type_of(array), sizes(array.shape)) for name, array in tables.items())

        def shown(node: Node) -> Node:
            if isinstance(node, Name) and node.name in masks:
                return replace(node, span=None)  # Messages then use its name, not the text of its distribution.
            if isinstance(node, Variable) and node.name in masks:
                return replace(node, reported=masks[node.name])
            return node

        program = Program(variables, (), *(renamed(rewrite(part, shown), names) for part in parts))
        names |= {value._node.name: name for name, value in derived.items() if isinstance(value._node, Name)}
        picking = {index for index, _ in trace.indices}
        pairs = trace.indices | {pair for pair in trace.sized if pair[0] in picking}
        indices = {(index, (names.get(array, array), axis)) for index, (array, axis) in pairs}
        return Translation(program, tables, _warnings(trace, data), _starts(trace)), Axes(indices=frozenset(indices))


def _warnings(trace: Trace, data: Data) -> tuple[PosterityWarning, ...]:
    unread = [name for name, value in trace.arguments.items() if name in data and not value.reads]
    messages = [f"the model takes {name} and never uses it" for name in unread]
    if trace.shadowing and not observes(tuple(trace.scopes[0].body), trace.priors_stated):
        name = trace.shadowing[-1]
        messages.append(
            f"the model observes nothing, so this is its prior: {name} is an unknown, although a variable of that name "
            "holds numbers. To observe them, make it an argument of the function"
        )
    return tuple(PosterityWarning("data", message) for message in messages)


def _starts(trace: Trace) -> Data:
    """An unknown number of trials has zero density below what was counted, and no slope leads out from there."""
    count = trace.largest_count
    able = (
        holder for holder in trace.holders.values() if holder.counts and holder.counts[0] < count <= holder.counts[1]
    )
    return {holder.name: np.full(holder.array.shape, float(count)) for holder in able}


def _same(first: Program, second: Program) -> bool:
    def masks(program: Program) -> list[bytes]:
        declarations = (node for node in program.definitions + program.generated if isinstance(node, Declare))
        return [np.asarray(node.variable.reported).tobytes() for node in declarations]

    return first == second and masks(first) == masks(second)


def _argument(trace: Trace, name: str, value: Any) -> Any:
    """Numbers become data of the program. A default of another kind, such as `None`, stays what it is."""
    if not isinstance(value, int | float | list | tuple) and not hasattr(value, "__array__"):
        return value
    array = np.asarray(value)
    if array.dtype.kind not in "iubf":
        return value
    numbers, origin = as_held(array, Origin(frozenset([name])))
    whole = numbers.dtype.kind != "f" and name not in trace.lessons.reals
    trace.data[name] = numbers = numbers.astype(np.int64 if whole else float, copy=False)
    result = trace.arguments[name] = Traced(Name(name, type_of(numbers)), numbers.shape, origin, numbers)
    result.boolean, result.codes_of = array.dtype == bool, name
    return completed(name, result, trace.lessons.imputed[name]) if name in trace.lessons.imputed else result


def _derived(trace: Trace, result: Any) -> dict[str, Traced]:
    """What the function returns is reported, under a dictionary's keys or the names of its own variables."""
    if result is None:
        return {}
    if not isinstance(result, Mapping):
        scope = trace.frame.f_locals if trace.frame else {}
        values = result if isinstance(result, tuple | list) else (result,)
        result = {next((name for name in scope if scope[name] is value), None): value for value in values}
    for name in result:
        if not (isinstance(name, str) and name.isidentifier()):
            place = trace.places.line((trace.frame.f_code, trace.frame.f_lasti) if trace.frame else (trace.code, 0))
            message = "a result has no name" if name is None else f"the name of a result, {name!r}, is no identifier"
            raise ModelError(message, place, fix='return variables, or a dictionary such as {"odds": odds}')
    return {name: traced(value) for name, value in result.items()}


def _declarations(derived: dict[str, Traced], holders: dict[str, Holder]) -> Body:
    for name in [name for name in derived if name in holders]:
        if derived.pop(name)._node != holders[name].array._node:
            raise ModelError(f"the result {name} has the name of an unknown", fix="return it under another name")
    variables = {
        name: Variable(f"{name}:derived", value.node.type, sizes(value.shape)) for name, value in derived.items()
    }
    return tuple(Declare(variables[name], value.node, span=value.node.span) for name, value in derived.items())


def _reported(holder: Holder) -> Any:
    """Which elements to show: of data, the gaps, and of an array that was filled, those that were."""
    array = holder.array
    if not array.blank and array.given is None:
        return True
    place = array._node.span
    if array.written is None:
        raise ModelError(f"the data must settle which elements of {holder.name} are assigned to", place)
    if (array.written > 1).any():
        element = ", ".join(map(str, np.argwhere(array.written > 1)[0]))
        raise ModelError(f"{holder.name}[{element}] is given a value or a distribution twice", place)
    wanted = np.ones(array.shape, bool) if array.blank else np.isnan(array.given.known)
    if array.element == "int" and (left := wanted & (array.written == 0)).any():
        element = ", ".join(map(str, np.argwhere(left)[0]))
        raise ModelError(f"{holder.name}[{element}] has neither a value nor a distribution", place)
    shown = wanted & (array.written == 1)
    return True if shown.all() else shown
