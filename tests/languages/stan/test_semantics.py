"""Stan's constructs mean what they mean in Stan: compiled here and run in stanli, they agree in value and gradient."""

import numpy as np
import pytest
from scipy import stats

import posterity
from posterity.errors import ModelError
from posterity.languages.stan.types import INT, MATRIX, REAL, ROW_VECTOR, VECTOR
from tests.languages.stan.oracle import Snippet, disagreements, ours, theirs

M = "matrix[3, 4] M = to_matrix(q[1:12], 3, 4);"
V = "vector[5] v = q[1:5];"
A = "array[2] matrix[2, 3] A = {to_matrix(q[1:6], 2, 3), to_matrix(q[7:12], 2, 3)};"
PAIR = "tuple(real, vector[2]) t = (q[1], q[2:3]);"
PAIRS = "array[2] tuple(int, vector[2]) ts = {(1, q[1:2]), (2, q[3:4])};"

FUNCTIONS = """
real pick(int x) { return 1; }
real pick(real x) { return 2 * x; }
real pick(vector x) { return 3 * x[1]; }
real half(real x) { return x / 2; }
real power(real x, int n) { if (n == 0) return 1; return x * power(x, n - 1); }
real first_above(vector v, real limit) { for (x in v) if (x > limit) return x; return -1; }
real even(int n) { return n == 0 ? 1 : odd(n - 1); }
real odd(int n) { return n == 0 ? 0 : even(n - 1); }
vector decay(real t, vector y, real rate, vector push) { return -rate * y + push * t; }
array[] real old_decay(real t, array[] real y, array[] real theta, array[] real r, array[] int i) {
  return {-theta[1] * y[1] * r[1], y[1] - i[1] * y[2]};
}
vector root(vector y, real a) { return [y[1]^3 - a, y[2] - y[1]]'; }
vector old_root(vector y, vector theta, array[] real r, array[] int i) { return [y[1]^3 - theta[1] * r[1]]'; }
real bell(real x, real xc, array[] real theta, array[] real r, array[] int i) { return exp(-theta[1] * x * r[1]); }
real part(array[] real x, int start, int end, vector u) { return dot_product(to_vector(x), u[start:end]); }
vector job(vector common, vector own, array[] real r, array[] int i) { return common[1:i[1]] * own[1] + r[1]; }
"""
TUPLE_FUNCTIONS = """
tuple(real, vector) split(vector v) { return (v[1], v[2:]); }
real merge(tuple(real, vector) t) { return t.1 * sum(t.2); }
real curve(real x, real xc, real a) { return x^a; }
"""

