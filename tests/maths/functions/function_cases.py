"""A case for every entry of the table of functions: its arguments, and NumPy, SciPy or mpmath to say the result."""

import math
import operator
from dataclasses import dataclass
from typing import Any

import mpmath
import numpy as np
from scipy import linalg, sparse, special, stats

from posterity.maths.functions.dense import LARGE_ORDER, LARGE_SYMMETRIC_ORDER

RANDOM = np.random.default_rng(20)
LARGE, LARGE_SYMMETRIC = LARGE_ORDER + 1, LARGE_SYMMETRIC_ORDER + 5


@dataclass(frozen=True)
class Case:
    name: str
    truth: Any
    arguments: tuple
    symmetric: bool = False  # Its first square matrix may only be varied symmetrically.
    fixed: tuple = ()  # Real arguments that may not be varied at all.
    tolerance: float = 1e-11


CASES = []


def case(names, truth, *arguments, **options):
    CASES.extend(Case(name, truth, arguments, **options) for name in names.split())


def normal(*shape):
    return RANDOM.normal(size=shape)


def complex_normal(*shape):
    return normal(*shape) + 1j * normal(*shape)


def positive_definite(order):
    root = normal(order, order)
    return root @ root.T / order + np.eye(order)


def precisely(function):
    return np.vectorize(lambda *numbers: float(mpmath.re(function(*map(float, numbers)))))


X, Y = np.array([-2.6, -0.7, -0.01, 0.3, 1.1, 4.4, 9.7, -8.2, 0.9]), normal(9) + 0.1
P, Q = np.array([1e-3, 0.02, 0.2, 0.45, 0.52, 0.7, 0.9, 0.99, 0.33]), RANDOM.uniform(0.05, 0.95, 9)
POSITIVE = np.array([0.01, 0.3, 0.9, 1.7, 2.2, 6.5, 11.3, 40.1, 3.3])
N, K = np.array([-7, -2, 0, 1, 3, 9, 12, 5, 4]), np.array([2, -3, 5, 1, 2, 4, -5, 7, 3])
Z, W = complex_normal(9), complex_normal(9)
U, V, A, B, S = normal(4), normal(3), normal(4, 3), normal(3, 5), normal(4, 4)

# Operators
for name, truth in {"add": np.add, "subtract": np.subtract, "multiply": np.multiply, "divide": np.divide}.items():
    for pair in ((X, Y), (N, K), (1.5, Z), (Z, W), (Z, K)):
        case(name, truth, *pair)
for name in ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "logical_and", "logical_or"):
    case(name, lambda a, b, name=name: getattr(np, name)(a, b).astype(int), N, K)
case("equal", lambda a, b: (a == b).astype(int), 1, np.array([1 + 0j, 1 + 1j]), fixed=(1,))
case("logical_not", lambda n: (n == 0).astype(int), N)
case("negate", np.negative, Z)
case("pow", np.power, POSITIVE, Y)
case("pow", np.float_power, X, K)
case("pow", np.power, Z, W)
case("int_divide", lambda a, b: np.trunc(a / b).astype(int), N, K)
case("modulo", np.fmod, N, K)
case("multiply_or_zero", np.multiply, X, Y)
case("select", np.where, N % 2, X, Z)
case("to_real", np.float64, N)
case("to_int", lambda x: x.astype(int), X)
case("to_complex", lambda a, b: a + 1j * b, X, 2.0)
case("to_complex", lambda: 0j)

# Elementary functions
CONSTANTS = {"pi": math.pi, "e": math.e, "sqrt2": 2**0.5, "log2": math.log(2), "log10": math.log(10)}
CONSTANTS |= {"not_a_number": math.nan, "positive_infinity": math.inf, "negative_infinity": -math.inf}
for name, number in (CONSTANTS | {"machine_precision": 2.0**-52}).items():
    case(name, lambda number=number: number)
DOMAINS = {"exp sin cos tan atan sinh cosh tanh asinh abs": X, "log log10 sqrt": POSITIVE, "acosh": 1 + POSITIVE}
for names, points in (DOMAINS | {"asin acos atanh": 2 * P - 1}).items():
    for name in names.split():
        case(name, getattr(np, name), points)
        case(name, getattr(np, name), Z)
for name in ("expm1", "exp2", "cbrt", "floor", "ceil", "trunc", "round", "square"):
    case(name, getattr(np, name), X)
