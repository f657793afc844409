"""Programs that take the likelihood one observation at a time, in the order in which the model states them."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

from posterity.analysis.split import Part, Split
from posterity.errors import UsageError
from posterity.ir.nodes import (
    INT,
    REAL,
    Assign,
    Block,
    Body,
    Call,
    Declare,
    Expression,
    Factor,
    For,
    If,
    Index,
    Literal,
    Name,
    Program,
    Term,
    Type,
    Unpack,
    Variable,
)
from posterity.ir.traversal import walk
from posterity.maths.distributions import DISTRIBUTIONS

# Names with a colon cannot be the user's.
LIMIT = "observations:limit"
NUMBER = Name("observations:number", INT)
RECORD = "observations.record"


def _one_by_one(split: Split, each: Callable[[Factor | Term], Body]) -> Program:
    """`each` gives the statements for one observation, during which `NUMBER` is its number, from 1."""
    in_model, numbers = {id(node) for node in walk(split.program.model)}, count()

    def counted(statement: Factor | Term) -> Body:
        return (Assign(NUMBER, Call("add", (NUMBER, Literal(1)), INT)), *each(statement))

    def rule(part: Part) -> Body:
        statement = part.statement
        if part.role != "likelihood":
            return ()
        if id(part.sighting.statement) not in in_model:
            raise UsageError("these observations cannot be taken one by one, as a function states them", statement.span)
        if not isinstance(statement, Factor) or not isinstance(statement.law.family, str):
            return counted(statement)
        return (members(statement, counted, f"observations:{next(numbers)}"),)

    program = split.rewritten(rule)
    return replace(program, model=(Declare(Variable(NUMBER.name, INT, reported=False), Literal(0)), *program.model))


def members(factor: Factor, counted: Callable[[Factor], Body], stem: str) -> Block:
    law, row = factor.law, DISTRIBUTIONS[str(factor.law.family)]
    slots = [factor.value, *law.arguments, law.lower, law.upper]
    events = [row.rank, *(parameter.rank for parameter in row.parameters[: len(law.arguments)]), 0, 0]
    names = {at: Name(f"{stem}:{at}", slot.type) for at, slot in enumerate(slots) if slot is not None}
    widest = max(names, key=lambda at: names[at].type.rank - events[at])
    counters = tuple(Name(f"{stem}:i{axis}", INT) for axis in range(names[widest].type.rank - events[widest]))

    def member(at: int) -> Expression | None:
        name = names.get(at)
        batched = name and name.type.rank > events[at]
        return Index(name, counters, Type(name.type.element, events[at])) if name and batched else name

    value, *arguments, lower, upper = map(member, range(len(slots)))
    body = counted(replace(factor, value=value, law=replace(law, arguments=tuple(arguments), lower=lower, upper=upper)))  # type: ignore[arg-type]
    for axis in reversed(range(len(counters))):
        body = (For(counters[axis].name, Literal(1), Call("length", (names[widest], Literal(axis)), INT), body),)
    return Block((*(Unpack((name,), slots[at]) for at, name in names.items()), *body))  # type: ignore[arg-type]


def first_observations(split: Split) -> Program:
    """The likelihood of as many observations as the real datum `LIMIT` says."""
    within = Call("less_equal", (NUMBER, Name(LIMIT, REAL)), INT)
    program = _one_by_one(split, lambda statement: (If(within, (statement,)),))
    return replace(program, data=(*program.data, Variable(LIMIT, REAL)))


def observation_count(split: Split) -> Program:
    """A program whose log density is the number of observations."""
    return _one_by_one(split, lambda statement: (Term(Literal(1.0)),))


def observation_record(split: Split, rows: int, slots: int) -> Program:
    """A program that generates `RECORD`: each observation's value and then its arguments, which are all numbers."""
    record = Name(RECORD, Type("real", 2))

    def written(factor: Factor | Term) -> Body:
        assert isinstance(factor, Factor)
        pairs = enumerate((factor.value, *factor.law.arguments), 1)
        return tuple(Assign(Index(record, (NUMBER, Literal(slot)), REAL), value) for slot, value in pairs)

    program = _one_by_one(split, written)
    declared = Declare(Variable(RECORD, record.type, (Literal(rows), Literal(slots))))
    return replace(program, model=(), generated=(declared, Block(program.model)))
