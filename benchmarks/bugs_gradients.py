"""The time of one gradient for the same model written in BUGS and in Stan.

python benchmarks/bugs_gradients.py [ROWS]
"""

import argparse
import time

import numpy as np

import posterity

GROUPS, COLUMNS = 50, 5
STAN_DATA = f"""data {{ int N; vector[N] x; vector[N] y; vector[N] w; array[N] int g; array[N] int hit;
                        array[N] int count; matrix[N, {COLUMNS}] X; }}"""
# Each is the BUGS loop, the rest of the BUGS model, Stan's parameters and Stan's model.
MODELS = {
    "robust line": (
        "mu[i] <- a + b * x[i]; y[i] ~ dt(mu[i], tau, 4)",
        "a ~ dnorm(0, 1); b ~ dnorm(0, 1); s ~ dexp(1); tau <- pow(s, -2)",
        "real a; real b; real<lower=0> s;",
        "y ~ student_t(4, a + b * x, s); a ~ normal(0, 1); b ~ normal(0, 1); s ~ exponential(1);",
    ),
    "logistic": (
        "logit(p[i]) <- inprod(X[i,], b[]); hit[i] ~ dbern(p[i])",
        f"for (k in 1:{COLUMNS}) {{ b[k] ~ dnorm(0, 1) }}",
        f"vector[{COLUMNS}] b;",
        "hit ~ bernoulli_logit(X * b); b ~ normal(0, 1);",
    ),
    "poisson groups": (
        "log(mu[i]) <- u[g[i]] + b * x[i]; count[i] ~ dpois(mu[i])",
        f"for (j in 1:{GROUPS}) {{ u[j] ~ dnorm(0, tau) }} b ~ dnorm(0, 1); s ~ dexp(1); tau <- 1 / (s * s)",
        f"vector[{GROUPS}] u; real b; real<lower=0> s;",
        "count ~ poisson_log(u[g] + b * x); u ~ normal(0, s); b ~ normal(0, 1); s ~ exponential(1);",
    ),
    "changing noise": (
        "log(sd[i]) <- c * x[i]; tau[i] <- 1 / sd[i]^2; y[i] ~ dnorm(a, tau[i])",
        "a ~ dnorm(0, 1); c ~ dnorm(0, 1)",
        "real a; real c;",
        "y ~ normal(a, exp(c * x)); a ~ normal(0, 1); c ~ normal(0, 1);",
    ),
    "growth curve": (
        "mu[i] <- a / (1 + exp(-b * x[i])); y[i] ~ dnorm(mu[i], 1)",
        "a ~ dnorm(0, 1); b ~ dnorm(0, 1)",
        "real a; real b;",
        "y ~ normal(a ./ (1 + exp(-b * x)), 1); a ~ normal(0, 1); b ~ normal(0, 1);",
    ),
    "survival": (
        "log(rate[i]) <- b * x[i]; w[i] ~ dweib(r, rate[i])",
        "b ~ dnorm(0, 1); r ~ dexp(1)",
        "real b; real<lower=0> r;",
        "w ~ weibull(r, exp(-b * x / r)); b ~ normal(0, 1); r ~ exponential(1);",
    ),
    "recursion": (
        "m[i+1] <- rho * m[i] + b * x[i]; y[i] ~ dnorm(m[i+1], 1)",
        "m[1] <- 0; rho ~ dunif(0, 1); b ~ dnorm(0, 1)",
        "real<lower=0, upper=1> rho; real b;",
        """vector[N + 1] m; m[1] = 0; for (i in 1:N) m[i+1] = rho * m[i] + b * x[i];
           y ~ normal(m[2:], 1); b ~ normal(0, 1);""",
    ),
}


def caller(model, data):
    """A function that gives the CPU time of one gradient."""
    needs = model.definition.needs()
    problem, _ = model.prepare({name: data[name] for name in (*needs.required, *needs.optional) if name in data})
    target = problem.compile(1)
    entry, position = target.gradient_entry(), np.full(target.dimension, 0.1)
    gradient, results = np.zeros(target.dimension), np.zeros(1)

    def seconds(repeats=100):
        start = time.process_time()
        for _ in range(repeats):
            entry(position, gradient, results)
        return (time.process_time() - start) / repeats

    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="?", type=int, default=20_000)
    rows, random = parser.parse_args().rows, np.random.default_rng(1)
    data = {"N": rows, "x": random.normal(size=rows), "y": random.normal(size=rows), "w": random.exponential(size=rows)}
    data |= {"g": random.integers(1, GROUPS + 1, rows), "hit": random.integers(0, 2, rows)}
    data |= {"count": random.poisson(2, rows), "X": random.normal(size=(rows, COLUMNS))}
    for name, (loop, rest, parameters, statements) in MODELS.items():
        bugs = caller(posterity.bugs(f"model {{ for (i in 1:N) {{ {loop} }} {rest} }}"), data)
        stan = caller(posterity.stan(f"{STAN_DATA} parameters {{ {parameters} }} model {{ {statements} }}"), data)
        ours, theirs = np.min([(bugs(), stan()) for _ in range(7)], axis=0)
        print(f"{name:16} BUGS {ours * 1e6:8.1f} us   Stan {theirs * 1e6:8.1f} us   {ours / theirs:5.2f}x")


if __name__ == "__main__":
    main()
