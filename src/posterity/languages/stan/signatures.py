"""The signatures of Stan's functions and distributions, as text that overloads.py reads when a name is first used.

A row is `parameters -> result`, with `;` between overloads and `|` between the types that one parameter takes.

    real[]        an array                     vector[*]   a vector, or an array of any depth of them
    real*         elementwise: a scalar or any container, and so is the result
    any, any[+]   any numeric type, any array  #2, #1[]    the type of an argument, or an array of it
    (a, b)        a tuple                      common      the type to which the arguments promote
"""

ALIASES = {
    "ints": "int|int[]",
    "vectors": "vector|row_vector",
    "sequence": "vector|row_vector|real[]",
    "reals": "real|vector|row_vector|real[]",
    "linear": "vector|row_vector|matrix",
    "points": "vector|row_vector|vector[]|row_vector[]",
}


def by_each_name(groups: dict[str, str]) -> dict[str, str]:
    """From a table whose keys list several names."""
    return {name: row for names, row in groups.items() for name in names.split()}


_SCALED = "real, linear -> #2; linear, real -> #1"
_PAIRED = "vector, vector -> vector; row_vector, row_vector -> row_vector; matrix, matrix -> matrix"
_ARITHMETIC = "int, int -> int; real, real -> real"
_COVARIANCE = (
    "real[], {0} -> matrix; real[], real[], {0} -> matrix; vector[], {1} -> matrix; vector[], vector[], {1} -> matrix"
)


def _transforms(kinds: str, suffixes: str = "constrain jacobian unconstrain") -> str:
    return " ".join(f"{kind}_{suffix}" for kind in kinds.split() for suffix in suffixes.split())


# These also take complex values wherever they take reals, and then give a complex result.
_REAL_OR_COMPLEX = by_each_name({
    "add subtract elt_multiply elt_divide": f"{_ARITHMETIC}; {_SCALED}; {_PAIRED}",
    "multiply": f"{_ARITHMETIC}; {_SCALED}; row_vector, vector -> real; vector, row_vector -> matrix; "
                "row_vector, matrix -> row_vector; matrix, vector|matrix -> #2",
    "divide": f"{_ARITHMETIC}; {_SCALED}",
    "minus": "int* -> int*; real* -> real*",
    "plus": "int|real|linear -> #1",
    "pow": "real*, real* -> real*",
    "transpose": "vector -> row_vector; row_vector -> vector; matrix -> matrix",
    "mdivide_right": "row_vector|matrix, matrix -> #1",
    "acos acosh asin asinh atan atanh cos cosh exp log sin sinh sqrt tan tanh": "real* -> real*",
    "log10": "-> real; real* -> real*",
    "sum prod": "int[] -> int; sequence|matrix -> real",
    "cumulative_sum": "int[]|sequence -> #1",
    "dot_product": "vectors, vectors -> real; real[], real[] -> real",
    "dot_self": "vectors -> real",
    "columns_dot_product": "vector, vector -> row_vector; row_vector, row_vector -> row_vector; "
                           "matrix, matrix -> row_vector",
    "rows_dot_product": "vector, vector -> vector; row_vector, row_vector -> vector; matrix, matrix -> vector",
    "columns_dot_self": "linear -> row_vector",
    "rows_dot_self": "linear -> vector",
    "add_diag": "matrix, real|vectors -> matrix",
    "diag_matrix": "vector -> matrix",
    "diag_pre_multiply": "vectors, matrix -> matrix",
    "diag_post_multiply": "matrix, vectors -> matrix",
    "diagonal eigenvalues_sym": "matrix -> vector",
    "eigenvectors_sym svd_U svd_V symmetrize_from_lower_tri": "matrix -> matrix",
    "eigendecompose_sym": "matrix -> (matrix, vector)",
    "trace": "matrix -> real",
    "block": "matrix, int, int, int, int -> matrix",
    "col": "matrix, int -> vector",
    "row": "matrix, int -> row_vector",
    "sub_col": "matrix, int, int, int -> vector",
    "sub_row": "matrix, int, int, int -> row_vector",
    "append_row": "real|vector, vector -> vector; vector, real -> vector; "
                  "row_vector|matrix, row_vector|matrix -> matrix",
    "append_col": "real|row_vector, row_vector -> row_vector; row_vector, real -> row_vector; "
                  "vector|matrix, vector|matrix -> matrix",
    "rep_vector": "real, int -> vector",
    "rep_row_vector": "real, int -> row_vector",
    "rep_matrix": "real, int, int -> matrix; vectors, int -> matrix",
    "to_vector": "linear|real[] -> vector",
    "to_row_vector": "linear|real[] -> row_vector",
    "to_matrix": "linear|row_vector[]|real[][] -> matrix; linear|real[], int, int -> matrix; "
                 "linear|real[], int, int, int -> matrix",
    "to_array_1d": "int[+] -> int[]; linear|real[+] -> real[]",
    "to_array_2d": "matrix -> real[][]",
})  # fmt: skip
TAKES_COMPLEX = frozenset(_REAL_OR_COMPLEX)

