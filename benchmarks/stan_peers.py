"""Runs one sampler on one Stan model, on one core of a process of its own.

The peers need `pip install stanli nutpie bridgestan 'arviz<1'`, and nutpie needs a C compiler. Each sampler has its
default warm-up and four chains. The time and the gradients cover warm-up and sampling, and leave out compiling.
"""

import ctypes
import json
import multiprocessing
import os
import re
import subprocess
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np

from posterity.inference.convergence import effective_size
from posterity.inference.doubts import unknown_columns
from posterity.inference.draws import Draws
from posterity.inference.summary import summarise

GRADIENT_POINTS = 5
# Gradients are compared with these tightened, since two solvers agree only as far as they are asked to.
ODE_TOLERANCES = re.compile(r"(integrate_ode_\w+\s*\([^;]*?)(,\s*[\d.e-]+){3}\)")

# stanli's BridgeStan interface cannot ask for fast_math. This library replaces that interface's gradient
# with the fast model's, and leaves every other symbol to stanli, which it links to.
SHIM = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <math.h>
#include <stdbool.h>
void *fast_model;
int stanli_grad(void *, const double *, double *, double *);
int bs_log_density_gradient(void *m, bool propto, bool jacobian, const double *q, double *lp, double *g, char **e) {
    static __thread bool thread_ready;  /* stanli sets up a thread's autodiff stack in its own entry point */
    if (!thread_ready) {
        thread_ready = true;
        __typeof__(&bs_log_density_gradient) own = dlsym(RTLD_NEXT, "bs_log_density_gradient");
        own(m, propto, jacobian, q, lp, g, 0);
    }
    if (stanli_grad(fast_model, q, lp, g)) *lp = -INFINITY;
    return 0;
}
"""


def run_posterity(model_file, data, seed):
    import posterity
    from posterity.inference.run import sample
    from posterity.inference.settings import Settings

    target = posterity.load(model_file).prepare(data)[0].compile(seed)
    sample(target, Settings(seed=seed + 1, cores=1, warmup=50, draws=10))  # Compiles what warm-up may call for.
    result = sample(target, Settings(seed=seed, cores=1))
    columns = unknown_columns(result.draws)
    labels = [result.draws.labels[column] for column in columns]
    return result.cpu_seconds, result.gradients, result.draws.values[:, :, columns], labels


def run_stanli(model_file, data, seed, fast_math=True, metric="diag_e", **options):
    import stanli

    model = stanli.Model(model_file, data, fast_math=fast_math)
    sample = partial(model.sample, seed=seed, parallel_chains=1, refresh=0, metric=metric, **options)
    start = time.process_time()
    fit = sample()
    seconds = time.process_time() - start
    steps = fit.sampler_stats[:, :, 4].sum()
    steps += sample(save_warmup=True, samples=1).sampler_stats[:, :-1, 4].sum()  # Apart, since saving costs time.
    return seconds, steps, fit.draws()[:, :, : len(model.constrained_names)], model.constrained_names


def run_nutpie(model_file, data, seed, low_rank=False):
    import nutpie
    import stanli
    from nutpie.compile_stan import CompiledStanModel

    fast, runtime = stanli.Model(model_file, data, fast_math=True), stanli._runtime_lib_path()
    with tempfile.TemporaryDirectory() as folder:
        shim = Path(folder, "shim.so")
        link = [runtime, f"-Wl,-rpath,{runtime.parent}"]
        subprocess.run(
            ["cc", "-O2", "-shared", "-fPIC", "-o", shim, "-xc", "-", "-xnone", *link], input=SHIM.encode(), check=True
        )
        ctypes.c_void_p.in_dll(ctypes.CDLL(str(shim)), "fast_model").value = fast._m
        library = nutpie._lib.StanLibrary(shim)
    program = {"build_id": stanli.build_id(), "mir": stanli.stan_to_mir(model_file.read_text()), "name": "model"}
    model = nutpie._lib.StanModel(library, {}, {}, {}, seed, json.dumps({**data, "__stanli": program}), lambda: None)
    compiled = CompiledStanModel(dims={}, _coords={}, code="", data=None, library=library, model=model)
    start = time.process_time()
    sampler = nutpie.sample(
        compiled,
        chains=4,
        cores=1,
        seed=seed,
        low_rank_modified_mass_matrix=low_rank,
        progress_bar=False,
        blocking=False,
    )
    sampler._sampler.wait(None)
    seconds = time.process_time() - start
    trace = sampler.wait()
    names = dict.fromkeys(name.partition("[")[0] for name in fast.constrained_names)
    draws = np.concatenate([trace.posterior[name].values.reshape(4, 1000, -1) for name in names], axis=2)
    return seconds, trace.sample_stats.n_steps.sum() + trace.warmup_sample_stats.n_steps.sum(), draws, None


SAMPLERS = {
    "posterity": run_posterity,
    "stanli": partial(run_stanli, fast_math=False),
    "stanli-fast": run_stanli,
    "stanli-fast-dense": partial(run_stanli, metric="dense_e"),
    "nutpie": run_nutpie,
    "nutpie-lowrank": partial(run_nutpie, low_rank=True),
    "reference": partial(run_stanli, samples=5000, delta=0.95),
}


def moments(draws, labels):
    """For draws of shape (chain, draw, column): each column's mean and sd, each followed by its standard error."""
    x = np.moveaxis(draws, 2, 0)
    mean = x.mean(axis=(1, 2))
    squares = (x - mean[:, None, None]) ** 2
    variance = squares.mean(axis=(1, 2))
    with np.errstate(invalid="ignore"):
        sd_error = np.sqrt(squares.var(axis=(1, 2)) / (4 * variance * effective_size(squares)))
    rows = np.column_stack([mean, np.sqrt(variance / effective_size(x)), np.sqrt(variance), sd_error])
    return dict(zip(labels, rows.tolist(), strict=True))


