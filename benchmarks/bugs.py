"""The classic BUGS examples: agreement with long JAGS runs, and effective draws per CPU-second beside JAGS.

python benchmarks/bugs.py CLASSIC_BUGS_FOLDER REFERENCE.json [NAME ...] [--jags] [--sweeps]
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
from pathlib import Path

import numpy as np

import posterity
from posterity.inference.draws import Draws
from posterity.inference.summary import summarise

CHAINS = 4
STANDARD_ERRORS, SD_BOUND, GLM_ALLOWANCE = 5, 0.15, 0.1
# The reference file names these as having tails too heavy for an sd to settle.
HEAVY_TAILED = {"line": "alpha|beta", "jaw-constant": "Sigma2", "beetles-cloglog": r"r\.hat\[8", "eyes2": ""}
JAGS_SECONDS, JAGS_MOST_ITERATIONS = 2.0, 20_000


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
        self.opening = [module, f'model in "{folder / entry["model"]}"', f'data in "{folder / entry["data"]}"']
        self.opening += [f"compile, nchains({CHAINS})", *inits, "initialize"]
        self.start_seconds = self.run([])[0]

    def run(self, commands):
        """The CPU time, and the chains of any CODA output."""
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "run.cmd").write_text("\n".join([*self.opening, *commands, "exit\n"]))
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            subprocess.run(["jags", "run.cmd"], cwd=folder, capture_output=True, check=False)
            seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            return seconds, [np.loadtxt(file, usecols=1) for file in Path(folder).glob("CODAchain*")]

    def iterations(self, seconds):
        """About as many as take this long."""
        each = max(self.run(["update 100"])[0] - self.start_seconds, 1e-3) / 100
        return min(max(int(seconds / each), 600), JAGS_MOST_ITERATIONS)

    def sweep_seconds(self):
        count = self.iterations(JAGS_SECONDS / 4)
        return (self.run([f"update {count}"])[0] - self.start_seconds) / (count * CHAINS)

    def speed(self, scalars):
        """Warm-up is a sixth of the run. The time comes from a twin run that writes no files."""
        draws = self.iterations(JAGS_SECONDS) * 5 // 6
        commands = [f"update {draws // 5}", *(f"monitor {name}" for name in scalars), f"update {draws}"]
        _, chains = self.run([*commands, "coda *"])
        if not chains:
            return 0.0
        values = np.stack([chain.reshape(-1, draws).T for chain in chains])
        least = np.nanmin(summarise(Draws.from_arrays({"x": values})).ess_bulk)
        return least / (self.run(commands)[0] - self.start_seconds)


def compare_sweeps(folder, entry):
    """Our time for one Gibbs sweep over JAGS's. The difference of two runs leaves out all but the sweeps."""
    model, data, thin = posterity.load(folder / entry["model"]), folder / entry["data"], 20
    options = {"sampler": "gibbs", "seed": 1, "draws": 100, "warmup": 100, "monitor": list(entry["posterior"])}
    timed_fit(model, data, **options)
    short, long = (timed_fit(model, data, thin=each, **options)[1] for each in (1, 1 + thin))
    ours, theirs = (long - short) / (100 * thin * CHAINS), Jags(folder, entry).sweep_seconds()
    return ours / theirs, f"{ours * 1e6:8.2f} us a sweep, JAGS {theirs * 1e6:8.2f}", []


def compare_fits(folder, name, entry, used_glm, options):
    """Our least ESS per CPU-second over JAGS's."""
    model, data, scalars = posterity.load(folder / entry["model"]), folder / entry["data"], list(entry["posterior"])
    settings = {"seed": options.seed, "monitor": scalars, "no_pass": options.no_pass}
    fit, seconds = timed_fit(model, data, **settings)
    if seconds < 1:  # The same run again, now that it has nothing to compile or import.
        fit, seconds = timed_fit(model, data, **settings)
    found = fit.to_json()["variables"]
    # An exact solution has no ESS, but its draws are independent.
    independent = fit.draws.chains * fit.draws.length if fit.sampler == "exact" else 1
    least = min(found[scalar]["ess_bulk"] or independent for scalar in scalars if entry["posterior"][scalar]["sd"])
    theirs = entry["jags_min_ess_per_cpu_s"]
    if options.jags:
        theirs = max(Jags(folder, entry, module).speed(scalars) for module in ("", "load glm"))
    faults = list(disagreements(name, found, entry["posterior"], used_glm)) if entry["reliable"] else []
    faults += [f"warns: {warning.kind}" for warning in fit.warnings if warning.kind != "data"]
    line = f"{fit.sampler:6} ESS {least:6.0f} in {seconds:6.3f} s, {least / seconds:8.0f} a second, JAGS {theirs:8.0f}"
    return least / seconds / theirs, line, faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("reference", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--jags", action="store_true", help="time JAGS now, rather than take the reference's figure")
    parser.add_argument("--sweeps", action="store_true", help="time a sweep of --sampler gibbs beside JAGS's")
    parser.add_argument("--reliable", action="store_true", help="only the models whose reference is reliable")
    parser.add_argument("--no-pass", action="append", default=[])
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    folder, reference = options.folder.resolve(), json.loads(options.reference.read_text())
    with_glm = re.search(r"The posterior used glm for: ([^.]*)", reference["method"]).group(1).split(", ")
    ratios, clean = [], 0
    for name in options.names or reference["models"]:
        entry = reference["models"][name]
        if options.reliable and not entry["reliable"]:
            continue
        try:
            if options.sweeps:
                ratio, line, faults = compare_sweeps(folder, entry)
            else:
                ratio, line, faults = compare_fits(folder, name, entry, name in with_glm, options)
        except posterity.Error as error:
            print(f"{name:17} failed: {error.message}", flush=True)
            continue
        print(f"{name + '*' * (not entry['reliable']):17}{line} {ratio:7.2f}x  {'; '.join(faults)}", flush=True)
        if entry["reliable"]:
            ratios.append(ratio)
            clean += not faults
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"{clean} of {len(ratios)} reliable models without a fault; geometric mean {mean:.2f}x")


if __name__ == "__main__":
    main()
