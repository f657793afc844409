"""The shape of the programs that Stan text becomes."""

import pytest

from posterity.errors import ModelError, Source
from posterity.ir import nodes as ir
from posterity.ir.traversal import unknown_names, walk
from posterity.languages import stan

HEAD = "data { int N; vector[N] y; array[N] int k; } parameters { real mu; real<lower=0> sigma; }"


def program(text):
    return stan.read(Source("m.stan", text)).program


def model(statements):
    return program(f"{HEAD} model {{ {statements} }}").model


@pytest.mark.parametrize(
    "statement",
    [
        "target += normal_lpdf(y | mu, sigma);",
        "target += normal_lupdf(y | mu, sigma);",
        "increment_log_prob(normal_log(y, mu, sigma));",
        "lp__ <- lp__ + normal_log(y, mu, sigma);",
        "to_vector(y) ~ normal(mu, sigma);",
        "y ~ normal(mu, sigma) T[, ];",
    ],
)
def test_a_density_added_to_the_target_is_a_factor(statement):
    assert model(statement) == model("y ~ normal(mu, sigma);")
    assert isinstance(model(statement)[0], ir.Factor)


def test_each_density_of_a_sum_is_a_factor():
    statements = model("target += normal_lpdf(mu | 0, 1) - normal_lpdf(sigma | 0, 1) + (mu + poisson_lpmf(k | 2));")
    assert [type(statement) for statement in statements] == [ir.Factor, ir.Term, ir.Term, ir.Factor]
    assert statements[3].span.text == "poisson_lpmf(k | 2)"


@pytest.mark.parametrize("term", ["y", "target()"])
def test_a_sum_stays_whole_where_splitting_would_change_it(term):
    assert [type(statement) for statement in model(f"target += normal_lpdf(mu | 0, 1) + {term};")] == [ir.Term]


def test_a_programs_own_density_is_a_factor_also_under_reduce_sum():
    text = """functions { real part_lpmf(array[] int k, int i, int j, real m) { return poisson_lupmf(k | m); } }"""
    (factor,) = program(f"{text} {HEAD} model {{ target += reduce_sum(part_lupmf, k, 1, sigma); }}").model
    assert factor.value.name == "k"
    assert factor.law.family == ir.UserFamily("part", True, "part_lpmf")


OLD_AND_NEW = [
    ("data { real y[3]; vector<lower=0>[2] v[4, 5]; }", "data { array[3] real y; array[4, 5] vector<lower=0>[2] v; }"),
    ("model { real a; a <- -1; a<-2; # note\n }", "model { real a; a = -1; a = 2; }"),
    ("model { real a; if (a<-1) a = a<-2; }", "model { real a; if (a < -1) a = a < -2; }"),
    ("model { print(get_lp()); }", "model { print(target()); }"),
    (
        "model { print(normal_cdf_log(1, 2, 3), normal_ccdf_log(1, 2, 3), normal_cdf(1, 2, 3)); }",
        "model { print(normal_lcdf(1 | 2, 3), normal_lccdf(1 | 2, 3), normal_cdf(1 | 2, 3)); }",
    ),
    (
        "model { print(poisson_log(1, 2), poisson_log_log(1, 2), neg_binomial_2_log(1, 2, 3)); }",
        "model { print(poisson_lpmf(1 | 2), poisson_log_lpmf(1 | 2), neg_binomial_2_lpmf(1 | 2, 3)); }",
    ),
    (
        "model { print(fabs(.5), multiply_log(1, 2), binomial_coefficient_log(3, 2), cov_exp_quad({1.}, 1, 2)); }",
        "model { print(abs(.5), lmultiply(1, 2), lchoose(3, 2), gp_exp_quad_cov({1.}, 1, 2)); }",
    ),
    (
        "functions { real[] f(real[,] a, vector[] b) { return a[1]; } }",
        "functions { array[] real f(array[,] real a, array[] vector b) { return a[1]; } }",
    ),
    ('model { if (1) print(1) else reject("no") print(2) }', 'model { if (1) print(1); else reject("no"); print(2); }'),
    (
        "functions { real f_lpdf(real y) { return y; } } model { 1 ~ f_lpdf(); }",
        "functions { real f_lpdf(real y) { return y; } } model { 1 ~ f(); }",
    ),
    (
        "functions { real g(real x, real c, real[] p, real[] r, int[] i) { return x; } "
        "real f(real[] r) { return integrate_1d(g, 0, 1, r, r, {0}); } }",
        "functions { real g(real x, real c, real[] p, real[] r, int[] i) { return x; } "
        "real f(data real[] r) { return integrate_1d(g, 0, 1, r, r, {0}); } }",
    ),
    ("model { real a; if (a) print(1); }", "model { real a; if (a != 0) print(1); }"),
]


