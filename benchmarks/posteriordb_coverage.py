"""Checks every Stan posterior in posteriordb: compiling, 100 NUTS draws, the gradient, and the reference draws.

    python benchmarks/posteriordb_coverage.py POSTERIORDB_FOLDER [PATTERN ...] [--out TABLE.md]

Needs `pip install stanli`. Each posterior has a process and one core of its own. Faults make the status 1.
"""

import argparse
import ctypes
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from fnmatch import fnmatch
from pathlib import Path
from statistics import geometric_mean, median
from subprocess import PIPE

import numpy as np
from posteriordb import (
    GRADIENT_TOLERANCE,
    ONE_THREAD,
    OUR_ESS,
    OUR_RHAT,
    STANDARD_ERRORS,
    distance,
    figure,
    heavy_tailed,
    unzipped,
)
from stan_peers import moments

import posterity
from posterity.compiler.density import OPTIONAL_STEPS
from posterity.compiler.model import compile_model
from posterity.compiler.passes import PASS_NAMES
from posterity.errors import Error
from posterity.runtime.kernel_cache import cache_folder
from posterity.runtime.workspace import ENTRY

POINTS = 3
DRAWS = 100
SHORT_RUN_SECONDS = 3  # The trees of the short run are cut so that it cannot take much longer.
ODE_TOLERANCE = 1e-3  # The loosest that a model of the corpus asks of its solver.
PASSES = (*PASS_NAMES, *OPTIONAL_STEPS)


def their_order(ours, theirs):
    """Where stanli keeps each of our coordinates, found by sending distinct values through the declared scale."""
    point = np.random.default_rng(0).permutation(np.linspace(-0.1, 0.1, ours.dimension + 1)[1:])
    row, values = ours.write(point[None], np.random.default_rng(0))[0], {}
    for output in ours.outputs:
        value, row = np.split(row, [math.prod(output.shape)])
        if output.unknown:
            values[output.name] = value.reshape(output.shape).tolist()
    image = np.array(theirs.unconstrain(values))
    order = np.argsort(image)[np.argsort(np.argsort(point))]
    assert np.allclose(image[order], point, atol=1e-6), "the two programs have other coordinates"
    return order


def nanoseconds(function, *arguments):
    """The best of five timings. Both programs are called through ctypes, which adds some 200 ns to each."""
    repeats, timings = 1, []
    while len(timings) < 5:
        start = time.thread_time()
        for _ in range(repeats):
            function(*arguments)
        if (seconds := time.thread_time() - start) < 2e-3:
            repeats *= 4
        else:
            timings.append(1e9 * seconds / repeats)
    return min(timings)


def relative(gradient, right):
    return float(np.linalg.norm(gradient - right) / np.linalg.norm(right))


def differenced(theirs, point, step=1e-4):
    """The gradient of stanli's density by a five-point formula, to settle a disagreement."""
    weights = {-2: 1, -1: -8, 1: 8, 2: -1}
    return np.array(
        [
            sum(weight * theirs.log_prob_grad(point + k * step * unit)[0] for k, weight in weights.items()) / 12 / step
            for unit in np.eye(len(point))
        ]
    )


