"""Where to climb from, to find modes that are far from a known one, and whether two peaks share a hill."""

import math

from numba import float64, int64

from posterity.inference.native.dynamics import CHAIN_RECORD, evaluate, row
from posterity.inference.native.layout import BOUNDED, CLIMB_ROWS, GRADIENT, MOST_RISES, WIDE_RADII
from posterity.inference.native.variates import normal, uniform
from posterity.runtime.routines import DOUBLES, Pointer, Record, as_doubles, exported, routine, shifted

RAY, GROWTH, SIGNS, PULLED_BACK, FIRST_TURN = range(CLIMB_ROWS, CLIMB_ROWS + 5)

FARTHEST = 1e4  # In a coordinate's scales, or its own units if those are larger.
BOUNDED_REACH = 5.0  # On a log or log-odds scale.
FIRST_DISTANCE, DISTANCE_GROWTH = 4.0, 1.5
MOST_AXES = 8
SCREENING_POINTS = 22

SHALLOWEST_VALLEY = 2.0
VALLEY_PLACES = (0.5, 0.25, 0.75, 0.1, 0.9, 0.02, 0.98)


@routine
def numbers(chain: Record, index: int) -> Pointer:
    return as_doubles(row(chain, index))


@routine
def farthest(chain: Record, scale: Pointer, i: int) -> float:
    return BOUNDED_REACH if numbers(chain, BOUNDED)[i] else FARTHEST * max(scale[i], 1.0)


@routine
def has_density_along(chain: Record, centre: Pointer, distance: float) -> bool:
    position, ray = as_doubles(chain.position), numbers(chain, RAY)
    for i in range(chain.dimension):
        position[i] = centre[i] + distance * ray[i]
    evaluate(chain)
    return chain.log_density > -math.inf


@routine
def note_position(chain: Record, found: Pointer, count: int) -> int:
    for i in range(chain.dimension):
        shifted(found, count * chain.dimension)[i] = as_doubles(chain.position)[i]
    return count + 1


@routine
def follow_ray(chain: Record, centre: Pointer, scale: Pointer, found: Pointer, count: int) -> int:
    """Walk out each way, and note the first point at which the density is rising again."""
    ray, gradient, reach = numbers(chain, RAY), numbers(chain, GRADIENT), math.inf
    for i in range(chain.dimension):
        reach = min(reach, farthest(chain, scale, i) / abs(ray[i]))
    for sign in (1.0, -1.0):
        distance, earlier = FIRST_DISTANCE, math.inf
        while count < MOST_RISES and distance < reach and has_density_along(chain, centre, sign * distance):
            slope = 0.0
            for i in range(chain.dimension):
                slope += sign * gradient[i] * ray[i]
            if slope > 0 or chain.log_density > earlier:
                count = note_position(chain, found, count)
                break
            distance, earlier = distance * DISTANCE_GROWTH, chain.log_density
    return count


@routine
def screen(chain: Record, centre: Pointer, scale: Pointer, bounded: float, sign: float) -> None:
    """Move all locations at once, or all scales, and see how soon each one's pull turns outwards."""
    ray, growth, pulled_back = numbers(chain, RAY), numbers(chain, GROWTH), numbers(chain, PULLED_BACK)
    gradient, first_turn, moving = numbers(chain, GRADIENT), numbers(chain, FIRST_TURN), False
    for i in range(chain.dimension):
        ray[i] = pulled_back[i] = 0.0
        if numbers(chain, BOUNDED)[i] == bounded:
            ray[i], moving = sign * numbers(chain, SIGNS)[i] * min(3 * scale[i], farthest(chain, scale, i)), True
            growth[i] = (farthest(chain, scale, i) / abs(ray[i])) ** (1 / (SCREENING_POINTS - 1))
    for point in range(SCREENING_POINTS * moving):
        has_density = has_density_along(chain, centre, 1.0)
        for i in range(chain.dimension):
            pull = gradient[i] * ray[i] if has_density else 0.0
            if pull > 0 and pulled_back[i]:
                first_turn[i] = min(first_turn[i], point)
            pulled_back[i] += pull < 0
            ray[i] *= growth[i] if ray[i] else 0.0


@routine
def follow_axes(chain: Record, centre: Pointer, scale: Pointer, found: Pointer) -> int:
    """All of them or, if they are many, those whose pull turns soonest. A normal's never turns."""
    ray, first_turn, many = numbers(chain, RAY), numbers(chain, FIRST_TURN), chain.dimension > MOST_AXES
    for i in range(chain.dimension):
        first_turn[i], numbers(chain, SIGNS)[i] = SCREENING_POINTS * many, math.copysign(1.0, uniform(chain) - 0.5)
    for heading in range(4 * many):
        screen(chain, centre, scale, float(heading // 2), 1.0 - 2 * (heading % 2))
    count, followed = 0, 0
    for turn in range(SCREENING_POINTS):
        for axis in range(chain.dimension):
            if first_turn[axis] == turn and followed < MOST_AXES:
                for i in range(chain.dimension):
                    ray[i] = scale[i] * (i == axis)
                count, followed = follow_ray(chain, centre, scale, found, count), followed + 1
    return count


@routine
def follow_slants(chain: Record, centre: Pointer, scale: Pointer, found: Pointer, count: int) -> int:
    """A random ray, and the one on which all locations move together."""
    ray, bounded, least, all_bounded = numbers(chain, RAY), numbers(chain, BOUNDED), math.inf, True
    for i in range(chain.dimension):
        ray[i] = scale[i] * normal(chain) / math.sqrt(chain.dimension)
        least, all_bounded = min(least, scale[i]), all_bounded and bounded[i] > 0
    count = follow_ray(chain, centre, scale, found, count)
    for i in range(chain.dimension):
        ray[i] = least if all_bounded or not bounded[i] else 0.0
    return follow_ray(chain, centre, scale, found, count)


@routine
def scatter(chain: Record, centre: Pointer, scale: Pointer, found: Pointer, count: int) -> int:
    """The centre's mirror image, and a few points anywhere."""
    ray, bounded = numbers(chain, RAY), numbers(chain, BOUNDED)
    for radius in (0.0, *WIDE_RADII):
        for i in range(chain.dimension):
            if radius:
                ray[i] = (2.0 if bounded[i] else radius * max(scale[i], 1.0)) * (2 * uniform(chain) - 1)
            else:
                ray[i] = 0.0 if bounded[i] else -2 * centre[i]
        if has_density_along(chain, centre, 1.0):
            count = note_position(chain, found, count)
    return count


@exported(CHAIN_RECORD, DOUBLES, DOUBLES, int64, DOUBLES)
def scout(chain: Record, centre: Pointer, scale: Pointer, scattered: int, found: Pointer) -> int:
    """Fill rows of `found` with points beyond valleys and, if asked, with scattered ones. Returns how many."""
    count = follow_axes(chain, centre, scale, found)
    if chain.dimension > 1:
        count = follow_slants(chain, centre, scale, found, count)
    return scatter(chain, centre, scale, found, count) if scattered else count


@exported(CHAIN_RECORD, DOUBLES, DOUBLES, DOUBLES, float64)
def valley_between(chain: Record, first: Pointer, scale: Pointer, second: Pointer, lower_height: float) -> int:
    ray, squares = numbers(chain, RAY), 0.0
    for i in range(chain.dimension):
        ray[i] = second[i] - first[i]
        squares += (ray[i] / scale[i]) ** 2
    if squares < 4:
        return 0
    for place in VALLEY_PLACES:
        if not has_density_along(chain, first, place) or chain.log_density < lower_height - SHALLOWEST_VALLEY:
            return 1
    return 0
