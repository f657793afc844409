"""How many draws a run makes, and whether they fit in memory."""

import math
import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from posterity.errors import UsageError
from posterity.inference.settings import DEFAULT_DRAWS, Settings
from posterity.inference.summary import Summary

GOOD_RHAT = 1.01
GOOD_ESS = 400

# A default run stops growing at any of these. The first is in the target's static estimate of nanoseconds.
BUDGET_NANOSECONDS = 2e10
BUDGET_DRAWS = 128_000
BUDGET_VALUES = 50_000_000
ASSUMED_NANOSECONDS = 5_000.0

# Chains whose R-hat is still so high after so many draws are in different places, and more will not help.
HOPELESS = {1.5: 16_000, 1.05: 1_000_000}

MEMORY_SHARE = 0.7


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


def memory_bytes() -> float:
    """The machine's memory, or its container's limit."""
    total = math.inf
    with suppress(AttributeError, ValueError):
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def check_memory(chains: int, draws: int, row_values: int) -> None:
    needed = 8 * chains * draws * row_values
    if needed > 1e8 and needed > MEMORY_SHARE * memory_bytes():
        raise UsageError(
            "the draws would not fit in memory",
            cause=f"{chains} chains of {draws:,} draws of {row_values:,} values take {needed / 1e9:,.1f} GB, "
            f"and this machine has {memory_bytes() / 1e9:,.1f} GB",
            fix="keep fewer draws (thin makes each worth more), or monitor fewer variables",
        )
