"""The summary's figures for sorted draws, after Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021)."""

import math
from collections.abc import Callable
from typing import Any

from numba import float64, int64

from posterity.inference.native.batches import compare_batches
from posterity.inference.native.ranks import fold, normal_scores, pack_keys, score_ranks, unpack_keys
from posterity.runtime.routines import DOUBLES, INTEGERS, Pointer, as_doubles, exported, routine, shifted

__all__ = ["compare_batches", "normal_scores", "pack_keys", "unpack_keys"]  # Compiled with the routines here.

TAIL = 0.05


def summing(function: Callable) -> Any:
    return routine(function, fastmath={"reassoc", "contract"})


@summing
def total(x: Pointer, size: int) -> float:
    result = 0.0
    for i in range(size):
        result += x[i]
    return result


@summing
def inner(x: Pointer, y: Pointer, size: int) -> float:
    result = 0.0
    for i in range(size):
        result += x[i] * y[i]
    return result


@routine
def centre(series: Pointer, chains: int, length: int) -> float:
    """Take each chain's mean from it, and return the variance of those means."""
    grand_mean, squares = 0.0, 0.0
    for chain in range(chains):
        x = shifted(series, chain * length)
        mean = total(x, length) / length
        for i in range(length):
            x[i] -= mean
        change = mean - grand_mean
        grand_mean += change / (chain + 1)
        squares += change * (mean - grand_mean)
    return squares / (chains - 1)


@routine
def scale_reduction(series: Pointer, chains: int, length: int, between: float) -> float:
    within = inner(series, series, chains * length) / (chains * (length - 1))
    return math.sqrt((length - 1) / length + between / within)


@routine
def autocovariance(series: Pointer, chains: int, length: int, lag: int) -> float:
    if chains == 0:
        return series[lag]
    result = 0.0
    for chain in range(chains):
        x = shifted(series, chain * length)
        result += inner(x, shifted(x, lag), length - lag)
    return result / (chains * length)


@routine
def geyer_size(series: Pointer, chains: int, length: int, size: int, between: float, most_lags: int) -> float:
    """The effective size of centred chains, or -1 if that takes more than `most_lags`.

    With `chains` 0, `series` holds the autocovariances themselves.
    """
    variance = autocovariance(series, chains, length, 0)
    within, pooled = variance * length / (length - 1), variance + between
    if pooled == 0:
        return float(size)
    time, least_pair, lag, even = -1.0, math.inf, 0, 1.0
    while True:
        pair = even + 1 - (within - autocovariance(series, chains, length, lag + 1)) / pooled
        if not pair > 0 or lag + 1 >= length - 3:
            break
        least_pair = min(least_pair, pair)
        time += 2 * least_pair
        lag += 2
        if lag > most_lags:
            return -1.0
        even = 1 - (within - autocovariance(series, chains, length, lag)) / pooled
    if even > 0 or pair >= 0:
        time += even
    return size / max(time, 1 / math.log10(size)) if pair == pair else math.nan


@exported(DOUBLES, int64, int64, int64, int64, DOUBLES, DOUBLES)
def effective_sizes(
    series: Pointer, count: int, chains: int, length: int, most_lags: int, between: Pointer, sizes: Pointer
) -> int:
    """Centre each of `count` sets of chains and find its effective size."""
    for k in range(count):
        x = shifted(series, k * chains * length)
        between[k] = centre(x, chains, length)
        sizes[k] = geyer_size(x, chains, length, chains * length, between[k], most_lags)
    return 0


@exported(DOUBLES, int64, int64, float64, DOUBLES)
def size_from_autocovariance(covariances: Pointer, chains: int, length: int, between: float, size: Pointer) -> int:
    size[0] = geyer_size(covariances, 0, length, chains * length, between, length)
    return 0


@routine
def quantile(ordered: Pointer, size: int, probability: float) -> float:
    place = probability * (size - 1)
    below = int(place)
    return ordered[below] + (place - below) * (ordered[below + 1] - ordered[below])


@exported(DOUBLES, int64, int64, int64, DOUBLES)
def describe(ordered: Pointer, count: int, size: int, inside: int, figures: Pointer) -> int:
    """For each sorted row: the mean, the sd, and the narrowest interval that spans `inside` gaps."""
    for k in range(count):
        x, out = shifted(ordered, k * size), shifted(figures, 4 * k)
        middle = x[size // 2]
        offset, squares, best, narrowest = 0.0, 0.0, 0, math.inf
        for i in range(size):
            offset += x[i] - middle
            squares += (x[i] - middle) ** 2
        for i in range(size - inside):
            if x[i + inside] - x[i] < narrowest:
                best, narrowest = i, x[i + inside] - x[i]
        out[0], out[1] = middle + offset / size, math.sqrt((squares - offset * offset / size) / (size - 1))
        out[2], out[3] = x[best], x[best + inside]
    return 0


@exported(DOUBLES, DOUBLES, INTEGERS, DOUBLES, int64, int64, int64, DOUBLES, INTEGERS, DOUBLES, DOUBLES)
def rank_series(
    split: Pointer,
    ordered: Pointer,
    places: Pointer,
    all_ordered: Pointer,
    all_size: int,
    chains: int,
    length: int,
    scores: Pointer,
    spare: Pointer,
    series: Pointer,
    rhat: Pointer,
) -> int:
    """R-hat of one quantity's half chains, and four series: its normal scores, itself, and its two tails' indicators.

    `all_ordered` also holds the middle draws that splitting chains of odd length leaves out. `spare` has three rows.
    """
    size = chains * length
    distances, folded_places, firsts = as_doubles(spare), shifted(spare, size), shifted(spare, 2 * size)
    fold(ordered, places, size, firsts, distances, folded_places)
    score_ranks(distances, folded_places, size, scores, firsts, series)
    folded = scale_reduction(series, chains, length, centre(series, chains, length))

    score_ranks(ordered, places, size, scores, firsts, series)
    median = ordered[size // 2]
    low, high = quantile(all_ordered, all_size, TAIL), quantile(all_ordered, all_size, 1 - TAIL)
    for i in range(size):
        distances[i] = series[i]
    for i in range(size):
        series[size + i] = split[i] - median
        series[2 * size + i] = split[i] <= low
        series[3 * size + i] = split[i] <= high
    bulk = scale_reduction(distances, chains, length, centre(distances, chains, length))
    rhat[0] = folded if folded > bulk else bulk
    return 0
