"""Calibration curves and the concentrations of unknown samples, with no model file."""
