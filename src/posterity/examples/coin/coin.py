"""The chance of heads, with a Beta prior that is flat unless `a` and `b` are given."""

import posterity
from posterity.distributions import Bernoulli, Beta


@posterity.model
def coin(toss, a=1, b=1):
    theta = ~Beta(a, b)
    toss = ~Bernoulli(theta)
