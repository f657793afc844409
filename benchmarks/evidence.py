"""Whether the evidence's errors are honest, and how long it takes beside dynesty, UltraNest and nautilus.

    python benchmarks/evidence.py honesty CASES [--seeds 20] [--methods auto,nested,bridge] [--only PATTERN]
    python benchmarks/evidence.py speed CASES --peers PYTHON [--record FILE] [--only PATTERN]
    python benchmarks/evidence.py hierarchy [--seeds 1]

CASES holds `evidence-*` folders, each with a model, its data and `expect.json`. PYTHON has the peers installed.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import warnings
from pathlib import Path

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

import numpy as np

import posterity

PEERS = ("dynesty", "ultranest", "nautilus")
GOAL, CAP_SECONDS = 0.1, 60.0
TRUTH_ROUNDING = 1e-6
# Here bridge sampling may warn instead of being right.
EXCUSED = ("spike-slab", "eggbox", "shells")

HIERARCHY = """
data { int J; int N; array[N] int group; vector[N] y; }
parameters { real<lower=0> variance; real mu; vector[J] theta; }
model {
  variance ~ inv_gamma(3, 2);
  mu ~ normal(0, 2 * sqrt(variance));
  theta ~ normal(mu, sqrt(variance));
  y ~ normal(theta[group], sqrt(variance));
}
"""


def cases(folder, prefix, pattern):
    for case in sorted(Path(folder).glob(f"{prefix}*")):
        truth = json.loads((case / "expect.json").read_text()).get("log_evidence")
        if truth is not None and pattern in case.name:
            yield case, next(case.glob("model.*")), next(case.glob("data.*")), truth


def honesty(options):
    for method in options.methods.split(","):
        print(f"\n{method:22} within 2     bias   spread    error  ratio warned  CPU s")
        hits = []
        for case, path, data, truth in cases(options.cases, "evidence-", options.only):
            model, started = posterity.load(path), time.process_time()
            runs = [model.evidence(data, method=method, seed=seed + 1, cores=1) for seed in range(options.seeds)]
            seconds = (time.process_time() - started) / len(runs)
            misses, errors = np.array([(run.log_evidence - truth, run.error) for run in runs]).T
            warned = np.array([bool(run.warnings) for run in runs])
            excused = method == "bridge" and any(name in case.name for name in EXCUSED)
            within = (abs(misses) <= 2 * errors + TRUTH_ROUNDING) | (warned & excused)
            hits += within.tolist()
            sampled = all(run.method in ("bridge", "nested") for run in runs) and len(runs) > 1
            ratio = f"{np.median(errors) / misses.std(ddof=1):.2f}" if sampled else "-"
            figures = "".join(f"{figure:9.4f}" for figure in (misses.mean(), misses.std(), np.median(errors)))
            name = case.name.removeprefix("evidence-")
            print(f"{name:22}{within.mean():9.0%}{figures}{ratio:>7}{warned.sum():7}{seconds:7.2f}")
        print(f"{'all':22}{np.mean(hits):9.1%}")


def peer_seconds(run, truth, shortened=True):
    """The time that an error of `GOAL` would take, which goes as the inverse square of the error.

    With `shortened`, a run that did better than it had to is credited with the time of a smaller one.
    """
    if run is None or abs(run["log_evidence"] - truth) > 4 * max(run["error"], GOAL):
        return CAP_SECONDS
    return min(CAP_SECONDS, run["seconds"] * max((run["error"] / GOAL) ** 2, 0 if shortened else 1))


def run_peers(python, case, truth):
    """Only the best matters, so each is stopped once it has taken three times as long as that needs."""
    runs, best = {}, CAP_SECONDS
    for peer in PEERS:
        command = [
            python,
            Path(__file__).with_name("evidence_peers.py"),
            peer,
            case,
            str(min(CAP_SECONDS, 3 * best + 1)),
        ]
        process = subprocess.run(command, capture_output=True, text=True)
        if process.returncode > 0:
            print(f"{peer} failed on {case.name}: {process.stderr.strip().splitlines()[-1]}", file=sys.stderr)
        runs[peer] = None if process.returncode else json.loads(process.stdout.splitlines()[-1])
        best = min(best, peer_seconds(runs[peer], truth))
    return runs


def own_seconds(path, data, truth, seed):
    """From the model's text: reading and compiling are counted."""
    started = time.process_time()
    result = posterity.load(path).evidence(data, error=GOAL, seed=seed, cores=1)
    right = result.error <= GOAL and abs(result.log_evidence - truth) <= 4 * result.error + 0.002
    return time.process_time() - started if right else CAP_SECONDS


def speed(options):
    record = json.loads(options.record.read_text()) if options.record and options.record.exists() else {}
    print(f"{'CPU seconds':16} posterity{''.join(f'{peer:>11}' for peer in PEERS)}  best/ours  shortened")
    ratios = []
    for case, path, data, truth in cases(options.cases, "evidence-bench-", options.only):
        if case.name not in record:
            record[case.name] = run_peers(options.peers, case, truth)
            if options.record:
                options.record.write_text(json.dumps(record, indent=1))
        runs = [record[case.name][peer] for peer in PEERS]
        own = float(np.median([own_seconds(path, data, truth, seed) for seed in (1, 2, 3)]))
        ratios.append([min(peer_seconds(run, truth, short) for run in runs) / own for short in (False, True)])
        shown = "".join(f"{peer_seconds(run, truth, False):11.2f}" if run else f"{'stopped':>11}" for run in runs)
        name = case.name.removeprefix("evidence-bench-")
        print(f"{name:16}{own:10.3f}{shown}{ratios[-1][0]:11.1f}{ratios[-1][1]:11.1f}")
    for name, figures in {"geometric mean": np.exp(np.log(ratios).mean(axis=0)), "least": np.min(ratios, 0)}.items():
        print(f"{name:59}{figures[0]:11.1f}{figures[1]:11.1f}")


def hierarchy(options):
    """112 unknowns. The observations are multivariate Student t."""
    from scipy.stats import multivariate_t

    generator, group = np.random.default_rng(1), np.repeat(np.arange(110), 4)
    y = 1 + generator.normal(size=110)[group] + generator.normal(size=len(group))
    truth = multivariate_t(shape=2 / 3 * (np.eye(len(y)) + (group[:, None] == group) + 4), df=6).logpdf(y)
    for method in ("bridge", "nested"):
        for seed in range(1, options.seeds + 1):
            started, data = time.process_time(), {"J": 110, "N": len(y), "group": group + 1, "y": y}
            result = posterity.stan(HIERARCHY).evidence(data, method=method, seed=seed, cores=1)
            miss = result.log_evidence - truth
            print(f"{method}: off by {miss:.3f}, error {result.error:.3f}, {time.process_time() - started:.1f} CPU s")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=("honesty", "speed", "hierarchy"))
    parser.add_argument("cases", nargs="?")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--methods", default="auto,nested,bridge")
    parser.add_argument("--only", default="")
    parser.add_argument("--peers", default=sys.executable)
    parser.add_argument("--record", type=Path, help="keep the peers' runs here, and reuse them")
    options = parser.parse_args()
    if options.task != "hierarchy" and not options.cases:
        parser.error("give the folder of cases")
    warnings.simplefilter("ignore", posterity.PosterityWarning)
    {"honesty": honesty, "speed": speed, "hierarchy": hierarchy}[options.task](options)


if __name__ == "__main__":
    main()
