"""What each coordinate of a model on its declared scale is: which element of which unknown, and within what bounds."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.provenance import Provenance
from posterity.compiler.model import compile_model
from posterity.compiler.target import Output
from posterity.errors import UsageError
from posterity.inference.draws import column_ranges, element_labels
from posterity.inference.states import Field, Layout
from posterity.ir.nodes import (
    INT,
    Assign,
    Block,
    Body,
    Call,
    CurrentTarget,
    Data,
    Declare,
    Expression,
    For,
    Index,
    Literal,
    Name,
    Program,
    Type,
    Unknown,
    Variable,
)
from posterity.ir.traversal import mentioned_names, unknown_names, walk, without_prints
from posterity.wording import listed

FACTS = ("coordinate", "lower", "upper", "row")
ELEMENTWISE = ("bounds", "affine")


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Each array has an element for each coordinate. A bound is NaN where it depends on another unknown."""

    labels: list[str]
    variables: NDArray[np.str_]
    lower: NDArray
    upper: NDArray
    integer: NDArray[np.bool_]
    rows: NDArray[np.intp]  # How many coordinates in a row one constraint ties together, as a simplex does.
    layout: Layout

    def __len__(self) -> int:
        return len(self.labels)

    def place_of(self, label: str | None) -> int:
        """Where there is one unknown, it needs no label."""
        if label is None and len(self) == 1:
            return 0
        if (plain := str(label).replace(" ", "")) not in self.labels:
            raise UsageError(f"there is no unknown called {label}", cause=f"there are {listed(self.labels)}")
        return self.labels.index(plain)


def constraint_kinds(program: Program) -> set[str]:
    return {node.constraint.kind for node in walk(program.definitions) if isinstance(node, Unknown) and node.constraint}


def _refuse_a_read_jacobian(program: Program) -> None:
    silent = without_prints(replace(program, generated=()))
    nodes = list(walk(silent))
    if any(isinstance(node, Unknown) and node.constraint and node.place.type.element != "int" for node in nodes):
        for node in nodes:
            if isinstance(node, CurrentTarget):
                cause = "it includes the Jacobian of the sampler's scale, and this method works on the declared one"
                raise UsageError("this method cannot give target() its value", node.span, cause, "sample with NUTS")


def survey_of(program: Program) -> Program:
    """The part of the definitions that the data settle, reporting the facts of each unknown in place of its value."""
    uncertain = {name for name, reads in Provenance(replace(program, model=())).scope.items() if reads.unknowns}
    definitions = _survey(program.definitions, set(unknown_names(program)), uncertain)
    return replace(program, definitions=definitions, model=(), generated=())


def coordinates_of(program: Program, data: Data, seed: int = 0, survey: Program | None = None) -> Coordinates:
    """The survey is run with each coordinate's number as its value. One that is given again is not compiled again."""
    _refuse_a_read_jacobian(program)
    names = unknown_names(program)
    declared = {node.variable.name: node.variable for node in program.definitions if isinstance(node, Declare)}
    target = compile_model(survey or survey_of(program), data, seed=seed)
    size = target.dimension + target.held
    row = target.write(np.arange(size, dtype=float)[None], np.random.default_rng(0))[0]
    ranges, shapes = column_ranges(target.outputs), {output.name: output.shape for output in target.outputs}
    labels, variables, facts, fields = [""] * size, [""] * size, np.zeros((len(FACTS), size)), {}
    for name in names:
        found = np.array([row[ranges[f"{name}.{fact}"].start : ranges[f"{name}.{fact}"].stop] for fact in FACTS])
        shape, free = shapes[f"{name}.coordinate"], ~np.isnan(found[0])
        places = found[0, free].astype(np.intp)
        facts[:, places] = found[:, free]
        for place, label in zip(places, np.array(element_labels(Output(name, shape)))[free].tolist(), strict=True):
            labels[place], variables[place] = label, name
        fields[name] = Field(places.reshape(shape) if free.all() else places, declared[name].type.element == "int")
    integer = np.array([fields[name].integer for name in variables], bool)
    return Coordinates(
        labels, np.array(variables), facts[1], facts[2], integer, facts[3].astype(np.intp), Layout(fields)
    )


def _survey(body: Body, unknowns: set[str], uncertain: set[str]) -> Body:
    kept: list[Any] = []
    for statement in body:
        match statement:
            case Declare(variable=variable) if variable.name in unknowns:
                real = Type("real", variable.type.rank)
                kept += [Declare(Variable(f"{variable.name}.{fact}", real, variable.shape)) for fact in FACTS]
            case Unknown():
                kept += _facts(statement, uncertain)
            case For() | Block() if any(isinstance(node, Unknown) for node in walk(statement)):
                kept.append(replace(statement, body=_survey(statement.body, unknowns, uncertain)))
            case Declare(variable=variable) if variable.name in uncertain:
                pass
            case _ if not mentioned_names(statement) & uncertain:
                kept.append(statement)
    return tuple(kept)


def _facts(unknown: Unknown, uncertain: set[str]) -> list[Any]:
    def part(fact: str, place: Any = unknown.place) -> Any:
        real = Type("real", place.type.rank)
        if isinstance(place, Index):
            return replace(place, base=part(fact, place.base), type=real)
        return Name(f"{place.name}.{fact}", real)

    def filled(value: Expression) -> Expression:
        axes = range(unknown.place.type.rank - value.type.rank)
        lengths = [Call("length", (part("coordinate"), Literal(axis)), INT) for axis in axes]
        return Call("fill", (value, *lengths), Type(value.type.element, unknown.place.type.rank)) if lengths else value

    def end(bound: Expression | None, absent: float) -> Expression:
        return Literal(absent) if bound is None else Literal(np.nan) if mentioned_names(bound) & uncertain else bound

    kind = unknown.constraint.kind if unknown.constraint else "affine"
    lower, upper = unknown.constraint.arguments if unknown.constraint and kind == "bounds" else (None, None)
    last_axis = Literal(unknown.place.type.rank - 1)
    row = Literal(1) if kind in ELEMENTWISE else Call("length", (part("coordinate"), last_axis), INT)
    values = {"lower": end(lower, -np.inf), "upper": end(upper, np.inf), "row": row}
    held = unknown.held or unknown.place.type.element == "int"
    return [Unknown(part("coordinate"), None, held), *(Assign(part(fact), filled(values[fact])) for fact in values)]
