import tracemalloc

import mpmath
import numpy as np
import pytest

import posterity
from tests.compiler.models import compiled, longest_loop

N = 900
HEAD = """
data { int N; vector[N] x; vector[N] y; matrix[N, 6] X; array[N] int g; array[N] int z; vector[N] few; }
parameters { real a; vector[6] b; vector[7] u; real<lower=0> s; vector<lower=0>[7] t; }
"""
SHRINKING = [
    "y ~ normal(a + b[1] * x, s);",
    "y ~ normal(X * b, s);",
    "y ~ normal(u[g] + b[1] * x, t[g]);",
    "for (n in 3:N) y[n] ~ normal(a + b[1] * y[n - 1] + b[2] * y[n - 2], s);",
    "z ~ bernoulli_logit(u[g] + a * few);",
    "y ~ normal(a * exp(b[1] * few), s);",
    "for (n in 1:N) if (z[n]) y[n] ~ normal(a * x[n], s); else x[n] ~ normal(u[g[n]], 1);",
    "for (n in 1:N) target += -dot_self(cumulative_sum(X[n]' - b));",
    "for (i in 1:100) for (j in 1:9) z[9 * (i - 1) + j] ~ bernoulli_logit(a * few[j + i]);",
]
ONLY_LOOK_QUADRATIC = [
    "y ~ student_t(4, a + b[1] * x, s);",
    "y ~ normal(a + b[1] * x, s * exp(x));",
    "y ~ normal(a + square(b[1] + x), s);",
    "target += -sum(abs(y - a));",
    "for (n in 1:N) if (y[n] > a) y[n] ~ normal(b[1], s);",
    "for (n in 1:N) target += -square(y[n] - a) * (x[n] - b[1]);",
    'for (n in 1:N) { if (a + x[n] > 50) reject("too large"); y[n] ~ normal(a + x[n], s); }',
    "target += -square(sum(y - a * x));",
]


def data(seed=1):
    generator = np.random.default_rng(seed)
    x, y = generator.normal(size=(2, N))
    # The last group is too small to gain anything.
    groups = np.append(generator.integers(1, 7, N - 2), [7, 7])
    others = {"X": generator.normal(size=(N, 6)), "z": generator.integers(0, 2, N), "few": generator.integers(0, 3, N)}
    return {"N": N, "x": x, "y": y, "g": groups, **others}


@pytest.mark.parametrize("statement", SHRINKING + ONLY_LOOK_QUADRATIC)
def test_compression_changes_neither_value_nor_gradient(statement):
    on, off = (compiled(f"{HEAD} model {{ {statement} }}", disabled, **data()) for disabled in ((), ("hoist",)))
    position = np.random.default_rng(2).normal(size=on.dimension)
    (value, gradient), (plain_value, plain_gradient) = (model.log_density_gradient(position) for model in (on, off))
    assert value == pytest.approx(plain_value, rel=1e-11)
    np.testing.assert_allclose(gradient, plain_gradient, atol=1e-11 * np.linalg.norm(plain_gradient))
    if statement in SHRINKING:
        assert longest_loop(on) < N / 10


@pytest.mark.parametrize("law", ["normal", "double_exponential"])
def test_rows_by_group_never_touch_a_group_that_has_none(law):
    generator = np.random.default_rng(5)
    groups, y = generator.permutation(np.repeat([0, *range(1, 9), *range(10, 16)], 8)), generator.normal(size=120)
    text = f"""data {{ array[120] int g; vector[120] y; }} parameters {{ vector[15] u; }} model {{
        vector[15] scale; for (j in 1:15) if (j != 9) scale[j] = exp(u[j]);
        for (n in 1:120) if (g[n] > 0) y[n] ~ {law}(u[g[n]] * scale[g[n]], scale[g[n]]); }}"""
    on, off = (compiled(text, disabled, g=groups, y=y) for disabled in ((), ("compress",)))
    position = generator.normal(size=15)
    assert longest_loop(on) == 16
    for found, expected in zip(on.log_density_gradient(position), off.log_density_gradient(position), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-11, equal_nan=False)


def test_a_table_that_cannot_shrink_is_never_collected():
    generator = np.random.default_rng(6)
    matrix, z = generator.normal(size=(20, 20_000)).T, generator.integers(0, 2, 20_000)
    text = "data { matrix[20000, 20] X; array[20000] int z; } parameters { vector[20] b; }"
    model = compiled(text + "model { z ~ bernoulli_logit(X * b); }", X=matrix, z=z)
    tracemalloc.start()
    model.gradient_entry()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < matrix.nbytes / 2


def test_data_far_from_zero_keep_their_digits():
    y = 1e9 + np.random.default_rng(3).normal(size=500)
    model = compiled("data { vector[500] y; } parameters { real m; } model { y ~ normal(m, 1); }", y=y)
    exact = mpmath.fsum(mpmath.log(mpmath.npdf(value - 1e9, 0.25)) for value in y)
    assert longest_loop(model) < 10
    # A double near 1e9 is itself good to 1e-7.
    assert model.log_density_gradient(np.array([1e9 + 0.25]))[0] == pytest.approx(float(exact), rel=1e-7)


def test_new_values_reuse_the_code_and_give_their_own_answer():
    text = f"{HEAD} model {{ {SHRINKING[2]} }}"
    first = compiled(text, **data(1))
    position = np.random.default_rng(4).normal(size=first.dimension)
    first.log_density_gradient(position)
    second = first.with_data(data(2))
    assert second.log_density_gradient(position)[0] == compiled(text, **data(2)).log_density_gradient(position)[0]
    assert second.gradient_entry().address == first.gradient_entry().address


@pytest.mark.parametrize("step", ["hoist", "compress"])
def test_users_can_switch_compression_off(step):
    problem, _ = posterity.stan(f"{HEAD} model {{ {SHRINKING[0]} }}").prepare(data())
    assert longest_loop(problem.compile(no_pass=[step])) == N > longest_loop(problem.compile())
