"""The target to sample: a compiled model that also has a sweep, if any of its unknowns are held."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from posterity.compiler.model import CompiledModel, compile_model
from posterity.compiler.passes.hold import hold
from posterity.ir.memo import once_per_program
from posterity.ir.nodes import Program, Unknown
from posterity.ir.traversal import rewrite
from posterity.languages.definition import Translation


def sampling_target(
    translation: Translation, seed: int = 0, everything: bool = False, disabled: Collection[str] = ()
) -> CompiledModel:
    """With `everything`, every unknown is held, so Gibbs updates do all of the sampling."""
    program = _all_held(translation.program) if everything else hold(translation, at_jumps=False).program
    model = compile_model(program, translation.data, seed=seed, disabled=disabled)
    if model.held:
        from posterity.compiler.gibbs.model import GibbsModel

        model = GibbsModel(model)
    model.starts = translation.starts
    return model


@once_per_program
def _all_held(program: Program) -> Program:
    return replace(program, definitions=rewrite(program.definitions, _held))


def _held(node: Any) -> Any:
    return replace(node, held=True) if isinstance(node, Unknown) and node.place.type.element != "int" else node
