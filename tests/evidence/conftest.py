"""What the tests of the evidence share."""

import warnings

import pytest

import posterity


@pytest.fixture(autouse=True)
def quiet():
    """The tests read a result's own list of warnings."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", posterity.PosterityWarning)
        yield
