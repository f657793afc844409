"""Times three small Python models from a cold process to a printed summary, in posterity, PyMC and NumPyro.

python benchmarks/python_models.py --peers ENVIRONMENT/bin/python [--repeats 3]

Each makes 4 chains of 1,000 draws with its default NUTS, one chain after another. A first run
fills each tool's cache of compiled code and is not counted.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from processes import cost

DATA = """
import numpy as np
random = np.random.default_rng(1)
x = random.normal(size=50)
y = 1 + 2 * x + 0.5 * random.normal(size=50)
group = np.arange(50) % 8
passed = (random.random(50) < 1 / (1 + np.exp(-x))).astype(int)
"""

POSTERITY = """
import posterity
from posterity.distributions import BernoulliLogit, HalfNormal, Normal

@posterity.model
def line(x, y):
    intercept = ~Normal(0, 10)
    slope = ~Normal(0, 10)
    noise = ~HalfNormal(2)
    y = ~Normal(intercept + slope * x, noise)

@posterity.model
def groups(group, y):
    overall = ~Normal(0, 10)
    between = ~HalfNormal(2)
    level = overall + between * ~Normal(0, 1, size=8)
    y = ~Normal(level[group], 2)

@posterity.model
def logistic(x, passed):
    intercept = ~Normal(0, 3)
    slope = ~Normal(0, 3)
    passed = ~BernoulliLogit(intercept + slope * x)

print(MODEL.fit(dict(x=x, y=y, group=group, passed=passed), sampler="nuts", draws=1000, cores=1, seed=1).summary())
"""

PYMC = """
import arviz, pymc as pm

def line():
    intercept = pm.Normal("intercept", 0, 10)
    slope = pm.Normal("slope", 0, 10)
    noise = pm.HalfNormal("noise", 2)
    pm.Normal("y", intercept + slope * x, noise, observed=y)

def groups():
    overall = pm.Normal("overall", 0, 10)
    between = pm.HalfNormal("between", 2)
    level = overall + between * pm.Normal("raw", 0, 1, shape=8)
    pm.Normal("y", level[group], 2, observed=y)

def logistic():
    intercept = pm.Normal("intercept", 0, 3)
    slope = pm.Normal("slope", 0, 3)
    pm.Bernoulli("passed", logit_p=intercept + slope * x, observed=passed)

with pm.Model():
    MODEL()
    print(arviz.summary(pm.sample(1000, chains=4, cores=1, random_seed=1, progressbar=False)))
"""

NUMPYRO = """
import jax, numpyro, numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

def line():
    intercept = numpyro.sample("intercept", dist.Normal(0, 10))
    slope = numpyro.sample("slope", dist.Normal(0, 10))
    noise = numpyro.sample("noise", dist.HalfNormal(2))
    numpyro.sample("y", dist.Normal(intercept + slope * x, noise), obs=y)

def groups():
    overall = numpyro.sample("overall", dist.Normal(0, 10))
    between = numpyro.sample("between", dist.HalfNormal(2))
    level = overall + between * numpyro.sample("raw", dist.Normal(0, 1).expand([8]))
    numpyro.sample("y", dist.Normal(level[group], 2), obs=y)

def logistic():
    intercept = numpyro.sample("intercept", dist.Normal(0, 3))
    slope = numpyro.sample("slope", dist.Normal(0, 3))
    numpyro.sample("passed", dist.Bernoulli(logits=intercept + slope * x), obs=passed)

mcmc = MCMC(NUTS(MODEL), num_warmup=1000, num_samples=1000, num_chains=4, chain_method="sequential", progress_bar=False)
mcmc.run(jax.random.PRNGKey(1))
mcmc.print_summary()
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="a Python that has PyMC and NumPyro")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    tools = {
        "posterity": (sys.executable, POSTERITY),
        "PyMC": (options.peers, PYMC),
        "NumPyro": (options.peers, NUMPYRO),
    }
    print("| Model | Tool | CPU s | Wall s | CPU over posterity's |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for model in ("line", "groups", "logistic"):
            seconds = {}
            for tool, (python, text) in tools.items():
                script = Path(folder) / f"{model}_in_{tool}.py"
                script.write_text(DATA + text.replace("MODEL", model))
                runs = [cost(python, script, stderr=subprocess.DEVNULL) for _ in range(1 + options.repeats)][1:]
                seconds[tool] = statistics.median(run.cpu_seconds for run in runs)
                wall = statistics.median(run.wall_seconds for run in runs)
                ratio = seconds[tool] / seconds["posterity"]
                print(f"| {model} | {tool} | {seconds[tool]:.2f} | {wall:.2f} | {ratio:.1f} |", flush=True)


if __name__ == "__main__":
    main()
