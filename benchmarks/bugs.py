"""The classic BUGS examples: agreement with long JAGS runs, and effective draws per CPU-second beside JAGS.

python benchmarks/bugs.py CLASSIC_BUGS_FOLDER REFERENCE.json [NAME ...] [--seeds 1 2 3] [--jags] [--sweeps]

Speeds are medians over the seeds, and a fit with a fault scores 0. A * marks a model whose reference is not reliable.
"""

import argparse
import json
import math
import re
import resource
import statistics
import subprocess
import tempfile
import time
import warnings
from functools import cached_property, partial
from pathlib import Path

import numpy as np

import posterity
from posterity.inference.draws import Draws
from posterity.inference.summary import summarise

CHAINS = 4
REFERENCE_SPEED = "jags_min_ess_per_cpu_s"
STANDARD_ERRORS, SD_BOUND, GLM_ALLOWANCE = 5, 0.15, 0.1
# The reference file names these as having tails too heavy for an sd to settle.
HEAVY_TAILED = {"line": "alpha|beta", "jaw-constant": "Sigma2", "beetles-cloglog": r"r\.hat\[8", "eyes2": ""}
JAGS_SECONDS, JAGS_FEWEST_ITERATIONS, JAGS_MOST_ITERATIONS = 0.6, 600, 20_000


def timed_fit(model, data, **options):
    """A fit, and the CPU time of its warm-up and sampling."""
    wall, cpu = time.perf_counter(), time.process_time()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fit = model.fit(data, cores=1, chains=CHAINS, **options)
    return fit, (time.process_time() - cpu) * fit.timing["sampling"] / (time.perf_counter() - wall)


def disagreements(name, found, reference, used_glm):
    for scalar, right in reference.items():
        ours = found[scalar]
        allowed = (
            STANDARD_ERRORS * math.hypot(ours["mcse_mean"], right["mcse"]) + GLM_ALLOWANCE * right["sd"] * used_glm
        )
        if abs(ours["mean"] - right["mean"]) > allowed:
            yield f"mean of {scalar} {ours['mean']:.4g} against {right['mean']:.4g}"
        heavy = name in HEAVY_TAILED and re.match(HEAVY_TAILED[name], scalar)
        if not heavy and abs(ours["sd"] - right["sd"]) > SD_BOUND * right["sd"]:
            yield f"sd of {scalar} {ours['sd']:.4g} against {right['sd']:.4g}"


class Jags:
    def __init__(self, folder, entry, module=""):
        inits = [f'parameters in "{folder / entry["inits"]}"'] if entry["inits"] else []
        seeds = [f'parameters in "seed{chain}.R", chain({chain})' for chain in range(1, CHAINS + 1)]
        self.opening = [module, f'model in "{folder / entry["model"]}"', f'data in "{folder / entry["data"]}"']
        self.opening += [f"compile, nchains({CHAINS})", *inits, *seeds, "initialize"]
        self.start_seconds, (samplers,) = self.run(['samplers to "out.txt"'], "out.txt", Path.read_text)
        self.uses_glm = "glm::" in samplers

    def run(self, commands, pattern="none", read=None, seed=0):
        """The CPU time, and what is read from each file that it wrote."""
        with tempfile.TemporaryDirectory() as folder:
            for chain in range(1, CHAINS + 1):
                text = f'".RNG.name" <- "base::Mersenne-Twister"\n".RNG.seed" <- {CHAINS * seed + chain}\n'
                Path(folder, f"seed{chain}.R").write_text(text)
            Path(folder, "run.cmd").write_text("\n".join([*self.opening, *commands, "exit\n"]))
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            subprocess.run(["jags", "run.cmd"], cwd=folder, capture_output=True, check=True)
            seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            return seconds, [read(file) for file in Path(folder).glob(pattern)]

    def seconds(self, commands):
        return max(self.run(commands)[0] - self.start_seconds, 1e-3)

    @cached_property
    def iterations(self):
        count = int(100 * JAGS_SECONDS / self.seconds(["update 100"]))
        return min(max(count, JAGS_FEWEST_ITERATIONS), JAGS_MOST_ITERATIONS)

    def sweep_seconds(self):
        return self.seconds([f"update {self.iterations}"]) / (self.iterations * CHAINS)

    def speed(self, scalars, seeds):
        """Warm-up is a sixth of the run. The time comes from a twin run that writes no files."""
        draws = self.iterations * 5 // 6
        commands = [f"update {draws // 5}", *(f"monitor {name}" for name in scalars), f"update {draws}"]

        def least_ess(seed):
            _, chains = self.run([*commands, "coda *"], "CODAchain*", partial(np.loadtxt, usecols=1), seed)
            values = np.stack([chain.reshape(-1, draws).T for chain in chains])
            return np.nanmin(summarise(Draws.from_arrays({"x": values})).ess_bulk)

        return statistics.median(map(least_ess, seeds)) / self.seconds(commands)


def jags_speed(plain, folder, entry, seeds):
    """The better of its glm module on and off."""
    with_glm = Jags(folder, entry, "load glm")
    return max(each.speed(entry["posterior"], seeds) for each in [plain, with_glm][: 1 + with_glm.uses_glm])


