"""Discrete Fourier transforms of any length: by Stockham's passes or, given a large prime factor, Bluestein's."""

import math

from posterity.ir.kernel.arrays import Array, Stored, empty, zeros
from posterity.ir.kernel.calls import adjoint, differentiated_by, has_adjoint
from posterity.ir.kernel.code import Scalar, staged
from posterity.ir.kernel.complex_numbers import COMPLEX, Complex, to_complex
from posterity.ir.kernel.staging import Cell, loop, loop_between, repeat_while, select, when
from posterity.maths.functions.complex_scalars import polar
from posterity.maths.functions.products import diag_pre_multiply
from posterity.maths.functions.shapes import as_column

# A pass costs as much for each element as its radix.
LARGEST_RADIX = 64


def _transform_in_place(x: Stored, roots: Array) -> None:
    """Down the columns. After some passes, row `j * stride + k` is frequency `j` of every `stride`th row from `k`."""
    count, columns = x.shape
    merged, done, radix = empty(x.shape, COMPLEX), Cell(1), Cell(2)
    with repeat_while(lambda: done.value < count):
        rest = count // done.value
        with repeat_while(lambda: rest % radix.value != 0):
            radix.set(radix.value + 1)
        p, length = radix.value, done.value
        stride = rest // p
        source, target = (Stored(y.buffer, (count * columns,), COMPLEX, y.offset) for y in (x, merged))
        run = stride * columns
        for turn in loop(p):
            for frequency in loop(length):
                j, phase = turn * length + frequency, Cell(0)
                out = target[j * run : (j + 1) * run]
                out.assign(source[frequency * p * run :])
                for r in loop_between(1, p):
                    ahead = phase.value + j * stride
                    phase.set(select(ahead >= count, ahead - count, ahead))
                    root = roots[phase.value]
                    out.add(slice(None), source[(frequency * p + r) * run :].map(root.__mul__))
        x.assign(merged)
        done.set(length * p)


def _mixed_radix(x: Array, sign: int) -> Stored:
    count = x.shape[0]
    roots = Array((count,), lambda k: polar(staged(1.0), sign * 2 * math.pi * (k / count)), COMPLEX).copy()
    given, result = x.copy(COMPLEX), empty(x.shape, COMPLEX)

    def reverse() -> None:
        with when(has_adjoint(given)):
            _transform_in_place(adjoint(result), roots.map(Complex.conjugate))
            adjoint(given).add(slice(None), adjoint(result))

    with differentiated_by(reverse):
        result.assign(given)
        _transform_in_place(result, roots)
    return result


def _bluestein(x: Array, sign: int, count: int) -> Array:
    """As a convolution with a chirp, whose length may be a power of two."""
    padded, columns = 1 << (2 * count - 2).bit_length(), x.shape[1]
    chirp = Array(
        (count,), lambda k: polar(staged(1.0), sign * math.pi * (k * k % (2 * count) / count)), COMPLEX
    ).copy()
    signal, kernel = zeros((padded, columns), COMPLEX), zeros((padded, 1), COMPLEX)
    signal[:count] = diag_pre_multiply(chirp, x)
    for k in loop(count):
        kernel[k, 0] = kernel[(padded - k) % padded, 0] = chirp[k].conjugate() / padded
    convolved = _mixed_radix(diag_pre_multiply(_mixed_radix(kernel, -1)[:, 0], _mixed_radix(signal, -1)), 1)
    return diag_pre_multiply(chirp, convolved[:count])


def _has_large_factor(count: int) -> bool:
    for factor in range(2, LARGEST_RADIX):
        while count > 1 and count % factor == 0:
            count //= factor
    return count > 1


def _columns(x: Array, sign: int) -> Array:
    count = x.shape[0].constant
    return _bluestein(x, sign, count) if count and _has_large_factor(count) else _mixed_radix(x, sign)


def _transform(x: Array, sign: int) -> Array:
    result = _columns(as_column(x), sign)[:, 0] if x.rank == 1 else _columns(_columns(x, sign).T, sign).T
    scale: Scalar = 1.0 if sign < 0 else 1 / x.size
    return result.map(lambda z: to_complex(z) * scale)


ENTRIES = {
    "fft": lambda x: _transform(x, -1),
    "fft2": lambda x: _transform(x, -1),
    "inv_fft": lambda x: _transform(x, 1),
    "inv_fft2": lambda x: _transform(x, 1),
}
