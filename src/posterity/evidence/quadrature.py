"""Adaptive cubature over the whole space, by Genz and Malik's rule of degree 7 with one of degree 5 for the error.

Draws of the density give the map from a cube onto the space, and show where a cell's nodes have passed a peak by.
"""

import math
from functools import cache
from itertools import combinations, product

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.target import Target
from posterity.evidence.estimates import Estimate, robust_scales, unreliable
from posterity.evidence.peaks import climbed
from posterity.inference.joint import Joint

MOST_DIMENSIONS = 5
FIRST_CELLS = {1: 200, 2: 24, 3: 4, 4: 3, 5: 2}  # Along each axis.
WANTED_ERRORS = {1: 1e-7, 2: 1e-4, 3: 1e-3, 4: 2e-3, 5: 5e-3}
LEAST_ERROR, LARGEST_TRUSTED_ERROR = 1e-6, 0.05
NODE_NANOSECONDS = 100.0
MOST_ROUNDS, MOST_SPLITS = 200, 4000
MOST_WITNESSES = 1000
REACH = 2.0  # In the draws' standard deviations: the scale of the map.
UNSEEN_RISE, NEGLIGIBLE_DEPTH = 1.5, 40.0  # In nats.
CLIMBERS, CLIMBING_STEPS, FIRST_STEP = 500, 24, 0.02
RULED_OUT = 40.0  # Nats below the least prior density of any draw, and of any point that led to them.
EDGE = 1 - 1e-12

NEAR, FAR, CORNER = math.sqrt(9 / 70), math.sqrt(9 / 10), math.sqrt(9 / 19)


@cache
def _rule(size: int) -> tuple[NDArray, NDArray]:
    """Nodes in the cube from -1 to 1, and a column of weights for each degree."""
    axes = np.eye(size)
    pairs = [FAR * (a * i + b * j) for i, j in combinations(axes, 2) for a, b in product((1, -1), repeat=2)]
    groups = [
        (np.zeros((1, size)), (12824 - 9120 * size + 400 * size**2) / 19683, (729 - 950 * size + 50 * size**2) / 729),
        (NEAR * np.vstack([axes, -axes]), 980 / 6561, 245 / 486),
        (FAR * np.vstack([axes, -axes]), (1820 - 400 * size) / 19683, (265 - 100 * size) / 1458),
        (np.reshape(pairs, (-1, size)), 200 / 19683, 25 / 729),
        (CORNER * np.array(list(product((1, -1), repeat=size))), 6859 / 19683 / 2**size, 0.0),
    ]
    weights = [(fine, coarse) for nodes, fine, coarse in groups for _ in nodes]
    return np.vstack([nodes for nodes, *_ in groups]), np.array(weights)


class _Mapped:
    """The density on the cube, whose faces are at infinity. Tails as heavy as a Cauchy's stay bounded there."""

    def __init__(self, target: Target, draws: NDArray):
        self.joint, self.centre = Joint([target]), np.median(draws, axis=0)
        scales = robust_scales(draws)
        scales = np.where(scales > 0, scales, 1e-8 * np.maximum(abs(self.centre), 1e-100))
        standard = (draws - self.centre) / scales
        typical = standard[abs(standard).max(axis=1) < 5]
        covariance = typical.T @ typical / max(len(typical), 1) if len(typical) > 20 else np.eye(len(scales))
        self.factor = REACH * scales[:, None] * np.linalg.cholesky(covariance + 1e-13 * np.eye(len(scales)))
        self.screen: tuple[Joint, float] | None = None
        self.log_volume = float(np.log(self.factor.diagonal()).sum())

    def screen_by(self, prior: Target, positions: NDArray) -> None:
        """Pass over points that the prior rules out, where a solver in the likelihood may take very long."""
        joint = Joint([prior])
        self.screen = joint, float(joint.values(positions).min()) - RULED_OUT

    def log_density(self, points: NDArray) -> NDArray:
        squares = points * points
        positions, values = self.centre + (points / (1 - squares)) @ self.factor.T, np.full(len(points), -np.inf)
        plausible = self.screen[0].values(positions) > self.screen[1] if self.screen else slice(None)
        values[plausible] = self.joint.values(positions[plausible])
        values += np.log(((1 + squares) / np.square(1 - squares)).prod(axis=1)) + self.log_volume
        return np.where(values < np.inf, values, -np.inf)

    def in_cube(self, positions: NDArray) -> NDArray:
        z = np.linalg.solve(self.factor, (positions - self.centre).T).T
        z = z.clip(-1e11, 1e11)
        return 2 * z / (1 + np.sqrt(1 + 4 * z * z))


