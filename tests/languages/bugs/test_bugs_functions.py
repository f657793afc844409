"""Every function, folded on data and compiled on unknowns, against JAGS or R's documented value."""

import re
from itertools import product

import numpy as np
import pytest

from posterity.languages.bugs.functions import FUNCTIONS
from tests.languages.bugs.models import forward, jags

DATA = {
    "a": 0.3,
    "b": 2.5,
    "k": 3,
    "v": [3, 1, 3, 2],
    "w": [0.5, 1.5, 2, 4],
    "S": [[2, 0.5], [0.5, 1]],
    "M": [[1, 2, 3], [4, 5, 7]],
    "Q": [[-1, 1], [0.5, -0.5]],
}
OPERATORS = """
a + b * k - 1 / b; -b^2; 2^k^2; b**-1; (-2)^k; (a - a)^0; 1:k-1
2*1:k; -1:k; a < b; a <= a; a > b; k >= 3; k == 3; k != 3
a && 0; 0 || b; v + w; v * 2; M / b; M[2,]; M[,c(3,1)]; v[k:4]; w[v]; M[1,v[2]]; a[1]; w[k-1:2]
0 * log(a - a); log(a - a) * 0; (k - 3) * log(k - 3)
"""
SCALARS = """
abs(-a); exp(a); log(b); sqrt(b); pow(b, a); loggam(b); logfact(b)
round(b); round(-b); trunc(-b); step(a - a); step(-a)
equals(a, 0.1 + 0.2); equals(k, 2); ifelse(a > b, a, b); logit(a); ilogit(b); probit(a); phi(a); cloglog(a); icloglog(a)
sin(a); cos(a); tan(a); sinh(a); cosh(a); tanh(a); arcsin(a); arccos(a); arctan(a); arcsinh(a); arccosh(b); arctanh(a)
asin(a); acos(a); atan(a); asinh(a); acosh(b); atanh(a); log(w); dinterval(b, w); dinterval(2, w); dround(b, 0)
dround(a / 7, 3); dsum(a, b, k)
"""
ARRAYS = """
sum(M); sum(v, w, a); prod(w); min(v, b); max(M); max(a, b); mean(M)
sd(w); inprod(v, w); inprod(S, S); c(a, M, v); c(a)
rep(a, 3); rep(v, 2); rep(w, c(2, 0, 1, 1)); sort(v); rank(v)
order(v); length(M); length(v[2:3]); dim(M); t(M); S %*% M
v %*% w; w[1:2] %*% S; w[1:2] %*% S %*% w[3:4]; M %*% v[1:3]; inverse(S); inverse(b); logdet(S); mexp(Q); sum(v[2:2])
interp.lin(1.7, w, v); interp.lin(a, w, v); interp.lin(9, w, v)
logdensity.mnorm(w[1:2], v[1:2], S); logdensity.cat(2, w)
logdensity.bern(1, a); logdensity.unif(a, 0, b)
dnorm(v, a, b); pgamma(S * S, b, 2); qnorm(a, v, b); pnorm(pnorm(w, a, 1), w, 1)
"""
LAWS = {
    "beta": ("a", "b, 2"), "bin": ("2", "a, 5"), "chisqr": ("b", "k"), "dexp": ("b", "a, 2"), "exp": ("b", "a"),
    "f": ("b", "k, 5"), "gamma": ("b", "k, 2"), "gen.gamma": ("b", "k, 2, a"), "hyper": ("2", "5, 4, 4, b"),
    "lnorm": ("b", "a, 2"), "logis": ("b", "a, 2"), "nchisqr": ("b", "k, 2"), "negbin": ("2", "a, b"),
    "norm": ("b", "a, 2"), "nt": ("b", "a, 2, 5"), "par": ("b", "k, 2"), "pois": ("2", "b"), "t": ("b", "a, 2, 5"),
    "weib": ("b", "2, a"), "betabin": ("2", "b, 2, 5"),
}  # fmt: skip
DISTRIBUTIONS = "; ".join(
    f"d{name}({x}, {rest}); p{name}({x}, {rest}); q{name}(a, {rest}); logdensity.{name}({x}, {rest})"
    for name, (x, rest) in LAWS.items()
)
GROUPS = {"operators": OPERATORS, "scalars": SCALARS, "arrays": ARRAYS, "laws": DISTRIBUTIONS}
# What JAGS lacks, with R's or WinBUGS's value.
EXTRAS = {
    "!a": 0, "!(k - 3)": 1, "-7 %% k": 2, "-7 %/% k": -3, "floor(-b)": -3, "ceiling(b)": 3, "log10(k - 2 + 99)": 2,
    "lgamma(k)": np.log(2), "expm1(a)": np.expm1(0.3), "log1p(a)": np.log(1.3), "ranked(v, 2)": 2, "rank(v, 1)": 4,
    "gammap(1, b)": 1 - np.exp(-2.5), "nrow(M)": 2, "+a": 0.3, "exp(w[1:2])": np.exp([0.5, 1.5]),
}  # fmt: skip


