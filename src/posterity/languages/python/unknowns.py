"""The variables that hold unknowns: whole ones, arrays filled piece by piece, and the gaps in data."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.ir.nodes import Constraint, Draw, Expression, Factor, If, Literal, Name, Type, Unknown
from posterity.languages.python.broadcasting import element_at, tabulated
from posterity.languages.python.distributions import Distribution
from posterity.languages.python.indexing import Selection, note_codes, select
from posterity.languages.python.loops import rolled
from posterity.languages.python.trace import Again, Holder, Prior, current
from posterity.languages.python.values import Origin, Traced, traced
from posterity.maths.distributions.family import Given

RANDOM = Origin(random=True)


def state(value: Traced, distribution: Distribution) -> None:
    """`value ~ distribution`, for a value that exists already."""
    trace = current()
    if distribution.row is None or distribution.constraint:
        raise trace.error(f"{'a constraint' if distribution.row else 'Flat'} is for unknowns, not for observations")
    counted = value.element == "int" and not value.origin.random
    if counted and distribution.element == "real" and not value.origin.data <= trace.lessons.reals:
        trace.lessons.reals |= value.origin.data  # Measurements that happen to be whole numbers.
        raise Again
    fitted = distribution.fitted(value.shape)
    if distribution.spelling in ("Categorical", "CategoricalLogit"):
        note_codes(value, distribution.arguments[0], distribution.arguments[0].ndim - 1)
    bound = distribution.row.support.upper
    if (
        distribution.element == "int"
        and isinstance(bound, Given)
        and distribution.arguments[bound.position].origin.random
    ):
        counts = [value.known] if value.known is not None else [trace.data[name] for name in value.origin.data]
        trace.largest_count = int(max([trace.largest_count, *(np.nanmax(count, initial=0) for count in counts)]))
    trace.emit(Factor(value.node, fitted.law(), span=trace.span()))


def _hold(array: Traced, name: str) -> Holder:
    trace, variable = current(), _variable(array)
    if variable not in trace.holders:
        taken = {holder.name for holder in trace.holders.values()}
        numbered = (name if number == 1 else f"{name}_{number}" for number in range(1, len(taken) + 2))
        trace.holders[variable] = Holder(next(name for name in numbered if name not in taken), array)
        array.origin |= RANDOM
    return trace.holders[variable]


def _variable(array: Traced) -> str:
    assert isinstance(array._node, Name)
    return array._node.name


def _require_fixed_loops() -> None:
    trace = current()
    if len(trace.loops) != len(trace.scopes) - 1:
        raise trace.error("an unknown cannot be made inside a function that is handed to a solver")
    ragged = [at for at, loop in enumerate(trace.loops) if loop.rounds is None]
    if ragged:
        trace.unroll(
            [loop.site for loop in trace.loops[: ragged[0] + 1] if loop.site], "it makes a ragged set of unknowns"
        )


def new_unknown(name: str, distribution: Distribution) -> Traced:
    """In a loop, the variable has an element for each round, and the result is this round's."""
    trace = current()
    _require_fixed_loops()
    shape = (*(loop.rounds or 0 for loop in trace.loops), *distribution.shape)
    variable = trace.declare(name, Type(distribution.element, len(shape)), shape, None, top=True)
    whole = Traced(variable, shape, RANDOM)
    whole.scope = trace.scopes[0]
    _hold(whole, name)
    for axis, names in enumerate(distribution.size_data, len(trace.loops)):
        counted = (name for name in names if trace.data[name].max(initial=-1) + 1 == shape[axis])
        trace.sized |= {(name, (variable.name, axis)) for name in counted}
    place = select(whole, tuple(loop.counter for loop in trace.loops))
    _latent(place, distribution)
    return whole[place.picks[: len(trace.loops)]] if trace.loops else whole


def _latent(place: Selection, distribution: Distribution) -> None:
    fitted = distribution.fitted(place.shape)
    trace, constraint = current(), fitted.confinement()
    trace.emit(Unknown(place.node(), constraint, span=trace.span()))
    ends = constraint.arguments if constraint and fitted.element == "int" else ()
    if ends and isinstance(ends[0], Literal) and (ends[1] is None or isinstance(ends[1], Literal)):
        trace.holders[_variable(place.base)].counts = (ends[0].value, ends[1].value if ends[1] else np.inf)
    _prior(place, fitted)


def _prior(place: Selection, fitted: Distribution) -> None:
    trace, variable = current(), _variable(place.base)
    if fitted.row is None or fitted.row.draw is None or fitted.constraint:
        trace.holders[variable].drawable = False
    if fitted.row is not None:
        trace.emit(factor := Factor(place.node(), fitted.law(), span=trace.span()))
        batch = fitted.batch

        def member(indices: list[Expression]) -> Expression:
            law = fitted.law(lambda operand, rank: element_at(operand, indices, rank))
            return Draw(law, Type(fitted.element, fitted.rank), span=trace.span())

        trace.priors_stated[id(factor)] = Prior(variable, tabulated(batch, member))


def _positions(place: Selection) -> NDArray:
    """Where the place lies in its flattened array, in every round."""
    trace, array = current(), place.base
    _require_fixed_loops()
    positions = place.of(np.arange(array.size).reshape(array.shape))
    if positions is None:
        trace.unroll([] if place.origin.random else place.origin.loops, "the elements that it draws are not plain")
        raise trace.error("the data must settle which element a ~ stands for")
    return positions


