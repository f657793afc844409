"""Where Stan's own conventions are the truth: whole programs, through our compiler and through stanli."""

import numpy as np
import pytest

from posterity.compiler.model import compile_model
from posterity.errors import Source
from posterity.languages.stan import read

stanli = pytest.importorskip("stanli")

PROGRAM = """
transformed data {{
  matrix[3, 2] x = [[0.3, -1], [2, 0.5], [-0.7, 0.1]];
  array[3] int n = {{1, 0, 1}};
  array[3] int k = {{1, 3, 2}};
}}
parameters {{
  real m; real<lower=0> a; real<lower=0> b; real<lower=0, upper=1> p;
  vector[2] v; vector[3] w; ordered[2] c; cholesky_factor_corr[4] L; cov_matrix[2] S;
}}
model {{ target += {}; }}
"""

TERMS = [
    "normal_id_glm_lpdf(w | x, m, v, a) + normal_id_glm_lpdf(m | x, w, v, exp(w))",
    "bernoulli_logit_glm_lpmf(n | x, m, v) + poisson_log_glm_lpmf(k | x, w, v)",
    "binomial_logit_glm_lpmf(n | k, x, m, v) + neg_binomial_2_log_glm_lpmf(k | x, m, v, a)",
    "categorical_logit_glm_lpmf(k | x, w, v * w') + ordered_logistic_glm_lpmf(k | x, v, c)",
    "lkj_corr_cholesky_lpdf(L | a) + lkj_corr_cholesky_lpdf(L | 1)",
    "lkj_cov_lpdf(S | v, exp(c), a)",
    "wishart_cholesky_lpdf(L | 4 + a, L) + inv_wishart_cholesky_lpdf(L | 4 + b, L)",
    "multi_gp_lpdf(v * c' | S, exp(v))",
    "skew_double_exponential_lpdf(m | v[1], a, p) + skew_double_exponential_lcdf(m | v[2], a, p)",
    "von_mises_lpdf(m | v[1], a) + von_mises_lcdf(2.5 | -1 - p, b) + von_mises_lccdf(m | v[2], b)",
    "wiener_lpdf(a + b | 1 + a, b, p, m)",
    "beta_neg_binomial_lpmf(k | a, b, p) + neg_binomial_lpmf(k | a, b) + hypergeometric_lpmf(2 | 5, 7, 4)",
    "loglogistic_lpdf(p | a, b) + pareto_type_2_lpdf(m + p | m, a, b) + frechet_lpdf(p | a, b)",
]


@pytest.mark.parametrize("term", TERMS, ids=lambda term: term.partition("(")[0])
def test_value_and_gradient(term):
    text = PROGRAM.format(term)
    ours = compile_model(read(Source("model.stan", text)).program, {})
    position = np.random.default_rng(1).uniform(-0.8, 0.8, ours.dimension)
    value, slopes = ours.log_density_gradient(position)
    expected, expected_slopes = stanli.Model(stan_code=text).log_prob_grad(position)
    assert value == pytest.approx(expected, rel=1e-10)
    np.testing.assert_allclose(slopes, expected_slopes, rtol=1e-8, atol=1e-10)
