"""The time and memory from text to the first gradient, for BUGS models of many nodes, beside JAGS's to its first sweep.

python benchmarks/bugs_scale.py [NODES ...] [--jags]
"""

import argparse
import signal
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from processes import cost

PRIORS = "a ~ dnorm(0, 0.01); b ~ dnorm(0, 0.01); tau ~ dgamma(1, 1); omega ~ dgamma(1, 1)"
# Each with the number of nodes that it names for one row of data.
MODELS = {
    "groups": (
        2,
        """for (i in 1:N) { mu[i] <- u[g[i]] + b * (x[i] - mean(x[])); y[i] ~ dnorm(mu[i], tau) }
           for (j in 1:max(g)) { u[j] ~ dnorm(a, omega) }""",
    ),
    "state space": (
        3,
        """s[1] ~ dnorm(a, 1); for (t in 2:N) { m[t] <- b * s[t-1]; s[t] ~ dnorm(m[t], omega) }
           for (t in 1:N) { y[t] ~ dnorm(s[t], tau) }""",
    ),
    "recursion": (
        2,
        """mu[1] <- a; for (t in 2:N) { mu[t] <- ilogit(b) * mu[t-1] + x[t] } y[N] ~ dnorm(mu[N], omega)
           for (t in 1:(N-1)) { y[t] ~ dnorm(mu[t], tau) }""",
    ),
    "forecast": (1, "s[1] ~ dnorm(a, 1); for (t in 2:N) { s[t] ~ dnorm(s[t-1], omega) } y[1] ~ dnorm(s[N-5] + b, tau)"),
    "tangle": (
        3,
        """p[1] <- a; for (t in 2:N) { p[t] <- ilogit(b) * q[t-1] } for (s in 1:N) { q[s] <- p[s] + x[s] }
           for (t in 1:N) { y[t] ~ dnorm(q[t], tau) }""",
    ),
    "occupancy": (
        3,
        "for (i in 1:N) { logit(psi[i]) <- a + b * x[i]; z[i] ~ dbern(psi[i]); k[i] ~ dbin(z[i] * ilogit(tau), 3) }",
    ),
}
READY = """
import sys, numpy as np, posterity
problem, _ = posterity.load("m.bug").prepare("d.R")
target = problem.compile(1)
target.log_density_gradient(np.zeros(target.dimension + target.held))
"""


def write_data(path, rows):
    random = np.random.default_rng(1)
    x, y = random.normal(size=(2, rows)).round(3)
    y[5::50] = np.nan
    columns = {"N": [rows], "x": x, "y": y, "g": np.arange(rows) // 10 + 1, "k": random.integers(0, 3, rows)}
    lines = (f"{name} <- c({', '.join(map(str, values)).replace('nan', 'NA')})\n" for name, values in columns.items())
    path.write_text("".join(lines))


def measure(command, folder):
    run = cost(*command, check=False, cwd=folder)
    failed = " (out of time)" if run.status == -signal.SIGKILL else " (failed)" * bool(run.status)
    return f"{run.cpu_seconds:6.1f} s {run.megabytes:6.0f} MB{failed}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodes", nargs="*", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--jags", type=int, nargs="?", const=120, metavar="SECONDS", help="also JAGS, for this long")
    parser.add_argument("--models", nargs="*", default=list(MODELS), choices=list(MODELS))
    options = parser.parse_args()
    for name in options.models:
        per_row, body = MODELS[name]
        for nodes in options.nodes:
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "m.bug").write_text(f"model {{\n{body}\n{PRIORS}\n}}\n")
                Path(folder, "run.cmd").write_text(
                    'model in "m.bug"\ndata in "d.R"\ncompile\ninitialize\nupdate 1\nexit\n'
                )
                with ProcessPoolExecutor(1) as pool:  # A child's peak memory is never less than its parent's.
                    pool.submit(write_data, Path(folder, "d.R"), nodes // per_row).result()
                line = f"{name:12} {nodes:10,} nodes  {measure([sys.executable, '-c', READY], folder)}"
                if options.jags:
                    limited = f"ulimit -t {options.jags}; exec jags run.cmd 2>&1"
                    line += f"   JAGS {measure(['sh', '-c', limited], folder)}"
                print(line, flush=True)


if __name__ == "__main__":
    main()
