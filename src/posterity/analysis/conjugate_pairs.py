"""The terms that leave an unknown's conditional distribution in a known family.

A key is a family and the slot that holds the unknown: 0 for the value, then its arguments from 1. A gain takes all of
the slots, and is plain arithmetic, so it serves NumPy arrays and a kernel's values alike.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Gain = Callable[..., tuple[Any, Any]]


@dataclass(frozen=True)
class GammaTerm:
    """If the slot is `c u^power`, the term is `a log u - b u`, where `(a, b)` is the gain with the slot at `c`."""

    power: float
    gain: Gain


def _normal_spread(y: Any, mean: Any, sd: Any) -> tuple[Any, Any]:
    return 0.5, (y - mean) ** 2 * (0.5 / sd**2)


GAMMA_TERMS = {
    ("gamma", 0): GammaTerm(1, lambda x, shape, rate: (shape - 1, rate * x)),
    ("exponential", 0): GammaTerm(1, lambda x, rate: (0, rate * x)),
    ("chi_square", 0): GammaTerm(1, lambda x, df: (df / 2 - 1, x / 2)),
    ("inv_gamma", 0): GammaTerm(-1, lambda x, shape, scale: (shape + 1, scale / x)),
    ("poisson", 1): GammaTerm(1, lambda y, rate: (y, rate)),
    ("exponential", 1): GammaTerm(1, lambda y, rate: (1, rate * y)),
    ("gamma", 2): GammaTerm(1, lambda y, shape, rate: (shape, rate * y)),
    ("inv_gamma", 2): GammaTerm(1, lambda y, shape, scale: (shape, scale / y)),
    ("normal", 2): GammaTerm(-0.5, _normal_spread),
    ("double_exponential", 2): GammaTerm(-1, lambda y, centre, scale: (1, abs(y - centre) / scale)),
}

# If the slot is `x`, the term is `a log x + b log(1 - x)`.
BETA_TERMS: dict[tuple[str, int], Gain] = {
    ("beta", 0): lambda x, a, b: (a - 1, b - 1),
    ("bernoulli", 1): lambda y, p: (y, 1 - y),
    ("binomial", 2): lambda y, n, p: (y, n - y),
    ("neg_binomial_prob", 2): lambda y, r, p: (r, y),
}

# Families that are quadratic in their value and their mean, with what their last argument is.
NORMAL_SPREADS = {
    "std_normal": None,
    "normal": "sd",
    "multi_normal": "covariance",
    "multi_normal_prec": "precision",
    "multi_normal_cholesky": "factor",
}

# These are another family, of the logarithm of their value.
OF_LOGARITHM = {"lognormal": "normal"}

# If the slot is a simplex `x`, the term is a sum of multiples of `log x[k]`. This is what gives the multiples.
DIRICHLET_TERMS = {
    ("dirichlet", 0): "concentrations",
    ("dirichlet_pinned", 0): "concentrations",
    ("categorical", 1): "category",
    ("categorical_weights", 1): "category",
    ("categorical_from_zero", 1): "category from zero",
    ("multinomial", 1): "counts",
    ("multinomial_weights", 1): "counts",
}

# For each prior on a matrix, the terms that are conjugate to it.
WISHART_TERMS = {"wishart": ("multi_normal_prec", 2), "inv_wishart": ("multi_normal", 2)}

# A model that is conjugate throughout has no others, apart from the flat terms of a uniform prior or of censoring.
CONJUGATE_FAMILIES = frozenset(
    [family for family, _ in (*GAMMA_TERMS, *BETA_TERMS, *DIRICHLET_TERMS)]
    + [*NORMAL_SPREADS, *OF_LOGARITHM, *WISHART_TERMS, "uniform", "interval"]
)
