"""Draws every unknown forward from the prior, in a kernel, with the weight that bounds and other terms give the draw.

Nothing is put in order beforehand. Unknowns start as NaN, and the prior is run again and again: a factor draws its
left side once its arguments are numbers, and again if they have changed since. Without a cycle, a run comes in which
nothing is drawn.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.lowering.indexing import Place
from posterity.compiler.lowering.statements import Lowering
from posterity.compiler.lowering.unknowns import Unconstraining, Unknowns
from posterity.compiler.lowering.variables import as_array
from posterity.compiler.model import CompiledModel
from posterity.compiler.passes.pairing import name_of
from posterity.compiler.target import Entry
from posterity.evidence.native.layout import EXTREME, LOG_WEIGHT, SPARE_RESULTS, UNDRAWN
from posterity.evidence.recipe import ORDERED, Drawn, Recipe, constraint_kind, declared_bounds
from posterity.inference.joint import Joint
from posterity.ir import nodes as ir
from posterity.ir.kernel.arrays import Array, Stored, element_of, empty, shape_of
from posterity.ir.kernel.code import INT, REAL, RESULTS, Value, staged
from posterity.ir.kernel.faults import require, require_same_shape
from posterity.ir.kernel.staging import (
    Cell,
    each,
    is_finite,
    is_nan,
    maximum,
    minimum,
    repeat_while,
    select,
    to_real,
    when,
)
from posterity.maths import domains
from posterity.maths.distributions import laws
from posterity.maths.distributions.family import Distribution
from posterity.maths.distributions.tails import log_mass
from posterity.maths.functions import FUNCTIONS
from posterity.maths.special.gamma import lgamma
from posterity.runtime.precompiled import load_routines
from posterity.runtime.workspace import Status

MOST_RUNS = 500
# A draw beyond these may have left the range of floating point on its way, in itself or in what depends on it.
TINY, HUGE, CLOSE = 1e-100, 1e100, 1e-15


class _Forward(Lowering):
    """Beside each unknown, arrays of its shape hold its bounds, and the run and the arguments of its last draw."""

    SHADOWS = {"lower": -math.inf, "upper": math.inf, "free": 0.0, "visited": 0.0, "arguments": math.nan}

    def __init__(self, recipe: Recipe, scope: dict[str, Any], results: Stored):
        super().__init__(recipe.program, scope)
        self.recipe, self.results, self.prints = recipe, results, False
        self.runs, self.changes, self.weight, self.missing = Cell(0), Cell(1), Cell(0.0), Cell(0)
        self.add_term, self.on_unknown = lambda term: self.weight.add(to_real(term)), self._note_unknown
        self.shadows: dict[str, dict[str, Stored]] = {}

    def simulate(self) -> None:
        def declares_unknown(statement: ir.Statement) -> bool:
            return isinstance(statement, ir.Declare) and statement.variable.name in self.recipe.unknowns

        definitions = self.program.definitions
        self.builder.on_rejection = lambda condition: None  # What has not been drawn yet fails every check.
        self.run(tuple(filter(declares_unknown, definitions)))
        for name in self.recipe.unknowns:
            self.shadows[name] = {fact: empty(shape_of(self.scope[name])) for fact in self.SHADOWS}
            for fact, value in self.SHADOWS.items():
                self.shadows[name][fact].assign(value)
        with repeat_while(lambda: (self.changes.value > 0) & (self.runs.value < MOST_RUNS)), self.binding({}):
            self.runs.set(self.runs.value + 1)
            self.changes.set(0)
            self.weight.set(0.0)
            self.run(tuple(statement for statement in definitions if not declares_unknown(statement)))
            self.run(self.program.model)
        flat = Cell(0)
        for number, (name, shadows) in enumerate(self.shadows.items(), 1):
            for indices in each(shadows["free"].shape):
                drawn = (shadows["visited"].at(*indices) == self.runs.value) & ~is_nan(
                    shadows["arguments"].at(*indices)
                )
                with when((shadows["free"].at(*indices) > 0) & ~drawn):
                    self.missing.set(1)
                    if name not in self.recipe.weighed and constraint_kind(self.recipe.unknowns[name][0]) in (
                        None,
                        *ORDERED,
                    ):
                        unbounded = ~is_finite(shadows["upper"].at(*indices) - shadows["lower"].at(*indices))
                        with when(unbounded & (shadows["visited"].at(*indices) == 0)):
                            flat.set(number)
        self.results[LOG_WEIGHT] = self.weight.value
        self.results[UNDRAWN] = to_real(select(flat.value > 0, -flat.value, self.missing.value + self.changes.value))
        self.builder.on_rejection = None
        require(self.missing.value + self.changes.value == 0, "")

    def _shadows_of(self, place: ir.Name | ir.Index) -> dict[str, Place]:
        return {fact: self.part_of(place, shadow, {}) for fact, shadow in self.shadows[name_of(place)].items()}

    def _note_unknown(self, node: ir.Unknown) -> None:
        place, shadows = self.place(node.place), self._shadows_of(node.place)
        shadows["free"].assign(1.0)
        for fact, bound in zip(("lower", "upper"), declared_bounds(node), strict=True):
            if bound is not None:
                value = as_array(self.evaluate(bound))
                require_same_shape(value.shape, place.shape[place.rank - value.rank :], "")
                for indices in each(place.shape):
                    shadows[fact].part(*indices).assign(value.at(*indices[place.rank - value.rank :]))
        if place.type == INT:  # An int cannot be NaN, and may be used as an index before it is drawn.
            lower, _ = declared_bounds(node)
            with when(self.runs.value == 1):
                place.assign(shadows["lower"] if lower else 1)

    def add_log_terms(self, node: ir.Factor | ir.Density, kind: str, add: Callable[[Value], None]) -> None:
        if (drawn := self.recipe.drawn.get(id(node))) is None:
            super().add_log_terms(node, kind, add)
            return
        law, row = drawn.law, drawn.row
        place, shadows = self.place(drawn.place), self._shadows_of(drawn.place)
        operands: list[Any] = [
            None if operand is None else self.evaluate(operand) for operand in (*law.arguments, law.lower, law.upper)
        ]
        ranks, batch = [*(parameter.rank for parameter in row.parameters), 0, 0], place.shape[: place.rank - row.rank]
        batched = [len(shape_of(operand)) > rank for operand, rank in zip(operands, ranks, strict=True)]
        for operand, rank, has_batch in zip(operands, ranks, batched, strict=True):
            if has_batch:
                require_same_shape(operand.shape[: operand.rank - rank], batch, "")
        changes = self.changes.value
        for indices in each(batch):
            members = [
                (operand.part(*indices) if rank else operand.at(*indices)) if has_batch else operand
                for operand, rank, has_batch in zip(operands, ranks, batched, strict=True)
            ]
            self._member(drawn, place.part(*indices), {k: v.part(*indices) for k, v in shadows.items()}, members)
        if drawn.kind in ORDERED and isinstance(drawn.place, ir.Name) and not row.rank and not any(batched):
            # Sorted, alike draws have the ordered part of their law, which is one part in K!.
            for indices in each(place.shape[:-1]):
                self.weight.add(-lgamma(to_real(place.shape[-1] + 1)))
                with when(self.changes.value > changes):
                    place.part(*indices).assign(FUNCTIONS["sort_asc"](place.part(*indices).copy()).copy())

    def _member(self, drawn: Drawn, place: Any, shadows: dict[str, Any], operands: list[Any]) -> None:
        row, (*arguments, lower, upper) = drawn.row, operands
        first = [staged(0)] * row.rank
        narrows = any(drawn.cut) and not row.discrete and not row.rank and not any(map(shape_of, arguments))
        least, most = lower, upper
        if narrows and drawn.cut[0]:
            least = shadows["lower"].at() if lower is None else maximum(lower, shadows["lower"].at())
        if narrows and drawn.cut[1]:
            most = shadows["upper"].at() if upper is None else minimum(upper, shadows["upper"].at())
        for indices in each(place.shape):
            with when((shadows["free"].at(*indices) == 0) | (shadows["visited"].at(*indices) == self.runs.value)):
                self.missing.set(1)  # An element that is no unknown, or has a second factor.
        shadows["visited"].assign(self.runs.value)
        digest = _digest([*arguments, least, most])
        with when(~is_nan(digest) & (place.size > 0)):
            with when(digest != shadows["arguments"].at(*first)):
                self._inspect_arguments(row, arguments)
                self.builder.on_rejection = None
                value = laws.draw(row, [laws.Argument(argument) for argument in arguments], least, most, None)
                require_same_shape(shape_of(value), place.shape, "")
                place.assign(value.stored() if isinstance(value, Array) else value)
                self._inspect(place, shadows, row)
                self.builder.on_rejection = lambda condition: None
                shadows["arguments"].assign(digest)
                self.changes.set(self.changes.value + 1)
            if narrows:
                reals = list(map(to_real, arguments))
                self.weight.add(log_mass(row, reals, least, most) - log_mass(row, reals, lower, upper))

    def _inspect_arguments(self, row: Distribution, arguments: list[Any]) -> None:
        for argument, parameter in zip(arguments, row.parameters, strict=False):
            for indices in each(shape_of(argument)):
                value = to_real(element_of(argument, indices))
                vanished = (value >= 0) & (value < TINY) if parameter.domain is domains.positive else False
                with when((abs(value) > HUGE) | vanished):
                    self.results[EXTREME] = 1.0

    def _inspect(self, place: Any, shadows: dict[str, Any], row: Distribution) -> None:
        for indices in each(place.shape):
            value, lower, upper = (array.at(*indices) for array in (place, shadows["lower"], shadows["upper"]))
            if not row.discrete:
                near = minimum(abs(value - lower), abs(upper - value)) <= CLOSE * abs(value)
                diagonal = staged(True) if row.rank < 2 else indices[0] == indices[1]
                with when(~(abs(value) < HUGE) | near | ((abs(value) < TINY) & diagonal)):
                    self.results[EXTREME] = 1.0
            require(~((value < lower) | (value > upper)), "")


def _digest(operands: list[Any]) -> Value:
    """A number that changes when any operand does, and is NaN if any is."""
    digest = Cell(0.0)
    for operand in operands:
        for indices in each(shape_of(operand)) if operand is not None else ():
            value = to_real(element_of(operand, indices))
            digest.set(0.9137 * digest.value + minimum(HUGE, maximum(-HUGE, value)))
    return digest.value


@dataclass(frozen=True)
class Simulated:
    """`extreme` draws came near the limits of floating point. `undrawn` ones left some unknown without a value.

    `flat` names an unknown that has an unbounded element with no distribution, if there is one.
    """

    positions: NDArray
    log_weights: NDArray
    statuses: NDArray
    undrawn: NDArray[np.bool_]
    extreme: NDArray[np.bool_]
    flat: str | None

    @property
    def failed(self) -> bool:
        """Whether the recipe has turned out not to fit the prior."""
        undrawn = (self.undrawn | (self.log_weights == np.inf)) & ~self.extreme
        return bool((self.statuses > Status.REJECTED).any() or undrawn.any())

    def possible(self, target: CompiledModel) -> NDArray[np.bool_]:
        """The draws at which the prior is not zero."""
        possible = (self.statuses == Status.OK) & np.isfinite(self.log_weights)
        possible[possible] = Joint([target]).values(self.positions[possible]) > -np.inf
        return possible


class Simulator:
    """Gives positions of `target`, whose program is the recipe's prior after any passes."""

    def __init__(self, recipe: Recipe, target: CompiledModel):
        self.recipe, self.target, self.size = recipe, target, target.dimension + target.held
        self.code = target.custom_code(self._build)

    def _build(self, lowering: Lowering, unknowns: Unknowns) -> None:
        results = Stored(unknowns.buffer(RESULTS), (SPARE_RESULTS,), REAL, self.size)
        forward = _Forward(self.recipe, lowering.scope, results)
        forward.simulate()
        given = {name: as_array(forward.scope[name]) for name in self.recipe.unknowns}
        Unconstraining(lowering, given, self.target.dimension, False).buffers = unknowns.buffers
        lowering.add_term, lowering.prints = lambda term: None, False
        lowering.builder.on_rejection = lambda condition: None
        lowering.run(self.target.program.definitions)
        unknowns.totals = {False: self.target.dimension, True: self.target.held}

    def entry(self, generator: np.random.Generator) -> Entry:
        return self.code.entry(self.target.data, generator)

    def draw(self, count: int, generator: np.random.Generator) -> Simulated:
        rows, statuses = call_on_rows(self.entry(generator), np.zeros((1, self.size + 1)), count, self.size)
        figures = rows[:, self.size :]
        undrawn, extreme = figures[:, UNDRAWN], figures[:, EXTREME] > 0
        never_drawn = (undrawn < 0).all() and not (figures[:, LOG_WEIGHT] == np.inf).any()
        flat = list(self.recipe.unknowns)[-1 - int(undrawn[0])] if never_drawn else None
        return Simulated(rows[:, : self.size], figures[:, LOG_WEIGHT], statuses, undrawn != 0, extreme, flat)


def call_on_rows(entry: Entry, positions: NDArray, count: int, size: int) -> tuple[NDArray, NDArray]:
    """The rows that an entry writes, and its statuses. A single position serves for all."""
    positions, step = np.ascontiguousarray(positions), positions.shape[1] * (len(positions) > 1)
    rows, statuses = np.zeros((count, size + SPARE_RESULTS)), np.zeros(count, np.int64)
    load_routines("posterity.evidence.native.particles").call_rows(
        entry.address, entry.workspace.address, positions, step, rows, rows.shape[1], count, statuses
    )
    return rows, statuses
