"""What users bring from R, BUGS, Python and C, and the fix for each: what Stan writes instead."""

import re
from collections.abc import Sequence

from posterity.languages.stan.signatures import by_each_name

TYPES = by_each_name({"double float numeric": "real", "bool integer long": "int"})

CONSTANTS = by_each_name({"true": "1", "false": "0", "inf infinity": "positive_infinity()", "nan": "not_a_number()"})

DISTRIBUTIONS = by_each_name({
    "dnorm": "normal, which takes a standard deviation where BUGS takes a precision",
    "dbin dbinom": "binomial, which takes the number of trials first",
    "dbern": "bernoulli",
    "dcat": "categorical",
    "dpois": "poisson",
    "dunif": "uniform",
    "gaussian N": "normal, which takes a standard deviation",
    "exp dexp": "exponential",
    "t dt": "student_t, which takes the degrees of freedom first",
    "negative_binomial dnegbin": "neg_binomial_2 with a mean and a dispersion, or neg_binomial",
    "mvnormal": "multi_normal",
    "dmnorm": "multi_normal_prec, or multi_normal with a covariance",
    "laplace": "double_exponential",
    "half_normal": "normal, on a variable declared with <lower=0>",
    "half_cauchy": "cauchy, on a variable declared with <lower=0>",
})  # fmt: skip

# The nearest spelling is often another function altogether: `logit` for `ilogit`, `prod` for `inprod`.
FUNCTIONS = by_each_name({
    "ilogit invlogit plogis expit sigmoid logistic": "inv_logit(x)",
    "qlogis": "logit(x)",
    "icloglog": "inv_cloglog(x)",
    "pnorm phi": "Phi(x), or normal_cdf(x | mu, sigma)",
    "qnorm probit": "inv_Phi(p)",
    "dnorm": "normal_lpdf(x | mu, sigma) for the log density",
    "rnorm": "normal_rng(mu, sigma)",
    "runif": "uniform_rng(low, high)",
    "rbinom": "binomial_rng(trials, p)",
    "rpois": "poisson_rng(rate)",
    "ln": "log(x)",
    "gamma": "tgamma(x) for the function; the distribution stands after ~, or as gamma_lpdf or gamma_rng",
    "loggam": "lgamma(x)",
    "factorial": "tgamma(n + 1)",
    "lfactorial logfact": "lgamma(n + 1)",
    "logsumexp": "log_sum_exp(x)",
    "length len": "size(x)",
    "nrow": "rows(A)",
    "ncol": "cols(A)",
    "t": "A'",
    "solve": "inverse(A), or A \\ b",
    "chol cholesky": "cholesky_decompose(A), which is lower triangular",
    "det": "determinant(A)",
    "diag": "diag_matrix(v) or diagonal(A)",
    "var": "variance(x)",
    "std": "sd(x)",
    "cumsum": "cumulative_sum(x)",
    "inprod dot": "dot_product(a, b)",
    "pmax": "fmax(a, b)",
    "pmin": "fmin(a, b)",
    "ifelse where": "condition ? a : b",
    "c": "[1, 2]' for a vector, or {1, 2} for an array",
    "rep": "rep_vector(x, N) or rep_array(x, N)",
    "rbind": "append_row(a, b)",
    "cbind": "append_col(a, b)",
    "seq range": "1:N in a loop, or linspaced_vector(N, first, last)",
})  # fmt: skip

# Each pattern ends at the token that the parser refused. It sees the statement so far, with a space between tokens.
_SYNTAX = (
    (r"\* \*", "write ^ for a power"),
    (r"% \*", "write * for a matrix product"),
    (r"% %", "write % for a remainder"),
    (r"(^|[;{}] )%", "start a comment with //"),
    (r"\+ \+|[+-] ;", "finish the sum; Stan has no ++ or --"),
    (r" and", "write &&"),
    (r" or", "write ||"),
    (r"\bnot \S+", "write !"),
    (r"\b(elif|elseif) .*", "write else if"),
    (r"\) then \S+", "leave out 'then'"),
    (r"; else", "take out the ';' after the '}'"),
    (r"\bfor \( (int|\w+ =)", "write for (i in 1:N)"),
    (r"\b(for|if|while) [^(\s]+", "put brackets round it, as in for (i in 1:N) or if (x > 0)"),
    (r"< >|\b(if|while) \([^)]* ~", "write != for 'not equal'"),
    (r"\btarget \S+", "write target += ... to add to the log density, and target() to read it"),
    (r"\) [TI]( \()?|~ .*\) \[|\bT \[ [^,]*\]", "truncate after ~ as in y ~ normal(0, 1) T[0, ], with both places"),
    (r"^[;{}] (real|int|vector|row_vector|matrix|array) .*~", "declare it first; to draw it, assign normal_rng(...)"),
    (r"~ (\w+ )?[^\w\s(]\S*|~ \d\S*|~ .*\) [-+*/]", "write one distribution with its arguments: y ~ normal(a + b, s)"),
    (r"~ .* \||_lp[dm]f \( (real|int|vector|array) .*\|", "write a comma; a bar stands only in a call of a density"),
    (r"\|", "write || for 'or'; a single | stands only after the first argument of a density"),
    (r"\( [^)]* =", "write ==, <= or >= to compare; arguments have no names in Stan"),
    (r"[\w\]] <", "put bounds straight after the type, as in real<lower=0> s or array[N] vector<lower=0>[K] v"),
    (r"\b(real|int|vector|matrix) < (\d\S*|\w+ [^=]+|\w+ = .* upper)", "write bounds as in <lower=0, upper=1>"),
    (r"\barray (\[ [^]]*\] )?\w+", "declare it as in array[N] real x"),
    (r"\b(vector|matrix) \(|\bmatrix \[ .*\] \[", "give sizes as in vector[N] v or matrix[M, N] A"),
    (r"\( '", "put a string in double quotes"),
    (r"[\d)] \(", "put an operator between them; a product needs its *"),
)


def syntax_fix(tokens: Sequence[str]) -> str | None:
    """For a statement whose last token cannot follow the others."""
    text = " ".join(token[:20] for token in tokens[-40:])
    return next((fix for pattern, fix in _SYNTAX if re.search(f"(?:{pattern})$", text)), None)
