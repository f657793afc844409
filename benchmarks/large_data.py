"""A logistic regression with 20 columns, from ten rows to ten million: compiling, one gradient, and peak memory.

    python benchmarks/large_data.py [ROWS ...]

Each size has a process of its own and an empty cache. A gradient is set beside one read of the same memory.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import posterity
from posterity.compiler.native import machine

COLUMNS = 20
MODEL = """
data { int N; int K; matrix[N, K] X; array[N] int<lower=0, upper=1> y; }
parameters { real a; vector[K] b; }
model { b ~ normal(0, 1); y ~ bernoulli_logit(a + X * b); }
"""


def least_seconds(call, repeats=9):
    def once():
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def measure(rows, cache):
    machine.cache_folder = lambda: Path(cache)
    warm = posterity.stan("parameters { real a; } model { a ~ normal(0, 1); 1 ~ bernoulli_logit(a); }")
    warm.prepare({})[0].compile(1).gradient_entry()
    imports, generator = peak_bytes(), np.random.default_rng(1)
    matrix, y = generator.normal(size=(rows, COLUMNS)), generator.integers(0, 2, rows)
    target = posterity.stan(MODEL).prepare({"N": rows, "K": COLUMNS, "X": matrix, "y": y})[0].compile(1)
    position, gradient, result = generator.normal(size=COLUMNS + 1), np.zeros(COLUMNS + 1), np.zeros(1)
    seconds = []
    for target.threads in (1, 2):
        entry = target.gradient_entry()
        seconds.append(least_seconds(lambda entry=entry: entry(position, gradient, result)))
    read = least_seconds(lambda: (matrix.view(np.int64).sum(), y.sum()))
    memory = (peak_bytes() - imports) / (matrix.nbytes + y.nbytes)
    times = " | ".join(f"{1e3 * each:.3g}" for each in (*seconds, read))
    return f"| {rows:,} | {target.compile_seconds:.3f} | {times} | {seconds[0] / read:.2f} | {memory:.2f} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", type=int, default=[10, 100_000, 1_000_000, 10_000_000])
    sizes = parser.parse_args().rows
    print("| Rows | Compile, s | Gradient, ms | On two cores | One read, ms | Gradient / read | Memory / data |")
    print("|--:" * 7 + "|")
    for rows in sizes:
        with (
            tempfile.TemporaryDirectory() as cache,
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        ):
            print(pool.submit(measure, rows, cache).result(), flush=True)


if __name__ == "__main__":
    main()
