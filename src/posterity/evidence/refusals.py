"""Models that have a posterior but no evidence, or none that means what it seems to."""

from collections.abc import Callable, Collection

import numpy as np

from posterity.analysis.provenance import users_name
from posterity.analysis.split import Part, Split
from posterity.errors import ModelError
from posterity.ir import nodes as ir
from posterity.ir.traversal import root
from posterity.wording import FEW, listed

# For each family that a trick uses, the value that it is given.
TRICKS = {"poisson": 0, "poisson_log": 0, "bernoulli": 1, "binomial": 1}


def trick_value(statement: ir.Statement, is_one: Callable[[ir.Expression], bool]) -> int | None:
    """What every value on its left side would be, if it were the zeros or the ones trick."""
    if not isinstance(statement, ir.Factor):
        return None
    law = statement.law
    return None if law.family == "binomial" and not is_one(law.arguments[0]) else TRICKS.get(str(law.family))


def refuse_unsuitable(split: Split, acyclic: bool) -> None:
    """In an `acyclic` graph an unknown may follow an observation, as a gap in a series does, with no circle."""
    split.require_clear()
    if not split.of("likelihood"):
        raise ModelError(
            "the model explains no observations, so it has no evidence",
            cause="no statement has data on its left side, or those data are empty or all missing",
            fix="check that the data give the observations under the names that the model uses",
        )
    for statement in () if acyclic else split.priors_that_read_observations():
        what = "bound" if isinstance(statement, ir.Unknown) else "prior"
        raise ModelError(
            f"this {what} reads the observations, so the model has no evidence",
            statement.span,
            f"the evidence is the probability of {listed(split.observations, FEW)} before they are seen",
            "use fixed numbers here, chosen without looking at the observations",
        )


def refuse_tricks(split: Split, data: Callable[[], ir.Data], given: ir.Data, observed: Collection[str]) -> None:
    """`data` gives the program's, with what its setup computes, and `given` are the user's."""
    for part in split.of("likelihood"):
        if (name := _trick_name(part, split, data, given)) is None or name in observed:
            continue
        assert isinstance(part.statement, ir.Factor)
        values = "ones" if TRICKS[str(part.statement.law.family)] else "zeros"
        how = f"add --observed {name}" if name in given else "give them as data, and name them with --observed"
        raise ModelError(
            f"this looks like the {values} trick, whose arbitrary constant would go into the evidence",
            part.statement.span,
            f"every value of {name} is {values[:-1]}" if name else f"its left side is always {values[:-1]}",
            f"state the distribution of the real observations; or, if these {values} are real observations, {how}",
        )


def _trick_name(part: Part, split: Split, data: Callable[[], ir.Data], given: ir.Data) -> str | None:
    """The name of the zeros or ones, which is empty for a literal."""
    factor = part.statement
    value = trick_value(factor, lambda trials: _all_are(trials, 1, data, given))
    if value is None or not _all_are(factor.value, value, data, given):
        return None
    if variable := root(factor.value):
        return users_name(variable.name)
    # A literal is a real observation in `1 ~ bernoulli(p)`, and in a branch on one, as in a hurdle model.
    chosen = set(map(users_name, part.sighting.control.conditions)) & set(split.observations)
    return "" if part.sighting.arguments.values and not chosen else None


def _all_are(expression: ir.Expression, value: int, data: Callable[[], ir.Data], given: ir.Data) -> bool:
    if isinstance(expression, ir.Call) and expression.function in ("rep_array", "fill"):
        expression = expression.arguments[0]  # type: ignore[assignment]
    if isinstance(expression, ir.Literal):
        return expression.value == value
    if (variable := root(expression)) is None:
        return False
    name = users_name(variable.name)
    values = np.asarray(given[name] if name in given else data().get(variable.name, np.nan), float)
    values = values[~np.isnan(values)]
    return bool(values.size and (values == value).all())
