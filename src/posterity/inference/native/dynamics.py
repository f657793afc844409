"""Hamiltonian dynamics: the metric, and a leapfrog step that divides itself where the density curves sharply."""

import math

from posterity.inference.native.layout import (
    ADDRESSES,
    AFTER_GRADIENT,
    AFTER_POSITION,
    BEFORE_POSITION,
    BLOCKED_POSITION,
    CHAIN,
    DENSE,
    FORCE,
    GRADIENT,
    MOMENTUM,
    SIZES,
    SPARE,
    VELOCITY,
)
from posterity.inference.native.variates import fill_normal
from posterity.inference.native.vectors import copy, dot
from posterity.runtime.entry_calls import call_entry, stop_requested
from posterity.runtime.routines import (
    Pointer,
    Record,
    as_blocks,
    as_doubles,
    block_of,
    block_sum,
    inlined,
    record_type,
    routine,
    shifted,
)
from posterity.runtime.workspace import Status

CHAIN_RECORD = record_type(CHAIN, SIZES + ADDRESSES)
OK, FAULT, STOPPED = int(Status.OK), int(Status.FAULT), int(Status.STOPPED)

DIVERGENT_ERROR = 1000.0  # Stan's limit.
FINEST_PARTS = 16
GREATEST_CORRECTION = 0.75


@inlined
def row(chain: Record, index: int) -> Pointer:
    return shifted(as_blocks(chain.rows), index * chain.blocks)


@inlined
def evaluate(chain: Record) -> None:
    """The log density and gradient at the position. A fault or a stop leaves a `status`, and zero density."""
    if stop_requested(chain.workspace):
        status = STOPPED
    else:
        status = call_entry(chain.entry, chain.workspace, chain.position, chain.rows, chain)
        chain.evaluations += 1
    if status != OK or not chain.log_density < math.inf:
        chain.log_density = -math.inf
        if status == STOPPED or (status == FAULT and not chain.exploring):
            chain.status = status


@routine
def rotate(chain: Record, x: Pointer, result: Pointer) -> None:
    """Multiply by the metric's symmetric factor, which acts between the scaled and the whitened coordinates."""
    blocks = chain.blocks
    factor = shifted(as_blocks(chain.metric), blocks)
    if chain.rank == DENSE:
        weights, dimension = as_doubles(x), chain.dimension
        for i in range(blocks):
            first = second = third = fourth = block_of(0.0)
            for j in range(0, dimension, 4):  # Rows of zeros pad the factor.
                column = shifted(factor, j * blocks + i)
                first += weights[j] * column[0]
                second += weights[j + 1] * column[blocks]
                third += weights[j + 2] * column[2 * blocks]
                fourth += weights[j + 3] * column[3 * blocks]
            result[i] = (first + second) + (third + fourth)
        return
    source = x
    for k in range(chain.rank):
        direction = shifted(factor, 2 * k * blocks)
        weight = dot(direction, x, chain.blocks)
        for i in range(blocks):
            result[i] = source[i] + weight * direction[blocks + i]
        source = result


@inlined
def find_force(chain: Record) -> None:
    scale, gradient, force = as_blocks(chain.metric), row(chain, GRADIENT), row(chain, FORCE)
    scaled = row(chain, SPARE) if chain.rank else force
    for i in range(chain.blocks):
        scaled[i] = scale[i] * gradient[i]
    if chain.rank:
        rotate(chain, scaled, force)


@routine
def launch(chain: Record) -> None:
    """Draw a momentum, and find the force and the energy."""
    momentum = row(chain, MOMENTUM)
    momentum[chain.blocks - 1] = block_of(0.0)  # An overflow may have spread to the padding.
    fill_normal(chain, as_doubles(momentum), chain.dimension)
    find_force(chain)
    chain.energy = 0.5 * dot(momentum, momentum, chain.blocks) - chain.log_density


@inlined
def correction(chain: Record, step: float) -> float:
    return 1 - min(0.25 * chain.stiffness * step * step, GREATEST_CORRECTION)


