"""Whether a run's draws fit in memory."""

import math
import os
from contextlib import suppress
from pathlib import Path

from posterity.errors import UsageError

MEMORY_SHARE = 0.7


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
