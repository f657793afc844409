"""A program with its data, as a target for samplers."""

import re
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from copy import copy, deepcopy
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.binding import REMEMBERED_SHAPES, Setup, evaluate, with_fixed_sizes
from posterity.compiler.density import DensityCode
from posterity.compiler.kernels import CLOCK, fault_in, interruptibly
from posterity.compiler.lowering.inputs import forms_of, laid_out
from posterity.compiler.native.machine import NativeCode
from posterity.compiler.specialisation import Build, Specialisation, given_name
from posterity.compiler.target import Entry, Target, Writer
from posterity.errors import DataError, Error, ModelError, PosterityWarning
from posterity.ir.kernel.code import TUNED
from posterity.ir.memo import once_per_program
from posterity.ir.nodes import Data, Declare, Program, Variable
from posterity.ir.traversal import mentioned_names
from posterity.runtime.transcript import Transcript
from posterity.runtime.workspace import Status

__all__ = ["CompiledModel", "compile_model", "evaluate"]

LINEAR_CONSTRAINTS = (None, "affine", "sum_to_zero_vector", "sum_to_zero_matrix")


class _Code:
    """All that has been compiled for one program."""

    def __init__(self, program: Program):
        sized = with_fixed_sizes(program)
        self.setup = Setup(sized)
        self.specialised = lru_cache(REMEMBERED_SHAPES)(lambda *key: Specialisation(sized, *key))


_code_of = once_per_program(_Code)


