"""Analyses and rewrites of kernels, none of which changes what a kernel computes."""
