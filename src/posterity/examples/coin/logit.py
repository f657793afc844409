"""The chance of heads, with a normal prior on its log-odds. No closed form exists."""

import posterity
from posterity.distributions import Bernoulli, Normal
from posterity.functions import inv_logit


@posterity.model
def logit(toss):
    log_odds = ~Normal(0, 1.25)
    theta = inv_logit(log_odds)
    toss = ~Bernoulli(theta)
    return theta
