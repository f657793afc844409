"""Cuts a program down to the statements that some of its statements depend on."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any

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


def sliced(program: Program, wanted: Wanted) -> Program:
    """The wanted statements of the definitions and the model, with all that they read. Nothing is generated."""
    statements = list(_simple_statements(program.definitions + program.model))
    chosen = {id(statement) for statement, _ in statements if wanted(statement)}
    needed: set[str] = set()
    while True:

        def kept(body: Body) -> Body:
            return tuple(new for statement in body if (new := trimmed(statement)))

        def trimmed(statement: Any) -> Any:
            if isinstance(statement, If):
                then, otherwise = kept(statement.then), kept(statement.otherwise)
                return replace(statement, then=then, otherwise=otherwise) if then or otherwise else None
            if isinstance(statement, For | While | Block):
                inner = kept(statement.body)
                exits_only = all(isinstance(each, Break | Continue) for each, _ in _simple_statements(inner))
                return (
                    replace(statement, body=inner)
                    if inner and (isinstance(statement, Block) or not exits_only)
                    else None
                )
            stays = id(statement) in chosen or isinstance(statement, Break | Continue) or _written(statement) & needed
            return statement if stays else None

        definitions, model = kept(program.definitions), kept(program.model)
        declared = {name for each, _ in statements if id(each) in chosen for name in _written(each)}
        if (read := mentioned_names(definitions + model) | declared) <= needed:
            return replace(program, definitions=definitions, model=model, generated=())
        needed |= read


def computed_from(program: Program, names: Collection[str]) -> set[str]:
    """These names, and those of all variables whose values depend on theirs."""
    statements, found = list(_simple_statements(program.setup + program.definitions + program.model)), set(names)
    sized = [(statement, read) for statement, read in statements if not isinstance(statement, Declare)]
    sized += [(each, mentioned_names(each.value or ())) for each, _ in statements if isinstance(each, Declare)]
    while more := {name for statement, read in sized if read & found for name in _written(statement)} - found:
        found |= more
    return found


def functions_holding(program: Program, kinds: Any) -> set[str]:
    """The functions in which a node of these kinds is reached."""
    nodes = {function.name: list(walk(function.body)) for function in program.functions}
    found = {name for name in nodes if any(isinstance(node, kinds) for node in nodes[name])}
    calls = {name: {node.function for node in nodes[name] if isinstance(node, Apply)} for name in nodes}
    while callers := {name for name in calls if calls[name] & found} - found:
        found |= callers
    return found


def bare_prior(program: Program, observations: Collection[str]) -> Program:
    """A program that has lost its likelihood, without what was computed for the likelihood alone.

    A declared bound or a `reject` cuts the prior, unless it reads observations: then it is a likelihood of zero.
    """
    observed, adding = computed_from(program, observations), functions_holding(program, Factor | Term)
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
