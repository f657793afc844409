"""The wording of faults in a model's structure: each gives the element, the likely cause and the repair."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from posterity.errors import DataError, Error, ModelError
from posterity.languages.bugs.arrays import Array, Batch, Nodes, shape_words
from posterity.languages.bugs.families import FAMILIES, Shape
from posterity.languages.bugs.syntax import (
    Call,
    Counter,
    Expression,
    Number,
    Relation,
    Variable,
    is_call,
    loops_used,
    range_ends,
)
from posterity.wording import counted, did_you_mean, listed

CONSTANTS = {"pi": "define it: pi <- 3.141592653589793", "TRUE": "write 1", "FALSE": "write 0", "Inf": "write 1e300"}
SHOWN_IN_CYCLE = 8


def unknown_variable(variable: Variable, names: Iterable[str]) -> Error:
    name = variable.name
    fix = CONSTANTS.get(name) or did_you_mean(name, names) or f"add {name} to the data, or define it with ~ or <-"
    return DataError(f"{name} is not in the data", variable.span, "and no relation of the model defines it", fix)


def wrong_rank(variable: Variable, array: Array) -> Error:
    count = len(variable.indices)
    where = "in the data" if array.supplied else "in the model"
    cause = f"{array.name} is {shape_words(array.shape)} {where}"
    fix = f"give it {len(array.shape) or 'no'} {'index' if len(array.shape) == 1 else 'indices'}"
    if array.supplied and len(array.shape) < count:
        fix += ", or restore its dimensions in the data file (.Dim, or nested lists)"
    message = f"{array.name} cannot take {counted(count, 'index', 'indices')}"
    return (DataError if array.supplied else ModelError)(message, variable.span, cause, fix)


def out_of_range(variable: Variable, array: Array, axis: int, positions: NDArray, batch: Batch) -> Error:
    index, size = variable.indices[axis], (array.shape or (1,))[axis]
    assert index
    row, column = np.argwhere((positions < 1) | (positions > size))[0]
    position = positions[row, column]
    subject = "the index" if isinstance(index, Number) else index.span.text
    found = f"{subject} {'is' if positions.shape[1] == 1 else 'includes'} {position}"
    rounds = "" if isinstance(index, Counter) or len(positions) < len(batch) else batch.when(row)
    extent = shape_words(array.shape) + (" in the data" if array.supplied else "")
    written = index.loop.values if isinstance(index, Counter) else index
    if position > size:
        fix = f"shorten the loop, or {'lengthen the data' if array.supplied else 'define the rest of ' + array.name}"
        fix = fix if isinstance(index, Counter) else "check the index against the array's size"
    elif isinstance(written, Call) and ":" in written.span.text and written.span.text.count("(") == 0:
        fix = "a:b-1 means (a:b)-1; write a:(b-1)"
    else:
        fix = "indices start at 1; if the codes start at 0, add 1"
    cause = f"{found}{rounds}, but {array.name} is {extent}"
    return ModelError(f"index out of range in {variable.span.text}", index.span, cause, fix)


def unknown_index_out_of_range(variable: Variable, array: Array, axis: int, low: float, high: float) -> Error:
    index = variable.indices[axis]
    assert index
    cause = f"{index.span.text} can be from {low:g} to {high:g}, but {array.name} is {shape_words(array.shape)}"
    fix = f"indices start at 1; write {index.span.text} + {1 - low:g}" if low < 1 else f"lengthen {array.name}"
    return ModelError(f"index out of range in {variable.span.text}", index.span, cause, fix)


def empty_index(variable: Variable, index: Expression | None, batch: Batch) -> Error:
    cause = f"{index.span.text if index else variable.name} is empty{batch.when(0)}"
    fix = "a range never counts down; leave this round out of the loop" if range_ends(index) else None
    return ModelError(f"{variable.span.text} selects nothing", variable.span, cause, fix)


def continuous_index(index: Expression, role: str) -> Error:
    cause = f"{index.span.text} depends on a continuous unknown, or on / or ^"
    fix = "give it a discrete distribution, or wrap it in round()"
    return ModelError(f"{role} must be a whole number", index.span, cause, fix)


def misshapen_arguments(node: Call, shapes: list[Shape], batch: Batch, distribution: bool = False) -> Error:
    found = [
        f"{x.span.text} is {shape_words(shape)}"
        for x, shape in zip(node.arguments, shapes, strict=True)
        if shape or not any(shapes) or not distribution
    ]
    fix = None
    if distribution:
        family = FAMILIES[node.name]
        kinds = ("a single number", "a vector", "a square matrix")
        wanted = [f"{kinds[parameter.rank]} as its {parameter.label}" for parameter in family.parameters]
        fix = f"{node.name} takes {listed(wanted)}"
        for argument, shape, parameter in zip(node.arguments, shapes, family.parameters, strict=True):
            if shape and not parameter.rank and isinstance(argument, Variable) and not argument.indices:
                fix = _index_hint(argument, batch) or fix
    message = f"the arguments of {node.name} have the wrong shapes"
    return ModelError(message, node.span, listed(found) + batch.when(0) * bool(loops_used(node)), fix)


def _index_hint(variable: Variable, batch: Batch) -> str | None:
    counters = ", ".join(loop.counter for loop in batch.counters)
    return f"did you mean {variable.name}[{counters}]?" if counters else None


def sides_differ(relation: Relation, left: Shape, right: Shape) -> Error:
    what = f"one draw of {relation.law.name}" if relation.stochastic else "the right side"
    cause = f"{relation.target.span.text} is {shape_words(left)}, and {what} is {shape_words(right)}"
    if not right:
        fix = "nothing is repeated to fill the left side; define its elements in a loop"
    else:
        fix = "an index may be missing on the right" if not left else "make the ranges on both sides agree"
    return ModelError("the two sides differ in shape", relation.span, cause, fix)


def defined_twice(nodes: Nodes, row: int, element: int, first: Nodes) -> Error:
    relation, label = nodes.relation, nodes.array.label(element)
    if first is not nodes:
        cause = f"line {first.relation.span.line} defines it too, and each node has exactly one definition"
        fix = "narrow one of the two, or give one of them a name of its own"
        return ModelError(f"{label} is defined twice", relation.target.span, cause, fix)
    unused = [loop.counter for loop in relation.loops if loop not in loops_used(relation.target)]
    cause = f"it is defined again{nodes.batch.when(row)}"
    fix = "make the indices on the left differ from round to round"
    if unused:
        cause = f"it stands in the loop over {unused[0]}, and its left side does not use {unused[0]}"
        indices = [*(index.span.text if index else "" for index in relation.target.indices), *unused]
        fix = f"write {nodes.array.name}[{', '.join(indices)}], or move it out of that loop"
    return ModelError(f"{label} is defined more than once", relation.target.span, cause, fix)


def data_for_deterministic(nodes: Nodes, element: int) -> Error:
    array = nodes.array
    cause = f"the data give it the value {array.values[element]:g}, and only a node defined by ~ can be observed"
    fix = f"remove {array.name} from the data, or put NA for the elements that <- defines"
    return DataError(f"{array.label(element)} is defined by <- and is also data", nodes.relation.span, cause, fix)


def hole(variable: Variable, array: Array, element: int, when: str, definite: bool = True) -> Error:
    label = array.label(element)
    reads = f"it {'is' if definite else 'may be'} read here{when}"
    if array.supplied:
        fix = f"give the missing values a distribution, as in {variable.span.text} ~ dnorm(...), or drop those rows"
        return DataError(
            f"{label} is missing from the data", variable.span, f"{reads}, and no relation defines it", fix
        )
    fix = f"extend the relations for {array.name} to cover it"
    return ModelError(f"{label} is never defined", variable.span, reads, fix)


def not_fixed(expression: Expression, reason: str) -> Error:
    fix = "give it as data; to sum up to an unknown k, sum over the whole range with step(k - i) as the weight"
    message = f"{expression.span.text} must be fixed by the data, as it sets a range, a size or a left side"
    return ModelError(message, expression.span, reason, fix)


def not_a_number(nodes: Nodes, row: int) -> Error:
    cause = "a function has an argument outside its range, such as log or sqrt of a negative number, or 0/0"
    if is_call(nodes.relation.value, "inverse", "logdet"):
        cause = "the matrix is not symmetric and positive definite"
    return ModelError(f"{nodes.label(row)} is not a number", nodes.relation.value.span, cause)


def cycle(path: list[tuple[Nodes, int]], length: int) -> Error:
    """`path` is the start of a cycle of `length` nodes, each of which reads the next."""
    steps = [f"{nodes.label(row)} (line {nodes.relation.span.line})" for nodes, row in path]
    if length > len(path):
        steps.append(f"{length - len(path):,} more")
    first = path[0][0].label(path[0][1])
    cause = f"{steps[0]} reads {', which reads '.join([*steps[1:], first])}"
    fix = "break the cycle; note that a bound, a sum and an index that is unknown read every element they could use"
    if len(path) == 1 and not path[0][0].relation.stochastic:
        fix = "a relation defines and never updates; give the new value a name or an index of its own"
    return ModelError(f"{first} depends on itself", path[0][0].relation.span, cause, fix)
