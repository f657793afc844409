"""Builds expressions, and takes one element of an array expression without computing the others."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from posterity.ir.nodes import (
    INT,
    Call,
    Conditional,
    Expression,
    Index,
    Literal,
    Name,
    Slice,
    Tabulate,
    Type,
)
from posterity.ir.traversal import Tree, keeps_axis, rewrite

ONE = Literal(1)

# Leaving a function out costs speed only: its statement is then taken as a whole.
ELEMENTWISE = frozenset({
    "add", "subtract", "multiply", "multiply_or_zero", "divide", "negate", "pow", "int_divide", "modulo", "fma",
    "less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "logical_not", "logical_and", "logical_or",
    "select", "to_real", "to_int", "abs", "fmin", "fmax", "floor", "ceil", "round", "trunc", "step",
    "exp", "expm1", "log", "log1p", "log1m", "log2", "log10", "sqrt", "square", "cbrt", "inv", "inv_sqrt", "inv_square",
    "logit", "inv_logit", "log_inv_logit", "log1m_inv_logit", "log1p_exp", "log1m_exp", "cloglog", "inv_cloglog",
    "Phi", "Phi_approx", "inv_Phi", "log_Phi", "lgamma", "sin", "cos", "tan", "tanh",
})  # fmt: skip
REPEATS = frozenset({"fill", "rep_array", "rep_vector", "rep_row_vector"})
# Of a vector, these are that vector.
RELABELS = frozenset({"transpose", "to_vector", "to_row_vector", "flatten", "flatten_by_column"})


class Unresolved(Exception):
    """The data alone do not settle it, or not in a way that the analysis can follow."""


def call(function: str, *arguments: Expression) -> Call:
    """An elementwise operation whose result is an int if all of its arguments are."""
    element: Any = "int" if all(argument.type.element == "int" for argument in arguments) else "real"
    return Call(function, arguments, Type(element, max(argument.type.rank for argument in arguments)))


def plus(first: Expression, second: Expression | int) -> Expression:
    second = Literal(second) if isinstance(second, int) else second
    if isinstance(first, Literal) and isinstance(second, Literal):
        return Literal(first.value + second.value)
    return first if second == Literal(0) else second if first == Literal(0) else call("add", first, second)


def times(first: Expression, factor: int) -> Expression:
    return Literal(0) if factor == 0 else first if factor == 1 else call("multiply", first, Literal(factor))


def indexed(base: Expression, indices: Sequence[Expression | Slice]) -> Expression:
    if not indices:
        return base
    if isinstance(base, Index) and not any(map(keeps_axis, base.indices)):
        return indexed(base.base, (*from_one(base), *indices))
    rank = base.type.rank - sum(not keeps_axis(index) for index in indices)
    return Index(base, tuple(indices), Type(base.type.element, rank), span=base.span)


def from_one(part: Index) -> tuple[Any, ...]:
    """Its indices, counted from 1 as everything here counts them. A Python model's count from 0."""
    return part.indices if part.origin == 1 else tuple(_shifted(index, 1 - part.origin) for index in part.indices)


def all_indices(place: Name | Index) -> tuple[Expression | Slice, ...]:
    """One for each dimension of what is indexed, counted from 1."""
    base, indices = (place.base, from_one(place)) if isinstance(place, Index) else (place, ())
    return (*indices, *[Slice()] * (base.type.rank - len(indices)))


def counter(name: str) -> Name:
    return Name(name, INT)


def substituted(tree: Tree, values: Mapping[str, Expression]) -> Tree:
    return rewrite(tree, lambda node: values.get(node.name, node) if isinstance(node, Name) else node)


def plainly_indexed(node: Any) -> Any:
    """A rule for `rewrite`: indices count from 1, and a part of a part is one `Index` where it can be."""
    match node:
        case Index(base):
            indices = from_one(node)
            if isinstance(base, Index) and not any(map(keeps_axis, indices)):
                try:
                    return element(base, indices)
                except Unresolved:
                    pass
            plain = indexed(base, indices)
            return node if plain == node else replace(plain, span=node.span)
        case Call("row", (Name() | Index() as matrix, Name() | Index() | Literal() | Call() as row)):
            return indexed(matrix, (row,))
        case Call("col", (Name() | Index() as matrix, Name() | Index() | Literal() | Call() as column)):
            return indexed(matrix, (Slice(), column))
    return node


def _shifted(index: Expression | Slice, by: int) -> Expression | Slice:
    if isinstance(index, Slice):
        return Slice(*(end and plus(end, by) for end in (index.low, index.high)))
    return plus(index, by)


def member(index: Expression | Slice, position: Expression) -> Expression:
    """The index at a position of a slice or of a vector of indices."""
    return plus(position, plus(index.low or ONE, -1)) if isinstance(index, Slice) else element(index, (position,))


def element(array: Any, indices: Sequence[Expression]) -> Expression:
    """`array[indices]`, for scalar indices of its first dimensions. A scalar is its own element."""
    if not indices or array.type.rank == 0:
        return array
    type = Type(array.type.element, array.type.rank - len(indices))
    match array:
        case Name():
            return indexed(array, indices)
        case Index(base):
            own, rest = from_one(array), list(indices)
            merged: list[Any] = [member(index, rest.pop(0)) if rest and keeps_axis(index) else index for index in own]
            if isinstance(base, Name):
                return replace(indexed(base, (*merged, *rest)), span=array.span)
            if not any(map(keeps_axis, merged)):
                return element(base, (*merged, *rest))
        case Conditional(condition, if_true, if_false):
            return Conditional(condition, element(if_true, indices), element(if_false, indices), type)
        case Tabulate(name, _, body):
            return element(substituted(body, {name: indices[0]}), indices[1:])
        case Call(function, arguments) if function in ELEMENTWISE:
            return replace(array, arguments=tuple(element(argument, indices) for argument in arguments), type=type)
        case Call():
            return _element_of_call(array, indices, type)
    raise Unresolved


def _element_of_call(array: Any, indices: Sequence[Expression], type: Type) -> Expression:
    function, arguments, (head, *tail) = array.function, array.arguments, indices
    ranks = tuple(argument.type.rank for argument in arguments if hasattr(argument, "type"))
    if function in REPEATS and len(indices) >= len(arguments) - 1:
        return element(arguments[0], indices[len(arguments) - 1 :])
    if function in RELABELS and ranks == (1,):
        return element(arguments[0], indices)
    if function == "reshape" and not type.rank:  # As NumPy's `z[:, None]`, it may only add axes of length 1.
        own = [index for index, size in zip(indices, arguments[1:], strict=True) if size != ONE]
        if len(own) == 1 == ranks[0]:
            return element(arguments[0], own)
    if function == "transpose" and tail:
        return element(arguments[0], indices[::-1])
    if function == "stack" and isinstance(head, Literal) and 1 <= head.value <= len(arguments):
        return element(arguments[int(head.value) - 1], tail)
    if function == "head":
        return element(arguments[0], indices)
    if function == "segment":
        return element(arguments[0], (plus(head, plus(arguments[1], -1)), *tail))
    if function == "matmul" and ranks[0] == 2:
        row = Type(type.element, array.type.rank - 1)
        return element(replace(array, arguments=(element(arguments[0], (head,)), arguments[1]), type=row), tail)
    if function == "matmul" and isinstance(arguments[1], Name | Index):
        return replace(array, arguments=(arguments[0], indexed(arguments[1], (Slice(), head))), type=type)
    raise Unresolved
