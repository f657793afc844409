import signal
import threading

import numpy as np
import pytest

import posterity
from posterity.compiler.model import compile_model
from posterity.errors import DataError, ModelError, PosterityWarning
from posterity.runtime.workspace import Status
from tests.compiler.models import compiled, translated


def at(body, position=0.5, functions="", **data):
    declarations = "array[6] int g;" * ("g" in data) + "vector[3] y;" * ("y" in data)
    model = compiled(
        f"functions {{ {functions} }} data {{ {declarations} }} parameters {{ real p; }}\nmodel {{\n{body}\n}}", **data
    )
    return model, np.array([position])


def fault(*arguments, **data):
    with pytest.raises(ModelError) as caught:
        model, position = at(*arguments, **data)
        model.log_density_gradient(position)
    return caught.value


def test_an_index_from_the_data_is_named_with_its_place():
    error = fault("vector[3] a = rep_vector(p, 3);\nfor (n in 1:6) target += a[g[n]];", g=[1, 2, 0, 1, 0, 2])
    assert str(error) == (
        "model.stan:4:28: error: an index into a is out of range\n"
        "  4 | for (n in 1:6) target += a[g[n]];\n"
        "    |                            ^^^^\n"
        "  cause: g[n] is 0, but a runs from 1 to 3, when n is 3"
    )


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("vector[3] a = rep_vector(p, 3); target += a[p > 0 ? 2000000000 : 1];", "2000000000"),
        ("vector[3] a; a[p > 0 ? -5 : 1] = p; target += a[1];", "-5"),
        ("vector[3] a = rep_vector(p, 3); target += sum(a[2:(p > 0 ? 9 : 3)]);", "9"),
        ("vector[3] a = rep_vector(p, 3); target += sum(a[{1, 4}]);", "4"),
        ("matrix[2, 3] a = rep_matrix(p, 2, 3); target += a[1, 4];", "dimension 2 of a runs from 1 to 3"),
        ("vector[3] a = rep_vector(p, p > 0 ? 4 : 3); target += sum(a);", "differ in size"),
        ("vector[p > 0 ? -1 : 1] a; target += p * rows(a);", "negative"),
        ("matrix[2000000000, p > 0 ? 2000000000 : 1] a; a[5, 5] = p; target += sum(a);", "too large"),
        ("vector[p > 0 ? 2000000000 : 1] a; a[1] = p; target += sum(a);", "working memory"),
        ("int k; vector[3] a = rep_vector(p, 3); target += a[k];", "k is read, but was never assigned"),
        ('if (p > 0) fatal_error("p is ", p, " in ", [1, 2]);', "p is 0.5 in [1,2]"),
    ],
)
def test_a_fault_ends_the_run_with_its_values(body, words):
    error = fault(body)
    assert words in f"{error.message} {error.cause}"


def test_arrays_with_no_elements_may_be_assigned_whatever_their_other_sizes():
    model, position = at("matrix[0, 0] m = rep_matrix(p, 0, 3); target += p + sum(m);")
    assert model.log_density_gradient(position)[0] == 0.5


def test_division_by_zero_does_not_trap():
    model, position = at("target += p * (7 %/% (p > 0 ? 0 : 1));")
    assert model.gradient_entry()(position, np.zeros(1), np.zeros(1)) != Status.OK
    assert "zero" in str(model.explain(position))


def test_endless_recursion_is_a_fault():
    assert "recurses" in fault("target += f(p);", functions="real f(real x) { return 1 + f(x + 1); }").message


@pytest.mark.parametrize("body", ["f{0}(f{0}(x))", "f{0}(x) + f{0}(x)"])
def test_functions_that_double_at_each_level_are_refused_at_once(body):
    functions = "".join(f"real f{n + 1}(real x) {{ return {body.format(n)}; }}" for n in range(40))
    assert (
        "operations" in fault("target += f40(p);", functions="real f0(real x) { return sin(x); }" + functions).message
    )


def test_deep_recursion_has_a_gradient():
    power = "real f(real x, int n) { if (n == 0) return 1; return x * f(x, n - 1); }"
    model, position = at("target += f(p, 300);", 1.001, power)
    value, gradient = model.log_density_gradient(position)
    assert (value, gradient[0]) == pytest.approx((1.001**300, 300 * 1.001**299))


