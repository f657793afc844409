"""Exact and grid solutions, Metropolis-Hastings and optimisation, for models and for plain densities."""
