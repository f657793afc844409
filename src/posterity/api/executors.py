"""Where many fits run: threads here, or a Dask cluster."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any, TypeVar

from posterity.api.features import import_extra
from posterity.errors import UsageError

CONNECT_SECONDS = 10
# Enough to keep a cluster busy, and few enough that waiting tasks take little memory.
MOST_PENDING = 256

Task = TypeVar("Task")


@contextmanager
def executor(cores: int | None = None, scheduler: Any = None) -> Iterator[Executor]:
    """`scheduler` is a Dask address, cluster or client, or any `Executor`. What the caller made stays open."""
    if isinstance(scheduler, Executor):
        yield scheduler
    elif scheduler is None:
        usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        threads = ThreadPoolExecutor(cores or usable)
        try:
            yield threads
        finally:
            threads.shutdown(cancel_futures=True)
    else:
        with ExitStack() as stack:
            client = scheduler if hasattr(scheduler, "get_executor") else stack.enter_context(_connect(scheduler))
            yield client.get_executor(pure=False)


def _connect(scheduler: Any) -> Any:
    client = import_extra("distributed").Client
    try:
        return client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise UsageError(f"cannot reach a Dask scheduler at {scheduler}", cause=str(error)) from None


def as_finished(
    pool: Executor, function: Callable[[Task], Any], tasks: Iterable[Task]
) -> Iterator[tuple[Task, Future]]:
    """Each task with its future, as it finishes. Tasks are taken from `tasks` only as there is room for them."""
    waiting = iter(tasks)
    pending: dict[Future, Task] = {}
    try:
        while True:
            pending |= {pool.submit(function, task): task for task in islice(waiting, MOST_PENDING - len(pending))}
            if not pending:
                return
            for future in wait(pending, return_when=FIRST_COMPLETED).done:
                yield pending.pop(future), future
    finally:
        for future in pending:
            future.cancel()
