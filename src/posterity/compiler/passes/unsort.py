"""Exchangeable values that are read only through `sort` are sampled in order, and shuffled afterwards.

That is how JAGS models order cut points and the means of a mixture. As written, it has a mode for each permutation.
"""

import math
from dataclasses import replace
from typing import Any

from posterity.analysis.graph.expressions import ONE, Unresolved, call, indexed, plus
from posterity.compiler.passes.pairing import Pair, Pairing, exchanged, name_of, without_starts
from posterity.ir import nodes as ir
from posterity.ir.traversal import mentioned_names, rewrite, walk
from posterity.languages.definition import Translation

VECTOR = ir.Type("real", 1)


def unsort(translation: Translation) -> Translation:
    nodes = walk(translation.program.definitions + translation.program.model)
    names = [name for node in nodes if (name := _sorted_name(node))]
    if not names:
        return translation
    pairing = Pairing(translation)
    for pair in pairing.pairs():
        # The other two mentions are the `Unknown` and its factor.
        only_sorted = pair.name in names and pairing.mentions[pair.name] == 2 + names.count(pair.name)
        if only_sorted and (size := _exchangeable_size(pair, pairing)):
            return unsort(_in_order(pair, size, pairing))
    return translation


def _sorted_name(node: Any) -> str:
    is_sort = isinstance(node, ir.Call) and node.function == "sort_asc" and isinstance(node.arguments[0], ir.Name)
    return name_of(node.arguments[0]) if is_sort and node.type == VECTOR else ""


def _exchangeable_size(pair: Pair, pairing: Pairing) -> int | None:
    """Of a vector that one rising loop fills, with the same law and bounds for each element."""
    match pair.unknown.loops, pair.unknown.statement.place:
        case (loop,), ir.Index(ir.Name() as vector, (ir.Name(counter),), origin=1) if counter == loop.counter:
            varies = pair.factor.loops[0].counter in mentioned_names((pair.law, pair.constraint))
            if varies or (pair.constraint and pair.constraint.kind != "bounds"):
                return None
            try:
                (size,) = pairing.shape(vector)
                return size if (pairing.size(loop.low), pairing.size(loop.high)) == (1, size) else None
            except Unresolved:
                return None
    return None


def _in_order(pair: Pair, size: int, pairing: Pairing) -> Translation:
    """The ordered values get a name of their own, so that starting values need not be in order."""
    unknown, program = pair.unknown.statement, pairing.program
    vector, (position,) = unknown.place.base, unknown.place.indices
    ordered = replace(vector, name=f"{pair.name}:ordered")
    lower, upper = unknown.constraint.arguments if unknown.constraint else (None, None)
    before = indexed(ordered, (plus(position, -1),))
    lower = ir.Conditional(call("greater", position, ONE), before, lower or ir.Literal(-math.inf), ir.REAL)
    place = replace(unknown.place, base=ordered)
    own = replace(unknown, place=place, constraint=ir.Constraint("bounds", (lower, upper), span=unknown.span))
    definitions = exchanged(program.definitions, {pair.unknown: (own, ir.Assign(unknown.place, place))})
    declared = ir.Declare(ir.Variable(ordered.name, VECTOR, (ir.Literal(size),), reported=False))

    def unsorted(node: Any) -> Any:
        return vector if _sorted_name(node) == pair.name else node

    keys = ir.Draw(ir.Law("uniform", (ir.Call("fill", (ir.Literal(0.0), ir.Literal(size)), VECTOR), ONE)), VECTOR)
    shuffled = ir.Assign(vector, indexed(ordered, (ir.Call("sort_indices_asc", (keys,), ir.Type("int", 1)),)))
    program = replace(
        program,
        definitions=(declared, *rewrite(definitions, unsorted)),
        model=(*rewrite(program.model, unsorted), ir.Term(ir.Literal(math.lgamma(size + 1)), span=unknown.span)),
        generated=(shuffled, *program.generated),
    )
    return without_starts(pairing.translation, program, {pair.name})
