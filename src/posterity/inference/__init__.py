"""Samplers, adaptation, the run loop, draws and convergence figures."""
