"""Replacing a prior gives the program that editing the text would, or is refused."""

import pytest

from posterity.errors import ModelError, Source
from posterity.languages import stan

HEAD = "data { real y; } parameters { real a; vector[2] b; matrix[2, 2] M; }"


def read(model, transformed=""):
    return stan.read(Source("m.stan", f"{HEAD} transformed parameters {{ {transformed} }} model {{ {model} }}"))


@pytest.mark.parametrize(
    ("before", "prior", "kept"),
    [
        ("a ~ normal(0, 9); y ~ normal(a, 1);", "a ~ cauchy(0, 1)", "y ~ normal(a, 1);"),
        ("y ~ normal(a, 1);", "a ~ cauchy(0, 1) T[0, ];", "y ~ normal(a, 1);"),
        ("target += normal_lpdf(a | 0, 9) + normal_lpdf(b | a, 1);", "a ~ cauchy(0, 1)", "b ~ normal(a, 1);"),
        ("for (i in 1:2) b[i] ~ normal(0, 9);", "b ~ cauchy(0, 1)", "for (i in 1:2) { }"),
        ("b[1] ~ normal(0, 9); b[2] ~ normal(0, 8);", "b[1] ~ cauchy(0, 1)", "b[2] ~ normal(0, 8);"),
        ("to_vector(M) ~ normal(0, 9);", "to_vector(M) ~ cauchy(0, 1)", ""),
        ("a ~ normal(0, 9); y - a ~ normal(0, 1);", "a ~ cauchy(0, 1)", "y - a ~ normal(0, 1);"),
    ],
)
def test_the_old_prior_goes_and_the_new_one_comes(before, prior, kept):
    original = read(before)
    assert original.with_prior(prior).program == read(f"{kept} {prior};").program
    assert original.program == read(before).program


def test_replacements_add_up():
    twice = read("a ~ normal(0, 9); b ~ normal(0, 9);").with_prior("a ~ normal(0, 1)").with_prior("b ~ normal(0, 2)")
    assert twice.with_prior("a ~ normal(0, 3)").program == read("b ~ normal(0, 2); a ~ normal(0, 3);").program


def test_a_prior_summed_into_a_variable_is_found():
    total = "real lprior = 0; lprior += normal_lpdf(b | 0, 1);"
    replaced = read("target += lprior;", f"{total} lprior += normal_lpdf(a | 0, 9);").with_prior("a ~ cauchy(0, 1)")
    assert replaced.program == read("target += lprior; a ~ cauchy(0, 1);", f"{total} lprior = lprior;").program


@pytest.mark.parametrize(
    ("before", "prior", "words"),
    [
        ("target += -square(a);", "a ~ normal(0, 1)", "cannot be replaced"),
        ("target += normal_lpdf(b | a, 1) - 2 * normal_lccdf(0 | a, 1);", "b ~ normal(0, 1)", "cannot be replaced"),
        ("exp(a) ~ gamma(2, 1);", "a ~ normal(0, 1)", "cannot be replaced"),
        ("target += log_mix(.5, normal_lpdf(a | 0, 1), normal_lpdf(a | 3, 1));", "a ~ normal(0, 1)", "be replaced"),
        ("b ~ normal(0, 9);", "b[1] ~ normal(0, 1)", "cannot be replaced"),
        ("y ~ normal(a, 1);", "y ~ normal(0, 1)", "'y' is not a parameter"),
        ("", "exp(a) ~ normal(0, 1)", "a prior is for a parameter"),
        ("", "aa ~ normal(0, 1)", "'aa' is not a parameter"),
        ("", "a = 1", "this is not a prior"),
        ("", "a ~ normal(0, 1); b ~ normal(0, 1)", "unexpected 'b'"),
    ],
)
def test_a_doubtful_replacement_is_refused(before, prior, words):
    with pytest.raises(ModelError, match=words):
        read(before).with_prior(prior)
