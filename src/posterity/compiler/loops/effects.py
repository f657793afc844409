"""Which buffers the parts of a kernel touch, and whether the iterations of a loop depend on each other."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from posterity.ir.kernel.code import BUFFERS, Block, Value, written_by

ACCESSES = frozenset({"load", "store", "add_to"})
# These must run one at a time, in order.
SERIAL = frozenset(
    {"say", "native", "custom", "reserve", "late_array", "push", "pop", "push_array", "pop_array", "shadow", "active"}
)


def read_by(op: Value) -> Iterator[Value]:
    """The buffers whose contents an operation itself needs. A hand-written adjoint needs its inputs' stores."""
    if op.code in ("load", "push_array", "late_array", "shadow", "active"):
        yield op.args[0]
    elif op.code == "native":
        yield from (arg for arg in op.args if arg.code in BUFFERS)


@dataclass
class Effects:
    """What an operation, with all inside it, does to buffers that are declared outside it."""

    reads: set[Value] = field(default_factory=set)
    stores: set[Value] = field(default_factory=set)
    adds: set[Value] = field(default_factory=set)
    serial: bool = False
    size: int = 1

    @property
    def writes(self) -> set[Value]:
        return self.stores | self.adds

    def conflicts(self, other: "Effects") -> bool:
        """Whether the order of the two matters."""
        return bool(
            (self.serial and other.serial)
            or self.stores & (other.reads | other.writes)
            or self.adds & (other.reads | other.stores)
            or self.reads & other.writes
        )


class EffectsOf(dict[Value, Effects]):
    """Worked out on first use. Delete an operation's entry after changing it."""

    def __missing__(self, op: Value) -> Effects:
        effects = self[op] = Effects()
        self._include(effects, op)
        for block in op.blocks:
            for inner in block.ops:
                if inner.blocks:
                    found = self[inner]
                    effects.reads |= found.reads
                    effects.stores |= found.stores
                    effects.adds |= found.adds
                    effects.serial |= found.serial
                    effects.size += found.size
                else:
                    effects.size += 1
                    self._include(effects, inner)
            own = {inner for inner in block.ops if inner.code in BUFFERS}
            effects.reads -= own
            effects.stores -= own
            effects.adds -= own
        return effects

    @staticmethod
    def _include(effects: Effects, op: Value) -> None:
        if op.code in ACCESSES or op.code in SERIAL:
            effects.reads.update(read_by(op))
            (effects.adds if op.code == "add_to" else effects.stores).update(written_by(op))
            effects.serial |= op.code in SERIAL


def linear_terms(index: Value) -> tuple[dict[Value, int], int]:
    """An int as a sum of multiples of other ints, plus a constant."""
    terms: dict[Value, int] = defaultdict(int)
    offset, pending = 0, [(index, 1)]
    while pending:
        value, factor = pending.pop()
        if value.code == "constant":
            offset += factor * value.detail
        elif value.code == "add" and len(pending) + len(terms) < 32:
            pending += [(arg, factor) for arg in value.args]
        elif value.code == "multiply" and value.args[1].code == "constant":
            pending.append((value.args[0], factor * value.args[1].detail))
        else:
            terms[value] += factor
    return terms, offset


class Footprint(NamedTuple):
    """The elements that one iteration may reach: from `low` to `high` in steps of `spacing`, past its own origin."""

    low: float
    high: float
    spacing: int


# The least and the greatest that some ints can be, where more is known than they say themselves.
Ranges = Mapping[Value, tuple[float, float]]


def own_footprint(accesses: Iterable[tuple[Block, Value, Ranges]]) -> Footprint | None:
    """Given each index with the loop that it is in. None if two iterations might reach one element."""
    patterns, offsets = set(), []
    low, high, spacing = math.inf, -math.inf, 0
    for body, index, ranges in accesses:
        terms, offset = linear_terms(index)
        stride = terms.pop(body.counter, 0)
        inner = {value: factor for value, factor in terms.items() if factor and body.holds(value)}
        patterns.add((stride, frozenset((id(value), factor) for value, factor in terms.items() if value not in inner)))
        ends = [
            sorted(end * factor for end in ranges.get(value, (value.low, value.high)))
            for value, factor in inner.items()
        ]
        low = min(low, offset + sum(end[0] for end in ends))
        high = max(high, offset + sum(end[1] for end in ends))
        offsets.append(offset)
        spacing = math.gcd(spacing, offset - offsets[0], *inner.values())
    # Each iteration has a slab of its own, or a place of its own in every slab.
    if len(patterns) == 1 and stride and (high - low < abs(stride) or spacing >= abs(stride) * body.count.high):
        return Footprint(low, high, spacing or 1)
    return None


def independent(loops: Sequence[Value], effects: EffectsOf) -> bool:
    """Whether `for` loops of one count could run as one loop, with its iterations in any order."""
    return not any(effects[loop].serial for loop in loops) and share_no_element(loops, effects)


def share_no_element(loops: Sequence[Value], effects: EffectsOf) -> bool:
    """The same, as far as their loads and stores go."""
    found = [effects[loop] for loop in loops]
    reads = set().union(*(each.reads for each in found))
    contended = set().union(*(each.stores | (each.adds & reads) for each in found))
    if not contended:
        return True
    accesses: dict[Value, list[tuple[Block, Value, Ranges]]] = defaultdict(list)
    for loop in loops:
        for op in loop.blocks[0].walk():
            if op.code in ACCESSES and op.args[0] in contended:
                accesses[op.args[0]].append((loop.blocks[0], op.args[1], {}))
    return all(map(own_footprint, accesses.values()))
