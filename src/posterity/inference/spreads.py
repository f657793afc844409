"""Whether a cheap run should go on because an sd is still rough.

Ranks hide a rare visit to a heavy tail, so ESS and R-hat can pass while one such visit has inflated an sd by a quarter.
"""

import numpy as np
from numpy.typing import NDArray

from posterity.inference.draws import Draws

GOOD_ERROR = 0.04  # The Monte Carlo error of an sd, as a share of it.

# Some sds are infinite and never settle, so little is spent on them. The first is a share of the run's budget.
MOST_SPENT, MOST_DRAWS, MOST_VALUES = 0.05, 16_000, 3_000_000


def worth_doubling(draws: Draws, columns: NDArray, sd_errors: NDArray, row_values: int, spent_share: float) -> bool:
    """`sd_errors` has one for every column of the draws."""
    goal = 2 * draws.length
    if spent_share > MOST_SPENT or goal > MOST_DRAWS or goal * draws.chains * row_values > MOST_VALUES:
        return False
    # Fewer chains ask for fewer draws.
    allowed = GOOD_ERROR * max(1, np.sqrt(4 / draws.chains))
    first = draws.values[:, :100, columns[sd_errors[columns] > allowed]]
    # A rare event's sd is rough too, but says nothing that its mean does not.
    fractional = (first % 1).any(axis=(0, 1))
    return bool((fractional & (np.ptp(first, axis=(0, 1)) > 1e-12 * abs(first[0, 0]))).any())
