"""Constraints against stanli, against their own inverses, and in their messages."""

import math

import numpy as np
import pytest

from posterity.errors import ModelError
from posterity.ir.kernel.arrays import empty
from posterity.ir.kernel.code import staged
from posterity.ir.kernel.staging import Cell, each
from posterity.maths.constraints import CONSTRAINTS, check, constrain, free_size, unconstrain
from tests.kernels import compiled, gradient, run

# Stan's type for an array's element, then the kind, the element's shape and the arguments.
TYPES = [
    ("real<lower=-1>", "bounds", (), (-1.0, None)),
    ("real<upper=2>", "bounds", (), (None, 2.0)),
    ("vector<lower=-1, upper=2>[3]", "bounds", (3,), (-1.0, 2.0)),
    (
        "vector<lower=rep_array([0, -exp(999), 1, -exp(999)]', 2), upper=rep_array([exp(999), 2, 4, exp(999)]', 2)>[4]",
        "bounds",
        (4,),
        ([0, -np.inf, 1, -np.inf], [np.inf, 2, 4, np.inf]),
    ),
    ("vector<offset=1, multiplier=2.5>[3]", "affine", (3,), (1.0, 2.5)),
    ("ordered[4]", "ordered", (4,), ()),
    ("positive_ordered[4]", "positive_ordered", (4,), ()),
    ("simplex[5]", "simplex", (5,), ()),
    ("unit_vector[3]", "unit_vector", (3,), ()),
    ("sum_to_zero_vector[5]", "sum_to_zero_vector", (5,), ()),
    ("sum_to_zero_matrix[3, 4]", "sum_to_zero_matrix", (3, 4), ()),
    ("row_stochastic_matrix[3, 4]", "row_stochastic_matrix", (3, 4), ()),
    ("column_stochastic_matrix[3, 4]", "column_stochastic_matrix", (3, 4), ()),
    ("cholesky_factor_corr[4]", "cholesky_factor_corr", (4, 4), ()),
    ("corr_matrix[4]", "corr_matrix", (4, 4), ()),
    ("cholesky_factor_cov[5, 3]", "cholesky_factor_cov", (5, 3), ()),
    ("cov_matrix[4]", "cov_matrix", (4, 4), ()),
]
every_type = pytest.mark.parametrize(("stan", "kind", "shape", "arguments"), TYPES, ids=[row[1] for row in TYPES])


def constrained(kind, shape, arguments, free, given):
    """`given` holds an operand for each argument that is not None."""
    operands = iter(given)
    arguments = [None if argument is None else next(operands) for argument in arguments]
    value, jacobian = empty(shape), Cell(0.0)
    constrain(kind, arguments, free, value, jacobian.add)
    return value, jacobian.value, arguments


def present(arguments):
    return [np.array(argument, float) for argument in arguments if argument is not None]


def test_every_kind_is_tried():
    assert {kind for _, kind, _, _ in TYPES} == set(CONSTRAINTS)


@every_type
def test_agrees_with_stan(stan, kind, shape, arguments):
    stanli, rng = pytest.importorskip("stanli"), np.random.default_rng(1)
    if "stochastic" in kind:
        pytest.skip("stanli lacks it")
    shape = (2, *shape)
    weights, free = rng.normal(size=shape), rng.normal(size=free_size(kind, shape))
    terms = (f"({weights[at]}) * x[{', '.join(str(n + 1) for n in at)}]" for at in np.ndindex(shape))
    model = stanli.Model(stan_code=f"parameters {{ array[2] {stan} x; }} model {{ target += {' + '.join(terms)}; }}")

    def density(free, weights, *given):
        value, jacobian, _ = constrained(kind, shape, arguments, free, given)
        result = Cell(jacobian)
        for indices in each(shape):
            result.add(weights[indices] * value[indices])
        return result.value

    for point in (free, free * (np.arange(len(free)) % 2)):
        if kind != "unit_vector" or point is free:
            value, (slopes, *_) = gradient(density, point, weights, *present(arguments))
            expected, expected_slopes = model.log_prob_grad(point)
            assert value == pytest.approx(expected, rel=1e-12)
            np.testing.assert_allclose(slopes, expected_slopes, rtol=1e-10, atol=1e-12)


