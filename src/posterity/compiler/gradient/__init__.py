"""Reverse-mode differentiation of kernels."""
