"""Small models whose posteriors are known."""

import pytest

LINE = """\
data { int N; vector[N] x; vector[N] y; }
parameters { real a; real b; real<lower=0> s; }
model {
  a ~ normal(0, 5);
  b ~ normal(0, 5);
  s ~ gamma(4, 8);
  y ~ normal(a + b * x, s);
}
generated quantities { real at_two = a + 2 * b; }
"""

GROUP_MEANS = {
    "stan": """data { int N; int J; array[N] int site; vector[N] y; }
               parameters { vector[J] alpha; }
               model { alpha ~ student_t(30, 0, 100); y ~ normal(alpha[site], 0.1); }""",
    "bug": """model { for (j in 1:J) { alpha[j] ~ dt(0, 1.0E-4, 30) }
                      for (i in 1:N) { y[i] ~ dnorm(alpha[site[i]], 100) } }""",
}


@pytest.fixture
def line(write):
    """The paths of a regression and of its data."""
    return write("line.stan", LINE), write("line.csv", "x,y\n0,0.9\n1,3.2\n2,4.8\n3,7.1\n4,9.2\n5,10.8\n")


@pytest.fixture(params=GROUP_MEANS)
def group_means(request, write):
    return write(f"means.{request.param}", GROUP_MEANS[request.param])
