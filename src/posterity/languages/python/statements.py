"""What `name = ~Normal(...)`, `array[i] = ...`, `observe` and `factor` record."""

from __future__ import annotations

from types import FrameType
from typing import Any

import numpy as np

from posterity.ir.nodes import Assign, Term, Type
from posterity.languages.python.broadcasting import broadcast, common_shape
from posterity.languages.python.distributions import Distribution
from posterity.languages.python.frames import assigned_next, parameters, receiver, users_frame
from posterity.languages.python.indexing import Selection, select
from posterity.languages.python.loops import rolled
from posterity.languages.python.operations import where
from posterity.languages.python.trace import Again, current
from posterity.languages.python.unknowns import completed, count_writes, fill, new_unknown, observe_part, state
from posterity.languages.python.values import Origin, Traced, traced


class Draw(Traced):
    """`~Normal(...)` inside a larger expression. It becomes an unknown on first use, unless an array takes it."""

    def __init__(self, distribution: Distribution, name: str | None):
        self.distribution, self.name = distribution, name
        current().unused[id(self)] = (distribution.site, self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_node" in vars(self):
            return super().__getattr__(name)
        trace = current()
        if self.name is None:
            raise trace.error("this unknown has no name", fix="give it a line of its own, as in z = ~Normal(0, 1)")
        trace.unused.pop(id(self), None)
        vars(self).update(vars(new_unknown(self.name, _with_replaced_prior(self.name, self.distribution))))
        return getattr(self, name)


def draw(distribution: Distribution) -> Traced:
    trace, frame = current(), users_frame()
    if found := receiver(frame):
        return _named_draw(distribution, *found)
    trace.unused.pop(id(distribution), None)
    frame, names = assigned_next(frame)
    if len(names) > 1 and not distribution.name:
        raise trace.error("each ~ needs a line of its own, which gives it its name")
    if names and _is_data(frame, names[0]):
        fix = f"write {names[0]} = ~{distribution.spelling}(...) with nothing around it, or use another name"
        raise trace.error(f"{names[0]} holds data, and this neither observes it nor leaves it alone", fix=fix)
    return Draw(distribution, distribution.name or (f"{names[0]}_raw" if names else None))


def _is_numbers(value: Any) -> bool:
    return isinstance(value, Traced | int | float | list | tuple) or hasattr(value, "__array__")


def _is_data(frame: FrameType, name: str) -> bool:
    return name in parameters(frame) and _is_numbers(frame.f_locals.get(name))


def _looks_like_data(value: Any) -> bool:
    """A first value for a recurrence, which its distribution reads, does not."""
    if not isinstance(value, Traced):
        return _is_numbers(value) and np.ndim(value) > 0
    origin = value.origin
    return not origin.random and (
        bool(origin.data and not origin.loops) or (value.known is not None and not value.reads)
    )


def _named_draw(distribution: Distribution, frame: FrameType, name: str) -> Traced:
    trace, held = current(), frame.f_locals.get(name)
    if isinstance(held, Traced) and held.scope not in trace.scopes:
        held = None
    # A plain number that a helper is given might as well be where a recurrence starts.
    if _is_data(frame, name) and not isinstance(held, int | float | None):
        held = traced(held)
        trace.unroll(held.origin.loops if held.site and held.known is None else [], f"it observes {name}")
        if not held.origin.random or held.given is not None:
            return _observe(name, held, distribution)
    if _looks_like_data(held) or (_is_data(frame, name) and held is not None):
        fix = f"to observe it, write observe({name}, {distribution.spelling}(...)); for an unknown, use a new name"
        raise trace.error(f"{name} has a value already, and is not plain data of the function", fix=fix)
    shadowed = frame.f_globals.get(name) if held is None else held
    if _is_numbers(shadowed) and not isinstance(shadowed, Traced) and name not in parameters(frame):
        trace.shadowing.append(name)
    name = distribution.name or name
    return new_unknown(name, _with_replaced_prior(name, distribution))


def _with_replaced_prior(name: str, distribution: Distribution) -> Distribution:
    trace = current()
    if name not in trace.priors:
        return distribution
    trace.unused.pop(id(distribution), None)
    replacement = trace.priors[name](users_frame().f_locals)
    replacement.size = replacement.size or distribution.batch
    replacement.constraint = replacement.constraint or distribution.constraint
    return replacement


def observe(value: Any, distribution: Distribution) -> Traced:
    """State that `value` has this distribution. No Jacobian is added for a transformed value.

    The result is `value`, with an unknown in place of each missing element.
    """
    if not isinstance(distribution, Distribution):
        raise current().error("observe takes a value and then a distribution, with no ~")
    return _observe(None, traced(value), distribution)


def _observe(name: str | None, value: Traced, distribution: Distribution) -> Traced:
    if value.given is None and value.known is not None and np.isnan(value.known).any():
        trace = current()
        if value.origin.undefined:
            cause = "as the logarithm of a negative number is, or the mean of data with gaps"
            fix = "use np.nanmean and its like, and put np.nan in place of impossible values before transforming them"
            raise trace.error("what is observed here is not a number, though it is not missing", cause, fix)
        trace.unroll([loop.site for loop in trace.loops if loop.site], "it observes missing values")
        value = completed(name or min(value.origin.data, default="missing"), value, distribution.element)
    if value.given is None:
        state(value, distribution)
    else:
        observe_part(select(value, ...), distribution)
    return value


def factor(log_density: Any, jacobian: bool = False) -> None:
    """Add the sum of these terms to the log density. With `jacobian`, they correct for a change of variables."""
    trace = current()
    trace.emit(Term(traced(log_density).node, jacobian, span=trace.span()))


def store(array: Traced, key: Any, value: Any) -> None:
    """`array[key] = value`"""
    if _is_open_mask(key, array) and not isinstance(value, Draw) and not traced(value).shape:
        return store(array, ..., where(key, value, array))
    trace, selection = current(), select(array, key)
    if selection.base is not array:
        raise trace.error("an assignment takes no new axes")
    if isinstance(value, Draw) and "_node" not in vars(value):
        if not selection.direct:
            raise trace.error("a ~ takes integers, slices and at most one array of indices")
        trace.unused.pop(id(value))
        return _store_draw(selection, value.distribution)
    if array.site is None or array.given is not None:
        fix = "assign to a .copy() of it, or with all indices at once, as in a[i, j] = ..."
        raise trace.error("this array is data, an unknown or a part of another array, so it cannot be changed", fix=fix)
    value = traced(value)
    if common_shape([value, Traced(array.node, selection.shape, Origin())]) != selection.shape:
        raise trace.error(f"a value of shape {value.shape} does not fit a place of shape {selection.shape}")
    if (array.element, value.element) == ("int", "real"):
        _widen(array)
    if array.known is not None and array.scope is not trace.scopes[-1]:
        trace.lessons.filled_in_loops.add(array.site)
        raise Again
    if selection.direct:
        trace.emit(Assign(selection.node(), broadcast(value, selection.shape).node, span=trace.span()))
    else:
        _scatter(selection, value)
    _note_assignment(selection, value)
    return None


def _is_open_mask(key: Any, array: Traced) -> bool:
    return isinstance(key, Traced) and key.boolean and key.known is None and key.shape == array.shape


def _scatter(selection: Selection, value: Traced) -> None:
    """Several arrays of indices act together, which in a program takes a loop."""
    trace, array = current(), selection.base
    positions = selection.of(np.arange(array.size).reshape(array.shape))
    if positions is None:
        raise trace.error("with several arrays of indices, the data must settle which elements are assigned to")
    indices = [traced(index) for index in np.unravel_index(positions.ravel(), array.shape)]
    values = broadcast(value, selection.shape).flatten()
    with rolled(0, positions.size) as at:
        place = select(array, tuple(index[at] for index in indices))
        trace.emit(Assign(place.node(), values[at].node, span=trace.span()))


def _widen(array: Traced) -> None:
    trace = current()
    if array.origin.data <= trace.lessons.reals:
        raise trace.error("this array holds whole numbers, and the value is real", fix="make it with dtype=float")
    trace.lessons.reals |= array.origin.data
    raise Again


def _note_assignment(selection: Selection, value: Traced) -> None:
    array = selection.base
    positions = selection.of(np.arange(array.size).reshape(array.shape)) if array.blank or array.fixed else None
    if array.fixed and value.fixed and positions is not None and not selection.origin.loops:
        array.known = np.array(array.known, array.dtype)
        array.known.flat[positions] = np.broadcast_to(value.known, positions.shape)
    else:
        array.known = None
    count_writes(selection, positions)
    origin = value.origin | selection.origin
    array.origin |= Origin(origin.data, origin.random)
    array.codes_of = None


def _store_draw(selection: Selection, distribution: Distribution) -> None:
    trace, array, frame = current(), selection.base, users_frame()
    name = next((name for name, value in frame.f_locals.items() if value is array), None)
    if array.given is not None:
        observe_part(selection, distribution)
    elif array.blank:
        if not (name := distribution.name or name):
            raise trace.error("this array of unknowns has no name", fix="keep it in a variable of its own")
        if name in trace.priors:
            raise trace.error(f"{name} gets its prior piece by piece, so it cannot be replaced")
        fill(name, selection, distribution)
    elif name in parameters(frame) and not array.origin.random:
        known = selection.of(array.known) if array.fixed else None
        if known is not None and np.isnan(known).any():
            _impute(array, distribution)
        state(Traced(selection.node(), selection.shape, array.origin), distribution)
    else:
        fix = "make an array of unknowns with np.empty, and give its fixed elements one by one; for data, use observe"
        raise trace.error(
            "~ fills an array from np.empty, or observes the function's data, and this is neither", fix=fix
        )


def _impute(array: Traced, distribution: Distribution) -> None:
    """The gaps must be unknowns from the function's first line, since earlier lines may have read them."""
    trace = current()
    if array.site is not None or len(array.origin.data) != 1 or array._node.type != Type("real", array.ndim):
        raise trace.error("transformed data with missing values can be observed only as a whole")
    trace.lessons.imputed[min(array.origin.data)] = distribution.element
    raise Again
