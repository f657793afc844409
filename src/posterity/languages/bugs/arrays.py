"""What is known of a model's elements and of its relations' rounds, held in arrays and never node by node."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from posterity.errors import ModelError, Span
from posterity.languages.bugs.families import Shape
from posterity.languages.bugs.syntax import Loop, Relation, range_ends

MAX_ELEMENTS, MAX_EDGES = 50_000_000, 100_000_000
NOBODY = -1


def check_count(count: float, what: str, span: Span, limit: int = MAX_ELEMENTS) -> None:
    if count > limit:
        raise ModelError(f"{what} is too large", span, f"it comes to {count:,.0f}, and the limit is {limit:,}")


def is_whole(values: NDArray) -> NDArray:
    return (values == np.floor(values)) & (np.abs(values) < 2**53)


def shape_words(shape: Shape) -> str:
    if len(shape) <= 1:
        return f"a vector of {shape[0]}" if shape else "a single number"
    return f"a {' x '.join(map(str, shape))} {'matrix' if len(shape) == 2 else 'array'}"


def dropped(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


class Array:
    """A variable, flattened with its last index fastest.

    `given` elements are observations or other data. `known` ones have their value here: all that are given, unless a
    `data` block leaves them to compiled code, and deterministic nodes of these. `owner` is the defining vertex.
    """

    def __init__(self, name: str, shape: Shape, data: NDArray | None = None):
        self.name, self.shape = name, shape
        size = math.prod(shape)
        self.values = np.full(size, np.nan) if data is None else np.array(data, float).ravel()
        self.known = ~np.isnan(self.values)
        self.given = self.known.copy()
        self.owner = np.full(size, NOBODY, np.int32)
        self.supplied = data is not None
        self.made_at_setup: Literal["int", "real"] | None = None  # Its type, if a `data` block needs compiled code.
        self.revision = int(self.supplied)  # Counts the times that `known` has grown.

    @property
    def fixed(self) -> NDArray:
        return self.known | self.given

    def label(self, element: int) -> str:
        indices = ",".join(str(position + 1) for position in np.unravel_index(element, self.shape))
        return f"{self.name}[{indices}]" if self.shape else self.name


@dataclass
class Batch:
    """Some rounds of a nest of loops: each has a row in its relation, a vertex and a value of every counter."""

    rows: NDArray
    vertices: NDArray
    counters: dict[Loop, NDArray]

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: NDArray) -> Batch:
        counters = {loop: values[chosen] for loop, values in self.counters.items()}
        return Batch(self.rows[chosen], self.vertices[chosen], counters)

    def when(self, row: int) -> str:
        """A phrase that names one round, to end a sentence with."""
        values = ", ".join(f"{loop.counter} = {values[row]}" for loop, values in self.counters.items())
        return f" when {values}" if values else ""


@dataclass(eq=False)
class Nodes:
    """The nodes that one relation defines, one for each round. Their vertices are consecutive.

    `whole` says that no round of the relation's loops is left out. `groups` has the elements that they define:
    rows, then a matrix of elements with a line for each row, then the shape of one node.
    """

    relation: Relation
    batch: Batch
    array: Array
    whole: bool = True
    groups: list[tuple[NDArray, NDArray, Shape]] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.batch)

    def every(self, marks: NDArray) -> NDArray:
        """For each node, whether all of its elements are marked."""
        found = np.zeros(len(self), bool)
        for rows, elements, _ in self.groups:
            found[rows] = marks[elements].all(axis=1)
        return found

    def some(self, marks: NDArray) -> NDArray:
        return ~self.every(~marks)

    def label(self, row: int) -> str:
        elements = next(elements[rows == row][0] for rows, elements, _ in self.groups if row in rows)
        if not self.array.shape:
            return self.array.name
        places = np.array(np.unravel_index(elements, self.array.shape)) + 1
        ends = zip(places.min(axis=1), places.max(axis=1), strict=True)
        return f"{self.array.name}[{','.join(str(low) if low == high else f'{low}:{high}' for low, high in ends)}]"


@dataclass(eq=False)
class Rounds:
    """The rounds of a relation that one statement covers, in their order."""

    nodes: Nodes
    rows: NDArray

    @cached_property
    def batch(self) -> Batch:
        return self.nodes.batch if len(self.rows) == len(self.nodes) else self.nodes.batch.take(self.rows)

    @cached_property
    def as_written(self) -> bool:
        """Whether the source's own loops, each over a range, make just these rounds."""
        ranges = all(range_ends(loop.values) for loop in self.nodes.relation.loops)
        return ranges and self.nodes.whole and len(self.rows) == len(self.nodes)

    @cached_property
    def box(self) -> tuple[tuple[int, int], ...] | None:
        """The ends of each counter, if the rounds are all the combinations between them."""
        counters = list(self.batch.counters.values())
        ends = tuple((int(values.min()), int(values.max())) for values in counters)
        sizes = [high - low + 1 for low, high in ends]
        if math.prod(sizes) != len(self.rows):
            return None
        if counters:
            offsets = tuple(values - low for values, (low, _) in zip(counters, ends, strict=True))
            if np.any(np.diff(np.ravel_multi_index(offsets, sizes)) != 1):
                return None
        return ends
