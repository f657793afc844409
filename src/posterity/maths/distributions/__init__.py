"""The table of distributions. Every language, pass and test reads the same rows."""

from collections.abc import Mapping

from posterity.maths.distributions.family import Distribution
from posterity.maths.tables import LazyTable

MODULES = (
    "unbounded", "positive", "counts", "bounded", "categorical", "compositions", "vectors", "matrices", "discrete",
    "skewed", "noncentral", "wiener", "sequences",
)  # fmt: skip

DISTRIBUTIONS: Mapping[str, Distribution] = LazyTable(__name__, MODULES)
