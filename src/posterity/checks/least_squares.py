"""Least-squares tests of a set of standards: outliers, curvature and growing noise."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """A polynomial through points whose noise is proportional to `spreads`."""

    x: NDArray
    y: NDArray
    terms: int
    spreads: NDArray

    @property
    def freedom(self) -> int:
        return len(self.x) - self.terms

    def _projection(self) -> tuple[NDArray, NDArray]:
        basis = np.linalg.qr(np.vander((self.x - self.x.mean()) / self.x.std(), self.terms) / self.spreads[:, None])[0]
        scaled = (self.y - self.y.mean()) / self.spreads
        return scaled - basis @ (basis.T @ scaled), np.square(basis).sum(axis=1)

    @property
    def squares(self) -> float:
        return float(np.square(self._projection()[0]).sum())

    @property
    def residuals(self) -> NDArray:
        return self._projection()[0]

    @property
    def studentised(self) -> NDArray:
        """Each point's distance from the curve through the others, in their sds. NaN where they cannot judge it."""
        residuals, leverages = self._projection()
        if self.freedom < 2:
            return np.full(len(residuals), np.nan)
        room = np.where(leverages < 1 - 1e-9, 1 - leverages, np.nan)
        others = np.maximum(self.squares - residuals**2 / room, 1e-12 * self.squares) / (self.freedom - 1)
        return residuals / np.sqrt(others * room)

    def outlier_chances(self) -> NDArray:
        """For each point, a bound on the chance that any of these points would lie so far out."""
        return np.minimum(1, len(self.x) * _two_sided(self.studentised, self.freedom - 1))

    def curvature_chance(self) -> float:
        """That one more term would improve the fit so much."""
        if self.freedom < 2 or len(np.unique(self.x)) <= self.terms:
            return 1.0
        rest = max(LeastSquares(self.x, self.y, self.terms + 1, self.spreads).squares, 1e-12 * self.squares)
        return float(_two_sided(np.sqrt(max(0, self.squares / rest - 1) * (self.freedom - 1)), self.freedom - 1))

    def growth_chance(self) -> float:
        """That the sizes of the residuals would rise so steadily with the concentration."""
        sizes, count = abs(self.residuals), len(self.x)
        if count < 8 or not np.ptp(sizes) or not np.ptp(abs(self.x)):
            return 1.0
        r = min(np.corrcoef(abs(self.x), sizes)[0, 1], 1 - 1e-12)
        return 1.0 if r <= 0 else float(_two_sided(r * np.sqrt((count - 2) / (1 - r * r)), count - 2)) / 2


def _two_sided(t: NDArray, freedom: int) -> NDArray:
    from scipy.special import stdtr

    return 2 * stdtr(freedom, -abs(t))
