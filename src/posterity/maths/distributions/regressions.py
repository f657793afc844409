"""Stan's generalised linear models, as the plain laws that they abbreviate.

The compiler fuses the product into the likelihood's loop anyway, and analyses then see the ordinary family.
"""

from collections.abc import Sequence

from posterity.ir.nodes import INT, Call, Expression, Index, Law, Literal, Name, Tabulate, Type

# Each form's family, and how many of its arguments come before the predictors.
GLM_FORMS = {
    "normal_id_glm": ("normal", 0),
    "bernoulli_logit_glm": ("bernoulli_logit", 0),
    "binomial_logit_glm": ("binomial_logit", 1),
    "poisson_log_glm": ("poisson_log", 0),
    "neg_binomial_2_log_glm": ("neg_binomial_2_log", 0),
    "categorical_logit_glm": ("categorical_logit", 0),
    "ordered_logistic_glm": ("ordered_logistic", 0),
}


def _product(predictors: Expression, coefficients: Expression) -> Call:
    rank = predictors.type.rank + coefficients.type.rank - 2
    return Call("matmul", (predictors, coefficients), Type("real", rank), span=predictors.span)


def _linear(predictors: Expression, intercept: Expression, coefficients: Expression) -> Expression:
    span = predictors.span
    if predictors.type.rank == coefficients.type.rank == 2:
        # The intercepts go with the columns, so they are added row by row.
        row = Index(predictors, (Name("row:", INT),), Type(predictors.type.element, 1), span=span)
        count = Call("length", (predictors, Literal(0)), INT, span=span)
        return Tabulate("row:", count, _linear(row, intercept, coefficients), Type("real", 2), span=span)
    product = _product(predictors, coefficients)
    return Call("add", (intercept, product), Type("real", max(intercept.type.rank, product.type.rank)), span=span)


def glm_law(name: str, arguments: Sequence[Expression], spelling: str | None = None) -> Law:
    family, start = GLM_FORMS[name]
    if family == "ordered_logistic":
        given = (_product(*arguments[:2]), *arguments[2:])
    else:
        given = (*arguments[:start], _linear(*arguments[start : start + 3]), *arguments[start + 3 :])
    return Law(family, given, spelling=spelling or name, span=arguments[start].span)