@routine
def leapfrog(chain: Record, kick: float, drift: float) -> None:
    """One step, which sets `energy` (infinite where the density is zero).

    Any kick and drift keep volume and are reversible. With `kick = step / (2c)`, `drift = step * c` and
    `c² = 1 - stiffness * step² / 4`, a normal of precision `stiffness` has no energy error at all.
    """
    blocks, position, scale = chain.blocks, as_blocks(chain.position), as_blocks(chain.metric)
    momentum, force = row(chain, MOMENTUM), row(chain, FORCE)
    if chain.rank:
        velocity = row(chain, VELOCITY)
        for i in range(blocks):
            momentum[i] += kick * force[i]
        rotate(chain, momentum, velocity)
        for i in range(blocks):
            position[i] += drift * scale[i] * velocity[i]
    else:
        for i in range(blocks):
            momentum[i] = kicked = momentum[i] + kick * force[i]
            position[i] += drift * scale[i] * kicked
    evaluate(chain)
    if chain.log_density == -math.inf:
        chain.energy = math.inf
        return
    find_force(chain)
    squares = block_of(0.0)
    for i in range(blocks):
        momentum[i] = kicked = momentum[i] + kick * force[i]
        squares += kicked * kicked
    energy = 0.5 * block_sum(squares) - chain.log_density
    chain.energy = energy if energy < math.inf else math.inf


@inlined
def save_phase(chain: Record, first_row: int) -> None:
    position, saved, blocks = as_blocks(chain.position), row(chain, first_row), chain.blocks
    force, momentum = row(chain, FORCE), row(chain, MOMENTUM)
    for i in range(blocks):
        saved[i], saved[blocks + i], saved[2 * blocks + i] = position[i], force[i], momentum[i]


@routine
def load_phase(chain: Record, saved: Pointer) -> None:
    position, blocks = as_blocks(chain.position), chain.blocks
    force, momentum = row(chain, FORCE), row(chain, MOMENTUM)
    for i in range(blocks):
        position[i], force[i], momentum[i] = saved[i], saved[blocks + i], saved[2 * blocks + i]


@routine
def try_parts(chain: Record, start: Pointer, step: float, parts: int) -> float:
    """The energy after a step in equal parts from a saved phase."""
    load_phase(chain, start)
    part = step / parts
    root = math.sqrt(correction(chain, part))
    for _ in range(parts):
        chain.finite_energy = chain.energy
        leapfrog(chain, 0.5 * part / root, part * root)
        if chain.energy == math.inf:
            break
    return chain.energy


@inlined
def allowed_error(chain: Record, parts: int) -> float:
    """A step that has had to be divided is held to more, since the next ones will be as hard."""
    if parts == FINEST_PARTS:
        return DIVERGENT_ERROR
    return chain.tolerance if parts == 1 else 0.5 * chain.tolerance


@routine
def divide_step(chain: Record, step: float, start_energy: float) -> bool:
    """Take a failed step again in 2, 4, ... parts, as in WALNUTS (Bou-Rabee, Carpenter, Kleppe and Liu, 2025).

    False means that the trajectory must end: it diverged, met zero density, or the way back would choose fewer parts.
    """
    parts = 1
    while chain.status == OK:
        parts *= 2
        chain.energy = start_energy
        error = abs(try_parts(chain, row(chain, BEFORE_POSITION), step, parts) - start_energy)
        if error <= allowed_error(chain, parts):
            break
        chain.strained += parts == 2
        if parts == FINEST_PARTS:
            if chain.log_density == -math.inf and abs(chain.finite_energy - start_energy) <= chain.tolerance:
                chain.blocked, chain.strained = chain.blocked + 1, chain.strained - 1
                copy(as_blocks(chain.position), row(chain, BLOCKED_POSITION), chain.blocks)
            else:
                chain.diverging = 1
            return False
    save_phase(chain, AFTER_POSITION)
    copy(row(chain, GRADIENT), row(chain, AFTER_GRADIENT), chain.blocks)
    log_density, energy = chain.log_density, chain.energy
    while parts > 1 and chain.status == OK:
        parts //= 2
        if abs(try_parts(chain, row(chain, AFTER_POSITION), -step, parts) - energy) <= allowed_error(chain, parts):
            return False
    if chain.status != OK:
        return False
    load_phase(chain, row(chain, AFTER_POSITION))
    copy(row(chain, AFTER_GRADIENT), row(chain, GRADIENT), chain.blocks)
    chain.log_density, chain.energy = log_density, energy
    return True


@inlined
def take_step(chain: Record, step: float, kick: float, drift: float) -> bool:
    """One step of a trajectory, or False if the trajectory must end here."""
    save_phase(chain, BEFORE_POSITION)
    log_density, energy = chain.log_density, chain.energy
    leapfrog(chain, kick, drift)
    chain.steps += 1
    error = chain.energy - energy
    if not abs(error) <= chain.tolerance:
        chain.divided += 1
        return divide_step(chain, step, energy)
    if chain.learning_rate:  # Sums for the least-squares `stiffness`: the one that would have made `error` zero.
        rise = log_density - chain.log_density
        regressor = 0.25 * step * step * rise
        chain.error_products += regressor * (rise + (error - rise) * correction(chain, step))
        chain.error_squares += regressor * regressor
    return True
