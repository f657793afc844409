"""Runs a chain: sweeps, jumps between modes, Hamiltonian transitions and the tuning of their step."""

import math

from numba import int64

from posterity.inference.native.climb import climb, scan
from posterity.inference.native.dynamics import (
    CHAIN_RECORD,
    FAULT,
    OK,
    STOPPED,
    evaluate,
    launch,
    row,
    save_phase,
    try_parts,
)
from posterity.inference.native.jumps import jump
from posterity.inference.native.layout import BEFORE_POSITION, CHOSEN_POSITION, GRADIENT, STATISTIC_COUNT
from posterity.inference.native.trajectories import copy_point, glide, grow_tree, move_to_chosen
from posterity.inference.native.variates import uniform
from posterity.runtime.entry_calls import call_entry, stop_requested
from posterity.runtime.routines import (
    DOUBLES,
    Pointer,
    Record,
    as_blocks,
    as_doubles,
    exported,
    inlined,
    routine,
    shifted,
)

__all__ = ["advance", "climb", "find_step", "gradients_at", "refresh", "scan", "sweep_only"]

STEP_JITTER = 0.15  # Keeps a trajectory's length from resonating with the density.


@exported(CHAIN_RECORD)
def refresh(chain: Record) -> int:
    """Evaluate at a position that was set from outside."""
    evaluate(chain)
    return chain.status


@inlined
def sweep(chain: Record) -> None:
    if stop_requested(chain.sweep_workspace):
        chain.status = STOPPED
    else:
        status = call_entry(chain.sweep, chain.sweep_workspace, chain.position, 0, chain)
        chain.status = status if status in (FAULT, STOPPED) else OK


@inlined
def write_doubles(source: Pointer, destination: Pointer, count: int) -> None:
    for i in range(count):
        destination[i] = source[i]


@exported(CHAIN_RECORD, int64, DOUBLES, DOUBLES)
def gradients_at(chain: Record, count: int, positions: Pointer, gradients: Pointer) -> int:
    """It leaves the chain at the last position."""
    for k in range(count):
        write_doubles(shifted(positions, k * chain.size), as_doubles(chain.position), chain.size)
        evaluate(chain)
        if chain.status != OK:
            break
        write_doubles(as_doubles(chain.rows), shifted(gradients, k * chain.dimension), chain.dimension)
    return chain.status


@exported(CHAIN_RECORD, int64, int64, DOUBLES)
def sweep_only(chain: Record, draws: int, thin: int, positions: Pointer) -> int:
    for draw in range(draws):
        for _ in range(thin):
            sweep(chain)
            if chain.status != OK:
                return chain.status
        chain.evaluations += thin
        write_doubles(as_doubles(chain.position), shifted(positions, draw * chain.size), chain.size)
    return OK


@routine
def transition(chain: Record) -> None:
    if chain.sweep:
        sweep(chain)
        if chain.status == OK:
            evaluate(chain)
    elif chain.mode_count > 1:
        jump(chain)
    if chain.status != OK:
        return
    chain.steps = chain.divided = chain.depth = 0
    launch(chain)
    step = chain.step_size * (1 + STEP_JITTER * (2 * uniform(chain) - 1))
    if chain.transitions % chain.tree_period:
        # A step of h turns a standard normal's orbit through 2 asin(h / 2). Both ways round, a cubic is near enough.
        time = chain.glide_time * (1 + chain.glide_jitter * (2 * uniform(chain) - 1))
        steps = int(min(time / (step + step**3 / 20) + 0.9, (1 << chain.max_depth) - 1)) or 1
        angle = min(time / steps, 1.3 * step)
        glide(chain, angle - angle**3 / 25, steps)
    else:
        grow_tree(chain, step)
    chain.transitions += 1
    if chain.learning_rate:
        change = chain.learning_rate * (chain.acceptance - chain.target_accept)
        chain.step_size = min(chain.step_size * math.exp(change), chain.largest_step)
        chain.learning_rate /= 1 + 0.25 * chain.learning_rate  # The rate falls as 4 / time.


@exported(CHAIN_RECORD, int64, int64, DOUBLES, DOUBLES, DOUBLES, int64)
def advance(
    chain: Record, draws: int, thin: int, positions: Pointer, statistics: Pointer, gradients: Pointer, record: int
) -> int:
    """Fill rows of positions and statistics and, if `record`, of gradients. Returns a status."""
    for draw in range(draws):
        chain.diverging, evaluations = 0, chain.evaluations
        for _ in range(thin):
            transition(chain)
            if chain.status != OK:
                return chain.status
        write_doubles(as_doubles(chain.position), shifted(positions, draw * chain.size), chain.size)
        if record:
            write_doubles(as_doubles(chain.rows), shifted(gradients, draw * chain.dimension), chain.dimension)
        out = shifted(statistics, draw * STATISTIC_COUNT)
        out[0], out[1], out[2], out[3] = chain.log_density, chain.diverging, chain.acceptance, chain.step_size
        out[4], out[5], out[6] = chain.depth, chain.evaluations - evaluations, chain.energy
    return OK


@exported(CHAIN_RECORD)
def find_step(chain: Record) -> int:
    """Double or halve the step until the energy error of two steps crosses a limit. Returns a status."""
    copy_point(chain, as_blocks(chain.position), row(chain, GRADIENT), row(chain, CHOSEN_POSITION))
    log_density = chain.log_density
    launch(chain)
    save_phase(chain, int64(BEFORE_POSITION))
    energy, was_small = chain.energy, False
    for trial in range(100):
        small = abs(try_parts(chain, row(chain, BEFORE_POSITION), 2 * chain.step_size, int64(2)) - energy) < 0.7
        if chain.status != OK or (small and (chain.step_size >= chain.largest_step or (trial and not was_small))):
            break
        chain.step_size = min(chain.step_size * (2.0 if small else 0.5), chain.largest_step)
        if was_small and not small:
            break
        was_small = small
    move_to_chosen(chain, log_density)
    return chain.status