def fill(name: str, place: Selection, distribution: Distribution) -> None:
    trace, array = current(), place.base
    if array.scope is not trace.scopes[0]:
        trace.unroll([array.scope.site] if array.scope.site else [], "it makes an array of unknowns")
    if array.element != distribution.element:
        if array.site is None or array.element == "int" or _variable(array) in trace.holders:
            raise trace.error(f"{name} cannot hold both whole and real numbers")
        trace.lessons.integers.add(array.site)
        raise Again
    _hold(array, name)
    count_writes(place, _positions(place))
    _latent(place, distribution)


def count_writes(place: Selection, positions: NDArray | None) -> None:
    """An array of unknowns is declared, not computed step by step, so each element may be given only once."""
    array, loops = place.base, current().loops
    if array.written is None or positions is None or any(loop.rounds is None for loop in loops):
        array.written = None
        return
    every_round = np.broadcast_to(positions, (*(loop.rounds or 0 for loop in reversed(loops)), *place.shape))
    array.written = array.written + np.bincount(every_round.ravel(), minlength=array.size).reshape(array.shape)


def completed(name: str, given: Traced, element: Any) -> Traced:
    """A copy of data whose gaps are to be unknowns."""
    trace, gaps = current(), np.isnan(given.known)
    start = traced(np.where(gaps, 0, given.known).astype(int), given.origin) if element == "int" else given
    array = Traced(trace.declare(name, Type(element, given.ndim), given.shape, start.node), given.shape, given.origin)
    array.given, array.written = given, np.zeros(given.shape, np.int64)
    _hold(array, name)
    return array


def observe_part(place: Selection, distribution: Distribution) -> None:
    """Of data with gaps, the elements that are there are observed, and the others are unknowns."""
    trace, array = current(), place.base
    assert array.given is not None
    positions, fitted = _positions(place), distribution.fitted(place.shape)
    missing = np.asarray(np.isnan(np.take(array.given.known, positions)))
    count_writes(place, positions)
    if not missing.any():
        state(Traced(place.node(array.given), place.shape, array.given.origin), fitted)
    elif missing.all():
        _latent(place, fitted)
    elif not trace.loops:
        _observe_by_tables(place, fitted, positions, missing)
    else:
        _observe_in_loop(place, fitted, positions[missing])


def _each_of(array: Traced, positions: NDArray, counter: Traced, axes: int | None = None) -> Selection:
    indices = np.unravel_index(positions, array.shape)[:axes]
    return select(array, tuple(traced(index)[counter] for index in indices))


def _observe_by_tables(place: Selection, fitted: Distribution, positions: NDArray, missing: NDArray) -> None:
    trace, array, batch = current(), place.base, fitted.batch
    assert array.given is not None
    if fitted.rank and place.shape[len(batch) :] != array.shape[array.ndim - fitted.rank :]:
        raise trace.error("with missing values, a distribution of several dimensions must take whole rows")
    gaps: Any = missing.reshape(int(np.prod(batch)), -1)
    firsts = positions.reshape(gaps.shape)[:, 0]
    whole, partly = ~gaps.any(axis=1), gaps.any(axis=1) & ~gaps.all(axis=1)
    if partly.any():
        if fitted.confinement() or fitted.element == "int":
            raise trace.error(f"a value of {fitted.spelling} must be wholly given or wholly missing")
        trace.holders[_variable(array)].drawable = False
        _declare_gaps(array, positions.reshape(gaps.shape)[gaps & partly[:, None]], None)
    for members, kind in ((whole, "given"), (gaps.all(axis=1), "missing"), (partly, "partly")):
        if not members.any():
            continue
        with rolled(0, int(members.sum())) as counter:
            indices = np.unravel_index(np.flatnonzero(members), batch) if batch else ()
            member = fitted.at(tuple(traced(index)[counter] for index in indices))
            part = _each_of(array, firsts[members], counter, array.ndim - fitted.rank)
            if kind == "given":
                state(Traced(part.node(array.given), part.shape, array.given.origin), member)
            else:
                (_latent if kind == "missing" else _prior)(part, member)


def _declare_gaps(array: Traced, positions: NDArray, constraint: Constraint | None) -> None:
    trace = current()
    open_scopes, trace.scopes = trace.scopes, trace.scopes[:1]
    with rolled(0, len(positions)) as counter:
        trace.emit(Unknown(_each_of(array, positions, counter).node(), constraint, span=trace.span()))
    trace.scopes = open_scopes


def _observe_in_loop(place: Selection, fitted: Distribution, gaps: NDArray) -> None:
    trace, given, constraint = current(), place.base.given, fitted.confinement()
    assert given is not None
    ends = constraint.arguments if constraint else ()
    plain = tuple(end if isinstance(end, Literal) else None for end in ends)
    if place.shape or (plain != ends and fitted.element == "real"):
        trace.unroll([loop.site for loop in trace.loops if loop.site], "it observes values with gaps")
    _declare_gaps(place.base, gaps, constraint and replace(constraint, arguments=plain))
    value = Traced(place.node(given), (), given.origin)
    is_gap: Any = np.isnan(value)
    with trace.nested() as then:
        _prior(place, fitted)
    with trace.nested() as otherwise:
        state(value, fitted)
    trace.emit(If(is_gap.node, tuple(then), tuple(otherwise), span=trace.span()))
