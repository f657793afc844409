"""Spreads chains over threads, and keeps the caller's thread free for progress and Ctrl-C."""

import threading
import time
from collections.abc import Callable

import numpy as np

from posterity.inference.sampler import Stopped

WORTH_A_THREAD = 0.0005  # Seconds of one chain's work.
TICK = 0.1
PATIENCE = 0.6  # Seconds to wait, after Ctrl-C, for work that cannot be stopped.


class ChainThreads:
    """An `EachChain`. Short jobs stay in the calling thread, where they finish before another could start."""

    def __init__(self, chains: int, threads: int):
        self.chains, self.threads = chains, threads
        self.stopped = False
        self._last_seconds = 0.0

    def __call__(self, job: Callable[[int], None]) -> None:
        for chain in range(self.chains):
            if self._last_seconds > WORTH_A_THREAD and min(self.threads, self.chains - chain) > 1:
                self._share(job, range(chain, self.chains))
                return
            self._run(job, chain)

    def _run(self, job: Callable[[int], None], chain: int) -> None:
        if self.stopped:
            raise Stopped
        start = time.perf_counter()
        job(chain)
        self._last_seconds = time.perf_counter() - start

    def _share(self, job: Callable[[int], None], chains: range) -> None:
        waiting = iter(chains)
        failures: dict[int, BaseException] = {}

        @np.errstate(all="ignore")
        def work() -> None:
            while not failures and (chain := next(waiting, None)) is not None:
                try:
                    self._run(job, chain)
                except BaseException as failure:
                    failures[chain] = failure

        helpers = [threading.Thread(target=work, daemon=True) for _ in range(min(self.threads, len(chains)) - 1)]
        for helper in helpers:
            helper.start()
        work()
        for helper in helpers:
            helper.join()
        if failures:
            raise failures[min(failures)]  # The same fault on any number of cores.


def supervise(work: Callable[[], None], tick: Callable[[], None] | None, stop: Callable[[], None]) -> bool:
    """Do `work`, calling `tick` now and then. On Ctrl-C call `stop` and return False."""
    if tick is None and threading.current_thread() is not threading.main_thread():
        work()
        return True
    finished = threading.Event()
    failures: list[BaseException] = []

    def run() -> None:
        try:
            work()
        except BaseException as failure:
            failures.append(failure)
        finished.set()

    try:
        threading.Thread(target=run, daemon=True).start()
        while not finished.wait(TICK):
            if tick:
                tick()
        if failures:
            raise failures[0]
    except KeyboardInterrupt:
        return False
    finally:
        deadline = time.perf_counter() + PATIENCE
        while not finished.is_set() and time.perf_counter() < deadline:
            stop()  # Again and again, since the work may be making new entries.
            finished.wait(TICK / 5)
    return True
