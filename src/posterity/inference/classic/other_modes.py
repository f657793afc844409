"""Looks for modes that a random walk would miss, using values of the density alone."""

import ctypes
import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.target import Entry, Target
from posterity.errors import Error, PosterityWarning
from posterity.inference.draws import Draws
from posterity.inference.modes import LEAST_WEIGHT, MOST_MODES, Mode, Survey
from posterity.inference.nuts import Nuts
from posterity.inference.settings import Settings
from posterity.inference.threads import ChainThreads
from posterity.runtime.workspace import ENTRY, Status, Workspace, doubles_at

MOST_DIMENSIONS = 20
NEAREST, FARTHEST = 1.5, 2000  # Along a ray, in sds.
RAY_POINTS, FEWEST_RAY_POINTS = 1000, 36  # In all, and on each.
SLANTED_RAYS = 4
MOST_RISES = 6
WEIGHT_TO_VISIT = 0.02


class _Differenced(Target):
    """A target with a gradient by differences, whose chains start at given points.

    The search goes where the posterior never does, so a fault there counts as zero density.
    """

    def __init__(self, target: Target, scales: NDArray):
        self.dimension, self.outputs, self.scales = target.dimension, (), scales
        self._entry, self._point, self._result = target.density_entry(), np.zeros(self.dimension), ctypes.c_double()
        addresses = (self._entry.workspace.address, self._point.ctypes.data, None, ctypes.addressof(self._result))
        self._evaluate = partial(ENTRY(self._entry.address), *addresses)

    def value(self, position: NDArray) -> float:
        self._point[:] = position
        return self._result.value if self._evaluate() == Status.OK and math.isfinite(self._result.value) else -math.inf

    def gradient_entry(self) -> Entry:
        def call(context: int, position: int, gradient: int, results: int) -> int:
            point = doubles_at(position, self.dimension)
            doubles_at(results, 1)[0] = value = self.value(point)
            if value == -np.inf:
                return Status.REJECTED
            steps = 1e-6 * self.scales + 1e-12 * abs(point)
            rises = [self.value(point + step) - value for step in np.diag(steps)]
            doubles_at(gradient, self.dimension)[:] = rises / steps
            return Status.OK

        workspace: Any = Workspace()
        workspace.callback = ENTRY(call)
        return Entry(ctypes.cast(workspace.callback, ctypes.c_void_p).value or 0, workspace)

    density_entry = gradient_entry

    def unconstrain(self, values: dict[str, NDArray], position: NDArray) -> NDArray:
        return values["position"].copy()

    def write(self, positions: NDArray, generator: np.random.Generator) -> NDArray:
        return np.empty((len(positions), 0))

    def explain(self, position: NDArray) -> Error:
        return Error("the density has no slope here")


class _Survey(Survey):
    def _choose_modes(self, modes: list[Mode]) -> None:
        """Modes that mirror each other are all kept: a plain density has no labels that could have switched."""
        ranked = sorted(modes, key=lambda mode: -mode.log_mass)[:MOST_MODES]
        self.modes = [mode for mode in ranked if mode.log_mass > ranked[0].log_mass + np.log(LEAST_WEIGHT)]


@np.errstate(all="ignore")
def other_modes(target: Target, draws: NDArray, seed: int) -> list[Mode]:
    """All of the modes, if there are several. Rays are cheap, and climbs follow only where one rises again."""
    dimension, points = target.dimension, draws.reshape(-1, draws.shape[-1])
    scales = draws.std(axis=1).min(axis=0) if draws.size else np.zeros(1)
    if target.held or dimension > MOST_DIMENSIONS or not ((scales > 0) & (scales < 1e50)).all():
        return []
    surface, centre = _Differenced(target, scales), points[-1].copy()
    slanted = np.random.default_rng(seed).standard_normal((SLANTED_RAYS, dimension)) / np.sqrt(dimension)
    rays = np.vstack([np.eye(dimension), *[np.full(dimension, dimension**-0.5), *slanted] * (dimension > 1)]) * scales
    distances, rises = np.geomspace(NEAREST, FARTHEST, max(RAY_POINTS // (2 * len(rays)), FEWEST_RAY_POINTS)), []
    for ray in (*rays, *-rays):
        along = centre + distances[:, None] * ray
        heights = np.array([surface.value(point) for point in along])
        heights[~(heights - np.minimum.accumulate(heights) > 1)] = -np.inf
        rises += [(heights.max(), along[heights.argmax()])] if heights.max() > -np.inf else []
    if not rises:
        return []
    starts = [centre, *(point for _, point in sorted(rises, key=lambda rise: -rise[0])[:MOST_RISES])]
    settings = Settings(chains=len(starts), seed=seed, inits=tuple({"position": start} for start in starts))
    try:
        survey = _Survey(Nuts(surface, settings).chains)
        survey.run(ChainThreads(len(starts), 1))
    except Error:
        return []
    return survey.modes if len(survey.modes) > 1 else []


def mode_weights(modes: list[Mode]) -> NDArray:
    weights = np.exp(np.array([mode.log_mass for mode in modes]) - modes[0].log_mass)
    return weights / weights.sum()


def missed_mode_doubt(target: Target, draws: Draws, modes: list[Mode]) -> PosterityWarning | None:
    assert draws.positions is not None
    points = draws.positions[:, :: max(1, draws.length // 1000)].reshape(-1, target.dimension)
    distances = [
        np.linalg.norm(np.linalg.solve(mode.factor, (points - mode.peak.position).T), axis=0) for mode in modes
    ]
    shares = np.bincount(np.argmin(distances, axis=0), minlength=len(modes)) / len(points)
    for mode, weight, share in zip(modes, mode_weights(modes), shares, strict=True):
        if weight > WEIGHT_TO_VISIT and share < weight / 4:
            row = Draws(target.outputs, target.write(mode.peak.position[None], np.random.default_rng(0))[None])
            place = ", ".join(
                f"{label} = {value:.4g}" for label, value in zip(row.labels[:3], row.values[0, 0], strict=False)
            )
            message = (
                f"There is another mode near {place}, with roughly {weight:.0%} of the mass and {share:.1%} of the "
                "draws, so these figures are wrong. Use the default sampler, or proposals wide enough to reach it."
            )
            return PosterityWarning("multimodal", message)
    return None
