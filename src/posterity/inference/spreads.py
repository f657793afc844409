"""Whether a cheap run should go on because an sd is still rough.

Ranks hide a rare visit to a heavy tail, so ESS and R-hat can pass while one such visit has inflated an sd by a quarter.
"""

import numpy as np
from numpy.typing import NDArray

from posterity.inference.draws import Draws

BATCHES = 5  # Of each chain.
GOOD_ERROR = 0.04  # The Monte Carlo error of an sd, as a share of it.

# Some sds are infinite and never settle, so little is spent on them. The first is a share of the run's budget.
MOST_SPENT, MOST_DRAWS, MOST_VALUES = 0.05, 16_000, 3_000_000


@np.errstate(all="ignore")
def sd_errors(values: NDArray) -> NDArray:
    """For each column of (chain, draw, column), from the spread of its batches' mean squares."""
    chains, length, width = values.shape
    whole = values[:, : length - length % BATCHES]
    squares = np.square(whole - whole.mean(axis=(0, 1))).reshape(chains * BATCHES, -1, width).mean(axis=1)
    return squares.std(axis=0) / squares.mean(axis=0) / (2 * np.sqrt(len(squares) - 1))


def worth_doubling(draws: Draws, columns: NDArray, row_values: int, spent_share: float) -> bool:
    goal = 2 * draws.length
    if spent_share > MOST_SPENT or goal > MOST_DRAWS or goal * draws.chains * row_values > MOST_VALUES:
        return False
    # Fewer chains ask for fewer draws.
    allowed = GOOD_ERROR * max(1, np.sqrt(4 / draws.chains))
    values = draws.values[:, :, columns]
    # A rare event's sd is rough too, but says nothing that its mean does not.
    smooth = (values[:, :100] % 1).any(axis=(0, 1)) & (np.ptp(values[:, :100], axis=(0, 1)) > 1e-12 * abs(values[0, 0]))
    return bool(smooth.any() and (sd_errors(values[:, :, smooth]) > allowed).any())
