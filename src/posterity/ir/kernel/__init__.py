"""Kernels: scalar operations on flat buffers under structured control flow, and the Python that builds them."""
