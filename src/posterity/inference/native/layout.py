"""How a chain lies in memory. Python and the routines both read this file."""

import numpy as np

from posterity.runtime.workspace import ALIGNMENT

BLOCK_DOUBLES = ALIGNMENT // 8


def padded(size: int) -> int:
    return -(-size // BLOCK_DOUBLES) * BLOCK_DOUBLES


# The fields of a chain that only Python sets.
SIZES = (
    "number",
    "count",  # Of chains.
    "dimension",
    "size",
    "blocks",  # A row is a vector of `dimension` doubles, padded with zeros to this many cache lines.
    "rank",
    "mode_count",
)
ADDRESSES = (
    "entry",
    "workspace",
    "sweep",
    "sweep_workspace",
    "position",  # `size` doubles. The held values lie in the padding, where every step is zero.
    "rows",
    "metric",  # A row of scales, then a dense factor's rows or, for each direction, two rows.
    "modes",  # Doubles; see `jumps`.
)

CHAIN = np.dtype(
    [
        ("log_density", "f8"),  # First, so that the record's address serves as an entry's `results`.
        ("stream", "u8", 4),  # The state of an SFC64 generator.
        ("transitions", "i8"),
        ("evaluations", "i8"),
        ("strained", "i8"),  # Steps that had to be divided in more than two.
        ("blocked", "i8"),  # Trajectories that ran into zero density.
        ("exploring", "i8"),  # A search goes where the posterior may never reach, so a fault counts as zero density.
        ("pinned", "i8"),  # If not 0, a climb leaves the coordinate with this 1-based number where it is.
        ("step_size", "f8"),
        ("stiffness", "f8"),  # The squared frequency that the integrator follows without error; see `leapfrog`.
        ("glide_time", "f8"),  # The mean length of a trajectory of fixed length.
        ("glide_jitter", "f8"),  # The share by which it may be longer or shorter.
        ("tree_period", "i8"),  # One transition in this many builds a tree; the others glide.
        ("max_depth", "i8"),
        ("tolerance", "f8"),  # A step whose energy error is larger is taken again in parts.
        # Tuning, which is off while `learning_rate` is 0.
        ("learning_rate", "f8"),
        ("target_accept", "f8"),
        ("largest_step", "f8"),
        ("error_products", "f8"),
        ("error_squares", "f8"),
        # The transition under way.
        ("status", "i8"),
        ("energy", "f8"),
        ("finite_energy", "f8"),  # Before the latest part of a divided step.
        ("acceptance", "f8"),
        ("steps", "i8"),
        ("divided", "i8"),
        ("depth", "i8"),
        ("diverging", "i8"),
        *((name, "i8") for name in SIZES + ADDRESSES),
    ],
    align=True,
)

DENSE = -1  # As a `rank`.

# Rows. A force is a gradient in the metric's coordinates, in which momenta are standard normal.
(
    GRADIENT,
    FORCE,
    MOMENTUM,
    SPARE,
    VELOCITY,
    BLOCKED_POSITION,
    BOUNDED,  # Ones where `Target.bounded` is true.
    CHOSEN_POSITION,
    CHOSEN_GRADIENT,
    CANDIDATE_POSITION,
    CANDIDATE_GRADIENT,
    FAR_POSITION,
    FAR_FORCE,
    BEFORE_POSITION,
    BEFORE_FORCE,
    BEFORE_MOMENTUM,
    AFTER_POSITION,
    AFTER_FORCE,
    AFTER_MOMENTUM,
    AFTER_GRADIENT,
    STACK,
) = range(21)

# The climb reuses the rows from here on, for its own vectors and for its history.
CLIMB_ROWS = CHOSEN_POSITION
ROW_COUNT = STACK + 3 * 17

# Scouts find this many points beyond valleys at most, and scatter one more than there are radii.
MOST_RISES, WIDE_RADII = 4, (10.0, 100.0)

STATISTICS: dict[str, type] = {
    "lp": float,
    "diverging": bool,
    "acceptance_rate": float,
    "step_size": float,
    "tree_depth": int,
    "n_steps": int,
    "energy": float,
}
STATISTIC_COUNT = len(STATISTICS)

# What one chain did in a round of warm-up.
ROUND = np.dtype(
    [
        ("steps", "f8"),  # The mean number of gradients in a transition.
        ("log_density", "f8"),  # The mean over the second half.
        ("tree_time", "f8"),  # The mean length of a tree.
        ("log_step", "f8"),  # The mean over the last two thirds.
        ("step_size", "f8"),  # At the end.
        ("blocked", "f8"),
        ("error_products", "f8"),
        ("error_squares", "f8"),
    ]
)

CENTRING_ROWS = 10  # Of the memory in which a centring is learnt.

METRIC_FIT = np.dtype(
    [
        ("draws", "i8"),
        ("chains", "i8"),
        ("size", "i8"),
        ("dimension", "i8"),
        ("searched", "i8"),  # Directions.
        ("room", "i8"),  # Rows for the factor.
        ("keep_all", "i8"),
        ("walled", "i8"),  # Whether trajectories often run into zero density.
        ("step_cost", "f8"),
        # Results.
        ("rank", "i8"),
        ("roughness", "f8"),  # The mean over directions of sd(position) * sd(gradient) - 1, which is 0 for a normal.
    ]
)
