"""Which statements are prior and which are likelihood."""

import numpy as np
import pytest
from scipy import stats

import posterity
from posterity.analysis.split import split_program
from posterity.compiler.model import compile_model

DATA = {"N": 3, "y": [0.5, 1.5, 2.5], "x": [1.0, 2.0, 4.0], "k": [0, 2, 1], "g": [1, 2, 2]}


def stan(statements, functions="", bound=""):
    return posterity.stan(
        f"functions {{ {functions} }} data {{ int N; vector[N] y; vector[N] x; array[N] int k; array[N] int g; }}"
        f"parameters {{ real{bound} mu; real<lower=0, upper=1> w; vector[2] a; }} model {{\n{statements} }}"
    )


def split_of(model, data=DATA, observed=()):
    translation = model.prepare(data)[0].translation
    return split_program(translation.program, observed), translation.data


def roles(statements, observed=(), **more):
    return "".join(part.role[0] for part in split_of(stan(statements, **more), observed=observed)[0].parts)


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("mu ~ normal(0, 1); y ~ normal(mu, 1);", "pl"),
        ("1 ~ bernoulli(w); log(y) ~ normal(mu, 1);", "ll"),
        ("a[g] ~ normal(x, 1); sum(a) ~ normal(0, 0.01 * N);", "pp"),
        ("target += -0.5 * dot_self(a); for (n in 1:N) target += -square(mu);", "pp"),
        ("for (n in 1:N) target += log_mix(w, normal_lpdf(y[n] | mu, 1), normal_lpdf(y[n] | 0, 1));", "l"),
        ("vector[2] lp; for (j in 1:2) lp[j] = normal_lpdf(y | a[j], 1); target += log_sum_exp(lp);", "l"),
        ("target += log_mix(0.5, normal_lpdf(mu | 0, 1), normal_lpdf(mu | 0, 9));", "p"),
        ("real lp = 0; lp += normal_lpdf(w | 0, 1) - normal_lccdf(0 | 0, 1); target += lp;", "p"),
        ("y ~ normal(mu, 1); target += -normal_lccdf(0 | mu, 1); target += normal_lccdf(x[1] | mu, 2);", "lll"),
        ("a ~ normal(mu, 1); target += -normal_lccdf(x[1] | mu, 1);", "pp"),
        ("for (n in 1:N) { if (k[n] == 0) target += log(w); else k[n] ~ poisson(1 + w); }", "ll"),
        ("for (n in 1:N) { y[n] ~ normal(mu, 1); target += -log(Phi(mu)); }", "ll"),
        ("for (n in 1:N) target += log1m(w) + poisson_log_lpmf(k[n] | mu);", "ll"),
        ("for (j in 1:2) { y[j] ~ normal(a[j], 1); target += -square(a[j]); }", "lp"),
        ("for (j in 1:2) { y[j] ~ normal(a[j], 1); (a[j] / w) ~ normal(0, 1); target += -log(w); }", "lpp"),
        ("y ~ normal(mu, 1); target += -N * log(Phi(mu)); target += -log(w) * size(y); target += -mu^2 / N;", "lllu"),
        ("vector[N] err = y - mu; err ~ normal(0, 1);", "u"),
        ("target += -dot_self(y - mu); target += a[g[1]]; for (n in 1:k[2]) target += log(w);", "uuu"),
        ("real s = 0; real t = 0; for (n in 1:N) { t = s; s = y[n]; } (mu - t) ~ normal(0, 1);", "u"),
        ("for (n in 1:N) { if (x[n] > 1) break; target += log(w); }", "u"),
        ("mu ~ normal(0, 1); target += target();", "pu"),
    ],
)
def test_roles(statements, expected):
    assert roles(statements) == expected


def test_observed_settles_what_is_unclear():
    statements = "(y - mu) ~ normal(0, 1); (mu * x[1]) ~ normal(0, 1); target += -dot_self(y - mu);"
    assert roles(statements) == "uuu"
    assert roles(statements, observed=["y"]) == "lpl"


def test_a_normaliser_of_each_row_goes_with_the_rows():
    statements = "for (n in 1:N) { y[n] ~ normal(mu * x[n], 1); target += -log(Phi(mu * x[n])); }"
    assert (roles(statements), roles(statements, observed=["y"])) == ("lu", "ll")


def test_a_multiple_of_the_rows_may_be_the_prior_of_an_unknown_for_each_row():
    model = posterity.stan("""data { int N; vector[N] y; } parameters { vector[N] a; real<lower=0> s; }
      model { y ~ normal(a, 1); target += -dot_self(a / s) / 2; target += -size(y) * log(s); }""")
    assert [part.role for part in split_of(model)[0].parts] == ["likelihood", "prior", "prior"]


def test_an_unclear_statement_is_named_with_the_fix():
    split, _ = split_of(stan("mu ~ normal(0, 1);\n(y - mu) ~ normal(0, 1);"))
    with pytest.raises(posterity.Error, match="unclear whether") as caught:
        split.prior()
    assert caught.value.span.line == 3 and "--observed y" in caught.value.fix


def test_an_accumulator_of_both_stays_unclear():
    statements = "real lp = normal_lpdf(mu | 0, 1); lp += normal_lpdf(y | mu, 1); target += lp;"
    assert roles(statements, observed=["y"]) == "u"


def test_one_function_states_a_prior_at_one_call_and_a_likelihood_at_another():
    function = "void near_lp(real value, real centre) { value ~ normal(centre, 2); }"
    split, data = split_of(stan("near_lp(mu, 0); near_lp(y[2], mu);", functions=function))
    targets = [compile_model(program, data, declared_scale=True) for program in (split.prior(), split.likelihood())]
    found = [target.log_density_gradient(np.array([0.3, 0.5, 0, 0]))[0] for target in targets]
    assert found == pytest.approx([stats.norm.logpdf(0.3, 0, 2), stats.norm.logpdf(1.5, 0.3, 2)])


def test_priors_and_bounds_that_read_observations():
    def count(statements, **more):
        return len(split_of(stan(statements + "y ~ normal(mu, 1);", **more))[0].priors_that_read_observations())

    assert count("mu ~ normal(mean(x), 1);") == 0
    assert count("mu ~ normal(mean(y), 1);") == 1
    assert count("if (mean(y) > 1) mu ~ normal(1, 1);") == 1
    assert count("", bound="<lower=max(y)>") == 1


def test_a_missing_bugs_observation_with_children_is_prior():
    model = posterity.bugs("model { mu ~ dnorm(0, 1); for (i in 1:3) { x[i] ~ dnorm(mu, 1); y[i] ~ dnorm(x[i], 1) } }")
    split, _ = split_of(model, {"x": [1, np.nan, 2], "y": [1, 2, 3]})
    assert split.observations == ("x", "y")
    assert sorted(part.role for part in split.parts) == ["likelihood", "likelihood", "prior", "prior"]
