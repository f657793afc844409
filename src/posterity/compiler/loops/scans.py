"""All the states of a recurrence from the coefficients of its steps, with as little serial work as can be."""

import math
from collections.abc import Callable, Sequence

from posterity.ir.kernel.arrays import Array, Stored, empty
from posterity.ir.kernel.calls import adjoint, differentiated_by, has_adjoint
from posterity.ir.kernel.code import Scalar, Value
from posterity.ir.kernel.staging import Cell, frozen, loop, loop_between, minimum, select, sqrt, to_int, total, when
from posterity.maths.elementary import log
from posterity.maths.special.sums import largest, share_of, shift_for

STEPS_AT_ONCE = 4
# The logarithm of the most that a chain's sums may grow. A share that underflows beside them is still negligible.
MOST_GROWTH = 600


def _run(count: int, slopes: Array, terms: Array, place: Callable[[Scalar], Stored]) -> None:
    """The steps of a block are composed first, so that one block waits for the last by just one multiplication."""
    state, blocks = Cell(terms[0]), count // STEPS_AT_ONCE
    place(0).assign(state.value)
    for size, turns in ((STEPS_AT_ONCE, loop(blocks)), (1, loop_between(blocks * STEPS_AT_ONCE, count))):
        for turn in turns:
            start, slope, term = state.value, 1.0, None
            for step in (turn * size + later for later in range(size)):
                slope = slopes[step] * slope
                term = terms[step + 1] if term is None else slopes[step] * term + terms[step + 1]
                state.set(slope * start + term)
                place(step + 1).assign(state.value)


def linear_scan(slopes: Stored, terms: Stored) -> Stored:
    """x, where `x[0] = terms[0]` and `x[t + 1] = slopes[t] * x[t] + terms[t + 1]`."""
    count, states = slopes.shape[0].constant, empty(terms.shape)

    def reverse() -> None:
        gains = adjoint(states)
        backwards = Array(slopes.shape, lambda t: slopes[count - 1 - t]), Array(terms.shape, lambda t: gains[count - t])
        _run(count, *backwards, lambda t: gains.part(count - t))
        with when(has_adjoint(terms)):
            adjoint(terms).add(slice(None), gains)
        with when(has_adjoint(slopes)):
            adjoint(slopes).add(slice(None), Array(slopes.shape, lambda t: gains[t + 1] * states[t]))

    with differentiated_by(reverse):
        _run(count, slopes, terms, states.part)
    return states


def root_scan(slopes: Stored, terms: Stored, first: Value) -> Stored:
    """The same for the squares of the states. After a negative square, all are NaN."""
    squares, states = linear_scan(slopes, terms), empty(terms.shape)
    failure = Cell(terms.shape[0])
    with when(total(terms.shape[0], lambda t: to_int(squares[t] < 0), 0) > 0):
        for t in loop(terms.shape[0]):
            failure.set(select(squares[t] < 0, minimum(t, failure.value), failure.value))
    states[0], defined = first, failure.value
    for t in loop_between(1, terms.shape[0]):
        states[t] = sqrt(squares[t]) + select(t < defined, 0.0, math.nan)
    return states


def _log_stretch(moves: Sequence[tuple[int, int]], weights: Stored, states: Stored, longest: int) -> None:
    """A state is the log weight of the best path to it, plus the log of the sum of all paths over the best."""
    numbers, count = range(states.shape[0].constant), weights.shape[1]
    into = [[(move, source) for move, (source, target) in enumerate(moves) if target == k] for k in numbers]
    best, sums = empty((len(numbers), longest + 1)), empty((len(numbers), longest))
    shares = empty((len(moves), longest))

    def carry(starts: list[Value], step: Callable[..., Scalar], results: Stored) -> None:
        cells = [Cell(start) for start in starts]
        for t in loop(count):
            before = [cell.value for cell in cells]
            for k, cell in enumerate(cells):
                cell.set(step([(before[source], move) for move, source in into[k]], t))
                results[k, t] = cell.value

    firsts = [states[k, 0] for k in numbers]
    for k in numbers:
        best[k, 0] = frozen(firsts[k])
    carry(list(map(frozen, firsts)), lambda ways, t: largest([x + weights[move, t] for x, move in ways]), best[:, 1:])
    for t in loop(count):
        for move, (source, target) in enumerate(moves):
            shares[move, t] = share_of(best[source, t] + weights[move, t], shift_for(best[target, t + 1]))
    ones = [share_of(first, shift_for(frozen(first))) for first in firsts]
    carry(ones, lambda ways, t: sum(x * shares[move, t] for x, move in ways), sums)
    for t in loop(count):
        for k in numbers:
            states[k, t + 1] = shift_for(best[k, t + 1]) + log(sums[k, t])


def log_scan(moves: Sequence[tuple[int, int]], weights: Stored, firsts: Sequence[Value]) -> Stored:
    """The forward algorithm: `x[k, t + 1]` is the log of the sum of `exp(x[j, t] + weights[move, t])` over the moves
    (j, k). No `exp` or `log` waits for another."""
    count = weights.shape[1].constant
    states = empty((len(firsts), count + 1))
    for k, first in enumerate(firsts):
        states[k, 0] = first
    most_ways = max(sum(target == k for _, target in moves) for k in range(len(firsts)))
    stretches = max(math.ceil(count * math.log(most_ways) / MOST_GROWTH), 1)
    longest = math.ceil(count / stretches)
    for stretch in loop(stretches):
        start = stretch * longest
        steps = slice(start, start + minimum(count - start, longest))
        _log_stretch(moves, weights[:, steps], states[:, start:], longest)
    return states