def relations(expressions):
    return "\n".join(f"r{number} <- {text}" for number, text in enumerate(expressions))


def ours(expressions, compiled):
    """To be compiled, each datum is multiplied by a node that is always 1 but is not data."""
    if not compiled:
        return forward(relations(expressions), **DATA)
    hidden = [
        text if ":k" in text or "k:" in text or "k-1:" in text else re.sub(r"\b([abkvwSMQ])\b", r"\1.x", text)
        for text in expressions
    ]
    copies = "".join(f"{name}.x <- {name} * one\n" for name in DATA)
    return forward(f"one ~ dbern(1)\n{copies}{relations(hidden)}", **DATA)


@pytest.mark.parametrize(
    ("group", "compiled"),
    [*product(["operators", "scalars", "arrays"], [False, True]), ("laws", False)],  # Laws are compiled in any case.
)
def test_values_are_those_of_jags(group, compiled):
    expressions = [text.strip() for text in re.split(r"[;\n]", GROUPS[group]) if text.strip()]
    theirs = jags(relations(expressions), [f"r{number}" for number in range(len(expressions))], **DATA)
    found, wrong = ours(expressions, compiled), []
    for number, text in enumerate(expressions):
        right = [values[0] for label, values in theirs.items() if label.partition("[")[0] == f"r{number}"]
        if found[f"r{number}"][0].ravel("F").tolist() != pytest.approx(right, rel=1e-5, abs=1e-12):
            wrong.append((text, found[f"r{number}"][0], right))
    assert not wrong


@pytest.mark.parametrize("compiled", [False, True])
def test_functions_that_jags_lacks(compiled):
    found = ours(list(EXTRAS), compiled)
    for number, (text, right) in enumerate(EXTRAS.items()):
        assert found[f"r{number}"][0] == pytest.approx(right), text


def test_every_named_function_is_tried():
    tried = " ".join([OPERATORS, SCALARS, ARRAYS, *EXTRAS])
    plain = [name for name, function in FUNCTIONS.items() if name[0].isalpha() and function.compute and name != "neg"]
    assert [name for name in plain if f"{name}(" not in tried] == []


def test_products_of_counts_do_not_overflow():
    found = forward("u ~ dunif(1, 1 + 1e-12); a <- u * prod(1:30); b <- 1e9 * 1e9 * 1e9 * u")
    assert [found["a"][0], found["b"][0]] == pytest.approx([2.652528598121911e32, 1e27])


def test_arithmetic_on_discrete_nodes_does_not_overflow():
    text = """k ~ dbin(1, n); cube <- k * k * k * k; shifted <- cube + k; both <- inprod(c(k, k) * k * k, c(k, k))
    rounded <- round(k * 1e20); x[1] <- k; for (i in 1:70) { x[i + 1] <- x[i] + x[i] }"""
    found = forward(text, n=1e6)
    values = [found[name][0] for name in ("shifted", "both", "rounded")] + [found["x"][0, -1]]
    assert values == pytest.approx([1e24, 2e24, 1e26, 1e6 * 2.0**70])


def test_a_long_sum_keeps_its_signs():
    signs = np.random.default_rng(1).choice([-1, 1], 500)
    terms = "".join(f" {'+' if sign > 0 else '-'} {k} * one" for k, sign in enumerate(signs))
    assert forward(f"one ~ dbern(1); s <- 0{terms}")["s"] == signs @ np.arange(500)
