"""CPU seconds of checks, predictions and calibrations, on small and large inputs, compiling included.

python benchmarks/checks.py [PATTERN]
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import posterity
from posterity.cli.example import EXAMPLES

EXAMPLE = EXAMPLES / "calibration"
COIN = "model { theta ~ dbeta(1, 1); heads ~ dbin(theta, tosses) }"


def line_fit(rows):
    generator = np.random.default_rng(1)
    x = generator.uniform(0, 0.5, rows)
    data = {"N": rows, "concentration": x, "response": 0.04 + 2.4 * x + 0.025 * generator.standard_normal(rows)}
    return posterity.load(EXAMPLE / "line.stan").fit(data, seed=1, cores=1)


def jobs(folder):
    """Each name, the fit that is not timed, and the job that is."""
    for rows in (14, 1000, 20_000, 1_000_000):
        yield f"check, {rows:,} rows", lambda rows=rows: line_fit(rows), lambda fit: fit.check(cores=1)
    for rows in (14, 1000):
        yield f"save, {rows:,} rows", lambda rows=rows: line_fit(rows), lambda fit: fit.save(folder / "fit.nc")
    for rows, new in ((14, 3), (1_000_000, 3), (14, 10_000)):
        table = {"concentration": np.linspace(0.1, 0.4, new)}
        yield f"predict {new:,} from {rows:,}", lambda rows=rows: line_fit(rows), lambda fit, t=table: fit.predict(t)
    yield "simulate 1,000, line", lambda: line_fit(14), lambda fit: fit.check(simulate=1000, cores=1)
    coin = posterity.bugs(COIN)
    yield "simulate 1,000, coin", lambda: coin.fit({"heads": 4, "tosses": 10}), lambda fit: fit.check(simulate=1000)
    for count in (1, 20):
        samples = np.linspace(0.2, 1.1, count).tolist()
        yield f"calibrate {count}", lambda s=samples: s, lambda s: posterity.calibrate(EXAMPLE / "standards.csv", s)


def main():
    warnings.simplefilter("ignore", posterity.PosterityWarning)
    with tempfile.TemporaryDirectory() as folder:
        for name, prepare, job in jobs(Path(folder)):
            if all(pattern in name for pattern in sys.argv[1:]):
                given, started = prepare(), time.process_time()
                job(given)
                print(f"{name:<28}{time.process_time() - started:8.2f}", flush=True)


if __name__ == "__main__":
    main()
