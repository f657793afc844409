"""What a command costs, as a process of its own."""

import os
import subprocess
import time
from typing import NamedTuple


class Cost(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    megabytes: float  # The peak, which is never less than that of this process.
    status: int  # Negative for the signal that ended it.
    output: str


def cost(*arguments, check: bool = True, **options) -> Cost:
    """`options` go to `Popen`."""
    began = time.perf_counter()
    with subprocess.Popen(list(map(str, arguments)), stdout=subprocess.PIPE, text=True, **options) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    status = os.waitstatus_to_exitcode(status)
    if check and status:
        raise subprocess.CalledProcessError(status, process.args, output)
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - began, usage.ru_maxrss / 1024, status, output)
