"""Sorts draws together with their places, and gives them the normal scores of their ranks.

NumPy sorts integers three times as fast as it finds an order, so a draw's place rides in the low bits of its key.
"""

import math

from numba import int64

from posterity.runtime.routines import DOUBLES, INTEGERS, Pointer, as_doubles, as_integers, exported, routine, shifted

SIZE_BITS = (1 << 63) - 1
MOST_MOVES = 8  # For each draw, in mending the order that the lost bits spoilt.


@exported(DOUBLES, int64, int64, int64, INTEGERS)
def pack_keys(values: Pointer, count: int, size: int, place_mask: int, keys: Pointer) -> int:
    for k in range(count):
        x, key = shifted(values, k * size), shifted(keys, k * size)
        origin = x[0]
        for i in range(size):
            as_doubles(key)[i] = x[i] - origin
        for i in range(size):  # A negative double's bits grow as it falls.
            key[i] = (key[i] ^ ((key[i] >> 63) & SIZE_BITS)) & ~place_mask | i
    return 0


@exported(DOUBLES, int64, int64, INTEGERS, DOUBLES)
def unpack_keys(values: Pointer, size: int, place_mask: int, keys: Pointer, ordered: Pointer) -> int:
    """Turn sorted keys into places, and fill `ordered`. Returns 0 if a draw is not finite or many are nearly tied."""
    moves_left = MOST_MOVES * size
    for i in range(size):
        place, slot = keys[i] & place_mask, i
        value = values[place]
        while slot and ordered[slot - 1] > value:
            ordered[slot], keys[slot] = ordered[slot - 1], keys[slot - 1]
            slot, moves_left = slot - 1, moves_left - 1
        ordered[slot], keys[slot] = value, place
        if moves_left < 0 or not abs(value) < math.inf:
            return 0
    return 1


@exported(DOUBLES, int64)
def normal_scores(scores: Pointer, size: int) -> int:
    """`scores[i + j]` becomes the normal score of a tie that runs from sorted place i to j."""
    z = 0.0
    for k in range(size - 1, -1, -1):
        probability = (0.5 * k + 0.625) / (size + 0.25)
        for _ in range(20):  # Halley's method, from the neighbouring score.
            ratio = (0.5 * math.erfc(-z / math.sqrt(2)) - probability) * math.sqrt(2 * math.pi) * math.exp(0.5 * z * z)
            z -= ratio / (1 + 0.5 * z * ratio)
            if abs(ratio) < 1e-5:
                break
        scores[k], scores[2 * size - 2 - k] = z, -z
    return 0


@routine
def score_ranks(values: Pointer, places: Pointer, size: int, scores: Pointer, firsts: Pointer, series: Pointer) -> None:
    """Ties are common and come at random, so they are found without a branch. `firsts` is spare."""
    first, last = 0, size - 1
    firsts[0] = 0
    for i in range(1, size):
        firsts[i] = first = max(first, i * (values[i] != values[i - 1]))
    for i in range(size - 1, -1, -1):
        series[places[i]] = scores[firsts[i] + last]
        last -= (firsts[i] == i) * (last - i + 1)


@routine
def fold(ordered: Pointer, places: Pointer, size: int, spare: Pointer, distances: Pointer, folded: Pointer) -> None:
    """Sort the distances from the median, and their places, by merging inwards from both ends."""
    median = 0.5 * (ordered[size // 2 - 1] + ordered[size // 2])
    for i in range(size):
        as_doubles(spare)[i] = abs(ordered[i] - median)
    left, right = 0, size - 1
    for i in range(size - 1, -1, -1):
        go_left = int(spare[left] > spare[right])  # As integers, which compare sooner.
        as_integers(distances)[i] = max(spare[left], spare[right])
        folded[i] = places[right + go_left * (left - right)]
        left, right = left + go_left, right - 1 + go_left