def points(ours, fit):
    """Random points and then, for a model that has no density at those, the short run's draws."""
    generator = np.random.default_rng(1)
    for attempt in range(20 * POINTS):
        yield generator.uniform(-1, 1, ours.dimension) / (1 + attempt // 10)
    for draw in range(DRAWS):
        yield ours.unconstrain({name: fit[name][0, draw] for name in fit.parameters}, np.zeros(ours.dimension))


def against_stanli(ours, fit, model_file, data):
    import stanli

    theirs = stanli.Model(model_file, data)
    order, found = their_order(ours, theirs), []
    for point in points(ours, fit):
        their_point = np.empty(ours.dimension)
        their_point[order] = point
        try:
            log_density, right = theirs.log_prob_grad(their_point)
        except RuntimeError:
            continue
        if np.isfinite(log_density + right.sum()):
            gradient = np.nan_to_num(ours.log_density_gradient(point)[1])  # A point that only we reject is a fault.
            found.append((relative(gradient, right[order]), point, their_point, gradient, right))
        if len(found) == POINTS:
            break
    error, point, their_point, gradient, right = max(found, key=lambda each: each[0])
    result = {"gradient_error": error}
    if error > GRADIENT_TOLERANCE and ours.dimension < 1000:
        differences = differenced(theirs, their_point)
        result["from_differences"] = relative(gradient, differences[order]), relative(right, differences)
    entry, value = ours.gradient_entry(), np.zeros(1)
    pointers = (array.ctypes.data for array in (point, gradient, value))
    result["ns"] = nanoseconds(ENTRY(entry.address), entry.workspace.address, *pointers)
    pointers = (array.ctypes.data_as(ctypes.POINTER(ctypes.c_double)) for array in (their_point, value, right))
    result["their_ns"] = nanoseconds(stanli._lib.stanli_grad, theirs._m, *pointers)
    return result


def against_reference(model, data, reference_file, switched_off):
    """The worst of one fit for each set of passes that are switched off."""
    chains = json.loads(unzipped(reference_file))
    right = moments(np.array([list(chain.values()) for chain in chains]).transpose(0, 2, 1), chains[0])
    gaps, unconverged = [], []
    for off in switched_off:
        fit, without = (
            model.fit(data, seed=1, cores=1, sampler="nuts", no_pass=off),
            f" without {', '.join(off)}" * bool(off),
        )
        gap, worst = distance(moments(np.stack([fit[label] for label in right], axis=2), right), right)
        gaps.append((gap, worst + without))
        figures = [fit.summary()[label] for label in right if right[label][2] > 0]
        if not all(each["rhat"] < OUR_RHAT and each["ess_bulk"] > OUR_ESS for each in figures):
            unconverged.append(without)
    return {"distance": max(gaps)[0], "worst": max(gaps)[1], "unconverged": unconverged, "heavy": heavy_tailed(right)}


def files_of(database, name):
    posterior = json.loads((database / f"posteriors/{name}.json").read_text())
    return (
        database / f"models/stan/{posterior['model_name']}.stan",
        database / f"data/data/{posterior['data_name']}.json.zip",
        database / f"reference_posteriors/draws/draws/{posterior['reference_posterior_name']}.json.zip",
    )


def stages(database, name, passes):
    """What is known after each stage, so that a process which is ended still tells how far it got."""
    model_file, data_file, reference_file = files_of(database, name)
    data = json.loads(unzipped(data_file))
    start = time.process_time()
    model = posterity.load(model_file)
    translation = model.prepare(data)[0].translation  # Before passes change the coordinates.
    ours = compile_model(translation.program, translation.data)
    ours.gradient_entry()
    yield {"compile": time.process_time() - start, "ode": "ode_" in model_file.read_text()}
    depth = int(np.clip(math.log2(1e9 * SHORT_RUN_SECONDS / (2 * DRAWS * (ours.gradient_cost + 1))), 3, 10))
    fit = model.fit(data, seed=1, cores=1, sampler="nuts", chains=1, warmup=DRAWS, draws=DRAWS, max_depth=depth)
    yield {"draws": min(np.isfinite(fit[each]).reshape(DRAWS, -1).all(axis=1).sum().item() for each in fit.parameters)}
    if reference_file.exists():
        switched_off = [(), *((each,) for each in PASSES), PASSES] if passes else [()]
        yield against_reference(model, data, reference_file, switched_off)
    yield against_stanli(ours, fit, model_file, data)


def measured(options, name, environment):
    command = [sys.executable, __file__, options.folder, "--one", name, *["--passes"] * options.passes]
    with subprocess.Popen(command, stdout=PIPE, stderr=PIPE, text=True, env=environment) as process:
        try:
            out, err = process.communicate(timeout=options.cap)
        except subprocess.TimeoutExpired:
            process.kill()
            out, err = process.communicate()
    row = {"name": name}
    for line in out.splitlines():
        row |= json.loads(line) if line.startswith('{"') else {}
    if process.returncode:
        row["failure"] = " ".join(err.strip().splitlines()[-1:]) or "out of time, or crashed"
    print(table_line(row), row.get("failure", ""), file=sys.stderr, flush=True)
    return row


def table_line(row):
    cells = [
        row["name"],
        f"{row['compile']:.2f}" if "compile" in row else "–",
        str(row.get("draws", "–")),
        f"{row['gradient_error']:.0e}" if "gradient_error" in row else "–",
        *(figure(row.get(key)) for key in ("ns", "their_ns", "distance")),
    ]
    return f"| {' | '.join(cells)} |"


def stanli_is_wrong(row):
    ours, theirs = row.get("from_differences", (1, 0))
    return ours < theirs / 100


def faults(row):
    if "failure" in row:
        yield row["failure"]
    if row.get("draws", DRAWS) < DRAWS:
        yield f"only {row['draws']} draws are finite"
    tolerance = ODE_TOLERANCE if row.get("ode") else GRADIENT_TOLERANCE
    if not row.get("gradient_error", 0) < tolerance and not stanli_is_wrong(row):
        yield f"the gradient differs from stanli's by {row['gradient_error']:.0e}"
    if row.get("ns", 0) > row.get("their_ns", 0):
        yield f"the gradient takes {row['ns'] / row['their_ns']:.2f} times as long as stanli's"
    for without in row.get("unconverged", ()):
        yield f"the chains did not converge{without}"
    if row.get("distance", 0) > STANDARD_ERRORS:
        yield f"the {row['worst']} is {row['distance']:.1f} standard errors from the reference"


def report(rows, absent):
    lines = ["| Posterior | Compile, s | Draws | Gradient | Our ns | stanli's | Error |", "|---|" + "--:|" * 6]
    lines += [*map(table_line, rows), ""]
    lines.append(f"- {sum(row.get('draws') == DRAWS for row in rows)} of {len(rows)} took {DRAWS} NUTS draws.")
    if absent:
        lines.append(f"- This copy lacks the data of {', '.join(absent)}.")
    if seconds := [row["compile"] for row in rows if "compile" in row]:
        lines.append(f"- From source to a native gradient: median {median(seconds):.2f} s, most {max(seconds):.2f} s.")
    if ratios := [row["their_ns"] / row["ns"] for row in rows if "ns" in row]:
        spread = f"geometric mean {geometric_mean(ratios):.1f}, least {min(ratios):.1f}"
        lines.append(f"- Speed of a gradient over stanli's default mode: {spread} ({len(ratios)} posteriors).")
    if distances := [row["distance"] for row in rows if "distance" in row]:
        lines.append(f"- Largest error: {max(distances):.1f} ({len(distances)} posteriors with reference draws).")
    for row in rows:
        if row.get("heavy"):
            lines.append(f"- {row['name']}: too heavy-tailed to compare the sd of {', '.join(row['heavy'])}.")
        if "from_differences" in row:
            gaps = "ours is {:.0e} from finite differences of stanli's density, and stanli's own is {:.0e}"
            lines.append(f"- {row['name']}: {gaps.format(*row['from_differences'])}.")
    legend = (
        "Gradient is the relative distance from stanli's at random points. Error is the largest gap of a mean or an "
        "sd from the reference draws after a run with default settings, in combined standard errors."
    )
    return "\n".join([*lines, "", legend, ""])


def run_one(options, database):
    warnings.simplefilter("ignore")
    # What any first model pays, in imports and in setting up LLVM, is not this model's compile time.
    posterity.stan("parameters { real x; } model { x ~ normal(0, 1); }").prepare()[0].compile().gradient_entry()
    try:
        for stage in stages(database, options.one, options.passes):
            print(json.dumps(stage), flush=True)
    except Error as error:
        sys.exit(" ".join(str(error).split()))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("patterns", nargs="*", default=["*"], help="parts of names, or globs")
    parser.add_argument("--cap", type=int, default=120, help="seconds for each posterior")
    parser.add_argument("--passes", action="store_true", help="also meet the references with each pass off, and all")
    parser.add_argument("--out", type=Path, help="write the table here as well")
    parser.add_argument("--one", help=argparse.SUPPRESS)
    options = parser.parse_args()
    database = options.folder / "posterior_database"
    if options.one:
        return run_one(options, database)
    names = sorted(path.stem for path in (database / "posteriors").glob("*.json"))
    names = [name for name in names if any(fnmatch(name, f"*{pattern}*") for pattern in options.patterns)]
    names = [name for name in names if files_of(database, name)[0].exists()]
    absent = [name for name in names if not files_of(database, name)[1].exists()]
    with tempfile.TemporaryDirectory() as folder:
        # The samplers stay compiled, and no model is.
        if cache_folder().exists():
            shutil.copytree(cache_folder(), Path(folder, "posterity/kernels"), ignore=shutil.ignore_patterns("models"))
        environment = os.environ | ONE_THREAD | {"XDG_CACHE_HOME": folder}
        rows = [measured(options, name, environment) for name in names if name not in absent]
    print(text := report(rows, absent))
    if options.out:
        options.out.write_text(text)
    return sys.exit("\n".join(f"{row['name']}: {fault}" for row in rows for fault in faults(row)) or 0)


if __name__ == "__main__":
    main()
