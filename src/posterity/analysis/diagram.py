"""A model as a directed graph with one vertex for each variable, and the plates that repeat them."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal as OneOf

from posterity.analysis.provenance import SIZE_FUNCTIONS, users_name
from posterity.analysis.split import Split
from posterity.analysis.statements import readable
from posterity.ir import nodes as ir
from posterity.ir.traversal import children, mentioned_names, root, unknown_names, walk
from posterity.maths.distributions import DISTRIBUTIONS

Kind = OneOf["unknown", "observed", "derived", "data", "simulated", "term"]

# The last dimensions that a constraint ties together, which are therefore not repetitions.
MATRIX_CONSTRAINTS = ("cov", "corr", "cholesky", "matrix")


@dataclass
class Vertex:
    """`plates` are the labels of the plates around it, from the outermost. `laws` names its distributions."""

    kind: Kind
    plates: tuple[str, ...] = ()
    laws: list[str] = field(default_factory=list)
    parents: list[str] = field(default_factory=list)


Diagram = dict[str, Vertex]


def tidied(diagram: Diagram, hidden: Collection[str] = ()) -> Diagram:
    """Arrows pass through the hidden vertices, and data that nothing reads are left out."""

    def visible_parents(name: str) -> list[str]:
        found, pending = {}, list(reversed(diagram[name].parents))
        while pending:
            if (parent := pending.pop()) in diagram and parent not in found:
                found[parent] = parent not in hidden
                pending += diagram[parent].parents if parent in hidden else ()
        own = diagram[name].parents
        return [parent for parent, visible in found.items() if visible and (parent != name or name in own)]

    shown = {
        name: Vertex(vertex.kind, vertex.plates, list(dict.fromkeys(vertex.laws)), visible_parents(name))
        for name, vertex in diagram.items()
        if name not in hidden
    }
    read = {parent for vertex in shown.values() for parent in vertex.parents}
    return {name: vertex for name, vertex in shown.items() if vertex.kind != "data" or name in read}


def essentials(diagram: Diagram) -> Diagram:
    """Only the unknowns and the observations, for a model too large to show whole."""
    return tidied(
        diagram, {name for name, vertex in diagram.items() if vertex.kind in ("derived", "data", "simulated")}
    )


def plate_label(size: str, data: ir.Data) -> str:
    return f"{size} = {data[size]:g}" if size in data and not data[size].ndim else size


def program_diagram(split: Split, data: ir.Data) -> Diagram:
    return _Reader(split, data).diagram()


def _read(tree: Iterable[ir.Node | None], named: list[ir.Declare], indices: bool) -> Iterator[str]:
    """The variables whose values are used, in order. Taking a length is no use of the values."""
    pending = [node for node in reversed(list(tree)) if node]
    while pending:
        node = pending.pop()
        if same := [one for one in named if one.value and one.value.span == node.span and one.value == node]:
            yield same[0].variable.name
            continue
        match node:
            case ir.Name():
                yield _owner(node.name)
            case ir.Call(function=function) if function in SIZE_FUNCTIONS:
                pass
            case ir.Index() if not indices:
                pending.append(node.base)
            case _:
                pending += reversed(list(children(node)))


def _owner(name: str) -> str:
    return users_name(name) if name.endswith(":given") else name


class _Reader:
    def __init__(self, split: Split, data: ir.Data):
        self.program, self.data = split.program, data
        self.observations = set(split.observations)
        self.vertices: Diagram = {}
        self.shapes: dict[str, tuple[ir.Expression, ...]] = {}
        self.tied: dict[str, int] = {}
        self.hidden: set[str] = set()
        self.locals: dict[str, str] = {}  # Each name in scope that an inner block declared, with its vertex.
        self.densities: dict[str, list[ir.Density]] = {}  # Those that a variable holds, on their way to the target.
        self.generating = False
        # A Python model's named expression stands in full where it is used, and has its name only in `generated`.
        self.named = [one for one in self.program.generated if isinstance(one, ir.Declare) and _is_computed(one.value)]

    def diagram(self) -> Diagram:
        program = self.program
        for variable in program.data:
            self._declare(_owner(variable.name), variable.shape, "data")
        for variable in (one.variable for one in self.named):
            self._declare(variable.name, variable.shape, "derived")
        for section in (program.setup, program.definitions, program.model, program.generated):
            self.generating = section is program.generated
            self._run(section, [], top=True)
        for name in self._observed():
            self.vertices[name].kind = "observed"
        for name in set(unknown_names(program)) - self.observations:
            self.vertices[name].kind = "unknown"
        sizes = mentioned_names(tuple(size for shape in self.shapes.values() for size in shape))
        self.hidden |= {name for name in sizes - self.observations if self.shapes.get(name) == ()}
        self.hidden |= {
            name for name, vertex in self.vertices.items() if vertex.kind == "derived" and not vertex.parents
        }
        self._place()
        return tidied(self.vertices, self.hidden | (self.densities.keys() - set(unknown_names(program))))

    def _observed(self) -> set[str]:
        """Where the data are transformed first, it is the transformed data that have the distribution."""
        computed = {one.variable.name for one in self.program.setup if isinstance(one, ir.Declare)}
        transformed = {name for name in computed if self.vertices[name].laws and self.vertices[name].kind == "derived"}
        unexplained = {name for name in self.observations & self.vertices.keys() if not self.vertices[name].laws}
        return transformed | (self.observations & self.vertices.keys()) - (unexplained if transformed else set())

    def _declare(self, name: str, shape: tuple[ir.Expression, ...], kind: Kind, top: bool = True) -> str:
        key = name if top else f"{name}#{len(self.vertices)}"
        self.locals[name] = key
        self.vertices.setdefault(key, Vertex(kind))
        self.shapes[key] = shape
        if ":" in key or "#" in key:
            self.hidden.add(key)
        return key

    def _names(self, *tree: ir.Node | None, indices: bool = True) -> list[str]:
        named = [] if self.generating else self.named
        return [self.locals[name] for name in _read(tree, named, indices) if name in self.locals]

    def _run(self, body: ir.Body, control: list[str], top: bool = False) -> None:
        for statement in body:
            match statement:
                case ir.Declare(variable=variable):
                    name = self._declare(variable.name, variable.shape, "derived", top)
                    self._assign(name, statement.value, control)
                case ir.Unpack():
                    for result in statement.names:
                        self._assign(self._declare(result.name, (), "derived", top), statement.value, control)
                case ir.Assign(place=place) if target := root(place):
                    self._assign(self.locals[_owner(target.name)], statement.value, control + self._names(place))
                case ir.Unknown(place=place, constraint=ir.Constraint() as constraint) if target := root(place):
                    if constraint.kind == "bounds":
                        self.vertices[target.name].parents += self._names(constraint)
                    elif constraint.kind != "affine":
                        self.tied[target.name] = 1 + any(word in constraint.kind for word in MATRIX_CONSTRAINTS)
                case ir.Factor():
                    self._distributed(statement, statement.value, statement.law, control)
                case ir.Term(jacobian=False):
                    self._term(statement, control)
                case ir.Evaluate(call=ir.Apply() as call) if call.function.partition(":")[0].endswith("_lp"):
                    self._opaque(statement, control + self._names(call))
                case ir.For() | ir.Block():
                    self._run(statement.body, control)
                case ir.While():
                    self._run(statement.body, control + self._names(statement.condition))
                case ir.If():
                    self._run(statement.then + statement.otherwise, control + self._names(statement.condition))

    def _assign(self, name: str, value: ir.Expression | None, control: list[str]) -> None:
        vertex, nodes = self.vertices[name], list(walk(value)) if value else []
        vertex.parents += [parent for parent in [*self._names(value), *control] if parent != name]
        if laws := [_family(node.law) for node in nodes if isinstance(node, ir.Draw)]:
            vertex.kind = "simulated" if vertex.kind == "derived" else vertex.kind
            vertex.laws += laws
        if not self.generating and (densities := self._densities_in(value)):
            self.densities[name] = list(dict.fromkeys([*self.densities.get(name, ()), *densities]))

    def _densities_in(self, value: ir.Expression | None) -> list[ir.Density]:
        own = [node for node in walk(value) if isinstance(node, ir.Density)] if value else []
        return own + [density for name in self._names(value) for density in self.densities.get(name, ())]

    def _subjects(self, value: ir.Expression) -> list[str]:
        """The variables that a left side is of: the observations in it, or else all but the data."""
        names = tidied({**self.vertices, "": Vertex("term", parents=self._names(value, indices=False))}, self.hidden)
        found = names[""].parents
        return [name for name in found if name in self.observations] or [
            name for name in found if self.vertices[name].kind != "data"
        ]

    def _distributed(self, statement: ir.Node, value: ir.Expression, law: ir.Law, parents: list[str]) -> None:
        subjects, parents = self._subjects(value), self._names(law) + parents
        if not subjects:
            self._opaque(statement, parents + self._names(value))
        for name in subjects:
            others = [other for other in self._names(value) if other not in subjects]
            self.vertices[name].parents += parents + others
            self.vertices[name].laws.append(_family(law))
            if isinstance(law.family, str) and law.family in DISTRIBUTIONS:
                self.tied.setdefault(name, DISTRIBUTIONS[law.family].rank)

    def _term(self, term: ir.Term, control: list[str]) -> None:
        """A mixture or a censored likelihood is a distribution of the values in its densities."""
        read, densities = self._names(term.value) + control, self._densities_in(term.value)
        subjects = {name: density for density in densities for name in self._subjects(density.value)}
        observed = [name for name in read if name in self.observations]
        calls = {node.function for node in walk(term.value) if isinstance(node, ir.Call)}
        mixed = " mixture" * bool(calls & {"log_mix", "log_sum_exp"})
        for name in observed or subjects:
            vertex = self.vertices[name]
            vertex.parents += [parent for parent in read if parent != name]
            vertex.laws += [_family(density.law) + mixed for density in densities]
        if not (observed or subjects) and read:
            self._opaque(term, read)

    def _opaque(self, statement: ir.Node, parents: list[str]) -> None:
        name = f"line {statement.span.line}" if statement.span else "term"
        self.vertices.setdefault(name, Vertex("term")).parents += parents

    def _place(self) -> None:
        """Random variables make the plates, and the others join those that begin their shapes."""
        paths = {
            name: tuple(plate_label(readable(size), self.data) for size in shape) for name, shape in self.shapes.items()
        }
        made = set()
        for name, path in paths.items():
            if self.vertices[name].kind in ("unknown", "observed", "simulated"):
                self.vertices[name].plates = path = path[: max(0, len(path) - self.tied.get(name, 0))]
                made |= {path[:depth] for depth in range(len(path) + 1)}
        for name, path in paths.items():
            if self.vertices[name].kind in ("derived", "data"):
                prefixes = (path[:depth] for depth in range(len(path), 0, -1))
                self.vertices[name].plates = next((prefix for prefix in prefixes if prefix in made), ())


def _is_computed(value: ir.Expression | None) -> bool:
    return isinstance(value, ir.Call | ir.Index | ir.Conditional) and value.span is not None


def _family(law: ir.Law) -> str:
    return law.spelling or (law.family if isinstance(law.family, str) else law.family.name)
