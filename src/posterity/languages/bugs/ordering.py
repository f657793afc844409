"""Graph algorithms on lists of edges. Each edge runs from `sources[k]` to `readers[k]`."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from posterity.ir.lists import Lists

Key = TypeVar("Key", bound=Hashable)
# Most graphs are shallow, and a few passes over all edges settle them. A long chain is walked one edge at a time.
VECTOR_PASSES = 12


def components(keys: Iterable[Key], parents: Mapping[Key, Iterable[Key]]) -> Iterator[list[Key]]:
    """The strongly connected components of a small graph, parents first (Tarjan, 1972)."""
    place: dict[Key, int] = {}
    lowest: dict[Key, float] = {}
    stack: list[Key] = []
    for root in keys:
        path = [] if root in place else [(root, iter(parents.get(root, ())))]
        while path:
            key, unvisited = path[-1]
            if key not in place:
                lowest[key] = place[key] = len(stack)
                stack.append(key)
            for parent in unvisited:
                if parent not in place:
                    path.append((parent, iter(parents.get(parent, ()))))
                    break
                lowest[key] = min(lowest[key], lowest[parent])
            else:
                path.pop()
                if path:
                    lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[key])
                if lowest[key] == place[key]:
                    members = stack[place[key] :]
                    del stack[place[key] :]
                    lowest.update(dict.fromkeys(members, np.inf))
                    yield members


def _adjacency(keys: NDArray, values: NDArray, count: int) -> tuple[memoryview, memoryview]:
    lists = Lists.grouped(keys, values, count)
    return lists.starts.data, lists.items.data


def ancestors(marked: NDArray, sources: NDArray, readers: NDArray) -> NDArray:
    """The marked vertices with all of their ancestors."""
    marked = marked.copy()
    for _ in range(VECTOR_PASSES):
        open_edges = ~marked[sources]
        sources, readers = sources[open_edges], readers[open_edges]
        found = sources[marked[readers]]
        if not len(found):
            return marked
        marked[found] = True
    starts, parents = _adjacency(readers, sources, len(marked))
    seen, pending = marked.data, np.unique(found).tolist()
    while pending:
        vertex = pending.pop()
        for parent in parents[starts[vertex] : starts[vertex + 1]]:
            if not seen[parent]:
                seen[parent] = True
                pending.append(parent)
    return marked


class Cycle(Exception):
    """Each of `vertices` reads the next, and the last reads the first."""

    def __init__(self, vertices: list[int]):
        self.vertices = vertices


def parents_first(vertices: NDArray, sources: NDArray, readers: NDArray) -> NDArray:
    """The vertices, among which all the edges lie, in an order that puts each after those it reads (Kahn, 1962)."""
    count = int(vertices.max()) + 1
    starts, children = _adjacency(sources, readers, count)
    unmet = np.bincount(readers, minlength=count)
    order = np.empty_like(vertices)
    ready = vertices[unmet[vertices] == 0]
    order[: len(ready)] = ready
    queue, waiting, done, filled = order.data, unmet.data, 0, len(ready)
    while done < filled:
        vertex = queue[done]
        done += 1
        for child in children[starts[vertex] : starts[vertex + 1]]:
            waiting[child] -= 1
            if not waiting[child]:
                queue[filled] = child
                filled += 1
    if filled < len(vertices):
        stuck = unmet[sources] > 0
        raise Cycle(_cycle_among(sources[stuck], readers[stuck], count))
    return order


def _cycle_among(sources: NDArray, readers: NDArray, count: int) -> list[int]:
    """Every vertex here has a parent here, so a walk from parent to parent must come back on itself."""
    parent = np.full(count, count)
    np.minimum.at(parent, readers, sources)
    visited: dict[int, int] = {}
    vertex = int(readers.min())
    while vertex not in visited:
        visited[vertex] = len(visited)
        vertex = int(parent[vertex])
    return list(visited)[visited[vertex] :]
