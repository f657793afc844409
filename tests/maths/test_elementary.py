"""The exponential and the logarithm against mpmath, in scalar code and in vector lanes."""

import mpmath
import numpy as np
import pytest

from posterity.maths.elementary import exp, expm1, log, log1p
from tests.kernels import narrow_vectors
from tests.maths.accuracy import exact, in_lanes, one_by_one

rng = np.random.default_rng(1)
SMALL = rng.choice([-1, 1], 200) * 10.0 ** rng.uniform(-320, 0, 200)
EXPONENTS = np.r_[SMALL, rng.uniform(-3, 3, 600), rng.uniform(-745, 709.7, 400), 709.78, -708.5, -745.1]
POSITIVE = np.r_[10.0 ** rng.uniform(-323, 308, 400), rng.uniform(0.4, 3, 600), 1 + SMALL / 2, 1.79e308, 5e-324]
EDGES = [0.0, 1.0, -1.0, -2.0, np.inf, -np.inf, np.nan, 710.0, -746.0, 1e300, -1e300]


@pytest.mark.parametrize(("evaluate", "width"), [(in_lanes, None), (in_lanes, 4), (one_by_one, None)])
@pytest.mark.parametrize(
    ("function", "points"),
    [(exp, EXPONENTS), (expm1, EXPONENTS), (log, POSITIVE), (log1p, np.r_[POSITIVE, SMALL, rng.uniform(-1, 1, 600)])],
    ids=["exp", "expm1", "log", "log1p"],
)
def test_within_two_units_in_the_last_place(function, points, evaluate, width, monkeypatch):
    if width:
        narrow_vectors(monkeypatch, width)
    found = evaluate(function, np.r_[points, EDGES])
    expected = exact(getattr(mpmath, function.name), points)
    assert np.max(abs(found[: len(points)] - expected) / np.spacing(abs(expected))) <= 2
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(found[len(points) :], getattr(np, function.name)(EDGES), rtol=5e-16)
