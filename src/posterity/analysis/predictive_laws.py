"""A new draw of the observation that a statement explains, and its mean, as expressions."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from posterity.errors import ModelError
from posterity.ir.nodes import (
    INT,
    REAL,
    Call,
    Conditional,
    Density,
    Draw,
    Expression,
    Factor,
    Law,
    Literal,
    Term,
    Type,
)
from posterity.maths.distributions import DISTRIBUTIONS


def _real(function: str, *operands: Any) -> Call:
    arguments = tuple(Literal(float(each)) if isinstance(each, int | float) else each for each in operands)
    return Call(function, arguments, Type("real", max(each.type.rank for each in arguments)))


def _times(a: Any, b: Any) -> Call:
    return _real("multiply", a, b)


def _over(a: Any, b: Any) -> Call:
    return _real("divide", a, b)


def _share(a: Any, b: Any) -> Call:
    return _over(a, _real("add", a, b))


def _first(location: Any, *_: Any) -> Any:
    return location


def _second(df: Any, location: Any, *_: Any) -> Any:
    return location


LINKS = {"logit": "inv_logit", "probit": "Phi", "cloglog": "inv_cloglog"}

# For the families whose tails may leave them no mean, this is the centre of symmetry.
MEANS: dict[str, Callable[..., Expression]] = {
    **dict.fromkeys(["normal", "cauchy", "double_exponential", "logistic", "bernoulli", "poisson"], _first),
    **dict.fromkeys(["neg_binomial_2", "beta_proportion", "chi_square"], _first),
    **dict.fromkeys(["multi_normal", "multi_normal_cholesky", "multi_normal_prec"], _first),
    **dict.fromkeys(["student_t", "multi_student_t", "multi_student_t_cholesky"], _second),
    **dict.fromkeys(["poisson_log", "neg_binomial_2_log"], lambda log_mean, *_: _real("exp", log_mean)),
    **dict.fromkeys(["gamma", "neg_binomial"], _over),
    **{f"bernoulli_{link}": lambda x, f=f: _real(f, x) for link, f in LINKS.items()},
    **{f"binomial_{link}": lambda n, x, f=f: _times(n, _real(f, x)) for link, f in LINKS.items()},
    "binomial": _times,
    "beta": _share,
    "beta_binomial": lambda n, a, b: _times(n, _share(a, b)),
    "neg_binomial_prob": lambda r, p: _over(_times(r, _real("subtract", 1, p)), p),
    "exponential": lambda rate: _over(1, rate),
    "uniform": lambda low, high: _times(0.5, _real("add", low, high)),
    "lognormal": lambda m, s: _real("exp", _real("add", m, _times(0.5, _real("square", s)))),
    "weibull": lambda shape, scale: _times(scale, _real("tgamma", _real("add", 1, _over(1, shape)))),
    "gumbel": lambda location, scale: _real("add", location, _times(0.5772156649015329, scale)),
    "exp_mod_normal": lambda location, scale, rate: _real("add", location, _over(1, rate)),
    "skew_normal": lambda location, scale, shape: _real(
        "add", location, _times(_times(0.7978845608028654, scale), _over(shape, _real("hypot", 1, shape)))
    ),
    "dirichlet": lambda weights: _over(weights, Call("sum", (weights,), REAL)),
}


def cannot_simulate(cause: str, statement: Factor | Term | None = None) -> ModelError:
    return ModelError("the observations cannot be simulated", statement.span if statement else None, cause)


def drawn_value(statement: Factor | Term) -> Expression:
    """For the statement of a single observation."""
    if isinstance(statement, Factor):
        return _draw(statement, statement)
    share, first, second = _mixture(statement)
    sides = _draw(first, statement), _draw(second, statement)
    return Conditional(Draw(Law("bernoulli", (share,)), INT), *sides, sides[0].type)


def mean_value(statement: Factor | Term) -> Expression:
    if isinstance(statement, Factor):
        return _mean(statement, statement)
    share, first, second = _mixture(statement)
    rest = _real("subtract", 1, share)
    return _real("add", _times(share, _mean(first, statement)), _times(rest, _mean(second, statement)))


def _mixture(term: Term) -> tuple[Expression, Density, Density]:
    """The first component's share, and both components."""
    match term.value:
        case Call("log_mix", (share, Density(kind="log_density") as a, Density(kind="log_density") as b)):
            if a.value == b.value:
                return share, a, b  # type: ignore[return-value]
        case Call("log_sum_exp", (one, other)) if (first := _weighted(one)) and (second := _weighted(other)):
            # Only weights that plainly add up to one make a distribution.
            if first[2].value == second[2].value and first[1] == second[1] and first[0] != second[0]:
                return first[1] if first[0] == "log" else _real("subtract", 1, first[1]), first[2], second[2]
    tail = isinstance(term.value, Density | Conditional)
    raise cannot_simulate("they are censored" if tail else "this term is not a distribution to draw from", term)


def _weighted(node: Any) -> tuple[str, Expression, Density] | None:
    match node:
        case Call("add", (Call("log" | "log1m" as function, (share,)), Density(kind="log_density") as density)):
            return function, share, density  # type: ignore[return-value]
    return None


def _row(stated: Factor | Density, statement: Factor | Term) -> Any:
    law = stated.law
    if not isinstance(law.family, str):
        raise cannot_simulate(f"{law.family.name} is the model's own distribution, which has no draws", statement)
    row = DISTRIBUTIONS[law.family]
    ranks = zip(law.arguments, row.parameters, strict=False)
    if stated.value.type.rank > row.rank or any(argument.type.rank > each.rank for argument, each in ranks):
        raise cannot_simulate("a value has several distributions here, or shares one choice of them", statement)
    return row


def _draw(stated: Factor | Density, statement: Factor | Term) -> Draw:
    row, law, value = _row(stated, statement), stated.law, stated.value
    if row.name == "interval":
        raise cannot_simulate("they are censored", statement)
    if row.draw is None:
        raise cannot_simulate(f"there is no way to draw from {law.spelling or row.name}", statement)
    if len(law.arguments) < len(row.parameters):
        size = Call("sum", (value,), INT) if row.discrete else Call("length", (value, Literal(0)), INT)
        law = replace(law, arguments=(*law.arguments, size))
    return Draw(law, Type("int" if row.discrete else "real", row.rank), span=statement.span)


def _mean(stated: Factor | Density, statement: Factor | Term) -> Expression:
    row, law = _row(stated, statement), stated.law
    if law.lower or law.upper or row.name not in MEANS:
        kind = f"{'a truncated ' if law.lower or law.upper else ''}{law.spelling or row.name}"
        raise ModelError(f"no formula is known for the mean of {kind}", statement.span)
    return MEANS[row.name](*law.arguments)
