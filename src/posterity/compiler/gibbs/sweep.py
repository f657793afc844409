"""The kernel of one sweep: load the position, make every update once, and store the held values back."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.graph.dependencies import Graph, unknown_elements, unknown_name
from posterity.analysis.graph.rounds import Fixed
from posterity.analysis.graph.summable import is_held
from posterity.compiler.gibbs import conjugate, searches
from posterity.compiler.gibbs.blanket import Unit, flat, ignore, listening
from posterity.compiler.gibbs.invariants import SweepLowering, tabulated_calls
from posterity.compiler.gibbs.normal import draw_normal
from posterity.compiler.gibbs.plan import Update
from posterity.compiler.gibbs.slopes import needs_slopes
from posterity.compiler.gibbs.tables import Tables
from posterity.compiler.kernels import Kernel
from posterity.compiler.lowering.inputs import Form, scope_of
from posterity.compiler.lowering.statements import Lowering
from posterity.compiler.lowering.unknowns import Unknowns
from posterity.ir.kernel.arrays import Stored, zeros
from posterity.ir.kernel.code import INT, REAL, Input, Value, constant
from posterity.ir.kernel.staging import loop, maximum, select
from posterity.ir.nodes import Data, Program
from posterity.maths.constraints import free_size

# A chain's own memory: the sweeps of tuning that are left, and then the mean jump of each slice-sampled coordinate.
MEMORY = Input("sweep memory", writable=True)
TUNING_SWEEPS = 150
LEAST_TUNING_RATE = 0.04
FIRST_JUMP = 0.125

DRAWS = {
    "normal": draw_normal,
    "gamma": conjugate.draw_gamma,
    "beta": conjugate.draw_beta,
    "dirichlet": conjugate.draw_dirichlet,
    "wishart": conjugate.draw_wishart,
    "inv_wishart": conjugate.draw_wishart,
}


class Sweep:
    def __init__(self, program: Program, forms: tuple[Form, ...], dimension: int, graph: Graph, updates: list[Update]):
        self.program = replace(program, definitions=graph.definitions, model=graph.model, generated=())
        self.forms, self.graph, self.updates = forms, graph, updates
        self.tables, self._tabulated = Tables(), tabulated_calls(graph)
        self.kernel = Kernel(self._build, hot=True, held_offset=dimension)
        self._coordinates = [self._tuned_coordinates(update) for update in updates]
        self._memory_size = 1 + sum(
            each.units.count * size for each, size in zip(updates, self._coordinates, strict=True)
        )
        names, fixed = {form.name for form in forms}, graph.fixed
        self._relied_on = {name: np.array(fixed.data[name]) for name in names & fixed.consulted}
        self._binary = {name: fixed.binary[name] for name in names & fixed.binary.keys()}

    def suits(self, data: Data) -> bool:
        """Whether the plan holds for other data of the same forms."""
        same = all(np.array_equal(values, data[name], equal_nan=True) for name, values in self._relied_on.items())
        return same and all(Fixed(data).is_binary(name) == was for name, was in self._binary.items())

    def _tuned_coordinates(self, update: Update) -> int:
        if update.method not in ("slice", "exchange"):
            return 0
        if update.support.kind is None:
            return 1
        assert update.site
        sizes = self.graph.fixed.shape(update.site.statement.place)
        return free_size(
            update.support.kind, tuple(int(self.graph.fixed.value(size, update.site.rounds)[0]) for size in sizes)
        )

    def new_memory(self) -> NDArray:
        memory = np.full(self._memory_size, FIRST_JUMP)
        memory[0] = TUNING_SWEEPS
        return memory

    def _build(self) -> None:
        lowering = SweepLowering(self.program, scope_of(self.forms), self.tables, self._tabulated)
        lowering.prints = False
        unknowns = Unknowns(lowering, jacobian=False)
        memory = Stored(
            lowering.builder.shared_buffer("input", constant(self._memory_size), REAL, MEMORY),
            (self._memory_size,),
            REAL,
        )
        left = memory[0]
        rate = select(left > 0, maximum(4 / (8 + TUNING_SWEEPS - left), LEAST_TUNING_RATE), 0.0)
        memory[0] = maximum(left - 1, 0.0)
        with listening(lowering, ignore, ignore):
            lowering.run(self.program.definitions + self.program.model)
            used = 1
            for update, size in zip(self.updates, self._coordinates, strict=True):
                with lowering.lifting(update):
                    self._run(lowering, update, Stored(memory.buffer, (update.units.count, size), REAL, used), rate)
                used += update.units.count * size
        self._store(lowering, unknowns.buffers[True])
        unknowns.finish()

    def _run(self, lowering: SweepLowering, update: Update, jumps: Stored, rate: Value) -> None:
        conjugacy, shapes = update.conjugacy, self.graph.fixed.shapes
        computed = sorted(conjugacy.forms.computed) if conjugacy and needs_slopes(conjugacy) else []
        slopes = {name: zeros((update.units.width, *shapes[name])) for name in computed}
        for index in loop(update.units.count):
            unit = Unit(lowering, self.tables, update, index, slopes)
            if conjugacy:
                DRAWS[conjugacy.family](unit, conjugacy)
            elif update.method == "enumeration":
                searches.enumerate_values(unit)
            elif update.method == "exchange":
                searches.exchange(unit, jumps[index], rate)
            elif self.graph.variables[update.units.names[0]].type.element == INT:
                searches.slice_count(unit, jumps[index], rate)
            else:
                searches.slice_reals(unit, jumps[index], rate)

    def _store(self, lowering: Lowering, buffer: Value) -> None:
        offset = 0
        for site in filter(is_held, self.graph.unknowns):
            elements = unknown_elements(site).ravel()
            if len(elements):
                held, variable = (
                    Stored(buffer, (offset + len(elements),), REAL),
                    flat(lowering.scope[unknown_name(site)]),
                )
                for source, position in self.tables.rows(np.stack([elements, offset + np.arange(len(elements))], 1)):
                    held[position] = variable[source]
                offset += len(elements)
