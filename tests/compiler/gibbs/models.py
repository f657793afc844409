"""Random small BUGS models, and their posteriors by brute force on the plain log density."""

import itertools

import numpy as np

import posterity
from posterity.compiler.model import compile_model
from posterity.runtime.workspace import Status


def translated(text, data):
    model = posterity.bugs(f"model {{ {text} }}")
    needs = model.definition.needs()
    data = {name: value for name, value in data.items() if name in (*needs.required, *needs.optional)}
    return model, data, model.prepare(data)[0].translation


def log_densities(target, positions):
    entry, results, found = target.density_entry(), np.zeros(1), []
    for position in np.ascontiguousarray(positions, float):
        found.append(results[0] if entry(position, None, results) == Status.OK else -np.inf)
    return np.nan_to_num(found, nan=-np.inf, neginf=-np.inf)


def every_state(translation, coordinates, values=range(3)):
    """Each setting of the discrete unknowns as a position, and its log density, with nothing summed out."""
    target = compile_model(translation.program, translation.data)
    states = np.array(list(itertools.product(values, repeat=target.held)))
    positions = np.hstack([np.tile(coordinates, (len(states), 1)), states])
    return target, positions, log_densities(target, positions)


def assert_mean(fit, label, mean, sd=None):
    found = fit.to_json()["variables"][label]
    assert abs(found["mean"] - mean) <= 5 * found["mcse_mean"] + 1e-3 * (sd or 1), (label, found, mean)
    if sd:
        # The sd of an sd is below sd * sqrt(2 / ESS) for a kurtosis up to 9.
        assert abs(found["sd"] / sd - 1) < 5 * np.sqrt(2 / min(found["ess_bulk"], found["ess_tail"])), (
            label,
            found,
            sd,
        )


LINKS = [
    "for (i in 1:3) { a[i] ~ dbern(w) }",
    "a[1] ~ dbern(w); for (i in 2:3) { a[i] ~ dbern(0.2 + w * a[i - 1] / 2) }",
    "a[1] <- 1; for (i in 2:3) { a[i] ~ dbern(w * a[i - 1]) }",
    "for (i in 1:2) { a[i] ~ dbin(w, i) }; a[3] ~ dbern(ilogit(a[1] - a[2] + m))",
    "for (i in 1:3) { a[i] ~ dbern(ilogit(m + k)) }",
    "a[1] ~ dbern(w); for (i in 2:3) { a[i] ~ dbern(ilogit(sum(a[1:(i - 1)]) - m)) }",
]
SECOND_LAYERS = [
    "for (i in 1:3) { b[i] ~ dbern(0.1 + 0.4 * a[i]) }",
    "for (i in 1:3) { b[i] <- a[i] * m + k }",
    "b[1] <- m; for (i in 2:3) { b[i] <- b[i - 1] * w + a[i] }",
    "b[1] <- m; b[2] <- a[k]; b[3] ~ dcat(weights)",
    "b[1:3] <- a[1:3] * w",
    "for (i in 1:3) { b[i] <- levels[a[4 - i] + 1, k] * m }",
]
OBSERVERS = [
    "for (i in 1:3) { y[i] ~ dnorm(b[i], 1 + w) }",
    "for (i in 1:3) { y[i] ~ dnorm(b[i] + b[group[i]], 1) }",
    "y[1] ~ dnorm(sum(b), 1); y[2] ~ dnorm(b[k], 1); y[3] ~ dnorm(m, 1)",
    "y[1:3] ~ dmnorm(b, precision)",
    "for (i in 1:3) { count[i] ~ dpois(abs(b[i]) + (i > 1)); y[i] ~ dnorm(b[i], 1) }",
]
DATA = {
    "y": [0.3, 1.4, -0.2],
    "count": [0, 2, 1],
    "group": [2, 2, 1],
    "weights": [1.0, 3.0],
    "levels": [[0.1, 0.5], [1.0, -1.0], [2.0, 0.3]],
    "precision": [[2, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 1]],
}


def discrete_network(number, reals=True):
    """Chains, trees and loops of unknowns in 0, 1 and 2, with every kind of node between them and the data."""
    generator = np.random.default_rng(number)
    layers = [generator.choice(choices) for choices in (LINKS, SECOND_LAYERS, OBSERVERS)]
    top = "w ~ dbeta(2, 2); m ~ dnorm(0, 1)" if reals else "w <- 0.6; m <- 0.4"
    anchors = "anchor ~ dnorm(w + m + k, 0.1); for (i in 1:3) { hint[i] ~ dnorm(a[i], 0.1) }"
    text = "\n".join([top, "k ~ dcat(weights)", *layers, anchors]).replace("};", "}")
    return translated(text, {**DATA, "anchor": 1.0, "hint": [0, 1, 1]})


def _expression(generator, depth, leaves):
    if depth == 0:
        return str(generator.choice(leaves))
    shapes = ["({} + {})", "({} * {})", "({} * {})", "({} / {})", "ifelse(i > 1, {}, {})", "(2 * {})", "pow({}, -1)"]
    shapes += ["sqrt({})", "pow({}, 2)", "{}", "{}"]
    return str(generator.choice(shapes)).format(*(_expression(generator, depth - 1, leaves) for _ in range(2)))


PRIORS = ["dgamma(4, 6) T(, 2)", "dbeta(3, 2)", "dnorm(0.7, 9) T(0.05, 1.5)", "dunif(0.1, 0.9)", "dexp(2) T(0.1, 2)"]
ANCHORS = {"dgam": "dpois({})", "dexp": "dpois({})", "dnor": "dnorm({}, 1)", "dbet": "dbern({})", "duni": "dbern({})"}
CHILDREN = [
    "y[i] ~ dnorm({0}, 1)",
    "y[i] ~ dnorm(0, {0})",
    "y[i] ~ dnorm({0}, {1})",
    "count[i] ~ dpois({0})",
    "count[i] ~ dbin({0} / 8, 3)",
    "count[i] ~ dbin(u[group[i]], 3)",
    "size[i] ~ dgamma(2, {0})",
    "y[i] ~ ddexp(0, {0})",
]


def nearly_conjugate(number):
    """Two positive unknowns whose terms are conjugate, or miss by a little."""
    generator = np.random.default_rng(number)
    leaves = ["u[1]", "u[2]", "u[group[i]]", "v[i]", "v[group[i]]", "size0[i]", "size0[i]", "0.5"]
    node = _expression(generator, 1, leaves[:3] + leaves[5:])
    child = str(generator.choice(CHILDREN)).format(
        *(_expression(generator, generator.integers(3), leaves) for _ in "ab")
    )
    first, second = generator.choice(PRIORS, 2)
    priors = f"for (j in 1:2) {{ u[j] ~ {first} }}" if number % 2 else f"u[1] ~ {first}; u[2] ~ {second}"
    text = f"{priors}\nfor (i in 1:3) {{ v[i] <- {node}; {child} }}"
    # Each unknown also gets a term that suits its prior, so that it is never simply drawn forward.
    for j, prior in enumerate((first, first if number % 2 else second), 1):
        text += f"\nanchor[{j}] ~ {ANCHORS[prior[:4]].format(f'u[{j}]')}"
    return translated(text, {**DATA, "anchor": [1, 1], "size": [0.5, 1.2, 2.0], "size0": [0.6, 1.0, 1.5]})
