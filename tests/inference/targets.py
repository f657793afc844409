"""Targets written by hand, so that the samplers are tested apart from the compiler."""

import numpy as np
from numba import carray, cfunc, njit, types

from posterity.compiler.target import Entry, Output, Target
from posterity.errors import ModelError
from posterity.runtime.workspace import Workspace

DOUBLES = types.CPointer(types.float64)


class Handwritten(Target):
    """`function(x, gradient)` returns the log density: minus infinity to reject, and plus infinity for a fault."""

    gradient_cost = 200.0

    def __init__(self, function, dimension, held=0):
        self.dimension, self.held = dimension, held
        self.outputs = (Output("x", (dimension + held,)), Output("noise", (), unknown=False))
        compiled = njit(error_model="numpy")(function)

        @cfunc(types.int64(types.voidptr, DOUBLES, DOUBLES, DOUBLES), error_model="numpy")
        def entry(context, position, gradient, results):
            results[0] = compiled(carray(position, dimension + held), carray(gradient, dimension))
            return 2 if results[0] == np.inf else int(results[0] == -np.inf)

        self.entry = entry

    def gradient_entry(self):
        return Entry(self.entry.address, Workspace())

    density_entry = gradient_entry

    def write(self, positions, generator):
        return np.column_stack([positions, generator.standard_normal(len(positions))])

    def explain(self, position):
        return ModelError(f"trouble at {position[0]:.3f}")

    def unconstrain(self, values, position):
        return np.where(np.isnan(values["x"]), position, values["x"])


def normal(covariance, mean=0.0):
    precision = np.linalg.inv(covariance)

    def log_density(x, gradient):
        total = 0.0
        for i in range(len(x)):
            pull = 0.0
            for j in range(len(x)):
                pull -= precision[i, j] * (x[j] - mean)
            gradient[i] = pull
            total += 0.5 * pull * (x[i] - mean)
        return total

    return Handwritten(log_density, len(covariance))
