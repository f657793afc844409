import numpy as np
import pytest
from scipy import special, stats

import posterity
from posterity.compiler import density
from posterity.compiler.lowering import inputs
from posterity.compiler.model import compile_model, evaluate
from posterity.errors import DataError, ModelError
from posterity.files import objects
from posterity.ir import nodes
from posterity.ir.kernel.printer import show_kernel
from posterity.ir.printer import show
from tests.compiler.models import compiled, hot_operations, translated

LOGISTIC = """
data { int N; vector[N] x; array[N] int y; }
parameters { real a; real<lower=0> b; }
model { a ~ normal(0, 2); y ~ bernoulli_logit(a + b * x); }
"""


def logistic_data(rows):
    generator = np.random.default_rng(rows)
    return {"N": rows, "x": generator.normal(size=rows), "y": generator.integers(0, 2, rows)}


def logistic_truth(data, a, log_b):
    odds = a + np.exp(log_b) * data["x"]
    residuals = data["y"] - special.expit(odds)
    value = stats.norm.logpdf(a, 0, 2) + log_b + special.log_expit(np.where(data["y"], odds, -odds)).sum()
    return value, [residuals.sum() - a / 4, residuals @ data["x"] * np.exp(log_b) + 1]


@pytest.mark.parametrize("rows", [0, 1, 3, 8, 9, 31, 200, 1001])
def test_every_length_of_vector_loop_gives_the_closed_form(rows):
    data = logistic_data(rows)
    value, gradient = compiled(LOGISTIC, **data).log_density_gradient(np.array([0.3, -0.2]))
    expected, slopes = logistic_truth(data, 0.3, -0.2)
    assert value == pytest.approx(expected, rel=1e-12)
    np.testing.assert_allclose(gradient, slopes, rtol=1e-10)


def test_code_does_not_grow_with_the_data():
    few, many = (len(hot_operations(compiled(LOGISTIC, **logistic_data(rows)))) for rows in (10, 100_000))
    assert few == many


def test_a_sum_in_parts_does_not_depend_on_the_number_of_threads(monkeypatch):
    monkeypatch.setattr(density, "SHORTEST_PART_NANOSECONDS", 1e3)
    data = logistic_data(5003)
    model, results = compiled(LOGISTIC, **data), []
    for model.threads in (1, 2, 3):
        value, gradient = model.log_density_gradient(np.array([0.3, -0.2]))
        results.append([value, *gradient])
    expected, slopes = logistic_truth(data, 0.3, -0.2)
    assert model._prepared[0].parts > 2
    assert results[0] == results[1] == results[2] == pytest.approx([expected, *slopes], rel=1e-11)


@pytest.mark.parametrize("odd", [1.0, 1e-320, 1e305, 0.0, np.inf, -1.0])
def test_a_sum_of_logs_survives_extreme_terms(odd):
    x = np.exp(np.random.default_rng(1).normal(50, 100, 3000))
    x[1234] = odd
    model = compiled("data { vector[3000] x; } parameters { real p; } model { target += 2 * sum(log(p * x)); }", x=x)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(model.log_density_gradient(np.ones(1))[0], 2 * np.log(x).sum(), rtol=1e-13)


@pytest.mark.parametrize("order", ["sorted", "cycling", "shuffled"])
def test_adjoints_of_shared_elements_add_up(order):
    generator = np.random.default_rng(2)
    groups = {
        "sorted": np.arange(603) // 21,
        "cycling": np.arange(603) % 29,
        "shuffled": generator.integers(0, 29, 603),
    }[order]
    x, position = generator.normal(size=603), generator.normal(size=29)
    text = "data { vector[603] x; array[603] int g; } parameters { vector[29] u; } model { target += exp(u[g] .* x); }"
    gradient = compiled(text, x=x, g=groups + 1).log_density_gradient(position)[1]
    np.testing.assert_allclose(gradient, np.bincount(groups, x * np.exp(position[groups] * x)), rtol=1e-11)


