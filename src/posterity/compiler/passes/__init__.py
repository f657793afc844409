"""The passes, in their order. Each keeps the posterior, the evidence and the names that users see."""

from collections.abc import Collection
from dataclasses import replace
from importlib import import_module

from posterity.ir.memo import once_per_program
from posterity.ir.nodes import Program
from posterity.languages.definition import Translation

# Each is the function of that name in the module of that name. `hold` only marks what has no gradient; it follows
# `censor`, which removes jumps. `marginalise` is last because it hides factors that `recentre` looks for.
PASS_NAMES = (
    "prune", "censor", "pool", "collapse", "abundance", "unsort", "confine", "links", "hold", "recentre", "cushion",
    "marginalise",
)  # fmt: skip
_OPTIONS = {"recentre": {"general": True}}


@once_per_program
def _last_results(original: Program) -> dict[frozenset[str], Program]:
    return {}


def apply_passes(translation: Translation, disabled: Collection[str] = ()) -> Translation:
    original = translation.program
    for name in PASS_NAMES:
        if name not in disabled:
            translation = getattr(import_module(f"{__name__}.{name}"), name)(translation, **_OPTIONS.get(name, {}))
    if translation.program is original:
        return translation
    # Compiled code belongs to a program object, so a refit that ends in an equal program gets the same object.
    results, key = _last_results(original), frozenset(disabled)
    if results.get(key) != translation.program:
        results[key] = translation.program
    return replace(translation, program=results[key])
