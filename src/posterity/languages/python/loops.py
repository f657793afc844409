"""`for i in range(n)` as one loop of the program, however long. A loop that cannot be one is written out instead."""

import builtins
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np

from posterity.ir.nodes import INT, Assign, Expression, For, Literal, Name, Type
from posterity.languages.python.frames import Site, loop_ahead, set_locals, site_of, users_frame
from posterity.languages.python.operations import as_int
from posterity.languages.python.trace import Again, Scope, current, tracing
from posterity.languages.python.values import Origin, Traced, broadcast, origin_of, record, traced

# Larger arrays and lists are not searched for changes that a round of a loop made behind our back.
WATCHED_SIZE = 10_000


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


def range(*ends: Any) -> Iterable:
    """Stands for Python's own in a model's function."""
    frame = users_frame()
    assigned = loop_ahead(frame) if tracing() else None
    if assigned is None or (site := site_of(frame)) in current().lessons.unrolled:
        return builtins.range(*ends)
    if len(ends) in (1, 2) and any(isinstance(end, Traced) and not end.fixed for end in ends):
        return _rounds(frame, site, assigned, ends[0] if len(ends) == 2 else 0, ends[-1], None)
    plain = builtins.range(*ends)
    if not plain:
        return plain
    if plain.step == 1:
        return _rounds(frame, site, assigned, plain.start, plain.stop, None)
    return _rounds(frame, site, assigned, 0, len(plain), plain)


def _rounds(frame: FrameType, site: Site, assigned: set[str], low: Any, high: Any, steps: Any) -> Iterator[Traced]:
    trace, names = current(), dict(frame.f_locals)
    cells = {name: _cell(site, name, names[name]) for name in sorted(assigned) if _is_alive(names.get(name))}
    watched = [(value, value.copy()) for value in names.values() if _is_small_container(value)]
    with rolled(low, high, site, "i") as counter:
        entries = {name: _entry(cell, site) for name, cell in cells.items()}
        set_locals(frame, entries)
        yield counter if steps is None else steps.start + steps.step * counter
        if trace.scopes[-1].site == site:
            if not all(_is_unchanged(*pair) for pair in watched):
                trace.unroll([site], "it changes a list, a dictionary or a plain array")
            finals = dict(frame.f_locals)
            cells = {name: cell for name, cell in cells.items() if _carry(site, name, cell, entries[name], finals)}
    set_locals(frame, cells)


def _is_alive(value: Any) -> bool:
    if isinstance(value, Traced):
        return value.scope in current().scopes
    return value is not None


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
    if final.shape != cell.shape and not entry.read:
        return False
    if final.shape != cell.shape and cell.shape:
        trace.unroll([site], f"{name} changes its shape")
    if final.shape != cell.shape or (final.element, cell.element) == ("real", "int"):
        trace.lessons.carried[site, name] = ("int" if final.element == cell.element == "int" else "real", final.shape)
        raise Again
    trace.emit(Assign(cell.node, final.node, span=trace.span()))  # type: ignore[arg-type]
    cell.origin |= Origin(final.origin.data, final.origin.random, frozenset([site]))
    cell.boolean = final.boolean
    return True


def _is_small_container(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.size <= WATCHED_SIZE
    return isinstance(value, list | dict | set) and len(value) <= WATCHED_SIZE


def _is_unchanged(now: Any, before: Any) -> bool:
    if isinstance(now, np.ndarray):
        return now.tobytes() == before.tobytes()
    if isinstance(now, dict):
        now, before = list(now.values()), list(before.values())
    return list(map(id, now)) == list(map(id, before)) if isinstance(now, list) else len(now) == len(before)
