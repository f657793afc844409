"""Moves local variables to the top level of the definitions, where the transform of an unknown can read them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from posterity.compiler.binding import declared_names
from posterity.ir import nodes as ir
from posterity.ir.traversal import assigned_names, mentioned_names, walk

EFFECTS = (ir.Factor, ir.Term, ir.Print, ir.Reject, ir.Apply, ir.Closure, ir.Unpack, ir.CurrentTarget, ir.While)


def liftable(program: ir.Program) -> list[ir.Statement]:
    """The model's statements that make locals which have no effects, and are complete before they are read."""
    body = list(_flattened(program.model))
    own = set(declared_names(tuple(body)))
    names = _fit_for_top_level(program, body) if own else set()
    uses = [(x, (assigned_names(x) | set(declared_names((x,)))) & own, mentioned_names(x) & own) for x in body]
    for statement, written, _ in uses:
        if written and any(isinstance(node, EFFECTS) for node in walk(statement)):
            names -= written
    while True:
        count, read_in_model = len(names), set[str]()
        for _, written, read in uses:
            if not written or not written | read <= names or written & read_in_model:
                names -= written
                read_in_model |= read
        if len(names) == count:
            return [statement for statement, written, _ in uses if written & names]


def opened_definitions(program: ir.Program) -> ir.Body:
    """Without the blocks whose locals are all real, and can stand at the top level."""
    definitions: list[ir.Statement] = []
    for statement in program.definitions:
        body = list(_flattened((statement,)))
        real = (x for x in body if isinstance(x, ir.Declare) and x.variable.type.element == "real")
        if isinstance(statement, ir.Block) and _fit_for_top_level(program, real) == set(declared_names(tuple(body))):
            definitions += map(as_definition, body)
        else:
            definitions.append(statement)
    return tuple(definitions)


def as_definition(statement: ir.Statement) -> ir.Statement:
    if not isinstance(statement, ir.Declare):
        return statement
    return replace(statement, variable=replace(statement.variable, reported=False))


def without(body: ir.Body, statements: Sequence[ir.Statement]) -> ir.Body:
    kept = (each for each in body if not any(each is other for other in statements))
    return tuple(replace(x, body=without(x.body, statements)) if isinstance(x, ir.Block) else x for x in kept)


def _flattened(body: ir.Body) -> Iterator[ir.Statement]:
    for statement in body:
        yield from _flattened(statement.body) if isinstance(statement, ir.Block) else (statement,)


def _fit_for_top_level(program: ir.Program, body: Iterable[ir.Statement]) -> set[str]:
    """The locals whose sizes the data fix, and whose names nothing else has."""
    bindings = Counter[str]()
    for node in walk((*program.model, *program.definitions, *program.generated)):
        bindings.update([node.counter] if isinstance(node, ir.For) else declared_names((node,)))  # type: ignore[arg-type]
    data = {variable.name for variable in program.data} | set(declared_names(program.setup))
    variables = (each.variable for each in body if isinstance(each, ir.Declare))
    return {x.name for x in variables if bindings[x.name] == 1 and mentioned_names(x.shape) <= data}
