"""Programs that take given draws of the unknowns, and record something about each observation.

Beside each observed array goes a table of the same shape, which gives each element a slot in the record, or 0.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from posterity.analysis.graph.expressions import Unresolved, call, element, keeps_axis, plainly_indexed, substituted
from posterity.analysis.pointwise.compound import UNIFORM, Compound, with_draws
from posterity.analysis.pointwise.in_order import members
from posterity.analysis.pointwise.laws import censoring, drawn_value, log_term, mean_value, narrowed, real
from posterity.analysis.pointwise.sites import Site, fresh
from posterity.analysis.split import Part, Split
from posterity.ir.nodes import (
    INT,
    REAL,
    Assign,
    Block,
    Body,
    Call,
    Conditional,
    Declare,
    Density,
    Draw,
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
    Unknown,
    Unpack,
    Variable,
)
from posterity.ir.traversal import assigned_names, rewrite, root, unknown_names, walk, without_prints
from posterity.maths.distributions import DISTRIBUTIONS

Shapes = Mapping[str, tuple[int, ...]]
# The statements for one observation, from its site, its own factor or term, and the slots of its elements.
Each = Callable[[Site, Any, Expression], Body]

GIVEN = ":given "
LEFT_OUT = Name(":left out", REAL)
RECORD = Name(":record", Type("real", 2))
# The rows of a survey's record. An observation is known by its first element, which owns the others.
OWNER, CLASHES, STATEMENTS, CENSORINGS, VALUE = range(5)


def table_name(name: str) -> str:
    return f":slots of {name}"


def literal_variable(name: str, kind: Any, shape: tuple[int, ...]) -> Variable:
    return Variable(name, Type(kind, len(shape)), tuple(map(Literal, shape)))


def given_unknowns(program: Program, reported: bool = False) -> Program:
    """A position holds each variable with unknowns whole and as declared, under its name with `GIVEN` in front."""

    def copy_of(place: Any) -> Any:
        if isinstance(place, Index):
            return replace(place, base=copy_of(place.base))
        return replace(place, name=GIVEN + place.name)

    def rule(node: Any) -> Any:
        return Assign(node.place, copy_of(node.place), span=node.span) if isinstance(node, Unknown) else node

    program, unknowns = without_prints(program), set(unknown_names(program))
    definitions: list[Any] = []
    for statement in rewrite(program.definitions, rule):
        if isinstance(statement, Declare):
            variable = statement.variable
            if variable.name in unknowns:
                copy = Variable(GIVEN + variable.name, variable.type, variable.shape, reported=False)
                definitions += [Declare(copy), Unknown(Name(copy.name, copy.type))]
            statement = statement if reported else replace(statement, variable=replace(variable, reported=False))
        definitions.append(statement)
    return replace(program, definitions=tuple(definitions))


def _by_observation(split: Split, sites: Sequence[Site], shapes: Shapes, each: Each, priors: bool) -> Program:
    by_part = {site.part: site for site in sites}

    def rule(part: Part) -> Any:
        if part in by_part:
            return _expanded(by_part[part], each)
        return part.statement if priors else ()

    program = split.rewritten(rule)
    tables = (literal_variable(table_name(name), "real", shape) for name, shape in shapes.items())
    return replace(program, data=(*program.data, *tables), generated=())


def _expanded(site: Site, each: Each) -> Body:
    statement, slots = site.part.statement, site.within(table_name(site.name))
    if not site.batched:
        return each(site, statement, slots)
    return _each_member(statement, slots, lambda member, own: each(site, member, own))


def _each_member(statement: Factor | Term, slots: Expression, each: Callable[[Any, Expression], Body]) -> Body:
    """Of a factor or a log CDF that may be a batch, with the member's own slots."""
    stated: Any = statement if isinstance(statement, Factor) else statement.value
    if not isinstance(stated.law.family, str) or stated.value.type.rank == DISTRIBUTIONS[stated.law.family].rank:
        return each(statement, slots)
    whole = fresh(slots.type)

    def one(member: Factor) -> Body:
        assert isinstance(member.value, Index)
        own = Index(whole, member.value.indices, Type("real", member.value.type.rank))
        as_term = Term(replace(stated, value=member.value, law=member.law), span=statement.span)
        return each(member if isinstance(statement, Factor) else as_term, own)

    factor = Factor(stated.value, stated.law, span=statement.span)
    return (Block((Unpack((whole,), slots), members(factor, one, fresh(INT).name))),)


