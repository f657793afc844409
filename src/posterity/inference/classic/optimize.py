"""The highest point of a density, and the curvature there."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.target import Target
from posterity.errors import Error
from posterity.inference.classic.grid_peaks import FEWEST_SCANNED, MOST_SCANNED, summits_of
from posterity.inference.joint import Joint
from posterity.inference.nuts import Nuts
from posterity.inference.settings import Settings
from posterity.inference.starts import find_start
from posterity.inference.threads import supervise
from posterity.runtime.workspace import Status

CLIMB_ITERATIONS = 5000
CLIMB_TOLERANCE = 1e-10
MOST_CURVED = 1500  # With more coordinates, the matrix of second derivatives is too large.
NEWTON_STEPS = 30
SCAN_NANOSECONDS, SCAN_REACH, MOST_SCANS, MOST_RISES = 3e7, 1e5, 4, 8
MOST_SCANNED_AXES = 50
RIVAL_GAP = 10.0  # A peak that a scan finds further below the best is not worth a word.
AGREEMENT = 1e-3  # Of the heights that two climbs reach.
DIFFERENCE_STEP = 1e-3  # In sds.
# A normal's log density falls by 0.5 over one sd. Far outside this range, the curvature says nothing.
LEAST_FALL, MOST_FALL = 0.05, 20.0


@dataclass(frozen=True, eq=False)
class Summit:
    """The columns of `steps` are one sd each along directions in which the density falls as a normal's does.

    `drifts` are displacements along which it does not fall: towards a bound, to infinity, or along a ridge.
    `rival` says whether some start ended on another peak. At a kink, `smooth` is false and there are no `steps`.
    """

    position: NDArray
    log_density: float
    converged: bool
    steps: NDArray | None
    drifts: list[NDArray]
    rival: bool
    smooth: bool = True


class _Surface:
    def __init__(self, target: Target):
        self.entry = target.gradient_entry()

    def __call__(self, position: NDArray) -> tuple[float, NDArray]:
        gradient, result = np.zeros(len(position)), np.zeros(1)
        status = self.entry(np.ascontiguousarray(position), gradient, result)
        usable = status == Status.OK and math.isfinite(result[0] + gradient.sum())
        return (float(result[0]), gradient) if usable else (-math.inf, np.full(len(position), np.nan))

    def whitened(self, position: NDArray, factor: NDArray) -> NDArray:
        """A better square root of the covariance, from differences of the gradient along the columns of this one."""
        factor, bends = factor.copy(), []
        for column in factor.T:
            column /= max(1, (DIFFERENCE_STEP * abs(column) / (1 + abs(position))).max() / 1e6)
            for _ in range(30):
                bend = self(position - DIFFERENCE_STEP * column)[1] - self(position + DIFFERENCE_STEP * column)[1]
                if abs(bend @ column) < 20 * DIFFERENCE_STEP:  # Or else the step reached past the quadratic part.
                    break
                column /= 3
            bends.append(np.nan_to_num(bend))
        curvature = np.array(bends) @ factor / (2 * DIFFERENCE_STEP)
        values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
        return factor @ vectors / np.sqrt(np.maximum(abs(values), 1e-6))

    def turned(self, position: NDArray, factor: NDArray) -> NDArray:
        """The same covariance, with the directions that a longer step shows up in columns of their own."""
        bends = [self(position - column / 4)[1] - self(position + column / 4)[1] for column in factor.T]
        curvature = np.clip(np.nan_to_num(np.array(bends) @ factor), -1e6, 1e6)
        return factor @ np.linalg.eigh(curvature + curvature.T)[1]


@dataclass(frozen=True, eq=False)
class _Climb:
    position: NDArray
    height: float
    scales: NDArray
    arrived: bool


def _climbs(target: Target, settings: Settings, starts: list[NDArray] | None = None) -> list[_Climb]:
    """L-BFGS from these starts, or else from each chain's own."""
    if starts is not None and not starts:
        return []
    sampler = Nuts(target, settings if starts is None else replace(settings, chains=len(starts), inits=()))
    chains, surface, done = sampler.chains, _Surface(target), []
    scales = chains.use_own_scales(np.ones(target.dimension))

    def climb() -> None:
        for chain, (entry, generator) in enumerate(zip(chains.entries, chains.generators, strict=True)):
            chains.place(chain, starts[chain] if starts else find_start(target, entry, settings, chain, generator))
            arrived = chains.climb(chain, CLIMB_ITERATIONS, CLIMB_TOLERANCE, False)
            position = chains.positions[chain].copy()
            done.append(_Climb(position, surface(position)[0], scales[chain].copy(), arrived))

    if not supervise(climb, None, sampler.stop):
        raise KeyboardInterrupt
    return done


