"""Where to look for modes when a discrete unknown that much hangs on has been summed out, by us or by the model.

Each of its states may have a narrow mode of its own, which no search of the summed density is likely to find.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.passes.components import single_components
from posterity.compiler.passes.marginalise import HUBS, restrictions
from posterity.compiler.target import Target
from posterity.inference.chains import Chains

MOST_STATES, MOST_DIMENSIONS = 48, 400
ITERATIONS, TOLERANCE = 150, 0.01
# A peak that is this much lower than the highest, in log density, is not worth a closer look.
DEEPEST = 25.0


def has_state_peaks(chains: Chains) -> bool:
    """Such a model is searched for modes up to a higher dimension than others are."""
    return chains.dimension <= MOST_DIMENSIONS and HUBS in chains.sampler.target.data


def state_peaks(chains: Chains, home: NDArray, scales: NDArray) -> list[tuple[NDArray, NDArray]]:
    """Each state's peak and its scales, highest first. Chain 0 climbs from `home`; `scales` is a view of its own."""
    target, records = chains.sampler.target, chains.records
    if HUBS in target.data:
        held: Iterable[Target] = map(target.with_data, restrictions(target.data, MOST_STATES))
    else:
        held = single_components(target, MOST_STATES) if chains.dimension <= MOST_DIMENSIONS else ()
    own, peaks = (records["entry"][0], records["workspace"][0]), []
    try:
        for restricted in held:
            entry = restricted.gradient_entry()
            records["entry"][0], records["workspace"][0] = entry.address, entry.workspace.address
            if chains.place(0, home) > -np.inf:
                scales[:] = 1.0
                chains.climb(0, ITERATIONS, TOLERANCE, True)
                peaks.append((float(records["log_density"][0]), chains.positions[0].copy(), scales.copy()))
    finally:
        records["entry"][0], records["workspace"][0] = own
    peaks.sort(key=lambda peak: -peak[0])
    return [(position, scale) for height, position, scale in peaks if height > peaks[0][0] - DEEPEST]
