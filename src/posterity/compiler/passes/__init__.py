"""The passes, in their order. Each keeps the posterior, the evidence and the names that users see."""

import weakref
from collections.abc import Collection
from dataclasses import replace
from importlib import import_module

from posterity.ir.nodes import Program
from posterity.languages.definition import Translation

# Each is the function of that name in the module of that name. `hold` only marks what has no gradient; it follows
# `censor`, which removes jumps. `marginalise` is last because it hides factors that `recentre` looks for.
PASS_NAMES = (
    "prune", "censor", "pool", "collapse", "abundance", "confine", "links", "hold", "recentre", "cushion",
    "marginalise",
)  # fmt: skip
_OPTIONS = {"recentre": {"general": True}}

_last_results: dict[tuple[int, frozenset[str]], Program] = {}


def apply_passes(translation: Translation, disabled: Collection[str] = ()) -> Translation:
    original = translation.program
    for name in PASS_NAMES:
        if name not in disabled:
            translation = getattr(import_module(f"{__name__}.{name}"), name)(translation, **_OPTIONS.get(name, {}))
    if translation.program is original:
        return translation
    # Compiled code belongs to a program object, so a refit that ends in an equal program gets the same object.
    key = (id(original), frozenset(disabled))
    if key not in _last_results:
        weakref.finalize(original, _last_results.pop, key, None)
    if _last_results.get(key) != translation.program:
        _last_results[key] = translation.program
    return replace(translation, program=_last_results[key])
