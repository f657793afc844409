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
from posterity.evidence.space import density_cost
from posterity.inference.joint import Joint

MOST_DIMENSIONS = 5
FIRST_CELLS = {1: 64, 2: 12, 3: 4, 4: 3, 5: 2}  # Along each axis.
WANTED_ERRORS = {1: 1e-7, 2: 1e-5, 3: 5e-4, 4: 2e-3, 5: 5e-3}
LEAST_ERROR, LARGEST_TRUSTED_ERROR = 1e-6, 0.05
NODE_NANOSECONDS = 100.0
MOST_ROUNDS = 200
MOST_WITNESSES = 1000
REACH = 2.0  # In the draws' standard deviations: the scale of the map.
UNSEEN_RATIO = 4.0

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
        self.log_volume = float(np.log(self.factor.diagonal()).sum())

    def log_density(self, points: NDArray) -> NDArray:
        squares = points * points
        values = self.joint.values(self.centre + (points / (1 - squares)) @ self.factor.T)
        values += np.log(((1 + squares) / np.square(1 - squares)).prod(axis=1)) + self.log_volume
        return np.where(values < np.inf, values, -np.inf)

    def in_cube(self, positions: NDArray) -> NDArray:
        z = np.linalg.solve(self.factor, (positions - self.centre).T).T
        return 2 * z / (1 + np.sqrt(1 + 4 * z * z))


class _Cells:
    """Boxes that fill the cube. Densities are held relative to the highest that has been seen."""

    def __init__(self, mapped: _Mapped, size: int, witnesses: NDArray):
        self.mapped, self.size, self.evaluations = mapped, size, 0
        self.witnesses, self.witnessed = witnesses, mapped.log_density(witnesses)
        self.top, count = self.witnessed.max(), FIRST_CELLS[size]
        self.centres = (np.array(list(product(range(count), repeat=size))) + 0.5) * 2 / count - 1
        self.halves = np.full(self.centres.shape, 1 / count)
        places = np.minimum((witnesses + 1) * count / 2, count - 1).astype(int)
        self.homes = np.ravel_multi_index(tuple(places.T), (count,) * size)
        self.sums = np.zeros((0, 2))
        self.sums, self.peaks, self.axes = self._measure(self.centres, self.halves)

    def _measure(self, centres: NDArray, halves: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Each cell's two integrals, its highest log density, and the axis along which it is roughest."""
        size, (nodes, weights) = self.size, _rule(self.size)
        logs = self.mapped.log_density((centres[:, None] + halves[:, None] * nodes).reshape(-1, size))
        logs = logs.reshape(len(centres), -1)
        self.evaluations += logs.size
        if (top := logs.max()) > self.top:
            self.sums *= math.exp(self.top - top)
            self.top = top
        values = np.exp(logs - self.top)
        near, far = (
            values[:, 1 : 1 + 4 * size].reshape(-1, 2, 2, size).sum(axis=2) - 2 * values[:, :1, None]
        ).swapaxes(0, 1)
        roughness = abs(near - far * (NEAR / FAR) ** 2) + 1e-3 * values.max(axis=1)[:, None] * halves + 1e-300 * halves
        return values @ weights * (2 * halves).prod(axis=1)[:, None], logs.max(axis=1), roughness.argmax(axis=1)

    def errors(self) -> NDArray:
        """A cell that holds a draw far denser than its nodes may be out by that density over all its volume."""
        errors = abs(self.sums[:, 0] - self.sums[:, 1])
        unseen = self.witnessed > self.peaks[self.homes] + math.log(UNSEEN_RATIO)
        homes = self.homes[unseen]
        np.maximum.at(errors, homes, np.exp(self.witnessed[unseen] - self.top) * (2 * self.halves[homes]).prod(axis=1))
        self.axes[homes] = self.halves[homes].argmax(axis=1)
        return errors

    def split(self, chosen: NDArray) -> None:
        """The lower half of each takes its place, and the upper halves come last."""
        count, axes = len(self.centres), self.axes[chosen]
        uppers = np.full(count, -1)
        uppers[chosen] = count + np.arange(len(chosen))
        along = self.axes[self.homes]
        above = self.witnesses[np.arange(len(along)), along] > self.centres[self.homes, along]
        self.homes = np.where((uppers[self.homes] >= 0) & above, uppers[self.homes], self.homes)
        shifts = np.eye(self.size)[axes] * self.halves[chosen] / 2
        centres = np.vstack([self.centres[chosen] - shifts, self.centres[chosen] + shifts])
        halves = np.tile(self.halves[chosen] - shifts, (2, 1))
        measured = (centres, halves, *self._measure(centres, halves))
        for name, new in zip(("centres", "halves", "sums", "peaks", "axes"), measured, strict=True):
            whole = np.concatenate([getattr(self, name), new[len(chosen) :]])
            whole[chosen] = new[: len(chosen)]
            setattr(self, name, whole)


@np.errstate(all="ignore")
def quadrature(target: Target, draws: NDArray, seconds: float, wanted: float | None = None) -> Estimate:
    """The log integral of a target, given rows of draws from it. The error is the two rules' gap, summed over cells."""
    size, mapped = target.dimension, _Mapped(target, draws)
    cells = _Cells(mapped, size, mapped.in_cube(draws[:: 1 + len(draws) // MOST_WITNESSES]))
    most = seconds * 1e9 / (density_cost(target) + NODE_NANOSECONDS)
    wanted = min(wanted or 1, WANTED_ERRORS[size])
    for round in range(MOST_ROUNDS + 1):
        errors, total = cells.errors(), cells.sums[:, 0].sum()
        if errors.sum() <= wanted * total or cells.evaluations > most or round == MOST_ROUNDS:
            break
        order = np.argsort(-errors)
        cells.split(order[: 1 + np.searchsorted(np.cumsum(errors[order]), 0.9 * errors.sum())])
    error = max(errors.sum() / total, LEAST_ERROR) if total > 0 else math.inf
    message = "The quadrature did not settle, so its error may be too small. Use --method nested."
    doubts = (unreliable(message),) if error > LARGEST_TRUSTED_ERROR else ()
    return Estimate("quadrature", float(np.log(total) + cells.top), float(error), doubts)