@pytest.mark.parametrize(("rows", "columns"), [(9, 5), (203, 8), (331, 20), (64, 33)])
def test_a_large_matrix_is_used_as_it_lies(rows, columns, monkeypatch):
    monkeypatch.setattr(inputs, "LARGEST_REARRANGED", 0)
    generator = np.random.default_rng(3)
    matrix, position = generator.normal(size=(rows, columns)), generator.normal(size=columns) / 5
    text = (
        f"data {{ matrix[{rows}, {columns}] X; }}" + "parameters { vector[cols(X)] b; } model { target += exp(X * b); }"
    )
    for given in (matrix, np.asfortranarray(matrix)):
        model = compiled(text, X=given)
        assert np.shares_memory(model.data["X"], given)
        np.testing.assert_allclose(
            model.log_density_gradient(position)[1], np.exp(matrix @ position) @ matrix, rtol=1e-10
        )


@pytest.mark.parametrize("order", "CF")
def test_a_later_change_to_a_matrix_that_was_not_copied_is_refused(order, monkeypatch):
    monkeypatch.setattr(objects, "LARGEST_COPIED_MATRIX", 0)
    matrix = np.arange(6.0).reshape(3, 2).copy(order)
    model = posterity.stan("data { matrix[3, 2] X; } parameters { real a; } model { X[1] ~ normal(a, 1); }")
    problem, _ = model.prepare({"X": matrix})
    problem.compile()
    matrix[[0, 1]] = matrix[[1, 0]]
    model.prepare({"X": matrix})[0].compile()
    with pytest.raises(DataError, match="X has changed"):
        problem.compile()


def test_ragged_bounds_follow_the_data():
    text = """data { array[20] int n; } parameters { vector[9] u; }
        model { for (i in 1:20) { vector[n[i]] v = cumulative_sum(u[1:n[i]]); target += log_sum_exp(v); } }"""
    model, position = compiled(text, n=np.ones(20, int)), np.linspace(-1, 1, 9)
    for counts in (np.ones(20, int), np.arange(20) % 3 + 1, np.arange(20) % 9 + 1):
        expected = sum(special.logsumexp(np.cumsum(position[:count])) for count in counts)
        assert model.with_data({"n": counts}).log_density_gradient(position)[0] == pytest.approx(expected)


def test_sizes_may_be_computed_from_the_data():
    text = """data { array[3] int n; vector[sum(n)] y; } transformed data { vector[max(n)] z = y[1:max(n)]; }
        parameters { vector[n[2]] u; } generated quantities { vector[rows(z)] w = z + sum(u); }"""
    model = compiled(text, n=[1, 2, 3], y=np.arange(6.0))
    assert [(output.name, output.shape) for output in model.outputs] == [("u", (2,)), ("w", (3,))]
    np.testing.assert_array_equal(model.write(np.array([[1.0, 2.0]]), np.random.default_rng(0)), [[1, 2, 3, 4, 5]])


def test_given_values_become_coordinates_and_the_rest_are_kept():
    model = compiled("parameters { real<lower=0> a; vector<lower=a>[2] b; simplex[3] c; }")
    position = model.unconstrain({"b": np.array([3.0, np.nan]), "c": np.array([0.2, 0.3, 0.5])}, np.zeros(5))
    np.testing.assert_allclose(model.write(position[None], np.random.default_rng(0))[0], [1, 3, 2, 0.2, 0.3, 0.5])
    with pytest.raises(ModelError, match=r"b\[1\] is 0.5"):
        model.unconstrain({"b": np.array([0.5, 2.0])}, np.zeros(5))


def test_bounded_coordinates_are_those_that_grow_exponentially():
    model = compiled("parameters { array[2] ordered[3] m; cov_matrix[3] S; cholesky_factor_cov[3, 2] L; }")
    far = model.write(20 * np.eye(model.dimension), np.random.default_rng(0))
    np.testing.assert_array_equal(model.bounded, far.max(axis=1) > 1e6)


