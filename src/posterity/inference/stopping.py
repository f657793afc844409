"""How many draws a run makes."""

import math

import numpy as np
from numpy.typing import NDArray

from posterity.inference.draws import Draws
from posterity.inference.memory import MEMORY_SHARE, memory_bytes
from posterity.inference.settings import DEFAULT_DRAWS, Settings
from posterity.inference.summary import Summary

GOOD_RHAT = 1.01
GOOD_ESS = 400
GOOD_SD_ERROR = 0.04  # The Monte Carlo error of an sd, as a share of it.

# A default run stops growing at any of these. The first is in the target's static estimate of nanoseconds.
BUDGET_NANOSECONDS = 2e10
BUDGET_DRAWS = 128_000
BUDGET_VALUES = 50_000_000

# Chains whose R-hat is still so high after so many draws are in different places, and more will not help.
HOPELESS = {1.5: 16_000, 1.05: 1_000_000}

# Some sds are infinite and never settle, so little is spent on them. The first is a share of the run's budget.
DOUBLING_SHARE, DOUBLING_DRAWS, DOUBLING_VALUES = 0.2, 16_000, 3_000_000


def shortfall(summary: Summary, until_ess: int | None) -> float:
    """About how many times as many draws the rule calls for: at most 1 if it is met."""
    least_ess = np.fmin.reduce(np.fmin(summary.ess_bulk, summary.ess_tail), initial=np.inf)
    if until_ess is not None:
        return until_ess / least_ess
    rhat = np.fmax.reduce(summary.rhat, initial=1.0)
    return max(GOOD_ESS / least_ess, (rhat - 1) / (GOOD_RHAT - 1))


def next_goal(summary: Summary, settings: Settings, length: int, row_values: int, spent_share: float) -> int:
    """The number of draws to go on to, which is `length` if the run should end.

    `spent_share` is the part of the budget of evaluations that is gone.
    """
    factor = shortfall(summary, settings.until_ess)
    if factor <= 1 or any(length >= draws and (summary.rhat > rhat).any() for rhat, draws in HOPELESS.items()):
        return length
    goal = math.ceil(length * min(max(1.2 * factor, 1.25), 4) / 100) * 100
    if settings.until_ess is None:
        most = min(BUDGET_DRAWS, BUDGET_VALUES / (settings.chains * row_values), length / max(spent_share, 1e-9))
        most = max(most, 2 * DEFAULT_DRAWS)
    else:  # Growing holds the old draws and the new at once.
        most = MEMORY_SHARE * memory_bytes() / (8 * settings.chains * row_values) - length
    goal = int(min(goal, most))
    return goal if goal >= 1.1 * length else length


def worth_doubling(draws: Draws, columns: NDArray, sd_errors: NDArray, row_values: int, spent_share: float) -> bool:
    """Whether a cheap run should go on because an sd is still rough. `sd_errors` has one for every column.

    Ranks hide a rare visit to a heavy tail, so ESS and R-hat can pass while one such visit has inflated an sd.
    """
    goal = 2 * draws.length
    if spent_share > DOUBLING_SHARE or goal > DOUBLING_DRAWS or goal * draws.chains * row_values > DOUBLING_VALUES:
        return False
    # Fewer chains ask for fewer draws.
    allowed = GOOD_SD_ERROR * max(1, np.sqrt(4 / draws.chains))
    first = draws.values[:, :100, columns[sd_errors[columns] > allowed]]
    # A rare event's sd is rough too, but says nothing that its mean does not.
    fractional = (first % 1).any(axis=(0, 1))
    return bool((fractional & (np.ptp(first, axis=(0, 1)) > 1e-12 * abs(first[0, 0]))).any())