for name in ("hypot", "atan2", "fmod", "fmin", "fmax"):
    case(name, getattr(np, name), X, Y)
case("abs", np.abs, N)
case("fmin min", np.minimum, N, K)
case("max", np.maximum, X, Y)
case("log2", np.log2, POSITIVE)
case("log1p", np.log1p, POSITIVE)
case("inv", np.reciprocal, X)
case("inv_sqrt", lambda x: x**-0.5, POSITIVE)
case("inv_square", lambda x: x**-2, X)
case("fma", lambda a, b, c: a * b + c, X, 2.5, Y)
case("fdim", lambda a, b: np.maximum(a - b, 0), X, Y)
case("ldexp", np.ldexp, X, N)
case("step", lambda n: (n >= 0) * 1.0, N)
case("int_step", lambda n: (n > 0) * 1, N)
case("is_nan", lambda x: np.isnan(x) * 1, np.array([1, np.nan, np.inf]), fixed=(0,))
case("is_inf", lambda x: np.isinf(x) * 1, np.array([1, np.nan, -np.inf]), fixed=(0,))
case("logit", special.logit, P)
case("inv_logit", special.expit, X)
case("log_inv_logit", special.log_expit, X)
case("log1m_inv_logit", lambda x: special.log_expit(-x), X)
case("log_inv_logit_diff", lambda a, b: np.log(special.expit(a) - special.expit(b)), X, X - P - 0.1)
case("log1m", lambda p: np.log1p(-p), P)
case("log1p_exp", lambda x: np.logaddexp(0, x), X)
case("log1m_exp", lambda x: np.log1p(-np.exp(x)), -POSITIVE)
case("log_diff_exp", lambda a, b: np.log(np.exp(a) - np.exp(b)), X, X - POSITIVE)
case("lmultiply", special.xlogy, X, POSITIVE)
case("cloglog", lambda p: np.log(-np.log1p(-p)), P)
case("inv_cloglog", lambda x: -np.expm1(-np.exp(x)), X)
case("Phi_approx", lambda x: special.expit(0.07056 * x**3 + 1.5976 * x), X)
case("binary_log_loss", lambda y, p: -stats.bernoulli.logpmf(y, p), N % 2, P)
case("get_real", np.real, Z)
case("get_imag", np.imag, Z)
case("arg", np.angle, Z)
case("norm", lambda z: abs(z) ** 2, Z)
case("conj", np.conj, Z)
case("proj", lambda z: z, Z)
case("polar", lambda r, angle: r * np.exp(1j * angle), POSITIVE, X)

# Special functions
case("lgamma", special.gammaln, X)
case("tgamma", special.gamma, X)
case("digamma", special.digamma, POSITIVE)
case("trigamma", lambda x: special.polygamma(1, x), POSITIVE)
case("lmgamma", lambda k, x: special.multigammaln(x, k), 3, POSITIVE + 1)
case("lbeta", special.betaln, POSITIVE, Q)
case("beta", special.beta, POSITIVE, Q)
case("lchoose", lambda n, k: np.log(special.binom(n, k)), POSITIVE + 1, Q)
case("choose", np.vectorize(math.comb), np.array([0, 5, 5, 3, 52, 10**6]), np.array([0, 2, 5, 4, 26, 2]))
case("rising_factorial", special.poch, X, abs(K))
case("falling_factorial", precisely(mpmath.ff), X, abs(K))
case("falling_factorial", np.vectorize(math.perm), np.array([5, 9, 3, 450]), np.array([2, 0, 4, 900]))
case("log_rising_factorial", lambda x, n: np.log(special.poch(x, n)), POSITIVE, Q)
case("log_falling_factorial", precisely(lambda x, n: mpmath.log(mpmath.ff(x, n))), POSITIVE, 3 * Q)
case("erf", special.erf, X)
case("erfc", special.erfc, X)
case("inv_erfc", special.erfcinv, 2 * P)
case("Phi", special.ndtr, X)
case("log_Phi", special.log_ndtr, X)
case("inv_Phi std_normal_qf", special.ndtri, P)
case("std_normal_log_qf", special.ndtri_exp, -POSITIVE)
case("student_t_qf", stats.t.ppf, Q, 4.5, 1.0, 2.0, tolerance=1e-9)
case("owens_t", special.owens_t, X / 2, Y)
case("gamma_p", special.gammainc, POSITIVE, 5 * Q)
case("gamma_q", special.gammaincc, POSITIVE, 5 * Q)
case("inc_beta", special.betainc, POSITIVE, 2.5, Q)
case("inv_inc_beta", special.betaincinv, POSITIVE + 1, 2.5, Q, tolerance=1e-9)
case("bessel_first_kind", special.jv, K, X)
case("bessel_second_kind", special.yv, K, POSITIVE + 1)
case("modified_bessel_first_kind", special.iv, K, X)
case("modified_bessel_second_kind", special.kv, K, POSITIVE + 1)
case("log_modified_bessel_first_kind", lambda v, x: np.log(special.iv(v, x)), 3 * Q, POSITIVE)
case("lambert_w0", precisely(mpmath.lambertw), np.array([-0.3678, -0.3, -0.24, -1e-3, 1e-9, 0.5, 3, 1e4, 1e300]))
case("lambert_wm1", precisely(lambda x: mpmath.lambertw(x, -1)), np.array([-0.3678, -0.3, -0.24, -0.01, -1e-200]))
case("hypergeometric_1F0", lambda a, z: (1 - z) ** -a, 1.7, -0.4)
for point in ((0.7, 1.4, 2.2, 0.8), (0.7, 1.4, 2.2, -6.0), (1.5, -3.0, 2.5, 0.6)):
    case("hypergeometric_2F1", precisely(mpmath.hyp2f1), *point)