FUNCTION_ROWS = _REAL_OR_COMPLEX | by_each_name({
    # Scalars and elementwise functions
    "e machine_precision negative_infinity not_a_number pi positive_infinity sqrt2": "-> real",
    "log2": "-> real; real* -> real*",
    "Phi Phi_approx cbrt ceil digamma erf erfc exp2 expm1 floor inv inv_Phi inv_cloglog inv_erfc inv_logit inv_sqrt "
    "inv_square lambert_w0 lambert_wm1 lgamma log1m log1m_exp log1m_inv_logit log1p log1p_exp log_inv_logit logit "
    "round square std_normal_log_qf std_normal_qf tgamma trigamma trunc fabs": "real* -> real*",
    "abs": "int* -> int*; real* -> real*; complex* -> real*",
    "atan2 beta fdim fmax fmin fmod gamma_p gamma_q hypot lbeta lchoose lmultiply log_diff_exp log_falling_factorial "
    "log_inv_logit_diff log_modified_bessel_first_kind log_rising_factorial owens_t": "real*, real* -> real*",
    "bessel_first_kind bessel_second_kind binary_log_loss lmgamma modified_bessel_first_kind "
    "modified_bessel_second_kind": "int*, real* -> real*",
    "choose": "int*, int* -> int*",
    "falling_factorial rising_factorial": "int*, int* -> int*; real*, int* -> real*",
    "ldexp": "real*, int* -> real*",
    "fma": "real*, real*, real* -> real*",
    "inc_beta inv_inc_beta": "real, real, real -> real",
    "hypergeometric_1F0": "real, real -> real",
    "hypergeometric_2F1": "real, real, real, real -> real",
    "hypergeometric_3F2 hypergeometric_pFq": "sequence, sequence, real -> real",
    "student_t_qf": "real, real, real, real -> real; reals, reals, reals, reals -> vector",
    "wiener_lcdf_unnorm wiener_lccdf_unnorm": "; ".join(
        f"{', '.join(['real|vector'] * count)}{precision} -> real" for count in (5, 8) for precision in ("", ", real")
    ),
    "step": "real -> real",
    "int_step is_inf is_nan": "real -> int",
    "to_int": "real[*] -> int[*]",
    "if_else": "int|real, real, real -> real",
    "modulus": "int, int -> int",
    "logical_and logical_or logical_gt logical_gte logical_lt logical_lte": "int|real, int|real -> int",
    "logical_eq logical_neq": "int|real|complex, int|real|complex -> int",
    "logical_negation": "int|real -> int",
    # Complex numbers
    "to_complex": "-> complex; real -> complex; real*, real* -> complex*",
    "get_real get_imag": "complex* -> real*",
    "conj": "complex* -> complex*",
    "arg norm": "complex -> real",
    "proj": "complex -> complex",
    "polar": "real, real -> complex",
    "fft inv_fft": "complex_vector -> complex_vector",
    "fft2 inv_fft2": "complex_matrix -> complex_matrix",
    # Reductions and sorting
    "max min": "int, int -> int; int[] -> int; sequence|matrix -> real",
    "mean sd variance": "sequence|matrix -> real",
    "norm1 norm2": "sequence -> real",
    "log_sum_exp": "sequence|matrix -> real; real*, real* -> real*",
    "log_mix": "real, real, real -> real; sequence, sequence|vector[]|row_vector[] -> real",
    "softmax log_softmax": "vectors|vector[]|row_vector[] -> #1",
    "distance": "vectors, vectors -> real",
    "squared_distance": "real, real -> real; vectors, vectors -> real",
    "quantile": "sequence, real -> real; sequence, real[] -> real[]",
    "rank": "int[]|sequence, int -> int",
    "sort_asc sort_desc": "int[]|sequence -> #1",
    "sort_indices_asc sort_indices_desc": "int[]|sequence -> int[]",
    # Sizes, parts and new containers
    "rows cols": "linear|complex_vector|complex_row_vector|complex_matrix -> int",
    "size": "any|tuple[+] -> int",
    "num_elements": "any -> int",
    "dims": "any -> int[]",
    "head tail": "vectors|complex_vector|complex_row_vector|any[+], int -> #1",
    "segment": "vectors|complex_vector|complex_row_vector|any[+], int, int -> #1",
    "reverse": "vectors|complex_vector|complex_row_vector|any[+] -> #1",
    "append_array": "any[+], any[+] -> common",
    "rep_array": "any, int -> #1[]; any, int, int -> #1[][]; any, int, int, int -> #1[][][]",
    "identity_matrix": "int -> matrix",
    "linspaced_array": "int, real, real -> real[]",
    "linspaced_int_array": "int, int, int -> int[]",
    "linspaced_vector": "int, real, real -> vector",
    "linspaced_row_vector": "int, real, real -> row_vector",
    "one_hot_array": "int, int -> real[]",
    "one_hot_int_array": "int, int -> int[]",
    "one_hot_vector": "int, int -> vector",
    "one_hot_row_vector": "int, int -> row_vector",
    "ones_array zeros_array": "int -> real[]",
    "ones_int_array zeros_int_array": "int -> int[]",
    "ones_vector zeros_vector uniform_simplex": "int -> vector",
    "ones_row_vector zeros_row_vector": "int -> row_vector",
    # Linear algebra
    "chol2inv cholesky_decompose crossprod generalized_inverse inverse inverse_spd matrix_exp "
    "multiply_lower_tri_self_transpose qr_Q qr_R qr_thin_Q qr_thin_R tcrossprod": "matrix -> matrix",
    "determinant log_determinant log_determinant_spd": "matrix -> real",
    "mdivide_left mdivide_left_spd mdivide_left_tri_low": "matrix, vector|matrix -> #2",
    "mdivide_right_spd mdivide_right_tri_low": "row_vector|matrix, matrix -> #1",
    "matrix_exp_multiply": "matrix, matrix -> matrix",
    "scale_matrix_exp_multiply": "real, matrix, matrix -> matrix",
    "matrix_power": "matrix, int -> matrix",
    "quad_form quad_form_sym": "matrix, vector -> real; matrix, matrix -> matrix",
    "quad_form_diag": "matrix, vectors -> matrix",
    "trace_dot": "matrix, matrix -> real",
    "trace_quad_form": "matrix, vector|matrix -> real",
    "trace_gen_quad_form": "matrix, matrix, matrix -> real",
    "qr qr_thin": "matrix -> (matrix, matrix)",
    "svd": "matrix -> (matrix, vector, matrix); complex_matrix -> (complex_matrix, vector, complex_matrix)",
    "singular_values": "matrix|complex_matrix -> vector",
    "eigenvalues": "matrix|complex_matrix -> complex_vector",
    "eigenvectors complex_schur_decompose_t complex_schur_decompose_u": "matrix|complex_matrix -> complex_matrix",
    "eigendecompose": "matrix|complex_matrix -> (complex_matrix, complex_vector)",
    "complex_schur_decompose": "matrix|complex_matrix -> (complex_matrix, complex_matrix)",
    "csr_extract": "matrix -> (vector, int[], int[])",
    "csr_extract_u csr_extract_v": "matrix -> int[]",
    "csr_extract_w": "matrix -> vector",
    "csr_matrix_times_vector": "int, int, vector, int[], int[], vector -> vector",
    "csr_to_dense_matrix": "int, int, vector, int[], int[] -> matrix",
    # Gaussian processes and hidden Markov models
    "gp_dot_prod_cov": _COVARIANCE.format("real", "real"),
    "gp_exp_quad_cov gp_exponential_cov gp_matern32_cov gp_matern52_cov":
        _COVARIANCE.format("real, real", "real, real|real[]"),
    "gp_periodic_cov": _COVARIANCE.format("real, real, real", "real, real, real"),
    "cov_exp_quad": _COVARIANCE.format("real, real", "real, real")
                    + "; row_vector[], real, real -> matrix; row_vector[], row_vector[], real, real -> matrix",
    "hmm_marginal": "matrix, matrix, vector -> real",
    "hmm_hidden_state_prob": "matrix, matrix, vector -> matrix",
    "hmm_latent_rng": "matrix, matrix, vector -> int[]",
    # Transforms
    _transforms("lower_bound upper_bound"): "real*, real* -> #1",
    _transforms("lower_upper_bound offset_multiplier"): "real*, real*, real* -> #1",
    _transforms("ordered positive_ordered simplex unit_vector"): "vector[*] -> #1",
    _transforms("sum_to_zero"): "vector[*]|matrix[*] -> #1",
    _transforms("stochastic_column stochastic_row"): "matrix[*] -> #1",
    _transforms("cholesky_factor_corr corr_matrix cov_matrix", "constrain jacobian"): "vector[*], int -> matrix[*]",
    _transforms("cholesky_factor_cov", "constrain jacobian"): "vector[*], int, int -> matrix[*]",
    _transforms("cholesky_factor_corr cholesky_factor_cov corr_matrix cov_matrix", "unconstrain"):
        "matrix[*] -> vector[*]",
})  # fmt: skip

