"""From the statements of a run, in the order of running, to the sections of a program."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from posterity.ir.nodes import (
    Assign,
    Body,
    Call,
    Closure,
    Declare,
    Expression,
    Factor,
    For,
    If,
    Index,
    Literal,
    Name,
    Node,
    Scoped,
    Statement,
    Tabulate,
    Term,
    Unknown,
    Variable,
)
from posterity.ir.reach import reachable
from posterity.ir.traversal import assigned_names, mentioned_names, rewrite, root, walk
from posterity.languages.python.trace import Prior

# A larger expression keeps a variable of its own, so that no tree grows deep.
MOST_INLINED_NODES = 120
CHEAP_NODES = 12


def _leaves(body: Body, around: frozenset[str] = frozenset()) -> Iterator[tuple[Statement, frozenset[str]]]:
    """Each simple statement, with the names that it and the loops and branches around it read."""
    for statement in body:
        match statement:
            case For():
                yield from _leaves(statement.body, around | mentioned_names((statement.low, statement.high)))
            case If():
                yield from _leaves(statement.then + statement.otherwise, around | mentioned_names(statement.condition))
            case _:
                yield statement, around | mentioned_names(statement)


def _defined(statement: Statement) -> str | None:
    if isinstance(statement, Declare):
        return statement.variable.name
    name = root(statement.place) if isinstance(statement, Assign | Unknown) else None
    return name.name if name else None


def _mapped(body: Body, change: Callable[[Statement], Statement | None]) -> Body:
    """With each simple statement changed or dropped, and with no empty loop left."""
    kept: list[Statement] = []
    for statement in body:
        if isinstance(statement, For):
            inner = _mapped(statement.body, change)
            kept += [replace(statement, body=inner)] if inner else []
        elif isinstance(statement, If):
            then, otherwise = _mapped(statement.then, change), _mapped(statement.otherwise, change)
            kept += [replace(statement, then=then, otherwise=otherwise)] if then or otherwise else []
        elif (changed := change(statement)) is not None:
            kept.append(changed)
    return tuple(kept)


def _needed(body: Body, wanted: Callable[[Statement], bool], given: Collection[str]) -> set[str]:
    """The names that the wanted statements read, directly or not. What the `given` names need is left out."""
    sources: dict[str | None, set[str]] = {}
    found: set[str] = set()
    for statement, names in _leaves(body):
        sources.setdefault(_defined(statement), set()).update(names)
        found |= names if wanted(statement) else set()
    waiting = list(found)
    while waiting:
        name = waiting.pop()
        more = set() if name in given else sources.get(name, set()) - found
        found |= more
        waiting += more
    return found


def section(body: Body, wanted: Callable[[Statement], bool], given: Collection[str] = ()) -> Body:
    """The wanted statements, with those that they need, as tidy as they would be written by hand."""
    needed = _needed(body, wanted, given) - set(given)
    kept = _mapped(body, lambda statement: statement if wanted(statement) or _defined(statement) in needed else None)
    return _Inliner(kept).run(kept, {})


def scoped(body: Body, result: Expression) -> Expression:
    """An expression for `result` after the statements of `body`."""
    *before, last = section((*body, Term(result)), lambda statement: isinstance(statement, Term))
    assert isinstance(last, Term)
    return Scoped(tuple(before), last.value, result.type) if before else last.value


def sections(body: Body, sampled: set[str], later: set[str], priors: Mapping[int, Prior], derived: Body) -> list[Body]:
    """Of the variables with unknowns, some are `sampled` and some drawn `later`. `priors` has their own factors."""

    def is_drawn(statement: Statement) -> bool:
        return id(statement) in priors and priors[id(statement)].holder in later

    def as_draw(statement: Statement) -> Statement | None:
        if isinstance(statement, Factor) and is_drawn(statement):
            return Assign(statement.value, priors[id(statement)].draw, span=statement.span)  # type: ignore[arg-type]
        return None if isinstance(statement, Unknown | Factor | Term) else statement

    definitions = section(body, lambda statement: _defined(statement) in sampled)
    model = section(body, lambda statement: isinstance(statement, Factor | Term) and not is_drawn(statement), sampled)
    reported = later | {_defined(statement) for statement in derived}
    generated = section((*_mapped(body, as_draw), *derived), lambda statement: _defined(statement) in reported, sampled)
    # The later sections see the names of `definitions`, and work out their own copies of its intermediate values.
    own = {name for statement, _ in _leaves(definitions) if (name := _defined(statement))} - sampled
    return [renamed(definitions, {name: f"{name}'" for name in own}), model, generated]


def observes(body: Body, priors: Mapping[int, Prior]) -> bool:
    return any(id(statement) not in priors for statement, _ in _leaves(body) if isinstance(statement, Factor | Term))


def drawn_afterwards(body: Body, holders: Mapping[str, bool], priors: Mapping[int, Prior]) -> set[str]:
    """The unknowns that no observation depends on, such as missing responses, which need not be sampled.

    `holders` says of each variable with unknowns whether it can be simulated.
    """

    def reads_of(owner: str | None) -> set[str]:
        """What the distribution of a holder reads or, for `None`, the observations."""

        def terms(statement: Statement) -> Statement | None:
            if prior := priors.get(id(statement)):
                return Term(prior.draw) if prior.holder == owner else None
            if isinstance(statement, Unknown):
                return statement if _defined(statement) == owner and not holders[owner or ""] else None
            return None if isinstance(statement, Factor | Term) and owner else statement

        return _needed(_mapped(body, terms), lambda statement: isinstance(statement, Factor | Term | Unknown), ())

    if not observes(body, priors):
        return set()  # With no observations, the model is a density that the user wants sampled.
    sampled = (reads_of(None) & set(holders)) | {name for name, drawable in holders.items() if not drawable}
    parents = {name: reads_of(name) & set(holders) for name in holders}
    sampled |= {name for name in holders if name in parents[name]}
    return set(holders) - reachable(sampled, parents)


def renamed(tree: Any, names: Mapping[str, str]) -> Any:
    def rule(node: Node) -> Node:
        return (
            replace(node, name=names[node.name]) if isinstance(node, Name | Variable) and node.name in names else node
        )

    return rewrite(tree, rule)


class _Inliner:
    """A value that is used once, or that costs nothing, takes the place of its name."""

    def __init__(self, body: Body):
        self.assigned = assigned_names(body)
        self.uses = Counter(node.name for node in walk(body) if isinstance(node, Name))
        for node in walk(body):
            if isinstance(node, Tabulate | Closure):  # Its body runs many times.
                self.uses.update(mentioned_names(node.body))

    def run(self, body: Body, cheap: dict[str, Expression]) -> Body:
        done: list[Statement] = []
        waiting: dict[str, Declare] = {}

        def value_of(node: Node) -> Any:
            if isinstance(node, Name) and node.name in waiting:
                return waiting.pop(node.name).value
            return cheap.get(node.name, node) if isinstance(node, Name) else node

        def settle(statement: Statement, used: Collection[str] = ()) -> None:
            changed = assigned_names(statement)
            for name, declaration in list(waiting.items()):
                if name in used or changed & mentioned_names(declaration):
                    done.append(waiting.pop(name))

        for statement in body:
            if isinstance(statement, For):
                low, high = rewrite(statement.low, value_of), rewrite(statement.high, value_of)
                settle(statement, mentioned_names(statement.body))
                done.append(replace(statement, low=low, high=high, body=self.run(statement.body, cheap)))
            elif isinstance(statement, If):
                condition = rewrite(statement.condition, value_of)
                settle(statement, mentioned_names(statement.then + statement.otherwise))
                then, otherwise = self.run(statement.then, cheap), self.run(statement.otherwise, cheap)
                done.append(replace(statement, condition=condition, then=then, otherwise=otherwise))
            elif isinstance(statement := rewrite(statement, value_of), Declare) and self._is_intermediate(statement):
                assert statement.value is not None
                if self._is_cheap(statement.value):
                    cheap[statement.variable.name] = statement.value
                elif self.uses[statement.variable.name] == 1 and _size(statement) <= MOST_INLINED_NODES:
                    waiting[statement.variable.name] = statement
                else:
                    done.append(statement)
            else:
                settle(statement)
                done.append(statement)
        return tuple(done)

    def _is_intermediate(self, declaration: Declare) -> bool:
        variable, value = declaration.variable, declaration.value
        fixed = variable.name not in self.assigned and variable.reported is False
        return fixed and value is not None and value.type == variable.type

    def _is_cheap(self, value: Expression) -> bool:
        if _size(value) > CHEAP_NODES or mentioned_names(value) & self.assigned:
            return False
        return isinstance(value, Name) or all(map(_is_free, walk(value)))


def _is_free(node: Node) -> bool:
    if isinstance(node, Call):
        return node.function in ("add", "subtract") and (node.type.element, node.type.rank) == ("int", 0)
    return isinstance(node, Name | Literal) or (isinstance(node, Index) and node.type.rank == 0)


def _size(node: Node) -> int:
    return sum(1 for _ in walk(node))