def test_an_endless_loop_can_be_stopped():
    model, position = at("while (p > 0) target += 1e-30 * p;")
    entry = model.density_entry()
    threading.Timer(0.01, entry.workspace.stop).start()
    assert entry(position, None, np.zeros(1)) == Status.STOPPED


def test_an_endless_loop_in_the_setup_heeds_ctrl_c():
    text = "data { real x; } transformed data { real y = 0; while (y < x) y = sin(y); }"
    translation = translated(text, x=-1.0)
    model = compile_model(translation.program, translation.data)
    threading.Timer(0.05, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        model.with_data({"x": np.array(2.0)})


def test_a_guarded_or_unreached_fault_is_no_fault():
    body = """vector[3] a = rep_vector(p, 3);
        for (n in 1:6) if (g[n] <= 3) target += a[g[n]];
        for (n in 1:g[1] - 1) target += a[99];"""
    model, position = at(body, g=[1, 2, 1000000000, 3, 7, 2])
    assert model.log_density_gradient(position)[0] == 2.0


def test_a_rejection_is_zero_density_and_can_be_explained():
    model, position = at("1 ~ normal(0, p);", -2.0)
    assert model.log_density_gradient(position)[0] == -np.inf
    assert "p is -2" in model.explain(position).cause


def test_an_unassigned_element_is_named():
    model, position = at("vector[3] m; m[2:3] = [p, p]'; y ~ normal(m * 2, 1);", y=[1.0, 2, 3])
    assert "m[1] is read, but was never assigned" in model.explain(position).cause


def test_bad_data_are_blamed_before_a_bad_position():
    assert "y[2] is -1" in fault("1 ~ normal(0, p); y ~ exponential(exp(p));", y=[1, -1, 3]).cause


def test_missing_data_are_named():
    model, position = at("1 ~ normal(0, p); y ~ normal(p, 1);", y=[1, np.nan, 3])
    with pytest.raises(DataError, match=r"y\[2\]"):
        model.log_density_gradient(position)


def test_an_unused_infinity_does_not_spoil_the_gradient():
    model, position = at("for (n in 1:3) target += y[n] > 0 ? y[n] * p * sqrt(y[n] * p) : p;", 1.0, y=[4.0, -1, 0])
    assert model.log_density_gradient(position)[1] == pytest.approx([14.0])


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"N": 2, "ks": [1, 2]}, "if ks is meant"),
        ({"N": 2, "k": [1, 2, 3]}, "declares 2 values (N), and the data give 3"),
        ({"N": 2, "k": [1, 2.5]}, "k[2] is 2.5"),
        ({"N": 2, "k": [np.nan, 2]}, "k[1] is missing"),
        ({"N": 2, "k": [1, -2]}, "k[2] is -2"),
        ({"N": -1, "k": []}, "negative"),
    ],
)
def test_data_that_do_not_fit_are_refused_at_their_declaration(data, words):
    with pytest.raises(DataError) as caught:
        compiled("data { int N;\narray[N] int<lower=0> k; }", **data)
    assert words in str(caught.value)
    assert caught.value.span.line == 2


def test_rejected_generated_quantities_lose_nothing_else():
    model = compiled("parameters { real p; } generated quantities { real<lower=0> q = p; }")
    rows = model.write(np.array([[1.0], [-1.0], [2.0]]), np.random.default_rng(1))
    np.testing.assert_array_equal(rows, [[1, 1], [-1, np.nan], [2, 2]])
    assert "1 of 3 draws" in model.warnings[0].message


def test_a_rejection_in_a_loop_over_the_unknowns_loses_none_of_them():
    model = compiled("""parameters { vector<lower=0>[20] s; } generated quantities {
        vector[20] fit; for (n in 1:20) fit[n] = normal_lpdf(1 | 0, s[n] - 2); }""")
    rows = model.write(np.array([np.ones(20), np.zeros(20)]), np.random.default_rng(1))
    np.testing.assert_array_equal(rows[1], [1] * 20 + [np.nan] * 20)


def test_unknowns_that_are_drawn_forward_survive_a_rejection():
    model = posterity.stan("""parameters { real a; vector[2] t; } model { a ~ student_t(3, 0, 1); t ~ normal(1, 1); }
        generated quantities { real b = normal_rng(0, t[1]); }""")
    with pytest.warns(PosterityWarning, match="generated quantities are missing"):
        assert np.isfinite(model.fit({}, seed=1)["t"]).all()
