"""A distribution applied to operands: its log terms and its draws, checked, batched and truncated."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from posterity.errors import ModelError
from posterity.ir.kernel.algebra import TRUE
from posterity.ir.kernel.arrays import Array, element_of, empty, shape_of
from posterity.ir.kernel.code import BUILDER, INT, REAL, Value
from posterity.ir.kernel.faults import require
from posterity.ir.kernel.staging import is_finite, is_nan, maximum, minimum, select, to_int, to_real
from posterity.maths import domains
from posterity.maths.distributions.batches import Argument, Batch, Member, Slot
from posterity.maths.distributions.family import Distribution, Given
from posterity.maths.distributions.tails import just_below, log_mass, tails_at, truncated_draw
from posterity.maths.domains import Subject
from posterity.maths.special.logistic import log_diff_exp

__all__ = ["Argument", "UserDistribution", "add_log_terms", "draw"]

Add = Callable[[Value], None]
Formula = Callable[..., Value]


@dataclass(frozen=True)
class UserDistribution:
    """A user's own functions, each of the whole value and then the whole arguments."""

    name: str
    discrete: bool
    log_density: Formula
    log_cdf: Formula | None = None
    log_ccdf: Formula | None = None


def _refusal(message: str) -> ModelError:
    return ModelError(message, BUILDER.get().span)


def _truncation(lower: Any, upper: Any) -> list[Slot | None]:
    ends = ((lower, "lower end of the truncation"), (upper, "upper end of the truncation"))
    return [None if end is None else Slot(Argument(end), role) for end, role in ends]


def _ends_at(ends: Sequence[Slot | None], indices: tuple[Value, ...]) -> tuple[Value | None, Value | None]:
    lower, upper = (None if end is None else end.member(indices) for end in ends)
    return lower, upper


def _inspect_value(row: Distribution, subject: Subject, value: Any, member: Member) -> Any:
    """Demand that the value is in the support, and give it as the formulas want it."""
    support = row.support
    if support.domain:
        value = support.domain(subject, value)
        if support.fits:
            support.fits(subject, value, *member.arguments)
        return value
    if row.discrete:
        value = domains.WHOLE(subject, value)
    else:
        value = to_real(value)
        if support.lower is None and support.upper is None:
            return domains.NUMBER(subject, value) if subject.rejects else value
        if support.upper is None and not subject.trusting:
            subject.demand(is_finite(value), "be finite", *subject.shown(value))
    lower, upper = support.ends(member.arguments)
    for bound, end, relation in ((support.lower, lower, "at least"), (support.upper, upper, "at most")):
        if end is None:
            continue
        holds = value <= end if relation == "at most" else value > end if support.excludes_lower else value >= end
        if support.excludes_lower and relation == "at least":
            relation = "above"
        if isinstance(bound, Given):
            wording = f"be {relation} its {row.parameters[bound.position].description}"
            subject.demand(holds, wording, *subject.shown(value), ", and ", *member.shown())
        elif end.constant is not None:
            subject.demand(holds, f"be {relation} {end.constant:.15g}", *subject.shown(value))
        else:
            subject.demand(holds, "be in its support", *subject.shown(value), f", and must be {relation} ", end)
    return value


def _demand_within(subject: Subject, value: Value, lower: Value | None, upper: Value | None) -> None:
    if lower is not None:
        subject.demand(value >= lower, "be within its truncation", *subject.shown(value), ", which is below ", lower)
    if upper is not None:
        subject.demand(value <= upper, "be within its truncation", *subject.shown(value), ", which is above ", upper)


def _log_density(row: Distribution, subject: Subject, value: Any, member: Member, lower: Any, upper: Any) -> Value:
    value = _inspect_value(row, subject, value, member)
    term = to_real(row.log_density(value, *member.arguments))
    if lower is not None or upper is not None:
        _demand_within(subject, value, lower, upper)
        mass = log_mass(row, member.arguments, just_below(row.discrete, lower), upper)
        subject.demand(mass > -math.inf, "be truncated to a range that has some probability", *member.shown())
        term = term - mass
    if subject.rejects and BUILDER.get().explains:
        cause = [*subject.shown(value), ", and ", *member.shown()] if not row.rank and member.shown() else []
        subject.demand(term != -math.inf, "be possible under its arguments", *cause)
        subject.demand(term != math.inf, "not be a point of infinite density", *cause)
    return term


def _log_tail(row: Distribution, kind: str, value: Value, member: Member, lower: Any, upper: Any) -> Value:
    if lower is None and upper is None:
        return tails_at(row, member.arguments, value)[kind == "log_ccdf"]
    below = just_below(row.discrete, lower)
    if kind == "log_cdf":
        part = log_mass(row, member.arguments, below, value if upper is None else minimum(upper, value))
    else:
        part = log_mass(row, member.arguments, value if below is None else maximum(below, value), upper)
    return select(part == -math.inf, -math.inf, part - log_mass(row, member.arguments, below, upper))