case("hypergeometric_2F1", precisely(mpmath.hyp2f1), 0.5, 0.7, 3.5, 1.0, fixed=(3,), tolerance=1e-8)


def _hypergeometric(upper, lower, z):
    return float(mpmath.hyper(upper.tolist(), lower.tolist(), float(z)))


case("hypergeometric_3F2", _hypergeometric, np.array([0.5, 1.2, 2.1]), np.array([1.9, 3.0]), -0.7)
case("hypergeometric_pFq", _hypergeometric, np.array([0.5]), np.array([1.9, -2.5]), 12.0)

# Shapes
CUBE = np.arange(24).reshape(2, 3, 4)
case("length", lambda x, axis: x.shape[axis], A, 1)
case("dims", lambda x: np.array(x.shape), CUBE)
case("num_elements", np.size, CUBE)
case("transpose", np.transpose, A)
case("stack", lambda *items: np.stack(items), N, X, Z)
case("stack", lambda *items: np.stack(items), *range(12))
case("concatenate", lambda *items: np.hstack(items), 1, U, V)
case("append_array", lambda *items: np.concatenate(items), CUBE, CUBE[:1])
case("append_row", lambda *items: np.vstack(items), A, V)
case("append_row append_col", lambda *items: np.hstack(items), 2.0, V)
case("append_col", lambda *items: np.column_stack(items), U, A)
case("as_row", lambda v: v[None], V)
case("as_column", lambda v: v[:, None], V)
case("reshape", lambda x, *sizes: x.reshape(sizes), A, 2, 6)
case("flatten", np.ravel, CUBE)
case("flatten_by_column", lambda x: x.ravel("F"), CUBE)
case("to_vector to_row_vector", lambda x: x.ravel("F"), A)
case("to_matrix to_array_2d", np.float64, CUBE[0])
case("to_matrix", lambda x, *sizes: x.reshape(sizes, order="F"), A, 2, 6)
case("to_matrix", lambda x, m, n, _: x.ravel("F").reshape(m, n), A, 2, 6, 0)
case("head", lambda x, n: x[:n], A, 2)
case("tail", lambda x, n: x[len(x) - n :], X, 3)
case("tail", lambda x, n: x[len(x) - n :], X, 0)
case("segment", lambda x, i, n: x[i - 1 :][:n], X, 3, 4)
case("block", lambda x, i, j, m, n: x[i - 1 :, j - 1 :][:m, :n], A, 2, 2, 3, 1)
case("row", lambda x, i: x[i - 1], A, 4)
case("col", lambda x, j: x[:, j - 1], A, 2)
case("sub_col", lambda x, i, j, n: x[i - 1 :, j - 1][:n], A, 2, 3, 2)
case("sub_row", lambda x, i, j, n: x[i - 1, j - 1 :][:n], A, 3, 2, 2)
case("diagonal", np.diagonal, A)
case("reverse", lambda x: x[::-1], A)
case("symmetrize_from_lower_tri", lambda x: np.tril(x) + np.tril(x, -1).T, S)

