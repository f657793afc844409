"""The names of the pictures, which can be checked before a model is fitted or Matplotlib is loaded."""

from posterity.errors import UsageError

KINDS = (
    "posterior", "density", "intervals", "trace", "rank", "pairs", "lines", "bands", "residuals", "predictive",
    "prior-predictive", "loo", "sensitivity", "simulation", "history", "walk",
)  # fmt: skip


def checked_kind(kind: str) -> str:
    """The name of the method of `Pictures` that draws it."""
    spelt = str(kind).lower().replace("_", "-")
    for known in KINDS:
        if spelt.rstrip("s") == known.rstrip("s"):
            return known.replace("-", "_")
    raise UsageError(f"there is no picture called {kind!r}", fix=f"use one of {', '.join(KINDS)}")
