"""Checks of a model: predictions, leave-one-out, sensitivity to the priors, and simulation."""
