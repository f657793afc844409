"""Kills fits at random moments, resumes them, and compares every saved array with an unbroken run's, bit for bit.

python benchmarks/resuming.py [--kills 20] [--seed N] [NAME ...]

The exit status is 1 if any differs. Runs are saved more often than usual, so that some kills fall inside a write.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import posterity

COMMAND = """import posterity.inference.run as run, posterity.cli.main as cli
assert run.CHECKPOINT_SECONDS
run.CHECKPOINT_SECONDS = 0.05
cli.main()"""

HIERARCHY = """data { int J; vector[J] y; }
parameters { real mu; real<lower=0> tau; vector[J] theta; }
model { mu ~ normal(0, 5); tau ~ cauchy(0, 5); theta ~ normal(mu, tau); y ~ student_t(4, theta, 10); }
generated quantities { real fresh = normal_rng(mu, tau); }"""

COUNTS = """model {
  rate ~ dgamma(2, 0.1)
  p ~ dbeta(4, 4)
  for (j in 1:J) { n[j] ~ dpois(rate); y[j] ~ dbin(p, n[j]) }
}"""

DATA = ["--set", "y=28,8,3,7,1,1,18,12"]

# Each model with its options, which make it last about two seconds.
RUNS = {
    "nuts": ("hierarchy.stan", HIERARCHY, "--draws 2000 --thin 100"),
    "until-ess": ("hierarchy.stan", HIERARCHY, "--until-ess 12000 --thin 50"),
    "gibbs": ("counts.bug", COUNTS, "--draws 2000 --thin 150"),
    "metropolis": ("hierarchy.stan", HIERARCHY, "--sampler metropolis --draws 2000 --thin 1000"),
}


def finishes(arguments: list, seconds: float | None = None) -> bool:
    """Whether the fit ended before it was due to be killed."""
    command = [sys.executable, "-c", COMMAND, "fit", *map(str, arguments)]
    try:
        process = subprocess.run(command, capture_output=True, text=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        return False
    if process.returncode:
        sys.exit(process.stderr)
    return True


def seconds_of(arguments: list) -> float:
    start = time.perf_counter()
    finishes(arguments)
    return time.perf_counter() - start


def contents(path: Path) -> dict:
    fit = posterity.open(path)
    groups = {"draws": {"values": fit.draws.values}, "statistics": fit.statistics} | fit.groups
    arrays = {(group, name): np.asarray(array).tobytes() for group in groups for name, array in groups[group].items()}
    return arrays | {name: fit.to_json()[name] for name in ("variables", "warnings", "gradients")}


def differences(name: str, kills: int, generator: random.Random, folder: Path) -> list:
    file, text, options = RUNS[name]
    (model := folder / file).write_text(text)
    whole, broken = folder / "whole.nc", folder / "broken.nc"
    inputs = [model, *DATA, "--seed", generator.randrange(1000)]
    start_up = min(seconds_of([*inputs, "--draws", 10, "--out", whole]) for _ in range(2))
    inputs += options.split()
    longest_life = 2 * start_up + seconds_of([*inputs, "--out", whole]) / 8
    expected, killed, saved, runs, differing = contents(whole), 0, 0, 0, []
    while killed < kills:
        broken.unlink(missing_ok=True)
        while not finishes(
            [*inputs, "--out", broken, "--resume"], generator.uniform(0, longest_life) if killed < kills else None
        ):
            killed += 1
            saved += broken.exists()
        runs += 1
        found = contents(broken)
        differing += [part for part in expected | found if found.get(part) != expected.get(part)]
        differing += [path.name for path in folder.iterdir() if path not in (model, whole, broken)]
    verdict = f"these differ: {differing}" if differing else "the same, bit for bit"
    print(f"{name}: {killed} kills in {runs} runs, {saved} with a saved state; {verdict}", flush=True)
    return differing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(RUNS), metavar="NAME", help=", ".join(RUNS))
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int)
    options = parser.parse_args()
    generator, differing = random.Random(options.seed), []
    for name in options.names:
        with tempfile.TemporaryDirectory() as folder:
            differing += differences(name, options.kills, generator, Path(folder))
    sys.exit(bool(differing))


if __name__ == "__main__":
    main()
