"""Functions at their edges: infinities, empty arrays, sizes found at run time, loops, and wrong arguments."""

import math

import numpy as np
import pytest
from scipy import linalg, special

from posterity.errors import ModelError
from posterity.ir.kernel.staging import total
from posterity.maths.elementary import log
from posterity.maths.functions import FUNCTIONS, transforms
from posterity.maths.functions.results import Sized, describe
from posterity.maths.functions.shapes import block
from tests.kernels import compiled, gradient, run
from tests.maths.functions.function_cases import CSR, A, S, U, V, normal, positive_definite
from tests.maths.functions.slopes import check_gradient

INF, NAN = math.inf, math.nan
NONE, NO_MATRIX = np.zeros(0), np.zeros((0, 0))


def test_log_sum_exp_of_impossible_terms_has_a_clean_gradient():
    def nested(weights, shift):
        inner = FUNCTIONS["log_sum_exp"](weights.map(lambda weight: log(weight) + shift))
        return FUNCTIONS["log_sum_exp"](FUNCTIONS["stack"](inner, 2 * shift))

    value, (by_weights, by_shift) = gradient(nested, np.zeros(3), 0.5)
    assert (value, by_weights.tolist(), by_shift) == (1.0, [0, 0, 0], 2.0)


def test_a_power_of_a_zero_dose_has_a_clean_gradient():
    def response(dose, scale, slope):
        ratio = dose.map(lambda each: each / scale)
        return FUNCTIONS["sum"](FUNCTIONS["add"](FUNCTIONS["pow"](ratio, slope), FUNCTIONS["cbrt"](ratio)))

    value, (_, by_scale, by_slope) = gradient(response, np.array([0.0, 16.0]), 2.0, 2 / 3)
    assert [value, by_scale, by_slope] == pytest.approx([6, -5 / 3, 4 * math.log(8)])


def test_a_zero_factor_hides_an_infinite_one_and_keeps_its_own_derivative():
    assert gradient(lambda a, p: FUNCTIONS["multiply_or_zero"](a, log(p)), 0.0, 0.0) == (0, [0, 0])
    assert gradient(FUNCTIONS["multiply_or_zero"], 0.0, 3.0) == (0, [3, 0])