def sweep_seconds(model, data, scalars):
    """The difference of two runs leaves out all but the sweeps."""
    options = {"sampler": "gibbs", "seed": 1, "draws": 100, "warmup": 100, "monitor": scalars}
    timed_fit(model, data, **options)
    for thin in (20, 200, 2000):
        short, long = (timed_fit(model, data, thin=each, **options)[1] for each in (1, 1 + thin))
        if long - short > 0.02:
            break
    return (long - short) / (100 * thin * CHAINS)


def judged_fit(model, data, name, entry, used_glm, **options):
    """The sampler, its least ESS per CPU-second, and its faults."""
    scalars = entry["posterior"]
    fit, seconds = timed_fit(model, data, monitor=list(scalars), **options)
    found = fit.to_json()["variables"]
    # An exact solution has no ESS, but its draws are independent.
    independent = fit.draws.chains * fit.draws.length if fit.sampler == "exact" else 1
    least = min(found[scalar]["ess_bulk"] or independent for scalar in scalars if scalars[scalar]["sd"])
    faults = list(disagreements(name, found, scalars, used_glm)) if entry["reliable"] else []
    faults += [f"warns: {warning.kind}" for warning in fit.warnings if warning.kind != "data"]
    return fit.sampler, least / seconds, faults


def compare(folder, name, entry, used_glm, options):
    """Prints a row. Gives the ratios of speeds and of sweeps' times, and the seeds with a fault."""
    model, data, reliable = posterity.load(folder / entry["model"]), folder / entry["data"], entry["reliable"]
    judged = partial(judged_fit, model, data, name, entry, used_glm, no_pass=options.no_pass)
    if reliable:  # So that the timed runs have nothing to compile or import.
        judged(seed=options.seeds[0])
    fits = {seed: judged(seed=seed) for seed in options.seeds}
    ours = statistics.median(0 if faults and reliable else speed for _, speed, faults in fits.values())
    jags = Jags(folder, entry) if reliable and (options.jags or options.sweeps) else None
    theirs = jags_speed(jags, folder, entry, options.seeds) if jags and options.jags else entry[REFERENCE_SPEED]
    sweep = None
    if jags and options.sweeps:
        sweep = sweep_seconds(model, data, list(entry["posterior"])) / jags.sweep_seconds()
    cells = [
        name + "*" * (not reliable),
        ", ".join(sorted({sampler for sampler, _, _ in fits.values()})),
        f"{ours:,.0f}",
        *([f"{theirs:,.0f}", f"{ours / theirs:,.1f}"] if reliable else ["", ""]),
        f"{sweep:.2f}" if sweep else "",
        "; ".join(f"seed {seed} {fault}" for seed, (_, _, faults) in fits.items() for fault in faults),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return ours / theirs, sweep, [seed for seed, (_, _, faults) in fits.items() if faults]


def conclude(models, results, options):
    reliable = {name: result for name, result in results.items() if models[name]["reliable"]}
    print()
    for seed in options.seeds:
        clean = {name for name, (_, _, faulty) in results.items() if seed not in faulty}
        print(
            f"Seed {seed}: {len(clean & reliable.keys())} of {len(reliable)} reliable models converge and agree;"
            f" {len(clean - reliable.keys())} of {len(results) - len(reliable)} others give no warning."
        )
    if reliable:
        ratios = {name: ratio for name, (ratio, _, _) in reliable.items()}
        worst, source = min(ratios, key=ratios.get), "in this run" if options.jags else "in the reference file"
        mean = statistics.geometric_mean(ratios.values()) if ratios[worst] else 0
        print(f"Speed over JAGS's {source}: geometric mean {mean:.1f}, least {ratios[worst]:.2f} ({worst}).")
    if sweeps := [sweep for _, sweep, _ in reliable.values() if sweep]:
        print(f"Time of a Gibbs sweep over JAGS's: geometric mean {statistics.geometric_mean(sweeps):.2f}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("reference", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--jags", action="store_true", help="time JAGS now, rather than take the reference's figure")
    parser.add_argument("--sweeps", action="store_true", help="also time a sweep of --sampler gibbs beside JAGS's")
    parser.add_argument("--reliable", action="store_true", help="only the models whose reference is reliable")
    parser.add_argument("--no-pass", action="append", default=[])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    options = parser.parse_args()
    folder, reference = options.folder.resolve(), json.loads(options.reference.read_text())
    with_glm = re.search(r"The posterior used glm for: ([^.]*)", reference["method"]).group(1).split(", ")
    models, results = reference["models"], {}
    print("| Model | Sampler | ESS per CPU-second | JAGS | Ratio | Sweep's time over JAGS's | Faults |")
    print("|---|---|--:|--:|--:|--:|---|")
    for name in options.names or models:
        if models[name]["reliable"] or not options.reliable:
            try:
                results[name] = compare(folder, name, models[name], name in with_glm, options)
            except posterity.Error as error:
                print(f"| {name} | | | | | | failed: {error.message} |", flush=True)
                results[name] = (0, None, options.seeds)
    conclude(models, results, options)


if __name__ == "__main__":
    main()
