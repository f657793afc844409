"""Owen's T function."""

import math

from posterity.ir.kernel.calls import routine
from posterity.ir.kernel.code import Value
from posterity.ir.kernel.staging import copysign, minimum, select
from posterity.maths.elementary import exp
from posterity.maths.special.normal import SQRT_2PI, SQRT_HALF, erf, normal_cdf
from posterity.maths.special.sums import NEGLIGIBLE_FALL, average


def _partials(h: Value, a: Value, _: Value) -> tuple[Value, Value]:
    by_height = -exp(-0.5 * h * h) * erf(a * h * SQRT_HALF) / (2 * SQRT_2PI)
    return by_height, exp(-0.5 * h * h * (1 + a * a)) / (2 * math.pi * (1 + a * a))


@routine(partials=_partials)
def owens_t(h: Value, a: Value) -> Value:
    """By quadrature for slopes up to 1. A steeper one is reflected: T(h, a) and T(a h, 1 / a) have a known sum."""
    steep = abs(a) > 1
    height = select(steep & (h != 0), abs(a * h), abs(h))
    reach = minimum(math.sqrt(2 * NEGLIGIBLE_FALL) / height, select(steep, 1 / abs(a), abs(a)))
    integral = reach * average(lambda t: exp(-0.5 * (height * reach * t) ** 2) / (1 + (reach * t) ** 2))
    gentle = select(reach == 0, 0.0, exp(-0.5 * height * height) * integral / (2 * math.pi))
    near, far = normal_cdf(-abs(h)), normal_cdf(-height)
    return copysign(select(steep, 0.5 * (near + far) - near * far - gentle, gentle), a)
