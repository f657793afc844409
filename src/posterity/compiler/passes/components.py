"""Copies of a model in which a mixture that is stated once, not row by row, is held to one of its components."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from posterity.analysis.graph.expressions import Unresolved, call, indexed
from posterity.analysis.graph.rounds import Fixed, Rounds
from posterity.compiler.model import CompiledModel, compile_model
from posterity.compiler.target import Target
from posterity.ir import nodes as ir
from posterity.ir.kernel.code import TUNED
from posterity.ir.memo import once_per_program
from posterity.ir.traversal import assigned_names, mentioned_names, rewrite, walk, without_prints


def single_components(target: Target, most: int) -> Iterator[Target]:
    """Targets with the same coordinates: one for each choice of components or, if those are many, for each alone."""
    if not isinstance(target, CompiledModel) or not (leaning := _leaning(target.program)):
        return
    program, terms = leaning
    try:
        counts = {name: _count(each, target) for name, each in terms.items()}
    except Unresolved:
        return
    if sum(counts.values()) > most:
        return
    free = {name: np.zeros(count) for name, count in counts.items()}
    sizes = {_size_of(name): np.array(count) for name, count in counts.items()}
    model = compile_model(program, target.data | free | sizes, target.seed)
    model.gradient_entry()  # Its copies then share what is prepared from the data.
    held = [[(name, row) for row in np.where(np.eye(count), 0.0, -np.inf)] for name, count in counts.items()]
    for choice in product(*held) if math.prod(counts.values()) <= most else ((one,) for each in held for one in each):
        yield model.with_data(dict(choice))


def _size_of(table: str) -> str:
    return f"size of {table}"


def _is_mixture(node: ir.Node) -> bool:
    return isinstance(node, ir.Call) and node.function in ("log_sum_exp", "log_mix") and not node.type.rank


def _count(terms: tuple, target: CompiledModel) -> int:
    """The terms are two numbers, or a vector. Raises `Unresolved`."""
    if len(terms) == 2:
        return 2
    fixed = Fixed(target.data)

    def sizes(shape: Any) -> tuple[int, ...]:
        return tuple(int(fixed.value(size, Rounds()).item()) for size in shape)

    for node in walk((*target.program.definitions, *target.program.model)):
        if isinstance(node, ir.Variable) and node.name in mentioned_names(terms):
            fixed.shapes[node.name] = sizes(node.shape)
    return sizes(fixed.shape(terms[0]))[0]


@once_per_program
def _leaning(program: ir.Program) -> tuple[ir.Program, dict[str, tuple]] | None:
    """The program with a table of log weights added to each mixture's terms, and those terms by their table."""
    sections = (*program.definitions, *program.model)
    if not any(map(_is_mixture, walk(sections))):
        return None
    # A mixture of mixtures made in a loop is the last step of a recursion, as in a hidden Markov model.
    loops = (node for node in walk(sections) if isinstance(node, ir.For | ir.While))
    recursive = assigned_names(tuple(loop for loop in loops if any(map(_is_mixture, walk(loop)))))
    found: dict[str, tuple] = {}

    def lean(node: Any) -> Any:
        if not _is_mixture(node) or mentioned_names(node) & recursive:
            return node
        first = int(node.function == "log_mix")
        table, terms = ir.Name(f"{TUNED}leanings:{len(found)}", ir.Type("real", 1)), node.arguments[first:]
        if len(terms) == 1 and terms[0].type.rank != 1:
            return node
        found[table.name] = terms
        weights = [table] if len(terms) == 1 else [indexed(table, (ir.Literal(k),)) for k in (1, 2)]
        return replace(node, arguments=(*node.arguments[:first], *map(call, ["add"] * 2, terms, weights)))

    def outside_loops(body: ir.Body) -> ir.Body:
        def restated(statement: Any) -> Any:
            if isinstance(statement, ir.Block):
                return replace(statement, body=outside_loops(statement.body))
            if isinstance(statement, ir.If):
                return replace(
                    statement, then=outside_loops(statement.then), otherwise=outside_loops(statement.otherwise)
                )
            return statement if isinstance(statement, ir.For | ir.While) else rewrite(statement, lean)

        return tuple(map(restated, body))

    definitions, model, data = outside_loops(program.definitions), outside_loops(program.model), program.data
    for name in found:
        size = ir.Variable(_size_of(name), ir.INT)
        data += (size, ir.Variable(name, ir.Type("real", 1), (ir.Name(size.name, ir.INT),)))
    leaning = replace(program, data=data, definitions=definitions, model=model, generated=())
    return (without_prints(leaning), found) if found else None
