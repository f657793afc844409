"""The target to sample: a compiled model that also has a sweep, if any of its unknowns are held."""

from dataclasses import replace
from typing import Any

from posterity.compiler.model import CompiledModel, compile_model
from posterity.ir.nodes import Unknown
from posterity.ir.traversal import rewrite
from posterity.languages.definition import Translation


def sampling_target(translation: Translation, seed: int = 0, everything: bool = False) -> CompiledModel:
    """With `everything`, every unknown is held, so Gibbs updates do all of the sampling."""
    program = translation.program
    if everything:
        program = replace(program, definitions=rewrite(program.definitions, _held))
    model = compile_model(program, translation.data, seed=seed)
    if model.held:
        from posterity.compiler.gibbs.model import GibbsModel

        model = GibbsModel(model)
    model.starts = translation.starts
    return model


def _held(node: Any) -> Any:
    return replace(node, held=True) if isinstance(node, Unknown) and node.place.type.element != "int" else node
