"""Fits by Gibbs updates alone."""

import time

from posterity.api.fit import Fit
from posterity.api.problem import Problem
from posterity.api.sampling import run
from posterity.api.settings import Settings
from posterity.compiler.gibbs.target import sampling_target

# These serve gradients, and would hide the conjugate pairs.
UNUSED_PASSES = ("hold", "recentre", "marginalise")


def solve(problem: Problem, settings: Settings) -> Fit:
    started = time.perf_counter()
    translation = problem.simplified((*settings.no_pass, *UNUSED_PASSES))
    return run(problem, settings, sampling_target(translation, settings.seed, everything=True), started=started)


def attempt(problem: Problem, settings: Settings) -> Fit | None:
    return None
