"""Small fits that the tests of pictures and pages share."""

import warnings

import numpy as np
import pytest

import posterity
from posterity.cli.example import EXAMPLES


@pytest.fixture(autouse=True)
def only_our_warnings():
    """Matplotlib's and NumPy's warnings would reach the user's terminal."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("error", UserWarning)
        warnings.simplefilter("ignore", posterity.PosterityWarning)
        yield


@pytest.fixture(scope="session")
def example():
    def example(model, *data, **options):
        return posterity.load(EXAMPLES / model).fit([EXAMPLES / name for name in data], seed=1, **options)

    return example


@pytest.fixture(scope="session")
def line(example):
    return example("calibration/line.stan", "calibration/standards.csv")


@pytest.fixture
def standards(write):
    """The fourth is eight sds too high. The headers and the sample's name are hostile to a page and to mathtext."""
    x = np.arange(1, 9) / 10
    y = 2 * x + 0.01 * np.array([1, -1, 0.5, 8, -0.5, 1, -1, 0])
    return write(
        "standards.csv", "<script>,$a_{^$ & b\n" + "".join(f"{a},{b:.4f}\n" for a, b in zip(x, y, strict=True))
    )
