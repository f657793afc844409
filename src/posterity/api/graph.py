"""`Model.graph`: the model as a directed graph with plates."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from posterity.analysis.diagram import Diagram, essentials, program_diagram
from posterity.analysis.split import split_program
from posterity.api.problem import DATA_OPTIONS, Problem
from posterity.api.settings import split_names
from posterity.errors import UsageError
from posterity.report.formats import check_picture

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from posterity.api.model import Model

# Past these, the layout takes long and the picture cannot be read.
MOST_VERTICES, MOST_ARROWS = 300, 900


def graph(model: Model, data: Any = None, *, out: str | os.PathLike | None = None, **options: Any) -> Figure:
    """A Matplotlib figure, which is also saved if `out` is given.

    A Python model needs its data. In Stan and BUGS they give the plates their sizes, and in BUGS they say what is
    observed.
    """
    for name in options.keys() - {*DATA_OPTIONS, "prior"}:
        raise UsageError(f"a graph has no option called {name!r}")
    if data is not None or options.get("set") or model.language == "python":
        problem = model.prepare(data, **options)[0]
    else:
        problem = Problem(
            model.with_priors(options.get("prior") or ()), {}, observed=split_names(options.get("observed"))
        )
    if out is not None:
        check_picture(out, problem.inputs)
    from posterity.report.graph import graph_figure
    from posterity.report.style import save_picture

    figure = graph_figure(fitting(diagram_of(problem), MOST_VERTICES))
    if out is not None:
        save_picture(figure, out)
    return figure


def diagram_of(problem: Problem) -> Diagram:
    if problem.model.language == "bugs":
        from posterity.analysis.diagram_of_relations import relations_diagram

        definition: Any = problem.model.definition
        return relations_diagram(definition.model, problem.data, problem.observed)
    return program_diagram(split_program(problem.translation.program, problem.observed), problem.data)


def fitting(diagram: Diagram, wanted: int) -> Diagram:
    """The whole, or its unknowns and observations alone if it has more than `wanted` vertices."""
    diagram = diagram if len(diagram) <= wanted else essentials(diagram)
    arrows = sum(len(vertex.parents) for vertex in diagram.values())
    if len(diagram) > MOST_VERTICES or arrows > MOST_ARROWS:
        cause = (
            f"it has {len(diagram):,} variables and {arrows:,} arrows; the limits are {MOST_VERTICES} and {MOST_ARROWS}"
        )
        raise UsageError("the graph is too large to draw", cause=cause)
    if not diagram:
        raise UsageError("the model has no variables to draw")
    return diagram
