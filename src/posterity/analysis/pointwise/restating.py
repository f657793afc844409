"""Restates terms that are about many values at once as loops with a statement for each. The density is unchanged."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from posterity.analysis.graph.expressions import ELEMENTWISE, Unresolved, element, plainly_indexed, substituted
from posterity.analysis.pointwise.sites import array_name, bound_names, enclosures, fresh
from posterity.ir import nodes as ir
from posterity.ir.traversal import assigned_names, mentioned_names, rewrite, walk

# These act on each element when they have so many arguments.
MIXING = {"log_mix": 3, "log_sum_exp": 2}
ZEROS = (ir.Literal(0.0), ir.Call("to_real", (ir.Literal(0),), ir.REAL))


def restated(program: ir.Program) -> ir.Program:
    if not any(isinstance(node, ir.Term) for node in walk(program.model)):
        return program
    selections = _selections(program)

    def in_a_loop(node: Any) -> Any:
        return _in_a_loop(node, selections) if isinstance(node, ir.Term) and not node.jacobian else node

    model = rewrite(rewrite(_ungathered(program), in_a_loop), _in_branches)
    return program if model is program.model else replace(program, model=model)


def _summed(term: ir.Term) -> Any:
    match term.value:
        case ir.Call("sum", (array,)):
            return array
    return term.value


def _ungathered(program: ir.Program) -> ir.Body:
    """The model, in which a variable that only gathers terms, as in `target += sum(log_lik)`, is passed over."""
    model = program.model
    for term in program.model:
        array = _summed(term) if isinstance(term, ir.Term) and not term.jacobian else None
        if isinstance(array, ir.Name) and not array.type.rank:
            model = _without_total(program.definitions, model, array, term)
        elif isinstance(array, ir.Name) and (loop := _filling(program, array, term)):

            def added(node: Any, name: str = array.name) -> Any:
                is_element = isinstance(node, ir.Assign) and array_name(node.place) == name
                return ir.Term(node.value, span=node.span) if is_element else node

            # A loop of the definitions has to stay, and is run again.
            place = loop if any(statement is loop for statement in model) else term
            model = tuple(rewrite(loop, added) if each is place else each for each in model)
            model = tuple(each for each in model if each is not term)
    return model


def _without_total(definitions: ir.Body, model: ir.Body, total: ir.Name, term: ir.Statement) -> ir.Body:
    """The model with a term for each `lprior += ...`, in place of `target += lprior`, if that means the same."""

    def is_user(each: ir.Statement) -> bool:
        declares = isinstance(each, ir.Declare) and each.variable.name == total.name
        return bool(each.value) if declares else total.name in mentioned_names(each)  # type: ignore[union-attr]

    def added(node: Any) -> Any:
        if isinstance(node, ir.Assign) and node.place == total and (summand := _added_to(total, node.value)):
            return ir.Term(summand, span=node.span)
        return node

    *users, last = filter(is_user, definitions + model)
    if not users or last is not term:
        return model
    first, *others = users
    match first:
        case ir.Declare(ir.Variable(total.name), value) | ir.Assign(ir.Name(total.name), value) if value:
            start = () if value in ZEROS else (ir.Term(value, span=first.span),)
        case _:
            return model
    stated: dict[int, ir.Body] = {id(first): start} | {id(each): (rewrite(each, added),) for each in others}
    if any(total.name in mentioned_names(body) for body in stated.values()):
        return model
    # Statements of the definitions have to stay, and are run again at the start of the model.
    again: ir.Body = ()
    for at, each in enumerate(definitions):
        if body := stated.get(id(each)):
            changed = assigned_names(definitions[at:]) - bound_names(body) - {total.name}
            if changed & mentioned_names(body) or any(isinstance(node, ir.Term | ir.Factor) for node in walk(each)):
                return model
            again += body
    return again + tuple(new for each in model if each is not term for new in stated.get(id(each), (each,)))


def _added_to(total: ir.Name, value: Any) -> Any:
    """The rest of a sum that starts with `total`, or None."""
    match value:
        case ir.Call("add", (first, rest)) if first == total:
            return rest
        case ir.Call("subtract", (first, rest)) if first == total:
            return ir.Call("multiply", (ir.Literal(-1.0), rest), ir.REAL)
        case ir.Call("add" | "subtract", (first, last)) if start := _added_to(total, first):
            return replace(value, arguments=(start, last))
    return None


def _filling(program: ir.Program, array: ir.Name, term: ir.Statement) -> ir.For | None:
    """The loop that gives each element its one value. Nothing else may touch the array."""
    body = program.definitions + program.model
    declared = [each for each in body if isinstance(each, ir.Declare) and each.variable.name == array.name]
    users = [each for each in body if each is not term and array.name in mentioned_names(each)]
    if len(declared) != 1 or declared[0].value or len(users) != 1 or not isinstance(loop := users[0], ir.For):
        return None
    assignments = [
        (statement, around)
        for statement, around in enclosures((loop,))
        if isinstance(statement, ir.Assign) and array_name(statement.place) == array.name
    ]
    for statement, around in assignments:
        counters = tuple(ir.Name(each.counter, ir.INT) for each in around if isinstance(each, ir.For))
        if getattr(statement.place, "indices", None) != counters:
            return None
    if sum(node == array for node in walk(loop)) != len(assignments) or _most_assignments((loop,), array.name) != 1:
        return None
    if any(each is loop for each in program.definitions):
        later = program.definitions[next(at for at, each in enumerate(program.definitions) if each is loop) :]
        if (assigned_names(later) - bound_names(loop) - {array.name}) & mentioned_names(loop):
            return None
    return loop


def _most_assignments(body: ir.Body, name: str) -> int:
    """In one round of any loops."""
    count = 0
    for statement in body:
        if isinstance(statement, ir.If):
            count += max(_most_assignments(side, name) for side in (statement.then, statement.otherwise))
        elif isinstance(statement, ir.For | ir.While | ir.Block):
            count += _most_assignments(statement.body, name)
        else:
            count += name in assigned_names(statement)
    return count


def _selections(program: ir.Program) -> dict[str, ir.Expression]:
    """The model's names for parts of the data."""
    data, assigned = {variable.name for variable in program.data}, assigned_names(program.model)
    declared = (each for each in program.model if isinstance(each, ir.Declare) and each.variable.name not in assigned)
    return {
        each.variable.name: rewrite(each.value, plainly_indexed)
        for each in declared
        if isinstance(each.value, ir.Index) and mentioned_names(each.value) <= data
    }


