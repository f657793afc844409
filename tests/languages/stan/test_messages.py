"""Each fault in a Stan program is refused with its place, its cause and, where one is known, its fix."""

import pytest

from posterity.errors import ModelError, Source
from posterity.languages import stan

HEAD = """data { int N; vector[N] x; array[N] real y; array[N] int k; matrix[N, N] A; }
parameters { real mu; real<lower=0> sigma; }
"""


def refusal(text):
    with pytest.raises(ModelError) as caught:
        stan.read(Source("m.stan", text))
    return caught.value


def test_a_message_shows_the_line_the_cause_and_the_fix():
    assert str(refusal(HEAD + "model {\n  y ~ normal(mu, sigam);\n}")) == (
        "m.stan:4:18: error: 'sigam' is not declared\n"
        "  4 |   y ~ normal(mu, sigam);\n"
        "    |                  ^^^^^\n"
        "  cause: nothing above declares it\n"
        "  fix:   did you mean 'sigma'?"
    )


# A statement of the model block, the text that the carets mark, and words of the message.
IN_MODEL = [
    ("y ~ normal(mu, sigma)\n mu ~ normal(0, 1);", ")", "a ';' is missing"),
    ("y ~ normal(mu, sigma;", ";", "expected ')', ',' or an operator"),
    ("y ~ normal(mu ** 2, 1);", "*", "write ^ for a power"),
    ("y ~ normal(mean = 0, 1);", "=", "arguments have no names"),
    ("y ~ normal(0, \u22121);", "\u2212", "U+2212 (minus sign)"),
    ("y ~ nromal(mu, 1);", "nromal", "did you mean 'normal'?"),
    ("y ~ dnorm(mu, 1);", "dnorm", "where BUGS takes a precision"),
    ("y ~ normal(mu);", "normal", "normal takes 2 arguments"),
    ("y ~ poisson(mu);", "y", "the left side is array[] real, and must be int or array[] int"),
    ("y ~ normal(A, 1);", "A", "flatten it with to_vector()"),
    ("y ~ normal_lpdf(mu, 1);", "normal_lpdf", "write ~ normal(...), or target += normal_lpdf(...)"),
    ("k ~ poisson(1) T[0.5, ];", "0.5", "a truncation of poisson must be int"),
    ("x ~ dirichlet(x) T[0, 1];", "x ~ dirichlet(x) T[0, 1]", "cannot be truncated"),
    ("y ~ normal(mu * y, 1);", "mu * y", "arrays have no arithmetic"),
    ("y ~ normal(x * x, 1);", "x * x", "write .* to multiply element by element"),
    ("y ~ normal(x + x', 1);", "x + x'", "+ cannot take vector and row_vector"),
    ("y ~ normal(beta * x, 1);", "beta", "'beta' is not declared"),
    ("y ~ normal(sqr(mu), 1);", "sqr", "did you mean 'sqrt'?"),
    ("y ~ normal(x(1), 1);", "x", "index with [ ]"),
    ("y ~ normal(x[1, 2], 1);", "x[1, 2]", "which has 1 dimension, and is given 2"),
    ("y ~ normal(x[mu], 1);", "mu", "an index must be an int"),
    ("target += normal_lpdf(y, mu, 1);", "normal_lpdf(y, mu, 1)", "needs a '|'"),
    ("target += exp(mu | 1);", "exp(mu | 1)", "takes no '|'"),
    ("target += normal(y | mu, 1);", "normal", "it is a distribution"),
    ("target += poisson_lpdf(k | mu);", "poisson_lpdf(k | mu)", "poisson has poisson_lpmf"),
    ("target += max(mu, 0);", "mu", "write fmax()"),
    ("target += to_int(mu);", "mu", "to_int takes only data"),
    ("target += 1i;", "1i", "only reals add"),
    ("target -= 1;", "-=", "it can only be added to"),
    ("target = 1;", "=", "expected '(' or '+='"),
    ("jacobian += 1;", "jacobian += 1", "use it only in transformed parameters"),
    ("normal_lpdf(y | mu, 1);", "normal_lpdf(y | mu, 1)", "write target += normal_lpdf(...)"),
    ("mu == 1;", "mu == 1", "write = to assign"),
    ("mu = 1;", "mu", "give it a distribution with ~"),
    ("x[1] = 1;", "x", "it belongs to the data block"),
    ("for (i in 1:N) i = 2;", "i", "a loop's counter"),
    ("real a; (a, a) = (1, 2);", "(a, a)", "assigned twice"),
    ("vector[N] v; (v[N], v[1]) = (1, 2);", "(v[N], v[1])", "where the parts overlap"),
    ("vector[N] v; v[1:2][1] = 1;", "v[1:2][1]", "one pair of brackets"),
    ("real z = normal_rng(0, 1);", "normal_rng", "not allowed in the model block"),
    ("real<lower=0> z;", "real", "a local variable cannot be constrained"),
    ("vectr[N] z;", "vectr", "did you mean 'vector'?"),
    ("reel<lower=0> z;", "reel", "did you mean 'real'?"),
    ("double z;", "double", "Stan calls it 'real'"),
    ("vector z;", "vector", "vector takes one size"),
    ("real my.name;", ".", "use an underscore"),
    ("real data;", "data", "Stan reserves it"),
    ("real mu;", "mu", "line 2 declares it"),
    ("int i = N / 2.0;", "N / 2.0", "Stan never rounds"),
    ("int i = 3000000000;", "3000000000", "add .0"),
    ("vector[N] z = y;", "y", "convert it with to_vector()"),
    ("vector[N] z = 0;", "0", "repeat it with rep_vector()"),
    ("print({1, x});", "x", "the elements must be of one type"),
    ("print((1, 2).3);", "(1, 2).3", "with fields 1 to 2"),
    ("print(N ? 1 : x);", "N ? 1 : x", "values of one type"),
    ("for (i in N) { }", "N", "write 1:N to count"),
    ("for (i in 1:N) { real z; } print(z);", "z", "lasts only to the end of its braces"),
    ("if (x) { }", "x", "a condition must be a single int"),
    ("break;", "break", "outside any loop"),
    ("return;", "return", "outside any function"),
    ("/* open", "/*", "this comment never ends"),
    ("print(ode_rk45(f, x));", "ode_rk45(f, x)", "the initial state, the initial time, the times"),
    ("print(dae(f, x));", "dae", "'dae' is not supported"),
    ("print(ode_adjoint_tol_ctl(f, x));", "ode_adjoint_tol_ctl", "the adjoint ODE solver is not implemented"),
    ("k ~ laplace_marginal_poisson_log(k, f);", "laplace_marginal_poisson_log", "embedded Laplace"),
]

