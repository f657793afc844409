"""Example calls of everything in the signature tables, with arguments inside each function's domain."""

from posterity.languages.stan.distributions import function_names, row_of
from posterity.languages.stan.overloads import overloads, resolve
from posterity.languages.stan.signatures import FUNCTION_ROWS, TAKES_COMPLEX
from posterity.languages.stan.types import PLAIN_TYPES
from tests.languages.stan.oracle import Snippet

# By default a real is between 0.2 and 0.8, an int is 2, and every dimension is 3. A domain wraps or replaces that.
DOMAINS = {
    "_": "{}",
    "large": "({} + 2)",
    "huge": "({} + 5)",
    "small": "({} / 5)",
    "negative": "(-{} / 4)",
    "simplex": "softmax({})",
    "increasing": "cumulative_sum({})",
    "unit": "unit_vector_constrain({})",
    "zero_sum": "centred({})",
    "symmetric": "add_diag(tcrossprod({}), 1)",
    "factor": "cholesky_decompose(add_diag(tcrossprod({}), 1))",
    "correlation": "correlation({})",
    "correlation_factor": "cholesky_decompose(correlation({}))",
    "stochastic": "stochastic({})",
    "stochastic_columns": "stochastic({})'",
    "columns": "{{1, 3, 2}}",
    "starts": "{{1, 2, 3, 4}}",
}
HELPERS = """
vector centred(vector v) { return v - mean(v); }
matrix centred(matrix m) { matrix[3, 3] C = identity_matrix(3) - 1.0 / 3; return C * m * C; }
matrix correlation(matrix m) { matrix[3, 3] S = add_diag(m * m', 1); return quad_form_diag(S, inv_sqrt(diagonal(S))); }
matrix stochastic(matrix m) { return diag_pre_multiply(inv(m * rep_vector(1, 3)), m); }
"""
_ARGUMENTS = {
    "acosh": "large",
    "lambert_wm1 log1m_exp std_normal_log_qf": "negative",
    "log_diff_exp log_inv_logit_diff log_falling_factorial falling_factorial lchoose": "large _",
    "choose modulus": "5 _",
    "lmgamma": "_ large",
    "binary_log_loss": "1 _",
    "hypergeometric_3F2": "_ two _",
    "hypergeometric_pFq": "_ large _",
    "student_t_qf": "_ large _ _",
    "wiener_lcdf_unnorm wiener_lccdf_unnorm wiener": "large large _ _ _ small small small small",
    "log_mix": "small",
    "block": "_ 1 2 3 2",
    "sub_col sub_row": "_ 1 2 2",
    "to_matrix": "_ 1 all 0",
    "linspaced_array linspaced_vector linspaced_row_vector": "4 0.5 2",
    "linspaced_int_array": "4 1 7",
    "one_hot_array one_hot_int_array one_hot_vector one_hot_row_vector rep_matrix": "_ _ 3",
    "quantile": "fixed fixed",
    "to_int": "fixed",
    "cholesky_decompose inverse_spd log_determinant_spd mdivide_left_spd quad_form_sym eigenvalues_sym "
    "eigenvectors_sym eigendecompose_sym cov_matrix_unconstrain": "symmetric",
    "mdivide_right_spd": "_ symmetric",
    "chol2inv cholesky_factor_cov_unconstrain": "factor",
    "csr_matrix_times_vector csr_to_dense_matrix": "3 3 _ columns starts",
    "hmm_marginal hmm_hidden_state_prob hmm_latent_rng": "_ stochastic simplex",
    "lower_bound_unconstrain": "large",
    "upper_bound_unconstrain": "_ large",
    "lower_upper_bound_constrain lower_upper_bound_jacobian lower_upper_bound_unconstrain uniform": "_ negative large",
    "ordered_unconstrain positive_ordered_unconstrain": "increasing",
    "simplex_unconstrain": "simplex",
    "unit_vector_unconstrain": "unit",
    "sum_to_zero_unconstrain": "zero_sum",
    "stochastic_row_unconstrain": "stochastic",
    "stochastic_column_unconstrain": "stochastic_columns",
    "cholesky_factor_corr_constrain cholesky_factor_corr_jacobian corr_matrix_constrain corr_matrix_jacobian": "_ 3",
    "cholesky_factor_corr_unconstrain lkj_corr_cholesky": "correlation_factor",
    "corr_matrix_unconstrain lkj_corr": "correlation",
    # Distributions
    "bernoulli bernoulli_logit bernoulli_logit_glm": "0",
    "binomial binomial_logit binomial_logit_glm beta_binomial": "_ 5",
    "discrete_range": "_ 1 5",
    "hypergeometric": "2 4 5 6",
    "pareto pareto_type_2": "large",
    "categorical multinomial": "_ simplex",
    "ordered_logistic ordered_probit": "_ _ increasing",
    "ordered_logistic_glm": "_ _ _ increasing",
    "dirichlet": "simplex",
    "multi_normal multi_normal_prec": "_ _ symmetric",
    "multi_normal_cholesky": "_ _ factor",
    "multi_student_t": "_ _ _ symmetric",
    "multi_student_t_cholesky": "_ _ _ factor",
    "multi_gp": "_ symmetric",
    "multi_gp_cholesky": "_ factor",
    "gaussian_dlm_obs": "_ _ _ symmetric symmetric _ symmetric",
    "wishart inv_wishart": "symmetric huge symmetric",
    "wishart_cholesky inv_wishart_cholesky": "factor huge factor",
    "lkj_cov": "symmetric",
}
ARGUMENTS = {name: domains.split() for names, domains in _ARGUMENTS.items() for name in names.split()}


