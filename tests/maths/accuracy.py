"""Runs a scalar function of kernels over a table of arguments, to be compared with mpmath."""

import mpmath
import numpy as np

from posterity.ir.kernel.arrays import Array
from posterity.ir.kernel.staging import total
from tests.kernels import compiled, gradient, run


def _mapped(function):
    return lambda *columns: Array(columns[0].shape, lambda i: function(*(column[i] for column in columns)))


def columns_of(points):
    return list(np.array(points, float).reshape(len(points), -1).T.copy())


def in_lanes(function, points):
    return run(_mapped(function), *columns_of(points))


def one_by_one(function, points):
    call = compiled(function)
    return np.array([call(*point) for point in zip(*columns_of(points), strict=True)])


def slopes(function, points):
    """A row for each point and a column for each argument."""

    def summed(*columns):
        return total(len(points), _mapped(function)(*columns).at)

    return np.array(gradient(summed, *columns_of(points))[1]).T


def exact(reference, points, digits=40):
    with mpmath.workdps(digits):
        return np.array([float(reference(*map(mpmath.mpf, point))) for point in zip(*columns_of(points), strict=True)])


def exact_slopes(reference, points, digits=60):
    """Central differences, with so many digits that they are exact to a double's rounding."""

    def by(position):
        def slope(*point):
            step = (abs(point[position]) or 1) * mpmath.mpf("1e-15")
            above, below = ([x + sign * step * (n == position) for n, x in enumerate(point)] for sign in (1, -1))
            return (reference(*above) - reference(*below)) / (2 * step)

        return exact(slope, points, digits)

    return np.array([by(position) for position in range(len(columns_of(points)))]).T
