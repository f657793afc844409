"""Times what surrounds sampling: start-up, reading a large CSV, and a fit by groups, in threads and on Dask.

python benchmarks/interface.py [start-up] [reading] [groups] [dask] [--rows N] [--groups N ...] [--cmdstan PYTHON]
"""

import argparse
import os
import random
import shlex
import signal
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from processes import cost

LINE = """data { int<lower=1> N; vector[N] x; vector[N] y; }
parameters { real a; real<lower=0> b; real<lower=0> s; }
model { a ~ cauchy(0, 1); b ~ cauchy(0, 5); s ~ normal(0, 1); y ~ normal(a + b * x, s); }
generated quantities { real log_s = log(s); }"""

PARTS = ("start-up", "reading", "groups", "dask")

CMDSTAN = """import sys, logging, cmdstanpy, pandas
logging.disable()
table = pandas.read_csv(sys.argv[2])
data = {"N": len(table), "x": table.x, "y": table.y}
print(cmdstanpy.CmdStanModel(stan_file=sys.argv[1]).sample(data, seed=1, show_progress=False).summary())"""

# Each reader's time includes the imports that it makes, apart from NumPy's.
READERS = {
    "posterity": "from posterity.files.data import gather; gather(sys.argv[1])",
    "pandas": "import pandas; pandas.read_csv(sys.argv[1])",
}
TIMED = """import sys, time, numpy
for _ in range(2):
    start = time.process_time(); {}; print(time.process_time() - start)"""


# The table is read first, so that what the fits add to its memory can be told apart.
GROUPS = """import gc, os, sys, posterity, posterity.cli.main
from posterity.files.data import gather
gc.set_threshold(posterity.cli.main.OBJECTS_PER_COLLECTION)
def megabytes(): return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20
table, memory = gather(sys.argv[2]), []
note = lambda *_: memory.append(megabytes())
posterity.load(sys.argv[1]).fit(table, by="group", sampler="nuts", seed=1, progress=note)
print(*(max(memory[: len(memory) * tenths // 10]) for tenths in (1, 5, 10)))"""


def write_table(path: Path, sizes: np.ndarray) -> Path:
    generator = np.random.default_rng(1)
    x = generator.normal(size=sizes.sum())
    y = 0.9 * x + 0.3 * generator.normal(size=len(x))
    groups = np.repeat(np.arange(len(sizes)), sizes)
    pd.DataFrame({"group": groups, "x": x.round(5), "y": y}).to_csv(path, index=False)
    return path


def start_up(folder: Path, cmdstan: list[str] | None) -> None:
    """Each run has a prior and a number of rows that no cache has seen."""
    seconds = {}
    for run in range(5):
        (model := folder / f"new{run}.stan").write_text(LINE.replace("(0, 5)", f"(0, {5 + random.random()})"))
        table = write_table(folder / "small.csv", np.array([10 + run]))
        commands = {
            "source to summary": [sys.executable, "-m", "posterity", "fit", model, table, "--seed", 1],
            "numba, scipy.special": [sys.executable, "-c", "import numba, scipy.special"],
        }
        if cmdstan and run < 3:
            commands["CmdStanPy"] = [*cmdstan, "-c", CMDSTAN, model, table]
        for name, command in commands.items():
            seconds.setdefault(name, []).append(cost(*command).cpu_seconds)
    for name, times in seconds.items():
        print(f"{name}: {statistics.median(times):.2f} CPU-s")


def reading(rows: int, folder: Path) -> None:
    path = write_table(folder / "large.csv", np.array([rows]))
    for name, code in READERS.items():
        runs = [subprocess.check_output([sys.executable, "-c", TIMED.format(code), path]).split() for _ in range(3)]
        first, again = np.median(np.array(runs, float), axis=0)
        print(f"{rows:,} rows by {name}: {first:.2f} CPU-s with its imports, {again:.2f} without")


def group_table(groups: int, folder: Path) -> Path:
    return write_table(folder / "groups.csv", np.random.default_rng(2).integers(5, 501, groups))


def by_groups(model: Path, groups: int, folder: Path) -> None:
    """With no compiled model in the cache."""
    path = group_table(groups, folder)
    model.write_text(LINE.replace("(0, 5)", f"(0, {5 + random.random()})"))
    run = cost(sys.executable, "-W", "ignore", "-c", GROUPS, model, path)
    memory = "{}, {} and {} MB after a tenth, half and all of the tasks".format(*run.output.split())
    print(f"{groups:,} groups of 5 to 500 rows: {1000 * run.cpu_seconds / groups:.1f} CPU-ms each; at most {memory}")


def on_dask(model: Path, groups: int, folder: Path) -> None:
    """Threads, then two worker processes, of which one is killed when half of the groups are done."""
    from distributed import Client, LocalCluster

    import posterity

    fit = partial(posterity.load(model).fit, group_table(groups, folder), by="group", sampler="nuts", seed=1)
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        victims = list(client.run(os.getpid).values())[:1]

        def kill_midway(stage: str, done: int, total: int) -> None:
            if victims and 2 * done >= total:
                os.kill(victims.pop(), signal.SIGKILL)

        remote = fit(scheduler=cluster.scheduler_address, progress=kill_midway)
    if victims or remote.failures or remote.to_json()["groups"] != fit().to_json()["groups"]:
        sys.exit("Dask's numbers differ from those of threads")
    print(f"{groups:,} groups: the same numbers from threads, and from Dask with a worker killed midway")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--groups", type=int, nargs="+", default=[1000, 3000, 10_000], help="Dask gets the first")
    parser.add_argument("--cmdstan", type=shlex.split, help="a command that starts a Python with CmdStanPy")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (model := folder / "line.stan").write_text(LINE)
        if "start-up" in options.parts:
            start_up(folder, options.cmdstan)
        if "reading" in options.parts:
            reading(options.rows, folder)
        if "dask" in options.parts:
            on_dask(model, options.groups[0], folder)
        for groups in options.groups if "groups" in options.parts else ():
            by_groups(model, groups, folder)


if __name__ == "__main__":
    main()
