"""The rule that draws more while an sd is rough."""

import numpy as np
import pytest

from posterity.inference.convergence import batch_figures
from posterity.inference.draws import Draws
from posterity.inference.stopping import worth_doubling


def test_the_error_of_a_normal_sd():
    values = np.random.default_rng(1).normal(3, 2, (4, 1003, 200))
    assert batch_figures(values)[1].mean() == pytest.approx(1 / np.sqrt(2 * 4000), rel=0.06)


def doubles(x, row_values=1, spent_share=0.0):
    return worth_doubling(
        Draws.from_arrays({"x": x}), np.array([0]), batch_figures(x[:, :, None])[1], row_values, spent_share
    )


def test_one_far_visit_calls_for_more_draws_while_they_are_cheap():
    x = np.random.default_rng(1).normal(size=(4, 1000))
    assert not doubles(x)
    x[2, 500:520] += 10
    assert doubles(x)
    assert not doubles(x, row_values=10_000)
    assert not doubles(x, spent_share=0.5)


def test_rare_events_and_constants_do_not():
    x = np.zeros((4, 1000))
    assert not doubles(x + 0.1)
    x[0, :3] = 1
    assert not doubles(x)
