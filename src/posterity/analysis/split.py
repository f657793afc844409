"""Tell a program's prior from its likelihood, and derive a program for each."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from math import prod
from typing import Literal as OneOf

from posterity.analysis.provenance import SIZE_FUNCTIONS, Provenance, Reading, Reads, Sighting, users_name
from posterity.errors import ModelError, Span
from posterity.ir.nodes import (
    Call,
    Factor,
    Index,
    Law,
    Literal,
    Name,
    Node,
    Program,
    Statement,
    Term,
    Unknown,
    Variable,
)
from posterity.ir.traversal import mentioned_names, rewrite, root, walk

Role = OneOf["prior", "likelihood", "unclear"]


@dataclass(frozen=True, eq=False)
class Part:
    """A factor or a term with its role. `observations` are the data that a likelihood explains."""

    statement: Factor | Term
    role: Role
    sighting: Sighting
    observations: frozenset[str] = frozenset()
    doubt: ModelError | None = None  # Why the role is unclear.


@dataclass(frozen=True, eq=False)
class Split:
    """The statements of `parts` are those of `program`, which means the same as the program that was split."""

    program: Program
    parts: tuple[Part, ...]
    bounds: tuple[Sighting, ...]

    @property
    def clear(self) -> bool:
        return all(part.role != "unclear" for part in self.parts)

    def require_clear(self) -> None:
        for part in self.parts:
            if part.doubt:
                raise part.doubt

    def of(self, role: Role) -> list[Part]:
        return [part for part in self.parts if part.role == role]

    @property
    def observations(self) -> tuple[str, ...]:
        """The user's names of the data that the likelihood explains."""
        return tuple(sorted({users_name(name) for part in self.of("likelihood") for name in part.observations}))

    def priors_that_read_observations(self) -> list[Statement]:
        """Priors and bounds such as `lower=max(y)`. A model that has one has no evidence."""
        observations = set(self.observations)
        sightings = [*(part.sighting for part in self.of("prior")), *self.bounds]

        def data(seen: Sighting) -> frozenset[str]:
            # Row by row, a branch on the observations may only be finding those that are missing.
            chosen = frozenset() if seen.control.counter else seen.arguments.conditions | seen.control.conditions
            return seen.arguments.values | chosen

        return [seen.statement for seen in sightings if observations & set(map(users_name, data(seen)))]

    def rewritten(self, rule: Callable[[Part], Statement | tuple[Statement, ...]]) -> Program:
        """The program with each factor and term replaced by what `rule` makes of it."""
        self.require_clear()
        by_statement: dict[int, list[Part]] = {}
        for part in self.parts:
            by_statement.setdefault(id(part.sighting.statement), []).append(part)

        def replaced(node: Node) -> Node | tuple:
            if id(node) not in by_statement:
                return node
            made = map(rule, by_statement[id(node)])
            return tuple(item for new in made for item in (new if isinstance(new, tuple) else (new,)))

        return rewrite(self.program, replaced)

    def prior(self) -> Program:
        """The same unknowns in the same coordinates under the prior alone, which is not renormalised."""
        return self.rewritten(lambda part: part.statement if part.role == "prior" else ())

    def likelihood(self) -> Program:
        """Likewise the likelihood alone. Compile it without the constraints' Jacobians, which belong to the prior."""
        return self.rewritten(lambda part: part.statement if part.role == "likelihood" else ())

    def describe(self) -> str:
        """The split in a sentence."""
        return f"Prior: {_places(self.of('prior')) or 'flat'}. Likelihood: {_places(self.of('likelihood')) or 'none'}."


def _places(parts: Iterable[Part]) -> str:
    lines = sorted({part.statement.span.line for part in parts if part.statement.span})
    if not lines:
        return "as written" if parts else ""
    return f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))}"


def split_program(program: Program, observed: Collection[str] = ()) -> Split:
    """`observed` names the observations, which settles the statements that the program alone leaves unclear."""
    provenance = Provenance(program)
    judge = _Judge(provenance, set(observed))
    sightings = provenance.sightings.values()
    parts = [part for seen in sightings if not isinstance(seen.statement, Unknown) for part in judge.parts(seen)]
    bounds = (seen for seen in sightings if isinstance(seen.statement, Unknown))
    return Split(provenance.program, judge.with_repeated_terms(parts), tuple(bounds))


