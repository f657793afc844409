"""Keeps a linear predictor on its own scale, where the tails do not round to 0 or 1 and fewer logarithms are taken."""

from dataclasses import replace
from typing import Any

from posterity.analysis.graph.expressions import call
from posterity.ir.nodes import Call, Density, Factor, Law, Literal, Type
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
    model = rewrite(program.model, _absorb)
    return translation if model is program.model else replace(translation, program=replace(program, model=model))


def _absorb(node: Any) -> Any:
    match node:
        case Factor(law=law) | Density(law=law) if (absorbed := _on_link_scale(law)) is not law:
            return replace(node, law=absorbed)
        # BUGS gives a rate or a precision where the families take a scale.
        case Call("pow", (Call("exp", (exponent,)), power)):
            return replace(node, function="exp", arguments=(call("multiply", exponent, power),))
        case Call("inv_sqrt", (Call("exp", (exponent,)),)):
            return replace(node, function="exp", arguments=(call("multiply", exponent, Literal(-0.5)),))
        case Call("inv_sqrt", (Call("pow", (sd, Literal(-2))),)) if sd.type.element == "real":
            return replace(node, function="abs", arguments=(sd,))
        case Call("inv_sqrt", (Call("divide", (Literal(1), square)),)):
            match square:
                case Call("pow", (sd, Literal(2)), Type("real")) if sd.type.element == "real":
                    return replace(node, function="abs", arguments=(sd,))
                case Call("multiply", (sd, same), Type("real")) if sd == same:
                    return replace(node, function="abs", arguments=(sd,))
    return node


def _on_link_scale(law: Law) -> Law:
    for position, argument in enumerate(law.arguments):
        if isinstance(argument, Call) and isinstance(law.family, str):
            expected, family = ABSORBED.get((law.family, argument.function), (None, law.family))
            if position == expected:
                arguments: Any = (*law.arguments[:position], *argument.arguments, *law.arguments[position + 1 :])
                return replace(law, family=family, arguments=arguments)
    return law