OLD_NAMES = {"multiply_log": "lmultiply", "binomial_coefficient_log": "lchoose"}

# The parameters of a distribution's density, the first of them its value. These have CDFs too.
WITH_CDF = by_each_name({
    "std_normal": "reals",
    "chi_square exponential inv_chi_square rayleigh": "reals, reals",
    "beta beta_proportion cauchy double_exponential frechet gamma gumbel inv_gamma logistic loglogistic lognormal "
    "normal pareto scaled_inv_chi_square uniform von_mises weibull": "reals, reals, reals",
    "exp_mod_normal pareto_type_2 skew_double_exponential skew_normal student_t": "reals, reals, reals, reals",
    "bernoulli poisson yule_simon": "ints, reals",
    "neg_binomial neg_binomial_2": "ints, reals, reals",
    "beta_neg_binomial": "ints, reals, reals, reals",
    "binomial": "ints, ints, reals",
    "beta_binomial": "ints, ints, reals, reals",
    "discrete_range": "ints, ints, ints",
})  # fmt: skip

_LINEAR = "matrix|row_vector, real|vector, vector"
_WIENER = ", ".join(["real|vector"] * 6)

DISTRIBUTION_ROWS = WITH_CDF | by_each_name({
    "bernoulli_logit poisson_log": "ints, reals",
    "binomial_logit": "ints, ints, reals",
    "neg_binomial_2_log": "ints, reals, reals",
    "hypergeometric": "int, int, int, int",
    "categorical categorical_logit": "ints, vector",
    "ordered_logistic ordered_probit": "ints, real|vector, vector|vector[]",
    "multinomial multinomial_logit dirichlet_multinomial": "int[], vector",
    "wiener": f"reals, reals, reals, reals, reals; {_WIENER}; {_WIENER}, real; "
              f"{_WIENER}, real|vector, real|vector; {_WIENER}, real|vector, real|vector, real",
    "dirichlet": "points, points",
    "multi_normal multi_normal_cholesky multi_normal_prec": "points, points, matrix",
    "multi_student_t multi_student_t_cholesky": "points, real, points, matrix",
    "multi_gp multi_gp_cholesky": "matrix, matrix, vector",
    "gaussian_dlm_obs": "matrix, matrix, matrix, vector|matrix, matrix, vector, matrix",
    "wishart wishart_cholesky inv_wishart inv_wishart_cholesky": "matrix, real, matrix",
    "lkj_corr lkj_corr_cholesky": "matrix, real",
    "lkj_cov": "matrix, vector, vector, real",
    "normal_id_glm": f"real|vector, {_LINEAR}, real|vector",
    "bernoulli_logit_glm poisson_log_glm": f"ints, {_LINEAR}",
    "binomial_logit_glm": f"ints, ints, {_LINEAR}",
    "neg_binomial_2_log_glm": f"ints, {_LINEAR}, real",
    "categorical_logit_glm": "ints, matrix|row_vector, vector, matrix",
    "ordered_logistic_glm": "ints, matrix|row_vector, vector, vector",
})  # fmt: skip


