"""The kernel that gives held unknowns random values within their constraints."""

import math

from posterity.compiler.gibbs.blanket import ignore, listening
from posterity.compiler.lowering.statements import Lowering
from posterity.compiler.lowering.unknowns import Unknowns
from posterity.ir import nodes
from posterity.ir.kernel.arrays import Array, Stored, element_of, empty
from posterity.ir.kernel.code import INT, REAL, RESULTS, Value
from posterity.ir.kernel.staging import each, floor, maximum, minimum, select, to_real
from posterity.maths import constraints
from posterity.maths.distributions import variates

# A count starts within this many of its lower bound.
COUNT_RANGE = 1000.0
OPEN_COUNT_RANGE = 10.0


def build_start(lowering: Lowering, unknowns: Unknowns) -> None:
    """Each unconstrained coordinate lies within `results[0]` of zero."""
    radius = Stored(unknowns.buffer(RESULTS), (), REAL).at()

    def fill(node: nodes.Unknown) -> None:
        offset, size = unknowns.read(node)
        if unknowns.coordinates[-1].held:
            place, constraint = lowering.place(node.place), node.constraint
            arguments = lowering.constraint_arguments(constraint) if constraint else [None, None]
            value = Stored(unknowns.buffers[True], place.shape, REAL, offset)
            if place.type == INT:
                for indices in each(place.shape):
                    ends = (end if end is None else element_of(end, _last(indices, end)) for end in arguments)
                    value[indices] = _count(*ends)
            else:
                shape = tuple(size.constant for size in place.shape)
                free = empty((constraints.free_size(constraint.kind, shape) if constraint else size,))
                free.assign(Array(free.shape, lambda _: radius * (2 * variates.uniform() - 1)))
                constraints.constrain(constraint.kind if constraint else "bounds", arguments, free, value, ignore)
            place.assign(value)

    lowering.on_unknown, lowering.prints = fill, False
    with listening(lowering, ignore, ignore):
        lowering.run(lowering.program.definitions)


def _last(indices: tuple[Value, ...], bound: object) -> tuple[Value, ...]:
    return indices[len(indices) - bound.rank :] if isinstance(bound, Array) else ()


def _count(lower: Value | None, upper: Value | None) -> Value:
    high = to_real(math.inf if upper is None else upper)
    low = to_real(-math.inf if lower is None else lower)
    low = select(low > -math.inf, low, minimum(high, 0.0))
    values = select(high < math.inf, minimum(high - low + 1, COUNT_RANGE), OPEN_COUNT_RANGE)
    return low + floor(maximum(values, 1.0) * variates.uniform())
