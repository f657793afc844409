"""Two transitions: the no-U-turn tree (Hoffman and Gelman, 2014; Betancourt, 2017) and a glide of fixed length."""

import math

from posterity.inference.native.dynamics import DIVERGENT_ERROR, OK, correction, launch, row, take_step
from posterity.inference.native.layout import (
    CANDIDATE_POSITION,
    CHOSEN_POSITION,
    FAR_FORCE,
    FAR_POSITION,
    FORCE,
    GRADIENT,
    MOMENTUM,
    STACK,
)
from posterity.inference.native.variates import random_bits, uniform
from posterity.runtime.routines import Pointer, Record, as_blocks, block_of, block_sum, inlined, routine, shifted

# Keeps sums of weights finite while a chain is still falling from a far start.
LARGEST_LOG_WEIGHT = 600.0


@inlined
def copy_point(chain: Record, position: Pointer, gradient: Pointer, point: Pointer) -> None:
    """A point is two neighbouring rows: a position and its gradient."""
    for i in range(chain.blocks):
        point[i], point[chain.blocks + i] = position[i], gradient[i]


@routine
def move_to_chosen(chain: Record, log_density: float) -> None:
    if chain.status == OK:  # After a fault the position must stay where it happened.
        position, gradient, chosen = as_blocks(chain.position), row(chain, GRADIENT), row(chain, CHOSEN_POSITION)
        for i in range(chain.blocks):
            position[i], gradient[i] = chosen[i], chosen[chain.blocks + i]
        chain.log_density = log_density


@inlined
def start_span(chain: Record, span: Pointer) -> None:
    """A span is three rows: the sum of its momenta, its first momentum and its last."""
    momentum, blocks = row(chain, MOMENTUM), chain.blocks
    for i in range(blocks):
        span[i] = span[blocks + i] = span[2 * blocks + i] = momentum[i]


@inlined
def merge_spans(chain: Record, span: Pointer) -> bool:
    """Join the next span on the stack to this one. True if they turn, or either does with the other's near end."""
    blocks = chain.blocks
    later = shifted(span, 3 * blocks)
    a = b = c = d = e = f = block_of(0.0)
    for i in range(blocks):
        early_sum, early_first, early_last = span[i], span[blocks + i], span[2 * blocks + i]
        late_sum, late_first, late_last = later[i], later[blocks + i], later[2 * blocks + i]
        whole, longer_early, longer_late = early_sum + late_sum, early_sum + late_first, late_sum + early_last
        a, b = a + whole * early_first, b + whole * late_last
        c, d = c + longer_early * early_first, d + longer_early * late_first
        e, f = e + longer_late * early_last, f + longer_late * late_last
        span[i], span[2 * blocks + i] = whole, late_last
    whole_turned = (block_sum(a) <= 0) | (block_sum(b) <= 0)
    return whole_turned | (block_sum(c) <= 0) | (block_sum(d) <= 0) | (block_sum(e) <= 0) | (block_sum(f) <= 0)


@inlined
def swap_ends(chain: Record) -> None:
    blocks, position, force = chain.blocks, as_blocks(chain.position), row(chain, FORCE)
    momentum, tree = row(chain, MOMENTUM), row(chain, STACK)
    far_position, far_force = row(chain, FAR_POSITION), row(chain, FAR_FORCE)
    for i in range(blocks):
        position[i], far_position[i] = far_position[i], position[i]
        force[i], far_force[i] = far_force[i], force[i]
        far_momentum = tree[blocks + i]
        tree[blocks + i] = tree[2 * blocks + i]
        tree[2 * blocks + i] = momentum[i] = far_momentum


@inlined
def symmetric_acceptance(weight: float) -> float:
    """It has the mean of min(1, weight) and less noise."""
    return 2 * min(1.0, weight) / (1 + weight)


@routine
def grow_tree(chain: Record, step: float) -> None:
    """One transition."""
    launch(chain)
    position, gradient, tree = as_blocks(chain.position), row(chain, GRADIENT), row(chain, STACK)
    chosen, candidate, span_blocks = row(chain, CHOSEN_POSITION), row(chain, CANDIDATE_POSITION), 3 * chain.blocks
    copy_point(chain, position, gradient, chosen)
    copy_point(chain, position, row(chain, FORCE), row(chain, FAR_POSITION))
    start_span(chain, tree)
    start_energy = chosen_energy = far_energy = candidate_energy = chain.energy
    chosen_density = far_density = candidate_density = chain.log_density
    root = math.sqrt(correction(chain, step))
    kick, drift = 0.5 * step / root, step * root
    directions, tree_weight, accepted, ended = random_bits(chain), 1.0, 0.0, False

    while not ended and chain.depth < chain.max_depth:
        if (directions >> chain.depth) & 1:
            step, kick, drift = -step, -kick, -drift
            swap_ends(chain)
            chain.energy, far_energy = far_energy, chain.energy
            chain.log_density, far_density = far_density, chain.log_density
        top, subtree_weight = tree, 0.0
        for leaf in range(1 << chain.depth):
            divided = chain.divided
            ended = not take_step(chain, step, kick, drift)
            if not ended and chain.energy - start_energy > DIVERGENT_ERROR:
                chain.diverging, ended = 1, True
            if ended:
                break
            weight = math.exp(min(start_energy - chain.energy, LARGEST_LOG_WEIGHT))
            if chain.divided == divided:
                accepted += symmetric_acceptance(weight)
            subtree_weight += weight
            if uniform(chain) * subtree_weight < weight:
                copy_point(chain, position, gradient, candidate)
                candidate_density, candidate_energy = chain.log_density, chain.energy
            top = shifted(top, span_blocks)
            start_span(chain, top)
            complete = leaf  # Each trailing one is a subtree that this leaf completes.
            while complete & 1 and not ended:
                top = shifted(top, -span_blocks)
                ended = merge_spans(chain, top)
                complete >>= 1
            if ended:
                break
        if not ended:
            chain.depth += 1
            if uniform(chain) * tree_weight < subtree_weight:
                chosen, candidate = candidate, chosen
                chosen_density, chosen_energy = candidate_density, candidate_energy
            tree_weight += subtree_weight
            ended = merge_spans(chain, tree)

    copy_point(chain, chosen, shifted(chosen, chain.blocks), row(chain, CHOSEN_POSITION))
    move_to_chosen(chain, chosen_density)
    chain.energy, chain.acceptance = chosen_energy, accepted / chain.steps


@inlined
def glide(chain: Record, step: float, steps: int) -> None:
    """One transition, to the end of a trajectory or not at all."""
    launch(chain)
    copy_point(chain, as_blocks(chain.position), row(chain, GRADIENT), row(chain, CHOSEN_POSITION))
    log_density, start_energy = chain.log_density, chain.energy
    root = math.sqrt(correction(chain, step))
    weight = 0.0
    for _ in range(steps):
        if not take_step(chain, step, 0.5 * step / root, step * root):
            break
    else:
        weight = math.exp(min(start_energy - chain.energy, LARGEST_LOG_WEIGHT))
    chain.acceptance = symmetric_acceptance(weight) * (1 - chain.divided / chain.steps)
    if not uniform(chain) < weight:
        move_to_chosen(chain, log_density)
        chain.energy = start_energy