def _in_a_loop(term: ir.Term, selections: dict[str, ir.Expression]) -> ir.Statement:
    array, counter = rewrite(_summed(term), plainly_indexed), fresh(ir.INT)
    counts: list[ir.Expression] = []

    def member(node: Any) -> ir.Expression:
        if not node.type.rank:
            return node
        if isinstance(node, ir.Call) and (
            node.function in ELEMENTWISE or MIXING.get(node.function) == len(node.arguments)
        ):
            return replace(node, arguments=tuple(map(member, node.arguments)), type=ir.Type(node.type.element))
        if isinstance(node, ir.Tabulate) and isinstance(node.body, ir.Density):
            counts.append(node.count)
        return element(node, (counter,))

    def selected(node: Any) -> Any:
        if isinstance(node, ir.Density) and isinstance(value := node.value, ir.Index):
            whole = substituted(value.base, selections)
            return node if whole is value.base else replace(node, value=element(whole, value.indices))  # type: ignore[arg-type]
        return node

    with suppress(Unresolved):
        if array.type.rank == 1 and (value := member(array)) and counts:
            own = ir.Term(rewrite(value, selected), span=term.span)
            return ir.For(counter.name, ir.Literal(1), counts[0], (own,), span=term.span)
    return term


def _in_branches(node: Any) -> Any:
    """A density is a factor. A choice between it and its own tail is censoring."""

    def stated(density: ir.Density) -> ir.Factor | ir.Term:
        if density.kind == "log_density":
            return ir.Factor(density.value, density.law, span=node.span)
        return ir.Term(density, span=node.span)

    match node.value if isinstance(node, ir.Term) and not node.jacobian else None:
        case ir.Density(kind="log_density") as density:
            return stated(density)
        case ir.Conditional(condition, ir.Density() as first, ir.Density() as second) | ir.Call(
            "select", (condition, ir.Density() as first, ir.Density() as second)
        ) if first.value == second.value and [first.kind, second.kind].count("log_density") == 1:
            return ir.If(condition, (stated(first),), (stated(second),), span=node.span)  # type: ignore[arg-type]
    return node
