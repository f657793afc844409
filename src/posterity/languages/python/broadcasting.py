"""NumPy's broadcasting, for the arrays of a model."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from posterity.ir.nodes import INT, Expression, Index, Literal, Name, Tabulate, Type
from posterity.languages.python.trace import Shape, current, sizes
from posterity.languages.python.values import Traced, call, result_of, shapes_in_words


def element_alone(value: Traced, indices: tuple) -> Traced:
    """The element that broadcasting puts at these indices, found if possible without computing all the others."""
    if not value.shape:
        return value
    indices = tuple(0 if size == 1 else at for size, at in zip(value.shape, indices[-value.ndim :], strict=True))
    if value.recipe and not value.changes and value.recipe.holds:
        return value.recipe.make(indices)
    return value[indices]


def tabulated(shape: Shape, body: Callable[[list[Expression]], Expression]) -> Expression:
    """The array whose element is `body` of its indices, which count from 1."""
    counters = [Name(current().fresh("i"), INT) for _ in shape]
    node = body(list(counters))
    for counter, size in reversed(list(zip(counters, sizes(shape), strict=True))):
        node = Tabulate(counter.name, size, node, Type(node.type.element, node.type.rank + 1), span=current().span())
    return node


def element_at(value: Traced, indices: list[Expression], event: int = 0) -> Expression:
    """The part of `value` that broadcasting puts at these indices, keeping its last `event` axes whole."""
    batch = value.shape[: value.ndim - event]
    if not batch:
        return value.node
    chosen = (Literal(1) if size == 1 else at for size, at in zip(batch, indices[-len(batch) :], strict=True))
    return Index(value.node, tuple(chosen), Type(value.element, event), span=current().span())


def broadcast(value: Traced, batch: Shape, event: int = 0) -> Traced:
    shape = (*batch, *value.shape[value.ndim - event :])
    if shape == value.shape:
        return value
    if value.ndim == event:
        node: Expression = call("fill", value.element, len(shape), value.node, *sizes(batch))
    else:
        node = tabulated(batch, lambda indices: element_at(value, indices, event))
    result = result_of(node, shape, [value], np.broadcast_to(value.known, shape) if value.fixed else None)
    result.boolean, result.codes_of = value.boolean, value.codes_of
    return result


def common_shape(values: list[Traced]) -> Shape:
    try:
        return np.broadcast_shapes(*(value.shape for value in values))
    except ValueError:
        raise current().error(f"arrays of shapes {shapes_in_words(values)} do not fit together") from None
