"""The loops around a statement: the source's own, literal ranges, or one loop over tables of counters."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from posterity.errors import Span
from posterity.ir import nodes as ir
from posterity.languages.bugs.arrays import Array, Rounds
from posterity.languages.bugs.building import as_int, call, index
from posterity.languages.bugs.lowering import Lowering, Scope
from posterity.languages.bugs.schedule import SharedLoop, Step, Tangle, Task
from posterity.languages.bugs.syntax import Call, Loop, Number, Variable, range_ends, walk

Maker = Callable[[Scope], ir.Body]
ROW = ":row"


class Nests:
    def __init__(self, lowering: Lowering):
        self.lowering = lowering

    def around(self, rounds: Rounds, make: Maker, even: bool = False, scope: Scope | None = None) -> ir.Body:
        """A statement in the loops that `scope` has not yet opened. `even` loops have lengths that never vary."""
        scope, loops = scope or {}, rounds.nodes.relation.loops
        if len(scope) == len(loops):
            return make(scope)
        if not scope and not rounds.box and (even or not rounds.as_written):
            return self._over_tables(rounds.batch.counters, make, rounds.nodes.relation.span)
        return self._loop(rounds, scope, False, lambda inner: self.around(rounds, make, even, inner))

    def steps(self, steps: list[Step], make: Callable[[Task, Scope], ir.Body], scope: Scope) -> ir.Body:
        return tuple(statement for step in steps for statement in self._step(step, make, scope))

    def _step(self, step: Step, make: Callable[[Task, Scope], ir.Body], scope: Scope) -> ir.Body:
        if not _acts(step):
            return ()
        match step:
            case Task():
                return self.around(step.rounds, lambda inner: make(step, inner), step.action == "unknown", scope)
            case SharedLoop():
                return self._loop(step.model, scope, step.downwards, lambda inner: self.steps(step.steps, make, inner))
        return self._tangle(step, make)

    def _loop(self, rounds: Rounds, scope: Scope, downwards: bool, make: Maker) -> ir.Body:
        depth = len(scope)
        loop = rounds.nodes.relation.loops[depth]
        low: ir.Expression
        high: ir.Expression
        if rounds.as_written and (not rounds.box or _has_plain_ends(loop, self.lowering.graph.arrays)):
            low, high = (as_int(self.lowering.expression(end, scope)) for end in range_ends(loop.values) or ())
        else:
            assert rounds.box
            low, high = (ir.Literal(end, span=loop.values.span) for end in rounds.box[depth])
            if low == high:
                return make({**scope, loop: low})
        shadows = any(outer.counter == loop.counter for outer in scope)
        counter = ir.Name(f"{loop.counter}:" + f":{depth}" * shadows, ir.INT, span=loop.span)
        value = call("subtract", call("add", low, high), counter) if downwards else counter
        return (ir.For(counter.name, low, high, make({**scope, loop: value}), span=loop.span),)

    def _over_tables(self, counters: dict[Loop, NDArray], make: Maker, span: Span) -> ir.Body:
        count = len(next(iter(counters.values())))
        body = make({loop: self._lookup(values, span) for loop, values in counters.items()})
        return (ir.For(ROW, ir.Literal(1, span=span), ir.Literal(count, span=span), body, span=span),)

    def _lookup(self, values: NDArray, span: Span) -> ir.Expression:
        if np.all(values == values[0]):
            return ir.Literal(int(values[0]), span=span)
        return index(self.lowering.inputs.table(values, span), ir.Name(ROW, ir.INT, span=span))

    def _tangle(self, tangle: Tangle, make: Callable[[Task, Scope], ir.Body]) -> ir.Body:
        span = tangle.tasks[0].rounds.nodes.relation.span
        # The tasks share one table for each depth of loop.
        columns = np.zeros((max(len(task.rounds.batch.counters) for task in tangle.tasks), len(tangle.rows)), np.int64)
        for position, task in enumerate(tangle.tasks):
            own = tangle.which == position
            for depth, values in enumerate(task.rounds.nodes.batch.counters.values()):
                columns[depth, own] = values[tangle.rows[own]]
        counters, which = [self._lookup(column, span) for column in columns], self._lookup(tangle.which, span)
        body: list[ir.Statement] = []
        for position, task in enumerate(tangle.tasks):
            statements = make(task, dict(zip(task.rounds.batch.counters, counters, strict=False)))
            body += [ir.If(call("equal", which, position), statements, span=span)] if tangle.tasks[1:] else statements
        return (ir.For(ROW, ir.Literal(1, span=span), ir.Literal(len(tangle.rows), span=span), tuple(body), span=span),)


def _acts(step: Step) -> bool:
    match step:
        case Task():
            return step.action is not None
        case SharedLoop():
            return any(map(_acts, step.steps))
    return bool(step.tasks)


def _has_plain_ends(loop: Loop, arrays: Mapping[str, Array]) -> bool:
    """Whether the ends are arithmetic on single numbers of the data."""
    return all(
        isinstance(node, Number)
        or (isinstance(node, Variable) and not arrays[node.name].shape)
        or (isinstance(node, Call) and node.name in (":", "+", "-", "*"))
        for node in walk(loop.values)
    )
