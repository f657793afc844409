"""The mean of readings whose sd is known to be 1."""

import posterity
from posterity.distributions import Normal


@posterity.model
def mean(reading):
    mu = ~Normal(0, 1)
    reading = ~Normal(mu, 1)
