"""A complex number in a kernel: a pair of reals."""

from __future__ import annotations

from posterity.ir.kernel.code import Scalar, Value
from posterity.ir.kernel.staging import to_real

COMPLEX = "complex"


class Complex:
    type = COMPLEX

    def __init__(self, real: Scalar, imaginary: Scalar = 0.0):
        self.real = to_real(real)
        self.imaginary = to_real(imaginary)

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imaginary)

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imaginary)

    def __add__(self, other: Complex | Scalar) -> Complex:
        other = to_complex(other)
        return Complex(self.real + other.real, self.imaginary + other.imaginary)

    def __sub__(self, other: Complex | Scalar) -> Complex:
        return self + -to_complex(other)

    def __rsub__(self, other: Scalar) -> Complex:
        return -self + other

    def __mul__(self, other: Complex | Scalar) -> Complex:
        if not isinstance(other, Complex):
            return Complex(self.real * other, self.imaginary * other)
        return Complex(
            self.real * other.real - self.imaginary * other.imaginary,
            self.real * other.imaginary + self.imaginary * other.real,
        )

    def __truediv__(self, other: Complex | Scalar) -> Complex:
        if not isinstance(other, Complex):
            return Complex(self.real / other, self.imaginary / other)
        scale = abs(other.real) + abs(other.imaginary)  # Keeps the squares from overflowing.
        unit = other / scale
        return self * unit.conjugate() / (scale * (unit.real**2 + unit.imaginary**2))

    def __rtruediv__(self, other: Scalar) -> Complex:
        return Complex(other) / self

    def __eq__(self, other: Complex | Scalar) -> Value:  # type: ignore[override]
        other = to_complex(other)
        return (self.real == other.real) & (self.imaginary == other.imaginary)

    def __ne__(self, other: Complex | Scalar) -> Value:  # type: ignore[override]
        return ~(self == other)

    __radd__ = __add__
    __rmul__ = __mul__


def to_complex(number: Complex | Scalar) -> Complex:
    return number if isinstance(number, Complex) else Complex(number)