GROUPS = {
    "operators": [
        Snippet("-q[1]^2 + 2^-q[2] + 2^q[1]^2"),
        Snippet("q[1] - q[2] - q[3] / q[4] / q[5] * q[6]"),
        Snippet("q[1] * (7 / 2 + -7 / 2 + 7 % -4 + -7 %/% 2 + 2 * 7 %/% 2)"),
        Snippet("(q[1] < q[2]) + 2 * (q[1] >= q[2]) + 4 * !(1 == 2) + 8 * (3 && 5) + 16 * (0 || 7 && 2)", INT),
        Snippet("(0 && v[k] > 0) + (1 || v[k] > 0)", INT, f"{V} int k = 9;", "1"),
        Snippet("q[1] > 2 ? 1 : q[2] < 2 ? q[3] : 4"),
        Snippet("(1 ? 1 : q[1]) / 2"),
        Snippet("1 ./ q[1:3] + q[4:6] .* q[7:9] ./ q[1:3] - 2 .^ q[1:3] + q[1:3] .^ 2", VECTOR),
        Snippet("q[1:3] * q[4:5]'", MATRIX),
        Snippet("q[1:3]' * M * M' * q[4:6]", REAL, M),
        Snippet("M[:, 1:3] \\ q[4:6] + (q[4:6]' / M[:, 2:4])'", VECTOR, M),
        Snippet(" - ".join(f"q[{n}] + {n} / 7" for n in range(1, 41))),
        Snippet("[[1, q[1]], [q[2], 2], q[3:4]']", MATRIX),
        Snippet("{1, q[1]}[1] / 2 + 1_000 + 1e-2 + .5 + 2."),
    ],
    "indexing": [
        Snippet("M[2]", ROW_VECTOR, M),
        Snippet("M[, 2]", VECTOR, M),
        Snippet("M[{3, 1}, {4, 4, 2}]", MATRIX, M),
        Snippet("M[2:, :3][2, {3, 1}]", ROW_VECTOR, M),
        Snippet("M[{3, 1}][1][2]", REAL, M),
        Snippet("A[:, 2]", ROW_VECTOR.array(), A),
        Snippet("A[{2, 1}, :, 3]", VECTOR.array(), A),
        Snippet("A[2][1, 2:3]", ROW_VECTOR, A),
        Snippet("A[:, 1, 2]", REAL.array(), A),
        Snippet("append_array(none, {q[1:2]})[1]", VECTOR, "array[0] vector[0] none;", "q[1:2]"),
        Snippet("sum(v[4:3]) + size(v[3:1]) + sum(v[:])", REAL, V),
    ],
    "assignment": [
        Snippet("v", VECTOR, f"{V} v[2:5] = v[1:4];"),
        Snippet("v", VECTOR, f"{V} v[{{2, 1, 5}}] = v[1:3];"),
        Snippet("v", VECTOR, f"{V} v = reverse(v); v *= v[1]; v[2] /= 2; v .*= v; v[1:2] -= 1; v ./= q[6:10];"),
        Snippet("M", MATRIX, f"{M} M[1] = M[2]; M[:, 1] = M[:, 4] * 2; M[2][3] = 0; M[{{3, 2}}, 2:3] = M[1:2, 1:2];"),
        Snippet("S", MATRIX, "matrix[2, 2] S = to_matrix(q[1:4], 2, 2); S = S'; S *= S;"),
        Snippet("x[1] / 2 + y", REAL, "array[2] real x = {1, 2}; real y = 3, z = y / 2; y = z;"),
        Snippet("u", VECTOR, f"{V} vector[5] u = v; v[1] = 0;"),
    ],
    "control": [
        Snippet("s", REAL, f"{M} real s = 0; for (x in M) s = s / 2 + x;"),
        Snippet("s", REAL, f"{M} real s = 0; int n = 0; for (x in M) {{ n += 1; if (n > 10) break; s = s / 2 + x; }}"),
        Snippet("s", REAL, f"{A} real s = 0; for (a in A) for (x in a[1] * 2) s = s / 2 + x;"),
        Snippet("s", REAL, "real s = 0; for (i in 1:9) { if (i % 2) continue; else if (i > 6) break; s += q[i]; }"),
        Snippet("s", REAL, "real s = 0; int n = 3; for (i in 1:n) { if (i == 1) { n = 5; continue; } s += q[i]; }"),
        Snippet("s", REAL, "real s = 0; int n = 6; for (i in 1:n) { n -= 1; s += q[i]; }"),
        Snippet("s", REAL, "real s = q[1]; while (s < 20) s *= 1 + q[2];"),
        Snippet("s", REAL, "real s = q[1]; for (i in 3:2) s = 0; if (1) if (0) s = 1; else s *= 2;"),
        Snippet("s", REAL, 'real s = 0; for (i in 1:3) profile("p") { vector[i] u = q[1:i]; s += dot_self(u); }'),
    ],
    "functions": [
        Snippet("pick(1) + pick(q[1]) + pick(q) + half(1)"),
        Snippet("power(q[1], 4)"),
        Snippet("first_above(q, 0.7)"),
        Snippet("q[1] * even(4) + q[2] * odd(4)"),
        Snippet("reduce_sum(part, to_array_1d(q[1:4]), 1, q[5:8])"),
        Snippet(
            "map_rect(job, q[1:3], {q[4:4], q[5:5]}, {{1.0}, {2.0}}, {{3}, {1}})",
            VECTOR,
            plainly="append_row(q[1:3] * q[4] + 1, q[1] * q[5] + 2)",
        ),
    ],
    "tuples": [
        Snippet("t.1 * t.2", VECTOR, f"{PAIR} t.2[1] = 5; t.1 += 1;", "(q[1] + 1) * [5, q[3]]'"),
        Snippet("a - 2 * b", REAL, "real a = q[1], b = q[2]; (a, b) = (b, a);", "q[2] - 2 * q[1]"),
        Snippet("a - 2 * b", VECTOR, "vector[2] a = q[1:2], b = q[3:4]; (a, b) = (b, a);", "q[3:4] - 2 * q[1:2]"),
        Snippet("a * b", VECTOR, "real a; vector[2] b; (a, b) = split(q[1:3]);", "q[1] * q[2:3]"),
        Snippet("merge(split(q[1:3])) + split(q).2[4] + merge((2, q[1:1]))", plainly="q[1] * (q[2] + q[3] + 2) + q[5]"),
        Snippet("merge(q[1] > 2 ? t : split(q[4:6]))", REAL, PAIR, "q[4] * (q[5] + q[6])"),
        Snippet("ts[1].2 * ts[1].1", VECTOR, f"{PAIRS} ts[1] = ts[size(ts)]; ts[1].2[2] = 1;", "[2 * q[3], 2]'"),
        Snippet("s", REAL, f"{PAIRS} real s = 0; for (t in ts[{{2, 1}}]) s = s / 2 + t.2[t.1];", "q[4] / 2 + q[1]"),
        Snippet("n.1.2 / 2 + n.2", REAL, "tuple(tuple(int, real), real) n = ((1, 3), q[1]);", "1.5 + q[1]"),
    ],
    "complex": [
        Snippet("get_imag((q[1] + 2i) * (q[2] - 1i) / 2)", plainly="q[2] - q[1] / 2"),
        Snippet("abs(z)", REAL, "complex z = q[1]; z += q[2] * 1i;", "hypot(q[1], q[2])"),
        Snippet("get_real(u' * u)", REAL, "complex_vector[2] u = q[1:2]; u[2] *= 1i;", "q[1]^2 - q[2]^2"),
        Snippet("norm(conj({1, q[1] * 1i}[2])) + (1i == 1i)", plainly="q[1]^2 + 1"),
    ],
    "old": [
        Snippet("s", REAL, "real s; s <- if_else(q[1] > 2, 1, fabs(-q[2])); if (s && !0.0) s <- s + 1;", "q[2] + 1"),
        Snippet("gamma_ccdf_log(q[1], 2, q[2])", plainly="gamma_lccdf(q[1] | 2, q[2])"),
    ],
}

