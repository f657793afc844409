"""Uniform and normal variates from a chain's own stream, inlined because a transition may cost under 100 ns."""

import math
from typing import Any

import numpy as np
from numba import int64, uint64

from posterity.runtime.routines import Pointer, Record, inlined, routine

State = tuple[Any, Any, Any, Any]  # Unsigned words.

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
def next_state(state: State) -> tuple[int, State]:
    """SFC64, as in NumPy."""
    a, b, c, counter = state
    bits = a + b + counter
    turned = (c << uint64(24)) | (c >> uint64(40))
    return bits, (b ^ (b >> uint64(11)), c + (c << uint64(3)), turned + bits, counter + uint64(1))


@inlined
def get_state(chain: Record) -> State:
    return chain.stream[0], chain.stream[1], chain.stream[2], chain.stream[3]


@inlined
def set_state(chain: Record, state: State) -> None:
    chain.stream[0], chain.stream[1], chain.stream[2], chain.stream[3] = state


@inlined
def random_bits(chain: Record) -> int:
    bits, state = next_state(get_state(chain))
    set_state(chain, state)
    return bits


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
def normal_from(chain: Record, state: State) -> tuple[float, State]:
    """The caller holds the chain's state, so that it can stay in registers from one draw to the next."""
    while True:
        bits, state = next_state(state)
        strip = int64(bits) & (STRIPS - 1)
        x = ((int64(bits) >> 11) | 1) * (2.0**-52 * EDGES[strip])
        if abs(x) < EDGES[strip + 1]:
            return x, state
        set_state(chain, state)
        x, state = normal_from_edge(chain, strip, x), get_state(chain)
        if x == x:
            return x, state


@inlined
def normal(chain: Record) -> float:
    x, state = normal_from(chain, get_state(chain))
    set_state(chain, state)
    return x


@inlined
def fill_normal(chain: Record, values: Pointer, count: int) -> None:
    state = get_state(chain)
    for i in range(count):
        values[i], state = normal_from(chain, state)
    set_state(chain, state)
