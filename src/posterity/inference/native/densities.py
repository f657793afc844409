"""The log density at many positions, in one call."""

import math

from numba import int64

from posterity.runtime.entry_calls import call_entry
from posterity.runtime.routines import DOUBLES, Pointer, exported, shifted
from posterity.runtime.workspace import Status

OK, REJECTED = int(Status.OK), int(Status.REJECTED)


@exported(int64, int64, DOUBLES, int64, int64, DOUBLES)
def evaluate_rows(entry: int, workspace: int, positions: Pointer, size: int, count: int, results: Pointer) -> int:
    """Returns the number of rows done, which falls short only at a fault."""
    for row in range(count):
        status = call_entry(entry, workspace, shifted(positions, row * size), 0, shifted(results, row))
        if status > REJECTED:
            return row
        if status != OK or math.isnan(results[row]):
            results[row] = -math.inf
    return count
