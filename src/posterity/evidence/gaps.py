"""Missing values that share a left side with observed ones, as in a `dmnorm` with gaps or `append_row(y, missing)`.

Their distribution is part of the likelihood, so they have no prior. Each is lent one, and the likelihood is divided by
it, which leaves the integral over them as it was.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from posterity.analysis.provenance import users_name
from posterity.analysis.slicing import computed_from, trimmed
from posterity.analysis.split import Part, Split
from posterity.compiler.passes.pairing import name_of
from posterity.errors import ModelError
from posterity.evidence.recipe import declared_bounds
from posterity.ir import nodes as ir
from posterity.ir.traversal import mentioned_names, rewrite, unknown_names, walk

# Their results hold every element of their arrays once.
JOINING = ("concatenate", "append_row", "append_col", "append_array", "stack", "flatten", "flatten_by_column")


def gaps_of(split: Split, acyclic: bool) -> set[str]:
    """In an `acyclic` graph, every unknown element is known to be on some left side."""
    with_priors = {name for part in split.of("prior") for name in part.sighting.value.unknowns}
    partial = [
        part
        for part in split.of("likelihood")
        if isinstance(part.statement, ir.Factor) and part.sighting.value.unknowns - with_priors
    ]
    found = (name for part in partial for name in _Copies(split.program, part, acyclic).of(part.statement.value))
    return set(found) - with_priors


class _Copies:
    def __init__(self, program: ir.Program, part: Part, acyclic: bool):
        self.unknowns, self.acyclic = unknown_names(program), acyclic
        self.uncertain = computed_from(program, self.unknowns)
        self.statements = list(walk(program.definitions + program.model))
        self.ranges = {loop.counter: (loop.low, loop.high) for loop in part.sighting.loops}
        self.followed: set[str] = set()

    def of(self, left: Any, whole: bool = True) -> Iterator[str]:
        """The unknowns whose elements stand unchanged in a left side. It must take in the `whole` of each array."""
        match left:
            case ir.Name(name) if name in self.unknowns:
                yield name
            case ir.Name(name) if name in self.uncertain - self.followed:
                self.followed.add(name)
                for value in self._values(name):
                    yield from self.of(value, whole=False)
            case ir.Index(base, indices) if not mentioned_names(indices) & self.uncertain:
                if self.acyclic or not whole or self._covers(left):
                    yield from self.of(base, whole)
            case ir.Call(function, arguments) if function in JOINING:
                for argument in arguments:
                    yield from self.of(argument, whole)

    def _values(self, name: str) -> Iterator[ir.Expression | None]:
        for statement in self.statements:
            if (
                isinstance(statement, ir.Assign)
                and name_of(statement.place) == name
                or isinstance(statement, ir.Declare)
                and statement.variable.name == name
            ):
                yield statement.value

    def _covers(self, place: ir.Index) -> bool:
        """Whether the loops around it run over all of the array."""
        declared = (node for node in self.statements if isinstance(node, ir.Variable) and node.name == name_of(place))
        shape = next((variable.shape for variable in declared), ())
        ranges = [self.ranges.get(index.name) if isinstance(index, ir.Name) else None for index in place.indices]
        return ranges == [(ir.Literal(1), size) for size in shape[: len(ranges)]]


def lent_priors(split: Split, gaps: set[str], data: ir.Data) -> ir.Body:
    """A factor for each part of an unknown: a Cauchy about the observations, within the unknown's bounds."""
    observed = [np.ravel(array) for name, array in data.items() if users_name(name) in split.observations]
    values = np.concatenate([np.zeros(0), *observed])
    values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    arguments = ir.Literal(float(values.mean())), ir.Literal(float(values.std()) or 1.0)

    def lent(node: Any) -> Any:
        if not isinstance(node, ir.Unknown):
            return node
        if node.place.type.element != "real" or (node.constraint and node.constraint.kind not in ("bounds", "affine")):
            raise ModelError(
                f"the missing values of {users_name(name_of(node.place))} cannot be integrated out",
                node.span,
                "they share a left side with observations, and are whole numbers or are tied together",
                "state the distribution of the observed values alone",
            )
        return ir.Factor(node.place, ir.Law("cauchy", arguments, *declared_bounds(node)), span=node.span)

    def is_gap(statement: ir.Statement) -> bool:
        return isinstance(statement, ir.Unknown) and name_of(statement.place) in gaps

    return rewrite(trimmed(split.program.definitions, is_gap), lent)


def divided_by(priors: ir.Body) -> ir.Body:
    def rule(node: Any) -> Any:
        if isinstance(node, ir.Factor):
            return ir.Term(ir.Call("negate", (ir.Density(node.value, node.law),), ir.REAL), span=node.span)
        return node

    return rewrite(priors, rule)
