"""The threads' shares of the nested sampler's particles, and the calls that move them."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.target import Entry, Target
from posterity.evidence.native import layout
from posterity.evidence.native.layout import LOG_LIKELIHOOD, LOG_PRIOR, POSITION
from posterity.evidence.space import Space
from posterity.inference.joint import Joint
from posterity.inference.sampler import Stopped, random_stream
from posterity.inference.threads import ChainThreads
from posterity.runtime.precompiled import load_routines
from posterity.runtime.workspace import Status

# Fixed, so that the numbers do not depend on the cores.
LANES = 4
# In fewer dimensions a trajectory gains too little on a random walk to pay for compiling the gradients.
FEWEST_FOR_GRADIENTS = 33
STREAMS = 11


class Lanes:
    """`costs` has the cost of each move, in steps of a random walk; it is infinite for one that cannot be made."""

    def __init__(self, space: Space, seed: int, threads: int):
        self.space, self.size = space, space.size
        self.routines = load_routines("posterity.evidence.native.particles")
        self.each_lane = ChainThreads(LANES, threads)
        self.records = records = np.zeros(LANES, layout.LANE)
        self.rows = np.zeros((LANES, (layout.ROW_COUNT + 4) * (self.size + layout.SPARE_RESULTS)))
        generators = [random_stream(seed, STREAMS, lane) for lane in range(LANES)]
        records["stream"] = [generator.bit_generator.random_raw(4) for generator in generators]
        records["rows"] = [rows.ctypes.data for rows in self.rows]
        records["dimension"], records["size"] = space.joint.dimension, self.size
        records["leapfrogs"] = leapfrogs = round(1.5 * math.sqrt(self.size)) + 2
        records["walls"] = 0 if space.walls is None else space.walls.ctypes.data
        self.entries = [self._entries(generator) for generator in generators]
        for lane, entries in enumerate(self.entries):
            for place, entry in entries.items():
                records["entries"][lane, place] = entry.address
                records["workspaces"][lane, place] = entry.workspace.address
        self.costs = np.ones(layout.MOVE_COUNT)
        self.costs[layout.REFLECT] = 2.0 * leapfrogs if layout.PRIOR_GRADIENT in self.entries[0] else np.inf
        self.costs[layout.REDRAW] = 2.0 if space.simulator else np.inf
        self.costs[layout.FIRST_STANDARD :] = 1.5 if space.standardising else np.inf

    def _entries(self, generator: np.random.Generator) -> dict[int, Entry]:
        space = self.space
        entries = {layout.PRIOR: space.prior.density_entry(), layout.JOINT: space.joint.density_entry()}
        if space.compiled and space.joint.dimension >= FEWEST_FOR_GRADIENTS:
            entries[layout.PRIOR_GRADIENT] = space.prior.gradient_entry()
            entries[layout.JOINT_GRADIENT] = space.joint.gradient_entry()
        if space.simulator:
            entries[layout.SIMULATE] = space.simulator.entry(generator)
        if space.standardising:
            entries[layout.TO_STANDARD], entries[layout.FROM_STANDARD] = space.standardising.entries()
        return entries

    def stop(self) -> None:
        self.each_lane.stopped = True
        for entries in self.entries:
            for entry in entries.values():
                entry.workspace.stop()

    def use_levels(self, table: NDArray, count: int, archive_size: int) -> None:
        records = self.records
        records["levels"], records["level_width"] = table.ctypes.data, table.shape[1]
        records["level_count"], records["archive_size"] = count, archive_size

    def count_journeys_to(self, level: int) -> None:
        """Between the lowest tenth of the levels below this one, and the highest."""
        self.records["prior_level"], self.records["posterior_level"] = level // 10, max(1, level - level // 10)

    def rounded(self, positions: NDArray) -> NDArray:
        dimension = self.space.joint.dimension
        return np.concatenate([positions[..., :dimension], np.floor(positions[..., dimension:] + 0.5)], axis=-1)

    def particles_at(self, positions: NDArray) -> NDArray:
        """Those at which the prior is not zero."""
        particles = np.zeros((len(positions), POSITION + self.size))
        particles[:, POSITION:] = positions
        particles[:, LOG_PRIOR] = Joint([self.space.prior]).values(self.rounded(positions))
        particles = particles[particles[:, LOG_PRIOR] > -np.inf]
        log_joint = Joint([self.space.joint]).values(self.rounded(particles[:, POSITION:]))
        particles[:, LOG_LIKELIHOOD] = log_joint - particles[:, LOG_PRIOR]
        return particles

    def _run(self, job: Callable[[int, int], int]) -> None:
        def checked(lane: int) -> None:
            status = job(lane, self.records[lane:].ctypes.data)
            if status == Status.STOPPED:
                raise Stopped
            if status == Status.FAULT:
                position = self.rounded(self.rows[lane, : self.size])
                faulty = self.space.joint if self.space.compiled else self._faulty(lane, position)
                raise faulty.explain(position)

        self.each_lane(checked)

    def _faulty(self, lane: int, position: NDArray) -> Target:
        status = self.entries[lane][layout.PRIOR](position, None, np.zeros(1))
        return self.space.prior if status == Status.FAULT else self.space.joint

    def explore(self, level: int, particles: NDArray, saves: int, thin: int) -> tuple[NDArray, NDArray]:
        """What the particles passed through in one level, and the tallies of each move.

        Each half of them uses the other half of the archive.
        """
        half = self.records["archive_size"][0] // 2
        self.records["archive_first"], self.records["archive_count"] = half * (np.arange(LANES) < LANES // 2), half
        shares = particles.reshape(LANES, -1, particles.shape[1])
        saved = np.empty((LANES, shares.shape[1] * saves, particles.shape[1]))
        self.records["tallies"] = 0
        explore = self.routines.explore
        self._run(
            lambda lane, record: explore(record, level, shares[lane], len(shares[lane]), saves, thin, saved[lane])
        )
        tallies = self.records["tallies"].sum(axis=0).reshape(layout.MOVE_COUNT, layout.TALLY_COUNT)
        return saved.reshape(-1, particles.shape[1]), tallies

    def diffuse(self, particles: NDArray, saves: int, thin: int) -> tuple[NDArray, NDArray]:
        """For each particle, what it passed through and its counts for each level."""
        self.records["archive_first"], self.records["archive_count"] = 0, self.records["archive_size"]
        saved = np.empty((len(particles), saves, particles.shape[1]))
        counts = np.zeros((len(particles), self.records["level_count"][0], layout.COUNT_FIELDS))
        counts[:, :, layout.PEAK] = -np.inf

        def job(lane: int, record: int) -> int:
            for each in range(lane, len(particles), LANES):
                if status := self.routines.diffuse(record, particles[each], saves, thin, saved[each], counts[each]):
                    return status
            return Status.OK

        self._run(job)
        return saved, counts
