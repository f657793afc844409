"""Posterity beside its peers on posteriordb: speed, agreement with reference draws, and gradients against stanli's.

    python benchmarks/posteriordb.py POSTERIORDB_FOLDER [PATTERN ...] [--out TABLE.md] [--record RUNS.jsonl]

Every run has a process and one core of its own. The posteriors are those of posteriordb.txt.
"""

import argparse
import json
import math
import os
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from stan_peers import moments, run_apart

HERE = Path(__file__).parent
PEERS = ("stanli", "stanli-fast", "stanli-fast-dense", "nutpie", "nutpie-lowrank")
STANDARD_ERRORS = 5
HEAVY_TAILED = 0.1  # An sd that the reference draws themselves know no better than this fraction is not compared.
GRADIENT_TOLERANCE = 1e-8
# We must meet our own default rule. The peers stop at 1,000 draws a chain, so they are given more room.
OUR_RHAT, OUR_ESS, PEER_RHAT = 1.01, 400, 1.05
ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@dataclass
class Row:
    name: str
    held_out: bool
    runs: dict  # For each sampler, a result or None for each seed.
    distance: float | None = None  # Of our worst mean or sd from the reference, in combined standard errors.
    gradient_error: float | None = None

    def speed(self, sampler, ess="bulk"):
        """The median over seeds of the least ESS per CPU-second. A run that failed or did not converge scores 0."""

        def converged(run):
            if sampler == "posterity":
                return run["rhat"] <= OUR_RHAT and run["bulk"] >= OUR_ESS
            return run["rhat"] < PEER_RHAT

        return median(run[ess] / run["seconds"] if run and converged(run) else 0 for run in self.runs[sampler])

    def step(self, sampler):
        """Nanoseconds for each leapfrog step, with all of the sampler's own work."""
        steps = [1e9 * run["seconds"] / run["gradients"] for run in self.runs.get(sampler, ()) if run]
        return median(steps) if steps else math.inf

    def best_peer(self, ess="bulk"):
        peers = [sampler for sampler in self.runs if sampler != "posterity" and self.speed(sampler, ess)]
        return max(peers, key=lambda peer: self.speed(peer, ess), default=None)

    def contenders(self, factor):
        """The peers whose speed, converged or not, is within a factor of the best's."""
        speeds = {peer: run["bulk"] / run["seconds"] if run else 0 for peer, (run,) in self.runs.items()}
        best = max(map(self.speed, speeds), default=0)
        return [peer for peer, speed in speeds.items() if speed * factor >= best]

    def ratio(self, ess="bulk"):
        peer = self.best_peer(ess)
        return self.speed("posterity", ess) / self.speed(peer, ess) if peer else None

    def step_ratio(self, *peers):
        theirs = min(map(self.step, peers))
        return theirs / self.step("posterity") if theirs < math.inf else None


