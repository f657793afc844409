"""Reads the rows of signatures.py, and finds the overload that a list of argument types selects."""

from __future__ import annotations

import re
from functools import cache, lru_cache
from typing import NamedTuple

from posterity.languages.stan.signatures import ALIASES
from posterity.languages.stan.types import PLAIN_TYPES, StanType, common_type, promotion_cost
from posterity.wording import alternatives

_PATTERN = re.compile(r"(#?\w+)((?:\[\])*)(.*)")


class Pattern(NamedTuple):
    """A type's name, the depth of its array, and a wildcard: "*", "[*]", "[+]" or none."""

    name: str
    dims: int
    wildcard: str

    def fitted(self, given: StanType) -> StanType | None:
        """The type that this pattern would want of an argument."""
        if self.wildcard == "[+]" and not given.dims:
            return None
        if self.name in ("any", "tuple"):
            return given if (given.is_numeric if self.name == "any" else given.element == "tuple") else None
        plain = PLAIN_TYPES[self.name]
        if self.wildcard == "*":
            return given.of(plain.element)
        return plain.array(given.dims if self.wildcard else self.dims)

    def __str__(self) -> str:
        if self.wildcard == "*":
            return f"{self.name} or a container of them"
        name = "T" if self.name == "any" else self.name
        if self.wildcard:
            return f"array[...] {name}" if self.wildcard == "[+]" else f"{name} or array[...] {name}"
        return f"array[{',' * (self.dims - 1)}] {name}" if self.dims else name


class Overload(NamedTuple):
    parameters: tuple[tuple[Pattern, ...], ...]
    results: tuple[Pattern, ...]

    def __str__(self) -> str:
        return f"({', '.join(' | '.join(map(str, choices)) for choices in self.parameters)})"


class Match(NamedTuple):
    """`parameters` are the types to which the arguments promote. `mapped` is how deep an array the call runs over."""

    cost: int
    parameters: tuple[StanType, ...]
    result: StanType
    mapped: int = 0


def _pattern(text: str) -> Pattern:
    name, brackets, wildcard = _PATTERN.findall(text)[0]
    return Pattern(name, len(brackets) // 2, wildcard)


@cache
def overloads(row: str) -> tuple[Overload, ...]:
    """A row with no result is a density's, whose result is real."""
    found = []
    for text in row.split(";"):
        parameters, _, result = text.replace(" ", "").partition("->")
        spelt = ("|".join(ALIASES.get(item, item) for item in choices.split("|")) for choices in parameters.split(","))
        patterns = tuple(tuple(map(_pattern, choices.split("|"))) for choices in spelt if choices)
        found.append(Overload(patterns, tuple(map(_pattern, (result or "real").strip("()").split(",")))))
    return tuple(found)


@lru_cache(maxsize=4096)
def resolve(row: str, given: tuple[StanType, ...], takes_complex: bool = False) -> Match | None:
    """The overload that needs the least promotion; of equals, the first."""
    if takes_complex and any(type.element == "complex" for type in given):
        real = resolve(row, tuple(type.of("real") if type.element == "complex" else type for type in given))
        return real and real._replace(parameters=tuple(map(_complex, real.parameters)), result=_complex(real.result))
    matches = filter(None, (_match(overload, given) for overload in overloads(row)))
    return min(matches, key=lambda match: match.cost, default=None)


def _complex(type: StanType) -> StanType:
    return type.of("complex") if type.element == "real" else type._replace(fields=tuple(map(_complex, type.fields)))


def _choose(choices: tuple[Pattern, ...], given: StanType) -> tuple[int, StanType, Pattern] | None:
    best = None
    for pattern in choices:
        wanted = pattern.fitted(given)
        cost = promotion_cost(given, wanted) if wanted else None
        if wanted and cost is not None and (best is None or cost < best[0]):
            best = cost, wanted, pattern
    return best


def _match(overload: Overload, given: tuple[StanType, ...]) -> Match | None:
    if len(given) != len(overload.parameters):
        return None
    chosen = list(filter(None, map(_choose, overload.parameters, given)))
    if len(chosen) < len(given):
        return None
    cost = sum(cost for cost, _, _ in chosen)
    parameters = tuple(wanted for _, wanted, _ in chosen)
    mapped = parameters[0].dims if chosen and chosen[0][2].wildcard == "[*]" else 0
    result = overload.results[0]
    if len(overload.results) > 1:
        return Match(cost, parameters, StanType("tuple", fields=tuple(map(_named, overload.results))))
    if result.wildcard == "*":
        container = _container(parameters)
        return container and Match(cost, parameters, container.of(result.name))
    if result.name == "common":
        common = common_type(*parameters)
        return common and Match(cost, (common, common), common)
    if result.name[0] == "#":
        if chosen[0][2].wildcard == "*" and _container(parameters) != parameters[0]:
            return None
        return Match(cost, parameters, parameters[int(result.name[1:]) - 1].array(result.dims), mapped)
    return Match(cost, parameters, _named(result).array(mapped), mapped)


def _named(pattern: Pattern) -> StanType:
    return PLAIN_TYPES[pattern.name].array(pattern.dims)


def _container(parameters: tuple[StanType, ...]) -> StanType | None:
    """The container that elementwise arguments share. An array of ints goes with any container of its rank."""
    widest = max(parameters, key=lambda type: (type.rank, type.element != "int"))
    for type in parameters:
        same = type.rank == widest.rank if type.element == "int" else type.of(widest.element) == widest
        if type.rank and not same:
            return None
    return widest


def explain(row: str, given: tuple[StanType, ...]) -> tuple[str, int | None, list[StanType]]:
    """Why no overload fits; and, if one argument alone is at fault, its position and the types that would do."""
    counts = sorted({len(overload.parameters) for overload in overloads(row)})
    if len(given) not in counts:
        noun = "argument" if counts == [1] else "arguments"
        return f"it takes {alternatives(map(str, counts))} {noun}, not {len(given)}", None, []
    candidates = [overload for overload in overloads(row) if len(overload.parameters) == len(given)]
    for position, type in enumerate(given):
        choices = tuple(dict.fromkeys(p for overload in candidates for p in overload.parameters[position]))
        if not _choose(choices, type):
            wanted = [fitted for pattern in choices if (fitted := pattern.fitted(type))]
            return f"argument {position + 1} is {type}, and must be {alternatives(map(str, choices))}", position, wanted
    if any(overload.parameters[0][0].wildcard == "*" for overload in candidates):
        return "it works element by element, so its containers must be of one type", None, []
    return f"it takes {alternatives(map(str, candidates))}", None, []
