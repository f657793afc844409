"""A `for` over a range or an array as one loop of the program. A loop that cannot be one is written out instead."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from types import FrameType
from typing import Any

import numpy as np

from posterity.ir.nodes import INT, Assign, Expression, For, Literal, Name, Type
from posterity.languages.python.aliases import Aliases
from posterity.languages.python.broadcasting import broadcast
from posterity.languages.python.frames import Site, loop_ahead, running, set_locals, site_of, users_frame
from posterity.languages.python.hidden_state import HiddenState
from posterity.languages.python.operations import as_int
from posterity.languages.python.trace import Again, Scope, current, tracing
from posterity.languages.python.values import Origin, Traced, origin_of, record, traced


@contextmanager
def rolled(low: Any, high: Any, site: Site | None = None, stem: str = "k") -> Iterator[Traced]:
    """Record what happens inside once, as a loop whose counter runs from `low` up to, but not including, `high`."""
    trace, ends = current(), [end if end.element == "int" else as_int(end) for end in map(traced, (low, high))]
    site, span, outer = site or trace.site(), trace.span(), trace.loops
    origin, known = Origin(loops=frozenset([site])), None
    first: Expression
    last: Expression
    if all(end.fixed for end in ends):
        first, last = Literal(int(ends[0])), Literal(int(ends[1]) - 1)
        if all(loop.rounds is not None for loop in outer):
            known = np.arange(int(ends[0]), int(ends[1])).reshape((-1,) + (1,) * len(outer))
    else:
        first, last, origin = ends[0].node, (ends[1] - 1).node, origin | origin_of(ends)
    scope = Scope(site=site, rounds=None if known is None else known.size)
    trace.scopes.append(scope)
    name = trace.fresh(stem)
    counter = Traced(Name(name, INT), (), origin, known)
    scope.counter = counter if known is None or not int(ends[0]) else counter - int(ends[0])
    yield counter
    if trace.scopes[-1] is not scope:
        trace.unroll([inner.site for inner in trace.loops[len(outer) + 1 :] if inner.site], "it is left early")
    trace.scopes.pop()
    trace.emit(For(name, first, last, tuple(scope.body), span=span))


@dataclass(frozen=True)
class Rows:
    """What a loop goes over: `length` items, each a function of its index."""

    length: int
    item: Callable[[Any], Any]

    def __iter__(self) -> Iterator[Any]:
        by_for = running(users_frame()) == "GET_ITER"  # Not by `sorted` or `list`, which need every item.
        rounds = _as_one_loop(0, self.length, self.item) if self.length and by_for else None
        return rounds or map(self.item, range(self.length))


def _rows(value: Any) -> Rows | None:
    if isinstance(value, Traced):
        return Rows(len(value), value.__getitem__)
    return value if isinstance(value, Rows) else None


def _range(*ends: Any) -> Iterable:
    if len(ends) in (1, 2) and any(isinstance(end, Traced) and not end.fixed for end in ends):
        return _as_one_loop(ends[0] if len(ends) == 2 else 0, ends[-1]) or range(*ends)
    if not (plain := range(*ends)):
        return plain
    if plain.step == 1:
        return _as_one_loop(plain.start, plain.stop) or plain
    return _as_one_loop(0, len(plain), lambda at: plain.start + plain.step * at) or plain


def _zip(*values: Any, strict: bool = False) -> Iterable:
    columns = list(filter(None, map(_rows, values)))
    if len(columns) < len(values) or len({column.length for column in columns}) != 1:
        return zip(*values, strict=strict)
    return Rows(columns[0].length, lambda at: tuple(column.item(at) for column in columns))


def _enumerate(values: Any, start: int = 0) -> Iterable:
    if (rows := _rows(values)) is None:
        return enumerate(values, start)
    return Rows(rows.length, lambda at: (at + start if start else at, rows.item(at)))


# These stand for Python's own in a model's function.
BUILT_INS = {"range": _range, "zip": _zip, "enumerate": _enumerate}


def _as_one_loop(low: Any, high: Any, item: Callable = lambda counter: counter) -> Iterator[Any] | None:
    """Its single round, unless what is running is no plain `for`, or an earlier run found that it cannot be one."""
    frame = users_frame()
    names = loop_ahead(frame) if tracing() else None
    if names is None or (site := site_of(frame)) in current().lessons.unrolled:
        return None
    return map(item, _round(frame, site, *names, low, high))


def _round(
    frame: FrameType, site: Site, mentioned: set[str], assigned: set[str], low: Any, high: Any
) -> Iterator[Traced]:
    trace = current()
    starts = {name: value for name, value in frame.f_locals.items() if name in assigned and _is_alive(value)}
    cells = {name: _cell(site, name, starts[name]) for name in sorted(starts)}
    hidden = HiddenState(frame, mentioned, assigned)
    aliases = Aliases(site, starts)
    with rolled(low, high, site, "i") as counter:
        entries = {name: _entry(cell, site) for name, cell in cells.items()}
        set_locals(frame, entries)
        yield counter
        if trace.scopes[-1].site == site:
            if hidden.may_have_changed:
                trace.unroll([site], "it changes a list or another of Python's objects, or draws from a generator")
            finals = {name: frame.f_locals.get(name) for name in cells}
            aliases.settle(entries, finals, cells)
            cells = {name: cell for name, cell in cells.items() if _carry(site, name, cell, entries[name], finals)}
    set_locals(frame, cells)


def _is_alive(value: Any) -> bool:
    return not isinstance(value, Traced) or value.scope in current().scopes


def _cell(site: Site, name: str, value: Any) -> Traced:
    """The variable in which a name that the loop assigns to goes from one round to the next."""
    trace = current()
    numeric = isinstance(value, int | float | np.generic | np.ndarray) and np.asarray(value).dtype.kind in "iubf"
    if not (numeric or isinstance(value, Traced)) or (isinstance(value, Traced) and value.blank):
        trace.unroll([site], f"it assigns to {name}, which does not hold numbers")
    start = traced(value)
    element, shape = trace.lessons.carried.get((site, name), (start.element, start.shape))
    cell = record(broadcast(start, shape).node, Type(element, len(shape)), shape, start.origin)  # type: ignore[arg-type]
    cell.boolean = start.boolean
    return cell


def _entry(cell: Traced, site: Site) -> Traced:
    entry = record(cell.node, cell.node.type, cell.shape, cell.origin | Origin(loops=frozenset([site])))
    entry.boolean = cell.boolean
    return entry


def _carry(site: Site, name: str, cell: Traced, entry: Traced, finals: dict[str, Any]) -> bool:
    """Whether the name has a value after the loop. One that the loop only reused, for another shape, has none."""
    trace, final = current(), finals.get(name)
    if not isinstance(final, Traced | int | float | np.generic | np.ndarray):
        trace.unroll([site], f"it assigns to {name}, which does not hold numbers")
    final = traced(final)
    if final.shape != cell.shape and not entry.reads:
        return False
    if final.shape != cell.shape and cell.shape:
        trace.unroll([site], f"{name} changes its shape")
    if final.shape != cell.shape or (final.element, cell.element) == ("real", "int"):
        trace.lessons.carried[site, name] = ("int" if final.element == cell.element == "int" else "real", final.shape)
        raise Again
    trace.emit(Assign(cell.node, final.node, span=trace.span()))  # type: ignore[arg-type]
    cell.origin |= replace(final.origin, loops=frozenset([site]))
    cell.boolean = final.boolean
    return True
