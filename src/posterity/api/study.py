"""A model solved without sampling: its prior, its batches of observations, and the method that combines them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from posterity.analysis.split import Split, split_program
from posterity.api.problem import Problem
from posterity.compiler.model import CompiledModel, compile_model
from posterity.errors import Error
from posterity.inference.coordinates import Coordinates, coordinates_of, survey_of
from posterity.inference.joint import Joint
from posterity.ir.nodes import Data, Program

if TYPE_CHECKING:
    from posterity.inference.classic.exact import Conjugate
    from posterity.inference.classic.grid import Grid

    Posterior = Conjugate | Grid

REMEMBERED_PROGRAMS = 16


@dataclass(frozen=True, eq=False)
class Parts:
    """The programs derived from one program. Batches share them, and with them their compiled code."""

    program: Program
    observed: tuple[str, ...]

    @cached_property
    def split(self) -> Split:
        return split_program(self.program, self.observed)

    @cached_property
    def survey(self) -> Program:
        return survey_of(self.program)

    @cached_property
    def prior(self) -> Program:
        return self.split.prior()

    @cached_property
    def likelihood(self) -> Program:
        return self.split.likelihood()

    @cached_property
    def stepwise(self) -> tuple[Program, Program]:
        from posterity.analysis.pointwise.in_order import first_observations, observation_count

        return first_observations(self.split), observation_count(self.split)


@lru_cache(REMEMBERED_PROGRAMS)
def _parts(identity: int, program: Program, observed: tuple[str, ...]) -> Parts:
    return Parts(program, observed)


def parts_of(problem: Problem) -> Parts:
    """The same for the same program, so that many fits of one model compile once. Equal ones may differ in spans."""
    program = problem.translation.program
    return _parts(id(program), program, tuple(problem.observed))


@dataclass(frozen=True, eq=False)
class Batch:
    problem: Problem
    parts: Parts
    seed: int

    def compiled(self, program: Program, more: Data | None = None) -> CompiledModel:
        return compile_model(program, {**self.problem.translation.data, **(more or {})}, self.seed, declared_scale=True)

    @cached_property
    def whole(self) -> CompiledModel:
        return self.compiled(self.problem.translation.program)

    @cached_property
    def prior(self) -> CompiledModel:
        return self.compiled(self.parts.prior)

    @cached_property
    def likelihood(self) -> CompiledModel:
        return self.compiled(self.parts.likelihood)

    def count(self, position: np.ndarray) -> int:
        """Of its observations. Any position of some density will do."""
        return round(Joint([self.compiled(self.parts.stepwise[1])]).values(position[None])[0])

    def first(self, count: int) -> CompiledModel:
        from posterity.analysis.pointwise.in_order import LIMIT

        return self.compiled(self.parts.stepwise[0], {LIMIT: np.array(float(count))})


@dataclass(eq=False)
class Method:
    """What stays the same from update to update. With `own_prior`, `solve` brings a prior in place of the model's."""

    name: str
    solve: Callable[[Joint], Posterior]
    coordinates: Coordinates
    own_prior: bool = False
    programs: dict[Program, Parts] = field(default_factory=dict)
    prior: Any = None  # Once it has been solved for: the distribution, or the error.

    def batch(self, problem: Problem, seed: int) -> Batch:
        program = problem.translation.program
        if program not in self.programs:
            self.programs[program] = parts_of(problem)
        return Batch(problem, self.programs[program], seed)


def coordinates_for(problem: Problem, seed: int) -> Coordinates:
    return coordinates_of(problem.translation.program, problem.translation.data, seed, parts_of(problem).survey)


@dataclass(frozen=True, eq=False)
class Study:
    """`problem` holds all of the data, unless the batches cannot be put end to end."""

    method: Method
    batches: tuple[Batch, ...]
    problem: Problem | None

    @classmethod
    def of(cls, problem: Problem, method: Method, seed: int) -> Study:
        return cls(method, (method.batch(problem, seed),), problem)

    @property
    def split(self) -> Split:
        return self.batches[0].parts.split

    def given(self, likelihoods: Iterable[CompiledModel]) -> Posterior:
        priors = [] if self.method.own_prior else [self.batches[0].prior]
        return self.method.solve(Joint([*priors, *likelihoods]))

    @cached_property
    def posterior(self) -> Posterior:
        if not self.split.clear and not self.method.own_prior:
            return self.method.solve(Joint([self.batches[0].whole]))
        return self.given(batch.likelihood for batch in self.batches)

    @property
    def prior(self) -> Posterior:
        if self.method.prior is None:
            try:
                self.method.prior = self.given([])
            except Error as error:
                self.method.prior = error
        if isinstance(self.method.prior, Error):
            raise self.method.prior
        return self.method.prior

    @cached_property
    def log_evidence(self) -> float | None:
        """None if the prior is improper, reads the observations, or cannot be told from the likelihood."""
        if not self.split.clear or (self.split.priors_that_read_observations() and not self.method.own_prior):
            return None
        try:
            rough = any(doubt.kind == "not_converged" for doubt in (*self.prior.doubts, *self.posterior.doubts))
            return None if rough else self.posterior.log_mass - self.prior.log_mass
        except Error:
            return None