class _Judge:
    def __init__(self, provenance: Provenance, observed: set[str]):
        self.observed = observed
        self.plain_unknowns = provenance.plain_unknowns
        sightings = provenance.sightings.values()
        densities = [
            Reading(seen.value, seen.statement.law, "log_density")
            for seen in sightings
            if isinstance(seen.statement, Factor)
        ]
        densities += [reading for seen in sightings for reading in seen.value.densities if _is_density(reading)]
        self.known = observed | {
            users_name(name) for reading in densities if not reading.left.unknowns for name in reading.left.values
        }
        declared = [node for node in walk(provenance.program) if isinstance(node, Variable)]
        unknown_sizes = {size for each in declared if each.name in self.plain_unknowns for size in each.shape}
        # Where an unknown is as long as the observations, a multiple of their number may belong to its prior.
        counted = [
            each for each in declared if users_name(each.name) in self.known and not unknown_sizes & {*each.shape}
        ]
        self.counted = {each.name for each in counted}
        self.counts = {size for each in counted for size in each.shape if isinstance(size, Name)}
        # Python has turned `len(y)` into a plain number.
        shapes = [
            [size.value if isinstance(size, Literal) else 0 for size in each.shape] for each in counted if each.shape
        ]
        self.numbers = {prod(part) for shape in shapes for part in (shape, shape[:1])} - {0}
        self.roles_of_laws: dict[Law, set[Role]] = {}
        for reading in densities:
            self.roles_of_laws.setdefault(reading.law, set()).add(self._of_left_side(reading.left))

    def parts(self, seen: Sighting) -> list[Part]:
        statement = seen.statement
        if isinstance(statement, Factor):
            return [self._factor(statement, seen)]
        assert isinstance(statement, Term)
        if any(isinstance(node, Factor | Term) for node in walk(statement.value)):
            return [Part(statement, "unclear", seen, doubt=_mixed(statement.span))]
        whole = self._term(statement, seen.value, seen)
        if whole.role == "unclear" and len(seen.summands) > 1:
            apart = [self._term(term, reads, seen) for term, reads in seen.summands]
            if all(part.role != "unclear" for part in apart):
                return apart
        return [whole]

    def with_repeated_terms(self, parts: list[Part]) -> tuple[Part, ...]:
        """A bare term that is added once for each observation, as a normaliser or a Jacobian is, is likelihood."""
        bare = [part for part in parts if self._is_bare(part)]
        roles: dict[int, set[Role]] = {}
        for part in parts:
            for loop in part.sighting.loops if part not in bare else ():
                roles.setdefault(id(loop), set()).add(part.role)

        written_out = (part.sighting.value for part in parts if part.role == "likelihood")
        by_hand = {name for reads in written_out if not reads.densities for name in reads.unknowns}

        def is_repeated(part: Part) -> bool:
            loops = part.sighting.loops
            beside_likelihood = bool(loops) and roles.get(id(loops[-1])) == {"likelihood"} and part.role == "prior"
            return beside_likelihood or self._is_counted(part.statement.value) or is_numbered(part)

        def is_numbered(part: Part) -> bool:
            """A number may equal the count by chance, so the term must also look like the likelihood's normaliser."""
            times, rest = _multiple(part.statement.value)
            unknowns = part.sighting.value.unknowns
            if unknowns & by_hand:
                return bool({times, 2 * times} & self.numbers)
            return times > 2 and times in self.numbers and getattr(rest, "function", "").startswith("log")

        moved = [part for part in bare if is_repeated(part)]
        return tuple(replace(part, role="likelihood", doubt=None) if part in moved else part for part in parts)

    def _is_bare(self, part: Part) -> bool:
        """A term with no distribution in it, and not one about each element of an unknown in turn."""
        term, reads = part.statement, part.sighting.value
        if not isinstance(term, Term) or term.jacobian or reads.target or part.role == "likelihood":
            return False
        if any(_is_density(reading) or reading.left.unknowns for reading in reads.densities):
            return False
        counters = {loop.counter for loop in part.sighting.loops}
        elements = (node for node in walk(term) if isinstance(node, Index) and isinstance(node.base, Name))
        own = any(
            node.base.name in self.plain_unknowns and counters >= mentioned_names(node.indices) > set()  # type: ignore[union-attr]
            for node in elements
        )
        return not own and not (reads.counter and not reads.data)

    def _is_counted(self, value: Node) -> bool:
        """Whether it is a multiple of the number of observations."""
        match value:
            case Call("negate" | "divide" | "to_real", (first, *_)):
                return self._is_counted(first)
            case Call("multiply", factors):
                return any(map(self._is_counted, factors))
            case Call(function, (Name(name), *_)) if function in SIZE_FUNCTIONS:
                return name in self.counted
        return value in self.counts

    def _factor(self, factor: Factor, seen: Sighting) -> Part:
        left, name = seen.value, root(factor.value)
        # An array that is partly observed reads data as a whole, but its observed elements are taken from the data.
        # What a pinned Dirichlet's value takes from the data are the zeros that its weights imply.
        unobserved = factor.value.type.rank == 0 or _is_batch(factor) or factor.law.family == "dirichlet_pinned"
        if name and name.name in self.plain_unknowns and unobserved:
            return Part(factor, "prior", seen)
        return self._part(factor, self._of_left_side(left), left.values, seen)

    def _of_left_side(self, left: Reads) -> Role:
        if not left.unknowns:
            return "likelihood"
        return self._by_observed(left.values) if left.values else "prior"

    def _by_observed(self, data: Iterable[str]) -> Role:
        if not self.observed:
            return "unclear"
        return "likelihood" if self.known & set(map(users_name, data)) else "prior"

    def _term(self, term: Term, reads: Reads, seen: Sighting) -> Part:
        if term.jacobian:
            return Part(term, "prior", seen)
        reads |= seen.control
        roles = {role for reading in reads.densities if (role := self._of_reading(reading, reads))}
        if reads.target or {"prior", "likelihood"} <= roles:
            return Part(term, "unclear", seen, doubt=_mixed(term.span))
        if roles and "unclear" not in roles:
            explained = frozenset(name for reading in reads.densities for name in reading.left.values)
            return self._part(term, roles.pop(), explained, seen)
        if self.known & set(map(users_name, reads.conditions)):  # As in `if (y[n] == 0) target += log(theta)`.
            return self._part(term, "likelihood", self._known_among(reads.conditions), seen)
        return self._part(term, self._by_observed(reads.data) if reads.data or roles else "prior", reads.data, seen)

    def _of_reading(self, reading: Reading, whole: Reads) -> Role | None:
        """A CDF of a fixed value is a censored observation, or else the mass that a truncation leaves."""
        if _is_density(reading) or reading.left.unknowns:
            return self._of_left_side(reading.left)
        if self.known & set(map(users_name, reading.left.values)):
            return "likelihood"
        if len(roles := self.roles_of_laws.get(reading.law, set())) == 1:
            return next(iter(roles))
        if reading.left.values:
            return "likelihood"
        return "unclear" if whole.unknowns and not any(map(_is_density, whole.densities)) else None

    def _known_among(self, data: Iterable[str]) -> frozenset[str]:
        return frozenset(name for name in data if users_name(name) in self.known)

    def _part(self, statement: Factor | Term, role: Role, data: frozenset[str], seen: Sighting) -> Part:
        if role == "unclear":
            return Part(statement, role, seen, doubt=_unclear(statement, data))
        return Part(statement, role, seen, (self._known_among(data) or data) if role == "likelihood" else frozenset())


