"""Models and data that the checks' tests share."""

import numpy as np
import pytest

import posterity

LINE = """
data { int<lower=1> N; vector[N] x; vector[N] y; }
parameters { real beta0; real<lower=0> beta1; real<lower=0> epsilon; }
model {
  epsilon ~ normal(0, 1);
  beta1 ~ cauchy(0, 5);
  beta0 ~ cauchy(0, 1);
  y ~ normal(beta0 + x * beta1, epsilon);
}
"""


@pytest.fixture(scope="session")
def line():
    return posterity.stan(LINE)


@pytest.fixture(scope="session")
def points():
    generator = np.random.default_rng(1)
    x = np.linspace(-1, 2, 20)
    return {"N": 20, "x": x, "y": 0.5 + 1.2 * x + 0.3 * generator.standard_normal(20)}


@pytest.fixture(scope="session")
def line_fit(line, points):
    return line.fit(points, seed=1)


@pytest.fixture
def ethanol(shared):
    return shared / "reference" / "gc_ethanol.csv"
