"""Times what surrounds sampling: start-up, reading a large CSV, and a fit by groups.

python benchmarks/interface.py [--rows 1000000] [--groups 10000] [--cmdstan PYTHON]
"""

import argparse
import os
import random
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

LINE = """data { int<lower=1> N; vector[N] x; vector[N] y; }
parameters { real a; real<lower=0> b; real<lower=0> s; }
model { a ~ cauchy(0, 1); b ~ cauchy(0, 5); s ~ normal(0, 1); y ~ normal(a + b * x, s); }"""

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


def cost(*arguments) -> tuple[float, float]:
    """CPU seconds and peak megabytes of one process."""
    process = subprocess.Popen(list(map(str, arguments)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {arguments}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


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
            seconds.setdefault(name, []).append(cost(*command)[0])
    for name, times in seconds.items():
        print(f"{name}: {statistics.median(times):.2f} CPU-s")


def reading(rows: int, folder: Path) -> None:
    path = write_table(folder / "large.csv", np.array([rows]))
    for name, code in READERS.items():
        runs = [subprocess.check_output([sys.executable, "-c", TIMED.format(code), path]).split() for _ in range(3)]
        first, again = np.median(np.array(runs, float), axis=0)
        print(f"{rows:,} rows by {name}: {first:.2f} CPU-s with its imports, {again:.2f} without")


def by_groups(model: Path, groups: int, folder: Path) -> None:
    path = write_table(folder / "groups.csv", np.random.default_rng(2).integers(5, 501, groups))
    seconds, megabytes = cost(
        sys.executable, "-m", "posterity", "fit", model, path, "--by", "group", "--sampler", "nuts", "--seed", 1
    )
    print(f"{groups:,} groups of 5 to 500 rows: {1000 * seconds / groups:.1f} CPU-ms each, {megabytes:.0f} MB at most")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--groups", type=int, default=10_000, help="0 leaves this part out")
    parser.add_argument("--cmdstan", type=shlex.split, help="a command that starts a Python with CmdStanPy")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (model := folder / "line.stan").write_text(LINE)
        start_up(folder, options.cmdstan)
        reading(options.rows, folder)
        if options.groups:
            by_groups(model, options.groups, folder)


if __name__ == "__main__":
    main()
