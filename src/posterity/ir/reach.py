"""What can be reached in a small directed graph."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

Vertex = TypeVar("Vertex", bound=Hashable)


def reachable(sources: Iterable[Vertex], edges: Mapping[Vertex, Iterable[Vertex]]) -> set[Vertex]:
    """The sources, and all that a path leads to from them."""
    found, pending = set(), list(sources)
    while pending:
        if (vertex := pending.pop()) not in found:
            found.add(vertex)
            pending += edges.get(vertex, ())
    return found