class _Cells:
    """Boxes that fill the cube. Densities are held relative to the highest that has been seen.

    A witness is a point whose density is known. One far above the nodes of its cell shows a peak between them.
    """

    def __init__(self, mapped: _Mapped, size: int):
        self.mapped, self.size, self.evaluations, self.top = mapped, size, 0, -1e300
        count = FIRST_CELLS[size]
        self.centres = (np.array(list(product(range(count), repeat=size))) + 0.5) * 2 / count - 1
        self.halves = np.full(self.centres.shape, 1 / count)
        self.splits: list[tuple[NDArray, NDArray, NDArray]] = []
        self.witnesses, self.heights, self.homes = np.zeros((0, size)), np.zeros(0), np.zeros(0, int)
        self.sums = np.zeros((0, 2))
        self.sums, self.peaks, self.axes = self._measure(self.centres, self.halves)

    def _log_densities(self, points: NDArray) -> NDArray:
        logs = self.mapped.log_density(points)
        self.evaluations += len(logs)
        if (top := logs.max(initial=-np.inf)) > self.top:
            self.sums *= math.exp(self.top - top)
            self.top = top
        return logs

    def _measure(self, centres: NDArray, halves: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Each cell's two integrals, its highest log density, and the axis along which it is roughest."""
        size, (nodes, weights) = self.size, _rule(self.size)
        logs = self._log_densities((centres[:, None] + halves[:, None] * nodes).reshape(-1, size))
        logs = logs.reshape(len(centres), -1)
        values = np.exp(logs - self.top)
        bends = values[:, 1 : 1 + 4 * size].reshape(-1, 2, 2, size).sum(axis=2) - 2 * values[:, :1, None]
        roughness = abs(bends[:, 0] - bends[:, 1] * (NEAR / FAR) ** 2)
        roughness += (1e-3 * values.max(axis=1)[:, None] + 1e-300) * halves
        return values @ weights * (2 * halves).prod(axis=1)[:, None], logs.max(axis=1), roughness.argmax(axis=1)

    def _moved(self, points: NDArray, homes: NDArray, split: tuple[NDArray, NDArray, NDArray]) -> NDArray:
        uppers, axes, cuts = (array[homes] for array in split)
        return np.where(points[np.arange(len(points)), axes] > cuts, uppers, homes)

    def add_witnesses(self, points: NDArray, all_of_them: bool = True) -> None:
        count, heights = FIRST_CELLS[self.size], self._log_densities(points)
        places = np.minimum((points + 1) * count / 2, count - 1).astype(int)
        homes = np.ravel_multi_index(tuple(places.T), (count,) * self.size)
        for split in self.splits:
            homes = self._moved(points, homes, split)
        kept = heights > (self.top - NEGLIGIBLE_DEPTH if all_of_them else self.peaks[homes] + UNSEEN_RISE)
        self.witnesses = np.vstack([self.witnesses, points[kept]])
        self.heights, self.homes = np.append(self.heights, heights[kept]), np.append(self.homes, homes[kept])

    def look_over_faces(self, least: float) -> None:
        """A rule has no nodes near a cell's faces, so a small cell's mass may run on into a large one unseen."""
        weighty = np.flatnonzero(self.sums[:, 0] > least)
        offsets = 1.02 * np.vstack([np.eye(self.size), -np.eye(self.size)])
        points = (self.centres[weighty, None] + self.halves[weighty, None] * offsets).reshape(-1, self.size)
        self.add_witnesses(points[abs(points).max(axis=1) < EDGE], all_of_them=False)

    def errors(self) -> NDArray:
        errors = abs(self.sums[:, 0] - self.sums[:, 1])
        unseen = self.heights > self.peaks[self.homes] + UNSEEN_RISE
        homes = self.homes[unseen]
        np.maximum.at(errors, homes, np.exp(self.heights[unseen] - self.top) * (2 * self.halves[homes]).prod(axis=1))
        self.axes[homes] = self.halves[homes].argmax(axis=1)
        return errors

    def split(self, chosen: NDArray) -> None:
        """The lower half of each takes its place, and the upper halves come last."""
        count, axes = len(self.centres), self.axes[chosen]
        uppers, cuts = np.zeros(count, np.int32), np.full(count, np.inf)
        uppers[chosen], cuts[chosen] = count + np.arange(len(chosen)), self.centres[chosen, axes]
        self.splits.append((uppers, self.axes.astype(np.int8), cuts))
        self.homes = self._moved(self.witnesses, self.homes, self.splits[-1])
        shifts = np.eye(self.size)[axes] * self.halves[chosen] / 2
        centres = np.vstack([self.centres[chosen] - shifts, self.centres[chosen] + shifts])
        halves = np.tile(self.halves[chosen] - shifts, (2, 1))
        measured = (centres, halves, *self._measure(centres, halves))
        for name, new in zip(("centres", "halves", "sums", "peaks", "axes"), measured, strict=True):
            whole = np.concatenate([getattr(self, name), new[len(chosen) :]])
            whole[chosen] = new[: len(chosen)]
            setattr(self, name, whole)


@np.errstate(all="ignore")
def quadrature(
    target: Target,
    draws: NDArray,
    seconds: float,
    wanted: float | None = None,
    others: NDArray | None = None,
    prior: Target | None = None,
) -> Estimate:
    """The log integral of a target, given rows of draws from it, and `others` that may lie on hills that they missed.

    The first of those are climbed from. The error is the gap between the two rules, summed over the cells.
    """
    size, mapped, generator = target.dimension, _Mapped(target, draws), np.random.default_rng(0)
    if prior:
        mapped.screen_by(prior, draws if others is None else np.vstack([draws, others]))
    cells = _Cells(mapped, size)
    cells.add_witnesses(mapped.in_cube(draws[:: 1 + len(draws) // MOST_WITNESSES]))
    if others is not None:
        starts = mapped.in_cube(others[:CLIMBERS])
        tops = climbed(lambda x: mapped.log_density(x.clip(-EDGE, EDGE)), starts, FIRST_STEP, CLIMBING_STEPS, generator)
        cells.add_witnesses(tops.clip(-EDGE, EDGE))
    most = seconds * 1e9 / (target.density_cost + NODE_NANOSECONDS)
    wanted = min(wanted or 1, WANTED_ERRORS[size])
    for _ in range(MOST_ROUNDS):
        if (errors := cells.errors()).sum() <= (allowed := wanted * cells.sums[:, 0].sum()):
            cells.look_over_faces(allowed / 100)
            errors = cells.errors()
        if errors.sum() <= allowed or cells.evaluations > most:
            break
        order = np.argsort(-errors)
        rest = np.cumsum(errors[order[::-1]])[::-1]
        cells.split(order[rest > max(0.7 * allowed, 1e-3 * errors.sum())][:MOST_SPLITS])
    total = cells.sums[:, 0].sum()
    error = max(cells.errors().sum() / total, LEAST_ERROR) if total > 0 else math.inf
    message = "The quadrature did not settle, so its error may be too small. Use --method nested."
    doubts = (unreliable(message),) if error > LARGEST_TRUSTED_ERROR else ()
    return Estimate("quadrature", float(np.log(total) + cells.top), float(error), doubts)
