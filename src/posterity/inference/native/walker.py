"""The memory of one Metropolis chain, which Python and the native routines share."""

import numpy as np

# A leap is drawn from a Student t with twice this many degrees of freedom, whose tails cover a normal's.
LEAP_HALF_FREEDOM = 4

WALKER = np.dtype(
    [
        ("result", "f8"),  # First, so that the record's own address is where an entry writes.
        ("log_density", "f8"),
        ("stream", "u8", 4),
        ("entry", "i8"),
        ("workspace", "i8"),
        ("status", "i8"),
        ("dimension", "i8"),
        ("size", "i8"),  # With the whole numbers that follow the reals.
        ("rows", "i8"),  # The address of `ROW_COUNT` rows of `size` doubles.
        ("factor", "i8"),  # A lower triangle that shapes the steps, or 0.
        ("scale", "f8"),
        ("one_by_one", "i8"),  # Whether each real takes a step of its own.
        ("gain", "f8"),  # How fast the scales follow the acceptance rate; 0 once they are fixed.
        ("target_rate", "f8"),
        ("leap_share", "f8"),
        ("leap_count", "i8"),  # Leaps come from a mixture of this many parts.
        ("leap_factor", "i8"),
        ("leap_centre", "i8"),  # For each part: its centre, its weight, and the log of its weight over its volume.
        ("leaps", "i8"),
        ("leaps_taken", "i8"),
        ("evaluations", "i8"),
        ("moves", "i8"),
        ("log", "i8"),  # Where the next position, proposal and outcome are noted, while `log_room` lasts.
        ("log_room", "i8"),
        ("spacing", "i8", 16),  # Keeps the records of two threads off one cache line.
    ]
)

POSITION, PROPOSAL, NOISE, WIDTHS = range(ROW_COUNT := 4)
