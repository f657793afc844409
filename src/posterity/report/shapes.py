"""The shape of one quantity's distribution, for drawing: known exactly, or estimated from draws."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

BINS = 512
MOST_VALUES = 60  # More distinct values than this are drawn as a curve.
HEAVY_TAILS = 12  # The range of the draws over that of their middle half, which for normal draws is about 5.
KERNEL_ROUGHNESS = 1 / (2 * np.sqrt(np.pi))


@dataclass(frozen=True, eq=False)
class Shape:
    """With `values` the distribution is discrete, and `density` gives probabilities."""

    density: Callable[[NDArray], NDArray]
    quantile: Callable[[Any], Any]
    values: NDArray | None = None
    from_draws: bool = False

    def span(self, tail: float) -> tuple[float, float]:
        low, high = self.quantile(np.array([tail, 1 - tail]))
        return float(low), float(high)


def point_masses(values: NDArray, masses: NDArray) -> Shape:
    order = np.argsort(values)
    values, masses = values[order], masses[order]

    def density(x: NDArray) -> NDArray:
        at = np.searchsorted(values, x).clip(max=len(values) - 1)
        return np.where(values[at] == x, masses[at], 0.0)

    def quantile(probability: Any) -> Any:
        return values[np.searchsorted(np.cumsum(masses), probability).clip(max=len(values) - 1)]

    return Shape(density, quantile, values)


def estimated(draws: NDArray, effective: float = np.nan, smooth: bool = False) -> Shape | None:
    """None if no draw is finite. `effective` is their effective number, and `smooth` insists on a curve."""
    ordered = np.sort(draws[np.abs(draws) < 1e150], axis=None).astype(float)
    if not len(ordered):
        return None
    values, counts = np.unique(ordered, return_counts=True)
    whole = not (values % 1).any()
    few = len(values) <= MOST_VALUES and (whole or 10 * len(values) <= len(ordered))
    if values[-1] - values[0] <= 1e-13 * abs(values[0]):
        return point_masses(values[:1], np.ones(1))
    if few and not smooth:
        return point_masses(values, counts / len(ordered))

    def quantile(probability: Any) -> Any:
        return np.interp(probability, np.linspace(0, 1, len(ordered)), ordered)

    count = float(np.clip(np.nan_to_num(effective, nan=len(ordered)), 2, len(ordered)))
    return Shape(_kernel_estimate(ordered, quantile, count, least_width=0.6 * whole), quantile, from_draws=True)


def _kernel_estimate(ordered: NDArray, quantile: Callable, count: float, least_width: float) -> Callable:
    """Heavy tails are drawn in by asinh first. The kernel is reflected at an end where the draws stop abruptly."""
    least, lower, middle, upper, greatest = quantile([0, 0.25, 0.5, 0.75, 1])
    heavy = greatest - least > HEAVY_TAILS * (upper - lower) > 0
    centre, scale = middle, (upper - lower) if heavy else greatest - least
    if heavy and middle - least < (upper - middle) / 20:  # Spread over orders of magnitude above a bound.
        centre, scale = least, max(quantile(0.1) - least, 1e-140 * (greatest - least), least_width)

    def drawn_in(x: NDArray) -> NDArray:
        return np.arcsinh((x - centre) / scale) if heavy else (x - centre) / scale

    z = drawn_in(ordered)
    usual, few = 1.06 * z.std() * count**-0.2, min(max(5, len(z) // 100), len(z) - 1)
    first = z[0] - 3 * usual * (z[few] - z[0] > usual / 2)
    last = z[-1] + 3 * usual * (z[-1] - z[-1 - few] > usual / 2)
    length = last - first
    masses = np.bincount(((z - first) / length * BINS).astype(int).clip(max=BINS - 1), minlength=BINS) / len(z)
    spectrum = np.fft.rfft(np.concatenate([masses, masses[::-1]]))
    frequencies = np.pi * np.arange(BINS + 1) / length
    width = max(_bandwidth(spectrum, frequencies, length, usual, count), least_width / scale, length / BINS)
    heights = np.fft.irfft(spectrum * np.exp(-0.5 * (frequencies * width) ** 2))[:BINS].clip(0) * BINS / length
    places = np.linspace(first, last, BINS)

    def density(x: NDArray) -> NDArray:
        slope = 1 / (np.hypot(x - centre, scale) if heavy else scale)
        return np.interp(drawn_in(x), places, heights, left=0, right=0) * slope

    return density


def _bandwidth(spectrum: NDArray, frequencies: NDArray, length: float, widest: float, count: float) -> float:
    """Silverman's, narrowed by the plug-in rule where the density bends more than a normal, as between two modes."""
    width = widest
    bending = np.abs(spectrum) ** 2 * frequencies**4 / (2 * length)
    for _ in range(5):
        roughness = bending @ np.exp(-((1.5 * width * frequencies) ** 2))
        width = min(widest, (KERNEL_ROUGHNESS / (count * max(roughness, 1e-300))) ** 0.2)
    return width
