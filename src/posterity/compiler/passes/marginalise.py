"""Sums finite discrete unknowns out of the density, and draws them back for each kept draw."""

from collections.abc import Callable, Iterator

import numpy as np

from posterity.ir.nodes import Assign, Data, Factor, Program, Term, Unknown
from posterity.ir.traversal import assigned_names, mentioned_names, walk
from posterity.languages.definition import Translation

DRAWN_STATES = "sum:states"
# Data with an entry for each state of each hub (see `Summation.hubs`): its hub, and a log weight for it, which is 0.
HUBS, LEANINGS = "sum:hubs", "sum:leanings"


def restrictions(data: Data, most: int) -> Iterator[Data]:
    """Changes to a summed program's data, each of which holds one hub in one state. They are spread over the states."""
    hubs = data.get(HUBS, np.zeros(0))
    for entry in np.linspace(0, len(hubs) - 1, min(most, len(hubs))).round().astype(int):
        yield {LEANINGS: np.where((hubs == hubs[entry]) & (np.arange(len(hubs)) != entry), -np.inf, 0.0)}


def summed_names(program: Program) -> set[str]:
    """The unknowns that this pass has taken out of a program."""
    assignments = (node for node in walk(program.generated[:1]) if isinstance(node, Assign))
    return assigned_names(tuple(node for node in assignments if DRAWN_STATES in mentioned_names(node.value)))


def marginalise(
    translation: Translation, effort: float = 1, counted: Callable[[Factor | Term], bool] | None = None
) -> Translation:
    """Every constant is kept, so the evidence is unchanged. `effort` multiplies the bound on the cost of the sums.

    With `counted`, the same unknowns are summed, but only the statements that it accepts stay in the model: the prior
    alone, say. It is given equal copies of the program's statements, with the same spans.
    """
    unknowns = (node for node in walk(translation.program.definitions) if isinstance(node, Unknown))
    if not any(unknown.place.type.element == "int" for unknown in unknowns):
        return translation

    from posterity.analysis.graph.dependencies import build_graph
    from posterity.analysis.graph.expressions import Unresolved
    from posterity.analysis.graph.summable import choose_summation
    from posterity.compiler.passes.marginalise_program import summed_translation

    try:
        summation = choose_summation(build_graph(translation.program, translation.data), effort)
    except Unresolved:
        return translation
    return summed_translation(translation, summation, counted or (lambda _: True)) if summation else translation
