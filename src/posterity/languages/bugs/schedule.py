"""An order of statements and of their rounds in which every node comes after those it reads."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from posterity.errors import Error
from posterity.languages.bugs import faults
from posterity.languages.bugs.arrays import Rounds
from posterity.languages.bugs.graph import Graph
from posterity.languages.bugs.ordering import Cycle, components, parents_first
from posterity.languages.bugs.syntax import Loop


@dataclass(eq=False)
class Task:
    """One statement. With no `action` it only passes dependencies on. A `free` unknown reads nothing to be made."""

    rounds: Rounds
    action: Literal["unknown", "assign", "draw"] | None
    free: bool = False


@dataclass
class SharedLoop:
    """A recurrence that works in the source's own loop, run upwards or downwards. `model` has the loop's ends."""

    model: Rounds
    depth: int
    downwards: bool
    steps: list[Step]


@dataclass
class Tangle:
    """Any other recurrence, node by node: the position in `tasks` of each, and its row in that task's relation."""

    tasks: list[Task]
    which: NDArray
    rows: NDArray


Step = Task | SharedLoop | Tangle


class CycleError(Exception):
    def __init__(self, error: Error):
        self.error = error


class _NoSharedLoop(Exception):
    pass


def check_acyclic(graph: Graph) -> None:
    schedule(graph, [Task(Rounds(nodes, nodes.batch.rows), None) for nodes in graph.layout.nodes])


def schedule(graph: Graph, tasks: list[Task]) -> list[Step]:
    return _Scheduler(graph, tasks).run()


class _Scheduler:
    """A unit is a task, or one group of hubs. Recurrences are taken apart loop by loop (Allen and Kennedy, 1987)."""

    def __init__(self, graph: Graph, tasks: list[Task]):
        self.graph, self.tasks = graph, tasks
        self.count = len(tasks) + len(graph.hubs)
        self.unit = np.full(graph.vertex_count, -1, np.int32)
        for position, task in enumerate(tasks):
            self.unit[task.rounds.batch.vertices] = position
        for position, hubs in enumerate(graph.hubs, len(tasks)):
            self.unit[hubs.start : hubs.stop] = position

    def run(self) -> list[Step]:
        sources, readers = self.graph.sources, self.graph.readers
        within = (self.unit[sources] >= 0) & (self.unit[readers] >= 0)
        return self._arrange(list(range(self.count)), sources[within], readers[within], 0)

    def _arrange(self, units: list[int], sources: NDArray, readers: NDArray, depth: int) -> list[Step]:
        source_units, reader_units = self.unit[sources], self.unit[readers]
        pairs = reader_units.astype(np.int64) * self.count + source_units
        parents = defaultdict(list)
        for pair in set(pairs[np.flatnonzero(np.diff(pairs, prepend=-1))].tolist()):
            parents[pair // self.count].append(pair % self.count)
        steps: list[Step] = []
        for group in components(units, {unit: sorted(found) for unit, found in parents.items()}):
            if len(group) == 1 and group[0] not in parents[group[0]]:
                steps += self._tasks(group)
                continue
            inside = np.zeros(self.count, bool)
            inside[group] = True
            within = inside[source_units] & inside[reader_units]
            steps += self._recurrence(sorted(group), sources[within], readers[within], depth)
        return steps

    def _tasks(self, units: list[int]) -> list[Task]:
        return [self.tasks[unit] for unit in units if unit < len(self.tasks)]

    def _recurrence(self, units: list[int], sources: NDArray, readers: NDArray, depth: int) -> list[Step]:
        tasks = self._tasks(units)
        free = np.zeros(self.count, bool)
        free[units[: len(tasks)]] = [task.free for task in tasks]
        if not (binding := ~free[self.unit[readers]]).all():
            return self._arrange(units, sources[binding], readers[binding], depth)
        try:
            return [self._share_loop(units, sources, readers, depth)]
        except _NoSharedLoop:
            if depth:
                raise
        active = [task for task in tasks if task.action]
        if len(active) > 1 and (unknowns := [task for task in active if task.action == "unknown"]):
            # An `Unknown` cannot stand under a condition. Without its moving bounds, its factor enforces them.
            for task in unknowns:
                task.free = True
            return self._recurrence(units, sources, readers, depth)
        return [self._tangle(units, sources, readers)]

    def _share_loop(self, units: list[int], sources: NDArray, readers: NDArray, depth: int) -> SharedLoop:
        tasks = self._tasks(units)
        loops = {task.rounds.nodes.relation.loops[depth : depth + 1] for task in tasks}
        active = [task for task in tasks if task.action]
        if len(loops) > 1 or loops == {()} or not _same_ends(active, depth):
            raise _NoSharedLoop
        loop: Loop = loops.pop()[0]
        for sign in (1, -1):
            times = np.full(self.graph.vertex_count, -np.inf)
            for task in tasks:
                times[task.rounds.batch.vertices] = sign * task.rounds.batch.counters[loop]
            into_hub = self.unit[readers] >= len(self.tasks)
            members, hubs = sources[into_hub], readers[into_hub]
            while np.any(times[members] > times[hubs]):  # A hub is ready with its last member, which may be a hub.
                np.maximum.at(times, hubs, times[members])
            if np.all(times[sources] <= times[readers]):
                together = times[sources] == times[readers]
                steps = self._arrange(units, sources[together], readers[together], depth + 1)
                return SharedLoop((active or tasks)[0].rounds, depth, sign < 0, steps)
        raise _NoSharedLoop

    def _tangle(self, units: list[int], sources: NDArray, readers: NDArray) -> Tangle:
        layout = self.graph.layout
        try:
            order = parents_first(np.flatnonzero(np.isin(self.unit, units)), sources, readers)
        except Cycle as cycle:
            vertices = [vertex for vertex in cycle.vertices if vertex < layout.vertex_count]
            raise CycleError(
                faults.cycle([layout.nodes_at(v) for v in vertices[: faults.SHOWN_IN_CYCLE]], len(vertices))
            ) from None
        active = [unit for unit in units if unit < len(self.tasks) and self.tasks[unit].action]
        order = order[np.isin(self.unit[order], active)]
        which, tasks = np.searchsorted(active, self.unit[order]), self._tasks(active)
        firsts = np.array([task.rounds.nodes.batch.vertices[0] for task in tasks], np.int64)
        return Tangle(tasks, which, order - firsts[which])


def _same_ends(tasks: list[Task], depth: int) -> bool:
    if all(task.rounds.as_written and task.action != "unknown" for task in tasks):
        return True
    boxes = {task.rounds.box and task.rounds.box[: depth + 1] for task in tasks}
    return len(boxes) == 1 and None not in boxes
