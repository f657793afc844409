"""The edges of scans, which the random programs keep away from."""

import numpy as np
import pytest
from scipy import special

from tests.compiler.models import compiled

CHAIN = """
data { int T; vector[T] y; matrix[3, 3] moves; vector[3] start; }
parameters { vector[3] mu; }
model {
  vector[3] f = log(start);
  for (t in 1:T) {
    vector[3] g;
    for (k in 1:3) g[k] = log_sum_exp(f + log(moves[:, k])) - square(y[t] - mu[k]);
    f = g;
  }
  target += log_sum_exp(f);
}
"""


def forward(y, moves, start, mu):
    with np.errstate(divide="ignore"):
        f, logs = np.log(start), np.log(moves)
        for value in y:
            f = special.logsumexp(f[:, None] + logs, axis=0) - (value - mu) ** 2
    return special.logsumexp(f)


@pytest.mark.parametrize(
    ("moves", "spread"),
    [(np.ones((3, 3)), 1e-3), (np.triu(np.ones((3, 3))), 1.0), (np.eye(3), 30.0)],
    ids=["paths of equal weight beyond counting", "no way back", "states that are never reached"],
)
def test_a_long_chain(moves, spread):
    generator = np.random.default_rng(1)
    y, (mu, direction), start = generator.normal(size=700), spread * generator.normal(size=(2, 3)), [0.5, 0.5, 0]
    value, gradient = compiled(CHAIN, T=len(y), y=y, moves=moves, start=start).log_density_gradient(mu)
    above, below = (forward(y, moves, start, mu + step * direction) for step in (1e-5, -1e-5))
    assert value == pytest.approx(forward(y, moves, start, mu), rel=1e-12)
    assert gradient @ direction == pytest.approx((above - below) / 2e-5, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize(("dip", "expected"), [(0.0, np.sqrt(2)), (-3.0, np.nan)])
def test_the_root_of_a_negative_square_spoils_all_that_follow(dip, expected):
    text = """data { vector[80] y; } parameters { real a; }
        model { real s = 1; for (t in 1:80) s = sqrt(1 + y[t] + a * square(s)); target += s; }"""
    model = compiled(text, y=np.where(np.arange(80) == 9, dip, 0))
    np.testing.assert_allclose(model.log_density_gradient(np.array([0.5]))[0], expected, rtol=1e-14)


def test_a_value_that_is_held_while_an_inner_loop_changes_its_source():
    walk = "real s = a; for (day in 1:20) { real rate = sin(s); for (k in 1:12) s += rate / 50; }"
    model = compiled(f"parameters {{ real a; }} model {{ {walk} target += s; }} generated quantities {{ {walk} }}")
    position, alone = np.array([0.3]), np.zeros(1)
    expected, slope = 0.3, 1.0
    for _ in range(20):
        expected, slope = expected + np.sin(expected) * 12 / 50, slope * (1 + np.cos(expected) * 12 / 50)
    value, gradient = model.log_density_gradient(position)
    model.density_entry()(position, None, alone)
    written = model.write(position[None], np.random.default_rng(0))[0, 1]
    np.testing.assert_allclose([value, alone[0], written, gradient[0]], [expected] * 3 + [slope], rtol=1e-9)
