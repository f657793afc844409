"""The lengths and indices of a BUGS model's arrays, read from its loops before any data are known."""

from posterity.languages.axes import Axes
from posterity.languages.bugs.syntax import Counter, Model, Variable, range_ends, variables


def model_axes(model: Model) -> Axes:
    lengths, indices = set(), set()
    for relation in (*model.data, *model.relations):
        for array in variables(relation.target, *relation.inputs):
            for axis, index in enumerate(array.indices):
                ends = range_ends(index.loop.values if isinstance(index, Counter) else index)
                if ends and isinstance(ends[1], Variable) and not ends[1].indices:
                    lengths.add((ends[1].name, (array.name, axis)))
                elif isinstance(index, Variable):
                    indices.add((index.name, (array.name, axis)))
    return Axes(frozenset(lengths), frozenset(indices))
