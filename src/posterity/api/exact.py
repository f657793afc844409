"""Exact answers."""

from typing import Any


def attempt(problem: Any, settings: Any) -> None:
    return None