def examples(row):
    """Argument types that a row takes: enough to use each choice of each parameter of each overload."""
    for overload in overloads(row):
        columns = [[type for pattern in choices for type in _samples(pattern)] for choices in overload.parameters]
        turns = range(max(map(len, columns), default=1))
        together = [tuple(column[turn % len(column)] for column in columns) for turn in turns]
        first = together[0]
        alone = [(*first[:n], type, *first[n + 1 :]) for n, column in enumerate(columns) for type in column]
        yield from (types for types in dict.fromkeys(together + alone) if resolve(row, types))


def _samples(pattern):
    if pattern.name == "tuple":
        return []
    if pattern.name == "any":
        plain = [PLAIN_TYPES[name] for name in ("real", "int", "vector", "row_vector", "matrix")]
        return [type.array() for type in plain] if pattern.wildcard else [*plain, plain[2].array()]
    type = PLAIN_TYPES[pattern.name].array(pattern.dims)
    if pattern.wildcard == "*":
        if pattern.name == "int":
            return [type, type.array(), type.array(2)]
        return [type, type._replace(form="vector"), type._replace(form="matrix"), type.array()]
    return {"": [type], "[*]": [type, type.array()], "[+]": [type.array(), type.array(2)]}[pattern.wildcard]


def _argument(type, domain, start, count):
    """Stan text for a value of a type, made from the elements of `q` after `start`."""
    if domain[0].isdigit() or domain == "all":
        literal = str(count) if domain == "all" else domain
        return "{" + ", ".join([_argument(type.array(-1), domain, 0, 0)] * 3) + "}" if type.dims else literal
    if type.element == "int":
        if domain != "_":
            return DOMAINS[domain].format() if domain in ("columns", "starts") else _argument(type, "4", 0, 0)
        return ["2", "{3, 1, 2}", "{{3, 1, 2}, {1, 1, 2}, {2, 3, 3}}"][type.dims]
    if type.element == "complex":
        real, imaginary = (_argument(type.of("real"), domain, start + shift, count) for shift in (0, 2))
        if domain == "symmetric":  # Hermitian.
            imaginary = "({0} - {0}')".format(_argument(type.of("real"), "_", start, count))
        return f"to_complex({real}, {imaginary})"
    if type.form == "scalar" and type.dims == 1:
        return f"to_array_1d({_argument(type._replace(form='vector', dims=0), domain, start, count)})"
    if type.dims:
        return "{" + ", ".join(_argument(type.array(-1), domain, start + 3 * n, count) for n in range(3)) + "}"
    if domain == "fixed":
        return {"scalar": "0.35", "vector": "[0.3, 0.9, 0.1]'", "row_vector": "[0.3, 0.9, 0.1]"}[type.form]
    if type.form == "matrix":
        return DOMAINS[domain].format(f"to_matrix(q[{start + 1}:{start + 9}], 3, 3)")
    plain = f"q[{start + 1}]" if type.form == "scalar" else f"q[{start + 1}:{start + (2 if domain == 'two' else 3)}]"
    text = plain if domain in ("two", "symmetric") else DOMAINS[domain].format(plain)
    return f"({text})'" if type.form == "row_vector" else text