def round_trip(kind, shape, arguments):
    def function(free, *given):
        value, jacobian, operands = constrained(kind, shape, arguments, free, given)
        check(kind, operands, value, "x")
        back = empty(free.shape)
        unconstrain(kind, operands, value, back)
        return value, jacobian, back

    return compiled(function)


@every_type
def test_values_pass_the_check_and_map_back(stan, kind, shape, arguments):
    shape = (2, 3, *shape)
    free = np.random.default_rng(2).normal(size=free_size(kind, shape))
    value, _, back = round_trip(kind, shape, arguments)(free, *present(arguments))
    np.testing.assert_allclose(back, value.ravel() if kind == "unit_vector" else free, rtol=1e-8)


@pytest.mark.parametrize("kind", [kind for kind, transform in CONSTRAINTS.items() if transform.rank])
def test_a_single_element(kind):
    shape = (1,) * CONSTRAINTS[kind].rank
    value, jacobian, _ = round_trip(kind, shape, ())(np.full(free_size(kind, shape), 0.3))
    assert np.isfinite(value).all() and np.isfinite(jacobian)


def test_stochastic_matrices_are_simplexes_with_coordinates_by_columns():
    free = np.random.default_rng(3).normal(size=(3, 2))
    simplexes, jacobian, _ = round_trip("simplex", (3, 3), ())(free.ravel())
    for kind, order, expected in (("row", "F", simplexes), ("column", "C", simplexes.T)):
        found = round_trip(f"{kind}_stochastic_matrix", (3, 3), ())(free.ravel(order))
        np.testing.assert_allclose(np.r_[found[0].ravel(), found[1]], np.r_[expected.ravel(), jacobian], rtol=1e-14)


def test_far_coordinates_keep_their_digits():
    value, jacobian, _ = round_trip("bounds", (2,), (0, 0))([-700.0, 700.0], [0.0, -1.0], [1.0, 0.0])
    np.testing.assert_allclose([*value, jacobian], [math.exp(-700), -math.exp(-700), -1400], rtol=1e-14)
    factor, jacobian, _ = round_trip("cholesky_factor_corr", (2, 2), ())([300.0])
    np.testing.assert_allclose([factor[1, 1], jacobian], [2 * math.exp(-300), 2 * math.log(2) - 600], rtol=1e-12)


@pytest.mark.parametrize(
    ("kind", "arguments", "value", "message", "cause"),
    [
        ("bounds", (0, None), [[1.0, 2], [-0.2, 3]], "x must be at least 0", "x[2,1] is -0.2"),
        ("bounds", (None, 1), [np.nan], "x must be at most 1", "x[1] is nan"),
        ("ordered", (), [1.0, 3, 3], "x must rise strictly", "x[2] is 3 and x[3] is 3"),
        ("positive_ordered", (), [-1.0, 3], "x must not be negative", "x[1] is -1"),
        ("simplex", (), [[0.5, 0.5], [0.5, 0.4]], "x must have the sum 1", "x[2] has the sum 0.9"),
        ("unit_vector", (), [1.0, 1], "x must have the squared length 1", "x has the squared length 2"),
        ("sum_to_zero_matrix", (), [[1.0, -1], [1, -1]], "x must have the sum 0 in each column", "column 1 of x has 2"),
        ("cov_matrix", (), [[1.0, 0.5], [0.4, 1]], "x must be symmetric", "x[1,2] is 0.5 but x[2,1] is 0.4"),
        (
            "cov_matrix",
            (),
            [[1.0, 2], [2, 1]],
            "x must be positive definite",
            "the first 2 rows and columns of x are not",
        ),
        ("cov_matrix", (), [[1.0, 2]], "a cov_matrix must be square", "it has size 1 by 2"),
        ("corr_matrix", (), [[1.0, 0], [0, 2]], "x must have ones on its diagonal", "x[2,2] is 2"),
        (
            "cholesky_factor_cov",
            (),
            [[1.0, 3], [0, 2]],
            "x must be lower triangular, as a Cholesky factor is",
            "x[1,2] is 3",
        ),
    ],
)
def test_messages(kind, arguments, value, message, cause):
    with pytest.raises(ModelError) as caught:
        run(lambda x: check(kind, [None if a is None else staged(a) for a in arguments], x, "x"), value)
    assert (caught.value.message, caught.value.cause) == (message, cause)
