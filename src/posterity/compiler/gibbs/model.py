"""A compiled model with a Gibbs sweep over its held unknowns."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.graph.dependencies import build_graph
from posterity.analysis.graph.expressions import Unresolved
from posterity.analysis.graph.tidy import tidied
from posterity.compiler.gibbs.cost import sweep_nanoseconds
from posterity.compiler.gibbs.plan import plan_updates
from posterity.compiler.gibbs.starts import build_start
from posterity.compiler.gibbs.sweep import MEMORY, Sweep
from posterity.compiler.kernels import compiling
from posterity.compiler.model import CompiledModel
from posterity.compiler.specialisation import Specialisation
from posterity.compiler.target import Entry
from posterity.errors import Error, UsageError
from posterity.ir.nodes import CurrentTarget, Data, Unknown
from posterity.ir.traversal import walk
from posterity.runtime.workspace import ALIGNMENT, Status, aligned_empty

USE_NUTS = "use --sampler nuts"

# A fault in a sweep needs the value that was being tried, so sweeps are run again until one meets it.
MOST_REPLAYS = 10_000

# A start is as widely spread as it can be with a log density no more than this many times as bad as the best.
RADII = (2.0, 0.4, 0.04, 0.001)
FAIR_SHORTFALL = 3.0
CLIMBING_SWEEPS = 20
FARTHEST_RETRY = 10.0  # Half of the later tries look up to this many times as far.

_last_sweeps: WeakKeyDictionary[Specialisation, Sweep] = WeakKeyDictionary()


@dataclass(frozen=True)
class SweepEntry(Entry):
    """`memory` is what the chain has tuned. Setting its first number to zero ends the tuning."""

    memory: NDArray


class GibbsModel(CompiledModel):
    def __init__(self, model: CompiledModel):
        vars(self).update(vars(model))
        self._suited = dict(vars(self).pop("starts", {}))
        self._memories: list[tuple[np.random.Generator, NDArray]] = []
        with self._timed(), compiling():
            if self.code not in _last_sweeps or not _last_sweeps[self.code].suits(self.data):
                _last_sweeps[self.code] = self._planned()
            self.sweep = _last_sweeps[self.code]
        self._started: list[np.random.Generator] = []
        self._discrete = {name for name, each in self.sweep.graph.variables.items() if each.type.element == "int"}

    def _planned(self) -> Sweep:
        for node in walk(self.program.definitions):
            if isinstance(node, Unknown) and node.held and node.place.type.element == "complex":
                raise UsageError("Gibbs updates cannot take a complex unknown", node.span, fix=USE_NUTS)
        for node in walk(tidied(self.program.definitions + self.program.model + self.program.functions)):
            if isinstance(node, CurrentTarget):
                cause = "they compute only the part of the log density that an unknown affects"
                raise UsageError("Gibbs updates cannot serve a model that reads target()", node.span, cause, USE_NUTS)
        try:
            graph = build_graph(self.program, self.data)
        except Unresolved:
            message = "Gibbs updates need the sizes and places of the unknowns to be plain functions of the data"
            raise UsageError(message, fix="compute those sizes beforehand, and give them as data") from None
        return Sweep(self.program, self.code.forms, self.dimension, graph, plan_updates(graph))

    @property
    def updates(self) -> dict[str, str]:
        """The update that each held variable gets, or several, in words."""
        found: dict[str, list[str]] = {}
        for update in self.sweep.updates:
            for name in update.units.names:
                found.setdefault(name, []).append(update.description)
        return {name: ", ".join(dict.fromkeys(descriptions)) for name, descriptions in found.items()}

    def with_data(self, changed: Data) -> GibbsModel:
        result = GibbsModel(super().with_data(changed))
        result.starts = self._suited
        result._memories = self._memories if result.sweep is self.sweep else []
        return result

    @property
    def starts(self) -> Mapping[str, NDArray]:
        """Only those of reals. `start` falls back on the others, which would put every chain in the same place."""
        return {name: values for name, values in self._suited.items() if name not in self._discrete}

    @starts.setter
    def starts(self, values: Mapping[str, NDArray]) -> None:
        self._suited = {**self._suited, **values}

    def start(self, generator: np.random.Generator) -> NDArray:
        """A position whose held values are random, within their constraints."""
        entry = self.custom_code(build_start).entry(self.data, generator)
        slices = any(update.method == "slice" for update in self.sweep.updates) and not self.dimension
        first_try = all(generator is not other for other in self._started)
        self._started += [generator] * first_try
        reach = 1.0 if first_try else max(1.0, FARTHEST_RETRY ** generator.uniform(-1, 1))
        positions = np.zeros((len(RADII) if slices else 1, self.dimension + self.held))
        for position, radius in zip(positions, RADII, strict=False):
            entry(position, None, np.array([reach * radius]))
        position = self._widest_fair(positions) if slices else positions[0]
        if not self._discrete & set(self._suited):
            return position
        return self._climbed(position, generator) if first_try else self.unconstrain(self._suited, position)

    def _log_density(self, position: NDArray) -> float:
        results, entry = np.zeros(1), self.gradient_entry() if self.dimension else self.density_entry()
        status = entry(position, aligned_empty(8 * self.dimension + ALIGNMENT), results)
        return float(results[0]) if status == Status.OK and np.isfinite(results[0]) else -np.inf

    def _widest_fair(self, positions: NDArray) -> NDArray:
        """Single-site moves may never recover from a start that is hopeless, as when a covariate is in thousands."""
        shortfalls = np.array([-self._log_density(self.unconstrain(self._suited, each)) for each in positions])
        least = shortfalls.min()
        return positions[np.argmax(shortfalls <= least + FAIR_SHORTFALL * (abs(least) + self.held))]

    def _climbed(self, position: NDArray, generator: np.random.Generator) -> NDArray:
        """Chains that begin apart disagree if the updates cannot get everywhere, and so the fit warns."""
        sweep = self.sweep.kernel.fast.entry(self._tables(self.sweep.new_memory()), generator)
        moving = self.unconstrain(dict(self.starts), position)
        for _ in range(CLIMBING_SWEEPS):
            if self._log_density(moving) > -np.inf:
                return moving
            if sweep(moving, None, np.zeros(1)) != Status.OK:
                break
        return self.unconstrain(self._suited, position)

    def _tables(self, memory: NDArray) -> dict[str, NDArray]:
        return {**self.data, **self.sweep.tables.arrays, MEMORY.name: memory}

    def sweep_entry(self, generator: np.random.Generator) -> SweepEntry:
        """Entries for one generator are of one chain, and share what it has tuned."""
        with self._timed():
            code = self.sweep.kernel.fast
            self.custom_code(build_start)
        memory = next((memory for owner, memory in self._memories if owner is generator), None)
        if memory is None:
            memory = self.sweep.new_memory()
            self._memories.append((generator, memory))
        entry = code.entry(self._tables(memory), generator)
        return SweepEntry(entry.address, entry.workspace, memory)

    @cached_property
    def sweep_cost(self) -> float:
        return sweep_nanoseconds(self.sweep.updates)

    def explain(self, position: NDArray) -> Error:
        position = np.array(position, float)
        if error := self.code.explanation.explain(self.data, position):
            return error
        generator, memory = np.random.default_rng(0), self.sweep.new_memory()
        entry = self.sweep.kernel.fast.entry(self._tables(memory), generator)
        for _ in range(MOST_REPLAYS):
            before = position.copy(), deepcopy(generator), memory.copy()
            if entry(position, None, np.zeros(1)):
                kernel = self.sweep.kernel
                assert kernel.explaining  # Building it may add tables.
                if error := kernel.explain(self._tables(before[2]), before[0], generator=before[1]):
                    return error
                break
        return super().explain(position)
