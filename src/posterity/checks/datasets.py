"""Simulates whole data sets from given values of the unknowns, for the same compiled model to be fitted to."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.pointwise.laws import cannot_simulate
from posterity.analysis.pointwise.programs import given_unknowns, literal_variable
from posterity.checks.given import Values, positions_for, written
from posterity.checks.likelihood import Likelihood
from posterity.compiler.model import compile_model
from posterity.errors import DataError, ModelError
from posterity.inference.joint import Joint
from posterity.ir.nodes import Assign, Data, Name, Program
from posterity.ir.traversal import assigned_names, unknown_names

SIMULATED = ":simulated "
INVERSES: dict[str, Callable] = {
    "log": np.exp,
    "log1p": np.expm1,
    "log2": np.exp2,
    "log10": lambda x: 10**x,
    "exp": np.log,
}
INVERSES |= {"logit": lambda x: 1 / (1 + np.exp(-x)), "inv": np.reciprocal, "cbrt": lambda x: x**3}
# Each pass over an autoregression settles at least one more observation.
MOST_LAGGED = 2000


class Datasets:
    """`program` is the model itself, except that an observed variable of its setup is overwritten by a new datum."""

    def __init__(self, likelihood: Likelihood):
        likelihood.require_simulable()
        likelihood.require_uncensored()
        self.likelihood, program = likelihood, likelihood.translation.program
        if not assigned_names(program.generated) & set(unknown_names(program)):
            program = replace(program, generated=())
        data = {variable.name for variable in program.data}
        self.names = {
            each.name: each.name if each.name in data else SIMULATED + each.name for each in likelihood.arrays
        }
        for array in likelihood.arrays:
            if not set(array.sites[0].transforms) <= set(INVERSES):
                raise cannot_simulate("this left side cannot be solved for the data", array.sites[0].part.statement)
            if array.name not in data:
                element = "int" if likelihood.fixed[array.name].dtype.kind == "i" else "real"
                variable = literal_variable(self.names[array.name], element, array.shape)
                overwrite = Assign(Name(array.name, variable.type), Name(variable.name, variable.type))
                program = replace(program, data=(*program.data, variable), setup=(*program.setup, overwrite))
        self.program = program
        self.simulator = likelihood.simulator(likelihood.elements)
        self.scorer = given_unknowns(self._with_setup(replace(likelihood.split.likelihood(), generated=())))
        self.lagged = likelihood.lagged and self._with_setup(self.simulator.program)
        if self.lagged and len(likelihood.elements) > MOST_LAGGED:
            raise cannot_simulate(f"they depend on each other, and there are more than {MOST_LAGGED:,} of them")

    def _with_setup(self, program: Program) -> Program:
        added = [variable for variable in self.program.data if variable.name.startswith(SIMULATED)]
        return replace(program, data=(*program.data, *added), setup=self.program.setup)

    @np.errstate(all="ignore")
    def data_of(self, row: NDArray) -> Data:
        """The arrays that hold these values of the observations' left sides."""
        likelihood, data = self.likelihood, {}
        for array in likelihood.arrays:
            own, whole = array.among(likelihood.elements), np.array(likelihood.fixed[array.name], float, order="C")
            values = row[own]
            for function in reversed(array.sites[0].transforms):
                values = INVERSES[function](values)
            whole.reshape(-1)[likelihood.elements[own] - array.start] = values
            data[self.names[array.name]] = whole
        return data

    def simulate(self, truth: Values, generator: np.random.Generator) -> Data | None:
        """For one draw. None if the values are not finite, or break what the model declares of its data."""
        try:
            row = self._in_order(truth, generator) if self.lagged else written(self.simulator, truth, generator)[0]
            data = self.data_of(row)
            return data if np.isfinite(row).all() and np.isfinite(self.log_likelihoods(data, truth)).all() else None
        except (DataError, ModelError) as error:
            if error.message == cannot_simulate("").message:
                raise
            return None

    def log_likelihoods(self, data: Data, values: Values) -> NDArray:
        model = compile_model(self.scorer, {**self.likelihood.translation.data, **data}, seed=self.likelihood.seed)
        return Joint([model]).values(positions_for(model, values))

    def _in_order(self, truth: Values, generator: np.random.Generator) -> NDArray:
        """Draw again and again with the same random numbers, each time from the last values, until none changes.

        Unless the observations depend on each other in a circle, every pass leaves more of them exactly as they were.
        """
        likelihood, seed = self.likelihood, generator.integers(2**63)
        row, unchanged, stalls = likelihood.values[likelihood.elements], -1, 0
        while True:
            model = compile_model(self.lagged, {**self.simulator.data, **self.data_of(row)}, seed=likelihood.seed)  # type: ignore[arg-type]
            last, row = row, written(model, truth, np.random.default_rng(seed))[0]
            if (same := last == row).all() or not np.isfinite(row).all():
                return row
            settled = sum(int(np.cumprod(same[array.among(likelihood.elements)]).sum()) for array in likelihood.arrays)
            stalls = stalls + 1 if settled <= unchanged else 0
            if stalls > len(likelihood.arrays):
                raise cannot_simulate(
                    "they depend on each other in a circle, or on those that follow them",
                    likelihood.sites[0].part.statement,
                )
            unchanged = max(unchanged, settled)
