"""The circular and hyperbolic functions that distributions and constraints need."""

import numpy as np

from posterity.ir.kernel.calls import Routine, routine
from posterity.ir.kernel.code import Value
from posterity.ir.kernel.staging import copysign, sqrt
from posterity.maths.elementary import exp, expm1


def _tanh_slope(x: Value) -> Value:
    """1 - tanh^2, with its digits even where tanh rounds to 1."""
    decay = exp(-2 * abs(x))
    return 4 * decay / (1 + decay) ** 2


@routine(partials=lambda x, y: (_tanh_slope(x),), fold=np.tanh)
def tanh(x: Value) -> Value:
    excess = expm1(-2 * abs(x))
    return copysign(excess / (2 + excess), x)


sin: Routine = Routine("sin", symbol="sin", partials=lambda x, y: (cos(x),), fold=np.sin)
cos: Routine = Routine("cos", symbol="cos", partials=lambda x, y: (-sin(x),), fold=np.cos)
tan = Routine("tan", symbol="tan", partials=lambda x, y: (1 + y * y,), fold=np.tan)
asin = Routine("asin", symbol="asin", partials=lambda x, y: (1 / sqrt((1 - x) * (1 + x)),), fold=np.arcsin)
atan = Routine("atan", symbol="atan", partials=lambda x, y: (1 / (1 + x * x),), fold=np.arctan)
