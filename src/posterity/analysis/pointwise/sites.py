"""Which elements of the data each statement of the likelihood explains."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, TypeGuard

from posterity.analysis.pointwise.laws import censoring
from posterity.analysis.provenance import users_name
from posterity.analysis.slicing import computed_from
from posterity.analysis.split import Part, Split
from posterity.errors import ModelError, Span
from posterity.ir.nodes import (
    Block,
    Body,
    Call,
    Density,
    Expression,
    Factor,
    For,
    If,
    Index,
    Name,
    Node,
    Statement,
    Tabulate,
    Term,
    Type,
    Unpack,
    Variable,
    While,
)
from posterity.ir.traversal import mentioned_names, root, unknown_names, walk

# Their results are elements of their first argument.
REARRANGING = (
    *("to_vector", "to_row_vector", "flatten", "flatten_by_column", "transpose", "reshape", "to_matrix", "reverse"),
    *("segment", "head", "tail", "col", "row", "sub_col", "sub_row", "block", "diagonal", "to_real", "to_int"),
)
ONE_TO_ONE = ("log", "log1p", "log2", "log10", "exp", "sqrt", "cbrt", "logit", "inv", "inv_Phi", "atanh", "asinh")
ARITHMETIC = ("add", "subtract", "multiply", "divide", "pow", "negate")

_numbers = count()


def fresh(type: Type) -> Name:
    return Name(f":local {next(_numbers)}", type)


@dataclass(frozen=True, eq=False)
class Site:
    """A statement of the likelihood, and `place`, the part of the array `name` that it explains.

    If `batched`, the statement is a factor or a log CDF, each of whose members explains its own part of `place`.
    """

    part: Part
    name: str
    place: Expression
    batched: bool
    transforms: tuple[str, ...] = ()  # What the left side applies to the data.
    bounds: tuple[Expression | None, ...] = (None, None)  # For a factor of the prior, the declared ones that cut it.

    def within(self, table: str) -> Expression:
        """The same part of a real array that has the shape of the data."""

        def moved(node: Any) -> Expression:
            real = Type("real", node.type.rank)
            if isinstance(node, Index):
                return replace(node, base=moved(node.base), type=real)
            if isinstance(node, Call):
                return replace(node, arguments=(moved(node.arguments[0]), *node.arguments[1:]), type=real)
            return Name(table, real)

        return moved(self.place)


def declined(cause: str, span: Span | None = None, fix: str | None = None) -> ModelError:
    return ModelError("the observations cannot be taken one by one", span, cause, fix)


def sites_of(split: Split, fixed: Collection[str]) -> list[Site]:
    """`fixed` names the data and the variables of the setup."""
    split.require_clear()
    if not split.of("likelihood"):
        cause = "no statement has data on its left side, or those data are empty or all missing"
        raise ModelError("the model explains no observations", cause=cause)
    finder = _Finder(split, set(fixed))
    sites = [finder.site(part) for part in split.of("likelihood")]
    # If one statement is about a whole row, the row is the observation for the others too.
    wholes = {(site.name, site.place) for site in sites if not site.batched and site.place.type.rank}
    return [replace(site, batched=False) if (site.name, site.place) in wholes else site for site in sites]


def enclosures(body: Body, around: tuple[Statement, ...] = ()) -> Iterator[tuple[Statement, tuple[Statement, ...]]]:
    """Each statement, with those that hold it, outermost first."""
    for statement in body:
        yield statement, around
        if isinstance(statement, If):
            yield from enclosures(statement.then + statement.otherwise, (*around, statement))
        elif isinstance(statement, For | While | Block):
            yield from enclosures(statement.body, (*around, statement))


class _Finder:
    def __init__(self, split: Split, fixed: set[str]):
        program = split.program
        self.fixed = fixed
        self.around = {id(statement): around for statement, around in enclosures(program.model)}
        self.uncertain = computed_from(program, unknown_names(program))
        lefts = [node.value for part in split.of("likelihood") for node in walk(part.statement) if _states(node)]
        self.stated = {found[0] for left in lefts if (found := self._traced(left))}
        self.observed = self.stated | {name for name in fixed if users_name(name) in split.observations}

    def site(self, part: Part) -> Site:
        statement, around = part.statement, self.around.get(id(part.sighting.statement))
        if around is None:
            raise declined("a function states them", statement.span, "state them in the model block")
        if part.sighting.control.unknowns:
            raise declined("an unknown decides whether this statement runs", statement.span)
        if isinstance(statement, Factor) and part.sighting.value.unknowns:
            fix = "put the observation alone on the left side"
            raise declined("this left side is computed from unknowns", statement.span, fix)
        counters = {loop.counter for loop in around if isinstance(loop, For)}
        stated = statement if isinstance(statement, Factor) else statement.value
        if isinstance(stated, Density) and not _states(stated) and (place := self._deciding(around)):
            return Site(part, array_name(place), place, False)
        direct = isinstance(stated, Factor | Density) and self._traced(stated.value)
        # One limit for many censored rows, as in `normal_lccdf(limit | mu[n], sd)`, is not what tells them apart.
        if direct and (_states(stated) or not counters or isinstance(direct[1], Index)):
            return Site(part, direct[0], direct[1], True, direct[2])
        if place := self._element_of_round(statement, around, counters):
            return Site(part, array_name(place), place, False)
        if (found := censoring(statement)) and (place := self._own_limit(found[1:], counters)):
            return Site(part, array_name(place), place, False)
        if isinstance(statement, Term) and not counters and (value := self._single_value(statement)):
            return Site(part, array_name(value), value, False)
        raise declined("this part of the likelihood belongs to no single observation", statement.span)

    def _deciding(self, around: tuple[Statement, ...]) -> Index | None:
        """The observation that a branch is taken on, as in `if (y[n] <= limit[n])`."""
        read = walk(tuple(each.condition for each in around if isinstance(each, If)))
        places = {node for node in read if isinstance(node, Index) and array_name(node) in self.stated}
        place = places.pop() if len(places) == 1 else None
        # It is no earlier observation, on which the distribution of this round's depends.
        return place if place and any(_states(node) and node.value == place for node in walk(around)) else None

    def _traced(self, left: Any) -> tuple[str, Expression, tuple[str, ...]] | None:
        """The array that a left side is taken from, the part of it, and the functions that are applied on the way."""
        match left:
            case Name(name) if name in self.fixed:
                return name, left, ()
            case Index(base, indices) if not mentioned_names(indices) & self.uncertain:
                found = self._traced(base)
                return found and (found[0], replace(left, base=found[1]), found[2])
            case Call(function, (first, *rest)) if function in REARRANGING and (found := self._traced(first)):
                inner = found[1] if function in ("to_real", "to_int") else replace(left, arguments=(found[1], *rest))
                return found[0], inner, found[2]
            case Call(function, arguments) if function in ONE_TO_ONE + ARITHMETIC:
                alike = (self._traced(each) for each in arguments if each.type.rank == left.type.rank)  # type: ignore[union-attr]
                found = max(filter(None, alike), key=lambda each: not isinstance(each[1], Name), default=None)
                return found and (found[0], found[1], (*found[2], function))
        return None

    def _element_of_round(self, statement: Node, around: tuple[Statement, ...], counters: set[str]) -> Index | None:
        """The observation that this round of the loops is about, looked for from the statement outwards."""
        known = self.fixed | counters
        for scope in (statement, *reversed(around)):
            nodes = list(walk(scope))
            lefts = [found[1] for node in nodes if _states(node) and (found := self._traced(node.value))]
            for candidates in (lefts, nodes):
                cut = (known_part(node, known) for node in candidates if array_name(node) in self.observed)
                places = {place for place in cut if place and mentioned_names(place) & counters}
                if len(places) == 1:
                    return places.pop()
                if places:
                    return None
        return None

    def _own_limit(self, ends: tuple, counters: set[str]) -> Index | None:
        """An element of the user's data that only this round's interval reads, by which it can be known."""
        tables = {name for name in self.fixed if users_name(name) != name}
        elements = (node for node in walk(ends) if isinstance(node, Index) and not node.type.rank)
        given = (node for node in elements if array_name(node) in self.fixed - tables)
        return next((node for node in given if mentioned_names(node.indices) - tables == counters), None)

    def _single_value(self, term: Term) -> Expression | None:
        """The one left side of all the densities in a term, such as a mixture for a single observation."""
        places = {found and found[1] for node in walk(term) if _states(node) for found in [self._traced(node.value)]}
        return places.pop() if len(places) == 1 else None


def _states(node: Node) -> TypeGuard[Factor | Density]:
    return isinstance(node, Factor) or (isinstance(node, Density) and node.kind in ("log_density", "log_weight"))


def bound_names(tree: Node | tuple) -> set[str]:
    """Those that are declared within it."""
    names = {node.name for node in walk(tree) if isinstance(node, Variable)}
    names |= {name.name for node in walk(tree) if isinstance(node, Unpack) for name in node.names}
    return names | {node.counter for node in walk(tree) if isinstance(node, For | Tabulate)}


def array_name(place: Node) -> str:
    while isinstance(place, Index | Call) and not root(place):
        if isinstance(place, Call) and place.function not in REARRANGING:
            return ""
        place = place.base if isinstance(place, Index) else place.arguments[0]
    return variable.name if (variable := root(place)) else ""


def known_part(node: Node, known: set[str]) -> Index | None:
    """`y[i]` for `y[i, t]`, where `t` has no value."""
    if not isinstance(node, Index) or not mentioned_names(node.base) <= known:
        return None
    kept = next((at for at, index in enumerate(node.indices) if not mentioned_names(index) <= known), None)
    if kept is None:
        return node
    dropped = sum(getattr(index, "type", None) == Type("int") for index in node.indices[kept:])
    return replace(node, indices=node.indices[:kept], type=Type(node.type.element, node.type.rank + dropped))