def _first(slots: Expression) -> Expression:
    return Call("min", (slots,), REAL) if slots.type.rank else slots


def _if_wanted(slot: Expression, body: Body) -> If:
    return If(Call("greater", (slot, Literal(0.0)), INT), body)


def _cell(slot: Expression, row: int = 0) -> Index:
    return Index(RECORD, (Literal(row + 1), Call("to_int", (slot,), INT)), REAL)


def _added(cell: Index, amount: Expression) -> Assign:
    return Assign(cell, call("add", cell, amount))


def each_element(arrays: Sequence[Expression], body: Callable[..., Body]) -> Body:
    """`body` of the corresponding elements of arrays that have one shape."""
    if not arrays[0].type.rank:
        return body(*arrays)
    flat, counter = [fresh(Type(array.type.element, 1)) for array in arrays], fresh(INT)
    held = (Unpack((name,), Call("flatten", (array,), name.type)) for name, array in zip(flat, arrays, strict=True))
    elements = (Index(name, (counter,), Type(name.type.element)) for name in flat)
    return (Block((*held, For(counter.name, Literal(1), Call("length", (flat[0], Literal(0)), INT), body(*elements)))),)


def _recording(split: Split, sites: Sequence[Site], shapes: Shapes, each: Each, size: tuple[int, int]) -> Program:
    program = given_unknowns(_by_observation(split, sites, shapes, each, priors=False))
    zeros = Call("fill", (Literal(0.0), *map(Literal, size)), RECORD.type)
    record = Declare(literal_variable(RECORD.name, "real", size), zeros)
    return replace(program, model=(), generated=(record, Block(program.model)))


def left_side(statement: Factor | Term) -> Expression | None:
    """The one value that a statement gives a density to."""
    densities = (node for node in walk(statement) if isinstance(node, Factor | Density))
    values = {node.value for node in densities if getattr(node, "kind", "") not in ("log_cdf", "log_ccdf")}
    return values.pop() if len(values) == 1 else None


def survey(split: Split, sites: Sequence[Site], shapes: Shapes, width: int) -> Program:
    """With a slot for every element, its record says which are observations, and which go together."""

    def each(site: Site, statement: Factor | Term, slots: Expression) -> Body:
        first, value = fresh(REAL), left_side(statement)

        def owned(slot: Expression) -> Body:
            owner = _cell(slot, OWNER)
            other = call("multiply", call("greater", owner, Literal(0.0)), call("not_equal", owner, first))
            counted = CENSORINGS if censoring(statement) else STATEMENTS
            return _added(_cell(slot, CLASHES), other), Assign(owner, first), _added(_cell(slot, counted), Literal(1.0))

        body = (Unpack((first,), _first(slots)), *each_element([slots], owned))
        if value and value.type.rank == slots.type.rank and (site.batched or value == site.place):
            body += each_element([slots, value], lambda slot, own: (Assign(_cell(slot, VALUE), own),))
        return (If(Call("greater", (Call("num_elements", (slots,), INT), Literal(0)), INT), body),)

    return _recording(split, sites, shapes, each, (VALUE + 1, width))


def log_likelihoods(split: Split, sites: Sequence[Site], shapes: Shapes, width: int) -> Program:
    def each(site: Site, statement: Factor | Term, slots: Expression) -> Body:
        return (_if_wanted(_first(slots), (_added(_cell(_first(slots)), log_term(statement)),)),)

    return _recording(split, sites, shapes, each, (1, width))


def predictions(
    split: Split, sites: Sequence[Site], shapes: Shapes, width: int, compounds: Mapping[Site, Compound], means: bool
) -> Program:
    """A new draw for each element, or else its mean. For a censored one, it is that of the value behind it."""

    def stored(outcome: Expression | Factor, slots: Expression, weight: Expression) -> Body:
        if isinstance(outcome, Factor):
            outcome = mean_value(outcome) if means else drawn_value(outcome)
        if outcome.type.rank < slots.type.rank:
            return each_element([slots], lambda slot: (Assign(_cell(slot), outcome),))
        return each_element([slots, outcome], lambda slot, x: (_added(_cell(slot), real("multiply", weight, x)),))

    def each(site: Site, statement: Factor | Term, slots: Expression) -> Body:
        if found := censoring(statement):
            statement = Factor(found[1] or found[2], found[0], span=statement.span)  # type: ignore[arg-type]
        assert isinstance(statement, Factor)
        return (_if_wanted(_first(slots), stored(statement, slots, Literal(1.0))),)

    def drawn(site: Site, compound: Compound) -> If:
        slots = site.within(table_name(site.name))

        def store(outcome: Expression | Factor, weight: Expression) -> Body:
            if isinstance(outcome, Factor):
                return _each_member(outcome, slots, lambda member, own: stored(member, own, weight))
            return stored(outcome, slots, weight)

        return _if_wanted(_first(slots), compound.code(store, None if means else Draw(UNIFORM, REAL)))

    model = with_draws(
        split.program.model, {compound: (drawn(site, compound),) for site, compound in compounds.items()}
    )
    split, names = replace(split, program=replace(split.program, model=model)), {site.name for site in compounds}
    return _recording(split, [site for site in sites if site.name not in names], shapes, each, (1, width))


