"""Uniform and normal variates from a chain's own stream, inlined because a transition may cost under 100 ns."""

import math

import numpy as np
from numba import int64, uint64

from posterity.runtime.routines import Record, inlined, routine

# Marsaglia and Tsang's ziggurat (2000): 256 strips of equal area, the lowest of which runs on into the tail.
STRIPS = 256
TAIL_START = 3.6541528853610088


def _strip_edges() -> np.ndarray:
    height = math.exp(-0.5 * TAIL_START**2)
    area = TAIL_START * height + math.sqrt(math.pi / 2) * math.erfc(TAIL_START / math.sqrt(2))
    edges = [area / height, TAIL_START]
    while len(edges) < STRIPS:
        height += area / edges[-1]
        edges.append(math.sqrt(-2 * math.log(height)))
    return np.array([*edges, 0.0])


EDGES = _strip_edges()


@inlined
def random_bits(chain: Record) -> int:
    """SFC64, as in NumPy."""
    state = chain.stream
    a, b, c, counter = state[0], state[1], state[2], state[3]
    result = a + b + counter
    state[0], state[1] = b ^ (b >> uint64(11)), c + (c << uint64(3))
    state[2], state[3] = ((c << uint64(24)) | (c >> uint64(40))) + result, counter + uint64(1)
    return result


@inlined
def uniform(chain: Record) -> float:
    return (int64(random_bits(chain) >> uint64(12)) + 0.5) * 2.0**-52


@routine
def normal_from_edge(chain: Record, strip: int, x: float) -> float:
    """Finish a draw that fell outside its strip's inner rectangle. NaN means that it must start again."""
    if strip == 0:
        while True:
            excess = -math.log(uniform(chain)) / TAIL_START
            if -2 * math.log(uniform(chain)) > excess * excess:
                return math.copysign(TAIL_START + excess, x)
    outer, inner = EDGES[strip], EDGES[strip + 1]
    low, high = math.exp(-0.5 * outer * outer), math.exp(-0.5 * inner * inner)
    return x if low + uniform(chain) * (high - low) < math.exp(-0.5 * x * x) else math.nan


@inlined
def normal(chain: Record) -> float:
    while True:
        bits = int64(random_bits(chain))
        strip = bits & (STRIPS - 1)
        x = ((bits >> 11) + 0.5) * 2.0**-52 * EDGES[strip]
        if abs(x) < EDGES[strip + 1]:
            return x
        x = normal_from_edge(chain, strip, x)
        if x == x:
            return x
