"""The memory of a set of chains, and calls to the routines that move them."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.target import Entry
from posterity.errors import UsageError
from posterity.inference.metric import Metric
from posterity.inference.native import layout
from posterity.inference.native.layout import BLOCK_DOUBLES, CHAIN, padded
from posterity.inference.sampler import Sampler, State, random_stream, restore_stream, stream_state
from posterity.runtime.precompiled import load_routines
from posterity.runtime.workspace import aligned_empty, aligned_zeros, array_address

NATIVE = "posterity.inference.native"

SAVED_FIELDS = (
    "stream",
    "transitions",
    "evaluations",
    "blocked",
    "strained",
    "step_size",
    "stiffness",
    "glide_time",
    "glide_jitter",
    "tree_period",
    "max_depth",
    "tolerance",
    "largest_step",
)

# Each record has cache lines of its own, or threads would fight over them.
SPACED_CHAIN = np.dtype({"names": ["chain"], "formats": [CHAIN], "itemsize": (CHAIN.itemsize // 128 + 1) * 128})


class Chains:
    """`records` has one `CHAIN` for each chain. `positions` and `gradients` are views of where each stands."""

    def __init__(self, sampler: Sampler, count: int | None = None):
        self.sampler = sampler
        self.routines = load_routines(
            f"{NATIVE}.chain", [f"{NATIVE}.{name}" for name in ("fisher", "figures", "centring")]
        )
        target, settings = sampler.target, sampler.settings
        self.count, self.dimension = count or settings.chains, target.dimension
        self.size = target.dimension + target.held
        self.width = padded(self.dimension)

        memory = aligned_empty(self.count * SPACED_CHAIN.itemsize)
        memory[:] = 0
        self.records = records = memory.view(SPACED_CHAIN)["chain"]
        self.addresses = _row_addresses(records)
        self.positions = aligned_zeros(self.count, padded(self.size) + BLOCK_DOUBLES)[:, : self.size]
        self.rows = aligned_zeros(self.count, layout.ROW_COUNT, self.width)
        self.rows[:, layout.BOUNDED, : self.dimension] = target.bounded
        self.gradients = self.rows[:, layout.GRADIENT, : self.dimension]
        records["position"], records["rows"] = _row_addresses(self.positions), _row_addresses(self.rows)
        records["dimension"], records["size"] = self.dimension, self.size
        records["blocks"] = self.width // BLOCK_DOUBLES
        records["number"], records["count"] = range(self.count), self.count
        self.statuses, self.log_densities = records["status"], records["log_density"]

        self.generators = [random_stream(settings.seed, 1, chain) for chain in range(self.count)]
        records["stream"] = [generator.bit_generator.random_raw(4) for generator in self.generators]
        self.entries: list[Entry] = []
        self.sweeps: list[Entry | None] = []
        self.connect()
        self.use_modes(np.empty(0))

    def connect(self) -> None:
        """Take entries from the sampler's target."""
        target, records, old = self.sampler.target, self.records, [*self.entries, *self.sweeps]
        self.sweeps = [target.sweep_entry(generator) for generator in self.generators]
        sweeps = [sweep for sweep in self.sweeps if sweep]
        if target.held and not sweeps:
            raise UsageError("the model has unknowns without a gradient, and no way to update them")
        if sweeps:
            records["sweep"] = [sweep.address for sweep in sweeps]
            records["sweep_workspace"] = [sweep.workspace.address for sweep in sweeps]
        if self.size:
            self.entries = [target.gradient_entry() if self.dimension else target.density_entry() for _ in records]
            records["entry"] = [entry.address for entry in self.entries]
            records["workspace"] = [entry.workspace.address for entry in self.entries]
        self.sampler.entries = [entry for entry in self.sampler.entries if entry not in old] + self.entries + sweeps

    @property
    def _sweep_memories(self) -> list[NDArray]:
        """What each sweep has learnt. It goes on learning while the first number is not zero."""
        return [sweep.memory for sweep in self.sweeps if sweep and hasattr(sweep, "memory")]

    def end_tuning(self) -> None:
        self.records["transitions"] = self.records["blocked"] = self.records["strained"] = 0
        for memory in self._sweep_memories:
            memory[0] = 0

    def release(self) -> None:
        self.sampler.entries = [entry for entry in self.sampler.entries if entry not in self.entries]

    def use_metric(self, metric: Metric) -> None:
        self.metric = metric
        self.records["metric"], self.records["rank"] = array_address(metric.rows), metric.rank

    def use_own_scales(self, scales: NDArray) -> NDArray:
        """Give each chain a diagonal metric of its own. Returns a view of them, which a climb updates."""
        self._own_scales = rows = aligned_zeros(self.count, self.width)
        rows[:, : self.dimension] = scales
        self.records["metric"], self.records["rank"] = _row_addresses(rows), 0
        return rows[:, : self.dimension]

    def use_modes(self, modes: NDArray) -> None:
        """Jump between these, which are laid out as `native.jumps` says."""
        self.modes = np.array(modes, float).reshape(len(modes), 2 + 2 * self.dimension, self.dimension)
        self.records["modes"], self.records["mode_count"] = array_address(self.modes), len(modes)

    def check(self, chain: int, status: int) -> None:
        if status:
            self.sampler.check(status, self.positions[chain].copy())

    def place(self, chain: int, position: NDArray) -> float:
        """Put a chain here, and return the log density."""
        self.positions[chain] = position
        self.check(chain, self.routines.refresh(self.addresses[chain]))
        return self.log_densities.item(chain)

    def find_gradients(self, chain: int, positions: NDArray, gradients: NDArray) -> None:
        """For its part of arrays of shape (draw, chain, coordinate). It leaves the chain at the last position."""
        self.check(chain, self.routines.gradients_at(self.addresses[chain], len(positions), positions, gradients))

    def advance(self, chain: int, thin: int, positions: NDArray, statistics: NDArray) -> None:
        self.check(chain, self.routines.advance(self.addresses[chain], len(positions), thin, positions, statistics))

    def climb(self, chain: int, most_iterations: int, tolerance: float, seek_mass: bool) -> bool:
        """Climb from where the chain stands. True if it reaches a mode."""
        return bool(self._search(self.routines.climb, chain, most_iterations, tolerance, seek_mass))

    def scout(self, centre: NDArray, scale: NDArray, scattered: bool) -> list[NDArray]:
        """Points from which a climb might reach another mode. Chain 0 does the looking."""
        found = np.empty((layout.MOST_RISES + 1 + len(layout.WIDE_RADII), self.dimension))
        return list(found[: self._search(self.routines.scout, 0, centre, scale, scattered, found)])

    def valley_between(self, first: NDArray, scale: NDArray, second: NDArray, lower_height: float) -> bool:
        return bool(self._search(self.routines.valley_between, 0, first, scale, second, lower_height))

    def _search(self, routine: Callable[..., int], chain: int, *arguments: object) -> int:
        result = routine(self.addresses[chain], *arguments)
        self.check(chain, self.statuses.item(chain))
        return result

    def state(self) -> State:
        streams = np.array([stream_state(generator) for generator in self.generators])
        fields = {name: self.records[name].copy() for name in SAVED_FIELDS}
        return fields | {
            "positions": self.positions.copy(),
            "sweep_streams": streams,
            "sweep_memories": np.array(self._sweep_memories),
        }

    def restore(self, state: State) -> None:
        self.positions[:] = state["positions"]
        for memory, saved in zip(self._sweep_memories, state["sweep_memories"], strict=True):
            memory[:] = saved
        for chain, generator in enumerate(self.generators):
            restore_stream(generator, np.asarray(state["sweep_streams"][chain], np.uint64))
            if self.dimension:
                self.place(chain, self.positions[chain])
        for name in SAVED_FIELDS:
            self.records[name] = state[name]
        # A damaged file must not send a tree past the end of its stack.
        self.records["max_depth"] = np.minimum(self.records["max_depth"], self.sampler.settings.max_depth)


def _row_addresses(array: NDArray) -> list[int]:
    first = array_address(array)
    return [first + row * array.strides[0] for row in range(len(array))]