# Constructors
case("fill rep_array", lambda x, *sizes: np.broadcast_to(x, (*sizes, *x.shape)), V, 2, 4)
case("rep_vector rep_row_vector", lambda x, n: np.full(n, float(x)), 2, 3)
case("rep_matrix", lambda x, *sizes: np.full(sizes, x), 1.5, 2, 3)
case("rep_matrix", lambda v, n: np.column_stack([v] * n), V, 2)
case("identity_matrix", np.eye, 3)
case("diag_matrix", np.diag, V)
case("add_diag", lambda x, d: x + np.eye(*x.shape) * d, A, V)
case("add_diag", lambda x, d: x + np.eye(*x.shape) * d, A, 0.5)
case("uniform_simplex", lambda n: np.full(n, 1 / n), 4)
for kind, dtype in {"array": float, "vector": float, "row_vector": float, "int_array": int}.items():
    case(f"zeros_{kind}", lambda n, dtype=dtype: np.zeros(n, dtype), 3)
    case(f"ones_{kind}", lambda n, dtype=dtype: np.ones(n, dtype), 3)
    case(f"one_hot_{kind}", lambda n, k, dtype=dtype: np.eye(n, dtype=dtype)[k - 1], 4, 2)
case("linspaced_array linspaced_vector linspaced_row_vector", lambda n, a, b: np.linspace(a, b, n), 5, -1.0, 2.5)
case("linspaced_int_array", lambda *_: np.array([1, 1, 2, 2, 3, 3, 4, 4]), 8, 1, 4)
case("linspaced_int_array", lambda *_: np.array([1, 3, 5, 7]), 4, 1, 8)

# Reductions and sorting
for values in (A, K, Z):
    case("sum", np.sum, values)
    case("prod", np.prod, values)
    case("cumulative_sum", np.cumsum, values.ravel())
for values in (A, K):
    case("min", np.min, values)
    case("max", np.max, values)
case("mean", np.mean, A)
case("variance", lambda x: np.var(x, ddof=1), A)
case("sd", lambda x: np.std(x, ddof=1), X)
case("norm1", lambda x: abs(x).sum(), X)
case("norm2", np.linalg.norm, X)
case("squared_distance", lambda a, b: np.sum((a - b) ** 2), X, Y)
case("distance", lambda a, b: np.linalg.norm(a - b), X, Y)
case("log_sum_exp", special.logsumexp, A + 900)
case("log_sum_exp", np.logaddexp, X, Y)
case("log_mix", lambda p, a, b: np.logaddexp(np.log(p) + a, np.log1p(-p) + b), P, X, Y)
case("log_mix", lambda p, x: special.logsumexp(x, b=p), Q[:3], V)
case("log_mix", lambda p, x: special.logsumexp(x, b=p, axis=1).sum(), Q[:3], A)
case("softmax", special.softmax, X + 900)
case("log_softmax", lambda x: special.log_softmax(x, axis=1), A)
TIED = RANDOM.integers(0, 9, 37)
case("sort_asc", np.sort, X)
case("sort_desc", lambda x: -np.sort(-x), TIED)
case("sort_indices_asc", lambda x: np.argsort(x, stable=True) + 1, TIED)
case("sort_indices_desc", lambda x: np.argsort(-x, stable=True) + 1, TIED)
case("rank", lambda x, i: np.sum(x < x[i - 1]), TIED, 5)
case("quantile", np.quantile, X, np.array([0, 0.3, 0.5, 1]), fixed=(1,))
case("quantile", np.quantile, X, 0.3)

# Products, on both sides of the size at which BLAS takes over
for pair in (
    (A, B),
    (A, V),
    (U, A),
    (U, U),
    (complex_normal(2, 4), A),
    (normal(41, 32), normal(32, 37)),
    (normal(7, 9), normal(9, 6)),
):
    case("matmul", operator.matmul, *pair)
case("matmul", operator.matmul, complex_normal(41, 32), complex_normal(32, 37))
case("outer", np.outer, U, V)
case("dot_product", np.dot, N, K)
case("dot_product", np.dot, Z, X)
case("dot_self", lambda x: x @ x, X)
for matrix in (A, normal(40, 35)):
    case("crossprod", lambda x: x.T @ x, matrix)
    case("tcrossprod", lambda x: x @ x.T, matrix)
    case("multiply_lower_tri_self_transpose", lambda x: np.tril(x) @ np.tril(x).T, matrix)