CONTROLS = "1e-11, 1e-11, 100000"
SOLVERS = [
    *(
        Snippet(f"ode_{kind}_tol(decay, q[1:2], 0, {{0.5, 1}}, {CONTROLS}, q[3], 2 * q[4:5])", VECTOR.array())
        for kind in ("rk45", "bdf")
    ),
    Snippet("ode_ckrk(decay, q[1:2], 0, {0.5, 1}, q[3], q[4:5])", VECTOR.array()),
    Snippet("integrate_ode_bdf(old_decay, {q[1], 1}, 0, {1, 2}, {q[2]}, {2.0}, {3})", REAL.array(2)),
    Snippet(f"integrate_ode_rk45(old_decay, {{q[1], 1}}, 0, {{1}}, {{q[2]}}, {{2}}, {{3}}, {CONTROLS})", REAL.array(2)),
    Snippet("solve_newton(root, [1, 1]', q[1])", VECTOR, plainly="rep_vector(cbrt(q[1]), 2)"),
    Snippet("algebra_solver(old_root, [1]', q[1:1], {2.0}, {0})", VECTOR, plainly="[cbrt(2 * q[1])]'"),
    Snippet("integrate_1d(bell, q[1], positive_infinity(), {q[2]}, {1.0}, {0})", plainly="exp(-q[1] * q[2]) / q[2]"),
    Snippet("integrate_1d_gauss_kronrod(curve, 1, 2, q[1])", plainly="(2^(q[1] + 1) - 1) / (q[1] + 1)"),
]