def measure(sampler, model_file, data, seed):
    seconds, gradients, draws, labels = SAMPLERS[sampler](model_file, data, seed)
    summary = summarise(Draws.from_arrays({"x": draws}))
    return {
        "seconds": seconds,
        "gradients": int(gradients),
        "bulk": np.nanmin(summary.ess_bulk),
        "tail": np.nanmin(summary.ess_tail),
        "rhat": np.nanmax(summary.rhat),
        "moments": moments(draws, labels) if sampler in ("posterity", "reference") else None,
    }


def gradient_error(model_file, data, seed):
    """The largest distance between our gradient and stanli's at random points, relative to its norm."""
    import stanli

    import posterity
    from posterity.compiler.model import compile_model

    with tempfile.TemporaryDirectory() as folder:
        exact = Path(folder, model_file.name)
        exact.write_text(ODE_TOLERANCES.sub(r"\1, 1e-12, 1e-12, 1e8)", model_file.read_text()))
        translation = posterity.load(exact).prepare(data)[0].translation  # Before passes change the coordinates.
        ours, theirs = compile_model(translation.program, translation.data), stanli.Model(exact, data)
    generator, errors = np.random.default_rng(seed), []
    for _ in range(20 * GRADIENT_POINTS):
        point = generator.uniform(-1, 1, ours.dimension)
        log_density, gradient = ours.log_density_gradient(point)
        if np.isfinite(log_density + gradient.sum()):
            right = theirs.log_prob_grad(point)[1]
            errors.append(np.linalg.norm(gradient - right) / np.linalg.norm(right))
        if len(errors) == GRADIENT_POINTS:
            break
    return {"error": max(errors)}


def _enforce_cap(seconds):
    """Under `RLIMIT_CPU`, Linux would update the CPU clock only at each tick, and some runs are shorter."""
    while time.process_time() < seconds:
        time.sleep(1)
    os._exit(1)


def _serve(connection, runner, model_file, data_file, seed, cap):
    threading.Thread(target=_enforce_cap, args=(cap,), daemon=True).start()
    run = gradient_error if runner == "gradient" else partial(measure, runner)
    try:
        connection.send(run(model_file, json.loads(data_file.read_text()), seed))
    except Exception as error:
        connection.send(f"{type(error).__name__}: {error}".splitlines()[0])


def run_apart(runner, model_file, data_file, seed, cap):
    """The figures of one run, or the reason that there are none. A peer that crashes takes only its own process."""
    # A fork saves nutpie's two seconds of imports. Its page faults would show in the others' shorter runs.
    context = multiprocessing.get_context("forkserver" if runner.startswith("nutpie") else "spawn")
    context.set_forkserver_preload(["stanli", "nutpie", "arviz"])
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(sender, runner, model_file, data_file, seed, cap))
    process.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        return "out of time, or crashed"
    finally:
        process.kill()
        process.join()
