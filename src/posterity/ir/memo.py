"""Remembers what was derived from a program, so that a refit meets the same objects and reuses their code."""

import weakref
from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from posterity.ir.nodes import Program

Derived = TypeVar("Derived")


def once_per_program(derive: Callable[[Program], Derived]) -> Callable[[Program], Derived]:
    """By identity, as equal programs may differ in their spans. A result lives as long as its program."""
    results: dict[int, Derived] = {}

    @wraps(derive)
    def remembered(program: Program) -> Derived:
        if id(program) not in results:
            results[id(program)] = derive(program)
            weakref.finalize(program, results.pop, id(program), None)
        return results[id(program)]

    return remembered
