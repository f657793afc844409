"""The CPU time and the size of reports, and the time of a first picture, each as a whole command.

python benchmarks/report.py
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from processes import cost

from posterity.cli.example import EXAMPLES

GROUPS, ROWS_EACH = 3000, 3
HIERARCHY = """
data { int N; int J; array[N] int g; vector[N] y; }
parameters { real mu; real<lower=0> tau; real<lower=0> sigma; vector[J] a; }
model { mu ~ normal(0, 5); tau ~ normal(0, 2); sigma ~ normal(0, 2); a ~ normal(mu, tau); y ~ normal(a[g], sigma); }
"""


def seconds(folder, arguments):
    return cost(sys.executable, "-m", "posterity", *arguments, cwd=folder, stderr=subprocess.DEVNULL).cpu_seconds


def write_hierarchy(folder):
    generator, groups = np.random.default_rng(1), np.repeat(np.arange(GROUPS), ROWS_EACH)
    y = generator.normal(size=GROUPS)[groups] + generator.normal(0, 0.5, len(groups))
    (folder / "hierarchy.stan").write_text(HIERARCHY)
    (folder / "hierarchy.json").write_text(
        json.dumps({"N": len(y), "J": GROUPS, "g": (groups + 1).tolist(), "y": y.tolist()})
    )
    seconds(folder, ["fit", "hierarchy.stan", "hierarchy.json", "--seed", "1", "--out", "hierarchy.nc"])


def main():
    standards, page = EXAMPLES / "calibration/standards.csv", ["--seed", "1", "--report", "out.html"]
    jobs = {
        "a line: fit and report": (3, ["fit", EXAMPLES / "calibration/line.stan", standards, *page]),
        "a calibration and its report": (3, ["calibrate", standards, "--unknown", "0.6", "--limit", "0.2", *page]),
        "the coin's first picture": (3, ["plot", "coin", "--out", "out.png"]),
        f"the report of a saved fit with {GROUPS:,} groups": (1, ["report", "hierarchy.nc", "--out", "out.html"]),
    }
    with tempfile.TemporaryDirectory() as name:
        write_hierarchy(folder := Path(name))
        for title, (repeats, arguments) in jobs.items():
            median = statistics.median(seconds(folder, arguments) for _ in range(repeats))
            print(f"{title:<46} {median:5.2f} s {(folder / arguments[-1]).stat().st_size / 1000:6.0f} kB")


if __name__ == "__main__":
    main()
