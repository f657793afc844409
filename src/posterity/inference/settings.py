"""What a user may ask of a sampler, with the defaults."""

import os
import secrets
from dataclasses import dataclass, field
from numbers import Integral

from numpy.typing import NDArray

from posterity.errors import UsageError

DEFAULT_DRAWS = 1000
METRICS = ("auto", "diagonal", "dense")
MOST_CHAINS = 1024
MOST_DEPTH = 15
LARGEST_COUNT = 2**63 - 1


def fresh_seed() -> int:
    return secrets.randbelow(2**31)


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Settings:
    """The options of one run. Every field but `cores` can change the draws."""

    chains: int = 4
    draws: int | None = None  # Kept for each chain. None: `DEFAULT_DRAWS`, then more until the chains agree.
    warmup: int | None = None  # None: until the tuning has settled.
    thin: int = 1
    seed: int = field(default_factory=fresh_seed)
    cores: int | None = None  # None: all that this process may use.
    until_ess: int | None = None
    inits: tuple[dict[str, NDArray], ...] = ()  # One for each chain, or one for all.
    monitor: tuple[str, ...] | None = None
    target_accept: float | None = None
    max_depth: int = 10
    metric: str = "auto"

    def __post_init__(self) -> None:
        self._check_count("chains", 1, MOST_CHAINS)
        self._check_count("max_depth", 1, MOST_DEPTH)
        for name in ("draws", "thin", "cores", "until_ess"):
            self._check_count(name, 1, LARGEST_COUNT)
        for name in ("warmup", "seed"):
            self._check_count(name, 0, LARGEST_COUNT)
        if self.draws is not None and self.until_ess is not None:
            raise UsageError("draws and until_ess both say when to stop", fix="give only one of them")
        if self.target_accept is not None and not 0 < self.target_accept < 1:
            raise UsageError(f"target_accept must lie between 0 and 1, but is {self.target_accept}")
        if self.metric not in METRICS:
            raise UsageError(f"there is no metric called {self.metric!r}", fix=f"use one of {', '.join(METRICS)}")
        if len(self.inits) not in (0, 1, self.chains):
            raise UsageError(
                f"there are {len(self.inits)} sets of starting values for {self.chains} chains",
                fix="give one set for each chain, or one for all",
            )

    def _check_count(self, name: str, least: int, most: int) -> None:
        value = getattr(self, name)
        if value is None and name in ("draws", "warmup", "cores", "until_ess"):
            return
        if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
            raise UsageError(f"{name} must be a whole number, at least {least}, but is {value!r}")
        if int(value) > most:
            raise UsageError(f"{name} must be at most {most:,}, but is {value:,}")

    @property
    def usable_cores(self) -> int:
        return self.cores or available_cores()

    @property
    def threads(self) -> int:
        return min(self.chains, self.usable_cores)
