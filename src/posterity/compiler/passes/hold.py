"""Marks as `held` the real unknowns that gradients cannot serve, so that Gibbs updates take them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from posterity.compiler.passes.pairing import name_of, reads_target
from posterity.ir.nodes import Assign, Call, Conditional, Declare, Factor, If, Name, Node, Unknown, While
from posterity.ir.reach import reachable
from posterity.ir.traversal import children, mentioned_names, rewrite, walk
from posterity.languages.definition import Translation

# Functions whose value jumps as a real argument moves, and families whose density does.
JUMPS = frozenset({
    "less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "step", "int_step", "floor", "ceil",
    "round", "trunc", "to_int", "rank", "sort_indices_asc", "sort_indices_desc",
})  # fmt: skip
JUMPING_FAMILIES = frozenset({"interval"})


def hold(translation: Translation, at_jumps: bool = True) -> Translation:
    """Holding a real at a jump is a matter of speed. Holding one whose bounds are held is needed for a right answer."""
    program = translation.program
    unknowns = [node for node in walk(program.definitions) if isinstance(node, Unknown)]
    discrete = {name_of(each.place) for each in unknowns if each.place.type.element == "int" or each.held}
    body = program.definitions + program.model
    if not discrete and not (at_jumps and any(_jumping(body))):
        return translation
    if not discrete and reads_target(program):
        return translation  # It stands for the whole density, which Gibbs updates never compute.

    parents: dict[str, set[str]] = {}
    ancestors: dict[str, set[str]] = {}
    jumps: dict[str, set[str]] = {}
    for name, value in _definitions(body):
        parents.setdefault(name, set()).update(_real_names(value))
        jumps.setdefault(name, set()).update(_jumping(value))
        ancestors.setdefault(name, set()).update(mentioned_names(value))
    weighed = reachable(mentioned_names(program.model), ancestors)
    at_a_jump = {*_jumping(program.model), *(name for each in weighed for name in jumps.get(each, ()))}
    jumping = reachable(at_a_jump, parents)
    names = {name_of(each.place) for each in unknowns}
    held = discrete | (jumping & names if at_jumps else set())

    # A held value that moved would shift every real whose coordinates it scales. Its own bounds are walls to NUTS.
    tied = [
        {name_of(each.place), *names & reachable(mentioned_names(each.constraint or ()), ancestors)}
        for each in unknowns
    ]
    while more := {name for group in tied if group & held for name in group} - held:
        held |= more
    if held == discrete:
        return translation

    def mark(node: Any) -> Any:
        is_new = isinstance(node, Unknown) and name_of(node.place) in held - discrete
        return replace(node, held=True) if is_new else node

    return replace(translation, program=replace(program, definitions=rewrite(program.definitions, mark)))


def _definitions(body: tuple) -> Iterator[tuple[str, Node]]:
    for node in walk(body):
        if isinstance(node, Assign):
            yield name_of(node.place), node.value
        elif isinstance(node, Declare) and node.value:
            yield node.variable.name, node.value


def _real_names(tree: Any) -> set[str]:
    return {node.name for node in walk(tree) if isinstance(node, Name) and node.type.element == "real"}


def _jumping(tree: Any) -> Iterator[str]:
    """The real variables that a jump reads. A branch is no jump: smooth functions are often written in pieces."""
    is_call, is_factor = isinstance(tree, Call), isinstance(tree, Factor)
    if (is_call and tree.function in JUMPS) or (is_factor and tree.law.family in JUMPING_FAMILIES):
        yield from _real_names(tree)
    else:
        for child in tree if isinstance(tree, tuple) else children(tree):
            if not (isinstance(tree, If | While | Conditional) and child is tree.condition):
                yield from _jumping(child)
