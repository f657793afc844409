"""Measures the lengths of loops and arrays that depend on the data, and builds their bounds into a kernel.

With a bound, a ragged array has fixed room and a ragged loop a rectangular tape, so the loop around them vectorises.
"""

from collections import defaultdict

from posterity.compiler.loops.dependence import DataOnly, influences, varying
from posterity.compiler.loops.liveness import prune
from posterity.compiler.loops.rewriter import Rewriter
from posterity.ir.kernel.algebra import split_offset
from posterity.ir.kernel.arrays import Stored
from posterity.ir.kernel.code import INT, Block, Input, Value, constant
from posterity.ir.kernel.staging import maximum, minimum
from posterity.ir.reach import reachable

EXTENTS = "extents"
Bounds = tuple[tuple[int, int], ...]


def unknown_extents(root: Block) -> list[Value]:
    extents = [op.args[0] for op in root.walk() if op.code in ("for", "array") and op.args[0].code != "constant"]
    if not extents:
        return []
    from_data = reachable((op for op in root.ops if op.code == "input"), influences(root)) - varying(root)
    return [extent for extent in dict.fromkeys(extents) if extent in from_data and extent.code != "counter"]


class _Measurer(DataOnly):
    def __init__(self, root: Block, extents: list[Value]):
        super().__init__(root)
        self.places = {extent: place for place, extent in enumerate(extents)}

    def copied(self, op: Value) -> None:
        if op in self.places:
            size = constant(2 * len(self.places))
            table = Stored(
                self.builder.shared_buffer("input", size, INT, Input(EXTENTS, True)), (len(self.places), 2), INT
            )
            for side, extreme in enumerate((minimum, maximum)):
                table[self.places[op], side] = extreme(table[self.places[op], side], self.new[op])


def measurer(root: Block, extents: list[Value]) -> Block:
    """A kernel that widens a (least, greatest) pair for each extent to hold all the values that it takes."""
    return prune(_Measurer(root, extents).run(root))


def rounded(least: int, greatest: int) -> tuple[int, int]:
    """Somewhat wider, so that similar data can share compiled code."""
    if least >= greatest:
        return (least, greatest) if least == greatest else (0, 0)
    step = 1 << max(greatest.bit_length() - 4, 0)
    return min(least, 1), greatest + -greatest % step


class _Bounder(Rewriter):
    def __init__(self, extents: list[Value], bounds: Bounds):
        super().__init__()
        self.bounds: dict[Value, list[tuple[int, int]]] = defaultdict(list)
        for extent, (least, greatest) in zip(extents, bounds, strict=True):
            # Bounding `n` rather than `n - 1` also bounds the indices that are made from it.
            value, offset = split_offset(extent)
            value, offset = (value, offset) if value.block is extent.block and value.code != "counter" else (extent, 0)
            self.bounds[value].append((least - offset, greatest - offset))

    def copy(self, op: Value) -> None:
        super().copy(op)
        for least, greatest in self.bounds.get(op, ()):
            self.new[op] = minimum(maximum(self.new[op], least), greatest)


def bounded(root: Block, extents: list[Value], bounds: Bounds) -> Block:
    return _Bounder(extents, bounds).run(root)
