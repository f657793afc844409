"""Effective sample sizes and R-hat, as ArviZ defines them."""

import math
from functools import lru_cache
from types import SimpleNamespace

import numpy as np
from numpy.typing import NDArray

from posterity.runtime.precompiled import load_routines

LEAST_DRAWS = 4

# Summing lag by lag stops early on chains that mix. Past this many lags a Fourier transform is cheaper.
MOST_DIRECT_LAGS = 400

BATCHES = 5  # Of each chain.


def figure_routines() -> SimpleNamespace:
    return load_routines("posterity.inference.native.figures")


def split_chains(x: NDArray) -> NDArray:
    """(..., chain, draw) as twice as many chains of half the length. An odd middle draw is left out."""
    *batch, chains, length = x.shape
    if length % 2:
        x = np.delete(x, length // 2, axis=-1)
    return np.ascontiguousarray(x, float).reshape(*batch, 2 * chains, length // 2)


def effective_size(x: NDArray) -> NDArray:
    """The effective sample size for the mean of draws with shape (..., chain, draw)."""
    if x.shape[-1] < LEAST_DRAWS:
        return np.full(x.shape[:-2], np.nan)
    halves = split_chains(x - x[..., :1, :1])
    return _effective_sizes(halves.reshape(-1, *halves.shape[-2:])).reshape(x.shape[:-2])


def _effective_sizes(series: NDArray) -> NDArray:
    """For shape (quantity, half chain, draw). It centres `series` in place."""
    routines = figure_routines()
    count, chains, length = series.shape
    between, sizes = np.empty(count), np.empty(count)
    routines.effective_sizes(series, count, chains, length, MOST_DIRECT_LAGS, between, sizes)
    for slow in np.flatnonzero(sizes < 0):
        padded = 1 << (2 * length - 1).bit_length()
        power = (np.abs(np.fft.rfft(series[slow], padded)) ** 2).mean(axis=0)
        routines.size_from_autocovariance(np.fft.irfft(power) / length, chains, length, between[slow], sizes[slow:])
    return sizes


@lru_cache(maxsize=2)
def _normal_scores(size: int) -> NDArray:
    scores = np.empty(2 * size - 1)
    figure_routines().normal_scores(scores, size)
    return scores


def _sorted_with_places(rows: NDArray) -> tuple[NDArray, NDArray]:
    routines, (count, size) = figure_routines(), rows.shape
    ordered, places, mask = np.empty_like(rows), np.empty(rows.shape, np.int64), (1 << size.bit_length()) - 1
    routines.pack_keys(rows, count, size, mask, places)
    places.sort()
    for row, keys, result in zip(rows, places, ordered, strict=True):
        if not routines.unpack_keys(row, size, mask, keys, result):
            keys[:] = np.argsort(row)
            result[:] = row[keys]
    return ordered, places


def mixing_figures(x: NDArray) -> tuple[NDArray, NDArray]:
    """For draws of shape (quantity, chain, draw): each quantity's sorted draws, and four rows of figures.

    The rows are the bulk ESS, the ESS for the mean, the tail ESS and the rank R-hat.
    """
    count, figures = len(x), np.full((4, len(x)), np.nan)
    if x.shape[2] < LEAST_DRAWS:
        return np.sort(x.reshape(count, -1)), figures
    halves = split_chains(x)
    _, chains, length = halves.shape
    size = chains * length
    halves = halves.reshape(count, size)
    ordered, places = _sorted_with_places(halves)
    all_ordered = np.sort(x.reshape(count, -1)) if x.shape[2] % 2 else ordered
    series = np.zeros((count, 4, size))
    shared = (all_ordered.shape[1], chains, length, _normal_scores(size), np.empty(3 * size, np.int64))
    finite = np.isfinite(all_ordered[:, [0, -1]]).all(axis=1)
    rank_series = figure_routines().rank_series
    for k in np.flatnonzero(finite).tolist():
        rank_series(halves[k], ordered[k], places[k], all_ordered[k], *shared, series[k], figures[3, k:])
    sizes = _effective_sizes(series.reshape(-1, chains, length)).reshape(count, 4).T
    figures[:3] = sizes[0], sizes[1], np.minimum(sizes[2], sizes[3])
    figures[:, ~finite] = np.nan
    return all_ordered, figures


def batch_figures(values: NDArray, batches: int = BATCHES) -> NDArray:
    """For each column of (chain, draw, column), with each chain's last draws cut into so many batches: two rows.

    The first is the variance of the batches' means over the variance within them. The second is the Monte Carlo error
    of the sd, as a share of it.
    """
    chains, length, width = values.shape
    values = values[:, length % batches :]
    if values.dtype != float or values.strides[2] != values.itemsize:
        values = np.ascontiguousarray(values, float)
    spare, figures = np.zeros((2 * chains * batches, width)), np.empty((2, width))
    strides = (values.strides[0] // values.itemsize, values.strides[1] // values.itemsize)
    figure_routines().compare_batches(values, chains, batches, length // batches, width, *strides, spare, figures)
    return figures


def rough_rhat(positions: NDArray) -> float:
    """The largest split R-hat, without ranks, of draws with shape (chain, draw, coordinate). It is for warm-up."""
    if positions.shape[1] < LEAST_DRAWS:
        return np.nan
    return math.sqrt(1 + np.fmax.reduce(batch_figures(positions, 2)[0], initial=0.0))


def slowest_first(figures: NDArray) -> NDArray:
    """The order of the columns of `batch_figures`, taking in turn those that mix worst in mean and in spread."""
    return np.argsort(np.argsort(np.argsort(-figures)).min(axis=0), kind="stable")