def _rises(target: Target, top: _Climb) -> list[NDArray]:
    """The highest other summits on a line along each axis. All starts lie near 0, and a peak need not."""
    joint = Joint([target])
    count = int(min(SCAN_NANOSECONDS / (target.density_cost * target.dimension), MOST_SCANNED))
    if count < FEWEST_SCANNED or target.dimension > MOST_SCANNED_AXES:
        return []
    found = []
    for at, centre in enumerate(top.position):
        scale = min(top.scales[at], 1 + abs(centre))
        reach = np.arcsinh(SCAN_REACH * (1 + abs(centre)) / scale)
        points = np.tile(top.position, (count | 1, 1))
        points[:, at] += scale * np.sinh(np.linspace(-reach, reach, len(points)))
        with suppress(Error):  # So far out, the model may have no meaning.
            heights = joint.values(points)
            for summit in summits_of(heights, [0])[0]:
                between = heights[min(summit, len(points) // 2) : max(summit, len(points) // 2) + 1]
                if between.min() < heights[summit] - 0.1:
                    found.append((heights[summit], points[summit]))
    surface = _Surface(target)
    highest = sorted(found, key=lambda pair: -pair[0])[:MOST_RISES]
    return [point for _, point in highest if surface(point)[0] > -math.inf]


@np.errstate(all="ignore")
def find_summit(target: Target, settings: Settings) -> Summit:
    """Climbs from each chain's start and from what rises around the best of them, then Newton's method."""
    surface, climbs = _Surface(target), _climbs(target, settings)
    others = [climb for climb in climbs if climb.arrived]
    best = max(climbs, key=lambda climb: climb.height)
    for _ in range(MOST_SCANS if best.arrived else 0):
        if not (found := _climbs(target, settings, _rises(target, best))):
            break
        last, best = best, max([best, *found], key=lambda climb: climb.height)
        others += [climb for climb in found if climb.arrived and climb.height > best.height - RIVAL_GAP]
        if best.height < last.height + AGREEMENT:
            break
    position, height = best.position, best.height
    rival = any(surface((other.position + position) / 2)[0] < other.height - 0.1 for other in others)
    if target.dimension > MOST_CURVED:
        return Summit(position, height, best.arrived, None, [], rival)
    position, factor, converged = _newton(surface, position, np.diag(np.minimum(best.scales, 1 + abs(position))))
    height, regular, drifts = surface(position)[0], [], []
    if not converged:  # The gradient does not vanish at a kink, but climbs from different places still meet there.
        agreeing = sum(climb.height > height - AGREEMENT for climb in climbs)
        return Summit(position, height, agreeing > 1, None, [], rival, False)
    for column in surface.turned(position, factor).T:
        fall = height - max(surface(position + sign * column)[0] for sign in (1, -1))
        if LEAST_FALL < fall < MOST_FALL:
            regular.append(column)
        elif DIFFERENCE_STEP / 10 < fall <= LEAST_FALL:  # Differences across a kink make it look sharply curved.
            return Summit(position, height, True, None, [], rival, smooth=False)
        else:
            short = column / max(1, (abs(column) / (20 + abs(position))).max())
            drifts.append(max(short, -short, key=lambda step: surface(position + step)[0]))
    return Summit(position, height, converged, np.reshape(regular, (-1, len(position))).T, drifts, rival)


def _newton(surface: _Surface, position: NDArray, factor: NDArray) -> tuple[NDArray, NDArray, bool]:
    gain = math.inf
    for turn in range(NEWTON_STEPS):
        factor = surface.whitened(position, factor)
        height, gradient = surface(position)
        pull = factor.T @ gradient
        gain, step = pull @ pull / 2, factor @ pull
        lengths = (0.5**halving for halving in range(30))
        length = next((one for one in lengths if surface(position + one * step)[0] >= height - 1e-15 * abs(height)), 0)
        position = position + length * step
        if turn >= 2 and (gain < 1e-14 or length < 1e-6):
            break
    return position, factor, bool(gain < 1e-6)