def _snippet(name, types, result, domains):
    count = 9 if types and types[0].rank == 2 else 3
    padded = [*domains, *"_" * len(types)]
    texts = [_argument(type, padded[n], 9 * n, count) for n, type in enumerate(types)]
    bar = " | " if name.endswith(("_lpdf", "_lpmf", "cdf")) else ", "
    arguments = bar.join([texts[0], ", ".join(texts[1:])]) if len(texts) > 1 else "".join(texts)
    return Snippet(f"{name}({arguments})", result, plainly=_plainly(name, types, texts))


def _plainly(name, types, texts):
    """The same value by another route, for old names and for where stanli is itself mistaken or inexact."""
    if name.startswith("gp_") and len(types) == 3 and types[0].form == "vector" and types[2].dims:
        scaled = ", ".join(f"{texts[0]}[{n}] ./ to_vector({texts[2]})" for n in (1, 2, 3))  # It reads one scale only.
        return f"{name}({{{scaled}}}, {texts[1]}, 1)"
    if name == "poisson_log_glm_lpmf" and types[1].rank == 2:  # Given one count, it adds one factorial only.
        return f"poisson_log_lpmf({texts[0]} | {texts[2]} + {texts[1]} * {texts[3]})"
    if name == "ordered_probit_lpmf" and types[0].dims and not types[1].rank:  # It reads one count only.
        return f"{name}({texts[0]} | rep_vector({texts[1]}, 3), {texts[2]})"
    if name.startswith("beta_neg_binomial") and name.endswith("cdf") and not any(type.rank for type in types):
        # It cuts a series short.
        masses = " + ".join(f"exp(beta_neg_binomial_lpmf({n} | {', '.join(texts[1:])}))" for n in range(3))
        return {"cdf": "{}", "lcdf": "log({})", "lccdf": "log1m({})"}[name.rpartition("_")[2]].format(masses)
    if name == "if_else":
        return f"{texts[0]} != 0 ? {texts[1]} : {texts[2]}"
    renamed = {"fabs": "abs", "cov_exp_quad": "gp_exp_quad_cov"}.get(name)
    return renamed and f"{renamed}({', '.join(texts)})"


def function_calls(name):
    """One for each type that each parameter of each overload takes, and one with complex arguments if it takes them."""
    row = FUNCTION_ROWS[name]
    typed = list(examples(row))
    if name in TAKES_COMPLEX:
        typed.append(tuple(type.of("complex") if type.element == "real" else type for type in typed[-1]))
    domains = ARGUMENTS.get(name, [])
    return [_snippet(name, types, resolve(row, types, name in TAKES_COMPLEX).result, domains) for types in typed]


def distribution_calls(family):
    """By the name of each of the family's functions."""
    calls = {}
    for name in function_names(family):
        row, domains = row_of(family, name.removeprefix(f"{family}_")), ARGUMENTS.get(family, [])
        if name.endswith("_rng"):
            domains = ["3"] if family.startswith("lkj") else domains[1:]
        calls[name] = [_snippet(name, types, resolve(row, types).result, domains) for types in examples(row)]
    return calls
