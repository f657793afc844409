"""The values on the left sides of a likelihood. Two models have a Bayes factor only if theirs are the same."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.provenance import users_name
from posterity.analysis.slicing import sliced
from posterity.analysis.split import Split
from posterity.compiler.lowering.statements import Lowering
from posterity.compiler.lowering.unknowns import Unknowns
from posterity.compiler.lowering.variables import as_array
from posterity.compiler.model import compile_model
from posterity.ir import nodes as ir
from posterity.ir.kernel.arrays import Stored
from posterity.ir.kernel.code import REAL, RESULTS, Value
from posterity.ir.kernel.staging import Cell, each, to_int, when
from posterity.ir.traversal import walk
from posterity.maths.distributions import DISTRIBUTIONS
from posterity.runtime.workspace import Status
from posterity.wording import FEW, counted, listed

# The same values, worked out in two languages or read from a file with fewer digits, agree to this.
TOLERANCE = 1e-6
SHOWN_VALUES = 4
ROOM, COUNT, VALUES = range(3)


@dataclass(frozen=True, eq=False)
class Observed:
    """`values` are sorted. Unless they are `counted`, some may come several times, as under each part of a mixture.

    `unchecked` statements are known only by the names of the data that they read.
    """

    values: NDArray
    counted: bool
    names: tuple[str, ...]
    discrete: frozenset[bool]
    censored: bool
    unchecked: tuple[ir.Statement, ...]

    def __str__(self) -> str:
        values = self.values if self.counted else np.unique(self.values)
        shown = ", ".join(f"{value:.6g}" for value in values[:SHOWN_VALUES]) + ", ..." * (len(values) > SHOWN_VALUES)
        count = counted(len(values), "value" if self.counted else "different value")
        return f"{count}{f' from {listed(self.names, FEW)}' if self.names else ''} ({shown})"


def _is_discrete(law: ir.Law) -> bool:
    return (DISTRIBUTIONS[law.family] if isinstance(law.family, str) else law.family).discrete


def observed_by(split: Split, data: ir.Data, given: ir.Data, seed: int = 0) -> Observed:
    """`data` are the program's, and `given` are the user's."""
    factors, laws, named, unchecked, censored = [], set(), set(), [], False
    for part in split.of("likelihood"):
        statement, seen = part.statement, part.sighting
        chosen_by = set(map(users_name, seen.control.conditions)) & set(split.observations)
        readings = [reading for reading in seen.value.densities if reading.left.values]
        densities = [reading for reading in readings if reading.kind not in ("log_cdf", "log_ccdf")]
        is_factor = isinstance(statement, ir.Factor)
        if (is_factor and statement.law.family == "interval") or (readings and not densities):  # type: ignore[union-attr]
            censored = True
        elif is_factor and not seen.value.unknowns and (seen.value.values or not chosen_by):
            factors.append(statement)
        elif densities and not is_factor and not any(reading.left.unknowns for reading in densities):
            laws |= {reading.law for reading in densities}
        else:
            named |= chosen_by or set(map(users_name, part.observations))
            unchecked += [] if chosen_by else [statement]
    values, computed = _recorded(split, data, seed, factors, laws)
    if values is None:
        values, named = np.zeros(0), set(split.observations)
    wholes = [np.ravel(given.get(name, computed.get(name, ()))) for name in named]
    values = np.sort(np.concatenate([values, *wholes]).astype(float))
    kinds = frozenset(_is_discrete(law) for law in (*laws, *(factor.law for factor in factors)))  # type: ignore[union-attr]
    return Observed(
        values[~np.isnan(values)], not (laws or named), split.observations, kinds, censored, tuple(unchecked)
    )


def _recorded(
    split: Split, data: ir.Data, seed: int, factors: list, laws: set[ir.Law]
) -> tuple[NDArray | None, ir.Data]:
    """The left sides of these factors and of densities with these laws, with the data after the program's setup."""
    program = split.likelihood()
    program = sliced(
        program, lambda each: any(isinstance(node, ir.Factor | ir.Term | ir.Unknown | ir.Apply) for node in walk(each))
    )
    model, wanted = compile_model(program, data, seed), set(map(id, factors))

    def is_wanted(node: ir.Factor | ir.Density, kind: str) -> bool:
        plain = isinstance(node, ir.Density) and kind == "log_density" and not isinstance(node.value, ir.Literal)
        return id(node) in wanted or (plain and node.law in laws)

    def build(lowering: Lowering, unknowns: Unknowns) -> None:
        _Recorder(lowering, Stored(unknowns.buffer(RESULTS), (0,), REAL), is_wanted).record()

    entry, results = model.custom_code(build).entry(model.data), np.zeros(VALUES)
    for _ in range(2):  # The first run only counts.
        results = np.zeros(VALUES + int(results[COUNT]))
        results[ROOM] = len(results) - VALUES
        if entry(np.zeros(1), None, results) != Status.OK:
            return None, model.data
    return results[VALUES:], model.data


class _Recorder(Lowering):
    """No left side reads an unknown, so any value that can be an index will do for one."""

    def __init__(self, lowering: Lowering, results: Stored, is_wanted: Callable[[Any, str], bool]):
        super().__init__(lowering.program, lowering.scope)
        self.results, self.is_wanted, self.count = results, is_wanted, Cell(0)
        self.add_term, self.prints = lambda term: None, False
        self.on_unknown = lambda node: self.place(node.place).assign(1)

    def record(self) -> None:
        self.builder.on_rejection = lambda condition: None
        self.run(self.program.definitions + self.program.model)
        self.results[COUNT] = self.count.value

    def add_log_terms(self, node: ir.Factor | ir.Density, kind: str, add: Callable[[Value], None]) -> None:
        if not self.is_wanted(node, kind):
            return
        values = as_array(self.evaluate(node.value))
        for indices in each(values.shape):
            with when(self.count.value < to_int(self.results[ROOM])):
                self.results[VALUES + self.count.value] = values.at(*indices)
            self.count.set(self.count.value + 1)


def _close(first: NDArray, second: NDArray) -> NDArray:
    scale = np.abs(second[np.isfinite(second)]).mean() if np.isfinite(second).any() else 0
    return np.isclose(first, second, TOLERANCE, 1e-9 * scale)


def _all_among(values: NDArray, pool: NDArray) -> bool:
    places = np.searchsorted(pool, values)
    sides = [pool[np.clip(places + step, 0, len(pool) - 1)] for step in (-1, 0)] if len(pool) else []
    return bool(np.any([_close(values, side) for side in sides], axis=0).all()) if len(values) else True


def same_values(first: Observed, second: Observed) -> bool:
    if first.counted and second.counted:
        return len(first.values) == len(second.values) and bool(_close(first.values, second.values).all())
    return _all_among(first.values, second.values) and _all_among(second.values, first.values)
