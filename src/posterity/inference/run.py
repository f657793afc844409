"""The run loop: warm-up, slices of draws, mending, the stopping rule, checkpoints and Ctrl-C."""

import threading
import time
import zlib
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.kernels import CLOCK
from posterity.compiler.target import Target
from posterity.errors import PosterityWarning, UsageError
from posterity.inference.convergence import batch_figures, figure_routines, slowest_first
from posterity.inference.doubts import LABEL_RHAT, apart_from_switching, convergence_doubts, unknown_columns
from posterity.inference.draws import Draws, reported_columns
from posterity.inference.memory import check_memory
from posterity.inference.nuts import Nuts
from posterity.inference.sampler import Sampler, State, Stopped
from posterity.inference.settings import DEFAULT_DRAWS, Settings
from posterity.inference.stopping import BUDGET_NANOSECONDS, next_goal, worth_doubling
from posterity.inference.store import Store
from posterity.inference.summary import Summariser, Summary
from posterity.inference.sweeps import Sweeps
from posterity.inference.threads import ChainThreads, supervise

SLICE_SECONDS = 0.2
FIRST_SLICE = 8
FIRST_JUDGED = 4  # Columns.
CHECKPOINT_SECONDS = 2.0

# The sampler may mend itself after this many draws, twice as many, and so on. They do not depend on how many
# were asked for, so that an extended run equals a longer one.
FIRST_MILESTONE = 250

RESUMED_SETTINGS = ("chains", "warmup", "thin", "seed", "inits", "monitor", "target_accept", "max_depth", "metric")


@dataclass(frozen=True)
class Progress:
    phase: str  # "warm-up" or "sampling".
    done: int  # Draws of one chain.
    total: int | None
    divergences: int = 0


@dataclass(frozen=True, eq=False)
class Result:
    draws: Draws
    summary: Summary
    warnings: list[PosterityWarning]
    sampler: str
    settings: Settings
    target: Target  # The one that reads `draws.positions`; warm-up may have recentred it.
    gradients: int
    seconds: float  # From the search for a start to the last draw, without compiling.
    cpu_seconds: float  # The whole process's over that time, in this call alone.
    compile_seconds: float  # The rest of this call's time before the last draw.
    warmup: int
    tuning: dict[str, object]
    interrupted: bool
    state: State | None


