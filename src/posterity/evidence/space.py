"""What the methods integrate: a prior, and the prior times the likelihood, over the same coordinates."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.slicing import sliced
from posterity.compiler.lowering.statements import Lowering
from posterity.compiler.lowering.unknowns import Unknowns
from posterity.compiler.model import CompiledModel, compile_model
from posterity.compiler.passes.centring import PREFIX
from posterity.compiler.passes.recentre import recentre
from posterity.compiler.target import Entry, Target
from posterity.errors import ModelError
from posterity.evidence.simulation import Simulator, call_on_rows
from posterity.inference.draws import Draws
from posterity.ir import nodes as ir
from posterity.ir.kernel.arrays import Stored, empty
from posterity.ir.kernel.code import REAL, RESULTS
from posterity.ir.kernel.staging import Cell
from posterity.ir.traversal import mentioned_names, rewrite
from posterity.languages.definition import Translation
from posterity.maths import constraints
from posterity.runtime.workspace import Status

# Of a step of the nested sampler apart from its densities: for itself, and for each coordinate.
STEP_NANOSECONDS, COORDINATE_NANOSECONDS = 60.0, 3.0


def _is_recentred(node: Any) -> bool:
    read = mentioned_names(node.constraint) if isinstance(node, ir.Unknown) and node.constraint else ()
    return any(name.startswith(PREFIX) for name in read)


class Standardising:
    """Changes between a hierarchy's own coordinates and its non-centred ones.

    Near the prior only the second move freely, and near a sharp posterior only the first, so particles use both.
    """

    def __init__(self, recentred: Translation, seed: int):
        def without_integers(node: Any) -> Any:
            return () if isinstance(node, ir.Unknown) and node.place.type.element == "int" else node

        program = replace(
            recentred.program, model=(), definitions=rewrite(recentred.program.definitions, without_integers)
        )
        data = {name: 0 * x if name.startswith(PREFIX) else x for name, x in recentred.data.items()}
        self.model = compile_model(sliced(program, lambda statement: isinstance(statement, ir.Unknown)), data, seed)
        self.held = 0

    @classmethod
    def of(cls, translation: Translation, seed: int) -> tuple[Translation, "Standardising | None"]:
        """The translation with its unknowns in the order that the change needs, parents first."""
        recentred = recentre(translation)
        if recentred is translation:
            return translation, None
        definitions = rewrite(
            recentred.program.definitions, lambda node: replace(node, constraint=None) if _is_recentred(node) else node
        )
        return replace(translation, program=replace(translation.program, definitions=definitions)), cls(recentred, seed)

    def _build(self, lowering: Lowering, unknowns: Unknowns, standardise: bool) -> None:
        results, log_jacobian = unknowns.buffer(RESULTS), Cell(0.0)

        def changed(node: ir.Unknown) -> None:
            if not _is_recentred(node):
                unknowns.read(node)
                return
            assert node.constraint
            offset, size = unknowns.read(replace(node, constraint=None))
            place, arguments = lowering.place(node.place), lowering.constraint_arguments(node.constraint)
            given, result = (Stored(buffer, (size,), REAL, offset) for buffer in (unknowns.buffers[False], results))
            values = empty(place.shape)
            constraints.constrain("affine", arguments, given, values, log_jacobian.add)
            if standardise:
                constraints.unconstrain("affine", arguments, place, result)
            else:
                place.assign(values)
                Stored(results, place.shape, REAL, offset).assign(values)

        lowering.on_unknown, lowering.add_term, lowering.prints = changed, lambda term: None, False
        lowering.builder.on_rejection = lambda condition: None  # The prior judges the point afterwards.
        lowering.run(lowering.program.definitions)
        Stored(results, (), REAL, self.model.dimension + self.held).assign(log_jacobian.value)

    def _to_standard(self, lowering: Lowering, unknowns: Unknowns) -> None:
        self._build(lowering, unknowns, True)

    def _from_standard(self, lowering: Lowering, unknowns: Unknowns) -> None:
        self._build(lowering, unknowns, False)

    def entries(self) -> tuple[Entry, Entry]:
        """To the non-centred coordinates, and back. Each writes only the coordinates that it changes."""
        there, back = (self.model.custom_code(build) for build in (self._to_standard, self._from_standard))
        return there.entry(self.model.data), back.entry(self.model.data)

    @cached_property
    def _entry(self) -> Entry:
        return self.entries()[0]

    @cached_property
    def _changed(self) -> NDArray[np.bool_]:
        size = self.model.dimension + self.held
        return call_on_rows(self._entry, np.linspace(0.1, 0.9, size)[None], 1, size)[0][0, :size] != 0

    def standardised(self, positions: NDArray) -> NDArray:
        rows, statuses = call_on_rows(self._entry, positions, len(positions), positions.shape[1])
        rows = rows[:, : positions.shape[1]]
        return np.where(self._changed & np.isfinite(rows) & (statuses == Status.OK)[:, None], rows, positions)


@dataclass(eq=False)
class Space:
    """`draws` are positions from the prior. `simulator` gives more, if its draws need no weights.

    `walls` has a row of lower and a row of upper limits, beyond which the prior is taken to be out of reach.
    """

    prior: Target
    joint: Target
    draws: NDArray
    simulator: Simulator | None = None
    standardising: Standardising | None = None
    walls: NDArray | None = None
    irregular: bool = True  # Whether the likelihood is of a kind that often has several modes.

    @property
    def size(self) -> int:
        return self.joint.dimension + self.joint.held

    @property
    def compiled(self) -> bool:
        return isinstance(self.joint, CompiledModel)

    @cached_property
    def step_seconds(self) -> float:
        densities = self.prior.density_cost + self.joint.density_cost
        return 1e-9 * (densities + STEP_NANOSECONDS + COORDINATE_NANOSECONDS * self.size)


def beyond(walls: NDArray | None, positions: NDArray) -> NDArray[np.bool_]:
    if walls is None:
        return np.zeros(len(positions), bool)
    reals = positions[:, : walls.shape[1]]
    return ((reals <= walls[0]) | (reals >= walls[1])).any(axis=1)


def positions_in(target: Target, source: Target, draws: Draws, count: int) -> NDArray:
    """Evenly spaced draws of `source`, in the coordinates of a target that has the same unknowns.

    A draw that has been rounded onto a bound has none, and its row is NaN.
    """
    assert draws.positions is not None
    rows = np.linspace(0, draws.chains * draws.length - 1, min(count, draws.chains * draws.length)).astype(int)
    programs = [getattr(each, "program", None) for each in (source, target)]
    if source is target or (all(programs) and programs[0].definitions == programs[1].definitions):  # type: ignore[union-attr]
        return draws.positions.reshape(-1, draws.positions.shape[2])[rows]
    names = {each.name for each in target.coordinates or target.outputs}
    values = {name: np.concatenate(draws[name]) for name in names if name in draws and draws[name].size}
    start = np.zeros(target.dimension + target.held)
    positions = np.full((len(rows), len(start)), np.nan)
    for position, row in zip(positions, rows, strict=True):
        with suppress(ModelError):
            position[:] = target.unconstrain({name: x[row] for name, x in values.items()}, start)
    return positions
