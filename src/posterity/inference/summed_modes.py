"""Where to look for modes when a discrete unknown that much hangs on has been summed out.

Each of its states may have a narrow mode of its own, which no search of the summed density is likely to find.
"""

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.passes.marginalise import HUBS, restrictions
from posterity.inference.chains import Chains

MOST_STATES, MOST_DIMENSIONS = 48, 400
ITERATIONS, TOLERANCE = 150, 0.01
# A peak that is this much lower than the highest, in log density, is not worth a closer look.
DEEPEST = 25.0


def has_state_peaks(chains: Chains) -> bool:
    """Such a model is searched for modes up to a higher dimension than others are."""
    return chains.dimension <= MOST_DIMENSIONS and HUBS in chains.sampler.target.data


def state_peaks(chains: Chains, home: NDArray, scales: NDArray) -> list[NDArray]:
    """The peak for each state, highest first, climbed from `home` by chain 0. `scales` is a view of its scales."""
    target, records = chains.sampler.target, chains.records
    if HUBS not in target.data:
        return []
    own, peaks = (records["entry"][0], records["workspace"][0]), []
    try:
        for changed in restrictions(target.data, MOST_STATES):
            entry = target.with_data(changed).gradient_entry()
            records["entry"][0], records["workspace"][0] = entry.address, entry.workspace.address
            if chains.place(0, home) > -np.inf:
                scales[:] = 1.0
                chains.climb(0, ITERATIONS, TOLERANCE, True)
                peaks.append((float(records["log_density"][0]), chains.positions[0].copy()))
    finally:
        records["entry"][0], records["workspace"][0] = own
    peaks.sort(key=lambda peak: -peak[0])
    return [position for height, position in peaks if height > peaks[0][0] - DEEPEST]