def sample(
    target: Target,
    settings: Settings,
    sampler: Callable[[Target, Settings], Sampler] | None = None,
    progress: Callable[[Progress], None] | None = None,
    checkpoint: Callable[[State, Draws], None] | None = None,
    resume: State | None = None,
    kept: Collection[str] = (),
) -> Result:
    """Draw from a target. After Ctrl-C the result holds the draws so far.

    `checkpoint` is given the run's state and draws every few seconds, and `resume` continues from one.
    The target's unknowns, and the outputs named in `kept`, are stored even if they are not monitored.
    """
    target.threads = max(1, settings.usable_cores // settings.chains)
    called = time.perf_counter()
    run = _Run((sampler or (Nuts if target.dimension else Sweeps))(target, settings), checkpoint, kept)
    if resume is not None:
        run.restore(resume)
    check_memory(settings.chains, (settings.until_ess or 0) // settings.chains, run.store.row_values)
    run.store.reserve(run.goal)
    run.compile_seconds = time.perf_counter() - called
    finished = supervise(run.execute, progress and (lambda: progress(run.progress())), run.stop)
    with run.committing:
        if not finished and not run.store.length:
            raise KeyboardInterrupt
        if finished:
            with suppress(KeyboardInterrupt):  # The first Ctrl-C never costs the draws.
                return run.result(finished=True)
        return run.result(finished=False)


class _Run:
    def __init__(self, sampler: Sampler, checkpoint: Callable[[State, Draws], None] | None, kept: Collection[str]):
        self.sampler, self.settings, self.checkpoint = sampler, sampler.settings, checkpoint
        self.store = Store(sampler, kept)
        self.each_chain = ChainThreads(self.settings.chains, self.settings.threads)
        self.goal = self.settings.draws or DEFAULT_DRAWS
        self.milestone = FIRST_MILESTONE
        self.warm = False
        self.committing = threading.Lock()
        self.committed: State | None = None
        self.summariser: Summariser | None = None
        self.seconds = self.cpu_seconds = self.compile_seconds = 0.0
        # Compile now, in the caller's thread and outside the timing.
        figure_routines()
        sampler.target.write(self.store.arrays["positions"][0], self.store.generators[0])

    @np.errstate(all="ignore")
    def execute(self) -> None:
        began = saved = time.perf_counter()
        cpu_began = time.process_time()
        earlier_seconds, earlier_compiling = self.seconds + CLOCK.seconds, self.compile_seconds - CLOCK.seconds
        saving_seconds, rows = 0.0, FIRST_SLICE
        if not self.warm:
            self.sampler.warm_up(self.each_chain)
            self.warm = True
        while self.store.length < self.goal or self._raise_goal():
            start = time.perf_counter()
            done = self._slice(min(self.store.length + rows, self.goal))
            now = time.perf_counter()
            rows = max(1, int(done * SLICE_SECONDS / (now - start + 1e-6))) if done else FIRST_SLICE
            self.seconds = earlier_seconds + now - began - CLOCK.seconds
            self.cpu_seconds, self.compile_seconds = time.process_time() - cpu_began, earlier_compiling + CLOCK.seconds
            if self.checkpoint and now - saved > max(CHECKPOINT_SECONDS, 10 * saving_seconds):
                with self.committing:
                    self.checkpoint(self.state(), self.store.draws())
                saved = time.perf_counter()
                saving_seconds = saved - now

    def _slice(self, stop: int) -> int:
        """Draw up to `stop`, and return the number of new draws: none if the sampler mended itself."""
        store = self.store
        reached = first = store.length
        while reached < stop:
            rows = slice(reached, reached := min(stop, self.milestone))
            self.each_chain(partial(self._draw, rows))
            if reached == self.milestone:
                self.milestone *= 2
                positions, statistics = (store.arrays[name][:, :reached] for name in ("positions", "statistics"))
                target = self.sampler.target
                try:
                    mended = self.sampler.mend(positions, statistics, self.each_chain)
                except Stopped:
                    self.sampler.target = target  # The draws so far belong to it.
                    raise
                if mended:
                    self._start_again()
                    return 0
        self.each_chain(lambda chain: store.write(chain, stop))
        self._commit(stop)
        return stop - first

    def _draw(self, rows: slice, chain: int) -> None:
        self.sampler.draw(
            chain, self.store.arrays["positions"][chain, rows], self.store.arrays["statistics"][chain, rows]
        )

    def _start_again(self) -> None:
        self.milestone, self.goal = FIRST_MILESTONE, self.settings.draws or DEFAULT_DRAWS
        self.store.restart_streams()  # How far they had got depends on the slices.
        self._commit(0)

    def _commit(self, length: int) -> None:
        with self.committing:
            if self.each_chain.stopped and length:
                raise Stopped
            self.store.complete(length)
            self.summariser = None
            self.committed = self.state() if self.checkpoint else None

    def _raise_goal(self) -> bool:
        if self.settings.draws is not None:
            return False
        self.summariser = Summariser(self.store.draws(), self.settings.usable_cores)
        goal = self._wanted(self.summariser)
        if goal <= self.goal or self.sampler.futile(self.summariser.draws):
            return False
        self.store.reserve(goal)
        self.goal = goal
        return True

    def _wanted(self, summariser: Summariser) -> int:
        """Apply the stopping rule to the likely laggards first: once one fails, the rest need no summary yet."""
        draws, settings, target = summariser.draws, self.settings, self.sampler.target
        cost = target.gradient_cost if target.dimension else target.sweep_cost
        limits = (self.store.row_values, self.sampler.evaluations * (cost + 50) / BUDGET_NANOSECONDS)
        figures, reported = batch_figures(draws.values), reported_columns(draws.outputs, settings.monitor)
        if not settings.until_ess and worth_doubling(draws, reported, figures[1], *limits):
            return 2 * draws.length
        judged, count = self._judged(draws), FIRST_JUDGED
        judged = judged[slowest_first(figures[:, judged])]
        while count < len(judged):
            summary = summariser(judged[:count])
            if (summary.rhat > LABEL_RHAT).any():  # Only the whole summary can tell if labels have switched.
                break
            if (goal := next_goal(summary, settings, draws.length, *limits)) > draws.length:
                return goal
            count *= 2
        return next_goal(apart_from_switching(draws, summariser(judged))[0], settings, draws.length, *limits)

    def _judged(self, draws: Draws) -> NDArray:
        """The reported columns and the unknowns, since nothing can be trusted unless those have mixed."""
        monitor = self.settings.monitor
        reported = reported_columns(draws.outputs, monitor)
        return reported if monitor is None else np.union1d(reported, unknown_columns(draws))

    def stop(self) -> None:
        self.each_chain.stopped = True
        self.sampler.stop()

    def progress(self) -> Progress:
        if not self.warm:
            return Progress("warm-up", self.sampler.warmed, self.settings.warmup)
        return Progress("sampling", self.store.length, self.goal, self.store.divergences)

    @np.errstate(all="ignore")
    def result(self, finished: bool) -> Result:
        sampler, settings = self.sampler, self.settings
        summariser = self.summariser or Summariser(self.store.draws(), self.settings.usable_cores)
        draws = summariser.draws
        reported = reported_columns(draws.outputs, settings.monitor)
        warnings = sampler.doubts(draws)
        if not any(warning.kind == "improper" for warning in warnings):  # Which explains all else that is wrong.
            warnings += convergence_doubts(draws, summariser(self._judged(draws)), settings.until_ess)
        if not finished:
            message = f"The run was stopped after {draws.length:,} of {self.goal:,} draws a chain."
            warnings.insert(0, PosterityWarning("interrupted", message))
        return Result(
            draws,
            summariser(reported),
            warnings,
            sampler.name,
            settings,
            sampler.target,
            sampler.evaluations,
            self.seconds,
            self.cpu_seconds,
            self.compile_seconds,
            sampler.warmed,
            sampler.tuning(),
            not finished,
            self.state() if finished else self.committed,
        )

    def _fingerprints(self) -> dict[str, int]:
        facts = {name: getattr(self.settings, name) for name in RESUMED_SETTINGS}
        facts["inits"] = [
            [(name, np.asarray(values[name], float).tobytes()) for name in sorted(values)] for values in facts["inits"]
        ]
        facts["monitor"] = facts["monitor"] and sorted(facts["monitor"])
        facts["sampler"] = self.sampler.name
        facts["model"] = [array.shape[2] for array in self.store.arrays.values()]
        return {name: zlib.crc32(str(value).encode()) for name, value in facts.items()}

    def _rule(self) -> list[int]:
        return [self.settings.draws or 0, self.settings.until_ess or 0]

    def state(self) -> State:
        own = {
            "settings": np.array(list(self._fingerprints().values()), np.int64),
            "counts": np.array([self.goal, self.milestone, self.sampler.warmed, *self._rule()], np.int64),
            "seconds": np.array([self.seconds]),
        }
        return own | self.store.state() | {f"sampler_{name}": value for name, value in self.sampler.state().items()}

    def restore(self, state: State) -> None:
        try:
            fingerprints = zip(self._fingerprints().items(), state["settings"].tolist(), strict=True)
            if changed := [name for (name, new), old in fingerprints if new != old]:
                raise UsageError(
                    "the saved run cannot be resumed with other settings",
                    cause=f"these differ from the saved run's: {', '.join(changed)}",
                    fix="give the same options as before; only draws, until_ess and cores may change",
                )
            self.store.restore(state)
            own = {name.removeprefix("sampler_"): value for name, value in state.items() if name.startswith("sampler_")}
            self.sampler.restore(own)
            goal, self.milestone, self.sampler.warmed, *rule = state["counts"].tolist()
            self.seconds, self.warm = float(state["seconds"][0]), True
            if self.milestone <= self.store.length:
                raise ValueError("its counts contradict each other")
        except (KeyError, ValueError, IndexError) as damage:
            raise UsageError("the saved run cannot be resumed", cause=f"its state is damaged: {damage}") from None
        if self.goal < self.store.length and self.settings.draws is not None:
            raise UsageError(
                f"the saved run already has {self.store.length:,} draws a chain, more than the {self.goal:,} asked for",
                fix="ask for more draws, or start a new run",
            )
        self.goal = goal if rule == self._rule() else max(self.goal, self.store.length)
        self.committed = state
