"""Yields of several batches. A batch with few runs borrows strength from the others."""

import posterity
from posterity.distributions import HalfNormal, Normal


@posterity.model
def batches(batch, output):
    overall = ~Normal(50, 20)
    between = ~HalfNormal(10)
    within = ~HalfNormal(10)
    level = ~Normal(overall, between, size=batch.max() + 1)
    output = ~Normal(level[batch], within)
