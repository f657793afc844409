"""Takes the serial step out of a loop over time, so that the rest of its work can run in vector lanes.

The turns of such a loop depend on each other through *states*: one that is linear in its last value, as in ARMA and
GARCH models, or the few of a hidden Markov chain. It becomes three parts: a loop that finds the coefficients of each
step, a scan that finds all the states from those, and the loop itself with its states given.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from posterity.compiler.loops.dependence import influences, varying
from posterity.compiler.loops.effects import ACCESSES, EffectsOf, linear_terms
from posterity.compiler.loops.rewriter import Rewriter
from posterity.compiler.loops.scans import linear_scan, log_scan, root_scan
from posterity.compiler.loops.summands import summands
from posterity.ir.kernel.arrays import Stored, empty
from posterity.ir.kernel.builder import Builder
from posterity.ir.kernel.code import REAL, Block, Value, apply, constant, written_by
from posterity.ir.kernel.staging import loop
from posterity.ir.reach import reachable
from posterity.maths.special.sums import SHORT_LOG_TOTALS

FEWEST_STEPS = 32

Summands = list[tuple[Value, float]]


@dataclass(frozen=True)
class State:
    """In each turn, `read` gets what `write` left in the turn before. `moves` says that its place does."""

    read: Value
    write: Value
    moves: bool

    @property
    def squared(self) -> bool:
        return self.write.code == "store" and self.write.args[2].code == "sqrt"

    @property
    def step(self) -> Value:
        """What may be linear in the state, or in its square."""
        return self.write.args[2].args[0] if self.squared else self.write.args[2]

    def is_last(self, value: Value) -> bool:
        if self.squared:
            return value.code == "multiply" and value.args[0] is value.args[1] is self.read
        return value is self.read


@dataclass(frozen=True)
class Recurrence:
    states: list[State]
    late: set[Value]  # All that must wait for an earlier turn.
    moves: list[tuple[int, int, Summands]]  # Of a chain: from which state to which, with what log weight.


def _follow(accesses: list[Value], body: Block) -> tuple[list[State], list[Value]]:
    """The states in one buffer, and the loads of what it held before the loop. Neither if its use is not simple."""
    places = {op: linear_terms(op.args[1]) for op in accesses}
    patterns = {frozenset((id(term), factor) for term, factor in terms.items()) for terms, _ in places.values()}
    terms = dict(places[accesses[0]][0])
    stride = terms.pop(body.counter, 0)
    writes = {places[op][1]: op for op in accesses if op.code != "load"}
    loads = [op for op in accesses if op.code == "load"]
    if len(patterns) > 1 or any(map(body.holds, terms)) or any(op.block is not body for op in accesses):
        return [], []
    if len(writes) + len(loads) < len(accesses) or (stride and max(writes) - min(writes) >= abs(stride)):
        return [], []

    order = {op: position for position, op in enumerate(accesses)}

    def comes_first(load: Value) -> bool:
        write = writes.get(places[load][1])
        return write is not None and order[load] < order[write]

    if not stride:
        simple = all(map(comes_first, loads)) and all(op.code == "store" for op in writes.values())
        return [State(op, writes[places[op][1]], False) for op in loads if simple], []
    reads = [op for op in loads if places[op][1] + stride in writes]
    return [State(op, writes[places[op][1] + stride], True) for op in reads], list(filter(comes_first, loads))


def _linear_ops(state: State, late: set[Value]) -> list[Value]:
    """The operations that are linear in the state."""
    linear: dict[Value, None] = {}
    for op in state.read.block.ops:
        waiting = [arg for arg in op.args if arg in late]
        scales = len(waiting) == 1 and (op.code == "multiply" or (op.code == "divide" and waiting[0] is op.args[0]))
        adds = waiting and op.code in ("add", "subtract", "negate")
        if state.is_last(op) or ((scales or adds) and all(arg in linear for arg in waiting)):
            linear[op] = None
    return list(linear)


def _ways(value: Value, late: set[Value]) -> Iterator[tuple[Value, Summands]]:
    """Late values, each with a log weight, of whose weighted exponentials this is the log of the sum."""
    terms = list(summands(value))
    waiting, weight = [term for term in terms if term[0] in late], [term for term in terms if term[0] not in late]
    if len(waiting) != 1 or waiting[0][1] != 1:
        yield value, []
    elif (inner := waiting[0][0]).code == "call" and inner.detail in SHORT_LOG_TOTALS.values():
        yield from ((source, rest + weight) for arg in inner.args for source, rest in _ways(arg, late))
    else:
        yield inner, weight


def _recurrence(op: Value, effects: EffectsOf) -> Recurrence | None:
    body, changed = op.blocks[0], effects[op].writes & effects[op].reads
    if not changed or effects[op].serial or any(inner.code == "repeat" for inner in body.walk()):
        return None
    accesses = defaultdict(list)
    for inner in body.walk():
        if inner.code in ACCESSES and inner.args[0] in changed:
            accesses[inner.args[0]].append(inner)
    states, waiting, edges = [], set(), influences(body)
    for buffer, uses in accesses.items():
        found, early = _follow(uses, body) if buffer.type == REAL else ([], [])
        states += found
        waiting |= {use for use in uses if use.code == "load"} - set(early)
    late = reachable(waiting, {cause: ops for cause, ops in edges.items() if cause not in effects[op].writes})
    if not states or any(inner.code == "check" and inner.detail for inner in late):
        return None
    if len(states) == 1 and states[0].step in set(_linear_ops(states[0], late)):
        return Recurrence(states, late, [])
    numbers = {state.read: number for number, state in enumerate(states)}
    ways = [
        (source, k, weight) for k, state in enumerate(states) for source, weight in _ways(state.write.args[2], late)
    ]
    stored = all(state.write.code == "store" for state in states)
    if stored and len(ways) > len(states) and all(source in numbers for source, _, _ in ways):
        return Recurrence(states, late, [(numbers[source], k, weight) for source, k, weight in ways])
    return None


def find_recurrences(root: Block) -> dict[Value, Recurrence]:
    """Only outermost loops: an inner one is better left in a lane of the loop around it."""
    effects = EffectsOf()
    loops = (op for op in root.ops if op.code == "for" and (op.args[0].constant or 0) >= FEWEST_STEPS)
    found = {op: recurrence for op in loops if (recurrence := _recurrence(op, effects))}
    varies = varying(root) if found else set()
    return {op: recurrence for op, recurrence in found.items() if recurrence.states[0].read in varies}


class _Early(Rewriter):
    """Copies the part of a turn that waits for no other, without its writes and rejections."""

    def __init__(self, outer: Rewriter, body: Block, late: set[Value]):
        super().__init__(outer.builder)
        self.new, self.body, self.late = outer.new, body, late

    def copy(self, op: Value) -> None:
        outward = any(not self.body.holds(buffer) for buffer in written_by(op))
        if op not in self.late and not outward and (op.code != "check" or op.detail):
            super().copy(op)


class Scanner(Rewriter):
    def __init__(self, recurrences: dict[Value, Recurrence]):
        super().__init__(Builder(differentiates=True))
        self.recurrences = recurrences

    def _early_turns(self, op: Value) -> Iterator[Value]:
        body = op.blocks[0]
        for turn in loop(op.args[0]):
            self.new[body.counter] = turn
            _Early(self, body, self.recurrences[op].late).copy_block(body)
            yield turn

    def _place(self, access: Value) -> Stored:
        """The element that it reaches in the first turn."""
        terms, offset = linear_terms(access.args[1])
        index = sum(self.value(term) * factor for term, factor in terms.items() if term is not access.block.counter)
        return Stored(self.new[access.args[0]], (), REAL, index + offset)

    def _line(self, state: State, late: set[Value]) -> tuple[Value, Value]:
        """The slope and the intercept of this turn's step."""
        zero = constant(0.0)
        lines: dict[Value, tuple[Value, ...]] = {}
        for op in _linear_ops(state, late):
            if state.is_last(op):
                lines[op] = constant(1.0), zero
            elif op.code in ("multiply", "divide"):
                line, factor = op.args if op.args[0] in late else op.args[::-1]
                lines[op] = tuple(x if x is zero else apply(op.code, x, self.value(factor)) for x in lines[line])
            else:
                pairs = [lines[arg] if arg in late else (zero, self.value(arg)) for arg in op.args]
                lines[op] = tuple(apply(op.code, *parts) for parts in zip(*pairs, strict=True))
        slope, intercept = lines[state.step]
        if state.write.code == "add_to":
            intercept = intercept + self.builder.load(*map(self.value, state.write.args[:2]))
        return slope, intercept

    def _linear_states(self, op: Value) -> list[Stored]:
        (state,), count = self.recurrences[op].states, op.args[0]
        slopes, terms = empty((count,)), empty((count + 1,))
        for turn in self._early_turns(op):
            slope, terms[turn + 1] = self._line(state, self.recurrences[op].late)
            slopes[turn] = slope
        if slope.block.depth == 0:  # The same in every turn.
            slopes = Stored(empty((1,)).buffer, (count,), REAL, 0, (0,))
            slopes[0] = slope
        first = self._place(state.read).at()
        terms[0] = first * first if state.squared else first
        return [root_scan(slopes, terms, first) if state.squared else linear_scan(slopes, terms)]

    def _chain_states(self, op: Value) -> list[Stored]:
        states, moves = self.recurrences[op].states, self.recurrences[op].moves
        weights = empty((len(moves), op.args[0]))
        for turn in self._early_turns(op):
            for move, (_, _, weight) in enumerate(moves):
                weights[move, turn] = sum((self.value(term) * factor for term, factor in weight), 0.0)
        found = log_scan([move[:2] for move in moves], weights, [self._place(state.read).at() for state in states])
        return [found[k] for k in range(len(states))]

    def copy(self, op: Value) -> None:
        if not (recurrence := self.recurrences.get(op)):
            super().copy(op)
            return
        states, body = recurrence.states, op.blocks[0]
        found = self._chain_states(op) if recurrence.moves else self._linear_states(op)
        reads = {state.read: path for state, path in zip(states, found, strict=True)}
        writes = {state.write: state for state in states}
        # Whatever else the turn makes of a new state takes it from the scan too.
        results = {state.write.args[2]: reads[state.read] for state in states if state.write.code == "store"}
        for turn in loop(op.args[0]):
            self.new[body.counter] = turn
            for inner in body.ops:
                if inner in reads or inner in results:
                    self.new[inner] = reads[inner][turn] if inner in reads else results[inner][turn + 1]
                elif inner not in writes:
                    super().copy(inner)
                elif writes[inner].moves:
                    buffer, index = map(self.value, inner.args[:2])
                    self.builder.write("store", buffer, index, reads[writes[inner].read][turn + 1])
        for state in states:
            if not state.moves:
                self._place(state.write).assign(reads[state.read][op.args[0]])
