"""Runs the parts of a very long log density as one entry, on spare cores if there are any.

The parts are fixed by the data and are added in order, so the result never depends on the number of cores.
"""

import ctypes
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.loops.partition import PART
from posterity.compiler.native.machine import NativeCode
from posterity.compiler.target import Entry
from posterity.runtime.workspace import ENTRY, Slot, Status, Workspace, doubles_at


def entry_over_parts(
    code: NativeCode, tables: Mapping[str, NDArray], parts: int, dimension: int, threads: int
) -> Entry:
    workspace, outputs = Workspace(), np.zeros((parts, dimension + 1))
    entries = [code.entry({**tables, PART: np.array([part])}) for part in range(parts)]
    for entry in entries:
        entry.workspace.context[Slot.STOP_FLAG] = workspace.context[Slot.STOP_FLAG]
    native, threads = ENTRY(entries[0].address), min(threads, parts)
    pool = ThreadPoolExecutor(threads - 1) if threads > 1 else None

    def run_share(first: int, position: int) -> int:
        share = zip(entries[first::threads], outputs[first::threads], strict=True)
        return max(
            native(entry.workspace.address, position, row[1:].ctypes.data, row.ctypes.data) for entry, row in share
        )

    def run(context: int, position: int, gradient: int | None, results: int) -> int:
        try:
            others = [pool.submit(run_share, first, position) for first in range(1, threads)] if pool else []
            status = max([run_share(0, position), *(other.result() for other in others)])
            with np.errstate(all="ignore"):
                total = outputs.sum(axis=0)
            doubles_at(results, 1)[0] = total[0]
            if gradient:
                doubles_at(gradient, dimension)[:] = total[1:]
        except BaseException:  # Native code would take an exception for success.
            return Status.STOPPED
        return status

    callback = ENTRY(run)
    workspace.point(Slot.TABLES, outputs, keep=callback)
    return Entry(ctypes.cast(callback, ctypes.c_void_p).value or 0, workspace)