def _scalar_draws(name: str) -> str:
    """A scalar for scalar arguments, else an array."""
    value, _, parameters = DISTRIBUTION_ROWS[name].partition(", ")
    element = value.removesuffix("s")
    scalars = parameters.replace("ints", "int").replace("reals", "real")
    return f"{scalars} -> {element}" + (f"; {parameters} -> {element}[]" if parameters != scalars else "")


_ALSO_DRAWN = ("bernoulli_logit", "poisson_log", "neg_binomial_2_log", "hypergeometric")
DRAW_ROWS = {name: _scalar_draws(name) for name in (*WITH_CDF, *_ALSO_DRAWN)} | by_each_name({
    "categorical categorical_logit": "vector -> int",
    "ordered_logistic ordered_probit": "real, vector -> int",
    "multinomial multinomial_logit dirichlet_multinomial": "vector, int -> int[]",
    "dirichlet": "vector -> vector",
    "multi_normal multi_normal_cholesky multi_normal_prec":
        "vectors, matrix -> vector; vector[]|row_vector[], matrix -> vector[]",
    "multi_student_t multi_student_t_cholesky":
        "real, vectors, matrix -> vector; real, vector[]|row_vector[], matrix -> vector[]",
    "wishart wishart_cholesky inv_wishart inv_wishart_cholesky": "real, matrix -> matrix",
    "lkj_corr lkj_corr_cholesky": "int, real -> matrix",
    "bernoulli_logit_glm": "matrix|row_vector, vector, vector -> int[]",
})  # fmt: skip

LEFT_FOR_LATER = {
    "laplace_marginal*": "the embedded Laplace approximation",
    "laplace_latent*": "the embedded Laplace approximation",
    "generate_laplace_options": "the embedded Laplace approximation",
    "dae": "solving differential-algebraic equations",
    "dae_tol": "solving differential-algebraic equations",
    "ode_adjoint_tol_ctl": "the adjoint ODE solver",
}