def test_the_declared_scale_has_no_transform():
    translation = translated("parameters { real<lower=0> s; } model { s ~ exponential(3); }")
    value, gradient = compile_model(translation.program, {}, declared_scale=True).log_density_gradient(np.array([2.0]))
    assert (value, gradient[0]) == pytest.approx((np.log(3) - 6, -3))


def test_the_declared_scale_keeps_the_users_own_jacobian():
    program = translated("parameters { real<lower=0> s; } transformed parameters { jacobian += log(s); }").program
    assert compile_model(program, {}, declared_scale=True).log_density_gradient(np.array([2.0]))[0] == np.log(2)


def test_print_writes_a_line(capsys):
    compiled('transformed data { print("x is ", [1.5, 2], " of ", 3); }')
    assert capsys.readouterr().err == "x is [1.5,2] of 3\n"


def test_a_setup_prints_once_for_each_reading_of_the_data(capsys):
    model = posterity.stan("data { real y; } transformed data { print(y); } parameters { real a; }")
    for y in (1.5, 1.5):
        problem, _ = model.prepare({"y": y})
        problem.compile(), problem.compile(no_pass=["prune"])
        assert capsys.readouterr().err == "1.5\n"


@pytest.mark.parametrize("count", [37, 400])
def test_draws_in_vector_lanes_follow_the_generator(count):
    x = np.random.default_rng(1).normal(size=count)
    text = f"""data {{ vector[{count}] x; }} generated quantities {{ vector[{count}] r = x;
        for (n in 1:{count}) if (x[n] > -1) r[n] = poisson_rng(exp(x[n]) * inv_logit(x[n]) + log1p(square(x[n]))); }}"""
    expected, some = x.copy(), x[x > -1]
    expected[x > -1] = np.random.default_rng(2).poisson(np.exp(some) * special.expit(some) + np.log1p(some**2))
    np.testing.assert_array_equal(compiled(text, x=x).write(np.empty((1, 0)), np.random.default_rng(2))[0], expected)


def test_whole_powers_of_whole_numbers_stay_whole():
    model = compiled("""parameters { real a; } generated quantities {
        real rounded = 3 ^ round(a); real drawn = 3 ^ binomial_rng(20, inv_logit(a)); real smooth = 3 ^ a; }""")
    _, rounded, drawn, smooth = model.write(np.array([[19.9]]), np.random.default_rng(1))[0]
    assert rounded == drawn == 3**20
    assert smooth == pytest.approx(3**19.9, rel=1e-14)


def test_expressions_of_the_data_are_evaluated():
    x = nodes.Name("x", nodes.Type("real", 2))
    total, doubled = evaluate(
        [nodes.Call("sum", (x,), nodes.REAL), nodes.Call("add", (x, x), x.type)], {"x": np.eye(3, 2)}
    )
    assert total == 2
    np.testing.assert_array_equal(doubled, 2 * np.eye(3, 2))


def test_programs_and_kernels_print():
    assert "y ~ bernoulli_logit(a + (b * x))" in show(translated(LOGISTIC, **logistic_data(9)).program)
    assert "below 9" in show_kernel(compiled(LOGISTIC, **logistic_data(9))._prepared[0].root)


def test_powers_of_whole_numbers_are_exact_even_if_they_depend_on_unknowns():
    powers = "vector[12] z; for (n in 1:12) z[n] = pow(fmin(a, 10), n);"
    model = compiled(
        f"parameters {{ real a; }} transformed parameters {{ {powers} }} model {{ target += sum(z) + sum(floor(z)); }}"
    )
    position, alone, expected = np.array([11.5]), np.zeros(1), [10**n for n in range(1, 13)]
    model.density_entry()(position, None, alone)
    assert model.write(position[None], np.random.default_rng(0))[0, 1:].tolist() == expected
    assert model.log_density_gradient(position)[0] == alone[0] == 2 * sum(expected)