@pytest.mark.parametrize("group", GROUPS)
def test_constructs(group):
    assert disagreements(GROUPS[group], FUNCTIONS, TUPLE_FUNCTIONS) == []


def test_solvers():
    assert disagreements(SOLVERS, FUNCTIONS, TUPLE_FUNCTIONS, tolerance=1e-5) == []


OWN = """functions {
  real decay_lpdf(real y, real rate) { return log(rate) - rate * y; }
  real decay_lpdf(vector y, real rate) { return exponential_lpdf(y | rate); }
  real decay_lcdf(real y, real rate) { return log1m_exp(-rate * y); }
  real decay_lccdf(real y, real rate) { return -rate * y; }
  real count_lpmf(int y, real rate) { return poisson_lupmf(y | rate); }
  real count_lcdf(int y, real rate) { return poisson_lcdf(y | rate); }
  real count_lccdf(int y, real rate) { return poisson_lccdf(y | rate); }
  real shrunk_lp(real x) { x ~ normal(0, 2); target += -x^4; return 2 * x; }
  void quiet_lp(real x) { if (x > 100) return; target += x; }
}"""
PROGRAMS = {
    "truncation": """transformed data { vector[2] y = [0.1, 0.7]'; array[2] int k = {1, 2}; }
        parameters { real a; real<lower=0> s; } model {
        0.5 ~ logistic(a, s) T[0, ]; 0.5 ~ logistic(a, s) T[, s + 1]; y ~ logistic([a, 0], s) T[-s, 1];
        3 ~ poisson(s) T[2, ]; k ~ poisson(s) T[1, 4]; }""",
    "own distributions": OWN
    + """parameters { real<lower=0> s; } model {
        1 ~ decay(s); 1 ~ decay(s) T[0.5, ]; 1 ~ decay(s) T[0.5, 2]; 1 ~ decay(s) T[, 2];
        [1, 1.5]' ~ decay(s) T[0.5, 2]; [1, 1.5]' ~ decay(s) T[0.5, ];
        2 ~ count(s) T[1, ]; 2 ~ count(s) T[2, 5]; target += decay_lupdf(2 | s); }""",
    "effects": OWN
    + """parameters { real a; real b; } transformed parameters { real c = shrunk_lp(a); real d = exp(b); }
        model { quiet_lp(c * d); target += [a, b] * shrunk_lp(d) + size(shrunk_lp(b)); }""",
    "target": "parameters { real a; } model { target += -a^2; target += target() * a; }",
    "bounds": """transformed data { vector[2] low = [0, negative_infinity()]'; }
        parameters { real<upper=1> a; real<lower=a, upper=3> b; vector<lower=low>[2] c;
        array[2] real<offset=a, multiplier=exp(b)> d; real<multiplier=2> e; }
        model { target += -square(a + 2 * b + c[1] - c[2] + d[1] * d[2] + e); }""",
    "vectors": """parameters { simplex[3] a; array[2] ordered[2] b; positive_ordered[2] c; unit_vector[3] d;
        sum_to_zero_vector[3] e; }
        model { target += (a[1] + 2 * a[3]) * b[1, 2] - b[2, 1] * c[2] + d[2] * e[1] + e[3]; }""",
    "matrices": """parameters { cov_matrix[2] a; corr_matrix[3] b; cholesky_factor_corr[3] c;
        cholesky_factor_cov[3, 2] d; cholesky_factor_cov[2] e; }
        model { target += a[2, 1] * b[3, 2] - a[2, 2] * c[3, 2] + d[3, 1] * d[2, 2] - e[2, 1] + b[1, 3]; }""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name):
    """Stan drops constants under `~`, so densities are compared by their differences."""
    model, peer = ours(PROGRAMS[name]), theirs(PROGRAMS[name])
    points = np.random.default_rng(2).uniform(-1, 1, (2, model.dimension))
    results = [np.append(*model.log_density_gradient(point)) for point in points]
    expected = [np.append(*peer.log_prob_grad(point)) for point in points]
    np.testing.assert_allclose(results[0][1:], expected[0][1:], rtol=1e-8, atol=1e-10)
    np.testing.assert_allclose(results[0] - results[1], expected[0] - expected[1], rtol=1e-8, atol=1e-10)


def test_jacobian_terms_count_only_when_jacobians_do():
    text = """functions { real positive_jacobian(real x) { jacobian += x; return exp(x); } } parameters { real a; }
    transformed parameters { real b = positive_jacobian(a); jacobian += a^2; } model { target += b; }"""
    assert ours(text).log_density_gradient([2.0])[0] == pytest.approx(np.exp(2) + 6)
    assert ours(text, jacobian=False).log_density_gradient([2.0])[0] == pytest.approx(np.exp(2))


def test_a_transforms_jacobian_counts_under_a_sampler_that_reads_the_graph():
    text = """parameters { real u; } transformed parameters { real rate = lower_bound_jacobian(u, 0); }
    model { rate ~ gamma(3, 2); 3 ~ poisson(rate); }"""
    fit = posterity.stan(text).fit({}, seed=1, sampler="gibbs")
    assert fit["rate"].mean() == pytest.approx(2, abs=0.1)  # Without it, 5 / 3. The standard error is 0.02.


@pytest.mark.parametrize("statement", ["3 ~ poisson(shrunk_lp(a));", "target += 1.0 * poisson_lpmf(3 | shrunk_lp(a));"])
def test_a_prior_given_within_the_likelihoods_argument_counts_in_the_evidence(statement):
    text = "functions { real shrunk_lp(real x) { x ~ gamma(2, 5); return x; } } parameters { real<lower=0> a; }"
    evidence = posterity.stan(f"{text} model {{ {statement} }}").evidence({}, seed=1)
    assert evidence.log_evidence == pytest.approx(stats.nbinom.logpmf(3, 2, 5 / 6), abs=1e-3)


def test_an_old_style_density_can_be_sampled_from():
    text = "functions { real bell_log(real y, real m) { return normal_log(y, m, 2); } }"
    value, _ = ours(text + "parameters { real a; } model { a ~ bell(1); }").log_density_gradient([0.3])
    assert value == pytest.approx(stats.norm.logpdf(0.3, 1, 2))


def test_a_random_value_is_drawn_once_however_often_its_parts_are_used():
    text = """functions { tuple(real, real) twins_rng() { real x = std_normal_rng(); return (x, -x); } }
    transformed data { array[2] tuple(int, int) pairs = {(1, -1), (2, -2)}; }
    generated quantities {
      tuple(real, real) a = bernoulli_rng(0.5) ? twins_rng() : (0, 0);
      tuple(int, int) b = pairs[discrete_range_rng(1, 2)];
    }"""
    draws = ours(text).write(np.empty((50, 0)), np.random.default_rng(1))
    np.testing.assert_array_equal(draws[:, ::2], -draws[:, 1::2])
    assert 0 < np.count_nonzero(draws[:, 0]) < 50 and set(draws[:, 2]) == {1, 2}


def test_reject_gives_zero_density_and_fatal_error_ends_the_run():
    model = ours('parameters { real a; } model { if (a > 1) fatal_error("a is ", a); if (a < 0) reject("low"); }')
    assert model.log_density_gradient([-1.0])[0] == -np.inf
    with pytest.raises(ModelError, match="a is 2"):
        model.log_density_gradient([2.0])


def test_print_shows_tuples_and_containers(capfd):
    ours('transformed data { print("t = ", (1, (2.5, {3, 4}))); }')
    assert "t = (1,(2.5,[3,4]))" in "".join(capfd.readouterr()).replace(", ", ",")
