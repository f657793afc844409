"""From a parsed model and its data to a program: the stages, in their order."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from posterity.errors import DataError, PosterityWarning
from posterity.ir import nodes as ir
from posterity.ir.traversal import unknown_names
from posterity.languages.bugs.arrays import NOBODY, Array
from posterity.languages.bugs.conditions import restate_conditions
from posterity.languages.bugs.evaluation import Unresolved
from posterity.languages.bugs.graph import Graph
from posterity.languages.bugs.inlining import choose_inlined
from posterity.languages.bugs.layout import Layout
from posterity.languages.bugs.lowering import Inputs, Lowering
from posterity.languages.bugs.schedule import CycleError, check_acyclic
from posterity.languages.bugs.starts import find_starts
from posterity.languages.bugs.statements import Statements
from posterity.languages.bugs.syntax import Model, Relation, Variable, variables
from posterity.languages.bugs.traits import Traits, counting_names
from posterity.languages.definition import Translation
from posterity.wording import alternatives


def mentions(model: Model) -> list[Variable]:
    """Every mention of a variable, in declared sizes and then in the order of the text."""
    sizes = (size for variable in model.declarations for size in variable.indices if size)
    parts = (part for r in (*model.data, *model.relations) for part in (*r.frame, r.target, *r.inputs))
    return list(variables(*sizes, *parts))


def translate(model: Model, data: ir.Data) -> Translation:
    try:
        return _translate(model, data, mutual_bounds=False)
    except CycleError as cycle:
        error = cycle.error
    if any(relation.limits for relation in model.relations):
        try:  # WinBUGS orders nodes by giving each the others as its limits.
            return _translate(model, data, mutual_bounds=True)
        except CycleError:
            pass
    raise error


def _translate(model: Model, data: ir.Data, mutual_bounds: bool) -> Translation:
    arrays, inputs = _data_arrays(model, data), Inputs()
    counting = counting_names((*model.data, *model.relations))
    setup = _run_data_block(model, arrays, counting, inputs) if model.data else ()
    traits = _analyse(model.relations, model.declarations, arrays, counting, mutual_bounds)
    graph = traits.graph
    needed = graph.needed()
    starts = find_starts(graph, traits, needed)

    lowering = Lowering(traits, inputs, at_setup=False)
    statements = Statements(lowering, needed)
    lowering.inlined = inlined = choose_inlined(traits, needed)
    definitions, factors = statements.definitions(), statements.model()
    lowering.inlined = set()
    generated = (*statements.generated(inlined), *statements.deviance())
    early, late = statements.declarations((*definitions, *factors))
    program = ir.Program(tuple(inputs.variables), setup, (*early, *definitions), factors, (*late, *generated))

    starts |= {hidden: starts[array.name] for hidden, array in statements.counts.items() if array.name in starts}
    unknowns = unknown_names(program)
    warnings = _doubts(graph, data)
    return Translation(program, inputs.values, warnings, {name: starts[name] for name in unknowns if name in starts})


def _data_arrays(model: Model, data: ir.Data) -> dict[str, Array]:
    """A single number takes as many indices as the model gives it, since files cannot tell `x` from `x[1]`."""
    arrays: dict[str, Array] = {}
    for variable in mentions(model):
        name = variable.name
        if name in data and name not in arrays:
            values = np.asarray(data[name])
            if values.dtype.kind not in "biuf":
                raise DataError(f"{name} must hold real numbers", variable.span)
            arrays[name] = Array(name, () if values.size == 1 else values.shape, values)
        if name in arrays and variable.indices and arrays[name].values.size == 1:
            arrays[name].shape = (1,) * len(variable.indices)
    return arrays


def _analyse(
    relations: Sequence[Relation],
    declarations: Sequence[Variable],
    arrays: dict[str, Array],
    counting: set[str],
    mutual_bounds: bool = False,
) -> Traits:
    layout = Layout(relations, arrays, declarations, counting)
    try:
        graph = Graph(layout, restate_conditions(layout, mutual_bounds))
    except Unresolved as unresolved:
        raise layout.explain(unresolved) from None
    check_acyclic(graph)
    traits = Traits(graph, counting)
    traits.check_counts()
    return traits


def _run_data_block(model: Model, arrays: dict[str, Array], counting: set[str], inputs: Inputs) -> ir.Body:
    """Make the block's variables data. What could not be folded, such as a draw, becomes the program's `setup`."""
    defined = {relation.target.name for relation in model.data}
    declarations = [variable for variable in model.declarations if variable.name in defined]
    traits = _analyse(model.data, declarations, arrays, counting)
    lowering = Lowering(traits, inputs, at_setup=True)
    statements = Statements(lowering, np.zeros(traits.graph.vertex_count, bool))
    lowering.declared = {
        name: n for name, n in lowering.declared.items() if np.any((n.array.owner != NOBODY) & ~n.array.fixed)
    }
    body = statements.generated(set())
    setup = (*statements.declarations(body)[0], *body)
    for array in (arrays[name] for name in defined):
        if array.name in lowering.declared:
            array.made_at_setup = "int" if traits.integer(array) else "real"
        array.given |= array.owner != NOBODY
        array.owner[:] = NOBODY
        array.supplied = True
    return setup


def _doubts(graph: Graph, data: ir.Data) -> tuple[PosterityWarning, ...]:
    stochastic = [nodes for nodes in graph.layout.nodes if nodes.relation.stochastic]
    if (
        not data
        or not stochastic
        or graph.remainders
        or any(nodes.some(nodes.array.given).any() for nodes in stochastic)
    ):
        return ()
    names = list(dict.fromkeys(nodes.array.name for nodes in stochastic))
    message = (
        f"Nothing is observed, so these are draws from the prior: the data have no value for {alternatives(names[:8])}."
        " If one of them is the response, check its name."
    )
    return (PosterityWarning("data", message),)
