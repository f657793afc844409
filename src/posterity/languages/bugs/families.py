"""The distributions of BUGS: their parameters, and the entries of the shared table that they name."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from posterity.errors import ModelError
from posterity.ir import nodes as ir
from posterity.languages.bugs.building import as_int, call, index, with_rank
from posterity.languages.bugs.syntax import Call, Expression, Number, Relation
from posterity.wording import counted, did_you_mean, listed

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Domain:
    words: str
    low: float = -math.inf
    high: float = math.inf
    above: bool = False  # `low` itself is left out.
    whole: bool = False


ANY = Domain("a number")
FINITE = Domain("finite", -1.79e308, 1.79e308)
POSITIVE = Domain("positive", 0, FINITE.high, above=True)
NOT_NEGATIVE = Domain("0 or more", 0, FINITE.high)
CHANCE = Domain("from 0 to 1", 0, 1)
COUNT = Domain("a whole number, 0 or more", 0, FINITE.high, whole=True)
WHOLE = Domain("a whole number", whole=True)


@dataclass(frozen=True)
class Parameter:
    label: str
    domain: Domain = FINITE
    rank: int = 0
    definite: bool = False  # A symmetric positive definite matrix.


Bound = Expression | float | None


@dataclass(frozen=True)
class Family:
    """`entry` is in `maths.distributions.DISTRIBUTIONS`, or is `None` for what the translation spells out itself.

    `convert` takes BUGS's arguments to the entry's. `support` takes them to the least and greatest value.
    """

    entry: str | None
    parameters: tuple[Parameter, ...]
    convert: Callable[..., tuple[ir.Expression, ...]] = lambda *arguments: arguments
    support: Callable[..., tuple[Bound, Bound]] = lambda *arguments: (None, None)
    discrete: bool = False
    rank: int = 0
    constraint: str | None = None

    def bounds(self, law: Call) -> tuple[Expression | None, Expression | None]:
        low, high = (Number(b, law.span) if isinstance(b, int | float) else b for b in self.support(*law.arguments))
        return low, high

    def law(self, arguments: list[ir.Expression]) -> tuple[str, tuple[ir.Expression, ...]]:
        assert self.entry
        ranked = (with_rank(argument, p.rank) for argument, p in zip(arguments, self.parameters, strict=True))
        return self.entry, self.convert(*ranked)

    def signature(self, name: str) -> str:
        return f"{name}({', '.join(parameter.label for parameter in self.parameters)})"


def _sd(precision: ir.Expression) -> ir.Expression:
    return call("inv_sqrt", precision)


def _from_zero(*_: Expression) -> tuple[Bound, Bound]:
    return 0, None


def _unit(*_: Expression) -> tuple[Bound, Bound]:
    return 0, 1


def _up_to_last(*arguments: Expression) -> tuple[Bound, Bound]:
    return 0, arguments[-1]


def call_of(function: str, *arguments: Expression | float) -> Expression:
    span = next(argument.span for argument in arguments if not isinstance(argument, int | float))
    return Call(function, tuple(Number(a, span) if isinstance(a, int | float) else a for a in arguments), span)


def _positive(*labels: str) -> tuple[Parameter, ...]:
    return tuple(Parameter(label, POSITIVE) for label in labels)


def _ordered(entry: str) -> Family:
    parameters = (Parameter("location"), Parameter("cut points", rank=1))
    return Family(
        entry, parameters, support=lambda _, cuts: (1, call_of("+", call_of("length", cuts), 1)), discrete=True
    )


MEAN, PRECISION, FREEDOM = Parameter("mean"), *_positive("precision", "degrees of freedom")
PROBABILITY, SIZE = Parameter("probability", CHANCE), Parameter("size", COUNT)
WEIGHTS, MEANS = Parameter("weights", NOT_NEGATIVE, 1), Parameter("mean", rank=1)
PRECISION_MATRIX = Parameter("precision matrix", rank=2, definite=True)

FAMILIES = {
    "dnorm": Family("normal", (MEAN, PRECISION), lambda mean, tau: (mean, _sd(tau))),
    "dlnorm": Family("lognormal", (MEAN, PRECISION), lambda mean, tau: (mean, _sd(tau)), _from_zero),
    "dt": Family("student_t", (MEAN, PRECISION, FREEDOM), lambda mean, tau, k: (k, mean, _sd(tau))),
    "dnt": Family("noncentral_t", (MEAN, PRECISION, FREEDOM), lambda mean, tau, k: (mean, _sd(tau), k)),
    "dlogis": Family("logistic", (MEAN, *_positive("rate")), lambda mean, rate: (mean, call("divide", 1.0, rate))),
    "ddexp": Family(
        "double_exponential", (MEAN, *_positive("rate")), lambda mean, rate: (mean, call("divide", 1.0, rate))
    ),
    "dunif": Family("uniform", (Parameter("lower end"), Parameter("upper end")), support=lambda a, b: (a, b)),
    "dbeta": Family("beta", _positive("first shape", "second shape"), support=_unit),
    "dgamma": Family("gamma", _positive("shape", "rate"), support=_from_zero),
    "dexp": Family("exponential", _positive("rate"), support=_from_zero),
    "dchisqr": Family("chi_square", (FREEDOM,), support=_from_zero),
    "dnchisqr": Family(
        "noncentral_chi_square", (FREEDOM, Parameter("noncentrality", NOT_NEGATIVE)), support=_from_zero
    ),
    "df": Family("f", _positive("numerator degrees", "denominator degrees"), support=_from_zero),
    "dweib": Family(
        "weibull",
        _positive("shape", "rate"),
        lambda shape, rate: (shape, call("pow", rate, call("divide", -1.0, shape))),
        _from_zero,
    ),
    "dgen.gamma": Family("generalized_gamma", _positive("shape", "rate", "power"), support=_from_zero),
    "dpar": Family("pareto", _positive("shape", "minimum"), lambda shape, c: (c, shape), lambda _, c: (c, None)),
    "dscaled.gamma": Family("scaled_gamma", (*_positive("scale"), FREEDOM), support=_from_zero),
    "dnormmix": Family(
        "normal_mixture",
        (MEANS, Parameter("precisions", POSITIVE, 1), WEIGHTS),
        lambda means, taus, weights: (means, _sd(taus), weights),
    ),
    "dflat": Family(None, ()),
    "dloglik": Family(None, (Parameter("log likelihood", ANY),)),
    "dbern": Family("bernoulli", (PROBABILITY,), support=_unit, discrete=True),
    "dbin": Family("binomial", (PROBABILITY, SIZE), lambda p, n: (as_int(n), p), _up_to_last, True),
    "dpois": Family("poisson", (Parameter("mean", NOT_NEGATIVE),), support=_from_zero, discrete=True),
    "dnegbin": Family(
        "neg_binomial_prob",
        (Parameter("probability", Domain("above 0 and at most 1", 0, 1, True)), Parameter("size", NOT_NEGATIVE)),
        lambda p, r: (r, p),
        _from_zero,
        True,
    ),
    "dcat": Family("categorical_weights", (WEIGHTS,), support=lambda w: (1, call_of("length", w)), discrete=True),
    "dhyper": Family(
        "noncentral_hypergeometric",
        (*(Parameter(label, COUNT) for label in ("n1", "n2", "m1")), *_positive("odds ratio")),
        lambda n1, n2, m1, odds: (as_int(n1), as_int(n2), as_int(m1), odds),
        lambda n1, n2, m1, _: (call_of("max", 0, call_of("-", m1, n2)), call_of("min", n1, m1)),
        True,
    ),
    "dbetabin": Family(
        "beta_binomial",
        (*_positive("first shape", "second shape"), SIZE),
        lambda a, b, n: (as_int(n), a, b),
        _up_to_last,
        True,
    ),
    "dordered.logit": _ordered("ordered_logistic"),
    "dordered.probit": _ordered("ordered_probit"),
    "dpick": Family(
        "pick",
        (PROBABILITY, Parameter("first value", WHOLE), Parameter("second value", WHOLE)),
        lambda p, a, b: (p, as_int(a), as_int(b)),
        lambda _, a, b: (call_of("min", a, b), call_of("max", a, b)),
        True,
    ),
    "dmstate": Family(
        "categorical_weights",
        (Parameter("state", COUNT), Parameter("time", NOT_NEGATIVE), Parameter("rate matrix", rank=2)),
        lambda state, time, rates: (
            call("fmax", index(call("matrix_exp", call("multiply", time, rates)), as_int(state)), 0.0),
        ),
        lambda state, time, rates: (1, call_of("nrow", rates)),
        True,
    ),
    "dmnorm": Family("multi_normal_prec", (MEANS, PRECISION_MATRIX), rank=1),
    "dmnorm.vcov": Family("multi_normal", (MEANS, Parameter("covariance matrix", rank=2, definite=True)), rank=1),
    "dmt": Family(
        "multi_student_t",
        (MEANS, PRECISION_MATRIX, FREEDOM),
        lambda mean, precision, k: (k, mean, call("inverse_spd", precision)),
        rank=1,
    ),
    "dwish": Family(
        "wishart",
        (Parameter("inverse scale matrix", rank=2, definite=True), FREEDOM),
        lambda inverse_scale, k: (k, call("inverse_spd", inverse_scale)),
        rank=2,
        constraint="cov_matrix",
    ),
    "dscaled.wishart": Family(
        "scaled_wishart", (Parameter("scales", POSITIVE, 1), FREEDOM), rank=2, constraint="cov_matrix"
    ),
    "ddirch": Family("dirichlet", (WEIGHTS,), support=_unit, rank=1, constraint="simplex"),
    "dmulti": Family("multinomial_weights", (WEIGHTS, SIZE), lambda w, n: (w, as_int(n)), _up_to_last, True, 1),
    "dsample": Family("sample", (WEIGHTS, SIZE), lambda w, k: (w, as_int(k)), _unit, True, 1),
    "drw1": Family(None, (PRECISION, Parameter("positions", rank=1)), rank=1, constraint="sum_to_zero_vector"),
    "car.normal": Family(
        None,
        (Parameter("neighbours", COUNT, 1), WEIGHTS, Parameter("numbers of neighbours", COUNT, 1), PRECISION),
        rank=1,
        constraint="sum_to_zero_vector",
    ),
    "dinterval": Family(
        "interval",
        (Parameter("value", ANY), Parameter("cut points", ANY, 1)),
        support=lambda _, cuts: (0, call_of("length", cuts)),
        discrete=True,
    ),
    "dround": Family(None, (Parameter("value"), Parameter("digits", WHOLE))),
    "dsum": Family(None, ()),
}
ALIASES = {
    "dchisq": "dchisqr",
    "dnchisq": "dnchisqr",
    "dweibull": "dweib",
    "dggamma": "dgen.gamma",
    "dbinom": "dbin",
    "dnbinom": "dnegbin",
    "ddirich": "ddirch",
    "dmultinom": "dmulti",
    "dbetabinom": "dbetabin",
    "gen.gamma": "dgen.gamma",
    "sum": "dsum",
}
FAMILIES |= {alias: FAMILIES[name] for alias, name in ALIASES.items()}
# Functions of their arguments, which condition on that function's value where they are observed.
OBSERVABLE = ("dinterval", "dround", "dsum")


def family_name(relation: Relation) -> str:
    """The main name of a stochastic relation's distribution."""
    return ALIASES.get(relation.law.name, relation.law.name)


