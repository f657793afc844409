"""The integral of a density by a run of the default sampler, and bridge sampling on its draws."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.target import Target
from posterity.errors import PosterityWarning, UsageError
from posterity.evidence.bridge import LEAST_LENGTH, bridge
from posterity.evidence.estimates import Estimate, unreliable
from posterity.evidence.nested import Goals, Progress
from posterity.evidence.space import beyond
from posterity.inference import run
from posterity.inference.joint import Joint
from posterity.inference.sampler import Sampler, random_stream
from posterity.inference.settings import DEFAULT_DRAWS, Settings
from posterity.inference.shape import coordinate_labels
from posterity.wording import FEW, listed

STREAM = 13
MOST_NUMBERS = 40_000_000
# The sampler's warnings that bear on the integral.
TROUBLES = ("not_converged", "multimodal", "divergences", "burn_in")
# Far out on a log or log-odds scale, a value rounds to its bound, and the mass beyond is lost.
FAR_OUT, LEAST_FAR_SHARE = 25.0, 0.002


class Sampled:
    """`improve` goes on with the same chains, unless the settings fix the number of draws."""

    def __init__(
        self,
        target: Target,
        settings: Settings,
        sampler: Callable[[Target, Settings], Sampler] | None = None,
        progress: Progress | None = None,
    ):
        if settings.draws is not None and settings.draws < LEAST_LENGTH:
            raise UsageError(
                f"bridge sampling needs at least {LEAST_LENGTH} draws a chain, and was given {settings.draws}"
            )
        self.fixed, self.first, self.sampler, self.progress = settings.draws is not None, target, sampler, progress
        self.settings = settings
        self._sample(settings.draws or DEFAULT_DRAWS, None)

    def _sample(self, draws: int, resume: dict[str, NDArray] | None) -> None:
        def report(progress: run.Progress) -> None:
            if self.progress:
                self.progress(progress.phase, progress.done, progress.total or 0)

        settings = replace(self.settings, draws=draws, until_ess=None, monitor=None)
        self.result = run.sample(self.first, settings, self.sampler, report if self.progress else None, resume=resume)
        if self.result.interrupted:
            raise KeyboardInterrupt
        self.target, self.draws = self.result.target, self.result.draws
        self._estimate: Estimate | None = None

    @property
    def positions(self) -> NDArray:
        assert self.draws.positions is not None
        return self.draws.positions

    @property
    def seconds(self) -> float:
        """By the cost model."""
        return 1e-9 * self.result.gradients * (2 * self.target.density_cost + 100 + 5 * self.positions.shape[2])

    @property
    def improper(self) -> PosterityWarning | None:
        return next((warning for warning in self.result.warnings if warning.kind == "improper"), None)

    @property
    def troubles(self) -> list[PosterityWarning]:
        return [warning for warning in self.result.warnings if warning.kind in TROUBLES]

    @property
    def estimate(self) -> Estimate:
        """Its doubts are those of the bridge; the sampler's are in `troubles`."""
        if self._estimate is None:
            held = self.positions[:, :, self.target.dimension :]
            whole = np.concatenate([np.zeros(self.target.dimension, bool), (held % 1 == 0).all(axis=(0, 1))])
            self._estimate = bridge(self.target, self.positions, whole, random_stream(self.settings.seed, STREAM))
        return self._estimate

    @property
    def stuck(self) -> bool:
        """Whether the chains are in separate modes, and have not mixed."""
        return {"multimodal", "not_converged"} <= {warning.kind for warning in self.troubles}

    def improve(self, goals: Goals) -> bool:
        """Whether any draws were added. Chains that have not mixed get one chance to."""
        before = self.draws.length
        while not self.fixed and not self.improper and not self.stuck:
            estimate, unmixed = self.estimate, any(warning.kind == "not_converged" for warning in self.troubles)
            mending = self.draws.length <= DEFAULT_DRAWS and (unmixed or bool(estimate.doubts))
            factors = [
                min(4.0 if mending else max(1.5, 1.2 * min(estimate.error / goal, 2.5) ** 2), seconds / self.seconds)
                for goal, seconds in goals
                if mending or not estimate.error <= goal
            ]
            factor = min(max(factors, default=0), MOST_NUMBERS / (self.positions.size + self.draws.values.size))
            if factor < 1.5:
                break
            self._sample(math.ceil(factor * self.draws.length), self.result.state)
        return self.draws.length > before


def edge_doubts(
    target: Target, positions: NDArray, what: str, walls: NDArray | None = None
) -> tuple[PosterityWarning, ...]:
    """Whether rows of draws press against the limits of floating point, so that some of the mass is out of reach."""
    free = positions[:, : target.dimension]
    suspects = np.flatnonzero(target.bounded & ((abs(free) > FAR_OUT).mean(axis=0) > LEAST_FAR_SHARE))
    further = positions[abs(free[:, suspects]).argmax(axis=0)]
    further[np.arange(len(suspects)), suspects] *= 1.5
    if not (lost := suspects[(Joint([target]).values(further) == -np.inf) | beyond(walls, further)].tolist()):
        return ()
    names = listed(coordinate_labels(target, lost), FEW)
    return (
        unreliable(
            f"Part of the {what} of {names} lies closer to a bound, or further out, than floating point can hold, "
            f"and is left out of the evidence. Give {names} a prior that is less extreme."
        ),
    )