class Runner:
    """Starts each run's process, unless the record already holds its result."""

    def __init__(self, options):
        self.options, self.database = options, options.folder / "posterior_database"
        lines = options.record.read_text().splitlines() if options.record and options.record.exists() else []
        self.recorded = {tuple(key): result for key, result in map(json.loads, lines) if key[1] not in options.again}

    def run(self, name, runner, files, seed, cap):
        if (name, runner, seed) in self.recorded:
            return self.recorded[name, runner, seed]
        if isinstance(result := run_apart(runner, *files, seed, cap), str):
            print(f"{name}: {runner}, seed {seed}: {result}", file=sys.stderr)
            result = None
        self.recorded[name, runner, seed] = result
        if self.options.record:
            with self.options.record.open("a") as record:
                record.write(json.dumps([[name, runner, seed], result]) + "\n")
        return result

    def runs_of(self, name, sampler, files, seeds):
        """Once most seeds have failed the median is 0, so the rest are not run."""
        runs = []
        for seed in range(1, seeds + 1):
            hopeless = runs.count(None) > seeds / 2
            runs.append(None if hopeless else self.run(name, sampler, files, seed, self.options.cap))
        return runs

    def reference(self, name, posterior, files):
        stored = self.database / f"reference_posteriors/draws/draws/{posterior['reference_posterior_name']}.json.zip"
        if stored.exists():
            chains = json.loads(unzipped(stored))
            draws = np.array([list(chain.values()) for chain in chains]).transpose(0, 2, 1)
            return moments(draws, chains[0])
        run = self.run(name, "reference", files, 1, self.options.reference_cap) if self.options.reference_cap else None
        return run["moments"] if run and run["rhat"] < OUR_RHAT else None

    def row(self, name, held_out):
        posterior = json.loads((self.database / f"posteriors/{name}.json").read_text())
        with tempfile.TemporaryDirectory() as folder:
            files = self.database / f"models/stan/{posterior['model_name']}.stan", Path(folder, "data.json")
            files[1].write_bytes(unzipped(self.database / f"data/data/{posterior['data_name']}.json.zip"))
            first = Row(name, held_out, {peer: self.runs_of(name, peer, files, 1) for peer in self.options.peers})
            close = first.contenders(self.options.within) if self.options.within else self.options.peers
            runs = {each: self.runs_of(name, each, files, self.options.seeds) for each in ("posterity", *close)}
            runs = first.runs | runs
            reference = self.reference(name, posterior, files)
            gradient = self.run(name, "gradient", files, 1, self.options.cap)
        distances = [distance(run["moments"], reference)[0] for run in runs["posterity"] if run and reference]
        row = Row(name, held_out, runs, max(distances, default=None), gradient and gradient["error"])
        print(table_line(row), file=sys.stderr, flush=True)
        return row


def unzipped(path):
    with zipfile.ZipFile(path) as archive:
        return archive.read(archive.namelist()[0])


def heavy_tailed(reference):
    return [label for label, (_, _, sd, error) in reference.items() if error > HEAVY_TAILED * sd]


def distance(ours, reference):
    """The largest gap between two means or two sds, in combined standard errors, and which it is."""
    heavy = heavy_tailed(reference)
    return max(
        (abs(ours[label][k] - right[k]) / math.hypot(ours[label][k + 1], right[k + 1]), f"{name} of {label}")
        for label, right in reference.items()
        for k, name in ((0, "mean"), (2, "sd"))
        if label in ours and right[2] > 0 and not (k and label in heavy)
    )


def figure(value):
    if value is None or not math.isfinite(value):
        return "–"
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.1f}"


def table_line(row):
    peer = row.best_peer()
    cells = [
        row.name,
        figure(row.speed("posterity")),
        figure(peer and row.speed(peer)),
        peer or "–",
        figure(row.ratio()),
        figure(row.ratio("tail")),
        figure(row.step("posterity")),
        figure(min(row.step("stanli"), row.step("stanli-fast"))),
        figure(row.distance),
        "–" if row.gradient_error is None else f"{row.gradient_error:.0e}",
    ]
    return f"| {' | '.join(cells)} |"


def spread(label, ratios):
    if not (ratios := [ratio for ratio in ratios if ratio is not None]):
        return []
    mean = geometric_mean(ratios) if min(ratios) else 0
    return [f"- {label}: geometric mean {figure(mean)}, least {figure(min(ratios))} ({len(ratios)} posteriors)."]