@pytest.mark.parametrize(
    ("name", "arguments", "wanted"),
    [
        ("log_sum_exp", (NONE,), -INF),
        ("log_sum_exp", ([INF, 1.0],), INF),
        ("log_sum_exp", ([NAN, -INF],), NAN),
        (
            "log_mix",
            ([0.0, 1.0, 0.5, 0.5], [0.0, -2e3, -INF, -INF], [-2e3, 0.0, 1.0, -INF]),
            [-2e3, -2e3, 1 - math.log(2), -INF],
        ),
        ("softmax", ([-INF, 0.0],), [0, 1]),
        ("max", (NONE,), -INF),
        ("min", ([1.0, NAN, 0.0],), NAN),
        ("fmax", ([NAN, 1.0], [2.0, NAN]), [2, 1]),
        ("sum", (NONE,), 0),
        ("prod", (NONE,), 1),
        ("variance", ([3.0],), 0),
        ("sd", (1e9 + np.arange(3.0),), 1),
        ("pow", ([0.0, -2.0], [0.0, 3.0]), [1, -8]),
        ("round", ([2.5, -2.5],), [3, -3]),
        ("log2", ([8.0, 2.0**29],), [3, 29]),
        ("lmultiply", (0.0, 0.0), 0),
        ("lambert_w0", ([0, INF, -1 / math.e, -0.5],), [0, INF, -1, NAN]),
        ("lambert_wm1", ([0, 0.5],), [-INF, NAN]),
        ("sqrt", ([-4 + 0j, 0j],), [2j, 0]),
        ("linspaced_vector", (1, 0.0, 2.0), [2]),
        ("sort_asc", (NONE,), NONE),
        ("matmul", (np.zeros((2, 0)), np.zeros((0, 3))), np.zeros((2, 3))),
        ("determinant", (NO_MATRIX,), 1),
        ("determinant", (np.ones((3, 3)),), 0),
        ("generalized_inverse", (np.ones((3, 2)),), np.full((2, 3), 1 / 6)),
        ("qr_thin_R", (np.array([[0.0, 3], [0, 4]]),), [[0, 3], [0, 4]]),
        ("matrix_exp", (np.full((2, 2), NAN),), np.full((2, 2), NAN)),
        ("matrix_power", (S, 0), np.eye(4)),
        *((name, (NO_MATRIX,), NO_MATRIX) for name in ("inverse", "cholesky_decompose", "matrix_exp", "qr_Q", "svd_U")),
        *((name, (NO_MATRIX,), NONE) for name in ("eigenvalues", "eigenvalues_sym")),
        ("fft", (NONE.astype(complex),), NONE),
    ],
)
def test_edge_values(name, arguments, wanted):
    found = run(FUNCTIONS[name], *arguments)
    assert np.shape(found) == np.shape(wanted)
    np.testing.assert_allclose(found, wanted, rtol=1e-14)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("add", (U, V), "(?s)sizes in an addition do not match.*size 4 and the other has size 3"),
        ("matmul", (A, U), "(?s)the left has size 4 by 3 and the right has size 4"),
        ("matmul", (normal(40, 40), normal(41, 40)), "do not match"),
        ("int_divide", (1, 0), "divided by zero"),
        ("to_int", (NAN,), "cannot be made an integer"),
        ("segment", (U, 3, 3), "(?s)segment reaches out of range.*3 from index 3, and the size is 4"),
        ("segment", (U, 2**62, 2**62), "out of range"),
        ("head", (U, -1), "out of range"),
        ("tail", (U, 5), "out of range"),
        ("block", (A, 1, 0, 1, 1), "out of range"),
        ("col", (A, 4), "the index in col is out of range"),
        ("sub_row", (A, 5, 1, 1), "out of range"),
        ("rank", (U, 0), "out of range"),
        ("one_hot_vector", (3, 4), "out of range"),
        ("rep_vector", (1.0, -1), "must not be negative"),
        ("to_matrix", (U, 3, 2), "4 elements for a size of 3 by 2"),
        ("to_matrix", (U, -2, -2), "must not be negative"),
        ("to_matrix", (U, 2**62 + 1, 4), "do not match|too large"),
        ("append_row", (A, U), "do not match"),
        ("append_col", (A, V), "do not match"),
        ("stack", (U, V), "one size"),
        ("add_diag", (A, U), "do not match"),
        ("mean", (NONE,), "at least one element"),
        ("max", (np.zeros(0, int),), "at least one element"),
        ("quantile", (U, 1.5), "between 0 and 1"),
        ("sort_asc", ([1.0, NAN],), "cannot order NaN"),
        ("log_mix", (1.5, 0.0, 0.0), "between 0 and 1"),
        ("choose", (200, 100), "too large"),
        ("inverse", (A,), "needs a square matrix"),
        ("mdivide_left", (S, V), "do not match"),
        ("cholesky_decompose", (A,), "needs a square matrix"),
        ("cholesky_decompose", (S,), "needs a symmetric matrix"),
        ("cholesky_decompose", (np.ones((2, 2)),), "positive definite"),
        ("cholesky_decompose", (-positive_definite(130),), "positive definite"),
        ("eigenvalues_sym", (A,), "needs a square matrix"),
        ("eigenvalues", (np.full((2, 2), INF),), "must be finite"),
        ("svd_U", (np.full((2, 2), NAN),), "must be finite"),
        ("matrix_power", (S, -1), "must not be negative"),
        ("gp_exp_quad_cov", (U, 1.0, -1.0), "length scale of gp_exp_quad_cov must be positive"),
        ("gp_matern32_cov", (A, 1.0, U), "do not match"),
        ("csr_to_dense_matrix", (3, 3, *CSR), "a column in csr_to_dense_matrix is out of range"),
        ("csr_to_dense_matrix", (4, 4, *CSR), "4 rows need 5 starts"),
        ("csr_to_dense_matrix", (3, 4, *CSR[:2], [1, 9, 3, 5]), "must rise"),
        ("csr_matrix_times_vector", (3, 4, *CSR, V), "do not match"),
        ("hypergeometric_2F1", (0.5, 0.5, 1.5, 2.0), "does not converge"),
        ("hypergeometric_pFq", ([0.5], [1.5], -200.0), "cancel too much"),
        ("cov_matrix_constrain", (U, 2), "wrong size"),
        ("simplex_unconstrain", (U,), "simplex_unconstrain"),
    ],
)
def test_wrong_arguments_are_named(name, arguments, message):
    has_sizes = any(isinstance(argument, int) for argument in arguments)
    for fold in (True, False)[: 1 + has_sizes]:
        with pytest.raises(ModelError, match=message):
            compiled(FUNCTIONS[name], fold)(*arguments)


