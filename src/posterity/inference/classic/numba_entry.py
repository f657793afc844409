"""An entry that calls a function compiled with Numba, with no Python in between."""

import math
from typing import Any

import numpy as np
from numba import carray, cfunc, njit, types

from posterity.inference.classic.bounds import constrain
from posterity.inference.classic.callback import FAULT, OK, REJECTED, CallbackTarget
from posterity.runtime.routines import DOUBLES, INTEGERS, as_doubles
from posterity.runtime.workspace import Slot

SCRATCH = int(Slot.SCRATCH)
native_constrain = njit(error_model="numpy")(constrain)


def compiled_entry(target: CallbackTarget, with_gradient: bool) -> Any:
    """Numba drops the branches on these constants before it compiles."""
    log_density: Any = target.log_density
    separate: Any = target.gradient if callable(target.gradient) else log_density
    field = next(iter(target.layout.fields.values()))
    size, shape, bounds = target.size, field.places.shape, target.bounds
    scalar, integer, paired, bounded = not shape, field.integer, target.gradient is True, len(bounds) > 0
    array_result = np.ndim(log_density(target.layout.unpack(target.states(target.first[None])[0]))) if not paired else 0

    @cfunc(types.int64(INTEGERS, DOUBLES, DOUBLES, DOUBLES), error_model="numpy")
    def entry(context: Any, position: Any, gradient: Any, results: Any) -> int:
        scratch = carray(as_doubles(context[SCRATCH]), (3, size))
        for at in range(size):
            scratch[0, at], scratch[1, at], scratch[2, at] = position[at], 1.0, 0.0
        log_jacobian = 0.0
        if bounded:
            log_jacobian = native_constrain(bounds, position, scratch[0], scratch[1], scratch[2])
            if log_jacobian == -math.inf:
                return REJECTED
        state: Any
        if scalar:
            state = int(scratch[0, 0]) if integer else scratch[0, 0]
        else:
            reals = carray(as_doubles(context[SCRATCH]), shape)
            state = reals.astype(np.int64) if integer else reals
        try:
            if paired:
                value, slopes = log_density(state)
            else:
                if with_gradient:
                    slopes = separate(state if scalar else state.copy())
                value = log_density(state)
        except Exception:  # The target calls the function again from Python, and so raises the exception itself.
            return FAULT
        results[0] = (value.item() if array_result else value) + log_jacobian
        if with_gradient:
            flat = np.asarray(slopes).ravel()
            if flat.size != size:
                return FAULT
            for at in range(size):
                gradient[at] = flat[at] * scratch[1, at] + scratch[2, at]
        return FAULT if results[0] == math.inf else OK

    return entry
