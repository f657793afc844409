"""Runs Python that builds a kernel as native code, on NumPy arguments."""

import numpy as np

from posterity.compiler.density import Density
from posterity.compiler.kernels import Kernel, hand_over, received
from posterity.compiler.lowering.inputs import ELEMENTS, forms_of, laid_out
from posterity.compiler.lowering.variables import as_operand
from posterity.compiler.native import machine
from posterity.ir.kernel.arrays import Array, Stored
from posterity.ir.kernel.code import BUILDER, POSITION, REAL, constant, staged
from posterity.ir.kernel.complex_numbers import Complex
from posterity.ir.kernel.staging import add_to_density, density_buffer
from posterity.runtime.workspace import Status


def _arrays(arguments):
    arrays = [np.asarray(argument) for argument in arguments]
    return {f"argument {n}": laid_out(array, ELEMENTS.get(array.dtype.kind, "int")) for n, array in enumerate(arrays)}


def compiled(function, fold=True):
    """Compiles once for each set of shapes. Scalar ints are constants in the code, unless `fold` is false."""
    kernels, several = {}, []

    def call(*arguments, generator=None):
        arrays = _arrays(arguments)
        forms = forms_of(arrays, () if fold else arrays)

        def build():
            results = function(*(as_operand(form.operand()) for form in forms))
            several.append(isinstance(results, tuple | list))
            for result in results if several[-1] else () if results is None else (results,):
                hand_over(result if isinstance(result, Array | Complex) else staged(result))

        if forms not in kernels:
            kernels[forms] = Kernel(build, hot=True)
        results = [array[()] for array in received(kernels[forms].run(arrays, generator=generator))]
        return tuple(results) if several[-1] else results[0] if results else None

    return call


def run(function, *arguments, generator=None):
    return compiled(function)(*arguments, generator=generator)


def differentiated(function, fold=True):
    """Like `compiled`, for a scalar result: a call gives it and its gradient by each real or complex argument."""
    densities = {}

    def call(*arguments):
        arrays = _arrays(arguments)
        forms = forms_of(arrays, () if fold else arrays)
        free = {name: array for name, array in arrays.items() if array.dtype.kind != "i"}
        pieces = [np.ascontiguousarray(array).ravel().view(float) for array in free.values()]
        starts = np.cumsum([0, *map(len, pieces)]).tolist()
        offsets = dict(zip(free, starts, strict=False))

        def build():
            position = BUILDER.get().shared_buffer("input", constant(starts[-1]), REAL, POSITION)
            operands = [
                Stored(position, form.shape, form.element, offsets[form.name]) if form.name in free else form.operand()
                for form in forms
            ]
            density_buffer()
            add_to_density(function(*map(as_operand, operands)))

        if forms not in densities:
            densities[forms] = Density(build, starts[-1]), Kernel(build)
        density, plain = densities[forms]
        prepared = density.prepare(arrays) or density.prepare(arrays, ("hoist",))
        position, slopes, value = np.concatenate([*pieces, [0.0]]), np.zeros(starts[-1] + 1), np.zeros(1)
        if prepared[0].entry(prepared[1])(position, slopes, value) != Status.OK:
            raise plain.explain(arrays, position)
        parts = np.split(slopes[:-1], starts[1:-1]) if free else []
        return value[0], [p.view(a.dtype).reshape(a.shape)[()] for p, a in zip(parts, free.values(), strict=True)]

    return call


def gradient(function, *arguments):
    return differentiated(function)(*arguments)


def narrow_vectors(monkeypatch, width):
    """Compile as for a processor that has no AVX-512."""
    host = machine.host()
    features = host.features.replace("+avx512", "-avx512").replace("+avx10", "-avx10")
    monkeypatch.setattr(machine, "host", lambda: machine.Processor(host.name, features, width, False))
