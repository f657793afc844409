"""Functions that the distributions define: quantiles, and those of hidden Markov and diffusion models."""

from posterity.maths.distributions.functions import DISTRIBUTION_FUNCTIONS

ENTRIES = {
    **DISTRIBUTION_FUNCTIONS,
    "inv_inc_beta": lambda a, b, p: DISTRIBUTION_FUNCTIONS["beta_quantile"](p, a, b),
    "student_t_qf": DISTRIBUTION_FUNCTIONS["student_t_quantile"],
}
