"""Covariances, precisions and scale matrices, as the formulas use them: by their Cholesky factors."""

from posterity.ir.kernel.arrays import Array, Stored
from posterity.ir.kernel.code import Value
from posterity.ir.kernel.staging import total
from posterity.maths import domains
from posterity.maths.domains import Subject
from posterity.maths.elementary import log
from posterity.maths.functions.constructors import identity
from posterity.maths.functions.products import matmul
from posterity.maths.functions.triangular import solve_lower, solve_lower_transposed

# Up to this order, a factor that a batch shares is inverted once, so that each member needs only a product.
LARGEST_INVERTED = 12


def sum_of_squares(array: Array) -> Value:
    if array.rank == 1:
        return total(array.shape[0], lambda i: array[i] ** 2)
    return total(array.shape[0], lambda i: sum_of_squares(array[i]))


class Factor:
    """A positive definite matrix, held as its lower Cholesky factor. `log_root` is half its log determinant."""

    def __init__(self, lower: Stored):
        self.lower = lower
        self.order = lower.shape[0]
        self.log_root = total(self.order, lambda j: log(lower[j, j]))


class Covariance(Factor):
    def __init__(self, lower: Stored, reused: bool):
        super().__init__(lower)
        self.log_scale = self.log_root
        self._inverse = (
            solve_lower(lower, identity(self.order)) if reused and self.order.high <= LARGEST_INVERTED else None
        )

    def whitened(self, deviation: Array) -> Array:
        return solve_lower(self.lower, deviation) if self._inverse is None else matmul(self._inverse, deviation)

    def coloured(self, noise: Array) -> Array:
        return matmul(self.lower, noise)


class Precision(Factor):
    """It serves wherever the `Covariance` that is its inverse would."""

    def __init__(self, lower: Stored):
        super().__init__(lower)
        self.log_scale = -self.log_root

    def whitened(self, deviation: Array) -> Array:
        return matmul(self.lower.T, deviation)

    def coloured(self, noise: Array) -> Array:
        return solve_lower_transposed(self.lower, noise)


def covariance(subject: Subject, matrix: Array) -> Covariance:
    return Covariance(domains.positive_definite(subject, matrix), subject.reused)


def covariance_factor(subject: Subject, lower: Array) -> Covariance:
    return Covariance(domains.cholesky_factor(subject, lower), subject.reused)


def precision(subject: Subject, matrix: Array) -> Precision:
    return Precision(domains.positive_definite(subject, matrix))
