"""Which names give the lengths of a model's arrays, and which data pick their elements."""

from dataclasses import dataclass

from posterity.ir.nodes import Index, Name, Program, Variable
from posterity.ir.traversal import root, walk

Axis = tuple[str, int]  # An array and one of its dimensions, counted from 0.


@dataclass(frozen=True)
class Axes:
    """`vector[J] alpha` gives the length `("J", ("alpha", 0))`, and `alpha[g[i]]` the index `("g", ("alpha", 0))`."""

    lengths: frozenset[tuple[str, Axis]] = frozenset()
    indices: frozenset[tuple[str, Axis]] = frozenset()

    def sized_by(self, size: str) -> set[Axis]:
        return {axis for name, axis in self.lengths if name == size}

    def indexed_by(self, index: str) -> set[Axis]:
        return {axis for name, axis in self.indices if name == index}

    def indices_of(self, axes: set[Axis]) -> set[str]:
        return {name for name, axis in self.indices if axis in axes}

    def as_long_as(self, axes: set[Axis]) -> set[Axis]:
        sizes = {name for name, axis in self.lengths if axis in axes}
        return axes.union(*map(self.sized_by, sizes))


def program_axes(program: Program) -> Axes:
    data = {variable.name for variable in program.data}
    lengths, indices = set(), set()
    for node in walk((*program.data, *program.setup, *program.definitions, *program.model, *program.generated)):
        match node:
            case Variable(name=array, shape=shape):
                lengths |= {(size.name, (array, axis)) for axis, size in enumerate(shape) if isinstance(size, Name)}
            case Index(base=base) if whole := root(base):
                first = whole.type.rank - base.type.rank
                roots = enumerate(map(root, node.indices), first)
                indices |= {(index.name, (whole.name, axis)) for axis, index in roots if index and index.name in data}
    return Axes(frozenset(lengths), frozenset(indices))
