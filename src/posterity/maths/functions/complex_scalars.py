"""Functions of complex numbers, with the branch cuts of C99. The inverse functions follow Kahan (1987)."""

import math
from collections.abc import Callable

from posterity.ir.kernel.code import Value
from posterity.ir.kernel.complex_numbers import COMPLEX, Complex, to_complex
from posterity.ir.kernel.staging import copysign, frozen, select, sqrt
from posterity.maths.elementary import exp, log, log1p
from posterity.maths.functions.operands import elementwise, select_number
from posterity.maths.functions.scalars import asinh, atan2, cosh, hypot, sinh
from posterity.maths.special.trigonometry import cos, sin, tan, tanh


def modulus(z: Complex) -> Value:
    return hypot(z.real, z.imaginary)


def phase(z: Complex) -> Value:
    return atan2(z.imaginary, z.real)


def squared_modulus(z: Complex) -> Value:
    return z.real**2 + z.imaginary**2


def polar(radius: Value, angle: Value) -> Complex:
    return Complex(radius * cos(angle), radius * sin(angle))


def _exp(z: Complex) -> Complex:
    return polar(exp(z.real), z.imaginary)


def _log(z: Complex) -> Complex:
    return Complex(log(modulus(z)), phase(z))


def _sqrt(z: Complex) -> Complex:
    right, sign = z.real >= 0, copysign(1.0, frozen(z.imaginary))
    larger = sqrt(0.5 * (modulus(z) + select(right, z.real, -z.real)))
    smaller = select(larger == 0, z.imaginary, z.imaginary / (2 * larger))
    return select_number(right, Complex(larger, smaller), Complex(sign * smaller, sign * larger))


def complex_power(base: Complex, exponent: Complex) -> Complex:
    return select_number(base == 0, Complex(exponent == 0), _exp(exponent * _log(base)))


def _sinh(z: Complex) -> Complex:
    return Complex(sinh(z.real) * cos(z.imaginary), cosh(z.real) * sin(z.imaginary))


def _cosh(z: Complex) -> Complex:
    return Complex(cosh(z.real) * cos(z.imaginary), sinh(z.real) * sin(z.imaginary))


def _tanh(z: Complex) -> Complex:
    a, b = tanh(z.real), tan(z.imaginary)
    return Complex(a, b) / Complex(1.0, a * b)


def _roots_about_one(z: Complex) -> tuple[Complex, Complex]:
    """Of 1 - z and 1 + z, keeping the sign of a zero imaginary part."""
    return _sqrt(Complex(1 - z.real, -z.imaginary)), _sqrt(Complex(1 + z.real, z.imaginary))


def _asin(z: Complex) -> Complex:
    a, b = _roots_about_one(z)
    return Complex(atan2(z.real, (a * b).real), asinh((a.conjugate() * b).imaginary))


def _acos(z: Complex) -> Complex:
    a, b = _roots_about_one(z)
    return Complex(2 * atan2(a.real, b.real), asinh((b.conjugate() * a).imaginary))


def _acosh(z: Complex) -> Complex:
    a, b = _sqrt(Complex(z.real - 1, z.imaginary)), _sqrt(Complex(z.real + 1, z.imaginary))
    return Complex(asinh((a.conjugate() * b).real), 2 * atan2(a.imaginary, b.real))


def _atanh(z: Complex) -> Complex:
    x, y = z.real, z.imaginary
    return Complex(0.25 * log1p(4 * x / ((1 - x) ** 2 + y**2)), 0.5 * atan2(2 * y, (1 - x) * (1 + x) - y**2))


def _times_i(z: Complex) -> Complex:
    return Complex(-z.imaginary, z.real)


def _turned(function: Callable[[Complex], Complex]) -> Callable[[Complex], Complex]:
    """From a circular function its hyperbolic twin, or the reverse."""
    return lambda z: -_times_i(function(_times_i(z)))


def _projection(z: Complex) -> Complex:
    infinite = (abs(z.real) == math.inf) | (abs(z.imaginary) == math.inf)
    return select_number(infinite, Complex(math.inf, copysign(0.0, frozen(z.imaginary))), z)


# What the real functions of these names do with a complex argument.
EXTENSIONS: dict[str, Callable[[Complex], Complex]] = {
    "exp": _exp,
    "log": _log,
    "log10": lambda z: _log(z) / math.log(10),
    "sqrt": _sqrt,
    "sin": _turned(_sinh),
    "cos": lambda z: _cosh(_times_i(z)),
    "tan": _turned(_tanh),
    "asin": _asin,
    "acos": _acos,
    "atan": _turned(_atanh),
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "asinh": _turned(_asin),
    "acosh": _acosh,
    "atanh": _atanh,
}

ENTRIES = {
    "get_real": elementwise("get_real", lambda z: to_complex(z).real),
    "get_imag": elementwise("get_imag", lambda z: to_complex(z).imaginary),
    "arg": elementwise("arg", lambda z: phase(to_complex(z))),
    "norm": elementwise("norm", lambda z: squared_modulus(to_complex(z))),
    "conj": elementwise("conj", lambda z: to_complex(z).conjugate(), COMPLEX),
    "proj": elementwise("proj", lambda z: _projection(to_complex(z)), COMPLEX),
    "polar": elementwise("polar", polar, COMPLEX),
}
