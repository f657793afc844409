"""Where many fits run: threads here, or a Dask cluster."""

import gc
import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

from posterity.api.features import import_extra
from posterity.api.settings import Settings
from posterity.errors import UsageError

CONNECT_SECONDS = 10
# Enough to keep a cluster busy, and few enough that waiting tasks take little memory.
PENDING_ON_A_CLUSTER = 256
PENDING_PER_CORE = 4
COLLECTING_SHARE = 0.04  # Of the time.

Task = TypeVar("Task")


@contextmanager
def executor(cores: int | None = None, scheduler: Any = None) -> Iterator[Executor]:
    """`scheduler` is a Dask address, cluster or client, or any `Executor`. What the caller made stays open."""
    if isinstance(scheduler, Executor):
        yield scheduler
    elif scheduler is None:
        threads = ThreadPoolExecutor(Settings(cores=cores).usable_cores)
        try:
            yield threads
        finally:
            threads.shutdown(cancel_futures=True)
    else:
        with ExitStack() as stack:
            client = scheduler if hasattr(scheduler, "get_executor") else stack.enter_context(_connect(scheduler))
            yield client.get_executor(pure=False)


@contextmanager
def many_fits(settings: Settings, scheduler: Any = None) -> Iterator[tuple[Executor, Settings]]:
    """An executor, and the settings for one fit among many. Those in threads stop when the block is left."""
    stopped = threading.Event()

    def heed_stop(*_: object) -> None:  # Ctrl-C reaches only the main thread; this passes it on to the others.
        if stopped.is_set():
            raise KeyboardInterrupt

    each = replace(settings, cores=1, out=None, resume=False, progress=heed_stop if scheduler is None else None)
    with executor(settings.cores, scheduler) as pool:
        try:
            yield pool, each
        finally:
            stopped.set()


def _connect(scheduler: Any) -> Any:
    client = import_extra("distributed").Client
    try:
        return client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise UsageError(f"cannot reach a Dask scheduler at {scheduler}", cause=str(error)) from None


class _Collector:
    """Fits leave arrays and compiled code in reference cycles, which Python frees by their number, not their size."""

    def __init__(self) -> None:
        self.due = time.perf_counter() + 0.5
        self.quickest = math.inf  # What a collection costs beyond the freeing, which has to be done anyway.

    def __call__(self) -> None:
        if time.perf_counter() > self.due:
            began = time.thread_time()
            gc.collect()
            self.quickest = min(self.quickest, time.thread_time() - began)
            self.due = time.perf_counter() + self.quickest / COLLECTING_SHARE


def as_finished(
    pool: Executor, function: Callable[[Task], Any], tasks: Iterable[Task]
) -> Iterator[tuple[Task, Future]]:
    """Each task with its future, as it finishes. Tasks are taken from `tasks` only as there is room for them."""
    local = isinstance(pool, ThreadPoolExecutor)
    room = PENDING_PER_CORE * (os.cpu_count() or 1) if local else PENDING_ON_A_CLUSTER
    waiting = iter(tasks)
    pending: dict[Future, Task] = {}
    collect = _Collector()
    try:
        while True:
            pending |= {pool.submit(function, task): task for task in islice(waiting, room - len(pending))}
            if not pending:
                return
            for future in wait(pending, return_when=FIRST_COMPLETED).done:
                yield pending.pop(future), future
            collect()
    finally:
        for future in pending:
            future.cancel()