@pytest.mark.parametrize(("old", "new"), OLD_AND_NEW)
def test_old_syntax_gives_the_same_program(old, new):
    assert program(old) == program(new)


@pytest.mark.parametrize(
    "word", ["lower", "upper", "offset", "multiplier", "array", "tuple", "T", "jacobian", "profile"]
)
def test_a_word_that_was_reserved_later_can_be_a_name(word):
    text = "transformed data { real NAME[2]; NAME[1] <- 1; real<lower=NAME[1], upper=3> a; }"
    assert program(text.replace("NAME", word)).setup[1].place.base.name == word


def test_a_function_that_is_only_named_jacobian_can_be_called_anywhere():
    text = "functions { real log_jacobian(real x) { BODY return x; } } model { target += log_jacobian(1); }"
    assert isinstance(program(text.replace("BODY", "")).model[0].value, ir.Apply)
    for body in ("jacobian += x;", "print(lower_bound_jacobian(x, 0));"):
        with pytest.raises(ModelError, match="not allowed in the model block"):
            program(text.replace("BODY", body))


def test_a_programs_own_function_wins_over_one_that_stan_added_since():
    text = "functions { real norm2(vector v) { return dot_self(v); } } model { print(norm2([1]'), norm2({1.0})); }"
    assert [type(part) for part in program(text).model[0].parts] == [ir.Apply, ir.Call]


def test_a_loop_over_the_size_of_what_it_fills_has_a_fixed_end():
    loop = model("matrix[N, 2] m; for (i in 1:rows(m)) for (j in 1:size(m[i])) m[i, j] = 1;")[1]
    assert isinstance(loop, ir.For) and isinstance(loop.body[0], ir.For)


def test_an_array_of_tuples_is_a_variable_for_each_field():
    translated = program("parameters { array[2] tuple(real<lower=0>, tuple(simplex[3], array[4] real)) t; }")
    assert unknown_names(translated) == ["t.1", "t.2.1", "t.2.2"]
    shapes = [node.variable.shape for node in translated.definitions if isinstance(node, ir.Declare)]
    assert [[size.value for size in shape] for shape in shapes] == [[2], [2, 3], [2, 4]]
    constraints = [node.constraint for node in translated.definitions if isinstance(node, ir.Unknown)]
    assert [constraint and constraint.kind for constraint in constraints] == ["bounds", "simplex", None]


def test_every_node_has_a_place():
    text = f"""functions {{ tuple(real, vector) f(vector v) {{ return (v[1], v); }} }} {HEAD}
    model {{ real a; vector[N] v; (a, v) = N > 1 && mu < 2 ? f(y) : (a, v);
    for (e in v) e ~ normal(dims(v)[1], -1); }}"""
    assert [node for node in walk(program(text)) if node.span is None] == []


def test_needs_names_the_data_and_which_are_sizes():
    text = "data { int N; int J; int n; vector[N] y; tuple(real, int) t; } model { for (j in 1:J) print(n); }"
    needs = stan.read(Source("m.stan", text)).needs()
    assert (needs.required, needs.sizes) == (("N", "J", "n", "y", "t.1", "t.2"), ("N", "J"))
