"""Metropolis steps a second on the compiled coin, and `posterity.sample` against emcee on plain Python densities.

python benchmarks/metropolis.py --peers ENVIRONMENT/bin/python [--seeds 3]

Times are CPU seconds after the imports, burn-in included. The ESS is the least bulk ESS over the coordinates, by the
same code for both. emcee's walkers count as independent chains, and it runs long enough to spread its burn-in thin.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import posterity
from posterity.inference.draws import Draws
from posterity.inference.summary import summarise

COIN = """data { int N; array[N] int toss; } parameters { real<lower=0, upper=1> theta; }
model { theta ~ beta(1, 1); toss ~ bernoulli(theta); }"""

DENSITIES = """
import numpy as np
random = np.random.default_rng(1)
mixing = random.normal(size=(DIMENSION, DIMENSION)) + 2 * np.eye(DIMENSION)
design = random.normal(size=(60, DIMENSION))
sign = np.sign(design.sum(axis=1) + 3 * random.logistic(size=60))

def correlated(x):
    z = mixing @ x
    return -0.5 * z @ z

def logistic(x):
    return -np.logaddexp(0, -sign * (design @ x)).sum() - 0.125 * x @ x

def heavy_tailed(x):
    return -3 * np.log1p(x * x / 5).sum()

def curved(x):
    return -0.5 * x[0] ** 2 - 0.5 * (x[1] - 0.5 * x[0] ** 2) ** 2 - 0.5 * x[2:] @ x[2:]
"""

EMCEE = """
import sys, time, emcee
np.random.seed(SEED)
began = time.process_time()
sampler = emcee.EnsembleSampler(32, DIMENSION, DENSITY)
sampler.run_mcmc(0.1 * np.random.normal(size=(32, DIMENSION)), 5000)
print(time.process_time() - began)
np.save(sys.argv[1], sampler.get_chain(discard=500).transpose(1, 0, 2))
"""


def coin_steps() -> None:
    model, data = posterity.stan(COIN), {"N": 10, "toss": [1] * 4 + [0] * 6}
    for name, options in (("a width of 0.3", {"width": 0.3}), ("a tuned width", {"sampler": "metropolis"})):
        model.fit(data, **options)
        began = time.process_time()
        fit = model.fit(data, draws=1000, thin=5000, cores=1, seed=1, **options)
        print(
            f"The coin, with {name}: {fit.gradients / (time.process_time() - began) / 1e6:.1f} million steps a second"
        )


def ours(text: str, density: str, dimension: int, seed: int) -> float:
    names: dict = {}
    exec(text, names)
    began = time.process_time()
    fit = posterity.sample(names[density], np.zeros(dimension), seed=seed)
    return fit.figures.ess_bulk.min() / (time.process_time() - began)


def emcees(python: str, text: str, density: str, dimension: int, seed: int) -> float:
    script = EMCEE.replace("DIMENSION", str(dimension)).replace("DENSITY", density).replace("SEED", str(seed))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "draws.npy"
        seconds = float(subprocess.run([python, "-c", text + script, path], capture_output=True, check=True).stdout)
        return summarise(Draws.from_arrays({"x": np.load(path)})).ess_bulk.min() / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", help="a Python that has emcee")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    coin_steps()
    if not options.peers:
        return
    print("\n| Density | Dimension | posterity ESS/s | emcee ESS/s | Ratio |\n|---|---|---|---|---|")
    for density in ("correlated", "logistic", "heavy_tailed", "curved"):
        for dimension in (2, 10):
            case, seeds = (DENSITIES.replace("DIMENSION", str(dimension)), density, dimension), range(options.seeds)
            mine = statistics.median(ours(*case, seed) for seed in seeds)
            theirs = statistics.median(emcees(options.peers, *case, seed) for seed in seeds)
            print(f"| {density} | {dimension} | {mine:,.0f} | {theirs:,.0f} | {mine / theirs:.1f} |", flush=True)


if __name__ == "__main__":
    main()
