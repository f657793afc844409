"""Runs dynesty, UltraNest or nautilus on one evidence problem, and prints a line of JSON.

    python benchmarks/evidence_peers.py PEER CASE_FOLDER CPU_SECONDS

It needs only NumPy, SciPy and that peer. The problems are written as their users write them: a transform from the unit
cube, and a likelihood in NumPy that takes one point or a batch.
"""

import json
import logging
import signal
import sys
import time
from pathlib import Path

import numpy as np
from scipy.special import comb, expit, gammaincinv, ndtri

LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)


def normal(y, mean, sd):
    return -0.5 * ((y - mean) / sd) ** 2 - np.log(sd) - LOG_ROOT_2PI


def cauchy(u):
    return np.tan(np.pi * (u - 0.5))


def half(u):
    return 0.5 + 0.5 * u


def columns(*values):
    return np.array(values).T


def line(x, y):
    def log_likelihood(p):
        intercept, slope, sd = p[..., 0:1], p[..., 1:2], p[..., 2:3]
        return np.where(sd[..., 0] > 0, normal(y, intercept + slope * x, np.abs(sd)).sum(-1), -1e100 * (1 - sd[..., 0]))

    return log_likelihood


def problem(name, data):
    """The dimension, the prior transform and the log likelihood."""
    if name.startswith("coin"):
        heads, tosses = data["heads"], data["tosses"]
        constant = np.log(comb(tosses, heads))
        chance = (lambda u: 1.0 * u) if name == "coin" else lambda u: expit(data["prior_sd"] * ndtri(u))
        return 1, chance, lambda p: constant + heads * np.log(p[..., 0]) + (tosses - heads) * np.log1p(-p[..., 0])
    if name == "eggbox":
        return 2, lambda u: 10 * np.pi * u, lambda x: (2 + np.cos(x[..., 0] / 2) * np.cos(x[..., 1] / 2)) ** 5
    if name == "eight-schools":

        def schools(u):
            x = ndtri(u)
            x[..., 0], x[..., 1] = 5 * x[..., 0], 5 * cauchy(half(u[..., 1]))
            return x

        effect, sd = data["effect"], data["std_error"]
        return 10, schools, lambda p: normal(effect, p[..., 0:1] + p[..., 1:2] * p[..., 2:], sd).sum(-1)
    if name.startswith("ethanol"):
        transforms = {
            "ethanol-bugs": lambda a, b, c: columns(100 * ndtri(a), 100 * ndtri(half(b)), ndtri(half(c))),
            "ethanol-stan": lambda a, b, c: columns(cauchy(a), 5 * cauchy(half(b)), ndtri(half(c))),
            "ethanol-dnest4": lambda a, b, c: columns(cauchy(a), 5 * cauchy(half(b)), ndtri(c)),
        }
        x, y = (data["x"], data["y"]) if "x" in data else (data["area_ratio"], data["concentration"])
        return 3, lambda u: transforms[name](*u.T), line(x, y)
    if name.startswith("radiata"):

        def pines(u):
            sd = (gammaincinv(3, u[..., 2]) / 180000) ** -0.5
            return columns(3000 + sd / 0.06**0.5 * ndtri(u[..., 0]), 185 + sd / 6**0.5 * ndtri(u[..., 1]), sd)

        density = data.get("density", data.get("adjusted_density"))
        return 3, pines, line(density - density.mean(), data["strength"])
    if name.startswith("shells"):
        centre = np.eye(data["D"])[0] * data["shift"]

        def shells(x):
            left, right = (np.sqrt(((x - at) ** 2).sum(-1)) for at in (-centre, centre))
            return np.logaddexp(
                normal(left, data["radius"], data["width"]), normal(right, data["radius"], data["width"])
            )

        return data["D"], lambda u: 12 * u - 6, shells

    def spike_and_slab(x):
        slab, spike = (normal(x, 0, data[sd]).sum(-1) for sd in ("slab_sd", "spike_sd"))
        return np.logaddexp(slab, np.log(data["spike_weight"]) + spike)

    return data["D"], lambda u: u - 0.5, spike_and_slab


def dynesty(size, transform, log_likelihood):
    from dynesty import NestedSampler

    yield
    sampler = NestedSampler(lambda x: float(log_likelihood(x)), transform, size, rstate=np.random.default_rng(1))
    sampler.run_nested(print_progress=False)
    yield sampler.results.logz[-1], sampler.results.logzerr[-1]


def ultranest(size, transform, log_likelihood):
    from ultranest import ReactiveNestedSampler

    logging.disable(logging.CRITICAL)
    np.random.seed(1)
    yield
    sampler = ReactiveNestedSampler([f"x{k}" for k in range(size)], log_likelihood, transform, vectorized=True)
    result = sampler.run(viz_callback=None, show_status=False)
    yield result["logz"], result["logzerr_bs"]


def nautilus(size, transform, log_likelihood):
    """With a quarter of its default live points, and no more draws than an error of 0.1 needs."""
    from nautilus import Sampler

    yield
    # It takes no problem of one dimension.
    padded = (lambda u: transform(u[..., :1])) if size == 1 else transform
    sampler = Sampler(padded, log_likelihood, n_dim=max(size, 2), n_live=500, vectorized=True, seed=1)
    sampler.run(n_eff=100)
    yield sampler.log_z, 0.1


def read_data(folder):
    if (folder / "data.json").exists():
        return json.loads((folder / "data.json").read_text())
    table = np.genfromtxt(folder / "data.csv", delimiter=",", names=True)
    return {name: table[name] for name in table.dtype.names}


def main(peer, folder, seconds):
    folder = Path(folder)
    steps = {"dynesty": dynesty, "ultranest": ultranest, "nautilus": nautilus}[peer](
        *problem(folder.name.removeprefix("evidence-bench-"), read_data(folder))
    )
    next(steps)  # Imports are not timed.
    signal.setitimer(signal.ITIMER_PROF, float(seconds))  # Which ends the process.
    started = time.process_time()
    value, error = next(steps)
    print(json.dumps({"log_evidence": float(value), "error": float(error), "seconds": time.process_time() - started}))


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
