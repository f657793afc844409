"""What a statement says of one observation, as expressions: its log term, a new draw, and its mean."""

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


def real(function: str, *operands: Any) -> Call:
    arguments = tuple(Literal(float(each)) if isinstance(each, int | float) else each for each in operands)
    return Call(function, arguments, Type("real", max(each.type.rank for each in arguments)))


def _times(a: Any, b: Any) -> Call:
    return real("multiply", a, b)


def _over(a: Any, b: Any) -> Call:
    return real("divide", a, b)


def _share(a: Any, b: Any) -> Call:
    return _over(a, real("add", a, b))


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
    **dict.fromkeys(["poisson_log", "neg_binomial_2_log"], lambda log_mean, *_: real("exp", log_mean)),
    **dict.fromkeys(["gamma", "neg_binomial"], _over),
    **{f"bernoulli_{link}": lambda x, f=f: real(f, x) for link, f in LINKS.items()},
    **{f"binomial_{link}": lambda n, x, f=f: _times(n, real(f, x)) for link, f in LINKS.items()},
    "binomial": _times,
    "beta": _share,
    "beta_binomial": lambda n, a, b: _times(n, _share(a, b)),
    "neg_binomial_prob": lambda r, p: _over(_times(r, real("subtract", 1, p)), p),
    "exponential": lambda rate: _over(1, rate),
    "uniform": lambda low, high: _times(0.5, real("add", low, high)),
    "lognormal": lambda m, s: real("exp", real("add", m, _times(0.5, real("square", s)))),
    "weibull": lambda shape, scale: _times(scale, real("tgamma", real("add", 1, _over(1, shape)))),
    "gumbel": lambda location, scale: real("add", location, _times(0.5772156649015329, scale)),
    "exp_mod_normal": lambda location, scale, rate: real("add", location, _over(1, rate)),
    "skew_normal": lambda location, scale, shape: real(
        "add", location, _times(_times(0.7978845608028654, scale), _over(shape, real("hypot", 1, shape)))
    ),
    "dirichlet": lambda weights: _over(weights, Call("sum", (weights,), REAL)),
}


def cannot_simulate(cause: str, statement: Factor | Term | None = None, fix: str | None = None) -> ModelError:
    return ModelError("the observations cannot be simulated", statement.span if statement else None, cause, fix)


def log_term(statement: Factor | Term, kind: Any = "log_density") -> Expression:
    if isinstance(statement, Factor):
        return Density(statement.value, statement.law, kind, span=statement.span)
    return Call("sum", (statement.value,), REAL) if statement.value.type.rank else statement.value


def narrowed(law: Law, lower: Expression | None, upper: Expression | None) -> Law | None:
    """Truncated to these ends too, where they may cut it. None if they plainly leave nothing."""
    if not (lower or upper) or not isinstance(law.family, str):
        return law
    row = DISTRIBUTIONS[law.family]
    least, most = row.support.bounds(law.arguments)
    least, most = law.lower or least, law.upper or most

    def in_order(low: Any, high: Any, strictly: bool = False) -> bool:
        if not (isinstance(low, Literal) and isinstance(high, Literal)):
            return False
        return low.value < high.value if strictly else low.value <= high.value

    if in_order(upper, least, row.discrete) or in_order(most, lower, row.discrete):
        return None
    if lower and not in_order(lower, least):
        law = replace(law, lower=real("fmax", law.lower, lower) if law.lower else lower)
    if upper and not in_order(most, upper):
        law = replace(law, upper=real("fmin", law.upper, upper) if law.upper else upper)
    return law


def censoring(statement: Factor | Term) -> tuple[Law, Expression | None, Expression | None] | None:
    """For a term that is the mass of a law above one end and not above another: the law, and those ends."""
    value = statement.value if isinstance(statement, Term) else None
    match value.if_true if isinstance(value, Conditional) and _is_either_tail(value) else value:
        case Density(end, law, "log_ccdf"):
            return law, end, None
        case Density(end, law, "log_cdf"):
            return law, None, end
        case Call("log_diff_exp", (Density(first, law, "log_cdf"), Density(second, same, "log_cdf"))) if law == same:
            return law, second, first
        case Call("log_diff_exp", (Density(first, law, "log_ccdf"), Density(second, same, "log_ccdf"))) if law == same:
            return law, first, second
    return None


def _is_either_tail(choice: Conditional) -> bool:
    """Whether both sides are the same mass, taken in whichever tail keeps its digits."""
    first, second = (censoring(Term(side)) for side in (choice.if_true, choice.if_false))
    return first is not None and first == second


def _row(factor: Factor) -> Any:
    law = factor.law
    if not isinstance(law.family, str):
        raise cannot_simulate(f"{law.family.name} is the model's own distribution, which has no draws", factor)
    row = DISTRIBUTIONS[law.family]
    ranks = zip(law.arguments, row.parameters, strict=False)
    if factor.value.type.rank > row.rank or any(argument.type.rank > each.rank for argument, each in ranks):
        raise cannot_simulate("a value has several distributions here, or shares one choice of them", factor)
    return row


def drawn_value(factor: Factor) -> Draw:
    """For the factor of a single observation."""
    row, law, value = _row(factor), factor.law, factor.value
    if row.name == "interval":
        raise cannot_simulate("they are censored, and something else reads the values behind them", factor)
    if row.draw is None:
        raise cannot_simulate(f"there is no way to draw from {law.spelling or row.name}", factor)
    if len(law.arguments) < len(row.parameters):
        size = Call("sum", (value,), INT) if row.discrete else Call("length", (value, Literal(0)), INT)
        law = replace(law, arguments=(*law.arguments, size))
    return Draw(law, Type("int" if row.discrete else "real", row.rank), span=factor.span)


def mean_value(factor: Factor) -> Expression:
    row, law = _row(factor), factor.law
    without_zeros = row.discrete and row.support.lower == 0 and law.lower == Literal(1)
    if (law.lower and not without_zeros) or law.upper or row.name not in MEANS:
        kind = f"{'a truncated ' if law.lower or law.upper else ''}{law.spelling or row.name}"
        raise ModelError(f"no formula is known for the mean of {kind}", factor.span)
    mean = MEANS[row.name](*law.arguments)
    if without_zeros:
        return _over(mean, real("exp", Density(Literal(0), replace(law, lower=None), "log_ccdf")))
    return mean