case("rows_dot_product", lambda a, b: (a * b).sum(1), A, A[::-1])
case("columns_dot_product", lambda a, b: (a * b).sum(0), A, A[::-1])
case("rows_dot_self", lambda a: (a * a).sum(1), A)
case("columns_dot_self", lambda a: (a * a).sum(0), A)
case("diag_pre_multiply", lambda d, a: np.diag(d) @ a, U, A)
case("diag_post_multiply", lambda a, d: a @ np.diag(d), A, V)
for right in (A, U):
    case("quad_form", lambda a, b: b.T @ a @ b, S, right)
    case("quad_form_sym", lambda a, b: b.T @ a @ b, S + S.T, right, symmetric=True)
case("quad_form_diag", lambda a, d: np.diag(d) @ a @ np.diag(d), S, U)
case("trace", np.trace, S)
case("trace_dot", lambda a, b: np.trace(a @ b), A, normal(3, 4))
case("trace_quad_form", lambda a, b: np.trace(b.T @ a @ b), S, A)
case("trace_gen_quad_form", lambda d, a, b: np.trace(d @ b.T @ a @ b), normal(3, 3), S, A)

# Factorisations, on both sides of the size at which LAPACK takes over
for order in (4, LARGE):
    spd, right = positive_definite(order), normal(order, 19)
    general, lower = RANDOM.permutation(spd + normal(order, order) / order), linalg.cholesky(spd, lower=True)
    case("cholesky_decompose", np.linalg.cholesky, spd, symmetric=True)
    case("mdivide_left", np.linalg.solve, general, right)
    case("mdivide_right", lambda b, a: b @ np.linalg.inv(a), right[:, 0], general)
    case("mdivide_left_tri_low", lambda a, b: np.linalg.solve(np.tril(a), b), spd, right)
    case("mdivide_right_tri_low", lambda b, a: b @ np.linalg.inv(np.tril(a)), right.T, spd)
    case("mdivide_left_spd", np.linalg.solve, spd, right[:, 0], symmetric=True)
    case("inverse", np.linalg.inv, general)
    case("inverse_spd", np.linalg.inv, spd, symmetric=True)
    case("determinant", np.linalg.det, general)
    case("log_determinant", lambda a: np.linalg.slogdet(a)[1], general)
    case("matrix_exp", linalg.expm, 2 * general)
case("cholesky_decompose", np.linalg.cholesky, positive_definite(LARGE_SYMMETRIC), symmetric=True)
spd = positive_definite(6)
case("cholesky_decompose", np.linalg.cholesky, spd, symmetric=True)
case("mdivide_left_spd", np.linalg.solve, spd, normal(6, 2), symmetric=True)
spd = positive_definite(4)
case("mdivide_right_spd", lambda b, a: b @ np.linalg.inv(a), A.T, spd, symmetric=True)
case("mdivide_left_tri_low", lambda a: np.linalg.inv(np.tril(a)), spd)
case("mdivide_right", lambda b, a: b @ np.linalg.inv(a), complex_normal(2, 3), complex_normal(3, 3))
case("log_determinant_spd", lambda a: np.linalg.slogdet(a)[1], spd, symmetric=True)
case("chol2inv", lambda a: np.linalg.inv(a @ a.T), np.linalg.cholesky(spd), fixed=(0,))
case("matrix_power", np.linalg.matrix_power, S, 5)
case("matrix_exp", linalg.expm, np.array([[-300.0, 1.0], [2.0, -0.1]]))
case("matrix_exp_multiply", lambda a, b: linalg.expm(a) @ b, S, A)
case("scale_matrix_exp_multiply", lambda t, a, b: linalg.expm(t * a) @ b, 0.05, S, A)
case("generalized_inverse", np.linalg.pinv, A)
case("generalized_inverse", np.linalg.pinv, B)


def _phases(vectors):
    return np.conj(vectors[0]) / abs(vectors[0])


def _eigen(solver, a):
    values, vectors = solver(a)
    type = complex if solver is np.linalg.eig else a.dtype
    return (vectors * _phases(vectors)).astype(type), values.astype(type)


