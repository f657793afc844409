"""Bayesian inference for Stan, BUGS and Python models, on native code."""