def family_of(relation: Relation) -> Family:
    return FAMILIES[relation.law.name]


def check_law(relation: Relation) -> None:
    """The distribution exists, with as many arguments as it has here and with the limits that it has here."""
    law = relation.law
    if law.name not in FAMILIES:
        by_entry = {family.entry: name for name, family in reversed(FAMILIES.items()) if name not in ALIASES}
        name = by_entry.get(law.name)
        fix = f"BUGS spells it {FAMILIES[name].signature(name)}" if name else did_you_mean(law.name, FAMILIES)
        raise ModelError(f"unknown distribution {law.name}", law.span, fix=fix)
    family, count = family_of(relation), len(law.arguments)
    if count != len(family.parameters) if family_name(relation) != "dsum" else not count:
        labels = listed([f"its {parameter.label}" for parameter in family.parameters])
        cause = f"it takes {labels}" if family_name(relation) != "dsum" else "it takes the terms of a sum"
        raise ModelError(f"{law.name} cannot take {counted(count, 'argument')}", law.span, cause)
    if relation.limits and (family.rank or family_name(relation) in OBSERVABLE):
        cause = "limits apply to distributions of a single number"
        raise ModelError(f"{law.name} cannot take {relation.limits.letter}(,)", relation.limits.span, cause)


def node_shape(name: str, shapes: list[Shape]) -> Shape | None:
    """The shape of a node with arguments of these shapes, or `None` if they do not fit the distribution."""
    family = FAMILIES[name]
    if any(len(shape) not in (0, p.rank) for shape, p in zip(shapes, family.parameters, strict=True)):
        return None
    if name == "car.normal":
        return shapes[2] if shapes[0] == shapes[1] else None
    sizes = {size for shape, p in zip(shapes, family.parameters, strict=True) if p.rank for size in shape or (1,)}
    if len(sizes) > 1:
        return None
    return tuple(size for size in sizes if size != 1) * family.rank
