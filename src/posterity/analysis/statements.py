"""A model's priors and likelihood in words, as they were understood."""

import math
from dataclasses import dataclass, replace

from posterity.analysis.provenance import users_name
from posterity.analysis.split import Part, Split
from posterity.errors import Span
from posterity.ir import nodes as ir
from posterity.ir.printer import show
from posterity.ir.traversal import mentioned_names, rewrite, root, unknown_names, walk
from posterity.maths.distributions import DISTRIBUTIONS

LONGEST = 160
UNBOUNDED_KINDS = ("affine", "ordered", "positive_ordered", "sum_to_zero", "cov_matrix", "cholesky_factor_cov")


@dataclass(frozen=True)
class Reading:
    """`understood` is empty where the model's own text says it better."""

    written: str
    understood: str
    span: Span | None


@dataclass(frozen=True)
class Prior:
    """With no statements it is flat, and then improper unless it is `confined`."""

    name: str
    bounds: str
    confined: bool
    statements: list[Reading]
    doubtful: bool  # A statement that may be prior or likelihood bears on it.


def readable(node: ir.Node) -> str:
    """As the printer shows it, with the user's names, named arguments, and no more digits than a reader wants."""

    def rule(node: ir.Node) -> ir.Node:
        match node:
            case ir.Name():
                return replace(node, name=users_name(node.name) or "i")
            case ir.Literal(value=float(value)):
                return ir.Name(f"{value:.6g}", node.type)
            case ir.Call("inv_sqrt", (value,)):
                return ir.Name(f"1 / sqrt({show(value)})", node.type)
            case ir.Law(family=str(family)) if family in DISTRIBUTIONS:
                names = (parameter.name for parameter in DISTRIBUTIONS[family].parameters)
                named = ", ".join(f"{name} = {show(value)}" for name, value in zip(names, node.arguments, strict=False))
                cut = f", truncated {_range(node.lower, node.upper)}" if node.lower or node.upper else ""
                return ir.Name(f"{family}({named}){cut}", ir.REAL)
        return node

    return " ".join(show(rewrite(rewrite(node, _sd_of_precision), rule)).split())


def _sd_of_precision(node: ir.Node) -> ir.Node:
    match node:
        case ir.Call("inv_sqrt", (ir.Literal(precision),)) if precision > 0:
            return ir.Literal(precision**-0.5)
    return node


def _range(lower: ir.Node | None, upper: ir.Node | None) -> str:
    if lower and upper:
        return f"to between {show(lower)} and {show(upper)}"
    return f"below {show(lower)}" if lower else f"above {show(upper)}" if upper else ""


def reading_of(statement: ir.Statement) -> Reading:
    span = statement.span
    tables = any(users_name(name) == "rows" and ":" in name or "#" in name for name in mentioned_names(statement))
    understood = "" if tables or isinstance(statement, ir.Term) else readable(statement)
    written = span.text.rstrip(";") if span else ""
    if len(understood) > LONGEST and written:
        understood = ""
    return Reading(written if len(written) <= LONGEST else f"{written[:LONGEST]}…", understood, span)


def readings(parts: list[Part]) -> list[Reading]:
    """One for each place in the source, which a language may have made into several statements."""
    found: dict[object, Reading] = {}
    for part in parts:
        span = part.statement.span
        found.setdefault((span.source.name, span.start, span.end) if span else part, reading_of(part.statement))
    return list(found.values())


def priors(split: Split) -> list[Prior]:
    program = split.program
    constraints: dict[str, list[ir.Constraint | None]] = {}
    for node in walk(program.definitions):
        if isinstance(node, ir.Unknown) and (place := root(node.place)):
            constraints.setdefault(place.name, []).append(node.constraint)
    parts = [(part, _subjects(part)) for part in split.parts if part.role != "likelihood"]

    def statements(name: str, role: str) -> list[Reading]:
        return readings([part for part, subjects in parts if name in subjects and part.role == role])

    return [
        Prior(
            users_name(name),
            "; ".join(list(dict.fromkeys(map(_bounds, constraints[name])))[:3]),
            all(map(_confines, constraints[name])),
            statements(name, "prior"),
            bool(statements(name, "unclear")),
        )
        for name in unknown_names(program)
    ]


def _subjects(part: Part) -> frozenset[str]:
    reads, statement = part.sighting.value, part.statement
    if isinstance(statement, ir.Factor) and (place := root(statement.value)) and place.name in reads.unknowns:
        return frozenset([place.name])
    return frozenset(name for density in reads.densities for name in density.left.unknowns) or reads.unknowns


def _finite(bound: ir.Expression | None) -> ir.Expression | None:
    return None if isinstance(bound, ir.Literal) and math.isinf(bound.value) else bound


def _bounds(constraint: ir.Constraint | None) -> str:
    if constraint is None or constraint.kind == "affine":
        return "none"
    if constraint.kind != "bounds":
        return constraint.kind.replace("_", " ")
    lower, upper = (bound and readable(bound) for bound in map(_finite, constraint.arguments))
    if lower and upper:
        return f"{lower} to {upper}"
    return f"≥ {lower}" if lower else f"≤ {upper}" if upper else "none"


def _confines(constraint: ir.Constraint | None) -> bool:
    if constraint is None or constraint.kind.startswith(UNBOUNDED_KINDS):
        return False
    return all(map(_finite, constraint.arguments))