WHOLE = [
    ("model { print(1);", ";", "add the missing '}'"),
    ("model { } }", "}", "a '}' too many"),
    ("modle { }", "modle", "did you mean 'model'?"),
    ("model {\ngenerated quantities { }", "generated", "close the block before it"),
    ("model { } data { }", "data", "move it before the model block"),
    ("data { real a = 1; }", "real a = 1", "move this to transformed data"),
    ("data { real<lowr=0> a; }", "lowr", "did you mean 'lower'?"),
    ("data { real<lower=0, offset=1> a; }", "real", "do not go together"),
    ("data { int<lower=0.5> a; }", "0.5", "lower must be int"),
    ("data { array[2] real a[3]; }", "[3]", "sizes in two places"),
    ("parameters { int n; }", "int", "Stan's parameters are continuous"),
    ("generated quantities { int n = 2; vector[n] v; }", "n", "compute the size in transformed data"),
    ("generated quantities { 1 ~ normal(0, 1); }", "1 ~ normal(0, 1)", "use it only in model"),
    ("generated quantities { vector[2] v = normal_rng(0, 1); }", "normal_rng(0, 1)", "draw each element in a loop"),
    ("functions { real f(real a) { if (a > 0) return 1; } }", "f", "some path through it has no return"),
    ("functions { real f(real a); }", "f", "declared but not defined"),
    ("functions { real f(vector[3] a) { return 1; } }", "vector[3]", "have no sizes"),
    ("functions { void f(real a) { a = 1; } }", "a", "an argument of the function"),
    ("functions { real f_lpdf(int n) { return 1; } }", "f_lpdf", "name it f_lpmf"),
    ("functions { real f() { return N; } } data { int N; }", "N", "sees only its arguments"),
    ("functions { void f() { } void f() { } }", "f", "defined twice"),
    ("functions { void f(int a, real b) { } void f(real a, int b) { } } model { f(1, 1); }", "f(1, 1)", "ambiguous"),
    ("functions { void f(data real a) { } } parameters { real p; } model { f(p); }", "p", "must be data"),
    ("functions { real f_lpdf(real a) { return 1; } } model { 1 ~ f() T[0, ]; }", "1 ~ f() T[0, ]", "no f_lccdf(real)"),
    (
        "functions { real f(real t, vector y) { return t; } } model { print(ode_bdf(f, [1]', 0, {1})); }",
        "f",
        "it needs vector f(real, vector), and the program defines real f(real, vector)",
    ),
]


@pytest.mark.parametrize(
    ("text", "marked", "words"), [(f"{HEAD}model {{ {text} }}", *rest) for text, *rest in IN_MODEL] + WHOLE
)
def test_a_fault_is_placed_and_explained(text, marked, words):
    error = refusal(text)
    assert error.span.text == marked
    assert words in str(error)
    assert error.cause


@pytest.mark.parametrize(("expression", "words"), [("1 / 2", "1 / 2 is 0"), ("A ^ 2", "matrix_power()")])
def test_legal_arithmetic_that_is_seldom_meant_gives_a_warning(expression, words):
    (warning,) = stan.read(Source("m.stan", f"{HEAD}model {{ print({expression}); }}")).translate({}).warnings
    assert warning.message.startswith("m.stan:3:15: ") and words in warning.message


