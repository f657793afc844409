"""A compiled model with a Gibbs sweep over its held unknowns."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from posterity.analysis.graph.dependencies import build_graph
from posterity.analysis.graph.expressions import Unresolved
from posterity.compiler.gibbs.plan import plan_updates
from posterity.compiler.gibbs.starts import build_start
from posterity.compiler.gibbs.sweep import MEMORY, Sweep
from posterity.compiler.kernels import compiling
from posterity.compiler.model import CompiledModel
from posterity.compiler.target import Entry
from posterity.errors import Error, UsageError
from posterity.ir.nodes import Data, Unknown
from posterity.ir.traversal import walk
from posterity.runtime.workspace import Status

# A fault in a sweep needs the value that was being tried, so sweeps are run again until one meets it.
MOST_REPLAYS = 10_000

# A start is as widely spread as it can be with a log density no more than this many times as bad as the best.
RADII = (2.0, 0.4, 0.04, 0.001)
FAIR_SHORTFALL = 3.0


@dataclass(frozen=True)
class SweepEntry(Entry):
    """`memory` is what the chain has tuned. Setting its first number to zero ends the tuning."""

    memory: NDArray


class GibbsModel(CompiledModel):
    def __init__(self, model: CompiledModel, sweep: Sweep | None = None):
        vars(self).update(vars(model))
        self._memories: list[tuple[np.random.Generator, NDArray]] = []
        with self._timed(), compiling():
            self.sweep = sweep or self._planned()

    def _planned(self) -> Sweep:
        for node in walk(self.program.definitions):
            if isinstance(node, Unknown) and node.held and node.place.type.element == "complex":
                raise UsageError("Gibbs updates cannot take a complex unknown", node.span, fix="use --sampler nuts")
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
        model = super().with_data(changed)
        same = (
            model.code is self.code and not self.program.setup and self.sweep.graph.fixed.consulted.isdisjoint(changed)
        )
        result = GibbsModel(model, self.sweep if same else None)
        result._memories = self._memories if same else []
        return result

    def start(self, generator: np.random.Generator) -> NDArray:
        """A position whose held values are random, within their constraints."""
        entry = self.custom_code(build_start).entry(self.data, generator)
        slices = any(update.method == "slice" for update in self.sweep.updates) and not self.dimension
        positions = np.zeros((len(RADII) if slices else 1, self.dimension + self.held))
        for position, radius in zip(positions, RADII, strict=False):
            entry(position, None, np.array([radius]))
        return self._widest_fair(positions) if slices else positions[0]

    def _widest_fair(self, positions: NDArray) -> NDArray:
        """Single-site moves may never recover from a start that is hopeless, as when a covariate is in thousands."""
        density, results, shortfalls = self.density_entry(), np.zeros(1), []
        for position in positions:
            suited = self.unconstrain(dict(self.starts), position) if self.starts else position
            finite = density(suited, None, results) == Status.OK and np.isfinite(results[0])
            shortfalls.append(-results[0] if finite else np.inf)
        least = min(shortfalls)
        return positions[np.argmax(np.array(shortfalls) <= least + FAIR_SHORTFALL * (abs(least) + self.held))]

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

    @property
    def sweep_cost(self) -> float:
        return self.sweep.kernel.fast.nanoseconds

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