def _svd(a):
    u, values, v_star = np.linalg.svd(a, full_matrices=False)
    v = v_star.conj().T
    return u * _phases(v), values, v * _phases(v)


def _schur(a):
    u = linalg.schur(a.astype(complex), output="complex")[1]
    u = u * _phases(u)
    return u, u.conj().T @ a @ u


def _qr(a, mode):
    q, r = np.linalg.qr(a, mode)
    signs = np.ones(len(r))
    signs[: min(r.shape)] = np.sign(np.diag(r))
    return q * signs, r * signs[:, None]


def decomposition(whole, parts, truth, *matrices, **options):
    for matrix in matrices:
        case(whole, truth, matrix, **options)
    for position, name in enumerate(parts.split()):
        case(name, lambda a, position=position: truth(a)[position], matrices[0], **options)


H = complex_normal(3, 3)
# Finite differences need eigenvalues that are well apart.
BASIS = np.linalg.qr(normal(LARGE_SYMMETRIC, LARGE_SYMMETRIC))[0]
SPACED = BASIS * np.arange(1, LARGE_SYMMETRIC + 1) @ BASIS.T
decomposition(
    "eigendecompose_sym",
    "eigenvectors_sym eigenvalues_sym",
    lambda a: _eigen(np.linalg.eigh, a),
    *(spd, SPACED, H + H.conj().T),
    symmetric=True,
    tolerance=1e-9,
)
decomposition("eigendecompose", "eigenvectors eigenvalues", lambda a: _eigen(np.linalg.eig, a), S - 0.5 * S.T, H)
decomposition("svd", "svd_U singular_values svd_V", _svd, A, B, complex_normal(4, 2))
decomposition("complex_schur_decompose", "complex_schur_decompose_u complex_schur_decompose_t", _schur, H)
decomposition("qr", "qr_Q qr_R", lambda a: _qr(a, "complete"), normal(5, 2), B, normal(LARGE, LARGE + 3))
decomposition("qr_thin", "qr_thin_Q qr_thin_R", lambda a: _qr(a, "reduced"), A, normal(LARGE + 9, LARGE))

# Fourier transforms: a power of two, mixed radices, and a large prime
for count in (16, 30, 67):
    case("fft", np.fft.fft, complex_normal(count))
case("inv_fft", np.fft.ifft, Z)
case("fft2", np.fft.fft2, complex_normal(4, 6))
case("inv_fft2", np.fft.ifft2, complex_normal(5, 3))

# Sparse matrices
HOLED = np.array([[0, 1.5, 0, -2], [0, 0, 0, 0], [3, 0, 0.5, 0]])
CSR = (np.array([1.5, -2, 3, 0.5]), np.array([2, 4, 1, 3]), np.array([1, 3, 3, 5]))


def _dense(rows, columns, w, v, u):
    return sparse.csr_array((w, v - 1, u - 1), (rows, columns)).toarray()


case("csr_to_dense_matrix", _dense, 3, 4, *CSR)
case("csr_matrix_times_vector", lambda *parts: _dense(*parts[:-1]) @ parts[-1], 3, 4, *CSR, U)
decomposition("csr_extract", "csr_extract_w csr_extract_v csr_extract_u", lambda _: CSR, HOLED, fixed=(0,))

# Gaussian processes
CORRELATIONS = {
    "gp_exp_quad_cov": lambda r: np.exp(-(r**2) / 2),
    "gp_exponential_cov": lambda r: np.exp(-r),
    "gp_matern32_cov": lambda r: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r),
    "gp_matern52_cov": lambda r: (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r),
}
OTHERS = normal(2, 3)
for name, correlation in CORRELATIONS.items():
    case(name, lambda x, sd, scale, of=correlation: sd**2 * of(abs(x[:, None] - x) / scale), U, 1.3, 0.7)
    case(
        name,
        lambda a, b, sd, scales, of=correlation: sd**2 * of(np.linalg.norm((a[:, None] - b) / scales, axis=2)),
        *(A, OTHERS, 1.3, Q[:3] + 1),
    )
case(
    "gp_periodic_cov",
    lambda x, sd, scale, period: sd**2 * np.exp(-2 * np.sin(np.pi * (x[:, None] - x) / period) ** 2 / scale**2),
    *(U, 1.3, 0.7, 2.1),
)
case("gp_dot_prod_cov", lambda a, b, offset: a @ b.T + offset**2, A, OTHERS, 0.4)
