"""Routines that run as machine code. Importing one imports Numba; `runtime.precompiled` loads them without it."""
