"""Routines that are worked out while compiling when their arguments are known, as a prior's usually are."""

from collections.abc import Callable
from typing import Any

from posterity.ir.kernel.calls import Routine
from posterity.ir.kernel.code import Value


def folding_routine(**fields: Any) -> Callable[[Callable[..., Value]], Routine]:
    """Like `routine`, for a body with no loop: run on constants, each of its operations folds."""

    def decorate(body: Callable[..., Value]) -> Routine:
        def simplify(*arguments: Value) -> Value | None:
            return body(*arguments) if all(argument.constant is not None for argument in arguments) else None

        return Routine(body.__name__, body, simplify=simplify, **fields)

    return decorate
