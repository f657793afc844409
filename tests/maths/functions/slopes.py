"""Compares a compiled gradient with finite differences of an independent function."""

import numpy as np

from posterity.ir.kernel.arrays import table
from posterity.ir.kernel.complex_numbers import to_complex
from posterity.maths.functions.products import dot_product
from posterity.maths.functions.shapes import flatten
from tests.kernels import gradient

STEP = 1e-6
DIRECTIONS = 2


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def check_gradient(function, truth, arguments, fixed=(), symmetric=False, tolerance=2e-6, step=STEP):
    """Of a random sum of the results, along random directions in each real or complex argument."""
    random, arguments = np.random.default_rng(3), [np.asarray(argument)[()] for argument in arguments]
    real = [n for n, argument in enumerate(arguments) if argument.dtype.kind != "i"]
    results = [np.ravel(part) for part in as_tuple(truth(*arguments))]
    if not set(real) - set(fixed) or all(part.dtype.kind == "i" or not part.size for part in results):
        return
    # Each element has a like say, whatever its size.
    weights = [random.normal(size=part.size) / (abs(part) + np.median(abs(part)) + 1e-3) for part in results]

    def staged_sum(*operands):
        pairs = zip(as_tuple(function(*operands)), weights, strict=True)
        summed = to_complex(sum(dot_product(flatten(part), table(by.tolist())) for part, by in pairs))
        return summed.real + 0.6 * summed.imaginary

    def true_sum(position, moved):
        parts = as_tuple(truth(*arguments[:position], moved, *arguments[position + 1 :]))
        summed = sum(np.ravel(part) @ by for part, by in zip(parts, weights, strict=True))
        return summed.real + 0.6 * summed.imag

    value, slopes = gradient(staged_sum, *arguments)
    np.testing.assert_allclose(value, true_sum(real[0], arguments[real[0]]), rtol=tolerance, atol=tolerance)
    for position, slope in zip(real, slopes, strict=True):
        point = arguments[position]
        for _ in range(DIRECTIONS * (position not in fixed)):
            direction = random.normal(size=point.shape)
            if point.dtype.kind == "c":
                direction = direction + 1j * random.normal(size=point.shape)
            if point.ndim < 2:
                direction = direction * np.where(point == 0, 1, np.minimum(abs(point), np.maximum(1, abs(point) / 1e3)))
            elif symmetric and point.shape[0] == point.shape[1]:
                direction = direction + direction.conj().T
            ahead, behind, far_ahead, far_behind = (
                true_sum(position, point + k * step * direction) for k in (1, -1, 2, -2)
            )
            wanted = (8 * (ahead - behind) - (far_ahead - far_behind)) / (12 * step)
            terms = (np.conj(slope) * direction).real
            bound = tolerance * (np.linalg.norm(terms) + 0.05)
            assert abs(terms.sum() - wanted) <= bound, f"by argument {position + 1}: {terms.sum()} for {wanted}"
