"""Keeps a linear predictor on its own scale, where the tails do not round to 0 or 1 and fewer logarithms are taken."""

from dataclasses import replace
from typing import Any

from posterity.analysis.graph.expressions import call
from posterity.ir.nodes import Call, Density, Factor, Law, Literal
from posterity.ir.traversal import rewrite
from posterity.languages.definition import Translation

# (family, inverse link): the position of the argument, and the family that takes the predictor there.
ABSORBED = {
    ("bernoulli", "inv_logit"): (0, "bernoulli_logit"),
    ("bernoulli", "Phi"): (0, "bernoulli_probit"),
    ("bernoulli", "inv_cloglog"): (0, "bernoulli_cloglog"),
    ("binomial", "inv_logit"): (1, "binomial_logit"),
    ("binomial", "Phi"): (1, "binomial_probit"),
    ("binomial", "inv_cloglog"): (1, "binomial_cloglog"),
    ("poisson", "exp"): (0, "poisson_log"),
    ("neg_binomial_2", "exp"): (0, "neg_binomial_2_log"),
    ("categorical", "softmax"): (0, "categorical_logit"),
    ("multinomial", "softmax"): (0, "multinomial_logit"),
}


def links(translation: Translation) -> Translation:
    program = translation.program
    definitions, model = rewrite(program.definitions, _complement), rewrite(program.model, _absorb)
    if definitions is program.definitions and model is program.model:
        return translation
    return replace(translation, program=replace(program, definitions=definitions, model=model))


def _complement(node: Any) -> Any:
    match node:
        case Call("log1m", (Call("inv_logit", arguments),)):
            return replace(node, function="log1m_inv_logit", arguments=arguments)
    return node


def _absorb(node: Any) -> Any:
    if isinstance(node, Factor | Density) and (law := _on_link_scale(node.law)) is not node.law:
        return replace(node, law=law)
    # BUGS gives a rate or a precision where the families take a scale.
    match node:
        case Call("divide", (Literal(1), Call("exp", arguments))):
            return replace(node, function="exp", arguments=(call("negate", *arguments),))  # type: ignore[arg-type]
    if isinstance(node, Call) and node.function in ("pow", "inv_sqrt") and node.type.element == "real":
        base: Any = node.arguments[0]
        power: Any = node.arguments[1] if node.function == "pow" else Literal(-0.5)
        if isinstance(base, Call) and base.function == "exp":
            exponent: Any = base.arguments[0]
            return replace(node, function="exp", arguments=(call("multiply", exponent, power),))
        if node.function == "inv_sqrt" and (sd := _inverse_root(base)) and sd.type.element == "real":
            return replace(node, function="abs", arguments=(sd,))
    return node


def _inverse_root(precision: Any) -> Any:
    """The `sd` of `pow(sd, -2)`, `1 / sd^2` or `1 / (sd * sd)`."""
    match precision:
        case Call("pow", (sd, Literal(-2))) | Call("divide", (Literal(1), Call("pow", (sd, Literal(2))))):
            return sd
        case Call("divide", (Literal(1), Call("multiply", (sd, same)))) if sd == same:
            return sd
    return None


def _on_link_scale(law: Law) -> Law:
    for position, argument in enumerate(law.arguments):
        if isinstance(argument, Call) and isinstance(law.family, str):
            expected, family = ABSORBED.get((law.family, argument.function), (None, law.family))
            if position == expected:
                arguments: Any = (*law.arguments[:position], *argument.arguments, *law.arguments[position + 1 :])
                return replace(law, family=family, arguments=arguments)
    return law
