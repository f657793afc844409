"""Cuts a program down to the statements that some of its statements depend on."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any

from posterity.analysis.provenance import functions_with
from posterity.ir.nodes import (
    Apply,
    Assign,
    Block,
    Body,
    Break,
    Continue,
    Declare,
    Evaluate,
    Factor,
    For,
    If,
    Program,
    Reject,
    Statement,
    Term,
    Unknown,
    Unpack,
    While,
)
from posterity.ir.traversal import assigned_names, mentioned_names, walk

Wanted = Callable[[Statement], bool]


def _simple_statements(body: Body, control: frozenset[str] = frozenset()) -> Iterator[tuple[Any, set[str]]]:
    """Each statement that holds no others, with the names that it, or what decides whether it runs, reads."""
    for statement in body:
        match statement:
            case For(_, low, high, inner):
                yield from _simple_statements(inner, control | mentioned_names((low, high)))
            case While(condition, inner):
                yield from _simple_statements(inner, control | mentioned_names(condition))
            case If(condition, then, otherwise):
                yield from _simple_statements(then + otherwise, control | mentioned_names(condition))
            case Block(inner):
                yield from _simple_statements(inner, control)
            case _:
                yield statement, mentioned_names(statement) | control


def _written(statement: Statement) -> set[str]:
    match statement:
        case Declare(variable):
            return {variable.name}
        case Unpack(names):
            return {name.name for name in names}
    return assigned_names(statement) if isinstance(statement, Assign) else set()


def trimmed(body: Body, stays: Wanted) -> Body:
    """Without the loops and branches that are left with nothing to do."""
    kept: list[Statement] = []
    for statement in body:
        if isinstance(statement, If):
            then, otherwise = trimmed(statement.then, stays), trimmed(statement.otherwise, stays)
            kept += [replace(statement, then=then, otherwise=otherwise)] if then or otherwise else []
        elif isinstance(statement, For | While | Block):
            inner = trimmed(statement.body, stays)
            works = not all(isinstance(each, Break | Continue) for each, _ in _simple_statements(inner))
            kept += [replace(statement, body=inner)] if works or (inner and isinstance(statement, Block)) else []
        elif isinstance(statement, Break | Continue) or stays(statement):
            kept.append(statement)
    return tuple(kept)


def sliced(program: Program, wanted: Wanted) -> Program:
    """The wanted statements of the definitions and the model, with all that they read. Nothing is generated."""
    chosen = {id(each): each for each, _ in _simple_statements(program.definitions + program.model) if wanted(each)}
    needed = {name for statement in chosen.values() for name in _written(statement)}

    def stays(statement: Statement) -> bool:
        return id(statement) in chosen or bool(_written(statement) & needed)

    while True:
        definitions, model = trimmed(program.definitions, stays), trimmed(program.model, stays)
        if (read := mentioned_names(definitions + model)) <= needed:
            return replace(program, definitions=definitions, model=model, generated=())
        needed.update(read)


def computed_from(program: Program, names: Collection[str]) -> set[str]:
    """These names, and those of all variables whose values depend on theirs."""
    statements, found = list(_simple_statements(program.setup + program.definitions + program.model)), set(names)
    sized = [(statement, read) for statement, read in statements if not isinstance(statement, Declare)]
    sized += [(each, mentioned_names(each.value or ())) for each, _ in statements if isinstance(each, Declare)]
    while more := {name for statement, read in sized if read & found for name in _written(statement)} - found:
        found |= more
    return found


def bare_prior(program: Program, observations: Collection[str]) -> Program:
    """A program that has lost its likelihood, without what was computed for the likelihood alone.

    A declared bound or a `reject` cuts the prior, unless it reads observations: then it is a likelihood of zero.
    """
    observed, adding = computed_from(program, observations), functions_with(program, (Factor, Term))
    statements = _simple_statements(program.definitions + program.model)
    reads_observations = {id(statement) for statement, read in statements if (read | _written(statement)) & observed}

    def wanted(statement: Statement) -> bool:
        if isinstance(statement, Unknown | Factor | Term):
            return True
        if any(isinstance(node, Apply) and node.function in adding for node in walk(statement)):
            return True
        constrained = isinstance(statement, Declare) and statement.variable.constraint is not None
        return (constrained or isinstance(statement, Reject | Evaluate)) and id(statement) not in reads_observations

    return sliced(program, wanted)
