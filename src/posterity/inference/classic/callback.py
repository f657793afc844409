"""A target whose log density is the user's own function, in Python or compiled with Numba."""

import ctypes
import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.target import Entry, Output, Target
from posterity.errors import Error, ModelError, UsageError
from posterity.inference.classic.bounds import constrain, onto_bounds
from posterity.inference.states import Layout
from posterity.runtime.workspace import ENTRY, Status, Workspace, doubles_at

OK, REJECTED, FAULT = int(Status.OK), int(Status.REJECTED), int(Status.FAULT)
CALL_NANOSECONDS = 5_000.0  # A guess, from which the run's budget follows.
NATIVE_CALL_NANOSECONDS = 200.0


def is_compiled(function: Callable) -> bool:
    return type(function).__module__.startswith("numba.")


class CallbackTarget(Target):
    """`gradient` is a function, or True where `log_density` returns a pair. `lower` and `upper` are by coordinate.

    With `transformed`, samplers move bounded reals on the whole line; otherwise a point out of bounds is rejected.
    """

    def __init__(
        self,
        log_density: Callable,
        layout: Layout,
        start: NDArray,
        *,
        gradient: Callable | bool | None = None,
        lower: NDArray | None = None,
        upper: NDArray | None = None,
        transformed: bool = True,
        names: list[str] | None = None,
    ):
        self.log_density, self.gradient, self.layout = log_density, gradient, layout
        self.size = size = layout.size
        self.held = sum(field.places.size for field in layout.fields.values() if field.integer)
        self.dimension = size - self.held
        self.lower = np.full(size, -np.inf) if lower is None else lower
        self.upper = np.full(size, np.inf) if upper is None else upper
        bounded = np.isfinite(self.lower) | np.isfinite(self.upper)
        self.transformed = bounded & transformed & (np.arange(size) < self.dimension)
        self.bounds = np.column_stack([np.arange(size), self.lower, self.upper, self.transformed])[bounded]
        self.columns = np.concatenate([field.places.ravel() for field in layout.fields.values()])
        outputs = [Output(name, field.places.shape, field.integer) for name, field in layout.fields.items()]
        self.outputs = tuple(Output(name, (), outputs[0].integer) for name in names) if names else tuple(outputs)
        self._failure = threading.local()
        self._addresses: dict[bool, Any] = {}
        functions = (log_density, gradient) if callable(gradient) else (log_density,)
        self.native = layout.bare and all(map(is_compiled, functions))
        self.first = self._free(start)
        self._check_start(start)

    @property
    def bounded(self) -> NDArray[np.bool_]:
        return self.transformed[: self.dimension]

    @property
    def gradient_cost(self) -> float:
        return NATIVE_CALL_NANOSECONDS if self.native else CALL_NANOSECONDS

    def _check_start(self, start: NDArray) -> None:
        state = self.layout.unpack(start)
        if not ((self.lower <= start) & (start <= self.upper)).all() or not np.isfinite(self.first).all():
            raise UsageError("the start must be finite and lie strictly between the bounds", cause=f"it is {state!r}")
        with np.errstate(all="ignore"):
            if not math.isfinite(self._evaluate(start, np.zeros(self.size) if self.gradient else None)):
                raise self.explain(self.first)

    def _evaluate(self, state: NDArray, gradient: NDArray | None) -> float:
        value = self.log_density(self.layout.unpack(state))
        if self.gradient is True:
            if not (isinstance(value, tuple) and len(value) == 2):
                raise UsageError("with gradient=True, the function returns the log density and its gradient as a pair")
            value, slopes = value
        if gradient is not None:
            slopes = self.gradient(self.layout.unpack(state)) if callable(self.gradient) else slopes
            self.layout.pack(slopes, gradient, "the gradient", whole=False)
        return _number(value)

    def _callback(self, with_gradient: bool) -> Any:
        """Every call has its own buffers' addresses, and the same few come again and again."""
        size, bounds, failure = self.size, self.bounds.tolist(), self._failure
        state, slopes, pulls, derivatives = np.zeros(size), np.ones(size), np.zeros(size), np.zeros(size)
        views: dict[int, NDArray] = {}
        field = next(iter(self.layout.fields.values()))
        simple = self.layout.bare and not (field.integer or with_gradient or self.gradient is True)
        function, shape = self.log_density, field.places.shape

        def view(address: int) -> NDArray:
            if len(views) > 64:
                views.clear()
            views[address] = doubles_at(address, size)
            return views[address]

        def call(context: int, position: int, gradient: int, results: int) -> int:
            try:
                point = views[position] if position in views else view(position)
                log_jacobian = 0.0
                if bounds:
                    state[:] = point
                    log_jacobian, point = constrain(bounds, point, state, slopes, pulls), state
                    if log_jacobian == -math.inf:
                        return REJECTED
                if simple:
                    value = function(point.reshape(shape).copy() if shape else point.item())
                    value = value if isinstance(value, float) and value < math.inf else _number(value)
                else:
                    value = self._evaluate(point, derivatives if with_gradient else None)
                if with_gradient:
                    (views[gradient] if gradient in views else view(gradient))[:] = derivatives * slopes + pulls
                ctypes.c_double.from_address(results).value = value + log_jacobian
            except BaseException as error:  # ctypes would print it and carry on.
                failure.error = error
                return FAULT
            return OK

        return ENTRY(call)

    def _entry(self, with_gradient: bool) -> Entry:
        workspace = Workspace()
        if self.native:
            from posterity.inference.classic.numba_entry import compiled_entry

            if with_gradient not in self._addresses:
                self._addresses[with_gradient] = compiled_entry(self, with_gradient)
            workspace.reserve(3 * 8 * self.size, arena=False)
            return Entry(self._addresses[with_gradient].address, workspace)
        workspace.callback = callback = self._callback(with_gradient)  # type: ignore[attr-defined]
        return Entry(ctypes.cast(callback, ctypes.c_void_p).value or 0, workspace)

    def density_entry(self) -> Entry:
        return self._entry(False)

    def gradient_entry(self) -> Entry:
        if not self.gradient or self.held:
            raise UsageError("NUTS needs real unknowns and the gradient of the log density", fix="give gradient=")
        return self._entry(True)

    def start(self, generator: np.random.Generator) -> NDArray:
        return self.first.copy()

    @property
    def starts(self) -> dict[str, NDArray]:  # type: ignore[override]
        row = iter(self.write(self.first[None], np.random.default_rng(0))[0])
        return {one.name: np.fromiter(row, float, math.prod(one.shape)).reshape(one.shape) for one in self.outputs}

    @np.errstate(over="ignore")
    def states(self, positions: NDArray) -> NDArray:
        states = np.array(positions, float)
        for at in np.flatnonzero(self.transformed):
            # As in Stan, a value with an upper bound alone falls as its coordinate rises.
            rising = positions[:, at] if np.isfinite(self.lower[at]) else -positions[:, at]
            states[:, at] = onto_bounds(rising, self.lower[at], self.upper[at])
        return states

    @np.errstate(all="ignore")
    def _free(self, state: NDArray) -> NDArray:
        above = np.where(np.isfinite(self.lower), np.log(state - self.lower), 0)
        below = np.where(np.isfinite(self.upper), np.log(self.upper - state), 0)
        return np.where(self.transformed, np.where(np.isfinite(self.lower), above - below, below), state)

    def write(self, positions: NDArray, generator: np.random.Generator) -> NDArray:
        return self.states(positions)[:, self.columns]

    def unconstrain(self, values: dict[str, NDArray], position: NDArray) -> NDArray:
        state, first = np.full(self.size, np.nan), 0
        for name in values.keys() - {output.name for output in self.outputs}:
            raise UsageError(f"there is no unknown called {name}")
        for output in self.outputs:
            columns, first = self.columns[first : first + math.prod(output.shape)], first + math.prod(output.shape)
            if output.name in values:
                if np.size(values[output.name]) != len(columns):
                    raise UsageError(f"the starting value of {output.name} must have shape {output.shape}")
                state[columns] = np.ravel(values[output.name])
        return np.where(np.isnan(state), position, self._free(state))

    def explain(self, position: NDArray) -> Error:
        """An exception in the user's function is raised again here, as itself."""
        if error := vars(self._failure).pop("error", None):
            raise error
        state = self.states(position[None])[0]
        with np.errstate(all="ignore"):
            value = self._evaluate(state, np.zeros(self.size) if self.gradient else None)
        what = "the gradient is not finite" if math.isfinite(value) else f"the log density is {value}"
        return ModelError(f"{what} at {self.layout.unpack(state)!r:.200}", fix="start where the density is positive")


def _number(value: Any) -> float:
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "iuf":
        fix = "add up its terms, as with np.sum" if array.size > 1 else None
        raise UsageError(f"the log density must be one real number, but the function returned {value!r:.80}", fix=fix)
    if array.item() == math.inf:
        raise ModelError("the log density is plus infinity", fix="return minus infinity where the density is zero")
    return float(array.item())
