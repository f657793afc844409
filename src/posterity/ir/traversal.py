"""Generic walks over a program's nodes."""

from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from typing import Any, TypeVar

from posterity.ir.nodes import Assign, Expression, Index, Name, Node, Print, Program, Slice, Unknown

Tree = TypeVar("Tree", bound=Node | tuple)


_FIELD_NAMES: dict[type, tuple[str, ...]] = {}


def _field_names(node: Node) -> tuple[str, ...]:
    if (kind := type(node)) not in _FIELD_NAMES:
        _FIELD_NAMES[kind] = tuple(field.name for field in fields(node) if field.name not in ("span", "type"))
    return _FIELD_NAMES[kind]


def children(node: Node) -> Iterator[Node]:
    for name in _field_names(node):
        member = getattr(node, name)
        if isinstance(member, Node):
            yield member
        elif isinstance(member, tuple):
            yield from (item for item in member if isinstance(item, Node))


def walk(tree: Node | tuple) -> Iterator[Node]:
    """Every node of a tree or a tuple of trees, parents first, in source order."""
    pending = [item for item in reversed(tree) if isinstance(item, Node)] if isinstance(tree, tuple) else [tree]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(list(children(node))))


def rewrite(tree: Tree, rule: Callable[[Any], Any]) -> Tree:
    """Apply `rule` to every node, children first. Within a tuple, it may return a tuple of nodes to splice in."""

    def visit(member: Any) -> Any:
        if isinstance(member, Node):
            old = {name: getattr(member, name) for name in _field_names(member)}
            changed = {name: new for name, value in old.items() if (new := visit(value)) is not value}
            return rule(replace(member, **changed) if changed else member)
        if isinstance(member, tuple):
            items = [item for new in map(visit, member) for item in (new if isinstance(new, tuple) else (new,))]
            same = len(items) == len(member) and all(new is old for new, old in zip(items, member, strict=True))
            return member if same else tuple(items)
        return member

    return visit(tree)


def without_prints(tree: Tree) -> Tree:
    return rewrite(tree, lambda node: () if isinstance(node, Print) else node)


def root(place: Node) -> Name | None:
    """The variable that an expression is, or is a part of."""
    while isinstance(place, Index):
        place = place.base
    return place if isinstance(place, Name) else None


def keeps_axis(index: Expression | Slice) -> bool:
    return isinstance(index, Slice) or index.type.rank > 0


def mentioned_names(tree: Node | tuple) -> set[str]:
    return {node.name for node in walk(tree) if isinstance(node, Name)}


def assigned_names(tree: Node | tuple) -> set[str]:
    return {name.name for node in walk(tree) if isinstance(node, Assign | Unknown) and (name := root(node.place))}


def unknown_names(program: Program) -> list[str]:
    """The variables that hold unknowns, in the order of the sampler's coordinates."""
    places = (root(node.place) for node in walk(program.definitions) if isinstance(node, Unknown))
    return list(dict.fromkeys(place.name for place in places if place))
