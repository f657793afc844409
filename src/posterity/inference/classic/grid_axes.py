"""The axes of a grid: listed values, whole numbers, or nodes that move to where a real unknown's mass is."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.inference.classic.bounds import onto_bounds
from posterity.inference.classic.marginals import interpolated

NEGLIGIBLE = 1e-14  # Of the heaviest node's weight.
FARTHEST = 1e15
FARTHEST_LOG = 700.0
FIRST_COUNTS = 64


@dataclass(frozen=True, eq=False)
class Points:
    """Values that have all of the mass. `width` is that of the bins whose midpoints they are, if they are."""

    nodes: NDArray
    width: float | None = None
    is_open = False  # Whether there may be mass where it has no node.

    @property
    def log_volumes(self) -> NDArray:
        return np.zeros(len(self.nodes))

    def refitted(self, weights: NDArray) -> "Points | None":
        return None

    def open_weight(self, weights: NDArray) -> float:
        return 0.0


@dataclass(frozen=True, eq=False)
class Counts(Points):
    """A run of whole numbers, which grows while an end that is not a bound still has mass."""

    lower: float = -math.inf
    upper: float = math.inf

    @property
    def is_open(self) -> bool:  # type: ignore[override]
        return math.isinf(self.upper - self.lower)

    @classmethod
    def between(cls, lower: float, upper: float) -> "Counts":
        first = lower if lower > -math.inf else min(upper, FIRST_COUNTS) - 2 * FIRST_COUNTS
        last = upper if upper < math.inf else max(lower, 0) + FIRST_COUNTS
        return cls(np.arange(math.ceil(first), math.floor(last) + 1, dtype=float), None, lower, upper)

    def _open_ends(self, weights: NDArray) -> NDArray:
        inside = np.array([self.nodes[0] - 1 >= self.lower, self.nodes[-1] + 1 <= self.upper])
        return inside * (weights[[0, -1]] if weights.any() else 1)

    def refitted(self, weights: NDArray) -> "Counts | None":
        down, up = (self._open_ends(weights) > NEGLIGIBLE * weights.max()) * len(self.nodes)
        nodes = np.arange(max(self.nodes[0] - down, self.lower), min(self.nodes[-1] + up, self.upper) + 1)
        return replace(self, nodes=nodes) if down or up else None


@dataclass(frozen=True, eq=False)
class Stretched:
    """Nodes at `z = centre + scale sinh(t)` for evenly spaced `t`, where `z` maps the unknown's range to the line.

    The plain sum over them converges geometrically for a smooth density, heavy tails and poles at a bound included.
    Each of the `anchors` is the centre and scale of a further peak, whose `arcsinh` adds to `t` and so draws nodes.
    """

    lower: float
    upper: float
    count: int
    centre: float = 0.0
    scale: float = 1.0
    ends: tuple[float, float] = (-math.inf, math.inf)  # Of `z`.
    anchors: tuple[tuple[float, float], ...] = ()
    is_open = True

    @cached_property
    def limits(self) -> tuple[float, float]:
        """How far `z` can go before the unknown overflows, or rounds to its bound."""
        low, high = math.isfinite(self.lower), math.isfinite(self.upper)
        if not (low or high):
            return -FARTHEST, FARTHEST
        width = self.upper - self.lower if low and high else 1.0

        def nearest(bound: float) -> float:
            return max(math.log(abs(bound) * 4e-16 / width + 1e-305), -FARTHEST_LOG)

        if low and high:
            return nearest(self.lower), -nearest(self.upper)
        return (nearest(self.lower), FARTHEST_LOG) if low else (-FARTHEST_LOG, -nearest(self.upper))

    @property
    def _crowds(self) -> tuple[tuple[float, float], ...]:
        return (self.centre, self.scale), *self.anchors

    def _t(self, z: NDArray) -> Any:
        return sum(np.arcsinh((z - centre) / scale) for centre, scale in self._crowds)

    def _crowding(self, z: NDArray) -> Any:
        """The derivative of `t`."""
        return sum(1 / np.hypot(z - centre, scale) for centre, scale in self._crowds)

    @cached_property
    def steps(self) -> NDArray:
        first, last = self._t(np.clip(self.ends, *self.limits))
        return np.linspace(first, last, self.count)

    @property
    def _step(self) -> float:
        return (self.steps[-1] - self.steps[0]) / (self.count - 1)

    def _line(self, places: NDArray) -> NDArray:
        t = self.steps[0] + places * self._step
        if not self.anchors:
            return self.centre + self.scale * np.sinh(t)
        shares = np.linspace(-1, 1, 4001)
        table = [centre + scale * np.sinh(shares * np.log(10 * FARTHEST / scale)) for centre, scale in self._crowds]
        known = np.unique(table)
        z = np.interp(t, self._t(known), known)
        for _ in range(3):  # Newton's method.
            z = z - (self._t(z) - t) / self._crowding(z)
        return z

    @cached_property
    def line(self) -> NDArray:
        return self._line(np.arange(self.count))

    def at(self, places: NDArray) -> NDArray:
        """The unknown at fractional indices."""
        return self.unknown(self._line(np.clip(places, 0, self.count - 1)))

    def unknown(self, z: NDArray) -> NDArray:
        return onto_bounds(z, self.lower, self.upper)

    @np.errstate(divide="ignore")
    def places_of(self, values: NDArray) -> NDArray:
        z = values = np.clip(values, self.lower, self.upper)
        if math.isfinite(self.lower) or math.isfinite(self.upper):
            above = np.log(values - self.lower) if math.isfinite(self.lower) else 0
            z = above - (np.log(self.upper - values) if math.isfinite(self.upper) else 0)
        return np.interp(self._t(z), self.steps, np.arange(self.count))

    @cached_property
    def nodes(self) -> NDArray:
        return self.unknown(self.line)

    def log_slopes(self, z: NDArray) -> NDArray:
        """Of the unknown, along `z`."""
        if math.isfinite(self.lower) and math.isfinite(self.upper):
            return math.log(self.upper - self.lower) - np.logaddexp(0, z) - np.logaddexp(0, -z)
        return z if math.isfinite(self.lower) else -z if math.isfinite(self.upper) else np.zeros(len(z))

    @property
    def log_volumes(self) -> NDArray:
        return np.log(self._step / self._crowding(self.line)) + self.log_slopes(self.line)

    def open_weight(self, weights: NDArray) -> float:
        """The density at the ends, for each unit of `t`."""
        return weights[[0, -1]].max() / self._step

    def anchored(self, centres: NDArray, sds: NDArray) -> "Stretched":
        """With room and nodes for these peaks too."""
        anchors: list[tuple[float, float]] = []
        for centre, sd in zip(centres, sds, strict=True):
            if all(np.hypot(centre - other, scale) > 6 * sd for other, scale in anchors):
                anchors.append((centre, 3 * sd))
        ends = min(self.ends[0], *(centres - 20 * sds)), max(self.ends[1], *(centres + 20 * sds))
        return replace(self, anchors=tuple(anchors), ends=ends)

    def refitted(self, weights: NDArray) -> "Stretched | None":
        """An axis that suits these weights of the nodes better, or `None` if this one suits them."""
        if not weights.any():
            return None
        edges = np.arange(self.count + 1) - 0.5
        quartiles = self._line(np.interp([0.25, 0.5, 0.75], np.append(0, np.cumsum(weights)) / weights.sum(), edges))
        centre = float(np.clip(quartiles[1], *self.limits))
        scale = max(1.5 * (quartiles[2] - quartiles[0]), 1e-13 * abs(centre), 1e-300)
        held = np.flatnonzero(weights > NEGLIGIBLE * weights.max())
        ends = self._line(np.array([held[0] - 1, held[-1] + 1]))
        # A peak that falls between nodes says little about where its mass ends, and a ridge may lead it away.
        margin = 8 * scale if weights.max() > 0.3 * weights.sum() else 2 * scale
        ends = centre + np.array([min(ends[0] - centre, -margin), max(ends[1] - centre, margin)])
        at_ends = np.array([held[0] == 0, held[-1] == self.count - 1])
        ends = np.clip(centre + (ends - centre) * np.where(at_ends, 4, 1), *self.limits)
        new = replace(self, centre=centre, scale=scale, ends=(ends[0], ends[1]))
        old_ends = np.clip(self.ends, *self.limits)
        grown = (at_ends & (ends != old_ends)).any()
        shrunk = np.ptp(new._t(old_ends)) > 1.25 * np.ptp(new.steps)
        moved = abs(centre - self.centre) > 0.5 * scale or not 0.6 < scale / self.scale < 1.6
        return new if grown or shrunk or moved else None

    @staticmethod
    def below(weights: NDArray, places: NDArray) -> NDArray:
        """The mass below fractional indices of the first axis: the trapezium rule with its end correction."""
        padded = np.concatenate([weights[:1], weights, weights[-1:]])
        return interpolated(np.cumsum(weights, axis=0) - weights / 2 - (padded[2:] - padded[:-2]) / 24, places)


Axis = Points | Stretched