def _multiple(value: Node) -> tuple[float, Node]:
    """The size of the number that multiplies a value, and what it multiplies."""
    match value:
        case Call("negate", (rest,)):
            return _multiple(rest)
        case Call("multiply", (Literal(number), rest) | (rest, Literal(number))):
            times, core = _multiple(rest)
            return abs(number) * times, core
    return 1, value


def _is_density(reading: Reading) -> bool:
    return reading.kind not in ("log_cdf", "log_ccdf")


def _is_batch(factor: Factor) -> bool:
    from posterity.maths.distributions import DISTRIBUTIONS

    return isinstance(factor.law.family, str) and DISTRIBUTIONS[factor.law.family].rank == 0


def _unclear(statement: Factor | Term, data: Collection[str]) -> ModelError:
    names = sorted(set(map(users_name, data)))
    if isinstance(statement, Factor):
        cause = f"its left side depends both on unknowns and on the data {', '.join(names)}"
    else:
        cause = f"it has no known distribution and reads {', '.join(names)}" if names else "it is a bare log CDF"
    fix = f"say which data are the observations, as in --observed {names[0] if len(names) == 1 else 'y'}"
    return ModelError("it is unclear whether this is prior or likelihood", statement.span, cause, fix)


def _mixed(span: Span | None) -> ModelError:
    fix = "add the prior and the likelihood to the log density in separate statements"
    return ModelError("this term cannot be told apart into prior and likelihood", span, fix=fix)
