"""The graph of a BUGS model, from its relations: its program has already folded the deterministic nodes away."""

from collections.abc import Collection

from posterity.analysis.diagram import Diagram, Kind, Vertex, plate_label, tidied
from posterity.ir.nodes import Data
from posterity.languages.bugs.syntax import Loop, Model, Number, Relation, Variable, loops_used, range_ends, variables


def relations_diagram(model: Model, data: Data, observed: Collection[str] = ()) -> Diagram:
    """A stochastic node is an unknown unless it is in the data or among `observed`."""
    relations = (*model.data, *model.relations)
    diagram: Diagram = {}
    for relation in relations:
        name = relation.target.name
        vertex = diagram.setdefault(name, Vertex("derived"))
        vertex.plates = max(vertex.plates, _plates(relation, data), key=len)
        vertex.parents += [
            variable.name for variable in variables(*relation.inputs, *relation.frame[len(relation.loops) :])
        ]
        if relation.stochastic:
            computed = any(other.target.name == name for other in model.data)
            vertex.kind = _stochastic_kind(relation, model, name in data or name in observed or computed)
            vertex.laws.append(relation.law.name)
    given: Diagram = {}
    for relation in relations:
        for variable in variables(*relation.inputs):
            if variable.name not in diagram:
                given.setdefault(variable.name, Vertex("data", _shared_plates(variable, relation, data)))
    ranges = (end for relation in relations for loop in relation.loops for end in range_ends(loop.values) or ())
    sizes = {end.name for end in ranges if isinstance(end, Variable) and not end.indices}
    return tidied(given | diagram, sizes & given.keys())


def _stochastic_kind(relation: Relation, model: Model, given: bool) -> Kind:
    return "observed" if given and relation not in model.data else "simulated" if given else "unknown"


def _label(loop: Loop, data: Data) -> str:
    ends = range_ends(loop.values)
    if ends and isinstance(ends[0], Number) and ends[0].value == 1:
        return plate_label(ends[1].span.text, data)
    return loop.values.span.text


def _plates(relation: Relation, data: Data) -> tuple[str, ...]:
    return tuple(_label(loop, data) for loop in relation.loops)


def _shared_plates(variable: Variable, relation: Relation, data: Data) -> tuple[str, ...]:
    """The outer loops of a relation over which this datum varies."""
    used = loops_used(variable)
    depth = next((depth for depth, loop in enumerate(relation.loops) if loop not in used), len(relation.loops))
    return _plates(relation, data)[:depth]
