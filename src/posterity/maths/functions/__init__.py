"""The table of operators and functions. Each is Python that adds its work to the kernel being built."""

from collections.abc import Callable
from typing import Any

from posterity.maths.tables import LazyTable

MODULES = (
    "operators",
    "shapes",
    "scalars",
    "reductions",
    "products",
    "constructors",
    "special",
    "sorting",
    "factorisations",
    "covariances",
    "sum_product",
    "solvers.ode_explicit",
    "solvers.ode_implicit",
    "spectra",
    "householder",
    "sparse",
    "solvers.roots",
    "solvers.quadrature",
    "complex_scalars",
    "fourier",
    "hypergeometric",
    "transforms",
    "of_distributions",
)

FUNCTIONS: LazyTable[Callable[..., Any]] = LazyTable(__name__, MODULES)
