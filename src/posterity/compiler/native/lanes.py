"""Chooses the loops whose iterations run side by side in vector lanes, and guesses what a kernel costs."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache, cached_property

from posterity.compiler.loops.effects import SERIAL, EffectsOf, linear_terms, share_no_element
from posterity.ir.kernel.calls import Routine
from posterity.ir.kernel.code import BUFFERS, INT, REAL, Block, Value, is_read_only

# Costs are in simple operations, of which a core does about six in a nanosecond.
OPERATIONS_PER_NANOSECOND = 6.0
OUTSIDE_CALL = 30
SLOW_OPERATIONS = {"divide": 8, "sqrt": 12, "quotient": 12, "remainder": 12, "native": 200}
SCATTERED_ACCESSES = {"load": 3.5, "store": 6, "add_to": 7}  # For each lane.
REDUCTION = 12
TILED_LOAD = 3
LANE_BY_LANE = 6  # Beyond the call itself.
VECTOR_LOOP_ENTRY = 14
UNKNOWN_COUNT = 24
RETRIES = 4  # Turns of a solver's inner loops: its tries at one step, and its steps between two outputs.

CONTIGUOUS = (1, -1)  # The strides at which a vector is read in one piece.
LARGEST_PRIVATE_ARRAY = 1024
LARGEST_SEARCHED_ARRAY = 8
MOST_WIDE_SUMS = 512
LONGEST_TILED_ROW = 256
FEWEST_INTERLEAVED_TURNS = 5  # Unless they come out even, fewer would leave too many lanes idle.
MOST_INTERLEAVED = 500  # Operations and sums: more would spill, and compile slowly.


@dataclass(frozen=True)
class Lanes:
    """How the values in a vector loop differ from lane to lane. A value that is not in `strides` does not."""

    body: Block
    width: int
    strides: dict[Value, int | None]  # The step from one lane to the next, or None if there is no pattern.

    def stride(self, value: Value) -> int | None:
        return self.strides.get(value, 0)

    @cached_property
    def tiled(self) -> dict[Value, int]:
        """The loads that sweep a row of a matrix in every turn, each with the length of the row."""
        found = {}
        for op in (inner for loop in self.body.ops if loop.code == "for" for inner in loop.blocks[0].ops):
            if self.body.kind == "for" and op.code == "load" and op.type == REAL and is_read_only(op.args[0]):
                terms, _ = linear_terms(op.args[1])
                length, steps = terms.pop(self.body.counter, 0), terms.pop(op.block.counter, 0)
                if (
                    steps == 1
                    and length == op.block.count.constant
                    and length <= LONGEST_TILED_ROW
                    and not any(map(self.body.holds, terms))
                ):
                    found[op] = length
        # A tile is read before anything else in the turn, so no check may stand between it and a bad address.
        guarded = any(op.code == "check" and op.detail for op in self.body.walk())
        return {} if guarded else found

    def sums(self, buffer: Value, index: Value) -> range | None:
        """For an `add_to` at one index in all lanes: the elements that get a vector of partial sums, if any."""
        if not self.body.holds(index):
            return range(1)
        if index.low >= 0 and index.high - index.low < MOST_WIDE_SUMS:
            return range(int(index.low), int(index.high) + 1)
        return None


def find_lanes(body: Block, width: int) -> Lanes:
    strides: dict[Value, int | None] = {body.counter: 1} if body.kind == "for" else {}
    for op in body.walk():
        steps = [strides.get(arg, 0) for arg in op.args]
        if op.code in BUFFERS - {"input", "table"} or op.code in ("parameter", "native"):
            strides[op] = None
        elif op.type and any(step != 0 for step in steps):
            step = None
            if op.type == INT and None not in steps:
                if op.code == "add":
                    step = sum(filter(None, steps))
                elif op.code == "multiply" and op.args[1].code == "constant":
                    step = op.args[1].detail * steps[0]
            strides[op] = step
    return Lanes(body, width, strides)


def is_searched(buffer: Value) -> bool:
    """In a short array, trying each element in turn costs less than a gather or a scatter."""
    return buffer.code == "array" and 0 < (buffer.args[0].constant or 0) <= LARGEST_SEARCHED_ARRAY


def expected_count(count: Value) -> float:
    if count.constant is not None:
        return max(count.constant, 0)
    return max(count.high, 0) / 2 if count.high < math.inf else UNKNOWN_COUNT


def _turns(op: Value) -> float:
    if op.code == "repeat":
        around = {block.kind for block in op.block.outwards()}
        between_outputs = "for" in around and any(inner.code == "repeat" for inner in op.blocks[0].walk())
        return RETRIES if "repeat" in around or between_outputs else UNKNOWN_COUNT
    return expected_count(op.args[0]) if op.code == "for" else 1


@cache
def _routine_cost(routine: Routine, width: int) -> float:
    if routine.symbol and (width == 1 or not routine.body):
        return OUTSIDE_CALL * width
    if width == 1:
        return Planner(1).cost(routine.code)
    return _vector_cost(routine.code, find_lanes(routine.code, width), defaultdict(int))


def _own_cost(op: Value, width: int) -> float:
    if op.code == "call":
        return _routine_cost(op.detail, width)
    return SLOW_OPERATIONS.get(op.code, 0.5 if op.type == INT or op.code in BUFFERS else 1)


def _vector_cost(block: Block, lanes: Lanes, reductions: dict[tuple[int, int], int]) -> float:
    cost = 0.0
    for op in block.ops:
        if op.blocks:
            ragged = op.code == "for" and lanes.stride(op.args[0]) != 0
            cost += (2 + _vector_cost(op.blocks[0], lanes, reductions)) * _turns(op) * (2 if ragged else 1)
        elif op.code == "native":
            cost += lanes.width * (SLOW_OPERATIONS["native"] + LANE_BY_LANE)
        elif op in lanes.tiled:
            cost += TILED_LOAD
        elif op.code in ("load", "store", "add_to") and lanes.stride(op.args[1]) not in (0, *CONTIGUOUS):
            searched = is_searched(op.args[0]) and (op.code != "store" or lanes.stride(op.args[0]) is None)
            cost += SCATTERED_ACCESSES[op.code] * (op.args[0].args[0].high / 2 if searched else lanes.width)
        elif op.code == "add_to" and lanes.stride(op.args[0]) == lanes.stride(op.args[1]) == 0:
            sums = lanes.sums(*op.args[:2])
            reductions[id(op.args[0]), id(op.args[1])] = len(sums or ())
            cost += 2 if sums else REDUCTION
        else:
            cost += _own_cost(op, lanes.width if lanes.stride(op) != 0 else 1)
    return cost


def _keeps_its_order(body: Block) -> bool:
    """Nothing in it is serial but perhaps one random draw a turn, which lanes can make in the order of the turns."""
    serial = [op for op in body.walk() if op.code in SERIAL]
    return not serial or (
        len(serial) == 1
        and serial[0].code == "native"
        and serial[0].detail.passing.rstrip("v") == "g"
        and all(block.kind == "if" for block in serial[0].block.outwards() if block.depth > body.depth)
    )


class Planner:
    """`cost` fills `plans` with the loops that are cheapest in lanes. Of nested ones, the outermost counts."""

    def __init__(self, widest: int, most_interleaved: int = 1):
        self.most_interleaved = most_interleaved
        self.widest = widest
        self.plans: dict[Value, Lanes] = {}
        self._effects = EffectsOf()

    def cost(self, block: Block) -> float:
        return sum(self.control_cost(op) if op.blocks else _own_cost(op, 1) for op in block.ops)

    def control_cost(self, op: Value) -> float:
        body = self.cost(op.blocks[0])
        if op.code != "for":
            return (2 + body) * _turns(op)
        count = expected_count(op.args[0])
        scalar = (2 + body) * count
        if self.widest == 1 or not self._may_vectorise(op):
            return scalar
        width = min(self.widest, 1 << (int(min(op.args[0].high, self.widest)) - 1).bit_length())
        lanes = find_lanes(op.blocks[0], max(width, 2))
        reductions: dict[tuple[int, int], int] = {}
        vector = (2 + _vector_cost(lanes.body, lanes, reductions)) * math.ceil(count / lanes.width)
        vector += VECTOR_LOOP_ENTRY + REDUCTION * sum(reductions.values())
        if vector >= scalar:
            return scalar
        self.plans[op] = replace(lanes, width=lanes.width * self._interleaved(op, lanes, sum(reductions.values())))
        return vector

    def _interleaved(self, loop: Value, lanes: Lanes, sums: int) -> int:
        """How many vectors to run at once. A long chain of dependent steps, as in `exp`, leaves one core half idle."""
        ops = list(lanes.body.walk())
        ragged = any(op.code == "for" and lanes.stride(op.args[0]) != 0 for op in ops)
        factor = 1 if ragged or not any(op.code in ("call", "for") for op in ops) else self.most_interleaved
        vectors = math.ceil(expected_count(loop.args[0]) / lanes.width)
        while factor > 1 and (
            (vectors % factor and vectors < FEWEST_INTERLEAVED_TURNS * factor)
            or factor * (len(ops) + sums) > MOST_INTERLEAVED
        ):
            factor //= 2
        return factor

    def _may_vectorise(self, loop: Value) -> bool:
        arrays = (op for op in loop.blocks[0].walk() if op.code == "array")
        small = all(op.args[0].constant is not None and op.args[0].constant <= LARGEST_PRIVATE_ARRAY for op in arrays)
        return small and _keeps_its_order(loop.blocks[0]) and share_no_element([loop], self._effects)
