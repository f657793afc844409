"""Unknowns that nothing else reads leave the sampler, and are drawn forward from their distributions.

The BUGS translation does this itself, element by element, since there it is the meaning of the language.
"""

from dataclasses import replace

from posterity.analysis.graph.expressions import Unresolved
from posterity.compiler.passes.pairing import Pair, Pairing, drawn, exchanged, name_of, one_at_a_time, without_starts
from posterity.ir import nodes as ir
from posterity.ir.traversal import assigned_names, walk
from posterity.languages.definition import Translation
from posterity.maths import domains

TOTAL_FUNCTIONS = ("add", "subtract", "multiply", "negate", "matmul", "dot_product", "exp", "inv_logit")


def prune(translation: Translation) -> Translation:
    while True:
        pairing = Pairing(translation)
        # The two mentions are the `Unknown` and the factor.
        if not any(pairing.mentions[name] == 2 for name in pairing.variables):
            return translation
        draws = {
            pair: body
            for pair in pairing.pairs()
            if pairing.mentions[pair.name] == 2 and (body := _draws(pair, pairing))
        }
        if not draws:
            return translation
        program = replace(
            translation.program,
            definitions=exchanged(translation.program.definitions, {pair.unknown: () for pair in draws}),
            model=exchanged(translation.program.model, {pair.factor: () for pair in draws}),
            generated=(*(statement for body in draws.values() for statement in body), *translation.program.generated),
        )
        translation = without_starts(translation, program, {pair.name for pair in draws})


def _draws(pair: Pair, pairing: Pairing) -> ir.Body:
    """Nothing, unless the factor integrates to 1 over the unknown's range, whatever the other unknowns are."""
    row, constraint = pair.row, pair.constraint
    if not row.draw or row.discrete != (pair.place.type.element == "int") or any(p.optional for p in row.parameters):
        return ()
    kind = constraint.kind if constraint and constraint.kind not in ("bounds", "affine") else None
    if kind != row.support.constraint or not _always_valid(pair, pairing):
        return ()
    try:
        loops, place, law, bounds = one_at_a_time(pair, pairing)
    except Unresolved:
        return ()
    if constraint and constraint.kind == "bounds":
        for declared, limit, end, sign in zip(
            bounds, (law.lower, law.upper), row.support.bounds(law.arguments), (1, -1), strict=True
        ):
            if declared and not any(_is_outside(declared, edge, sign) for edge in (limit, end)):
                return ()
    return drawn(loops, place, law)


def _is_outside(declared: ir.Expression, edge: ir.Expression | None, sign: int) -> bool:
    if isinstance(declared, ir.Literal) and isinstance(edge, ir.Literal):
        return sign * declared.value <= sign * edge.value
    return declared == edge


def _always_valid(pair: Pair, pairing: Pairing) -> bool:
    """A factor also rejects invalid arguments, and so confines the unknowns that they read."""
    if not pairing.is_fixed((pair.law.lower, pair.law.upper)):
        return False
    for argument, parameter in zip(pair.law.arguments, pair.row.parameters, strict=False):
        if pairing.is_fixed(argument):
            continue
        positive = parameter.domain in (domains.positive, domains.not_negative) and _is_positive(argument, pairing)
        finite = parameter.domain in (domains.FINITE, domains.CHECKED_FINITE) and _is_total(argument, pairing)
        if pair.row.relations or not (positive or finite):
            return False
    return True


def _is_total(expression: ir.Node, pairing: Pairing) -> bool:
    """Whether it has a value wherever the unknowns do, and so has every variable that it is computed from."""
    pending, seen = [expression], set()
    while pending:
        match node := pending.pop():
            case ir.Call(function, arguments) if function in TOTAL_FUNCTIONS:
                pending += arguments
            case ir.Call("divide", (dividend, ir.Literal())):
                pending.append(dividend)
            case ir.Index(array, indices) if pairing.is_fixed(indices):
                pending.append(array)
            case ir.Name(name) if name not in seen:
                seen.add(name)
                for statement in pairing.program.definitions:
                    writers = [each for each in walk(statement) if _writes(each, name)]
                    if writers and any(isinstance(each, ir.If | ir.While) for each in walk(statement)):
                        return False  # It may be left without a value.
                    pending += writers
            case ir.Assign(value=value) | ir.Declare(value=value):
                pending.append(value)  # type: ignore[arg-type]
            case _ if not isinstance(node, ir.Literal | ir.Name):
                return False
    return True


def _writes(node: ir.Node, name: str) -> bool:
    if isinstance(node, ir.Declare):
        return node.variable.name == name and node.value is not None
    return isinstance(node, ir.Assign | ir.Unpack) and name in assigned_names(node)


def _is_positive(expression: ir.Node, pairing: Pairing) -> bool:
    match expression:
        case ir.Literal(value):
            return value > 0
        case ir.Call("exp", (exponent,)):
            return _is_total(exponent, pairing)
        case ir.Call("add" | "multiply" | "divide" | "sqrt" | "inv_sqrt" | "inv" | "square", arguments):
            return all(_is_positive(argument, pairing) for argument in arguments)
    return name_of(expression) in pairing.positive_names
