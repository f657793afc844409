"""The metric that chains share, and the memory and the effort that its fit may use."""

from types import SimpleNamespace

import numpy as np
from numpy.typing import NDArray

from posterity.inference.native.layout import BLOCK_DOUBLES, DENSE, METRIC_FIT, padded
from posterity.runtime.precompiled import load_routines
from posterity.runtime.workspace import aligned_empty, aligned_zeros, array_address

ALWAYS_SEARCHED = 16

# Nanoseconds, as measured on one machine. Only their ratios to a gradient's cost matter.
STEP_NANOSECONDS = 25.0
STEP_NANOSECONDS_A_BLOCK = 6.0


class Metric:
    """A step of `v` in whitened coordinates moves the position by `scale * (S @ v)`, for a symmetric matrix S.

    If `rank` is `DENSE`, `factor` is S. Otherwise its rows are pairs (u, w), and S = I + the sum of `outer(u, w)`.
    There is `room` for this many rows of it.
    """

    def __init__(self, scale: NDArray, room: int = 0):
        self.rank, self.room = 0, padded(room)
        self.rows = aligned_zeros(1 + self.room, padded(len(scale)))
        self.scale = self.rows[0, : len(scale)]
        self.scale[:] = scale

    @classmethod
    def of(cls, scale: NDArray, rank: int, factor: NDArray) -> "Metric":
        metric = cls(scale, len(factor))
        metric.rank = rank
        if rank < DENSE or factor.shape != (len(scale) if rank == DENSE else 2 * rank, len(scale)):
            raise ValueError("its metric has the wrong size")
        metric.factor[:] = factor
        return metric

    @property
    def factor(self) -> NDArray:
        dimension = len(self.scale)
        return self.rows[1 : 1 + (dimension if self.rank == DENSE else 2 * self.rank), :dimension]

    def __str__(self) -> str:
        return {0: "diagonal", DENSE: "dense"}.get(self.rank, f"rank {self.rank}")


def step_nanoseconds(dimension: int, gradient_cost: float) -> float:
    """The cost of a leapfrog step with a diagonal metric."""
    return gradient_cost + STEP_NANOSECONDS + STEP_NANOSECONDS_A_BLOCK * padded(dimension) / BLOCK_DOUBLES


def affordable_directions(dimension: int, draws: int, nanoseconds: float) -> int:
    """How many directions a fit can search in about this time."""
    count = dimension
    while count > ALWAYS_SEARCHED and 0.45 * count**3 + 25 * count**2 + 0.15 * draws * dimension * count > nanoseconds:
        count = int(0.8 * count)
    return count


class MetricFitter:
    """Fits one model's metrics. `roughness` and `excess` describe the latest, as `native.fisher` says."""

    def __init__(self, dimension: int, step_cost: float):
        self.routines, self.step_cost = fitting_routines(), step_cost
        self.roughness, self.excess = np.inf, np.zeros(dimension)
        self.memory, self._record = np.empty(0), np.empty(1, METRIC_FIT)

    def __call__(
        self, metric: Metric, positions: NDArray, gradients: NDArray, searched: int, keep_all: bool, walled: bool
    ) -> Metric:
        """From C-ordered draws of shape (draw, chain, coordinate). The old metric's memory is reused if it can be."""
        (draws, chains, size), dimension = positions.shape, len(metric.scale)
        # A dense factor is the cheaper form only while it is not many times larger than a low-rank one.
        if metric.room < (room := min(dimension, 4 * searched) + BLOCK_DOUBLES if searched > 1 else 0):
            metric = Metric(metric.scale, room)
        if len(self.memory) < (needed := memory_needed(draws * chains + chains, dimension, searched)):
            self.memory = aligned_empty(8 * 4 * needed).view(float)  # Later rounds are longer.
        self._record[0] = (
            draws,
            chains,
            size,
            dimension,
            searched,
            metric.room,
            keep_all,
            walled,
            self.step_cost,
            0,
            0,
        )
        self.routines.fit_metric(
            array_address(self._record), positions, gradients, self.memory, metric.rows, self.excess
        )
        *_, metric.rank, self.roughness = self._record.item()
        return metric


def fitting_routines() -> SimpleNamespace:
    return load_routines("posterity.inference.native.fisher")


def memory_needed(rows: int, dimension: int, searched: int) -> int:
    """A bound on the doubles that a fit takes. Pages that it leaves untouched cost nothing."""
    width, count = padded(dimension), padded(1 + min(searched, dimension, rows))
    return rows * (2 * width + 8 * count) + 16 * (width + count) * (count + 1)