def imputations(split: Split, sites: Sequence[Site], shapes: Shapes, width: int) -> Program:
    """For each censored element, a draw of the value behind it from within its limits, and below that a 1."""

    def each(site: Site, statement: Factor | Term, slot: Expression) -> Body:
        if not (found := censoring(statement)):
            return ()
        law, below, top = found
        lowest = real("add", real("floor", below), 1) if below and DISTRIBUTIONS[str(law.family)].discrete else below
        within = Factor(slot, narrowed(law, lowest, top) or law, span=statement.span)
        return (_if_wanted(slot, (Assign(_cell(slot), drawn_value(within)), Assign(_cell(slot, 1), Literal(1.0)))),)

    return _recording(split, sites, shapes, each, (2, width))


def new_elements(split: Split, sites: Sequence[Site], shapes: Shapes, width: int) -> Program:
    """For factors of the prior: a draw of each element that has a slot, and below it how often it was drawn."""

    def each(site: Site, factor: Factor, slots: Expression) -> Body:
        def stored(slot: Expression, own: Expression) -> Body:
            return Assign(_cell(slot), own), _added(_cell(slot, 1), Literal(1.0))

        law = narrowed(factor.law, *site.bounds) or factor.law
        value = drawn_value(replace(factor, law=law))
        drawn = fresh(value.type)
        # A later round of the loop may read it, as in a random walk.
        kept = (Assign(factor.value, drawn),) if factor.value == site.place and root(site.place) else ()  # type: ignore[arg-type]
        return (_if_wanted(_first(slots), (Unpack((drawn,), value), *each_element([slots, drawn], stored), *kept)),)

    return _recording(split, sites, shapes, each, (2, width))


def all_but_one(split: Split, sites: Sequence[Site], shapes: Shapes) -> Program:
    """The whole model, less the observation whose slot is `LEFT_OUT`. That is an unknown, so that no pass folds it."""

    def each(site: Site, statement: Factor | Term, slots: Expression) -> Body:
        counts = Call("not_equal", (_first(slots), LEFT_OUT), INT)
        term = Conditional(counts, log_term(statement, "log_weight"), Literal(0.0), REAL)
        return (Term(term, span=statement.span),)

    program = _by_observation(split, sites, shapes, each, priors=True)
    definitions = (Declare(Variable(LEFT_OUT.name, REAL)), Unknown(LEFT_OUT), *program.definitions)
    return replace(program, definitions=definitions, model=rewrite(program.model, _worked_out_in_place))


def _worked_out_in_place(node: Any) -> Any:
    """Without the copies of a batch's operands, which hide that each member reads only its own discrete unknown."""
    if not isinstance(node, Block) or assigned_names(node):
        return node
    copies = [each for each in node.body if isinstance(each, Unpack) and len(each.names) == 1]
    body = tuple(each for each in node.body if each not in copies)
    for copy in reversed(copies):
        body = substituted(body, {copy.names[0].name: copy.value})

    def of_members(part: Any) -> Any:
        if isinstance(part, Index) and not any(map(keeps_axis, part.indices)):
            with suppress(Unresolved):
                return element(part.base, part.indices)  # type: ignore[arg-type]
        return part

    return Block(rewrite(rewrite(body, plainly_indexed), of_members)) if copies else node


def selected(split: Split, sites: Sequence[Site], shapes: Shapes) -> Program:
    """The whole model, with only those observations that have a slot."""
    return _by_observation(
        split, sites, shapes, lambda site, statement, slots: (_if_wanted(_first(slots), (statement,)),), priors=True
    )