@pytest.mark.parametrize("statement", ["k ~ poisson(sigma);", "target += poisson_lpmf(k | sigma);"])
def test_a_replaced_function_that_is_called_after_all_gives_a_warning(statement):
    own = "functions { real poisson_lpmf(int n, real rate) { return -rate; } }"
    text = f"{own} {HEAD}model {{ k[1] ~ poisson(sigma); {statement} }}"
    (warning,) = stan.read(Source("m.stan", text)).translate({}).warnings
    assert "this calls Stan's poisson_lpmf" in warning.message


def test_exact_division_gives_none():
    assert not stan.read(Source("m.stan", f"{HEAD}model {{ print(4 / 2, 1.0 / 2, N / 2); }}")).translate({}).warnings


def warnings_of(model):
    return stan.read(Source("m.stan", f"{HEAD}model {{ {model} }}")).translate({}).warnings


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("for (n in 1:N) y ~ normal(mu * x[n], sigma);", "all of y is counted on every turn"),
        ("for (n in 1:N) { mu ~ normal(0, 1); y[n] ~ normal(mu, 1); }", ": mu is counted on every turn"),
        ("log(sigma) ~ normal(0, 1);", "log(sigma) does not get this distribution"),
        ("1 / sigma^2 ~ gamma(1, 1);", "it is not linear in sigma"),
        ("real tau = inv_square(sigma); tau ~ gamma(1, 1);", "tau does not get this distribution"),
        ("y ~ normal(sum(k) / N, 1);", "drops its remainder"),
        ("real share = 1 - k[1] / N;", "drops its remainder"),
        ("target += -N / 2 * log(sigma);", "drops its remainder"),
        ("if (0 < mu < 1) target += 1;", "Write a < x && x < b"),
        ("for (n in N:1) target += x[n];", "never counts down"),
        ("if (N > 1); mu ~ normal(0, 1);", "this ';' is the whole body"),
    ],
)
def test_a_statement_that_is_seldom_meant_gives_a_warning(model, words):
    (warning,) = warnings_of(model)
    assert words in warning.message


@pytest.mark.parametrize(
    "model",
    [
        "for (n in 1:N) { real e = y[n] - mu; e ~ normal(0, sigma); }",
        "real e; for (n in 1:N) { e = y[n] - mu; e ~ normal(0, sigma); }",
        "for (each in y) each ~ normal(mu, sigma);",
        "for (n in 1:N) n ~ poisson(sigma);",
        "for (n in 1:N) if (n == 1) y ~ normal(mu, sigma);",
        "log(sigma) ~ normal(0, 1); target += -log(sigma);",
        "log(x) ~ normal(mu, sigma);",
        "real tau = exp(mu); tau ~ gamma(1, 1); mu ~ normal(0, 1);",
        "real half = N %/% 2; head(x, N / 2) ~ normal(x[(N + 1) / 2], 1.0 * N / 2); k ~ binomial(N / 2, 0.5);",
        "for (n in 1:1) { ; }",
    ],
)
def test_a_sound_statement_gives_none(model):
    assert not warnings_of(model)


@pytest.mark.parametrize(
    ("model", "fix"),
    [
        ("vector[N] each = normal_lpdf(y | mu, sigma);", "call it in a loop"),
        ("real m = mu * x;", "declare it as vector"),
        ("if (mu > 0 and N > 1) print(1);", "write &&"),
        ("y ~ normal(mu x, 1);", "a product needs its *"),
        ("for n in 1:N { }", "put brackets round it"),
        ("real s<lower=0>;", "straight after the type"),
        ("sigma ~ exp(1);", "exponential"),
        ("k ~ bernoulli(ilogit(mu));", "inv_logit"),
        ("target += inprod(x, x);", "dot_product"),
        ("y ~ student_t(mu, sigma);", "degrees of freedom, location and scale"),
        ("y ~ normal(mu, sigma) T(0, );", "T[0, ]"),
        ("y ~ mu + normal(0, sigma);", "one distribution with its arguments"),
        ("y ~ normal(mu | sigma);", "write a comma"),
        ("y = normal(mu, sigma);", "with ~"),
        ("real p; logit(p) <- mu;", "the link's inverse"),
        ("for (int n in 1:N) { }", "for (i in 1:N)"),
        ("if (N > 1) { }; else { }", "take out the ';'"),
        ("if (N > 1) { } elif (N > 0) print(1);", "else if"),
        ("real z = 2(mu + 1);", "a product needs its *"),
        ("array[N] z;", "array[N] real x"),
        ("int i, real z;", "end the declaration before it"),
    ],
)
def test_a_habit_from_another_language_gets_its_fix(model, fix):
    assert fix in refusal(f"{HEAD}model {{ {model} }}").fix