class CompiledModel(Target):
    """`data` also holds the variables of the program's setup. Each kernel is compiled when it is first needed."""

    data: dict[str, NDArray]

    def __init__(
        self,
        program: Program,
        data: Data,
        seed: int = 0,
        jacobian: bool = True,
        declared_scale: bool = False,
        disabled: Collection[str] = (),
    ):
        self.program, self.seed = program, seed
        self.compile_seconds = 0.0
        self._options = (seed, jacobian, declared_scale, disabled)
        self._disabled = disabled
        self._lock = threading.Lock()
        self._writing: list[Entry] = []
        self._forget_rows()
        with self._timed():
            code = _code_of(program)
            self.data = code.setup.run(data, seed)
            self.code = code.specialised(forms_of(self.data, code.setup.unfolded), jacobian, declared_scale)
        self.dimension, self.held, self.outputs = self.code.dimension, self.code.held, self.code.outputs
        self.coordinates = self.code.coordinates

    def _forget_rows(self) -> None:
        self._rows_written = self._rows_rejected = 0
        self._rejection: Error | None = None

    @contextmanager
    def _timed(self) -> Iterator[None]:
        before = CLOCK.seconds
        yield
        self.compile_seconds += CLOCK.seconds - before

    def with_data(self, changed: Data) -> "CompiledModel":
        """The same model on other values of some data. Code is reused if shapes and scalar ints are the same."""
        if all(name.startswith(TUNED) for name in changed):
            return self._retuned(changed)
        model = CompiledModel(self.program, {**self.data, **changed}, *self._options)
        model.starts, model.threads = self.starts, self.threads
        return model

    def _retuned(self, changed: Data) -> "CompiledModel":
        """It shares all that was made from the other data."""
        model, tuned = copy(self), {name: np.empty_like(self.data[name]) for name in changed}
        for name, array in tuned.items():
            array[...] = changed[name]
        model.data = self.data | tuned
        if "_prepared" in vars(self):
            model._prepared = self._prepared[0], self._prepared[1] | tuned
        model._forget_rows()
        return model

    @cached_property
    def _prepared(self) -> tuple[DensityCode, dict[str, NDArray]]:
        if prepared := self.code.density.prepare(self.data, self._disabled):
            return prepared
        # No position has any density. If the fault lies in a term that also reads unknowns, any position shows it.
        explanation, anywhere = self.code.explanation, np.zeros(self.dimension + self.held)
        error = explanation.explain_data(self.data) or explanation.explain(self.data, anywhere)
        raise self._with_missing_data(error or ModelError("the log density of the data is infinite or undefined"))

    @property
    def bounded(self) -> NDArray[np.bool_]:
        bounded = np.zeros(self.dimension, bool)
        for each in self.coordinates:
            if each.size and not each.held and each.constraint not in LINEAR_CONSTRAINTS:
                own = _on_log_scales(each.constraint, self.code.shapes[each.name])
                bounded[each.offset : each.offset + each.size] = np.resize(own, each.size)
        return bounded

    @property
    def gradient_cost(self) -> float:
        with self._timed():
            return self._prepared[0].gradient.nanoseconds * self._prepared[0].parts

    @property
    def density_cost(self) -> float:
        with self._timed():
            return self._prepared[0].value.nanoseconds * self._prepared[0].parts

    def _entry(self, gradient: bool) -> Entry:
        with self._timed():
            code, tables = self._prepared
            return code.entry(tables, gradient, self.threads)

    def gradient_entry(self) -> Entry:
        return self._entry(gradient=True)

    def density_entry(self) -> Entry:
        return self._entry(gradient=False)

    def custom_code(self, build: Build) -> NativeCode:
        """A kernel of the caller's own, compiled once for each `build`. Its `entry` takes this model's `data`."""
        with self._timed():
            return self.code.custom(build).fast

    def write(self, positions: NDArray, generator: np.random.Generator) -> NDArray:
        rows = np.empty((len(positions), self.code.columns))
        self.writer(generator)(np.ascontiguousarray(positions, float), rows)
        return rows

    def writer(self, generator: np.random.Generator) -> Writer:
        """A row whose generated quantities are rejected has NaN for them, as long as some other row is whole."""
        with self._timed():
            code = self.code.writer.fast
            if self.program.model and not self.dimension + self.held:
                self.log_density_gradient(np.empty(0))  # With no unknowns, nothing else looks at the data.
        entry = code.entry(self.data, generator)

        def write(positions: NDArray, rows: NDArray) -> None:
            replay = generator.bit_generator.state if code.draws else None
            done, status = self._stoppably(lambda: code.each_row(entry.workspace, positions, rows), entry)
            if status == Status.OK:
                with self._lock:
                    self._rows_written += done
                return
            if replay:
                generator.bit_generator.state = replay
            self._stoppably(lambda: self._write_carefully(entry, positions, rows, generator), entry)

        return write

    def _stoppably(self, call: Callable[[], Any], entry: Entry) -> Any:
        if not self.code.writer.fast.may_not_end:
            return call()
        self._writing.append(entry)
        try:
            result = interruptibly(call, entry)
        finally:
            self._writing.remove(entry)
        if entry.workspace.stopped:
            raise KeyboardInterrupt
        return result

    def stop_writing(self) -> None:
        for entry in self._writing.copy():
            entry.workspace.stop()

    def _write_carefully(self, entry: Entry, positions: NDArray, rows: NDArray, generator: np.random.Generator) -> None:
        rejected = 0
        rows.fill(np.nan)
        for position, row in zip(positions, rows, strict=True):
            replay = generator.bit_generator.state
            status = entry(position, None, row)
            if status == Status.STOPPED:
                raise KeyboardInterrupt
            if status == Status.FAULT or (status == Status.REJECTED and self._rejection is None):
                again = deepcopy(generator)
                again.bit_generator.state = replay
                self._rejection = self.code.writer.explain(self.data, position, row, again) or fault_in(Transcript())
            if status == Status.FAULT and self._rejection:
                raise self._rejection
            rejected += status != Status.OK
        with self._lock:
            self._rows_rejected += rejected
            self._rows_written += len(rows) - rejected
        if self._rejection and not self._rows_written:
            raise self._rejection

    @property
    def warnings(self) -> list[PosterityWarning]:
        if not (first := self._rejection):
            return []
        reason = "".join(
            (f"{first.span}: " if first.span else "", first.message, f" ({first.cause})" if first.cause else "")
        )
        share = f"{self._rows_rejected} of {self._rows_rejected + self._rows_written} draws"
        advice = "The unknowns are not affected; guard that statement to get the rest."
        return [PosterityWarning("generated", f"The generated quantities are missing in {share}: {reason}. {advice}")]

    def explain(self, position: NDArray) -> Error:
        position = np.ascontiguousarray(position, float)
        if error := self.code.explanation.explain(self.data, position):
            return self._with_missing_data(error)
        gradient = np.zeros(self.dimension)
        if self.gradient_entry()(position, gradient, np.zeros(1)) == Status.FAULT:
            return fault_in(Transcript())
        free = [each for each in self.coordinates if not each.held]
        names = [each.name for each in free if not np.isfinite(gradient[each.offset : each.offset + each.size]).all()]
        if not names:
            return ModelError("the log density is too large or too small to be computed")
        message = f"the log density has no finite derivative by {', '.join(dict.fromkeys(names))}"
        span = self._declared[names[0]].span if names[0] in self._declared else None
        return ModelError(message, span, fix="look for a square root or a division at zero")

    @cached_property
    def _declared(self) -> dict[str, Variable]:
        return {node.variable.name: node.variable for node in self.program.definitions if isinstance(node, Declare)}

    def _with_missing_data(self, error: Error) -> Error:
        """A NaN in a message most often comes from an empty cell, which may be many statements away."""
        if error.fix or not re.search(r"\bnan\b", error.cause or ""):
            return error
        read = mentioned_names((*self.program.setup, *self.program.definitions, *self.program.model))
        names = [each.name for each in self.program.data if each.name in read - self._declared.keys()]
        gaps = [
            f"{name}{[int(along) + 1 for along in place[0]] or ''}".replace(" ", "")
            for name in names
            if ":" not in name and len(place := np.argwhere(np.isnan(self.data[name])))
        ]
        if not gaps:
            return error
        cause = f"{error.cause}; the data have no value for {' or '.join(gaps[:5])}"
        return DataError(error.message, error.span, cause, "fill in or leave out such rows, or model what is missing")

    def unconstrain(self, values: dict[str, NDArray], position: NDArray) -> NDArray:
        position = np.ascontiguousarray(position, float)
        result, given = position.copy(), {}
        for name in {each.name: None for each in self.coordinates if each.name in values}:
            value, shape = np.asarray(values[name]), self.code.shapes[name]
            if value.shape == (*shape, 2) and self._declared[name].type.element == "complex":
                value = value[..., 0] + 1j * value[..., 1]
            if value.shape != shape and not value.size == np.prod(shape) <= 1:
                cause = f"its shape is {list(value.shape)}, and the model's is {list(shape)}"
                raise DataError(f"the value given for {name} has the wrong size", cause=cause)
            given[given_name(name)] = laid_out(value.reshape(shape), "complex" if np.iscomplexobj(value) else "real")
        if given:
            with self._timed():
                self.code.unconstrainer(forms_of(given)).run(self.data | given, position, result)
        return result


def _on_log_scales(constraint: str | None, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """For one vector or matrix. An ordered vector's first element is free, as is all but a factor's diagonal."""
    if constraint == "ordered":
        return np.arange(shape[-1]) > 0
    if constraint in ("cov_matrix", "cholesky_factor_cov"):
        return np.equal(*np.tril_indices(shape[-2], 0, shape[-1]))
    return np.array([True])


compile_model = CompiledModel
