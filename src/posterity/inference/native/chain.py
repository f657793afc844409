"""Runs a chain: sweeps, jumps between modes, Hamiltonian transitions and the tuning of their step."""

import math

from numba import from_dtype, int64

from posterity.inference.native.climb import climb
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
from posterity.inference.native.layout import BEFORE_POSITION, CHOSEN_POSITION, GRADIENT, ROUND, STATISTIC_COUNT
from posterity.inference.native.scouting import scout, valley_between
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

__all__ = ["advance", "climb", "gradients_at", "refresh", "scout", "sweep_only", "valley_between", "warm_up"]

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
def gradients_at(chain: Record, draws: int, positions: Pointer, gradients: Pointer) -> int:
    """For its part of arrays of shape (draw, chain, coordinate). It leaves the chain at the last position."""
    for k in range(chain.number, draws * chain.count, chain.count):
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
    step = chain.step_size * (1 + STEP_JITTER * (2 * uniform(chain) - 1))
    if chain.transitions % chain.tree_period:
        # A step of h turns a standard normal's orbit through 2 asin(h / 2). Both ways round, a cubic is near enough.
        time = chain.glide_time * (1 + chain.glide_jitter * (2 * uniform(chain) - 1))
        steps = int(min(time / (step + 0.05 * step**3) + 0.9, (1 << chain.max_depth) - 1)) or 1
        angle = min(time / steps, 1.3 * step)
        if chain.blocks == 1:  # This copy is compiled without loops over blocks.
            glide(chain, angle - 0.04 * angle**3, steps)
        else:
            glide(chain, angle - 0.04 * angle**3, steps)
    else:
        grow_tree(chain, step)
    chain.transitions += 1
    if chain.learning_rate:
        change = chain.learning_rate * (chain.acceptance - chain.target_accept)
        chain.step_size = min(chain.step_size * math.exp(change), chain.largest_step)
        chain.learning_rate /= 1 + 0.25 * chain.learning_rate  # The rate falls as 4 / time.


@routine
def repeat_transition(chain: Record, times: int) -> bool:
    """False after a fault or a stop."""
    for _ in range(times):
        transition(chain)
        if chain.status != OK:
            return False
    return True


@exported(CHAIN_RECORD, int64, int64, DOUBLES, DOUBLES)
def advance(chain: Record, draws: int, thin: int, positions: Pointer, statistics: Pointer) -> int:
    """Fill rows of positions and statistics. Returns a status."""
    for draw in range(draws):
        chain.diverging, evaluations = 0, chain.evaluations
        if not repeat_transition(chain, thin):
            break
        write_doubles(as_doubles(chain.position), shifted(positions, draw * chain.size), chain.size)
        out = shifted(statistics, draw * STATISTIC_COUNT)
        out[0], out[1], out[2], out[3] = chain.log_density, chain.diverging, chain.acceptance, chain.step_size
        out[4], out[5], out[6] = chain.depth, chain.evaluations - evaluations, chain.energy
    return chain.status


@exported(CHAIN_RECORD, from_dtype(ROUND), int64, int64, int64, DOUBLES, DOUBLES)
def warm_up(
    chain: Record, done: Record, transitions: int, draws: int, search: int, positions: Pointer, gradients: Pointer
) -> int:
    """A round that tunes the step. It fills its part of arrays of shape (draw, chain, coordinate)."""
    blocked, thin = chain.blocked, transitions // max(1, draws)
    if search:
        find_step(chain)
    chain.learning_rate, chain.error_products, chain.error_squares = 1.0, 0.0, 0.0
    done.steps = done.log_density = done.tree_time = done.log_step = 0.0
    for draw in range(draws):
        evaluations = chain.evaluations
        if chain.status != OK or not repeat_transition(chain, thin if draw else transitions - (draws - 1) * thin):
            break
        place = draw * chain.count + chain.number
        write_doubles(as_doubles(chain.position), shifted(positions, place * chain.size), chain.size)
        write_doubles(as_doubles(chain.rows), shifted(gradients, place * chain.dimension), chain.dimension)
        done.steps += (chain.evaluations - evaluations) / transitions
        done.tree_time += ((1 << chain.depth) - 1) * chain.step_size / draws
        if draw >= draws // 2:
            done.log_density += chain.log_density / (draws - draws // 2)
        if draw >= draws // 3:
            done.log_step += math.log(chain.step_size) / (draws - draws // 3)
    done.step_size, done.blocked, chain.learning_rate = chain.step_size, chain.blocked - blocked, 0.0
    done.error_products, done.error_squares = chain.error_products, chain.error_squares
    return chain.status


@routine
def find_step(chain: Record) -> None:
    """Double or halve the step until the energy error of two steps crosses a limit."""
    copy_point(chain, as_blocks(chain.position), row(chain, GRADIENT), row(chain, CHOSEN_POSITION))
    log_density = chain.log_density
    launch(chain)
    save_phase(chain, BEFORE_POSITION)
    energy, was_small = chain.energy, False
    for trial in range(100):
        small = abs(try_parts(chain, row(chain, BEFORE_POSITION), 2 * chain.step_size, 2) - energy) < 0.7
        if chain.status != OK or (small and (chain.step_size >= chain.largest_step or (trial and not was_small))):
            break
        chain.step_size = min(chain.step_size * (2.0 if small else 0.5), chain.largest_step)
        if was_small and not small:
            break
        was_small = small
    move_to_chosen(chain, log_density)
