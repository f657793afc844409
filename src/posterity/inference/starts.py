"""The search for a point where the density is not zero."""

import math

import numpy as np
from numpy.typing import NDArray

from posterity.compiler.target import Entry, Target
from posterity.errors import Error
from posterity.inference.sampler import Stopped
from posterity.inference.settings import Settings
from posterity.runtime.workspace import Status

# Each coordinate is drawn within one of these of zero, in turn: Stan's choice, then narrower and wider ones.
RADII = (2.0,) * 20 + (0.5, 0.1, 0.01, 0.0) * 3 + (5.0, 10.0, 30.0, 100.0) * 10
ABSURD_LOG_DENSITY = -1e8
FAR_TRIES = 400
FARTHEST_POWER = 12
TRUSTING_TRIES = 20
REPAIRING_SWEEPS = 200
REPAIRED_TRIES = 5


def find_start(
    target: Target,
    entry: Entry,
    settings: Settings,
    chain: int,
    generator: np.random.Generator,
    gradient: bool = True,
    sweep: Entry | None = None,
) -> NDArray:
    """A position at which `entry` gives a finite density and, with `gradient`, a finite gradient.

    It keeps the chain's starting values. `sweep` is used to bring held values to where the density is not zero.
    """
    given = settings.inits[chain % len(settings.inits)] if settings.inits else {}
    derivatives, results = np.zeros(target.dimension), np.zeros(1)

    def call(function: Entry, position: NDArray) -> Status:
        status = function(position, derivatives if gradient else None, results)
        if status == Status.STOPPED or entry.workspace.stopped:
            raise Stopped
        if status == Status.FAULT:
            raise target.explain(position)
        return status

    def usable(position: NDArray) -> bool:
        return call(entry, position) == Status.OK and math.isfinite(results[0] + np.add.reduce(derivatives))

    def with_given(position: NDArray, coordinates: NDArray) -> NDArray:
        position = np.concatenate([coordinates, position[target.dimension :]])
        for values in (suggested, given):
            if values:
                position = target.unconstrain(values, position)
        return position

    def drawn_in(position: NDArray, coordinates: NDArray) -> NDArray:
        """A coefficient of 1 on a covariate of 1,000, inside `exp`, is too far off for any climb to recover from."""
        while (log_density := results[0]) < ABSURD_LOG_DENSITY:
            nearer = with_given(position, coordinates := coordinates / 10)
            if not (usable(nearer) and results[0] > log_density / 1000):
                break
            position = nearer
        return position

    first = None
    for attempt in range(len(RADII) + FAR_TRIES):
        # A language's suggestions may themselves be what has no density.
        suggested = {} if attempt >= TRUSTING_TRIES and attempt % 3 == 0 else dict(target.starts)
        position = target.start(generator)
        coordinates = _coordinates(attempt, target.dimension, generator)
        if usable(position := with_given(position, coordinates)):
            return drawn_in(position, coordinates)
        first = position.copy() if first is None else first
        for _ in range(REPAIRING_SWEEPS if attempt < REPAIRED_TRIES else 0):
            if sweep is not None and call(sweep, position) == Status.OK and usable(position):
                return position
    assert first is not None
    raise _no_start(target.explain(first), bool(given))


def _coordinates(attempt: int, dimension: int, generator: np.random.Generator) -> NDArray:
    if attempt < len(RADII):
        return generator.uniform(-RADII[attempt], RADII[attempt], dimension)
    # Data far from zero may need a location of their own size, and a scale whose logarithm is moderate.
    near = generator.uniform(-2, 2, dimension) if attempt % 2 else generator.uniform(0, 2 * FARTHEST_POWER, dimension)
    far = generator.choice([-1, 1, 1], dimension) * 10 ** generator.uniform(0, FARTHEST_POWER, dimension)
    return np.where(generator.random(dimension) < generator.random(), far, near)


def _no_start(reason: Error, given: bool) -> Error:
    where = "with the given starting values" if given else f"in {len(RADII) + FAR_TRIES} tries"
    fix = "give starting values at which the model holds, or declare bounds that rule such values out"
    return type(reason)(
        f"no starting point was found {where}: {reason.message}", reason.span, reason.cause, reason.fix or fix
    )