OF_MATRICES = {
    "cholesky_decompose": np.linalg.cholesky,
    "inverse": np.linalg.inv,
    "log_determinant": lambda a: np.linalg.slogdet(a)[1],
    "matrix_exp": linalg.expm,
    "eigenvalues_sym": np.linalg.eigvalsh,
    "singular_values": linalg.svdvals,
    "qr_thin_R": lambda a: np.linalg.cholesky(a.T @ a).T,
    "log_softmax": lambda a: special.log_softmax(a, axis=1),
    "to_vector": np.ravel,
}


@pytest.mark.parametrize("name", OF_MATRICES)
def test_in_a_loop_with_a_size_that_changes(name):
    def ours(a):
        return total(5, lambda n: FUNCTIONS["dot_self"](FUNCTIONS[name](block(a, 1, 1, n + 1, n + 1))))

    def truth(a):
        return sum(np.sum(OF_MATRICES[name](a[:n, :n]) ** 2) for n in range(1, 6))

    check_gradient(ours, truth, [positive_definite(5)], symmetric=True)


@pytest.mark.parametrize(
    ("stem", "free", "arguments"),
    [
        ("lower_bound", 0.3, (2.0,)),
        ("upper_bound", A, (2.0,)),
        ("lower_upper_bound", U, (-1.0, U + 5)),
        ("offset_multiplier", A, (A * A, 2.0)),
        *((stem, U, ()) for stem in ("ordered", "positive_ordered", "simplex", "sum_to_zero")),
        ("unit_vector", U / np.linalg.norm(U), ()),
        *((stem, A, ()) for stem in ("sum_to_zero", "stochastic_row", "stochastic_column")),
        *((stem, V, (3,)) for stem in ("cholesky_factor_corr", "corr_matrix")),
        ("cov_matrix", V, (2,)),
        ("cholesky_factor_cov", normal(5), (3, 2)),
    ],
)
def test_transforms_invert_each_other(stem, free, arguments):
    def there_and_back(free, *given):
        value = FUNCTIONS[f"{stem}_constrain"](free, *given)
        return FUNCTIONS[f"{stem}_unconstrain"](value, *given[: 2 * (stem in transforms.SCALAR_KINDS)])

    np.testing.assert_allclose(run(there_and_back, free, *arguments), free, rtol=1e-10)
    if stem != "unit_vector":
        check_gradient(there_and_back, lambda free, *_: free, (free, *arguments))


def test_a_transform_gives_its_log_jacobian():
    value, log_jacobian = run(FUNCTIONS["lower_bound_jacobian"], A, 2.0)
    np.testing.assert_allclose(value, 2 + np.exp(A))
    assert log_jacobian == pytest.approx(A.sum())


def test_describing_a_call():
    assert describe("matmul", Sized("int", (None, 4)), Sized("real", (4, 2))) == Sized("real", (None, 2))
    assert describe("qr_thin", Sized("real", (5, 2))) == (Sized("real", (5, 2)), Sized("real", (2, 2)))
    with pytest.raises(ModelError, match="the left has size 3 by 3 and the right has size 4"):
        describe("matmul", Sized("real", (3, 3)), Sized("real", (4,)))