def add_log_terms(
    family: Distribution | UserDistribution,
    kind: str,
    value: Argument,
    arguments: Sequence[Argument],
    lower: Any,
    upper: Any,
    spelling: str | None,
    add: Add,
    strict: bool = False,
) -> None:
    """Call `add` on the log density, log CDF or log CCDF of each member of the batch.

    An invalid argument rejects the point, except that the kind `log_weight` is the log density with minus infinity
    there. A value outside the support gives minus infinity or, if `strict`, rejects the point with a message.
    """
    if isinstance(family, UserDistribution):
        operands = [argument.operand for argument in arguments]
        add(_user_term(family, kind, value, operands, lower, upper, strict))
        return
    is_density, rejects = kind in ("log_density", "log_weight"), kind != "log_weight"
    if family.log_tails is None and (not is_density or lower is not None or upper is not None):
        raise _refusal(f"{spelling or family.name} has no distribution function, so it cannot be truncated or censored")
    slot, ends = Slot(value, "value", family.support.axes), _truncation(lower, upper)
    batch = Batch(family, spelling, arguments, [slot, *filter(None, ends)])
    trusting = strict and is_density and not BUILDER.get().explains
    # A vector or matrix that is not of its kind is a mistake, not merely an event of no probability.
    value_rejects = rejects and (strict or (family.rank > 0 and not family.discrete))
    for member in batch.members(rejects, trusting):
        subject = batch.subject(slot, member.indices, value_rejects, trusting)
        point, (start, end) = slot.member(member.indices), _ends_at(ends, member.indices)
        if not family.rank and not (strict and is_density):
            if rejects:
                domains.NUMBER(batch.subject(slot, member.indices, True, False), point)
            else:
                subject.valid = ~is_nan(point)
        if not is_density:
            add(_log_tail(family, kind, point, member, start, end))
            continue
        if BUILDER.get().explains and rejects and not value_rejects and family.support.is_fixed:
            # Something has gone wrong, and a value that no arguments could allow is the likeliest cause.
            _inspect_value(family, batch.subject(slot, member.indices, True, False), point, member)
        term = _log_density(family, subject, point, member, start, end)
        possible = subject.valid & member.valid
        if not strict and (possible is not TRUE or family.discrete):
            # An impossible term takes no part in the gradient, where its slope would be infinite.
            term = select(possible & (term != -math.inf), term, -math.inf)
        add(term)


def _user_term(
    family: UserDistribution, kind: str, value: Argument, operands: list[Any], lower: Any, upper: Any, strict: bool
) -> Value:
    def formula(name: str, point: Any) -> Value:
        if (function := getattr(family, name)) is None:
            suffix = "_lcdf" if name == "log_cdf" else "_lccdf"
            raise _refusal(f"{family.name} needs a function {family.name}{suffix} here")
        return function(point, *operands)

    term = formula("log_density" if kind == "log_weight" else kind, value.operand)
    if lower is None and upper is None:
        return term
    if kind in ("log_cdf", "log_ccdf"):
        raise _refusal(f"the distribution function of a truncated {family.name} is not supported")
    below = just_below(family.discrete, lower)
    if upper is None:
        mass = formula("log_ccdf", below)
    else:
        mass = formula("log_cdf", upper)
        mass = mass if lower is None else log_diff_exp(mass, formula("log_cdf", below))
    subject = Subject(f"the value of {family.name}", value.text, value.span, rejects=strict)
    shape = shape_of(value.operand)

    def within(*indices: Value) -> tuple[Value, list[Any]]:
        x = element_of(value.operand, indices)
        inside = (TRUE if lower is None else x >= lower) & (TRUE if upper is None else x <= upper)
        return inside, subject.shown(x, *indices)

    subject.demand_each(shape, "be within its truncation", within)
    subject.demand(mass > -math.inf, "be truncated to a range that has some probability")
    return select(subject.valid, term - mass * (value.operand.size if shape else 1), -math.inf)


def _draw_one(batch: Batch, member: Member, lower: Value | None, upper: Value | None) -> Any:
    row = batch.row
    assert row.draw
    if lower is None and upper is None:
        result = row.draw(*member.arguments)
        return result if isinstance(result, Array) else to_int(result) if row.discrete else to_real(result)

    def demand(has_mass: Value) -> None:
        ends = ("it is from ", -math.inf if lower is None else lower, " to ", math.inf if upper is None else upper)
        require(has_mass, f"{batch.name} must be truncated to a range that has some probability", *ends)

    return truncated_draw(row, member.arguments, lower, upper, demand)


def draw(
    family: Distribution | UserDistribution, arguments: Sequence[Argument], lower: Any, upper: Any, spelling: str | None
) -> Any:
    """One draw for each member of the batch."""
    name = spelling or family.name
    if isinstance(family, UserDistribution) or family.draw is None:
        raise _refusal(f"there is no way to draw from {name}")
    if family.log_tails is None and (lower is not None or upper is not None):
        raise _refusal(f"{name} has no distribution function, so it cannot be truncated")
    if len(arguments) < len(family.parameters) and family.parameters[-1].optional:
        raise _refusal(f"a draw from {name} needs its {family.parameters[-1].description}")
    ends = _truncation(lower, upper)
    batch = Batch(family, spelling, arguments, list(filter(None, ends)))
    if not batch.shape:
        (result,) = [_draw_one(batch, member, *_ends_at(ends, ())) for member in batch.members()]
        return result
    if not set(family.support.axes) <= set(batch.sizes):
        raise _refusal(f"{name} draws one value at a time")
    member_shape = (batch.sizes[axis] for axis in family.support.axes)
    results = empty((*batch.shape, *member_shape), INT if family.discrete else REAL)
    for member in batch.members():
        results[member.indices] = _draw_one(batch, member, *_ends_at(ends, member.indices))
    return results
