"""The memory of the nested sampler, which Python and the native routines share."""

import numpy as np

# The entries that a lane calls. The last two change coordinates and give the log of the Jacobian after them.
PRIOR, JOINT, PRIOR_GRADIENT, JOINT_GRADIENT, SIMULATE, TO_STANDARD, FROM_STANDARD = range(ENTRY_COUNT := 7)

# The moves. The last three are the first three again, in the non-centred coordinates of a hierarchy.
SINGLE, DIAGONAL, DIFFERENCE, STRETCH, REFLECT, REDRAW = range(FIRST_STANDARD := 6)
MOVE_COUNT = FIRST_STANDARD + 3

# What is added up for each move while it is tuned.
TRIES, SUCCESSES, TRAVEL, CLIMB = range(TALLY_COUNT := 4)

# A level is a row of doubles: these, then for each set of coordinates their scales and an archive of points.
THRESHOLD, TIE, STAY, GAP, CHANCES = range(5)
STEPS = CHANCES + MOVE_COUNT
SCALES = STEPS + MOVE_COUNT

# A particle is a row of doubles: these, then its position. `RUNG` is the highest level that it clears. `SIDE` is -1
# or 1 if it was last at the prior or at the posterior, and `JOURNEYS` counts its ways from either to the other.
LOG_PRIOR, LOG_LIKELIHOOD, LEVEL, RUNG, SIDE, JOURNEYS, POSITION = range(7)

# What a particle adds up for each level: steps made in it, steps that end in it, and the sum of their likelihoods,
# which is `SUM` times the exponential of `PEAK`.
STARTS, ENDS, PEAK, SUM = range(COUNT_FIELDS := 4)

PROPOSAL, ROUNDED, STANDARD, MOMENTUM, FORCE, NORMAL = range(ROW_COUNT := 6)
SPARE_RESULTS = 3  # An entry that writes a position writes up to this many figures after it.

# What follows a simulated position.
LOG_WEIGHT, UNDRAWN, EXTREME = range(SPARE_RESULTS)

LANE = np.dtype(
    [
        ("result", "f8"),  # First, so that the record's own address is where an entry writes.
        ("log_prior", "f8"),  # These two are the proposal's.
        ("log_likelihood", "f8"),
        ("stream", "u8", 4),
        ("entries", "i8", ENTRY_COUNT),
        ("workspaces", "i8", ENTRY_COUNT),
        ("status", "i8"),
        ("dimension", "i8"),
        ("size", "i8"),  # With the whole numbers that follow the reals.
        ("rows", "i8"),
        ("levels", "i8"),
        ("level_count", "i8"),
        ("level_width", "i8"),
        ("archive_size", "i8"),
        ("archive_first", "i8"),  # These two give the part of the archive that the lane uses.
        ("archive_count", "i8"),
        ("leapfrogs", "i8"),
        ("prior_level", "i8"),
        ("posterior_level", "i8"),
        ("walls", "i8"),  # The address of the least value of each real and then the greatest, or 0.
        ("tallies", "f8", MOVE_COUNT * TALLY_COUNT),
        ("spacing", "i8", 16),  # Keeps the records of two threads off one cache line.
    ]
)