def report(rows):
    header = (
        "Posterior | Our ESS/s | Best peer's | Peer | Ratio | Tail ratio | Our ns a step | stanli's | Error | Gradient"
    )
    lines = []
    for title, held_out in (("Used in tuning", False), ("Held out", True)):
        if part := [row for row in rows if row.held_out == held_out]:
            lines += [f"### {title}", "", f"| {header} |", "|---|--:|--:|---|" + "--:|" * 6, *map(table_line, part), ""]
            lines += [*spread("Ratio to the best peer", [row.ratio() for row in part]), ""]
    lines += ["### All", ""]
    lines += spread("Bulk ESS per CPU-second over the best peer's", [row.ratio() for row in rows])
    lines += spread("Tail ESS per CPU-second over the best peer's", [row.ratio("tail") for row in rows])
    lines += spread("Speed of a step over stanli's default mode", [row.step_ratio("stanli") for row in rows])
    lines += spread("The same over its better mode", [row.step_ratio("stanli", "stanli-fast") for row in rows])
    legend = (
        "ESS/s is the least bulk ESS over the parameters, per CPU-second of warm-up and sampling. Error is the largest "
        "gap of a mean or an sd from the reference draws (or a long stanli run) over all seeds, in combined standard "
        "errors. Gradient is the relative distance from stanli's at random points."
    )
    return "\n".join([*lines, "", legend, ""])


def draw_chart(rows, path):
    from matplotlib.figure import Figure

    rows = sorted((row for row in rows if row.ratio()), key=Row.ratio)
    chart = Figure(figsize=(7.5, 0.17 * len(rows) + 1), dpi=110, layout="constrained")
    axes, names = chart.subplots(), [row.name.partition("-")[2] + " *" * row.held_out for row in rows]
    axes.scatter([row.ratio() for row in rows], range(len(rows)), s=18, color="#1f5fa8", label="bulk")
    axes.scatter([row.ratio("tail") for row in rows], range(len(rows)), s=18, color="#d9822b", marker="|", label="tail")
    axes.axvline(1, color="#555555", linewidth=0.8)
    axes.set(xscale="log", xlabel="ESS per CPU-second, over the best peer's (* held out)", ylim=(-1, len(rows)))
    axes.set_yticks(range(len(rows)), names, fontsize=7)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.grid(color="#eeeeee")
    axes.set_axisbelow(True)
    axes.legend(loc="lower right")
    chart.savefig(path)


def faults(rows):
    for row in rows:
        if not row.speed("posterity"):
            yield f"{row.name}: our runs failed or did not converge"
        if (row.distance or 0) > STANDARD_ERRORS:
            yield f"{row.name}: a mean or an sd is {row.distance:.1f} standard errors from the reference"
        if not (row.gradient_error or 0) < GRADIENT_TOLERANCE:
            yield f"{row.name}: the gradient differs from stanli's by {row.gradient_error:.0e}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("patterns", nargs="*", default=["*"], help="parts of names, or globs")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--within", type=float, help="drop a peer whose first seed is this factor behind the best")
    parser.add_argument("--cap", type=int, default=60, help="CPU-seconds for each run's process")
    parser.add_argument("--reference-cap", type=int, default=300, help="the same for a long stanli run; 0 for none")
    parser.add_argument("--jobs", type=int, default=1, help="posteriors to run at once")
    parser.add_argument("--record", type=Path, help="keep each run's result here, and reuse those already there")
    parser.add_argument("--again", nargs="*", default=(), help="runners to run even if they are in the record")
    parser.add_argument("--out", type=Path, help="write the table here as well")
    parser.add_argument("--chart", type=Path, help="draw the ratios in this picture")
    options = parser.parse_args()
    listed = [line.split() for line in (HERE / "posteriordb.txt").read_text().splitlines() if line[0] != "#"]
    chosen = [words for words in listed if any(fnmatch(words[0], f"*{pattern}*") for pattern in options.patterns)]
    runner = Runner(options)
    os.environ.update(ONE_THREAD)
    with ThreadPoolExecutor(options.jobs) as pool:
        rows = list(pool.map(lambda words: runner.row(words[0], "held-out" in words), chosen))
    print(text := report(rows))
    if options.out:
        options.out.write_text(text)
    if options.chart:
        draw_chart(rows, options.chart)
    sys.exit("\n".join(faults(rows)) or 0)


if __name__ == "__main__":
    main()
